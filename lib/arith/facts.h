#pragma once

#include <array>
#include <bit>
#include <memory>
#include <utility>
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
  /// The same for the products of this atom of which something is known.
  uint32_t newestProduct = 0;
};

/// Stores what is known at one place, in scopes that undo themselves. It draws no conclusions.
class Facts {
 public:
  void openScope();
  void closeScope();

  /// The facts that an answer was drawn from, so that it can be kept until one of them changes.
  struct Basis {
    /// A bit for each subject that was looked up. Many share a bit, which only costs answers that still hold.
    uint64_t subjects = 0;
    /// The latest change to one of those: its place among the changes that stand, counted from 1, and a number that no
    /// other has. Changes are undone last first, so while it stands, all before it do.
    size_t depth = 0;
    uint64_t change = 0;
  };
  /// Notes what is looked up while it lasts.
  class Watch {
   public:
    explicit Watch(const Facts& facts) : facts_(facts), outer_(std::exchange(facts.lookedUp_, 0)) {}
    Watch(const Watch&) = delete;
    ~Watch() { facts_.lookedUp_ |= outer_; }
    Basis basis() const { return facts_.basisOf(facts_.lookedUp_); }

   private:
    const Facts& facts_;
    uint64_t outer_;
  };
  /// Whether a scope that it rests on has ended, so that it will never hold again.
  bool isUndone(const Basis& basis) const {
    return basis.depth != 0 && (basis.depth > undo_.size() || undo_[basis.depth - 1].number != basis.change);
  }
  /// Whether the facts are as they were. If so, they count as looked up again.
  bool recheck(const Basis& basis) const {
    if (isUndone(basis)) return false;
    for (uint64_t rest = basis.depth == undo_.size() ? 0 : basis.subjects; rest != 0; rest &= rest - 1) {
      if (depths_[std::countr_zero(rest)] > basis.depth) return false;
    }
    lookedUp_ |= basis.subjects;
    return true;
  }

  const AtomFacts& of(const Atom* atom) const {
    lookUp(subjectOf(atom));
    return peek(atom);
  }
  /// The reference is good until the next call.
  AtomFacts& change(const Atom* atom);
  AtomFacts& bind(const Atom* variable);

  // Copies that last as long as the current scope.
  const Linear* keep(const Linear& sum);
  const Origins* keep(const Origins& origins);

  /// Records that `sum` is not negative.
  void addConstraint(const Linear& sum);
  /// Whether `test` holds for one of the newest constraints that name `atom`. Older ones are passed over,
  /// which keeps a function with many guards linear.
  bool anyConstraint(const Atom* atom, const auto& test) const { return anyLink(atom, &AtomFacts::newestLink, test); }
  /// The same for the products that have `atom` as a factor, and a range or a constraint of their own.
  bool anyProduct(const Atom* atom, const auto& test) const { return anyLink(atom, &AtomFacts::newestProduct, test); }

  /// For conditions that are no inequality between sums.
  void addCondition(Expr condition, bool holds);
  std::optional<bool> recall(Expr condition) const;

 private:
  static constexpr size_t kMostConsulted = 8;

  // The subjects. A guard adds constraints to all its atoms, but seldom narrows one, so the two are kept apart.
  static uint32_t subjectOf(const Atom* atom) { return atom->id % 64; }
  static uint32_t constraintsOf(const Atom* atom) { return ~atom->id % 64; }
  static constexpr uint32_t kConditions = 32;

  void lookUp(uint32_t subject) const { lookedUp_ |= uint64_t{1} << subject; }
  const AtomFacts& peek(const Atom* atom) const { return atom->id < atoms_.size() ? atoms_[atom->id] : nothing_; }
  Basis basisOf(uint64_t subjects) const {
    size_t depth = 0;
    for (uint64_t rest = subjects; rest != 0; rest &= rest - 1)
      depth = std::max<size_t>(depth, depths_[std::countr_zero(rest)]);
    return {subjects, depth, depth == 0 ? 0 : undo_[depth - 1].number};
  }
  bool anyLink(const Atom* atom, uint32_t AtomFacts::*list, const auto& test) const {
    lookUp(constraintsOf(atom));
    uint32_t link = peek(atom).*list;
    for (size_t seen = 0; link != 0 && seen < kMostConsulted; ++seen, link = links_[link - 1].older) {
      if (test(*links_[link - 1].sum)) return true;
    }
    return false;
  }
  void addLink(const Atom* atom, uint32_t AtomFacts::*list, const Linear* sum);
  /// Before something is learnt about a product.
  void tellFactors(const Atom* product);
  /// `atom` is null for the conditions.
  void noteChange(uint32_t subject, const Atom* atom);

  struct Undo {
    uint32_t subject;
    uint32_t earlierDepth;
    uint64_t number;
    const Atom* atom;
    AtomFacts before;
  };
  struct Link {
    const Linear* sum;
    uint32_t older;
  };
  struct Condition {
    Expr condition;
    bool holds;
  };
  struct Marks {
    size_t undo, links, conditions, sums, origins;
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
  /// For each subject, the place of its latest change in `undo_`, counted from 1.
  std::array<uint32_t, 64> depths_{};
  uint64_t changeCount_ = 0;
  mutable uint64_t lookedUp_ = 0;
  uint32_t bindCount_ = 0;
};

}  // namespace tirflat
