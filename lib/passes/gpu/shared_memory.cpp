// Lays out a kernel's shared memory. Buffers stay separate arrays, unless they need dynamic memory or can save room:
//
//   A = T.decl_buffer((4096,), scope="shared")        pool = T.decl_buffer((16384,), "uint8", scope="shared")
//   ... the last use of A                        =>   A = a view of T.address_of(pool[0])
//   B = T.decl_buffer((4096,), scope="shared")        ...
//                                                     B = a view of T.address_of(pool[0])

#include "passes/gpu/shared_memory.h"

#include <unordered_set>

#include "passes/utils/memory_planning.h"
#include "tirflat/analysis/let_inliner.h"
#include "tirflat/ir/hopper.h"
#include "tirflat/ir/keys.h"
#include "tirflat/support/integer_math.h"

namespace tirflat {
namespace {

/// Enough for tensor-core loads, and starts every buffer at the first bank.
constexpr int64_t kAlignment = 128;
constexpr int64_t kSmallAlignment = 32;
/// Sharing memory can cost a barrier, which a few bytes are not worth.
constexpr int64_t kLeastSaving = 1024;
/// Far beyond any GPU, and small enough to add up.
constexpr int64_t kLargestSize = int64_t{1} << 40;

struct SharedArray {
  const Allocate* allocate;
  /// The same for every thread and iteration.
  Expr bytes;
};

/// A size for the buffer that is known at the launch. `lets` knows those of the kernel.
Expr bytesOf(Builder& build, Analyzer& analyzer, LetInliner& lets, const Accesses& kernel, const Buffer& buffer,
             const ControlSite* site) {
  Expr count = build.integer(1, kInt64);
  for (const Expr extent : buffer.shape) count = build.mul(lets(extent), count);
  const int bits = buffer.dtype.totalBits();
  // Threads update integers of less than a byte by whole words.
  const Expr bytes = analyzer.simplify(buffer.dtype.bits >= 8
                                           ? build.mul(count, bits / 8)
                                           : build.mul(build.floorDiv(build.add(build.mul(count, bits), 31), 32), 4));
  const auto isKnownAtLaunch = [&](Expr e) {
    return !e->as<IntImm>() && e->effect == Effect::Pure && !kernel.definesPartOf(e);
  };
  if (isKnownAtLaunch(bytes)) return bytes;
  const int64_t most = analyzer.bounds(bytes).hi;
  if (most > Target::kMaxStaticSharedBytes) {
    VarList loops;
    for (; site; site = site->parent) {
      if (site->counter) loops.push_back(site->counter);
    }
    const std::optional<IndexRange> range = analyzer.range(analyzer.linear(bytes), loops);
    if (const Expr largest = range ? analyzer.expr(range->highest, kInt64) : bytes; isKnownAtLaunch(largest))
      return largest;
  }
  if (most > kLargestSize) {
    fail(buffer.loc, "the size of the shared buffer '", buffer.name,
         "' has no limit that is known when the kernel is launched; give it a constant size");
  }
  return build.index(std::max<int64_t>(most, 0));
}

MemoryFigure figureOf(const Accesses& kernel, const Aliases& aliases, std::span<const LiveRange> ranges, bool isPooled,
                      bool isFree) {
  MemoryFigure figure{kernel.statements[0].stmt->loc, static_cast<int>(kernel.statements.size()), isPooled};
  for (int64_t apart = 0; const LiveRange& range : ranges) {
    figure.ranges.push_back({std::string(aliases.nameOf(range.data)), aliases.allocationOf(range.data)->loc,
                             isPooled ? range.place : apart, range.size, isFree ? 0 : range.first,
                             isFree ? figure.statements - 1 : range.last});
    apart += range.size;
  }
  return figure;
}

class PoolViews final : public Rewriter {
 public:
  PoolViews(Builder& build, FunctionRef<Expr(const Var*)> addressOf) : Rewriter(build), addressOf_(addressOf) {
    skipsPlain = true;
  }

 private:
  void rewriteStmt(Stmt s, StmtList& out) override {
    const Buffer* buffer = s->as<Allocate>() ? s->cast<Allocate>().buffer : nullptr;
    const Expr address = buffer ? addressOf_(buffer->data) : nullptr;
    if (!address) return out.push_back(descend(s));
    Buffer view = *buffer;
    view.data = build.pointer(build.text(buffer->name, "_data"), buffer->dtype, baseOf(address)->scope);
    view.alignment = kSmallAlignment;
    replace(buffer->data, view.data);
    replace(buffer, build.buffer(view));
    out.push_back(build.let(view.data, address));
    out.push_back(build.declare(use(buffer)));
  }

