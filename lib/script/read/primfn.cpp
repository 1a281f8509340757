// The functions and statements of the `primfn` text.

#include "script/read/primfn.h"

#include <functional>

#include "tirflat/ir/keys.h"

namespace tirflat::script {
namespace {

/// The text does not say which threads a `"thread_binding"` loop runs over.
constexpr std::string_view kLostThread = "unknown";

/// Passes `@name = `, if it is there, and tells whether a function starts.
bool atFunction(PrimfnScanner& scan, std::string_view& name) {
  if (scan.accept("@")) {
    name = scan.take(scan.peekWord().size());
    scan.accept("=");
  }
  return scan.at("primfn(");
}

/// Calls `visit` at the first token of each line, while that gives true.
void forEachLine(PrimfnScanner scan, FunctionRef<bool(PrimfnScanner)> visit) {
  for (; !scan.atEnd() && visit(scan); scan.skipLines()) scan.take(std::strcspn(scan.here(), "\n"));
}

std::string_view nameOf(std::string_view given, std::string_view text, Builder& build) {
  constexpr std::string_view kSymbol = "\"global_symbol\": \"";
  if (const size_t place = text.find(kSymbol); given.empty() && place != text.npos) {
    given = text.substr(place + kSymbol.size());
    given = given.substr(0, given.find_first_of("\"\n"));
  }
  std::string name(given.empty() ? "main" : given);
  std::ranges::replace_if(name, std::not_fn(&isNameCharacter), '_');
  return build.text(name[0] <= '9' || keywordNamed(name) != Tok::Name ? "_" : "", name);
}

class PrimfnReader : PrimfnValues {
 public:
  using PrimfnValues::PrimfnValues;

  void read(const FunctionOutline& outline) {
    r.function.loc = scan.loc();
    r.function.name = r.build.arena().copy(outline.name);
    signature();
    braces();
    scan.skipLines();
    if (scan.loc().offset < outline.end.offset) scan.unexpected("the end of the function, or the next primfn");
  }

 private:
  void signature() {
    std::string_view ignored;
    atFunction(scan, ignored);
    scan.expect("primfn(");
    each(")", [&] {
      const Value given = variable();
      const Var* var = toVar(given);
      if (r.vars.get(var).parameter) fail(given.loc, "there are two parameters named '", var->name, "'");
      r.params.push_back({var});
      r.vars[var] = {.parameter = static_cast<uint32_t>(r.params.size())};
    });
    scan.expect("->");
    r.function.returnType = type().dtype;
    for (scan.skipLines(); !scan.at("{"); scan.skipLines()) header();
    for (const MappedBuffer& buffer : mapped_) defineParameter(buffer);
  }

  struct MappedBuffer {
    Value handle;
    AssignedName name;
    /// In TVM 0.9 and 0.10, what the caller sees. The buffer of that name is then a flat view of it.
    std::optional<Arguments> unflattened;
  };

  void header() {
    const SourceLoc loc = scan.loc();
    const std::string_view section = scan.word();
    scan.expect("=");
    if (section == "attr") return evaluate(r, call("func_attr", {dictionary()}, loc));
    if (section != "buffers" && section != "buffer_map" && section != "preflattened_buffer_map")
      fail(loc, "expected attr, buffers, buffer_map or '{'");
    scan.expect("{");
    each("}", [&] {
      const AssignedName key = name();
      scan.expect(":");
      if (section == "buffers") return void(described_[key.symbol] = bufferArguments(key.loc));
      const Value handle = Value::of(declared.contains(key.symbol) ? declared[key.symbol] : nullptr, key.loc);
      if (!handle.expr) fail(key.loc, "there is no parameter '", key.symbol->text, "'");
      const AssignedName buffer = name();
      const std::optional<Arguments> given =
          scan.accept(":") ? std::optional(bufferArguments(buffer.loc)) : std::nullopt;
      if (section == "buffer_map") {
        if (given) described_[buffer.symbol] = *given;
        return mapped_.push_back({handle, buffer});
      }
      for (MappedBuffer& mapped : mapped_) {
        if (mapped.handle.expr == handle.expr) mapped.unflattened = given;
      }
    });
  }

