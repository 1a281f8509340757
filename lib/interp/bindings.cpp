#include "interp/bindings.h"

#include "tirflat/ir/walk.h"

namespace tirflat {
namespace interp {
namespace {

std::optional<Word> parseWord(std::string_view text, DType type) {
  if (text.starts_with('+')) text.remove_prefix(1);
  if (type.isFloat() && !isMinifloat(type)) {
    const std::optional<double> real = parseNumber<double>(text);
    return real ? std::optional(fromReal(*real, type)) : std::nullopt;
  }
  if (type.isBool() && (text == "True" || text == "true")) return 1;
  if (type.isBool() && (text == "False" || text == "false")) return 0;
  const std::optional<Word> value =
      type.isSigned() ? parseNumber<int64_t>(text) : std::optional<Word>(parseNumber<uint64_t>(text));
  return value && wrap(*value, type) == *value ? value : std::nullopt;
}

Word scalarFrom(const Argument& argument, const Var& var) {
  if (argument.array) fail(var.loc, "'", var.name, "' is a scalar, so --arg must give it a number and not a file");
  const std::optional<Word> value = parseWord(argument.number, var.type.element());
  if (!value) fail(var.loc, "'", var.name, "' has type ", var.type, ", which cannot hold '", argument.number, "'");
  if (var.isSize && *value < 0) fail(var.loc, "'", var.name, "' is a size, which cannot be ", *value);
  return *value;
}

/// Gives the one unknown variable of `extent` the value that makes it `wanted`, if just one value does.
/// A size grows with its variables, so bisection finds it.
bool solve(Expr extent, int64_t wanted, Bindings& bindings) {
  const Expr found = findExpr(extent, [&](Expr e) { return bindings.unbound(e) != nullptr; });
  if (!found || !found->type.isInteger()) return false;
  const Var* unknown = found->as<Var>();
  const auto extentAt = [&](Word value) {
    bindings.scalars[unknown] = value;
    return bindings.evaluate(extent).value_or(INT64_MAX);
  };
  Word low = 0;
  for (Word high = unknown->type.maxValue(); low < high;) {
    const Word middle = low + (high - low) / 2;
    if (extentAt(middle) < wanted) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  const bool isUnique = extentAt(low) == wanted && (low == unknown->type.maxValue() || extentAt(low + 1) != wanted);
  bindings.scalars[unknown] = isUnique ? std::optional(low) : std::nullopt;
  return isUnique;
}

/// Whether the array has the buffer's own shape, and is not just the storage behind it.
bool showsShape(const Array& array, const Buffer& buffer, const Bindings& bindings) {
  if (array.shape.size() != buffer.rank() + (buffer.dtype.isScalar() ? 0 : 1)) return false;
  if (buffer.rank() != 1 || isCompact(buffer)) return true;
  const auto isPlain = [&](Expr e, Word plain) { return !e || bindings.evaluate(e).value_or(plain) == plain; };
  return isPlain(buffer.elemOffset, 0) && isPlain(buffer.strides.empty() ? nullptr : buffer.strides[0], 1);
}

}  // namespace

std::optional<Word> Bindings::evaluate(Expr e) const {
  if (!e->type.isInteger()) return std::nullopt;
  if (const auto* literal = e->as<IntImm>()) return literal->value;
  if (const auto* var = e->as<Var>()) return scalars.get(var);
  if (const auto* cast = e->as<Cast>()) return evaluate(cast->operand);
  const auto* binary = e->as<Binary>();
  const std::optional<Word> left = binary ? evaluate(binary->left) : std::nullopt;
  const std::optional<Word> right = left ? evaluate(binary->right) : std::nullopt;
  if (!right) return std::nullopt;
  const IntegerResult result = applyInteger(binary->op, *left, *right, e->type);
  return result.problem == IntegerResult::Problem::None ? std::optional(result.value) : std::nullopt;
}

const Var* Bindings::unbound(Expr e) const {
  const Var* var = e ? e->as<Var>() : nullptr;
  return var && !scalars.get(var) ? var : nullptr;
}

std::string_view nameOf(const Param& param) { return param.buffer ? param.buffer->name : param.var->name; }

std::vector<const Var*> scalarsOf(const Function& function) {
  std::vector<const Var*> scalars;
  for (const Param& param : function.params) scalars.push_back(param.var);
  scalars.insert(scalars.end(), function.symbols.begin(), function.symbols.end());
  std::erase_if(scalars, [](const Var* var) {
    const DType type = var->type;
    return type.isScalable() || !(type.isInteger() || type.isBool() || type.isFloat());
  });
  return scalars;
}

bool isCompact(const Buffer& buffer) {
  return buffer.strides.empty() && !buffer.layout && (!buffer.elemOffset || isLiteral(buffer.elemOffset, 0));
}

Bindings bindArguments(const Function& function, std::span<const Argument> arguments) {
  Bindings bindings;
  bindings.arrays.resize(function.params.size());
  const std::vector<const Var*> scalars = scalarsOf(function);
  for (const Argument& argument : arguments) {
    for (const Var* var : scalars) {
      if (var->name == argument.name) bindings.scalars[var] = scalarFrom(argument, *var);
    }
    for (size_t i = 0; i < function.params.size(); ++i) {
      const Param& param = function.params[i];
      if (!param.var->type.isHandle() || nameOf(param) != argument.name) continue;
      if (!argument.array)
        fail(param.var->loc, "'", argument.name, "' is a buffer, so --arg must give it an .npy file");
      bindings.arrays[i] = &*argument.array;
    }
  }
  inferSizes(function, bindings);
  return bindings;
}

void inferSizes(const Function& function, Bindings& bindings) {
  for (bool learnt = true; learnt;) {
    learnt = false;
    for (size_t i = 0; i < function.params.size(); ++i) {
      const Buffer* buffer = function.params[i].buffer;
      const Array* array = bindings.arrays[i];
      if (!buffer || !array || !showsShape(*array, *buffer, bindings)) continue;
      for (size_t axis = 0; axis < buffer->rank(); ++axis)
        learnt |= solve(buffer->shape[axis], array->shape[axis], bindings);
    }
  }
}

void completeGeometry(const Function& function, Bindings& bindings, int64_t gap) {
  for (const Param& param : function.params) {
    if (!param.buffer) continue;
    const Buffer& buffer = *param.buffer;
    if (const Var* offset = bindings.unbound(buffer.elemOffset)) bindings.scalars[offset] = gap * buffer.offsetFactor;
    Word next = 1;
    for (size_t axis = buffer.strides.size(); axis-- > 0;) {
      if (const Var* stride = bindings.unbound(buffer.strides[axis]))
        bindings.scalars[stride] = wrap(next, stride->type);
      const Word stride = bindings.evaluate(buffer.strides[axis]).value_or(0);
      const Word row =
          applyInteger(BinaryOp::Mul, stride, bindings.evaluate(buffer.shape[axis]).value_or(0), kInt64).value;
      next = applyInteger(BinaryOp::Add, row, gap, kInt64).value;
    }
  }
}

}  // namespace interp

std::vector<std::string_view> argumentNames(const Function& function) {
  std::vector<std::string_view> names;
  for (const Param& param : function.params) names.push_back(interp::nameOf(param));
  for (const Var* var : function.symbols) names.push_back(var->name);
  return names;
}

std::vector<std::string_view> outputNames(const Function& function) {
  std::vector<std::string_view> names;
  for (const Param& param : function.params) {
    if (param.var->type.isHandle()) names.push_back(interp::nameOf(param));
  }
  if (!function.returnType.isVoid()) names.emplace_back("return");
  return names;
}

}  // namespace tirflat
