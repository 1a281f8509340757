#include "driver/test_input.h"

#include <algorithm>
#include <charconv>
#include <map>
#include <utility>

#include "driver/reporter.h"
#include "tirflat/support/function_ref.h"

namespace tirflat {
namespace {

constexpr std::string_view kMarker = "expected-";

std::string_view trim(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t"), text.size()));
  return text.substr(0, text.find_last_not_of(" \t\r\n") + 1);
}

/// Each line has its newline.
void forEachLine(const Source& source, FunctionRef<void(std::string_view line, int number)> visit) {
  std::string_view rest = source.text;
  for (int number = source.firstLine; !rest.empty(); ++number) {
    const size_t length = std::min(rest.find('\n'), rest.size() - 1) + 1;
    visit(rest.substr(0, length), number);
    rest.remove_prefix(length);
  }
}

bool accept(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text = trim(text.substr(prefix.size()));
  return true;
}

struct Expectation {
  Severity severity;
  std::string_view text;
  /// Of the comment.
  SourceLoc loc;
  /// Of the message.
  int64_t line;
  bool met = false;
};

class Expectations {
 public:
  Expectations(const Source& source, const CommonOptions& options)
      : source_(source), options_(options), lines_(source) {
    forEachLine(source, [&](std::string_view line, int number) { readLine(line, number); });
    for (Expectation& expectation : all_) byLine_.emplace(expectation.line, &expectation);
  }

  std::vector<Diagnostic> compare(std::span<const Diagnostic> messages) {
    for (const Diagnostic& message : messages) match(message);
    for (const Expectation& expected : all_) {
      if (!expected.met)
        refuse(expected.loc, "expected ", nameOf(expected.severity), " \"", expected.text, "\" was not produced");
    }
    return std::move(errors_);
  }

 private:
  template <class... Parts>
  void refuse(SourceLoc loc, const Parts&... parts) {
    errors_.push_back({Severity::Error, loc, concat(parts...)});
  }

  /// `@above` and `@below` name the nearest line that is not itself just an expectation.
  void readLine(std::string_view line, int number) {
    const size_t countBefore = all_.size();
    for (size_t at = line.find('#'); (at = line.find(kMarker, at)) != std::string_view::npos; ++at) {
      readExpectation(line.substr(at), number);
    }
    if (all_.size() > countBefore && trim(line).starts_with('#')) return;
    lineAbove_ = number;
    std::erase_if(waiting_, [&](size_t index) {
      if (index < countBefore) all_[index].line = number;
      return index < countBefore;
    });
  }

  void readExpectation(std::string_view text, int number) {
    Expectation expectation{Severity::Error, {}, {static_cast<uint32_t>(text.data() - source_.text.data())}, number};
    accept(text, kMarker);
    while (!accept(text, nameOf(expectation.severity))) {
      if (expectation.severity == Severity::Note) return;
      expectation.severity = static_cast<Severity>(static_cast<int>(expectation.severity) + 1);
    }
    const bool below = accept(text, "@below");
    if (accept(text, "@above")) expectation.line = lineAbove_;
    if (accept(text, "@+") || accept(text, "@")) {
      int distance = 0;
      const char* end = std::from_chars(text.data(), text.data() + text.size(), distance).ptr;
      text = trim(text.substr(end - text.data()));
      expectation.line += distance;
    }
    const size_t close = text.find("}}");
    if (!text.starts_with("{{") || close == std::string_view::npos) {
      return refuse(expectation.loc, "an expectation is written 'expected-error @+1 {{text}}', with or without '@+1'");
    }
    expectation.text = text.substr(2, close - 2);
    if (below) waiting_.push_back(all_.size());
    all_.push_back(expectation);
  }

  void match(const Diagnostic& message) {
    const bool promoted = message.severity == Severity::Warning && options_.warningsAreErrors;
    const Severity severity = promoted ? Severity::Error : message.severity;
    const auto [first, last] = message.loc.known() ? byLine_.equal_range(lines_.find(message.loc).line)
                                                   : std::pair(byLine_.begin(), byLine_.end());
    const auto found = std::find_if(first, last, [&](const auto& entry) {
      const Expectation& expected = *entry.second;
      return !expected.met && expected.severity == severity && message.message.find(expected.text) != std::string::npos;
    });
    if (found != last) {
      found->second->met = true;
    } else if (severity != Severity::Note && (severity != Severity::Remark || options_.remarks)) {
      refuse(message.loc, "unexpected ", nameOf(severity), ": ", message.message);
    }
    for (const Diagnostic& note : message.notes) match(note);
  }

  const Source& source_;
  const CommonOptions& options_;
  LineFinder lines_;
  std::vector<Expectation> all_;
  std::multimap<int64_t, Expectation*> byLine_;
  /// Those with `@below` whose line has not come yet.
  std::vector<size_t> waiting_;
  int lineAbove_ = 0;
  std::vector<Diagnostic> errors_;
};

}  // namespace

std::vector<Source> splitInput(const Source& source) {
  std::vector<Source> parts;
  Source part{source.name, {}, source.firstLine};
  bool hasCode = false;
  forEachLine(source, [&](std::string_view line, int number) {
    const std::string_view content = trim(line);
    if (content != kPartSeparator) {
      part.text += line;
      hasCode = hasCode || (!content.empty() && content[0] != '#') || content.find(kMarker) != std::string_view::npos;
      return;
    }
    if (std::exchange(hasCode, false)) parts.push_back(std::move(part));
    part = {source.name, {}, number + 1};
  });
  if (hasCode || parts.empty()) parts.push_back(std::move(part));
  return parts;
}

std::vector<Diagnostic> unmetExpectations(const Source& source, std::span<const Diagnostic> messages,
                                          const CommonOptions& options) {
  return Expectations(source, options).compare(messages);
}

}  // namespace tirflat
