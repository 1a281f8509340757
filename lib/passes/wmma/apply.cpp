#include <algorithm>

#include "passes/wmma/plan.h"
#include "tirflat/ir/rewriter.h"
#include "tirflat/ir/walk.h"

namespace tirflat::wmma {
namespace {

using Stmts = std::vector<Stmt>;

constexpr int kReadMask = 1;
constexpr int kWriteMask = 2;

void append(Stmts& list, Body more) { list.insert(list.end(), more.begin(), more.end()); }

/// Removes those of the local buffers that nothing reads. One may be the last reader of a later one.
Stmt withoutUnread(Builder& build, Aliases& aliases, Stmt kernel, Vars buffers) {
  const Outline outline(build, aliases, only(kernel));
  std::vector<Edit> edits(outline.size());
  for (const Var* data : buffers) {
    const Outline::Definitions& names = outline.definitionsOf(data);
    const auto accesses = outline.accessesTo(data);
    const auto keepsIt = [&](const Access* access) {
      const NodeId id = access->statement;
      return !edits[id].removed && (access->reads() || access->call || outline.hasBarrier(id, id + 1));
    };
    if (names.allocation == kNoNode || edits[names.allocation].removed || names.pointer != kNoNode ||
        std::ranges::any_of(accesses, keepsIt)) {
      continue;
    }
    edits[names.allocation].removed = true;
    for (const NodeId id : names.views) edits[id].removed = true;
    for (const Access* access : accesses) edits[access->statement].removed = true;
  }
  return outline.edited(build, edits)[0];
}

class Emitter : KernelView {
 public:
  Emitter(const KernelView& kernel, const Plan& plan, std::vector<Edit>& edits)
      : KernelView(kernel), plan_(plan), shape_(plan.layout.shape), edits_(edits) {}

  void run() {
    append(edits_[plan_.allocation].after, allocations());
    if (!plan_.spans.empty() && !isLiteral(local_->shape[0], plan_.localSize)) enlarge(edits_[plan_.allocation]);
    for (const WmmaNest& step : plan_.steps) {
      build.loc = outline.loc(step.store);
      edits_[step.store].removed = true;
      addAfter(step.root, inLoops(step.loops, guarded(step.guard, calls(step))), step.fenced);
    }
    for (const ScalarSpan& span : plan_.spans) {
      const Position position(*this, span.first);
      // A span that writes only some elements must not send unset ones back to the fragments.
      append(edits_[span.first].before, span.isFirstUse ? clearLocal() : exchange(false));
      if (span.writes && !span.isLastUse) append(edits_[span.last].after, exchange(true));
    }
  }

 private:
  /// The scalar statements keep their buffer, as a view of the larger one.
  void enlarge(Edit& allocation) {
    Buffer larger = *local_;
    larger.shape = build.list({build.index(plan_.localSize)});
    local_ = build.buffer(larger);
    allocation.before = {build.allocate(local_), build.declare(plan_.accumulator)};
    allocation.removed = true;
  }

  Stmts allocations() {
    const Buffer& local = *plan_.accumulator;
    build.loc = outline.loc(plan_.allocation);
    fragments_ = newFragments(local, "wmma.accumulator", plan_.layout.fragments());
    Stmts out = {build.allocate(fragments_)};
    if (plan_.spans.empty()) return out;

    const Expr size = build.integer(warps.count() * shape_.m * shape_.n);
    stage_ = build.buffer(build.text(local.name, "_stage"), local.dtype, {size}, Scope::named("shared"));
    out.push_back(build.allocate(stage_));
    if (!startsFilled()) {
      const Var* index = build.var("fragment");
      const Expr fill = FillFragment{{fragments_->data, index}, shape_, build.constant(0, local.dtype)}.make(build);
      append(out, inLoops({{index, plan_.layout.fragments()}}, {build.evaluate(fill)}));
    }
    return out;
  }

  /// Whether every fragment is set before the first one is copied to the local buffer.
  bool startsFilled() const {
    const WmmaNest& first = plan_.steps[0];
    if (plan_.spans[0].first < first.store) return plan_.spans[0].isFirstUse && plan_.spans[0].writes;
    const auto picksFragment = [&](const NestLoop& loop) { return mentions(first.fragment, loop.var); };
    return (first.kind == WmmaKind::Fill || first.kind == WmmaKind::Load) && !first.guard &&
           outline.areSiblings(first.root, plan_.allocation) && extentOf(first.loops) == plan_.layout.fragments() &&
           std::ranges::all_of(first.loops, picksFragment);
  }

