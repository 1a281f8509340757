#include "tirflat/support/text.h"

#include <algorithm>
#include <numeric>

namespace tirflat {
namespace {

template <class Number>
void appendNumber(std::string& out, Number value) {
  char digits[32];
  out.append(digits, static_cast<size_t>(std::to_chars(digits, std::end(digits), value).ptr - digits));
}

/// The insertions, deletions, replacements and swaps of neighbours that turn `a` into `b`.
size_t editDistance(std::string_view a, std::string_view b) {
  std::vector<size_t> older(b.size() + 1), previous(b.size() + 1), row(b.size() + 1);
  std::iota(row.begin(), row.end(), size_t{0});
  for (size_t i = 1; i <= a.size(); ++i) {
    older.swap(previous);
    previous.swap(row);
    row[0] = i;
    for (size_t j = 1; j <= b.size(); ++j) {
      row[j] = std::min({previous[j] + 1, row[j - 1] + 1, previous[j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1)});
      const bool swapped = i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1];
      if (swapped) row[j] = std::min(row[j], older[j - 2] + 1);
    }
  }
  return row.back();
}

}  // namespace

void appendSigned(std::string& out, int64_t value) { appendNumber(out, value); }
void appendUnsigned(std::string& out, uint64_t value) { appendNumber(out, value); }
void appendTo(std::string& out, double value) { appendNumber(out, value); }

size_t utf8Length(std::string_view text) {
  const auto byte = [&](size_t i) { return i < text.size() ? static_cast<unsigned char>(text[i]) : 0; };
  const int lead = byte(0);
  const size_t length = lead < 0xC2 ? 0 : lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : lead < 0xF5 ? 4 : 0;
  const int lowest = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
  const int highest = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
  for (size_t i = 2; i < length; ++i) {
    if ((byte(i) & 0xC0) != 0x80) return 0;
  }
  return byte(1) >= lowest && byte(1) <= highest ? length : 0;
}

std::vector<std::string_view> splitAt(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  while (!text.empty()) {
    parts.push_back(text.substr(0, text.find(separator)));
    text.remove_prefix(std::min(parts.back().size() + 1, text.size()));
  }
  return parts;
}

std::string listInProse(std::span<const std::string> items, std::string_view conjunction) {
  std::string out;
  for (size_t i = 0; i < items.size(); ++i) {
    if (i > 0) out += i + 1 < items.size() ? ", " : concat(' ', conjunction, ' ');
    out += items[i];
  }
  return out;
}

std::string didYouMean(std::string_view name, std::span<const std::string_view> candidates) {
  constexpr size_t kLongestName = 100;  // the distance takes quadratic time
  if (name.size() > kLongestName) return "";
  std::string_view nearest;
  size_t least = name.size() / 2 + 1;
  for (const std::string_view candidate : candidates) {
    if (candidate.size() >= name.size() + least) continue;
    if (const size_t distance = editDistance(name, candidate); distance < least) {
      least = distance;
      nearest = candidate;
    }
  }
  return nearest.empty() ? "" : concat("; did you mean '", nearest, "'?");
}

}  // namespace tirflat
