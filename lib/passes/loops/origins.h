#pragma once

#include "tirflat/arith/analyzer.h"
#include "tirflat/ir/id_map.h"

namespace tirflat::loops {

/// Follows each pointer back to its parameter or allocation, to know how it is aligned and what it may overlap.
class Origins {
 public:
  /// The widest access, and the alignment that the back end gives to any allocation that needs it.
  static constexpr int kWidestBytes = 16;

  Origins(const Function& function, Analyzer& facts);

  /// Call it for every statement, in order.
  void note(Stmt s);
  /// In bytes, at most `kWidestBytes`. 0 if it is not known.
  int64_t alignmentOf(const Var* pointer) const { return origins_.get(pointer).alignment; }
  /// Whether a lane of a vector store may read what another lane writes.
  bool readsAnotherLane(const Store& store) const;

 private:
  struct Origin {
    /// Null if it is not known.
    const Var* root = nullptr;
    int64_t alignment = 0;
    bool isParameter = false;
  };

  Origin originOf(Expr pointer);

  Analyzer& facts_;
  const bool parametersMayOverlap_;
  VarMap<Origin> origins_;
};

}  // namespace tirflat::loops
