#include "passes/schedule/accesses.h"

#include <unordered_map>
#include <unordered_set>

#include "tirflat/ir/intrinsic_calls.h"
#include "tirflat/ir/rewriter.h"
#include "tirflat/ir/walk.h"

namespace tirflat::schedule {
namespace {

enum Use : uint8_t { kRead = 1, kWrite = 2, kUpdate = 3 };

/// A rewriter that changes nothing, since that is what announces loops and guards.
class Collector final : public Rewriter {
 public:
  Collector(Builder& build, const Memories& memories) : Rewriter(build), memories_(memories) {}

  Accesses collect(Body body) {
    StmtList ignored;
    for (const Stmt s : body) {
      apply(s, ignored);
      ++statement_;
    }
    return std::move(result_);
  }

 private:
  void openScope() override { outerFacts_.push_back(fact_); }
  void closeScope() override {
    fact_ = outerFacts_.back();
    outerFacts_.pop_back();
  }
  void noteLoop(const For& loop) override { learn(Fact::Kind::Loop, build.stmt(loop), loop.var, nullptr); }
  void noteValue(const Var* var, Expr value) override {
    if (var->type.isFloat()) return void(floats_.insert(var));
    learn(Fact::Kind::Value, nullptr, var, value);
  }
  void noteCondition(Expr condition, bool holds) override {
    learn(holds ? Fact::Kind::Holds : Fact::Kind::Fails, nullptr, nullptr, condition);
  }

  void learn(Fact::Kind kind, const For* loop, const Var* var, Expr expr) {
    result_.facts.push_back({kind, loop, var, expr, fact_, fact_ < 0 ? 0 : result_.facts[fact_].depth + 1});
    fact_ = static_cast<int>(result_.facts.size()) - 1;
    if (var) result_.defined.push_back(var);
  }

  void rewriteStmt(Stmt s, StmtList& out) override {
    out.push_back(s);
    if (s->as<Declare>()) return;
    if (const auto* allocate = s->as<Allocate>()) {
      entryFor(allocate->buffer->data).isPrivate = true;
      apply(allocate->buffer->shape);
      return;
    }
    if (const auto* attr = s->as<Attr>()) {  // its node names a buffer without touching it
      apply(attr->body);
      return;
    }
    if (const auto* jump = s->as<Jump>(); jump && (jump->jumpKind == JumpKind::Return || loopDepth_ == 0)) giveUp();
    const int isLoop = s->as<For>() || s->as<While>() ? 1 : 0;
    loopDepth_ += isLoop;
    descend(s);
    loopDepth_ -= isLoop;
    if (const auto* store = s->as<Store>()) element(store->buffer, store->indices, store->predicate, kWrite);
  }

  Expr rewriteExpr(Expr e) override {
    if (!floats_.empty() && !e->type.isFloat()) forEachOperand(e, [&](Expr operand) { noteFloatsIn(operand); });
    if (const auto* call = e->as<Call>(); call && describesCall(*call)) return e;
    if (const auto* let = e->as<LetIn>()) result_.defined.push_back(let->var);
    if (const auto* both = e->as<Binary>(); both && (both->op == BinaryOp::And || both->op == BinaryOp::Or)) {
      apply(both->left);
      openScope();
      noteCondition(both->left, both->op == BinaryOp::And);
      apply(both->right);
      closeScope();
      return e;
    }
    descend(e);
    if (const auto* load = e->as<Load>()) element(load->buffer, load->indices, load->predicate, kRead);
    if (e->as<Var>() && e->type.isHandle()) pointer(e, kUpdate);
    return e;
  }

  void noteFloatsIn(Expr operand) {
    if (!operand->type.isFloat()) return;
    walk(operand, [&](Expr e) {
      if (floats_.erase(e) > 0) result_.defined.push_back(e->as<Var>());
    });
  }

