// Turns the scalar matmuls under `pragma_tensor_core` into WMMA calls. For one warp of 2x16 threads:
//
//   for j in range(8):                                     T.tvm_fill_fragment(C_frag.data, 16, 16, 16, 0, 0.0)
//       C[j] = 0.0
//   for k, j in T.grid(16, 8):                             T.tvm_load_matrix_sync(A_frag.data, ..., 16, "row_major")
//       C[j] += f32(A[ty, k]) * f32(B[k, tx * 8 + j])      T.tvm_load_matrix_sync(B_frag.data, ..., 16, "row_major")
//                                                          T.tvm_mma_sync(C_frag.data, 0, A_frag.data, ...)
//   for j in range(8):
//       D[ty, tx * 8 + j] = C[j]                           T.tvm_store_matrix_sync(C_frag.data, ..., 16, "row_major")
//
// It reasons on flat addresses alone, in a flattened copy of the function that is kept only if a matmul is rewritten.
//
//   outline, nest    statements by number; a store with its loops, and those loops as axes
//   kernel_view      who writes what, and what is the same for all of a warp's threads
//   matmul, trace    the multiply-add, its widest nest, and its operands followed back to memory
//   fragment_layout  which lane and register hold which element of which tile
//   tiling           the proof that a nest covers whole tiles, and their addresses
//   match, apply     a complete plan or a refusal; the calls
//   padding          the cure for misaligned rows
//
// TVM's matching pass is SchedulePostProcRewriteForTensorCore.

#include "tirflat/passes/pass.h"

#include <algorithm>
#include <unordered_set>

#include "passes/wmma/plan.h"
#include "tirflat/analysis/kernel.h"
#include "tirflat/ir/keys.h"
#include "tirflat/ir/rewriter.h"
#include "tirflat/ir/walk.h"

