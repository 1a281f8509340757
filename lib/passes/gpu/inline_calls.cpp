// Inlines the calls whose meaning depends on the caller: those in a kernel that write memory, which other threads may
// share, or have a barrier, and those that pass one array twice. TVM's InlinePrivateFunctions inlines by another rule.
//
//   Module.flip(S.data, t)      =>      p = S.data
//                                       V = T.decl_buffer((64,), data=p)
//                                       V[t] = V[63 - t]

#include <algorithm>
#include <utility>

#include "passes/gpu/lower_gpu.h"
#include "tirflat/analysis/accesses.h"
#include "tirflat/ir/intrinsic_calls.h"
#include "tirflat/ir/keys.h"
#include "tirflat/ir/verifier.h"
#include "tirflat/ir/walk.h"
#include "tirflat/script/script.h"

namespace tirflat {
namespace {

bool changesState(Expr e) { return e->effect == Effect::ChangesState; }

bool isOneThread(Stmt kernel) {
  return !findStmt(only(kernel), [](Stmt s) {
    return s->as<For>() && s->cast<For>().isThread() && s->cast<For>().literalExtent() != 1;
  });
}

class CallInliner final : public Rewriter {
 public:
  explicit CallInliner(PassContext& context) : Rewriter(context.build), module_(*context.module), aliases_(build) {
    for (size_t i = 0; i < module_.functions.size(); ++i) numbers_.emplace(module_.functions[i].name, i);
  }

 private:
  /// Calls that call each other twice would double the text at each level.
  static constexpr int kMostCalls = 4096;
  static constexpr int kDeepestCall = 32;

  void rewriteStmt(Stmt s, StmtList& out) override {
    aliases_.note(s);
    const Call* call = nullptr;
    std::optional<Function> callee;
    const auto isWanted = [&](Expr e) {
      call = asCall(e, Intrinsic::CallFunction);
      return call && (callee = calleeToInline(*call));
    };
    if (ownEffect(s) == Effect::ChangesState && findOwnExpr(s, isWanted)) {
      const auto* let = s->as<Let>();
      const bool standsAlone =
          (let ? let->value : asCall(s)) == call && std::none_of(call->args.begin(), call->args.end(), &changesState);
      if (standsAlone) {
        const Expr result = inlined(*call, *callee, out);
        return let ? out.push_back(build.let(let->var, result)) : void();
      }
      const StmtList steps = sequenced(build, s);
      if (steps.size() > 1 || steps[0] != s) return rewriteBody(build.list(steps), out);
    }
    const bool wasInKernel = std::exchange(inKernel_, inKernel_ || asKernel(s));
    const bool hadThreads = std::exchange(hasThreads_, hasThreads_ || (asKernel(s) && !isOneThread(s)));
    out.push_back(descend(s));
    inKernel_ = wasInKernel;
    hasThreads_ = hadThreads;
  }

  Expr rewriteExpr(Expr e) override {
    const Call* call = asCall(e, Intrinsic::CallFunction);
    const std::optional<Function> callee = call && hasThreads_ ? read(*call) : std::nullopt;
    if (const Var* shared = callee ? findExchange(*callee) : nullptr) {
      fail(e->loc, "the threads may hand each other values through '", shared->name, "' inside '", call->name,
           "', which needs barriers; make this call a statement of its own");
    }
    return e->effect == Effect::ChangesState ? descend(e) : e;
  }

  /// Reads the callee into this function's arena. What is wrong with it is reported in its own turn.
  std::optional<Function> read(const Call& call) {
    const auto number = numbers_.find(call.name);
    if (number == numbers_.end()) return std::nullopt;
    try {
      Diagnostics ignored;
      Function callee = parseFunction(module_, number->second, ignored, &build.function());
      verify(callee);
      return callee.params.size() == call.args.size() && callee.symbols.empty() ? std::optional(callee) : std::nullopt;
    } catch (const InputError&) {
      return std::nullopt;
    }
  }

