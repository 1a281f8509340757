#pragma once

// What a GPU offers. Every pass and check that needs to know asks here.

#include <span>
#include <string>

#include "tirflat/ir/intrinsic_calls.h"

namespace tirflat {

/// A tensor-core instruction, which multiplies `operand` values and adds the products to an `accumulator`.
struct MmaInstruction {
  Intrinsic op;
  DType operand;
  DType accumulator;
  /// The one to prefer comes first. Under WMMA, with each m x n there is also n x m, and all have the same k.
  std::span<const MmaShape> shapes;
  /// 80 for sm_80.
  int leastArch;

  /// Packed operands can only be loaded along k: A by rows and B by columns.
  bool needsContiguousK() const { return operand.bits < 8; }
};

/// Those of WMMA that are matmuls come first.
std::span<const MmaInstruction> mmaInstructions();
std::span<const MmaInstruction> wmmaMatmuls();
/// The one to prefer in the family `Wmma`, `Ptx` or `Hopper`. Null if there is none for these types.
const MmaInstruction* findMma(Family family, DType operand, DType accumulator);

/// A generation of NVIDIA GPUs, and what a kernel may ask of it.
struct Target {
  /// 90 and "a" for sm_90a.
  int arch = 80;
  std::string_view suffix = {};

  static constexpr int kMaxThreadsPerBlock = 1024;
  static constexpr int kMaxStaticSharedBytes = 48 * 1024;
  /// The most that one block can have, when it asks for it as dynamic shared memory.
  int maxSharedBytes() const;

  static int leastArch(Feature feature);
  /// No later generation has `wgmma`.
  bool has(Feature feature) const {
    return feature == Feature::Wgmma ? arch == 90 && suffix == "a" : arch >= leastArch(feature);
  }
  bool has(const MmaInstruction& instruction) const { return arch >= instruction.leastArch; }

  /// Reads "sm_80" or "sm_90a".
  static std::optional<Target> named(std::string_view name);
};
/// "sm_90a"
void appendTo(std::string& out, const Target& target);

}  // namespace tirflat
