// Gives the elements of a kernel in the tile form to threads, as the layouts of its loops and local buffers say.
// TileLang's matching passes are LayoutInference and LowerTileOp.
//
//   T.attr(0, "tirflat.threads", 32)                            thread = T.launch_thread("threadIdx.x", 32)
//   for i in T.parallel(256, layout "2@r4 32@t1 4@v1"):   =>    for i in T.unroll(2):
//       Y[i] = X[i]                                                 for v in T.vectorized(4):
//                                                                       Y[i * 128 + thread * 4 + v] = X[...]

#include <algorithm>
#include <set>

#include "passes/tile/distributor.h"
#include "tirflat/analysis/control_flow.h"
#include "tirflat/analysis/uniformity.h"
#include "tirflat/ir/keys.h"
#include "tirflat/ir/walk.h"
#include "tirflat/passes/pass.h"
#include "tirflat/support/integer_math.h"
#include "tirflat/support/override.h"

namespace tirflat::tile {
namespace {

using enum ThreadLayout::Kind;

/// More registers than this are taken for memory.
constexpr int64_t kMostRegisters = 1 << 12;

bool isTileMma(Stmt s) { return isAttr(s, keys::kTileMma); }

bool hasLayout(Stmt s) {
  const Annotations annotations = s->as<For>()        ? s->cast<For>().annotations
                                  : s->as<Allocate>() ? s->cast<Allocate>().annotations
                                                      : Annotations();
  return !annotations.empty() && findAnnotation(annotations, keys::kLayout);
}

bool holdsLayout(Stmt s) {
  return findStmt(only(s), [](Stmt one) { return hasLayout(one) || isAttr(one, keys::kRing); });
}

/// Nothing unless it is row-major, with a literal shape.
std::optional<int64_t> elementsOf(const Buffer& buffer) {
  int64_t count = 1;
  for (const Expr extent : buffer.shape) {
    const int64_t length = literalValue(extent).value_or(0);
    if (length < 1 || length > INT32_MAX / count) return std::nullopt;
    count *= length;
  }
  return buffer.strides.empty() && !buffer.elemOffset && !buffer.layout ? std::optional(count) : std::nullopt;
}

/// Whether they are different digits of a number below `count`.
bool areApart(SmallVector<ThreadLayout::Digit> digits, int64_t count) {
  std::ranges::sort(digits, {}, &ThreadLayout::Digit::stride);
  int64_t covered = 1;
  for (const ThreadLayout::Digit& digit : digits) {
    if (digit.stride % covered != 0) return false;
    covered = digit.stride * digit.extent;
  }
  return count % covered == 0;
}

void addDigits(const ThreadLayout& layout, bool ofThreads, SmallVector<ThreadLayout::Digit>& out) {
  for (const ThreadLayout::Digit& digit : layout.digits) {
    if ((digit.kind == Thread) == ofThreads) out.push_back(digit);
  }
}

}  // namespace

Stmt Distributor::distribute(const Attr& kernel) {
  const Analyzer::Scope scope(analyzer);
  if (const Stmt inner = findStmt(kernel.body, [](Stmt s) { return isAttr(s, keys::kThreads); })) {
    fail(inner->loc, "a kernel in the tile form cannot hold another");
  }
  if (hasRings(kernel.body)) return specializeWarps(kernel);
  chooseAxes(kernel);
  Body body = spreadBody(kernel.body);
  for (size_t i = 0; i < axes_.size(); ++i) {
    const Expr extent = build.index(axes_[i].digit.extent);
    body = build.list({build.launch(ThreadAxis::thread(static_cast<int>(i)), axes_[i].var, extent, body)});
  }
  return body[0];
}

/// An all-reduce goes over whole axes, so one begins wherever the threads of a reduction begin or end.
void Distributor::chooseAxes(const Attr& kernel) {
  threads_ = literalValue(kernel.value).value_or(0);
  if (threads_ < 1 || threads_ > Target::kMaxThreadsPerBlock) {
    fail(kernel.loc, keys::kThreads, " must be a literal from 1 to ", Target::kMaxThreadsPerBlock);
  }
  std::set<int64_t> cuts = {1, threads_};
  bool tellsWarpsApart = false;
  walkStmts(kernel.body, [&](Stmt s) {
    const auto* loop = s->as<For>();
    const std::optional<ThreadLayout> layout = loop ? ThreadLayout::of(loop->annotations, s->loc) : std::nullopt;
    if (!layout) return;
    for (const ThreadLayout::Digit& digit : layout->digits) {
      tellsWarpsApart |= digit.kind == Thread && digit.stride == kWarpSize;
      if (digit.kind == Thread && loop->loopKind != LoopKind::Parallel)
        cuts.insert({digit.stride, digit.stride * digit.extent});
    }
  });
  if (threads_ > 1) cuts.erase(1);
  // Addresses are simpler in warps and lanes, and `wmma` looks for them.
  if (tellsWarpsApart && cuts.size() < 3 && std::ranges::all_of(cuts, [](int64_t cut) { return isPowerOfTwo(cut); }))
    cuts.insert(kWarpSize);

  constexpr std::string_view kNames[] = {"tx", "ty", "tz"};
  thread_ = build.index(0);
  int64_t stride = 1;
  for (const int64_t cut : cuts) {
    if (cuts.size() > std::size(kNames) || cut % stride != 0 || cut > threads_) {
      fail(kernel.loc, "the reductions and matmuls of this kernel do not divide its ", threads_,
           " threads into three axes; give them the same thread digits");
    }
    const bool isByWarps = cuts.size() == 2 && *cuts.begin() == kWarpSize;
    const Var* var = build.var(cuts.size() == 1 ? "thread"
                               : isByWarps      ? (stride == 1 ? "lane" : "warp")
                                                : kNames[axes_.size()]);
    axes_.push_back({var, {cut / stride, Thread, stride}});
    analyzer.bindRange(var, build.index(0), build.index(cut / stride));
    thread_ = place(var, stride, thread_);
    stride = cut;
  }
}

Expr Distributor::threadDigit(const ThreadLayout::Digit& digit) {
  return analyzer.simplify(build.floorMod(build.floorDiv(thread_, digit.stride), digit.extent));
}

bool Distributor::isInVector() const {
  return std::ranges::any_of(sinking_,
                             [](const Sinking& outer) { return outer.layout != outer.layout.withoutVectors(); });
}

Body Distributor::spreadBody(Body body) {
  StmtList out;
  spread(body, out);
  return build.list(out);
}

void Distributor::spread(Body body, StmtList& out) {
  const Analyzer::Scope scope(analyzer);
  const size_t depth = sinking_.size();
  // Definitions stay with their statements where no layout follows them. But a vector's loop has no room for memory.
  const bool hoistsMemory = isInVector();
  const auto isSpread = [&](Stmt s) {
    const auto isPureGuard = [](Stmt one) { return one->as<If>() && ownEffect(one) == Effect::Pure; };
    return holdsLayout(s) || (hoistsMemory && findStmt(
                                                  only(s), [](Stmt one) { return one->as<Allocate>(); }, isPureGuard));
  };
  const auto last = std::find_if(body.rbegin(), body.rend(), isSpread);
  const auto end = static_cast<size_t>(body.rend() - last);
  size_t waiting = 0;
  for (size_t i = 0; i < end; ++i) {
    if (!isDefinition(body[i]) && !isSpread(body[i])) continue;
    forEachRegister(body.subspan(waiting, i - waiting), out);
    waiting = i + 1;
    const Override at(build.loc, body[i]->loc.known() ? body[i]->loc : build.loc);
    isDefinition(body[i]) ? hoist(body[i], out) : spread(body[i], body.first(i), out);
  }
  forEachRegister(body.subspan(waiting), out);
  sinking_.resize(depth);
}

/// `s` has a loop with a layout in it.
void Distributor::spread(Stmt s, Body before, StmtList& out) {
  if (isTileMma(s) && roles_) {
    StmtList products;
    const Body pins = startWgmmas(s->cast<Attr>(), products);
    products.push_back(call(Intrinsic::WgmmaWait, {build.index(0)}));
    for (const Body part : {pins, Body(products), instantiate(build, pins)}) out.append(part);
    return;
  }
  if (isTileMma(s)) return out.push_back(multiplyTiles(s->cast<Attr>(), false));
  if (isAttr(s, keys::kRing)) return consume(s, out);
  if (isAttr(s, keys::kBulkStore)) return storeInBulk(s->cast<Attr>(), out);
  if (const auto* attr = s->as<Attr>()) {
    uniform(attr->value);
    return out.push_back(build.withBody(*attr, spreadBody(attr->body)));
  }
  if (const auto* guard = s->as<If>()) {
    const Expr condition = sinking_.empty() ? apply(guard->condition) : nullptr;
    if (!condition && guard->condition->effect != Effect::Pure) {
      fail(s->loc, "a guard between two loops with layouts cannot read memory; read it in a let");
    }
    StmtList branches[2];
    for (const bool holds : {true, false}) {
      const Analyzer::Scope scope(analyzer);
      condition ? analyzer.assume(condition, holds) : sinking_.push_back({.stmt = s, .holds = holds});
      spread(holds ? guard->thenBody : guard->elseBody, condition ? branches[holds ? 0 : 1] : out);
      if (!condition) sinking_.pop_back();
    }
    if (condition) out.push_back(build.ifThen(condition, branches[0], branches[1]));
    return;
  }
  if (!s->as<For>() || s->cast<For>().isThread() || leavesLoop(s->cast<For>().body) || findStmt(only(s), &isReturn)) {
    fail(s->loc, "only attributes, guards and loops without jumps can hold a layout");
  }
  For loop = s->cast<For>();
  if (const std::optional<ThreadLayout> layout = ThreadLayout::of(loop.annotations, loop.loc)) {
    if (loop.loopKind != LoopKind::Parallel) return combine(loop, *layout, before, out);
    return enter(
        loop, *layout, [&](StmtList& inner) { spread(loop.body, inner); }, out);
  }
  for (Expr* bound : {&loop.begin, &loop.end, &loop.step}) *bound = uniform(*bound);
  if (roles_ && consumeOverlapped(loop, out)) return;
  if (roles_ && hasRings(loop.body)) loop = rolled(loop);
  const Override repeats(inLoop_, true);
  const Analyzer::Scope scope(analyzer);
  analyzer.bindLoop(loop);
  out.push_back(isTileMma(loop.body.back()) && !roles_ ? spreadPipelinedProduct(loop)
                                                       : build.withBody(loop, spreadBody(loop.body)));
}

/// `e`, which has to be the same for all the elements at hand.
Expr Distributor::uniform(Expr e) {
  for (const Sinking& outer : sinking_) {
    const Stmt s = outer.stmt;
    const Var* var = s->as<For>() ? s->cast<For>().var : s->as<Let>() ? s->cast<Let>().var : nullptr;
    if (e && (e->effect != Effect::Pure || (var && mentions(e, var)))) {
      fail(build.loc, "this holds a layout, so its bounds must be the same throughout the layouts around it");
    }
  }
  return apply(e);
}

void Distributor::hoist(Stmt definition, StmtList& out) {
  const Buffer* buffer = definedBuffer(definition);
  const auto* let = definition->as<Let>();
  if (buffer && tiles_.contains(buffer->data)) return;  // a view, whose accesses name the tile
  if (sinking_.empty() && !hasLayout(definition)) return apply(definition, out);
  if (const auto* allocate = definition->as<Allocate>()) return void(makeTile(*allocate, out));
  if (!let || let->var->type.isHandle()) {
    fail(definition->loc, "a pointer or a view cannot be defined between two loops with layouts; move it inward");
  }
  if (let->value->effect == Effect::Pure) return sinking_.push_back({definition});
  const Load* cell = makeCell(let->var->name, let->var->type, nullptr, out);
  forEachRegister({{build.store(cell, let->value)}}, out);
  sinking_.push_back({build.let(let->var, cell)});
}

const Distributor::Tile& Distributor::makeTile(const Allocate& allocate, StmtList& out) {
  const Buffer& buffer = *allocate.buffer;
  Tile tile{.layout = ThreadLayout::of(allocate.annotations, allocate.loc), .copies = 1};
  SmallVector<ThreadLayout::Digit> outer, registers, threads;
  for (const Sinking& each : sinking_) addDigits(each.layout, false, outer);
  for (const ThreadLayout::Digit& digit : outer) tile.copies *= digit.extent;
  tile.outerDigits = outer.size();

  const std::optional<int64_t> elements = elementsOf(buffer);
  const int64_t own = tile.layout ? tile.layout->registers() : elements.value_or(0);
  if (!elements || buffer.scope().kind != MemoryKind::Local || !allocate.contents.empty() ||
      own * tile.copies > kMostRegisters) {
    fail(allocate.loc, "'", buffer.name, "' goes to registers, so it must be local and row-major, with a literal shape",
         " and at most ", kMostRegisters, " elements for each thread");
  }
  if (tile.layout) {
    addDigits(*tile.layout, false, registers);
    addDigits(*tile.layout, true, threads);
    if (tile.layout->size() != *elements || !areApart(registers, own) || !areApart(threads, threads_)) {
      fail(allocate.loc, "the layout of '", buffer.name, "' must give each of its ", *elements,
           " elements a register of its own, in one of ", threads_, " threads");
    }
  }
  tile.registers = build.buffer(buffer.name, buffer.dtype, {build.index(own * tile.copies)}, buffer.scope());
  out.push_back(build.allocate(tile.registers));
  depths_[buffer.data] = sinking_.size();
  return tiles_[buffer.data] = tile;
}

/// `fill` gives the statements of the loop's body.
void Distributor::enter(const For& loop, const ThreadLayout& layout, FunctionRef<void(StmtList&)> fill, StmtList& out) {
  SmallVector<ThreadLayout::Digit> threads;
  addDigits(layout, true, threads);
  int64_t registers = layout.registers();
  for (const Sinking& outer : sinking_) addDigits(outer.layout, true, threads), registers *= outer.layout.registers();
  if (!isLiteral(loop.begin, 0) || loop.step || !loop.var->type.isIndex() || loop.end->effect != Effect::Pure) {
    fail(loop.loc, "a loop with a layout must count from 0 by ones, in int32 or int64, to an end that reads no memory");
  }
  if (!areApart(threads, threads_) || registers > kMostRegisters) {
    fail(loop.loc, "this layout and those around it must each take their own digits of the ", threads_,
         " threads, and at most ", kMostRegisters, " registers together");
  }
  const Expr extent = uniform(loop.end);
  const Analyzer::Scope scope(analyzer);
  if (analyzer.bounds(extent).hi <= layout.size()) {
    sinking_.push_back({&loop, layout});
    fill(out);
  } else {
    const Var* turn = build.var(build.text(loop.var->name, "_turn"), loop.var->type);
    const Expr turns = analyzer.simplify(build.add(build.floorDiv(build.sub(extent, 1), layout.size()), 1));
    analyzer.bindRange(turn, build.constant(0, turn->type), turns);
    sinking_.push_back({&loop, layout, turn});
    StmtList body;
    fill(body);
    out.push_back(build.loop(turn, turns, body));
  }
  sinking_.pop_back();
}

/// Gives the variable of a loop or a let its value. The result is the condition to go on under, or null.
Expr Distributor::bind(const Sinking& outer) {
  if (const auto* guard = outer.stmt->as<If>()) {
    return outer.holds ? apply(guard->condition) : build.negation(apply(guard->condition));
  }
  if (const auto* let = outer.stmt->as<Let>()) return replace(let->var, apply(let->value)), nullptr;
  const For& loop = outer.stmt->cast<For>();
  Expr value = build.index(0);
  for (const ThreadLayout::Digit& digit : outer.layout.digits) {
    if (digit.kind != Thread) {
      counters_.push_back({build.var(digit.kind == Vector ? "v" : loop.var->name), digit});
      analyzer.bindRange(counters_.back().var, build.index(0), build.index(digit.extent));
    }
    value = place(value, digit.extent, digit.kind == Thread ? threadDigit(digit) : counters_.back().var);
  }
  value = build.convert(value, loop.var->type);
  if (outer.turn) value = place(outer.turn, outer.layout.size(), value);
  replace(loop.var, value);
  const Expr extent = apply(loop.end);
  const bool isWhole = outer.turn ? analyzer.knownFactor(analyzer.linear(extent)) % outer.layout.size() == 0
                                  : isLiteral(extent, outer.layout.size());
  return isWhole ? nullptr : build.less(value, extent);
}

Expr Distributor::leader() const {
  SmallVector<ThreadLayout::Digit> digits = {{1, Thread, threads_}};
  for (const Sinking& outer : sinking_) addDigits(outer.layout, true, digits);
  std::ranges::sort(digits, {}, &ThreadLayout::Digit::stride);
  Expr condition = nullptr;
  int64_t covered = 1;
  for (const ThreadLayout::Digit& digit : digits) {
    const Expr gap = digit.stride > covered ? build.floorDiv(build.floorMod(thread_, digit.stride), covered) : nullptr;
    if (gap) condition = build.both(condition, build.equals(gap, 0));
    covered = digit.stride * digit.extent;
  }
  return condition;
}

void Distributor::forEachRegister(Body body, StmtList& out, Body inOrder) {
  if (body.empty() && inOrder.empty()) return;
  const Analyzer::Scope scope(analyzer);
  const Counter* vector = nullptr;
  Expr wholeGuard = nullptr;
  Expr laneGuard = nullptr;
  ExprList conditions;
  for (const Sinking& outer : sinking_) {
    if (const Expr condition = bind(outer)) conditions.push_back(condition);
  }
  for (const Counter& counter : counters_) vector = counter.digit.kind == Vector ? &counter : vector;
  for (const Expr condition : conditions) {
    Expr whole = laneGuard ? nullptr : condition;
    if (whole && vector && mentions(whole, vector->var)) {
      whole = uniformCondition(build, analyzer, whole, {&vector->var, 1}, [](const Linear& sum) { return sum; });
    }
    whole ? void(wholeGuard = build.both(wholeGuard, whole)) : void(laneGuard = build.both(laneGuard, condition));
    analyzer.assume(condition);
  }
  const auto guarded = [&](Expr condition, Body inner) {
    return condition ? build.list({build.ifThen(condition, inner)}) : inner;
  };
  const Override leads(leader_, leader());
  StmtList parts;
  for (const bool isVectorized : {true, false}) {
    const Body part = isVectorized ? body : inOrder;
    if (part.empty()) continue;
    const Body lanes = guarded(laneGuard, apply(part));
    if (!vector) {
      parts.append(lanes);
      continue;
    }
    const Stmt loop = build.loop(vector->var, build.index(vector->digit.extent), lanes,
                                 isVectorized ? LoopKind::Vectorized : LoopKind::Unrolled);
    parts.push_back(parts.empty() ? loop : instantiate(build, only(loop))[0]);
  }
  Body result = guarded(wholeGuard, build.list(parts));
  // Registers are visited in the order of their numbers.
  const Var* const lane = vector ? vector->var : nullptr;
  std::ranges::reverse(counters_);
  std::ranges::stable_sort(counters_, {}, [](const Counter& counter) { return counter.digit.stride; });
  for (const Counter& counter : counters_) {
    if (counter.var != lane) result = build.list({unrolled(counter.var, counter.digit.extent, result)});
  }
  counters_.clear();
  out.append(result);
}

Expr Distributor::rewriteExpr(Expr e) {
  if (e->as<Var>() && e->type.isHandle() && tiles_.contains(e->as<Var>())) {
    fail(build.loc, "'", e->cast<Var>().name, "' goes to registers, so it has no address");
  }
  return descend(e);
}

/// Without a layout, each thread has all of a local buffer, and would miss what the others store to theirs.
void Distributor::checkOwner(const Store& store) const {
  const Var* data = store.buffer->data;
  if (data->scope.kind != MemoryKind::Local || (tiles_.contains(data) && tiles_.at(data).layout)) return;
  for (const Sinking& outer :
       std::span(sinking_).subspan(std::min(depths_.contains(data) ? depths_.at(data) : 0, sinking_.size()))) {
    const auto* loop = outer.stmt->as<For>();
    if (loop && loop->loopKind == LoopKind::Parallel && outer.layout.size() > outer.layout.registers()) {
      fail(store.loc, "threads share the loop over '", loop->var->name, "', so '", store.buffer->name,
           "' must be allocated inside it, or have a layout");
    }
  }
}

/// Threads that hold copies all compute, and one of them changes what others can see.
void Distributor::rewriteStmt(Stmt s, StmtList& out) {
  if (s->as<Declare>() && tiles_.contains(definedBuffer(s)->data)) return;
  if (s->as<Allocate>()) depths_[definedBuffer(s)->data] = sinking_.size();
  if (s->as<Let>()) depths_[s->cast<Let>().var] = sinking_.size();
  if (s->as<Store>()) checkOwner(s->cast<Store>());
  const bool hasEffects = leader_ && ownEffect(s) == Effect::ChangesState;
  const bool isSeen =
      s->as<Store>() ? s->cast<Store>().buffer->scope().kind != MemoryKind::Local : s->as<Evaluate>() != nullptr;
  if (hasEffects && !isSeen) fail(s->loc, "several threads would make this call; put it in a loop with a layout");
  const Stmt own = descend(s);
  out.push_back(leader_ && isSeen ? build.ifThen(analyzer.simplify(leader_), {own}) : own);
}

void Distributor::rewriteAccess(const Buffer*& buffer, Exprs& indices) {
  if (const auto tile = tiles_.find(buffer->data); tile != tiles_.end()) {
    indices = build.list({registerOf(tile->second, *buffer, indices)});
    buffer = tile->second.registers;
    return;
  }
  if (roles_ && roles_->staged.contains(buffer->data)) {
    const Staged& tile = roles_->staged.at(buffer->data);
    if (indices.size() != 2 || buffer->dtype != tile.versions->dtype || !indices[1]->type.isIndex())
      fail(build.loc, "'", buffer->name, "' is a ring's tile, so it can only be accessed by single, whole elements");
    const Expr row = place(build.floorDiv(indices[1], tile.width), tile.rows, indices[0]);
    indices = build.list({place(tile.stage, tile.height, row), build.floorMod(indices[1], tile.width)});
    buffer = tile.versions;
  }
  if (counters_.empty()) return;
  // As one sum, an index differs between registers only by a constant, which costs no instruction.
  ExprList sums(indices);
  for (Expr& index : sums) {
    if (!index->type.isIndex() || index->effect != Effect::Pure || analyzer.isData(index)) continue;
    const Linear sum = analyzer.linear(index);
    if (!sum.overflowed) index = analyzer.expr(sum, analyzer.computableIn(sum, kInt32) ? kInt32 : kInt64);
  }
  indices = build.list(sums);
}

Expr Distributor::registerOf(const Tile& tile, const Buffer& view, Exprs indices) {
  if (!elementsOf(view) || view.dtype != tile.registers->dtype ||
      !std::ranges::all_of(indices, [](Expr index) { return index->type.isIndex(); })) {
    fail(build.loc, "'", view.name, "' goes to registers, so it can only be accessed by single, whole elements");
  }
  Linear element;
  for (size_t i = 0; i < indices.size(); ++i)
    element = element * *literalValue(view.shape[i]) + analyzer.linear(indices[i]);
  Linear index = tile.layout ? Linear() : element;
  int64_t below = tile.layout ? tile.layout->size() : 0;
  for (const ThreadLayout::Digit& digit : tile.layout ? tile.layout->digits : SmallVector<ThreadLayout::Digit>()) {
    const Linear value = analyzer.floorMod(analyzer.floorDiv(element, below /= digit.extent), digit.extent);
    if (digit.kind != Thread) {
      index.add(value, digit.stride);
    } else if (analyzer.bounds(value - analyzer.linear(threadDigit(digit))) != Interval::point(0)) {
      fail(build.loc, "this element of '", view.name, "' may be in the registers of another thread; give the loops",
           " around it the layout of the buffer, \"", *tile.layout, '"');
    }
  }
  Linear copy;
  for (size_t i = 0; i < tile.outerDigits; ++i)
    copy = copy * counters_[i].digit.extent + analyzer.linear(counters_[i].var);
  return analyzer.expr(copy * (*literalValue(tile.registers->shape[0]) / tile.copies) + index, kInt32);
}

namespace {

class DistributeKernels final : public ScopedRewriter {
 public:
  DistributeKernels(PassContext& context, bool productsOnly)
      : ScopedRewriter(context.build),
        diagnostics_(context.diagnostics),
        figures_(context.figures),
        productsOnly_(productsOnly) {}