  /// A parameter that the callee writes, and also touches elsewhere or again. With `orOnce`, any that it writes.
  static const Var* findExchange(Function callee, bool orOnce = false) {
    Builder build(callee);
    Aliases aliases(build);
    const Accesses accesses(build, aliases, callee.body);
    for (const RootAccesses& root : accesses.roots) {
      if (!root.isWritten || !aliases.isParameter(root.root)) continue;
      const auto isAlone = [&](const Access* access) {
        return access->mode == ReadWrite::Atomic ||
               (root.accesses.size() == 1 && access->buffer && !accesses.outermost(*access)->as<For>());
      };
      if (orOnce || !std::all_of(root.accesses.begin(), root.accesses.end(), isAlone)) return root.root;
    }
    return nullptr;
  }

  bool passesOneArrayTwice(const Call& call) {
    VarList roots;
    for (const Expr argument : call.args) {
      const size_t earlier = roots.size();
      for (const Address& address : isPointer(argument) ? aliases_.addressesOf(argument) : Addresses()) {
        if (std::count(roots.begin(), roots.begin() + earlier, address.root) > 0) return true;
        roots.push_back(address.root);
      }
    }
    return false;
  }

  /// Nothing if the call stays.
  std::optional<Function> calleeToInline(const Call& call) {
    if (depth_ == kDeepestCall || calls_ == kMostCalls || !(inKernel_ || passesOneArrayTwice(call))) return {};
    const std::optional<Function> callee = read(call);
    const auto returnsInBlock = [](Stmt s) { return s->as<Block>() && findReturn(only(s)); };
    if (!callee || findStmt(callee->body, returnsInBlock)) return {};
    for (size_t i = 0; i < call.args.size(); ++i) {
      if (isPointer(call.args[i]) != callee->params[i].var->type.isHandle()) return {};
    }
    const auto needsBlock = [](Stmt s) {
      const auto* allocate = s->as<Allocate>();
      return allocate ? allocate->buffer->scope().kind == MemoryKind::Shared
                      : asCall(s) && infoOf(asCall(s)->op).issuer == Issuer::Block;
    };
    const bool cooperates = inKernel_ && findStmt(callee->body, needsBlock);
    return cooperates || findExchange(*callee, /*orOnce=*/true) ? callee : std::nullopt;
  }

  /// Appends the callee's body, and gives its value.
  Expr inlined(const Call& call, const Function& callee, StmtList& out) {
    StmtList body, views;
    for (size_t i = 0; i < call.args.size(); ++i) {
      const auto [var, buffer] = callee.params[i];
      const Var* named = buffer ? buffer->data : var;
      body.push_back(build.let(named, var->type.isHandle() ? call.args[i] : build.convert(call.args[i], var->type)));
      if (named != var && findExpr(callee.body, [var = var](Expr e) { return e == var; }))
        body.push_back(build.let(var, named));
      if (buffer) views.push_back(build.declare(buffer));
    }
    body.append(views);
    Expr result = build.integer(0);
    Body own = callee.body;
    if (!callee.returnType.isVoid()) {
      const Load* cell = build.defineCell("result", callee.returnType, out);
      result = cell;
      own = mapStmts(build, own, [&](Stmt s, StmtList& list) {
        const Expr value = s->as<Jump>() ? s->cast<Jump>().value : nullptr;
        value ? list.append(StmtList{build.store(cell, value), build.stmt(Jump{})}) : list.push_back(s);
      });
    }
    body.append(guardReturns(build, own));
    ++calls_, ++depth_;
    const Body done = apply(build.list(body));
    inKernel_ ? out.push_back(build.attr(build.datum(build.integer(0)), keys::kInlined, build.string(call.name), done))
              : out.append(done);
    --depth_;
    return result;
  }

  const ModuleOutline& module_;
  Aliases aliases_;
  std::unordered_map<std::string_view, size_t> numbers_;
  bool inKernel_ = false;
  /// The kernel has more than one.
  bool hasThreads_ = false;
  int calls_ = 0, depth_ = 0;
};

}  // namespace

void inlineCalls(PassContext& context) {
  const auto isCall = [](Expr e) { return asCall(e, Intrinsic::CallFunction) != nullptr; };
  const bool hasCallees = context.module && context.module->functions.size() > 1;
  const auto calls = [&](Stmt s) { return ownEffect(s) == Effect::ChangesState && findOwnExpr(s, isCall); };
  if (hasCallees && findStmt(context.function.body, calls)) CallInliner(context).run();
}

}  // namespace tirflat
