#include "passes/wmma/fragment_layout.h"

#include <algorithm>
#include <numeric>

#include "tirflat/ir/walk.h"

namespace tirflat::wmma {
namespace {

/// Stands in for a symbolic leading dimension: any size will do that no tile's own extent is mistaken for.
constexpr int64_t kAnySize = 1 << 14;
/// No thread has a local buffer this long.
constexpr int64_t kMaxRegisterIndex = 1 << 24;

void collectSizes(const Atom& atom, Vars loops, VarList& sizes) {
  if (atom.kind == AtomKind::Product) {
    collectSizes(*atom.left.single(), loops, sizes);
    collectSizes(*atom.right.single(), loops, sizes);
  } else if (atom.var() && std::ranges::find(loops, atom.var()) == loops.end()) {
    sizes.push_back(atom.var());
  }
}

/// `address` with constant strides along `loops`.
Linear withSizesGuessed(Analyzer& analyzer, Linear address, Vars loops) {
  VarList sizes;
  for (const Term& term : address.terms) {
    if (term.atom->kind == AtomKind::Product && analyzer.dependsOn(Linear(term.atom), loops)) {
      collectSizes(*term.atom, loops, sizes);
    }
  }
  for (const Var* size : sizes) address = analyzer.refine(address, size, kAnySize);
  return address;
}

/// The terms of the register index that stay the same for as long as the accumulator lives.
Linear originOf(const KernelView& kernel, const Accumulator& accumulator, const Nest& nest) {
  VarList inner = varsOf(nest.loops);
  const Linear index = kernel.analyzer.linear(nest.index);
  walk(kernel.analyzer.expr(index, nest.index->type), [&](Expr e) {
    if (kernel.outline.findDefinition(e->as<Var>()) > accumulator.allocation) inner.push_back(e->as<Var>());
  });
  Linear origin;
  for (const Term& term : index.terms) {
    if (!kernel.analyzer.dependsOn(Linear(term.atom), inner)) origin.add(term.atom, term.coefficient);
  }
  return origin;
}

/// Sorts the splits, and makes one of those that adjoin or overlap.
LayoutSplits joined(LayoutSplits splits) {
  std::ranges::stable_sort(splits, {}, &LayoutSplit::step);
  LayoutSplits result;
  for (const LayoutSplit& split : splits) {
    LayoutSplit* last = result.empty() ? nullptr : &result.back();
    if (last && split.step % last->step == 0 && split.step <= last->step * last->extent) {
      last->extent += split.step / last->step * (split.extent - 1);
    } else {
      result.push_back(split);
    }
  }
  return result;
}

/// Widens the splits so that they can add up to `offset`.
void admit(LayoutSplits& splits, int64_t offset) {
  for (auto split = splits.rbegin(); split != splits.rend(); ++split) {
    offset -= std::min(offset / split->step, split->extent - 1) * split->step;
  }
  if (offset == 0) return;
  splits.push_back({nullptr, offset, 2});
  splits = joined(std::move(splits));
}

Run growRun(std::vector<Axis>& pool, size_t first, int64_t tile, FunctionRef<bool(const Axis&)> belongs) {
  Run run;
  for (auto next = pool.begin() + static_cast<ptrdiff_t>(first); next != pool.end();) {
    const int64_t missing = tile / std::gcd(tile, extentOf(run));
    run.push_back(next->takeLow(next->extent % missing == 0 ? missing : next->extent));
    const auto strides = next->strides;
    if (next->extent == 1) pool.erase(next);
    if (extentOf(run) % tile == 0) break;
    next = std::ranges::find_if(pool, [&](const Axis& axis) {
      return belongs(axis) && axis.strides[1] == strides[1] && axis.strides[2] == strides[2];
    });
  }
  return run;
}

class Proposer : KernelView {
 public:
  Proposer(const KernelView& kernel, const Accumulator& accumulator, std::span<const Matmul> matmuls)
      : KernelView(kernel),
        matmul_(matmuls[0]),
        origin_(originOf(kernel, accumulator, matmul_.nest)),
        axes_(matmulAxes(kernel, matmul_, origin_, kernel.lanes())) {
    for (const Matmul& matmul : matmuls) {
      offsets_.push_back(std::clamp<int64_t>(kernel.analyzer.linear(matmul.nest.index).constant, 0, kMaxRegisterIndex));
    }
    std::sort(offsets_.begin(), offsets_.end());
    origin_ = origin_ + offsets_[0];
  }

  /// `rowSide` is the operand that has the accumulator's rows.
  std::optional<FragmentLayout> propose(MmaShape shape, int rowSide) const {
    std::vector<Axis> pool = axes_;
    FragmentLayout layout{
        shape, splitsOf(take(pool, shape.m, rowSide)), splitsOf(take(pool, shape.n, 1 - rowSide)), {}, {}, origin_};
    if (extentOf(layout.rows) % shape.m != 0 || extentOf(layout.columns) % shape.n != 0) return std::nullopt;
    layout.outer = outerSplits(pool);
    std::erase_if(pool, [&](const Axis& axis) { return !isLane(axis); });
    layout.spare = splitsOf(pool);
    return layout;
  }

