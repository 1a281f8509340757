// Decides which loops are unrolled. Most are only marked `T.unroll`, which CUDA output hands to the compiler as a
// pragma, so that the text stays short. Under `pragma_unroll_explicit` they are written out:
//
//   T.attr(0, "pragma_auto_unroll_max_step", 8)         A[0] = 0
//   T.attr(0, "pragma_unroll_explicit", 1)         =>   A[1] = 1
//   for i in range(2):
//       A[i] = i
//
// TVM's matching pass is UnrollLoop.

#include <algorithm>
#include <utility>

#include "tirflat/ir/id_map.h"
#include "tirflat/ir/keys.h"
#include "tirflat/ir/rewriter.h"
#include "tirflat/ir/walk.h"
#include "tirflat/passes/pass.h"
#include "tirflat/support/limits.h"

namespace tirflat {
namespace {

/// The most statements that are spent, unasked, on keeping an array in registers.
constexpr int64_t kRegisterBudget = 1024;
/// Stands for the pragma in a kernel that has none, for loops of plain stores. Their loads can then be merged.
constexpr int64_t kDefaultKernelSteps = 256;

bool isInRegisters(const Scope& scope) { return scope.kind == MemoryKind::Local || scope.isFragment(); }

/// Its operands become part of an instruction's text, so the compiler's own unrolling comes too late to fold them.
bool takesImmediates(const Call& call) {
  return infoOf(call.op).needsImmediates &&
         !std::ranges::all_of(call.args, [](Expr argument) { return literalValue(argument).has_value(); });
}

/// nvcc inlines over 120 instructions for each of these.
bool isLongFunction(Expr e) {
  using enum Intrinsic;
  return asCall(e, Sin) || asCall(e, Cos) || asCall(e, Tan) || asCall(e, Pow);
}

/// The variables that index registers, which can only be indexed by constants.
VarMap<bool> findRegisterIndices(Body body) {
  VarMap<bool> marked;
  const auto mark = [&](Expr index) {
    walk(index, [&](Expr e) {
      if (const auto* var = e->as<Var>()) marked[var] = true;
    });
  };
  const auto markAccess = [&](const Buffer* buffer, Exprs indices) {
    if (!isInRegisters(buffer->scope())) return;
    for (const Expr index : indices) mark(index);
  };
  walkNonPlain(body, [&](Expr e) {
    if (const auto* load = e->as<Load>()) markAccess(load->buffer, load->indices);
    const auto* call = e->as<Call>();
    if (!call) return;
    for (const MemoryOperand& operand : memoryOperands(*call)) {
      const auto* pointer = call->args[operand.pointer]->as<Var>();
      if (pointer && isInRegisters(pointer->scope) && operand.offset >= 0) mark(call->args[operand.offset]);
    }
  });
  std::vector<const Let*> lets;
  walkStmts(body, [&](Stmt s) {
    if (const auto* store = s->as<Store>()) markAccess(store->buffer, store->indices);
    if (const auto* let = s->as<Let>()) lets.push_back(let);
  });
  for (auto let = lets.rbegin(); let != lets.rend(); ++let) {
    if (marked.get((*let)->var)) mark((*let)->value);
  }
  return marked;
}

class Unroller final : public Rewriter {
 public:
  explicit Unroller(PassContext& context) : Rewriter(context.build), diagnostics_(context.diagnostics) {}

 private:
  struct Settings {
    std::optional<int64_t> maxSteps;
    bool writesOut = false;
    bool inKernel = false;
  };

  /// What has been seen in the body of the innermost loop.
  struct Contents {
    /// Stores and calls, and all statements, once the loops that are to be unrolled are.
    int64_t steps = 0;
    int64_t statements = 0;
    bool hasRolledLoop = false;
    /// A call that is a statement of its own, or one of a long function.
    bool hasCall = false;
    bool hasImmediates = false;
    /// A jump or shared memory, which cannot be repeated.
    bool mustStayWhole = false;
  };

  Expr rewriteExpr(Expr e) override { return e; }

  void rewriteStmt(Stmt s, StmtList& out) override {
    const Settings outer = settings_;
    if (const auto* attr = s->as<Attr>()) readPragma(attr->key, literalValue(attr->value));
    if (const auto* loop = s->as<For>()) {
      rewriteLoop(*loop, out);
    } else {
      count(s);
      out.push_back(descend(s));
    }
    settings_ = outer;
  }

