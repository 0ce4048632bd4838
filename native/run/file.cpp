#include "run/file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

namespace pixelpipe::run {
namespace {

bool matches(const struct stat& status, const Stamp& stamp) {
#ifdef __APPLE__
  const timespec& time = status.st_mtimespec;
#else
  const timespec& time = status.st_mtim;
#endif
  return status.st_size == stamp.size && time.tv_sec * int64_t{1'000'000'000} + time.tv_nsec == stamp.modified;
}

}  // namespace

OpenFile::OpenFile(const FileSlice& slice) : slice_(slice), descriptor_(slice.descriptor) {
  while (descriptor_ < 0 && (descriptor_ = ::open(slice.path.c_str(), O_RDONLY | O_CLOEXEC)) < 0) {
    if (errno == EINTR) continue;
    failed();
    return;
  }
  struct stat status;
  status.st_size = slice.stamp.size;
  if (slice.offset < 0 || (slice.stamp.size < 0 && ::fstat(descriptor_, &status) != 0)) return;
  const int64_t rest = status.st_size - slice.offset;
  if (rest > 0 && slice.size <= rest) size_ = static_cast<size_t>(slice.size < 0 ? rest : slice.size);
}

OpenFile::~OpenFile() {
  if (descriptor_ != slice_.descriptor && descriptor_ >= 0) ::close(descriptor_);
}

bool OpenFile::read(uint8_t* to, size_t count) const {
  constexpr size_t kLargestRead = size_t{1} << 30;  // macOS refuses 2 GiB
  for (size_t done = 0; done < count;) {
    const ssize_t got = ::pread(descriptor_, to + done, std::min(count - done, kLargestRead), slice_.offset + done);
    if (got == 0) return false;
    if (got < 0 && errno != EINTR) return failed();
    if (got > 0) done += got;
  }
  // After the read, so that a change during it is seen too.
  struct stat status;
  return slice_.stamp.size < 0 || (::fstat(descriptor_, &status) == 0 ? matches(status, slice_.stamp) : failed());
}

bool OpenFile::failed() const {
  const int number = errno;
  for (int fault : {ENOMEM, EMFILE, ENFILE, EIO, ESTALE}) {
    if (number == fault) throw MachineFault(number, slice_.path);
  }
  return false;
}

}  // namespace pixelpipe::run
