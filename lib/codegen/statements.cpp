#include <algorithm>

#include "codegen/simd.h"
#include "codegen/stmt_printer.h"
#include "tirflat/analysis/control_flow.h"
#include "tirflat/ir/keys.h"
#include "tirflat/ir/walk.h"
#include "tirflat/support/override.h"

namespace tirflat::codegen {
namespace {

/// Whether printing `e` puts lines before its statement, or work after it.
bool needsOwnStatement(Expr e) {
  return findNonPlain(e,
                      [](Expr part) { return part->kind == ExprKind::LetIn || asCall(part, Intrinsic::CallFunction); });
}

bool threadsCooperate(Body body) {
  return findNonPlain(body, [](Expr e) { return e->as<Call>() && infoOf(e->cast<Call>().op).needs != Feature::None; });
}

/// Whether it has vectors, and does nothing but allocate, compute and store.
bool gainsFromRestrict(Body body) {
  const auto isOther = [](Stmt s) {
    return !s->as<For>() && !s->as<If>() && !s->as<Let>() && !s->as<Store>() && !s->as<Allocate>();
  };
  const auto isOtherValue = [](Expr e) {
    return e->effect == Effect::ChangesState || e->type.isHandle() || e->as<LetIn>();
  };
  return findStmt(body, &isVectorized) && !findStmt(body, isOther) && !findNonPlain(body, isOtherValue);
}

/// A type that also holds the step past the loop's last value.
DType counterType(Analyzer& analyzer, const For& loop) {
  const DType type = loop.var->type;
  if (!loop.step || isLiteral(loop.step, 1)) return type;
  const Interval end = analyzer.bounds(loop.end);
  const Interval past = end + analyzer.bounds(loop.step) + Interval::point(-1);
  if (past.hasUpper() ? past.hi <= type.maxValue() : type.bits == 64 && !end.hasUpper()) return type;
  const bool isNatural = type.isSigned() && analyzer.bounds(loop.begin).lo >= 0 && end.lo >= 0;
  return isNatural && type.bits >= 32 ? DType::UInt(type.bits) : type.bits < 64 ? kInt64 : type;
}

}  // namespace

void StmtPrinter::printEntryPoint(Body body) {
  const Writer::Mark start = out().mark();
  if (!frame_.unit.isCuda()) {
    status_ = frame_.unit.names.local("status");
    region_ = openRegion(body);
  }
  printBody(body);
  const bool keepsStatus = region_.exitUsed || statusUsed_;
  closeRegion();
  if (keepsStatus) out().insertLine(start, concat("int ", status_, " = 0;"));
  if (body.empty() || !isReturn(body.back()) || !region_.exit.empty())
    out().line("return ", region_.exitUsed ? status_ : "0", ';');
}

std::string StmtPrinter::takeDefinitions() {
  std::string text;
  for (const auto& [data, definition] : constants_) {
    if (frame_.isUsed(data)) text += definition;
  }
  return text += kernels_;
}

void StmtPrinter::printBody(Body body) {
  struct Declared {
    const Var* var;
    Writer::Mark start, end;
  };
  std::vector<Declared> declared;
  for (const Stmt s : body) {
    const Override at(out().origin, frame_.unit.originOf(s->loc));
    if (const Var* var = print(s)) declared.push_back({var, out().lastLine(), out().mark()});
    checkCalls();
    if (s->kind == StmtKind::Jump) break;
  }
  for (const auto& [var, start, end] : declared) {
    if (frame_.isRead(var)) continue;
    if (frame_.unit.isCuda()) {
      out().insertAtLineStart(start, "[[maybe_unused]] ");
    } else {
      out().insertLine(end, concat("(void)", frame_.nameOf(var), ';'));
    }
  }
}

const Var* StmtPrinter::print(Stmt s) {
  switch (s->kind) {
    case StmtKind::Let: printLet(s->cast<Let>()); return s->cast<Let>().var;
    case StmtKind::Allocate: return printAllocate(s->cast<Allocate>());
    case StmtKind::Declare:
    case StmtKind::Prefetch: break;
    case StmtKind::Store: out().line(expr_.store(s->cast<Store>(), inParallelLoop_), ';'); break;
    case StmtKind::Evaluate: printEvaluate(s->cast<Evaluate>().value); break;
    case StmtKind::Assert: printAssert(s->cast<Assert>()); break;
    case StmtKind::If: printIf(s->cast<If>()); break;
    case StmtKind::For: printLoop(s->cast<For>()); break;
    case StmtKind::While: printWhile(s->cast<While>()); break;
    case StmtKind::Attr: {
      const auto& attr = s->cast<Attr>();
      const auto* callee = attr.key == keys::kInlined ? attr.value->as<StringImm>() : nullptr;
      if (callee && frame_.unit.routines.contains(callee->value)) frame_.unit.routines[callee->value].isInlined = true;
      const Analyzer::Scope scope(frame_.analyzer);
      printBody(attr.body);
      break;
    }
    case StmtKind::Jump: printJump(s->cast<Jump>()); break;
    case StmtKind::Realize:
    case StmtKind::Bind:
    case StmtKind::Block:
      fail(s->loc, "this statement has no translation to ", frame_.unit.languageName(),
           " until `flatten` has removed it");
  }
  return nullptr;
}

void StmtPrinter::printLet(const Let& let) {
  const Var* var = let.var;
  if (const Call* map = asCall(let.value, Intrinsic::TensorMap)) return printTensorMap(var, *map);
  if (var->type.isHandle()) {
    const Code value = expr_.pointer(let.value, frame_.elementOf(var), frame_.isConst(var));
    out().line(frame_.typeOf(var), " const ", frame_.define(var), " = ", value, ';');
    return;
  }
  const Code value = expr_.implicit(let.value);
  out().line("const ", frame_.typeOf(var), ' ', frame_.define(var), " = ", value, ';');
  frame_.analyzer.bindValue(var, let.value);
}

void StmtPrinter::printEvaluate(Expr value) {
  const auto* call = value->as<Call>();
  if (call && call->op == Intrinsic::Assume) return frame_.analyzer.assume(call->args[0]);
  if (call && call->op == Intrinsic::Prefetch) {
    if (frame_.unit.isCuda()) return;
    const Code address = expr_.pointer(call->args[0], kVoid, true);
    return out().line(callTo(frame_.unit.prelude.helper("prefetch"), address), ';');
  }
  if (value->effect != Effect::ChangesState && !asCall(value, Intrinsic::Opaque)) return;
  if (call && call->op == Intrinsic::CallFunction && !frame_.onDevice && call->type.isVoid()) {
    return checkStatus(callEntryPoint(expr_, *call, ""));
  }
  Code code = expr_.print(value);
  const bool standsAlone = call && code.precedence == Precedence::Primary && code.text[0] != '(';
  out().line(standsAlone ? code : castTo("void", code), ';');
}

Code StmtPrinter::hold(const Code& value, DType type, std::string_view name, SourceLoc loc) {
  const std::string held = frame_.unit.names.local(name);
  out().line("const ", frame_.type(type, loc), ' ', held, " = ", value, ';');
  checkCalls();
  return {held};
}

Code StmtPrinter::settled(Expr e, std::string_view name) {
  Code value = frame_.analyzer.isData(e) ? expr_.implicit(e) : expr_.index(e);
  return e->effect == Effect::Pure && !needsOwnStatement(e) ? value : hold(value, e->type, name, e->loc);
}

Code StmtPrinter::test(Expr condition) {
  Code code = expr_.print(condition);
  return frame_.pendingStatuses.empty() ? code : hold(code, kBool, "holds", condition->loc);
}

void StmtPrinter::checkCalls() {
  for (const std::string& status : std::exchange(frame_.pendingStatuses, {})) failIf(status, status);
}

void StmtPrinter::checkStatus(const Code& call) {
  if (frame_.unit.isCuda()) {
    const Frame::Scope scope(frame_);
    const std::string status = frame_.unit.names.local("error");
    return failIf(concat("const int ", status, " = ", call), status);
  }
  const std::string status = frame_.unit.names.local("error");
  out().line("const int ", status, " = ", call, ';');
  failIf(status, status);
}

void StmtPrinter::failIf(std::string_view condition, std::string_view status, std::string_view comment) {
  const std::string remark = comment.empty() ? "" : concat("  // ", comment);
  if (frame_.onDevice) return out().line("if (", condition, ") __trap();", remark);
  if (region_.exit.empty()) return out().line("if (", condition, ") return ", status, ';', remark);
  region_.exitUsed = true;
  out().line("if (", condition, ") { ", status_, " = ", status, "; goto ", region_.exit, "; }", remark);
}

void StmtPrinter::printAssert(const Assert& assertion) {
  if (kernel_ && std::ranges::count(kernel_->preconditions, &assertion) > 0) {
    return frame_.analyzer.assume(assertion.condition);
  }
  const Code broken = prefix("!", test(assertion.condition));
  failIf(broken.text, frame_.unit.isCuda() ? "cudaErrorInvalidValue" : kAssertionFailed, quoted(assertion.text()));
  frame_.analyzer.assume(assertion.condition);
}

void StmtPrinter::printGuarded(Body body, Expr condition, bool holds) {
  const Frame::Scope scope(frame_);
  frame_.analyzer.assume(condition, holds);
  printBody(body);
}

void StmtPrinter::printIf(const If& first) {
  const Analyzer::Scope scope(frame_.analyzer);
  const If* branch = &first;
  out().open("if (", test(branch->condition), ')');
  printGuarded(branch->thenBody, branch->condition, true);
  while (!branch->elseBody.empty()) {
    const If* next = branch->elseBody.size() == 1 ? branch->elseBody[0]->as<If>() : nullptr;
    if (!next || needsOwnStatement(next->condition)) {
      out().reopen("else");
      printGuarded(branch->elseBody, branch->condition, false);
      break;
    }
    frame_.analyzer.assume(branch->condition, false);
    branch = next;
    out().origin = frame_.unit.originOf(branch->loc);
    out().reopen("else if (", test(branch->condition), ')');
    printGuarded(branch->thenBody, branch->condition, true);
  }
  out().close();
}

void StmtPrinter::printLoop(const For& loop) {
  // A function that a kernel calls runs in one thread, which can stand in for others that never cooperate.
  const bool inDeviceFunction = frame_.onDevice && !kernel_;
  if (loop.isThread() && (!inDeviceFunction || threadsCooperate(loop.body))) return printLaunch(loop);
  const std::optional<Code> rest = printWholeVectors(expr_, loop);
  const Code begin = rest ? *rest : settled(loop.begin, concat(loop.var->name, "_begin"));
  const Code end = settled(loop.end, concat(loop.var->name, "_end"));
  const Code step = loop.step ? settled(loop.step, concat(loop.var->name, "_step")) : Code{};
  const Frame::Scope scope(frame_);
  const std::string name = frame_.define(loop.var);
  const DType counted = counterType(frame_.analyzer, loop);
  const std::string_view type = frame_.type(counted, loop.loc);
  const bool isOwn = counted == loop.var->type;
  const std::string counter = isOwn ? name : frame_.unit.names.local(concat(name, "_wide"));
  const Code limit = isOwn || !counted.isUnsigned() ? end : castTo(type, end);
  const std::string header = concat("for (", type, ' ', counter, " = ", begin, "; ", infix({counter}, "<", limit), "; ",
                                    loop.step ? concat(counter, " += ", step) : concat("++", counter), ')');
  const std::string own = frame_.typeOf(loop.var);
  const std::string first =
      isOwn ? "" : concat("const ", own, ' ', name, " = ", castTo(own, {counter}), "; (void)", name, ';');
  frame_.analyzer.bindLoop(loop);
  if (runsInParallel(loop)) return printParallelLoop(loop, header, first);
  if (frame_.onDevice) printUnrollPragma(loop);
  if (!frame_.unit.isCuda() && holdsRegisterTile(loop)) out().line("#pragma GCC unroll ", *loop.literalExtent());
  if (!frame_.unit.isCuda() && stepsRegisterTile(loop)) out().line("#pragma GCC unroll 2");
  out().open(header);
  if (!isOwn) out().line(first);
  ++region_.loopDepth;
  printBody(loop.body);
  --region_.loopDepth;
  out().close();
}

void StmtPrinter::printUnrollPragma(const For& loop) {
  const Datum* factor = findAnnotation(loop.annotations, keys::kUnroll);
  if (hasFlag(loop.annotations, keys::kDisableUnroll)) {
    out().line("#pragma unroll 1");
  } else if (factor && factor->integer() > 1 && factor->integer() <= INT32_MAX) {
    out().line("#pragma unroll ", *factor->integer());
  } else if (loop.loopKind == LoopKind::Unrolled || hasFlag(loop.annotations, keys::kUnroll)) {
    out().line("#pragma unroll");
  }
}

bool StmtPrinter::runsInParallel(const For& loop) const {
  return loop.loopKind == LoopKind::Parallel && !frame_.unit.isCuda() && !inParallelLoop_ && !leavesLoop(loop.body) &&
         !findStmt(loop.body, &isReturn);
}

/// An iteration cannot jump out of the loop, so it records its failure, and the function leaves afterwards.
void StmtPrinter::printParallelLoop(const For& loop, const std::string& header, const std::string& first) {
  out().directive("#ifdef _OPENMP");
  const Writer::Mark pragma = out().mark();
  out().directive("#endif");
  out().open(header);
  if (!first.empty()) out().line(first);
  inParallelLoop_ = true;
  const bool mayFail = gainsFromRestrict(loop.body) ? printIterationApart(loop.body) : printIteration(loop.body);
  inParallelLoop_ = false;
  out().close();
  out().insertLine({pragma.offset},
                   concat("#pragma omp parallel for", mayFail ? concat(" reduction(max : ", status_, ')') : ""));
  if (!mayFail) return;
  statusUsed_ = true;
  if (region_.exit.empty()) return failIf(status_, status_);
  region_.exitUsed = true;
  out().line("if (", status_, ") goto ", region_.exit, ';');
}

bool StmtPrinter::printIteration(Body body) {
  HeapRegion outer = std::exchange(region_, openRegion(body));
  printBody(body);
  closeRegion();
  return std::exchange(region_, std::move(outer)).exitUsed;
}

/// OpenMP moves the body into a function whose pointers are not `restrict`, so a function of ours stands between.
bool StmtPrinter::printIterationApart(Body body) {
  std::vector<const Var*> used;
  walkExprs(body, [&](Expr e) {
    if (e->as<Var>() || e->as<Load>()) used.push_back(e->as<Var>() ? e->as<Var>() : e->cast<Load>().buffer->data);
  });
  walkStmts(body, [&](Stmt s) {
    if (const auto* store = s->as<Store>()) used.push_back(store->buffer->data);
  });
  std::vector<std::string> parameters, arguments;
  const std::vector<const Var*> outside = frame_.hostVariables(std::move(used));
  const auto isDerived = [&](const Var* var) { return var->type.isHandle() && frame_.aliases.rootOf(var) != var; };
  if (outside.empty() || frame_.aliases.argumentsMayOverlap() || std::ranges::any_of(outside, isDerived)) {
    return printIteration(body);
  }
  for (const Var* var : outside) {
    arguments.push_back(frame_.use(var));
    parameters.push_back(concat(frame_.typeOf(var), var->type.isHandle() ? " restrict " : " ", arguments.back()));
  }
  Writer inner;
  inner.origin = out().origin;
  const Writer::Mark start = inner.mark();
  Writer* const outer = std::exchange(frame_.out, &inner);
  const bool mayFail = printIteration(body);
  frame_.out = outer;
  if (mayFail) inner.insertLine(start, concat("int ", status_, " = 0;")), inner.line("return ", status_, ';');

  const std::string name = frame_.unit.names.global(concat(symbol_, "_iteration"));
  inner.finishFunction(declarator(concat("static ", mayFail ? "int " : "void ", name), parameters), kernels_);
  const Code call = callTo(name, joined(arguments));
  mayFail ? out().line("if (", call, ") ", status_, " = ", kOutOfMemory, ';') : out().line(call, ';');
  return mayFail;
}

void StmtPrinter::printWhile(const While& loop) {
  const Frame::Scope scope(frame_);
  if (needsOwnStatement(loop.condition)) {
    out().open("for (;;)");
    out().line("if (", prefix("!", test(loop.condition)), ") break;");
  } else {
    out().open("while (", test(loop.condition), ')');
  }
  ++region_.loopDepth;
  printBody(loop.body);
  --region_.loopDepth;
  out().close();
}

void StmtPrinter::printJump(const Jump& jump) {
  if (jump.jumpKind != JumpKind::Return) return out().line(jump.jumpKind == JumpKind::Break ? "break;" : "continue;");
  const DType type = frame_.function.returnType;
  const bool givesValue = jump.value && !type.isVoid() && !kernel_;
  if (jump.value && !givesValue) printEvaluate(jump.value);
  const Code value = !givesValue       ? Code{}
                     : type.isHandle() ? expr_.pointer(jump.value, kVoid, false)
                                       : expr_.implicit(frame_.build.convert(jump.value, type));
  if (frame_.onDevice) return out().line("return", givesValue ? " " : "", value, ';');
  if (givesValue) out().line('*', result_, " = ", value, ';');
  checkCalls();
  region_.exitUsed |= !region_.exit.empty();
  out().line(region_.exit.empty() ? "return 0" : concat("goto ", region_.exit), ';');
}

}  // namespace tirflat::codegen
