#include "passes/storage/packing.h"

#include <algorithm>
#include <map>
#include <set>
#include <unordered_map>
#include <vector>

#include "tirflat/ir/intrinsic_calls.h"
#include "tirflat/ir/walk.h"
#include "tirflat/support/integer_math.h"

namespace tirflat {
namespace {

/// Whether the call is done with its pointers when it returns.
bool onlyBorrows(Intrinsic op) {
  return isWmma(op) || op == Intrinsic::Prefetch || op == Intrinsic::AtomicAdd || op == Intrinsic::ThreadAllReduce ||
         op == Intrinsic::PtxLdmatrix || op == Intrinsic::PtxMma || op == Intrinsic::MmaFill ||
         op == Intrinsic::MmaStore;
}

/// Sets `first` and `last` of each tenant.
class Lifetimes {
 public:
  Lifetimes(Body body, std::span<Tenant> tenants, Escaped escaped) : escaped_(escaped), states_(tenants.size()) {
    for (size_t i = 0; i < tenants.size(); ++i) {
      tenants[i].first = tenants[i].last = 0;
      states_[i].tenant = &tenants[i];
      stateOf_[tenants[i].data] = &states_[i];
    }
    visit(body);
    for (State& state : states_) {
      if (state.defined == 0) leaveScope(state);
    }
    for (State* state : inFlight_) state->tenant->last = now_;
  }

 private:
  enum class Use : uint8_t { Passing, Asynchronous, Escaping };
  struct State {
    Tenant* tenant = nullptr;
    /// The number of its `Allocate`, or 0 if that is outside the body.
    size_t defined = 0;
    bool escaped = false;
    /// The number of loops around its definition.
    size_t depth = 0;
  };
  struct Loop {
    size_t first;
    /// Those that carry their contents from one iteration to the next.
    std::vector<State*> carried;
  };

  State* find(const Var* data) const {
    const auto found = stateOf_.find(data);
    return found == stateOf_.end() ? nullptr : found->second;
  }

  void touch(State* state, Use use) {
    if (!state) return;
    Tenant& tenant = *state->tenant;
    size_t first = now_;
    if (state->depth < loops_.size()) {
      Loop& outermost = loops_[state->depth];
      first = outermost.first;
      if (tenant.last < first) outermost.carried.push_back(state);
    }
    if (tenant.first == 0) tenant.first = first;
    tenant.last = now_;
    state->escaped |= use == Use::Escaping;
    if (use == Use::Asynchronous) inFlight_.push_back(state);
  }

  void leaveScope(State& state) const {
    if (!state.escaped) return;
    if (escaped_ == Escaped::UntilScopeEnds) {
      state.tenant->last = now_;
    } else {
      state.tenant->first = state.defined;
    }
  }

  /// `use` says what becomes of the value, should it be an address.
  void visit(Expr e, Use use) {
    if (const auto* var = e->as<Var>()) {
      if (var->type.isHandle()) touch(find(var), use);
      return;
    }
    if (const auto* load = e->as<Load>()) touch(find(load->buffer->data), Use::Passing);
    const auto* call = e->as<Call>();
    const Use passedOn = call ? visitCall(*call, use) : Use::Escaping;
    forEachOperand(e, [&](Expr operand) { visit(operand, passedOn); });
  }

  /// Returns what the call does with the addresses that it is given.
  Use visitCall(const Call& call, Use use) {
    switch (call.op) {
      case Intrinsic::AddressOf:
        if (const auto* place = call.args[0]->as<Load>()) touch(find(place->buffer->data), use);
        return use;
      case Intrinsic::AccessPointer:
      case Intrinsic::AddByteOffset: return use;
      case Intrinsic::PtxCpAsync: return Use::Asynchronous;
      case Intrinsic::PtxWaitGroup:
        if (isLiteral(call.args[0], 0)) {
          for (State* state : std::exchange(inFlight_, {})) touch(state, Use::Passing);
        }
        return Use::Passing;
      default: return onlyBorrows(call.op) ? Use::Passing : Use::Escaping;
    }
  }

