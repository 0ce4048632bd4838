// Reads a range of a local file.
#pragma once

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

// A failure that is the machine's and not the file's, such as a lack of descriptors or a disk that does not answer.
struct MachineFault : std::exception {
  MachineFault(int number, std::string path) : number(number), path(std::move(path)) {}

  int number;
  std::string path;
};

// Throws MachineFault. It gives no reason for any other failure, a stamp that differs included: Python then reads the
// file itself, and raises the usual error.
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
  bool failed() const;

  const FileSlice& slice_;
  int descriptor_;
  size_t size_ = 0;
};

}  // namespace pixelpipe::run
