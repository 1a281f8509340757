// Two virtual threads never meet in `A[v * 8 + k]`, k < 8, whose ranges are apart, nor in `A[k * 4 + v]`, v < 4, whose
// remainders differ. They do in `A[v + k]`.

#include "passes/gpu/virtual_exchange.h"

#include <algorithm>
#include <numeric>
#include <unordered_map>

#include "passes/analysis/control_site.h"

namespace tirflat {
namespace {

struct Access {
  const Buffer* buffer;
  Exprs indices;
  const ControlSite* site;
  /// Null for a load.
  const Store* store;
};

class ExchangeFinder {
 public:
  ExchangeFinder(Builder& build, const For& threads, const Dependence& dependence, LetInliner& lets)
      : build_(build), threads_(threads), dependence_(dependence), lets_(lets) {}

  const Store* find(Body body) {
    visit(body, loopSite(build_, nullptr, threads_, {threads_.begin, threads_.end}));
    constexpr size_t kMostAccesses = 64;
    for (const Var* data : written_) {
      const std::vector<Access>& accesses = accesses_.at(data);
      for (const Access& write : accesses) {
        const auto meets = [&](const Access& other) { return &other != &write && mayMeet(write, other); };
        if (!write.store) continue;
        if (accesses.size() > kMostAccesses || std::any_of(accesses.begin(), accesses.end(), meets)) return write.store;
      }
    }
    return nullptr;
  }

 private:
  void visit(Body body, const ControlSite* site) {
    for (const Stmt s : body) {
      forEachExpr(s, [&](Expr root) {
        walk(root, [&](Expr e) {
          if (const auto* load = e->as<Load>()) add({load->buffer, load->indices, site, nullptr});
        });
      });
      if (const auto* store = s->as<Store>()) add({store->buffer, store->indices, site, store});
      if (const auto* let = s->as<Let>(); let && !lets_.learn(*let)) hiddenLets_.insert(let->var);
      const auto* loop = s->as<For>();
      if (loop) counters_.insert(loop->var);
      const ControlSite* inner = loop ? loopSite(build_, site, *loop, {lets_(loop->begin), lets_(loop->end)}) : site;
      forEachBody(s, [&](Body nested) { visit(nested, inner); });
    }
  }

  void add(const Access& access) {
    const Var* data = access.buffer->data;
    if (dependence_.varies(data)) return;
    if (access.store && dependence_.varies(access.store) && isWritten_.insert(data).second) {
      written_.push_back(data);
    }
    accesses_[data].push_back(access);
  }

  bool mayMeet(const Access& a, const Access& b) {
    if (a.buffer->dtype != b.buffer->dtype) return true;
    const bool isSamePlace = a.buffer == b.buffer && equal(a.indices, b.indices);
    if (isSamePlace && !sweeps(a)) return false;
    const Expr first = indexOf(a);
    const Expr second = indexOf(b);
    if (!first || !second) return true;
    if (isSamePlace && a.site == b.site && tellsThread(first, a.site)) return false;
    return !rangesAreApart(first, a.site, second, b.site) && !remaindersDiffer(first, second);
  }

  /// Whether the place changes from one iteration to the next.
  bool sweeps(const Access& access) {
    const auto moves = [&](Expr e) { return counters_.contains(e->as<Var>()) || hiddenLets_.contains(e->as<Var>()); };
    return std::any_of(access.indices.begin(), access.indices.end(), [&](Expr e) { return findExpr(lets_(e), moves); });
  }

  /// Null unless the place follows from the counters.
  Expr indexOf(const Access& access) {
    if (!access.buffer->isFlat()) return nullptr;
    const Expr index = lets_(access.indices[0]);
    const auto isUnknown = [&](Expr e) {
      const auto* var = e->as<Var>();
      return var && var != threads_.var && !counters_.contains(var) &&
             (hiddenLets_.contains(var) || dependence_.varies(var));
    };
    return index->type.isIndex() && index->effect == Effect::Pure && !findExpr(index, isUnknown) ? index : nullptr;
  }

  /// Most bodies need no analyzer.
  Analyzer& factsAt(const ControlSite* site) { return (facts_ ? *facts_ : facts_.emplace(build_)).at(site); }

  static VarList loopsAround(const ControlSite* site) {
    VarList loops;
    for (; site->parent; site = site->parent) loops.push_back(site->loop->var);
    return loops;
  }

  bool tellsThread(Expr index, const ControlSite* site) {
    Analyzer& facts = factsAt(site);
    VarList over = loopsAround(site);
    over.push_back(threads_.var);
    const Linear place[] = {facts.linear(index)};
    return facts.determines(place, Vars(&threads_.var, 1), over);
  }

  /// Whether all that a thread touches lies before all that any later thread does.
  bool rangesAreApart(Expr a, const ControlSite* siteA, Expr b, const ControlSite* siteB) {
    const auto rangeOf = [&](Expr index, const ControlSite* site) {
      Analyzer& facts = factsAt(site);
      return facts.range(facts.linear(index), loopsAround(site));
    };
    const std::optional<IndexRange> first = rangeOf(a, siteA);
    const std::optional<IndexRange> second = rangeOf(b, siteB);
    if (!first || !second) return false;
    Analyzer& facts = factsAt(nullptr);
    const Analyzer::Scope scope(facts);
    const Var* later = build_.renew(threads_.var);
    facts.bindRange(threads_.var, threads_.begin, build_.sub(threads_.end, 1));
    facts.bindRange(later, build_.add(threads_.var, 1), threads_.end);
    const auto precedes = [&](const IndexRange& own, const IndexRange& other) {
      return facts.provesLess(own.highest, facts.refine(other.lowest, threads_.var, facts.linear(later)));
    };
    return precedes(*first, *second) && precedes(*second, *first);
  }

  /// Whether all else that differs between the two indices is a multiple of what the threads span together.
  bool remaindersDiffer(Expr a, Expr b) {
    Analyzer& facts = factsAt(nullptr);
    const int64_t stride = facts.linear(a).coefficientOf(threads_.var);
    if (stride == 0 || !threads_.literalExtent()) return false;
    int64_t period = 0;
    Linear shift;
    for (const auto& [index, sign] : {std::pair(a, 1), std::pair(b, -1)}) {
      const Linear rest = facts.linear(index) - facts.linear(threads_.var) * stride;
      if (rest.overflowed || facts.dependsOn(rest, Vars(&threads_.var, 1))) return false;
      shift.add(rest, sign);
      for (const Term& term : rest.terms) {
        const Expr part = facts.expr(Linear(term.atom), index->type);
        const bool moves = findExpr(part, [&](Expr e) { return counters_.contains(e->as<Var>()); });
        if (moves) period = std::gcd(period, term.coefficient);
      }
    }
    period = std::gcd(period, facts.knownFactor(shift));
    return period == 0 || period / std::abs(stride) >= *threads_.literalExtent();
  }

  Builder& build_;
  const For& threads_;
  const Dependence& dependence_;
  LetInliner& lets_;
  std::optional<SiteFacts> facts_;
  std::unordered_map<const Var*, std::vector<Access>> accesses_;
  /// The loops in the body, and the lets there that cannot be looked through.
  std::unordered_set<const Var*> counters_, hiddenLets_;
  std::unordered_set<const Var*> isWritten_;
  VarList written_;
};

}  // namespace

const Store* findSharedStore(Builder& build, const For& threads, const Dependence& dependence, LetInliner& lets,
                             Body body) {
  return ExchangeFinder(build, threads, dependence, lets).find(body);
}

}  // namespace tirflat
