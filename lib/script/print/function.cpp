// The module's header, and a function's decorator, signature and opening lines.

#include <algorithm>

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

/// `n = TypeVar("n")`
bool declaresTypeVariable(const std::vector<Value>& definitions) {
  return definitions.back().is(Kind::Type) && definitions.back().type->dtype == kInt64;
}

/// Decides, parameter by parameter, whether a buffer can stand in the signature, which keeps the parameter's name.
/// The others are matched in the body, after their sizes are declared.
class Signature {
 public:
  explicit Signature(Printer& p) : p_(p) {
    for (const Var* symbol : p.function.symbols) isSymbol_[symbol] = true;
  }

  void print() {
    p_.startLine();
    p_.out("def ", p_.function.name, '(');
    // A quoted size may name a later scalar.
    for (const Param& param : p_.function.params) {
      if (isBufferItself(param)) p_.names.defineOwner(param.buffer);
      if (!isBufferItself(param)) p_.names.define(param.var);
    }
    p_.commaSeparated(p_.function.params, [&](const Param& param) { printParameter(param); });
    p_.out(')');
    if (!p_.function.returnType.isVoid()) p_.out(" -> T.", concat(p_.function.returnType));
    p_.out(":\n");
  }

  /// The symbols that a quoted size introduced, which the body declares again.
  VarList quoted;
  std::vector<Param> matched;

 private:
  static bool isBufferItself(const Param& param) { return param.buffer && param.buffer->name == param.var->name; }

  bool isTypeVariable(const Var* var) const {
    const auto global = p_.environment.globals.find(var->name);
    return var->type == kInt64 && global != p_.environment.globals.end() && declaresTypeVariable(global->second);
  }

  bool canStand(const Buffer& buffer) const {
    const bool hasVariables = p_.dialect == Dialect::Tirx;
    const auto isUnwritable = [&](Expr e) {
      if (const Var* var = e->as<Var>())
        return !hasVariables || var->isSize || (isSymbol_.get(var) && var->type != kInt32 && !isTypeVariable(var));
      return e->kind != ExprKind::IntImm && (e->kind != ExprKind::Binary || !hasVariables);
    };
    bool stands = true;
    forEachExpr(buffer, [&](Expr e) { stands = stands && !findExpr(e, isUnwritable); });
    forEachExpr(Buffer{.elemOffset = buffer.elemOffset, .layout = buffer.layout},
                [&](Expr e) { stands &= e->kind == ExprKind::IntImm; });
    return stands;
  }

  void printParameter(const Param& param) {
    if (isBufferItself(param) && canStand(*param.buffer)) return printBuffer(*param.buffer);
    if (isBufferItself(param)) p_.names.define(param.var, p_.build.text(param.var->name, "_handle"));
    if (param.buffer) matched.push_back(param);
    p_.out(p_.names.of(param.var).name, ": ");
    printType(p_, param.var);
  }

  void printBuffer(const Buffer& buffer) {
    forEachExpr(buffer, [&](Expr size) {
      walk(size, [&](Expr e) {
        const Var* var = e->as<Var>();
        if (!var || !p_.names.of(var).name.empty()) return;
        const bool keepsName = p_.names.define(var) == var->name;
        if (!keepsName || !isTypeVariable(var)) quoted.push_back(var);
        p_.isTypeVariable[var] = keepsName && isTypeVariable(var);
      });
    });
    p_.out(&buffer, ": T.Buffer(", BufferDescription{buffer, {.alwaysDType = true, .quotesSizes = true}}, ')');
  }

  Printer& p_;
  VarMap<bool> isSymbol_;
};

bool isConstant(const Datum* datum) {
  bool constant = !datum->buffer && (!datum->expr || datum->expr->kind <= ExprKind::StringImm);
  for (const Datum* item : datum->items) constant = constant && isConstant(item);
  for (const Annotation& entry : datum->entries) constant = constant && isConstant(entry.value);
  return constant;
}

void printAttributes(Printer& p) {
  if (!p.function.attributes.empty()) p.statement("T.func_attr(", p.function.attributes, ')');
}

