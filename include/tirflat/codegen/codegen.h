#pragma once

#include <span>
#include <string>
#include <vector>

#include "tirflat/ir/function.h"

namespace tirflat {

enum class Language : uint8_t { Cuda, C };

struct CodegenOptions {
  Language language = Language::Cuda;
  /// Already an identifier. Empty leaves the functions' bare names.
  std::string symbolPrefix;
  Arch arch;
};

struct EntryParam {
  enum class Kind : uint8_t { Buffer, Scalar, Pointer };
  std::string name;
  Kind kind = Kind::Scalar;
  DType dtype;
  /// For a buffer: each extent, as a number or an expression in the scalar parameters.
  std::vector<std::string> shape;
  /// For a buffer: the bytes that the code assumes its address to be a multiple of.
  int alignment = 0;
  bool written = false;
};

/// What the manifest says about a function.
struct EntryPoint {
  std::string name;
  std::string symbol;
  std::vector<EntryParam> params;
};

struct GeneratedCode {
  std::string source;
  /// Declares the entry points.
  std::string header;
  std::vector<EntryPoint> entryPoints;
};

/// Takes functions after the pass `lower-for-cuda` or `lower-for-c`. Each function that has no translation
/// adds a located error to `diagnostics`, and the result is then of no use.
GeneratedCode generateCode(std::span<const Function> functions, const CodegenOptions& options,
                           Diagnostics& diagnostics);

}  // namespace tirflat
