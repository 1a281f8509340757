#pragma once

#include "passes/blocks/lower_blocks.h"
#include "tirflat/analysis/control_site.h"

namespace tirflat {

/// One access, in the indices of the block buffer even where it goes through a matched buffer.
struct TouchedBox {
  const ControlSite* site;
  /// A null `begin` stands for the whole dimension.
  std::span<const Range> box;
  bool reads;
  /// Of all of the box. An access that neither reads nor writes only needs the box to exist.
  bool writes;
  /// It may give an element its first value, which an update in place cannot.
  bool isSource;

  bool hasBoxOf(const TouchedBox& other) const {
    return std::ranges::equal(box, other.box,
                              [](Range a, Range b) { return equal(a.begin, b.begin) && equal(a.end, b.end); });
  }
};

struct BufferUses {
  const Buffer* buffer;
  /// A `Realize` or an `Allocate`.
  Stmt definition;
  const ControlSite* site;
  /// Orders the definition among those of the variables.
  uint32_t time;
  /// In the order that they run.
  std::vector<TouchedBox> accesses;
  /// Something counts on where each element lies, such as a pointer that is handed to a call.
  bool fixedLayout = false;
  /// A matched buffer states the strides.
  bool fixedStrides = false;
};

struct VarOrigin {
  /// 0 for a parameter.
  uint32_t time = 0;
  bool isLet = false;
  /// It counts a loop that holds a jump.
  bool isLeftEarly = false;
};

struct FunctionUses {
  Uniformity uniformity;
  std::vector<BufferUses> buffers = {};
  VarMap<VarOrigin> vars = {};
  /// Some threads of a block may return while others go on.
  bool threadsReturn = false;
};

/// Finds what the function really does with each block buffer, whatever `T.reads` and `T.writes` said.
FunctionUses findBufferUses(Builder& build, const OpenedBlocks& blocks);

}  // namespace tirflat
