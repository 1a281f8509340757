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
               std::vector<Axis> axes, const Matmul* matmul)
    : KernelView(kernel), layout_(layout), nest_(nest), loc_(kernel.outline.loc(nest.store)), axes_(std::move(axes)) {
  for (const NestLoop& lane : kernel.lanes()) values_.push_back({lane.var, 0});
  for (const NestLoop& loop : nest.loops) values_.push_back({loop.var, 0});

  NestLoops patchLoops;
  const Linear part = addLoop("part", extentOf(layout.spare), patchLoops);
  const Linear rowTile = addLoop("tile_row", layout.rowTiles(), patchLoops);
  const Linear columnTile = addLoop("tile_column", layout.columnTiles(), patchLoops);
  assign(layout.spare, part);
  assign(layout.rows, alongRun(rowTile, "row", layout.shape.m));
  assign(layout.columns, alongRun(columnTile, "column", layout.shape.n));
  const NestLoops depthLoops = matmul ? takeDepth(*matmul) : NestLoops();
  Linear start = takeLoops(analyzer.linear(registerIndex) - layout.origin);
  loops.insert(loops.end(), depthLoops.begin(), depthLoops.end());
  loops.insert(loops.end(), patchLoops.begin(), patchLoops.end());
  for (const VarList& vars : {VarList(warps.divergent()), varsOf(nest.loops), varsOf(within_)}) divergent_.append(vars);

  if (nest.guard) {
    const Expr uniform =
        uniformCondition(build, analyzer, nest.guard, divergent_, [&](const Linear& sum) { return change(sum); });
    if (!uniform) {
      fail(loc_, "the guard `", describe(nest.guard), "` may hold for only a part of a ", layout.shape,
           " tile; make the sizes multiples of the tile, or pad the operands with zeros and guard only the final ",
           "store");
    }
    analyzer.assume(uniform);
    start = analyzer.refine(start);
    if (!isLiteral(uniform, 1)) guard = warps.join(uniform);
  }
  const auto patch = analyzer.dependsOn(start, divergent_) ? std::nullopt : layout.numberAt(analyzer, start);
  if (!patch) refuseLayout();
  fragment = expr(*patch * layout.tiles() + (part * layout.rowTiles() + rowTile) * layout.columnTiles() + columnTile);
}

/// `tile * side` plus a new coordinate. It is one variable until `change` has let its digits join again.
Linear Tiling::alongRun(const Linear& tile, std::string_view name, int side) {
  const Linear position = tile * side + addLoop(name, side, within_);
  NestLoops whole;
  Linear var = addLoop(name, analyzer.bounds(position).hi + 1, whole);
  values_.push_back({whole[0].var, position});
  return var;
}

void Tiling::assign(const Var* var, int64_t divisor, const Linear& value) {
  std::ranges::find(values_, var, &Value::var)->sum.add(value, divisor);
}

void Tiling::assign(const LayoutSplits& splits, const Linear& number) {
  int64_t weight = 1;
  for (const LayoutSplit& split : splits) {
    const Linear value = digit(number, weight, split.extent);
    split.lane ? assign(split.lane, split.step, value) : assignRegister(split, value);
    weight *= split.extent;
  }
}

