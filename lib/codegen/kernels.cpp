// A nest of launches becomes a `__global__` function, and the host code that starts it.

#include <algorithm>

#include "codegen/stmt_printer.h"
#include "tirflat/analysis/dependences.h"
#include "tirflat/ir/hopper.h"
#include "tirflat/ir/walk.h"
#include "tirflat/support/override.h"

namespace tirflat::codegen {
namespace {

/// Schedules give threads the names of all the loops that were fused into them, and nearly every index mentions one.
std::string nameOfThread(const Launch& launch) {
  constexpr size_t kLongestKept = 12;
  if (launch.var->name.size() <= kLongestKept) return std::string(launch.var->name);
  return concat(launch.axis.tag.front(), launch.axis.tag.back());
}

/// A function that the kernel calls may hold a barrier too.
bool maySynchronize(Stmt s) {
  const auto mayWait = [](Expr e) {
    const auto* call = e->as<Call>();
    return call && (call->op == Intrinsic::StorageSync || infoOf(call->op).family == Family::External);
  };
  return ownEffect(s) == Effect::ChangesState && findOwnExpr(s, mayWait);
}

}  // namespace

void StmtPrinter::printLaunch(const For& outermost) {
  if (!frame_.unit.isCuda()) {
    fail(outermost.loc, "C has no threads for this loop over ", outermost.thread.tag,
         "; emit CUDA, or remove the thread binding");
  }
  if (frame_.onDevice) {
    fail(outermost.loc, "a kernel calls '", frame_.function.name,
         "', whose own threads work together; CUDA launches only from the host");
  }
  const Kernel kernel = Kernel::of(outermost);
  Interval threads = Interval::point(1);
  for (const Launch& launch : kernel.launches) {
    const int64_t most = frame_.analyzer.bounds(launch.extent).hi;
    if (most < 1) return;
    if (launch.axis.kind == ThreadKind::Thread) threads = threads * Interval{1, most};
  }
  while (frame_.accesses.statements[lastKernel_].stmt != &outermost) ++lastKernel_;
  const int first = lastKernel_ + static_cast<int>(kernel.launches.size());
  const int end = frame_.accesses.statements[lastKernel_].end;
  const KernelInterface interface = interfaceOf(first, end);
  const std::string name = frame_.unit.names.global(concat(symbol_, "_kernel"));

  Writer body;
  body.origin = out().origin;
  Writer* const host = std::exchange(frame_.out, &body);
  PointerSet<Var> hostWritten = std::move(frame_.written);
  frame_.noteWrites(frame_.accesses.of(first, end));
  kernel_ = &interface;
  frame_.kernelParameters = &interface.parameters;
  frame_.onDevice = true;
  // Older targets, which this file is also built for, have no clusters.
  const int cluster = interface.runsFreely ? clusterSizeOf(kernel.body) : 1;
  const std::string head =
      declarator(concat("static __global__ void",
                        cluster > 1 ? concat("\n#if !defined(__CUDA_ARCH__) || __CUDA_ARCH__ >= 900\n__cluster_dims__(",
                                             cluster, ", 1, 1)\n#endif\n")
                                    : " ",
                        "__launch_bounds__(", std::min<int64_t>(threads.hi, Target::kMaxThreadsPerBlock),
                        interface.minBlocks > 0 ? concat(", ", *interface.minBlocks) : "", ") ", name),
                 declareParameters(kernel, first, end));
  if (interface.hasWgmma) {
    frame_.unit.prelude.define("unused",
                               "#pragma nv_diag_suppress 177  // what only wgmma needs is unused in other builds");
    body.directive("#ifdef __CUDA_ARCH_FEAT_SM90_ALL");
  }
  printKernelBody(kernel);
  if (interface.hasWgmma) body.directive("#else\n  __trap();  // wgmma needs nvcc -arch=sm_90a\n#endif");
  body.finishFunction(head, kernels_);
  frame_.onDevice = false;
  frame_.kernelParameters = nullptr;
  kernel_ = nullptr;
  frame_.written = std::move(hostWritten);
  frame_.out = host;
  printLaunchCall(kernel, interface, name);
}

/// `first` and `end` number the statements of the kernel's body.
StmtPrinter::KernelInterface StmtPrinter::interfaceOf(int first, int end) {
  KernelInterface interface;
  std::vector<const Var*> named;
  const auto name = [&](Expr whole) { findVar(whole, [&](const Var* var) { return named.push_back(var), false; }); };
  bool reachedByAll = true;
  for (int number = first; number < end; ++number) {
    const Stmt s = frame_.accesses.statements[number].stmt;
    if (const Call* call = asCall(s)) {
      interface.runsFreely |= infoOf(call->op).family == Family::Hopper;
      interface.hasWgmma |= infoOf(call->op).needs == Feature::Wgmma;
    }
    reachedByAll &= !s->as<If>() && !isLoop(s) && !s->as<Jump>();
    if (const auto* check = s->as<Assert>(); check && reachedByAll && frame_.isKnownOnHost(check->condition)) {
      interface.preconditions.push_back(check);
    } else if (const auto* attr = s->as<Attr>()) {
      if (attr->key.ends_with("launch_bounds_min_blocks_per_sm")) interface.minBlocks = literalValue(attr->value);
    } else if (const auto* allocate = s->as<Allocate>()) {
      if (allocate->buffer->scope().isDynamicShared()) interface.dynamicSharedBytes = lengthOf(*allocate->buffer);
    } else if (!s->as<Declare>() && !asCall(s, Intrinsic::Assume)) {
      forEachExpr(s, name);
    }
    if (const auto* store = s->as<Store>()) {
      name(store->buffer->data);
      if (const Expr end = isPacked(store->value->type) ? expr_.raggedEndOf(store->buffer->data) : nullptr) name(end);
    }
  }
  interface.parameters = frame_.hostVariables(std::move(named));
  return interface;
}

std::vector<std::string> StmtPrinter::declareParameters(const Kernel& kernel, int first, int end) {
  const Aliases& aliases = frame_.aliases;
  std::vector<std::string> declarations;
  for (const Var* var : kernel_->parameters) {
    if (frame_.tensorMapRanks.get(var) != 0) {
      declarations.push_back(concat("const __grid_constant__ CUtensorMap ", frame_.nameOf(var)));
      continue;
    }
    const Var* root = var->type.isHandle() ? aliases.rootOf(var) : nullptr;
    if (root && root->scope.kind == MemoryKind::Local) {
      fail(kernel.launches[0].loc, "this kernel uses '", var->name,
           "', which is local memory of the host; make it global");
    }
    const auto overlaps = [&](const Var* other) {
      return other != var && other->type.isHandle() && aliases.mayAlias(var, other);
    };
    const bool isAlone =
        root && std::ranges::none_of(kernel_->parameters, overlaps) && !isHandedOver(root, kernel, first, end);
    declarations.push_back(concat(frame_.typeOf(var), isAlone ? " __restrict__ " : " ", frame_.nameOf(var)));
  }
  return declarations;
}

/// Whether a thread may use what another has used before a barrier. The compiler takes `__restrict__` to rule that out,
/// and would move accesses across the barrier.
bool StmtPrinter::isHandedOver(const Var* root, const Kernel& kernel, int first, int end) {
  if (frame_.isConst(root)) return false;
  const Accesses& accesses = frame_.accesses;
  std::vector<const Access*> uses;
  for (const Access& access : accesses.of(first, end)) {
    if (access.root() == root) uses.push_back(&access);
  }
  const auto during = std::span(accesses.statements)
                          .first(accesses.durationOf(uses.back()->statement, first - 1).second)
                          .subspan(accesses.durationOf(uses.front()->statement, first - 1).first);
  if (std::ranges::none_of(during, maySynchronize, &Accesses::Statement::stmt)) return false;

  constexpr size_t kMostCompared = 16;
  const VarList threads = kernel.threadVars();
  Analyzer analyzer(frame_.build);
  Dependences dependences(frame_.build, analyzer, frame_.aliases, accesses, threads);
  uses = dependences.summarize(uses, kMostCompared);
  for (size_t i = 0; i < uses.size(); ++i) {
    for (size_t j = i; j < uses.size(); ++j) {
      if (dependences.mayConflict(*uses[i], *uses[j], threads, {accesses.statements[first].site})) return true;
    }
  }
  return false;
}

void StmtPrinter::printKernelBody(const Kernel& kernel) {
  const Frame::Scope scope(frame_);
  for (const Launch& launch : kernel.launches) {
    frame_.define(launch.var, nameOfThread(launch));
    frame_.analyzer.bindRange(launch.var, frame_.build.constant(0, launch.var->type), launch.extent);
  }
  const Writer::Mark start = out().mark();
  printBody(kernel.body);
  for (const auto& [axis, var, extent, loc] : kernel.launches) {
    if (!frame_.isUsed(var)) continue;
    // The shuffle tells ptxas that a warp agrees on it, so that descriptors stay in uniform registers.
    const bool isWarp = kernel_->runsFreely && axis == ThreadAxis::thread(1) && kernel.threadExtent(0) == kWarpSize;
    out().insertLine(start, concat("const ", frame_.typeOf(var), ' ', frame_.nameOf(var), " = ",
                                   isWarp ? "__shfl_sync(0xffffffff, threadIdx.y, 0)" : axis.tag, ';'));
  }
}

/// CUDA checks the sizes that it is given, but a wide one would be cut to 32 bits first.
Code StmtPrinter::launchSize(Expr size) {
  Code code = settled(size, "extent");
  if (size->type.bits > 32 && frame_.analyzer.bounds(size).hi > INT32_MAX) {
    frame_.unit.prelude.include("stdint.h");
    failIf(infix(code, ">", {"INT32_MAX"}).text, "cudaErrorInvalidConfiguration");
  }
  return code;
}

std::string StmtPrinter::dimensions(const Kernel& kernel, ThreadAxis (*axis)(int)) {
  std::vector<std::string> sizes;
  for (int dimension = 0; dimension < 3; ++dimension) {
    const Launch* launch = kernel.find(axis(dimension));
    sizes.push_back(launch ? launchSize(launch->extent).text : "1");
  }
  while (sizes.size() > 1 && sizes.back() == "1") sizes.pop_back();
  return sizes.size() == 1 ? sizes[0] : callTo("dim3", joined(sizes)).text;
}

void StmtPrinter::printLaunchCall(const Kernel& kernel, const KernelInterface& interface, const std::string& name) {
  const Frame::Scope scope(frame_);
  Builder& build = frame_.build;
  Expr hasWork = nullptr;
  for (const Launch& launch : kernel.launches) {
    if (frame_.analyzer.bounds(launch.extent).lo < 1) {
      hasWork = build.both(hasWork, build.fold(BinaryOp::Greater, launch.extent, int64_t{0}));
    }
  }
  if (hasWork) out().open("if (", expr_.index(hasWork), ')');
  for (const Assert* precondition : interface.preconditions) {
    const Override at(out().origin, frame_.unit.originOf(precondition->loc));
    printAssert(*precondition);
  }
  std::vector<std::string> arguments{name, dimensions(kernel, ThreadAxis::block),
                                     dimensions(kernel, ThreadAxis::thread), "0", frame_.useStream()};
  if (const Expr bytes = interface.dynamicSharedBytes) {
    arguments[3] = launchSize(bytes).text;
    if (frame_.analyzer.bounds(bytes).hi > Target::kMaxStaticSharedBytes) {
      checkStatus(callTo(frame_.unit.prelude.helper("allow_shared"), name, arguments[3]));
    }
  }
  for (const Var* var : interface.parameters) arguments.push_back(frame_.use(var));
  checkStatus(callTo(frame_.unit.prelude.helper("launch"), joined(arguments)));
  if (hasWork) out().close();
}

}  // namespace tirflat::codegen
