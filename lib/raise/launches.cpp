// Puts a kernel back where the host launches it, which undoes SplitHostDevice and LowerDeviceKernelLaunch.
//
//   T.call_ffi_kernel("scale", Y.data, 2, 32,                     p = Y.data
//       launch_params=["blockIdx.x", "threadIdx.x"])      =>      b = T.launch_thread("blockIdx.x", 2)
//                                                                 t = T.launch_thread("threadIdx.x", 32)
//
// As on a GPU, the extents are those that the host asks for, and not those that the kernel states.

#include <algorithm>
#include <map>

#include "raise/steps.h"
#include "tirflat/ir/intrinsic_calls.h"
#include "tirflat/ir/keys.h"
#include "tirflat/ir/rewriter.h"
#include "tirflat/ir/verifier.h"
#include "tirflat/ir/walk.h"

namespace tirflat::raising {
namespace {

bool isGridLaunch(Stmt s) {
  const ThreadKind kind = s->as<For>() ? s->cast<For>().thread.kind : ThreadKind::None;
  return kind == ThreadKind::Block || kind == ThreadKind::Thread;
}

/// What the host says of a launch, beside the kernel's arguments.
struct Grid {
  std::map<std::string_view, Expr> extents;
  Expr sharedBytes = nullptr;
};

Grid gridOf(const Call& call, const Function& kernel) {
  const Datum* tags = findAnnotation(call.keywords, "launch_params");
  if (!tags) tags = findAnnotation(kernel.attributes, "tir.kernel_launch_params");
  const size_t count = tags ? tags->items.size() : 0;
  if (call.args.size() != 1 + kernel.params.size() + count) {
    fail(call.loc, "a launch of '", kernel.name, "' takes ", kernel.params.size(), " arguments and ", count,
         " launch parameters, not ", call.args.size() - 1, " values in all");
  }
  Grid grid;
  for (size_t i = 0; i < count; ++i) {
    const std::string_view tag = tags->items[i]->string().value_or("");
    const Expr value = call.args.last(count)[i];
    const ThreadKind kind = ThreadAxis::tagged(tag).kind;
    if (!value->type.isIndex()) fail(call.loc, "the launch parameter '", tag, "' must be an integer");
    if (tag.ends_with(".use_dyn_shared_memory")) {
      grid.sharedBytes = value;
    } else if (kind == ThreadKind::Block || kind == ThreadKind::Thread) {
      grid.extents[tag] = value;
    } else {
      fail(call.loc, "tirflat has no meaning for the launch parameter '", tag, "'");
    }
  }
  return grid;
}

class LaunchInliner {
 public:
  LaunchInliner(Builder& build, const ModuleOutline& module) : build_(build), module_(module) {}

  void rewrite(Stmt s, StmtList& out) {
    const Call* call = asOpaque(s, "call_ffi_kernel") ? asCall(s) : asOpaque(s, "call_packed");
    const std::string_view name = call && !call->args.empty() ? textOf(call->args[0]) : "";
    if (name == "__tvm_set_device") return;
    std::optional<Function> kernel = name.empty() ? std::nullopt : readKernel(name);
    if (!kernel) return out.push_back(s);
    build_.loc = s->loc;
    const Grid grid = gridOf(*call, *kernel);
    for (size_t i = 0; i < kernel->params.size(); ++i) pass(call->args[1 + i], kernel->params[i], out);
    requireSharedMemory(*kernel, grid, out);
    out.append(launched(*kernel, grid));
    if (const Datum* target = findAnnotation(kernel->attributes, keys::kTarget))
      build_.function().attributes = build_.annotate(build_.function().attributes, keys::kTarget, target);
  }

 private:
  /// A copy of its own for each launch, in the arena of the host.
  std::optional<Function> readKernel(std::string_view name) {
    const auto found = std::ranges::find(module_.functions, name, &FunctionOutline::name);
    if (found == module_.functions.end()) return std::nullopt;
    Diagnostics ignored;
    Function kernel = parseFunction(module_, found - module_.functions.begin(), ignored, &build_.function());
    verify(kernel);
    if (conventionOf(kernel) != Convention::KernelLaunch) return std::nullopt;
    dropFreeSizes(build_, kernel);
    if (!kernel.symbols.empty())
      fail(kernel.symbols[0]->loc, "no launch can give '", kernel.symbols[0]->name, "' a value");
    const auto isJump = [](Stmt s) { return s->as<Jump>() && s->cast<Jump>().jumpKind == JumpKind::Return; };
    if (const Stmt jump = findStmt(kernel.body, isJump, [](Stmt s) { return !isGridLaunch(s); }))
      fail(jump->loc, "a kernel that returns outside its threads cannot be launched");
    return kernel;
  }

  void pass(Expr argument, const Param& param, StmtList& out) {
    const Buffer* whole = argument->as<DatumRef>() ? argument->cast<DatumRef>().datum->buffer : nullptr;
    if (whole) argument = whole->data;
    // The runtime converts a number to the parameter's width, but not to another kind.
    const DType type = param.var->type;
    if (param.buffer || isPointer(argument) != type.isHandle() || argument->type.isFloat() != type.isFloat())
      fail(build_.loc, "'", param.var->name, "' has type ", type, ", but is given a value of type ", argument->type);
    out.push_back(build_.let(param.var, build_.convert(argument, type)));
  }

  void requireSharedMemory(const Function& kernel, const Grid& grid, StmtList& out) {
    Expr bits = build_.integer(0, kInt64);
    walkStmts(kernel.body, [&](Stmt s) {
      const Buffer* buffer = s->as<Allocate>() ? s->cast<Allocate>().buffer : nullptr;
      if (!buffer || !buffer->scope().isDynamicShared()) return;
      Expr size = build_.integer(buffer->dtype.totalBits(), kInt64);
      for (const Expr extent : buffer->shape) size = build_.mul(size, extent);
      bits = build_.add(bits, size);
    });
    const Expr given = grid.sharedBytes ? build_.convert(grid.sharedBytes, kInt64) : build_.integer(0, kInt64);
    const Expr fits = build_.fold(BinaryOp::LessEqual, bits, build_.mul(given, 8));
    if (isLiteral(fits, 1)) return;
    out.push_back(build_.assertion(fits, build_.text("the launch gives '", kernel.name, "' too little shared memory")));
  }

  Body launched(const Function& kernel, const Grid& grid) {
    const SourceLoc loc = build_.loc;
    std::map<std::string_view, Expr> unused = grid.extents;
    Body body = mapStmts(build_, kernel.body, [&](Stmt s, StmtList& out) {
      if (!isGridLaunch(s)) return out.push_back(s);
      For launch = s->cast<For>();
      const auto given = grid.extents.find(launch.thread.tag);
      launch.end = build_.convert(given == grid.extents.end() ? build_.integer(1) : given->second, launch.var->type);
      unused.erase(launch.thread.tag);
      out.push_back(build_.stmt(launch));
    });
    for (const auto& [tag, extent] : unused) {
      if (!isLiteral(extent, 1)) fail(loc, "this launches ", tag, ", which '", kernel.name, "' does not have");
    }
    return body;
  }

  Builder& build_;
  const ModuleOutline& module_;
};

}  // namespace

void inlineLaunches(Builder& build, const ModuleOutline& module) {
  LaunchInliner inliner(build, module);
  Function& function = build.function();
  function.body = mapStmts(build, function.body, [&](Stmt s, StmtList& out) { inliner.rewrite(s, out); });
}

}  // namespace tirflat::raising
