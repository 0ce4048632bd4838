// Reads a range of a local file.
#pragma once

#include <sys/stat.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <string>

namespace pixelpipe::run {

// What a file looked like when its index was made.
struct Stamp {
  int64_t size = -1;  // -1: it has no index, and is not checked
  int64_t modified = 0;
};

// As pixelpipe.storage.streams.FileSlice.
struct FileSlice {
  std::string path;
  int descriptor = -1;  // if not negative, it is used in place of the path, and left open
  Stamp stamp;
  int64_t offset = 0;
  int64_t size = -1;  // -1: the rest of the file
};

// A file's device, inode, size, and times of modification and change. Two that are equal have the same content.
using FileVersion = std::array<int64_t, 5>;

// A failure that is the machine's and not the file's, such as a lack of descriptors or a disk that does not answer.
struct MachineFault : std::exception {
  MachineFault(int number, std::string path) : number(number), path(std::move(path)) {}

  int number;
  std::string path;
};

// The file that a slice lies in, which other slices and threads may share.
//
// Throws MachineFault. It gives no reason for any other failure, a stamp that differs included: Python then reads the
// file itself, and raises the usual error.
class OpenFile {
 public:
  explicit OpenFile(const FileSlice& slice);
  ~OpenFile();
  OpenFile(const OpenFile&) = delete;
  OpenFile& operator=(const OpenFile&) = delete;

  // 0 if the file could not be opened, or the slice does not lie within it.
  size_t size_of(const FileSlice& slice) const;

  // Reads the first `count` bytes of the slice.
  bool read(const FileSlice& slice, uint8_t* to, size_t count) const;

  // All zeros if the file could not be opened.
  FileVersion version() const;

  // False once the process has so many files open that it should not keep this one for later.
  bool may_stay_open() const;

 private:
  int descriptor_;
  bool owned_;
  int64_t size_ = 0;
};

// In nanoseconds since 1970.
int64_t modified_at(const struct stat& status);
int64_t changed_at(const struct stat& status);

// How many files this process may have open.
size_t descriptor_limit();

}  // namespace pixelpipe::run
