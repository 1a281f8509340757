// Holds the results of two runs side by side.

#include "interp/judge.h"

#include <algorithm>

#include "interp/error_bounds.h"

namespace tirflat::interp {
namespace {

/// Above this much work, differences in the last bits pass without the slow runs that bound the errors.
constexpr int64_t kLargeWork = 200'000;
/// How many times slower those runs are.
constexpr int64_t kCostOfBounds = 16;
/// A tolerance above this share of a value could hide a fault.
constexpr double kLoosest = 0.05;

std::string valueText(Word word, DType type) {
  if (isUnset(word)) return "unset";
  return type.code == TypeCode::BFloat ? numberText(convert(word, type, kFloat32), kFloat32) : numberText(word, type);
}

class Judge {
 public:
  Judge(const Pair& pair, const Inputs& inputs, const Runs& runs)
      : pair_(pair), inputs_(inputs), first_(*runs[kFirst]), second_(*runs[kSecond]) {}

  Judgement judge() {
    judgement_.qualities.resize(first_.resultCount());
    for (size_t result = 0; result < first_.resultCount() && judgement_.difference.empty(); ++result) {
      if (first_.sizeOf(result) == 0) continue;
      if (result + 1 == first_.resultCount() && !second_.isWritten(result)) return {"only the first returns a value"};
      if (first_.sizeOf(result) != second_.sizeOf(result) ||
          first_.typeOf(result).isFloat() != second_.typeOf(result).isFloat()) {
        return {concat("'", first_.nameOfResult(result), "' has another type or size in the second")};
      }
      if (first_.isWritten(result) || second_.isWritten(result)) compare(result);
    }
    return judgement_;
  }

 private:
  double realOf(Run& run, size_t result, size_t index) { return toReal(run.wordOf(result, index), run.typeOf(result)); }

  void compare(size_t result) {
    const DType type = first_.typeOf(result);
    const bool anyRounded = first_.findings().rounded || second_.findings().rounded;
    const size_t size = first_.sizeOf(result);
    std::vector<size_t> wrong;
    size_t compared = 0;
    size_t vague = 0;
    bool isTelling = false;
    for (size_t i = 0; i < size; ++i) {
      const Word a = first_.wordOf(result, i);
      const Word b = second_.wordOf(result, i);
      if (isUnset(a) || b == kSkipped) continue;
      ++compared;
      if (!type.isFloat() || isUnset(b)) {
        isTelling |= a != 0;
        if (a != b) wrong.push_back(i);
        continue;
      }
      const double x = toReal(a, type);
      const double y = toReal(b, second_.typeOf(result));
      isTelling |= x != 0 && std::isfinite(x);
      if (x != y && !(std::isnan(x) && std::isnan(y))) {
        wrong.push_back(i);
      } else if (std::isnan(x) || (std::isinf(x) && anyRounded)) {
        ++vague;
      }
    }
    if (anyRounded && type.isFloat() && !wrong.empty()) vague += excuseRounding(result, wrong);
    judgement_.qualities[result] = {compared == 0 || 2 * vague < compared, isTelling};
    if (wrong.empty()) return;
    const Word b = second_.wordOf(result, wrong[0]);
    std::string text =
        concat(first_.placeOf(result, wrong[0]), " is ", valueText(first_.wordOf(result, wrong[0]), type),
               " in the first and ", valueText(b, second_.typeOf(result)), " in the second");
    if (wrong.size() > 1)
      append(text, " (", wrong.size(), " of ", compared, compared < size && isSample() ? " sampled" : "",
             " elements differ)");
    (anyRounded && !isUnset(b) && isDoubtful() ? judgement_.doubt : judgement_.difference) = text;
  }