  void visit(Body body) {
    std::vector<State*> defined;
    for (const Stmt s : body) {
      ++now_;
      if (const auto* allocate = s->as<Allocate>()) {
        if (State* state = find(allocate->buffer->data)) {
          state->defined = now_;
          state->depth = loops_.size();
          defined.push_back(state);
          if (!allocate->contents.empty()) touch(state, Use::Passing);
        }
      }
      visit(s);
    }
    for (State* state : defined) leaveScope(*state);
  }

  void visit(Stmt s) {
    if (const auto* let = s->as<Let>(); let && let->var->type.isHandle()) {
      if (State* state = find(baseOf(let->value))) {
        stateOf_[let->var] = state;
        return visit(let->value, Use::Passing);
      }
    }
    if (const auto* store = s->as<Store>()) touch(find(store->buffer->data), Use::Passing);
    const auto* loop = s->as<For>();
    const bool repeats = s->kind == StmtKind::While || (loop && !loop->isThread());
    if (repeats) loops_.push_back({now_, {}});
    forEachExpr(s, [&](Expr e) { visit(e, Use::Escaping); });
    forEachBody(s, [&](Body inner) { visit(inner); });
    if (!repeats) return;
    for (State* state : loops_.back().carried) state->tenant->last = now_;
    loops_.pop_back();
  }

  const Escaped escaped_;
  std::vector<State> states_;
  /// Not an `IdMap`: one function may have many kernels to pack.
  std::unordered_map<const Var*, State*> stateOf_;
  std::vector<Loop> loops_;
  std::vector<State*> inFlight_;
  size_t now_ = 0;
};

/// A memory that is taken up to `top_`, but for some holes. It fills the smallest hole that will do.
class Heap {
 public:
  int64_t take(int64_t size, int64_t alignment) {
    auto hole = holesBySize_.lower_bound({size, 0});
    if (hole != holesBySize_.end() && roundUp(hole->second, alignment) + size > hole->second + hole->first) {
      hole = holesBySize_.lower_bound({size + alignment - 1, 0});
    }
    const bool grows = hole == holesBySize_.end();
    const int64_t begin = grows ? top_ : hole->second;
    const int64_t place = roundUp(begin, alignment);
    if (grows) {
      top_ = place + size;
    } else {
      const int64_t end = removeHole(begin);
      addHole(place + size, end);
    }
    addHole(begin, place);
    return place;
  }

  void release(int64_t begin, int64_t end) {
    if (holes_.contains(end)) end = removeHole(end);
    if (const auto next = holes_.lower_bound(begin); next != holes_.begin() && std::prev(next)->second == begin) {
      begin = std::prev(next)->first;
      removeHole(begin);
    }
    if (end == top_) {
      top_ = begin;
    } else {
      addHole(begin, end);
    }
  }

 private:
  void addHole(int64_t begin, int64_t end) {
    if (begin == end) return;
    holes_[begin] = end;
    holesBySize_.insert({end - begin, begin});
  }
  /// Returns its end.
  int64_t removeHole(int64_t begin) {
    const int64_t end = holes_.extract(begin).mapped();
    holesBySize_.erase({end - begin, begin});
    return end;
  }

  std::map<int64_t, int64_t> holes_;
  std::set<std::pair<int64_t, int64_t>> holesBySize_;
  int64_t top_ = 0;
};

}  // namespace

int64_t pack(Body body, std::span<Tenant> tenants, Escaped escaped) {
  const Lifetimes lifetimes(body, tenants, escaped);
  std::multimap<size_t, Tenant*> arrivals;
  for (Tenant& tenant : tenants) {
    tenant.place = 0;
    if (tenant.size > 0) arrivals.emplace(tenant.first, &tenant);
  }
  Heap heap;
  std::multimap<size_t, Tenant*> departures;
  int64_t total = 0;
  for (const auto& [first, tenant] : arrivals) {
    while (!departures.empty() && departures.begin()->first < first) {
      const Tenant& gone = *departures.extract(departures.begin()).mapped();
      heap.release(gone.place, gone.place + gone.size);
    }
    tenant->place = heap.take(tenant->size, tenant->alignment);
    departures.emplace(tenant->last, tenant);
    total = std::max(total, tenant->place + tenant->size);
  }
  return total;
}

}  // namespace tirflat
