#include "tirflat/ir/walk.h"

#include <algorithm>

namespace tirflat {
namespace {

/// Hands a visitor each expression of the things that it is given, skipping null ones.
struct Each {
  FunctionRef<void(Expr)> visit;

  void one(Expr e) const {
    if (e) visit(e);
  }
  void one(Exprs list) const {
    for (const Expr e : list) visit(e);
  }
  void one(const Buffer* buffer) const { forEachExpr(*buffer, visit); }
  void one(const Range& range) const { (*this)(range.begin, range.end); }
  void one(const Region& region) const { one(region.ranges); }
  void one(const BlockAxis& axis) const { (*this)(axis.begin, axis.end, axis.value); }
  void one(const TileIter& iter) const { (*this)(iter.extent, iter.stride); }
  void one(const TileOffset& offset) const { one(offset.value); }
  template <class T>
  void one(std::span<const T> list) const {
    for (const T& item : list) one(item);
  }

  template <class... Parts>
  void operator()(const Parts&... parts) const {
    (one(parts), ...);
  }
};

}  // namespace

void forEachOperand(Expr e, FunctionRef<void(Expr)> visit) {
  const Each each{visit};
  switch (e->kind) {
    case ExprKind::IntImm:
    case ExprKind::FloatImm:
    case ExprKind::StringImm:
    case ExprKind::Var:
    case ExprKind::DatumRef: return;
    case ExprKind::Unary: return each(e->cast<Unary>().operand);
    case ExprKind::Binary: return each(e->cast<Binary>().left, e->cast<Binary>().right);
    case ExprKind::Cast: return each(e->cast<Cast>().operand);
    case ExprKind::Select:
      return each(e->cast<Select>().condition, e->cast<Select>().ifTrue, e->cast<Select>().ifFalse);
    case ExprKind::Load: return each(e->cast<Load>().indices, e->cast<Load>().predicate);
    case ExprKind::Ramp: return each(e->cast<Ramp>().base, e->cast<Ramp>().stride);
    case ExprKind::Broadcast: return each(e->cast<Broadcast>().value);
    case ExprKind::Shuffle: return each(e->cast<Shuffle>().vectors, e->cast<Shuffle>().indices);
    case ExprKind::LetIn: return each(e->cast<LetIn>().value, e->cast<LetIn>().body);
    case ExprKind::Call: return each(e->cast<Call>().args);
  }
}

void forEachExpr(const Buffer& buffer, FunctionRef<void(Expr)> visit) {
  const Each each{visit};
  each(buffer.shape, buffer.strides, buffer.elemOffset);
  if (buffer.layout) each(buffer.layout->shard, buffer.layout->replica, buffer.layout->offsets);
}

void forEachExpr(Stmt s, FunctionRef<void(Expr)> visit) {
  const Each each{visit};
  switch (s->kind) {
    case StmtKind::Let: return each(s->cast<Let>().value);
    case StmtKind::Allocate: return each(s->cast<Allocate>().buffer, s->cast<Allocate>().condition);
    case StmtKind::Declare: return each(s->cast<Declare>().buffer);
    case StmtKind::Realize: {
      const auto& realize = s->cast<Realize>();
      if (realize.allocates) each(realize.region.buffer);
      return each(realize.region, realize.condition);
    }
    case StmtKind::Bind: return each(s->cast<Bind>().source, s->cast<Bind>().view);
    case StmtKind::Store: return each(s->cast<Store>().value, s->cast<Store>().indices, s->cast<Store>().predicate);
    case StmtKind::Evaluate: return each(s->cast<Evaluate>().value);
    case StmtKind::Assert: return each(s->cast<Assert>().condition);
    case StmtKind::Prefetch: return each(s->cast<Prefetch>().region);
    case StmtKind::If: return each(s->cast<If>().condition);
    case StmtKind::For: return each(s->cast<For>().begin, s->cast<For>().end, s->cast<For>().step);
    case StmtKind::While: return each(s->cast<While>().condition);
    case StmtKind::Attr: return each(s->cast<Attr>().value);
    case StmtKind::Block: {
      const auto& block = s->cast<Block>();
      return each(block.predicate, block.axes, block.reads, block.writes, block.buffers);
    }
    case StmtKind::Jump: return each(s->cast<Jump>().value);
  }
}

void forEachBody(Stmt s, FunctionRef<void(Body)> visit) {
  if (const auto* loop = s->as<For>()) return visit(loop->body);
  if (const auto* loop = s->as<While>()) return visit(loop->body);
  if (const auto* attr = s->as<Attr>()) return visit(attr->body);
  if (const auto* branch = s->as<If>()) {
    visit(branch->thenBody);
    visit(branch->elseBody);
  } else if (const auto* block = s->as<Block>()) {
    visit(block->matches);
    visit(block->init);
    visit(block->body);
  }
}

void walk(Expr e, FunctionRef<void(Expr)> visit) {
  visit(e);
  if (e->depth > 1) forEachOperand(e, [&](Expr operand) { walk(operand, visit); });
}

void walkStmts(Body body, FunctionRef<void(Stmt)> visit) {
  for (const Stmt s : body) {
    visit(s);
    forEachBody(s, [&](Body inner) { walkStmts(inner, visit); });
  }
}

void walkExprs(Body body, FunctionRef<void(Expr)> visit) {
  walkStmts(body, [&](Stmt s) { forEachExpr(s, [&](Expr e) { walk(e, visit); }); });
}

Expr findExpr(Expr e, FunctionRef<bool(Expr)> test) {
  if (test(e)) return e;
  Expr found = nullptr;
  if (const auto* binary = e->as<Binary>()) {  // most nodes, so spared the callback
    return (found = findExpr(binary->left, test)) ? found : findExpr(binary->right, test);
  }
  if (e->depth > 1) forEachOperand(e, [&](Expr operand) { found = found ? found : findExpr(operand, test); });
  return found;
}

Expr findOwnExpr(Stmt s, FunctionRef<bool(Expr)> test) {
  Expr found = nullptr;
  forEachExpr(s, [&](Expr e) { found = found ? found : findExpr(e, test); });
  return found;
}

Effect ownEffect(Stmt s) {
  Effect effect = Effect::Pure;
  forEachExpr(s, [&](Expr e) { effect = std::max(effect, e->effect); });
  return effect;
}

Expr findExpr(Body body, FunctionRef<bool(Expr)> test) {
  Expr found = nullptr;
  findStmt(body, [&](Stmt s) { return (found = findOwnExpr(s, test)) != nullptr; });
  return found;
}

Stmt findStmt(Body body, FunctionRef<bool(Stmt)> test) {
  for (const Stmt s : body) {
    if (test(s)) return s;
    Stmt found = nullptr;
    forEachBody(s, [&](Body inner) { found = found ? found : findStmt(inner, test); });
    if (found) return found;
  }
  return nullptr;
}

Stmt findStmt(Body body, FunctionRef<bool(Stmt)> test, FunctionRef<bool(Stmt)> enters) {
  for (const Stmt s : body) {
    Stmt found = test(s) ? s : nullptr;
    if (enters(s)) forEachBody(s, [&](Body inner) { found = found ? found : findStmt(inner, test, enters); });
    if (found) return found;
  }
  return nullptr;
}

bool mentions(Expr e, const Var* var) { return mentionsAny(e, {&var, 1}); }

bool mentionsAny(Expr e, Vars vars) {
  return findExpr(e, [&](Expr node) {
           return node->kind == ExprKind::Var && std::find(vars.begin(), vars.end(), node) != vars.end();
         }) != nullptr;
}

}  // namespace tirflat
