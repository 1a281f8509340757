#pragma once

#include <string>
#include <vector>

#include "driver/options.h"
#include "tirflat/driver/driver.h"
#include "tirflat/support/diagnostic.h"

namespace tirflat {

/// Both count from 1. A column counts characters, not bytes.
struct Position {
  int line = 0;
  int column = 0;
};

/// Lists the lines as far as it has been asked about, so that any number of messages cost one scan of the text.
class LineFinder {
 public:
  explicit LineFinder(const Source& source) : source_(source) {}
  Position find(SourceLoc loc);

 private:
  const Source& source_;
  std::vector<uint32_t> lineStarts_ = {0};
};

/// Writes messages to standard error as the options ask, and counts the errors.
class Reporter {
 public:
  Reporter(const CommonOptions& options, Console& console);

  /// The locations of the messages and their notes lie in `source`.
  void report(const Source& source, std::span<const Diagnostic> diagnostics);
  void report(const Source& source, const Diagnostic& diagnostic) { report(source, {&diagnostic, 1}); }
  /// For a message about no file.
  void report(const Diagnostic& diagnostic);

  /// A warning counts under `--Werror`.
  int errorCount() const { return errorCount_; }

  /// Unless it is null, this gets each message that is shown, as `--diagnostics json` would print it.
  std::vector<std::string>* transcript = nullptr;

 private:
  void appendText(std::string& out, const Source& source, LineFinder& lines, const Diagnostic& diagnostic) const;

  const CommonOptions& options_;
  Console& console_;
  int errorCount_ = 0;
};

/// Input must not be able to drive the terminal, or make a log that is not UTF-8.
std::string printable(std::string_view text);
std::string_view nameOf(Severity severity);
/// A message may quote any amount of input, so long words and long messages lose their middles.
std::string clipMessage(std::string_view message);
/// Its message, clipped. A note with no place stays whole, since it may hold a command to paste.
std::string shownText(const Diagnostic& diagnostic);

}  // namespace tirflat
