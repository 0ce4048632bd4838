#include "codecs/png/inflate.h"

#include <dlfcn.h>

#include <atomic>
#include <new>

namespace pixelpipe::png {
namespace {

class Isal final : public Library {
 public:
  bool open(const char* path) {
    void* const object = dlopen(path, RTLD_LAZY | RTLD_LOCAL);
    return find(object, "isal_inflate_init", init_) && find(object, "isal_inflate", inflate_) &&
           find(object, "crc32_gzip_refl", crc32_) && find(object, "isal_adler32", adler32_);
  }

  std::unique_ptr<Inflater> make_inflater() const override { return std::make_unique<Stream>(*this); }
  uint32_t crc32(uint32_t crc, const uint8_t* data, size_t size) const override { return crc32_(crc, data, size); }
  uint32_t adler32(uint32_t sum, const uint8_t* data, size_t size) const override { return adler32_(sum, data, size); }

 private:
  // The binary layout of ISA-L 2's inflate_state: the fields that a caller sets, and room for three times the rest.
  struct State {
    uint8_t* out;
    uint32_t out_size, written;
    const uint8_t* in;
    uint64_t bits;
    uint32_t in_size;
    uint8_t rest[256 << 10];
  };

  class Stream final : public Inflater {
   public:
    explicit Stream(const Isal& isal) : isal_(isal) {}

    void start() override { isal_.init_(&state_); }
    bool run(const uint8_t*& in, const uint8_t* in_end, uint8_t*& out, uint8_t* out_end) override {
      state_.in = in, state_.in_size = in_end - in;
      state_.out = out, state_.out_size = out_end - out;
      const int result = isal_.inflate_(&state_);
      in = in_end - state_.in_size, out = out_end - state_.out_size;
      return result == 0;
    }

   private:
    const Isal& isal_;
    State state_;
  };

  void (*init_)(State*);
  int (*inflate_)(State*);
  uint32_t (*crc32_)(uint32_t, const uint8_t*, uint64_t);
  uint32_t (*adler32_)(uint32_t, const uint8_t*, uint64_t);
};

class Zlib final : public Library {
 public:
  bool open() {
#ifdef __APPLE__
    void* const object = dlopen("libz.1.dylib", RTLD_LAZY | RTLD_LOCAL);
#else
    void* const object = dlopen("libz.so.1", RTLD_LAZY | RTLD_LOCAL);
#endif
    return find(object, "inflateInit2_", init_) && find(object, "inflateReset", reset_) &&
           find(object, "inflate", inflate_) && find(object, "inflateEnd", end_) && find(object, "crc32", crc32_) &&
           find(object, "adler32", adler32_);
  }

  std::unique_ptr<Inflater> make_inflater() const override { return std::make_unique<Stream>(*this); }
  uint32_t crc32(uint32_t crc, const uint8_t* data, size_t size) const override { return crc32_(crc, data, size); }
  uint32_t adler32(uint32_t sum, const uint8_t* data, size_t size) const override { return adler32_(sum, data, size); }

 private:
  // The binary layout of zlib 1's z_stream, whose size zlib checks.
  struct State {
    const uint8_t* in;
    unsigned in_size;
    unsigned long read;
    uint8_t* out;
    unsigned out_size;
    unsigned long written;
    void* rest[8];
  };

  class Stream final : public Inflater {
   public:
    explicit Stream(const Zlib& zlib) : zlib_(zlib) {
      constexpr int kRawWindow = -15;
      if (zlib_.init_(&state_, kRawWindow, "1", sizeof state_) != 0) throw std::bad_alloc();
    }
    ~Stream() override { zlib_.end_(&state_); }

    void start() override { zlib_.reset_(&state_); }
    bool run(const uint8_t*& in, const uint8_t* in_end, uint8_t*& out, uint8_t* out_end) override {
      constexpr int kEnded = 1, kStarved = -5;
      state_.in = in, state_.in_size = in_end - in;
      state_.out = out, state_.out_size = out_end - out;
      const int result = zlib_.inflate_(&state_, 0);
      in = state_.in, out = state_.out;
      return result == 0 || result == kEnded || result == kStarved;
    }

   private:
    const Zlib& zlib_;
    State state_ = {};
  };

  int (*init_)(State*, int, const char*, int);
  int (*reset_)(State*);
  int (*inflate_)(State*, int);
  int (*end_)(State*);
  unsigned long (*crc32_)(unsigned long, const uint8_t*, unsigned);
  unsigned long (*adler32_)(unsigned long, const uint8_t*, unsigned);
};

// Libraries are never closed, as a daemon thread may be using one at exit.
template <typename Kind, typename... Path>
const Library* open(Path... path) {
  auto opened = std::make_unique<Kind>();
  return opened->open(path...) ? opened.release() : nullptr;
}

std::atomic<const Library*> chosen{nullptr};

}  // namespace

const Library* open_isal(const char* path) { return open<Isal>(path); }

const Library* open_zlib() {
  static const Library* const zlib = open<Zlib>();
  return zlib;
}

void use_library(const Library* library) { chosen = library; }

const Library* library() {
  const Library* const library = chosen;
  return library ? library : open_zlib();
}

}  // namespace pixelpipe::png
