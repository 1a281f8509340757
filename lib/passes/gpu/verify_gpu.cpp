// Refuses a lowered program that the target cannot run, or that is sure to race. It changes nothing.
// TVM's matching pass is VerifyGPUCode.
//
//   for tx in T.thread_binding(32, "threadIdx.x"):
//       total[0] = total[0] + A[tx]          # error: threadIdx.x = 0 and 1 race

#include <algorithm>

#include "tirflat/analysis/accesses.h"
#include "tirflat/analysis/fragments.h"
#include "tirflat/analysis/kernel.h"
#include "tirflat/analysis/uniformity.h"
#include "tirflat/passes/pass.h"

namespace tirflat {
namespace {

constexpr int64_t kGridLimits[] = {INT32_MAX, 65535, 65535};
constexpr int64_t kBlockLimits[] = {1024, 1024, 64};

/// For `t // 8` or `t % 8`.
bool isDigitOf(const Atom* atom, AtomKind kind, const Var* var) {
  return atom->kind == kind && atom->left.single() && atom->left.single()->var() == var && atom->right.value() > 1;
}

/// Whether the term's form shows that it has one value where the variable is 0 and where it is 1.
bool staysPut(Term term, const Var* var) {
  const Atom* atom = term.atom;
  if (atom->expr) return !atom->readsMemory && !mentions(atom->expr, var);
  const auto stays = [&](Term inner) { return staysPut(inner, var); };
  return isDigitOf(atom, AtomKind::FloorDiv, var) ||
         (std::ranges::all_of(atom->left.terms, stays) && std::ranges::all_of(atom->right.terms, stays));
}

/// Spares most stores the search for a race: the variable is a term of `place`, or `t % 8` is the only one that moves.
bool movesWith(const Linear& place, const Var* var) {
  const auto moves = [&](Term term) { return !staysPut(term, var); };
  const auto isLastDigit = [&](Term term) { return isDigitOf(term.atom, AtomKind::FloorMod, var); };
  return place.coefficientOf(var) != 0 ||
         (std::ranges::any_of(place.terms, isLastDigit) && std::ranges::count_if(place.terms, moves) == 1);
}

class GpuVerifier {
 public:
  explicit GpuVerifier(PassContext& context)
      : build_(context.build),
        target_(context.target),
        cursor_(build_),
        aliases_(build_),
        accesses_(build_, aliases_, context.function.body),
        fragments_(inferFragments(context.function.body)) {}

  void run() {
    int kernelEnd = 0;
    for (int number = 0; const Accesses::Statement& statement : accesses_.statements) {
      const Stmt s = statement.stmt;
      const auto* allocate = s->as<Allocate>();
      if (number >= kernelEnd && asKernel(s)) {
        checkKernel(number);
        kernelEnd = statement.end;
      } else if (allocate && allocate->buffer->scope().isFragment()) {
        checkFragment(*allocate->buffer);
      } else if (const auto* loop = s->as<For>(); loop && loop->isThread() && !isLaunch(*loop)) {
        fail(loop->loc, "CUDA has no thread axis '", loop->thread.tag, "'; use blockIdx or threadIdx");
      }
      if (const Call* call = asCall(s)) checkInstruction(*call, number < kernelEnd);
      ++number;
    }
    for (const Access& access : accesses_.all) {
      if (access.mode == ReadWrite::Atomic && access.call->type.code == TypeCode::BFloat) require(*access.call, 80);
    }
  }

 private:
  // Instructions.

  void require(SourceLoc loc, std::string_view what, int leastArch) const {
    if (target_.arch < leastArch) fail(loc, what, " needs --arch sm_", leastArch, " or later, not ", target_);
  }
  void require(const Call& call, int leastArch) const { require(call.loc, concat("this T.", call.name), leastArch); }

  /// Of the instructions in this shape for which `fits` holds. 0 if there is none.
  static int leastArchOf(MmaShape shape, FunctionRef<bool(const MmaInstruction&)> fits) {
    int least = 0;
    for (const MmaInstruction& row : mmaInstructions()) {
      if (fits(row) && std::ranges::count(row.shapes, shape) > 0 && (least == 0 || row.leastArch < least)) {
        least = row.leastArch;
      }
    }
    return least;
  }

  void checkFragment(const Buffer& buffer) const {
    const FragmentType& type = fragments_.get(buffer.data);
    if (type.shape.m == 0) return;
    const MemoryKind kind = buffer.scope().kind;
    const int least = leastArchOf(type.shape, [&](const MmaInstruction& row) {
      return isWmma(row.op) && (kind == MemoryKind::Accumulator ? row.accumulator : row.operand) == buffer.dtype;
    });
    if (least == 0) {
      fail(buffer.loc, "WMMA has no ", type.shape, ' ', buffer.scope().name.substr(5), " of ", buffer.dtype,
           "; it has 16x16x16, 32x8x16 and 8x32x16 for operands of 8 and 16 bits, 8x8x32 for 4 bits, and 8x8x128 for "
           "1 bit, and adds in float16, float32 or int32");
    }
    require(buffer.loc, concat("a fragment of ", buffer.dtype), least);
    if (buffer.dtype.bits < 8 && type.isByColumns(kind) != (kind == MemoryKind::MatrixB)) {
      fail(buffer.loc, "fragments of ", buffer.dtype, " need a row_major A and a col_major B");
    }
  }

