// Inflating and checksums, from a library that is loaded at run time. So building needs neither its headers nor a link.
#pragma once

#include <dlfcn.h>

#include <cstddef>
#include <cstdint>
#include <memory>

namespace pixelpipe::png {

// Looks a function up in a shared object, which may be null.
template <typename Function>
bool find(void* object, const char* name, Function*& function) {
  function = object ? reinterpret_cast<Function*>(dlsym(object, name)) : nullptr;
  return function != nullptr;
}

// RFC 1950: DEFLATE with a window of up to 32 KiB, and no dictionary.
inline bool is_zlib_header(const uint8_t* bytes) {
  return (bytes[0] & 0x8F) == 8 && !(bytes[1] & 32) && (bytes[0] << 8 | bytes[1]) % 31 == 0;
}

// Expands one raw DEFLATE stream after another.
class Inflater {
 public:
  static constexpr size_t kLargestStep = size_t{1} << 30;

  virtual ~Inflater() = default;
  virtual void start() = 0;
  // Moves both pointers on, until the output is full, the input is used up or the stream ends. Neither range is longer
  // than kLargestStep. Returns false if the stream is invalid.
  virtual bool run(const uint8_t*& in, const uint8_t* in_end, uint8_t*& out, uint8_t* out_end) = 0;
};

class Library {
 public:
  virtual ~Library() = default;
  virtual std::unique_ptr<Inflater> make_inflater() const = 0;
  // As zlib's functions of these names, for up to 2 GiB.
  virtual uint32_t crc32(uint32_t crc, const uint8_t* data, size_t size) const = 0;
  virtual uint32_t adler32(uint32_t adler, const uint8_t* data, size_t size) const = 0;
};

// Intel's ISA-L, which is twice as fast as zlib, from any shared object that exports it. Null if `path` is not one.
const Library* open_isal(const char* path);
// The system's zlib, or null.
const Library* open_zlib();

// Sets the library for the whole process. It must last for ever.
void use_library(const Library* library);
// The one that was set, or else the system's zlib. If it is null, no PNG is supported.
const Library* library();

}  // namespace pixelpipe::png
