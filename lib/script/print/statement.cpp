#include "script/print/printer.h"
#include "tirflat/ir/walk.h"
#include "tirflat/support/override.h"

namespace tirflat::script {
namespace {

/// `T.attr` and `T.launch_thread` take the rest of the body if they are its last statement, and a `with` otherwise.
void finishScoped(Printer& p, Body body, bool isLast) {
  if (!isLast) return printSuite(p, body);
  p.out('\n');
  printStatements(p, body);
}

/// Whether TVM gives `value` the very pointer type of `var`.
bool hasPointerType(Expr value, const Var* var) {
  DType pointee;
  Scope scope;
  if (const auto* other = value->as<Var>()) {
    pointee = other->pointee;
    scope = other->scope;
  } else if (const Call* address = asCall(value, Intrinsic::AddressOf); address && address->args[0]->as<Load>()) {
    pointee = address->args[0]->cast<Load>().buffer->dtype;
    scope = address->args[0]->cast<Load>().buffer->scope();
  } else if (asCall(value, Intrinsic::AccessPointer) || asCall(value, Intrinsic::AddByteOffset)) {
    return false;
  }
  return pointee == var->pointee && scope == var->scope;
}

void printPointerAs(Printer& p, Expr value, const Var* var) {
  const Call* cast = asCall(value, Intrinsic::Reinterpret);
  if (cast && cast->args[0]->type.isHandle()) return printPointerAs(p, cast->args[0], var);
  if (p.dialect != Dialect::Tirx || hasPointerType(value, var)) return print(p, value);
  p.out("T.reinterpret(");
  printType(p, var);
  isPlainHandle(var) ? p.out("().ty, ") : p.out(".ty, ");
  p.out(cast ? cast->args[0] : value, ')');
}

void printLet(Printer& p, const Let& let) {
  if (const Call* map = asCall(let.value, Intrinsic::TensorMap)) return printTensorMap(p, let.var, *map);
  p.out(p.names.define(let.var), ": ");
  if (p.dialect == Dialect::Tirx) p.out("T.let[");
  printType(p, let.var);
  p.dialect == Dialect::Tirx ? p.out("] = ") : p.out(" = ");
  let.var->type.isHandle() ? printPointerAs(p, let.value, let.var) : print(p, let.value);
}

void printStore(Printer& p, const Store& store) {
  if (!store.predicate) {
    printElement(p, store.buffer, store.indices);
    return p.out(" = ", store.value);
  }
  p.out(store.buffer, ".vstore([", store.indices, "], ", store.value, ", predicate=", store.predicate, ')');
}

void printEvaluate(Printer& p, Expr value) { value->as<Call>() ? p.out(value) : p.out("T.evaluate(", value, ')'); }

/// The reader would compare an integer with zero.
Expr asBool(Printer& p, Expr condition) {
  return condition->type.isBool() ? condition : p.build.fold(BinaryOp::NotEqual, condition, int64_t{0});
}

void printAssert(Printer& p, const Assert& assertion) {
  p.out("assert ", asBool(p, assertion.condition), ", ");
  if (p.isClassic() || assertion.errorKind.empty()) return p.out(Quoted{assertion.text()});
  p.out('(', Quoted{assertion.errorKind}, ", [");
  p.commaSeparated(assertion.message, [&](std::string_view part) { p.out(Quoted{part}); });
  p.out("])");
}

void printPrefetch(Printer& p, const Prefetch& prefetch) {
  refuseConversion(p, !p.isClassic(), prefetch.loc, "prefetch of a region");
  p.out("T.prefetch(", prefetch.region.buffer, ", [");
  p.commaSeparated(prefetch.region.ranges, [&](Range range) {
    if (!range.end) range.end = p.build.add(range.begin, 1);
    p.build.promote(range.begin, range.end);
    p.out("T.Range(", range.begin, ", ", range.end, ')');
  });
  p.out("])");
}

void printJump(Printer& p, const Jump& jump) {
  if (jump.jumpKind != JumpKind::Return) return jump.jumpKind == JumpKind::Break ? p.out("break") : p.out("continue");
  // TVM reads no bare `return`.
  if (p.inKernel && !jump.value) return p.out("T.thread_return()");
  if (!jump.value) return p.out("return");
  const DType type = p.function.returnType;
  p.out("return ", type.isVoid() ? jump.value : p.build.convert(jump.value, type));
}

void printIf(Printer& p, const If& branch) {
  p.out("if ", asBool(p, branch.condition));
  printSuite(p, branch.thenBody);
  if (branch.elseBody.empty()) return;
  p.startLine();
  p.out("else");
  printSuite(p, branch.elseBody);
}

bool hasStep(const For& loop) { return loop.step && !isLiteral(loop.step, 1); }
bool countsFromZero(const For& loop) { return isLiteral(loop.begin, 0) && !hasStep(loop) && loop.annotations.empty(); }
bool fitsGrid(const For& loop) { return loop.loopKind == LoopKind::Serial && countsFromZero(loop); }

std::string_view defineLoopVariable(Printer& p, const For& loop) {
  p.loops[loop.var] = &loop;
  return p.names.define(loop.var);
}

/// The loops from `outer` inwards that one `T.grid` can hold.
SmallVector<const For*> gridFrom(const For& outer) {
  SmallVector<const For*> nest{&outer};
  VarList vars{outer.var};
  while (fitsGrid(outer) && nest.back()->body.size() == 1) {
    const For* inner = nest.back()->body[0]->as<For>();
    if (!inner || !fitsGrid(*inner) || (inner->end->kind != ExprKind::IntImm && mentionsAny(inner->end, vars))) break;
    nest.push_back(inner);
    vars.push_back(inner->var);
  }
  return nest;
}

std::string_view rangeFunction(const For& loop) {
  // In the order of `LoopKind`.
  static constexpr std::string_view kNames[] = {"T.serial", "T.parallel",       "T.vectorized",
                                                "T.unroll", "T.thread_binding", "T.thread_binding"};
  return loop.loopKind == LoopKind::Serial && loop.annotations.empty() ? "range"
                                                                       : kNames[static_cast<size_t>(loop.loopKind)];
}

void printRange(Printer& p, const For& loop) {
  const std::string_view function = rangeFunction(loop);
  p.out(function, '(');
  if (!isLiteral(loop.begin, 0) || hasStep(loop)) p.out(loop.begin, ", ");
  print(p, loop.end);
  if (hasStep(loop)) p.out(function == "range" ? ", " : ", step=", loop.step);
  if (function == "T.thread_binding") p.out(", thread=", Quoted{loop.thread.tag});
  printAnnotations(p, loop.annotations);
  p.out(')');
}

void printLaunch(Printer& p, const For& loop, bool isLast) {
  const std::string_view name = defineLoopVariable(p, loop);
  isLast ? p.out(name, " = T.launch_thread(") : p.out("with T.launch_thread(");
  p.out(Quoted{loop.thread.tag}, ", ", loop.end);
  isLast ? p.out(')') : p.out(") as ", name);
  finishScoped(p, loop.body, isLast);
}

void printLoop(Printer& p, const For& loop, bool isLast) {
  const size_t scope = p.names.openScope();
  const Override inKernel(p.inKernel, p.inKernel || loop.isThread());
  if (loop.loopKind == LoopKind::Launch && countsFromZero(loop)) {
    printLaunch(p, loop, isLast);
  } else {
    const SmallVector<const For*> nest = gridFrom(loop);
    p.out("for ");
    p.commaSeparated(nest, [&](const For* each) { p.out(defineLoopVariable(p, *each)); });
    p.out(" in ");
    if (nest.size() == 1) {
      printRange(p, loop);
    } else {
      p.out("T.grid(");
      p.commaSeparated(nest, [&](const For* each) { print(p, each->end); });
      p.out(')');
    }
    printSuite(p, nest.back()->body);
  }
  p.names.closeScope(scope);
}

void printAttr(Printer& p, const Attr& attr, bool isLast) {
  isLast ? p.out("T.attr(") : p.out("with T.attr(");
  // The newest TVM refuses a variable that is not defined, though it prints a pragma's so.
  const Var* var = attr.node->expr ? attr.node->expr->as<Var>() : nullptr;
  var&& p.dialect == Dialect::Tirx&& p.names.of(var).name.empty() ? p.out(Quoted{var->name}) : print(p, attr.node);
  p.out(", ");
  printKey(p, attr.key);
  p.out(", ", attr.value, ')');
  finishScoped(p, attr.body, isLast);
}

void printStatement(Printer& p, Stmt s, bool isLast) {
  const Override at(p.origin, s->loc);
  const auto started = [&]() -> Printer& {
    p.startStatement();
    return p;
  };
  switch (s->kind) {
    case StmtKind::Allocate: return printAllocate(p, s->cast<Allocate>());
    case StmtKind::Declare: return printDeclare(p, s->cast<Declare>());
    case StmtKind::Realize: return printRealize(p, s->cast<Realize>());
    case StmtKind::Bind: return printBind(p, s->cast<Bind>());
    case StmtKind::Block: return printBlock(started(), s->cast<Block>());
    case StmtKind::If: return printIf(started(), s->cast<If>());
    case StmtKind::For: return printLoop(started(), s->cast<For>(), isLast);
    case StmtKind::Attr: return printAttr(started(), s->cast<Attr>(), isLast);
    case StmtKind::While:
      started().out("while ", asBool(p, s->cast<While>().condition));
      return printSuite(p, s->cast<While>().body);
    case StmtKind::Let: printLet(started(), s->cast<Let>()); break;
    case StmtKind::Store: printStore(started(), s->cast<Store>()); break;
    case StmtKind::Evaluate: printEvaluate(started(), s->cast<Evaluate>().value); break;
    case StmtKind::Assert: printAssert(started(), s->cast<Assert>()); break;
    case StmtKind::Prefetch: printPrefetch(started(), s->cast<Prefetch>()); break;
    case StmtKind::Jump: printJump(started(), s->cast<Jump>()); break;
  }
  p.out('\n');
}

}  // namespace

void printStatements(Printer& p, Body body) {
  if (body.empty()) p.line("T.evaluate(0)");
  for (size_t i = 0; i < body.size(); ++i) printStatement(p, body[i], i + 1 == body.size());
}

void printSuite(Printer& p, Body body) {
  p.out(":\n");
  const size_t scope = p.names.openScope();
  ++p.indent;
  printStatements(p, body);
  --p.indent;
  p.names.closeScope(scope);
}

}  // namespace tirflat::script
