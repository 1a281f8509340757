// Comparison up to renaming: both functions are walked in step, and their names are paired as they are met.

#include <cmath>

#include "interp/number.h"
#include "tirflat/interp/compare.h"
#include "tirflat/ir/id_map.h"
#include "tirflat/ir/keys.h"
#include "tirflat/ir/walk.h"
#include "tirflat/support/override.h"
#include "tirflat/support/small_vector.h"

namespace tirflat {
namespace {

std::string_view nounOf(StmtKind kind) {
  constexpr std::string_view kNouns[] = {"a let",      "an allocation", "a declaration", "a realize",  "a bound view",
                                         "a store",    "a call",        "an assert",     "a prefetch", "an if",
                                         "a for loop", "a while loop",  "an attribute",  "a block",    "a jump"};
  static_assert(std::size(kNouns) == static_cast<size_t>(StmtKind::Jump) + 1);
  return kNouns[static_cast<size_t>(kind)];
}

/// Keeps each name of one function with one name of the other.
template <class Node>
class Pairing {
 public:
  bool isNew(const Node* a, const Node* b) const { return !forward_.get(a) && !backward_.get(b); }
  bool holds(const Node* a, const Node* b) const { return forward_.get(a) == b && backward_.get(b) == a; }
  void pair(const Node* a, const Node* b) {
    forward_[a] = b;
    backward_[b] = a;
  }

 private:
  IdMap<Node, const Node*> forward_;
  IdMap<Node, const Node*> backward_;
};

/// Each `match` throws a `Mismatch` at the first difference.
class Matcher {
 public:
  void match(const Function& a, const Function& b) {
    locs_ = {a.loc, b.loc};
    match(a.params, b.params, "parameters");
    same(a.returnType, b.returnType, "the returned type");
    check(a.isPrivate == b.isPrivate, "only one of the functions is private");
    match(a.attributes, b.attributes);
    match(a.body, b.body);
  }

 private:
  using Locs = std::pair<SourceLoc, SourceLoc>;

  /// Makes these the places that a mismatch is reported at, until the end of the scope.
  [[nodiscard]] Override<Locs> at(SourceLoc a, SourceLoc b) {
    return {locs_, {a.known() ? a : locs_.first, b.known() ? b : locs_.second}};
  }

  template <class... Parts>
  void check(bool holds, const Parts&... parts) {
    if (!holds) throw Mismatch{locs_.first, locs_.second, concat(parts...)};
  }
  template <class T>
  void same(const T& a, const T& b, std::string_view what) {
    check(a == b, what, " is ", a, " in the first and ", b, " in the second");
  }
  template <class T>
  void match(std::span<const T> a, std::span<const T> b, std::string_view what) {
    check(a.size() == b.size(), "the number of ", what, " is ", a.size(), " in the first and ", b.size(),
          " in the second");
    for (size_t i = 0; i < a.size(); ++i) match(a[i], b[i]);
  }
  /// Returns whether both are there.
  bool both(const void* a, const void* b, std::string_view what) {
    check(!a == !b, "only the ", a ? "first" : "second", " has ", what);
    return a != nullptr;
  }
  void optional(Expr a, Expr b, std::string_view what) {
    if (both(a, b, what)) match(a, b);
  }

  void define(const Var* a, const Var* b) {
    same(a->type, b->type, "the variable's type");
    same(a->scope.name, b->scope.name, "the scope");
    vars_.pair(a, b);
  }

  void match(const Var* a, const Var* b) {
    if (vars_.isNew(a, b)) define(a, b);
    check(vars_.holds(a, b), "'", a->name, "' in the first is not the variable that '", b->name, "' is in the second");
  }

