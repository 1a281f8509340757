#pragma once

#include "interp/bindings.h"
#include "interp/compiler.h"

namespace tirflat::interp {

/// One call of a function. It is made with its scalars, is then given its arrays, and is executed once.
/// Its results go by the numbers of its parameters, and the returned value comes after the last.
class Run {
 public:
  /// `types` are those of another function's parameters. A narrow float among them may be held here as its bits.
  Run(const Program& program, const Bindings& bindings, const RunOptions& options, const Mode& mode,
      std::span<const DType> types = {});

  /// The element type of the memory behind a parameter. Void for a scalar.
  DType typeOf(size_t result) const { return types_[result]; }
  std::span<const DType> types() const { return types_; }
  /// An array of zeros with the result's type and size.
  Array blank(size_t result);
  /// Refuses an array that does not fit.
  void give(size_t param, const Array& array);
  void give(size_t param, size_t size, FunctionRef<Word(size_t)> element);

  void execute();
  const Machine::Findings& findings() const { return machine_.findings; }
  int64_t steps() const { return machine_.steps(); }

  size_t resultCount() const { return parameters_.size() + 1; }
  std::string nameOfResult(size_t result) const;
  bool isWritten(size_t result) const;
  size_t sizeOf(size_t result) const;
  /// The buffer's own shape if its elements are all of its memory, and otherwise that of the flat storage.
  std::vector<int64_t> shapeOf(size_t result);
  Word wordOf(size_t result, size_t index);
  /// In a run that `notesReads`.
  bool wasTouched(size_t param, size_t index) const;
  /// "C[2, 5]"
  std::string placeOf(size_t result, size_t index);
  /// One for each parameter that is a pointer, then one for the returned value.
  std::vector<Output> outputs();

 private:
  void checkFits(size_t param, const Array& array);

  const Function& function_;
  Machine machine_;
  Compiler compiler_;
  std::vector<Compiler::Parameter> parameters_;
  std::vector<DType> types_;
  Code body_;
  bool returned_ = false;
};

}  // namespace tirflat::interp
