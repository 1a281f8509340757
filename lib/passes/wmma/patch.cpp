#include "passes/wmma/patch.h"

#include <algorithm>
#include <numeric>

#include "tirflat/ir/walk.h"
#include "tirflat/script/script.h"

namespace tirflat::wmma {
namespace {

/// Stands in for a symbolic leading dimension: any size will do that no tile's own extent is mistaken for.
constexpr int64_t kAnySize = 1 << 14;
/// No thread has a local buffer this long.
constexpr int64_t kMaxSlot = 1 << 24;

void collectSizes(const Atom& atom, Vars loops, VarList& sizes) {
  if (atom.kind == AtomKind::Product) {
    collectSizes(*atom.left.single(), loops, sizes);
    collectSizes(*atom.right.single(), loops, sizes);
  } else if (atom.var() && std::find(loops.begin(), loops.end(), atom.var()) == loops.end()) {
    sizes.push_back(atom.var());
  }
}

/// `address` with constant strides along `loops`.
Linear withSizesGuessed(Analyzer& facts, Linear address, Vars loops) {
  VarList sizes;
  for (const Term& term : address.terms) {
    if (term.atom->kind == AtomKind::Product && facts.dependsOn(Linear(term.atom), loops)) {
      collectSizes(*term.atom, loops, sizes);
    }
  }
  for (const Var* size : sizes) address = facts.refine(address, size, kAnySize);
  return address;
}

/// The terms of the slot that stay the same for as long as the accumulator lives.
Linear originOf(const KernelView& kernel, const Accumulator& accumulator, const Nest& nest) {
  VarList inner = varsOf(nest.loops);
  const Linear index = kernel.facts.linear(nest.index);
  walk(kernel.facts.expr(index, nest.index->type), [&](Expr e) {
    if (kernel.outline.findDefinition(e->as<Var>()) > accumulator.allocation) inner.push_back(e->as<Var>());
  });
  Linear origin;
  for (const Term& term : index.terms) {
    if (!kernel.facts.dependsOn(Linear(term.atom), inner)) origin.add(term.atom, term.coefficient);
  }
  return origin;
}

void sortBySteps(Places& places) {
  std::stable_sort(places.begin(), places.end(), [](const Place& a, const Place& b) { return a.step < b.step; });
}

/// Sorts the digits, and makes one of those that adjoin or overlap.
Places joined(Places places) {
  sortBySteps(places);
  Places result;
  for (const Place& place : places) {
    Place* last = result.empty() ? nullptr : &result.back();
    if (last && place.step % last->step == 0 && place.step <= last->step * last->extent) {
      last->extent += place.step / last->step * (place.extent - 1);
    } else {
      result.push_back(place);
    }
  }
  return result;
}

/// Widens the digits so that they can add up to `offset`.
void admit(Places& places, int64_t offset) {
  for (auto place = places.rbegin(); place != places.rend(); ++place) {
    offset -= std::min(offset / place->step, place->extent - 1) * place->step;
  }
  if (offset == 0) return;
  places.push_back({nullptr, offset, 2});
  places = joined(std::move(places));
}

Run growRun(std::vector<Axis>& pool, size_t first, int64_t tile, FunctionRef<bool(const Axis&)> belongs) {
  Run run;
  for (auto next = pool.begin() + static_cast<ptrdiff_t>(first); next != pool.end();) {
    const int64_t missing = tile / std::gcd(tile, extentOf(run));
    run.push_back(next->takeLow(next->extent % missing == 0 ? missing : next->extent));
    const auto strides = next->strides;
    if (next->extent == 1) pool.erase(next);
    if (extentOf(run) % tile == 0) break;
    next = std::find_if(pool.begin(), pool.end(), [&](const Axis& axis) {
      return belongs(axis) && axis.strides[1] == strides[1] && axis.strides[2] == strides[2];
    });
  }
  return run;
}

class Proposer {
 public:
  Proposer(const KernelView& kernel, const Accumulator& accumulator, std::span<const Product> products)
      : kernel_(kernel),
        product_(products[0]),
        origin_(originOf(kernel, accumulator, product_.nest)),
        axes_(productAxes(kernel, product_, origin_, kernel.lanes())) {
    for (const Product& product : products) {
      offsets_.push_back(std::clamp<int64_t>(kernel.facts.linear(product.nest.index).constant, 0, kMaxSlot));
    }
    std::sort(offsets_.begin(), offsets_.end());
    origin_ = origin_ + offsets_[0];
  }