  /// Takes out of `wrong` the elements that differ by no more than rounding can. Gives how many of those say little.
  size_t excuseRounding(size_t result, std::vector<size_t>& wrong) {
    const DType type = first_.typeOf(result);
    const double typical = typicalMagnitude(result);
    const auto sizeAt = [&](size_t i) { return std::max(std::fabs(realOf(first_, result, i)), typical); };
    size_t vague = 0;
    const auto excuse = [&](auto toleranceAt) {
      std::erase_if(wrong, [&](size_t i) {
        if (isUnset(second_.wordOf(result, i))) return false;
        const double gap = std::fabs(realOf(first_, result, i) - realOf(second_, result, i));
        const double tolerance = toleranceAt(i);
        if (!std::isinf(tolerance) && !(gap <= tolerance && std::isfinite(gap))) return false;
        if (std::isfinite(gap) && tolerance <= kLoosest * sizeAt(i)) {
          judgement_.rounding = std::max(judgement_.rounding, gap / sizeAt(i));
        } else {
          ++vague;
        }
        return true;
      });
    };
    if (first_.findings().rounded && first_.findings().work > kLargeWork) {
      const double lastBits = std::ldexp(type.bits < 32 ? 1 : 32, -fractionBits(type));
      excuse([&](size_t i) { return std::isfinite(sizeAt(i)) ? lastBits * sizeAt(i) : 0; });
      if (wrong.empty()) return vague;
    }
    // The second may round in its own way. But if it overflows, or has a narrow type, its error counts only up to a few
    // times the first's, or what the first's arithmetic might have.
    const Clues& second = pair_.clues[kSecond];
    const bool mayLosePrecision = !second.narrowings.empty() || second.leastBits < pair_.clues[kFirst].leastBits ||
                                  second.arithmeticBits < pair_.clues[kFirst].arithmeticBits;
    const double usualError = meanError(result);
    const int bits = pair_.clues[kFirst].arithmeticBits;
    excuse([&](size_t i) {
      const double own = errorAt(kFirst, result, i);
      const double most = 8 * std::max(own, usualError) +
                          (bits == 0 || !std::isfinite(sizeAt(i)) ? 0 : std::ldexp(16 * sizeAt(i), -bits));
      const double other = 2 * errorAt(kSecond, result, i);
      return 2 * own + (mayLosePrecision || !std::isfinite(realOf(second_, result, i)) ? std::min(other, most) : other);
    });
    return vague;
  }

  /// The median magnitude.
  double typicalMagnitude(size_t result) {
    std::vector<double> magnitudes;
    for (size_t i = 0; i < first_.sizeOf(result); ++i) {
      const double size = isUnset(first_.wordOf(result, i)) ? 0 : std::fabs(realOf(first_, result, i));
      if (size != 0 && std::isfinite(size)) magnitudes.push_back(size);
    }
    if (magnitudes.empty()) return 0;
    const auto middle = magnitudes.begin() + static_cast<ptrdiff_t>((magnitudes.size() - 1) / 2);
    std::nth_element(magnitudes.begin(), middle, magnitudes.end());
    return *middle;
  }

  double meanError(size_t result) {
    double sum = 0;
    double count = 0;
    for (size_t i = 0; i < first_.sizeOf(result); ++i) {
      const double error = isUnset(first_.wordOf(result, i)) ? INFINITY : errorAt(kFirst, result, i);
      if (std::isfinite(error)) sum += error, ++count;
    }
    return count == 0 ? 0 : sum / count;
  }

  bool isSample() const { return first_.findings().skippedSteps != 0 || second_.findings().skippedSteps != 0; }

  /// Null if the program cannot be run on bounds.
  Run* bounded(Side side) {
    if (!std::exchange(hasTried_[side], true)) {
      const bool samples = (side == kFirst ? first_ : second_).findings().skippedSteps != 0;
      try {
        bounded_[side] = pair_.run(side, inputs_, {.samples = samples, .domain = &bounds_});
        judgement_.work += kCostOfBounds * bounded_[side]->findings().work;
        for (size_t result = 0; result < first_.resultCount(); ++result) {
          for (size_t i = 0; i < bounded_[side]->sizeOf(result); ++i) bounded_[side]->wordOf(result, i);
        }
      } catch (const Trap&) {
        bounded_[side].reset();
      }
    }
    return bounded_[side].get();
  }

  double errorAt(Side side, size_t result, size_t index) {
    if (Run* run = bounded(side)) return ErrorBounds::errorOf(run->wordOf(result, index));
    // A program that takes floats apart in memory gets what a few roundings of its result would give.
    return std::ldexp(std::fabs(realOf(first_, result, index)), 2 - fractionBits(first_.typeOf(result)));
  }

  bool isDoubtful() { return !bounded(kFirst) || !bounded(kSecond) || bounds_.isDoubtful(); }

  const Pair& pair_;
  const Inputs& inputs_;
  Run& first_;
  Run& second_;
  Judgement judgement_;
  ErrorBounds bounds_;
  Runs bounded_;
  std::array<bool, 2> hasTried_{};
};

}  // namespace

Judgement judge(const Pair& pair, const Inputs& inputs, const Runs& runs) { return Judge(pair, inputs, runs).judge(); }

}  // namespace tirflat::interp
