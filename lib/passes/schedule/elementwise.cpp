#include "passes/schedule/elementwise.h"

#include <algorithm>

#include "passes/schedule/scalars.h"
#include "tirflat/ir/keys.h"
#include "tirflat/ir/walk.h"
#include "tirflat/support/integer_math.h"
#include "tirflat/support/override.h"

namespace tirflat::schedule {
namespace {

/// Below this a launch takes longer than the accesses do.
constexpr int64_t kFewestElements = 1024;
constexpr int64_t kLongestInnerLoops = 64;

/// A small nest gets small blocks, which spread over more multiprocessors.
int64_t threadsPerBlock(std::optional<int64_t> total, int width) {
  constexpr int64_t kSmall = 64;
  constexpr int64_t kEnoughBlocks = 128;
  const int64_t large = width > 1 ? 128 : 256;
  return !total || *total >= large * width * kEnoughBlocks ? large
                                                           : std::clamp<int64_t>(ceilDiv(*total, width), 1, kSmall);
}

/// Whether `load` is evaluated in every iteration, and names nothing that `body` defines.
bool isAlwaysLoaded(const Load& load, Body body) {
  const auto defines = [&](Stmt s) { return s->as<Let>() && mentions(&load, s->cast<Let>().var); };
  const auto hides = [&](Expr e) { return isLazy(e) && findExpr(e, [&](Expr part) { return equal(part, &load); }); };
  return !findStmt<If, For>(body) && !findStmt(body, defines) && !findExpr(body, hides);
}

/// The loops that count through consecutive elements, from `last` outward, as far as they are among `loops`.
FusedLoops consecutiveLoops(Analyzer& analyzer, const Load& element, const For* last, const LoopList& loops) {
  const Linear index = analyzer.linear(element.indices[0]);
  FusedLoops group{{last}};
  for (Linear stride = 1;;) {
    stride = analyzer.multiply(stride,
                               analyzer.linear(group.loops.back()->end) - analyzer.linear(group.loops.back()->begin));
    const auto* next = std::ranges::find_if(loops, [&](const For* loop) {
      return std::ranges::count(group.loops, loop) == 0 && strideOf(analyzer, index, loop->var) == stride;
    });
    if (next == loops.end()) return std::ranges::reverse(group.loops), group;
    group.loops.push_back(*next);
  }
}

LoopList without(const LoopList& loops, const LoopList& removed) {
  LoopList rest;
  for (const For* loop : loops) {
    if (std::ranges::count(removed, loop) == 0) rest.push_back(loop);
  }
  return rest;
}

class Transposition {
 public:
  Transposition(Site site, const ElementwiseNest& nest) : site_(site), build_(site.build), nest_(nest) {}

  std::string plan(StmtList& out) {
    if (!match()) return {};
    const Vectors in = chooseVectors(site_, {down_, without(nest_.loops.loops, down_.loops), staged_});
    const Vectors on = chooseVectors(site_, {across_, without(nest_.loops.loops, across_.loops), nest_.stores});
    appendVersions(
        site_, build_.both(in.condition, on.condition),
        [&](bool hasVectors) { return build_.list({hasVectors ? kernel(in.width, on.width) : kernel(1, 1)}); }, out);
    return concat("a transposition of ", site_.aliases.nameOf(staged_[0]->buffer->data),
                  " through shared memory, read in vectors of ", in.width, " and written in vectors of ", on.width);
  }

 private:
  /// With a shorter side, a warp's plain accesses already use most of each sector that they touch.
  static constexpr int kShortestSide = 8;
  static constexpr size_t kMostTiles = 2;

