// `--specialize NAME=VALUE`: a function for one value of a scalar, size, stride or offset.
//
// TVM's matching call is PrimFunc.specialize.

#include "driver/specialize.h"

#include <algorithm>

#include "tirflat/arith/scoped_rewriter.h"
#include "tirflat/ir/data_values.h"
#include "tirflat/ir/walk.h"

namespace tirflat {
namespace {

/// Null if `text` is no value of that type.
Expr literalOf(Builder& build, std::string_view text, DType type) {
  if (text == "True" || text == "true") text = "1";
  if (text == "False" || text == "false") text = "0";
  if (text.starts_with('+')) text.remove_prefix(1);
  if (!type.isScalar()) return nullptr;
  if (type.isFloat()) {
    const std::optional<double> value = parseNumber<double>(text);
    return value ? build.real(*value, type) : nullptr;
  }
  if (type == kUInt64) {
    const std::optional<uint64_t> value = parseNumber<uint64_t>(text);
    return value ? build.integer(static_cast<int64_t>(*value), type) : nullptr;
  }
  const std::optional<int64_t> value = parseNumber<int64_t>(text);
  return value && *value >= type.minValue() && *value <= type.maxValue() ? build.integer(*value, type) : nullptr;
}

/// In bits, of the sizes, strides and offset that are no literals.
int widestSymbolic(const Buffer& buffer) {
  int bits = 0;
  forEachExpr(buffer, [&](Expr e) { bits = std::max<int>(bits, e->as<IntImm>() ? 0 : e->type.bits); });
  return bits;
}

/// Folds what the values make constant, so that later passes meet literal shapes and extents.
class Specializer final : public ScopedRewriter {
 public:
  Specializer(Builder& build, const Function& original) : ScopedRewriter(build), wasData_(original) {}

  const Buffer* parameter(const Buffer* original) {
    Buffer buffer = *define(original, true);
    if (use(original) == original) return original;
    const std::optional<int64_t> offset = buffer.elemOffset ? literalValue(buffer.elemOffset) : 0;
    if (!offset) return use(original);
    if (*offset % buffer.offsetFactor != 0) {
      fail(buffer.loc, "--specialize gives '", buffer.name, "' an offset of ", *offset, ", which is no multiple of ",
           buffer.offsetFactor);
    }
    buffer.offsetFactor = 1;
    if (offset == 0) buffer.elemOffset = nullptr;
    // An int64 that is no literal is what lets a buffer of int32 sizes have more than 2^31 elements.
    if (widestSymbolic(buffer) == 32 && widestSymbolic(*original) == 64)
      buffer.elemOffset = build.cast(kInt64, build.index(*offset));
    replace(original, build.buffer(buffer));
    return use(original);
  }

 private:
  Expr rewriteExpr(Expr original) override {
    const Expr e = descend(original);
    if (const auto* cast = e->as<Cast>(); cast && e != original) return build.convert(cast->operand, e->type);
    const auto* binary = e->as<Binary>();
    if (!binary) return e;
    if (mustStayData(original, *binary)) {
      const Expr left = build.call(Intrinsic::Reinterpret, {binary->left}, e->type);
      return build.binary(binary->op, left, binary->right);
    }
    return e == original ? e : build.fold(binary->op, binary->left, binary->right);
  }

  /// Arithmetic on a parameter wraps, and that on a literal and a loop's variable must not overflow.
  bool mustStayData(Expr original, const Binary& e) {
    if (!isRingOperator(e.op) || !e.type.element().isIndex() || analyzer.isData(&e) || !wasData_.isData(original))
      return false;
    if (e.left->as<IntImm>() && e.right->as<IntImm>()) return false;
    return !e.type.isScalar() || !analyzer.computableIn(analyzer.linear(&e), e.type);
  }

  DataValues wasData_;
};

}  // namespace

std::vector<const Var*> scalarsOf(const Function& function) {
  std::vector<const Var*> scalars;
  const auto add = [&](const Var* var) {
    // As in the manifest, a name that two share means the first.
    if (!var->type.isHandle() && std::ranges::count(scalars, var->name, &Var::name) == 0) scalars.push_back(var);
  };
  for (const Param& param : function.params) add(param.var);
  for (const Var* symbol : function.symbols) add(symbol);
  return scalars;
}

void specialize(Function& function, std::span<const Assignment> values) {
  const Function original = function;
  Builder build(function);
  Specializer specializer(build, original);
  std::vector<Param> params(function.params.begin(), function.params.end());
  std::vector<const Var*> symbols(function.symbols.begin(), function.symbols.end());
  for (const Var* var : scalarsOf(function)) {
    const auto given = std::find_if(values.rbegin(), values.rend(),
                                    [&](const Assignment& value) { return matchesGlob(value.name, var->name); });
    if (given == values.rend()) continue;
    build.loc = var->loc;
    const Expr value = literalOf(build, given->value, var->type);
    if (!value || (var->isSize && literalValue(value).value_or(0) < 0)) {
      fail(var->loc, "--specialize: '", var->name, "' is ", value ? "a size" : concat(var->type), ", and cannot be ",
           given->value);
    }
    specializer.replace(var, value);
    std::erase_if(params, [&](const Param& param) { return param.var == var; });
    std::erase(symbols, var);
  }
  if (params.size() == function.params.size() && symbols.size() == function.symbols.size()) return;
  for (Param& param : params) {
    if (param.buffer) param.buffer = specializer.parameter(param.buffer);
  }
  specializer.run();
  function.params = build.list(params);
  function.symbols = build.list(symbols);
}

}  // namespace tirflat
