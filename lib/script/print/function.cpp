// The module's header, and a function's decorator, signature and opening lines.

#include "script/print/printer.h"
#include "tirflat/ir/walk.h"

namespace tirflat {
namespace script {
namespace {

void printDecorator(Printer& p) {
  const Function& function = p.function;
  Annotations keywords;
  if (p.dialect == Dialect::Tirx) {
    keywords = function.decorations;
    // Without `s_tir` there can be no blocks, and every buffer has a layout.
    if (p.hasBlocks || !p.wasReadAs(Dialect::Tirx)) {
      keywords = p.build.annotate(keywords, "s_tir", p.build.datum(p.build.boolean(true)));
    }
    p.hasDefaultLayouts = !hasFlag(keywords, "s_tir");
  }
  p.startLine();
  p.out("@T.prim_func");
  if (function.isPrivate || !keywords.empty()) {
    function.isPrivate ? p.out("(private=True") : p.out('(');
    printKeywords(p, keywords, !function.isPrivate);
    p.out(')');
  }
  p.out('\n');
}

bool sharesName(const Param& param) { return param.buffer && param.buffer->name == param.var->name; }

/// Other buffers are matched in the body, after their sizes are declared.
bool standsInSignature(const Param& param) {
  if (!sharesName(param)) return false;
  bool isConstant = true;
  forEachExpr(*param.buffer, [&](Expr e) { isConstant &= e->kind == ExprKind::IntImm; });
  return isConstant;
}

void printParameter(Printer& p, const Param& param) {
  if (sharesName(param)) {
    p.names.alias(param.var, p.names.defineOwner(param.buffer));
  } else {
    p.names.define(param.var);
  }
  p.out(p.names.of(param.var).name, ": ");
  if (!standsInSignature(param)) return printType(p, param.var);
  p.out("T.Buffer(");
  printBufferArguments(p, *param.buffer, {.alwaysDType = true});
  p.out(')');
}

void printSignature(Printer& p) {
  p.startLine();
  p.out("def ", p.function.name, '(');
  p.commaSeparated(p.function.params, [&](const Param& param) { printParameter(p, param); });
  p.out(')');
  if (!p.function.returnType.isVoid()) p.out(" -> T.", concat(p.function.returnType));
  p.out(":\n");
}

bool isConstant(const Datum* datum) {
  bool constant = !datum->buffer && (!datum->expr || datum->expr->kind <= ExprKind::StringImm);
  for (const Datum* item : datum->items) constant = constant && isConstant(item);
  for (const Annotation& entry : datum->entries) constant = constant && isConstant(entry.value);
  return constant;
}

void printAttributes(Printer& p) {
  if (p.function.attributes.empty()) return;
  p.startStatement();
  p.out("T.func_attr(");
  printDict(p, p.function.attributes);
  p.out(")\n");
}

/// One that nothing uses would not be a symbol when it is read again.
void printSymbols(Printer& p) {
  if (p.function.symbols.empty()) return;
  VarMap<bool> used;
  forEachUsed(p.function, p.function.symbols, [&](const Var* var, SourceLoc) { used[var] = true; });
  for (const Var* symbol : p.function.symbols) {
    if (!used.get(symbol)) continue;
    p.startStatement();
    printFreeVariable(p, symbol, p.names.define(symbol));
    p.out('\n');
  }
}

void printMatchedParameters(Printer& p) {
  for (const Param& param : p.function.params) {
    if (!param.buffer || standsInSignature(param)) continue;
    if (!sharesName(param)) p.names.defineOwner(param.buffer);
    p.startStatement();
    p.out(p.names.of(param.buffer), " = T.match_buffer(", p.names.of(param.var).name, ", ");
    printBufferArguments(p, *param.buffer, {});
    p.out(")\n");
  }
}

}  // namespace
}  // namespace script

void printFunction(std::string& out, const Function& function, const ModuleOutline& module, Dialect dialect) {
  using namespace script;
  Printer p(out, function, *module.environment, module.dialect, dialect);
  p.indent = p.environment.className.empty() ? 0 : 1;
  p.hasBlocks = findStmt(function.body, [](Stmt s) { return s->kind == StmtKind::Block; }) != nullptr;
  printDecorator(p);
  printSignature(p);
  ++p.indent;
  const Datum attributes{.entries = function.attributes};
  const bool attributesFirst = isConstant(&attributes);
  if (attributesFirst) printAttributes(p);
  printSymbols(p);
  printMatchedParameters(p);
  if (!attributesFirst) printAttributes(p);
  printFunctionBody(p, function.body);
}

void printModuleHeader(std::string& out, const ModuleOutline& module, Dialect dialect) {
  const ModuleEnvironment& environment = *module.environment;
  script::Printer p(out, environment.owner, environment, module.dialect, dialect);
  if (!environment.className.empty()) p.out("# from tvm.script import ir as I\n");
  p.isClassic() ? p.out("# from tvm.script import tir as T\n") : p.out("# from tvm.script import tirx as T\n");
  if (dialect == Dialect::Tirx) p.out("# from tvm.tirx.layout import Axis\n");
  p.out('\n');
  if (!environment.metadata.empty()) p.out(environment.metadata, '\n');
  if (environment.className.empty()) return;
  p.out("@I.ir_module\nclass ", environment.className, ":\n");
  p.indent = 1;
  for (const Datum* call : environment.moduleCalls) {
    p.startStatement();
    print(p, call);
    p.out('\n');
  }
  if (module.functions.empty()) p.out("    pass\n");
}

}  // namespace tirflat
