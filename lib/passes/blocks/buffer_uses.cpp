#include "passes/blocks/buffer_uses.h"

#include <algorithm>

#include "passes/blocks/pointer_use.h"
#include "tirflat/analysis/control_flow.h"
#include "tirflat/analysis/kernel.h"
#include "tirflat/analysis/let_inliner.h"
#include "tirflat/ir/intrinsic_calls.h"

namespace tirflat {
namespace {

/// How a pointer leads to a block buffer.
struct Window {
  /// One more than the buffer's place in the list. 0 for any other memory.
  size_t owner = 0;
  /// The buffer whose indices count from the start of `box`.
  const Buffer* buffer = nullptr;
  std::span<const Range> box;
  bool isView = false;
};

class UseFinder {
 public:
  UseFinder(Builder& build, const OpenedBlocks& blocks) : build_(build), blocks_(blocks), lets_(build) {}

  FunctionUses found;

  void visit(Body body) {
    for (const Stmt s : body) visit(s);
  }

 private:
  void visit(Stmt s) {
    build_.loc = s->loc;
    forEachExpr(s, [&](Expr e) { visit(e); });
    switch (s->kind) {
      case StmtKind::Let: return visitLet(s->cast<Let>());
      case StmtKind::Allocate: return define(s, s->cast<Allocate>().buffer);
      case StmtKind::Realize: return define(s, s->cast<Realize>().region.buffer);
      case StmtKind::Declare: return visitDeclare(*s->cast<Declare>().buffer);
      case StmtKind::Bind: return visitBind(s->cast<Bind>());
      case StmtKind::Store: return visitStore(s->cast<Store>());
      case StmtKind::Prefetch: return touch(s->cast<Prefetch>().region.buffer->data, false, false);
      case StmtKind::If: return visitIf(s->cast<If>());
      case StmtKind::For: return visitLoop(s->cast<For>());
      case StmtKind::While: return within(guardSite(build_, site_, nullptr), s->cast<While>().body);
      case StmtKind::Jump: return void(++jumps_);
      default: return forEachBody(s, [&](Body body) { visit(body); });
    }
  }

  template <class Node>
  void within(const ControlSite* site, Node node) {
    const ControlSite* outer = site_;
    site_ = site;
    visit(node);
    site_ = outer;
  }

  const ControlSite* where(Expr condition) { return guardSite(build_, site_, lets_(condition)); }

  void visitLet(const Let& let) {
    lets_.learn(let);
    found.vars[let.var] = {++time_, varies(let.value), /*isLet=*/true};
  }

  void visitIf(const If& branch) {
    within(where(branch.condition), branch.thenBody);
    if (branch.elseBody.empty()) return;
    within(where(build_.negation(branch.condition)), branch.elseBody);
    const auto soleStore = [](Body body) { return body.size() == 1 ? body[0]->as<Store>() : nullptr; };
    const Store* one = soleStore(branch.thenBody);
    const Store* other = soleStore(branch.elseBody);
    if (one && other && one->buffer == other->buffer && equal(one->indices, other->indices) && !other->predicate) {
      visitStore(*one);
    }
  }

  void visitLoop(const For& loop) {
    found.vars[loop.var] = {++time_, isPerThread(loop) || varies(loop.begin) || varies(loop.end)};
    const bool wasInKernel = inKernel_;
    const size_t jumpsBefore = jumps_;
    inKernel_ |= loop.isThread();
    within(loopSite(build_, site_, loop, {lets_(loop.begin), lets_(loop.end)}), loop.body);
    inKernel_ = wasInKernel;
    found.vars[loop.var].isLeftEarly = jumps_ != jumpsBefore;
  }

  bool varies(Expr e) const {
    if (!inKernel_) return false;
    return e->effect != Effect::Pure ||
           findExpr(e, [&](Expr part) { return part->as<Var>() && found.vars.get(part->as<Var>()).varies; });
  }

  void define(Stmt s, const Buffer* buffer) {
    if (!blocks_.buffers.get(buffer->data).defined || windows_.get(buffer->data).owner) return;
    found.buffers.push_back({buffer, s, site_, ++time_, {}, /*fixedLayout=*/s->kind == StmtKind::Allocate});
    const std::vector<Range> whole(buffer->rank(), Range{});
    windows_[buffer->data] = {found.buffers.size(), buffer, build_.list(whole), false};
  }

  void visitDeclare(const Buffer& alias) { touch(alias.data, true, false); }

  void visitBind(const Bind& bind) {
    for (const Var* var : bind.defines) found.vars[var] = {++time_, inKernel_};
    const Window source = windows_.get(bind.source.buffer->data);
    if (!source.owner) return;
    const bool isKnown = source.buffer == bind.source.buffer;
    const std::span<const Range> box = isKnown ? translate(source, bind.source.ranges) : source.box;
    windows_[bind.view->data] = {source.owner, isKnown ? bind.view : nullptr, box, true};
    record(source, {site_, box, false, false, false});
    const Exprs strides = bind.view->strides;
    for (size_t i = 0; i + 1 < strides.size(); ++i) {
      found.buffers[source.owner - 1].fixedStrides |= !mentionsAny(strides[i], bind.defines);
    }
  }

  void visitStore(const Store& store) {
    // Some lanes of a predicated store keep their values, as if they were read.
    access(*store.buffer, store.indices, store.predicate != nullptr, true);
  }

