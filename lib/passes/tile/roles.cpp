// Warp specialisation: the warps of a kernel with rings get two roles, and each role its own copy of the kernel's
// loops. A ring has several versions of its tiles, and for each two mbarriers. TileLang's matching pass is
// WarpSpecialized.
//
//   for k in range(16):                            if warp >= 8:                # producers
//       with T.attr(0, "tirflat.ring", 4):             for k in range(16):
//           A_tile[:, :] = A[...]            =>            wait for empty[stage]; load A_tile[stage], to full[stage]
//           use(A_tile)                            else:                        # consumers
//                                                      for k in range(16):
//                                                          wait for full[stage]; use(A_tile[stage]); arrive at
//                                                          empty[stage]
//
// A ring's count runs on from one run of its loop to the next, so producers start on the next tile of a persistent
// block while consumers store the last.

#include <algorithm>
#include <numeric>

#include "passes/tile/distributor.h"
#include "tirflat/analysis/control_flow.h"
#include "tirflat/ir/walk.h"
#include "tirflat/support/override.h"

namespace tirflat::tile {
namespace {

constexpr int64_t kMostStages = 16;
/// One for each of a multiprocessor's schedulers.
constexpr int64_t kMostProducers = 4;
/// A thread has 168 registers with up to 12 warps in a block.
constexpr int64_t kMostConsumers = 3 * kWarpgroupSize;

bool isRing(Stmt s) { return isAttr(s, keys::kRing); }
bool isShared(const Buffer* buffer) { return buffer && buffer->scope().kind == MemoryKind::Shared; }
bool storesToShared(Stmt s) { return s->as<Store>() && isShared(s->cast<Store>().buffer); }
bool isAllOf(const Buffer& view, const Buffer& tile) {
  return view.data == tile.data && view.dtype == tile.dtype && view.strides.empty() && !view.elemOffset &&
         !view.layout && std::ranges::equal(view.shape, tile.shape, {}, &literalValue, &literalValue);
}
Stmt nestOf(Stmt fill) {
  return isAttr(fill, keys::kMulticast) && fill->cast<Attr>().body.size() == 1 ? fill->cast<Attr>().body[0] : fill;
}

}  // namespace

bool hasRings(Body body) { return findStmt(body, &isRing); }

Stmt Distributor::specializeWarps(const Attr& kernel) {
  const int64_t consumers = literalValue(kernel.value).value_or(0);
  if (consumers < 1 || consumers > kMostConsumers || consumers % kWarpgroupSize != 0) {
    fail(kernel.loc, "with rings, ", keys::kThreads, " must be one, two or three warpgroups of ", kWarpgroupSize);
  }
  Aliases aliases(build);
  roles_.emplace(
      Roles{aliases, build.var("lane"), build.var("warp"), consumers / kWarpSize, clusterSizeOf(kernel.body)});
  Roles& roles = *roles_;
  checkOrder(kernel.body);
  planRings(kernel.body, false);
  int64_t producers = 1;
  for (const auto& [attr, ring] : roles.rings) producers = std::max(producers, ring.producers);
  analyzer.bindRange(roles.lane, build.index(0), build.index(kWarpSize));
  analyzer.bindRange(roles.warp, build.index(0), build.index(roles.consumers + producers));

  const Expr consumes = build.less(roles.warp, roles.consumers);
  StmtList bodies[2];
  for (const bool isConsumer : {false, true}) {
    const Analyzer::Scope scope(analyzer);
    analyzer.assume(consumes, isConsumer);
    threads_ = isConsumer ? consumers : kWarpSize;
    thread_ = isConsumer ? place(roles.warp, kWarpSize, roles.lane) : roles.lane;
    StmtList& body = bodies[isConsumer ? 1 : 0];
    for (auto& [attr, ring] : roles.rings) {
      ring.count = build.defineCell("count", kUInt32, body);
      body.push_back(build.store(ring.count, build.constant(0, kUInt32)));
    }
    isConsumer ? spread(kernel.body, body) : produce(kernel.body, body);
  }
  // A slot must outlive the copy out of it.
  if (roles.storesInBulk) bodies[1].push_back(byOneLane({call(Intrinsic::BulkWaitRead, {build.index(0)})}));

  StmtList body = roles.memories;
  const Stmt meeting = roles.cluster > 1 ? call(Intrinsic::ClusterSync) : build.barrier();
  if (roles.loadsInBulk) roles.initializations.push_back(call(Intrinsic::FenceMbarrierInit));
  body.push_back(build.ifThen(build.equals(place(roles.warp, kWarpSize, roles.lane), 0), roles.initializations));
  body.push_back(meeting);
  body.push_back(build.ifThen(consumes, bodies[1], instantiate(build, build.list(bodies[0]))));
  // No block may end while another can still reach its shared memory.
  if (roles.cluster > 1) body.push_back(call(Intrinsic::ClusterSync));
  // TMA and wgmma take the swizzle as given, so it cannot wait for `swizzle-tiles`.
  const Stmt lanes = build.launch(ThreadAxis::thread(0), roles.lane, build.index(kWarpSize),
                                  swizzled(build, analyzer, build.list(body)));
  return build.launch(ThreadAxis::thread(1), roles.warp, build.index(roles.consumers + producers), {lanes});
}

/// Rings are all that orders the threads of such a kernel, and its producers run ahead.
void Distributor::checkOrder(Body body) {
  const auto isPromised = [](Stmt s) { return isAttr(s, keys::kIndependent); };
  const auto needsBarriers = [](Stmt s) {
    return ownEffect(s) == Effect::ChangesState || s->as<Jump>() ||
           (s->as<Store>() && s->cast<Store>().buffer->scope().kind == MemoryKind::Global);
  };
  Stmt culprit = findStmt(body, needsBarriers, [&](Stmt s) { return !isPromised(s); });
  if (!culprit) culprit = findStmt(body, [](Stmt s) { return ownEffect(s) == Effect::ChangesState || s->as<Jump>(); });
  if (culprit) {
    fail(culprit->loc, "a kernel with rings gets no barriers, so it may neither call nor jump, and may store to global",
         " memory only under ", keys::kIndependent);
  }
  walkStmts(body, [&](Stmt s) {
    if (s->as<Store>()) roles_->written.push_back(roles_->aliases.rootOf(s->cast<Store>().buffer->data));
  });
}

void Distributor::planRings(Body body, bool repeats) {
  const Analyzer::Scope scope(analyzer);
  for (const Stmt s : body) {
    if (isRing(s)) {
      planRing(s->cast<Attr>(), repeats);
    } else if ((s->as<Allocate>() && isShared(definedBuffer(s))) || storesToShared(s)) {
      fail(s->loc, "in a kernel with rings, shared memory is allocated and filled at the start of a ring");
    } else if (const auto* let = s->as<Let>()) {
      analyzer.bindValue(let->var, let->value);
    } else {
      const Analyzer::Scope inner(analyzer);
      if (s->as<For>()) analyzer.bindLoop(s->cast<For>());
      forEachBody(s, [&](Body each) { planRings(each, repeats || isLoop(s)); });
    }
  }
}

void Distributor::planRing(const Attr& attr, bool repeats) {
  Roles& roles = *roles_;
  Ring ring{.stages = literalValue(attr.value).value_or(0), .uses = attr.body};
  if (ring.stages < 1 || ring.stages > kMostStages) fail(attr.loc, "a ring has from 1 to ", kMostStages, " stages");
  const Buffer* latest = nullptr;
  StmtList names;
  for (; !ring.uses.empty(); ring.uses = ring.uses.subspan(1)) {
    const Stmt s = ring.uses[0];
    if (s->as<Allocate>() && isShared(definedBuffer(s))) {
      latest = definedBuffer(s);
      ring.tiles.push_back(stageTile(*latest, ring.stages));
    } else if (latest && s->as<Declare>() && isAllOf(*definedBuffer(s), *latest)) {
      names.push_back(s);  // a tile with annotations is printed as memory and a view
    } else if (findStmt(only(s), &storesToShared) && !hasRings(only(s))) {
      ring.fills.push_back(planFill(s, ring));
    } else {
      break;
    }
  }
  const auto isTile = [&](Expr e) { return std::ranges::count(ring.tiles, e) > 0; };
  const auto isView = [&](Stmt s) {
    return s->as<Declare>() ? isTile(definedBuffer(s)->data) && std::ranges::count(names, s) == 0
                            : findOwnExpr(s, isTile) != nullptr;
  };
  if (const Stmt view = findStmt(attr.body, isView))
    fail(view->loc, "a ring's tile is cut into panels and stages, so it has no other view and no pointer");
  if (ring.fills.empty()) fail(attr.loc, "a ring starts with shared tiles, and the nests that fill them");
  const auto isBox = [](const Fill& fill) { return fill.box.has_value(); };
  const bool copies = std::ranges::any_of(ring.fills, isBox), computes = !std::ranges::all_of(ring.fills, isBox);
  roles.loadsInBulk |= copies;
  // Warps that take stages in turn hide each other's latency. With more of them than stages, a parity could mislead.
  if (computes && repeats) ring.producers = std::gcd(kMostProducers, 2 * ring.stages);
  if (ring.producers > ring.stages) ring.producers /= 2;
  for (const Fill& fill : ring.fills) ring.blocks = std::max(ring.blocks, fill.blocks);
  const auto barriers = [&](std::string_view name, int64_t arrivals) {
    const Buffer* buffer = build.buffer(name, kUInt64, {build.index(ring.stages)}, Scope::named("shared.dyn"));
    roles.memories.push_back(build.allocate(buffer));
    const Var* stage = build.var("stage");
    const Stmt each =
        call(Intrinsic::MbarrierInit, {build.addressOf(buffer, {stage}), build.integer(arrivals, kUInt32)});
    roles.initializations.push_back(unrolled(stage, ring.stages, {each}));
    return buffer;
  };
  ring.full = barriers("full", (copies ? 1 : 0) + (computes ? kWarpSize : 0));
  if (repeats) ring.empty = barriers("empty", roles.consumers * ring.blocks);
  roles.rings.emplace_back(&attr, ring);
  planRings(ring.uses, repeats);
}

/// Each version of a tile is cut into panels of 128 bytes' width, which lie one under the other.
const Var* Distributor::stageTile(const Buffer& tile, int64_t stages) {
  const int64_t rows = tile.rank() == 2 ? literalValue(tile.shape[0]).value_or(0) : 0;
  const int64_t columns = tile.rank() == 2 ? literalValue(tile.shape[1]).value_or(0) : 0;
  const int64_t width = tile.dtype.bits >= 8 && tile.dtype.isScalar() ? kSwizzleBytes / bytesOf(tile.dtype) : 0;
  if (width == 0 || rows < 8 || rows > 256 || rows % 8 != 0 || columns < 1 || columns > 1024 || columns % width != 0 ||
      !tile.strides.empty() || tile.elemOffset || tile.layout) {
    fail(tile.loc, "a ring's tile is a matrix of up to 256 rows, in eights, each a multiple of ", kSwizzleBytes,
         " bytes");
  }
  const int64_t height = columns / width * rows;
  roles_->staged[tile.data] = {allocateSwizzled(tile.name, tile.dtype, stages * height), rows, width, height};
  return tile.data;
}

const Buffer* Distributor::allocateSwizzled(std::string_view name, DType type, int64_t rows) {
  const ExprList shape{build.index(rows), build.index(kSwizzleBytes / bytesOf(type))};
  Allocate allocation = build.allocate(build.buffer(name, type, shape, Scope::named("shared.dyn")))->cast<Allocate>();
  allocation.annotations = build.annotate({}, keys::kSwizzle, build.datum(build.index(1)));
  roles_->memories.push_back(build.stmt(allocation));
  return allocation.buffer;
}

Distributor::Fill Distributor::planFill(Stmt s, const Ring& ring) {
  Roles& roles = *roles_;
  Fill fill{nestOf(s), Box::of(build, analyzer, roles.aliases, nestOf(s))};
  const auto isForeign = [&](const Buffer* buffer, bool stores) {
    const auto allocates = [&](Stmt one) { return one->as<Allocate>() && definedBuffer(one)->data == buffer->data; };
    if (buffer->scope().kind == MemoryKind::Local) return !findStmt(only(s), allocates);
    return stores ? std::ranges::count(ring.tiles, buffer->data) == 0
                  : isShared(buffer) || std::ranges::count(roles.written, roles.aliases.rootOf(buffer->data)) > 0;
  };
  if (findStmt(only(s), [&](Stmt one) { return one->as<Store>() && isForeign(one->cast<Store>().buffer, true); }) ||
      findExpr(only(s), [&](Expr e) { return e->as<Load>() && isForeign(e->cast<Load>().buffer, false); })) {
    fail(s->loc, "other warps fill a ring's tiles ahead of time, so they may read only what the kernel does not write");
  }
  const Staged* tile = fill.box ? &roles.staged.at(fill.box->store->buffer->data) : nullptr;
  if (tile && (fill.box->rows->literalExtent() != tile->rows ||
               fill.box->columns->literalExtent() != tile->height / tile->rows * tile->width)) {
    fill.box.reset();
  }
  if (fill.box && s != fill.nest && tile->rows % (8 * roles.cluster) == 0) fill.blocks = roles.cluster;
  if (fill.box) fill.map = makeMap(*fill.box, tile->rows / fill.blocks);
  const Store& store = findStmt(only(s), &storesToShared)->cast<Store>();
  diagnostics_.remark(s->loc, store.buffer->name,
                      !fill.box         ? " is filled by producer warps, since it is no strided slice of an array"
                      : fill.blocks > 1 ? " is loaded by TMA, for the whole cluster"
                                        : " is loaded by TMA");
  return fill;
}

const Var* Distributor::makeMap(const Box& box, int64_t rows) {
  TensorMap map = box.map;
  map.box = {kSwizzleBytes / bytesOf(map.element), static_cast<int>(rows)};
  if (box.corner.size() > 2) map.box.push_back(1);
  const Var* var = build.var(build.text(roles_->aliases.nameOf(map.data->as<Var>()), "_map"), kHandle);
  onHost.push_back(build.let(var, map.make(build)));
  return var;
}

Distributor::Ring& Distributor::ringOf(Stmt s) {
  return std::ranges::find(roles_->rings, s, [](const auto& entry) -> Stmt { return entry.first; })->second;
}

Expr Distributor::stageOf(const Ring& ring, int64_t ahead) {
  return build.convert(build.floorMod(build.add(ring.count, ahead), ring.stages), kInt32);
}

/// Waits for one of the stage's barriers, and sends the accesses to the ring's tiles to that stage.
Expr Distributor::enterStage(const Ring& ring, const Buffer* barriers, StmtList& out) {
  const Expr stage = build.define("stage", stageOf(ring, 0), out);
  analyzer.bindValue(stage->as<Var>(), stageOf(ring, 0));
  for (const Var* tile : ring.tiles) roles_->staged.at(tile).stage = stage;
  // On a new mbarrier, the phase of parity 1 counts as over: every stage starts out empty.
  const Expr round = build.convert(build.floorDiv(ring.count, ring.stages), kInt32);
  const Expr parity = barriers == ring.full ? round : build.sub(build.index(1), round);
  if (barriers) out.push_back(call(Intrinsic::MbarrierWait, {build.addressOf(barriers, {stage}), parity}));
  return stage;
}

Stmt Distributor::advance(const Ring& ring) {
  return build.store(ring.count, build.floorMod(build.add(ring.count, 1), 2 * ring.stages));
}

void Distributor::produce(Body body, StmtList& out) {
  const Analyzer::Scope scope(analyzer);
  for (; hasRings(body); body = body.subspan(1)) {
    const Stmt s = body[0];
    const Buffer* buffer = definedBuffer(s);
    if ((buffer && buffer->scope().kind != MemoryKind::Global) || s->as<Allocate>() ||
        (!isDefinition(s) && !hasRings(only(s))))
      continue;
    const auto* loop = s->as<For>();
    if (ownEffect(s) != Effect::Pure || s->as<While>() || s->as<Block>() || (loop && loop->isThread()) ||
        (loop && ThreadLayout::of(loop->annotations, s->loc))) {
      fail(s->loc, "producer warps repeat what leads to a ring, so this may neither read memory nor have a layout");
    }
    StmtList inner[2];
    if (isDefinition(s)) {
      apply(s, out);
    } else if (isRing(s)) {
      const Ring& ring = ringOf(s);
      fillStage(ring, inner[0]);
      const Expr turn = build.convert(build.floorMod(ring.count, ring.producers), kInt32);
      out.push_back(
          build.ifThen(analyzer.simplify(build.equals(roles_->warp, build.add(turn, roles_->consumers))), inner[0]));
      out.push_back(advance(ring));
      produce(ring.uses, out);
    } else if (const auto* guard = s->as<If>()) {
      produce(guard->thenBody, inner[0]);
      produce(guard->elseBody, inner[1]);
      out.push_back(build.ifThen(guard->condition, inner[0], inner[1]));
    } else if (loop) {
      const Analyzer::Scope within(analyzer);
      analyzer.bindLoop(*loop);
      produce(loop->body, inner[0]);
      out.push_back(build.withBody(rolled(*loop), inner[0]));
    } else {
      produce(s->cast<Attr>().body, out);
    }
  }
}

/// Unrolling would gain nothing, since each iteration waits.
For Distributor::rolled(For loop) {
  loop.annotations = build.annotate(loop.annotations, keys::kDisableUnroll, build.datum(build.index(1)));
  return loop;
}

void Distributor::fillStage(const Ring& ring, StmtList& out) {
  const Expr full = build.addressOf(ring.full, {enterStage(ring, ring.empty, out)});
  StmtList loads, nests;
  int64_t bytes = 0;
  for (const Fill& fill : ring.fills) {
    if (!fill.box) {
      spread(only(fill.nest), nests);
      continue;
    }
    const Staged& tile = roles_->staged.at(fill.box->store->buffer->data);
    // Whole boxes count, also past an edge, whichever block sends them.
    bytes += tile.height * kSwizzleBytes;
    const Expr share = build.mul(build.convert(build.floorMod(block_, fill.blocks), kInt32), tile.rows / fill.blocks);
    const Var* panel = build.var("panel");
    ExprList corner = fill.box->corner;
    corner[0] = build.add(corner[0], build.mul(panel, tile.width));
    corner[1] = build.add(corner[1], share);
    const BoxCopy copy{rowOf(tile, place(panel, tile.rows, share)), fill.map, build.list(corner), full,
                       fill.blocks > 1 ? build.integer((1 << fill.blocks) - 1, DType::UInt(16)) : nullptr};
    loads.push_back(unrolled(panel, tile.height / tile.rows, {build.evaluate(copy.make(build))}));
  }
  if (!loads.empty()) {
    StmtList start{call(Intrinsic::MbarrierExpect, {full, build.integer(bytes, kUInt32)})};
    start.append(loads);
    out.push_back(byOneLane(start));
  }
  if (nests.empty()) return;
  out.append(
      {{build.attr(keys::kMayLag, nests), call(Intrinsic::FenceProxyAsync), call(Intrinsic::MbarrierArrive, {full})}});
}

/// One arrival from this warp, in each block that writes to the stage.
Stmt Distributor::release(const Ring& ring, Expr stage) {
  const Expr empty = build.addressOf(ring.empty, {stage});
  return build.ifThen(build.less(roles_->lane, ring.blocks),
                      {ring.blocks > 1 ? call(Intrinsic::MbarrierArriveRemote, {empty, roles_->lane})
                                       : call(Intrinsic::MbarrierArrive, {empty})});
}

void Distributor::consume(Stmt s, StmtList& out) {
  const Ring& ring = ringOf(s);
  const Expr stage = enterStage(ring, ring.full, out);
  spread(ring.uses, out);
  const auto readsTile = [](Stmt one) {
    return findOwnExpr(one, [](Expr e) { return e->as<Load>() && isShared(e->cast<Load>().buffer); }) != nullptr;
  };
  if (!ring.empty) return;
  if (findStmt(ring.uses, readsTile, [](Stmt one) { return !isAttr(one, keys::kTileMma); }))
    out.push_back(warpBarrier());
  out.push_back(release(ring, stage));
  out.push_back(advance(ring));
}

/// In a loop that only multiplies what a ring brings, each iteration's `wgmma`s run on into the next.
bool Distributor::consumeOverlapped(const For& loop, StmtList& out) {
  const Ring* ring = loop.body.size() == 1 && isRing(loop.body[0]) ? &ringOf(loop.body[0]) : nullptr;
  if (!ring || ring->stages < 2 || ring->uses.size() != 1 || !isAttr(ring->uses[0], keys::kTileMma)) return false;
  StmtList body;
  Body pins;
  const auto releasePrevious = [&](Expr exists) {
    return build.ifThen(exists, {release(*ring, stageOf(*ring, ring->stages - 1))});
  };
  {
    const Analyzer::Scope scope(analyzer);
    analyzer.bindLoop(loop);
    enterStage(*ring, ring->full, body);
    pins = startWgmmas(ring->uses[0]->cast<Attr>(), body);
    body.append({{call(Intrinsic::WgmmaWait, {build.index(1)}), releasePrevious(build.less(loop.begin, loop.var)),
                  advance(*ring)}});
  }
  out.append(pins);
  out.push_back(build.withBody(rolled(loop), body));
  out.push_back(call(Intrinsic::WgmmaWait, {build.index(0)}));
  out.append(instantiate(build, pins));
  out.push_back(releasePrevious(build.less(loop.begin, loop.end)));
  return true;
}

}  // namespace tirflat::tile