  bool match() {
    Analyzer& analyzer = site_.analyzer;
    const LoopList& loops = nest_.loops.loops;
    const auto step = [&](const Load* element, const For* loop) {
      return strideOf(analyzer, analyzer.linear(element->indices[0]), loop->var);
    };
    if (step(nest_.stores[0], loops.back()) != 1) return false;
    const LoopList outer = without(loops, {loops.back()});
    for (const Load* load : nest_.loads) {
      const Linear along = step(load, loops.back());
      const auto isWritten = [&](const Load* store) {
        const Var *written = site_.aliases.rootOf(store->buffer->data),
                  *read = site_.aliases.rootOf(load->buffer->data);
        // An argument that is stored to in the order of the input may be the same array.
        return written == read || (site_.aliases.mayOverlap(written, read) && step(store, loops.back()) == along);
      };
      if (staged_.size() == kMostTiles || (along.isConstant() && std::abs(along.constant) < kShortestSide)) continue;
      const auto* unit = std::ranges::find_if(outer, [&](const For* loop) { return step(load, loop) == 1; });
      if (unit == outer.end() || !isAlwaysLoaded(*load, nest_.body) || std::ranges::any_of(nest_.stores, isWritten))
        continue;
      if (staged_.empty()) down_ = consecutiveLoops(analyzer, *load, *unit, outer);
      if (down_.loops.back() == *unit) staged_.push_back(load);
    }
    if (staged_.empty()) return false;
    across_ = consecutiveLoops(analyzer, *nest_.stores[0], loops.back(), without(loops, down_.loops));
    const auto isShort = [&](const FusedLoops& side) {
      return literalValue(side.extent(build_, analyzer)).value_or(kShortestSide) < kShortestSide;
    };
    return !isShort(down_) && !isShort(across_);
  }

  Stmt kernel(int loadWidth, int storeWidth) {
    TileBuilder tiles(site_, 256);
    const auto sideOf = [&](const FusedLoops& loops, int width) {
      const int longest = bytesOf(staged_[0]->type) * staged_.size() > 4 ? 32 : 64;
      return tiles.side(loops, fittedPower(literalValue(loops.extent(build_, site_.analyzer)), width, longest));
    };
    Side down = sideOf(down_, loadWidth);
    Side across = sideOf(across_, storeWidth);
    tiles.threads =
        std::clamp<int64_t>(down.tile * across.tile / std::max(loadWidth, storeWidth), kWarpSize, tiles.threads);
    const FusedLoops batch{without(without(nest_.loops.loops, down_.loops), across_.loops)};
    const Expr columns = build_.convert(tiles.tilesAlong(across), kInt64);
    const Expr rows = build_.convert(tiles.tilesAlong(down), kInt64);
    const Var* block = tiles.startKernel(build_.mul(build_.mul(batch.extent(build_, site_.analyzer), rows), columns));
    StmtList body;
    const Expr row = build_.floorDiv(block, columns);
    across.origin = tiles.define(
        "j0", build_.mul(build_.convert(build_.floorMod(block, columns), across.size->type), across.tile), body);
    down.origin =
        tiles.define("i0", build_.mul(build_.convert(build_.floorMod(row, rows), down.size->type), down.tile), body);
    if (!batch.loops.empty())
      batch.unfuse(build_, tiles.define("batch", build_.floorDiv(row, rows), body), tiles.batch);

    SmallVector<const Buffer*> shared;
    for (const Load* load : staged_) {
      // One more word in each row puts a column in different banks.
      const int64_t length = down.tile + std::max(4 / bytesOf(load->type), 1);
      shared.push_back(build_.buffer(build_.text(site_.aliases.nameOf(load->buffer->data), "_tile"), load->type,
                                     {build_.index(across.tile * length)}, Scope::named("shared")));
      body.push_back(build_.allocate(shared.back()));
    }
    const auto element = [&](size_t i, Expr acrossAt, Expr downAt) {
      return build_.load(shared[i],
                         {build_.add(build_.mul(acrossAt, *literalValue(shared[i]->shape[0]) / across.tile), downAt)});
    };
    const auto fill = [&](Expr j, Expr i) {
      StmtList stores;
      for (size_t which = 0; which < staged_.size(); ++which) {
        const Override at(build_.loc, staged_[which]->loc);
        stores.push_back(build_.store(element(which, j, i), staged_[which]));
      }
      return build_.list(stores);
    };
    const auto use = [&](Expr i, Expr j) {
      Body result = nest_.body;
      for (size_t which = 0; which < staged_.size(); ++which)
        result = replaced(build_, result, staged_[which], element(which, j, i));
      return result;
    };
    body.push_back(tiles.forEachElement(MatrixLayout::coalesced(across.tile, down.tile, tiles.threads, loadWidth),
                                        across, down, fill));
    body.push_back(tiles.forEachElement(MatrixLayout::coalesced(down.tile, across.tile, tiles.threads, storeWidth),
                                        down, across, use));
    return tiles.finishKernel({build_.attr(keys::kIndependent, body)});
  }

