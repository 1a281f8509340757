#pragma once

#include <optional>

#include "tirflat/arith/analyzer.h"

namespace tirflat {

/// A place in a function: a loop or a guard, and through `parent` all those around it. Null is the outermost place.
/// Sites let a pass gather accesses first, and ask about them later and in any order.
struct ControlSite {
  const ControlSite* parent;
  /// 1 under the outermost place.
  int depth;
  /// Null for a guard and for a `while`.
  const For* loop;
  /// The loop's variable, or one that counts its iterations. Null for a guard.
  const Var* counter;
  /// Of the counter, the first value and the end.
  Range values;
  /// Holds within the guard. Null for a loop, and for a guard of which nothing is known.
  Expr condition;
};

inline int depthOf(const ControlSite* site) { return site ? site->depth : 0; }

inline const ControlSite* counterSite(Builder& build, const ControlSite* parent, const For* loop, const Var* counter,
                                      Range values) {
  return build.arena().make(ControlSite{parent, depthOf(parent) + 1, loop, counter, values, nullptr});
}

inline const ControlSite* loopSite(Builder& build, const ControlSite* parent, const For& loop, Range values) {
  return counterSite(build, parent, &loop, loop.var, values);
}

inline const ControlSite* guardSite(Builder& build, const ControlSite* parent, Expr condition) {
  return build.arena().make(ControlSite{parent, depthOf(parent) + 1, nullptr, nullptr, {}, condition});
}

/// The innermost site around both.
inline const ControlSite* commonSite(const ControlSite* a, const ControlSite* b) {
  while (a != b) {
    const ControlSite*& deeper = depthOf(a) >= depthOf(b) ? a : b;
    deeper = deeper->parent;
  }
  return a;
}

/// Moves an analyzer from site to site. One that it borrows is back where it was when the cursor ends.
class SiteCursor {
 public:
  explicit SiteCursor(Builder& build) : own_(build), analyzer_(*own_) {}
  explicit SiteCursor(Analyzer& analyzer) : analyzer_(analyzer) {}
  SiteCursor(const SiteCursor&) = delete;
  ~SiteCursor() { at(nullptr); }

  Analyzer& at(const ControlSite* site) {
    const ControlSite* common = commonSite(current_, site);
    for (; current_ != common; current_ = current_->parent) analyzer_.closeScope();
    enter(site);
    return analyzer_;
  }

 private:
  void enter(const ControlSite* site) {
    if (site == current_) return;
    enter(site->parent);
    analyzer_.openScope();
    if (site->counter) analyzer_.bindRange(site->counter, site->values.begin, site->values.end);
    if (site->condition) analyzer_.assume(site->condition);
    current_ = site;
  }

  std::optional<Analyzer> own_;
  Analyzer& analyzer_;
  const ControlSite* current_ = nullptr;
};

}  // namespace tirflat
