#include "tirflat/ir/rewriter.h"

#include <algorithm>

namespace tirflat {
namespace {

/// Sets `build.loc` for as long as it lives.
class At {
 public:
  At(Builder& build, SourceLoc loc) : build_(build), outer_(build.loc) {
    if (loc.known()) build.loc = loc;
  }
  At(const At&) = delete;
  ~At() { build_.loc = outer_; }

 private:
  Builder& build_;
  SourceLoc outer_;
};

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

/// A copy of a node whose fields are being rewritten.
template <class T>
struct Edit {
  explicit Edit(const T& original) : original(original), node(original) {}

  template <class Field, class Owner>
  void set(Field Owner::*field, const std::type_identity_t<Field>& value) {
    changed = changed || !same(node.*field, value);
    node.*field = value;
  }
  Stmt finish(Builder& build) const { return changed ? build.stmt(node) : &original; }

  const T& original;
  T node;
  bool changed = false;
};

/// `items` with `edit` applied to each, or `items` itself if none changed.
template <class T, class F>
std::span<const T> editEach(Builder& build, std::span<const T> items, const F& edit) {
  SmallVector<T> result;
  bool changed = false;
  for (const T& item : items) {
    Edit<T> one(item);
    edit(one);
    changed = changed || one.changed;
    result.push_back(one.node);
  }
  return changed ? build.list(result) : items;
}

/// The same for a list of pointers.
template <class T, class F>
std::span<const T> mapEach(Builder& build, std::span<const T> items, const F& map) {
  SmallVector<T> result;
  for (const T item : items) result.push_back(map(item));
  return std::equal(items.begin(), items.end(), result.begin()) ? items : build.list(result);
}

class Substitution final : public Rewriter {
 public:
  Substitution(Builder& build, std::span<const Replacement> replacements, bool renew) : Rewriter(build) {
    renewsDefinitions = renew;
    for (const auto& [var, value] : replacements) replace(var, build.convert(value, var->type));
  }
};

}  // namespace

void Rewriter::run() { build.function().body = apply(build.function().body); }

Expr Rewriter::apply(Expr e) {
  if (!e) return nullptr;
  if (e->kind == ExprKind::Var) return rewriteExpr(e);  // its location is that of its definition
  const At at(build, e->loc);
  return rewriteExpr(e);
}

Exprs Rewriter::apply(Exprs list) {
  return mapEach(build, list, [&](Expr e) { return apply(e); });
}

void Rewriter::apply(Stmt s, StmtList& out) {
  const At at(build, s->loc);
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
  if (buffers_.empty()) return buffer;
  const auto found = buffers_.find(buffer);
  return found == buffers_.end() ? buffer : found->second;
}

const Var* Rewriter::define(const Var* var) {
  if (!renewsDefinitions) return var;
  const Var* fresh = build.renew(var);
  replace(var, fresh);
  return fresh;
}

const Buffer* Rewriter::define(const Buffer* buffer, bool ownsData) {
  Edit<Buffer> edit(*buffer);
  edit.set(&Buffer::shape, apply(buffer->shape));
  edit.set(&Buffer::strides, apply(buffer->strides));
  edit.set(&Buffer::elemOffset, apply(buffer->elemOffset));
  edit.set(&Buffer::layout, apply(buffer->layout));
  edit.set(&Buffer::keywords, apply(buffer->keywords));
  const Expr pointer = !ownsData           ? apply(buffer->data)
                       : renewsDefinitions ? define(buffer->data)
                                           : Rewriter::descend(buffer->data);
  const Var* data = pointer->as<Var>();
  if (!data) internalError(concat("the data of buffer '", buffer->name, "' was rewritten to an expression"));
  edit.set(&Buffer::data, data);
  if (!edit.changed && !renewsDefinitions) return buffer;
  const Buffer* result = build.buffer(edit.node);
  replace(buffer, result);
  return result;
}

const TileLayout* Rewriter::apply(const TileLayout* layout) {
  if (!layout) return nullptr;
  const auto editIter = [&](Edit<TileIter>& iter) {
    iter.set(&TileIter::extent, apply(iter.node.extent));
    iter.set(&TileIter::stride, apply(iter.node.stride));
  };
  const auto editOffset = [&](Edit<TileOffset>& offset) { offset.set(&TileOffset::value, apply(offset.node.value)); };
  Edit<TileLayout> edit(*layout);
  edit.set(&TileLayout::shard, editEach(build, layout->shard, editIter));
  edit.set(&TileLayout::replica, editEach(build, layout->replica, editIter));
  edit.set(&TileLayout::offsets, editEach(build, layout->offsets, editOffset));
  return edit.changed ? build.arena().make(edit.node) : layout;
}

Region Rewriter::apply(const Region& region) {
  return {use(region.buffer), editEach(build, region.ranges, [&](Edit<Range>& range) {
            range.set(&Range::begin, apply(range.node.begin));
            range.set(&Range::end, apply(range.node.end));
          })};
}

const Datum* Rewriter::apply(const Datum* datum) {
  if (!datum) return nullptr;
  Edit<Datum> edit(*datum);
  edit.set(&Datum::expr, apply(datum->expr));
  if (datum->buffer) edit.set(&Datum::buffer, use(datum->buffer));
  edit.set(&Datum::items, mapEach(build, datum->items, [&](const Datum* item) { return apply(item); }));
  edit.set(&Datum::entries, apply(datum->entries));
  return edit.changed ? build.datum(edit.node) : datum;
}

Annotations Rewriter::apply(Annotations annotations) {
  if (annotations.empty()) return annotations;
  return editEach(build, annotations,
                  [&](Edit<Annotation>& entry) { entry.set(&Annotation::value, apply(entry.node.value)); });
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
    case ExprKind::Var: {
      if (vars_.empty()) return e;
      const auto found = vars_.find(&e->cast<Var>());
      return found == vars_.end() ? e : found->second;
    }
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
      build.promote(left, right);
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

Stmt Rewriter::descendBind(const Bind& bind) {
  Edit<Bind> edit(bind);
  edit.set(&Bind::source, apply(bind.source));
  edit.set(&Bind::defines, mapEach(build, bind.defines, [&](const Var* var) { return define(var); }));
  edit.set(&Bind::view, define(bind.view, true));
  return edit.finish(build);
}

Stmt Rewriter::descendLoop(const For& loop) {
  const auto bound = [&](Expr e) { return e ? build.convert(apply(e), loop.var->type) : nullptr; };
  Edit<For> edit(loop);
  edit.set(&For::begin, bound(loop.begin));
  edit.set(&For::end, bound(loop.end));
  edit.set(&For::step, bound(loop.step));
  edit.set(&For::annotations, apply(loop.annotations));
  edit.set(&For::var, define(loop.var));
  openScope();
  noteLoop(edit.node);
  edit.set(&For::body, apply(loop.body));
  closeScope();
  return edit.finish(build);
}

Stmt Rewriter::descendBlock(const Block& block) {
  Edit<Block> edit(block);
  openScope();
  edit.set(&Block::predicate, apply(block.predicate));
  if (edit.node.predicate) noteCondition(edit.node.predicate, true);
  edit.set(&Block::axes, editEach(build, block.axes, [&](Edit<BlockAxis>& axis) {
    axis.set(&BlockAxis::begin, apply(axis.node.begin));
    axis.set(&BlockAxis::end, apply(axis.node.end));
    axis.set(&BlockAxis::value, apply(axis.node.value));
    axis.set(&BlockAxis::var, define(axis.node.var));
    noteAxis(axis.node);
  }));
  edit.set(&Block::buffers, mapEach(build, block.buffers, [&](const Buffer* buffer) { return define(buffer, true); }));
  StmtList matches;
  for (const Stmt match : block.matches) apply(match, matches);
  if (!std::equal(matches.begin(), matches.end(), block.matches.begin(), block.matches.end())) {
    edit.set(&Block::matches, build.list(matches));
  }
  const auto editRegion = [&](Edit<Region>& region) {
    const Region result = apply(region.original);
    region.set(&Region::buffer, result.buffer);
    region.set(&Region::ranges, result.ranges);
  };
  edit.set(&Block::reads, editEach(build, block.reads, editRegion));
  edit.set(&Block::writes, editEach(build, block.writes, editRegion));
  edit.set(&Block::annotations, apply(block.annotations));
  edit.set(&Block::init, apply(block.init));
  edit.set(&Block::body, apply(block.body));
  closeScope();
  return edit.finish(build);
}

Stmt Rewriter::descend(Stmt s) {
  switch (s->kind) {
    case StmtKind::Let: {
      Edit<Let> edit(s->cast<Let>());
      edit.set(&Let::value, build.convert(apply(edit.node.value), edit.node.var->type));
      edit.set(&Let::var, define(edit.node.var));
      noteValue(edit.node.var, edit.node.value);
      return edit.finish(build);
    }
    case StmtKind::Allocate: {
      Edit<Allocate> edit(s->cast<Allocate>());
      edit.set(&Allocate::condition, apply(edit.node.condition));
      edit.set(&Allocate::annotations, apply(edit.node.annotations));
      edit.set(&Allocate::buffer, define(edit.node.buffer, true));
      return edit.finish(build);
    }
    case StmtKind::Declare: {
      Edit<Declare> edit(s->cast<Declare>());
      edit.set(&Declare::buffer, define(edit.node.buffer, false));
      return edit.finish(build);
    }
    case StmtKind::Realize: {
      Edit<Realize> edit(s->cast<Realize>());
      edit.set(&Realize::condition, apply(edit.node.condition));
      if (edit.node.allocates) define(edit.node.region.buffer, true);
      edit.set(&Realize::region, apply(edit.node.region));
      return edit.finish(build);
    }
    case StmtKind::Bind: return descendBind(s->cast<Bind>());
    case StmtKind::Store: {
      Edit<Store> edit(s->cast<Store>());
      edit.set(&Store::value, apply(edit.node.value));
      const Buffer* buffer = use(edit.node.buffer);
      Exprs indices = apply(edit.node.indices);
      rewriteAccess(buffer, indices);
      edit.set(&Store::buffer, buffer);
      edit.set(&Store::indices, indices);
      edit.set(&Store::predicate, apply(edit.node.predicate));
      return edit.finish(build);
    }
    case StmtKind::Evaluate: {
      Edit<Evaluate> edit(s->cast<Evaluate>());
      edit.set(&Evaluate::value, apply(edit.node.value));
      return edit.finish(build);
    }
    case StmtKind::Assert: {
      Edit<Assert> edit(s->cast<Assert>());
      edit.set(&Assert::condition, apply(edit.node.condition));
      noteCondition(edit.node.condition, true);
      return edit.finish(build);
    }
    case StmtKind::Prefetch: {
      Edit<Prefetch> edit(s->cast<Prefetch>());
      edit.set(&Prefetch::region, apply(edit.node.region));
      return edit.finish(build);
    }
    case StmtKind::If: {
      Edit<If> edit(s->cast<If>());
      edit.set(&If::condition, apply(edit.node.condition));
      edit.set(&If::thenBody, applyWhere(edit.node.condition, true, edit.node.thenBody));
      edit.set(&If::elseBody, applyWhere(edit.node.condition, false, edit.node.elseBody));
      return edit.finish(build);
    }
    case StmtKind::For: return descendLoop(s->cast<For>());
    case StmtKind::While: {
      Edit<While> edit(s->cast<While>());
      edit.set(&While::condition, apply(edit.node.condition));
      edit.set(&While::body, apply(edit.node.body));
      return edit.finish(build);
    }
    case StmtKind::Attr: {
      Edit<Attr> edit(s->cast<Attr>());
      edit.set(&Attr::node, apply(edit.node.node));
      edit.set(&Attr::value, apply(edit.node.value));
      edit.set(&Attr::body, apply(edit.node.body));
      return edit.finish(build);
    }
    case StmtKind::Block: return descendBlock(s->cast<Block>());
    case StmtKind::Jump: {
      Edit<Jump> edit(s->cast<Jump>());
      edit.set(&Jump::value, apply(edit.node.value));
      return edit.finish(build);
    }
  }
  return s;
}

Body mapStmts(Builder& build, Body body, FunctionRef<void(Stmt, StmtList&)> map, FunctionRef<bool(Stmt)> enters) {
  struct Mapper final : Rewriter {
    Mapper(Builder& build, decltype(map) map, decltype(enters) enters) : Rewriter(build), map_(map), enters_(enters) {}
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
