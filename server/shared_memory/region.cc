#include "shared_memory/region.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include <cerrno>
#include <cstring>

#include "log.h"

namespace winnow::server {
namespace {

Mapping map_file(int file, size_t bytes) {
  void* data = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE, file, 0);
  if (data != MAP_FAILED) return {data, bytes};
  throw Error(errno == ENOMEM ? Code::kResourceExhausted : Code::kInvalidArgument,
              concat("the memfd cannot be mapped for reading and writing: ", std::strerror(errno)));
}

}  // namespace

size_t Region::checked_size(int file) {
  const int seals = fcntl(file, F_GET_SEALS);
  if (seals < 0) throw invalid_argument("the descriptor is not of a memfd");
  if ((seals & F_SEAL_SHRINK) == 0) throw invalid_argument("the file is not a memfd that is sealed with F_SEAL_SHRINK");
  // Huge pages come from a pool, so one that its owner has given back may not be there when it is next touched.
  struct statfs system {};
  if (fstatfs(file, &system) != 0 || system.f_type != TMPFS_MAGIC)
    throw invalid_argument("the memfd must be of ordinary pages, not of huge ones");
  struct stat status {};
  if (fstat(file, &status) != 0 || status.st_size <= 0) throw invalid_argument("the memfd is empty");
  return static_cast<size_t>(status.st_size);
}

Region::Region(int file, size_t bytes, std::optional<int> device)
    : reservation_(bytes), mapping_(map_file(file, bytes)) {
  if (!device) return;
  try {
    pinned_.emplace(mapping_.bytes().data(), bytes, *device);
  } catch (const Error& error) {
    log(LogLevel::kWarning, concat("a region of shared memory will be staged for the GPU: ", error.what()));
  }
}

}  // namespace winnow::server
