#include "interp/compiler.h"

#include "tirflat/ir/walk.h"

namespace tirflat::interp {
namespace {

/// Works backwards, so that every use of a variable is seen before its definition.
class IndexVariableFinder {
 public:
  VarMap<bool> found;

  void visit(Body body) {
    for (size_t i = body.size(); i-- > 0;) visit(body[i]);
  }

 private:
  void visit(Stmt s) {
    SmallVector<Body, 4> bodies;
    forEachBody(s, [&](Body body) { bodies.push_back(body); });
    for (size_t i = bodies.size(); i-- > 0;) visit(bodies[i]);
    if (const auto* let = s->as<Let>()) return visit(let->value, found.get(let->var));
    if (const auto* store = s->as<Store>()) {
      for (Expr index : store->indices) visit(index, true);
      return visit(store->value, false);
    }
    const bool isGeometry = !s->as<Evaluate>() && !s->as<If>() && !s->as<While>() && !s->as<Assert>() && !s->as<Jump>();
    forEachExpr(s, [&](Expr e) { visit(e, isGeometry); });
  }

  void visit(Expr e, bool inIndex) {
    if (const auto* var = e->as<Var>(); var && inIndex) found[var] = true;
    if (const auto* let = e->as<LetIn>()) {
      visit(let->body, inIndex);
      return visit(let->value, found.get(let->var));
    }
    forEachOperand(e, [&](Expr operand) { visit(operand, inIndex || e->as<Load>() || e->type.isHandle()); });
  }
};

}  // namespace

VarMap<bool> findIndexVariables(const Function& function) {
  IndexVariableFinder finder;
  finder.visit(function.body);
  return std::move(finder.found);
}

Compiler::Compiler(Machine& machine, const Program& program)
    : machine_(machine), program_(program), entry_{program.function, nullptr, findIndexVariables(program.function)} {
  const DType returned = program.function.returnType;
  for (int lane = 0; !returned.isVoid() && lane < returned.lanes; ++lane) entry_.result.push_back(fresh(0));
}

void Compiler::defineScalar(const Var* var, Word value) {
  Value lanes;
  for (int i = 0; i < var->type.lanes; ++i) lanes.push_back(constant(value));
  define(var, lanes);
}

Code Compiler::compileBody() {
  return capture([&] { body(entry_.function.body); });
}

void Compiler::push(Op op) {
  constexpr int64_t kMaxOperations = 4'000'000;
  if (++opCount_ > kMaxOperations) {
    throw machine_.trap(Trap::Cause::Limit, {entry_.function.loc}, 0,
                        concat("with its calls and vectors expanded, the function has more than the ", kMaxOperations,
                               " operations that can be run"));
  }
  code_.push_back(op);
}

Code Compiler::capture(FunctionRef<void()> compile) {
  const size_t start = code_.size();
  compile();
  const Code code = keep(Code(code_).subspan(start));
  code_.resize(start);
  return code;
}

Reg Compiler::fresh(Axes axes) {
  if (axes == 0) return constant(0);
  mostColumns_ = std::max(mostColumns_, liveColumns_ + 1);
  return {nullptr, liveColumns_++, axes};
}

Reg Compiler::constant(Word value) { return {arena_.make(value)}; }

void Compiler::assign(Reg target, Reg source) {
  emit([=](Machine& m) {
    const Column to = m.column(target);
    const Column from = m.column(source);
    for (Lane lane : m.active()) to[lane] = from[lane];
  });
}

void Compiler::define(const Var* var, const Value& value) { frame_->vars[var] = keep<Reg>(value); }

const Access* Compiler::accessBy(const Call& call, bool byWarp) {
  return arena_.make(Access{where(call.loc), call.name, std::nullopt, byWarp});
}

}  // namespace tirflat::interp
