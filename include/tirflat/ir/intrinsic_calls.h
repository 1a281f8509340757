#pragma once

// Names for the arguments of the longer intrinsics, so that their order is known in one place.
// `of` takes a call to that intrinsic and refuses a malformed one with a located error; `make` is its inverse.

#include "tirflat/ir/builder.h"

namespace tirflat {

/// `T.tvm_access_ptr`: the address of element `offset` of `base`, seen as an array of `element`.
struct AccessPointer {
  DType element;
  /// A pointer variable, or any other pointer, such as a further access pointer.
  Expr base;
  Expr offset;
  /// How many elements may be touched, and how: 1 for reading, 2 for writing, 3 for both.
  Expr extent;
  Expr mask;

  static AccessPointer of(const Call& call);
  /// An integer `type` asks for an address in the units of a tagged memory.
  const Call* make(Builder& build, DType type = kHandle) const;
};

/// The sizes of a matrix product: m x k times k x n.
struct MmaShape {
  int m = 0;
  int n = 0;
  int k = 0;

  /// Of the tile that a fragment of this kind holds.
  int rows(MemoryKind fragment) const { return fragment == MemoryKind::MatrixB ? k : m; }
  int columns(MemoryKind fragment) const { return fragment == MemoryKind::MatrixA ? k : n; }
  bool operator==(const MmaShape&) const = default;
};
/// "16x16x16"
void appendTo(std::string& out, MmaShape shape);

/// An element of an array of WMMA fragments. `index` counts whole fragments.
struct FragmentRef {
  const Var* data;
  Expr index;
};

/// `T.tvm_fill_fragment`
struct FillFragment {
  FragmentRef fragment;
  MmaShape shape;
  Expr value;

  static FillFragment of(const Call& call);
  const Call* make(Builder& build) const;
};

/// `T.tvm_load_matrix_sync` and `T.tvm_store_matrix_sync`
struct MatrixTransfer {
  FragmentRef fragment;
  MmaShape shape;
  Expr pointer;
  /// Elements from one row to the next, or one column to the next.
  Expr stride;
  bool columnMajor;

  static MatrixTransfer of(const Call& call);
  const Call* make(Builder& build, Intrinsic op) const;
};

/// `T.tvm_mma_sync`, `T.tvm_bmma_sync` and `T.and_bmma_sync`: d = a * b + c.
struct MmaSync {
  FragmentRef d, a, b, c;

  static MmaSync of(const Call& call);
  const Call* make(Builder& build, Intrinsic op) const;
};

/// `T.tvm_thread_allreduce`. Its combiner is the node of the nearest enclosing "reduce_scope" attribute.
struct AllReduce {
  Exprs values;
  /// A thread for which this is false supplies the identities.
  Expr condition;
  /// Where every thread of the group gets each result: a `Load` that names the place, or a pointer to it.
  Exprs results;
  /// The thread variables that are reduced over. One of extent 1 may be the literal 0.
  Exprs threads;

  static constexpr std::string_view kAttribute = "reduce_scope";
  static AllReduce of(const Call& call);
  /// The call inside its attribute.
  Stmt make(Builder& build, const Reducer& reducer) const;
};

/// A pointer, and an offset in elements of what it points to.
struct OffsetPointer {
  Expr base;
  Expr offset;
};

/// `T.ptx_cp_async`: starts a copy from global to shared memory, which a later `T.ptx_wait_group` completes.
struct AsyncCopy {
  DType element;
  OffsetPointer target;
  OffsetPointer source;
  /// 4, 8 or 16.
  int bytes;
  /// Null for always. Where it is false nothing is read, and the target is filled with zeros.
  Expr predicate;

  static AsyncCopy of(const Call& call);
  const Call* make(Builder& build) const;
};

/// `T.ptx_ldmatrix`: a warp loads 8x8 matrices of 16-bit items. Lane 8 * i + r gives the address of row r of matrix i.
struct LoadMatrices {
  DType element;
  bool transposed;
  /// 1, 2 or 4. Each lane gets 4 bytes of each matrix.
  int count;
  OffsetPointer target;
  OffsetPointer source;

  static LoadMatrices of(const Call& call);
  const Call* make(Builder& build) const;
};

/// `T.ptx_mma`: c += a * b, on each lane's registers, in the layouts of PTX's `mma.sync` with row-major A and
/// column-major B.
struct PtxMma {
  MmaShape shape;
  DType aType, bType, cType;
  OffsetPointer a, b, c;
  bool saturate;

  static PtxMma of(const Call& call);
  const Call* make(Builder& build) const;
};

inline bool isPointer(Expr e) { return e->type.isHandle() && !e->as<StringImm>(); }
/// A pointer as so many elements after another.
struct PointerStep {
  Expr base;
  /// Null for an element of a buffer that is not flat.
  Expr count;
  DType element;
};
/// Nothing unless it is an address, an access pointer or a byte offset.
std::optional<PointerStep> asPointerStep(Expr pointer);
/// The type of the elements that a pointer expression points to, or void if it does not say.
DType pointeeOf(Expr pointer);
/// The variable that a pointer expression offsets, or null if there is none.
const Var* baseOf(Expr pointer);

}  // namespace tirflat
