#include "tirflat/ir/rewriter.h"

#include <algorithm>

#include "tirflat/support/override.h"

namespace tirflat {
namespace {

// Rewriting gives back the very same pointer or span where nothing changed, so these compare identities.
template <class T>
bool same(T* a, T* b) {
  return a == b;
}
template <class T>
bool same(std::span<T> a, std::span<T> b) {
  return a.data() == b.data() && a.size() == b.size();
}
bool same(const Region& a, const Region& b) { return a.buffer == b.buffer && same(a.ranges, b.ranges); }
bool same(Range a, Range b) { return a.begin == b.begin && a.end == b.end; }
bool same(Annotation a, Annotation b) { return a.value == b.value; }
bool same(TileIter a, TileIter b) { return a.extent == b.extent && a.stride == b.stride; }
bool same(TileOffset a, TileOffset b) { return a.value == b.value; }
bool same(BlockAxis a, BlockAxis b) {
  return a.var == b.var && a.begin == b.begin && a.end == b.end && a.value == b.value;
}

/// `items` with `map` applied to each, or `items` itself if none changed.
template <class T, class F>
std::span<const T> mapEach(Builder& build, std::span<const T> items, const F& map) {
  T* copy = nullptr;
  for (size_t i = 0; i < items.size(); ++i) {
    const T item = map(items[i]);
    if (!copy && !same(item, items[i])) copy = const_cast<T*>(build.list(items).data());
    if (copy) copy[i] = item;
  }
  return copy ? std::span<const T>(copy, items.size()) : items;
}

class Substitution final : public Rewriter {
 public:
  Substitution(Builder& build, std::span<const Replacement> replacements, bool renew) : Rewriter(build) {
    renewsDefinitions = renew;
    skipsPlain = true;
    for (const auto& [var, value] : replacements) replace(var, build.convert(value, var->type));
  }
};

}  // namespace

/// A copy of a node whose fields are being rewritten, in the order that they are named.
template <class T>
class Rewriter::Draft {
 public:
  Draft(Rewriter& rewriter, const T& original) : node(original), rewriter_(rewriter), original_(original) {}

  template <class Field>
  Draft& set(Field T::*field, const std::type_identity_t<Field>& value) {
    changed = changed || !same(node.*field, value);
    node.*field = value;
    return *this;
  }
  Draft& apply(auto... fields) { return (set(fields, rewriter_.apply(node.*fields)), ...); }
  Draft& define(auto field, auto... ownsData) { return set(field, rewriter_.define(node.*field, ownsData...)); }
  Draft& each(auto list, const auto& map) { return set(list, mapEach(rewriter_.build, node.*list, map)); }
  /// The original, if nothing changed.
  const T* finish() const {
    if (!changed) return &original_;
    if constexpr (std::is_base_of_v<StmtNode, T>) return rewriter_.build.stmt(node);
    return rewriter_.build.arena().make(node);
  }

  T node;
  bool changed = false;