  void match(const Buffer* a, const Buffer* b) {
    if (!buffers_.isNew(a, b)) {
      return check(buffers_.holds(a, b), "'", a->name, "' in the first is not the buffer that '", b->name,
                   "' is in the second");
    }
    buffers_.pair(a, b);
    same(a->dtype, b->dtype, "the buffer's type");
    match(a->data, b->data);
    match(a->shape, b->shape, "dimensions");
    match(a->strides, b->strides, "strides");
    optional(a->elemOffset, b->elemOffset, "an offset");
    same(a->alignment, b->alignment, "the alignment");
    same(a->offsetFactor, b->offsetFactor, "the offset factor");
    check(a->autoBroadcast == b->autoBroadcast, "only one of the buffers broadcasts");
    match(a->axisSeparators, b->axisSeparators, "axis separators");
    if (both(a->layout, b->layout, "a layout")) match(*a->layout, *b->layout);
    match(a->keywords, b->keywords);
  }

  void match(const TileLayout& a, const TileLayout& b) {
    match(a.shard, b.shard, "digits of the layout");
    match(a.replica, b.replica, "replicas of the layout");
    match(a.offsets, b.offsets, "offsets of the layout");
    const auto fields = [](const Swizzle& s) { return std::tuple(s.perElement, s.length, s.atomLength, s.inner); };
    check(fields(a.swizzle.value_or(Swizzle{})) == fields(b.swizzle.value_or(Swizzle{})), "the swizzles differ");
  }
  void match(const TileIter& a, const TileIter& b) {
    match(a.extent, b.extent);
    match(TileOffset{a.stride, a.axis}, TileOffset{b.stride, b.axis});
  }
  void match(const TileOffset& a, const TileOffset& b) {
    match(a.value, b.value);
    same(a.axis, b.axis, "the layout's axis");
  }
  void match(int a, int b) { same(a, b, "the axis"); }
  void match(const DimAlign& a, const DimAlign& b) {
    const Override place = at(a.loc, b.loc);
    match(a.axis, b.axis);
    same(a.factor, b.factor, "the alignment's factor");
    same(a.offset, b.offset, "the alignment's offset");
  }
  void match(const Range& a, const Range& b) {
    match(a.begin, b.begin);
    optional(a.end, b.end, "a slice here");
  }
  void match(const Region& a, const Region& b) {
    match(a.buffer, b.buffer);
    match(a.ranges, b.ranges, "ranges");
  }
  void match(const Param& a, const Param& b) {
    const Override place = at(a.var->loc, b.var->loc);
    if (both(a.buffer, b.buffer, "a buffer for this parameter")) match(a.buffer, b.buffer);
    if (vars_.isNew(a.var, b.var) || !a.buffer) match(a.var, b.var);
  }
  void match(const BlockAxis& a, const BlockAxis& b) {
    const Override place = at(a.var->loc, b.var->loc);
    check(a.kind == b.kind, "the axes are of different kinds");
    optional(a.begin, b.begin, "a domain");
    optional(a.end, b.end, "a domain");
    optional(a.value, b.value, "a value for the axis");
    define(a.var, b.var);
  }

  /// The order of the keys does not count, nor does the function's own name.
  void match(Annotations a, Annotations b) {
    for (const auto& [key, value] : a) {
      if (key != keys::kGlobalSymbol && both(value, findAnnotation(b, key), concat("\"", key, "\"")))
        match(value, findAnnotation(b, key));
    }
    for (const auto& [key, value] : b) {
      if (key != keys::kGlobalSymbol) both(findAnnotation(a, key), value, concat("\"", key, "\""));
    }
  }

  void match(const Datum* a, const Datum* b) {
    if (!both(a, b, "a value here")) return;
    if (a->integer() && a->integer() == b->integer()) return;  // 1, True and T.bool(True) are one flag
    check(a->kind == b->kind && a->name == b->name, "the annotations differ");
    optional(a->expr, b->expr, "an expression");
    if (a->buffer) match(a->buffer, b->buffer);
    if (a->reducer) {
      for (const auto side : {&Reducer::left, &Reducer::right}) {
        same((a->reducer->*side).size(), (b->reducer->*side).size(), "the number of reduced values");
        for (size_t i = 0; i < (a->reducer->*side).size(); ++i) define((a->reducer->*side)[i], (b->reducer->*side)[i]);
      }
      match(a->reducer->results, b->reducer->results, "results");
      match(a->reducer->identities, b->reducer->identities, "identities");
    }
    match(a->items, b->items, "items");
    match(a->entries, b->entries);
  }

