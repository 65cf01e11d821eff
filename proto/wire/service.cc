#include <google/protobuf/io/coded_stream.h>

#include <algorithm>
#include <array>

#include "wire/wire.h"

namespace winnow::wire {
namespace {

DeviceInfo device_from_wire(const v1::Device& device) {
  const auto three = [](const google::protobuf::RepeatedField<int32_t>& sizes) {
    std::array<int, 3> out{};
    std::copy_n(sizes.begin(), std::min(sizes.size(), 3), out.begin());
    return out;
  };
  return {.index = device.index(),
          .name = device.name(),
          .driver_version = device.driver_version(),
          .runtime_version = device.runtime_version(),
          .compute_capability = device.compute_capability(),
          .pci_bus_id = device.pci_bus_id(),
          .memory_bytes = device.memory_bytes(),
          .multiprocessors = device.multiprocessors(),
          .clock_khz = device.clock_khz(),
          .memory_clock_khz = device.memory_clock_khz(),
          .memory_bus_bits = device.memory_bus_bits(),
          .l2_cache_bytes = device.l2_cache_bytes(),
          .constant_memory_bytes = device.constant_memory_bytes(),
          .shared_memory_per_block_bytes = device.shared_memory_per_block_bytes(),
          .shared_memory_per_multiprocessor_bytes = device.shared_memory_per_multiprocessor_bytes(),
          .registers_per_block = device.registers_per_block(),
          .warp_size = device.warp_size(),
          .max_threads_per_multiprocessor = device.max_threads_per_multiprocessor(),
          .max_threads_per_block = device.max_threads_per_block(),
          .max_block_size = three(device.max_block_size()),
          .max_grid_size = three(device.max_grid_size()),
          .copy_engines = device.copy_engines(),
          .concurrent_kernels = device.concurrent_kernels(),
          .integrated = device.integrated(),
          .ecc = device.ecc(),
          .unified_addressing = device.unified_addressing()};
}

void device_to_wire(const DeviceInfo& device, v1::Device& out) {
  out.set_index(device.index);
  out.set_name(device.name);
  out.set_driver_version(device.driver_version);
  out.set_runtime_version(device.runtime_version);
  out.set_compute_capability(device.compute_capability);
  out.set_pci_bus_id(device.pci_bus_id);
  out.set_memory_bytes(device.memory_bytes);
  out.set_multiprocessors(device.multiprocessors);
  out.set_clock_khz(device.clock_khz);
  out.set_memory_clock_khz(device.memory_clock_khz);
  out.set_memory_bus_bits(device.memory_bus_bits);
  out.set_l2_cache_bytes(device.l2_cache_bytes);
  out.set_constant_memory_bytes(device.constant_memory_bytes);
  out.set_shared_memory_per_block_bytes(device.shared_memory_per_block_bytes);
  out.set_shared_memory_per_multiprocessor_bytes(device.shared_memory_per_multiprocessor_bytes);
  out.set_registers_per_block(device.registers_per_block);
  out.set_warp_size(device.warp_size);
  out.set_max_threads_per_multiprocessor(device.max_threads_per_multiprocessor);
  out.set_max_threads_per_block(device.max_threads_per_block);
  out.mutable_max_block_size()->Add(device.max_block_size.begin(), device.max_block_size.end());
  out.mutable_max_grid_size()->Add(device.max_grid_size.begin(), device.max_grid_size.end());
  out.set_copy_engines(device.copy_engines);
  out.set_concurrent_kernels(device.concurrent_kernels);
  out.set_integrated(device.integrated);
  out.set_ecc(device.ecc);
  out.set_unified_addressing(device.unified_addressing);
}

}  // namespace

Execution from_wire(const v1::Execution& execution) {
  return {static_cast<Backend>(execution.backend()), static_cast<int>(execution.batch_size()),
          execution.queue_seconds(), execution.compute_seconds()};
}

void to_wire(const Execution& execution, v1::Execution& out) {
  out.set_backend(static_cast<v1::Backend>(execution.backend));
  out.set_batch_size(execution.batch_size);
  out.set_queue_seconds(execution.queue_seconds);
  out.set_compute_seconds(execution.compute_seconds);
}

ServerInfo from_wire(const v1::GetServerInfoResponse& response) {
  Limits limits;
  read_known_fields(response.limits(), limits);
  return {.version = response.version(),
          .backend = static_cast<Backend>(response.backend()),
          .backend_note = response.backend_note(),
          .cpu_target = response.cpu_target(),
          .device = response.has_device() ? std::optional(device_from_wire(response.device())) : std::nullopt,
          .limits = limits};
}

void to_wire(const ServerInfo& info, v1::GetServerInfoResponse& out) {
  out.set_version(info.version);
  out.set_backend(static_cast<v1::Backend>(info.backend));
  out.set_backend_note(info.backend_note);
  out.set_cpu_target(info.cpu_target);
  if (info.device) device_to_wire(*info.device, *out.mutable_device());
  write_fields(info.limits, *out.mutable_limits());
}

const FieldDescriptor* stream_field(const Message& envelope, const google::protobuf::Descriptor& type) {
  const google::protobuf::OneofDescriptor& choices = *envelope.GetDescriptor()->oneof_decl(0);
  for (int i = 0; i < choices.field_count(); ++i) {
    if (choices.field(i)->message_type() == &type) return choices.field(i);
  }
  return nullptr;
}

std::string field_header(int number, size_t content_bytes) {
  using google::protobuf::io::CodedOutputStream;
  constexpr uint32_t kLengthDelimited = 2;
  std::array<uint8_t, 15> header{};
  uint8_t* end = CodedOutputStream::WriteTagToArray(number << 3 | kLengthDelimited, header.data());
  return {header.data(), CodedOutputStream::WriteVarint64ToArray(content_bytes, end)};
}

}  // namespace winnow::wire
