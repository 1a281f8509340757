// Any valid IR, with names that no text could have given it, prints as text that reads back as the same IR.

#include <bit>
#include <cmath>
#include <unordered_map>

#include "dice.h"
#include "programs.h"
#include "testing.h"
#include "tirflat/ir/builder.h"
#include "tirflat/ir/verifier.h"
#include "tirflat/ir/walk.h"
#include "tirflat/script/script.h"

namespace tirflat {
namespace {

class Generator : Dice {
 public:
  Generator(Function& function, unsigned seed) : Dice(seed), build_(function) {
    for (const DType type : kTypes) {
      buffers_.push_back(build_.buffer(name(), type, {build_.integer(64)}));
      vars_.push_back(build_.var(name(), type));
      params_.push_back({build_.pointer(buffers_.back()->name, kVoid), buffers_.back()});
      params_.push_back({vars_.back()});
    }
    function.name = "f";
    function.params = build_.list(params_);
    function.body = build_.list(body(3));
  }

 private:
  static constexpr DType kTypes[] = {kInt32, kInt64, kUInt8, kUInt64, kFloat16, kFloat64, kBool};

  std::string_view name() {
    constexpr std::string_view kNames[] = {"x",      "x", "x_1", "x.1",      "T", "range",
                                           "lambda", "",  "9",   "A.shared", "f", "min"};
    return pick(kNames);
  }

  Expr literal(DType type) {
    if (!type.isFloat()) {
      const int64_t values[] = {0, 1, type.minValue(), type == kUInt64 ? -1 : type.maxValue()};
      return build_.integer(pick(values), type);
    }
    const double any = std::bit_cast<double>(bits());
    const double values[] = {-0.0, 1, 1e22, HUGE_VAL, -HUGE_VAL, any == any ? any : 0.5};
    return build_.real(pick(values), type);
  }

  Expr leaf(DType type) {
    const Var* var = pick(vars_);
    return var->type == type ? var : literal(type);
  }

  Expr binary(DType type, int depth) {
    const auto between = [&](BinaryOp first, BinaryOp last) {
      return static_cast<BinaryOp>(static_cast<size_t>(first) +
                                   below(static_cast<size_t>(last) - static_cast<size_t>(first) + 1));
    };
    BinaryOp op = between(BinaryOp::Add, BinaryOp::Max);
    if (type.isInteger() && below(4) == 0) op = between(BinaryOp::ShiftLeft, BinaryOp::BitXor);
    if (type.isBool()) op = between(BinaryOp::Equal, BinaryOp::Or);
    const DType operands = isComparison(op) ? pick(kTypes) : type;
    const Expr left = expr(operands, depth - 1);
    return build_.binary(op, left, expr(operands, depth - 1));
  }

  Expr expr(DType type, int depth) {
    if (depth == 0) return leaf(type);
    const Buffer* buffer = pick(buffers_);
    switch (below(10)) {
      case 0: return leaf(type);
      case 1: return build_.cast(type, expr(pick(kTypes), depth - 1));
      case 2: return buffer->dtype == type ? build_.load(buffer, {expr(kInt32, depth - 1)}) : leaf(type);
      case 3:
        return type.isFloat() ? leaf(type)
                              : build_.unary(type.isBool() ? UnaryOp::Not : UnaryOp::BitNot, expr(type, depth - 1));
      case 4: {
        const Expr parts[] = {expr(kBool, depth - 1), expr(type, depth - 1), expr(type, depth - 1)};
        return build_.select(parts[0], parts[1], parts[2]);
      }
      default: return binary(type, depth);
    }
  }

  Stmt store() {
    const Buffer* buffer = pick(buffers_);
    const Expr index = expr(kInt32, 2);
    const Expr value = expr(buffer->dtype, 4);
    if (below(3) != 0) return build_.store(buffer, {index}, value);
    return build_.store(buffer, {build_.ramp(index, build_.integer(1), 4)}, build_.broadcast(value, 4));
  }

