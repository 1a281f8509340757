// Two accesses need no barrier between them if their ranges are apart, or if an address tells which thread touches it:
// in `S[i * 128 + tx * 4 + j]` with j < 4, the digit `address % 128 // 4` is `tx`, whatever i and j are.

#include "passes/gpu/hazard.h"

#include <algorithm>
#include <numeric>

#include "tirflat/support/integer_math.h"

namespace tirflat {
namespace {

using DigitList = std::vector<Digit>;

int64_t spanOf(const MemoryAccess& access) { return (access.repeat.count - 1) * access.repeat.stride + access.width; }

bool needOrder(const MemoryAccess& earlier, const MemoryAccess& later) {
  if (later.kind == AccessKind::Landing) return false;
  return earlier.kind != later.kind || earlier.kind == AccessKind::Write;
}

/// Cuts each digit of `var` that spans the place value `at` into two.
void cut(DigitList& digits, const Var* var, int64_t at) {
  for (size_t i = 0, count = digits.size(); i < count; ++i) {
    const Digit whole = digits[i];
    const int64_t low = at / whole.divisor;
    if (whole.var != var || at % whole.divisor != 0 || low <= 1 || low >= whole.extent || whole.extent % low != 0)
      continue;
    digits[i].extent = low;
    digits.push_back({var, at, whole.extent / low, whole.stride * low});
  }
}

/// The digits that must be equal for two addresses to be. The second starts `shift` bits after the first.
DigitList agreeingDigits(DigitList first, DigitList second, int64_t shift, Vars candidates) {
  const auto twinIn = [](DigitList& digits, const Digit& digit) {
    return std::find_if(digits.begin(), digits.end(), [&](const Digit& other) {
      return other.var == digit.var && other.divisor == digit.divisor && other.extent == digit.extent &&
             other.stride == digit.stride;
    });
  };
  std::sort(first.begin(), first.end(), [](const Digit& a, const Digit& b) { return a.stride > b.stride; });
  DigitList agreeing;
  for (const Digit& digit : DigitList(first)) {
    const auto twin = twinIn(second, digit);
    if (std::find(candidates.begin(), candidates.end(), digit.var) == candidates.end() || twin == second.end())
      continue;
    // The difference of the addresses is this digit's, plus a multiple of `period`, plus something in `rest`.
    const int64_t stride = std::abs(digit.stride);
    int64_t period = 0;
    Interval rest = Interval::point(0);
    const auto account = [&](const DigitList& digits, const Digit* skipped, int64_t sign) {
      for (const Digit& other : digits) {
        if (&other == skipped) continue;
        if (std::abs(other.stride) >= stride) {
          period = std::gcd(period, other.stride);
        } else {
          rest = rest + Interval{0, other.extent - 1} * Interval::point(sign * other.stride);
        }
      }
    };
    const auto own = twinIn(first, digit);
    account(first, &*own, -1);
    account(second, &*twin, 1);
    const int64_t reach = (Interval::point(digit.extent) * Interval::point(stride)).hi;
    if (!rest.finite() || (period != 0 && period < reach)) continue;
    const int64_t offset = period != 0 ? floorMod(shift + period / 2, period) - period / 2 : shift;
    if (!(rest + Interval::point(offset)).within(1 - stride, stride - 1)) continue;
    agreeing.push_back(digit);
    first.erase(own);
    second.erase(twin);
  }
  return agreeing;
}

/// The least d such that `digits` give all of `var // d`. `var` stays below `end`.
int64_t knownAbove(const DigitList& digits, const Var* var, int64_t end) {
  for (bool grew = true; grew;) {
    grew = false;
    for (const Digit& digit : digits) {
      if (digit.var != var || digit.divisor >= end || ceilDiv(end, digit.divisor) > digit.extent) continue;
      end = digit.divisor;
      grew = true;
    }
  }
  return end;
}

/// A small divisor of which `sum` takes a remainder, as double buffering does, and the variable that is divided.
std::optional<std::pair<const Var*, int64_t>> rotationIn(const Linear& sum) {
  constexpr int64_t kMostStages = 8;
  for (const Term& term : sum.terms) {
    const Atom& atom = *term.atom;
    if (atom.kind != AtomKind::FloorMod || atom.left.terms.size() != 1 || !atom.left.terms[0].atom->var()) continue;
    const int64_t stages = atom.right.value().value_or(0);
    if (stages > 1 && stages <= kMostStages) return std::pair(atom.left.terms[0].atom->var(), stages);
  }
  return std::nullopt;
}

}  // namespace

Wait Hazards::between(const MemoryAccess& earlier, const MemoryAccess& later, Succession when) {
  if (!needOrder(earlier, later)) return Wait::None;
  constexpr size_t kMostShapes = 1024;  // accesses are compared with recent ones, so older shapes only take room
  if (shapes_.size() > kMostShapes) shapes_.clear();
  const SharedObject& object = *earlier.object;
  if (&object != later.object) {
    const auto& other = later.object->span;
    return object.span->begin < other->end && other->begin < object.span->end ? Wait::Block : Wait::None;
  }
  // What one store to global memory does to itself is its author's affair: it cannot be ordered between blocks either.
  if (object.isSynchronized || (object.isGlobal && &earlier == &later)) return Wait::None;

  if (when.kind == Succession::NextIteration) {
    const Shape first = shapeOf(earlier, when);
    const Shape& second = shapeOf(later, when);
    if (first.range && second.range && areApart(*first.range, *second.range, when)) return Wait::None;
    when.kind = Succession::AnyLaterIteration;
  }
  const Shape& first = shapeOf(earlier, when);
  const Shape& second = shapeOf(later, when);
  if (first.range && second.range && areApart(*first.range, *second.range, when)) return Wait::None;
  const Wait wait = byOwners(earlier, later, when);
  return wait == Wait::None ? wait : std::min(wait, byEqualPlaces(earlier, later, when));
}

const Hazards::Shape& Hazards::shapeOf(const MemoryAccess& access, Succession when) {
  const bool siteRuns = when.kind == Succession::AnyLaterIteration;
  Shape& shape = shapes_[&access];
  if (shape.isKnown && shape.site == when.site && shape.siteRuns == siteRuns) return shape;
  shape = {.access = &access, .site = when.site, .siteRuns = siteRuns, .isKnown = true};
  Analyzer& facts = facts_.at(access.site);
  for (int dimension = 0; dimension < 3; ++dimension) {
    const Launch* launch = kernel_.find(ThreadAxis::thread(dimension));
    shape.pinned[dimension] = launch ? facts.constantValue(launch->var) : 0;
  }
  if (!access.bit) return shape;

  shape.over = kernel_.threadVars();
  for (const ControlSite* site = access.site; site != (siteRuns ? when.site->parent : when.site); site = site->parent) {
    if (site->loop) shape.over.push_back(site->loop->var);
  }
  shape.bit = facts.linear(access.bit);
  shape.range = facts.range(shape.bit, shape.over);
  if (shape.range) shape.range->highest = shape.range->highest + (spanOf(access) - 1);
  shape.digits = facts.digits(shape.bit, shape.over);
  if (shape.digits) {
    shape.digits->digits.push_back({nullptr, 1, access.width, 1});
    if (access.repeat.count > 1)
      shape.digits->digits.push_back({nullptr, 1, access.repeat.count, access.repeat.stride});
  }
  return shape;
}

bool Hazards::areApart(const IndexRange& earlier, const IndexRange& later, Succession when) {
  Analyzer& facts = facts_.at(when.site);
  const auto moved = [&](const Linear& sum) {
    const Var* counter = when.kind == Succession::NextIteration ? when.site->loop->var : nullptr;
    return counter ? facts.refine(sum, counter, facts.linear(counter) + 1) : sum;
  };
  const Linear after = moved(later.lowest) - earlier.highest - 1;
  const Linear before = earlier.lowest - moved(later.highest) - 1;
  if (facts.provesNonNegative(after) || facts.provesNonNegative(before)) return true;

  const auto rotation = rotationIn(after);
  if (!rotation) return false;
  const auto [var, stages] = *rotation;
  const Linear turns = facts.linear(build_.var("turns"));
  for (int64_t stage = 0; stage < stages; ++stage) {
    const Linear value = turns * stages + stage;
    if (!facts.provesNonNegative(facts.refine(after, var, value)) &&
        !facts.provesNonNegative(facts.refine(before, var, value))) {
      return false;
    }
  }
  return true;
}

/// How many values of that thread variable one warp spans. 0 if warps do not line up with it.
int64_t Hazards::lanesAlong(int dimension) const {
  int64_t lanes = kWarpSize;
  for (int inner = 0; inner < dimension; ++inner) {
    const int64_t extent = kernel_.threadExtent(inner).value_or(0);
    if (extent <= 0 || (lanes % extent != 0 && extent % lanes != 0)) return 0;
    lanes = std::max<int64_t>(lanes / extent, 1);
  }
  return lanes;
}

Wait Hazards::waitFor(const Shape& earlier, const Shape& later, FunctionRef<int64_t(const Var*)> agreedAbove) const {
  Wait wait = Wait::None;
  for (int dimension = 0; dimension < 3; ++dimension) {
    if (earlier.pinned[dimension] && earlier.pinned[dimension] == later.pinned[dimension]) continue;
    const int64_t unit = agreedAbove(kernel_.find(ThreadAxis::thread(dimension))->var);
    if (unit == 1) continue;
    const int64_t lanes = lanesAlong(dimension);
    const bool staysInWarp = unit > 0 && lanes > 0 && lanes % unit == 0 && lanesAlong(2) > 0;
    wait = std::max(wait, staysInWarp ? Wait::Warp : Wait::Block);
  }
  return wait;
}

Wait Hazards::byOwners(const MemoryAccess& earlier, const MemoryAccess& later, Succession when) {
  const Shape& first = shapeOf(earlier, when);
  const Shape& second = shapeOf(later, when);
  const std::optional<int64_t> shift =
      first.digits && second.digits ? (second.digits->base - first.digits->base).value() : std::nullopt;
  if (!shift && earlier.object->isGlobal && looksOwned(first, second)) return Wait::None;

  VarList candidates = kernel_.threadVars();
  const Var* counter = when.kind == Succession::SameIteration ? nullptr : when.site->loop->var;
  if (counter) candidates.push_back(counter);
  DigitList agreeing;
  if (shift) {
    DigitList a = first.digits->digits;
    DigitList b = second.digits->digits;
    for (const Launch& launch : kernel_.launches) {
      if (launch.axis.kind == ThreadKind::Thread) cut(a, launch.var, lanesAlong(launch.axis.dimension));
    }
    for (const Digit& digit : DigitList(a)) cut(b, digit.var, digit.var ? digit.divisor : 1);
    for (const Digit& digit : DigitList(b)) cut(a, digit.var, digit.var ? digit.divisor : 1);
    agreeing = agreeingDigits(a, b, *shift, candidates);
  }
  const auto agreedAbove = [&](const Var* var) -> int64_t {
    const int64_t last = std::max(facts_.at(earlier.site).bounds(var).hi, facts_.at(later.site).bounds(var).hi);
    return last < INT32_MAX ? knownAbove(agreeing, var, last + 1) : 0;
  };
  if (counter && agreedAbove(counter) == 1) return Wait::None;
  const Wait wait = waitFor(first, second, agreedAbove);
  return earlier.byWarp || later.byWarp ? std::max(wait, Wait::Warp) : wait;
}

/// The same index on both sides can be one-to-one in ways that digits do not show.
Wait Hazards::byEqualPlaces(const MemoryAccess& earlier, const MemoryAccess& later, Succession when) {
  if (!earlier.bit || !equal(earlier.bit, later.bit) || earlier.byWarp || later.byWarp) return Wait::Block;
  if (earlier.repeat.count > 1 || later.repeat.count > 1 || earlier.width != later.width) return Wait::Block;
  const Shape& first = shapeOf(earlier, when);
  const Shape& second = shapeOf(later, when);
  if (earlier.object->isGlobal && looksOwned(first, second)) return Wait::None;

  Analyzer& facts = facts_.at(commonSite(earlier.site, later.site));
  const Linear place[] = {facts.linear(earlier.bit)};
  if (facts.knownFactor(place[0]) % earlier.width != 0) return Wait::Block;
  const auto isDetermined = [&](const Var* var) { return facts.determines(place, Vars(&var, 1), first.over); };
  if (when.kind != Succession::SameIteration && isDetermined(when.site->loop->var)) return Wait::None;
  return waitFor(first, second, [&](const Var* var) { return isDetermined(var) ? 1 : 0; });
}

/// Whether the literal strides of the inner loops can make up for one `step` between threads. Strides that pass over
/// all the threads cannot.
bool Hazards::mayReachNeighbour(const Shape& earlier, const Shape& later, const Term& step) {
  const VarList threads = kernel_.threadVars();
  const int64_t stride = std::abs(step.coefficient);
  Interval distance = Interval::point(0);
  for (const Shape* shape : {&earlier, &later}) {
    Analyzer& facts = facts_.at(shape->access->site);
    const Interval values = facts.bounds(Linear(step.atom));
    const Interval span = (values + values * Interval::point(-1) + Interval::point(1)) * Interval::point(stride);
    Interval offset = Interval::point(shape->bit.constant);
    for (const Term& term : shape->bit.terms) {
      const Linear part(term.atom, term.coefficient);
      if (term.atom->kind == AtomKind::Product || std::abs(term.coefficient) >= span.hi) continue;
      if (facts.dependsOn(part, shape->over) && !facts.dependsOn(part, threads)) offset = offset + facts.bounds(part);
    }
    distance = distance + offset * Interval::point(shape == &earlier ? 1 : -1);
  }
  return !distance.within(1 - stride, stride - 1);
}

/// Global memory is rarely a channel between threads, and its indices often have symbolic strides. So a thread is
/// taken to have its elements to itself if both indices depend on every thread variable in the same way, and differ
/// only by inner loops and by less than the step from one thread to the next.
bool Hazards::looksOwned(const Shape& earlier, const Shape& later) {
  if (earlier.over.empty() || later.over.empty()) return false;
  Analyzer& facts = facts_.at(nullptr);
  const VarList threads = kernel_.threadVars();
  const Linear difference = earlier.bit - later.bit;
  if (difference.overflowed || facts.dependsOn(difference, threads)) return false;
  for (const Term& term : difference.terms) {
    const Linear part(term.atom);
    if (!facts.dependsOn(part, earlier.over) && !facts.dependsOn(part, later.over)) return false;
  }
  for (const Term& term : earlier.bit.terms) {
    const bool isStep = term.atom->kind != AtomKind::Product && facts.dependsOn(Linear(term.atom), threads);
    if (isStep && mayReachNeighbour(earlier, later, term)) return false;
  }
  const auto isUsed = [&](const Var* var) { return facts.dependsOn(earlier.bit, Vars(&var, 1)) ? 1 : 0; };
  return waitFor(earlier, later, isUsed) == Wait::None;
}

}  // namespace tirflat
