#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "tirflat/ir/function.h"
#include "tirflat/ir/target.h"
#include "tirflat/support/function_ref.h"

namespace tirflat {

enum class Language : uint8_t { Cuda, C };

struct CodegenOptions {
  Language language = Language::Cuda;
  /// Already an identifier. Empty leaves the functions' bare names.
  std::string symbolPrefix;
  /// Without these, the header and the parameters of each `EntryPoint` are left empty.
  bool wantsHeader = false;
  bool wantsParameters = false;
  /// Kernels use the hardware's approximate exponential.
  bool fastMath = false;
  /// Each entry point gets a second, in the ABI of apache-tvm-ffi.
  bool tvmFfi = false;
  /// The source is for `takeOrigins` or `withLineDirectives`.
  bool marksOrigins = false;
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
  /// One file is built for one architecture, so it is the newest that any function names.
  Target target;
};

/// What a call needs of its callee that an entry point does not give.
struct CallNeeds {
  /// It runs in one thread of a kernel.
  bool onDevice = false;
  /// Its arguments may overlap, though it says that they do not.
  bool overlap = false;

  auto operator<=>(const CallNeeds&) const = default;
};

/// Makes one file from functions after the pass `lower-for-cuda` or `lower-for-c`. It takes them one at a time and
/// keeps only their text. Each that has no translation adds a located error to `diagnostics`, and the result is then
/// of no use.
class CodeGenerator {
 public:
  /// Gives the function with this number again, lowered, for one that calls it.
  using Reload = std::function<Function(size_t, CallNeeds)>;

  CodeGenerator(const CodegenOptions& options, Reload reload, Diagnostics& diagnostics);
  ~CodeGenerator();

  /// Name every function first, then define each in the same order.
  void declare(std::string_view name);
  void define(const Function& function, Target target);
  GeneratedCode finish();

 private:
  struct File;
  std::unique_ptr<File> file_;
};

/// Turns the marks of origins in `code`, which will be the file `ownName`, into `#line` directives.
std::string withLineDirectives(std::string code, std::string_view ownName, std::string_view sourceName,
                               FunctionRef<int(SourceLoc)> lineOf);

}  // namespace tirflat
