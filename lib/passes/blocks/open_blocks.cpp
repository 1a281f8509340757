// Replaces blocks by plain statements:
//
//   for i, k in T.grid(8, 6):                      for i, k in T.grid(8, 6):
//       with T.block("sum"):                           if k < 5:
//           vi, vk = T.axis.remap("SR", [i, k])            if k == 0:
//           T.where(k < 5)                     =>              B[i] = 0
//           with T.init():                                 B[i] = B[i] + A[i, k]
//               B[vi] = 0
//           B[vi] = B[vi] + A[vi, vk]
//
// TVM's matching passes are LowerInitBlock, ConvertBlocksToOpaque and LowerOpaqueBlock.

#include "passes/blocks/lower_blocks.h"
#include "tirflat/analysis/let_inliner.h"
#include "tirflat/ir/keys.h"
#include "tirflat/support/override.h"

namespace tirflat {
namespace {

class BlockOpener final : public Rewriter {
 public:
  explicit BlockOpener(Builder& build) : Rewriter(build), lets_(build) { skipsPlain = true; }

  OpenedBlocks result;

 private:
  void rewriteStmt(Stmt s, StmtList& out) override {
    if (const auto* block = s->as<Block>()) return open(*block, /*marksSteps=*/false, out);
    if (const auto* loop = s->as<For>()) return rewriteLoop(*loop, out);
    if (s->as<Jump>()) ++jumps_;
    out.push_back(descend(s));
    if (const auto* store = out.back()->as<Store>(); store && definedIn_.get(store->buffer->data) == block_)
      result.hasBareStore[store->buffer->data] = true;
    if (const auto* let = out.back()->as<Let>()) lets_.learn(*let);
  }

  void rewriteLoop(const For& original, StmtList& out) {
    For loop = original;
    loop.begin = apply(loop.begin);
    loop.end = apply(loop.end);
    loop.step = apply(loop.step);
    loop.annotations = apply(loop.annotations);
    const bool runsOnce = loop.literalExtent() == 1;
    if (runsOnce) replace(loop.var, loop.begin);
    threadOf_[loop.var] = loop.thread.kind;

    const size_t jumpsBefore = jumps_;
    loop.body = findAnnotation(loop.annotations, keys::kPipelineStage) ? pipelineBody(loop) : apply(loop.body);
    if (runsOnce && !loop.isThread() && loop.annotations.empty() && jumps_ == jumpsBefore) return out.append(loop.body);
    if (loop.thread.kind == ThreadKind::Virtual && threadOf_.get(loop.var) == ThreadKind::None) {
      loop.thread = {};
      loop.loopKind = LoopKind::Serial;
    } else if (loop.isThread() && isLiteral(loop.begin, 0) && !loop.step && loop.annotations.empty()) {
      loop.loopKind = LoopKind::Launch;
    }
    out.push_back(build.stmt(loop));
  }

  /// A pipeline's annotations count the loop's children, and a child may become any number of statements.
  Body pipelineBody(const For& loop) {
    StmtList out;
    const Block* sole = loop.body.size() == 1 ? loop.body[0]->as<Block>() : nullptr;
    if (sole && !sole->predicate) {
      open(*sole, /*marksSteps=*/true, out);
    } else {
      markSteps(loop.body, out);
    }
    return build.list(out);
  }

  void markSteps(Body body, StmtList& out) {
    for (const Stmt& s : body) {
      const auto* attr = s->as<Attr>();
      if (isDefinition(s) || (attr && attr->key == keys::kPipelineStep)) {
        apply(s, out);
      } else {
        const Body step = apply(only(s));
        build.loc = s->loc;
        out.push_back(build.attr(keys::kPipelineStep, step));
      }
    }
  }

  void open(const Block& block, bool marksSteps, StmtList& out) {
    const Override<const Block*> inside(block_, &block);
    const Expr predicate = apply(block.predicate);
    StmtList contents;
    SmallVector<BlockAxis> reduceAxes;
    for (const BlockAxis& axis : block.axes) {
      const BlockAxis bound = bind(block, axis, contents);
      if (axis.kind == AxisKind::Reduce) reduceAxes.push_back(bound);
    }
    for (const Buffer* buffer : block.buffers) contents.push_back(definition(define(buffer, /*ownsData=*/true)));
    for (const Stmt match : block.matches) apply(match, contents);
    noteAlignments(block);

    const Body init = apply(block.init);
    StmtList body;
    if (marksSteps) {
      markSteps(block.body, body);
    } else {
      for (const Stmt s : block.body) apply(s, body);
    }

    build.loc = block.loc;
    if (reducesAcrossThreads(block, reduceAxes, body)) {
      contents.append(body);
      return out.push_back(reduction(block, predicate, reduceAxes, init, contents));
    }
    StmtList work;
    if (!init.empty()) guard(atStart(reduceAxes), init, work);
    work.append(body);
    contents.append(withHints(block, work));
    guard(predicate, contents, out);
  }

  BlockAxis bind(const Block& block, BlockAxis axis, StmtList& out) {
    if (!axis.value) {
      fail(block.loc, "block '", block.name, "' gives its axis '", axis.var->name,
           "' no value; remove no_realize=True and bind the axis to the loops around it");
    }
    axis.begin = apply(axis.begin);
    axis.end = apply(axis.end);
    axis.value = build.convert(apply(axis.value), axis.var->type);
    if (isCheapToCopy(axis.value)) {
      axis.value = lets_(axis.value);
      replace(axis.var, axis.value);
    } else {
      out.push_back(build.let(axis.var, axis.value));
    }
    return axis;
  }

