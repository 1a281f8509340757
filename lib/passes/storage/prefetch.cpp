// A prefetch of a region becomes one prefetch for each cache line in it.
// TVM's matching pass is StorageFlatten.
//
//   T.prefetch(A, [T.Range(2, 5), T.Range(32, 80)])    # A is 10 x 96 float32
// becomes
//   for A_row, A_line in T.grid(3, 3):
//       T.prefetch(T.address_of(A_flat[A_row * 96 + A_line * 16 + 224]), 0, 3, 1)

#include <algorithm>
#include <numeric>

#include "passes/storage/view.h"

namespace tirflat {
namespace {

/// Evenly spaced elements, several to a line: an axis, with those axes that carry on where it ends.
struct Run {
  size_t axis;
  Linear length;
  int64_t strideBits;
};

class Prefetcher {
 public:
  Prefetcher(InsertionPoint& point, const View& view, std::span<const Window> region, int64_t lineBytes)
      : point_(point), analyzer_(point.analyzer), build_(point.build), view_(view), lineBits_(lineBytes * 8) {
    for (const Window& window : region) {
      indices_.push_back(window.begin);
      extents_.push_back(window.extent);
    }
  }

  Stmt run() {
    Expr nonEmpty = nullptr;
    for (const Linear& extent : extents_) {
      if (analyzer_.provesLessEqual(extent, 0)) return nullptr;
      if (analyzer_.provesLess(0, extent)) continue;
      nonEmpty = build_.both(nonEmpty, build_.less(build_.integer(0), point_.narrowest(extent)));
    }
    const Analyzer::Scope scope(analyzer_);
    if (nonEmpty) analyzer_.assume(nonEmpty);
    const std::optional<Run> run = takeRun();
    for (size_t d = 0; d < indices_.size(); ++d) indices_[d].add(counter("_row", extents_[d]));
    if (run) stepThrough(*run);

    ExprList address;
    for (size_t group = 0; group < view_.layout.groupCount(); ++group) {
      address.push_back(view_.indexFor(point_, view_.layout.address(indices_, group)));
    }
    // The arguments ask to read, with the highest locality, into the data cache.
    Stmt nest =
        build_.evaluate(build_.call(Intrinsic::Prefetch, {build_.addressOf(view_.flat, address), build_.integer(0),
                                                          build_.integer(3), build_.integer(1)}));
    for (size_t i = loops_.size(); i-- > 0;) nest = build_.loop(loops_[i].var, loops_[i].value, {nest});
    return nonEmpty ? build_.ifThen(nonEmpty, {nest}) : nest;
  }

 private:
  /// The variable of a new innermost loop, or 0 if one iteration is enough.
  Linear counter(std::string_view suffix, const Linear& count) {
    if (count == Linear(1)) return 0;
    const Expr extent = point_.narrowest(count);
    const Var* var = build_.var(build_.text(view_.flat->data->name, suffix), extent->type);
    analyzer_.bindRange(var, build_.integer(0, extent->type), extent);
    loops_.push_back({var, extent});
    return analyzer_.linear(var);
  }

  /// Finds the densest run, and leaves its axes with an extent of 1.
  std::optional<Run> takeRun() {
    if (view_.layout.isTiled()) return std::nullopt;
    const auto axes = view_.layout.axes();
    const int64_t elementBits = std::max(view_.flat->dtype.totalBits(), 1);
    std::optional<Run> run;
    for (size_t d = 0; d < axes.size(); ++d) {
      const std::optional<int64_t> stride = axes[d].stride.value();
      if (stride == 0) extents_[d] = 1;
      if (!stride || extents_[d] == Linear(1) || axes[d].group != axes.back().group || std::abs(*stride) >= lineBits_)
        continue;
      const int64_t bits = *stride * elementBits;
      if (std::abs(bits) < (run ? std::abs(run->strideBits) : lineBits_)) run = Run{d, extents_[d], bits};
    }
    if (!run) return run;
    extents_[run->axis] = 1;
    for (size_t d = axes.size(); d-- > 0;) {
      if (axes[d].group != axes.back().group ||
          axes[d].stride != analyzer_.multiply(run->length, axes[run->axis].stride))
        continue;
      run->length = analyzer_.multiply(run->length, std::exchange(extents_[d], 1));
    }
    return run;
  }

  void stepThrough(const Run& run) {
    const int64_t step = lineBits_ / std::abs(run.strideBits);
    const Linear startBits =
        view_.layout.address(indices_, view_.layout.groupCount() - 1) * view_.flat->dtype.totalBits();
    const int64_t alignmentBits = std::gcd(analyzer_.knownFactor(startBits), int64_t{view_.flat->alignment} * 8);
    if (alignmentBits % lineBits_ == 0 && step * run.strideBits == lineBits_) {
      indices_[run.axis].add(counter("_line", analyzer_.floorDiv(run.length + (step - 1), step)), step);
      return;
    }
    // A run that starts inside a line may end in one more, so its last element is fetched too.
    const Linear line = counter("_line", analyzer_.floorDiv(run.length + (step - 2), step) + 1);
    indices_[run.axis].add(analyzer_.min(line * step, run.length - 1));
  }

  InsertionPoint& point_;
  Analyzer& analyzer_;
  Builder& build_;
  const View& view_;
  const int64_t lineBits_;
  std::vector<Linear> indices_;
  std::vector<Linear> extents_;
  /// Each loop's variable and extent, outermost first.
  std::vector<Replacement> loops_;
};

}  // namespace

Stmt prefetchLines(InsertionPoint& point, const View& view, std::span<const Window> region, int64_t lineBytes) {
  return Prefetcher(point, view, region, lineBytes).run();
}

}  // namespace tirflat
