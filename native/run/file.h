// Reads a range of a local file.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

namespace pixelpipe::run {

// As pixelpipe.storage.streams.FileSlice.
struct FileSlice {
  std::string path;
  int descriptor = -1;  // if not negative, it is used in place of the path, and left open
  int64_t offset = 0;
  int64_t size = -1;  // -1: the rest of the file
};

// It gives no reason for a failure: Python then reads the file itself, and raises the usual error.
class OpenFile {
 public:
  explicit OpenFile(const FileSlice& slice);
  ~OpenFile();
  OpenFile(const OpenFile&) = delete;
  OpenFile& operator=(const OpenFile&) = delete;

  // Of the slice; 0 if it could not be opened or does not lie within the file.
  size_t size() const { return size_; }

  // Reads the first `count` bytes of the slice.
  bool read(uint8_t* to, size_t count) const;

 private:
  int descriptor_;
  bool owned_;
  int64_t offset_;
  size_t size_ = 0;
};

}  // namespace pixelpipe::run
