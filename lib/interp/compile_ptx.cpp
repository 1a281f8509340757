// The PTX instructions cp.async, ldmatrix and mma. Unlike WMMA's, their operands have fixed places in the registers
// of a warp's lanes, which the PTX manual gives in terms of groups of four lanes.

#include <utility>

#include "interp/intrinsics.h"
#include "interp/profiler.h"
#include "interp/tile.h"

namespace tirflat::interp {
namespace {

constexpr int kGroupLanes = 4;
constexpr int kGroups = kWarpSize / kGroupLanes;

struct Position {
  int row;
  int column;
};

/// Item `i` of a lane, in a matrix of `rows` whose rows are dealt out to a group's lanes in runs of `run` items.
/// This is the layout of A and of C, and of B transposed.
Position positionOf(int lane, int i, int rows, int run) {
  const int bands = rows / kGroups;
  const int which = i / run;
  return {lane / kGroupLanes + which % bands * kGroups,
          (which / bands * kGroupLanes + lane % kGroupLanes) * run + i % run};
}

/// A run of A or B fills a 32-bit register.
int runOf(DType type) { return std::max(32 / type.bits, 1); }
constexpr int kAccumulatorRun = 2;

bool hasKnownLayout(const PtxMma& mma) {
  const auto [m, n, k] = mma.shape;
  const int bits = mma.aType.bits;
  if (bits < 4 || !std::has_single_bit(mma.aType.bits) || bits != mma.bType.bits || mma.cType.bits < 16) return false;
  const int narrowest = kGroupLanes * runOf(mma.aType);
  return (m == 8 || m == 16) && n == 8 && (k == narrowest || (m == 16 && k == 2 * narrowest));
}

/// Warp memory is a row of `count` items for each lane, which T.mma_fill and T.mma_store leave implicit.
Word ownItems(Machine& m, Word pointer, Word count, int bits, const AccessSite& access, Lane lane) {
  if (m.memoryAt(pointer, access, lane).kind != MemoryKind::Warp) return pointer;
  return m.advance(pointer, count, bits * static_cast<int>(lane % kWarpSize), access.where, lane);
}

Reg pointerAt(Compiler& c, const OffsetPointer& pointer, DType fallback, SourceLoc loc) {
  const DType pointee = pointeeOf(pointer.base);
  const Reg base = c.scalar(pointer.base);
  return c.advance(base, c.scalar(pointer.offset), (pointee.isVoid() ? fallback : pointee).totalBits(), loc);
}

/// PTX cannot transpose bytes. TVM gives that call another meaning: it loads a 32x16 tile as two B operands, and the
/// source's offset is the tile's stride.
void loadTransposedBytes(Compiler& c, const Call& node, Reg target) {
  const auto load = LoadMatrices::of(node);
  if (load.count != 4) c.refuse(node.loc, "a transposed T.", node.name, " of bytes must load 4 matrices");
  c.emit([=, source = c.scalar(load.source.base), stride = c.scalar(load.source.offset),
          access = c.accessBy(node)](Machine& m) {
    for (Lane lane : m.active()) {
      for (int i = 0; i < 16; ++i) {
        const auto [column, row] = positionOf(static_cast<int>(lane % kWarpSize), i % 8, kGroups, 4);
        const Word start = m.advance(m.column(source)[lane], m.column(stride)[lane], row * 8, access->where, lane);
        m.copy(m.column(target)[lane] + i * 8, start + (column + i / 8 * kGroups) * 8, 8, *access, lane);
      }
    }
  });
}

}  // namespace

HeldTile held(Compiler& c, Reg registers, int rows, int columns, int run, bool transposed) {
  std::vector<int> places;
  for (int lane = 0; lane < kWarpSize; ++lane) {
    for (int i = 0; i < rows * columns / kWarpSize; ++i) {
      const auto [row, column] = positionOf(lane, i, transposed ? columns : rows, run);
      places.push_back(transposed ? column * columns + row : row * columns + column);
    }
  }
  return {registers, c.keep<int>(places)};
}

void checkAligned(Machine& m, Word pointer, int bytes, const AccessSite& access, Lane lane) {
  const int64_t offset = Pointer::offsetOf(pointer);
  if (offset % (bytes * 8) == 0) return;
  m.fault(access.where, lane, m.describe(access, lane), " needs an address that is a multiple of ", bytes,
          " bytes, but has byte ", offset / 8, " of ", m.memoryAt(pointer, access, lane).name);
}

void asyncCopy(Compiler& c, const Call& node) {
  if (!c.inKernel()) c.refuse(node.loc, "T.", node.name, " cannot be run outside a kernel");
  if (node.op == Intrinsic::PtxCommitGroup) {
    return c.emit([](Machine& m) {
      for (Lane lane : m.active()) m.commitCopies(lane);
    });
  }
  if (node.op == Intrinsic::PtxWaitGroup) {
    return c.emit([groupsLeft = c.scalar(node.args[0]), at = c.where(node.loc)](Machine& m) {
      for (Lane lane : m.active()) m.awaitCopies(m.column(groupsLeft)[lane], at, lane);
    });
  }
  const auto copy = AsyncCopy::of(node);
  const Reg target = pointerAt(c, copy.target, copy.element, node.loc);
  const Reg source = pointerAt(c, copy.source, copy.element, node.loc);
  const Reg enabled = copy.predicate ? c.scalar(copy.predicate) : c.constant(1);
  observe(c, node, copy.source.base, Profiler::Kind::Load, source, copy.bytes, enabled);
  observe(c, node, copy.target.base, Profiler::Kind::Store, target, copy.bytes, c.constant(1));
  c.emit([=, bytes = copy.bytes, access = c.accessBy(node)](Machine& m) {
    for (Lane lane : m.active()) {
      const Word from = m.column(source)[lane];
      const Word to = m.column(target)[lane];
      if (m.column(enabled)[lane] != 0) checkAligned(m, from, bytes, *access, lane);
      checkAligned(m, to, bytes, *access, lane);
      if (m.column(enabled)[lane] != 0) {
        m.copy(to, from, bytes * 8, *access, lane);
      } else {
        const DType unit = DType::UInt(std::min(m.memoryAt(to, *access, lane).storage.grain, 32));
        for (int bit = 0; bit < bytes * 8; bit += unit.bits) m.write(to + bit, unit, 0, *access, lane);
      }
      m.startCopy(to, bytes, *access, lane);
    }
  });
}

void loadMatrices(Compiler& c, const Call& node) {
  const auto load = LoadMatrices::of(node);
  const Reg target = pointerAt(c, load.target, load.element, node.loc);
  if (load.transposed && load.element.bits == 8) return loadTransposedBytes(c, node, target);
  const Reg source = pointerAt(c, load.source, load.element, node.loc);
  if (Profiler::Site* site = siteOf(c, node, load.source.base, Profiler::Kind::Load, 16)) {
    // Only a matmul takes what it loads.
    return c.emit([=, rows = static_cast<size_t>(load.count) * kGroups, access = c.accessBy(node)](Machine& m) {
      const Column pointers = m.column(source);
      forEachWarp(m, *access, [&](Lane first) {
        SmallVector<Word, kWarpSize> starts;
        for (Lane row = 0; row < rows; ++row) starts.push_back(pointers[first + row]);
        m.mode.profiler->notePieces(m, *site, starts, first);
      });
    });
  }
  c.emit([=, count = load.count, transposed = load.transposed, access = c.accessBy(node)](Machine& m) {
    forEachWarp(m, *access, [&](Lane first) {
      const Column rows = m.column(source);
      for (Lane row = first; row < first + count * kGroups; ++row) checkAligned(m, rows[row], 16, *access, row);
      for (int lane = 0; lane < kWarpSize; ++lane) {
        for (int i = 0; i < 2 * count; ++i) {
          auto [row, column] = positionOf(lane, i % 2, kGroups, 2);
          if (transposed) std::swap(row, column);
          m.copy(m.column(target)[first + lane] + i * 16, rows[first + i / 2 * kGroups + row] + column * 16, 16,
                 *access, first + lane);
        }
      }
    });
  });
}

void ptxMma(Compiler& c, const Call& node) {
  const auto mma = PtxMma::of(node);
  for (DType type : {mma.aType, mma.bType, mma.cType}) requireMatrixType(type, node.loc);
  if (!hasKnownLayout(mma)) c.refuse(node.loc, "T.", node.name, " at ", mma.shape, " on ", mma.aType, " cannot be run");
  if (countsMma(c, mma.shape)) return;
  const auto [rows, columns, depth] = mma.shape;
  const HeldTile heldA = held(c, pointerAt(c, mma.a, mma.aType, node.loc), rows, depth, runOf(mma.aType), false);
  const HeldTile heldB = held(c, pointerAt(c, mma.b, mma.bType, node.loc), depth, columns, runOf(mma.bType), true);
  const HeldTile heldSum = held(c, pointerAt(c, mma.c, mma.cType, node.loc), rows, columns, kAccumulatorRun, false);
  c.emit([=, access = c.accessBy(node)](Machine& m) {
    Tile a(mma.shape.m, mma.shape.k, mma.aType);
    Tile b(mma.shape.k, mma.shape.n, mma.bType);
    Tile sum(mma.shape.m, mma.shape.n, mma.cType);
    forEachWarp(m, *access, [&](Lane first) {
      heldA.read(m, a, first, *access);
      heldB.read(m, b, first, *access);
      heldSum.read(m, sum, first, *access);
      for (Tile* factor : {&a, &b}) {
        for (Word& word : factor->type == kFloat32 ? std::span(factor->words) : std::span<Word>()) {
          if (m.isNumber(word)) word &= ~lowBits(13);  // a tf32 has 13 bits fewer
        }
      }
      const TileProduct product = mma.saturate ? TileProduct::MultiplySaturating : TileProduct::Multiply;
      multiplyAccumulate(m, product, a, b, sum, access->where.loc);
      heldSum.write(m, sum, first, *access);
      m.countSteps(1, sum.words.size(), access->where);
    });
  });
}

/// `T.mma_fill(count, registers, offset)` and `T.mma_store(16, 16, tile, registers, offset, stride)`.
void accumulatorTransfer(Compiler& c, const Call& node) {
  const Exprs args = node.args;
  const bool fills = node.op == Intrinsic::MmaFill;
  const OffsetPointer sums = fills ? OffsetPointer{args[1], args[2]} : OffsetPointer{args[3], args[4]};
  const DType type = pointeeOf(sums.base).isVoid() ? node.type : pointeeOf(sums.base);
  c.requireStorable(type, node.loc);
  const Reg registers = pointerAt(c, sums, type, node.loc);
  const AccessSite* access = c.accessBy(node);
  if (fills) {
    return c.emit([=, items = c.scalar(args[0])](Machine& m) {
      for (Lane lane : m.active()) {
        const Word count = m.column(items)[lane];
        const Word start = ownItems(m, m.column(registers)[lane], count, type.bits, *access, lane);
        for (Word i = 0; i < count; ++i) m.write(start + i * type.bits, type.element(), 0, *access, lane);
      }
    });
  }
  constexpr int kSide = 16;
  constexpr int kItems = kSide * kSide / kWarpSize;
  if (!isLiteral(args[0], kSide) || !isLiteral(args[1], kSide))
    c.refuse(node.loc, "T.", node.name, " takes only 16x16 tiles");
  const DType stored = pointeeOf(args[2]).isVoid() ? type : pointeeOf(args[2]);
  c.requireStorable(stored, node.loc);
  for (DType side : {type, stored}) requireMatrixType(side, node.loc);
  const Reg tile = c.scalar(args[2]), stride = c.scalar(args[5]);
  const auto placeOf = [=](Machine& m, Lane lane, int item) {
    const auto [row, column] = positionOf(static_cast<int>(lane % kWarpSize), item, kSide, kAccumulatorRun);
    return m.advance(m.column(tile)[lane], m.column(stride)[lane], row * stored.bits, access->where, lane) +
           column * stored.bits;
  };
  c.emit([=, site = siteOf(c, node, args[2], Profiler::Kind::Store, stored.bits / 8)](Machine& m) {
    for (int i = 0; site && i < kItems; ++i)
      m.mode.profiler->noteLanes(m, *site, [&](Lane lane) { return placeOf(m, lane, i); });
    for (Lane lane : m.active()) {
      const Word start = ownItems(m, m.column(registers)[lane], kItems, type.bits, *access, lane);
      for (int i = 0; i < kItems; ++i) {
        const Word item = m.read(start + i * type.bits, type.element(), *access, lane);
        m.write(placeOf(m, lane, i), stored.element(), m.cast(item, type.element(), stored.element()), *access, lane);
      }
    }
  });
}

}  // namespace tirflat::interp
