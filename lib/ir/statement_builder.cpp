// Shorthands for the statements that passes make most. The verifier checks their types.

#include "tirflat/ir/builder.h"

namespace tirflat {
namespace {

For countingLoop(Builder& build, LoopKind kind, const Var* var, Expr extent, Body body) {
  For node;
  node.loopKind = kind;
  node.var = var;
  node.begin = build.integer(0, var->type);
  node.end = build.convert(extent, var->type);
  node.body = build.list(body);
  return node;
}

}  // namespace

Stmt Builder::let(const Var* var, Expr value) {
  Let node;
  node.var = var;
  node.value = value;
  return stmt(node);
}

Stmt Builder::allocate(const Buffer* buffer) {
  Allocate node;
  node.buffer = buffer;
  return stmt(node);
}

Stmt Builder::declare(const Buffer* buffer) {
  Declare node;
  node.buffer = buffer;
  return stmt(node);
}

Stmt Builder::store(const Buffer* buffer, ListArg<Expr> indices, Expr value, Expr predicate) {
  Store node;
  node.buffer = buffer;
  node.indices = list(indices);
  node.value = convert(value, accessType(*buffer, indices, loc));
  node.predicate = predicate;
  return stmt(node);
}

Stmt Builder::evaluate(Expr value) {
  Evaluate node;
  node.value = value;
  return stmt(node);
}

Stmt Builder::assertion(Expr condition, std::string_view message) {
  Assert node;
  node.condition = condition;
  node.message = list({message});
  return stmt(node);
}

Stmt Builder::ifThen(Expr condition, ListArg<Stmt> thenBody, ListArg<Stmt> elseBody) {
  If node;
  node.condition = condition;
  node.thenBody = list(thenBody);
  node.elseBody = list(elseBody);
  return stmt(node);
}

Stmt Builder::loop(const Var* var, Expr extent, ListArg<Stmt> body, LoopKind kind) {
  return stmt(countingLoop(*this, kind, var, extent, body));
}

Stmt Builder::launch(ThreadAxis axis, const Var* var, Expr extent, ListArg<Stmt> body) {
  For node = countingLoop(*this, LoopKind::Launch, var, extent, body);
  node.thread = axis;
  return stmt(node);
}

Stmt Builder::attr(const Datum* node, std::string_view key, Expr value, ListArg<Stmt> body) {
  Attr made;
  made.node = node;
  made.key = key;
  made.value = value;
  made.body = list(body);
  return stmt(made);
}

Stmt Builder::barrier() { return evaluate(call(Intrinsic::StorageSync, {string("shared")})); }

}  // namespace tirflat
