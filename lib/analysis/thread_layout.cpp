#include "tirflat/analysis/thread_layout.h"

#include <algorithm>

#include "tirflat/ir/keys.h"

namespace tirflat {
namespace {

/// Keeps every product of extents and strides within int32.
constexpr int64_t kMostElements = 1 << 20;
/// Their loops are unrolled.
constexpr int64_t kMostRegisters = 1 << 10;

std::optional<ThreadLayout::Digit> readDigit(std::string_view text) {
  const size_t at = text.find('@');
  if (at == std::string_view::npos || text.find_first_of("trv", at) != at + 1) return std::nullopt;
  const int64_t extent = parseNumber<int64_t>(text.substr(0, at)).value_or(0);
  const int64_t stride = parseNumber<int64_t>(text.substr(at + 2)).value_or(0);
  if (std::min(extent, stride) < 1 || std::max(extent, stride) > kMostRegisters) return std::nullopt;
  return ThreadLayout::Digit{extent, static_cast<ThreadLayout::Kind>(text[at + 1]), stride};
}

}  // namespace

ThreadLayout::ThreadLayout(std::initializer_list<Digit> highestFirst) {
  for (const Digit& digit : highestFirst) {
    if (digit.extent > 1) digits.push_back(digit);
  }
}

ThreadLayout ThreadLayout::striped(int64_t rounds, int64_t threads, int64_t spacing, int64_t width) {
  return {{rounds, Register, width}, {threads, Thread, spacing}, {width, Vector, 1}};
}

std::optional<ThreadLayout> ThreadLayout::of(Annotations annotations, SourceLoc loc) {
  const Datum* text = annotations.empty() ? nullptr : findAnnotation(annotations, keys::kLayout);
  if (!text) return std::nullopt;
  ThreadLayout layout;
  for (const std::string_view word : splitAt(text->string().value_or("?"), ' ')) {
    const std::optional<Digit> digit = readDigit(word);
    if (!digit) fail(loc, keys::kLayout, " must be a string of digits such as \"4@r8 32@t1 8@v1\"");
    if (digit->extent > 1) layout.digits.push_back(*digit);
    if (layout.size() > kMostElements || layout.registers() > kMostRegisters) {
      fail(loc, "a layout may have at most ", kMostElements, " elements, and ", kMostRegisters, " for each thread");
    }
  }
  return layout;
}

Annotations ThreadLayout::annotate(Builder& build, Annotations annotations) const {
  return build.annotate(annotations, keys::kLayout, build.datum(build.string(build.text(*this))));
}

int64_t ThreadLayout::size() const {
  int64_t count = 1;
  for (const Digit& digit : digits) count *= digit.extent;
  return count;
}

int64_t ThreadLayout::registers() const {
  int64_t count = 1;
  for (const Digit& digit : digits) count *= digit.kind == Thread ? 1 : digit.extent;
  return count;
}

ThreadLayout ThreadLayout::withoutVectors() const {
  ThreadLayout result = *this;
  for (Digit& digit : result.digits) digit.kind = digit.kind == Vector ? Register : digit.kind;
  return result;
}

bool ThreadLayout::operator==(const ThreadLayout& other) const { return std::ranges::equal(digits, other.digits); }

void appendTo(std::string& out, const ThreadLayout& layout) {
  for (const ThreadLayout::Digit& digit : layout.digits) {
    append(out, &digit == layout.digits.begin() ? "" : " ", digit.extent, '@', static_cast<char>(digit.kind),
           digit.stride);
  }
}

MatrixLayout MatrixLayout::coalesced(int64_t rows, int64_t columns, int64_t threads, int64_t width) {
  const int64_t across = std::min(columns / width, threads);
  const int64_t down = std::min(threads / across, rows);
  return {{{rows / down, ThreadLayout::Register, columns / across}, {down, ThreadLayout::Thread, across}},
          ThreadLayout::striped(columns / width / across, across, 1, width)};
}

MatrixLayout MatrixLayout::mma(int64_t rows, int64_t columns, int64_t warpRows, int64_t warpColumns) {
  using enum ThreadLayout::Kind;
  const int64_t across = columns / warpColumns;
  return {{{rows / warpRows, Thread, kWarpSize * across},
           {warpRows / 16, Register, warpColumns / 2},
           {2, Register, 2},
           {8, Thread, 4}},
          {{across, Thread, kWarpSize}, {warpColumns / 8, Register, 4}, {4, Thread, 1}, {2, Vector, 1}}};
}

ThreadLayout MatrixLayout::joined() const {
  ThreadLayout result = rows;
  result.digits.append(columns.digits);
  return result.withoutVectors();
}

}  // namespace tirflat
