#include <algorithm>

#include "script/read/listener.h"
#include "script/read/primfn.h"
#include "tirflat/ir/verifier.h"

namespace tirflat {
namespace script {
namespace {

bool standsAt(const Source& source, std::string_view name, SourceLoc loc) {
  if (!loc.known() || source.text.compare(loc.offset, name.size(), name) != 0) return false;
  return !isNameCharacter(source.text[loc.offset + name.size()]);
}

Mention::Kind kindOf(std::string_view name, Value meaning) {
  if (isBroken(meaning)) return Mention::Kind::Unknown;
  if (meaning.is(Kind::Function) && !meaning.loc.known()) return Mention::Kind::Function;
  if (meaning.isBuffer()) return meaning.is(Kind::Scalar) ? Mention::Kind::Scalar : Mention::Kind::Buffer;
  return meaning.as<Var>() && meaning.as<Var>()->name == name ? Mention::Kind::Variable : Mention::Kind::Alias;
}

void indexFunction(NameIndex& index, const FunctionOutline& outline, Listener& listener) {
  Function& function = index.functions.emplace_back();
  Arena scratch;
  Reader r(index.outline, *index.outline.environment, function, scratch, index.diagnostics);
  if (!r.environment.isPrimfn) r.listener = &listener;
  listener.statement = {};
  listener.errorCount = 0;
  listener.hasBrokenNames = false;
  try {
    readFunction(r, outline);
    if (listener.errorCount == 0) verify(function);
  } catch (InputError& error) {
    if (!error.diagnostic.loc.known()) error.diagnostic.loc = outline.begin;
    if (listener.errorCount == 0) index.diagnostics.add(std::move(error.diagnostic));
  }
  listener.statement = {};
  if (!function.name.empty() && standsAt(index.source, function.name, function.loc))
    listener.note(function.name, function.loc, {Kind::Function});
}

/// Of several at one place the last is kept: an assigned name counts as a use until the statement defines it.
void sortMentions(std::vector<Mention>& mentions) {
  const auto offset = [](const Mention& mention) { return mention.loc.offset; };
  std::ranges::stable_sort(mentions, {}, offset);
  const auto samePlace = [](const Mention& a, const Mention& b) { return a.loc == b.loc; };
  mentions.erase(mentions.begin(), std::unique(mentions.rbegin(), mentions.rend(), samePlace).base());
}

/// Gives their meaning to the names of functions, and to those that are used after the end of their scope.
void resolveMentions(NameIndex& index) {
  std::unordered_map<std::string_view, SourceLoc> functions;
  for (const Function& function : index.functions) functions.emplace(function.name, function.loc);
  for (Mention& mention : index.mentions) {
    if (mention.kind == Mention::Kind::Function) {
      if (const auto found = functions.find(mention.name); found != functions.end()) mention.definition = found->second;
    } else if (mention.kind == Mention::Kind::Unknown) {
      const auto defined = std::ranges::lower_bound(index.mentions, mention.definition.offset, {},
                                                    [](const Mention& other) { return other.loc.offset; });
      if (defined == index.mentions.end() || defined->loc != mention.definition) continue;
      const SourceLoc loc = mention.loc;
      mention = *defined;
      mention.loc = loc;
      mention.statement = {};
    }
  }
  std::erase_if(index.mentions, [](const Mention& mention) { return !mention.definition.known(); });
}

}  // namespace

void Listener::note(std::string_view name, SourceLoc loc, Value meaning) {
  Mention& mention = mentions.emplace_back(Mention{kindOf(name, meaning), name, loc, meaning.loc, statement});
  if (meaning.is(Kind::Expr)) mention.expr = meaning.expr;
  if (meaning.isBuffer()) mention.buffer = meaning.buffer;
  if (meaning.is(Kind::Int)) mention.integer = meaning.integer;
}

void Listener::noteUse(const Reader& r, Symbol* symbol, SourceLoc loc) {
  Value& meaning = symbol->binding;
  if (meaning.is(Kind::Absent)) return;
  if (symbol->bindingDepth == 0 && (meaning.is(Kind::Namespace) || meaning.is(Kind::Builtin))) return;
  // A size that is declared outside the functions becomes a variable where it is first used.
  if (const auto global = meaning.loc == loc ? r.environment.globals.find(symbol->text) : r.environment.globals.end();
      global != r.environment.globals.end()) {
    meaning.loc = global->second.front().loc;
  }
  note(symbol->text, loc, meaning);
}

void Listener::noteBinding(Symbol* symbol, Value old) {
  Value& meaning = symbol->binding;
  if (!standsAt(source, symbol->text, meaning.loc)) {
    // The reader has made a copy, as for each launch of a thread. In the text that is still the same thing.
    if (old) meaning.loc = old.loc;
    return;
  }
  if (meaning.as<Var>() && meaning.as<Var>() == old.as<Var>()) {
    // The shape of an earlier parameter has named this one.
    for (auto mention = mentions.rbegin(); mention != mentions.rend() && !mention->statement.known(); ++mention) {
      if (mention->expr == meaning.expr) mention->definition = meaning.loc;
    }
  }
  if (meaning.loc != old.loc || isBroken(meaning)) note(symbol->text, meaning.loc, meaning);
}

}  // namespace script

NameIndex::NameIndex(Source text, std::optional<Dialect> dialect) : source(std::move(text)) {
  using namespace script;
  Listener listener{source};
  outline = {&source, dialect ? *dialect : guessDialect(source.text)};
  if (!isPrimfnText(source)) listener.damage = maskDamage(source, diagnostics);
  try {
    readOutline(outline, diagnostics, &listener);
  } catch (InputError& error) {
    diagnostics.add(std::move(error.diagnostic));
  }
  for (const auto& [name, definitions] : outline.environment->globals) {
    for (const Value& value : definitions) {
      if (value && !value.is(Kind::Namespace) && standsAt(source, name, value.loc))
        listener.note(name, value.loc, value);
    }
  }
  functions.reserve(outline.functions.size());
  for (const FunctionOutline& function : outline.functions) indexFunction(*this, function, listener);
  mentions = std::move(listener.mentions);
  sortMentions(mentions);
  resolveMentions(*this);
}

}  // namespace tirflat
