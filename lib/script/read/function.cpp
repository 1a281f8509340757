// One function: its decorator, signature and body, and what is known only once all of it is read.

#include <algorithm>

#include "script/read/listener.h"
#include "script/read/primfn.h"
#include "script/syntax.h"

namespace tirflat {
namespace script {
namespace {

using State = VarInfo::State;

/// The integer type of `T.int64`, with the lexer at `T`. Void for anything else.
DType acceptIntegerType(Lexer& lex) {
  if (!lex.accept(Tok::Name) || !lex.accept(Tok::Dot) || !lex.at(Tok::Name)) return kVoid;
  const DType type = lex.expectName()->builtin().type;
  return type.isInteger() ? type : kVoid;
}

/// Finds each `n: T.int64` of the signature and each `m, n = T.int64(), T.int64()` of the body, ahead of the reader.
void gatherDeclaredTypes(Reader& r) {
  auto& types = r.declaredTypes.emplace();
  Lexer lex = *r.signature;
  std::vector<const Symbol*> names;
  for (bool inSignature = true; !lex.at(Tok::End);) {
    inSignature = inSignature && !lex.at(Tok::Newline);
    names.clear();
    while (lex.at(Tok::Name)) {
      names.push_back(lex.expectName());
      if (!lex.accept(Tok::Comma)) break;
    }
    if (names.empty()) {
      lex.advance();
    } else if (inSignature && lex.accept(Tok::Colon)) {
      if (const DType type = acceptIntegerType(lex); !type.isVoid()) types.emplace(names.back(), type);
    } else if (!inSignature && lex.accept(Tok::Assign)) {
      for (const Symbol* name : names) {
        const DType type = acceptIntegerType(lex);
        if (type.isVoid() || !lex.accept(Tok::LeftParen) || !lex.accept(Tok::RightParen)) break;
        types.emplace(name, type);
        lex.accept(Tok::Comma);
      }
    }
  }
}

/// `def f[n, m: int]`
void parseTypeParameters(Reader& r) {
  if (!r.lex.accept(Tok::LeftBracket)) return;
  while (r.lex.at(Tok::Name)) {
    const SourceLoc loc = r.lex.loc();
    Symbol* name = r.lex.expectName();
    r.bind({name, loc}, r.declareFree(name->text, {kInt64}, loc, true));
    if (r.lex.accept(Tok::Colon)) r.lex.expectName();
    if (!r.lex.accept(Tok::Comma)) break;
  }
  r.lex.expect(Tok::RightBracket, "',' or ']'");
}

const Var* scalarParameter(Reader& r, AssignedName assigned, Value annotation) {
  if (!annotation.is(Kind::Type) && !annotation.is(Kind::Builtin)) {
    expected("T.Buffer(...), T.handle or a type such as T.int32", annotation);
  }
  const TypeSpec type = annotation.is(Kind::Type) ? *annotation.type : TypeSpec{toDType(annotation)};
  // An earlier parameter's shape may have named it.
  const Var* var = assigned.symbol->binding.as<Var>();
  if (!var || !r.vars.get(var).implied || var->type != type.dtype)
    var = r.makeVar(assigned.symbol->text, type, assigned.loc);
  r.vars[var] = {.parameter = static_cast<uint32_t>(r.params.size() + 1)};
  r.bind(assigned, var);
  return var;
}

void addRootBlock(Reader& r) {
  const OpenBlock& root = r.blocks.back();
  if (root.buffers.empty() && !(r.sawBlock && needsRootBlock(r.function.body))) return;
  Block block;
  block.name = kRootBlock;
  block.buffers = r.build.list(root.buffers);
  block.body = r.function.body;
  r.function.body = r.build.list<Stmt>({r.at(r.function.loc).stmt(block)});
}

/// The free variables that the computation uses are the caller's to give.
void findSymbols(Reader& r) {
  std::erase_if(r.freeVars, [&](const Var* var) {
    const VarInfo& info = r.vars.get(var);
    return info.state == State::Defined || info.state == State::LetBound;
  });
  if (r.freeVars.empty()) return;
  VarList used;
  forEachUsed(r.function, r.freeVars, [&](const Var* var, SourceLoc use) {
    const VarInfo& info = r.vars.get(var);
    if (info.threadTag) fail(use, "the thread '", var->name, "' is used outside its T.launch_thread");
    if (info.state == State::Copied)
      fail(use, "'", var->name, "' is used outside the statement that gives it its value");
    used.push_back(var);
  });
  std::sort(used.begin(), used.end(), [](const Var* a, const Var* b) { return a->id < b->id; });
  r.function.symbols = r.build.list(used);
}

void parseScript(Reader& r, const FunctionOutline& outline) {
  r.lex.seek(outline.begin, outline.end);
  if (r.listener) return parseFunctionLeniently(r);
  parseDecorators(r);
  parseSignature(r);
  r.blocks.back().firstVar = r.function.varCount;
  parseSuite(r);
  if (!r.lex.at(Tok::End)) r.lex.unexpected("the end of the function");
}

}  // namespace

void parseDecorators(Reader& r) {
  SmallVector<Keyword> kept;
  while (r.lex.accept(Tok::At)) {
    const SourceLoc loc = r.lex.loc();
    while (r.lex.accept(Tok::Name) && r.lex.accept(Tok::Dot)) continue;
    if (r.lex.at(Tok::LeftParen)) {
      const ArgumentList arguments(r, "prim_func", loc);
      if (!arguments.positional.empty()) fail(arguments.positional[0].loc, "T.prim_func takes its arguments by name");
      for (const Keyword& keyword : arguments.keywords) {
        if (keyword.name == "private") r.function.isPrivate = toBool(keyword.value);
        if (keyword.name != "private" && keyword.name != "check_well_formed") kept.push_back(keyword);
      }
    }
    endStatement(r);
  }
  r.function.decorations = toAnnotations(r, kept);
}

void parseParameter(Reader& r) {
  const SourceLoc loc = r.lex.loc();
  const AssignedName assigned{r.lex.expectName(), loc};
  if (assigned.symbol->bindingDepth > 0 &&
      !(assigned.symbol->binding.as<Var>() && r.vars.get(toVar(assigned.symbol->binding)).implied)) {
    fail(loc, "there are two parameters named '", assigned.symbol->text, "'");
  }
  if (!r.lex.accept(Tok::Colon)) {
    fail(loc, "the parameter '", assigned.symbol->text,
         "' needs a type, such as T.Buffer((16,), \"float32\") or T.int32");
  }
  const Value annotation = parseExpression(r);
  Param param;
  if (annotation.is(Kind::StatementCall) && annotation.call->kind == BuiltinKind::Buffer) {
    param.var = r.makeVar(assigned.symbol->text, {kHandle}, loc);
    defineParameterBuffer(r, *annotation.call, assigned, param);
  } else {
    param.var = scalarParameter(r, assigned, annotation);
  }
  r.params.push_back(param);
}

void parseSignature(Reader& r) {
  r.lex.expect(Tok::Def, "'def'");
  r.function.loc = r.lex.loc();
  r.function.name = r.lex.expectName()->text;
  parseTypeParameters(r);
  r.signature = r.lex;
  r.lex.expect(Tok::LeftParen, "'('");
  r.newSizes = Reader::NewSizes::DeclaredLater;
  while (!r.lex.at(Tok::RightParen)) {
    parseParameter(r);
    if (!r.lex.accept(Tok::Comma)) break;
  }
  r.newSizes = Reader::NewSizes::None;
  r.lex.expect(Tok::RightParen, "',' or ')'");
  if (!r.lex.accept(Tok::Arrow)) return;
  if (const Value type = parseExpression(r)) r.function.returnType = toDType(type);
}

void readFunction(Reader& r, const FunctionOutline& outline) {
  const Reader::Mark scope = r.openScope(outline.begin);
  r.blocks.emplace_back();
  r.environment.isPrimfn ? parsePrimfn(r, outline) : parseScript(r, outline);
  r.closeScope(scope);
  r.function.params = r.build.list(r.params);
  r.function.attributes = withoutRepeats(r, r.attributes);
  r.function.body = r.takeStatements(0);
  spellOutAsyncScopes(r);
  bindTensorMaps(r);
  addRootBlock(r);
  findSymbols(r);
}

const Var* introduceSize(Reader& r, Symbol* symbol, SourceLoc loc) {
  if (r.newSizes == Reader::NewSizes::None || !r.signature) return nullptr;
  if (!r.declaredTypes) gatherDeclaredTypes(r);
  const auto declared = r.declaredTypes->find(symbol);
  if (declared != r.declaredTypes->end()) return r.declareFree(symbol->text, {declared->second}, loc, true);
  return r.newSizes == Reader::NewSizes::Any ? r.declareFree(symbol->text, {kInt32}, loc, true) : nullptr;
}

}  // namespace script

Function parseFunction(const ModuleOutline& module, size_t index, Diagnostics& diagnostics, Function* host) {
  const FunctionOutline& outline = module.functions[index];
  Function function =
      host ? Function{.arena = host->arena, .varCount = host->varCount, .bufferCount = host->bufferCount} : Function();
  Arena scratch;
  script::Reader r(module, *module.environment, function, scratch, diagnostics);
  try {
    script::readFunction(r, outline);
  } catch (InputError& error) {
    script::explainUnreadable(*module.source, error.diagnostic);
    throw;
  }
  if (host) host->varCount = function.varCount, host->bufferCount = function.bufferCount;
  return function;
}

}  // namespace tirflat
