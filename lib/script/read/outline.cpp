// What stands outside the functions. Their bodies are only skimmed, since this is the one step that threads cannot
// share.

#include <cstring>

#include "script/read/listener.h"
#include "script/read/primfn.h"
#include "tirflat/support/function_ref.h"

namespace tirflat {
namespace script {
namespace {

constexpr std::string_view kDecorator = "@T.prim_func";

/// From within a line to its newline, or to the end of the text. Strings may span lines.
const char* skimLine(const char* p, const char* end) {
  while (true) {
    p += std::strcspn(p, "\n#\"'\\");
    if (*p == '\n' || p == end) return p;
    if (*p == '#') {
      p += std::strcspn(p, "\n");
    } else if (*p == '"' || *p == '\'') {
      const char* after = skipString(p);
      // The reader reports a string that is not closed.
      p = after ? after : p[1] == *p && p[2] == *p ? end : p + 1;
    } else {
      p += *p == '\\' && p[1] == '\n' ? 2 : 1;
    }
  }
}

/// How many more brackets open than close.
int bracketBalance(const char* p, const char* end) {
  int balance = 0;
  while (p < end) {
    const char* next = p + 1;
    if (*p == '(' || *p == '[' || *p == '{') ++balance;
    if (*p == ')' || *p == ']' || *p == '}') --balance;
    if (*p == '#') next += std::strcspn(next, "\n");
    if (const char* after = *p == '"' || *p == '\'' ? skipString(p) : nullptr) next = after;
    p = next;
  }
  return balance;
}

/// The start of the first line after the `def` at `p` that is not part of that function.
const char* endOfFunction(const char* p, const char* end, int indent) {
  const char* counted = p;
  int brackets = 0;
  while ((p = skimLine(p, end)) != end) {
    const char* line = ++p;
    if (skipIndentation(p) > indent || *p == '\n' || *p == '#' || p == end) continue;
    // Brackets matter only here, and not even here if the next function starts: one left open must not swallow it.
    if (*p == '@' || std::strncmp(p, "def ", 4) == 0) return line;
    brackets += bracketBalance(counted, line);
    counted = line;
    if (brackets <= 0) return line;
  }
  return end;
}

/// The names in a Python statement but those in the arguments of a call, which cannot be assigned.
/// Of a function or a class that has no `global`, only its own name.
void forEachAssignable(std::string_view statement, FunctionRef<void(std::string_view)> visit) {
  const bool defines = statement.starts_with('@') || statement.starts_with("def ") || statement.starts_with("class ");
  const bool isLocal = defines && statement.find("global ") == statement.npos;
  const bool mayAssignInCalls = statement.find(":=") != statement.npos;
  int callDepth = 0;
  std::string_view previous;
  for (const char* p = statement.data(); p < statement.data() + statement.size();) {
    const char* next = p + 1;
    if (*p == '#') next += std::strcspn(next, "\n");
    if (const char* after = *p == '"' || *p == '\'' ? skipString(p) : nullptr) next = after;
    if (*p == '(' && (callDepth > 0 || (p != statement.data() && isNameCharacter(p[-1])))) ++callDepth;
    if (*p == ')' && callDepth > 0) --callDepth;
    if (isNameCharacter(*p)) {
      while (isNameCharacter(*next)) ++next;
      if (callDepth == 0 || mayAssignInCalls) visit({p, next});
      if (isLocal && (previous == "def" || previous == "class")) return;
      previous = {p, next};
    }
    p = next;
  }
}

bool isConstant(Value value) {
  if (value.is(Kind::List) || value.is(Kind::Dict)) {
    for (const Value& item : *value.items) {
      if (!isConstant(item)) return false;
    }
    return true;
  }
  return value.isNumber() || value.is(Kind::None) || value.is(Kind::String) || value.is(Kind::Namespace) ||
         value.is(Kind::Builtin) || value.as<IntImm>() || value.as<FloatImm>();
}

class Outliner {
 public:
  Outliner(ModuleOutline& module, ModuleEnvironment& environment, Diagnostics& diagnostics, Listener* listener)
      : module_(module),
        environment_(environment),
        r_(module, environment, environment.owner, *environment.owner.arena, diagnostics),
        lex_(r_.lex),
        text_(module.source->text),
        end_{static_cast<uint32_t>(text_.size())} {
    r_.listener = listener;
  }

  void run() {
    lex_.seek({0}, end_);
    parseMembers(-1);
    if (module_.functions.empty() && environment_.className.empty())
      firstSkipped_ ? throw InputError(*firstSkipped_) : fail(end_, "the input holds no @T.prim_func");
    if (firstSkipped_)
      r_.diagnostics.warning(firstSkipped_->loc,
                             "skipping the Python around the functions; tirflat reads only T.prim_func");
  }

