#include "passes/schedule/join_nests.h"

#include <algorithm>

#include "passes/schedule/placement.h"
#include "tirflat/ir/walk.h"

namespace tirflat::schedule {
namespace {

constexpr size_t kMostLoops = 6;
/// Each pairing is a dependence test of the whole nest.
constexpr int kMostPairings = 120;

class Joiner {
 public:
  Joiner(Site site, const ParallelBody& own, const For& other, Order order)
      : site_(site), build_(site.build), own_(own), other_(Nest::of(other)), order_(order) {}

  std::optional<Body> join(bool mayKeepLoops) {
    const size_t count = otherLoops_.size();
    if (count > kMostLoops || !hasFixedBounds(otherLoops_, other_.headers[0])) return std::nullopt;
    if (!mayKeepLoops && findStmt(other_.body, &isLoop)) return std::nullopt;
    const bool mayPair = mayKeepLoops ? count >= own_.loops.size() : count == own_.loops.size();
    const std::optional<Body> paired = mayPair ? pairLoops() : std::nullopt;
    if (paired) return paired;
    const Analyzer::Scope scope(site_.analyzer);
    for (const For* loop : own_.loops) site_.analyzer.bindLoop(*loop);
    const std::optional<Body> followed = followElements();
    return followed ? followed : reshape(mayKeepLoops);
  }

 private:
  /// Finds a loop of the same range for each own loop that has none yet.
  std::optional<Body> pairLoops() {
    Analyzer& analyzer = site_.analyzer;
    if (paired_.size() == own_.loops.size()) {
      SmallVector<Replacement> values;
      for (size_t i = 0; i < paired_.size(); ++i) values.push_back({paired_[i]->var, own_.loops[i]->var});
      return ++pairings_, ifParallel(instantiate(build_, other_.without(build_, paired_), values));
    }
    const For& loop = *own_.loops[paired_.size()];
    for (const For* other : otherLoops_) {
      if (pairings_ == kMostPairings || loop.step || std::ranges::count(paired_, other) > 0) continue;
      if (!analyzer.provesEqual(loop.begin, other->begin) || !analyzer.provesEqual(loop.end, other->end)) continue;
      paired_.push_back(other);
      if (const std::optional<Body> joined = pairLoops()) return joined;
      paired_.pop_back();
    }
    return std::nullopt;
  }

  /// Where both nests have an iteration for each element of one buffer, pairs those of the same element.
  std::optional<Body> followElements() {
    Analyzer& analyzer = site_.analyzer;
    SmallVector<Replacement> values;
    const auto isShared = [&](Stmt s) {
      const auto* store = s->as<Store>();
      const auto readsAll = [&](Expr e) {
        const auto* load = e->as<Load>();
        const auto placement = load && load->buffer == store->buffer
                                   ? Placement::of(analyzer, otherLoops_, load->indices, load->buffer->shape)
                                   : std::nullopt;
        if (placement) values = placement->iterationOf(build_, analyzer, store->indices);
        return placement.has_value();
      };
      return store && Placement::of(analyzer, own_.loops, store->indices, store->buffer->shape) &&
             findExpr(other_.body, readsAll);
    };
    if (std::ranges::none_of(own_.body, isShared)) return std::nullopt;
    return ifParallel(restate(site_, other_.without(build_, otherLoops_), values));
  }

  /// Pairs the iterations of the two nests in the order that they run.
  std::optional<Body> reshape(bool mayKeepLoops) {
    Analyzer& analyzer = site_.analyzer;
    const FusedLoops other{otherLoops_};
    const Expr total = other.extent(build_, analyzer);
    const Linear own = analyzer.linear(FusedLoops{own_.loops}.extent(build_, analyzer));
    const std::optional<Linear> each =
        own == analyzer.linear(total) ? 1 : analyzer.divideExactly(analyzer.linear(total), own);
    if (!each || (*each != 1 && !mayKeepLoops)) return std::nullopt;
    Expr position = build_.constant(0, total->type);
    for (const For* loop : own_.loops) {
      if (loop->step || !isLiteral(loop->begin, 0)) return std::nullopt;
      position = build_.add(build_.mul(position, loop->end), loop->var);
    }
    const Expr length = analyzer.expr(*each, total->type);
    const Var* inner = *each == 1 ? nullptr : build_.var("k", total->type);
    SmallVector<Replacement> values;
    other.unfuse(build_, inner ? build_.add(build_.mul(position, length), inner) : position, values);
    if (inner) analyzer.bindRange(inner, build_.constant(0, inner->type), length);
    const Body moved = restate(site_, other_.without(build_, otherLoops_), values);
    return ifParallel(inner ? build_.list({build_.loop(inner, length, moved)}) : moved);
  }

  std::optional<Body> ifParallel(Body moved) {
    StmtList both(order_ == Order::OtherFirst ? moved : own_.body);
    both.append(order_ == Order::OtherFirst ? own_.body : moved);
    const For& joined = wrapInLoops(build_, own_.loops, both)[0]->cast<For>();
    const size_t count = own_.loops.size();
    const bool isParallel = findParallelLoops(site_, joined, count).loops.size() == count;
    return isParallel ? std::optional(build_.list(both)) : std::nullopt;
  }

  const Site site_;
  Builder& build_;
  const ParallelBody& own_;
  const Nest other_;
  const LoopList otherLoops_ = other_.loops();
  const Order order_;
  LoopList paired_;
  int pairings_ = 0;
};

}  // namespace

std::optional<Body> joinNests(Site site, const ParallelBody& own, const For& other, Order order, bool mayKeepLoops) {
  const Stmt whole = &other;
  if (own.loops.empty() || hasThreads(only(whole))) return std::nullopt;
  return Joiner(site, own, other, order).join(mayKeepLoops);
}

bool commute(Site site, Body a, Body b) {
  const Accesses first(site.build, site.aliases, a);
  const Accesses second(site.build, site.aliases, b);
  const auto conflicts = [&](const RootAccesses& memory) {
    const RootAccesses* other = second.find(memory.root);
    return other && (memory.isWritten || other->isWritten);
  };
  return !first.unknownEffect && !second.unknownEffect && !findStmt<Assert>(b) &&
         std::none_of(first.roots.begin(), first.roots.end(), conflicts);
}

void assumeCommute(Site site, Body a, Body b, const Var* read, const Var* written) {
  if (!site.aliases.argumentsMayOverlap()) return;
  const Accesses first(site.build, site.aliases, a);
  const Accesses second(site.build, site.aliases, b);
  for (const RootAccesses& one : first.roots) {
    for (const RootAccesses& other : second.roots) {
      if ((one.isWritten || other.isWritten) && site.aliases.mayOverlap(one.root, other.root))
        site.aliases.assumeApart(
            one.root, other.root,
            one.root == read && other.root == written && one.accesses.size() + other.accesses.size() == 2);
    }
  }
}

}  // namespace tirflat::schedule