 private:
  Rewriter& rewriter_;
  const T& original_;
};

void Rewriter::run() { build.function().body = apply(build.function().body); }

/// Sums and products are most of what is rewritten, and need no hook to have their variables replaced.
[[gnu::always_inline]] inline Expr Rewriter::applyToPlain(Expr e) {
  if (e->kind == ExprKind::IntImm) return e;
  return e->kind == ExprKind::Var ? replacementOf(e->cast<Var>()) : applyToOperator(e);
}

Expr Rewriter::applyToNode(Expr e) {
  if (skipsPlain && e->isPlain) return applyToPlain(e);
  if (e->kind == ExprKind::Var) return rewriteExpr(e);  // its location is that of its definition
  const Override at(build.loc, e->loc.known() ? e->loc : build.loc);
  return rewriteExpr(e);
}

Expr Rewriter::applyToOperator(Expr e) {
  const auto* node = e->as<Binary>();
  Expr left = node ? applyToPlain(node->left) : nullptr;
  Expr right = node ? applyToPlain(node->right) : nullptr;
  if (node && left == node->left && right == node->right) return e;
  const Override at(build.loc, e->loc.known() ? e->loc : build.loc);
  if (!node) return descend(e);
  if (left->type != right->type) build.promote(left, right);
  return build.binary(node->op, left, right);
}

Expr Rewriter::replacementOf(const Var& var) const {
  const Expr* found = vars_.find(&var);
  return found ? *found : &var;
}

Exprs Rewriter::apply(Exprs list) {
  return mapEach(build, list, [&](Expr e) { return apply(e); });
}

void Rewriter::apply(Stmt s, StmtList& out) {
  const Override at(build.loc, s->loc.known() ? s->loc : build.loc);
  rewriteStmt(s, out);
}

Body Rewriter::apply(Body body) {
  StmtList out;
  openScope();
  rewriteBody(body, out);
  closeScope();
  return std::equal(body.begin(), body.end(), out.begin(), out.end()) ? body : build.list(out);
}

void Rewriter::rewriteBody(Body body, StmtList& out) {
  for (const Stmt s : body) apply(s, out);
}

Expr Rewriter::applyWhere(Expr condition, bool holds, Expr e) {
  openScope();
  noteCondition(condition, holds);
  e = apply(e);
  closeScope();
  return e;
}

Body Rewriter::applyWhere(Expr condition, bool holds, Body body) {
  if (body.empty()) return body;
  openScope();
  noteCondition(condition, holds);
  body = apply(body);
  closeScope();
  return body;
}

const Buffer* Rewriter::use(const Buffer* buffer) const {
  const Buffer* const* found = buffers_.find(buffer);
  return found ? *found : buffer;
}

const Var* Rewriter::define(const Var* var) {
  if (!renewsDefinitions) return var;
  const Var* fresh = build.renew(var);
  replace(var, fresh);
  return fresh;
}

const Buffer* Rewriter::define(const Buffer* buffer, bool ownsData) {
  Draft draft(*this, *buffer);
  draft.apply(&Buffer::shape, &Buffer::strides, &Buffer::elemOffset, &Buffer::layout, &Buffer::keywords);
  const Expr pointer = !ownsData           ? apply(buffer->data)
                       : renewsDefinitions ? define(buffer->data)
                                           : Rewriter::descend(buffer->data);
  const Var* data = pointer->as<Var>();
  if (!data) internalError(concat("the data of buffer '", buffer->name, "' was rewritten to an expression"));
  draft.set(&Buffer::data, data);
  if (!draft.changed && !renewsDefinitions) return buffer;
  const Buffer* result = build.buffer(draft.node);
  replace(buffer, result);
  return result;
}

const TileLayout* Rewriter::apply(const TileLayout* layout) {
  if (!layout) return nullptr;
  const auto digit = [&](TileIter iter) { return TileIter{apply(iter.extent), apply(iter.stride), iter.axis}; };
  Draft draft(*this, *layout);
  draft.each(&TileLayout::shard, digit).each(&TileLayout::replica, digit);
  draft.each(&TileLayout::offsets, [&](TileOffset offset) { return TileOffset{apply(offset.value), offset.axis}; });
  return draft.finish();
}

Region Rewriter::apply(const Region& region) {
  const auto map = [&](Range range) { return Range{apply(range.begin), apply(range.end)}; };
  return {use(region.buffer), mapEach(build, region.ranges, map)};
}

const Datum* Rewriter::apply(const Datum* datum) {
  if (!datum) return nullptr;
  Draft draft(*this, *datum);
  draft.apply(&Datum::expr).set(&Datum::buffer, use(datum->buffer));
  draft.each(&Datum::items, [&](const Datum* item) { return apply(item); });
  return draft.apply(&Datum::entries).finish();
}

Annotations Rewriter::apply(Annotations annotations) {
  if (annotations.empty()) return annotations;
  return mapEach(build, annotations, [&](Annotation entry) { return Annotation{entry.key, apply(entry.value)}; });
}

Expr Rewriter::descendCall(const Call& call) {
  if (call.op == Intrinsic::IfThenElse) {
    const Expr condition = apply(call.args[0]);
    Expr ifTrue = applyWhere(condition, true, call.args[1]);
    Expr ifFalse = applyWhere(condition, false, call.args[2]);
    if (condition == call.args[0] && ifTrue == call.args[1] && ifFalse == call.args[2]) return &call;
    build.promote(ifTrue, ifFalse);
    return build.withArgs(call, {condition, ifTrue, ifFalse});
  }
  const Exprs args = apply(call.args);
  const Annotations keywords = apply(call.keywords);
  if (same(args, call.args) && same(keywords, call.keywords)) return &call;
  return build.namedCall(call.op, call.name, args, call.type, keywords);
}

Expr Rewriter::descend(Expr e) {
  switch (e->kind) {
    case ExprKind::IntImm:
    case ExprKind::FloatImm:
    case ExprKind::StringImm: return e;
    case ExprKind::Var: return replacementOf(e->cast<Var>());
    case ExprKind::Unary: {
      const auto& node = e->cast<Unary>();
      const Expr operand = apply(node.operand);
      return operand == node.operand ? e : build.unary(node.op, operand);
    }
    case ExprKind::Binary: {
      const auto& node = e->cast<Binary>();
      Expr left = apply(node.left);
      Expr right = apply(node.right);
      if (left == node.left && right == node.right) return e;
      if (left->type != right->type) build.promote(left, right);
      return build.binary(node.op, left, right);
    }
    case ExprKind::Cast: {
      const Expr operand = apply(e->cast<Cast>().operand);
      return operand == e->cast<Cast>().operand ? e : build.cast(e->type.withLanes(operand->type.lanes), operand);
    }
    case ExprKind::Select: {
      const auto& node = e->cast<Select>();
      const Expr condition = apply(node.condition);
      Expr ifTrue = apply(node.ifTrue);
      Expr ifFalse = apply(node.ifFalse);
      if (condition == node.condition && ifTrue == node.ifTrue && ifFalse == node.ifFalse) return e;
      build.promote(ifTrue, ifFalse);
      return build.select(condition, ifTrue, ifFalse);
    }
    case ExprKind::Load: {
      const auto& node = e->cast<Load>();
      const Buffer* buffer = use(node.buffer);
      Exprs indices = apply(node.indices);
      rewriteAccess(buffer, indices);
      const Expr predicate = apply(node.predicate);
      if (buffer == node.buffer && same(indices, node.indices) && predicate == node.predicate) return e;
      return build.load(buffer, indices, predicate);
    }
    case ExprKind::Ramp: {
      const auto& node = e->cast<Ramp>();
      Expr base = apply(node.base);
      Expr stride = apply(node.stride);
      if (base == node.base && stride == node.stride) return e;
      build.promote(base, stride);
      return build.ramp(base, stride, e->type.lanes);
    }
    case ExprKind::Broadcast: {
      const Expr value = apply(e->cast<Broadcast>().value);
      return value == e->cast<Broadcast>().value ? e : build.broadcast(value, e->type.lanes);
    }
    case ExprKind::Shuffle: {
      const auto& node = e->cast<Shuffle>();
      const Exprs vectors = apply(node.vectors);
      const Exprs indices = apply(node.indices);
      return same(vectors, node.vectors) && same(indices, node.indices) ? e : build.shuffle(vectors, indices);
    }
    case ExprKind::LetIn: {
      const auto& node = e->cast<LetIn>();
      const Expr value = apply(node.value);
      const Expr body = apply(node.body);
      if (value == node.value && body == node.body) return e;
      return build.letIn(node.var, build.convert(value, node.var->type), body);
    }
    case ExprKind::Call: return descendCall(e->cast<Call>());
    case ExprKind::DatumRef: {
      const Datum* datum = apply(e->cast<DatumRef>().datum);
      return datum == e->cast<DatumRef>().datum ? e : build.datumRef(datum);
    }
  }
  return e;
}

Stmt Rewriter::descendLoop(const For& loop) {
  const auto bound = [&](Expr e) { return e ? build.convert(apply(e), loop.var->type) : nullptr; };
  Draft draft(*this, loop);
  for (const auto field : {&For::begin, &For::end, &For::step}) draft.set(field, bound(loop.*field));
  draft.apply(&For::annotations).define(&For::var);
  openScope();
  noteLoop(draft.node);
  draft.apply(&For::body);
  closeScope();
  return draft.finish();
}

Stmt Rewriter::descendBlock(const Block& block) {
  Draft draft(*this, block);
  openScope();
  draft.apply(&Block::predicate);
  if (draft.node.predicate) noteCondition(draft.node.predicate, true);
  draft.each(&Block::axes, [&](BlockAxis axis) {
    axis = Draft(*this, axis).apply(&BlockAxis::begin, &BlockAxis::end, &BlockAxis::value).define(&BlockAxis::var).node;
    noteAxis(axis);
    return axis;
  });
  draft.each(&Block::buffers, [&](const Buffer* buffer) { return define(buffer, true); });
  StmtList matches;
  for (const Stmt match : block.matches) apply(match, matches);
  if (!std::ranges::equal(matches, block.matches)) draft.set(&Block::matches, build.list(matches));
  for (const auto list : {&Block::reads, &Block::writes})
    draft.each(list, [&](Region region) { return apply(region); });
  draft.apply(&Block::annotations, &Block::init, &Block::body);
  closeScope();
  return draft.finish();
}

Stmt Rewriter::descend(Stmt s) {
  switch (s->kind) {
    case StmtKind::Let: {
      Draft draft(*this, s->cast<Let>());
      draft.set(&Let::value, build.convert(apply(draft.node.value), draft.node.var->type)).define(&Let::var);
      noteValue(draft.node.var, draft.node.value);
      return draft.finish();
    }
    case StmtKind::Allocate: {
      Draft draft(*this, s->cast<Allocate>());
      return draft.apply(&Allocate::condition, &Allocate::annotations).define(&Allocate::buffer, true).finish();
    }
    case StmtKind::Realize: {
      Draft draft(*this, s->cast<Realize>());
      draft.apply(&Realize::condition);
      if (draft.node.allocates) define(draft.node.region.buffer, true);
      return draft.apply(&Realize::region).finish();
    }
    case StmtKind::Bind: {
      Draft draft(*this, s->cast<Bind>());
      draft.apply(&Bind::source).each(&Bind::defines, [&](const Var* var) { return define(var); });
      return draft.define(&Bind::view, true).finish();
    }
    case StmtKind::Store: {
      Draft draft(*this, s->cast<Store>());
      draft.apply(&Store::value);
      const Buffer* buffer = use(draft.node.buffer);
      Exprs indices = apply(draft.node.indices);
      rewriteAccess(buffer, indices);
      return draft.set(&Store::buffer, buffer).set(&Store::indices, indices).apply(&Store::predicate).finish();
    }
    case StmtKind::Assert: {
      const Assert* result = Draft(*this, s->cast<Assert>()).apply(&Assert::condition).finish();
      noteCondition(result->condition, true);
      return result;
    }
    case StmtKind::If: {
      Draft draft(*this, s->cast<If>());
      const If& node = draft.apply(&If::condition).node;
      draft.set(&If::thenBody, applyWhere(node.condition, true, node.thenBody));
      return draft.set(&If::elseBody, applyWhere(node.condition, false, node.elseBody)).finish();
    }
    case StmtKind::Declare: return Draft(*this, s->cast<Declare>()).define(&Declare::buffer, false).finish();
    case StmtKind::Evaluate: return Draft(*this, s->cast<Evaluate>()).apply(&Evaluate::value).finish();
    case StmtKind::Prefetch: return Draft(*this, s->cast<Prefetch>()).apply(&Prefetch::region).finish();
    case StmtKind::While: return Draft(*this, s->cast<While>()).apply(&While::condition, &While::body).finish();
    case StmtKind::Attr: return Draft(*this, s->cast<Attr>()).apply(&Attr::node, &Attr::value, &Attr::body).finish();
    case StmtKind::Jump: return Draft(*this, s->cast<Jump>()).apply(&Jump::value).finish();
    case StmtKind::For: return descendLoop(s->cast<For>());
    case StmtKind::Block: return descendBlock(s->cast<Block>());
  }
  return s;
}

Body mapStmts(Builder& build, Body body, FunctionRef<void(Stmt, StmtList&)> map, FunctionRef<bool(Stmt)> enters) {
  struct Mapper final : Rewriter {
    Mapper(Builder& build, decltype(map) map, decltype(enters) enters) : Rewriter(build), map_(map), enters_(enters) {
      skipsPlain = true;
    }
    Expr rewriteExpr(Expr e) override { return e; }
    void rewriteStmt(Stmt s, StmtList& out) override { map_(enters_(s) ? descend(s) : s, out); }
    decltype(map) map_;
    decltype(enters) enters_;
  };
  return Mapper(build, map, enters).apply(body);
}

Expr substitute(Builder& build, Expr e, ListArg<Replacement> replacements) {
  return Substitution(build, replacements, false).apply(e);
}

Body instantiate(Builder& build, Body body, ListArg<Replacement> replacements) {
  return Substitution(build, replacements, true).apply(build.list(body));
}

}  // namespace tirflat