  /// `rowSide` is the operand that has the accumulator's rows.
  std::optional<Patch> propose(MmaShape shape, int rowSide) const {
    std::vector<Axis> pool = axes_;
    Patch patch{shape,  placesOf(take(pool, shape.m, rowSide)), placesOf(take(pool, shape.n, 1 - rowSide)), {}, {},
                origin_};
    if (extentOf(patch.rows) % shape.m != 0 || extentOf(patch.columns) % shape.n != 0) return std::nullopt;
    patch.outer = outerPlaces(pool);
    std::erase_if(pool, [&](const Axis& axis) { return !isLane(axis); });
    patch.spare = placesOf(pool);
    return patch;
  }

  [[noreturn]] void refuse() const {
    const std::string_view name = product_.nest.buffer->name;
    std::vector<std::string> shapes;
    for (const MmaShape shape : product_.type->shapes) shapes.push_back(concat(shape.m, "x", shape.n));
    const SourceLoc loc = kernel_.outline.loc(product_.nest.store);
    Diagnostic refusal = refusalAt(loc, "a warp covers ", covered(0), "x", covered(1), " of ", name, "; ",
                                   product_.type->operand, " needs ", listInProse(shapes, "or"), ", or a multiple");
    for (const int side : {0, 1}) {
      if (covered(side) == total(side)) continue;
      refusal.note(loc, "it reads ", total(side), side == 0 ? " rows of " : " columns of ",
                   nameOf(*product_.factor(side).buffer), ", but only ", covered(side), " are evenly spaced");
    }
    for (const Axis& axis : axes_) {
      if (!axis.even) refusal.note(loc, "the addresses do not move by even steps with ", axis.var->name);
    }
    if (product_.limit.loc.known()) refusal.notes.push_back(product_.limit);
    throw InputError(std::move(refusal));
  }

 private:
  bool isLane(const Axis& axis) const {
    const auto lanes = kernel_.warps.lanes();
    return std::any_of(lanes.begin(), lanes.end(), [&](const Warps::Part& lane) { return lane.var == axis.var; });
  }

  /// Whether the axis runs over the accumulator and over that operand alone.
  bool isOnSide(const Axis& axis, int side) const {
    return (isLane(axis) || axis.strides[0] > 0) && axis.strides[1 + side] > 0 && axis.strides[2 - side] == 0;
  }

  Run take(std::vector<Axis>& pool, int64_t tile, int side) const {
    return takeRun(pool, tile, [&](const Axis& axis) { return isOnSide(axis, side); });
  }

  int64_t covered(int side) const {
    std::vector<Axis> pool = axes_;
    return extentOf(take(pool, INT32_MAX, side));
  }

  int64_t total(int side) const {
    Run all = axes_;
    std::erase_if(all, [&](const Axis& axis) { return !isOnSide(axis, side); });
    return extentOf(all);
  }

  /// The slot moves with the axes that a patch leaves over, with loops outside the nest, and from one multiply to the
  /// next.
  Places outerPlaces(const std::vector<Axis>& left) const {
    Analyzer& facts = kernel_.facts;
    Places places;
    NestLoops even;
    for (const Axis& axis : axes_) {
      if (axis.even) even.push_back({axis.var, axis.extent});
    }
    for (const Axis& axis : left) {
      if (!isLane(axis) && axis.strides[0] > 0) places.push_back({nullptr, axis.strides[0], axis.extent});
    }
    for (const Term& term : atStart(facts, facts.linear(product_.nest.index) - origin_, even).terms) {
      const Interval values = facts.bounds(Linear(term.atom));
      if (term.coefficient > 0 && term.coefficient <= kMaxSlot && values.within(0, kMaxSlot)) {
        places.push_back({nullptr, term.coefficient, values.hi + 1});
      }
    }
    places = joined(std::move(places));
    for (const int64_t offset : offsets_) admit(places, offset - offsets_[0]);
    return places;
  }

