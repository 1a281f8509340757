#pragma once

// The base protocol: headers, an empty line, and as many bytes as `Content-Length` says.

#include <optional>
#include <string>

namespace tirflat::lsp {

/// Cuts a stream into the contents of its messages.
class Inbox {
 public:
  void add(std::string_view bytes);
  /// Nothing until a whole message has come. One whose headers give no length has an empty content.
  std::optional<std::string> take();

 private:
  std::string bytes_;
  size_t taken_ = 0;
};

std::string headerFor(std::string_view content);

}  // namespace tirflat::lsp
