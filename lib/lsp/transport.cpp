#include "lsp/transport.h"

#include <algorithm>
#include <utility>

#include "tirflat/support/limits.h"
#include "tirflat/support/text.h"

namespace tirflat::lsp {
namespace {

constexpr std::string_view kEmptyLine = "\r\n\r\n";

/// The last header of that name counts, wherever it starts: the rest of a malformed message may stand before it.
size_t contentLength(std::string headers) {
  constexpr std::string_view kName = "content-length:";
  std::ranges::transform(headers, headers.begin(), [](char c) { return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c; });
  const size_t name = headers.rfind(kName);
  if (name == std::string::npos) return 0;
  std::string value = headers.substr(name + kName.size(), headers.find('\r', name) - name - kName.size());
  std::erase(value, ' ');
  const size_t length = parseNumber<size_t>(value).value_or(0);
  return length <= kMaxInputBytes ? length : 0;
}

}  // namespace

void Inbox::add(std::string_view bytes) {
  bytes_.erase(0, std::exchange(taken_, 0));
  bytes_ += bytes;
}

std::optional<std::string> Inbox::take() {
  const size_t end = bytes_.find(kEmptyLine, taken_);
  if (end == std::string::npos) return std::nullopt;
  const size_t first = end + kEmptyLine.size();
  const size_t length = contentLength(bytes_.substr(taken_, first - taken_));
  if (bytes_.size() - first < length) return std::nullopt;
  taken_ = first + length;
  return bytes_.substr(first, length);
}

std::string headerFor(std::string_view content) { return concat("Content-Length: ", content.size(), kEmptyLine); }

}  // namespace tirflat::lsp
