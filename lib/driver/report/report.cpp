#include "driver/report/report.h"

#include <algorithm>

#include "driver/json.h"
#include "driver/unified_diff.h"

namespace tirflat {

void History::add(Step step, std::string text, std::vector<int> origins) {
  const std::vector<std::string_view> lines = splitAt(text, '\n');
  const std::string script = editScript(splitAt(text_, '\n'), lines);
  origins.resize(lines.size());
  size_t old = 0, now = 0;
  for (size_t i = 0; i < script.size(); ++i) {
    const char edit = script[i];
    if (i == 0 || (edit == ' ' && script[i - 1] != ' ')) step.edits.resize(step.edits.size() + 3);
    ++step.edits.end()[edit == ' ' ? -3 : edit == '-' ? -2 : -1];
    const int inherited = edit == '+' ? 0 : origins_[old++];
    if (edit == '-') continue;
    if (edit == '+') step.added.emplace_back(lines[now]);
    if (origins[now] != inherited) step.origins.insert(step.origins.end(), {static_cast<int>(now), origins[now]});
    ++now;
  }
  steps.push_back(std::move(step));
  text_ = std::move(text);
  origins_ = std::move(origins);
}

std::string printPage(const Report& report) {
  // The build makes this string from the files in page/.
  static constexpr std::string_view kPage =
#include "driver/report/page.inc"
      ;
  constexpr std::string_view kSlot = "{{data}}";
  const size_t slot = kPage.find(kSlot);
  std::string page(kPage.substr(0, slot));
  // With no `<`, nothing in the data can end its element or open a comment.
  for (const char c : printReport(report)) c == '<' ? page += "\\u003c" : page += c;
  return page += kPage.substr(slot + kSlot.size());
}

}  // namespace tirflat
