#pragma once

// What `tirflat report` shows, as plain data. Each message is a line of `--diagnostics json`.

#include <string>
#include <vector>

#include "tirflat/passes/figures.h"

namespace tirflat {

/// A pass, or one of another compiler's dumps. It holds only how its text differs from that of the step before.
struct Step {
  std::string name;
  std::string_view summary;
  /// The pass that this one is a step of.
  std::string_view within;
  /// As `diff --run` gives it for a dump, or "refused".
  std::string verdict;
  std::optional<double> milliseconds;
  std::vector<std::string> messages;
  int firstLine = 1;
  /// In threes: so many lines stay, then so many go, then so many of `added` come.
  std::vector<int> edits;
  std::vector<std::string> added;
  /// In twos, for each line whose origin is new: its index, and its line in the source.
  std::vector<int> origins;
};

/// The steps of one function, or a series of dumps.
class History {
 public:
  /// `origins` has a line of the source for each line of `text`, or is empty.
  void add(Step step, std::string text, std::vector<int> origins = {});

  std::string name;
  SourceLoc loc;
  std::vector<Step> steps;
  Figures figures;

 private:
  std::string text_;
  std::vector<int> origins_;
};

struct Report {
  std::string title;
  /// Null for dumps.
  const Source* source = nullptr;
  std::vector<History> histories;
  std::vector<std::string> messages;
  /// "CUDA" or "C". Empty if there is no code.
  std::string_view language;
  std::string code;
  std::vector<int> codeOrigins;
  /// The text of `tirflat profile --json`, or nothing, and what the profiler said.
  std::string profile;
  std::vector<std::string> profileMessages;
};

/// The whole file.
std::string printPage(const Report& report);

}  // namespace tirflat
