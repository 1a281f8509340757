// A selection sees its operands only through a few features: keys that it compares, such as `abs(x) < abs(y)`, and
// tests of one side, such as `x != 0`. Associativity is a law about three terms, so three ranks of each key, and NaN
// where the selection asks for it, stand for all values. Trying them all is a proof.

#include "analysis/selection.h"

#include <algorithm>
#include <bitset>

#include "tirflat/ir/rewriter.h"
#include "tirflat/ir/walk.h"

namespace tirflat {
namespace {

constexpr size_t kMostFeatures = 3;
/// A term's state has a digit for each feature: a rank, or this.
constexpr int kNaN = 3;
constexpr int kStates = 1 << 2 * kMostFeatures;

/// A condition's value for each pair of states.
using Table = std::bitset<size_t{kStates} * kStates>;

int digit(int state, size_t feature) { return state >> 2 * feature & 3; }

bool compare(BinaryOp op, int a, int b) {
  if (a == kNaN || b == kNaN) return op == BinaryOp::NotEqual;
  if (a == b) return op == BinaryOp::Equal || op == BinaryOp::LessEqual || op == BinaryOp::GreaterEqual;
  return op == BinaryOp::NotEqual || (op != BinaryOp::Equal && (a < b) == (op <= BinaryOp::LessEqual));
}

class SelectionProof {
 public:
  SelectionProof(Builder& build, const Reducer& reducer) : build_(build), reducer_(reducer) {
    for (size_t i = 0; i < reducer.left.size(); ++i) mirror_.push_back({reducer.right[i], reducer.left[i]});
  }

  std::optional<Ties> prove(size_t result) {
    const Expr condition = keepsLeft(build_, reducer_, result);
    const Table keeps = tableOf(condition);
    // The values that it looks at have to come from the same term as its own.
    std::vector<std::pair<size_t, Table>> keys;
    for (size_t i = 0; i < reducer_.left.size(); ++i) {
      if (!mentions(condition, reducer_.left[i]) && !mentions(condition, reducer_.right[i])) continue;
      const Expr itsOwn = keepsLeft(build_, reducer_, i);
      if (!itsOwn) return std::nullopt;
      keys.emplace_back(i, tableOf(itsOwn));
    }
    if (!isUnderstood_) return std::nullopt;

    const std::vector<int> states = possibleStates();
    bool tiesShow = false;
    bool firstWins = true;
    for (const int a : states) {
      for (const int b : states) {
        const bool keepsA = keeps[a * kStates + b];
        const bool keepsB = keeps[b * kStates + a];
        for (const auto& [key, itsOwn] : keys) {
          if (itsOwn[a * kStates + b] != keepsA && !areAlike(key, a, b)) return std::nullopt;
        }
        for (const int c : states) {
          const int leftFirst = keeps[(keepsA ? a : b) * kStates + c] ? (keepsA ? 0 : 1) : 2;
          const bool beatsC = keeps[b * kStates + c];
          const int rightFirst = keeps[a * kStates + (beatsC ? b : c)] ? 0 : beatsC ? 1 : 2;
          if (leftFirst != rightFirst) return std::nullopt;
        }
        if (keepsA != keepsB || areAlike(result, a, b)) continue;
        tiesShow = true;
        firstWins &= keepsA;
      }
    }
    return !tiesShow ? Ties::DoNotShow : firstWins ? Ties::FirstWins : Ties::FollowOrder;
  }

 private:
  struct Feature {
    /// Of the left operands.
    Expr value;
    bool mayBeNaN = false;
  };

  /// Whether two terms are known to have the same value for result `i`.
  bool areAlike(size_t i, int a, int b) const {
    for (size_t f = 0; f < features_.size(); ++f) {
      if (features_[f].value == reducer_.left[i]) return digit(a, f) == digit(b, f);
    }
    return false;
  }

  std::vector<int> possibleStates() const {
    std::vector<int> states;
    for (int state = 0; state < 1 << 2 * features_.size(); ++state) {
      bool isPossible = true;
      for (size_t f = 0; f < features_.size(); ++f) isPossible &= features_[f].mayBeNaN || digit(state, f) != kNaN;
      if (isPossible) states.push_back(state);
    }
    return states;
  }

  size_t featureOf(Expr e) {
    const Expr value = substitute(build_, e, mirror_);
    for (size_t f = 0; f < features_.size(); ++f) {
      if (equal(features_[f].value, value)) return f;
    }
    isUnderstood_ &= features_.size() < kMostFeatures;
    if (isUnderstood_) features_.push_back({value});
    return features_.empty() ? 0 : features_.size() - 1;
  }

  /// `test` gets one feature's digit for the side that `first` names, and for the other side.
  Table tabulate(Expr first, FunctionRef<bool(int, int)> test) {
    const size_t feature = featureOf(first);
    const bool isRight = mentionsAny(first, reducer_.right);
    isUnderstood_ &= !isRight || !mentionsAny(first, reducer_.left);
    Table table;
    for (int pair = 0; pair < kStates * kStates; ++pair) {
      const int left = digit(pair / kStates, feature);
      const int right = digit(pair % kStates, feature);
      table[pair] = isRight ? test(right, left) : test(left, right);
    }
    return table;
  }

  Table isNaN(Expr key) {
    const Table table = tabulate(key, [](int own, int) { return own == kNaN; });
    if (isUnderstood_) features_[featureOf(key)].mayBeNaN = true;
    return table;
  }

  Table tableOf(Expr condition) {
    if (const auto* unary = condition->as<Unary>()) return ~tableOf(unary->operand);
    if (const Call* call = asCall(condition, Intrinsic::IsNan)) return isNaN(call->args[0]);
    if (const auto* binary = condition->as<Binary>()) {
      const auto [op, left, right] = std::tuple(binary->op, binary->left, binary->right);
      if (op == BinaryOp::And) return tableOf(left) & tableOf(right);
      if (op == BinaryOp::Or) return tableOf(left) | tableOf(right);
      if (op == BinaryOp::NotEqual && equal(left, right)) return isNaN(left);
      if (op == BinaryOp::Equal && equal(left, right)) return ~isNaN(left);
      if (isComparison(op) && mentionsAny(left, reducer_.left) != mentionsAny(right, reducer_.left) &&
          mentionsAny(left, reducer_.right) != mentionsAny(right, reducer_.right) &&
          equal(substitute(build_, left, mirror_), substitute(build_, right, mirror_))) {
        return tabulate(left, [op = op](int own, int other) { return compare(op, own, other); });
      }
    }
    return tabulate(condition, [](int own, int) { return own != 0; });
  }

  Builder& build_;
  const Reducer& reducer_;
  /// From the right operands to the left ones.
  SmallVector<Replacement> mirror_;
  std::vector<Feature> features_;
  bool isUnderstood_ = true;
};

}  // namespace

Expr keepsLeft(Builder& build, const Reducer& reducer, size_t i) {
  const Expr result = reducer.results[i];
  if (asBinary(result, BinaryOp::Min)) return build.binary(BinaryOp::LessEqual, reducer.left[i], reducer.right[i]);
  if (asBinary(result, BinaryOp::Max)) return build.binary(BinaryOp::GreaterEqual, reducer.left[i], reducer.right[i]);
  const auto* select = result->as<Select>();
  if (!select) return nullptr;
  return select->ifTrue == reducer.left[i] ? select->condition : build.negation(select->condition);
}

std::optional<Ties> proveSelection(Builder& build, const Reducer& reducer, size_t i) {
  return SelectionProof(build, reducer).prove(i);
}

}  // namespace tirflat
