#pragma once

#include "passes/wmma/tiling.h"

namespace tirflat::wmma {

enum class WmmaKind : uint8_t { Fill, Load, Store, Multiply };

/// A nest that becomes WMMA calls.
struct WmmaNest {
  WmmaKind kind;
  /// The scalar store goes, and the calls come after the root of its nest.
  NodeId store, root;
  NestLoops loops;
  /// Inside `loops`. Null for always.
  Expr guard = nullptr;
  Expr fragment = nullptr;
  /// Whether the lanes must wait for each other before and after, since they now touch each other's elements.
  bool fenced = false;

  /// For `Fill`.
  Expr value = nullptr;
  /// For `Load` and `Store`.
  Tile memory;

  /// For `Multiply`. An operand has one fragment for each iteration of its own loops, which come inside the guard.
  struct Operand {
    Tile tile;
    NestLoops loops;
    /// If set, its tiles for the whole step are loaded after this statement.
    NodeId earlyAt = kNoNode;
    /// The loops of the step that then choose among them.
    NestLoops earlyLoops;
  };
  Operand a, b;
  const MmaInstruction* instruction = nullptr;
};

/// Statements of one body that keep using the local buffer. The fragments are copied to it and back around them.
struct ScalarSpan {
  NodeId first, last;
  bool writes = false;
  /// Nothing has been put in the fragments yet.
  bool isFirstUse = false;
  /// Nothing reads the fragments afterwards.
  bool isLastUse = false;
  /// Why the first statement is not a WMMA call.
  std::string reason;
};

/// All that is to be done for one accumulator. It has been proved right.
struct Plan {
  const Buffer* accumulator;
  NodeId allocation;
  FragmentLayout layout;
  /// The elements that the local buffer needs, to hold whole fragments for the spans.
  int64_t localSize = 0;
  /// In program order.
  std::vector<WmmaNest> steps;
  std::vector<ScalarSpan> spans;
  /// Local buffers that may have no reader left.
  VarList relays;
};

/// The plan for the multiply-adds that share one accumulator. A refusal is an `InputError`.
Plan match(const KernelView& kernel, std::vector<NodeId> multiplies);
/// The kernel that carries out the plans. It cannot fail.
Stmt apply(const KernelView& kernel, std::span<const Plan> plans);

/// Whether the kernel allocates the buffer, and only loads and stores reach it.
bool canPad(const KernelView& kernel, const Buffer& buffer);
/// Each padding is for another buffer.
Stmt pad(const KernelView& kernel, std::span<const Padding> paddings);

}  // namespace tirflat::wmma
