#include "driver/completion.h"

#include <algorithm>

#include "tirflat/passes/pass.h"

namespace tirflat {
namespace {

constexpr std::string_view kFiles = "<files>\n";

/// The value starts at `first` in `word`.
std::string completeValue(std::string_view shape, std::string_view word, size_t first) {
  if (shape.starts_with("NAME=")) {
    return std::string(word.find('=', first) != word.npos && !shape.ends_with("NUMBER") ? kFiles : "");
  }
  if (shape.starts_with("FILE") || shape == "PATH" || shape == "COMMAND") return std::string(kFiles);
  const bool takesPasses = shape == "PASSES" || shape == "NAME|all";
  if (takesPasses) first = std::max(first, word.rfind(',') + 1);
  std::string out;
  const auto offer = [&](std::string_view value, std::string_view help) {
    if (value.starts_with(word.substr(first))) append(out, word.substr(0, first), value, '\t', help, '\n');
  };
  for (const Pass& pass : takesPasses ? allPasses() : std::span<const Pass>()) offer(pass.name, pass.summary);
  for (const std::string_view choice : splitAt(shape, '|')) {
    // Capitals stand for what the user makes up.
    if (std::ranges::none_of(choice, [](char c) { return c >= 'A' && c <= 'Z'; })) offer(choice, "");
  }
  return out;
}

}  // namespace

std::string complete(std::span<const Completable> known, std::string_view previous, std::string_view word) {
  const bool isOption = word.starts_with('-');
  std::string out;
  for (const Completable& one : known) {
    if (!one.shape.empty() && previous == one.name) return completeValue(one.shape, word, 0);
    if (!one.shape.empty() && word.starts_with(one.name + '='))
      return completeValue(one.shape, word, one.name.size() + 1);
    if (one.name.starts_with(word) && one.name.starts_with('-') == isOption)
      append(out, one.name, '\t', one.help, '\n');
  }
  return isOption ? out : concat(out, kFiles);
}

}  // namespace tirflat