/// This nest may have split or fused the register index otherwise than the one that the layout came from.
void Tiling::assignRegister(const LayoutSplit& split, const Linear& value) {
  for (int64_t covered = 1; covered < split.extent;) {
    const int64_t step = split.step * covered;
    auto axis = std::ranges::find_if(axes_, [&](const Axis& a) {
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
    assign(taken.var, taken.divisor, digit(value, covered, count));
    covered *= count;
  }
}

/// Makes a tile's depth out of axes along which both operands move, and gives the loop over such tiles.
NestLoops Tiling::takeDepth(const Matmul& matmul) {
  const int depth = layout_.shape.k;
  const Run run = takeRun(axes_, depth, [](const Axis& axis) {
    return axis.extent > 1 && axis.strides[0] == 0 && axis.strides[1] > 0 && axis.strides[2] > 0;
  });
  if (const int64_t found = extentOf(run); found % depth != 0) {
    const std::string message =
        concat("the loops sum over ", found, found == 1 ? " element" : " evenly spaced elements", " at a time; ",
               matmul.instruction->operand, " needs a multiple of ", depth);
    throw InputError({Severity::Error, loc_, message, matmul.limit});
  }
  NestLoops tiles;
  const Linear tile = addLoop(run.back().var->name, extentOf(run) / depth, tiles, LoopKind::Serial);
  const Linear number = alongRun(tile, "depth", depth);
  int64_t weight = 1;
  for (const Axis& axis : run) {
    assign(axis.var, axis.divisor, digit(number, weight, axis.extent));
    weight *= axis.extent;
  }
  return tiles;
}

/// Makes loops of the axes that are left, and gives the register index at which a patch starts.
Linear Tiling::takeLoops(Linear registerIndex) {
  // The axes that have been taken move the register index only within a patch, so its start is where they are all 0.
  const std::vector<Value> taken = values_;
  for (const Axis& axis : axes_) {
    const auto loop = std::ranges::find(nest_.loops, axis.var, &NestLoop::var);
    // Fragments stay in registers only if their indices are constants.
    const LoopKind kind = axis.strides[0] != 0 ? LoopKind::Unrolled : loop->kind;
    assign(axis.var, axis.divisor, addLoop(axis.var->name, axis.extent, loops, kind));
  }
  for (size_t i = warps.lanes().size(); i < values_.size(); ++i) {
    registerIndex = analyzer.refine(registerIndex, values_[i].var, values_[i].sum - taken[i].sum);
  }
  return warps.split(analyzer, registerIndex);
}

Linear Tiling::change(Linear sum) const {
  sum = warps.split(analyzer, sum);
  for (const Value& value : values_) sum = analyzer.refine(sum, value.var, value.sum);
  return sum;
}

void Tiling::refuseLayout() const {
  fail(loc_, "these loops do not cover whole ", layout_.shape.m, "x", layout_.shape.n,
       " tiles of the accumulator in the order of its first multiply; give each use the same loops and index");
}

bool Tiling::followsColumns(Expr index) const {
  return analyzer.dependsOn(change(analyzer.linear(index)), {&within_[kColumn].var, 1});
}

bool Tiling::isOneToOne(Expr index) const {
  VarList vars = varsOf(loops);
  vars.append(varsOf(within_));
  const Linear address = change(analyzer.linear(index));
  return analyzer.isInjective({&address, 1}, vars, vars);
}

Tile Tiling::tile(const Buffer& buffer, Expr index, MemoryKind kind) const {
  const MemoryKind memory = buffer.scope().kind;
  if ((memory != MemoryKind::Global && memory != MemoryKind::Shared) || buffer.scope().isTagged()) {
    fail(loc_, nameOf(buffer), " is in ", buffer.scope().name, " memory; a tile must be in shared or global memory");
  }
  const NestLoop& down = within_[kind == MemoryKind::MatrixB ? kDepth : kRow];
  const NestLoop& across = within_[kind == MemoryKind::MatrixA ? kDepth : kColumn];
  const Linear address = change(analyzer.linear(index));
  const auto at = [&](int row, int column) {
    return analyzer.refine(analyzer.refine(address, down.var, row), across.var, column);
  };
  const Linear offset = at(0, 0);
  const Linear rowStride = at(1, 0) - offset;
  const Linear columnStride = at(0, 1) - offset;
  const Linear even = offset + analyzer.multiply(rowStride, analyzer.linear(down.var)) +
                      analyzer.multiply(columnStride, analyzer.linear(across.var));
  if (address.overflowed || address != even || analyzer.dependsOn(offset, divergent_) ||
      analyzer.dependsOn(rowStride, divergent_) || analyzer.dependsOn(columnStride, divergent_)) {
    fail(loc_, "the elements of ", nameOf(buffer), " at `", describe(index), "` do not form a ", down.extent, "x",
         across.extent, " tile with evenly spaced rows and columns; use a layout without a swizzle or a skew");
  }

  const bool columnMajor = columnStride != 1;
  const Linear& stride = columnMajor ? columnStride : rowStride;
  const int64_t contiguous = columnMajor ? down.extent : across.extent;
  if ((columnMajor && rowStride != 1) || !analyzer.provesLessEqual(contiguous, stride) ||
      stride.value().value_or(0) > INT32_MAX) {
    fail(loc_, "the rows of a ", down.extent, "x", across.extent, " tile of ", nameOf(buffer), " are ",
         describe(expr(rowStride, index->type)), " elements apart and its columns ",
         describe(expr(columnStride, index->type)),
         "; one of the two must be 1, and the other at least the tile's side");
  }
  requireAligned(buffer, offset, stride, static_cast<int>(contiguous), index->type);
  const Linear span = stride * (down.extent * across.extent / contiguous - 1) + contiguous;
  return {&buffer, expr(offset, index->type), expr(stride), expr(span, index->type), columnMajor};
}

void Tiling::requireAligned(const Buffer& buffer, const Linear& offset, const Linear& stride, int contiguous,
                            DType type) const {
  const int alignment = tileAlignment(buffer.dtype, contiguous);
  const int bytes = alignment * buffer.dtype.bits / 8;
  const Buffer* whole = aliases.bufferOf(buffer.data);
  if (aliases.rootOf(buffer.data) != buffer.data) {
    fail(loc_, nameOf(buffer), " lies over a computed pointer, which may not be aligned to ", bytes,
         " bytes; index the buffer that it points into");
  } else if (const int found = (whole ? *whole : buffer).alignment; found % bytes != 0) {
    fail(loc_, nameOf(buffer), " is aligned to ", found, " bytes; a tile needs align=", bytes, " or more");
  }
  const bool badStride = analyzer.knownFactor(stride) % alignment != 0;
  if (!badStride && analyzer.knownFactor(offset) % alignment == 0) return;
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
