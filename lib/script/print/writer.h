#pragma once

#include <algorithm>
#include <charconv>
#include <cstring>
#include <string>

namespace tirflat::script {

/// Appends to a string through a bare pointer, since most pieces of a program are a few bytes long.
/// The string has its right size again once the writer is gone.
class Writer {
 public:
  explicit Writer(std::string& out) : out_(out), next_(out.data() + out.size()), end_(next_) {}
  Writer(const Writer&) = delete;
  ~Writer() { out_.resize(size()); }

  void put(char c) {
    reserve(1);
    *next_++ = c;
  }
  template <size_t N>
  void put(const char (&literal)[N]) {
    reserve(N - 1);
    std::memcpy(next_, literal, N - 1);
    next_ += N - 1;
  }
  void put(std::string_view text) {
    reserve(text.size());
    if (!text.empty()) std::memcpy(next_, text.data(), text.size());
    next_ += text.size();
  }
  template <std::integral T>
  void put(T value) {
    reserve(kLongestInteger);
    next_ = std::to_chars(next_, end_, value).ptr;
  }
  void spaces(size_t count) {
    reserve(count);
    std::memset(next_, ' ', count);
    next_ += count;
  }

  size_t size() const { return static_cast<size_t>(next_ - out_.data()); }
  /// Moves what was written since `first` to the earlier place `place`.
  void moveBack(size_t first, size_t place) { std::rotate(out_.data() + place, out_.data() + first, next_); }

 private:
  static constexpr size_t kLongestInteger = 20;

  void reserve(size_t bytes) {
    if (bytes > static_cast<size_t>(end_ - next_)) grow(bytes);
  }
  [[gnu::noinline]] void grow(size_t bytes) {
    // The string doubles its capacity by itself. Its size, which costs a fill with zeros, stays just ahead.
    constexpr size_t kStep = 1024;
    const size_t used = size();
    out_.resize(used + bytes + kStep);
    next_ = out_.data() + used;
    end_ = out_.data() + out_.size();
  }

  std::string& out_;
  char* next_;
  char* end_;
};

}  // namespace tirflat::script
