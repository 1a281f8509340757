// Kernels and their launches. Blocks run as if one after another, and a block's threads in lockstep,
// unless the kernel orders itself.

#include <algorithm>

#include "interp/cluster.h"
#include "interp/compiler.h"
#include "interp/profiler.h"
#include "tirflat/ir/hopper.h"
#include "tirflat/ir/walk.h"

namespace tirflat::interp {
namespace {

constexpr uint8_t kAnyJump = 0xff;

bool sharesWork(const Call& call) { return call.op == Intrinsic::AtomicAdd || call.op == Intrinsic::CallFunction; }

}  // namespace

void Compiler::kernel(const For& node) {
  const Stmt outermost = &node;
  std::unordered_map<const Var*, const Let*> lets;
  std::vector<const For*> launches;
  walkStmts(only(outermost), [&](Stmt s) {
    if (const auto* let = s->as<Let>()) lets.emplace(let->var, let);
    if (const auto* loop = s->as<For>(); loop && isLaunch(*loop)) launches.push_back(loop);
  });

  // A tag has the largest extent that it is launched with. The threads' come first, then the blocks'.
  std::array<Reg, 2 * kThreadAxes> extents;
  extents.fill(constant(1));
  Kernel state{.frame = frame_, .allocatesLocally = true, .firstMemory = memoryCount_};
  state.runsFreely = tirflat::runsFreely(node.body);
  const int clusterSize = state.runsFreely ? clusterSizeOf(node.body) : 1;
  for (const For* loop : launches) {
    for (Expr bound : {loop->begin, loop->end, loop->step}) hoistLets(bound, lets, *loop);
    const bool isThread = loop->thread.kind == ThreadKind::Thread;
    Reg& extent = extents[loop->thread.dimension + (isThread ? 0 : kThreadAxes)];
    extent = address(BinaryOp::Max, extent, extentOf(*loop), loop->loc);
    if (isThread) state.allocatesLocally = false;
  }
  for (Reg& coordinate : state.blockIndex) coordinate = fresh(0, false);

  const Override inKernel(kernel_, &state);
  const Override statements(statementCount_, 1);
  mostColumns_ = 0;
  Profiler::Kernel* const profiled = mode().profiler ? &mode().profiler->enter(frame_->function, node) : nullptr;
  const RegionStart start{uses_.size(), memoryCount_};
  const Code code = capture([&] { launch(node); });
  Region grid = region(node, Region::Kind::Grid, start);
  // Blocks that depend on each other in any other way race.
  grid.isIndependent = !findExpr(node.body, [](Expr e) { return e->as<Call>() && sharesWork(e->cast<Call>()); });
  emit([=, block = state.blockIndex, steps = statementCount_, columns = mostColumns_, at = where(node.loc),
        isFree = state.runsFreely, lastMemory = memoryCount_](Machine& m) {
    const Mask host(m);
    m.beginKernel({m[extents[0]], m[extents[1]], m[extents[2]]}, columns, at);
    int64_t blocks = 1;
    for (Reg extent : std::span(extents).last(kThreadAxes)) {
      if (__builtin_mul_overflow(blocks, m[extent], &blocks)) blocks = INT64_MAX;  // the limit on steps comes first
    }
    if (const Word across = m[extents[kThreadAxes]]; across % clusterSize != 0) {
      m.fault(at, 0, "the ", across, " blocks along x are no multiple of the ", clusterSize, " in a cluster");
    }
    const auto runCluster = [&](Machine& core, int64_t cluster) {
      const auto runBlock = [&](int rank) {
        int64_t number = cluster * clusterSize + rank;
        for (int axis = 0; axis < kThreadAxes; ++axis) {
          core[block[axis]] = number % core[extents[kThreadAxes + axis]];
          number /= core[extents[kThreadAxes + axis]];
        }
        core.countSteps(steps, core.active().size(), at);
        core.runCatching(code, kAnyJump);
      };
      core.beginBlock();
      isFree ? Cluster(core, clusterSize, start.memories, lastMemory).run(runBlock) : runBlock(0);
      core.endBlock();
    };
    if (profiled) {
      m.mode.profiler->launch(m, *profiled, blocks / clusterSize, clusterSize, {start.memories, lastMemory},
                              runCluster);
    } else {
      m.iterate(grid, blocks / clusterSize, runCluster);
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

void Compiler::threadBody(const For& node, Reg which) {
  const Reg isLaunched = compare(BinaryOp::Less, which, extentOf(node), kInt64);
  if (node.step) which = address(BinaryOp::Mul, which, scalar(node.step), node.loc);
  const Reg position = address(BinaryOp::Add, scalar(node.begin), which, node.loc);
  define(node.var, {position});
  frame_->data.bindPosition(node.var);
  const Override enclosing(loops_, arena_.make(Enclosing{node.var->name, position, loops_}));
  branch(isLaunched, capture([&] { body(node.body); }), {});
}

void Compiler::virtualThreads(const For& node) {
  if (runsFreely()) refuse(node.loc, "a kernel that orders itself cannot have virtual threads");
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
    m.countSteps(steps, m.active().size(), at);
    m.runCatching(code, kAnyJump);
    m.closeVirtualThreads();
  });
}

/// The runs of a block that reduces across threads, which wait until the loops directly around it have named them all.
struct Compiler::Turns {
  const Enclosing* outside;
  Code code = {};
  /// The registers that the loops and the block's axes set.
  std::span<const Reg> state = {};
};

/// Such a block means what the serial loops over its reduce axes do, which shows in how it settles ties.
void Compiler::inAxisOrder(FunctionRef<void()> compile) {
  Turns* const turns = arena_.make(Turns{loops_});
  const Override open(kernel_->turns, turns);
  emit([turns, loops = capture(compile)](Machine& m) {
    std::vector<Turn> queue;
    const Override waiting(m.turns, &queue);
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
    const Word iteration = std::ssize(*m.turns);
    for (Lane lane : m.active()) {
      Turn& turn = m.turns->emplace_back(Turn{{}, lane, {}});
      for (const Reg& position : positions) turn.order.push_back(m.column(position)[lane]);
      turn.order.insert(turn.order.end(), {Word{lane - m.withoutAxes(lane, axes)}, iteration});
      for (const Reg& reg : turns.state) turn.state.push_back(m.column(reg)[lane]);
    }
  });
}

}  // namespace tirflat::interp
