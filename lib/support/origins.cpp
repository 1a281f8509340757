#include "tirflat/support/origins.h"

namespace tirflat {
namespace {

/// Stands on both sides of the offset. Every printer escapes it in a string.
constexpr char kFence = '\1';

}  // namespace

std::string originMark(SourceLoc loc) { return loc.known() ? concat(kFence, loc.offset, kFence) : std::string(); }

std::vector<SourceLoc> takeOrigins(std::string& text) {
  std::vector<SourceLoc> origins;
  std::string plain;
  plain.reserve(text.size());
  for (const std::string_view line : splitAt(text, '\n')) {
    SourceLoc& origin = origins.emplace_back();
    const std::vector<std::string_view> parts = splitAt(line, kFence);
    for (size_t i = 0; i < parts.size(); ++i) {
      if (i % 2 == 0) plain += parts[i];
      if (i % 2 == 1) origin.offset = parseNumber<uint32_t>(parts[i]).value_or(SourceLoc::kUnknown);
    }
    plain += '\n';
  }
  text = std::move(plain);
  return origins;
}

}  // namespace tirflat
