#pragma once

// Reading the IR. Annotations and the nodes of attributes are not visited: they take no part in the computation.

#include "tirflat/ir/function.h"
#include "tirflat/support/function_ref.h"

namespace tirflat {

/// The direct operands of `e`, in order. The pointer behind a load's buffer is not one of them.
void forEachOperand(Expr e, FunctionRef<void(Expr)> visit);
/// The expressions of `s` itself and of the geometry of the buffers that it defines, but not those of its bodies.
void forEachExpr(Stmt s, FunctionRef<void(Expr)> visit);
/// The shape, strides, offset and layout of `buffer`.
void forEachExpr(const Buffer& buffer, FunctionRef<void(Expr)> visit);
/// The bodies directly under `s`, in the order that they run.
void forEachBody(Stmt s, FunctionRef<void(Body)> visit);

/// `e` and everything under it, parents first.
void walk(Expr e, FunctionRef<void(Expr)> visit);
/// Every statement at any depth, parents first.
void walkStmts(Body body, FunctionRef<void(Stmt)> visit);
/// Every expression node of every statement at any depth.
void walkExprs(Body body, FunctionRef<void(Expr)> visit);
/// Of those, the ones that are not plain.
void walkNonPlain(Body body, FunctionRef<void(Expr)> visit);

/// The first node, parents first, for which `test` holds. Null if there is none.
Expr findExpr(Expr e, FunctionRef<bool(Expr)> test);
Expr findExpr(Body body, FunctionRef<bool(Expr)> test);
/// The first variable for which `test` holds. The pointer behind a load's buffer is one, and comes before the indices.
const Var* findVar(Expr e, FunctionRef<bool(const Var*)> test);
/// The same as `findExpr` for a `test` that holds for nothing plain, which is then not looked into. See
/// `ExprNode::isPlain`.
Expr findNonPlain(Expr e, FunctionRef<bool(Expr)> test);
Expr findNonPlain(Body body, FunctionRef<bool(Expr)> test);
Stmt findStmt(Body body, FunctionRef<bool(Stmt)> test);
/// The first statement of one of these kinds.
template <class... Nodes>
Stmt findStmt(Body body) {
  return findStmt(body, [](Stmt s) { return (s->as<Nodes>() || ...); });
}
/// Looks into the bodies of only those statements that it `enters`.
Stmt findStmt(Body body, FunctionRef<bool(Stmt)> test, FunctionRef<bool(Stmt)> enters);

// These look at the expressions of `s` itself, and not at those of its bodies.
Expr findOwnExpr(Stmt s, FunctionRef<bool(Expr)> test);
Expr findOwnNonPlain(Stmt s, FunctionRef<bool(Expr)> test);
Effect ownEffect(Stmt s);

/// Whether `e` names the variable itself. `Analyzer::dependsOn` also looks through lets.
bool mentions(Expr e, const Var* var);
bool mentionsAny(Expr e, Vars vars);

/// One statement as a body. It borrows `s`, so it must not be stored in a node.
inline Body only(const Stmt& s) { return {&s, 1}; }

}  // namespace tirflat
