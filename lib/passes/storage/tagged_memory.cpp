#include "passes/storage/tagged_memory.h"

#include <algorithm>
#include <numeric>

#include "passes/utils/memory_planning.h"
#include "tirflat/analysis/layout.h"
#include "tirflat/arith/scoped_rewriter.h"
#include "tirflat/support/integer_math.h"

namespace tirflat {
namespace {

/// The allocations in one memory, measured in bits.
struct Demand {
  std::vector<LiveRange> ranges;
  std::vector<const Allocate*> allocations;
  /// The room at the start that parameters take.
  int64_t reserved = 0;
};

class Measure final : public ScopedRewriter {
 public:
  explicit Measure(PassContext& context)
      : ScopedRewriter(context.build), context_(context), demands_(context.memories.size()) {}

  VarMap<int64_t> place() {
    reserveParams();
    run();
    for (size_t i = 0; i < demands_.size(); ++i) place(context_.memories[i], demands_[i]);
    return std::move(places_);
  }

 private:
  static int64_t alignmentOf(const TaggedMemory& memory) {
    return std::lcm(std::lcm(memory.unitBits, int64_t{8}), std::max<int64_t>(memory.alignmentBits, 1));
  }

  /// The most that the buffer can need.
  int64_t bitsOf(const Buffer& buffer, const TaggedMemory& memory, SourceLoc loc) {
    const Layout layout(analyzer, build, buffer);
    Interval bits = Interval::point(buffer.dtype.totalBits());
    for (size_t group = 0; group < layout.groupCount(); ++group) {
      bits = bits * Interval::point(std::max<int64_t>(analyzer.bounds(layout.allocationSize(group)).hi, 0));
    }
    if (!bits.hasUpper() || buffer.dtype.isScalable()) {
      fail(loc, "cannot prove that '", buffer.name, "' fits in '", memory.scope, "', which holds ", memory.capacityBits,
           " bits; give it a constant size, or assert a bound on its size");
    }
    if (bits.hi > memory.capacityBits) {
      fail(loc, "'", buffer.name, "' needs ", bits.hi, " bits, but '", memory.scope, "' holds ", memory.capacityBits);
    }
    return bits.hi;
  }

  /// With no head address a pointer says nothing, so parameters lie at the start of their memory, in order.
  void reserveParams() {
    for (const Param& param : context_.function.params) {
      for (size_t i = 0; param.buffer && i < demands_.size(); ++i) {
        const TaggedMemory& memory = context_.memories[i];
        if (memory.scope != param.buffer->scope().name || memory.headAddress) continue;
        places_[param.buffer->data] = demands_[i].reserved;
        demands_[i].reserved += roundUp(bitsOf(*param.buffer, memory, param.buffer->loc), alignmentOf(memory));
      }
    }
  }

  void rewriteStmt(Stmt s, StmtList& out) override {
    const auto* allocate = s->as<Allocate>();
    if (allocate && allocate->buffer->scope().isTagged()) {
      const Buffer& buffer = *allocate->buffer;
      const TaggedMemory& memory = memoryOf(context_, buffer.scope(), s->loc);
      if (!allocate->contents.empty())
        fail(s->loc, "constant data cannot be placed in '", memory.scope, "'; copy it there");
      Demand& demand = demands_[static_cast<size_t>(&memory - context_.memories.data())];
      demand.ranges.push_back(
          {buffer.data, bitsOf(buffer, memory, s->loc), std::lcm(alignmentOf(memory), buffer.dtype.bits)});
      demand.allocations.push_back(allocate);
    }
    out.push_back(descend(s));
  }

  Expr rewriteExpr(Expr e) override { return e; }

  void place(const TaggedMemory& memory, Demand& demand) {
    if (demand.ranges.empty()) return;
    Aliases aliases(build);
    const Accesses accesses(build, aliases, context_.function.body);
    int64_t total = demand.reserved + planMemory(accesses, demand.ranges);
    if (total > memory.capacityBits) {
      total = demand.reserved + planMemory(accesses, demand.ranges, Escaped::UntilLastUse);
      if (total <= memory.capacityBits) {
        context_.diagnostics.warning(demand.allocations[0]->loc, "the buffers in '", memory.scope,
                                     "' fit only by taking each other's room; an external function must be done with "
                                     "one by the last call that names it");
      }
    }
    for (size_t i = 0; i < demand.ranges.size(); ++i) {
      const LiveRange& range = demand.ranges[i];
      if (demand.reserved + range.place + range.size > memory.capacityBits) refuse(memory, demand, i, total);
      places_[range.data] = demand.reserved + range.place;
    }
  }

  [[noreturn]] static void refuse(const TaggedMemory& memory, const Demand& demand, size_t culprit, int64_t total) {
    constexpr size_t kMostNotes = 8;
    const LiveRange& range = demand.ranges[culprit];
    const Allocate& allocate = *demand.allocations[culprit];
    Diagnostic error{Severity::Error, allocate.loc,
                     concat("no room for '", allocate.buffer->name, "' in '", memory.scope, "', which holds ",
                            memory.capacityBits, " bits; the buffers that are in use together need ", total)};
    for (size_t i = 0; i < demand.ranges.size() && error.notes.size() < kMostNotes; ++i) {
      const LiveRange& other = demand.ranges[i];
      if (i == culprit || other.first > range.last || other.last < range.first) continue;
      error.note(demand.allocations[i]->loc, "'", demand.allocations[i]->buffer->name, "' takes ", other.size,
                 " bits at the same time");
    }
    throw InputError(std::move(error));
  }

  PassContext& context_;
  /// One for each of the context's memories.
  std::vector<Demand> demands_;
  VarMap<int64_t> places_;
};

}  // namespace

void untagBuiltinMemories(PassContext& context) {
  constexpr std::string_view kBuiltins[] = {"global.vtcm",           "global.workspace",    "global.texture",
                                            "global.texture-weight", "global.texture-nhwc", "local.var"};
  Rewriter rewriter(context.build);
  bool found = false;
  walkStmts(context.function.body, [&](Stmt s) {
    const Var* data = s->as<Allocate>() ? s->cast<Allocate>().buffer->data : nullptr;
    if (!data || std::ranges::count(kBuiltins, data->scope.name) == 0) return;
    if (std::ranges::count(context.memories, data->scope.name, &TaggedMemory::scope) > 0) return;
    const Scope plain = Scope::named(data->scope.name.substr(0, data->scope.name.find('.')));
    rewriter.replace(data, context.build.pointer(data->name, data->pointee, plain));
    found = true;
  });
  if (found) rewriter.run();
}

const TaggedMemory& memoryOf(const PassContext& context, const Scope& scope, SourceLoc loc) {
  std::vector<std::string_view> known;
  for (const TaggedMemory& memory : context.memories) {
    if (memory.scope == scope.name) return memory;
    known.push_back(memory.scope);
  }
  fail(loc, "nothing is known of the memory '", scope.name, "'; describe it under \"memories\" in --config",
       didYouMean(scope.name, known));
}

VarMap<int64_t> placeTaggedAllocations(PassContext& context) {
  const auto isTagged = [](Stmt s) { return s->as<Allocate>() && s->cast<Allocate>().buffer->scope().isTagged(); };
  if (context.memories.empty() && !findStmt(context.function.body, isTagged)) return {};
  return Measure(context).place();
}

}  // namespace tirflat
