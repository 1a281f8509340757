#include <algorithm>
#include <charconv>

#include "driver/files.h"
#include "driver/session.h"

namespace tirflat {
namespace {

bool isNumber(std::string_view text) {
  if (text == "True" || text == "False" || text == "true" || text == "false") return true;
  if (text.starts_with('+')) text.remove_prefix(1);
  double value = 0;
  return !text.empty() &&
         std::from_chars(text.data(), text.data() + text.size(), value).ptr == text.data() + text.size();
}

}  // namespace

std::vector<Assignment> splitAssignments(std::string_view flag, std::span<const std::string> texts) {
  std::vector<Assignment> assignments;
  for (std::string_view text : texts) {
    const size_t equals = text.find('=');
    if (equals == 0 || equals >= text.size() - 1) {
      throw UsageError{concat(flag, " takes NAME=", flag == "--save" ? "FILE.npy" : "VALUE", ", not '", text, "'")};
    }
    assignments.push_back({text.substr(0, equals), text.substr(equals + 1)});
  }
  return assignments;
}

void requireKnownNames(std::string_view flag, std::span<const Assignment> assignments,
                       std::span<const std::string_view> known) {
  constexpr size_t kMostListed = 12;
  for (const Assignment& assignment : assignments) {
    if (std::find(known.begin(), known.end(), assignment.name) != known.end()) continue;
    std::string hint = didYouMean(assignment.name, known);
    if (!known.empty() && known.size() <= kMostListed) {
      hint = concat("; it has ", listInProse(std::vector<std::string>(known.begin(), known.end()), "and"));
    }
    throw UsageError{concat(flag, " names '", assignment.name, "', which the function does not have", hint)};
  }
}

std::vector<Argument> readArguments(std::span<const std::string> texts, Console& console) {
  std::vector<Argument> arguments;
  for (const Assignment& assignment : splitAssignments("--arg", texts)) {
    const auto isRepeat = [&](const Argument& earlier) { return earlier.name == assignment.name; };
    if (std::any_of(arguments.begin(), arguments.end(), isRepeat)) {
      throw UsageError{concat("--arg gives '", assignment.name, "' twice")};
    }
    Argument& argument = arguments.emplace_back(Argument{std::string(assignment.name), std::nullopt, {}});
    if (isNumber(assignment.value)) {
      argument.number = assignment.value;
      continue;
    }
    const std::string file = readFile(std::string(assignment.value), console);
    try {
      argument.array = readNpy(file);
    } catch (const InputError& error) {
      fail({}, "cannot use '", assignment.value, "': ", error.diagnostic.message);
    }
  }
  return arguments;
}

}  // namespace tirflat