  FunctionRef<Expr(const Var*)> addressOf_;
};

bool holdsMbarriers(Body body, Aliases& aliases, const Var* data) {
  return findExpr(body, [&](Expr e) {
    const Call* init = asCall(e, Intrinsic::MbarrierInit);
    const Var* base = init ? baseOf(mbarrierOf(*init)) : nullptr;
    return base && aliases.rootOf(base) == data;
  });
}

}  // namespace

SharedLayout::SharedLayout(PassContext& context, SiteCursor& cursor, Aliases& aliases, const Kernel& kernel)
    : build_(context.build), figures_(context.figures) {
  const auto isShared = [](Stmt s) {
    return s->as<Allocate>() && s->cast<Allocate>().buffer->scope().kind == MemoryKind::Shared;
  };
  if (!findStmt(kernel.body, isShared)) return;
  StmtList nest;
  kernel.emit(build_, nest);
  LetInliner lets(build_);
  const Accesses accesses(build_, aliases, nest, {.lets = &lets});
  std::vector<SharedArray> arrays;
  for (const Accesses::Statement& statement : accesses.statements) {
    if (!isShared(statement.stmt)) continue;
    const auto* allocate = statement.stmt->as<Allocate>();
    arrays.push_back(
        {allocate, bytesOf(build_, cursor.at(statement.site), lets, accesses, *allocate->buffer, statement.site)});
  }

  std::vector<LiveRange> ranges;
  int64_t apart = 0;
  // Where warps run freely, the order of the text says nothing of when a buffer is in use. Any may be swizzled.
  const bool isFree = runsFreely(kernel.body);
  bool isDynamic = isFree;
  for (const auto& [allocate, bytes] : arrays) {
    const std::optional<int64_t> size = literalValue(bytes);
    isDynamic |= !size || allocate->buffer->scope().isDynamicShared();
    if (!size) continue;
    ranges.push_back({allocate->buffer->data, *size, *size >= kLeastSaving ? kAlignment : kSmallAlignment});
    // Even a small box starts at its swizzle's period.
    if (isFree) {
      const bool isBarriers = holdsMbarriers(kernel.body, aliases, allocate->buffer->data);
      ranges.back().place = apart = roundUp(apart, isBarriers ? kSmallAlignment : kSwizzlePeriod);
    }
    apart += roundUp(*size, kSmallAlignment);
  }
  // A pool of bytes that is laid out already stays as it is.
  const Buffer& first = *arrays[0].allocate->buffer;
  if (arrays.size() == 1 && first.dtype == kUInt8 && first.scope().isDynamicShared() &&
      first.shape[0]->effect == Effect::Pure && !accesses.definesPartOf(first.shape[0]) &&
      equal(lets(first.shape[0]), first.shape[0])) {
    return;
  }
  const int64_t packed = isFree ? apart : planMemory(accesses, ranges);
  const bool isPooled = isDynamic || apart > Target::kMaxStaticSharedBytes || apart - packed >= kLeastSaving;
  if (figures_) figure_ = figureOf(accesses, aliases, ranges, isPooled, isFree);
  if (!isPooled) return;

  build_.loc = arrays[0].allocate->loc;
  for (const LiveRange& range : ranges) {
    places_[range.data] = {build_.index(range.place), Span{range.place, range.place + range.size}};
  }
  Expr end = build_.index(packed);
  for (const auto& [allocate, bytes] : arrays) {
    if (bytes->as<IntImm>()) continue;
    const int64_t alignment = isFree ? kSwizzlePeriod : kAlignment;
    const Expr start = build_.mul(build_.floorDiv(build_.add(end, alignment - 1), alignment), alignment);
    places_[allocate->buffer->data] = {start, std::nullopt};
    end = build_.add(start, bytes);
  }
  isDynamic |= packed > Target::kMaxStaticSharedBytes;
  pool_ =
      build_.buffer({.name = "shared_pool",
                     .dtype = kUInt8,
                     .data = build_.pointer("shared_pool", kUInt8, Scope::named(isDynamic ? "shared.dyn" : "shared")),
                     .shape = build_.list({end}),
                     .alignment = kAlignment});
  if (packed < apart) {
    context.diagnostics.remark(build_.loc, "shared buffers that are not in use together take ", packed,
                               " bytes instead of ", apart);
  }
}

std::optional<SharedLayout::Span> SharedLayout::spanOf(const Var* data) const {
  const auto place = places_.find(data);
  return place == places_.end() ? std::nullopt : place->second.span;
}

Body SharedLayout::apply(Body body) const {
  if (!figure_.ranges.empty()) figures_->memories.push_back(figure_);
  if (!pool_) return body;
  const auto addressOf = [&](const Var* data) {
    const auto place = places_.find(data);
    return place == places_.end() ? nullptr : build_.addressOf(pool_, {place->second.offset});
  };
  Allocate pool;
  pool.loc = pool_->loc;
  pool.buffer = pool_;
  pool.annotations = build_.annotate({}, keys::kSynchronized, build_.datum(build_.integer(1)));
  StmtList out{build_.stmt(pool)};
  out.append(PoolViews(build_, addressOf).apply(body));
  return build_.list(out);
}

}  // namespace tirflat
