#include "tirflat/analysis/accesses.h"

#include <utility>

#include "tirflat/analysis/control_flow.h"
#include "tirflat/ir/intrinsic_calls.h"
#include "tirflat/ir/walk.h"

namespace tirflat {

class AccessCollector {
 public:
  AccessCollector(Builder& build, Aliases& aliases, const Accesses::Options& options, Accesses& found)
      : build_(build),
        aliases_(aliases),
        found_(found),
        ownLets_(build),
        lets_(options.lets ? *options.lets : ownLets_),
        countsIterations_(options.countsIterations) {}

  void visit(Body body, const ControlSite* site, int parent) {
    for (const Stmt s : body) {
      const int number = statement_ = static_cast<int>(found_.statements.size());
      found_.statements.push_back({s, site, parent, 0, found_.all.size()});
      build_.loc = s->loc;
      visit(s, site);
      found_.statements[number].end = static_cast<int>(found_.statements.size());
      if (const auto* check = s->as<Assert>()) site = where(site, check->condition);
    }
  }

  RootAccesses& entryFor(const Var* root) {
    size_t& place = root ? found_.places_[root] : found_.placeOfUnknown_;
    if (place == 0) found_.roots.push_back({root}), place = found_.roots.size();
    return found_.roots[place - 1];
  }

 private:
  const ControlSite* where(const ControlSite* site, Expr condition, bool holds = true) {
    return guardSite(build_, site, holds ? lets_(condition) : build_.negation(lets_(condition)));
  }

  void define(const Var* var) { found_.defined[var] = loop_; }

  void noteUnknownEffect() { found_.unknownEffect = found_.unknownEffect.value_or(build_.loc); }

  void visit(Stmt s, const ControlSite* site) {
    const int number = statement_;
    const ControlSite* const outerLoop = loop_;
    const ControlSite* inner[2] = {site, site};
    aliases_.note(s);
    // The condition of a `while` is read in every iteration.
    if (s->as<While>()) site = inner[0] = enter(site, nullptr, build_.var("trip"), build_.integer(INT32_MAX));
    const auto* let = s->as<Let>();
    forEachExpr(s, [&](Expr e) { let&& isPointer(e) ? visitPointer(e, site) : visit(e, site); });

    if (let) {
      if (!lets_.learn(*let)) define(let->var);
    } else if (const auto* store = s->as<Store>()) {
      addElement({.mode = ReadWrite::Write, .site = site, .isCertain = !store->predicate}, store->buffer,
                 store->indices);
    } else if (const auto* allocate = s->as<Allocate>()) {
      entryFor(allocate->buffer->data).isPrivate = true;
    } else if (const auto* branch = s->as<If>()) {
      inner[0] = where(site, branch->condition);
      if (!branch->elseBody.empty()) inner[1] = where(site, branch->condition, false);
    } else if (const auto* loop = s->as<For>()) {
      inner[0] = enter(site, *loop);
    } else if (const auto* jump = s->as<Jump>()) {
      if (jump->jumpKind == JumpKind::Return || !loop_) noteUnknownEffect();
    } else if (const auto* bind = s->as<Bind>()) {
      for (const Var* var : bind->defines) define(var);
    } else if (const auto* block = s->as<Block>()) {
      for (const BlockAxis& axis : block->axes) define(axis.var);
    }

    std::copy(inner, inner + 2, found_.statements[number].inner);
    int part = 0;
    forEachBody(s, [&](Body body) { visit(body, inner[std::min(part++, 1)], number); });
    loop_ = outerLoop;
  }

  const ControlSite* enter(const ControlSite* site, const For* loop, const Var* counter, Expr trips) {
    loop_ = counterSite(build_, site, loop, counter, {build_.constant(0, counter->type), trips});
    define(counter);
    return loop_;
  }

  const ControlSite* enter(const ControlSite* site, const For& loop) {
    if (!countsIterations_ || (isLiteral(loop.begin, 0) && !loop.step)) {
      loop_ = loopSite(build_, site, loop, {lets_(loop.begin), lets_(loop.end)});
      define(loop.var);
      return loop_;
    }
    const Var* trip = build_.var("trip", loop.var->type);
    enter(site, &loop, trip, lets_(tripCount(build_, loop)));
    if (!lets_.learn(loop.var, build_.add(loop.begin, loop.step ? build_.mul(trip, loop.step) : trip)))
      define(loop.var);
    return loop_;
  }

