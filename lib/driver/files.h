#pragma once

// A file that cannot be read or written is an `InputError` that gives its path and the system's reason.

#include <string>
#include <string_view>
#include <vector>

#include "tirflat/driver/driver.h"

namespace tirflat {

/// The path `-` is standard input.
std::string readFile(const std::string& path, Console& console);

struct OutputFile {
  /// `-` is standard output.
  std::string path;
  /// The contents, in pieces, so that a large text need not be joined.
  std::vector<std::string> pieces;
};

/// Each file appears whole or not at all, and no existing file is touched until all the new ones have been written.
void writeFiles(std::span<const OutputFile> files, Console& console);

/// Finds the common mistakes in the path of an output, before the work that they would waste.
void checkWritable(const std::string& output);

/// Whether both paths name one regular file, or would once it was made.
bool isSameFile(const std::string& first, const std::string& second);

/// The streams of this process.
class SystemConsole final : public Console {
 public:
  std::string read() override;
  std::string readSome() override;
  void write(std::string_view text) override;
  void writeError(std::string_view text) override;
  bool inputIsTerminal() const override;
  bool errorIsTerminal() const override;
};

}  // namespace tirflat
