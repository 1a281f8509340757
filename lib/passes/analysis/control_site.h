#pragma once

#include "tirflat/arith/analyzer.h"

namespace tirflat {

/// A place in a function: a loop or a guard, and through `parent` all those around it. Null is the outermost place.
/// Sites let a pass gather accesses first, and ask about them later and in any order.
struct ControlSite {
  const ControlSite* parent;
  /// 1 under the outermost place.
  int depth;
  /// Null for a guard.
  const For* loop;
  /// Of a loop, the first value and the end.
  Range values;
  /// Holds within the guard. Null for a loop, and for a guard of which nothing is known, such as a `while`.
  Expr condition;
};

inline int depthOf(const ControlSite* site) { return site ? site->depth : 0; }

inline const ControlSite* loopSite(Builder& build, const ControlSite* parent, const For& loop, Range values) {
  return build.arena().make(ControlSite{parent, depthOf(parent) + 1, &loop, values, nullptr});
}
inline const ControlSite* guardSite(Builder& build, const ControlSite* parent, Expr condition) {
  return build.arena().make(ControlSite{parent, depthOf(parent) + 1, nullptr, {}, condition});
}

/// The innermost site around both.
inline const ControlSite* commonSite(const ControlSite* a, const ControlSite* b) {
  while (a != b) {
    const ControlSite*& deeper = depthOf(a) >= depthOf(b) ? a : b;
    deeper = deeper->parent;
  }
  return a;
}

/// An analyzer that can be moved from site to site.
class SiteFacts {
 public:
  explicit SiteFacts(Builder& build) : facts_(build) {}

  Analyzer& at(const ControlSite* site) {
    const ControlSite* common = commonSite(current_, site);
    for (; current_ != common; current_ = current_->parent) facts_.closeScope();
    enter(site);
    return facts_;
  }

 private:
  void enter(const ControlSite* site) {
    if (site == current_) return;
    enter(site->parent);
    facts_.openScope();
    if (site->loop) facts_.bindRange(site->loop->var, site->values.begin, site->values.end);
    if (site->condition && site->condition->effect == Effect::Pure) facts_.assume(site->condition);
    current_ = site;
  }

  Analyzer facts_;
  const ControlSite* current_ = nullptr;
};

}  // namespace tirflat
