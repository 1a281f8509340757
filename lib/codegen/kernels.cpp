// A nest of launches becomes a `__global__` function, and the host code that starts it.

#include <algorithm>

#include "codegen/stmt_printer.h"
#include "tirflat/ir/keys.h"
#include "tirflat/ir/walk.h"

namespace tirflat::codegen {
namespace {

constexpr int64_t kGridLimits[] = {INT32_MAX, 65535, 65535};
constexpr int64_t kBlockLimits[] = {1024, 1024, 64};

/// Schedules give threads the names of all the loops that were fused into them, and nearly every index mentions one.
std::string nameOfThread(const For& loop) {
  constexpr size_t kLongestKept = 12;
  if (loop.var->name.size() <= kLongestKept) return std::string(loop.var->name);
  return concat(loop.thread.tag.front(), loop.thread.tag.back());
}

}  // namespace

StmtPrinter::Launch StmtPrinter::launchOf(const For& outermost) {
  if (!frame_.unit.isCuda()) {
    fail(outermost.loc, "C has no threads for this loop over ", outermost.thread.tag,
         "; emit CUDA, or remove the thread binding");
  }
  if (frame_.onDevice) {
    fail(outermost.loc,
         kernel_ ? "this launch is inside a kernel"
                 : concat("a kernel calls '", frame_.function.name, "', whose own threads work together"),
         "; CUDA launches only from the host");
  }
  Launch launch;
  VarList outer;
  for (const For* loop = &outermost; loop && loop->isThread();
       loop = loop->body.size() == 1 ? loop->body[0]->as<For>() : nullptr) {
    const ThreadAxis& axis = loop->thread;
    if (axis.kind != ThreadKind::Block && axis.kind != ThreadKind::Thread) {
      fail(loop->loc, "CUDA has no thread axis '", axis.tag, "'; use blockIdx or threadIdx");
    }
    if (mentionsAny(loop->end, outer)) {
      fail(loop->loc, "the extent of ", axis.tag, " differs between threads; launch the largest, and guard the body");
    }
    (axis.kind == ThreadKind::Block ? launch.grid : launch.block)[axis.dimension] = loop->end;
    launch.loops.push_back(loop);
    outer.push_back(loop->var);
  }
  return launch;
}

void StmtPrinter::printLaunch(const For& outermost) {
  const Launch launch = launchOf(outermost);
  const auto isEmpty = [&](const For* loop) { return frame_.facts.bounds(loop->end).hi < 1; };
  if (std::any_of(launch.loops.begin(), launch.loops.end(), isEmpty)) return;
  const std::string name = frame_.unit.names.global(concat(symbol_, "_kernel"));

  Kernel kernel;
  Writer body;
  Writer* const host = std::exchange(frame_.out, &body);
  VarSet hostWritten = std::exchange(frame_.written, frame_.pointers.writtenIn(launch.loops.back()->body));
  kernel_ = &kernel;
  frame_.onDevice = true;
  frame_.beginKernel();
  printKernelBody(launch);
  const std::vector<const Var*> captures = frame_.takeCaptures();
  const std::vector<std::string> parameters = kernelParameters(captures, outermost);
  frame_.onDevice = false;
  kernel_ = nullptr;
  frame_.written = std::move(hostWritten);
  frame_.out = host;

  checkLimits(launch, kernel);
  append(kernels_, '\n', declarator(concat("static __global__ void ", launchBounds(launch, kernel), name), parameters),
         " {\n", body.finish(), "}\n");
  std::vector<std::string> arguments;
  for (const Var* var : captures) arguments.push_back(frame_.nameOf(var));
  printLaunchCall(launch, kernel, name, joined(arguments));
}

void StmtPrinter::printKernelBody(const Launch& launch) {
  const Frame::Scope scope(frame_);
  for (const For* loop : launch.loops) {
    frame_.define(loop->var, nameOfThread(*loop));
    frame_.facts.bindLoop(*loop);
  }
  refuseRaces(frame_, launch.loops);
  const Writer::Mark start = out().mark();
  printBody(launch.loops.back()->body);
  for (const For* loop : launch.loops) {
    if (!frame_.isUsed(loop->var)) continue;
    out().insertLine(
        start, concat("const ", frame_.typeOf(loop->var), ' ', frame_.nameOf(loop->var), " = ", loop->thread.tag, ';'));
  }
}

std::vector<std::string> StmtPrinter::kernelParameters(const std::vector<const Var*>& captures, const For& kernel) {
  const Pointers& pointers = frame_.pointers;
  // A pointer is the only way to its memory unless it has a relative here, or the caller may have passed overlapping
  // ones.
  std::unordered_map<const Var*, int> family;
  bool anyUnknown = false;
  int fromCaller = 0;
  for (const Var* var : captures) {
    if (!var->type.isHandle()) continue;
    ++family[pointers.rootOf(var)];
    anyUnknown |= pointers.hasUnknownOrigin(var);
    fromCaller += pointers.isParameter(var);
  }
  const bool mayOverlap = fromCaller > 1 && !hasFlag(frame_.function.attributes, keys::kNoAlias);
  // The compiler takes `__restrict__` to rule out other threads too, and would move accesses across a barrier.
  const bool synchronizes = findExpr(kernel.body, [](Expr e) {
    return asCall(e, Intrinsic::StorageSync) || asCall(e, Intrinsic::CallFunction) || asCall(e, Intrinsic::CallExtern);
  });
  std::vector<std::string> parameters;
  for (const Var* var : captures) {
    const bool isPointer = var->type.isHandle();
    if (isPointer && pointers.rootOf(var)->scope.kind == MemoryKind::Local) {
      fail(kernel.loc, "this kernel uses '", var->name, "', which is local memory of the host; make it global");
    }
    const bool alone = isPointer && !anyUnknown && family[pointers.rootOf(var)] == 1 &&
                       !(mayOverlap && pointers.isParameter(var)) && (!synchronizes || frame_.isConst(var));
    parameters.push_back(concat(frame_.typeOf(var), alone ? " __restrict__ " : " ", frame_.nameOf(var)));
  }
  return parameters;
}

std::string StmtPrinter::launchBounds(const Launch& launch, const Kernel& kernel) {
  Interval threads = Interval::point(1);
  for (const Expr extent : launch.block) {
    if (extent) threads = threads * Interval{1, frame_.facts.bounds(extent).hi};
  }
  const int64_t most = std::min<int64_t>(threads.hi, Target::kMaxThreadsPerBlock);
  return concat("__launch_bounds__(", most, kernel.minBlocks > 0 ? concat(", ", *kernel.minBlocks) : "", ") ");
}

void StmtPrinter::checkLimits(const Launch& launch, const Kernel& kernel) {
  const SourceLoc loc = launch.loops[0]->loc;
  int64_t threads = 1;
  for (const For* loop : launch.loops) {
    const bool isThread = loop->thread.kind == ThreadKind::Thread;
    const int64_t limit = (isThread ? kBlockLimits : kGridLimits)[loop->thread.dimension];
    const int64_t least = std::max<int64_t>(frame_.facts.bounds(loop->end).lo, 1);
    if (least > limit) {
      fail(loop->loc, loop->thread.tag, " has extent ", least, ", and CUDA allows ", limit,
           "; split the loop, and bind only a part of it");
    }
    if (isThread) threads *= least;
    if (threads > Target::kMaxThreadsPerBlock) {
      fail(loop->loc, "this launch brings a block to ", threads, " threads, and CUDA allows ",
           Target::kMaxThreadsPerBlock, "; bind more of the work to blockIdx");
    }
  }
  const Target target = frame_.unit.target;
  const int64_t dynamic =
      kernel.dynamicSharedBytes ? std::max<int64_t>(frame_.facts.bounds(kernel.dynamicSharedBytes).lo, 0) : 0;
  const int64_t shared = kernel.staticSharedBytes + dynamic;
  if (shared > target.maxSharedBytes()) {
    fail(loc, "this kernel needs ", shared, " bytes of shared memory, and ", target, " has ", target.maxSharedBytes(),
         " for a block; use smaller tiles or another --arch");
  }
  if (kernel.staticSharedBytes > Target::kMaxStaticSharedBytes) {
    fail(loc, "this kernel needs ", kernel.staticSharedBytes, " bytes of static shared memory, and CUDA allows ",
         Target::kMaxStaticSharedBytes, "; use the scope \"shared.dyn\"");
  }
}

/// CUDA checks the sizes that it is given, but a wide one would be cut to 32 bits first.
Code StmtPrinter::launchSize(Expr size) {
  Code code = settled(size, "extent");
  if (size->type.bits > 32 && frame_.facts.bounds(size).hi > INT32_MAX) {
    frame_.unit.prelude.include(Header::StdInt);
    failIf(infix(code, ">", {"INT32_MAX"}).text, "cudaErrorInvalidConfiguration");
  }
  return code;
}

std::string StmtPrinter::dimensions(const Expr (&extents)[3]) {
  std::vector<std::string> sizes;
  for (const Expr extent : extents) sizes.push_back(extent ? launchSize(extent).text : "1");
  while (sizes.size() > 1 && sizes.back() == "1") sizes.pop_back();
  return sizes.size() == 1 ? sizes[0] : callTo("dim3", joined(sizes)).text;
}

void StmtPrinter::printLaunchCall(const Launch& launch, const Kernel& kernel, const std::string& name,
                                  const std::string& arguments) {
  const Frame::Scope scope(frame_);
  Builder& build = frame_.build;
  Expr hasWork = nullptr;
  for (const For* loop : launch.loops) {
    if (frame_.facts.bounds(loop->end).lo < 1) {
      hasWork = build.both(hasWork, build.fold(BinaryOp::Greater, loop->end, int64_t{0}));
    }
  }
  if (hasWork) out().open("if (", expr_.index(hasWork), ')');
  for (const Assert* precondition : kernel.preconditions) printAssert(*precondition);
  const std::string grid = dimensions(launch.grid);
  const std::string block = dimensions(launch.block);
  Code shared{"0"};
  if (kernel.dynamicSharedBytes) {
    shared = launchSize(kernel.dynamicSharedBytes);
    if (frame_.facts.bounds(kernel.dynamicSharedBytes).hi > Target::kMaxStaticSharedBytes - kernel.staticSharedBytes) {
      checkStatus(callTo(frame_.unit.prelude.helper("allow_shared"), name, shared));
    }
  }
  checkStatus(callTo(frame_.unit.prelude.helper("launch"), name, grid, block, shared,
                     concat(frame_.useStream(), arguments.empty() ? "" : ", ", arguments)));
  if (hasWork) out().close();
}

}  // namespace tirflat::codegen
