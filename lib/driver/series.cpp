#include "driver/series.h"

#include <algorithm>
#include <filesystem>

namespace tirflat {
namespace {

namespace fs = std::filesystem;

bool isDigit(char c) { return c >= '0' && c <= '9'; }

/// Pads every number to one width, so that the order of the texts is the natural one.
std::string sortKey(std::string_view name) {
  constexpr size_t kWidth = 20;
  std::string key;
  while (!name.empty()) {
    const auto digits = static_cast<size_t>(std::ranges::find_if_not(name, &isDigit) - name.begin());
    if (digits > 0) key.append(kWidth - std::min(digits, kWidth), '0');
    const std::string_view part = name.substr(0, std::max<size_t>(digits, 1));
    key += part;
    name.remove_prefix(part.size());
  }
  return key;
}

/// Empty for a line that is no heading.
std::string titleOf(std::string_view line) {
  constexpr std::string_view kAfter = "After Running Pass: ", kBefore = "Before Running Pass: ";
  const bool isAfter = line.starts_with(kAfter);
  if (!isAfter && !line.starts_with(kBefore)) return {};
  line.remove_prefix(isAfter ? kAfter.size() : kBefore.size());
  // Each release describes a pass in its own way.
  for (const std::string_view label : {"name=\"", "pass name: "}) {
    if (const size_t place = line.find(label); place != line.npos) line.remove_prefix(place + label.size());
  }
  return concat(isAfter ? "after " : "before ", line.substr(0, line.find_first_of("\",\r")));
}

}  // namespace

std::optional<std::vector<Dump>> listDumps(const std::string& folder) {
  std::error_code error;
  if (!fs::is_directory(folder, error)) return std::nullopt;
  std::vector<std::string> paths;
  for (fs::directory_iterator entry(folder, error); !error && entry != fs::directory_iterator();
       entry.increment(error)) {
    const fs::path& path = entry->path();
    const bool isScript = path.extension() == ".tir" || path.extension() == ".py" || path.extension() == ".txt";
    if (isScript && !path.filename().string().starts_with('.')) paths.push_back(path.string());
  }
  if (error) fail({}, "cannot read '", folder, "': ", error.message());
  std::ranges::sort(paths, {}, [](const std::string& path) { return std::pair(sortKey(path), path); });
  std::vector<Dump> dumps;
  for (std::string& path : paths) dumps.push_back({std::move(path)});
  return dumps;
}

const Dump* findSameNumber(std::span<const Dump> files, const std::string& path) {
  const auto numberOf = [](const std::string& file) {
    const std::string name = fs::path(file).filename().string();
    const auto digits = static_cast<size_t>(std::ranges::find_if_not(name, &isDigit) - name.begin());
    return name.substr(0, name[digits] == '_' ? digits : 0);
  };
  const std::string number = numberOf(path);
  const auto other = std::ranges::find_if(
      files, [&](const Dump& file) { return file.title != path && numberOf(file.title) == number; });
  return number.empty() || other == files.end() ? nullptr : &*other;
}

std::vector<Dump> splitLog(const Source& log) {
  std::vector<Dump> dumps;
  // The compiler's other messages lie between the dumps. One starts with the first line after a body that is no Python.
  enum class Place : uint8_t { Between, Header, Body } place = Place::Between;
  int number = log.firstLine;
  for (const std::string_view line : splitAt(log.text, '\n')) {
    ++number;
    if (std::string title = titleOf(line); !title.empty()) {
      dumps.push_back({std::move(title), Source{log.name, {}, number}});
      place = Place::Header;
      continue;
    }
    if (place == Place::Header && line.starts_with('@')) place = Place::Body;
    const bool isPython = line.empty() || std::string_view(" \t\r#@").find(line[0]) != line.npos ||
                          line.starts_with("class ") || line.starts_with("def ");
    if (place == Place::Body && !isPython) place = Place::Between;
    if (place != Place::Between) append(dumps.back().source->text, line, '\n');
  }
  return dumps;
}

bool addOtherHalf(Source& dump, std::span<const FunctionOutline> functions, const LoadedModule& whole) {
  if (functions.empty() || whole.launched.empty()) return false;
  const bool isDevice = whole.launched.contains(functions[0].name);
  std::string other;
  for (const FunctionOutline& function : whole.outline.functions) {
    const bool isThere = std::ranges::count(functions, function.name, &FunctionOutline::name) > 0;
    if (isThere != (whole.launched.contains(function.name) == isDevice)) return false;
    // One that names no kernel is a whole program.
    if (!isThere && !isDevice && dump.text.find(function.name) == std::string::npos) return false;
    if (!isThere)
      other += whole.source.text.substr(function.begin.offset, function.end.offset - function.begin.offset) + '\n';
  }
  append(dump.text, '\n', other);
  return true;
}

}  // namespace tirflat
