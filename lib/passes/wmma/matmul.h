#pragma once

#include "passes/wmma/kernel_view.h"

namespace tirflat::wmma {

/// Whether the statement has the outline of `C[i] += A[j] * B[k]`, whatever its types and indices.
bool isMultiplyAdd(const Outline& outline, NodeId id);

/// An operand whose memory may change between its copy to registers and the multiply. Its tiles are loaded at the copy.
struct EarlyLoad {
  NodeId copy;
  /// For when they cannot be.
  Diagnostic refusal;
};

/// A multiply-add in the widest nest that can be moved out of the statements around it.
struct Matmul {
  /// Its value is `a * b`, in their own type: loads from global or shared memory that the nest's root does not change.
  Nest nest;
  const MmaInstruction* instruction;
  /// A store among the same loops that gives each element its first value, before anything is added to it.
  std::optional<Nest> init;
  /// Why the nest is no wider: a note for a refusal, or none.
  std::vector<Diagnostic> limit;
  /// The local buffers that the operands pass through, nearest first.
  VarList relays;
  std::array<std::optional<EarlyLoad>, 2> early;

  const Load& operand(int side) const;
};

/// The accumulator of a GEMM, and the statements that use it.
struct Accumulator {
  const Buffer* buffer;
  NodeId allocation;
  /// In order.
  std::vector<NodeId> uses;
  /// Those of the uses that are to run on tensor cores.
  std::vector<NodeId> multiplies;
};

/// Refuses an accumulator that is not a local buffer of the kernel, or whose address is kept.
Accumulator readAccumulator(const KernelView& kernel, std::vector<NodeId> multiplies);
/// Refuses types that tensor cores lack, and operands that cannot be traced to a tile of memory.
Matmul readMatmul(const KernelView& kernel, const Accumulator& accumulator, NodeId multiply);
/// Any other use, if it is a store, in the widest nest that can be moved.
std::optional<Nest> readUse(const KernelView& kernel, const Accumulator& accumulator, NodeId use);

/// `a * b` for the loads from memory that the matmul's `term` multiplies. It fills in `relays` and `early`.
/// The kernel's analyzer is at the multiply-add.
Expr traceOperands(const KernelView& kernel, Expr term, Matmul& matmul);

}  // namespace tirflat::wmma
