// Kernels and their launches. Blocks run one after another, and a block's threads in lockstep.

#include <algorithm>

#include "interp/compiler.h"
#include "tirflat/ir/walk.h"

namespace tirflat::interp {
namespace {

constexpr uint8_t kAnyJump = 0xff;

bool isHardwareLaunch(const For& loop) {
  return loop.thread.kind == ThreadKind::Block || loop.thread.kind == ThreadKind::Thread;
}

}  // namespace

void Compiler::kernel(const For& node) {
  const Stmt outermost = &node;
  std::unordered_map<const Var*, const Let*> lets;
  std::vector<const For*> launches;
  walkStmts(only(outermost), [&](Stmt s) {
    if (const auto* let = s->as<Let>()) lets.emplace(let->var, let);
    if (const auto* loop = s->as<For>(); loop && isHardwareLaunch(*loop)) launches.push_back(loop);
  });

  // A tag has the largest extent that it is launched with. The threads' come first, then the blocks'.
  std::array<Reg, 2 * kThreadAxes> extents;
  extents.fill(constant(1));
  Kernel state{.frame = frame_, .allocatesLocally = true, .firstMemory = memoryCount_};
  for (const For* loop : launches) {
    for (Expr bound : {loop->begin, loop->end, loop->step}) hoistLets(bound, lets, *loop);
    const bool isThread = loop->thread.kind == ThreadKind::Thread;
    Reg& extent = extents[loop->thread.dimension + (isThread ? 0 : kThreadAxes)];
    extent = address(BinaryOp::Max, extent, extentOf(*loop), loop->loc);
    if (isThread) state.allocatesLocally = false;
  }
  for (Reg& coordinate : state.blockIndex) coordinate = fresh(0);

  const Override inKernel(kernel_, &state);
  const Override statements(statementCount_, 1);
  mostColumns_ = 0;
  const Code code = capture([&] { launch(node); });
  emit(
      [=, block = state.blockIndex, steps = statementCount_, columns = mostColumns_, at = where(node.loc)](Machine& m) {
        const Mask host(m);
        m.beginKernel({*extents[0].slot, *extents[1].slot, *extents[2].slot}, columns, at);
        for (Word& z = *block[2].slot = 0; z < *extents[5].slot; ++z) {
          for (Word& y = *block[1].slot = 0; y < *extents[4].slot; ++y) {
            for (Word& x = *block[0].slot = 0; x < *extents[3].slot; ++x) {
              m.beginBlock();
              m.countSteps(steps * m.threads(), at);
              m.runCatching(code, kAnyJump);
              m.endBlock();
            }
          }
        }
        m.endKernel();
      });
}

/// Evaluates, ahead of the kernel, the lets in it that the extent of a launch needs.
void Compiler::hoistLets(Expr e, const std::unordered_map<const Var*, const Let*>& lets, const For& launch) {
  std::vector<const Let*> pending;
  const auto findMissing = [&](Expr user) {
    return findExpr(user, [&](Expr part) {
      const auto* read = part->as<Load>();
      const Var* var = read ? read->buffer->data : part->as<Var>();
      if (!var || (read ? frame_->views.get(read->buffer) != nullptr : !frame_->vars.get(var).empty())) return false;
      if (read || !lets.contains(var)) {
        refuse(launch.loc, "the extent of ", launch.thread.tag, " depends on '", var->name,
               "', which has no value until the kernel runs");
      }
      return true;
    });
  };
  while (e) {
    if (const Expr missing = findMissing(pending.empty() ? e : pending.back()->value)) {
      pending.push_back(lets.at(missing->as<Var>()));
    } else if (pending.empty()) {
      return;
    } else {
      let(*pending.back());
      pending.pop_back();
    }
  }
}

Reg Compiler::extentOf(const For& node) {
  const Reg begin = scalar(node.begin);
  const Reg length = address(BinaryOp::Sub, scalar(node.end), begin, node.loc);
  if (!node.step) return length;
  const Reg whole =
      address(BinaryOp::FloorDiv, address(BinaryOp::Sub, length, constant(1), node.loc), stepOf(node), node.loc);
  return address(BinaryOp::Add, whole, constant(1), node.loc);
}

void Compiler::launch(const For& node) {
  if (kernel_->frame != frame_) refuse(node.loc, "a function that is called from a kernel cannot launch threads");
  if (node.thread.kind == ThreadKind::Virtual) return virtualThreads(node);
  const bool isThread = node.thread.kind == ThreadKind::Thread;
  const Override local(kernel_->allocatesLocally, kernel_->allocatesLocally || isThread);
  threadBody(node, isThread ? coordinate(node.thread.dimension) : kernel_->blockIndex[node.thread.dimension]);
}

Reg Compiler::coordinate(int axis) {
  return mapAlong(1 << axis, [axis](Machine& m, Lane lane) { return Word{m.coordinate(lane, axis)}; });
}

void Compiler::threadBody(const For& node, Reg number) {
  const Reg isLaunched = compare(BinaryOp::Less, number, extentOf(node), kInt64);
  if (node.step) number = address(BinaryOp::Mul, number, scalar(node.step), node.loc);
  const Reg position = address(BinaryOp::Add, scalar(node.begin), number, node.loc);
  define(node.var, {position});
  frame_->data.bindPosition(node.var);
  const Override enclosing(loops_, arena_.make(Enclosing{node.var->name, position, loops_}));
  branch(isLaunched, capture([&] { body(node.body); }), {});
}

void Compiler::virtualThreads(const For& node) {
  std::vector<const For*>& open = kernel_->virtualThreads;
  // "vthread.x" names one axis however often it is launched, but each plain "vthread" is a new one.
  const auto same = std::find_if(open.begin(), open.end(), [&](const For* outer) {
    return outer->thread == node.thread && node.thread.tag.find('.') != std::string_view::npos;
  });
  const int axis = kThreadAxes + static_cast<int>(same - open.begin());
  if (same != open.end()) return threadBody(node, coordinate(axis));
  if (axis == kMaxAxes) refuse(node.loc, "more than ", kMaxAxes - kThreadAxes, " nested virtual threads cannot be run");

  const Reg extent = extentOf(node);
  const uint32_t live = liveColumns_;
  const int64_t statementsBefore = statementCount_;
  open.push_back(&node);
  const Code code = capture([&] { threadBody(node, coordinate(axis)); });
  open.pop_back();
  emit([=, steps = statementCount_ - statementsBefore, at = where(node.loc)](Machine& m) {
    Word most = 1;
    for (Lane lane : m.active()) most = std::max(most, m.column(extent)[lane]);
    const Mask widened(m);
    m.openVirtualThreads(most, live, at);
    m.countSteps(steps * static_cast<int64_t>(m.active().size()), at);
    m.runCatching(code, kAnyJump);
    m.closeVirtualThreads();
  });
}

/// The runs of a block that reduces across threads, which wait until the loops directly around it have named them all.
struct Compiler::Turns {
  struct Turn {
    /// The values of the reduce axes, then the thread's place along the axes that reduce, then the iteration.
    std::vector<Word> order;
    Lane lane;
    std::vector<Word> state;
  };
  const Enclosing* outside;
  Code code = {};
  /// The registers that the loops and the block's axes set.
  std::span<const Reg> state = {};
  std::vector<Turn>* queue = nullptr;
};

/// Such a block means what the serial loops over its reduce axes do, which shows in how it settles ties.
void Compiler::inAxisOrder(FunctionRef<void()> compile) {
  Turns* const turns = arena_.make(Turns{loops_});
  const Override open(kernel_->turns, turns);
  emit([turns, loops = capture(compile)](Machine& m) {
    std::vector<Turns::Turn> queue;
    turns->queue = &queue;
    m.run(loops);
    std::stable_sort(queue.begin(), queue.end(), [](const auto& a, const auto& b) { return a.order < b.order; });
    const Mask mask(m);
    for (auto turn = queue.begin(); turn != queue.end();) {
      m.active().clear();
      for (const auto first = turn; turn != queue.end() && turn->order == first->order; ++turn) {
        m.active().push_back(turn->lane);
        for (size_t i = 0; i < turns->state.size(); ++i) m.column(turns->state[i])[turn->lane] = turn->state[i];
      }
      m.run(turns->code);
      m.races.synchronizeBlock();
    }
  });
}

/// The threads along `axes` take turns, and all see what each leaves in its local memory.
void Compiler::takeTurns(Turns& turns, Axes axes, const Value& positions, Value state, FunctionRef<void()> compile) {
  const Override serial(kernel_->serialAxes, kernel_->serialAxes | axes);
  for (const Enclosing* loop = loops_; loop != turns.outside; loop = loop->outer) state.push_back(loop->value);
  turns.state = keep<Reg>(state);
  turns.code = capture(compile);
  emit([&turns, axes, positions = keep<Reg>(positions)](Machine& m) {
    const Word iteration = std::ssize(*turns.queue);
    for (Lane lane : m.active()) {
      Turns::Turn& turn = turns.queue->emplace_back(Turns::Turn{{}, lane, {}});
      for (const Reg& position : positions) turn.order.push_back(m.column(position)[lane]);
      turn.order.insert(turn.order.end(), {Word{lane - m.withoutAxes(lane, axes)}, iteration});
      for (const Reg& reg : turns.state) turn.state.push_back(m.column(reg)[lane]);
    }
  });
}

}  // namespace tirflat::interp
