#pragma once

// TVM 0.27 prints a PTX instruction as `T.ptx.MNEMONIC(operands..., "modifier", ...)`, with an empty string for each
// modifier that is left out. It also reads `T.ptx.MNEMONIC.modifier...(operands...)`.

#include "tirflat/ir/intrinsic.h"

namespace tirflat::script {

struct InstructionSpelling {
  Intrinsic op;
  std::string_view mnemonic;
  /// Each ends with a comma. "#d" stands for the rank of a box.
  std::string_view modifiers;
};

/// The first row of an intrinsic is the one that is printed.
inline constexpr InstructionSpelling kInstructions[] = {
    {Intrinsic::MbarrierInit, "mbarrier", "init,,shared,b64,,"},
    {Intrinsic::MbarrierArrive, "mbarrier", "arrive,,,shared,b64,,"},
    {Intrinsic::MbarrierExpect, "mbarrier", "arrive,expect_tx,,,shared,b64,,"},
    {Intrinsic::FenceMbarrierInit, "fence", "mbarrier_init,release,cluster,,"},
    {Intrinsic::FenceProxyAsync, "fence", "proxy,async,shared::cta,,"},
    {Intrinsic::TmaLoad, "cp", "async,bulk,tensor,#d,shared::cluster,global,,mbarrier::complete_tx::bytes,,,,,"},
    {Intrinsic::TmaLoad, "cp", "async,bulk,tensor,#d,shared::cta,global,mbarrier::complete_tx::bytes,"},
    {Intrinsic::TmaMulticast, "cp",
     "async,bulk,tensor,#d,shared::cluster,global,,mbarrier::complete_tx::bytes,multicast::cluster,,,,"},
    {Intrinsic::TmaStore, "cp", "async,bulk,tensor,#d,global,shared::cta,,bulk_group,,,"},
    {Intrinsic::BulkCommit, "cp", "async,bulk,commit_group,,"},
    {Intrinsic::BulkWait, "cp", "async,bulk,wait_group,,,"},
    {Intrinsic::BulkWaitRead, "cp", "async,bulk,wait_group,read,,"},
    {Intrinsic::WgmmaFence, "wgmma", "fence,sync,aligned,,"},
    {Intrinsic::WgmmaCommit, "wgmma", "commit_group,sync,aligned,,"},
    {Intrinsic::WgmmaWait, "wgmma", "wait_group,sync,aligned,,"},
    {Intrinsic::Wgmma, "wgmma", "mma_async,sync,aligned,"},
    {Intrinsic::PtxCommitGroup, "cp", "async,commit_group,,"},
    {Intrinsic::PtxWaitGroup, "cp", "async,wait_group,,"},
};

}  // namespace tirflat::script
