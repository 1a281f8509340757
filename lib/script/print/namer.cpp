#include "script/print/namer.h"

#include <algorithm>

#include "script/read/lexer.h"
#include "tirflat/ir/walk.h"

namespace tirflat::script {
namespace {

std::string_view asIdentifier(std::string_view name, Arena& arena) {
  if (name.empty()) return "v";
  const bool startsWell = name[0] < '0' || name[0] > '9';
  if (startsWell && std::all_of(name.begin(), name.end(), isNameCharacter)) return name;
  std::string text = startsWell ? "" : "_";
  for (const char c : name) text += isNameCharacter(c) ? c : '_';
  return arena.copy(text);
}

}  // namespace

Namer::Namer(const Function& function, const ModuleEnvironment& environment, Arena& arena)
    : function_(function), environment_(environment), arena_(arena), names_(arena) {
  constexpr size_t kUsualSize = 64;
  definitions_.reserve(kUsualSize);
}

bool Namer::isFree(Name& name) {
  if (!std::exchange(name.checked, true)) {
    const std::string_view text = name.text;
    const bool mayBeCalled =
        environment_.className.empty() ? environment_.returnTypes.contains(text) : text == environment_.className;
    if (mayBeCalled && !std::exchange(calleesNoted_, true)) noteCallees();
    name.taken = text == "T" || text == "range" || text == "Axis" || name.isCalled || keywordNamed(text) != Tok::Name ||
                 (text == "metadata" && !environment_.metadata.empty());
  }
  return !name.taken;
}

void Namer::noteCallees() {
  walkExprs(function_.body, [&](Expr e) {
    const Call* call = asCall(e, Intrinsic::CallFunction);
    if (call) names_.intern(environment_.className.empty() ? call->name : environment_.className)->isCalled = true;
  });
}

/// A suffix is never given twice, so that any number of clashes take linear time.
Namer::Name& Namer::freeName(std::string_view wanted) {
  Name& base = *names_.intern(asIdentifier(wanted, arena_));
  if (isFree(base)) return base;
  if (!std::exchange(occurrencesNoted_, true)) noteOccurringNames();
  while (true) {
    Name& name = *names_.intern(arena_.copy(concat(base.text, '_', ++base.lastSuffix)));
    if (!name.occurs && isFree(name)) return name;
  }
}

/// Only a name that ends in a digit can be mistaken for one with a suffix.
void Namer::noteOccurringNames() {
  const auto note = [&](std::string_view name) {
    if (!name.empty() && name.back() <= '9') names_.intern(asIdentifier(name, arena_))->occurs = true;
  };
  for (const Param& param : function_.params) {
    note(param.var->name);
    if (param.buffer) note(param.buffer->name);
  }
  for (const Var* symbol : function_.symbols) note(symbol->name);
  walkStmts(function_.body, [&](Stmt s) {
    if (const auto* loop = s->as<For>()) note(loop->var->name);
    if (const auto* let = s->as<Let>()) note(let->var->name);
    if (const auto* allocate = s->as<Allocate>()) note(allocate->buffer->name);
    if (const auto* declare = s->as<Declare>()) note(declare->buffer->name);
    if (const auto* realize = s->as<Realize>()) note(realize->region.buffer->name);
    if (const auto* bind = s->as<Bind>()) {
      note(bind->view->name);
      for (const Var* var : bind->defines) note(var->name);
    }
    if (const auto* block = s->as<Block>()) {
      for (const BlockAxis& axis : block->axes) note(axis.var->name);
      for (const Buffer* buffer : block->buffers) note(buffer->name);
    }
  });
}

std::string_view Namer::define(const Var* var, std::string_view wanted) {
  Name& name = freeName(wanted);
  name.taken = true;
  definitions_.push_back({&name, var, nullptr});
  return (vars_[var] = {name.text}).name;
}

std::string_view Namer::define(const Buffer* buffer, std::string_view wanted) {
  Name& name = freeName(wanted);
  name.taken = true;
  definitions_.push_back({&name, nullptr, buffer});
  return (buffers_[buffer] = {name.text}).name;
}

std::string_view Namer::defineOwner(const Buffer* buffer) {
  const std::string_view name = define(buffer, isAnnounced(buffer) ? of(buffer) : buffer->name);
  definitions_.back().var = buffer->data;
  vars_[buffer->data] = {name, true};
  return name;
}

bool Namer::announce(const Var* var) {
  Name& name = freeName(var->name);
  const bool isDeclared = name.declares && !name.announces;
  name.announces = nullptr;
  if (!isDeclared) name.declares = var;
  definitions_.push_back({isDeclared ? nullptr : &name, var, nullptr});
  vars_[var] = {name.text};
  return !isDeclared;
}

std::string_view Namer::announce(const Buffer* buffer) {
  Name& name = freeName(buffer->name);
  name.announces = buffer;
  definitions_.push_back({nullptr, nullptr, buffer});
  return (buffers_[buffer] = {name.text}).name;
}

bool Namer::isAnnounced(const Buffer* buffer) {
  if (of(buffer).empty()) return false;
  const Name& name = *names_.intern(of(buffer));
  return name.announces == buffer && !name.taken;
}

void Namer::closeScope(size_t mark) {
  for (; definitions_.size() > mark; definitions_.pop_back()) {
    const Definition& definition = definitions_.back();
    if (Name* name = definition.name) {
      name->taken = false;
      if (name->declares == definition.var) name->declares = nullptr;
    }
    if (definition.var) vars_[definition.var] = {};
    if (definition.buffer) buffers_[definition.buffer] = {};
  }
}

}  // namespace tirflat::script
