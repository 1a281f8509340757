// Keeps docs/passes.md true. An example is a fenced block that opens with "# tirflat ARGS", and the block after it.
// With TIRFLAT_GOLDEN_UPDATE=1 the test writes the second blocks anew.

#include <cstdlib>

#include "testing.h"
#include "tirflat/passes/pass.h"

namespace tirflat {
namespace {

constexpr std::string_view kPage = "docs/passes.md";
constexpr std::string_view kFence = "```python\n";
constexpr std::string_view kCommand = "# tirflat ";

std::vector<std::string> split(std::string_view text, std::string_view separator) {
  std::vector<std::string> parts;
  for (size_t end = 0; end != std::string_view::npos;
       text.remove_prefix(std::min(text.size(), parts.back().size() + separator.size()))) {
    end = text.find(separator);
    parts.emplace_back(text.substr(0, end));
  }
  return parts;
}

/// Without the comments and empty lines that open a printed module.
std::string withoutHeader(std::string_view text) {
  while (text.starts_with('#') || text.starts_with('\n')) text.remove_prefix(text.find('\n') + 1);
  return std::string(text);
}

/// The text from the heading that names the pass to the next heading.
std::string sectionOf(const std::string& page, std::string_view pass) {
  for (const std::string& section : split(page, "\n## ")) {
    if (contains(section.substr(0, section.find('\n')), concat("`", pass, "`"))) return section;
  }
  return {};
}

TEST_CASE("the examples of the pass reference are what tirflat prints", "[storage]") {
  const bool updates = std::getenv("TIRFLAT_GOLDEN_UPDATE") != nullptr;
  const std::vector<std::string> blocks = split(readText(sourcePath(kPage)), kFence);
  std::string updated = blocks[0];
  size_t examples = 0;
  for (size_t i = 1; i < blocks.size(); i += 2, ++examples) {
    const std::string before = split(blocks[i], "```")[0];
    INFO(before);
    REQUIRE(before.starts_with(kCommand));
    REQUIRE(i + 1 < blocks.size());
    std::vector<std::string> args = split(split(before, "\n")[0].substr(kCommand.size()), " ");
    const TempFolder folder;
    if (args.back().ends_with(".json")) {
      args.back() = folder.write(args.back(), split(split(blocks[i - 1], "```json\n").back(), "```")[0]);
    }
    const ToolResult result = runTool(args, before);
    // A pass that only checks is shown by its first message.
    const std::string shown =
        result.err.empty() ? withoutHeader(result.out) : concat("# ", split(result.err, "\n")[0], '\n');
    const std::string after = split(blocks[i + 1], "```")[0];
    append(updated, kFence, blocks[i], kFence, shown, blocks[i + 1].substr(after.size()));
    INFO("if the new output is right, run this test with TIRFLAT_GOLDEN_UPDATE=1");
    if (!updates) CHECK(shown == after);
  }
  CHECK(examples > 0);
  if (updates) writeText(sourcePath(kPage), updated);
}

TEST_CASE("the pass reference has every pass, with its options and an example", "[storage]") {
  const std::string page = readText(sourcePath(kPage));
  for (const Pass& pass : allPasses()) {
    INFO(pass.name);
    // The steps of these share one example.
    const auto describesIt = [&](std::string_view whole) {
      return whole != pass.name && contains(sectionOf(page, whole), concat("| `", pass.name, "` |"));
    };
    if (!pass.run || describesIt("lower-threads") || describesIt("lower-gpu")) {
      CHECK(contains(page, concat("`", pass.name, "`")));
      continue;
    }
    const std::string section = sectionOf(page, pass.name);
    CHECK(contains(section, kCommand));
    for (const PassOption& option : pass.options) {
      INFO(option.name);
      CHECK(contains(section, concat("| `", option.name, "` | `", option.defaultValue, "` |")));
    }
  }
}

}  // namespace
}  // namespace tirflat