 private:
  Expr rewriteExpr(Expr e) override { return e; }

  void rewriteStmt(Stmt s, StmtList& out) override {
    if (!isAttr(s, keys::kThreads)) {
      const For* loop = s->as<For>() && s->cast<For>().isThread() ? s->as<For>() : nullptr;
      const bool isOutermost = !launch_;
      const Override innermost(launch_, loop ? loop : launch_);
      s = descend(s);
      if (isOutermost) out.append(std::exchange(onHost_, {}));
      return out.push_back(s);
    }
    if (!launch_ || launch_->thread.kind != ThreadKind::Block)
      fail(s->loc, keys::kThreads, " belongs directly in a launch of blocks");
    if (productsOnly_ && !findStmt(only(s), &isTileMma)) return out.push_back(s);
    if (clusterSizeOf(only(s)) > 1 &&
        (launch_->thread.dimension != 0 || !isLiteral(launch_->begin, 0) || launch_->step))
      fail(s->loc, "a cluster's blocks lie along blockIdx.x, which must be the innermost launch and count from 0");
    Distributor distributor(build, analyzer, diagnostics_, launch_->var);
    out.push_back(distributor.distribute(s->cast<Attr>()));
    onHost_.append(distributor.onHost);
    if (figures_) noteFigures(s->cast<Attr>(), *figures_);
  }

  Diagnostics& diagnostics_;
  Figures* figures_;
  const bool productsOnly_;
  const For* launch_ = nullptr;
  StmtList onHost_;
};

}  // namespace

void distribute(PassContext& context) { DistributeKernels(context, false).run(); }
void useMma(PassContext& context) { DistributeKernels(context, true).run(); }

}  // namespace tirflat::tile
