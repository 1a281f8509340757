// Pads the rows of a flat shared buffer, so that WMMA can load them:
//
//   S = T.alloc_buffer((1152,), "float16", scope="shared")     S = T.alloc_buffer((1280,), ...)
//   S[i * 36 + k] = ...                                        S[i * 40 + k] = ...

#include "passes/wmma/plan.h"
#include "tirflat/ir/rewriter.h"
#include "tirflat/ir/walk.h"
#include "tirflat/support/integer_math.h"

namespace tirflat::wmma {
namespace {

/// `ScopedRewriter` would start with no facts, and those from outside the kernel are needed too.
class Padder final : public Rewriter {
 public:
  Padder(const KernelView& kernel, const Buffer& allocated, int64_t size, const Padding& padding)
      : Rewriter(kernel.build),
        facts_(kernel.facts),
        data_(allocated.data),
        pitch_(padding.pitch),
        gap_(padding.paddedPitch - padding.pitch) {
    Buffer padded = allocated;
    padded.shape = build.list({build.index(ceilDiv(size, pitch_) * padding.paddedPitch)});
    padded_ = build.buffer(padded);
  }

 private:
  Expr rewriteExpr(Expr e) override {
    const auto* load = e->as<Load>();
    if (!load || load->buffer->data != data_) return descend(e);
    return build.load(padded_, {padded(apply(load->indices[0]))}, apply(load->predicate));
  }

  void rewriteStmt(Stmt s, StmtList& out) override {
    if (const auto* store = s->as<Store>(); store && store->buffer->data == data_) {
      out.push_back(
          build.store(padded_, {padded(apply(store->indices[0]))}, apply(store->value), apply(store->predicate)));
    } else if (const auto* allocate = s->as<Allocate>(); allocate && allocate->buffer->data == data_) {
      Allocate copy = *allocate;
      copy.buffer = padded_;
      copy.asPointer = false;
      out.push_back(build.stmt(copy));
    } else if (const auto* declare = s->as<Declare>(); !declare || declare->buffer->data != data_) {
      out.push_back(descend(s));
    }
  }

  Expr padded(Expr index) {
    const auto* ramp = index->as<Ramp>();
    if (ramp && isLiteral(ramp->stride, 1) &&
        facts_.provesLessEqual(facts_.floorMod(facts_.linear(ramp->base), pitch_) + ramp->type.lanes, pitch_)) {
      return build.ramp(padded(ramp->base), ramp->stride, ramp->type.lanes);
    }
    return facts_.simplify(build.add(index, build.mul(build.floorDiv(index, pitch_), gap_)));
  }

  void openScope() override { facts_.openScope(); }
  void closeScope() override { facts_.closeScope(); }
  void noteLoop(const For& loop) override { facts_.bindLoop(loop); }
  void noteValue(const Var* var, Expr value) override { facts_.bindValue(var, value); }
  void noteCondition(Expr condition, bool holds) override { facts_.assume(condition, holds); }

  Analyzer& facts_;
  const Var* data_;
  int64_t pitch_;
  int64_t gap_;
  const Buffer* padded_;
};

}  // namespace

Stmt pad(const KernelView& kernel, const Padding& padding) {
  const Outline& outline = kernel.outline;
  const Buffer& buffer = *padding.buffer;
  const Buffer* allocated = nullptr;
  for (NodeId id = 0; id < outline.size(); ++id) {
    const auto* allocate = outline[id].stmt->as<Allocate>();
    const auto* declare = outline[id].stmt->as<Declare>();
    const Buffer* view = allocate ? allocate->buffer : declare ? declare->buffer : nullptr;
    if (!view || view->data != buffer.data) continue;
    if (!view->isFlat() || view->dtype != buffer.dtype || (allocate && !allocate->contents.empty())) return nullptr;
    if (allocate) allocated = view;
  }
  for (const Outline::Access& access : outline.accesses()) {
    if (access.data == buffer.data && access.escapes) return nullptr;
  }
  const auto size = allocated ? kernel.facts.constantValue(allocated->shape[0]) : std::nullopt;
  if (!size || *size > kernel.target.maxSharedBytes() * int64_t{8}) return nullptr;
  return Padder(kernel, *allocated, *size, padding).apply(only(outline[0].stmt))[0];
}

}  // namespace tirflat::wmma
