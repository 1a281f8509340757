#include "passes/storage/insertion_point.h"

#include <algorithm>

#include "tirflat/script/script.h"

namespace tirflat {
namespace {

DType indexTypeOf(Expr e) { return e->type.bits > 32 ? kInt64 : kInt32; }

}  // namespace

void InsertionPoint::append(Stmt s, std::string_view purpose) {
  if (!out_)
    fail(build.loc, "there is no place here for a statement to ", purpose,
         "; compute the value in a statement before this one");
  out_->push_back(s);
}

Expr InsertionPoint::bind(Expr value, std::string_view name) {
  const Var* var = build.var(build.text(name, "_fixed"), value->type);
  append(build.let(var, value), "read the geometry once");
  analyzer.bindValue(var, value);
  return var;
}

Linear InsertionPoint::value(Expr e, std::string_view name) {
  if (const auto literal = literalValue(e)) return *literal;
  const Expr rewritten = rewriter_.apply(e);
  return analyzer.linear(rewritten->effect == Effect::Pure ? rewritten : bind(rewritten, name));
}

Linear InsertionPoint::fix(const Linear& sum, DType type, std::string_view name) {
  return sum.readsMemory() ? analyzer.linear(bind(analyzer.expr(sum, type), name)) : sum;
}

std::vector<Window> InsertionPoint::windows(std::span<const Range> ranges, std::string_view name) {
  // The two ends are compared before they are fixed, so that `p[i] : p[i] + 4` has the extent 4.
  const auto end = [&](Expr e) {
    return e->effect == Effect::ChangesState ? value(e, name) : analyzer.linear(rewriter_.apply(e));
  };
  std::vector<Window> windows;
  windows.reserve(ranges.size());
  for (const Range& range : ranges) {
    const Linear begin = end(range.begin);
    const Linear extent = range.end ? fix(analyzer.refine(end(range.end) - begin), indexTypeOf(range.end), name) : 1;
    windows.push_back({fix(begin, indexTypeOf(range.begin), name), extent});
  }
  return windows;
}

Expr InsertionPoint::narrowest(const Linear& sum) {
  if (sum.overflowed) fail(build.loc, "an address or a size here does not fit in 64 bits");
  return analyzer.expr(sum, analyzer.computableIn(sum, kInt32) ? kInt32 : kInt64);
}

std::string InsertionPoint::describe(const Linear& sum) {
  if (sum.isConstant()) return concat(sum.constant);
  // The shorter one has no casts that the source lacks.
  return std::min(tirflat::describe(analyzer.expr(sum, kInt32)), tirflat::describe(analyzer.expr(sum, kInt64)),
                  [](const std::string& a, const std::string& b) { return a.size() < b.size(); });
}

void InsertionPoint::require(BinaryOp op, const Linear& a, const Linear& b, Claim claim) {
  const Expr left = narrowest(a);
  const Expr condition = build.fold(op, left, narrowest(b));
  const std::optional<bool> holds = analyzer.decide(condition);
  if (holds == true) return;
  if (holds == false) fail(build.loc, claim());
  const std::string_view message = build.text(claim());
  if (!out_ || condition->effect == Effect::ChangesState) {
    fail(build.loc, message,
         ", which cannot be proved or asserted here; compute the value in a statement before this one");
  }
  out_->push_back(build.assertion(condition, message));
  analyzer.assume(condition);
}

void InsertionPoint::requireLessEqual(const Linear& a, const Linear& b, Claim claim) {
  if (!analyzer.provesLessEqual(a, b)) require(BinaryOp::LessEqual, a, b, claim);
}

void InsertionPoint::requireEqual(const Linear& a, const Linear& b, Claim claim) {
  if (a != b) require(BinaryOp::Equal, a, b, claim);
}

void InsertionPoint::requireMultiple(const Linear& a, int64_t factor, Claim claim) {
  if (factor > 1 && analyzer.knownFactor(a) % factor != 0) requireEqual(analyzer.floorMod(a, factor), 0, claim);
}

}  // namespace tirflat
