#include "run/unpacker.h"

#include <dlfcn.h>

#include <atomic>
#include <new>

#include "codecs/png/chunks.h"

namespace pixelpipe::run {
namespace {

struct Libdeflate {
  void* (*allocate)();
  void (*free)(void*);
  int (*decompress)(void*, const void* in, size_t size, void* out, size_t room, size_t* written);
};

// Never closed or freed, as a daemon thread may be using it at exit.
std::atomic<const Libdeflate*> chosen{nullptr};

}  // namespace

bool use_libdeflate(const char* path) {
  void* const object = dlopen(path, RTLD_LAZY | RTLD_LOCAL);
  Libdeflate found;
  const bool is_whole = png::find(object, "libdeflate_alloc_decompressor", found.allocate) &&
                        png::find(object, "libdeflate_free_decompressor", found.free) &&
                        png::find(object, "libdeflate_zlib_decompress", found.decompress);
  chosen = is_whole ? new Libdeflate(found) : nullptr;
  return is_whole;
}

size_t Unpacker::unpack(const uint8_t* in, size_t size, uint8_t* out, size_t room) {
  const Libdeflate* const libdeflate = chosen;
  if (!libdeflate) return unpack_in_steps(in, size, out, room);
  if (decompressor_.get_deleter() != libdeflate->free || !decompressor_) {
    decompressor_ = {libdeflate->allocate(), libdeflate->free};
    if (!decompressor_) throw std::bad_alloc();
  }
  size_t written = 0;
  return libdeflate->decompress(decompressor_.get(), in, size, out, room, &written) == 0 ? written : 0;
}

size_t Unpacker::unpack_in_steps(const uint8_t* in, size_t size, uint8_t* const start, size_t room) {
  const png::Library* const library = png::library();
  if (!library || size < 6 || !png::is_zlib_header(in)) return 0;
  if (library_ != library) inflater_ = library->make_inflater();
  library_ = library;
  inflater_->start();
  const uint8_t* const checksum = in + size - 4;
  uint8_t* out = start;
  in += 2;
  for (const uint8_t* before = nullptr; out != before && out < start + room;) {
    before = out;
    if (!inflater_->run(in, checksum + 4, out, start + room)) return 0;
  }
  return library->adler32(1, start, out - start) == png::read_u32(checksum) ? out - start : 0;
}

}  // namespace pixelpipe::run
