// Neighbouring outputs of a pool or a depthwise convolution share most of their inputs, so a thread loads those once.
//
//   for x in range(56):                      patch[0:6] = X[4 * t - 1:4 * t + 5]      # its aligned middle as a vector
//       for r in range(3):            =>     for dx in T.vectorized(4):
//           sum += X[x + r - 1] * W[r]           for r in range(3):
//                                                    sum += patch[dx + r] * W[r]

#include <algorithm>
#include <bit>
#include <numeric>

#include "passes/schedule/elementwise.h"
#include "passes/schedule/scalars.h"
#include "tirflat/analysis/reduction.h"
#include "tirflat/ir/walk.h"
#include "tirflat/support/integer_math.h"
#include "tirflat/support/override.h"

namespace tirflat::schedule {
namespace {

constexpr int64_t kMostPatchElements = 96;

/// A loop over outputs, and the loop of the window that slides with it.
struct Slide {
  const For* output = nullptr;
  const For* window = nullptr;
  int64_t stride = 0;
  /// How many outputs a thread makes.
  int64_t count = 1;

  int64_t patchLength() const { return window ? (count - 1) * stride + *window->literalExtent() : 1; }
};

class Patches {
 public:
  Patches(Site site, const ElementwiseNest& nest)
      : site_(site), build_(site.build), analyzer_(site.analyzer), nest_(nest) {}

  std::string plan(PlainKernel plain, StmtList& out) {
    if (!match()) return {};
    const int widest = std::max<int>(kVectorBytes / bytesOf(source_->type) / static_cast<int>(x_.stride), 2);
    Expr condition = nullptr;
    {
      const Analyzer::Scope scope(analyzer_);
      for (const Load* element : {source_, nest_.stores[0]}) {
        const int factor = element == source_ ? kVectorBytes / bytesOf(source_->type) : widest;
        condition = build_.both(condition, assumeMultiples(site_, *element, {{x_.output}}, nest_.loops.loops, factor));
      }
      const auto divides = [&](const Slide& slide) {
        return analyzer_.knownFactor(analyzer_.linear(slide.output->end)) % slide.count == 0;
      };
      for (x_.count = std::bit_floor<unsigned>(widest); !divides(x_);) x_.count /= 2;
      y_.count = y_.window ? 2 : 1;
      if (y_.window && (!divides(y_) || y_.patchLength() * x_.patchLength() > kMostPatchElements)) y_.count = 1;
    }
    if (x_.count == 1 || y_.patchLength() * x_.patchLength() > kMostPatchElements) return {};
    appendVersions(
        site_, condition, [&](bool hasVectors) { return hasVectors ? build_.list({kernel()}) : plain(); }, out);
    return concat("a sliding window: each thread makes ", y_.count, "x", x_.count, " outputs from a patch of ",
                  y_.patchLength(), "x", x_.patchLength());
  }

 private:
  bool match() {
    if (std::ranges::count_if(nest_.body, isLoop) != 1) return false;
    const Nest window = Nest::of((*std::ranges::find_if(nest_.body, isLoop))->cast<For>());
    const LoopList& loops = nest_.loops.loops;
    if (window.headers.size() != window.loops().size() || window.body.size() != 1 || !window.body[0]->as<Store>())
      return false;
    const Expr update = window.body[0]->cast<Store>().value;
    SmallVector<const Load*> loads;
    collectLoads(update, loads);
    const auto slides = [&](const Load* load) {
      return (x_ = slideOf(*load, loops.back(), window.loops(), true)).window;
    };
    const auto* found = std::ranges::find_if(loads, slides);
    if (found == loads.end()) return false;
    source_ = *found;
    y_ = loops.size() > 1 ? slideOf(*source_, loops[loops.size() - 2], window.loops(), false) : Slide();
    if (y_.window == x_.window) y_ = {};

    // The patch holds the largest part of the update that slides: a load with its padding, and what is made from it.
    VarList strangers;
    walkStmts(nest_.body, [&](Stmt s) {
      if (s->as<Let>()) strangers.push_back(s->cast<Let>().var);
      if (s->as<For>() && s != x_.window && s != y_.window) strangers.push_back(s->cast<For>().var);
    });
    const auto isWritten = [&](Expr e) {
      const auto* load = e->as<Load>();
      return load && (load->buffer->scope().kind == MemoryKind::Local ||
                      std::ranges::any_of(nest_.stores, [&](const Load* store) {
                        return site_.aliases.rootOf(store->buffer->data) == site_.aliases.rootOf(load->buffer->data);
                      }));
    };
    const auto holdsSource = [&](Expr e) {
      return findExpr(e, [&](Expr part) { return equal(part, source_); }) != nullptr;
    };
    const Expr largest = findEager(update, [&](Expr e) {
      return holdsSource(e) && !mentionsAny(e, strangers) && !findExpr(e, isWritten) && movesWith(e, x_) &&
             movesWith(e, y_);
    });
    operand_ = largest ? beforeWidening(largest) : nullptr;
    return operand_ && mentions(operand_, x_.window->var);
  }