 private:
  [[noreturn]] void refuse(SourceLoc loc, std::string_view what) const {
    fail(loc, what, " would have to be executed; ", kPrintFromTvm);
  }

  void skipLine() {
    while (!lex_.at(Tok::Newline) && !lex_.at(Tok::End)) lex_.advance();
    lex_.accept(Tok::Newline);
  }

  void define(AssignedName assigned, Value value) {
    value.loc = assigned.loc;
    assigned.symbol->binding = value;
    environment_.globals[assigned.symbol->text].push_back(value);
  }

  /// Of the file, or of the class that stands at `outer`.
  void parseMembers(int outer) {
    // A paste often loses the indentation of its first line only, so members need not line up.
    while (lex_.indent() > outer) {
      // Only a file that imports is a script. In a dump, a line that cannot be read is damage.
      const bool maySkip = outer < 0 && sawImport_;
      const SourceLoc start = lex_.lineStart();
      try {
        if (r_.listener) refuseDamage(r_);
        parseMember(outer >= 0);
      } catch (const InputError& refusal) {
        const std::string_view statement = statementAt(start);
        const bool isHalfTyped = r_.listener && kDecorator.starts_with(statement.substr(0, statement.find('\n')));
        const bool isSkipped = maySkip && !definesTir(statement) && !isHalfTyped;
        if (!isSkipped && !r_.listener) throw;
        isSkipped ? skip(statement, refusal) : recover(start, statement, refusal);
      }
    }
  }

  /// For an editor: a broken function is still a function, and the members of a broken class are still read.
  void recover(SourceLoc start, std::string_view statement, const InputError& refusal) {
    const SourceLoc end{static_cast<uint32_t>(statement.data() + statement.size() - text_.data())};
    lex_.seek(start, end_);
    while (lex_.at(Tok::At)) skipLine();
    const Diagnostic* damage = findDamage(r_.listener->damage, lex_);
    r_.diagnostics.add(damage ? *damage : refusal.diagnostic);
    if (lex_.loc().offset >= end.offset) return;
    if (!lex_.at(Tok::Def) && statement.find("def ") != statement.npos) return skipLine();
    if (lex_.at(Tok::Def) || (statement.starts_with('@') && !lex_.at(Tok::Class))) {
      lex_.advance();
      lex_.accept(Tok::Tilde);
      const std::string_view name = lex_.at(Tok::Name) ? lex_.token().symbol->text : "";
      environment_.returnTypes.emplace(name, kVoid);
      module_.functions.push_back({name, start, end});
    }
    lex_.seek(end, end_);
  }

  void parseMember(bool inClass) {
    if (lex_.at(Tok::At) || lex_.at(Tok::Def) || lex_.at(Tok::Class)) {
      parseDefinition(inClass);
    } else if (lex_.at(Tok::From) || lex_.at(Tok::Import)) {
      parseImport();
    } else if (lex_.accept(Tok::Pass) || lex_.accept(Tok::String) || lex_.accept(Tok::Ellipsis)) {
      endStatement(r_);
    } else if (!lex_.at(Tok::Name)) {
      lex_.token().kind >= Tok::And ? refuse(lex_.loc(), "this Python") : lex_.unexpected("a function or a module");
    } else if (*lex_.peek() == '=' || *lex_.peek() == ',' || *lex_.peek() == ':') {
      parseConstants();
    } else {
      parseModuleCall(inClass);
    }
  }

  /// The statement whose line starts there, with its decorators and its body.
  std::string_view statementAt(SourceLoc start) const {
    const char* first = &text_[start.offset];
    const char* const last = &text_[end_.offset];
    const char* end = first;
    for (bool continues = true; continues && end != last;) {
      const char* line = end;
      const int indent = skipIndentation(line);
      continues = *line == '@';
      end = endOfFunction(line, last, indent);
    }
    skipIndentation(first);
    return {first, end};
  }

  /// Whether it is a `T.prim_func`, a module, or any class that has such a function.
  static bool definesTir(std::string_view statement) {
    const size_t function = statement.find("def ");
    const bool isClass = statement.find("class ") < function;
    const bool isDefinition = statement.starts_with('@') || statement.starts_with("class ");
    const std::string_view own = statement.substr(0, isClass ? statement.npos : function);
    return isDefinition && (own.find("prim_func") != own.npos || own.find("ir_module") != own.npos);
  }

