#include "run/file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

namespace pixelpipe::run {

OpenFile::OpenFile(const FileSlice& slice)
    : descriptor_(slice.descriptor), owned_(slice.descriptor < 0), offset_(slice.offset) {
  if (owned_) descriptor_ = ::open(slice.path.c_str(), O_RDONLY | O_CLOEXEC);
  struct stat status;
  if (descriptor_ < 0 || offset_ < 0 || ::fstat(descriptor_, &status) != 0) return;
  const int64_t rest = status.st_size - offset_;
  if (rest > 0 && slice.size <= rest) size_ = static_cast<size_t>(slice.size < 0 ? rest : slice.size);
}

OpenFile::~OpenFile() {
  if (owned_ && descriptor_ >= 0) ::close(descriptor_);
}

bool OpenFile::read(uint8_t* to, size_t count) const {
  constexpr size_t kLargestRead = size_t{1} << 30;  // macOS refuses 2 GiB
  for (size_t done = 0; done < count;) {
    const ssize_t got = ::pread(descriptor_, to + done, std::min(count - done, kLargestRead), offset_ + done);
    if (got == 0 || (got < 0 && errno != EINTR)) return false;
    if (got > 0) done += got;
  }
  return true;
}

}  // namespace pixelpipe::run