  void defineParameter(const MappedBuffer& buffer) {
    const auto described = described_.find(buffer.name.symbol);
    if (described == described_.end())
      fail(buffer.name.loc, "'", buffer.name.symbol->text, "' is not among the buffers");
    Arguments arguments = buffer.unflattened.value_or(described->second);
    arguments.positional = {&buffer.handle, 1};
    defineBuffer(r, {BuiltinKind::MatchBuffer, arguments}, buffer.name);
    // With the buffer's name for its handle, the parameter prints as `A: T.Buffer(...)`.
    Param& param = r.params[r.vars.get(toVar(buffer.handle)).parameter - 1];
    Symbol* handle = r.symbols.intern(param.var->name);
    param.var = r.makeVar(param.buffer->name, {kHandle}, param.var->loc);
    handle->binding = Value::of(param.var, param.var->loc);
    if (!buffer.unflattened) return;
    const Value view = defineView(buffer.name, described->second);
    useUnbound(r, view.buffer, view.loc);
  }

  void braces() {
    scan.expect("{");
    for (scan.skipLines(); !scan.accept("}"); scan.skipLines()) statement();
  }

  void scoped(SourceLoc loc, FunctionRef<void()> work) {
    const Reader::Mark scope = r.openScope(loc);
    work();
    r.closeScope(scope);
  }

  void body(Body& statements, SourceLoc loc) {
    scoped(loc, [&] {
      r.openBody(nullptr, statements, loc);
      braces();
    });
  }

  /// The body of `attr` and `allocate`: braces, or after `;` the one statement that follows.
  void rest() {
    if (!scan.accept(";")) return braces();
    scan.skipLines();
    statement();
  }

  void statement() {
    // The body of each is the next statement. A scope of their own would add nothing, since no name is used twice.
    while (let() || assertion()) scan.skipLines();
    const SourceLoc loc = scan.loc();
    if (scan.atEnd()) scan.unexpected("'}'");
    if (scan.at("{")) return scoped(loc, [&] { braces(); });
    if (scan.accept("attr [")) return scoped(loc, [&] { attribute(loc); });
    if (scan.accept("allocate(")) return scoped(loc, [&] { allocation(loc); });
    if (scan.accept("realize(")) return scoped(loc, [&] { realization(loc); });
    if (scan.accept("for (")) return scoped(loc, [&] { loop(loc); });
    if (scan.accept("if ")) return branch(loc);
    if (scan.accept("while ")) {
      While node;
      node.condition = toCondition(r, firstOnLine());
      body(node.body, loc);
      return r.emit(r.at(loc).stmt(node));
    }
    if (scan.at("block(")) fail(loc, "the primfn text loses the ends and buffers of blocks; print with .script()");
    if (scan.at("constant(")) fail(loc, "the primfn text loses the data of a constant; print with .script()");
    if (PrimfnScanner ahead = scan; !ahead.take(ahead.peekWord().size()).empty() && ahead.at("= decl_buffer("))
      return scoped(loc, [&] { declaration(loc); });
    scan.accept("prefetch(") ? prefetch(loc) : storeOrEvaluation(loc);
    if (!scan.at("\n") && !scan.at("}")) scan.unexpected("the end of the line");
  }

  /// TVM 0.7 leaves out the `)` of `select(`, which only the count of a whole line shows.
  Value firstOnLine(int open = 0) {
    leavesSelectOpen = scan.openParentheses() + open > 0;
    return value();
  }

  bool let() {
    const SourceLoc loc = scan.loc();
    if (!scan.accept("let ")) return false;
    const Value var = variable();
    scan.expect("=");
    evaluate(r, call("LetStmt", {typed(firstOnLine(), var.expr->type), {Kind::None, loc}, var}, loc));
    return true;
  }

