// What the threads of a block or a warp do together: barriers, reductions and shuffles.

#include <algorithm>

#include "interp/cluster.h"
#include "interp/intrinsics.h"
#include "interp/profiler.h"
#include "tirflat/support/integer_math.h"

namespace tirflat::interp {
namespace {

/// The active lanes, in sets that differ only along `axes`.
std::vector<Lanes> groupsAlong(Machine& m, Axes axes) {
  std::vector<Lanes> groups(m.width());
  for (Lane lane : m.active()) groups[m.withoutAxes(lane, axes)].push_back(lane);
  std::erase_if(groups, [](const Lanes& group) { return group.empty(); });
  return groups;
}

/// A bit for each active lane of each warp.
std::vector<uint32_t> activeBits(Machine& m) {
  std::vector<uint32_t> bits(m.width() / kWarpSize + 1);
  for (Lane lane : m.active()) bits[lane / kWarpSize] |= 1U << lane % kWarpSize;
  return bits;
}

/// The lane of its warp that `lane` reads. The warp is divided into segments of `width`.
Word shuffleSource(Intrinsic op, Word lane, Word operand, Word width) {
  const Word first = lane & -width;
  const Word distance = operand & (kWarpSize - 1);
  if (op == Intrinsic::WarpShuffle) return first + (operand & (width - 1));
  if (op == Intrinsic::WarpShuffleUp) return lane - distance >= first ? lane - distance : lane;
  const Word source = op == Intrinsic::WarpShuffleDown ? lane + distance : lane ^ distance;
  return source < first + width ? source : lane;
}

/// Leaves in the `sums` of every lane the combination of those of its group.
void reduceInPairs(Compiler& c, Axes axes, std::span<const Reg> sums, std::span<const Reg> partners, Code combine) {
  c.emit([=](Machine& m) {
    const std::vector<Lanes> groups = groupsAlong(m, axes);
    for (size_t distance = 1;; distance *= 2) {
      const Mask receivers(m);
      m.active().clear();
      for (const Lanes& group : groups) {
        for (size_t i = 0; i + distance < group.size(); i += 2 * distance) {
          m.active().push_back(group[i]);
          for (size_t v = 0; v < sums.size(); ++v)
            m.column(partners[v])[group[i]] = m.column(sums[v])[group[i + distance]];
        }
      }
      if (m.active().empty()) break;
      std::ranges::sort(m.active());
      m.run(combine);
    }
    for (const Lanes& group : groups) {
      for (const Reg& sum : sums) {
        for (Lane lane : group) m.column(sum)[lane] = m.column(sum)[group[0]];
      }
    }
  });
}

/// `place` names an element, or points to one.
void storeResult(Compiler& c, Expr place, Reg result, DType type, const Call& node) {
  if (const auto* element = place->as<Load>()) {
    if (!element->type.isScalar()) c.refuse(place->loc, "T.", node.name, " cannot leave its result in a vector");
    return c.store(element->buffer, element->indices, {c.cast(result, type, element->type, node.loc)}, nullptr,
                   node.loc);
  }
  c.requireStorable(type, node.loc);
  c.emit([=, pointer = c.scalar(place), access = c.accessBy(node)](Machine& m) {
    for (Lane lane : m.active())
      m.write(m.column(pointer)[lane], type.element(), m.column(result)[lane], *access, lane);
  });
}

}  // namespace

void barrier(Compiler& c, const Call& node) {
  const auto* scope = node.args[0]->as<StringImm>();
  const std::string_view name = scope ? scope->value : "shared";
  if (name == "global") c.refuse(node.loc, "a barrier across the whole grid cannot be run");
  if (c.mode().profiler) c.emit([](Machine& m) { m.mode.profiler->passBarrier(); });
  if (c.runsFreely()) {
    const auto meeting = name == "warp" ? Cluster::Meeting::Warp : Cluster::Meeting::Block;
    return c.emit([meeting, at = c.where(node.loc)](Machine& m) { m.cluster->meet(meeting, at); });
  }
  if (!c.inKernel() || !c.mode().races.threads()) return;  // lockstep needs none
  if (name == "warp") {
    return c.emit([](Machine& m) {
      for (Lane lane : m.active()) m.races.synchronizeWarp(static_cast<int>(m.threadOf(lane) / kWarpSize));
    });
  }
  c.emit([at = c.where(node.loc)](Machine& m) {
    std::vector<bool> arrived(m.threads());
    for (Lane lane : m.active()) arrived[m.threadOf(lane)] = true;
    for (Lane thread = 0; thread < m.threads(); ++thread) {
      if (arrived[thread] || m.hasReturned(thread)) continue;
      throw m.trap(Trap::Cause::Race, at, m.active().front(),
                   concat("thread ", thread, " of the block does not reach this barrier"));
    }
    m.races.synchronizeBlock();
  });
}

void allReduce(Compiler& c, const Call& node) {
  if (c.runsFreely()) c.refuse(node.loc, "a kernel that orders itself cannot have T.", node.name, "; use shuffles");
  const auto call = AllReduce::of(node);
  const size_t count = call.values.size();
  const Reducer* reducer = c.reducer();
  if (!reducer || reducer->results.size() != count) {
    c.refuse(node.loc, "T.", node.name, " needs an enclosing \"reduce_scope\" with a combiner of ", count, " values");
  }
  Axes axes = 0;
  for (Expr thread : call.threads) axes |= c.scalar(thread).axes & ~kAnyLane;
  const Reg contributes = c.scalar(call.condition);
  Value sums;
  Value partners;
  const auto asCombined = [&](Expr e, size_t i) {
    return Value{c.cast(c.operand(e), e->type, reducer->left[i]->type, e->loc)};
  };
  for (size_t i = 0; i < count; ++i) {
    sums.push_back(c.fresh(c.perLane()));
    partners.push_back(c.fresh(c.perLane()));
    c.branch(contributes, c.capture([&] { c.assign(sums[i], asCombined(call.values[i], i)[0]); }),
             c.capture([&] { c.assign(sums[i], asCombined(reducer->identities[i], i)[0]); }));
    c.define(reducer->left[i], {sums[i]});
    c.define(reducer->right[i], {partners[i]});
  }
  const Code combine = c.capture([&] {
    Value results;
    for (size_t i = 0; i < count; ++i)
      results.push_back(c.mapAlong(
          0, [](Machine&, Lane, Word x) { return x; }, asCombined(reducer->results[i], i)[0]));
    for (size_t i = 0; i < count; ++i) c.assign(sums[i], results[i]);
  });
  reduceInPairs(c, axes, c.keep<Reg>(sums), c.keep<Reg>(partners), combine);
  for (size_t i = 0; i < count; ++i) storeResult(c, call.results[i], sums[i], reducer->left[i]->type, node);
}

Value activeMask(Compiler& c) {
  const Reg mask = c.fresh(c.perLane(), false);
  c.emit([mask](Machine& m) {
    const std::vector<uint32_t> active = activeBits(m);
    for (Lane lane : m.active()) m.column(mask)[lane] = active[lane / kWarpSize];
  });
  return {mask};
}

Value warpShuffle(Compiler& c, const Call& node) {
  if (!c.inKernel()) c.refuse(node.loc, "T.", node.name, " cannot be run outside a kernel");
  const Reg mask = c.scalar(node.args[0]);
  const Value shuffled = c.value(node.args[1]);
  const Reg operand = c.scalar(node.args[2]);
  const Reg width = c.scalar(node.args[3]);
  // What a lane that takes no part gives is undefined. This is large in every type, so that using it shows.
  const Word garbage = wrap(0x7b7b7b7b7b7b7b7b, node.type);
  Value result;
  for (Reg from : shuffled) {
    result.push_back(c.fresh(kAnyLane));
    c.emit([=, op = node.op, to = result.back(), at = c.where(node.loc)](Machine& m) {
      const std::vector<uint32_t> active = activeBits(m);
      for (Lane lane : m.active()) {
        const Lane own = lane % kWarpSize;
        const Lane inWarp = std::min<Lane>(m.threads() - (m.threadOf(lane) - own), kWarpSize);
        const auto named = static_cast<uint32_t>(m.column(mask)[lane] & lowBits(static_cast<int>(inWarp)));
        if (const uint32_t absent = named & ~active[lane / kWarpSize]; absent != 0) {
          m.fault(at, lane, "the mask of the shuffle names lane ", std::countr_zero(absent),
                  ", which does not reach it");
        }
        if ((named >> own & 1) == 0)
          m.fault(at, lane, "the mask of the shuffle leaves out lane ", own, ", which calls it");
        const Word segment = m.column(width)[lane];
        if (segment > kWarpSize || !isPowerOfTwo(segment)) {
          m.fault(at, lane, "the width of a shuffle must be a power of two up to 32, but is ", segment);
        }
        const auto source = static_cast<Lane>(shuffleSource(op, own, m.column(operand)[lane], segment));
        m.column(to)[lane] = (named >> source & 1) != 0 ? m.column(from)[lane - own + source] : garbage;
      }
    });
  }
  return result;
}

void forEachWarp(Machine& m, const AccessSite& access, FunctionRef<void(Lane)> visit) {
  if (!m.inKernel()) m.fault(access.where, 0, m.describe(access, 0), " needs a warp, but no threads are launched");
  const std::vector<uint32_t> active = activeBits(m);
  for (Lane warp = 0; warp < active.size(); ++warp) {
    const int count = std::popcount(active[warp]);
    if (count == 0) continue;
    const Lane first = warp * kWarpSize + std::countr_zero(active[warp]);
    if (count != kWarpSize) {
      m.fault(access.where, first, m.describe(access, first), " needs all 32 threads of a warp, but only ", count,
              " reach it");
    }
    visit(first);
  }
}

}  // namespace tirflat::interp