  void readPragma(std::string_view key, std::optional<int64_t> value) {
    if (key == keys::kUnrollMaxStep) settings_.maxSteps = std::min(value.value_or(0), kMaxUnrolledStatements);
    if (key == keys::kUnrollExplicit) settings_.writesOut = value.value_or(0) != 0;
  }

  void count(Stmt s) {
    const Call* call = asCall(s);
    const auto* allocate = s->as<Allocate>();
    ++contents_.statements;
    contents_.steps += s->kind == StmtKind::Store || s->kind == StmtKind::Evaluate;
    contents_.hasRolledLoop |= s->kind == StmtKind::While;
    contents_.hasCall |= call || findOwnNonPlain(s, &isLongFunction);
    contents_.hasImmediates |= call && takesImmediates(*call);
    contents_.mustStayWhole |= s->kind == StmtKind::Jump || (allocate && !isInRegisters(allocate->buffer->scope()));
  }

  void rewriteLoop(const For& original, StmtList& out) {
    for (const Annotation& annotation : original.annotations) readPragma(annotation.key, annotation.value->integer());
    settings_.inKernel |= original.isThread();
    const Contents outer = std::exchange(contents_, {});
    const For& rewritten = descend(&original)->cast<For>();
    For loop = rewritten;
    Contents inner = std::exchange(contents_, outer);

    const int64_t trips = tripCount(loop).value_or(-1);
    bool unrolls = trips >= 0 && wantsUnrolling(loop, trips, inner);
    if (unrolls && trips * inner.statements > kMaxUnrolledStatements) {
      diagnostics_.warning(loop.loc, "the loop over '", loop.var->name, "' is not unrolled: that would make ",
                           trips * inner.statements, " statements, and the limit is ", kMaxUnrolledStatements);
      loop.loopKind = LoopKind::Serial;
      unrolls = false;
    }
    contents_.steps += inner.steps * (unrolls ? trips : 1);
    contents_.statements += unrolls ? inner.statements * trips : inner.statements + 1;
    contents_.hasRolledLoop |= inner.hasRolledLoop || !unrolls;
    contents_.hasCall |= inner.hasCall;
    contents_.hasImmediates |= inner.hasImmediates;
    contents_.mustStayWhole |= inner.mustStayWhole;

    if (unrolls && !inner.mustStayWhole && (settings_.writesOut || inner.hasImmediates || trips == 1)) {
      return writeOut(loop, trips, out);
    }
    if (unrolls) loop.loopKind = LoopKind::Unrolled;
    out.push_back(loop.loopKind == rewritten.loopKind ? &rewritten : build.stmt(loop));
  }

  static std::optional<int64_t> tripCount(const For& loop) {
    const auto begin = literalValue(loop.begin);
    const auto end = literalValue(loop.end);
    const auto step = loop.step ? literalValue(loop.step) : 1;
    int64_t length = 0;
    if (!begin || !end || step < 1 || __builtin_sub_overflow(*end, *begin, &length)) return std::nullopt;
    return length <= 0 ? 0 : std::min<int64_t>((length - 1) / *step + 1, INT32_MAX);
  }

  bool wantsUnrolling(const For& loop, int64_t trips, const Contents& body) const {
    if (loop.loopKind == LoopKind::Unrolled || (loop.loopKind == LoopKind::Serial && trips == 1)) return true;
    if (loop.loopKind != LoopKind::Serial || hasFlag(loop.annotations, keys::kDisableUnroll) ||
        findAnnotation(loop.annotations, keys::kUnroll)) {
      return false;
    }
    const int64_t steps = trips * std::max<int64_t>(body.steps, 1);
    const int64_t most = settings_.maxSteps.value_or(settings_.inKernel && !body.hasCall ? kDefaultKernelSteps : 0);
    if (!body.hasRolledLoop && steps <= most) return true;
    return settings_.inKernel && indexesRegisters_.get(loop.var) && trips * body.statements <= kRegisterBudget;
  }

  void writeOut(const For& loop, int64_t trips, StmtList& out) {
    const int64_t step = loop.step ? *literalValue(loop.step) : 1;
    for (int64_t i = 0; i < trips; ++i) {
      const Expr value = build.integer(*literalValue(loop.begin) + i * step, loop.var->type);
      out.append(instantiate(build, loop.body, {{loop.var, value}}));
    }
  }

  Diagnostics& diagnostics_;
  const VarMap<bool> indexesRegisters_ = findRegisterIndices(build.function().body);
  Settings settings_;
  Contents contents_;
};

}  // namespace

void unroll(PassContext& context) { Unroller(context).run(); }

}  // namespace tirflat