  /// A loop, a launch or an attribute around more statements.
  Stmt compound(int depth) {
    if (below(3) == 0)
      return build_.attr(build_.datum(build_.var(name())), "pragma", build_.integer(1), body(depth - 1));
    const Expr extent = expr(kInt32, 1);
    const Var* var = build_.var(name());
    vars_.push_back(var);
    const StmtList inner = body(depth - 1);
    vars_.pop_back();
    return below(2) == 0 ? build_.loop(var, extent, inner) : build_.launch(ThreadAxis::thread(0), var, extent, inner);
  }

  StmtList body(int depth) {
    const size_t vars = vars_.size();
    const size_t buffers = buffers_.size();
    StmtList statements;
    for (size_t count = 1 + below(4); count > 0; --count) {
      const DType type = pick(kTypes);
      const size_t choice = below(depth > 0 ? 6 : 4);
      if (choice == 0) {
        const Expr value = expr(type, 3);
        vars_.push_back(build_.var(name(), type));
        statements.push_back(build_.let(vars_.back(), value));
      } else if (choice == 1) {
        buffers_.push_back(build_.buffer(name(), type, {build_.integer(1)}, Scope::named("local")));
        statements.push_back(build_.allocate(buffers_.back()));
      } else {
        statements.push_back(choice < 4 ? store() : compound(depth));
      }
    }
    vars_.truncate(vars);
    buffers_.truncate(buffers);
    return statements;
  }

  Builder build_;
  SmallVector<Param> params_;
  VarList vars_;
  SmallVector<const Buffer*> buffers_;
};

/// Every node in order, with each variable and buffer numbered by its first use.
std::string shapeOf(const Function& function) {
  std::string text;
  std::unordered_map<const void*, size_t> numbers;
  const auto number = [&](const void* node) { return numbers.try_emplace(node, numbers.size()).first->second; };
  for (const Param& param : function.params) param.buffer ? number(param.buffer) : number(param.var);
  walkStmts(function.body, [&](Stmt s) {
    append(text, "\n", static_cast<int>(s->kind));
    if (const auto* let = s->as<Let>()) append(text, '=', number(let->var));
    if (const auto* loop = s->as<For>()) append(text, '=', number(loop->var), loop->thread.tag);
    if (const auto* allocate = s->as<Allocate>()) append(text, '=', number(allocate->buffer));
    if (const auto* store = s->as<Store>()) append(text, '@', number(store->buffer));
    forEachExpr(s, [&](Expr root) {
      walk(root, [&](Expr e) {
        append(text, ' ', static_cast<int>(e->kind), e->type);
        if (e->as<Var>()) append(text, '#', number(e));
        if (const auto* load = e->as<Load>()) append(text, '@', number(load->buffer));
        if (const auto* binary = e->as<Binary>()) append(text, ':', static_cast<int>(binary->op));
        if (const auto* integer = e->as<IntImm>()) append(text, ':', integer->value);
        if (const auto* real = e->as<FloatImm>()) append(text, ':', std::bit_cast<uint64_t>(real->value));
      });
    });
  });
  return text;
}

TEST_CASE("generated programs survive printing and reading", "[script]") {
  const std::unique_ptr<LoadedModule> host = loadText("@T.prim_func\ndef f():\n    pass\n");
  for (int seed = 0; seed < scaled(150); ++seed) {
    Function function;
    const Generator generator(function, static_cast<unsigned>(seed));
    verify(function);
    for (const Dialect dialect : {Dialect::Classic, Dialect::EarlyTirx, Dialect::Tirx}) {
      std::string text;
      printModuleHeader(text, host->outline, dialect);
      printFunction(text, function, host->outline, dialect);
      INFO("seed " << seed << "\n" << text);
      const std::unique_ptr<LoadedModule> read = loadText(text);
      REQUIRE(read->outline.dialect == dialect);
      REQUIRE(shapeOf(read->functions[0]) == shapeOf(function));
      REQUIRE(runTool({}, text).out == text);
    }
  }
}

}  // namespace
}  // namespace tirflat