  /// False if the call touches no more than its arguments show.
  bool describesCall(const Call& call) {
    switch (call.op) {
      case Intrinsic::AddressOf: pointer(&call, kUpdate); return true;
      case Intrinsic::FillFragment:
        fragment(FillFragment::of(call).fragment, kWrite);
        apply(FillFragment::of(call).value);
        return true;
      case Intrinsic::LoadMatrixSync:
      case Intrinsic::StoreMatrixSync: {
        const MatrixTransfer transfer = MatrixTransfer::of(call);
        const bool loads = call.op == Intrinsic::LoadMatrixSync;
        apply(transfer.stride);
        pointer(transfer.pointer, loads ? kRead : kWrite);
        fragment(transfer.fragment, loads ? kWrite : kRead);
        return true;
      }
      case Intrinsic::MmaSync:
      case Intrinsic::BmmaSync:
      case Intrinsic::AndBmmaSync: {
        const MmaSync mma = MmaSync::of(call);
        for (const FragmentRef& operand : {mma.a, mma.b, mma.c}) fragment(operand, kRead);
        fragment(mma.d, kWrite);
        return true;
      }
      case Intrinsic::PtxLdmatrix: {
        const LoadMatrices load = LoadMatrices::of(call);
        pointer(load.source.base, kRead);
        apply(load.source.offset);
        registers(load.target, load.element, load.count * 32 / load.element.bits, kWrite);
        return true;
      }
      case Intrinsic::PtxMma: {
        const PtxMma mma = PtxMma::of(call);
        registers(mma.a, mma.aType, mma.shape.m * mma.shape.k / kWarpSize, kRead);
        registers(mma.b, mma.bType, mma.shape.n * mma.shape.k / kWarpSize, kRead);
        registers(mma.c, mma.cType, mma.shape.m * mma.shape.n / kWarpSize, kUpdate);
        return true;
      }
      case Intrinsic::ThreadAllReduce:
        for (const Expr result : AllReduce::of(call).results) {
          if (const auto* place = result->as<Load>()) element(place->buffer, place->indices, nullptr, kWrite);
        }
        return false;
      case Intrinsic::Prefetch:
      case Intrinsic::Assume: return true;
      case Intrinsic::AtomicAdd:
      case Intrinsic::StorageSync:
      case Intrinsic::WarpActiveMask:
      case Intrinsic::MmaFill:
      case Intrinsic::MmaStore: return false;
      default:
        if (infoOf(call.op).effect == Effect::ChangesState && !isWarpShuffle(call.op)) giveUp();
        return false;
    }
  }

  void element(const Buffer* buffer, Exprs indices, Expr predicate, Use use) {
    openScope();
    if (predicate) noteCondition(build.boolean(true), true);  // marks it as conditional
    Expr index = buffer->isFlat() ? indices[0] : nullptr;
    if (index && !index->type.isScalar()) {
      const auto* ramp = index->type.isScalable() ? nullptr : index->as<Ramp>();
      index = ramp ? build.add(ramp->base, build.mul(lanes(index->type.lanes), ramp->stride)) : nullptr;
    }
    record(buffer->data, buffer, index, buffer->dtype, use);
    closeScope();
  }

  void registers(const OffsetPointer& first, DType type, int count, Use use) {
    apply(first.offset);
    const auto* base = first.base->as<Var>();
    if (!base || base->pointee != type) return pointer(first.base, use);
    openScope();
    record(base, nullptr, build.add(first.offset, lanes(count)), type, use);
    closeScope();
  }

  void fragment(const FragmentRef& ref, Use use) { record(ref.data, nullptr, apply(ref.index), kVoid, use); }

  void pointer(Expr address, Use use) {
    if (const auto* var = address->as<Var>()) return record(var, nullptr, nullptr, kVoid, use);
    const Call* call = asCall(address, Intrinsic::AddressOf);
    const auto* place = call ? call->args[0]->as<Load>() : nullptr;
    if (!place) return forEachOperand(address, [&](Expr operand) { apply(operand); });
    apply(place->indices);
    record(place->buffer->data, nullptr, nullptr, kVoid, use);
  }

  Expr lanes(int count) {
    const Var* lane = build.var("lane");
    noteLoop(build.loop(lane, build.index(count), {})->cast<For>());
    return lane;
  }