  const Buffer* newFragments(const Buffer& source, std::string_view scopeName, int64_t count) {
    const Scope scope = Scope::named(scopeName);
    const Expr size = build.integer(count * shape_.rows(scope.kind) * shape_.columns(scope.kind));
    return build.buffer(build.text(nameOf(source), "_frag"), source.dtype, {size}, scope);
  }

  Stmts calls(const WmmaNest& step) {
    const FragmentRef sum{fragments_->data, step.fragment};
    switch (step.kind) {
      case WmmaKind::Fill: return {build.evaluate(FillFragment{sum, shape_, step.value}.make(build))};
      case WmmaKind::Load: return {transfer(Intrinsic::LoadMatrixSync, sum, step.memory)};
      case WmmaKind::Store: return {transfer(Intrinsic::StoreMatrixSync, sum, step.memory)};
      case WmmaKind::Multiply: break;
    }
    Stmts out;
    const FragmentRef a = loadOperand(step, step.a, "wmma.matrix_a", out);
    const FragmentRef b = loadOperand(step, step.b, "wmma.matrix_b", out);
    const Stmt multiply = build.evaluate(MmaSync{sum, a, b, sum}.make(build, step.instruction->op));
    append(out, inLoops(step.a.loops, inLoops(step.b.loops, {multiply})));
    return out;
  }

  FragmentRef loadOperand(const WmmaNest& step, const WmmaNest::Operand& operand, std::string_view scope, Stmts& out) {
    NestLoops loops = operand.earlyLoops;
    loops.insert(loops.end(), operand.loops.begin(), operand.loops.end());
    const Buffer* fragments = newFragments(*operand.tile.buffer, scope, extentOf(loops));
    Expr index = build.integer(0);
    for (const NestLoop& loop : loops) index = build.add(build.mul(index, loop.extent), Expr{loop.var});
    const FragmentRef fragment{fragments->data, index};
    Stmts loads = inLoops(operand.loops, {transfer(Intrinsic::LoadMatrixSync, fragment, operand.tile)});
    if (operand.earlyAt == kNoNode) {
      out.push_back(build.allocate(fragments));
      append(out, loads);
    } else {
      // Beside the accumulator's, the allocation cannot end up inside a stage of a pipelined loop.
      edits_[std::min(plan_.allocation, operand.earlyAt)].after.push_back(build.allocate(fragments));
      addAfter(operand.earlyAt, inLoops(operand.earlyLoops, guarded(step.guard, loads)), step.fenced);
    }
    return fragment;
  }

  void addAfter(NodeId id, Body statements, bool fenced) {
    Stmts& out = edits_[id].after;
    if (fenced) out.push_back(warpBarrier());
    append(out, statements);
    if (fenced) out.push_back(warpBarrier());
  }

  Stmt transfer(Intrinsic op, FragmentRef fragment, const Tile& tile) {
    const Expr mask = build.integer(op == Intrinsic::LoadMatrixSync ? kReadMask : kWriteMask);
    const Expr pointer = AccessPointer{tile.buffer->dtype, tile.buffer->data, tile.offset, tile.span, mask}.make(build);
    return build.evaluate(MatrixTransfer{fragment, shape_, pointer, tile.stride, tile.columnMajor}.make(build, op));
  }

  /// The loops over one thread's elements of a patch, and where each element is.
  struct Elements {
    NestLoops loops;
    Linear registerIndex, row, column, part;
  };

  Linear numberOf(const LayoutSplits& splits, std::string_view name, Elements& elements) {
    Linear number;
    for (auto split = splits.rbegin(); split != splits.rend(); ++split) {
      const Linear value = split->lane ? digit(analyzer.linear(split->lane), split->step, split->extent)
                                       : addLoop(name, split->extent, elements.loops);
      if (!split->lane) elements.registerIndex.add(value, split->step);
      number = number * split->extent + value;
    }
    return number;
  }

