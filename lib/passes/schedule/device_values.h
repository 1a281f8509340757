#pragma once

#include "passes/schedule/nest.h"

namespace tirflat::schedule {

/// The host cannot read the device's memory, so a let that does becomes a buffer of one element.
class DeviceValues {
 public:
  explicit DeviceValues(Builder& build);

  bool canKeep(Stmt s) const;
  /// Whether `s` reads a pointer or a size, which the host would need as well.
  bool placesBuffer(Stmt s) const;
  /// Appends the buffer, and gives the store to it.
  Stmt keep(const Let& let, StmtList& out);
  /// `s` with loads in the place of the lets that were kept.
  Stmt apply(Stmt s) { return hasLoads_ ? loads_.apply(only(s))[0] : s; }

 private:
  Builder& build_;
  /// The variables that size a launch or a buffer.
  VarMap<bool> isSize_;
  Rewriter loads_;
  bool hasLoads_ = false;
};

/// Whether a let outside every loop reads memory.
bool hostReadsMemory(const Function& function);
/// Whether `tile-loops` may have to give the rest of the function to one thread, which can launch no kernel.
bool mayEndOnOneThread(const Function& function);

}  // namespace tirflat::schedule
