// Schedules pass the result of a reduction to the block's threads through shared memory. An all-reduce leaves it in
// every thread of the group, so a thread that reads only its own group's result can keep that, and needs no barrier.

#include <algorithm>

#include "passes/blocks/lower_blocks.h"
#include "tirflat/analysis/kernel.h"
#include "tirflat/analysis/let_inliner.h"
#include "tirflat/arith/analyzer.h"

namespace tirflat {
namespace {

class ResultSurvey {
 public:
  VarMap<bool> isPrivate;

  void visit(Body body) {
    for (const Stmt s : body) visit(s);
  }

 private:
  void visit(Stmt s) {
    if (const auto* realize = s->as<Realize>(); realize && realize->allocates) {
      const Buffer& buffer = *realize->region.buffer;
      isPrivate[buffer.data] = buffer.scope().kind == MemoryKind::Shared && realize->scope.empty();
    }
    if (const auto* bind = s->as<Bind>()) isPrivate[bind->source.buffer->data] = false;
    if (const auto* declare = s->as<Declare>()) isPrivate[declare->buffer->data] = false;
    if (const auto* store = s->as<Store>()) {
      if (!inCommonReduction_) isPrivate[store->buffer->data] = false;
      noteAccess(*store->buffer, store->indices);
    }
    const auto* loop = s->as<For>();
    const auto* block = s->as<Block>();
    if (loop && isLaunch(*loop)) launchOf_[loop->var] = loop->thread.kind;
    forEachExpr(s, [&](Expr e) { walk(e, [&](Expr node) { noteUse(node); }); });

    if (const auto* let = s->as<Let>()) isLet_[let->var] = true;
    const bool isGuard = s->as<If>() || s->as<While>() || (loop && !(isCommon(loop->begin) && isCommon(loop->end)));
    guards_ += isGuard ? 1 : 0;
    const bool wasInReduction = std::exchange(inCommonReduction_, block && guards_ == 0 && allTakePart(*block));
    forEachBody(s, [&](Body body) { visit(body); });
    inCommonReduction_ = wasInReduction;
    guards_ -= isGuard ? 1 : 0;
  }

  bool isCommon(Expr e) const {
    return e->effect == Effect::Pure && !findExpr(e, [&](Expr part) { return isThread(part); });
  }
  /// A let may hide one.
  bool isThread(Expr e) const {
    const auto* var = e->as<Var>();
    return var && (launchOf_.get(var) == ThreadKind::Thread || isLet_.get(var));
  }

  /// Whether the predicate holds back only terms, and no thread's copy of the result.
  bool allTakePart(const Block& block) const {
    const auto isOtherThread = [&](Expr e) {
      if (!isThread(e)) return false;
      return std::none_of(block.axes.begin(), block.axes.end(),
                          [&](const BlockAxis& axis) { return mentions(axis.value, e->as<Var>()); });
    };
    return !block.predicate || !findExpr(block.predicate, isOtherThread);
  }

  void noteUse(Expr e) {
    if (const auto* load = e->as<Load>()) noteAccess(*load->buffer, load->indices);
    if (const auto* var = e->as<Var>(); var && isPrivate.get(var)) isPrivate[var] = false;
    const Call* address = asCall(e, Intrinsic::AddressOf);
    if (address && address->args[0]->as<Load>()) isPrivate[address->args[0]->cast<Load>().buffer->data] = false;
  }

  /// Each thread must keep to one element.
  void noteAccess(const Buffer& buffer, Exprs indices) {
    if (!isPrivate.get(buffer.data)) return;
    if (element_.get(buffer.data).empty()) element_[buffer.data] = indices;
    const auto moves = [&](Expr e) {
      return e->as<Load>() || (e->as<Var>() && launchOf_.get(e->as<Var>()) == ThreadKind::None);
    };
    for (size_t d = 0; d < indices.size(); ++d) {
      if (findExpr(indices[d], moves) || constantDifference(indices[d], element_.get(buffer.data)[d]) != 0) {
        isPrivate[buffer.data] = false;
      }
    }
  }

  VarMap<ThreadKind> launchOf_;
  VarMap<bool> isLet_;
  VarMap<Exprs> element_;
  int guards_ = 0;
  bool inCommonReduction_ = false;
};

}  // namespace

VarMap<bool> findPrivateResults(const Function& function) {
  ResultSurvey survey;
  survey.visit(function.body);
  return std::move(survey.isPrivate);
}

}  // namespace tirflat
