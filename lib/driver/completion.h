#pragma once

// The answers to the shells' completion scripts in tools/completion, which know nothing of tirflat themselves.

#include <span>
#include <string>
#include <vector>

namespace tirflat {

/// A command, or one spelling of an option, as `--help` shows it.
struct Completable {
  std::string name;
  /// What follows it, such as "FILE.json" or "text|json". Empty for nothing.
  std::string shape;
  std::string help;
};

/// The words that `word` may become after `previous`. Each has a line, with its help after a tab.
/// A last line of `<files>` says that a file may stand there too, or after the word's `=`.
std::string complete(std::span<const Completable> known, std::string_view previous, std::string_view word);

}  // namespace tirflat
