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
      return !edits[id].removed && (access->reads() || access->call || outline.findBarrier(id, id + 1) != kNoNode);
    };
    if (names.allocation == kNoNode || edits[names.allocation].removed || names.pointer != kNoNode ||
        std::any_of(accesses.begin(), accesses.end(), keepsIt)) {
      continue;
    }
    edits[names.allocation].removed = true;
    for (const NodeId id : names.views) edits[id].removed = true;
    for (const Access* access : accesses) edits[access->statement].removed = true;
  }
  return outline.edited(build, edits)[0];
}

class Emitter {
 public:
  Emitter(const KernelView& kernel, const Plan& plan, std::vector<Edit>& edits)
      : kernel_(kernel),
        build_(kernel.build),
        analyzer_(kernel.analyzer),
        plan_(plan),
        shape_(plan.layout.shape),
        edits_(edits) {}

  void run() {
    append(edits_[plan_.allocation].after, allocations());
    if (!plan_.spans.empty() && !isLiteral(local_->shape[0], plan_.localSize)) enlarge(edits_[plan_.allocation]);
    for (const WmmaNest& step : plan_.steps) {
      build_.loc = kernel_.outline.loc(step.store);
      edits_[step.store].removed = true;
      addAfter(step.root, inLoops(step.loops, guarded(step.guard, calls(step))), step.fenced);
    }
    for (const ScalarSpan& span : plan_.spans) {
      const Position position(kernel_, span.first);
      // A span that writes only some elements must not send unset ones back to the fragments.
      append(edits_[span.first].before, span.isFirstUse ? clearLocal() : exchange(false));
      if (span.writes && !span.isLastUse) append(edits_[span.last].after, exchange(true));
    }
  }

 private:
  /// The scalar statements keep their buffer, as a view of the larger one.
  void enlarge(Edit& allocation) {
    Buffer larger = *local_;
    larger.shape = build_.list({build_.index(plan_.localSize)});
    local_ = build_.buffer(larger);
    allocation.before = {build_.allocate(local_), build_.declare(plan_.accumulator)};
    allocation.removed = true;
  }

  Stmts allocations() {
    const Buffer& local = *plan_.accumulator;
    build_.loc = kernel_.outline.loc(plan_.allocation);
    fragments_ = newFragments(local, "wmma.accumulator", plan_.layout.fragments());
    Stmts out = {build_.allocate(fragments_)};
    if (plan_.spans.empty()) return out;

    const Expr size = build_.integer(kernel_.warps.count() * shape_.m * shape_.n);
    stage_ = build_.buffer(build_.text(local.name, "_stage"), local.dtype, {size}, Scope::named("shared"));
    out.push_back(build_.allocate(stage_));
    if (!startsFilled()) {
      const Var* index = build_.var("fragment");
      const Expr fill = FillFragment{{fragments_->data, index}, shape_, build_.constant(0, local.dtype)}.make(build_);
      append(out, inLoops({{index, plan_.layout.fragments()}}, {build_.evaluate(fill)}));
    }
    return out;
  }

  /// Whether every fragment is set before the first one is copied to the local buffer.
  bool startsFilled() const {
    const WmmaNest& first = plan_.steps[0];
    if (plan_.spans[0].first < first.store) return plan_.spans[0].isFirstUse && plan_.spans[0].writes;
    const auto picksFragment = [&](const NestLoop& loop) { return mentions(first.fragment, loop.var); };
    return (first.kind == WmmaKind::Fill || first.kind == WmmaKind::Load) && !first.guard &&
           kernel_.outline.areSiblings(first.root, plan_.allocation) &&
           extentOf(first.loops) == plan_.layout.fragments() &&
           std::all_of(first.loops.begin(), first.loops.end(), picksFragment);
  }

  const Buffer* newFragments(const Buffer& source, std::string_view scopeName, int64_t count) {
    const Scope scope = Scope::named(scopeName);
    const Expr size = build_.integer(count * shape_.rows(scope.kind) * shape_.columns(scope.kind));
    return build_.buffer(build_.text(nameOf(source), "_frag"), source.dtype, {size}, scope);
  }