  /// With no `window` unless one step of `output` moves the load as far as a few steps of one of `windows`.
  Slide slideOf(const Load& load, const For* output, const LoopList& windows, bool isInnermost) {
    const Linear index = analyzer_.linear(load.indices[0]);
    for (const For* window : isLiteral(output->begin, 0) ? windows : LoopList()) {
      const Linear step = strideOf(analyzer_, index, window->var);
      if (step == 0 || (isInnermost && step != 1)) continue;
      for (int64_t stride = 1; stride <= *window->literalExtent(); ++stride) {
        if (strideOf(analyzer_, index, output->var) == step * stride) return {output, window, stride};
      }
    }
    return {};
  }

  /// Whether `e` depends on the output and on the window only through their sum.
  bool movesWith(Expr e, const Slide& slide) {
    if (!slide.window) return true;
    const auto* test = e->as<Binary>();
    const bool compares = test && isComparison(test->op) && test->left->type.isIndex();
    if (e->effect == Effect::Pure && (compares || e->type.isIndex())) {
      const Linear sum = compares ? analyzer_.linear(test->left) - analyzer_.linear(test->right) : analyzer_.linear(e);
      const Linear step = strideOf(analyzer_, sum, slide.window->var);
      const VarList both = {slide.output->var, slide.window->var};
      return !analyzer_.dependsOn(step, both) && strideOf(analyzer_, sum, slide.output->var) == step * slide.stride;
    }
    bool all = true;
    forEachOperand(e, [&](Expr operand) { all = all && movesWith(operand, slide); });
    return all && e != slide.output->var && e != slide.window->var;
  }

  Stmt kernel() {
    // Threads count through the outputs in steps of what one makes.
    FusedLoops corners = nest_.loops;
    for (const For*& loop : corners.loops) {
      const int64_t count = loop == x_.output ? x_.count : loop == y_.output ? y_.count : 1;
      For coarse = *loop;
      coarse.end = build_.floorDiv(loop->end, count);
      loop = build_.stmt(coarse);
    }
    return tilePositions(site_, corners.extent(build_, analyzer_), 1, [&](Expr position) {
      SmallVector<Replacement> corner;
      corners.unfuse(build_, position, corner);
      for (Replacement& each : corner) {
        for (const Slide* slide : {&x_, &y_}) {
          if (slide->output && each.var == slide->output->var) each.value = build_.mul(each.value, slide->count);
        }
      }
      return work(corner);
    });
  }

  Body work(const SmallVector<Replacement>& corner) {
    TileBuilder tiles(site_, 0);
    const int64_t length = x_.patchLength();
    const Buffer* patch =
        build_.buffer("patch", operand_->type, {build_.index(y_.patchLength() * length)}, Scope::named("local"));
    const auto at = [&](Expr row, Expr column) {
      return build_.load(patch, {build_.add(build_.mul(row, length), column)});
    };
    const auto inPatch = [&](Expr e, Expr row, Expr column) {
      SmallVector<Replacement> values = corner;
      values.push_back({x_.window->var, column});
      if (y_.window) values.push_back({y_.window->var, row});
      return substitute(build_, e, values);
    };
    StmtList body = {build_.allocate(patch)};
    const auto fill = [&](int64_t first, int64_t count, int width) {
      const MatrixLayout layout{ThreadLayout::striped(y_.patchLength(), 1, 1, 1),
                                ThreadLayout::striped(count / width, 1, 1, width)};
      if (count == 0) return;
      const Override from(build_.loc, source_->loc);
      body.push_back(tiles.spread(layout, [&](Expr i, Expr j) {
        const Expr column = build_.add(j, first);
        return build_.list({build_.store(at(i, column), inPatch(operand_, i, column))});
      }));
    };
    const Linear start = analyzer_.linear(
        analyzer_.simplify(inPatch(source_, build_.var("i"), build_.index(0))->cast<Load>().indices[0]));
    const int width = static_cast<int>(
        std::gcd<int64_t>(analyzer_.knownFactor(start - start.constant), kVectorBytes / bytesOf(source_->type)));
    const int64_t head = std::min(floorMod(-start.constant, width), length);
    const int64_t middle = (length - head) / width * width;
    fill(0, head, 1);
    fill(head, middle, width);
    fill(head + middle, length - head - middle, 1);

    const MatrixLayout outputs{ThreadLayout::striped(y_.count, 1, 1, 1), ThreadLayout::striped(1, 1, 1, x_.count)};
    body.push_back(tiles.spread(outputs, [&](Expr dy, Expr dx) {
      const Expr row = y_.window ? build_.add(build_.mul(dy, y_.stride), y_.window->var) : dy;
      const Body own =
          replaced(build_, nest_.body, operand_, at(row, build_.add(build_.mul(dx, x_.stride), x_.window->var)));
      SmallVector<Replacement> values = corner;
      for (Replacement& each : values) {
        if (each.var == x_.output->var) each.value = build_.add(each.value, dx);
        if (y_.window && each.var == y_.output->var) each.value = build_.add(each.value, dy);
      }
      return instantiate(build_, own, values);
    }));
    return build_.list(body);
  }

  const Site site_;
  Builder& build_;
  Analyzer& analyzer_;
  const ElementwiseNest& nest_;
  Slide x_, y_;
  const Load* source_ = nullptr;
  Expr operand_ = nullptr;
};

}  // namespace

std::string planPatches(Site site, const ElementwiseNest& nest, PlainKernel plain, StmtList& out) {
  return Patches(site, nest).plan(plain, out);
}

}  // namespace tirflat::schedule