  void match(Expr a, Expr b) {
    // A variable's own location is that of its definition, not of this use.
    const Override place = at(a->as<Var>() ? SourceLoc() : a->loc, b->as<Var>() ? SourceLoc() : b->loc);
    check(a->kind == b->kind, "the expressions differ");
    if (matchOwnFields(a, b)) {
      SmallVector<Expr> left;
      SmallVector<Expr> right;
      forEachOperand(a, [&](Expr operand) { left.push_back(operand); });
      forEachOperand(b, [&](Expr operand) { right.push_back(operand); });
      match<Expr>(left, right, "operands");
    }
    same(a->type, b->type, "the type");
  }

  /// Returns whether the operands are still to be matched.
  bool matchOwnFields(Expr a, Expr b) {
    switch (a->kind) {
      case ExprKind::IntImm: same(a->cast<IntImm>().value, b->cast<IntImm>().value, "the number"); break;
      case ExprKind::FloatImm:
        same(floatText(a->cast<FloatImm>()), floatText(b->cast<FloatImm>()), "the number");
        break;
      case ExprKind::StringImm:
        check(a->cast<StringImm>().value == b->cast<StringImm>().value, "the strings differ");
        break;
      case ExprKind::Var: match(a->as<Var>(), b->as<Var>()); break;
      case ExprKind::Unary: check(a->cast<Unary>().op == b->cast<Unary>().op, "the operators differ"); break;
      case ExprKind::Binary: check(a->cast<Binary>().op == b->cast<Binary>().op, "the operators differ"); break;
      case ExprKind::Load: match(a->cast<Load>().buffer, b->cast<Load>().buffer); break;
      case ExprKind::LetIn:
        match(a->cast<LetIn>().value, b->cast<LetIn>().value);
        define(a->cast<LetIn>().var, b->cast<LetIn>().var);
        match(a->cast<LetIn>().body, b->cast<LetIn>().body);
        return false;
      case ExprKind::Call:
        // The dialects spell some intrinsics differently.
        if (a->cast<Call>().op != b->cast<Call>().op || infoOf(a->cast<Call>().op).family == Family::External)
          same(a->cast<Call>().name, b->cast<Call>().name, "the callee");
        check(a->cast<Call>().op == b->cast<Call>().op, "the calls are of different kinds");
        match(a->cast<Call>().keywords, b->cast<Call>().keywords);
        break;
      case ExprKind::DatumRef: match(a->cast<DatumRef>().datum, b->cast<DatumRef>().datum); break;
      case ExprKind::Shuffle:
        same(a->cast<Shuffle>().vectors.size(), b->cast<Shuffle>().vectors.size(), "the number of vectors");
        break;
      case ExprKind::Cast:
      case ExprKind::Select:
      case ExprKind::Ramp:
      case ExprKind::Broadcast: break;
    }
    return true;
  }

  /// The same for all spellings that round to one value of the literal's type.
  static std::string floatText(const FloatImm& literal) {
    const DType type = literal.type;
    return interp::numberText(interp::fromReal(literal.value, type), type);
  }

  void match(Body a, Body b) {
    const size_t common = std::min(a.size(), b.size());
    for (size_t i = 0; i < common; ++i) match(a[i], b[i]);
    if (a.size() == b.size()) return;
    const auto endOf = [&](Body body) {
      return body.empty() ? SourceLoc() : body[std::min(common, body.size() - 1)]->loc;
    };
    const Override place = at(endOf(a), endOf(b));
    check(false, "only the ", a.size() > common ? "first" : "second", " goes on, with ",
          nounOf((a.size() > common ? a : b)[common]->kind));
  }