  void visit(Expr e) {
    if (e->kind == ExprKind::Var) {
      if (e->type.isHandle()) touch(e->as<Var>(), true, true);
    } else if (const auto* call = e->as<Call>()) {
      visitCall(*call);
    } else if (const auto* datum = e->as<DatumRef>()) {
      visitDatum(*datum->datum);
    } else {
      if (const auto* let = e->as<LetIn>()) found.vars[let->var] = {++time_, inKernel_};
      forEachOperand(e, [&](Expr operand) { visit(operand); });
      if (const auto* load = e->as<Load>()) access(*load->buffer, load->indices, true, false);
    }
  }

  void visitDatum(const Datum& datum) {
    if (datum.buffer) touch(datum.buffer->data, true, true);
    if (datum.expr) visit(datum.expr);
    for (const Datum* item : datum.items) visitDatum(*item);
  }

  void visitCall(const Call& call) {
    if (call.op == Intrinsic::IfThenElse) {
      visit(call.args[0]);
      within(where(call.args[0]), call.args[1]);
      return within(where(build_.negation(call.args[0])), call.args[2]);
    }
    if (isAddress(call)) return visitPointer({&call, true, true});
    if (call.op == Intrinsic::ThreadAllReduce) return visitAllReduce(AllReduce::of(call));
    for (const Expr arg : call.args) {
      if (!arg->type.isHandle()) visit(arg);
    }
    for (const Annotation& keyword : call.keywords) visitDatum(*keyword.value);
    forEachPointerUse(call, [&](const PointerUse& use) { visitPointer(use); });
  }

  void visitAllReduce(const AllReduce& reduce) {
    for (const Expr value : reduce.values) visit(value);
    visit(reduce.condition);
    for (const Expr result : reduce.results) {
      const auto* place = result->as<Load>();
      if (!place) {
        visitPointer({result, false, true});
        continue;
      }
      for (const Expr index : place->indices) visit(index);
      access(*place->buffer, place->indices, false, true);
    }
  }

  void visitPointer(const PointerUse& use) {
    if (const auto* var = use.pointer->as<Var>()) return touch(var, use.reads, use.writes);
    const auto* call = use.pointer->as<Call>();
    if (!call || !isAddress(*call)) return visit(use.pointer);
    for (const Expr arg : call->args) {
      const Load* place = call->op == Intrinsic::AddressOf ? arg->as<Load>() : nullptr;
      if (place) {
        for (const Expr index : place->indices) visit(index);
        touch(place->buffer->data, use.reads, use.writes);
      } else if (arg->type.isHandle()) {
        visitPointer({arg, use.reads, use.writes});
      } else {
        visit(arg);
      }
    }
  }

  /// A use of a bare pointer, which may reach all that the pointer's buffer shows.
  void touch(const Var* pointer, bool reads, bool writes) {
    const Window& window = windows_.get(pointer);
    if (!window.owner) return;
    found.buffers[window.owner - 1].fixedLayout |= !window.isView;
    record(window, {site_, window.box, reads, writes && window.isView, /*isSource=*/writes});
  }

  void access(const Buffer& buffer, Exprs indices, bool reads, bool writes) {
    const Window& window = windows_.get(buffer.data);
    if (!window.owner) return;
    if (window.buffer != &buffer) return touch(buffer.data, true, writes);
    const bool isSource = writes;
    SmallVector<Range> ranges;
    for (const Expr index : indices) {
      const Range lanes = lanesOf(index);
      ranges.push_back(lanes);
      writes &= lanes.begin != nullptr;
    }
    record(window, {site_, translate(window, ranges), reads, writes, isSource});
  }

  Range lanesOf(Expr index) {
    if (index->type.isScalar()) return {index, nullptr};
    const auto* ramp = index->as<Ramp>();
    if (!ramp || !isLiteral(ramp->stride, 1) || index->type.isScalable()) return {};
    return {ramp->base, build_.add(ramp->base, index->type.lanes)};
  }

  /// From the indices of a window's buffer, which are its last dimensions, to those of the block buffer.
  std::span<const Range> translate(const Window& window, std::span<const Range> ranges) {
    SmallVector<Range> box(window.box);
    if (ranges.size() > box.size()) return window.box;
    for (size_t i = 0; i < ranges.size(); ++i) {
      Range& range = box[box.size() - ranges.size() + i];
      if (!ranges[i].begin || (window.isView && !range.begin)) continue;
      const Expr origin = range.begin;
      const auto place = [&](Expr index) { return origin && index ? build_.add(origin, index) : index; };
      range = {place(lets_(ranges[i].begin)), place(lets_(ranges[i].end))};
    }
    return build_.list(box);
  }

  void record(const Window& window, const BufferAccess& access) {
    const std::span<const Range> box = access.box;
    std::vector<BufferAccess>& accesses = found.buffers[window.owner - 1].accesses;
    // An update in place touches nothing that its read has not.
    const auto same = [](const Range& a, const Range& b) { return equal(a.begin, b.begin) && equal(a.end, b.end); };
    const BufferAccess* last = accesses.empty() ? nullptr : &accesses.back();
    if (last && last->reads && last->site == site_ && std::equal(box.begin(), box.end(), last->box.begin(), same))
      return;
    accesses.push_back(access);
  }

  Builder& build_;
  const OpenedBlocks& blocks_;
  LetInliner lets_;
  VarMap<Window> windows_;
  const ControlSite* site_ = nullptr;
  uint32_t time_ = 0;
  size_t jumps_ = 0;
  bool inKernel_ = false;
};

}  // namespace

FunctionUses findBufferUses(Builder& build, const OpenedBlocks& blocks) {
  UseFinder finder(build, blocks);
  finder.visit(build.function().body);
  return std::move(finder.found);
}

}  // namespace tirflat