  /// What the statement may assign has no known value from here on, so a function that uses it is refused.
  void skip(std::string_view statement, const InputError& refusal) {
    const SourceLoc begin{static_cast<uint32_t>(statement.data() - text_.data())};
    if (!firstSkipped_) firstSkipped_ = refusal.diagnostic;
    forEachAssignable(statement, [&](std::string_view name) {
      Symbol* symbol = r_.symbols.intern(name);
      const bool isConstant = !symbol->binding.is(Kind::Namespace) && environment_.globals.contains(name);
      if (isConstant || std::string_view(statement.data(), name.data()).ends_with("def ")) define({symbol, begin}, {});
    });
    lex_.seek({begin.offset + static_cast<uint32_t>(statement.size())}, end_);
  }

  /// The last name of `a.b.c`.
  AssignedName parseDottedName() {
    AssignedName last{};
    do {
      last.loc = lex_.loc();
      last.symbol = lex_.expectName();
    } while (lex_.accept(Tok::Dot));
    return last;
  }

  void parseImport() {
    sawImport_ = true;
    while (!lex_.accept(Tok::Import))
      lex_.at(Tok::Newline) || lex_.at(Tok::End) ? lex_.unexpected("'import'") : lex_.advance();
    lex_.accept(Tok::LeftParen);
    while (lex_.at(Tok::Name)) {
      const std::string_view name = parseDottedName().symbol->text;
      if (lex_.accept(Tok::As)) {
        const AssignedName alias = parseDottedName();
        if (name == "tir" || name == "tirx") define(alias, Value::of(Namespace::Tir));
        if (name == "ir") define(alias, Value::of(Namespace::Ir));
        if (name == "tvm") define(alias, Value::of(Namespace::Tvm));
        if (name == "Axis") define(alias, Value::of(Namespace::LayoutAxes));
        if (name == "tile") define(alias, Value::of(Namespace::TilePrimitives));
      }
      if (!lex_.accept(Tok::Comma)) break;
    }
    skipLine();
  }

  void parseConstants() {
    const SourceLoc loc = lex_.loc();
    SmallVector<AssignedName> names;
    if (!parseAssignedNames(r_, names)) lex_.unexpected("a name");
    if (lex_.accept(Tok::Colon)) parseDottedName();
    lex_.expect(Tok::Assign, "'='");
    if (names[0].symbol->text == "metadata") {
      while (!lex_.at(Tok::Newline) && !lex_.at(Tok::End)) lex_.advance();
      environment_.metadata = lex_.textFrom(loc);
    } else if (lex_.at(Tok::Name) && lex_.token().symbol->text == "TypeVar") {
      define(names[0], r_.type({.dtype = kInt64, .declares = true}, loc));
      return skipLine();
    } else {
      parseConstantValues(names);
    }
    endStatement(r_);
  }

  /// The rest of `M, N = 4, 8` or `M = N = 4`.
  void parseConstantValues(SmallVector<AssignedName>& names) {
    const size_t unpacked = names.size();
    while (lex_.atKeywordArgument()) {
      names.push_back(parseDottedName());
      lex_.advance();
    }
    if (lex_.at(Tok::Name) && lex_.token().symbol->text == "tvm") refuse(lex_.loc(), "this Python");
    const Value value = parseExpressionList(r_);
    checkShareable(value);
    if (unpacked > 1 && itemsOf(value).size() != unpacked) expected(concat(unpacked, " values"), value);
    for (size_t i = 0; i < names.size(); ++i) {
      const Value& part = unpacked > 1 && i < unpacked ? itemsOf(value)[i] : value;
      if (!isConstant(part) && !(part.is(Kind::Type) && part.type->declares))
        refuse(part.loc, "this is no literal, so it");
      define(names[i], part);
    }
  }

  void parseModuleCall(bool inClass) {
    const SourceLoc loc = lex_.loc();
    if (!inClass || lex_.token().symbol->text == environment_.className) refuse(loc, "this Python");
    const Value call = parseExpression(r_);
    if (!call.is(Kind::Datum) || !call.datum->name.starts_with("I.")) refuse(loc, "this Python");
    environment_.moduleCalls.push_back(call.datum);
    endStatement(r_);
  }

  /// Gives the last name of the decorator, or nothing if there is none.
  AssignedName parseDecorator() {
    if (!lex_.accept(Tok::At)) return {};
    const AssignedName prefix{lex_.at(Tok::Name) ? lex_.token().symbol : nullptr, lex_.loc()};
    const AssignedName name = parseDottedName();
    // A printed file has no imports, and its prefixes are the printer's options.
    const bool isPrefix = prefix.symbol != name.symbol && prefix.symbol->text != "tvm" && !prefix.symbol->binding;
    if (isPrefix && name.symbol->text == "prim_func") define(prefix, Value::of(Namespace::Tir));
    if (isPrefix && name.symbol->text == "ir_module") define(prefix, Value::of(Namespace::Ir));
    skipLine();
    if (lex_.at(Tok::At)) refuse(lex_.loc(), "a second decorator");
    return {name.symbol, prefix.loc};
  }

