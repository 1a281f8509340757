#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tirflat/driver/driver.h"

namespace tirflat {

/// Streams held in strings.
struct MemoryConsole final : Console {
  std::string read() override { return in; }
  std::string readSome() override { return std::exchange(in, {}); }
  void write(std::string_view text) override { out += text; }
  void writeError(std::string_view text) override { err += text; }
  bool errorIsTerminal() const override { return terminal; }

  std::string in, out, err;
  bool terminal = false;
};

struct ToolResult {
  int status = 0;
  std::string out;
  std::string err;
};

/// Runs `tirflat ARGS` in this process, with `input` as its standard input.
ToolResult runTool(const std::vector<std::string>& args, std::string_view input = {});

/// `count` times the environment variable TIRFLAT_TEST_SCALE, and at least 1: how many cases a seeded test tries.
int scaled(int count);

inline bool contains(std::string_view text, std::string_view part) { return text.find(part) != std::string_view::npos; }

/// The full path of a file of the project, such as "docs/passes.md".
std::string sourcePath(std::string_view relative);
std::string readText(const std::string& path);
void writeText(const std::string& path, std::string_view text);
/// The files at any depth under `folder`, relative to it and sorted.
std::vector<std::string> listFiles(const std::string& folder);

/// An empty folder, removed with all that it holds.
class TempFolder {
 public:
  TempFolder();
  TempFolder(const TempFolder&) = delete;
  ~TempFolder();

  std::string path(std::string_view name = {}) const;
  /// Gives the path of the new file.
  std::string write(std::string_view name, std::string_view text) const;

 private:
  std::string path_;
};

}  // namespace tirflat