  bool assertion() {
    const SourceLoc loc = scan.loc();
    if (!scan.accept("assert(")) return false;
    const Value condition = firstOnLine(1);
    scan.expect(",");
    emitAssert(r, condition, value(), loc);
    scan.expect(")");
    return true;
  }

  void attribute(SourceLoc loc) {
    const Value node = firstOnLine();
    scan.expect("]");
    const std::string_view key = scan.string();
    scan.expect("=");
    const Value given = value();
    if (key == "storage_scope" && node.as<Var>()) {
      storageScopes_[node.as<Var>()->name] = given;
    } else if (isMetadata(given)) {
      r.diagnostics.warning(given.loc, "dropping the attribute \"", key, "\", whose value the text does not hold");
    } else if (key != keys::kRealizeScope || !toString(given).empty()) {
      evaluate(r, call("attr", {node, r.string(key, loc), given}, loc));
    }
    rest();
  }

  /// The statement that follows defines the variable anew, and uses outside it are mistakes.
  AssignedName redefined(Value variable) {
    const Var* var = toVar(variable);
    Symbol* symbol = r.symbols.intern(var->name);
    VarInfo& info = r.vars[declared.contains(symbol) ? declared[symbol] : var];
    if (!info.awaitsValue()) fail(variable.loc, "'", var->name, "' has a value already");
    info.state = VarInfo::State::Copied;
    return {symbol, variable.loc};
  }

  void allocation(SourceLoc loc) {
    leavesSelectOpen = scan.openParentheses() + 1 > 0;
    const Value pointer = variable();
    scan.expect(",");
    const Value dtype = r.type(type(), loc);
    scan.expect(",");
    const Value extents = list();
    scan.expect(")");
    Value scope = storageScopes_[toVar(pointer)->name];
    if (!scope) scope = r.string(toVar(pointer)->scope.name, loc);
    if (scan.accept(", storage_scope =")) scope = r.string(scan.take(scan.at("if ") ? 0 : scan.peekWord().size()), loc);
    Value annotations;
    if (scan.accept(", annotations =")) {
      annotations = dictionary();
      scan.accept(")");
    }
    const AssignedName assigned = redefined(pointer);
    assign(r, {&assigned, 1}, call("allocate", {extents, dtype, scope, guard(), annotations}, loc));
    rest();
  }

  void declaration(SourceLoc loc) {
    const AssignedName assigned = name();
    scan.expect("= decl_buffer(");
    Keyword keywords[] = {{"data", variable()}, {"dtype"}, {"shape"}};
    scan.expect(",");
    keywords[1].value = r.type(type(), loc);
    scan.expect(",");
    keywords[2].value = list();
    scan.expect(")");
    defineBuffer(r, {BuiltinKind::DeclBuffer, {"decl_buffer", loc, {}, keywords}}, assigned);
    scan.skipLines();
    rest();
  }

  /// `X, [a:b, c:d]`
  Value region(int open) {
    const Value buffer = firstOnLine(open);
    if (!buffer.isBuffer()) expected("a buffer", buffer);
    scan.expect(",");
    const Value ranges = list();
    return itemsOf(ranges).empty() ? buffer : subscriptBuffer(r, buffer, itemsOf(ranges), buffer.loc);
  }

  void realization(SourceLoc loc) {
    const Value place = region(0);
    scan.expect(",");
    evaluate(r, call("realize", {place, {Kind::None, loc}, value()}, loc));
    braces();
    scan.expect(")");
  }

  void prefetch(SourceLoc loc) {
    const Value arguments[] = {region(1), r.list({}, loc)};
    execute(r, {BuiltinKind::Prefetch, {"prefetch", loc, arguments}}, {});
    scan.expect(")");
  }

