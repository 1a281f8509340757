#pragma once

// A short constant table that says what names mean.

#include <optional>
#include <string_view>

namespace tirflat {

template <class Meaning>
struct Row {
  /// Not empty.
  std::string_view name;
  Meaning meaning;
};

template <class Meaning, size_t N>
std::optional<Meaning> lookUp(const Row<Meaning> (&rows)[N], std::string_view name) {
  for (const Row<Meaning>& row : rows) {
    if (row.name.size() == name.size() && row.name[0] == name[0] && row.name == name) return row.meaning;
  }
  return std::nullopt;
}

}  // namespace tirflat