  void parseDefinition(bool inClass) {
    const SourceLoc begin = lex_.lineStart();
    const AssignedName decorator = parseDecorator();
    const std::string_view kind = decorator.symbol ? decorator.symbol->text : "";
    if (lex_.at(Tok::Class) && (kind == "ir_module" || !sawImport_ || definesTir(statementAt(begin))))
      return parseClass(inClass);
    if (lex_.at(Tok::Class)) refuse(lex_.loc(), "this Python");
    const SourceLoc loc = lex_.loc();
    const int indent = lex_.indent();
    lex_.expect(Tok::Def, "'def' or 'class'");
    const SourceLoc nameLoc = lex_.loc();
    const std::string_view name = lex_.expectName()->text;
    const SourceLoc end{
        static_cast<uint32_t>(endOfFunction(&text_[loc.offset], &text_[end_.offset], indent) - text_.data())};
    if (kind == "prim_func" || kind == "tir") {
      if (!environment_.returnTypes.emplace(name, returnType(nameLoc, end)).second) {
        fail(nameLoc, "there are two functions named '", name, "'");
      }
      module_.functions.push_back({name, begin, end});
    } else if (kind == "function") {
      r_.diagnostics.warning(nameLoc, "skipping the Relax function '", name, "'; tirflat reads only T.prim_func");
    } else if (kind.empty()) {
      refuse(loc, concat("'", name, "' has no @T.prim_func, so it is Python that"));
    } else {
      refuse(decorator.loc, kind == "macro" || kind == "inline" ? "a macro" : "this decorator");
    }
    lex_.seek(end, end_);
  }

  /// Only a call needs this, so a signature without `->` is not even lexed.
  DType returnType(SourceLoc name, SourceLoc end) {
    const std::string_view text = std::string_view(text_).substr(name.offset, end.offset - name.offset);
    if (text.substr(0, text.find(":\n")).find("->") == std::string_view::npos) return kVoid;
    Lexer lex = lex_;
    try {
      lex.seek(name, end);
      while (!lex.at(Tok::Newline) && !lex.at(Tok::End) && !lex.at(Tok::Arrow)) lex.advance();
      if (!lex.accept(Tok::Arrow) || !lex.accept(Tok::Name) || !lex.accept(Tok::Dot)) return kVoid;
      const Builtin& type = lex.expectName()->builtin();
      return type.kind == BuiltinKind::Handle ? kHandle : type.type;
    } catch (const InputError&) {
      return kVoid;  // Reading the function reports it.
    }
  }

  void parseClass(bool inClass) {
    const int indent = lex_.indent();
    if (inClass || !environment_.className.empty()) {
      fail(lex_.loc(), "a file holds one module; put a line '# -----' between them, and pass --split-input-file");
    }
    lex_.advance();
    environment_.className = lex_.expectName()->text;
    if (lex_.accept(Tok::LeftParen)) lex_.expect(Tok::RightParen, "')'");
    lex_.expect(Tok::Colon, "':'");
    lex_.accept(Tok::Pass);
    endStatement(r_);
    if (lex_.at(Tok::End) && text_.find("pass", text_.rfind("class ")) == std::string::npos)
      lex_.unexpected("a function");
    parseMembers(indent);
  }

  ModuleOutline& module_;
  ModuleEnvironment& environment_;
  Reader r_;
  Lexer& lex_;
  const std::string& text_;
  SourceLoc end_;
  bool sawImport_ = false;
  /// Why it could not be read.
  std::optional<Diagnostic> firstSkipped_;
};

}  // namespace

void readOutline(ModuleOutline& module, Diagnostics& diagnostics, Listener* listener) {
  const auto environment = std::make_shared<ModuleEnvironment>();
  module.environment = environment;
  if (isPrimfnText(*module.source)) return outlinePrimfns(module, *environment);
  environment->hasMutableScalars = hasMutableScalars(module.source->text, module.dialect);
  try {
    Outliner(module, *environment, diagnostics, listener).run();
  } catch (InputError& error) {
    explainUnreadable(*module.source, error.diagnostic);
    throw;
  }
}

}  // namespace script

ModuleOutline outlineModule(const Source& source, std::optional<Dialect> dialect, Diagnostics& diagnostics) {
  ModuleOutline module{&source, dialect ? *dialect : script::guessDialect(source.text)};
  script::readOutline(module, diagnostics, nullptr);
  return module;
}

}  // namespace tirflat
