#include "passes/blocks/buffer_uses.h"

#include "tirflat/analysis/accesses.h"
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

/// Restates accesses as boxes of the block buffers.
class BoxFinder {
 public:
  BoxFinder(Builder& build, const OpenedBlocks& blocks) : build_(build), blocks_(blocks) {}

  FunctionUses run() {
    accesses_.defined.forEachKey([&](const Var* var) { found_.vars[var] = {.time = UINT32_MAX, .isLet = true}; });
    for (int number = 0; number < std::ssize(accesses_.statements); ++number) {
      const Accesses::Statement& statement = accesses_.statements[number];
      build_.loc = statement.stmt->loc;
      // A call reads before it writes.
      for (const bool reads : {true, false}) {
        for (const Access& access : accesses_.of(number, number + 1)) {
          if (access.reads() == reads) add(access, access.site);
        }
      }
      visit(statement, number + 1);
    }
    return std::move(found_);
  }

 private:
  void visit(const Accesses::Statement& statement, uint32_t time) {
    const Stmt s = statement.stmt;
    site_ = statement.site;
    if (const auto* loop = s->as<For>()) found_.vars[loop->var] = {time};
    if (const auto* let = s->as<Let>()) {
      found_.vars[let->var] = {time, /*isLet=*/true};
      if (let->var->type.isHandle()) keepPointers(let->value);
    }
    if (const auto* allocate = s->as<Allocate>()) define(s, allocate->buffer, time);
    if (const auto* realize = s->as<Realize>()) define(s, realize->region.buffer, time);
    if (const auto* declare = s->as<Declare>()) touch(declare->buffer->data, true, false);
    if (const auto* prefetch = s->as<Prefetch>()) touch(prefetch->region.buffer->data, false, false);
    if (const auto* bind = s->as<Bind>()) visitBind(*bind, time);
    const auto* jump = s->as<Jump>();
    for (int around = statement.parent; jump && around >= 0; around = accesses_.statements[around].parent) {
      const Stmt outer = accesses_.statements[around].stmt;
      if (const auto* loop = outer->as<For>()) found_.vars[loop->var].isLeftEarly = true;
      found_.threadsReturn |= jump->jumpKind == JumpKind::Return && found_.uniformity.diverges(outer);
    }
    if (endsStoreInBothBranches(statement)) {
      add(accesses_.of(statement.end - 1, statement.end).back(), accesses_.statements[statement.parent].site);
    }
  }

  bool endsStoreInBothBranches(const Accesses::Statement& statement) const {
    const If* branch = statement.parent < 0 ? nullptr : accesses_.statements[statement.parent].stmt->as<If>();
    if (!branch || branch->thenBody.size() != 1 || branch->elseBody.size() != 1) return false;
    const Store* one = branch->thenBody[0]->as<Store>();
    const Store* other = branch->elseBody[0]->as<Store>();
    return one && other == statement.stmt && one->buffer == other->buffer && equal(one->indices, other->indices) &&
           !one->predicate;
  }

  void define(Stmt s, const Buffer* buffer, uint32_t time) {
    if (!blocks_.defines.get(buffer->data) || windows_.get(buffer->data).owner) return;
    found_.buffers.push_back({buffer, s, site_, time, {}, /*fixedLayout=*/s->kind == StmtKind::Allocate});
    const std::vector<Range> whole(buffer->rank(), Range{});
    windows_[buffer->data] = {found_.buffers.size(), buffer, build_.list(whole), false};
  }

  void visitBind(const Bind& bind, uint32_t time) {
    for (const Var* var : bind.defines) found_.vars[var] = {time, /*isLet=*/true};
    const Window source = windows_.get(bind.source.buffer->data);
    if (!source.owner) return;
    const bool isKnown = source.buffer == bind.source.buffer;
    const std::span<const Range> box = isKnown ? translate(source, bind.source.ranges) : source.box;
    windows_[bind.view->data] = {source.owner, isKnown ? bind.view : nullptr, box, true};
    record(source, {site_, box, false, false, false});
    const Exprs strides = bind.view->strides;
    for (size_t i = 0; i + 1 < strides.size(); ++i) {
      found_.buffers[source.owner - 1].fixedStrides |= !mentionsAny(strides[i], bind.defines);
    }
  }

  /// What is done through a second pointer counts where that is made.
  void keepPointers(Expr value) {
    walk(value, [&](Expr e) {
      if (const Var* pointer = baseOf(e)) touch(pointer, true, true);
    });
  }

  /// A use of a bare pointer, which may reach all that the pointer's buffer shows.
  void touch(const Var* pointer, bool reads, bool writes) {
    const Window& window = windows_.get(pointer);
    if (!window.owner) return;
    found_.buffers[window.owner - 1].fixedLayout |= !window.isView;
    record(window, {site_, window.box, reads, writes && window.isView, /*isSource=*/writes});
  }

  void add(const Access& access, const ControlSite* site) {
    site_ = site;
    const Var* pointer = access.pointer ? access.pointer : access.root();
    if (!pointer || !windows_.get(pointer).owner) return;
    const Window& window = windows_.get(pointer);
    // Some lanes of a predicated store keep their values, as if they were read.
    const bool reads = access.reads() || !access.isCertain;
    bool writes = access.writes();
    if (!access.buffer || access.buffer != window.buffer) return touch(pointer, reads || access.buffer, writes);
    SmallVector<Range> ranges;
    for (const Expr index : access.indices) {
      const Range lanes = lanesOf(index);
      ranges.push_back(lanes);
      writes &= lanes.begin != nullptr;
    }
    record(window, {site_, translate(window, ranges), reads, writes, /*isSource=*/access.writes()});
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

  void record(const Window& window, const TouchedBox& access) {
    std::vector<TouchedBox>& accesses = found_.buffers[window.owner - 1].accesses;
    // An update in place touches nothing that its read has not.
    if (!accesses.empty() && accesses.back().reads && accesses.back().site == site_ && access.hasBoxOf(accesses.back()))
      return;
    accesses.push_back(access);
  }

  Builder& build_;
  const OpenedBlocks& blocks_;
  LetInliner lets_{build_};
  Aliases aliases_{build_};
  const Accesses accesses_{build_, aliases_, build_.function().body, {.lets = &lets_}};
  FunctionUses found_{Uniformity(build_.function().body)};
  VarMap<Window> windows_;
  const ControlSite* site_ = nullptr;
};

}  // namespace

FunctionUses findBufferUses(Builder& build, const OpenedBlocks& blocks) { return BoxFinder(build, blocks).run(); }

}  // namespace tirflat