  /// A pointer that is used as a value escapes.
  void visit(Expr e, const ControlSite* site) {
    if (e->isPlain) return;
    if (!isPointer(e)) return visitOperands(e, site);
    visitPointer(e, site);
    for (const Address& address : aliases_.addressesOf(e)) {
      if (address.root) add({.site = site, .pointer = baseOf(e), .escapes = true}, {address.root});
    }
  }

  /// What is read to compute a pointer.
  void visitPointer(Expr pointer, const ControlSite* site) {
    const auto* call = pointer->as<Call>();
    if (call && call->op == Intrinsic::AddressOf) return visitPlace(call->args[0], site);
    const bool followed =
        pointer->as<Select>() || (call && (infoOf(call->op).family == Family::Address ||
                                           call->op == Intrinsic::IfThenElse || call->op == Intrinsic::Reinterpret));
    if (!followed) return visitOperands(pointer, site);
    forEachOperand(pointer, [&](Expr e) { isPointer(e) ? visitPointer(e, site) : visit(e, site); });
  }

  void visitPlace(Expr place, const ControlSite* site) {
    forEachOperand(place, [&](Expr index) { visit(index, site); });
  }

  void visitOperands(Expr e, const ControlSite* site) {
    if (const auto* binary = e->as<Binary>()) {
      visit(binary->left, site);
      const bool guards = (binary->op == BinaryOp::And || binary->op == BinaryOp::Or) && e->type.isScalar() &&
                          binary->right->effect != Effect::Pure;
      return visit(binary->right, guards ? where(site, binary->left, binary->op == BinaryOp::And) : site);
    }
    if (const auto* call = e->as<Call>()) return visitCall(*call, site);
    if (const auto* datum = e->as<DatumRef>()) return visit(*datum->datum, site);
    if (const auto* let = e->as<LetIn>()) {
      define(let->var);
      if (isPointer(let->var)) aliases_.note(build_.let(let->var, let->value));
    }
    if (e->depth > 1) forEachOperand(e, [&](Expr operand) { visit(operand, site); });
    if (const auto* load = e->as<Load>()) {
      addElement({.mode = ReadWrite::Read, .site = site, .isCertain = !load->predicate}, load->buffer, load->indices);
    }
  }

  void visit(const Datum& datum, const ControlSite* site) {
    if (datum.buffer) visit(datum.buffer->data, site);
    if (datum.expr) visit(datum.expr, site);
    for (const Datum* item : datum.items) visit(*item, site);
  }

  void visitCall(const Call& call, const ControlSite* site) {
    if (call.op == Intrinsic::IfThenElse && call.effect != Effect::Pure) {
      visit(call.args[0], site);
      visit(call.args[1], where(site, call.args[0]));
      return visit(call.args[2], where(site, call.args[0], false));
    }
    const IntrinsicInfo& info = infoOf(call.op);
    const bool isAsynchronous = info.family == Family::Hopper || info.completion != Completion::Immediate ||
                                info.awaits != Completion::Immediate;
    if (isAsynchronous || (info.family == Family::External && info.effect == Effect::ChangesState)) noteUnknownEffect();

    const MemoryOperands operands = memoryOperands(call);
    for (int i = 0; const Expr argument : call.args) {
      const auto isNamed = [i = i++](const MemoryOperand& operand) { return operand.pointer == i; };
      if (isPointer(argument)) {
        // A tuple keeps its pointers, though it is one itself.
        call.type.isHandle() && operands.empty() ? visit(argument, site) : visitPointer(argument, site);
      } else {
        std::any_of(operands.begin(), operands.end(), isNamed) ? visitPlace(argument, site) : visit(argument, site);
      }
    }
    for (const Annotation& keyword : call.keywords) visit(*keyword.value, site);
    for (const MemoryOperand& operand : operands) addOperand(call, operand, site);
  }

