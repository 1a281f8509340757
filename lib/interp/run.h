#pragma once

#include "interp/bindings.h"
#include "interp/compiler.h"

namespace tirflat::interp {

/// One call of a function. It is made with its scalars, is then given its arrays, and is finished once.
class Run {
 public:
  Run(const Program& program, const Bindings& bindings, const RunOptions& options, const Mode& mode);

  /// The element type of the memory behind a parameter. Void for a scalar.
  DType typeOf(size_t param) const {
    return parameters_[param].memory ? parameters_[param].memory->dtype.element() : kVoid;
  }
  /// An array of zeros with the parameter's type and size.
  Array blank(size_t param);
  /// Refuses an array that does not fit.
  void give(size_t param, const Array& array);
  void give(size_t param, size_t size, FunctionRef<Word(size_t)> element);
  /// Gives an output for each parameter that is a pointer, then one for the returned value.
  std::vector<Output> finish();

  const Machine::Findings& findings() const { return machine_.findings; }

 private:
  std::vector<int64_t> shapeOf(size_t param);
  void checkFits(size_t param, const Array& array);
  Output outputOf(size_t param);

  const Function& function_;
  Machine machine_;
  Compiler compiler_;
  std::vector<Compiler::Parameter> parameters_;
  Code body_;
};

}  // namespace tirflat::interp
