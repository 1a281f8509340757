// Statements. Where the lanes can diverge, a `Mask` holds those that take each branch.

#include <algorithm>

#include "interp/compiler.h"
#include "tirflat/ir/keys.h"
#include "tirflat/ir/walk.h"

namespace tirflat::interp {
namespace {

/// A kernel in the tile form has no threads yet, and runs faster as loops, whose iterations can be lanes.
bool isTileKernel(const For& launch) {
  const Attr* tiles = launch.body.size() == 1 ? launch.body[0]->as<Attr>() : nullptr;
  const auto needsBlock = [](Stmt s) {
    return (s->as<For>() && s->cast<For>().isThread()) || s->as<Jump>() || ownEffect(s) == Effect::ChangesState;
  };
  return tiles && tiles->key == keys::kThreads && !findStmt(tiles->body, needsBlock);
}

For asParallelLoop(For launch) {
  launch.loopKind = LoopKind::Parallel;
  launch.thread = {};
  return launch;
}

}  // namespace
namespace {

/// A reduction across threads is lowered to blocks with no init that keep its axes: one in which each thread sums its
/// own share, and one that holds the all-reduce.
bool isLoweredReduction(const Block& block) {
  if (!block.init.empty()) return false;
  const auto storesBeyondThread = [](Stmt s) {
    return s->as<Store>() && s->as<Store>()->buffer->scope().kind != MemoryKind::Local;
  };
  return !findStmt(block.body, storesBeyondThread) ||
         findExpr(block.body, [](Expr e) { return asCall(e, Intrinsic::ThreadAllReduce) != nullptr; });
}

/// Whether `s` is a reduction block, or loops around nothing else.
bool isReductionNest(Stmt s) {
  if (const auto* loop = s->as<For>()) {
    return loop->thread.kind != ThreadKind::Virtual && loop->body.size() == 1 && isReductionNest(loop->body[0]) &&
           !findStmt<Jump>(loop->body);
  }
  const auto* block = s->as<Block>();
  const auto reduces = [](const BlockAxis& axis) { return axis.kind == AxisKind::Reduce; };
  return block && std::any_of(block->axes.begin(), block->axes.end(), reduces) && !isLoweredReduction(*block);
}

}  // namespace

void Compiler::body(Body stmts) {
  const Override columns(liveColumns_, liveColumns_);
  const size_t outerMemories = openMemories_.size();
  for (Stmt s : stmts) {
    const uint32_t before = liveColumns_;
    stmt(s);
    if (!isDefinition(s)) liveColumns_ = before;
  }
  releaseMemories(outerMemories);
}

void Compiler::releaseMemories(size_t first) {
  for (; openMemories_.size() > first; openMemories_.pop_back()) {
    if (runsFreely() && !openMemories_.back()->isPrivate()) continue;  // other warps may still use it
    emit([id = openMemories_.back()->id](Machine& m) { m.release(m.memory(id).storage); });
  }
}

void Compiler::stmt(Stmt s) {
  if (kernel_ && !kernel_->turns && isReductionNest(s)) return inAxisOrder([&] { stmt(s); });
  ++statementCount_;
  loc_ = s->loc;
  switch (s->kind) {
    case StmtKind::Let: return let(s->cast<Let>());
    case StmtKind::Allocate: {
      const auto& node = s->cast<Allocate>();
      Memory& memory = allocate(*node.buffer, node.condition);
      if (!node.contents.empty()) initialize(node, memory);
      return;
    }
    case StmtKind::Declare: {
      const Buffer& buffer = *s->cast<Declare>().buffer;
      declare(buffer, scalar(buffer.data));
      return;
    }
    case StmtKind::Realize: return realize(s->cast<Realize>());
    case StmtKind::Bind: return bind(s->cast<Bind>());
    case StmtKind::Store: {
      const auto& node = s->cast<Store>();
      const Value stored = asCall(node.value, Intrinsic::Undef) ? Value() : value(node.value);
      return store(node.buffer, node.indices, stored, node.predicate, node.loc);
    }
    case StmtKind::Evaluate:
      if (const Expr e = s->cast<Evaluate>().value; !e->as<StringImm>()) value(e);
      return;
    case StmtKind::Assert: return assertion(s->cast<Assert>());
    case StmtKind::Prefetch: return;
    case StmtKind::If: {
      const auto& node = s->cast<If>();
      const Reg condition = scalar(node.condition);
      const Code thenCode = capture([&] { body(node.thenBody); });
      return branch(condition, thenCode, capture([&] { body(node.elseBody); }));
    }
    case StmtKind::For: {
      const auto& node = s->cast<For>();
      if (!node.isThread() || node.thread.kind == ThreadKind::Other) return serialLoop(node);
      if (!kernel_ && isTileKernel(node)) return serialLoop(*arena_.make(asParallelLoop(node)));
      return kernel_ ? launch(node) : kernel(node);
    }
    case StmtKind::While: return whileLoop(s->cast<While>());
    case StmtKind::Attr: {
      const auto& node = s->cast<Attr>();
      const Override combiner(reducer_, node.key == AllReduce::kAttribute && node.node ? node.node->reducer : reducer_);
      return body(node.body);
    }
    case StmtKind::Block: return block(s->cast<Block>());
    case StmtKind::Jump: return jump(s->cast<Jump>());
  }
}

void Compiler::let(const Let& node) {
  if (node.value->as<StringImm>()) return;
  const Call* map = asCall(node.value, Intrinsic::TensorMap);
  Value bound = map ? Value{defineTensorMap(node.var, *map)} : value(node.value);
  frame_->data.bindValue(node.var, node.value);
  if (node.var->type.isHandle()) {
    if (const Var* base = baseOf(node.value))
      frame_->origins[node.var] = static_cast<Memory*>(frame_->origins.get(base));
    if (node.var->scope.isTagged()) bound[0] = placeInTaggedMemory(*node.var, bound[0]);
  }
  define(node.var, bound);
}

void Compiler::assertion(const Assert& node) {
  require(claim(node.condition), node.loc, [&node](Machine&, Lane) {
    const std::string text = node.text();
    return text.empty() ? "the assertion fails" : concat("the assertion fails: \"", text, "\"");
  });
}

void Compiler::block(const Block& node) {
  if (!node.predicate) return blockContents(node);
  const Reg predicate = scalar(node.predicate);
  branch(predicate, capture([&] { blockContents(node); }), {});
}

void Compiler::blockContents(const Block& node) {
  Axes reducedAxes = 0;
  Value positions, state;
  std::optional<Reg> atStart;
  for (const BlockAxis& axis : node.axes) {
    if (!axis.value) refuse(node.loc, "the axis '", axis.var->name, "' of the block is bound to no value");
    const Reg position = scalar(axis.value);
    define(axis.var, {position});
    state.push_back(position);
    frame_->data.bindValue(axis.var, axis.value);
    if (axis.kind != AxisKind::Reduce) continue;
    positions.push_back(position);
    reducedAxes |= position.axes & ~kAnyLane;
    if (node.init.empty()) continue;
    const Reg first = compare(BinaryOp::Equal, position, scalar(axis.begin), kInt64);
    atStart = atStart ? apply(BinaryOp::And, *atStart, first, kBool, node.loc) : first;
  }
  const auto compute = [&] {
    const size_t outerMemories = openMemories_.size();
    for (const Buffer* buffer : node.buffers) allocate(*buffer, nullptr).provisional = true;
    for (Stmt match : node.matches) stmt(match);
    if (!node.init.empty()) branch(atStart.value_or(constant(1)), capture([&] { body(node.init); }), {});
    body(node.body);
    releaseMemories(outerMemories);
  };
  Turns* const turns = kernel_ ? kernel_->turns : nullptr;
  if (!turns) return compute();
  const Override inner(kernel_->turns, nullptr);
  if (atStart) state.push_back(*atStart);
  reducedAxes != 0 ? takeTurns(*turns, reducedAxes, positions, state, compute) : compute();
}

void Compiler::jump(const Jump& node) {
  ++jumpCount_;
  if (node.value) {
    const Value returned = value(node.value);
    const Value& result = frame_->result;
    for (size_t i = 0; i < result.size() && result.size() == returned.size(); ++i) {
      assign(result[i], cast(returned[i], node.value->type, frame_->function.returnType, node.loc));
    }
  }
  emit([kind = node.jumpKind](Machine& m) { m.jump(kind); });
}

}  // namespace tirflat::interp
