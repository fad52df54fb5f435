// An array of zeros that costs time and memory only for the pages that are touched.
#pragma once

#include <cstdlib>
#include <memory>
#include <new>
#include <span>
#include <utility>

namespace surefuse {

template <class T>
class Zeroed {
 public:
  Zeroed() = default;
  explicit Zeroed(std::size_t size) : items_(static_cast<T*>(std::calloc(size, sizeof(T))), Free{size}) {
    if (size != 0 && !items_) throw std::bad_alloc();
  }

  std::size_t size() const { return items_ ? items_.get_deleter().size : 0; }
  bool empty() const { return size() == 0; }
  T* data() const { return items_.get(); }
  T& operator[](std::size_t index) const { return data()[index]; }
  std::span<T> span() const { return {data(), size()}; }

 private:
  struct Free {
    std::size_t size;
    void operator()(T* items) const { std::free(items); }
  };
  std::unique_ptr<T, Free> items_;
};

}  // namespace surefuse
