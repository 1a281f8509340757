#pragma once

#include <cstdint>
#include <cstring>
#include <initializer_list>
#include <new>
#include <span>
#include <type_traits>

namespace tirflat {

/// A vector of plain data whose first `N` elements need no allocation: indices, operands, terms of a sum.
template <class T, uint32_t N = 8>
class SmallVector {
  static_assert(std::is_trivially_copyable_v<T>);

 public:
  using value_type = T;

  SmallVector() {}  // NOLINT(modernize-use-equals-default): the default would zero the inline storage
  SmallVector(std::initializer_list<T> items) { append({items.begin(), items.size()}); }
  explicit SmallVector(std::span<const T> items) { append(items); }
  SmallVector(const SmallVector& other) { append(other); }
  SmallVector& operator=(const SmallVector& other) {
    if (this != &other) {
      clear();
      append(other);
    }
    return *this;
  }
  ~SmallVector() { release(); }

  T* data() { return data_; }
  const T* data() const { return data_; }
  T* begin() { return data_; }
  T* end() { return data_ + size_; }
  const T* begin() const { return data_; }
  const T* end() const { return data_ + size_; }
  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  size_t capacity() const { return capacity_; }
  T& operator[](size_t i) { return data_[i]; }
  const T& operator[](size_t i) const { return data_[i]; }
  T& back() { return data_[size_ - 1]; }
  const T& back() const { return data_[size_ - 1]; }

  void clear() { size_ = 0; }
  void pop_back() { --size_; }
  void truncate(size_t size) { size_ = static_cast<uint32_t>(size); }
  void push_back(T item) {
    if (size_ == capacity_) [[unlikely]]
      reserve(size_t{2} * capacity_);
    data_[size_++] = item;
  }
  void append(std::span<const T> items) {
    // Through locals, or each store might change the size for all that the compiler knows.
    T* next = extend(items.size());
    for (const T& item : items) *next++ = item;
  }
  /// Adds `count` elements that have no values yet, and gives the first.
  T* extend(size_t count) {
    if (size_ + count > capacity_) [[unlikely]]
      reserve(2 * (size_ + count));
    T* first = end();
    size_ += static_cast<uint32_t>(count);
    return first;
  }

 private:
  static constexpr size_t kItemBytes = sizeof(T[1]);

  [[gnu::noinline]] void reserve(size_t capacity) {
    auto* larger = static_cast<T*>(::operator new(capacity* kItemBytes));
    std::memcpy(static_cast<void*>(larger), data_, size_ * kItemBytes);
    release();
    data_ = larger;
    capacity_ = static_cast<uint32_t>(capacity);
  }
  void release() {
    if (capacity_ > N) [[unlikely]]
      ::operator delete(data_);
  }

  T* data_ = reinterpret_cast<T*>(inline_);
  uint32_t size_ = 0;
  uint32_t capacity_ = N;
  alignas(T) char inline_[N * kItemBytes];
};

}  // namespace tirflat