namespace tirflat::wmma {
namespace {

/// Each operand may need padding between its rows and between its matrices.
constexpr int kMaxPaddings = 8;

/// Whether the statement turns tensor cores on or off for its body.
std::optional<bool> pragmaOf(Stmt s) {
  if (const auto* attr = s->as<Attr>(); attr && attr->key == keys::kTensorCore)
    return literalValue(attr->value).value_or(0) != 0;
  const auto* loop = s->as<For>();
  const auto* block = s->as<Block>();
  const Annotations annotations = loop ? loop->annotations : block ? block->annotations : Annotations();
  return findAnnotation(annotations, keys::kTensorCore) ? std::optional(hasFlag(annotations, keys::kTensorCore))
                                                        : std::nullopt;
}

bool asksForTensorCores(Stmt s) { return pragmaOf(s) == true; }

bool callsTensorCores(Stmt s) { return asCall(s) && (isWmma(asCall(s)->op) || asCall(s)->op == Intrinsic::PtxMma); }

/// Whether the statement uses tensor cores already, or says that it is not to.
bool settlesTensorCores(Stmt s) { return callsTensorCores(s) || pragmaOf(s) == false; }

bool isAsked(const Outline& outline, NodeId id, bool outside) {
  while ((id = outline[id].parent) != kNoNode) {
    if (const auto pragma = pragmaOf(outline[id].stmt)) return *pragma;
  }
  return outside;
}

const Buffer& targetOf(const Outline& outline, NodeId store) { return *outline[store].stmt->cast<Store>().buffer; }

void decline(PassContext& context, Diagnostic refusal) {
  refusal.message = concat("no tensor cores: ", refusal.message);
  if (context.flag("required")) throw InputError(std::move(refusal));
  refusal.severity = Severity::Warning;
  context.diagnostics.add(std::move(refusal));
}

std::string describeTile(const Tile& tile) {
  return concat(nameOf(*tile.buffer), tile.columnMajor ? " by columns" : " by rows");
}

void remarkOn(const Outline& outline, const Plan& plan, Diagnostics& remarks) {
  for (const WmmaNest& step : plan.steps) {
    if (step.kind != WmmaKind::Multiply) continue;
    remarks.remark(outline.loc(step.store), "tensor cores: ", plan.layout.shape, " tiles of ",
                   step.instruction->operand, " into ", step.instruction->accumulator, ", ", plan.layout.fragments(),
                   " to a warp; ", describeTile(step.a.tile), " times ", describeTile(step.b.tile));
  }
  for (const ScalarSpan& span : plan.spans) {
    remarks.remark(outline.loc(span.first), plan.accumulator->name,
                   " reaches this statement through shared memory: ", span.reason);
  }
}

/// Drops the pragmas that have nothing left to ask for.
Body withoutPragmas(Builder& build, Body body, const VarMap<bool>& declined) {
  const auto isDeclined = [&](Stmt s) { return s->as<Store>() && declined.get(s->cast<Store>().buffer->data); };
  std::vector<Stmt> around;
  const auto enter = [&](Stmt s) {
    around.push_back(s);
    return true;
  };
  const auto leave = [&](Stmt s, StmtList& out) {
    around.pop_back();
    const bool isCounted = !around.empty() && countsItsStatements(around.back());
    if (isCounted || !asksForTensorCores(s) || findStmt(only(s), isDeclined)) return out.push_back(s);
    if (const auto* attr = s->as<Attr>()) return out.append(attr->body);
    For loop = s->cast<For>();
    loop.annotations = build.annotate(loop.annotations, keys::kTensorCore, nullptr);
    out.push_back(build.stmt(loop));
  };
  return mapStmts(build, body, leave, enter);
}

/// The matmuls into one accumulator, which are rewritten or declined together.
struct Candidate {
  const Var* accumulator;
  /// Of the first multiply-add.
  SourceLoc loc;
  std::optional<Diagnostic> refusal = {};
  /// Padding and remarks count only if the rewrite follows.
  int paddings = 0;
  Diagnostics remarks = {};
};

/// One try at all the matmuls of a kernel.
struct Round {
  int64_t sharedBytes, mostSharedBytes;
  std::vector<Plan> plans = {};
  std::vector<Padding> paddings = {};
  /// The memories whose layout a plan counts on, and those that are about to be padded.
  std::unordered_set<const Var*> tiled = {}, padded = {};
};

/// Rewrites the matmuls of a function that is flat, and whose kernels are each one nest of launches.
class FunctionRewriter {
 public:
  FunctionRewriter(Function& function, PassContext& context)
      : context_(context),
        build_(function),
        analyzer_(build_),
        aliases_(build_),
        host_(build_, aliases_, function.body) {
    // A let has one value wherever it is named, so it is learnt once.
    for (const Accesses::Statement& statement : host_.statements) {
      const auto* loop = statement.stmt->as<For>();
      if (loop && loop->literalExtent() > 0) analyzer_.bindLoop(*loop);
      if (const auto* let = statement.stmt->as<Let>()) analyzer_.bindValue(let->var, let->value);
    }
  }

  /// Whether any matmul was rewritten.
  bool run() {
    std::vector<Edit> edits(host_.size());
    for (NodeId id = 0; id < host_.size(); ++id) {
      if (asksForTensorCores(host_[id].stmt)) requireMatmul(id);
    }
    for (NodeId id = 0; id < host_.size(); id = asKernel(host_[id].stmt) ? host_[id].end : id + 1) {
      if (asKernel(host_[id].stmt)) {
        const Stmt kernel = rewriteKernel(id);
        if (kernel != host_[id].stmt) edits[id] = {{kernel}, {}, true};
      } else if (isMultiplyAdd(host_, id) && isAsked(host_, id, false)) {
        declined_[targetOf(host_, id).data] = true;
        decline(context_, refusalAt(host_.loc(id), "this matmul runs outside any kernel; bind its loops to threads"));
      }
    }
    if (std::ranges::none_of(edits, &Edit::removed)) return false;
    build_.function().body = withoutPragmas(build_, host_.edited(build_, edits), declined_);
    return true;
  }

