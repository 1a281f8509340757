// The WMMA calls. Each acts once for a warp, on whole fragments, which are held as row-major tiles.

#include <algorithm>

#include "interp/intrinsics.h"
#include "interp/profiler.h"
#include "interp/tile.h"

namespace tirflat::interp {
namespace {

struct FragmentRegs {
  Reg data;
  Reg index;
};

/// One warp's part in one call.
class WarpCall {
 public:
  WarpCall(Machine& m, const AccessSite& access, Lane first) : m_(m), access_(access), first_(first) {}

  SourceLoc loc() const { return access_.where.loc; }

  /// The value of an operand, which all lanes must agree on.
  Word operand(const Reg& reg, std::string_view what) const {
    const Column values = m_.column(reg);
    for (Lane lane = 1; lane < kWarpSize; ++lane) {
      if (values[first_ + lane] == values[first_]) continue;
      m_.fault(access_.where, first_ + lane, "the ", what, " of ", m_.describe(access_, first_),
               " differs between lanes 0 and ", lane, " of a warp");
    }
    return values[first_];
  }

  struct Fragment {
    Word pointer;
    Memory* memory;
    Tile tile;
  };

  /// With no `shape`, the fragment has the one that it was filled or loaded with.
  Fragment fragment(const FragmentRegs& regs, MmaShape shape) const {
    const Word data = operand(regs.data, "fragment");
    Memory& memory = m_.memoryAt(data, access_, first_);
    if (!Scope{memory.kind}.isFragment()) fault("takes '", memory.name, "' for fragments, but its scope is not wmma.*");
    if (memory.shape.m == 0) memory.shape = shape;
    if (memory.shape.m == 0) fault("reads '", memory.name, "' before it is set");
    if (shape.m != 0 && shape != memory.shape) {
      fault("uses '", memory.name, "' at ", shape, ", but its fragments are ", memory.shape);
    }
    Tile tile(memory.shape.rows(memory.kind), memory.shape.columns(memory.kind), memory.dtype.element());
    m_.countSteps(1, tile.words.size() / 4, access_.where);
    const int bits = static_cast<int>(tile.words.size()) * tile.type.bits;
    return {m_.advance(data, operand(regs.index, "fragment index"), bits, access_.where, first_), &memory,
            std::move(tile)};
  }

  void read(Tile& tile, Word pointer, Word stride, bool columnMajor) const {
    Tile lines = columnMajor ? Tile(tile.columns, tile.rows, tile.type) : std::move(tile);
    forEachRow(lines, pointer, stride,
               [&](Word start, std::span<Word> row) { m_.read(start, lines.type, row, access_, first_); });
    tile = columnMajor ? lines.transposed() : std::move(lines);
  }
  void write(const Tile& tile, Word pointer, Word stride, bool columnMajor) const {
    Tile lines = columnMajor ? tile.transposed() : tile;
    forEachRow(lines, pointer, stride,
               [&](Word start, std::span<Word> row) { m_.write(start, lines.type, row, access_, first_); });
  }
  void read(Fragment& fragment) const {
    m_.read(fragment.pointer, fragment.tile.type, fragment.tile.words, access_, first_);
  }
  void write(const Fragment& fragment) const {
    m_.write(fragment.pointer, fragment.tile.type, fragment.tile.words, access_, first_);
  }

  /// Each row starts at a multiple of 16 bytes, or of its own length if that is less.
  void checkAlignment(const Tile& tile, Word pointer, Word stride, bool columnMajor) const {
    if (m_.memoryAt(pointer, access_, first_).provisional) return;
    const int bits = std::min(128, (columnMajor ? tile.rows : tile.columns) * tile.type.bits);
    if (const int64_t offset = Pointer::offsetOf(pointer); offset % bits != 0) {
      fault("needs a pointer that is a multiple of ", bits / 8, " bytes, but it is at byte ", offset / 8);
    }
    if (stride % bits * tile.type.bits % bits != 0) {
      fault("needs a stride that is a multiple of ", bits / 8, " bytes, but it is ", stride, " elements of ",
            tile.type);
    }
  }

  /// Shared memory serves eight rows of 16 bytes at a time, as for `ldmatrix`, or four of 32 for wide accumulators.
  void observe(Profiler::Site& site, const Tile& tile, Word pointer, Word stride, bool columnMajor) const {
    const int lines = columnMajor ? tile.columns : tile.rows;
    const int bits = (columnMajor ? tile.rows : tile.columns) * tile.type.bits;
    const int piece = std::min(bits, 128);
    const int side = tile.type.bits == 32 && bits > piece ? 2 : 1;
    site.bytes = piece / 8;
    std::vector<Word> pieces;
    for (int bit = 0; bit < bits; bit += side * piece) {
      for (int i = 0; i < lines * side; ++i)
        pieces.push_back(pointer + i / side * stride * tile.type.bits + bit + i % side * piece);
    }
    m_.mode.profiler->notePieces(m_, site, pieces, first_);
  }

  void expectKind(const Fragment& fragment, MemoryKind kind, std::string_view scope) const {
    if (fragment.memory->kind != kind) fault("needs '", fragment.memory->name, "' to be in ", scope);
  }

