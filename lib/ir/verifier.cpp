#include "tirflat/ir/verifier.h"

#include "tirflat/ir/builder.h"
#include "tirflat/ir/walk.h"
#include "tirflat/support/limits.h"

namespace tirflat {
namespace {

/// Which variables, or which buffers, are in scope.
template <class Node>
class Definitions {
 public:
  explicit Definitions(size_t count) : states_(count) {}

  bool inScope(const Node* node) const { return node->id < states_.size() && states_[node->id] == State::InScope; }

  void use(const Node* node, SourceLoc loc) const {
    if (inScope(node)) return;
    const bool ended = node->id < states_.size() && states_[node->id] == State::Ended;
    fail(loc, kNoun, " '", node->name, ended ? "' is used after its scope has ended" : "' is used but not defined");
  }

  void define(const Node* node, SourceLoc loc, bool mayRepeat = false) {
    if (node->id >= states_.size()) internalError(concat("'", node->name, "' belongs to another function"));
    if (states_[node->id] != State::Unseen && !mayRepeat) fail(loc, kNoun, " '", node->name, "' is defined twice");
    if (!inScope(node)) open_.push_back(node->id);
    states_[node->id] = State::InScope;
  }

  size_t mark() const { return open_.size(); }
  void endSince(size_t mark) {
    for (; open_.size() > mark; open_.pop_back()) states_[open_.back()] = State::Ended;
  }

 private:
  enum class State : uint8_t { Unseen, InScope, Ended };
  static constexpr std::string_view kNoun = std::is_same_v<Node, Var> ? "variable" : "buffer";

  std::vector<State> states_;
  SmallVector<uint32_t, 64> open_;
};

class Verifier {
 public:
  explicit Verifier(const Function& function) : vars_(function.varCount), buffers_(function.bufferCount) {}

  void check(const Function& function) {
    loc_ = function.loc;
    for (const Param& param : function.params) vars_.define(param.var, loc_);
    for (const Var* symbol : function.symbols) vars_.define(symbol, loc_);
    // All before any geometry, which may read a later parameter.
    for (const Param& param : function.params) {
      if (!param.buffer) continue;
      vars_.define(param.buffer->data, loc_, true);
      buffers_.define(param.buffer, loc_);
    }
    for (const Param& param : function.params) {
      if (param.buffer) checkGeometry(param.buffer);
    }
    check(function.body);
  }

 private:
  template <class F>
  void scoped(const F& inner) {
    const size_t vars = vars_.mark();
    const size_t buffers = buffers_.mark();
    inner();
    vars_.endSince(vars);
    buffers_.endSince(buffers);
  }

  void check(Body body) {
    if (body.empty()) return;
    if (++depth_ > kMaxLoweredDepth) fail(loc_, "statements are nested more than ", kMaxLoweredDepth, " levels deep");
    scoped([&] {
      for (const Stmt s : body) check(s);
    });
    --depth_;
  }

  void check(Expr e, SourceLoc around) {
    if (const auto* var = e->as<Var>()) return vars_.use(var, around);
    if (e->kind == ExprKind::IntImm) return;
    const SourceLoc loc = e->loc.known() ? e->loc : around;
    if (const auto* binary = e->as<Binary>()) {  // most nodes, so spared the callback
      check(binary->left, loc);
      return check(binary->right, loc);
    }
    if (const auto* let = e->as<LetIn>()) {
      check(let->value, loc);
      return scoped([&] {
        vars_.define(let->var, loc, true);
        check(let->body, loc);
      });
    }
    if (const auto* load = e->as<Load>()) buffers_.use(load->buffer, loc);
    forEachOperand(e, [&](Expr operand) { check(operand, loc); });
  }

  void check(Expr e) {
    if (e) check(e, loc_);
  }

  void checkCondition(Expr e) {
    check(e);
    if (e && e->type != kBool && !(e->type.isInteger() && e->type.isScalar())) {
      fail(loc_, "a condition must be a bool, but this one is ", e->type);
    }
  }

  void checkInteger(Expr e, std::string_view what) {
    check(e);
    if (e && (!e->type.isInteger() || !e->type.isScalar())) fail(loc_, what, " must be an integer, but is ", e->type);
  }

  void checkGeometry(const Buffer* buffer) {
    forEachExpr(*buffer, [&](Expr e) { check(e); });
  }

  void defineWithData(const Buffer* buffer) {
    checkGeometry(buffer);
    vars_.define(buffer->data, loc_);
    buffers_.define(buffer, loc_);
  }

  void check(const Region& region) {
    buffers_.use(region.buffer, loc_);
    if (region.ranges.size() != region.buffer->rank()) {
      fail(loc_, "buffer '", region.buffer->name, "' has rank ", region.buffer->rank(), ", but this region has rank ",
           region.ranges.size());
    }
    for (const Range& range : region.ranges) {
      checkInteger(range.begin, "the start of a range");
      checkInteger(range.end, "the end of a range");
    }
  }