 private:
  void requireMatmul(NodeId pragma) {
    for (NodeId id = pragma; id < host_[pragma].end; ++id) {
      if (isMultiplyAdd(host_, id) || callsTensorCores(host_[id].stmt)) return;
    }
    decline(context_,
            refusalAt(host_.loc(pragma),
                      "nothing under this pragma has the form `C[i] = C[i] + A[j] * B[k]`, with or without casts"));
  }

  Stmt rewriteKernel(NodeId launch) {
    std::vector<Candidate> candidates;
    std::unordered_set<const Var*> seen;
    for (NodeId id = launch; id < host_[launch].end; ++id) {
      if (!isMultiplyAdd(host_, id) || !isAsked(host_, id, false)) continue;
      if (const Var* data = targetOf(host_, id).data; seen.insert(data).second)
        candidates.push_back({data, host_.loc(id)});
    }
    const Stmt original = host_[launch].stmt;
    if (candidates.empty()) return original;
    SiteCursor onHost(analyzer_);
    onHost.at(host_[launch].site);
    const auto paddedInVain = [](const Candidate& candidate) { return candidate.refusal && candidate.paddings > 0; };
    Stmt kernel = nullptr;
    while (!kernel || std::ranges::any_of(candidates, paddedInVain)) {
      for (Candidate& candidate : candidates) candidate = {candidate.accumulator, candidate.loc, candidate.refusal};
      kernel = rewriteMatmuls(original, candidates, isAsked(host_, launch, false));
    }
    for (Candidate& candidate : candidates) {
      for (const Diagnostic& remark : candidate.remarks.all()) context_.diagnostics.add(remark);
      declined_[candidate.accumulator] = candidate.refusal.has_value();
      if (candidate.refusal) decline(context_, std::move(*candidate.refusal));
    }
    return kernel;
  }

  /// Plans all the matmuls on one outline, again after each round of padding, and then edits the kernel once.
  Stmt rewriteMatmuls(Stmt launch, std::span<Candidate> candidates, bool askedOutside) {
    const int64_t room = std::max<int64_t>(context_.target.maxSharedBytes(), leastSharedBytes(only(launch)));
    while (true) {
      const Outline outline(build_, aliases_, only(launch));
      std::optional<Warps> warps;
      try {
        warps.emplace(requireWarps(build_, outline));
      } catch (const InputError& refusal) {
        for (Candidate& candidate : candidates) candidate.refusal = refusal.diagnostic;
        return launch;
      }
      const KernelView kernel{build_, analyzer_, aliases_, outline, *warps, context_.target};
      Round round{leastSharedBytes(only(launch)), room};
      for (Candidate& candidate : candidates) {
        try {
          if (!candidate.refusal)
            plan(kernel, multipliesInto(outline, candidate.accumulator, askedOutside), candidate, round);
        } catch (InputError& refusal) {
          candidate.refusal = std::move(refusal.diagnostic);
        }
      }
      if (round.paddings.empty()) {
        for (auto plan = round.plans.begin(); Candidate & candidate : candidates) {
          if (!candidate.refusal) remarkOn(outline, *plan++, candidate.remarks);
        }
        return round.plans.empty() ? launch : wmma::apply(kernel, round.plans);
      }
      launch = pad(kernel, round.paddings);
    }
  }