  Stmts calls(const WmmaNest& step) {
    const FragmentRef sum{fragments_->data, step.fragment};
    switch (step.kind) {
      case WmmaKind::Fill: return {build_.evaluate(FillFragment{sum, shape_, step.value}.make(build_))};
      case WmmaKind::Load: return {transfer(Intrinsic::LoadMatrixSync, sum, step.memory)};
      case WmmaKind::Store: return {transfer(Intrinsic::StoreMatrixSync, sum, step.memory)};
      case WmmaKind::Multiply: break;
    }
    Stmts out;
    const FragmentRef a = loadOperand(step, step.a, "wmma.matrix_a", out);
    const FragmentRef b = loadOperand(step, step.b, "wmma.matrix_b", out);
    const Stmt multiply = build_.evaluate(MmaSync{sum, a, b, sum}.make(build_, step.instruction->op));
    append(out, inLoops(step.a.loops, inLoops(step.b.loops, {multiply})));
    return out;
  }

  FragmentRef loadOperand(const WmmaNest& step, const WmmaNest::Operand& operand, std::string_view scope, Stmts& out) {
    NestLoops loops = operand.earlyLoops;
    loops.insert(loops.end(), operand.loops.begin(), operand.loops.end());
    const Buffer* fragments = newFragments(*operand.tile.buffer, scope, extentOf(loops));
    Expr index = build_.integer(0);
    for (const NestLoop& loop : loops) index = build_.add(build_.mul(index, loop.extent), Expr{loop.var});
    const FragmentRef fragment{fragments->data, index};
    Stmts loads = inLoops(operand.loops, {transfer(Intrinsic::LoadMatrixSync, fragment, operand.tile)});
    if (operand.earlyAt == kNoNode) {
      out.push_back(build_.allocate(fragments));
      append(out, loads);
    } else {
      // Beside the accumulator's, the allocation cannot end up inside a stage of a pipelined loop.
      edits_[std::min(plan_.allocation, operand.earlyAt)].after.push_back(build_.allocate(fragments));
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
    const Expr mask = build_.integer(op == Intrinsic::LoadMatrixSync ? kReadMask : kWriteMask);
    const Expr pointer =
        AccessPointer{tile.buffer->dtype, tile.buffer->data, tile.offset, tile.span, mask}.make(build_);
    return build_.evaluate(MatrixTransfer{fragment, shape_, pointer, tile.stride, tile.columnMajor}.make(build_, op));
  }

  /// The loops over one thread's elements of a patch, and where each element is.
  struct Elements {
    NestLoops loops;
    Linear registerIndex, row, column, part;
  };

  Linear newLoop(std::string_view name, int64_t extent, NestLoops& loops) {
    if (extent == 1) return 0;
    loops.push_back({build_.var(name), extent});
    bindLoops(analyzer_, build_, {loops.back()});
    return analyzer_.linear(loops.back().var);
  }

  Linear numberOf(const LayoutSplits& splits, std::string_view name, Elements& elements) {
    Linear number;
    for (auto split = splits.rbegin(); split != splits.rend(); ++split) {
      const Linear digit =
          split->lane
              ? analyzer_.floorMod(analyzer_.floorDiv(analyzer_.linear(split->lane), split->step), split->extent)
              : newLoop(name, split->extent, elements.loops);
      if (!split->lane) elements.registerIndex.add(digit, split->step);
      number = number * split->extent + digit;
    }
    return number;
  }

  Elements elementsOf(Linear patchNumber) {
    Elements elements;
    elements.registerIndex = plan_.layout.origin;
    for (const LayoutSplit& split : plan_.layout.outer) {
      elements.registerIndex.add(analyzer_.floorMod(patchNumber, split.extent), split.step);
      patchNumber = analyzer_.floorDiv(patchNumber, split.extent);
    }
    elements.part = numberOf(plan_.layout.spare, "part", elements);
    elements.row = numberOf(plan_.layout.rows, "row", elements);
    elements.column = numberOf(plan_.layout.columns, "column", elements);
    return elements;
  }

  Stmts clearLocal() {
    NestLoops loops;
    const Elements elements = elementsOf(newLoop("patch", extentOf(plan_.layout.outer), loops));
    const Stmt clear =
        build_.store(local_, {index(elements.registerIndex)}, build_.constant(0, plan_.accumulator->dtype));
    return inLoops(loops, inLoops(elements.loops, {clear}));
  }

  /// Copies between the fragments and the local buffer, one tile at a time, through the warp's own part of the stage.
  Stmts exchange(bool toFragments) {
    const FragmentLayout& layout = plan_.layout;
    NestLoops loops;
    const Linear number = newLoop("patch", extentOf(plan_.layout.outer), loops);
    const Linear tile = newLoop("tile", layout.tiles(), loops);
    const Elements elements = elementsOf(number);
    const Linear owner =
        (elements.part * layout.rowTiles() + analyzer_.floorDiv(elements.row, shape_.m)) * layout.columnTiles() +
        analyzer_.floorDiv(elements.column, shape_.n);
    const Expr inTile = layout.tiles() == 1 ? nullptr : build_.equals(index(owner), index(tile));

    const Expr size = build_.integer(int64_t{shape_.m} * shape_.n);
    const Expr start = build_.mul(kernel_.warps.number(), size);
    const Expr staged = build_.add(start, index(analyzer_.floorMod(elements.row, shape_.m) * shape_.n +
                                                analyzer_.floorMod(elements.column, shape_.n)));
    const Expr registerIndex = index(elements.registerIndex);
    const Stmt copy = toFragments ? build_.store(stage_, {staged}, build_.load(local_, {registerIndex}))
                                  : build_.store(local_, {registerIndex}, build_.load(stage_, {staged}));
    const Stmts scalar = inLoops(elements.loops, guarded(inTile, {copy}));
    const Stmts whole = {transfer(toFragments ? Intrinsic::LoadMatrixSync : Intrinsic::StoreMatrixSync,
                                  {fragments_->data, index(number * layout.tiles() + tile)},
                                  {stage_, start, build_.integer(shape_.n), size, false})};
    Stmts body = toFragments ? scalar : whole;
    body.push_back(warpBarrier());
    append(body, toFragments ? whole : scalar);
    body.push_back(warpBarrier());
    return inLoops(loops, body);
  }

  Expr index(const Linear& sum) { return kernel_.warps.join(analyzer_.expr(sum, kInt32)); }

  Stmt warpBarrier() { return build_.evaluate(build_.call(Intrinsic::StorageSync, {build_.string("warp")})); }

  Stmts guarded(Expr guard, Stmts body) { return guard ? Stmts{build_.ifThen(guard, body)} : body; }

  /// Each loop gets a new variable, so that one list can be used for several nests.
  Stmts inLoops(const NestLoops& loops, Stmts body) {
    for (auto loop = loops.rbegin(); loop != loops.rend(); ++loop) {
      const Var* var = loop->extent == 1 ? nullptr : build_.renew(loop->var);
      const Body copy = instantiate(build_, body, {{loop->var, var ? var : build_.integer(0)}});
      body = var ? Stmts{build_.loop(var, build_.integer(loop->extent), copy, loop->kind)}
                 : Stmts(copy.begin(), copy.end());
    }
    return body;
  }

  const KernelView& kernel_;
  Builder& build_;
  Analyzer& analyzer_;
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
  std::vector<const Var*> unread;
  for (const Plan& plan : plans) {
    Emitter(kernel, plan, edits).run();
    unread.insert(unread.end(), plan.relays.begin(), plan.relays.end());
    if (plan.spans.empty()) unread.push_back(plan.accumulator->data);
  }
  return withoutUnread(kernel.build, kernel.aliases, kernel.outline.edited(kernel.build, edits)[0], unread);
}

}  // namespace tirflat::wmma