 private:
  template <class Visit>
  void forEachRow(Tile& tile, Word pointer, Word stride, Visit visit) const {
    for (int row = 0; row < tile.rows; ++row) {
      if (row != 0) pointer = m_.advance(pointer, stride, tile.type.bits, access_.where, first_);
      visit(pointer, std::span(&tile.at(row, 0), tile.columns));
    }
  }
  template <class... Parts>
  [[noreturn]] void fault(const Parts&... parts) const {
    m_.fault(access_.where, first_, m_.describe(access_, first_), " ", parts...);
  }

  Machine& m_;
  const AccessSite& access_;
  Lane first_;
};

void multiply(Machine& m, const WarpCall& warp, TileProduct product, const std::array<FragmentRegs, 4>& operands) {
  WarpCall::Fragment a = warp.fragment(operands[1], {});
  if (Profiler* profiler = m.mode.profiler) {
    profiler->tensorOps += 2.0 * a.memory->shape.m * a.memory->shape.n * a.memory->shape.k;
    return;
  }
  WarpCall::Fragment b = warp.fragment(operands[2], a.memory->shape);
  WarpCall::Fragment c = warp.fragment(operands[3], a.memory->shape);
  WarpCall::Fragment d = warp.fragment(operands[0], a.memory->shape);
  warp.expectKind(a, MemoryKind::MatrixA, "wmma.matrix_a");
  warp.expectKind(b, MemoryKind::MatrixB, "wmma.matrix_b");
  for (const auto* sums : {&c, &d}) warp.expectKind(*sums, MemoryKind::Accumulator, "wmma.accumulator");
  for (auto* operand : {&a, &b, &c}) warp.read(*operand);
  for (size_t i = 0; i < c.tile.words.size(); ++i) d.tile.words[i] = m.cast(c.tile.words[i], c.tile.type, d.tile.type);
  multiplyAccumulate(m, product, a.tile, b.tile, d.tile, warp.loc());
  warp.write(d);
}

}  // namespace

void requireMatrixType(DType type, SourceLoc loc) {
  if (isMinifloat(type)) Compiler::refuse(loc, "a tensor-core call on ", type.element(), " cannot be run");
}

void wmma(Compiler& c, const Call& node) {
  const auto regsOf = [&](const FragmentRef& fragment) {
    if (const Memory* memory = c.originOf(fragment.data)) requireMatrixType(memory->dtype, node.loc);
    return FragmentRegs{c.scalar(fragment.data), c.scalar(fragment.index)};
  };
  const auto emitForWarps = [&](auto act) {
    c.emit([act, access = c.accessBy(node, true)](Machine& m) {
      forEachWarp(m, *access, [&](Lane first) { act(m, WarpCall(m, *access, first)); });
    });
  };

  if (node.op == Intrinsic::FillFragment) {
    const auto fill = FillFragment::of(node);
    requireMatrixType(fill.value->type, node.loc);
    emitForWarps([regs = regsOf(fill.fragment), shape = fill.shape, filler = c.operand(fill.value),
                  type = fill.value->type](Machine& m, const WarpCall& warp) {
      WarpCall::Fragment fragment = warp.fragment(regs, shape);
      fragment.tile.words.assign(fragment.tile.words.size(),
                                 m.cast(warp.operand(filler, "value"), type, fragment.tile.type));
      warp.write(fragment);
    });
  } else if (node.op == Intrinsic::LoadMatrixSync || node.op == Intrinsic::StoreMatrixSync) {
    const auto transfer = MatrixTransfer::of(node);
    const bool loads = node.op == Intrinsic::LoadMatrixSync;
    Profiler::Site* const site =
        siteOf(c, node, transfer.pointer, loads ? Profiler::Kind::Load : Profiler::Kind::Store, 0);
    emitForWarps([regs = regsOf(transfer.fragment), shape = transfer.shape, start = c.scalar(transfer.pointer),
                  step = c.scalar(transfer.stride), columnMajor = transfer.columnMajor, loads,
                  site](Machine&, const WarpCall& warp) {
      WarpCall::Fragment fragment = warp.fragment(regs, shape);
      const Word pointer = warp.operand(start, "pointer");
      const Word stride = warp.operand(step, "stride");
      warp.checkAlignment(fragment.tile, pointer, stride, columnMajor);
      if (site) {
        warp.observe(*site, fragment.tile, pointer, stride, columnMajor);
      } else if (loads) {
        warp.read(fragment.tile, pointer, stride, columnMajor);
        warp.write(fragment);
      } else {
        warp.read(fragment);
        warp.write(fragment.tile, pointer, stride, columnMajor);
      }
    });
  } else {
    const auto mma = MmaSync::of(node);
    const TileProduct product = node.op == Intrinsic::MmaSync    ? TileProduct::Multiply
                                : node.op == Intrinsic::BmmaSync ? TileProduct::XorBits
                                                                 : TileProduct::AndBits;
    const std::array operands{regsOf(mma.d), regsOf(mma.a), regsOf(mma.b), regsOf(mma.c)};
    emitForWarps([=](Machine& m, const WarpCall& warp) { multiply(m, warp, product, operands); });
  }
}

}  // namespace tirflat::interp