  /// Adds the candidate's plan to the round, or the padding that it waits for.
  void plan(const KernelView& kernel, std::vector<NodeId> multiplies, Candidate& candidate, Round& round) const {
    // The kernel's own outline does not look through the host's lets.
    if (multiplies.empty()) {
      fail(candidate.loc, "an operand is read into a variable outside the kernel; read it in the multiply's loops");
    }
    try {
      Plan plan = match(kernel, std::move(multiplies));
      const MmaShape shape = plan.layout.shape;
      const int64_t stage =
          plan.spans.empty() ? 0 : kernel.warps.count() * shape.m * shape.n * plan.accumulator->dtype.bits / 8;
      if (round.sharedBytes + stage > round.mostSharedBytes) {
        fail(kernel.outline.loc(plan.allocation), "with padding and staging, the kernel needs ",
             round.sharedBytes + stage, " bytes of shared memory; ", context_.target, " has ",
             context_.target.maxSharedBytes(), ", so use smaller tiles or store the result as it is");
      }
      round.sharedBytes += stage;
      for (const WmmaNest& step : plan.steps) {
        for (const Buffer* buffer : {step.memory.buffer, step.a.tile.buffer, step.b.tile.buffer}) {
          if (buffer) round.tiled.insert(buffer->data);
        }
      }
      round.plans.push_back(std::move(plan));
    } catch (const NeedsPadding& refusal) {
      const Padding& padding = refusal.padding;
      const Var* data = padding.buffer->data;
      if (round.padded.contains(data)) return;
      if (round.tiled.contains(data) || candidate.paddings == kMaxPaddings || !canPad(kernel, *padding.buffer)) throw;
      ++candidate.paddings;
      candidate.remarks.remark(refusal.diagnostic.loc, "padded the rows of ", nameOf(*padding.buffer), " from ",
                               padding.pitch, " to ", padding.paddedPitch, " elements, to align them for tensor cores");
      round.padded.insert(data);
      round.paddings.push_back(padding);
    }
  }

  /// Beside a matmul of tensor-core types, one of the accumulator's own type is only part of an epilogue.
  static std::vector<NodeId> multipliesInto(const Outline& outline, const Var* accumulator, bool askedOutside) {
    std::vector<NodeId> all, widening;
    for (const Access* access : outline.accessesTo(accumulator)) {
      const NodeId id = access->statement;
      if (!access->writes() || !access->buffer || !isMultiplyAdd(outline, id) || !isAsked(outline, id, askedOutside))
        continue;
      all.push_back(id);
      if (findExpr(outline[id].stmt->cast<Store>().value,
                   [](Expr e) { return e->as<Cast>() && e->effect != Effect::Pure; })) {
        widening.push_back(id);
      }
    }
    return widening.empty() ? all : widening;
  }

  PassContext& context_;
  Builder build_;
  Analyzer analyzer_;
  Aliases aliases_;
  Outline host_;
  VarMap<bool> declined_;
};

}  // namespace
}  // namespace tirflat::wmma

namespace tirflat {

void rewriteForTensorCores(PassContext& context) {
  const Stmt pragma = findStmt(context.function.body, &wmma::asksForTensorCores);
  if (!pragma && context.flag("required") && !findStmt(context.function.body, &wmma::settlesTensorCores)) {
    context.diagnostics.warning(context.function.loc, "no tensor cores: nothing in '", context.function.name,
                                "' is under ", keys::kTensorCore, "; put that pragma around the loops of the matmul");
  }
  if (!pragma) return;
  Function flat = context.function;
  Diagnostics lowering;
  try {
    if (const std::string_view kind = targetOf(flat).kind; !kind.empty() && kind != "cuda") {
      fail(pragma->loc, "the function's target is ", kind, "; it must be cuda");
    }
    for (const std::string_view name : {"flatten", "lower-threads"}) {
      runNested(*findPass(name), flat, lowering, context);
    }
  } catch (InputError& refusal) {
    return wmma::decline(context, std::move(refusal.diagnostic));
  }
  if (!wmma::FunctionRewriter(flat, context).run()) return;
  for (const Diagnostic& diagnostic : lowering.all()) context.diagnostics.add(diagnostic);
  context.function = std::move(flat);
}

}  // namespace tirflat