  Stmt definition(const Buffer* buffer) {
    result.defines[buffer->data] = true;
    definedIn_[buffer->data] = block_;
    result.hasBuffers = true;
    build.loc = buffer->loc;
    if (!buffer->strides.empty() || buffer->elemOffset || buffer->layout || buffer->autoBroadcast) {
      return build.allocate(buffer);
    }
    SmallVector<Range> whole;
    for (const Expr extent : buffer->shape) whole.push_back({build.constant(0, extent->type), extent});
    Realize realize;
    realize.region = {buffer, build.list(whole)};
    return build.stmt(realize);
  }

  /// The buffer that an annotation names by its place in `T.writes`. Null if there is none.
  const Buffer* written(const Block& block, const Datum& position) {
    const int64_t index = position.integer().value_or(-1);
    return index >= 0 && index < std::ssize(block.writes) ? use(block.writes[index].buffer) : nullptr;
  }

  void noteAlignments(const Block& block) {
    const Datum* list = findAnnotation(block.annotations, keys::kDimAlign);
    if (!list) return;
    for (const Datum* entry : list->items) {
      const auto fields = entry->items;
      const auto number = [&](size_t i) { return fields.size() == 4 ? fields[i]->integer().value_or(-1) : -1; };
      const Buffer* buffer = fields.size() == 4 ? written(block, *fields[0]) : nullptr;
      if (!buffer || number(1) < 0 || number(1) >= std::ssize(buffer->shape) || number(2) < 0 || number(3) < 0) {
        fail(block.loc, "an entry of buffer_dim_align must be [place in T.writes, axis, factor, offset]");
      }
      std::vector<DimAlign>& alignments = result.alignments[buffer->data];
      std::erase_if(alignments, [&](const DimAlign& earlier) { return earlier.axis == number(1); });
      if (number(2) > 0) alignments.push_back({static_cast<int>(number(1)), number(2), number(3), block.loc});
    }
  }

  /// The annotations that later passes read become attributes.
  Body withHints(const Block& block, const StmtList& work) {
    Body body = build.list(work);
    for (const auto& [key, value] : block.annotations) {
      if (key.starts_with(keys::kPragmaPrefix) && value->expr) {
        body = build.list({build.attr(key, body, apply(value->expr))});
      } else if (key.ends_with(".manifest_shared_memory_local_stage")) {
        body = build.list({build.attr(keys::kLocalStage, body)});
      } else if (const Buffer* buffer = key == keys::kDoubleBuffer ? written(block, *value) : nullptr) {
        body = build.list(
            {build.attr(build.datum({.kind = DatumKind::Buffer, .buffer = buffer}), key, build.integer(1), body)});
      }
    }
    return body;
  }

  /// Null for always.
  Expr atStart(std::span<const BlockAxis> reduceAxes) {
    Expr condition = nullptr;
    for (const BlockAxis& axis : reduceAxes) {
      condition = build.both(condition, build.equals(apply(Expr{axis.var}), axis.begin));
    }
    return condition;
  }

  void guard(Expr condition, Body body, StmtList& out) {
    if (!condition || isLiteral(condition, 1)) return out.append(body);
    out.push_back(build.ifThen(condition, body));
  }

  bool reducesAcrossThreads(const Block& block, std::span<const BlockAxis> reduceAxes, Body body) {
    bool acrossThreads = false;
    for (const BlockAxis& axis : reduceAxes) {
      walk(axis.value, [&](Expr e) {
        const auto* var = e->as<Var>();
        const ThreadKind kind = var ? threadOf_.get(var) : ThreadKind::None;
        acrossThreads |= kind == ThreadKind::Thread || kind == ThreadKind::Block;
        // Virtual threads that reduce have to take turns.
        if (kind == ThreadKind::Virtual) threadOf_[var] = ThreadKind::None;
      });
    }
    if (!acrossThreads || !block.init.empty()) return acrossThreads;
    // With no init, a block that sums into its own thread's memory is a part of a reduction that is lowered already.
    const auto* store = body.empty() ? nullptr : body.back()->as<Store>();
    return store && store->buffer->scope().kind != MemoryKind::Local &&
           findExpr(body, [&](Expr e) { return e->as<Load>() && e->cast<Load>().buffer == store->buffer; });
  }

  Stmt reduction(const Block& original, Expr predicate, const SmallVector<BlockAxis>& reduceAxes, Body init,
                 const StmtList& body) {
    result.hasThreadReductions = true;
    Block block;
    block.name = original.name;
    block.predicate = predicate;
    SmallVector<BlockAxis> axes = reduceAxes;
    for (BlockAxis& axis : axes) axis.var = build.renew(axis.var);
    block.axes = build.list(axes);
    block.init = init;
    block.body = build.list(body);
    return build.stmt(block);
  }

  LetInliner lets_;
  VarMap<ThreadKind> threadOf_;
  /// The innermost.
  const Block* block_ = nullptr;
  VarMap<const Block*> definedIn_;
  size_t jumps_ = 0;
};

}  // namespace

OpenedBlocks openBlocks(Builder& build) {
  BlockOpener opener(build);
  opener.run();
  return std::move(opener.result);
}

}  // namespace tirflat
