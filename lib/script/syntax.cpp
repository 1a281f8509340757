#include "script/syntax.h"

#include "tirflat/arith/analyzer.h"
#include "tirflat/ir/id_map.h"
#include "tirflat/ir/walk.h"

namespace tirflat::script {

bool needsRootBlock(Body body) {
  const Block* last = body.empty() ? nullptr : body.back()->as<Block>();
  if (last && (body.size() == 1 || last->name == kRootBlock)) return !last->axes.empty();
  return findStmt<Block>(body) != nullptr;
}

Expr extentOf(Builder& build, Range range) {
  if (!range.end) return build.constant(1, range.begin->type);
  if (range.begin->type != range.end->type) build.promote(range.begin, range.end);
  if (isLiteral(range.begin, 0)) return range.end;
  const Binary* sum = asBinary(range.end, BinaryOp::Add);
  if (sum && equal(sum->left, range.begin)) return sum->right;
  const DType type = range.end->type;
  const std::optional<int64_t> length = constantDifference(range.end, range.begin);
  if (length && *length >= type.minValue() && *length <= type.maxValue()) return build.integer(*length, type);
  return build.binary(BinaryOp::Sub, range.end, range.begin);
}

Range rangeOf(Builder& build, Expr begin, Expr extent) {
  build.promote(begin, extent);
  if (isLiteral(extent, 1)) return {begin, nullptr};
  if (isLiteral(begin, 0)) return {begin, extent};
  const bool literals = literalValue(begin) && literalValue(extent);
  return {begin, literals ? build.add(begin, extent) : build.binary(BinaryOp::Add, begin, extent)};
}

Expr spanOf(Builder& build, const Buffer& buffer) {
  Expr span = build.integer(1);
  for (size_t d = 0; d < buffer.rank(); ++d) {
    if (isLiteral(buffer.shape[d], 0)) return buffer.shape[d];
    span = buffer.strides.empty() ? build.mul(span, buffer.shape[d])
                                  : build.add(span, build.mul(build.sub(buffer.shape[d], 1), buffer.strides[d]));
  }
  return span;
}

void forEachUsed(const Function& function, Vars candidates, FunctionRef<void(const Var*, SourceLoc)> visit,
                 bool withAllocationConditions) {
  VarMap<bool> wanted;
  for (const Var* var : candidates) wanted[var] = true;
  size_t left = candidates.size();
  SourceLoc place;
  const auto note = [&](Expr e) {
    const Var* var = e->as<Var>();
    if (!var || !wanted.get(var)) return;
    wanted[var] = false;
    --left;
    visit(var, place);
  };
  const auto search = [&](Expr e) { walk(e, note); };
  for (const Param& param : function.params) {
    place = param.var->loc;
    if (param.buffer) forEachExpr(*param.buffer, search);
  }
  findStmt(function.body, [&](Stmt s) {
    if (left == 0) return true;
    place = s->loc;
    if (const auto* declare = s->as<Declare>()) note(declare->buffer->data);
    const Expr skipped = s->as<Allocate>() && !withAllocationConditions ? s->cast<Allocate>().condition : nullptr;
    forEachExpr(s, [&](Expr e) { e == skipped ? void() : search(e); });
    return false;
  });
}

}  // namespace tirflat::script
