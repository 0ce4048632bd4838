#include "run/file.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "run/waiting.h"

namespace pixelpipe::run {
namespace {

bool matches(const struct stat& status, const Stamp& stamp) {
  return status.st_size == stamp.size && modified_at(status) == stamp.modified;
}

int64_t nanoseconds(const timespec& time) { return time.tv_sec * uint64_t{1'000'000'000} + time.tv_nsec; }

// Gives false, unless `errno` is the machine's fault.
bool failed(const FileSlice& slice) {
  const int number = errno;
  for (int fault : {ENOMEM, EMFILE, ENFILE, EIO, ESTALE}) {
    if (number == fault) throw MachineFault(number, slice.path);
  }
  return false;
}

}  // namespace

OpenFile::OpenFile(const FileSlice& slice) : descriptor_(slice.descriptor), owned_(slice.descriptor < 0) {
  const WaitTimer timer(0);
  while (descriptor_ < 0) {
    descriptor_ = ::open(slice.path.c_str(), O_RDONLY | O_CLOEXEC);
    if (descriptor_ < 0 && errno != EINTR && !failed(slice)) return;
  }
  struct stat status;
  size_ = slice.stamp.size >= 0 ? slice.stamp.size : ::fstat(descriptor_, &status) == 0 ? status.st_size : 0;
}

OpenFile::~OpenFile() {
  if (owned_ && descriptor_ >= 0) ::close(descriptor_);
}

size_t OpenFile::size_of(const FileSlice& slice) const {
  if (slice.offset < 0 || slice.offset >= size_ || slice.size > size_ - slice.offset) return 0;
  return static_cast<size_t>(slice.size < 0 ? size_ - slice.offset : slice.size);
}

bool OpenFile::read(const FileSlice& slice, uint8_t* to, size_t count) const {
  constexpr size_t kLargestRead = size_t{1} << 30;  // macOS refuses 2 GiB
  const WaitTimer timer(count);
  for (size_t done = 0; done < count;) {
    const ssize_t got = ::pread(descriptor_, to + done, std::min(count - done, kLargestRead), slice.offset + done);
    if (got == 0) return false;
    if (got < 0 && errno != EINTR) return failed(slice);
    if (got > 0) done += got;
  }
  // After the read, so that a change during it is seen too.
  struct stat status;
  return slice.stamp.size < 0 || (::fstat(descriptor_, &status) == 0 ? matches(status, slice.stamp) : failed(slice));
}

FileVersion OpenFile::version() const {
  struct stat status;
  if (::fstat(descriptor_, &status) != 0) return {};
  return {static_cast<int64_t>(status.st_dev), static_cast<int64_t>(status.st_ino), status.st_size, modified_at(status),
          changed_at(status)};
}

// A new descriptor is the lowest free number, so it tells how many are in use. Other code's must stay under the 1,024
// that select() can take.
bool OpenFile::may_stay_open() const {
  static const int most = static_cast<int>(std::min<size_t>(descriptor_limit() / 2, 512));
  return !owned_ || (descriptor_ >= 0 && descriptor_ < most);
}

#ifdef __APPLE__
int64_t modified_at(const struct stat& status) { return nanoseconds(status.st_mtimespec); }
int64_t changed_at(const struct stat& status) { return nanoseconds(status.st_ctimespec); }
#else
int64_t modified_at(const struct stat& status) { return nanoseconds(status.st_mtim); }
int64_t changed_at(const struct stat& status) { return nanoseconds(status.st_ctim); }
#endif

size_t descriptor_limit() {
  rlimit limit;
  return ::getrlimit(RLIMIT_NOFILE, &limit) == 0 ? static_cast<size_t>(limit.rlim_cur) : 256;
}

}  // namespace pixelpipe::run
