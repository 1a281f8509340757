#pragma once

#include <memory>
#include <vector>

#include "tirflat/arith/interval.h"
#include "tirflat/arith/linear.h"
#include "tirflat/support/function_ref.h"

namespace tirflat {

/// Which variables a let-bound value comes from, other lets looked through.
struct Origins {
  SmallVector<const Var*> vars;
  /// There are too many to list, or the value is private to a thread.
  bool unknown = false;
};

/// What is known about one atom, beyond what follows from its operands.
struct AtomFacts {
  Interval range;
  /// Divides the value.
  int64_t factor = 1;
  /// For a loop's variable: its first and last values, if they read no memory.
  const Linear* first = nullptr;
  const Linear* last = nullptr;
  /// For a let's variable. `value` is null if it is not looked through.
  const Origins* origins = nullptr;
  const Linear* value = nullptr;
  /// Rises with each variable that is bound. 0 for a variable that comes from outside.
  uint32_t bindOrder = 0;
  /// The newest entry of the list of constraints that name this atom, counted from 1.
  uint32_t newestLink = 0;
};

/// Stores what is known at one place, in scopes that undo themselves. It draws no conclusions.
class Facts {
 public:
  void openScope();
  void closeScope();
  /// Stands for what is known, so that answers can be cached under it. The end of a scope brings the earlier one back.
  uint64_t epoch() const { return epoch_; }

  const AtomFacts& of(const Atom* atom) const { return atom->id < atoms_.size() ? atoms_[atom->id] : nothing_; }
  /// The reference is good until the next call.
  AtomFacts& change(const Atom* atom);
  AtomFacts& bind(const Atom* variable);

  // Copies that last as long as the current scope.
  const Linear* keep(const Linear& sum);
  const Origins* keep(const Origins& origins);

  /// Records that `sum` is not negative.
  void addConstraint(const Linear& sum);
  bool hasConstraints() const { return !links_.empty(); }
  /// Whether `test` holds for one of the newest constraints that name `atom`. Older ones are passed over,
  /// which keeps a function with many guards linear.
  bool anyConstraint(const Atom* atom, const auto& test) const {
    uint32_t link = of(atom).newestLink;
    for (size_t seen = 0; link != 0 && seen < kMostConsulted; ++seen, link = links_[link - 1].older) {
      if (test(*links_[link - 1].constraint)) return true;
    }
    return false;
  }

  /// For conditions that are no inequality between sums.
  void addCondition(Expr condition, bool holds);
  std::optional<bool> recall(Expr condition) const;

 private:
  static constexpr size_t kMostConsulted = 8;

  struct Undo {
    uint32_t atom;
    AtomFacts before;
  };
  struct Link {
    const Linear* constraint;
    uint32_t older;
  };
  struct Condition {
    Expr condition;
    bool holds;
  };
  struct Marks {
    size_t undo, links, conditions, sums, origins;
    uint64_t epoch;
  };

  /// A stack whose items keep their addresses, and are reused once popped.
  template <class T>
  struct Pool {
    std::vector<std::unique_ptr<T>> items;
    size_t used = 0;

    const T* push(const T& value) {
      if (used == items.size()) items.push_back(std::make_unique<T>());
      return &(*items[used++] = value);
    }
  };

  std::vector<AtomFacts> atoms_;
  AtomFacts nothing_;
  SmallVector<Undo, 32> undo_;
  SmallVector<Link> links_;
  SmallVector<Condition> conditions_;
  Pool<Linear> sums_;
  Pool<Origins> origins_;
  SmallVector<Marks, 32> scopes_;
  uint64_t epoch_ = 1;
  uint64_t epochCount_ = 1;
  uint32_t bindCount_ = 0;
};

}  // namespace tirflat