  void loop(SourceLoc loc) {
    leavesSelectOpen = scan.openParentheses() + 1 > 0;
    const Value var = variable();
    ValueList arguments;
    scan.expect(",");
    each(")", [&] { arguments.push_back(Value::of(toExpr(r, value(), var.expr->type), var.loc)); });
    if (arguments.size() != 2) fail(loc, "a loop needs its start and its end");
    const SourceLoc place = scan.loc();
    const std::string_view kind = scan.at("\"") ? scan.string() : "serial";
    if (kind != "serial" && kind != "parallel" && kind != "vectorized" && kind != "unroll" && kind != "thread_binding")
      fail(place, "this is no kind of loop");
    if (kind == "thread_binding") arguments.push_back(r.string(kLostThread, place));
    const AssignedName assigned = redefined(var);
    openLoops(r, call(kind, arguments, loc), {&assigned, 1}, loc);
    braces();
  }

  void branch(SourceLoc loc) {
    If node;
    node.condition = toCondition(r, firstOnLine());
    body(node.thenBody, loc);
    scan.skipLines();
    if (scan.accept("else ")) body(node.elseBody, loc);
    r.emit(r.at(loc).stmt(node));
  }

  void storeOrEvaluation(SourceLoc loc) {
    const Value first = firstOnLine();
    const Value index = first.as<Var>() && scan.at("[") ? list() : Value{};
    if (!index && !scan.at("=")) return first.as<IntImm>() ? void() : evaluate(r, first);
    scan.expect("=");
    Value stored = value();
    if (index) stored = typed(stored, toVar(first)->pointee);
    const Load* place =
        index ? placeBehind(first, toExpr(r, stored)->type.element(), index, guard()) : toLoad(r, first);
    emitStore(r, *place, typed(stored, place->type), loc);
  }

  std::unordered_map<const Symbol*, Arguments> described_;
  std::vector<MappedBuffer> mapped_;
  /// In TVM 0.7 an attribute ahead of an allocation gives its scope. By the pointer's name.
  std::unordered_map<std::string_view, Value> storageScopes_;
};

}  // namespace

bool isPrimfnText(const Source& source) {
  PrimfnScanner scan(source, {0});
  std::string_view name;
  return atFunction(scan, name);
}

void outlinePrimfns(ModuleOutline& module, ModuleEnvironment& environment) {
  const std::string_view text = module.source->text;
  SourceLoc end{static_cast<uint32_t>(text.size())};
  forEachLine({*module.source, {0}}, [&](PrimfnScanner scan) {
    const SourceLoc start = scan.loc();
    if (scan.accept(PrimfnScanner::kMetadata)) {
      end = start;
      environment.primfnMetadata = scan.loc();
      return false;
    }
    if (std::string_view name; atFunction(scan, name)) module.functions.push_back({name, start});
    return true;
  });
  Builder build(environment.owner);
  for (size_t i = 0; i < module.functions.size(); ++i) {
    FunctionOutline& function = module.functions[i];
    function.end = i + 1 < module.functions.size() ? module.functions[i + 1].begin : end;
    const std::string_view own = text.substr(function.begin.offset, function.end.offset - function.begin.offset);
    if (i > 0 || !function.name.empty()) environment.className = "Module";
    function.name = nameOf(function.name, own, build);
    const std::string_view result = own.substr(std::min(own.find("-> "), own.size() - 3) + 3);
    const DType type = parseDType(result.substr(0, result.find_first_of(" \n"))).value_or(kVoid);
    if (!environment.returnTypes.emplace(function.name, type).second) {
      fail(function.begin, "there are two functions named '", function.name,
           "'; put a line '# -----' between them, and pass --split-input-file");
    }
  }
  environment.isPrimfn = true;
  module.dialect = Dialect::Classic;
}

void parsePrimfn(Reader& r, const FunctionOutline& outline) { PrimfnReader(r, outline.begin).read(outline); }

}  // namespace tirflat::script
