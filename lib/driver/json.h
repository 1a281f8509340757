#pragma once

// All the JSON that tirflat reads and writes.

#include <cstdint>
#include <string>
#include <vector>

#include "driver/reporter.h"
#include "tirflat/codegen/codegen.h"
#include "tirflat/interp/profile.h"

namespace tirflat {

struct Report;

/// A JSON value that remembers where it was read, so that a message can point at it.
struct Json {
  enum class Kind : uint8_t { Null, Boolean, Integer, Real, String, Array, Object };

  Kind kind = Kind::Null;
  /// A string's contents, or how any other scalar is written.
  std::string text;
  int64_t integer = 0;
  /// The elements of an array, or the members of an object, in order.
  std::vector<Json> items;
  SourceLoc loc;
  /// For a member of an object.
  std::string key;
  SourceLoc keyLoc;
};

/// Allows comments and a byte-order mark. Throws a located `InputError`.
Json parseJson(std::string_view text);

/// The text of `--manifest`.
std::string printManifest(const GeneratedCode& code, Language language);

/// The text of `tirflat profile --json`.
std::string printProfile(const Source& source, std::span<const KernelProfile> kernels);

/// The data in the page of `tirflat report`.
std::string printReport(const Report& report);

/// One line of `--diagnostics json`.
std::string printJsonMessage(const Source& source, LineFinder& lines, const Diagnostic& diagnostic);

}  // namespace tirflat