  Elements elementsOf(Linear patchNumber) {
    Elements elements{.registerIndex = plan_.layout.origin};
    for (const LayoutSplit& split : plan_.layout.outer) {
      elements.registerIndex.add(analyzer.floorMod(patchNumber, split.extent), split.step);
      patchNumber = analyzer.floorDiv(patchNumber, split.extent);
    }
    elements.part = numberOf(plan_.layout.spare, "part", elements);
    elements.row = numberOf(plan_.layout.rows, "row", elements);
    elements.column = numberOf(plan_.layout.columns, "column", elements);
    return elements;
  }

  Stmts clearLocal() {
    NestLoops loops;
    const Elements elements = elementsOf(addLoop("patch", extentOf(plan_.layout.outer), loops));
    const Stmt clear = build.store(local_, {expr(elements.registerIndex)}, build.constant(0, plan_.accumulator->dtype));
    return inLoops(loops, inLoops(elements.loops, {clear}));
  }

  /// Copies between the fragments and the local buffer, one tile at a time, through the warp's own part of the stage.
  Stmts exchange(bool toFragments) {
    const FragmentLayout& layout = plan_.layout;
    NestLoops loops;
    const Linear number = addLoop("patch", extentOf(plan_.layout.outer), loops);
    const Linear tile = addLoop("tile", layout.tiles(), loops);
    const Elements elements = elementsOf(number);
    const Linear owner =
        (elements.part * layout.rowTiles() + analyzer.floorDiv(elements.row, shape_.m)) * layout.columnTiles() +
        analyzer.floorDiv(elements.column, shape_.n);
    const Expr inTile = layout.tiles() == 1 ? nullptr : build.equals(expr(owner), expr(tile));

    const Expr size = build.integer(int64_t{shape_.m} * shape_.n);
    const Expr start = build.mul(warps.number(), size);
    const Expr staged = build.add(start, expr(analyzer.floorMod(elements.row, shape_.m) * shape_.n +
                                              analyzer.floorMod(elements.column, shape_.n)));
    const Expr registerIndex = expr(elements.registerIndex);
    const Stmt copy = toFragments ? build.store(stage_, {staged}, build.load(local_, {registerIndex}))
                                  : build.store(local_, {registerIndex}, build.load(stage_, {staged}));
    const Stmts scalar = inLoops(elements.loops, guarded(inTile, {copy}));
    const Stmts whole = {transfer(toFragments ? Intrinsic::LoadMatrixSync : Intrinsic::StoreMatrixSync,
                                  {fragments_->data, expr(number * layout.tiles() + tile)},
                                  {stage_, start, build.integer(shape_.n), size, false})};
    Stmts body = toFragments ? scalar : whole;
    body.push_back(warpBarrier());
    append(body, toFragments ? whole : scalar);
    body.push_back(warpBarrier());
    return inLoops(loops, body);
  }

  Stmt warpBarrier() { return build.evaluate(build.call(Intrinsic::StorageSync, {build.string("warp")})); }

  Stmts guarded(Expr guard, Stmts body) { return guard ? Stmts{build.ifThen(guard, body)} : body; }

  /// Each loop gets a new variable, so that one list can be used for several nests.
  Stmts inLoops(const NestLoops& loops, Stmts body) {
    for (auto loop = loops.rbegin(); loop != loops.rend(); ++loop) {
      const Var* var = loop->extent == 1 ? nullptr : build.renew(loop->var);
      const Body copy = instantiate(build, body, {{loop->var, var ? var : build.integer(0)}});
      body =
          var ? Stmts{build.loop(var, build.integer(loop->extent), copy, loop->kind)} : Stmts(copy.begin(), copy.end());
    }
    return body;
  }

  const Plan& plan_;
  MmaShape shape_;
  std::vector<Edit>& edits_;
  const Buffer* fragments_ = nullptr;
  const Buffer* stage_ = nullptr;
  const Buffer* local_ = plan_.accumulator;
};

}  // namespace

Stmt apply(const KernelView& kernel, std::span<const Plan> plans) {
  std::vector<Edit> edits(kernel.outline.size());
  VarList unread;
  for (const Plan& plan : plans) {
    Emitter(kernel, plan, edits).run();
    unread.append(plan.relays);
    if (plan.spans.empty()) unread.push_back(plan.accumulator->data);
  }
  return withoutUnread(kernel.build, kernel.aliases, kernel.outline.edited(kernel.build, edits)[0], unread);
}

}  // namespace tirflat::wmma
