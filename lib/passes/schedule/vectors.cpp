#include "passes/schedule/vectors.h"

#include <algorithm>

#include "tirflat/ir/walk.h"

namespace tirflat::schedule {
namespace {

/// Four bits in 16 bytes.
constexpr int kWidestVector = 32;

void addOnce(const Load* load, SmallVector<const Load*>& out) {
  const bool isNew = std::ranges::none_of(out, [&](const Load* known) { return equal(known, load); });
  if (isNew && load->buffer->scope().kind != MemoryKind::Local) out.push_back(load);
}

bool isPlain(const Load& element) {
  return element.buffer->isFlat() && !element.predicate && element.type.isScalar() && element.type.bits >= 8 &&
         !element.type.isBool() && !element.type.isHandle();
}

/// The greater is the better.
struct Width {
  bool suitsAll;
  int iterations;

  auto operator<=>(const Width&) const = default;
};

/// With `inRuns`, each vector stays within the innermost loop.
Width widestNow(Site site, VectorRequest request, bool inRuns) {
  const auto isStreamed = [&](const Load* element) {
    return std::ranges::all_of(request.across, [&](const For* loop) { return mentions(element, loop->var); });
  };
  const For& innermost = *request.along.loops.back();
  const int64_t factor =
      site.analyzer.knownFactor(site.analyzer.linear(FusedLoops{{&innermost}}.extent(site.build, site.analyzer)));
  const bool isPacked =
      findExpr(request.leading[0]->indices[0], [](Expr e) { return asBinary(e, BinaryOp::FloorDiv); });
  int fallback = 1;
  for (int width = isPacked ? kWidestVector : kVectorBytes / bytesOf(request.leading[0]->type); width > 1; width /= 2) {
    request.along.run = inRuns ? width : 1;
    bool fits = (request.mayStraddle && !inRuns) || factor % width == 0;
    bool isScattered = false;
    for (const Load* element : request.leading) {
      const int run = fits ? runLength(site, *element, request.along, width) : 0;
      fits = run > 0 && run * bytesOf(element->type) <= kVectorBytes;
    }
    for (const Load* element : request.others) {
      const int run = fits ? runLength(site, *element, request.along, width) : 0;
      fits = fits && (run * bytesOf(element->type) <= kVectorBytes || !isStreamed(element));
      isScattered |= run == 0;
    }
    if (fits && !isScattered) return {true, width};
    if (fits && !request.needsAll) fallback = std::max(fallback, width);
  }
  return {false, fallback};
}

/// That each parameter is aligned for the vectors of it that `body` takes, which count as `least` bytes or more.
/// Null if it takes none.
Expr pointersAreAligned(Site site, Body body, int64_t least = 0) {
  Builder& build = site.build;
  const Aliases& aliases = site.aliases;
  std::map<uint32_t, std::pair<const Var*, int64_t>> demands;
  walkStmts(body, [&](Stmt s) {
    const auto* loop = s->as<For>();
    const std::optional<ThreadLayout> layout = loop ? ThreadLayout::of(loop->annotations, s->loc) : std::nullopt;
    if (!layout || layout->digits.empty() || layout->digits.back().kind != ThreadLayout::Vector) return;
    SmallVector<const Load*> elements;
    collectElements(build, loop->body, elements, elements);
    for (const Load* element : elements) {
      const Var* root = aliases.rootOf(element->buffer->data);
      if (!aliases.isParameter(root) || !aliases.bufferOf(root)) continue;
      const int64_t bytes = std::min<int64_t>({std::max(layout->digits.back().extent * bytesOf(element->type), least),
                                               kVectorBytes, aliases.bufferOf(root)->alignment});
      auto& demand = demands[root->id];
      if (bytes > bytesOf(element->type)) demand = {root, std::max(demand.second, bytes)};
    }
  });
  Expr condition = nullptr;
  for (const auto& [id, demand] : demands) {
    if (!demand.first) continue;
    condition = build.both(condition, build.call(Intrinsic::IsAligned, {demand.first, build.index(demand.second)}));
  }
  return condition;
}

}  // namespace

void collectLoads(Expr e, SmallVector<const Load*>& out) {
  walk(e, [&](Expr part) {
    if (const auto* load = part->as<Load>()) addOnce(load, out);
  });
}

void collectElements(Builder& build, Body body, SmallVector<const Load*>& loads, SmallVector<const Load*>& stores) {
  walkStmts(body, [&](Stmt s) {
    forEachExpr(s, [&](Expr e) { collectLoads(e, loads); });
    if (const auto* store = s->as<Store>())
      addOnce(build.load(store->buffer, store->indices, store->predicate), stores);
  });
}

int runLength(Site site, const Load& element, const FusedLoops& loops, int width) {
  const auto [build, analyzer, aliases] = site;
  if (!isPlain(element) || loops.loops.empty()) return 0;
  const Expr extent = loops.extent(build, analyzer);
  const Analyzer::Scope scope(analyzer);
  const Var* run = build.var("run", extent->type);
  const Var* lane = build.var("lane", extent->type);
  analyzer.bindRange(run, build.constant(0, extent->type), build.add(build.floorDiv(build.sub(extent, 1), width), 1));
  analyzer.bindRange(lane, build.constant(0, extent->type), build.constant(width, extent->type));
  SmallVector<Replacement> values;
  loops.unfuse(build, build.add(build.mul(run, width), lane), values);
  const Linear index = analyzer.linear(analyzer.simplify(substitute(build, element.indices[0], values)));
  const int64_t aligned = aliases.alignmentOf(element.buffer->data, analyzer, kVectorBytes);
  for (int length = width; length > 0; length /= 2) {
    const Linear first = length == 1 ? index : index - analyzer.floorDiv(analyzer.linear(lane), width / length);
    if (analyzer.dependsOn(first, {&lane, 1})) continue;
    const int bytes = std::min(length * bytesOf(element.type), kVectorBytes);
    const bool isAligned = aligned >= bytes && analyzer.knownFactor(first) * bytesOf(element.type) % bytes == 0;
    return length == 1 || isAligned ? length : 0;
  }
  return 0;
}

Expr assumeMultiples(Site site, const Load& element, const FusedLoops& along, const LoopList& others, int factor) {
  const auto [build, analyzer, aliases] = site;
  if (!isPlain(element) || along.loops.empty()) return nullptr;
  std::vector<Linear> sizes = {analyzer.linear(FusedLoops{{along.loops.back()}}.extent(build, analyzer))};
  const Linear index = analyzer.linear(element.indices[0]);
  Linear first = index;
  VarList vars;
  for (const LoopList* group : {&along.loops, &others}) {
    for (const For* loop : *group) {
      vars.push_back(loop->var);
      sizes.push_back(strideOf(analyzer, index, loop->var));
      first = analyzer.refine(first, loop->var, 0);
    }
  }
  sizes.push_back(first - first.constant);
  Expr condition = nullptr;
  for (const Linear& size : sizes) {
    if (size.terms.empty() || size.overflowed || size.readsMemory() || analyzer.dependsOn(size, vars)) continue;
    if (analyzer.knownFactor(size) % factor == 0) continue;
    const Var* single = size.single() ? size.single()->var() : nullptr;
    const Expr value = single ? single : analyzer.expr(size, kInt64);
    if (!isKnownOnEntry(build.function(), value)) continue;
    const Expr divides = build.equals(build.floorMod(value, factor), 0);
    analyzer.assume(divides);
    condition = build.both(condition, divides);
  }
  return condition;
}

Vectors chooseVectors(Site site, const VectorRequest& request) {
  const auto isUsable = [](const Load* element) { return isPlain(*element); };
  if (request.along.loops.empty() || request.leading.empty() || !std::ranges::all_of(request.leading, isUsable))
    return {};
  const bool inRuns = !request.along.loops.back()->literalExtent();
  Expr condition = nullptr;
  const auto assuming = [&](int factor) {
    const Analyzer::Scope scope(site.analyzer);
    condition = nullptr;
    for (const auto* group : {&request.leading, &request.others}) {
      for (const Load* element : *group) {
        condition = site.build.both(condition, assumeMultiples(site, *element, request.along, request.across, factor));
      }
    }
    return condition || inRuns ? widestNow(site, request, inRuns) : Width{false, 1};
  };
  const Width given = widestNow(site, request, false);
  const Width best = assuming(kWidestVector);
  if (best <= given) return {given.iterations};
  const int width = assuming(best.iterations).iterations;
  return {width, condition, inRuns ? width : 1};
}

void appendVersions(Site site, Expr condition, FunctionRef<Body(bool)> plan, StmtList& out, bool testsPointers) {
  Body wide;
  {
    const Analyzer::Scope scope(site.analyzer);
    if (condition) site.analyzer.assume(condition);
    wide = plan(true);
  }
  if (testsPointers) condition = site.build.both(condition, pointersAreAligned(site, wide));
  condition ? out.push_back(site.build.ifThen(condition, wide, plan(false))) : out.append(wide);
}

void appendWgmmaVersion(Site site, Expr condition, ListArg<const FusedLoops*> sides, ListArg<Expr> operands,
                        FunctionRef<Body()> plan, ListArg<Stmt> otherwise, StmtList& out) {
  Builder& build = site.build;
  Analyzer& analyzer = site.analyzer;
  Body fast;
  {
    const Analyzer::Scope scope(analyzer);
    if (condition) analyzer.assume(condition);
    bool isPossible = true;
    const auto demand = [&](Expr least, Expr size) {
      for (const Expr test : {least, build.fold(BinaryOp::LessEqual, size, kLongestBoxSide)}) {
        const std::optional<bool> holds = analyzer.decide(test);
        isPossible &= holds.value_or(true);
        if (holds) continue;
        analyzer.assume(test);
        condition = build.both(condition, test);
      }
    };
    for (const FusedLoops* side : sides) {
      const Expr size = side->extent(build, analyzer);
      demand(build.less(build.index(0), size), size);
    }
    if (!isPossible) return out.append(otherwise);
    // TMA takes no negative stride or offset.
    for (const Expr operand : operands) {
      walk(operand, [&](Expr e) {
        if (!e->as<Var>() || !e->type.isIndex() || !isKnownOnEntry(build.function(), e)) return;
        const Expr isNatural = build.fold(BinaryOp::LessEqual, build.index(0), e);
        if (!analyzer.decide(isNatural)) demand(isNatural, e);
      });
    }
    fast = plan();
  }
  condition = build.both(build.both(condition, pointersAreAligned(site, fast, kVectorBytes)),
                         build.call(Intrinsic::HasWgmma, {}));
  out.push_back(build.ifThen(condition, fast, otherwise));
}

}  // namespace tirflat::schedule