  void check(const Store& store) {
    buffers_.use(store.buffer, loc_);
    forEachExpr(&store, [&](Expr e) { check(e); });
    const DType type = accessType(*store.buffer, store.indices, loc_);
    if (store.value->type != type) {
      fail(loc_, "this access of '", store.buffer->name, "' holds ", type, ", but the value is ", store.value->type);
    }
    if (store.predicate && !store.predicate->type.isBool()) {
      fail(loc_, "a predicate must be a bool, but is ", store.predicate->type);
    }
  }

  void check(const For& loop) {
    for (const Expr bound : {loop.begin, loop.end, loop.step}) {
      checkInteger(bound, "a bound of a loop");
      if (bound && bound->type != loop.var->type) {
        fail(loc_, "'", loop.var->name, "' is ", loop.var->type, ", but a bound of its loop is ", bound->type);
      }
    }
    if (loop.step && literalValue(loop.step).value_or(1) <= 0) fail(loc_, "the step of a loop must be positive");
    scoped([&] {
      vars_.define(loop.var, loc_);
      checkLoopBody(loop.body);
    });
  }

  void checkLoopBody(Body body) {
    ++loops_;
    check(body);
    --loops_;
  }

  void check(const Block& block) {
    checkCondition(block.predicate);
    for (const BlockAxis& axis : block.axes) {
      for (const Expr e : {axis.begin, axis.end, axis.value}) checkInteger(e, "the domain and value of a block axis");
      vars_.define(axis.var, loc_);
    }
    for (const Buffer* buffer : block.buffers) defineWithData(buffer);
    for (const Stmt match : block.matches) check(match);
    loc_ = block.loc;
    for (const Region& region : block.reads) check(region);
    for (const Region& region : block.writes) check(region);
    check(block.init);
    check(block.body);
  }

  void check(Stmt s) {
    if (s->loc.known()) loc_ = s->loc;
    switch (s->kind) {
      case StmtKind::Let: {
        const auto& let = s->cast<Let>();
        check(let.value);
        if (let.var->type != let.value->type) {
          fail(loc_, "'", let.var->name, "' is ", let.var->type, ", but its value is ", let.value->type);
        }
        return vars_.define(let.var, loc_);
      }
      case StmtKind::Allocate:
        checkCondition(s->cast<Allocate>().condition);
        return defineWithData(s->cast<Allocate>().buffer);
      case StmtKind::Declare: {
        const Buffer* buffer = s->cast<Declare>().buffer;
        checkGeometry(buffer);
        vars_.use(buffer->data, loc_);
        return buffers_.define(buffer, loc_);
      }
      case StmtKind::Realize: {
        const auto& realize = s->cast<Realize>();
        checkCondition(realize.condition);
        if (realize.allocates) defineWithData(realize.region.buffer);
        return check(realize.region);
      }
      case StmtKind::Bind: {
        const auto& bind = s->cast<Bind>();
        check(bind.source);
        for (const Var* var : bind.defines) vars_.define(var, loc_);
        return defineWithData(bind.view);
      }
      case StmtKind::Store: return check(s->cast<Store>());
      case StmtKind::Evaluate: return check(s->cast<Evaluate>().value);
      case StmtKind::Assert: return checkCondition(s->cast<Assert>().condition);
      case StmtKind::Prefetch: return check(s->cast<Prefetch>().region);
      case StmtKind::If:
        checkCondition(s->cast<If>().condition);
        check(s->cast<If>().thenBody);
        return check(s->cast<If>().elseBody);
      case StmtKind::For: return check(s->cast<For>());
      case StmtKind::While: checkCondition(s->cast<While>().condition); return checkLoopBody(s->cast<While>().body);
      case StmtKind::Attr: check(s->cast<Attr>().value); return check(s->cast<Attr>().body);
      case StmtKind::Block: return scoped([&] { check(s->cast<Block>()); });
      case StmtKind::Jump:
        if (s->cast<Jump>().jumpKind != JumpKind::Return && loops_ == 0) {
          fail(loc_, "'break' and 'continue' must be inside a loop");
        }
        return check(s->cast<Jump>().value);
    }
  }

  /// Passes add levels to what the reader admits.
  static constexpr int kMaxLoweredDepth = 4 * kMaxStatementDepth;

  Definitions<Var> vars_;
  Definitions<Buffer> buffers_;
  SourceLoc loc_;
  int depth_ = 0;
  int loops_ = 0;
};

}  // namespace

void verify(const Function& function) { Verifier(function).check(function); }

}  // namespace tirflat
