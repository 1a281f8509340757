#include "script/read/reader.h"

#include <algorithm>

#include "script/read/listener.h"
#include "tirflat/ir/keys.h"
#include "tirflat/support/limits.h"

namespace tirflat::script {
namespace {

/// The names that mean something in a file with no imports.
Value predefined(Reader& r, std::string_view name) {
  if (name == "T" || name == "tir" || name == "tirx" || name == "ty") return Value::of(Namespace::Tir);
  if (name == "range") return {.kind = Kind::Builtin, .symbol = r.symbols.intern("serial")};
  if (name == "min" || name == "max" || name == "abs") return {.kind = Kind::Builtin, .symbol = r.symbols.intern(name)};
  if (name == "I") return Value::of(Namespace::Ir);
  if (name == "tvm") return Value::of(Namespace::Tvm);
  if (name == "Axis") return Value::of(Namespace::LayoutAxes);
  if (name == "Tx") return Value::of(Namespace::TilePrimitives);
  if (name == "metadata") return Value::of(Namespace::Metadata);
  if (name == r.environment.className) return Value::of(Namespace::Module);
  if (r.environment.returnTypes.contains(name)) return {.kind = Kind::Function, .symbol = r.symbols.intern(name)};
  return {};
}

/// A function owns all its nodes, so it gets a copy of a constant.
Value copyConstant(Reader& r, Value constant) {
  if (constant.is(Kind::String)) return r.string(r.build.arena().copy(toString(constant)), constant.loc);
  if (constant.is(Kind::Builtin)) constant.symbol = r.symbols.intern(r.build.arena().copy(constant.symbol->text));
  if (const auto* literal = constant.as<IntImm>()) constant.expr = r.build.integer(literal->value, literal->type);
  if (const auto* literal = constant.as<FloatImm>()) constant.expr = r.build.real(literal->value, literal->type);
  if (!constant.is(Kind::List) && !constant.is(Kind::Dict)) return constant;
  ValueList items;
  for (const Value& item : *constant.items) items.push_back(copyConstant(r, item));
  return r.list(items, constant.loc, constant.kind);
}

bool isInComprehension(Lexer lex) {
  while (!lex.at(Tok::End) && !lex.at(Tok::Newline) && !lex.at(Tok::For)) lex.advance();
  return lex.at(Tok::For);
}

[[noreturn]] void reportUndefined(Reader& r, const Symbol& symbol, SourceLoc loc) {
  if (symbol.lastDefinition.known()) {
    Diagnostic error{Severity::Error, loc, concat("'", symbol.text, "' is used after the end of its scope")};
    throw InputError(error.note(symbol.lastDefinition, "it was defined here"));
  }
  if (isInComprehension(r.lex)) fail(loc, "a comprehension would have to be executed; ", kPrintFromTvm);
  std::vector<std::string_view> names;
  r.symbols.forEach([&](const Symbol& other) {
    if (other.binding) names.push_back(other.text);
  });
  const std::string suggestion = didYouMean(symbol.text, names);
  if (suggestion.empty() && (r.lex.at(Tok::LeftParen) || r.lex.at(Tok::Dot))) {
    fail(loc, "'", symbol.text, "' is Python that would have to be executed; ", kPrintFromTvm);
  }
  fail(loc, "'", symbol.text, "' is not defined",
       suggestion.empty()
           ? "; if it comes from the Python around the function, give it a literal at the top of the file, "
             "or print the function from TVM first"
           : suggestion);
}

}  // namespace

Value globalNamed(Reader& r, Symbol* symbol, SourceLoc use) {
  const auto found = r.environment.globals.find(symbol->text);
  if (found == r.environment.globals.end()) return predefined(r, symbol->text);
  const std::vector<Value>& definitions = found->second;
  const auto later = std::partition_point(definitions.begin(), definitions.end(),
                                          [&](const Value& value) { return value.loc.offset < use.offset; });
  if (later == definitions.begin()) return predefined(r, symbol->text);
  const Value value = later[-1];
  r.build.loc = use;
  if (!value.is(Kind::Type) || !value.type->declares) return copyConstant(r, value);
  return Value::of(r.declareFree(symbol->text, {value.type->dtype}, use, true), use);
}

Reader::Reader(const ModuleOutline& module, const ModuleEnvironment& environment, Function& function, Arena& scratch,
               Diagnostics& diagnostics)
    : module(module),
      environment(environment),
      function(function),
      diagnostics(diagnostics),
      build(function),
      scratch(scratch),
      symbols(scratch),
      lex(*module.source, symbols, *function.arena) {
  constexpr size_t kUsualSize = 32;
  shadowed_.reserve(kUsualSize);
  bodies_.reserve(kUsualSize);
  statements_.reserve(kUsualSize);
}

Reader::Mark Reader::openScope(SourceLoc loc) {
  if (++depth_ > kMaxStatementDepth) fail(loc, "statements are nested more than ", kMaxStatementDepth, " deep");
  return mark();
}

void Reader::closeScope(Mark mark) {
  --depth_;
  for (; bodies_.size() > mark.bodies; bodies_.pop_back()) {
    const OpenBody& open = bodies_.back();
    *open.body = takeStatements(open.firstStatement);
    if (!open.owner) continue;
    if (open.owner->kind == StmtKind::Block) closeBlock(*this);
    if (open.owner == threadLaunch) threadLaunch = nullptr;
    emit(open.owner);
  }
  for (; shadowed_.size() > mark.bindings; shadowed_.pop_back()) {
    const Shadowed& old = shadowed_.back();
    old.symbol->binding = old.binding;
    old.symbol->bindingDepth = old.depth;
  }
  for (; hints_.size() > mark.hints; hints_.pop_back()) {
    const RealizeHint& hint = hints_.back();
    lastHint_[hint.buffer] = hint.previous;
    if (hint.used) continue;
    diagnostics.warning(hint.alignment.loc, hint.scope ? keys::kRealizeScope : keys::kDimAlign,
                        " has no effect, since no T.realize under it allocates '", hint.buffer->name, "'");
  }
}

void Reader::bind(Symbol* symbol, Value value) {
  shadowed_.push_back({symbol, symbol->binding, symbol->bindingDepth});
  symbol->binding = value;
  symbol->bindingDepth = depth_;
  symbol->lastDefinition = value.loc;
  if (listener) listener->noteBinding(symbol, shadowed_.back().binding);
}

Value Reader::lookUpGlobal(Symbol* symbol, SourceLoc loc) {
  Value value = newSizes == NewSizes::Any && !environment.globals.contains(symbol->text) && !lex.at(Tok::Dot)
                    ? Value{}
                    : globalNamed(*this, symbol, loc);
  if (value.is(Kind::Absent)) {
    const Var* size = introduceSize(*this, symbol, loc);
    if (!size) reportUndefined(*this, *symbol, loc);
    value = Value::of(size, loc);
  }
  // No scope undoes this, so the name keeps one meaning in the whole function.
  symbol->binding = value;
  return value;
}

const Var* Reader::makeVar(std::string_view name, const TypeSpec& type, SourceLoc loc) {
  if (type.dtype.isVoid()) fail(loc, "'", name, "' cannot be void");
  build.loc = loc;
  return type.dtype.isHandle() ? build.pointer(name, type.pointee, type.scope)
                               : build.var(name, type.dtype, type.isSize);
}

const Var* Reader::declareFree(std::string_view name, const TypeSpec& type, SourceLoc loc, bool implied) {
  const Var* var = makeVar(name, type, loc);
  vars[var] = {.state = VarInfo::State::Free, .implied = implied};
  freeVars.push_back(var);
  return var;
}

const Var* Reader::defineCopy(const Var* declared, DType type) {
  const Var* copy = type == declared->type ? build.renew(declared) : build.var(declared->name, type);
  if (vars.get(declared).awaitsValue()) vars[declared].state = VarInfo::State::Copied;
  Symbol* symbol = symbols.intern(declared->name);
  if (symbol->binding.as<Var>() == declared) bind(symbol, Value::of(copy, build.loc));
  return copy;
}

const Var* Reader::current(const Var* var) {
  const VarInfo::State state = vars.get(var).state;
  if (state != VarInfo::State::Copied && state != VarInfo::State::Unbound) return var;
  const Value meaning = symbols.intern(var->name)->binding;
  if (meaning.is(Kind::Buffer) && state == VarInfo::State::Unbound) return meaning.buffer->data;
  while (state == VarInfo::State::Unbound && vars.get(var).storage) var = vars.get(var).storage;
  return meaning.as<Var>() && state == VarInfo::State::Copied ? meaning.as<Var>() : var;
}

Body Reader::takeStatements(size_t first) {
  const Body body = build.arena().copy(Body(statements_).subspan(first));
  statements_.resize(first);
  return body;
}

void Reader::openBody(StmtNode* owner, Body& body, SourceLoc loc) {
  // The root block, which may be added later, counts too.
  if (bodies_.size() + 1 >= kMaxStatementDepth)
    fail(loc, "statements are nested more than ", kMaxStatementDepth, " deep");
  bodies_.push_back({owner, &body, statements_.size()});
}

void Reader::addHint(RealizeHint hint) {
  hint.previous = lastHint_.get(hint.buffer);
  hints_.push_back(hint);
  lastHint_[hint.buffer] = hints_.size();
}

void Reader::applyHints(const Buffer* unbound, Realize& realize) {
  SmallVector<DimAlign> alignments;
  for (size_t next = lastHint_.get(unbound); next != 0; next = hints_[next - 1].previous) {
    RealizeHint& hint = hints_[next - 1];
    hint.used = true;
    if (!hint.scope) alignments.push_back(hint.alignment);
    if (hint.scope && realize.scope.empty()) realize.scope = *hint.scope;
  }
  std::reverse(alignments.begin(), alignments.end());
  realize.alignments = build.list(alignments);
}

}  // namespace tirflat::script
