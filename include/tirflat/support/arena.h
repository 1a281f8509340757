#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <new>
#include <span>
#include <string_view>
#include <type_traits>

namespace tirflat {

/// Hands out memory that is released all at once. No destructor is run, so only plain data may live here.
class Arena {
 public:
  Arena() = default;
  Arena(const Arena&) = delete;
  Arena& operator=(const Arena&) = delete;
  ~Arena();

  void* allocate(size_t bytes) {
    bytes = (bytes + kAlignment - 1) & ~(kAlignment - 1);
    if (bytes > static_cast<size_t>(end_ - next_)) grow(bytes);
    void* result = next_;
    next_ += bytes;
    return result;
  }

  template <class T>
  T* make(const T& value) {
    static_assert(std::is_trivially_destructible_v<T> && alignof(T) <= kAlignment);
    return new (allocate(sizeof(T))) T(value);
  }

  template <class T>
  std::span<const T> copy(std::span<const T> items) {
    static_assert(std::is_trivially_copyable_v<T> && alignof(T) <= kAlignment);
    if (items.empty()) return {};
    void* first = allocate(items.size_bytes());
    // Most lists have one item, which needs no call.
    items.size() == 1 ? std::memcpy(first, items.data(), sizeof(T[1]))
                      : std::memcpy(first, items.data(), items.size_bytes());
    return {static_cast<const T*>(first), items.size()};
  }

  std::string_view copy(std::string_view text) { return {copy(std::span<const char>(text)).data(), text.size()}; }

 private:
  static constexpr size_t kAlignment = 8;
  struct Chunk {
    Chunk* previous;
    size_t bytesSoFar;
  };

  void grow(size_t bytes);

  char* next_ = nullptr;
  char* end_ = nullptr;
  Chunk* last_ = nullptr;
};

}  // namespace tirflat