  void addOperand(const Call& call, const MemoryOperand& operand, const ControlSite* site) {
    const Expr pointer = call.args[operand.pointer];
    Access access{.mode = operand.mode, .site = site, .call = &call, .escapes = operand.escapes};
    if (!isPointer(pointer)) return addElement(access, pointer->cast<Load>().buffer, pointer->cast<Load>().indices);
    if (pointer->as<DatumRef>()) return;
    access.alignment = operand.alignment;
    access.count = operand.count;
    access.rows = operand.rows;
    if (operand.rowStride >= 0) access.rowStride = call.args[operand.rowStride];
    const Expr offset = operand.offset >= 0 ? call.args[operand.offset] : build_.integer(0);
    add(access, pointer, operand.count > 0 ? offset : nullptr, operand.unitBits);
  }

  void addElement(Access access, const Buffer* buffer, Exprs indices) {
    access.buffer = buffer;
    access.indices = indices;
    const int bytes = buffer->dtype.totalBits() * (indices.empty() ? 1 : indices.back()->type.lanes) / 8;
    access.alignment = std::max(bytes & -bytes, 1);
    Expr first = buffer->isFlat() && !indices[0]->type.isScalable() ? indices[0] : nullptr;
    if (const auto* ramp = first ? first->as<Ramp>() : nullptr) {
      (isLiteral(ramp->stride, 1) ? access.count : access.rows) = ramp->type.lanes;
      access.rowStride = ramp->stride;
      first = ramp->base;
    } else if (const auto* lanes = first ? first->as<Broadcast>() : nullptr) {
      first = lanes->value;
    }
    add(access, buffer->data, first, buffer->dtype.totalBits());
  }

  /// `access` counts elements of `bits` each, from `first` after `pointer`.
  void add(Access& access, Expr pointer, Expr first, int bits) {
    const Addresses addresses = aliases_.addressesOf(pointer, first, bits);
    access.isCertain &= addresses.size() == 1;
    access.pointer = baseOf(pointer);
    for (const Address& address : addresses) {
      const int units = address.offset && bits > 0 ? bits / address.unitBits : 1;
      Access& one = add(access, {address.root, lets_(address.offset), address.unitBits});
      one.count *= units;
      one.rowStride = one.rows > 1 && address.offset ? build_.mul(lets_(access.rowStride), units) : nullptr;
    }
  }

  Access& add(const Access& given, const Address& address) {
    Access& access = found_.all.emplace_back(given);
    access.address = address;
    if (!access.root()) noteUnknownEffect();
    access.statement = statement_;
    access.loc = build_.loc;
    entryFor(access.root()).isWritten |= access.writes();
    return access;
  }

  Builder& build_;
  Aliases& aliases_;
  Accesses& found_;
  LetInliner ownLets_;
  LetInliner& lets_;
  const bool countsIterations_;
  int statement_ = 0;
  /// The innermost.
  const ControlSite* loop_ = nullptr;
};

Accesses::Accesses(Builder& build, Aliases& aliases, Body body, const Options& options) {
  const SourceLoc loc = build.loc;
  AccessCollector collector(build, aliases, options, *this);
  size_t count = 0;
  walkStmts(body, [&](Stmt) { ++count; });
  statements.reserve(count);
  all.reserve(3 * count);
  collector.visit(body, options.site, -1);
  for (const Access& access : all) collector.entryFor(access.root()).accesses.push_back(&access);
  build.loc = loc;
}

std::span<const Access> Accesses::of(int begin, int end) const {
  const auto first = [&](size_t number) {
    return number < statements.size() ? statements[number].firstAccess : all.size();
  };
  return std::span(all).subspan(first(begin), first(end) - first(begin));
}

const RootAccesses* Accesses::find(const Var* root) const {
  const size_t* place = root ? places_.find(root) : &placeOfUnknown_;
  return place && *place != 0 ? &roots[*place - 1] : nullptr;
}

Stmt Accesses::outermost(const Access& access) const {
  const Statement* statement = &statements[access.statement];
  while (statement->parent >= 0) statement = &statements[statement->parent];
  return statement->stmt;
}

std::pair<int, int> Accesses::durationOf(int statement, int after) const {
  std::pair duration(statement, statement + 1);
  for (int outer = statement; outer > after; outer = statements[outer].parent) {
    const Stmt s = statements[outer].stmt;
    if (s->as<While>() || (s->as<For>() && !s->cast<For>().isThread())) duration = {outer, statements[outer].end};
  }
  return duration;
}

bool Accesses::definesPartOf(Expr e) const {
  return findExpr(e, [&](Expr part) { return part->as<Var>() && defined.contains(part->as<Var>()); });
}

}  // namespace tirflat
