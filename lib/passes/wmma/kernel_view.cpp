#include "passes/wmma/kernel_view.h"

#include "tirflat/analysis/kernel.h"
#include "tirflat/ir/intrinsic_calls.h"
#include "tirflat/ir/keys.h"
#include "tirflat/ir/rewriter.h"
#include "tirflat/ir/walk.h"
#include "tirflat/script/script.h"
#include "tirflat/support/integer_math.h"

namespace tirflat::wmma {
namespace {

/// `sum < 0` in the same form, without the `varying` variables.
std::optional<Linear> uniformNegative(Analyzer& facts, const Linear& sum, Vars varying) {
  if (sum.overflowed) return std::nullopt;
  Linear fixed;
  Linear moving(sum.constant);
  for (const Term& term : sum.terms) {
    (facts.dependsOn(Linear(term.atom), varying) ? moving : fixed).add(term.atom, term.coefficient);
  }
  if (moving.isConstant()) return sum;
  if (facts.provesNonNegative(sum)) return 0;
  if (facts.provesLess(sum, 0)) return -1;
  // The fixed part steps by `period`, so it cannot stop within a shorter stretch that lies between two steps.
  const Interval stretch = facts.bounds(moving);
  const int64_t period = facts.knownFactor(fixed);
  if (!stretch.finite() || period == 0 || floorDiv(stretch.lo, period) != floorDiv(stretch.hi, period)) {
    return std::nullopt;
  }
  return fixed + stretch.lo;
}

Expr uniformComparison(const KernelView& kernel, const Binary& comparison, Vars varying,
                       FunctionRef<Linear(Linear)> change) {
  Analyzer& facts = kernel.facts;
  Linear difference = change(facts.linear(comparison.left) - facts.linear(comparison.right));
  BinaryOp op = comparison.op;
  if (op == BinaryOp::Equal || op == BinaryOp::NotEqual) {
    if (difference.overflowed || facts.dependsOn(difference, varying)) return nullptr;
  } else {
    if (op == BinaryOp::Greater || op == BinaryOp::GreaterEqual) difference = difference * -1;
    if (op == BinaryOp::LessEqual || op == BinaryOp::GreaterEqual) difference = difference - 1;
    const auto uniform = uniformNegative(facts, difference, varying);
    if (!uniform) return nullptr;
    difference = *uniform;
    op = BinaryOp::Less;
  }
  const Expr left = facts.expr(difference - difference.constant, comparison.left->type);
  return facts.simplify(kernel.build.fold(op, left, kernel.build.index(-difference.constant)));
}

}  // namespace

Pointers::Pointers(const Function& function) : parametersMayOverlap_(!hasFlag(function.attributes, keys::kNoAlias)) {
  for (const Param& param : function.params) {
    origins_[param.var] = {Source::Caller};
    if (param.buffer) origins_[param.buffer->data] = {Source::Caller, param.buffer->alignment};
  }
  for (const Var* symbol : function.symbols) origins_[symbol] = {Source::Caller};
  walkStmts(function.body, [&](Stmt s) {
    if (const auto* let = s->as<Let>(); let && let->var->type.isHandle()) {
      const Var* base = baseOf(let->value);
      if (base && origins_.get(base).base) base = origins_.get(base).base;
      origins_[let->var] = {Source::Computed, 0, base};
    }
    if (const auto* allocate = s->as<Allocate>()) {
      origins_[allocate->buffer->data].alignment = allocate->buffer->alignment;
    }
  });
}

bool Pointers::mayOverlap(const Var* a, const Var* b) const {
  if (const Var* base = origins_.get(a).base) a = base;
  if (const Var* base = origins_.get(b).base) b = base;
  const Source first = origins_.get(a).source;
  const Source second = origins_.get(b).source;
  if (a == b || first == Source::Computed || second == Source::Computed) return true;
  return parametersMayOverlap_ && first == Source::Caller && second == Source::Caller;
}

int Pointers::alignmentOf(const Buffer& buffer) const {
  const Origin& origin = origins_.get(buffer.data);
  if (origin.source == Source::Computed) return 0;
  return origin.alignment != 0 ? origin.alignment : buffer.alignment;
}

Warps::Warps(Builder& build, const Outline& outline) : build_(build) {
  for (NodeId id = 0; id < outline.size(); ++id) {
    const Stmt s = outline[id].stmt;

    if (s->as<Jump>()) fail(s->loc, "a thread may leave its warp here; use a guard around the statements instead");
  }

  const Kernel kernel = Kernel::of(outline[0].stmt->cast<For>());
  int64_t missing = kWarpSize;
  bool straddles = false;
  for (int dimension = 0; dimension < 3; ++dimension) {
    const Launch* launch = kernel.find(ThreadAxis::thread(dimension));
    if (!launch) continue;
    const int64_t extent = kernel.threadExtent(dimension).value_or(0);
    if (extent < 1 || extent > Target::kMaxThreadsPerBlock) {
      fail(launch->loc, launch->axis.tag, " has ", describe(launch->extent), " threads; it needs a constant from 1 to ",
           Target::kMaxThreadsPerBlock);
    }
    const int64_t lanes = std::min(extent, missing);
    straddles |= extent % lanes != 0 || missing % lanes != 0;
    missing /= lanes;
    count_ *= extent / lanes;
    dimensions_.push_back({launch->var, {build.renew(launch->var), extent / lanes}, {build.renew(launch->var), lanes}});
    if (lanes == 1) continue;
    lanes_.insert(lanes_.begin(), dimensions_.back().lane);
    varying_.append(VarList{launch->var, lanes_[0].var});
  }
  if (straddles || missing != 1) {
    fail(kernel.launches.back().loc, "a block of ", *kernel.threadExtent(0), "x", *kernel.threadExtent(1), "x",
         *kernel.threadExtent(2),
         " threads does not divide into equal boxes of 32; use extents such as 32x4x1 or 2x16x4");
  }
}

void Warps::bind(Analyzer& facts) const {
  for (const Dimension& d : dimensions_) bindLoops(facts, build_, {d.warp, d.lane});
}

Linear Warps::split(Analyzer& facts, Linear sum) const {
  for (const Dimension& d : dimensions_) {
    if (d.lane.extent == 1) continue;
    sum = facts.refine(sum, d.thread, facts.linear(d.warp.var) * d.lane.extent + facts.linear(d.lane.var));
  }
  return sum;
}

Expr Warps::join(Expr e) const {
  SmallVector<Replacement> replacements;
  for (const Dimension& d : dimensions_) {
    replacements.push_back({d.warp.var, build_.floorDiv(d.thread, d.lane.extent)});
    replacements.push_back({d.lane.var, d.warp.extent == 1 ? d.thread : build_.floorMod(d.thread, d.lane.extent)});
  }
  return substitute(build_, e, replacements);
}

Expr Warps::number() const {
  Expr number = build_.integer(0);
  for (size_t i = dimensions_.size(); i-- > 0;) {
    const NestLoop& warp = dimensions_[i].warp;
    if (warp.extent > 1) number = build_.add(build_.mul(number, warp.extent), build_.convert(warp.var, kInt32));
  }
  return join(number);
}

NodeId KernelView::findWriter(Expr e, NodeId begin, NodeId end) const {
  NodeId first = kNoNode;
  walk(e, [&](Expr inner) {
    const auto* load = inner->as<Load>();
    const NodeId writer = load ? findUser(load->buffer->data, begin, end, kNoNode, /*writers=*/true) : kNoNode;
    if (writer != kNoNode) first = end = writer;
  });
  return first;
}

NodeId KernelView::findUser(const Var* data, NodeId begin, NodeId end, NodeId except, bool writers) const {
  NodeId first = kNoNode;
  const auto search = [&](const Var* other) {
    if (!pointers.mayOverlap(data, other)) return;
    const Outline::Uses& uses = outline.usesOf(other);
    for (const NodeId user : between(writers ? uses.writers : uses.users, begin, end)) {
      if (user != except) return void(first = end = user);
    }
  };
  search(data);
  for (const Var* other : pointers.isComputed(data) ? outline.pointers() : outline.foreignPointers()) search(other);
  return first;
}

Position::Position(const KernelView& kernel, NodeId id) : scope_(kernel.facts) {
  kernel.outline.learn(kernel.facts, id);
  kernel.warps.bind(kernel.facts);
  kernel.build.loc = kernel.outline.loc(id);
}

Position::Position(const KernelView& kernel, const Nest& nest) : Position(kernel, nest.root) {
  bindLoops(kernel.facts, kernel.build, nest.loops);
  kernel.build.loc = kernel.outline.loc(nest.store);
}

void trimToGuard(const KernelView& kernel, Nest& nest) {
  if (!nest.guard) return;
  const Position position(kernel, nest);
  kernel.facts.assume(nest.guard);
  for (NestLoop& loop : nest.loops) {
    loop.extent = std::clamp<int64_t>(kernel.facts.bounds(loop.var).hi, 0, loop.extent - 1) + 1;
  }
}

Expr uniformCondition(const KernelView& kernel, Expr condition, Vars varying, FunctionRef<Linear(Linear)> change) {
  const auto uniform = [&](Expr part) { return uniformCondition(kernel, part, varying, change); };

  if (const Call* hint = asCall(condition, Intrinsic::Likely)) return uniform(hint->args[0]);
  if (const auto* unary = condition->as<Unary>(); unary && unary->op == UnaryOp::Not) {
    const Expr operand = uniform(unary->operand);
    return operand ? kernel.build.negation(operand) : nullptr;
  }
  const auto* binary = condition->as<Binary>();
  if (binary && (binary->op == BinaryOp::And || binary->op == BinaryOp::Or)) {
    const Expr left = uniform(binary->left);
    const Expr right = uniform(binary->right);
    return left && right ? kernel.build.fold(binary->op, left, right) : nullptr;
  }
  if (binary && isComparison(binary->op) && binary->left->type.isIndex()) {
    return uniformComparison(kernel, *binary, varying, change);
  }
  return kernel.facts.dependsOn(condition, varying) ? nullptr : condition;
}

void requireWholeWarps(const KernelView& kernel, NodeId id) {
  const Vars varying = kernel.warps.varying();
  const auto split = [&](const Linear& sum) { return kernel.warps.split(kernel.facts, sum); };
  while ((id = kernel.outline[id].parent) != kNoNode) {
    const Stmt s = kernel.outline[id].stmt;
    const auto* loop = s->as<For>();
    const auto* attr = s->as<Attr>();
    if ((attr && attr->value->effect == Effect::Pure) || (loop && (loop->isThread() || loop->literalExtent()))) {
      continue;
    }
    const Position position(kernel, id);
    forEachExpr(s, [&](Expr e) {
      if (loop ? !kernel.facts.dependsOn(split(kernel.facts.linear(e)), varying)
               : uniformCondition(kernel, e, varying, split) != nullptr)
        return;
      fail(s->loc, "`", describe(e), "` may differ between the threads of a warp, which must all make a tensor-core ",
           "call together; let it depend on whole warps only");
    });
  }
}

}  // namespace tirflat::wmma
