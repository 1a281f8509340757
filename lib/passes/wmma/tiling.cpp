#include "passes/wmma/tiling.h"

#include <algorithm>
#include <cstdlib>

#include "tirflat/analysis/uniformity.h"
#include "tirflat/script/script.h"
#include "tirflat/support/integer_math.h"

namespace tirflat::wmma {
namespace {

/// A tile's address and leading dimension must be multiples of this many elements: 16 bytes, or one row or column of
/// `contiguous` elements if that is less.
int tileAlignment(DType element, int contiguous) { return std::min(128 / element.bits, contiguous); }

enum Coordinate : uint8_t { kRow, kColumn, kDepth };

/// The least stride in an address that breaks the alignment, and is long enough to be that of a row.
std::optional<int64_t> misalignedPitch(const Linear& offset, const Linear& stride, int contiguous, int alignment) {
  std::vector<int64_t> strides = {stride.value().value_or(0), offset.constant};
  for (const Term& term : offset.terms) strides.push_back(std::abs(term.coefficient));
  std::erase_if(strides, [&](int64_t s) { return s < contiguous || s > INT32_MAX || s % alignment == 0; });
  return strides.empty() ? std::nullopt : std::optional(*std::min_element(strides.begin(), strides.end()));
}

}  // namespace

Tiling::Tiling(const KernelView& kernel, const FragmentLayout& layout, const Nest& nest, Expr registerIndex,
               std::vector<Axis> axes)
    : kernel_(kernel),
      analyzer_(kernel.analyzer),
      layout_(layout),
      nest_(nest),
      loc_(kernel.outline.loc(nest.store)),
      start_(analyzer_.linear(registerIndex) - layout.origin),
      axes_(std::move(axes)) {
  for (const NestLoop& lane : kernel.lanes()) values_.push_back({lane.var, 0});
  for (const NestLoop& loop : nest.loops) values_.push_back({loop.var, 0});

  const Linear part = newVar("part", extentOf(layout.spare), patchLoops_);
  const Linear rowTile = newVar("tile_row", layout.rowTiles(), patchLoops_);
  const Linear columnTile = newVar("tile_column", layout.columnTiles(), patchLoops_);
  inPatch_ = (part * layout.rowTiles() + rowTile) * layout.columnTiles() + columnTile;
  assign(layout.spare, part);
  assign(layout.rows, alongRun(rowTile, "row", layout.shape.m));
  assign(layout.columns, alongRun(columnTile, "column", layout.shape.n));
}

Linear Tiling::newVar(std::string_view name, int64_t extent, NestLoops& list, LoopKind kind) {
  if (extent == 1) return 0;
  list.push_back({kernel_.build.var(name), extent, kind});
  bindLoops(analyzer_, kernel_.build, {list.back()});
  return analyzer_.linear(list.back().var);
}

/// `tile * side` plus a new coordinate. It is one variable until `change` has let its digits join again.
Linear Tiling::alongRun(const Linear& tile, std::string_view name, int side) {
  const Linear position = tile * side + newVar(name, side, within_);
  NestLoops whole;
  Linear var = newVar(name, analyzer_.bounds(position).hi + 1, whole);
  values_.push_back({whole[0].var, position});
  return var;
}

void Tiling::assign(const Var* var, int64_t divisor, const Linear& digit) {
  std::find_if(values_.begin(), values_.end(), [&](const Value& v) { return v.var == var; })->sum.add(digit, divisor);
}

void Tiling::assign(const LayoutSplits& splits, const Linear& number) {
  int64_t weight = 1;
  for (const LayoutSplit& split : splits) {
    const Linear digit = analyzer_.floorMod(analyzer_.floorDiv(number, weight), split.extent);
    if (split.lane) {
      assign(split.lane, split.step, digit);
    } else {
      assignRegister(split, digit);
    }
    weight *= split.extent;
  }
}

/// This nest may have split or fused the register index otherwise than the one that the layout came from.
void Tiling::assignRegister(const LayoutSplit& split, const Linear& digit) {
  for (int64_t covered = 1; covered < split.extent;) {
    const int64_t step = split.step * covered;
    auto axis = std::find_if(axes_.begin(), axes_.end(), [&](const Axis& a) {
      return a.strides[0] > 0 && step % a.strides[0] == 0 && step < a.strides[0] * a.extent &&
             a.extent % (step / a.strides[0]) == 0;
    });
    if (axis == axes_.end()) refuseLayout();
    if (axis->strides[0] < step) {
      const Axis low = axis->takeLow(step / axis->strides[0]);
      axis = axes_.insert(axis + 1, low) - 1;
    }
    const int64_t count = std::min(axis->extent, split.extent / covered);
    if (axis->extent % count != 0 || split.extent / covered % count != 0) refuseLayout();
    const Axis taken = axis->takeLow(count);
    assign(taken.var, taken.divisor, analyzer_.floorMod(analyzer_.floorDiv(digit, covered), count));
    covered *= count;
  }
}

int64_t Tiling::takeDepth() {
  const int depth = layout_.shape.k;
  const Run run = takeRun(axes_, depth, [](const Axis& axis) {
    return axis.extent > 1 && axis.strides[0] == 0 && axis.strides[1] > 0 && axis.strides[2] > 0;
  });
  if (extentOf(run) % depth != 0) return extentOf(run);
  const Linear tile = newVar(run.back().var->name, extentOf(run) / depth, depthLoops_, LoopKind::Serial);
  const Linear number = alongRun(tile, "depth", depth);
  int64_t weight = 1;
  for (const Axis& axis : run) {
    assign(axis.var, axis.divisor, analyzer_.floorMod(analyzer_.floorDiv(number, weight), axis.extent));
    weight *= axis.extent;
  }
  return depth;
}

void Tiling::dropRepeats() {
  std::erase_if(axes_, [](const Axis& axis) { return axis.even && axis.strides[0] == 0; });
}

void Tiling::finish() {
  // The axes that have been taken move the register index only within a patch, so its start is where they are all 0.
  const std::vector<Value> taken = values_;
  for (const Axis& axis : axes_) {
    const auto loop =
        std::find_if(nest_.loops.begin(), nest_.loops.end(), [&](const NestLoop& l) { return l.var == axis.var; });
    // Fragments stay in registers only if their indices are constants.
    const LoopKind kind = axis.strides[0] != 0 ? LoopKind::Unrolled : loop->kind;
    assign(axis.var, axis.divisor, newVar(axis.var->name, axis.extent, loops_, kind));
  }
  for (size_t i = kernel_.warps.lanes().size(); i < values_.size(); ++i) {
    start_ = analyzer_.refine(start_, values_[i].var, values_[i].sum - taken[i].sum);
  }
  start_ = kernel_.warps.split(analyzer_, start_);
  loops_.insert(loops_.end(), depthLoops_.begin(), depthLoops_.end());
  loops_.insert(loops_.end(), patchLoops_.begin(), patchLoops_.end());
  divergent_.append(kernel_.warps.divergent());
  divergent_.append(varsOf(nest_.loops));
  divergent_.append(varsOf(within_));
}

Linear Tiling::change(Linear sum) const {
  sum = kernel_.warps.split(analyzer_, sum);
  for (const Value& value : values_) sum = analyzer_.refine(sum, value.var, value.sum);
  return sum;
}

Expr Tiling::expr(const Linear& sum, DType type) const { return kernel_.warps.join(analyzer_.expr(sum, type)); }

void Tiling::refuseLayout() const {
  fail(loc_, "these loops do not cover whole ", layout_.shape.m, "x", layout_.shape.n,
       " tiles of the accumulator in the order of its first multiply; give each use the same loops and index");
}

Linear Tiling::fragment() const {
  const auto number = analyzer_.dependsOn(start_, divergent_) ? std::nullopt : layout_.numberAt(analyzer_, start_);
  if (!number) refuseLayout();
  return *number * layout_.tiles() + inPatch_;
}

Expr Tiling::assumeGuard() {
  if (!nest_.guard) return nullptr;
  const Expr guard = uniformCondition(kernel_.build, analyzer_, nest_.guard, divergent_,
                                      [&](const Linear& sum) { return change(sum); });
  if (!guard) {
    fail(loc_, "the guard `", describe(nest_.guard), "` may hold for only a part of a ", layout_.shape,
         " tile; make the sizes multiples of the tile, or pad the operands with zeros and guard only the final store");
  }
  analyzer_.assume(guard);
  start_ = analyzer_.refine(start_);
  return isLiteral(guard, 1) ? nullptr : kernel_.warps.join(guard);
}

bool Tiling::followsColumns(Expr index) const {
  return analyzer_.dependsOn(change(analyzer_.linear(index)), {&within_[kColumn].var, 1});
}

bool Tiling::isOneToOne(Expr index) const {
  VarList vars = varsOf(loops_);
  vars.append(varsOf(within_));
  const Linear address = change(analyzer_.linear(index));
  return analyzer_.isInjective({&address, 1}, vars, vars);
}

Tile Tiling::tile(const Buffer& buffer, Expr index, MemoryKind kind) const {
  const MemoryKind memory = buffer.scope().kind;
  if ((memory != MemoryKind::Global && memory != MemoryKind::Shared) || buffer.scope().isTagged()) {
    fail(loc_, nameOf(buffer), " is in ", buffer.scope().name, " memory; a tile must be in shared or global memory");
  }
  const NestLoop& down = within_[kind == MemoryKind::MatrixB ? kDepth : kRow];
  const NestLoop& across = within_[kind == MemoryKind::MatrixA ? kDepth : kColumn];
  const Linear address = change(analyzer_.linear(index));
  const auto at = [&](int row, int column) {
    return analyzer_.refine(analyzer_.refine(address, down.var, row), across.var, column);
  };
  const Linear offset = at(0, 0);
  const Linear rowStride = at(1, 0) - offset;
  const Linear columnStride = at(0, 1) - offset;
  const Linear even = offset + analyzer_.multiply(rowStride, analyzer_.linear(down.var)) +
                      analyzer_.multiply(columnStride, analyzer_.linear(across.var));
  if (address.overflowed || address != even || analyzer_.dependsOn(offset, divergent_) ||
      analyzer_.dependsOn(rowStride, divergent_) || analyzer_.dependsOn(columnStride, divergent_)) {
    fail(loc_, "the elements of ", nameOf(buffer), " at `", describe(index), "` do not form a ", down.extent, "x",
         across.extent, " tile with evenly spaced rows and columns; use a layout without a swizzle or a skew");
  }

  const bool columnMajor = columnStride != 1;
  const Linear& stride = columnMajor ? columnStride : rowStride;
  const int64_t contiguous = columnMajor ? down.extent : across.extent;
  if ((columnMajor && rowStride != 1) || !analyzer_.provesLessEqual(contiguous, stride) ||
      stride.value().value_or(0) > INT32_MAX) {
    fail(loc_, "the rows of a ", down.extent, "x", across.extent, " tile of ", nameOf(buffer), " are ",
         describe(expr(rowStride, index->type)), " elements apart and its columns ",
         describe(expr(columnStride, index->type)),
         "; one of the two must be 1, and the other at least the tile's side");
  }
  requireAligned(buffer, offset, stride, static_cast<int>(contiguous), index->type);
  const Linear span = stride * (down.extent * across.extent / contiguous - 1) + contiguous;
  return {&buffer, expr(offset, index->type), expr(stride, kInt32), expr(span, index->type), columnMajor};
}

void Tiling::requireAligned(const Buffer& buffer, const Linear& offset, const Linear& stride, int contiguous,
                            DType type) const {
  const int alignment = tileAlignment(buffer.dtype, contiguous);
  const int bytes = alignment * buffer.dtype.bits / 8;
  const Buffer* whole = kernel_.aliases.bufferOf(buffer.data);
  if (kernel_.aliases.rootOf(buffer.data) != buffer.data) {
    fail(loc_, nameOf(buffer), " lies over a computed pointer, which may not be aligned to ", bytes,
         " bytes; index the buffer that it points into");
  } else if (const int found = (whole ? *whole : buffer).alignment; found % bytes != 0) {
    fail(loc_, nameOf(buffer), " is aligned to ", found, " bytes; a tile needs align=", bytes, " or more");
  }
  const bool badStride = analyzer_.knownFactor(stride) % alignment != 0;
  if (!badStride && analyzer_.knownFactor(offset) % alignment == 0) return;
  const std::string found =
      badStride ? concat("the rows of ", nameOf(buffer), " are ", describe(expr(stride, type)), " elements apart")
                : concat("a tile of ", nameOf(buffer), " starts at element ", describe(expr(offset, type)));
  const InputError refusal(refusalAt(loc_, found, "; ", buffer.dtype, " needs a multiple of ", alignment, " (", bytes,
                                     " bytes), so pad the rows or copy the tile to shared memory first"));
  const auto pitch = misalignedPitch(offset, stride, contiguous, alignment);
  if (!pitch || buffer.scope().kind != MemoryKind::Shared) throw InputError(refusal);
  // An odd number of 16-byte units puts eight rows on different banks.
  const int64_t unit = tileAlignment(buffer.dtype, INT32_MAX);
  throw NeedsPadding(refusal, {&buffer, *pitch, (ceilDiv(*pitch, unit) | 1) * unit});
}

}  // namespace tirflat::wmma
