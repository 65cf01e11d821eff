#include <iomanip>
#include <iostream>

#include "cli/commands.h"
#include "cli/flag_names.h"
#include "cli/json_output.h"

namespace winnow::cli {
namespace {

/// One fact, with its key in JSON and its label for people.
struct Fact {
  std::string key;
  std::string label;
  Json value;
};

std::vector<Fact> facts_of(const DeviceInfo& device) {
  return {{"index", "Device", device.index},
          {"name", "Name", device.name},
          {"driver_version", "CUDA driver version", device.driver_version},
          {"runtime_version", "CUDA runtime version", device.runtime_version},
          {"compute_capability", "Compute capability", device.compute_capability},
          {"pci_bus_id", "PCI bus ID", device.pci_bus_id},
          {"memory_bytes", "Global memory (bytes)", device.memory_bytes},
          {"multiprocessors", "Multiprocessors", device.multiprocessors},
          {"clock_khz", "Max clock rate (kHz)", device.clock_khz},
          {"memory_clock_khz", "Memory clock rate (kHz)", device.memory_clock_khz},
          {"memory_bus_bits", "Memory bus width (bits)", device.memory_bus_bits},
          {"l2_cache_bytes", "L2 cache (bytes)", device.l2_cache_bytes},
          {"constant_memory_bytes", "Constant memory (bytes)", device.constant_memory_bytes},
          {"shared_memory_per_block_bytes", "Shared memory per block (bytes)", device.shared_memory_per_block_bytes},
          {"shared_memory_per_multiprocessor_bytes", "Shared memory per multiprocessor (bytes)",
           device.shared_memory_per_multiprocessor_bytes},
          {"registers_per_block", "Registers per block", device.registers_per_block},
          {"warp_size", "Warp size", device.warp_size},
          {"max_threads_per_multiprocessor", "Max threads per multiprocessor", device.max_threads_per_multiprocessor},
          {"max_threads_per_block", "Max threads per block", device.max_threads_per_block},
          {"max_block_size", "Max block size (x, y, z)", device.max_block_size},
          {"max_grid_size", "Max grid size (x, y, z)", device.max_grid_size},
          {"copy_engines", "Copy engines", device.copy_engines},
          {"concurrent_kernels", "Concurrent kernels", device.concurrent_kernels},
          {"integrated", "Integrated with host memory", device.integrated},
          {"ecc", "ECC", device.ecc},
          {"unified_addressing", "Unified addressing", device.unified_addressing}};
}

std::vector<Fact> facts_of(const Limits& limits) {
  std::vector<Fact> facts;
  for_each_field(limits, [&facts](const FieldNames& names, auto value) {
    facts.push_back({std::string(names.name), flag_of(names), value});
  });
  return facts;
}

Json json_of(const std::vector<Fact>& facts) {
  Json object;
  for (const Fact& fact : facts) object[fact.key] = fact.value;
  return object;
}

void print_facts(std::ostream& out, const char* title, const std::vector<Fact>& facts) {
  out << '\n' << title << '\n';
  for (const auto& [key, label, value] : facts) {
    const std::string text = value.is_string()    ? value.get<std::string>()
                             : value.is_boolean() ? (value ? "yes" : "no")
                                                  : value.dump();
    out << "  " << std::left << std::setw(42) << label << text << '\n';
  }
}

}  // namespace

void run_info(Client& client, bool json) {
  const ServerInfo info = client.info();
  if (json) {
    return print_json(std::cout, {{"version", info.version},
                                  {"backend", to_string(info.backend)},
                                  {"backend_note", info.backend_note},
                                  {"cpu_target", info.cpu_target},
                                  {"device", info.device ? json_of(facts_of(*info.device)) : Json()},
                                  {"limits", json_of(facts_of(info.limits))}});
  }
  std::cout << "Winnow " << info.version << ": " << info.backend_note << '\n';
  if (info.device) print_facts(std::cout, "GPU", facts_of(*info.device));
  print_facts(std::cout, "Limits", facts_of(info.limits));
}

}  // namespace winnow::cli
