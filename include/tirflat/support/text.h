#pragma once

#include <charconv>
#include <concepts>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace tirflat {

void appendSigned(std::string& out, int64_t value);
void appendUnsigned(std::string& out, uint64_t value);

// `appendTo` is the one way that a value becomes text. Overload it beside a type to use that type in `concat`.
inline void appendTo(std::string& out, std::string_view text) { out += text; }
inline void appendTo(std::string& out, char c) { out += c; }
/// The shortest digits that read back as the same value.
void appendTo(std::string& out, double value);
template <std::integral T>
void appendTo(std::string& out, T value) {
  if constexpr (std::is_signed_v<T>) {
    appendSigned(out, value);
  } else {
    appendUnsigned(out, value);
  }
}

template <class... Parts>
void append(std::string& out, const Parts&... parts) {
  (appendTo(out, parts), ...);
}

template <class... Parts>
std::string concat(const Parts&... parts) {
  std::string out;
  append(out, parts...);
  return out;
}

/// Nothing unless all of `text` is one number that fits.
template <class Number>
std::optional<Number> parseNumber(std::string_view text) {
  Number value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  return error == std::errc() && end == text.data() + text.size() ? std::optional(value) : std::nullopt;
}

/// The length of the well-formed UTF-8 sequence of several bytes that `text` starts with, or 0.
size_t utf8Length(std::string_view text);

/// None for an empty text.
std::vector<std::string_view> splitAt(std::string_view text, char separator);

/// "a, b or c", with `conjunction` before the last item.
std::string listInProse(std::span<const std::string> items, std::string_view conjunction);

/// "; did you mean 'NAME'?" for the candidate nearest to a misspelt `name`, or "" if none is near.
std::string didYouMean(std::string_view name, std::span<const std::string_view> candidates);

}  // namespace tirflat
