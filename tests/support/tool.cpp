#include "tool.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>

#include "driver/files.h"
#include "tirflat/support/diagnostic.h"

namespace tirflat {

ToolResult runTool(const std::vector<std::string>& args, std::string_view input) {
  MemoryConsole console;
  console.in = input;
  const int status = runCommandLine(args, console);
  return {status, std::move(console.out), std::move(console.err)};
}

int scaled(int count) {
  const char* scale = std::getenv("TIRFLAT_TEST_SCALE");
  return std::max(1, static_cast<int>(count * (scale ? std::strtod(scale, nullptr) : 1)));
}

std::string readText(const std::string& path) {
  MemoryConsole console;
  return readFile(path, console);
}

void writeText(const std::string& path, std::string_view text) {
  MemoryConsole console;
  const OutputFile file{path, {std::string(text)}};
  writeFiles({&file, 1}, console);
}

std::vector<std::string> listFiles(const std::string& folder) {
  std::vector<std::string> names;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(folder)) {
    if (!entry.is_directory()) names.push_back(entry.path().lexically_relative(folder));
  }
  std::sort(names.begin(), names.end());
  return names;
}

TempFolder::TempFolder() : path_(std::filesystem::temp_directory_path() / "tirflat-test-XXXXXX") {
  if (!mkdtemp(path_.data())) fail({}, "cannot make ", path_);
}

TempFolder::~TempFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::string TempFolder::path(std::string_view name) const { return name.empty() ? path_ : concat(path_, "/", name); }

std::string TempFolder::write(std::string_view name, std::string_view text) const {
  writeText(path(name), text);
  return path(name);
}

}  // namespace tirflat
