#pragma once

// Names for the arguments of Hopper's instructions, as `intrinsic_calls.h` has them for the others.
// The operands come in the order of PTX.

#include "tirflat/ir/intrinsic_calls.h"

namespace tirflat {

/// The threads that issue a `wgmma` together, and the rows of its result.
inline constexpr int kWarpgroupSize = 4 * kWarpSize;
inline constexpr int kWarpgroupRows = 64;
/// The widest swizzle permutes the 16-byte units of rows of so many bytes, and repeats after eight rows.
inline constexpr int kSwizzleBytes = 128;
inline constexpr int kSwizzlePeriod = 8 * kSwizzleBytes;

/// The bytes of a row under swizzle number 0 (none), 1, 2 or 3, as tensor maps and descriptors count them.
constexpr int swizzledRowBytes(int swizzle) { return 16 << swizzle; }

/// Whether the kernel's warps run freely and order themselves, as those do that use mbarriers, TMA or `wgmma`.
/// The threads of all other kernels mean what they would in lockstep.
bool runsFreely(Body body);
/// How many blocks of the kernel form a cluster. Refuses a number that no GPU allows.
int clusterSizeOf(Body body);

/// The value of a let on the host: an array in global memory as TMA sees it. Axes come innermost first.
struct TensorMap {
  Expr data;
  DType element;
  Exprs extents;
  /// In bytes, for all axes but the first.
  Exprs strides;
  /// The extents of what one instruction copies.
  SmallVector<int, 5> box;
  int swizzle;
  /// How wide the requests to the L2 cache are: 0 as needed, then 64, 128 and 256 bytes.
  int promotion;

  static TensorMap of(const Call& call);
  const Call* make(Builder& build) const;
};

/// `cp.async.bulk.tensor`: TMA copies a box between an array and shared memory, where it lies densely but for the
/// swizzle. Past the array's edges a load gives zeros, and a store is dropped.
struct BoxCopy {
  Expr tile;
  Expr map;
  Exprs corner;
  /// The mbarrier that counts the bytes of a load. Null for a store, which joins the thread's next bulk group.
  Expr barrier = nullptr;
  /// A bit for each block of the cluster that gets the box. Null for this block alone.
  Expr blocks = nullptr;

  static BoxCopy of(const Call& call);
  const Call* make(Builder& build) const;
};

/// `wgmma.mma_async`: a warpgroup starts sums += a * b. Each of its warps has 16 rows, laid out as for `mma.sync`.
struct Wgmma {
  MmaShape shape;
  DType sumType, aType, bType;
  /// The first of each thread's consecutive registers.
  const Load* sums;
  /// The descriptor of a tile in shared memory, or the first of four consecutive registers of 32 bits.
  Expr a;
  Expr b;
  /// Where this is 0, the sums start from zero.
  Expr accumulates;
  /// The tile's rows go along m or n, and not along k.
  bool transposesA = false, transposesB = false;

  int sumRegisters() const { return shape.m * shape.n / kWarpgroupSize; }
  bool hasRegistersAsA() const { return a->type.bits == 32; }
  /// "m64n8k16", "f32", "f16", "f16"
  std::array<std::string, 4> modifiers() const;
  /// The literals that follow `accumulates`.
  SmallVector<int> immediates() const;

  static Wgmma of(const Call& call);
  const Call* make(Builder& build) const;
};

/// `T.cuda.wgmma.encode_matrix_descriptor`
struct MatrixDescriptor {
  Expr target;
  Expr tile;
  /// In units of 16 bytes: from one group of columns to the next, and from one group of eight rows to the next.
  int leadingOffset, strideOffset;
  int swizzle;

  /// All the bits but those of the address.
  uint64_t bits() const;
  static MatrixDescriptor of(const Call& call);
  const Call* make(Builder& build) const;
};

/// The mbarrier that a call names first, after a check of all its arguments.
Expr mbarrierOf(const Call& call);
/// How many groups a wait leaves under way.
int groupsLeftBy(const Call& wait);
/// The register that the compiler must not move accesses to across a `T.cuda.wgmma.noop_barrier`.
const Load& pinnedBy(const Call& call);

}  // namespace tirflat
