#pragma once

// Recognises attention: a matmul, a softmax along its rows, and a matmul with the weights that gives.

#include <variant>

#include "passes/schedule/matmul.h"

namespace tirflat::schedule {

/// For each of `rows` and `features`, the sum over `keys` of `softmax(score) * value`. A score is a function of
/// `logit`, which is the sum of `query * key` over `depth`. All is written for the loops of `output`.
struct Attention {
  /// The last matmul, which has the epilogue.
  Matmul output;
  LoopList rows;
  FusedLoops keys, features, depth;
  Expr query, key, value;
  const Var* logit;
  Expr score;
  /// Where this is false a key has no weight, although its score counts towards the maximum. Null for nowhere.
  Expr counts;
  /// What the maximum starts from.
  double floor;
  /// In which the weights are multiplied.
  DType weight;
  /// The nests that make the logits, their maxima and the sums of the weights, and the temporaries that they store.
  StmtList stages;
  VarList temporaries;
  /// Where the source computes each of these.
  SourceLoc logitLoc, maximumLoc, powerLoc, sumLoc;
};

/// A `T.Select` or a `T.if_then_else`.
struct Choice {
  Expr condition, ifTrue, ifFalse;
};
std::optional<Choice> asChoice(Expr e);

/// `before` is what precedes `last` in its body. The obstacle is empty where there is no softmax at all.
std::variant<Attention, std::string> matchAttention(Site site, Body before, const For& last);

}  // namespace tirflat::schedule
