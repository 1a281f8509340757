// Inlines the calls whose meaning depends on the caller: those in a kernel that write memory, which other threads may
// share, and those that pass one array twice. TVM's InlinePrivateFunctions inlines by another rule.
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
    // A call can move ahead of its statement if that evaluates nothing else that has an effect or reads memory.
    const Call* call = nullptr;
    int impure = 0;
    forEachExpr(s, [&](Expr e) { call = firstCallIn(e, call), impure += e->effect != Effect::Pure; });
    if (call && impure == 1 && !s->as<While>()) {
      const Expr result = inlined(*call, out);
      if (result && asCall(s) == call) return;
      if (result) results_[call] = result;
    }
    const bool wasInKernel = std::exchange(inKernel_, inKernel_ || asKernel(s));
    out.push_back(descend(s));
    inKernel_ = wasInKernel;
  }

  /// The call, if `e` is only that and arithmetic that is sure to evaluate it.
  static const Call* firstCallIn(Expr e, const Call* otherwise) {
    if (const Call* call = asCall(e, Intrinsic::CallFunction)) return call;
    if (const auto* cast = e->as<Cast>()) return firstCallIn(cast->operand, otherwise);
    const auto* binary = e->as<Binary>();
    if (!binary || e->type.isBool() || (binary->left->effect != Effect::Pure && binary->right->effect != Effect::Pure))
      return otherwise;
    return firstCallIn(binary->left->effect != Effect::Pure ? binary->left : binary->right, otherwise);
  }

  Expr rewriteExpr(Expr e) override {
    const Call* call = asCall(e, Intrinsic::CallFunction);
    if (const auto result = results_.extract(call)) return result.mapped();
    const std::optional<Function> callee = call && inKernel_ ? read(*call) : std::nullopt;
    if (const Var* shared = callee ? findExchange(*callee) : nullptr) {
      fail(e->loc, "the threads may hand each other values through '", shared->name, "' inside '", call->name,
           "', which needs barriers; make this call a statement of its own, or the whole value of one");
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

  /// Appends the callee's body, and gives its value. Null if the call stays.
  Expr inlined(const Call& call, StmtList& out) {
    if (depth_ == kDeepestCall || calls_ == kMostCalls || !(inKernel_ || passesOneArrayTwice(call))) return nullptr;
    const std::optional<Function> callee = read(call);
    const auto returnsInBlock = [](Stmt s) { return s->as<Block>() && findReturn(only(s)); };
    if (!callee || !findExchange(*callee, /*orOnce=*/true) || findStmt(callee->body, returnsInBlock)) return nullptr;

    StmtList body, views;
    for (size_t i = 0; i < call.args.size(); ++i) {
      const auto [var, buffer] = callee->params[i];
      if (isPointer(call.args[i]) != var->type.isHandle()) return nullptr;
      const Var* named = buffer ? buffer->data : var;
      body.push_back(build.let(named, var->type.isHandle() ? call.args[i] : build.convert(call.args[i], var->type)));
      if (named != var && findExpr(callee->body, [var = var](Expr e) { return e == var; }))
        body.push_back(build.let(var, named));
      if (buffer) views.push_back(build.declare(buffer));
    }
    body.append(views);
    Expr result = build.integer(0);
    Body own = callee->body;
    if (!callee->returnType.isVoid()) {
      const Load* cell = build.defineCell("result", callee->returnType, out);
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
  std::unordered_map<const Call*, Expr> results_;
  bool inKernel_ = false;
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