  void match(Stmt a, Stmt b) {
    const Override place = at(a->loc, b->loc);
    check(a->kind == b->kind, "the first has ", nounOf(a->kind), " where the second has ", nounOf(b->kind));
    switch (a->kind) {
      case StmtKind::Let:
        match(a->cast<Let>().value, b->cast<Let>().value);
        return define(a->cast<Let>().var, b->cast<Let>().var);
      case StmtKind::Allocate: return match(a->cast<Allocate>(), b->cast<Allocate>());
      case StmtKind::Declare: return match(a->cast<Declare>().buffer, b->cast<Declare>().buffer);
      case StmtKind::Realize: return match(a->cast<Realize>(), b->cast<Realize>());
      case StmtKind::Bind:
        match(a->cast<Bind>().source, b->cast<Bind>().source);
        return match(a->cast<Bind>().view, b->cast<Bind>().view);
      case StmtKind::Store: return match(a->cast<Store>(), b->cast<Store>());
      case StmtKind::Evaluate: return match(a->cast<Evaluate>().value, b->cast<Evaluate>().value);
      case StmtKind::Assert:
        match(a->cast<Assert>().condition, b->cast<Assert>().condition);
        return check(a->cast<Assert>().text() == b->cast<Assert>().text(), "the messages differ");
      case StmtKind::Prefetch: return match(a->cast<Prefetch>().region, b->cast<Prefetch>().region);
      case StmtKind::If:
        match(a->cast<If>().condition, b->cast<If>().condition);
        match(a->cast<If>().thenBody, b->cast<If>().thenBody);
        return match(a->cast<If>().elseBody, b->cast<If>().elseBody);
      case StmtKind::For: return match(a->cast<For>(), b->cast<For>());
      case StmtKind::While:
        match(a->cast<While>().condition, b->cast<While>().condition);
        return match(a->cast<While>().body, b->cast<While>().body);
      case StmtKind::Attr: return match(a->cast<Attr>(), b->cast<Attr>());
      case StmtKind::Block: return match(a->cast<Block>(), b->cast<Block>());
      case StmtKind::Jump:
        check(a->cast<Jump>().jumpKind == b->cast<Jump>().jumpKind, "the jumps are of different kinds");
        return optional(a->cast<Jump>().value, b->cast<Jump>().value, "a returned value");
    }
  }

  void match(const Allocate& a, const Allocate& b) {
    match(a.buffer, b.buffer);
    optional(a.condition, b.condition, "a condition");
    match(a.annotations, b.annotations);
    match(a.contents, b.contents, "constants");
  }
  void match(const Realize& a, const Realize& b) {
    match(a.region, b.region);
    check(a.scope == b.scope, "the scope is \"", a.scope, "\" in the first and \"", b.scope, "\" in the second");
    optional(a.condition, b.condition, "a condition");
    match(a.alignments, b.alignments, "aligned axes");
  }
  void match(const Store& a, const Store& b) {
    match(a.buffer, b.buffer);
    match(a.indices, b.indices, "indices");
    match(a.value, b.value);
    optional(a.predicate, b.predicate, "a predicate");
  }
  void match(const For& a, const For& b) {
    check(a.loopKind == b.loopKind, "the loops are of different kinds");
    same(a.thread.tag, b.thread.tag, "the thread");
    match(a.begin, b.begin);
    match(a.end, b.end);
    optional(a.step, b.step, "a step");
    define(a.var, b.var);
    match(a.annotations, b.annotations);
    match(a.body, b.body);
  }
  void match(const Attr& a, const Attr& b) {
    same(a.key, b.key, "the attribute");
    match(a.node, b.node);
    optional(a.value, b.value, "a value");
    match(a.body, b.body);
  }
  void match(const Block& a, const Block& b) {
    optional(a.predicate, b.predicate, "a T.where");
    match(a.axes, b.axes, "axes");
    match(a.buffers, b.buffers, "buffers of the block");
    match(a.matches, b.matches);
    match(a.annotations, b.annotations);
    match(a.init, b.init);
    match(a.body, b.body);
    // Last, since regions that were inferred would only echo a difference in the body.
    match(a.reads, b.reads, "regions read");
    match(a.writes, b.writes, "regions written");
  }

  Locs locs_;
  Pairing<Var> vars_;
  Pairing<Buffer> buffers_;
};

}  // namespace

std::optional<Mismatch> compareStructure(const Function& first, const Function& second) {
  try {
    Matcher().match(first, second);
    return std::nullopt;
  } catch (const Mismatch& mismatch) {
    return mismatch;
  }
}

}  // namespace tirflat