  void checkMemory(const Call& call, const MemoryOperand& operand, bool inKernel) const {
    if (operand.memories.empty()) return;
    for (const Address& address : aliases_.addressesOf(call.args[operand.pointer])) {
      // A kernel may call this function, and pass it any memory.
      if (!address.root || (aliases_.isParameter(address.root) && (!inKernel || build_.function().isPrivate))) continue;
      if (std::ranges::count(operand.memories, address.root->scope.kind) > 0) continue;
      fail(call.loc, "T.", call.name, " cannot ", writes(operand.mode) ? "write '" : "read '",
           aliases_.nameOf(address.root), "', which is in ", address.root->scope.name, " memory; go through ",
           operand.memories.back() == MemoryKind::Shared ? "shared" : "global", " memory");
    }
  }

  void checkInstruction(const Call& call, bool inKernel) const {
    if (infoOf(call.op).needs == Feature::Wgmma && !target_.has(Feature::Wgmma))
      fail(call.loc, "this T.", call.name, " needs --arch sm_90a, not ", target_);
    if (!target_.has(infoOf(call.op).needs)) require(call, Target::leastArch(infoOf(call.op).needs));
    if (call.op == Intrinsic::AndBmmaSync) require(call, findMma(Family::Wmma, DType::Int(1), kInt32)->leastArch);
    for (const MemoryOperand& operand : memoryOperands(call)) {
      checkMemory(call, operand, inKernel);
      const Var* data = isWmma(call.op) && operand.unitBits == 0 ? call.args[operand.pointer]->as<Var>() : nullptr;
      if (data && !data->scope.isFragment()) {
        fail(call.loc, "'", data->name, "' is in ", data->scope.name, " memory, but this call needs a wmma.* fragment");
      }
    }
    if (call.op == Intrinsic::LoadMatrixSync || call.op == Intrinsic::StoreMatrixSync) checkTransfer(call);
    if (call.op != Intrinsic::PtxMma) return;
    const PtxMma mma = PtxMma::of(call);
    // Integers may differ in their signs.
    const bool agree =
        mma.aType == mma.bType || (mma.bType.isInteger() && mma.aType.bits == mma.bType.bits && mma.aType.isInteger());
    const int least = leastArchOf(mma.shape, [&](const MmaInstruction& row) {
      return agree && row.op == call.op && row.operand == mma.aType && row.accumulator == mma.cType;
    });
    if (least == 0) {
      fail(call.loc, "mma.sync has no ", mma.shape, " matmul of ", mma.aType, " and ", mma.bType, " into ", mma.cType,
           "; use m16n8 with rows of 128 or 256 bits");
    }
    require(call, least);
  }

  void checkTransfer(const Call& call) const {
    const MatrixTransfer transfer = MatrixTransfer::of(call);
    const Var* data = transfer.fragment.data;
    const DType pointee = pointeeOf(transfer.pointer);
    const Buffer* held = aliases_.bufferOf(data);
    if (data->scope.kind != MemoryKind::Accumulator) {
      if (call.op == Intrinsic::LoadMatrixSync) return;
      fail(call.loc, "only a wmma.accumulator can be stored, and '", data->name, "' is a ", data->scope.name);
    }
    if (held && pointee.bits >= 8 && pointee.bits != held->dtype.bits) {
      fail(call.loc, "'", data->name, "' holds ", held->dtype, " but the memory holds ", pointee,
           "; WMMA does not convert");
    }
  }

  // Kernels.

