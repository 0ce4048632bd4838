// Working memory that is reused from one image to the next.
#pragma once

#include <cstddef>
#include <memory>
#include <new>
#include <type_traits>

namespace pixelpipe {

// An uninitialised array, aligned to a cache line, that only grows.
template <typename T>
class Scratch {
  static_assert(std::is_trivially_copyable_v<T>);

 public:
  // Returns room for `count` elements. The old contents are lost if it has to grow.
  T* reserve(size_t count) {
    if (count > capacity_) {
      release();
      data_.reset(static_cast<T*>(::operator new(count * sizeof(T), kAlignment)));
      capacity_ = count;
    }
    return data();
  }

  void release() {
    data_.reset();
    capacity_ = 0;
  }

  T* data() const { return data_.get(); }
  size_t capacity() const { return capacity_; }

 private:
  static constexpr std::align_val_t kAlignment{64};
  struct Free {
    void operator()(T* data) const { ::operator delete(data, kAlignment); }
  };

  std::unique_ptr<T, Free> data_;
  size_t capacity_ = 0;
};

}  // namespace pixelpipe