  [[noreturn]] void refuse() const {
    const std::string_view name = matmul_.nest.buffer->name;
    std::vector<std::string> shapes;
    for (const MmaShape shape : matmul_.instruction->shapes) shapes.push_back(concat(shape.m, "x", shape.n));
    const SourceLoc loc = outline.loc(matmul_.nest.store);
    Diagnostic refusal =
        refusalAt(loc, "a warp covers ", covered(0), "x", covered(1), " of ", name, "; ", matmul_.instruction->operand,
                  " needs ", listInProse(shapes, "or"), ", or a multiple");
    for (const int side : {0, 1}) {
      if (covered(side) == total(side)) continue;
      refusal.note(loc, "it reads ", total(side), side == 0 ? " rows of " : " columns of ",
                   nameOf(*matmul_.operand(side).buffer), ", but only ", covered(side), " are evenly spaced");
    }
    for (const Axis& axis : axes_) {
      if (!axis.even) refusal.note(loc, "the addresses do not move by even steps with ", axis.var->name);
    }
    refusal.notes.insert(refusal.notes.end(), matmul_.limit.begin(), matmul_.limit.end());
    throw InputError(std::move(refusal));
  }

 private:
  bool isLane(const Axis& axis) const { return std::ranges::count(warps.lanes(), axis.var, &Warps::Part::var) > 0; }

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

  /// The register index moves with the axes that a patch leaves over, with loops outside the nest, and from one
  /// multiply to the next.
  LayoutSplits outerSplits(const std::vector<Axis>& left) const {
    LayoutSplits splits;
    NestLoops even;
    for (const Axis& axis : axes_) {
      if (axis.even) even.push_back({axis.var, axis.extent});
    }
    for (const Axis& axis : left) {
      if (!isLane(axis) && axis.strides[0] > 0) splits.push_back({nullptr, axis.strides[0], axis.extent});
    }
    for (const Term& term : atStart(analyzer, analyzer.linear(matmul_.nest.index) - origin_, even).terms) {
      const Interval values = analyzer.bounds(Linear(term.atom));
      if (term.coefficient > 0 && term.coefficient <= kMaxRegisterIndex && values.within(0, kMaxRegisterIndex)) {
        splits.push_back({nullptr, term.coefficient, values.hi + 1});
      }
    }
    splits = joined(std::move(splits));
    for (const int64_t offset : offsets_) admit(splits, offset - offsets_[0]);
    return splits;
  }

  LayoutSplits splitsOf(const Run& run) const {
    LayoutSplits splits;
    for (const Axis& axis : run) {
      splits.push_back(isLane(axis) ? LayoutSplit{axis.var, axis.divisor, axis.extent}
                                    : LayoutSplit{nullptr, axis.strides[0], axis.extent});
    }
    return splits;
  }

  const Matmul& matmul_;
  Linear origin_;
  std::vector<Axis> axes_;
  /// The constant in the register index of each multiply, in order.
  std::vector<int64_t> offsets_;
};

}  // namespace

LayoutSplits FragmentLayout::registerSplits() const {
  LayoutSplits splits = rows;
  splits.insert(splits.end(), columns.begin(), columns.end());
  splits.insert(splits.end(), outer.begin(), outer.end());
  std::erase_if(splits, [](const LayoutSplit& split) { return split.lane != nullptr; });
  std::ranges::stable_sort(splits, {}, &LayoutSplit::step);
  return splits;
}

std::optional<Linear> FragmentLayout::numberAt(Analyzer& analyzer, Linear registerIndex) const {
  int64_t reach = 0;
  for (const LayoutSplit& split : registerSplits()) {
    if (split.step <= reach) return std::nullopt;
    reach += split.step * (split.extent - 1);
  }
  Linear number;
  for (auto split = outer.rbegin(); split != outer.rend(); ++split) {
    const Linear digit = analyzer.floorDiv(registerIndex, split->step);
    if (!analyzer.provesNonNegative(digit) || !analyzer.provesLess(digit, split->extent)) return std::nullopt;
    number = number * split->extent + digit;
    registerIndex = analyzer.floorMod(registerIndex, split->step);
  }
  return registerIndex == 0 ? std::optional(number) : std::nullopt;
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
  std::ranges::stable_sort(starts, {}, smallest);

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

std::vector<Axis> matmulAxes(const KernelView& kernel, const Matmul& matmul, const Linear& origin,
                             const NestLoops& lanes) {
  Analyzer& analyzer = kernel.analyzer;
  NestLoops loops = lanes;
  loops.insert(loops.end(), matmul.nest.loops.begin(), matmul.nest.loops.end());
  const auto address = [&](int side) {
    return withSizesGuessed(analyzer, kernel.warps.split(analyzer, analyzer.linear(matmul.operand(side).indices[0])),
                            varsOf(loops));
  };
  return splitIntoAxes(analyzer, loops, {analyzer.linear(matmul.nest.index) - origin, address(0), address(1)});
}

std::vector<FragmentLayout> proposeLayouts(const KernelView& kernel, const Accumulator& accumulator,
                                           std::span<const Matmul> matmuls) {
  const Position position(kernel, matmuls[0].nest);
  const Proposer proposer(kernel, accumulator, matmuls);
  std::vector<FragmentLayout> layouts;
  for (const MmaShape shape : matmuls[0].instruction->shapes) {
    for (const int rowSide : {0, 1}) {
      if (auto layout = proposer.propose(shape, rowSide)) layouts.push_back(std::move(*layout));
    }
  }
  if (layouts.empty()) proposer.refuse();
  return layouts;
}

}  // namespace tirflat::wmma