  void checkKernel(int first) {
    const Kernel kernel = Kernel::of(accesses_.statements[first].stmt->cast<For>());
    const auto statements = std::span(accesses_.statements).subspan(first, accesses_.statements[first].end - first);
    SmallVector<const ControlSite*> launches;
    int64_t threads = 1;
    for (const Launch& launch : kernel.launches) {
      launches.push_back(statements[launches.size()].inner[0]);
      const Interval extent = cursor_.at(statements[0].site).bounds(launches.back()->values.end);
      if (extent.hi < 1) return;
      const bool isThread = launch.axis.kind == ThreadKind::Thread;
      const int64_t limit = (isThread ? kBlockLimits : kGridLimits)[launch.axis.dimension];
      if (extent.lo > limit) {
        fail(launch.loc, launch.axis.tag, " has extent ", extent.lo, ", and CUDA allows ", limit,
             "; split the loop, and bind only a part of it");
      }
      if (isThread && (threads *= std::max<int64_t>(extent.lo, 1)) > Target::kMaxThreadsPerBlock) {
        fail(launch.loc, "this launch brings a block to ", threads, " threads, and CUDA allows ",
             Target::kMaxThreadsPerBlock, "; bind more of the work to blockIdx");
      }
      if (extent.hi == 1) launches.back() = nullptr;
    }
    const int64_t shared = leastSharedBytes(kernel.body, &cursor_.at(statements[0].site));
    if (shared > target_.maxSharedBytes()) {
      fail(statements[0].stmt->loc, "this kernel needs ", shared, " bytes of shared memory, and ", target_, " has ",
           target_.maxSharedBytes(), " for a block; use smaller tiles or another --arch");
    }
    if (std::ranges::any_of(statements, [](const Accesses::Statement& s) { return s.stmt->as<Jump>(); })) return;
    const ControlSite* inKernel = statements[kernel.launches.size() - 1].inner[0];
    for (const Access& access : accesses_.of(first, statements[0].end)) {
      const auto* store = accesses_.statements[access.statement].stmt->as<Store>();
      if (!store || access.call || access.reads() || !access.isCertain || !access.address.offset) continue;
      if (access.root()->scope.kind > MemoryKind::Shared) continue;
      const Linear place = cursor_.at(inKernel).linear(access.address.offset);
      for (const ControlSite* launch : launches) {
        if (!launch || movesWith(place, launch->counter) || !races(kernel.body, *launch, access, *store)) continue;
        fail(store->loc, launch->loop->thread.tag, " = 0 and 1 race: they store different values to one element of '",
             store->buffer->name, "'; give each its own element, guard the store, or use a reduction or T.atomic_add");
      }
    }
  }

  /// Whether threads 0 and 1 of the launch both reach the store, with one address and two values. No if in doubt.
  bool races(Body body, const ControlSite& launch, const Access& access, const Store& store) {
    const MemoryKind memory = access.root()->scope.kind;
    const bool acrossBlocks = launch.loop->thread.kind == ThreadKind::Block;
    if (memory != MemoryKind::Global && (memory != MemoryKind::Shared || acrossBlocks)) return false;
    const auto inThread = [&](Expr e, int thread, const ControlSite* site) {
      return cursor_.at(site).simplify(substitute(build_, e, {{launch.counter, build_.integer(thread)}}));
    };
    const Expr place = inThread(access.address.offset, 0, access.site);
    if (store.value->effect == Effect::ChangesState || !equal(place, inThread(access.address.offset, 1, access.site))) {
      return false;
    }
    const Uniformity& uniformity = uniformities_
                                       .try_emplace(launch.counter, body, Vars(&launch.counter, 1),
                                                    acrossBlocks ? Uniformity::Blocks : Uniformity::Threads)
                                       .first->second;
    if (uniformity.isDivergent(place)) return false;
    for (const ControlSite* site = access.site; site != &launch; site = site->parent) {
      const auto holdsIn = [&](int thread) { return isLiteral(inThread(site->condition, thread, site->parent), 1); };
      const bool bothEnter =
          site->loop ? !uniformity.isDivergent(site->counter)
                     : site->condition && (!uniformity.isDivergent(site->condition) || (holdsIn(0) && holdsIn(1)));
      if (!bothEnter) return false;
    }
    const auto readsTarget = [&](Expr e) {
      return e->as<Load>() && e->cast<Load>().buffer->data == store.buffer->data &&
             equal(e->cast<Load>().indices, store.indices);
    };
    const auto* update = store.value->as<Binary>();
    if (acrossBlocks && update && update->op <= BinaryOp::Mul && findExpr(update, readsTarget)) return true;
    const Expr value = withoutLets(store.value, body);
    return !equal(inThread(value, 0, access.site), inThread(value, 1, access.site));
  }

  /// Looks through lets that read memory too, since the result is only compared and never run.
  Expr withoutLets(Expr e, Body body) {
    constexpr int kDeepest = 10;
    if (std::exchange(letsKnownIn_, body.data()) != body.data()) {
      walkStmts(body, [&](Stmt s) {
        const auto* let = s->as<Let>();
        if (!let || let->var->type.isHandle() || let->value->effect == Effect::ChangesState) return;
        if (const Expr value = lets_.apply(let->value); value->depth <= kDeepest) lets_.replace(let->var, value);
      });
    }
    return lets_.apply(e);
  }

  Builder& build_;
  const Target target_;
  SiteCursor cursor_;
  Aliases aliases_;
  const Accesses accesses_;
  const VarMap<FragmentType> fragments_;
  std::unordered_map<const Var*, Uniformity> uniformities_;
  Rewriter lets_{build_};
  const Stmt* letsKnownIn_ = nullptr;
};

}  // namespace

void verifyGpu(PassContext& context) { GpuVerifier(context).run(); }

}  // namespace tirflat
