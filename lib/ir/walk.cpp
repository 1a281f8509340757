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

// The searches are templates, so that only the caller's own test is called through a pointer.

/// The first statement that `find` gives for a body directly under `s`.
Stmt findInBodies(Stmt s, const auto& find) {
  const auto first = [&](auto... bodies) {
    Stmt found = nullptr;
    return ((found = find(bodies)) || ...) ? found : nullptr;
  };
  switch (s->kind) {
    case StmtKind::For: return first(s->cast<For>().body);
    case StmtKind::While: return first(s->cast<While>().body);
    case StmtKind::Attr: return first(s->cast<Attr>().body);
    case StmtKind::If: return first(s->cast<If>().thenBody, s->cast<If>().elseBody);
    case StmtKind::Block: return first(s->cast<Block>().matches, s->cast<Block>().init, s->cast<Block>().body);
    default: return nullptr;
  }
}

template <class Test>
Stmt findStmtIn(Body body, const Test& test) {
  for (const Stmt s : body) {
    if (test(s)) return s;
    if (const Stmt found = findInBodies(s, [&](Body inner) { return findStmtIn(inner, test); })) return found;
  }
  return nullptr;
}

enum class Nodes : uint8_t { All, NonPlain };

/// The first result of `find` for an operand of `e`. The common kinds are spared the callback.
[[gnu::always_inline]] inline auto findInOperands(Expr e, const auto& find) {
  decltype(find(e)) found = nullptr;
  if (const auto* binary = e->as<Binary>()) return (found = find(binary->left)) ? found : find(binary->right);
  if (const auto* cast = e->as<Cast>()) return find(cast->operand);
  if (const auto* load = e->as<Load>(); load && load->indices.size() == 1 && !load->predicate)
    return find(load->indices[0]);
  forEachOperand(e, [&](Expr operand) { found = found ? found : find(operand); });
  return found;
}

template <Nodes kNodes, class Test>
Expr findUnder(Expr e, const Test& test);

/// Half of all nodes are leaves, which get no call of their own.
template <Nodes kNodes, class Test>
[[gnu::always_inline]] inline Expr findIn(Expr e, const Test& test) {
  if (kNodes == Nodes::NonPlain && e->isPlain) return nullptr;
  return test(e) ? e : e->depth == 1 ? nullptr : findUnder<kNodes>(e, test);
}

template <Nodes kNodes, class Test>
Expr findUnder(Expr e, const Test& test) {
  return findInOperands(e, [&](Expr operand) { return findIn<kNodes>(operand, test); });
}

template <class Test>
const Var* findVarIn(Expr e, const Test& test) {
  const auto find = [&](Expr part) -> const Var* {
    if (const auto* var = part->as<Var>()) return test(var) ? var : nullptr;
    return part->kind == ExprKind::IntImm ? nullptr : findVarIn(part, test);
  };
  if (const auto* load = e->as<Load>(); load && test(load->buffer->data)) return load->buffer->data;
  return e->as<Var>() ? find(e) : findInOperands(e, find);
}

template <Nodes kNodes, class Test>
Expr findIn(Stmt s, const Test& test) {
  Expr found = nullptr;
  forEachExpr(s, [&](Expr e) { found = found ? found : findIn<kNodes>(e, test); });
  return found;
}

template <Nodes kNodes, class Test>
Expr findIn(Body body, const Test& test) {
  Expr found = nullptr;
  findStmtIn(body, [&](Stmt s) { return (found = findIn<kNodes>(s, test)) != nullptr; });
  return found;
}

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
  findInBodies(s, [&](Body inner) { return visit(inner), Stmt{}; });
}

void walk(Expr e, FunctionRef<void(Expr)> visit) {
  findIn<Nodes::All>(e, [&](Expr part) { return visit(part), false; });
}

void walkStmts(Body body, FunctionRef<void(Stmt)> visit) {
  findStmtIn(body, [&](Stmt s) { return visit(s), false; });
}

void walkExprs(Body body, FunctionRef<void(Expr)> visit) {
  findIn<Nodes::All>(body, [&](Expr part) { return visit(part), false; });
}

void walkNonPlain(Body body, FunctionRef<void(Expr)> visit) {
  findIn<Nodes::NonPlain>(body, [&](Expr part) { return visit(part), false; });
}

Expr findExpr(Expr e, FunctionRef<bool(Expr)> test) { return findIn<Nodes::All>(e, test); }
Expr findExpr(Body body, FunctionRef<bool(Expr)> test) { return findIn<Nodes::All>(body, test); }
Expr findOwnExpr(Stmt s, FunctionRef<bool(Expr)> test) { return findIn<Nodes::All>(s, test); }

const Var* findVar(Expr e, FunctionRef<bool(const Var*)> test) { return findVarIn(e, test); }

Expr findNonPlain(Expr e, FunctionRef<bool(Expr)> test) { return findIn<Nodes::NonPlain>(e, test); }
Expr findNonPlain(Body body, FunctionRef<bool(Expr)> test) { return findIn<Nodes::NonPlain>(body, test); }
Expr findOwnNonPlain(Stmt s, FunctionRef<bool(Expr)> test) { return findIn<Nodes::NonPlain>(s, test); }

Effect ownEffect(Stmt s) {
  Effect effect = Effect::Pure;
  forEachExpr(s, [&](Expr e) { effect = std::max(effect, e->effect); });
  return effect;
}

Stmt findStmt(Body body, FunctionRef<bool(Stmt)> test) { return findStmtIn(body, test); }

Stmt findStmt(Body body, FunctionRef<bool(Stmt)> test, FunctionRef<bool(Stmt)> enters) {
  for (const Stmt s : body) {
    if (test(s)) return s;
    if (!enters(s)) continue;
    if (const Stmt found = findInBodies(s, [&](Body inner) { return findStmt(inner, test, enters); })) return found;
  }
  return nullptr;
}

bool mentions(Expr e, const Var* var) { return mentionsAny(e, {&var, 1}); }

bool mentionsAny(Expr e, Vars vars) {
  return findIn<Nodes::All>(e, [&](Expr node) {
           return node->kind == ExprKind::Var && std::find(vars.begin(), vars.end(), node) != vars.end();
         }) != nullptr;
}

}  // namespace tirflat
