#pragma once

// What a function is called with: the values of its scalars and sizes, and the arrays behind its buffers.

#include "interp/number.h"
#include "tirflat/interp/interpreter.h"
#include "tirflat/ir/id_map.h"

namespace tirflat::interp {

struct Bindings {
  VarMap<std::optional<Word>> scalars;
  /// One for each parameter. Null where none is given.
  std::vector<const Array*> arrays;

  /// The value of an integer expression, if it names only variables that have one.
  std::optional<Word> evaluate(Expr e) const;
  /// The variable that `e` is, if it has no value yet.
  const Var* unbound(Expr e) const;
};

/// The name by which `--arg` knows a parameter.
std::string_view nameOf(const Param& param);
/// The scalar parameters, then the free variables that are numbers.
std::vector<const Var*> scalarsOf(const Function& function);
/// Whether the elements lie in row-major order from the pointer on.
bool isCompact(const Buffer& buffer);

/// Ignores the arguments that the function has no name for, and takes sizes from the shapes of the arrays.
Bindings bindArguments(const Function& function, std::span<const Argument> arguments);
void inferSizes(const Function& function, Bindings& bindings);
/// Gives the strides and offsets that have no value those of row-major order, with `gap` elements left after each row.
void completeGeometry(const Function& function, Bindings& bindings, int64_t gap);

}  // namespace tirflat::interp
