#pragma once

// The keys of the annotations and attributes that mean something to tirflat. All others are carried along.

#include <string_view>

namespace tirflat::keys {

// On a function.

/// No two buffer parameters overlap.
inline constexpr std::string_view kNoAlias = "tir.noalias";
inline constexpr std::string_view kTarget = "target";
inline constexpr std::string_view kGlobalSymbol = "global_symbol";

// Pragmas, on a loop or a block, or as attributes.

inline constexpr std::string_view kPragmaPrefix = "pragma_";
inline constexpr std::string_view kTensorCore = "pragma_tensor_core";
inline constexpr std::string_view kUnroll = "pragma_unroll";
inline constexpr std::string_view kUnrollMaxStep = "pragma_auto_unroll_max_step";
inline constexpr std::string_view kUnrollExplicit = "pragma_unroll_explicit";
inline constexpr std::string_view kDisableUnroll = "disable_unroll";

// Software pipelines.

inline constexpr std::string_view kPipelineStage = "software_pipeline_stage";
inline constexpr std::string_view kPipelineOrder = "software_pipeline_order";
inline constexpr std::string_view kPipelineAsyncStages = "software_pipeline_async_stages";
/// Keeps the statements of one step together.
inline constexpr std::string_view kPipelineStep = "software_pipeline_step";
/// Asks that a copy to shared memory be two steps: into registers, and out of them.
inline constexpr std::string_view kLocalStage = "manifest_shared_memory_local_stage";
/// The same, on a block.
inline constexpr std::string_view kBlockLocalStage = "tir.manifest_shared_memory_local_stage";
/// Around the statements that fill a buffer, asks for two versions of it.
inline constexpr std::string_view kDoubleBuffer = "double_buffer_scope";

/// After its body, the asynchronous copies that were started form a group.
inline constexpr std::string_view kAsyncCommit = "async_commit_queue_scope";
inline constexpr std::string_view kAsyncWait = "async_wait_queue_scope";
/// Within a wait: its body starts once no more than this many groups are under way.
inline constexpr std::string_view kAsyncWaitCount = "async_wait_inflight_count";

// Storage.

inline constexpr std::string_view kDimAlign = "buffer_dim_align";
inline constexpr std::string_view kBindScope = "buffer_bind_scope";
inline constexpr std::string_view kBufferBound = "buffer_bound";
inline constexpr std::string_view kRealizeScope = "realize_scope";

// TileLang.

/// The name of the block around a kernel's body, until its blocks are lowered.
inline constexpr std::string_view kTileKernel = "tilelang_root";
/// The tag of a launch that the dump gives none.
inline constexpr std::string_view kUnnamedThread = "tl.unnamed";

// What tirflat's passes leave for each other.

/// On an allocation: a 2-d shared buffer that is read and written in pieces of at most 16 aligned bytes, and each of
/// whose elements is written once.
inline constexpr std::string_view kTile = "tirflat.tile";
/// On a tile's allocation: asks for `swizzle-tiles`.
inline constexpr std::string_view kSwizzle = "tirflat.swizzle";
/// Around the body of a kernel in the tile form. Its value is the number of threads that `distribute` gives a block.
inline constexpr std::string_view kThreads = "tirflat.threads";
/// On a loop or a local allocation in the tile form: the text of its `ThreadLayout`.
inline constexpr std::string_view kLayout = "tirflat.layout";
/// Around the product of two tiles: asks for `mma.sync`, or for `wgmma` in a kernel that has rings.
inline constexpr std::string_view kTileMma = "tirflat.tile_mma";
/// Around shared tiles, the nests that fill them, and their uses: other warps fill so many versions of them ahead.
inline constexpr std::string_view kRing = "tirflat.ring";
/// Around a nest that fills a ring's tile alike in all blocks of a cluster.
inline constexpr std::string_view kMulticast = "tirflat.multicast";
/// Around a nest that stores a tile of sums: asks for TMA, through so many slots of shared memory for each warp.
inline constexpr std::string_view kBulkStore = "tirflat.bulk_store";
/// In a kernel: so many blocks with consecutive numbers run together.
inline constexpr std::string_view kCluster = "tirflat.cluster";
/// Around statements that fill shared memory and read none of it: their copies may lag until its end.
inline constexpr std::string_view kMayLag = "tirflat.may_lag";
/// On a function: its matmuls fall back to narrow accesses, where others refuse a pointer that is not aligned.
inline constexpr std::string_view kAnyAlignment = "tirflat.any_alignment";
/// Around the statements of a kernel that were a call. Its value names the callee.
inline constexpr std::string_view kInlined = "tirflat.inlined";
/// Around statements in which no thread touches a global element that another writes. On a vectorized loop, the
/// same of its lanes.
inline constexpr std::string_view kIndependent = "tirflat.independent";
/// On an allocation whose barriers are all in place.
inline constexpr std::string_view kSynchronized = "tirflat.synchronized";

}  // namespace tirflat::keys
