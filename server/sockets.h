#pragma once

#include <string>
#include <utility>
#include <vector>

namespace winnow::server {

/// Owns a file descriptor.
class Descriptor {
 public:
  explicit Descriptor(int number = -1) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(other.release()) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor();

  int get() const { return number_; }
  int release() { return std::exchange(number_, -1); }

 private:
  int number_;
};

/// The listening sockets of one address: several if its host has several.
class BoundAddress {
 public:
  /// `address` is HOST:PORT, unix:PATH or unix-abstract:NAME, and `flag` is where it came from. Throws if it cannot be
  /// had.
  BoundAddress(const std::string& address, const char* flag);
  BoundAddress(const BoundAddress&) = delete;
  BoundAddress& operator=(const BoundAddress&) = delete;
  ~BoundAddress();

  /// With the real port in place of 0.
  const std::string& address() const { return address_; }
  /// They do not block.
  std::vector<Descriptor>& sockets() { return sockets_; }

 private:
  void bind_tcp();
  void bind_unix();
  [[noreturn]] void fail(const std::string& cause) const;

  std::string address_;
  const char* flag_;
  std::vector<Descriptor> sockets_;
  std::string socket_file_;
  Descriptor socket_file_lock_;
};

/// Raises the process's limit on open files as far as it may, and returns it.
int raise_descriptor_limit();

}  // namespace winnow::server