void printSymbols(Printer& p, Vars quoted) {
  for (const Var* symbol : quoted) p.statement(FreeVariable{symbol, p.names.of(symbol).name});
  if (p.function.symbols.empty()) return;
  // One that nothing uses would not be a symbol when it is read again.
  VarMap<bool> used;
  forEachUsed(
      p.function, p.function.symbols, [&](const Var* var, SourceLoc) { used[var] = true; },
      /*withAllocationConditions=*/p.isClassic());
  for (const Var* symbol : p.function.symbols) {
    if (used.get(symbol) && p.names.of(symbol).name.empty()) p.statement(FreeVariable{symbol, p.names.define(symbol)});
  }
}

/// A geometry may read another parameter, which is then matched first.
void printMatches(Printer& p, std::span<const Param> params) {
  if (params.empty()) return;
  BufferMap<const Param*> waiting;
  for (const Param& param : params) waiting[param.buffer] = &param;
  const auto match = [&](const auto& self, const Buffer* buffer) -> void {
    const Param* param = std::exchange(waiting[buffer], nullptr);
    if (!param) return;
    forEachExpr(*buffer, [&](Expr size) {
      if (size->effect == Effect::Pure) return;
      walk(size, [&](Expr e) {
        if (const auto* load = e->as<Load>()) self(self, load->buffer);
      });
    });
    if (p.names.of(buffer).empty()) p.names.defineOwner(buffer);
    p.statement(buffer, " = T.match_buffer(", p.names.of(param->var).name, ", ", BufferDescription{*buffer}, ')');
  };
  for (const Param& param : params) match(match, param.buffer);
}

/// In the order of the text.
std::vector<Value> typeVariables(const ModuleEnvironment& environment, Builder& build) {
  std::vector<Value> names;
  for (const auto& [name, definitions] : environment.globals) {
    if (declaresTypeVariable(definitions)) names.push_back(Value::of(build.string(name), definitions.back().loc));
  }
  std::sort(names.begin(), names.end(), [](const Value& a, const Value& b) { return a.loc.offset < b.loc.offset; });
  return names;
}

}  // namespace
}  // namespace script

void printFunction(std::string& out, const Function& function, const ModuleOutline& module, Dialect dialect,
                   bool marksOrigins) {
  using namespace script;
  Printer p(out, function, *module.environment, module.dialect, dialect);
  p.indent = p.environment.className.empty() ? 0 : 1;
  p.marksOrigins = marksOrigins;
  p.origin = function.loc;
  p.hasBlocks = findStmt<Block>(function.body) != nullptr;
  printDecorator(p);
  Signature signature(p);
  signature.print();
  ++p.indent;
  const Datum attributes{.entries = function.attributes};
  const bool attributesFirst = isConstant(&attributes);
  if (attributesFirst) printAttributes(p);
  printSymbols(p, signature.quoted);
  printMatches(p, signature.matched);
  if (!attributesFirst) printAttributes(p);
  printFunctionBody(p, function.body);
}

void printModuleHeader(std::string& out, const ModuleOutline& module, Dialect dialect) {
  const ModuleEnvironment& environment = *module.environment;
  script::Printer p(out, environment.owner, environment, module.dialect, dialect);
  std::vector<script::Value> sizes;
  if (dialect == Dialect::Tirx) sizes = script::typeVariables(environment, p.build);
  if (!sizes.empty()) p.out("# from typing import TypeVar\n");
  if (!environment.className.empty()) p.out("# from tvm.script import ir as I\n");
  p.isClassic() ? p.out("# from tvm.script import tir as T\n") : p.out("# from tvm.script import tirx as T\n");
  if (dialect == Dialect::Tirx) p.out("# from tvm.tirx.layout import Axis\n");
  p.out('\n');
  for (const script::Value& size : sizes) {
    const std::string_view name = size.expr->cast<StringImm>().value;
    p.out(name, " = TypeVar(\"", name, "\")\n");
  }
  if (!environment.metadata.empty()) p.out(environment.metadata, '\n');
  if (environment.className.empty()) return;
  p.out("@I.ir_module\nclass ", environment.className, ":\n");
  p.indent = 1;
  for (const Datum* call : environment.moduleCalls) p.statement(call);
  if (module.functions.empty()) p.out("    pass\n");
}

}  // namespace tirflat