  const Site site_;
  Builder& build_;
  const ElementwiseNest& nest_;
  SmallVector<const Load*> staged_;
  /// The loops along which the staged inputs lie, and those along which the output does.
  FusedLoops down_, across_;
};

}  // namespace

std::optional<ElementwiseNest> matchElementwise(Site site, const FusedLoops& loops, Body body) {
  if (literalValue(loops.extent(site.build, site.analyzer)).value_or(kFewestElements) < kFewestElements)
    return std::nullopt;
  int64_t trips = 1;
  const auto isInTheWay = [&](Stmt s) {
    if (const auto* loop = s->as<For>()) {
      const int64_t extent = loop->literalExtent().value_or(0);
      return extent < 1 || extent > kLongestInnerLoops / trips || !(trips *= extent) || !loop->annotations.empty() ||
             loop->loopKind == LoopKind::Vectorized;
    }
    if (const auto* allocate = s->as<Allocate>()) {
      const Scope& scope = allocate->buffer->scope();
      return !isScalar(*allocate->buffer) || !allocate->contents.empty() || std::ranges::count(body, s) == 0 ||
             (scope != Scope() && scope != Scope::named("local"));
    }
    return !s->as<Let>() && !s->as<Store>() && !s->as<If>();
  };
  const auto isUnusual = [](Expr e) {
    return e->effect == Effect::ChangesState || !e->type.isScalar() || e->type.isHandle();
  };
  if (findStmt(body, isInTheWay) || findExpr(body, isUnusual)) return std::nullopt;
  if (std::ranges::any_of(loops.loops, [](const For* loop) { return loop->step; })) return std::nullopt;
  ElementwiseNest nest{loops, withLocalScalars(site.build, body), {}, {}, loops.loops[0]->loc};
  collectElements(site.build, nest.body, nest.loads, nest.stores);
  const auto isFlat = [](const Load* element) { return element->buffer->isFlat() && element->type.bits >= 8; };
  const bool isPlain = std::ranges::all_of(nest.loads, isFlat) && std::ranges::all_of(nest.stores, isFlat);
  return isPlain && !nest.stores.empty() ? std::optional(nest) : std::nullopt;
}

Stmt tilePositions(Site site, Expr total, int width, FunctionRef<Body(Expr)> body) {
  Builder& build = site.build;
  TileBuilder tiles(site, threadsPerBlock(literalValue(total), width));
  const int64_t perBlock = tiles.threads * width;
  const Var* block = tiles.startKernel(tiles.ceilDiv(total, build.index(perBlock)));
  const Var* i = build.var("i");
  const Expr position = build.add(build.mul(build.convert(block, total->type), perBlock), i);
  const Body work = tiles.guarded(tiles.inside({{}, total, perBlock, position}, build.index(0)), body(position));
  // The indices may no longer show that each thread keeps to its own elements.
  const Stmt loop = tiles.spread(i, build.index(perBlock), ThreadLayout::striped(1, tiles.threads, 1, width), work);
  return tiles.finishKernel({build.attr(keys::kIndependent, only(loop))});
}

std::string planTransposition(Site site, const ElementwiseNest& nest, StmtList& out) {
  return Transposition(site, nest).plan(out);
}

std::string planVectors(Site site, const ElementwiseNest& nest, PlainKernel plain, StmtList& out) {
  const bool hasGuards = findStmt<If>(nest.body) || findExpr(nest.body, &isLazy);
  const Vectors vectors = chooseVectors(site, {.along = nest.loops,
                                               .across = nest.loops.loops,
                                               .leading = nest.stores,
                                               .others = nest.loads,
                                               .needsAll = findStmt<For>(nest.body) != nullptr,
                                               .mayStraddle = !hasGuards});
  if (vectors.width == 1) return {};
  const auto work = [&](Expr position) {
    SmallVector<Replacement> values;
    FusedLoops{nest.loops.loops, nest.loops.isNarrow, vectors.run}.unfuse(site.build, position, values);
    return instantiate(site.build, nest.body, values);
  };
  const auto plan = [&](bool hasVectors) {
    return hasVectors ? site.build.list(
                            {tilePositions(site, nest.loops.extent(site.build, site.analyzer), vectors.width, work)})
                      : plain();
  };
  appendVersions(site, vectors.condition, plan, out);
  return concat("an elementwise nest, in vectors of ", vectors.width);
}

}  // namespace tirflat::schedule