  Places placesOf(const Run& run) const {
    Places places;
    for (const Axis& axis : run) {
      places.push_back(isLane(axis) ? Place{axis.var, axis.divisor, axis.extent}
                                    : Place{nullptr, axis.strides[0], axis.extent});
    }
    return places;
  }

  const KernelView& kernel_;
  const Product& product_;
  Linear origin_;
  std::vector<Axis> axes_;
  /// The constant in the slot of each multiply, in order.
  std::vector<int64_t> offsets_;
};

}  // namespace

Places Patch::slotPlaces() const {
  Places places = rows;
  places.insert(places.end(), columns.begin(), columns.end());
  places.insert(places.end(), outer.begin(), outer.end());
  std::erase_if(places, [](const Place& place) { return place.lane != nullptr; });
  sortBySteps(places);
  return places;
}

std::optional<Linear> Patch::numberAt(Analyzer& facts, Linear slot) const {
  int64_t reach = 0;
  for (const Place& place : slotPlaces()) {
    if (place.step <= reach) return std::nullopt;
    reach += place.step * (place.extent - 1);
  }
  Linear number;
  for (auto place = outer.rbegin(); place != outer.rend(); ++place) {
    const Linear digit = facts.floorDiv(slot, place->step);
    if (!facts.provesNonNegative(digit) || !facts.provesLess(digit, place->extent)) return std::nullopt;
    number = number * place->extent + digit;
    slot = facts.floorMod(slot, place->step);
  }
  return slot == 0 ? std::optional(number) : std::nullopt;
}

Run takeRun(std::vector<Axis>& pool, int64_t tile, FunctionRef<bool(const Axis&)> belongs) {
  std::vector<size_t> starts;
  for (size_t i = 0; i < pool.size(); ++i) {
    if (belongs(pool[i])) starts.push_back(i);
  }
  // A tile must be contiguous one way, so the smallest stride is the best start.
  const auto smallest = [&](size_t i) {
    const auto [low, high] = std::minmax(pool[i].strides[1], pool[i].strides[2]);
    return low > 0 ? low : high;
  };
  std::stable_sort(starts.begin(), starts.end(), [&](size_t a, size_t b) { return smallest(a) < smallest(b); });

  Run longest;
  for (const size_t first : starts) {
    std::vector<Axis> rest = pool;
    Run run = growRun(rest, first, tile, belongs);
    if (extentOf(run) % tile == 0) {
      pool = std::move(rest);
      return run;
    }
    if (extentOf(run) > extentOf(longest)) longest = std::move(run);
  }
  return longest;
}

std::vector<Axis> productAxes(const KernelView& kernel, const Product& product, const Linear& origin,
                              const NestLoops& lanes) {
  Analyzer& facts = kernel.facts;
  NestLoops loops = lanes;
  loops.insert(loops.end(), product.nest.loops.begin(), product.nest.loops.end());
  const auto address = [&](int side) {
    return withSizesGuessed(facts, kernel.warps.split(facts, facts.linear(product.factor(side).indices[0])),
                            varsOf(loops));
  };
  return splitIntoAxes(facts, loops, {facts.linear(product.nest.index) - origin, address(0), address(1)});
}

std::vector<Patch> proposePatches(const KernelView& kernel, const Accumulator& accumulator,
                                  std::span<const Product> products) {
  const Proposer proposer(kernel, accumulator, products);
  std::vector<Patch> patches;
  for (const MmaShape shape : products[0].type->shapes) {
    for (const int rowSide : {0, 1}) {
      if (auto patch = proposer.propose(shape, rowSide)) patches.push_back(std::move(*patch));
    }
  }
  if (patches.empty()) proposer.refuse();
  return patches;
}

}  // namespace tirflat::wmma
