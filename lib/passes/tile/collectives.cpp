// A serial loop with a layout is a reduction or a scan, whose terms may be combined in any grouping.
//
//   for k in T.serial(256, layout "8@r1 32@t1"):         part[0] = 0
//       sum[0] = sum[0] + X[k]                     =>    for k in T.unroll(8):
//                                                            part[0] = part[0] + X[k * 32 + thread]
//                                                        T.tvm_thread_allreduce(1, part[0], True, part[0], thread)
//                                                        sum[0] = sum[0] + part[0]

#include <algorithm>

#include "passes/tile/distributor.h"
#include "passes/utils/store_all.h"
#include "tirflat/ir/intrinsic_calls.h"
#include "tirflat/ir/walk.h"

namespace tirflat::tile {
namespace {

using enum ThreadLayout::Kind;

bool isLocal(const Load& load) { return load.buffer->scope().kind == MemoryKind::Local; }

ExprList valuesOf(std::span<const Load* const> cells) {
  ExprList values;
  for (const Load* cell : cells) values.push_back(cell);
  return values;
}

Expr combined(Builder& build, const Reducer& reducer, Expr left, Expr right) {
  return applyReducer(build, reducer, {&left, 1}, {&right, 1})[0];
}

}  // namespace

const Load* Distributor::makeCell(std::string_view name, DType type, Expr value, StmtList& out) {
  StmtList definition;
  const Load* cell = build.defineCell(name, type, definition);
  const Tile& tile = makeTile(definition[0]->cast<Allocate>(), out);
  const Var* copy = value && tile.copies > 1 ? build.var("i") : nullptr;
  if (copy) out.push_back(unrolled(copy, tile.copies, {build.store(tile.registers, {copy}, value)}));
  if (value && !copy) out.push_back(build.store(tile.registers, {build.index(0)}, value));
  return cell;
}

void Distributor::combine(const For& loop, const ThreadLayout& layout, Body before, StmtList& out) {
  StmtList guards;
  Body body = loop.body;
  for (; body.size() == 1 && body[0]->as<If>() && body[0]->cast<If>().elseBody.empty() &&
         ownEffect(body[0]) == Effect::Pure;
       body = body[0]->cast<If>().thenBody) {
    guards.push_back(body[0]);
  }
  std::optional<Reduction> reduction = Reduction::of(build, before, body);
  const Body uses = reduction || body.empty() ? Body() : body.subspan(1);
  if (!uses.empty()) reduction = Reduction::of(build, before, body.first(1));
  const auto isAccumulator = [&](const Load* target) {
    return isLocal(*target) && target->type.isScalar() && !mentions(target, loop.var);
  };
  const auto storesLocally = [](Stmt s) {
    return s->as<Store>() && s->cast<Store>().buffer->scope().kind == MemoryKind::Local;
  };
  if (!reduction || findStmt(uses, storesLocally) || !std::ranges::all_of(reduction->targets, isAccumulator) ||
      std::ranges::count(reduction->terms, Effect::ChangesState, &ExprNode::effect) > 0) {
    fail(loop.loc, "a serial loop with a layout must fold terms into local elements, as in x[0] = x[0] + term; use ",
         "T.parallel if its iterations are independent");
  }
  uses.empty() ? reduce(loop, layout, guards, *reduction, out) : scan(loop, layout, guards, *reduction, uses, out);
}

void Distributor::reduce(const For& loop, const ThreadLayout& layout, Body guards, Reduction reduction, StmtList& out) {
  const Reducer inOrder = reduction.reducer;
  const Reducer anyOrder = reduction.orderBy(build, loop.var);
  SmallVector<const Load*> parts;
  for (size_t i = 0; i < reduction.terms.size(); ++i) {
    const bool isTarget = i < reduction.targets.size();
    parts.push_back(makeCell(isTarget ? build.text(reduction.targets[i]->buffer->name, "_part") : "position",
                             reduction.terms[i]->type, anyOrder.identities[i], out));
  }
  const auto accumulate = [&](StmtList& inner) {
    const size_t depth = sinking_.size();
    for (const Stmt guard : guards) sinking_.push_back({guard});
    // The terms are loaded as vectors, and taken one by one.
    const bool hasVectors = isInVector();
    StmtList loads, update;
    ExprList terms = reduction.terms;
    for (Expr& term : terms) {
      if (!hasVectors || !findExpr(term, [](Expr e) { return e->as<Load>() && !isLocal(e->cast<Load>()); })) continue;
      const Load* cell = makeCell("term", term->type, nullptr, inner);
      loads.push_back(build.store(cell, std::exchange(term, cell)));
    }
    storeAll(build, parts, applyReducer(build, anyOrder, valuesOf(parts), terms), update);
    forEachRegister(loads, inner, update);
    sinking_.resize(depth);
  };
  enter(loop, layout, accumulate, out);
  allReduce(anyOrder, parts, layout, out);

  StmtList finish;
  const ExprList totals = valuesOf(std::span(parts).first(reduction.targets.size()));
  storeAll(build, reduction.targets, applyReducer(build, inOrder, valuesOf(reduction.targets), totals), finish);
  forEachRegister({}, out, finish);
}

/// One all-reduce takes the parts of all the thread's registers, so that they share a barrier.
void Distributor::allReduce(const Reducer& reducer, std::span<const Load* const> parts, const ThreadLayout& layout,
                            StmtList& out) {
  if (roles_) return reduceInWarp(reducer, parts, layout, out);
  ExprList threads;
  for (const Counter& axis : axes_) {
    const auto holds = [&](const ThreadLayout::Digit& digit) {
      return digit.kind == Thread && digit.stride <= axis.digit.stride &&
             axis.digit.stride < digit.stride * digit.extent;
    };
    if (std::ranges::any_of(layout.digits, holds)) threads.push_back(axis.var);
  }
  if (threads.empty()) return;
  ExprList values, results, identities;
  VarList left, right;
  for (int64_t copy = 0; copy < tiles_.at(parts[0]->buffer->data).copies; ++copy) {
    ExprList operands[2];
    for (const Load* part : parts) {
      values.push_back(build.load(tiles_.at(part->buffer->data).registers, {build.index(copy)}));
      left.push_back(build.var(build.text("x", left.size()), part->type));
      right.push_back(build.var(build.text("y", right.size()), part->type));
      operands[0].push_back(left.back());
      operands[1].push_back(right.back());
    }
    results.append(applyReducer(build, reducer, operands[0], operands[1]));
    identities.append(reducer.identities);
  }
  const AllReduce call{values, build.boolean(true), values, threads};
  out.push_back(call.make(build, {build.list(left), build.list(right), build.list(results), build.list(identities)}));
}

/// Warps with roles share no barrier, so they exchange their parts by shuffles alone.
void Distributor::reduceInWarp(const Reducer& reducer, std::span<const Load* const> parts, const ThreadLayout& layout,
                               StmtList& out) {
  const Expr all = build.integer(UINT32_MAX, kUInt32), lanes = build.index(kWarpSize);
  const int64_t copies = tiles_.at(parts[0]->buffer->data).copies;
  for (const auto [extent, kind, stride] : layout.digits) {
    if (kind == Thread && extent * stride > kWarpSize)
      fail(build.loc, "in a kernel with rings, the threads of a reduction must lie in one warp");
    for (int64_t distance = stride; kind == Thread && distance < extent * stride; distance *= 2) {
      const Var* copy = build.var("i");
      SmallVector<const Load*> own;
      ExprList others;
      StmtList body;
      for (const Load* part : parts) {
        own.push_back(build.load(tiles_.at(part->buffer->data).registers, {copy}));
        const Expr other =
            build.call(Intrinsic::WarpShuffleXor, {all, own.back(), build.index(distance), lanes, lanes});
        others.push_back(build.define("other", other, body));
      }
      storeAll(build, own, applyReducer(build, reducer, valuesOf(own), others), body);
      out.push_back(unrolled(copy, copies, body));
    }
  }
}

void Distributor::scan(const For& loop, const ThreadLayout& layout, Body guards, const Reduction& reduction, Body uses,
                       StmtList& out) {
  if (roles_) fail(loop.loc, "a kernel with rings cannot hold a scan");
  const Reducer& reducer = reduction.reducer;
  const Load* target = reduction.targets[0];
  const int64_t width = layout.registers();
  const int64_t threads = layout.size() / width;
  const Load* carry = makeCell("carry", target->type, reducer.identities[0], out);
  const Tile carries = tiles_.at(carry->buffer->data);
  if (!(layout == ThreadLayout::striped(1, threads, 1, width)) || (threads & (threads - 1)) != 0 ||
      carries.copies > 1 || !target->buffer->isFlat() || !isLiteral(target->buffer->shape[0], 1)) {
    fail(loop.loc, "a scan needs an accumulator of one element, a layout such as \"32@t1 4@v1\" with a power of two ",
         "of threads, and no register digits around it");
  }
  if (reduction.ties[0] == Ties::FollowOrder) fail(loop.loc, "a scan that selects must keep the first of its ties");
  const auto scanTurn = [&](StmtList& inner) {
    const size_t depth = sinking_.size();
    for (const Stmt guard : guards) sinking_.push_back({guard});
    const Load* prefix = makeCell("prefix", target->type, reducer.identities[0], inner);
    forEachRegister({{build.store(prefix, reduction.terms[0])}}, inner);
    const Buffer* lanes = tiles_.at(prefix->buffer->data).registers;
    const auto lane = [&](int64_t i) { return build.load(lanes, {build.index(i)}); };
    for (int64_t i = 1; i < width; ++i)
      inner.push_back(build.store(lane(i), combined(build, reducer, lane(i - 1), lane(i))));
    const Expr earlier =
        scanThreads(reducer, lane(width - 1), threads, build.load(carries.registers, {build.index(0)}), inner);

    Rewriter running(build);
    running.replace(target->buffer, prefix->buffer);
    StmtList finish = {
        build.store(prefix, combined(build, reducer, combined(build, reducer, target, earlier), prefix))};
    finish.append(running.apply(uses));
    forEachRegister(finish, inner);
    sinking_.resize(depth);
  };
  enter(loop, layout, scanTurn, out);
  forEachRegister({{build.store(target, combined(build, reducer, target, carry))}}, out);
}

Expr Distributor::scanThreads(const Reducer& reducer, Expr own, int64_t threads, const Load* carry, StmtList& out) {
  const int64_t lanes = std::min<int64_t>(threads, kWarpSize);
  if (threads_ % kWarpSize != 0)
    fail(build.loc, "a scan needs whole warps, and this kernel has ", threads_, " threads");
  const Expr lane = threadDigit({lanes, Thread, 1});
  const auto shuffled = [&](Intrinsic op, Expr value, int64_t operand) {
    const Expr all = build.integer(UINT32_MAX, kUInt32);
    return build.define(
        "other", build.call(op, {all, value, build.index(operand), build.index(lanes), build.index(kWarpSize)}), out);
  };
  Expr inWarp = build.define("run", own, out);
  for (int64_t distance = 1; distance < lanes; distance *= 2) {
    const Expr longer = combined(build, reducer, shuffled(Intrinsic::WarpShuffleUp, inWarp, distance), inWarp);
    inWarp = build.define("run", build.select(build.less(lane, distance), inWarp, longer), out);
  }
  const Expr lower = shuffled(Intrinsic::WarpShuffleUp, inWarp, 1);

  const int64_t warps = threads / lanes;
  Expr start = build.define("start", carry, out);
  if (warps == 1) {
    out.push_back(
        build.store(carry, combined(build, reducer, carry, shuffled(Intrinsic::WarpShuffle, inWarp, lanes - 1))));
  } else {
    const Buffer* totals =
        build.buffer("totals", own->type, {build.index(threads_ / kWarpSize)}, Scope::named("shared"));
    out.push_back(build.allocate(totals));
    out.push_back(build.ifThen(build.equals(lane, kWarpSize - 1),
                               {build.store(totals, {build.floorDiv(thread_, kWarpSize)}, inWarp)}));
    const Expr warp = threadDigit({warps, Thread, kWarpSize});
    for (int64_t i = 0; i < warps; ++i) {
      if (i > 0) start = build.define("start", build.select(build.equals(warp, i), carry, start), out);
      const Expr total = build.load(totals, {place(build.floorDiv(thread_, threads), warps, build.index(i))});
      out.push_back(build.store(carry, combined(build, reducer, carry, total)));
    }
  }
  return build.define("earlier", build.select(build.equals(lane, 0), start, combined(build, reducer, start, lower)),
                      out);
}

}  // namespace tirflat::tile