  void record(const Var* data, const Buffer* buffer, Expr index, DType unit, Use use) {
    const Var* memory = memories_.behind(data);
    if (!memory) return giveUp();
    MemoryAccesses& entry = entryFor(memory);
    const bool comparable = memory == data && (entry.accesses.empty() || entry.accesses[0].unit == unit);
    const bool writes = (use & kWrite) != 0;
    entry.accesses.push_back(
        {memory, buffer, comparable ? index : nullptr, unit, (use & kRead) != 0, writes, build.loc, fact_, statement_});
    entry.written = entry.written || writes;
  }

  MemoryAccesses& entryFor(const Var* memory) {
    const auto [place, isNew] = places_.try_emplace(memory, result_.memories.size());
    if (isNew) result_.memories.push_back({memory});
    return result_.memories[place->second];
  }

  void giveUp() {
    if (!result_.unknownEffect) result_.unknownEffect = build.loc;
  }

  const Memories& memories_;
  Accesses result_;
  std::unordered_map<const Var*, size_t> places_;
  std::unordered_set<Expr> floats_;
  std::vector<int> outerFacts_;
  int fact_ = -1;
  int statement_ = 0;
  int loopDepth_ = 0;
};

}  // namespace

Memories::Memories(const Function& function) {
  for (const Param& param : function.params) {
    if (param.buffer) owners_[param.buffer->data] = param.buffer;
  }
  walkStmts(function.body, [&](Stmt s) {
    if (const auto* allocate = s->as<Allocate>()) {
      allocations_[allocate->buffer->data] = allocate;
      owners_[allocate->buffer->data] = allocate->buffer;
    }
    if (const auto* let = s->as<Let>(); let && let->var->type.isHandle()) notePointer(*let);
  });
}

void Memories::notePointer(const Let& let) {
  std::optional<const Var*> source;
  const auto consider = [&](const Var* pointer) {
    const Var* memory = behind(pointer);
    source = !source || *source == memory ? memory : nullptr;
  };
  walk(let.value, [&](Expr e) {
    if (const auto* var = e->as<Var>(); var && var->type.isHandle()) consider(var);
    if (const Call* call = asCall(e, Intrinsic::AddressOf)) {
      if (const auto* place = call->args[0]->as<Load>()) consider(place->buffer->data);
    }
  });
  derivedFrom_[let.var] = source;
}

std::string_view Memories::nameOf(const Var* memory) const {
  return owners_.get(memory) ? owners_.get(memory)->name : memory->name;
}

const Var* Memories::behind(const Var* pointer) const { return derivedFrom_.get(pointer).value_or(pointer); }

const MemoryAccesses* Accesses::find(const Var* memory) const {
  for (const MemoryAccesses& entry : memories) {
    if (entry.memory == memory) return &entry;
  }
  return nullptr;
}

int Accesses::common(int a, int b) const {
  while (a != b) (a > b ? a : b) = facts[std::max(a, b)].parent;  // a fact comes after its parent
  return a;
}

Accesses collectAccesses(Builder& build, const Memories& memories, Body body) {
  return Collector(build, memories).collect(body);
}

void FactCursor::moveTo(int target) {
  const int shared = accesses_.common(current_, target);
  for (; current_ != shared; current_ = accesses_.facts[current_].parent) analyzer_.closeScope();
  SmallVector<int> path;
  for (int i = target; i != shared; i = accesses_.facts[i].parent) path.push_back(i);
  for (; !path.empty(); path.pop_back()) {
    const Fact& fact = accesses_.facts[path.back()];
    analyzer_.openScope();
    current_ = path.back();
    switch (fact.kind) {
      case Fact::Kind::Loop: analyzer_.bindLoop(*fact.loop); break;
      case Fact::Kind::Value: analyzer_.bindValue(fact.var, fact.expr); break;
      case Fact::Kind::Holds: analyzer_.assume(fact.expr, true); break;
      case Fact::Kind::Fails: analyzer_.assume(fact.expr, false); break;
    }
  }
}

}  // namespace tirflat::schedule
