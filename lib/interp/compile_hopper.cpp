// Hopper's instructions: mbarriers, TMA and wgmma. `Cluster` keeps their order, and this file moves their data.

#include "interp/cluster.h"
#include "interp/intrinsics.h"
#include "interp/profiler.h"
#include "interp/tile.h"
#include "tirflat/ir/hopper.h"

namespace tirflat::interp {
namespace {

constexpr int kUnitBytes = 16;
constexpr int kWarpRows = 16;

/// A swizzle mixes the number of each line of 128 bytes into the numbers of its units.
int64_t swizzled(int64_t address, int swizzle) {
  return address ^ (address / kSwizzleBytes & lowBits(swizzle)) * kUnitBytes;
}

template <class Act>
void forEachThread(Compiler& c, const Call& node, Act act) {
  c.emit([act, access = c.accessBy(node)](Machine& m) {
    for (Lane lane : m.active()) act(m, *access, lane);
  });
}

void mbarrier(Compiler& c, const Call& node) {
  const Reg pointer = c.scalar(mbarrierOf(node));
  const Reg operand = node.args.size() > 1 ? c.scalar(node.args[1]) : c.constant(1);
  forEachThread(c, node, [=, op = node.op](Machine& m, const AccessSite& access, Lane lane) {
    const Word barrier = m.column(pointer)[lane];
    const Word value = m.column(operand)[lane];
    if (op == Intrinsic::MbarrierInit) return m.cluster->initialize(barrier, value, access, lane);
    if (op == Intrinsic::MbarrierWait) return m.cluster->waitFor(barrier, value, access, lane);
    m.cluster->arrive(barrier, op == Intrinsic::MbarrierArriveRemote ? value : m.cluster->rank(),
                      op == Intrinsic::MbarrierArrive ? value : 1, op == Intrinsic::MbarrierExpect ? value : 0, access,
                      lane);
  });
}

/// Loads or stores, as `event` says, the part of a box that is one unit of shared memory. `index` is of its first
/// element. Gives its place in the array, or 0 if it lies outside.
Word transferUnit(Machine& m, const CompiledMap& map, std::span<const int64_t> index, Word unit, const Event& event,
                  const AccessSite& access, Lane lane) {
  const int bits = map.element.bits;
  const int64_t width = m[map.extents[0]];
  bool exists = index[0] >= 0 && index[0] < width;
  for (size_t axis = 1; axis < index.size(); ++axis) exists &= index[axis] >= 0 && index[axis] < m[map.extents[axis]];
  Word place = m[map.data];
  for (size_t axis = 0; exists && axis < index.size(); ++axis) {
    const int64_t bytes =
        applyInteger(BinaryOp::Mul, index[axis], axis == 0 ? bits / 8 : m[map.strides[axis - 1]], kInt64).value;
    place = m.advance(place, bytes, 8, access.where, lane);
  }
  const int present = exists ? static_cast<int>(std::min<int64_t>((width - index[0]) * bits, kUnitBytes * 8)) : 0;
  if (present > 0 && present < kUnitBytes * 8 && !event.writes) {
    m.fault(access.where, lane, "TMA stores whole units of 16 bytes, so it overruns rows of ", width * bits / 8);
  }
  if (present > 0)
    event.writes ? m.copy(unit, place, present, access, lane) : m.copy(place, unit, present, access, lane);
  for (int bit = present; event.writes && bit < kUnitBytes * 8; bit += bits) {
    m.write(unit + bit, DType::UInt(bits), 0, access, lane);
  }
  return present > 0 ? place : 0;
}

void transferBox(Machine& m, const CompiledMap& map, std::span<const int64_t> corner, Word tile, const Event& event,
                 int rank, Profiler::Site* site, const AccessSite& access, Lane lane) {
  std::vector<Word> places;
  const int bytes = map.element.bits / 8;
  const int64_t start = Pointer::offsetOf(tile) / 8;
  SmallVector<int64_t, 5> index(corner);
  for (int64_t byte = 0; byte < map.boxBytes; byte += kUnitBytes) {
    int64_t rest = byte / bytes;
    for (size_t axis = 0; axis < index.size(); rest /= map.box[axis++])
      index[axis] = corner[axis] + rest % map.box[axis];
    const Word unit = tile + (swizzled(start + byte, map.swizzle) - start) * 8;
    m.cluster->noteAsynchronous(event, unit, kUnitBytes, rank, access, lane,
                                [&] { places.push_back(transferUnit(m, map, index, unit, event, access, lane)); });
  }
  if (site) m.mode.profiler->notePieces(m, *site, places, lane);
}

void boxCopy(Compiler& c, const Call& node) {
  const BoxCopy copy = BoxCopy::of(node);
  const CompiledMap* map = c.tensorMap(copy.map);
  if (!map || map->box.size() != copy.corner.size()) {
    c.refuse(node.loc, "T.", node.name, " needs a tensor map of rank ", copy.corner.size(),
             " that this function makes with T.tensormap_encode_tiled");
  }
  Value coordinates;
  for (const Expr coordinate : copy.corner)
    coordinates.push_back(c.cast(c.scalar(coordinate), coordinate->type, kInt32, node.loc));
  const Reg tile = c.scalar(copy.tile);
  const bool loads = copy.barrier != nullptr, multicasts = copy.blocks != nullptr;
  const Reg barrier = loads ? c.scalar(copy.barrier) : Reg();
  const Reg blocks = multicasts ? c.scalar(copy.blocks) : Reg();
  Profiler::Site* const site =
      siteOf(c, node, map->array, loads ? Profiler::Kind::Load : Profiler::Kind::Store, kUnitBytes);
  forEachThread(c, node, [=, coordinates = c.keep<Reg>(coordinates)](Machine& m, const AccessSite& access, Lane lane) {
    Cluster& cluster = *m.cluster;
    SmallVector<int64_t, 5> corner;
    for (const Reg& coordinate : coordinates) corner.push_back(m.column(coordinate)[lane]);
    const Word first = m.column(tile)[lane];
    checkAligned(m, first, kSwizzleBytes << map->swizzle, access, lane);
    if (corner[0] * map->element.bits % (kUnitBytes * 8) != 0 || (!loads && std::ranges::min(corner) < 0)) {
      m.fault(access.where, lane,
              "a box must start at a multiple of 16 bytes in its row, and a stored one in the array");
    }
    m.countSteps(1, map->boxBytes / kUnitBytes, access.where);
    if (!loads) {
      const Event event = cluster.startInGroup(Event::BulkStore, access.where.loc, lane);
      return transferBox(m, *map, corner, first, event, cluster.rank(), site, access, lane);
    }
    const uint64_t mask = multicasts ? m.column(blocks)[lane] : 1 << cluster.rank();
    for (int rank = 0; rank < 16; ++rank) {
      if ((mask >> rank & 1) == 0) continue;
      const Event event = cluster.startLoad(m.column(barrier)[lane], rank, map->boxBytes, access, lane);
      // A multicast reads the array once.
      transferBox(m, *map, corner, first, event, rank, rank == std::countr_zero(mask) ? site : nullptr, access, lane);
    }
  });
}

void descriptor(Compiler& c, const Call& node) {
  const MatrixDescriptor fields = MatrixDescriptor::of(node);
  const Reg target = c.scalar(fields.target);
  forEachThread(
      c, node,
      [=, tile = c.scalar(fields.tile), bits = fields.bits()](Machine& m, const AccessSite& access, Lane lane) {
        checkAligned(m, m.column(tile)[lane], kUnitBytes, access, lane);
        const int64_t address = m.cluster->addressOf(m.column(tile)[lane], access, lane);
        m.write(m.column(target)[lane], kUInt64, static_cast<Word>(bits | (address / kUnitBytes & lowBits(14))), access,
                lane);
      });
}

/// Fills `tile`, whose rows go along m or n, with those from `firstRow` on of what a descriptor describes.
void readDescribed(Machine& m, Reg descriptors, bool isTransposed, int firstRow, Tile& tile, const Event& event,
                   const AccessSite& access, Lane first) {
  const auto bits = static_cast<uint64_t>(m.column(descriptors)[first]);
  for (Lane lane : m.active()) {
    if (m.column(descriptors)[lane] != m.column(descriptors)[first])
      m.fault(access.where, lane, "the threads of a warp give this wgmma different descriptors");
  }
  const auto field = [&](int shift) { return static_cast<int64_t>(bits >> shift & lowBits(14)) * kUnitBytes; };
  const int64_t start = field(0), leading = field(16), stride = field(32);
  const auto swizzle = static_cast<int>((4 - (bits >> 62)) % 4);
  const int64_t rowBytes = swizzledRowBytes(swizzle);
  const int bytes = tile.type.bits / 8;
  const int run = kUnitBytes / bytes;
  std::array<Word, kUnitBytes> unit;
  for (int row = 0; row < tile.rows; row += isTransposed ? run : 1) {
    for (int k = 0; k < tile.columns; k += isTransposed ? 1 : run) {
      // Eight lines lie together. Without a swizzle, a transposed tile has the two offsets the other way round.
      const int64_t line = isTransposed ? k : firstRow + row, byte = (isTransposed ? firstRow + row : k) * bytes;
      const bool swaps = isTransposed && swizzle == 0;
      const int64_t address = start + line / 8 * (swaps ? leading : stride) + line % 8 * rowBytes +
                              byte / rowBytes * (swaps ? stride : leading) + byte % rowBytes;
      const Word pointer = m.cluster->pointerAt(swizzled(address, swizzle), access, first);
      m.cluster->noteAsynchronous(event, pointer, kUnitBytes, m.cluster->rank(), access, first,
                                  [&] { m.read(pointer, tile.type, std::span(unit).first(run), access, first); });
      for (int i = 0; i < run; ++i) (isTransposed ? tile.at(row + i, k) : tile.at(row, k + i)) = unit[i];
    }
  }
}

/// Each warp makes its own 16 rows.
void wgmma(Compiler& c, const Call& node) {
  const Wgmma product = Wgmma::of(node);
  if (countsMma(c, {kWarpRows, product.shape.n, product.shape.k})) return;
  const int n = product.shape.n, k = product.shape.k;
  const HeldTile sums = held(c, c.addressOf(*product.sums), kWarpRows, n, 2, false);
  const bool holdsA = product.hasRegistersAsA();
  const HeldTile a = holdsA
                         ? held(c, c.addressOf(product.a->cast<Load>()), kWarpRows, k, 32 / product.aType.bits, false)
                         : HeldTile{c.scalar(product.a)};
  c.emit([=, b = c.scalar(product.b), adds = c.scalar(product.accumulates), access = c.accessBy(node)](Machine& m) {
    forEachWarp(m, *access, [&](Lane first) {
      Cluster& cluster = *m.cluster;
      Tile left(kWarpRows, k, product.aType), right(n, k, product.bType), sum(kWarpRows, n, product.sumType);
      Event event = cluster.startInGroup(Event::Wgmma, access->where.loc, first);
      if (holdsA) {
        cluster.lendRegisters(event, m.column(a.registers)[first], 4, *access, first,
                              [&] { a.read(m, left, first, *access); });
      } else {
        const auto row = static_cast<int>(first % kWarpgroupSize / kWarpSize * kWarpRows);
        readDescribed(m, a.registers, product.transposesA, row, left, event, *access, first);
      }
      readDescribed(m, b, product.transposesB, 0, right, event, *access, first);
      event.writes = true;
      cluster.lendRegisters(event, m.column(sums.registers)[first], product.sumRegisters(), *access, first, [&] {
        if (m.column(adds)[first] != 0) sums.read(m, sum, first, *access);
        multiplyAccumulate(m, TileProduct::Multiply, left, right.transposed(), sum, access->where.loc);
        sums.write(m, sum, first, *access);
      });
      m.countSteps(1, sum.words.size(), access->where);
    });
  });
}

void wgmmaOrder(Compiler& c, const Call& node) {
  const int groupsLeft = node.op == Intrinsic::WgmmaWait ? groupsLeftBy(node) : 0;
  c.emit([=, op = node.op, access = c.accessBy(node)](Machine& m) {
    forEachWarp(m, *access, [&](Lane first) {
      if (op == Intrinsic::WgmmaFence) return m.cluster->fenceRegisters();
      if (op == Intrinsic::WgmmaCommit) return m.cluster->commit(Event::Wgmma, first);
      for (Lane lane : m.active()) m.cluster->awaitGroups(Event::Wgmma, groupsLeft, lane);
    });
  });
}

}  // namespace

Reg Compiler::defineTensorMap(const Var* var, const Call& node) {
  if (kernel_ || inLanes_) refuse(node.loc, "a tensor map is made on the host, before the kernel that uses it");
  const TensorMap map = TensorMap::of(node);
  Value extents, strides;
  for (const Expr extent : map.extents) extents.push_back(scalar(extent));
  for (const Expr stride : map.strides) strides.push_back(scalar(stride));
  int64_t bytes = map.element.bits / 8;
  for (const int side : map.box) bytes *= side;
  const CompiledMap* made = arena_.make(CompiledMap{map.data, scalar(map.data), map.element, keep<Reg>(extents),
                                                    keep<Reg>(strides), keep<int>(map.box), bytes, map.swizzle});
  emit([made, access = accessBy(node)](Machine& m) {
    checkAligned(m, m[made->data], kUnitBytes, *access, 0);
    for (const Reg& extent : made->extents) {
      if (m[extent] < 1 || m[extent] > INT32_MAX) m.fault(access->where, 0, "TMA cannot take an extent of ", m[extent]);
    }
    for (const Reg& stride : made->strides) {
      if (m[stride] >= 0 && m[stride] % kUnitBytes == 0 && m[stride] < int64_t{1} << 40) continue;
      m.fault(access->where, 0, "TMA needs strides that are multiples of 16 bytes, and not ", m[stride]);
    }
  });
  frame_->tensorMaps[var] = made;
  return made->data;
}

Value elect(Compiler& c, const Call& node) {
  c.emit([access = c.accessBy(node)](Machine& m) { forEachWarp(m, *access, [](Lane) {}); });
  return {c.mapAlong(c.perLane(), [](Machine&, Lane lane) -> Word { return lane % kWarpSize == 0; })};
}

void hopper(Compiler& c, const Call& node) {
  using enum Intrinsic;
  if (!c.runsFreely()) c.refuse(node.loc, "T.", node.name, " can be run only as a statement of a kernel's own");
  switch (node.op) {
    case ClusterSync:
      return c.emit([at = c.where(node.loc)](Machine& m) { m.cluster->meet(Cluster::Meeting::Cluster, at); });
    case FenceMbarrierInit:
      return forEachThread(c, node,
                           [](Machine& m, const AccessSite&, Lane lane) { m.cluster->fenceInitializations(lane); });
    case FenceProxyAsync:
      return forEachThread(c, node, [](Machine& m, const AccessSite&, Lane lane) { m.cluster->fenceProxy(lane); });
    case BulkCommit:
      return forEachThread(c, node,
                           [](Machine& m, const AccessSite&, Lane lane) { m.cluster->commit(Event::BulkStore, lane); });
    case BulkWait:
    case BulkWaitRead:
      return forEachThread(c, node, [left = groupsLeftBy(node)](Machine& m, const AccessSite&, Lane lane) {
        m.cluster->awaitGroups(Event::BulkStore, left, lane);
      });
    case TmaLoad:
    case TmaMulticast:
    case TmaStore: return boxCopy(c, node);
    case WgmmaDescriptor: return descriptor(c, node);
    case WgmmaPin: return void(pinnedBy(node));
    case WgmmaFence:
    case WgmmaCommit:
    case WgmmaWait: return wgmmaOrder(c, node);
    case Intrinsic::Wgmma: return wgmma(c, node);
    default: return mbarrier(c, node);
  }
}

}  // namespace tirflat::interp
