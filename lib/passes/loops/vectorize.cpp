// Turns a `T.vectorized` loop into statements on vectors.
//
//   for v in T.vectorized(4):                    if i * 4 < 64:
//       if i * 4 + v < 64:                 =>        B[i * 4:i * 4 + 4] = A[i * 4:i * 4 + 4] * T.Broadcast(s, 4)
//           B[i * 4 + v] = A[i * 4 + v] * s
//
// A condition must be the same in all lanes, and no lane may touch what another stores. Failing that, narrower vectors
// are tried, then vectors where all lanes pass their guards beside a scalar loop for the edge, and last the loop stays
// scalar. Alignment is the business of `split-vectors`.
//
// TVM's matching pass is VectorizeLoop.

#include <unordered_set>

#include "tirflat/analysis/control_flow.h"
#include "tirflat/analysis/dependences.h"
#include "tirflat/analysis/let_inliner.h"
#include "tirflat/arith/scoped_rewriter.h"
#include "tirflat/ir/walk.h"
#include "tirflat/passes/pass.h"
#include "tirflat/script/script.h"
#include "tirflat/support/integer_math.h"

namespace tirflat {
namespace {

constexpr int kMostLanes = 128;
/// A loop that stays scalar is unrolled if it is no longer than this.
constexpr int kLongestUnrolled = 16;

/// One attempt to run a body for `lanes` values of `var` at once, from `first` on.
class Widener {
 public:
  Widener(Builder& build, Analyzer& analyzer, const Var* var, Expr first, int lanes, bool mayAssume)
      : build_(build), analyzer_(analyzer), var_(var), first_(first), lanes_(lanes), mayAssume_(mayAssume) {}

  /// The result means nothing if there is an `obstacle` afterwards.
  Body widen(Body body) {
    StmtList out;
    for (const Stmt s : body) {
      build_.loc = s->loc;
      if (!obstacle.empty()) break;
      const Stmt wide = widen(s);
      const auto* branch = wide->as<If>();
      out.append(branch && isLiteral(branch->condition, 1) ? branch->thenBody : only(wide));
    }
    return build_.list(out);
  }

  std::string obstacle;
  /// What must hold for the result to be right. Null unless `mayAssume` was given.
  Expr assumption = nullptr;

 private:
  template <class Node, class... Parts>
  Node decline(Node unchanged, const Parts&... reason) {
    if (obstacle.empty()) obstacle = concat(reason...);
    return unchanged;
  }

  bool mentionsVectorLet(Expr e) const {
    return !vectorLets_.empty() && findExpr(e, [&](Expr part) { return vectorLets_.contains(part); });
  }
  bool isDivergent(Expr e) const { return e && (mentions(e, var_) || mentionsVectorLet(e)); }
  /// Whether the value may change while the body runs. What all lanes load does not, or one would store to it.
  bool moves(Expr e) const {
    return findExpr(e, [&](Expr part) { return moving_.contains(part); });
  }
  Expr inLane(Expr e, int lane) { return substitute(build_, inliner_(e), {{var_, build_.add(first_, int64_t{lane})}}); }
  Expr asVector(Expr e) { return e->type.isScalar() ? build_.broadcast(e, lanes_) : e; }

  Stmt widen(Stmt s) {
    switch (s->kind) {
      case StmtKind::Let: return widenLet(s->cast<Let>());
      case StmtKind::Store: return widenStore(s->cast<Store>());
      case StmtKind::Declare:
        forEachExpr(s, [&](Expr e) { isDivergent(e) ? decline(e, "a buffer's geometry depends on it") : e; });
        return s;
      case StmtKind::If: {
        If branch = s->cast<If>();
        branch.condition = uniform(branch.condition);
        branch.thenBody = widen(branch.thenBody);
        branch.elseBody = widen(branch.elseBody);
        return build_.stmt(branch);
      }
      case StmtKind::For: {
        const auto& loop = s->cast<For>();
        if (loop.isThread() || isDivergent(loop.begin) || isDivergent(loop.end) || isDivergent(loop.step)) {
          return decline(s, "the loop over '", loop.var->name, "' differs between lanes");
        }
        for (const Expr bound : {loop.begin, loop.end, loop.step}) {
          if (bound) widen(bound);
        }
        moving_.insert(loop.var);
        return build_.withBody(loop, widen(loop.body));
      }
      case StmtKind::Attr: {
        const auto& attr = s->cast<Attr>();
        if (isDivergent(attr.value)) return decline(s, "the attribute '", attr.key, "' depends on it");
        return build_.withBody(attr, widen(attr.body));
      }
      default: return decline(s, "it holds more than stores, lets, branches and loops");
    }
  }

  Stmt widenLet(const Let& let) {
    if (let.var->type.isHandle()) return decline(&let, "it defines the pointer '", let.var->name, "'");
    const auto [var, value] = widenBinding(let.var, let.value);
    var == let.var ? analyzer_.bindValue(var, value) : void(inliner_.learn(let));
    return build_.let(var, value);
  }

  /// The variable becomes a vector if its value does.
  Replacement widenBinding(const Var* var, Expr value) {
    const Expr wide = widen(value);
    lets_.insert(var);
    if (moves(value)) moving_.insert(var);
    vectorLets_.erase(var);
    if (wide->type == var->type) return {var, wide};
    return {vectorLets_[var] = build_.var(var->name, wide->type), wide};
  }

  Expr widenLetIn(const LetIn& let) {
    // Written out, an index shows its stride. An inner let must not take over a name that this moves.
    const auto captures = [&](Expr e) {
      return e->as<LetIn>() && (e->cast<LetIn>().var == let.var || mentions(let.value, e->cast<LetIn>().var));
    };
    if (let.var->type.isIndex() && isCheapToCopy(let.value) && !findExpr(let.body, captures)) {
      return widen(substitute(build_, let.body, {{let.var, let.value}}));
    }
    const auto outer = vectorLets_;
    const auto [var, value] = widenBinding(let.var, let.value);
    const Expr body = widen(let.body);
    vectorLets_ = outer;
    if (!obstacle.empty() || (value == let.value && body == let.body)) return &let;
    return build_.letIn(var, value, var == let.var ? body : asVector(body));
  }

  Stmt widenStore(const Store& store) {
    if (store.predicate || !store.buffer->isFlat()) {
      return decline(&store, "'", store.buffer->name, "' is not flat, or has a predicate");
    }
    const Expr value = widen(store.value);
    const Expr index = widenIndex(store.indices[0]);
    const auto* ramp = index->as<Ramp>();
    if (!ramp || moves(store.indices[0])) {
      return decline(&store, "two lanes may store to one element of '", store.buffer->name, "'");
    }
    return obstacle.empty() ? build_.store(store.buffer, {index}, asVector(value)) : &store;
  }

  /// A ramp if the lanes are evenly spaced and apart, and a scalar if they are equal.
  Expr widenIndex(Expr index) {
    if (const std::optional<int64_t> stride = strideOf(index))
      return spaced(analyzer_.simplify(inLane(index, 0)), *stride, index->type);
    const Expr general = widen(index);
    index = inliner_(index);
    if (!obstacle.empty() || general->type.isScalar() || mentionsVectorLet(index) || !index->type.isIndex()) {
      return general;
    }
    const Expr base = analyzer_.simplify(inLane(index, 0));
    const Linear start = analyzer_.linear(base);
    const Linear stride = analyzer_.linear(inLane(index, 1)) - start;
    if (!stride.isConstant()) return general;
    for (int lane = 2; lane < lanes_; ++lane) {
      if (!(analyzer_.linear(inLane(index, lane)) - start == stride * lane)) return general;
    }
    return spaced(base, stride.constant, index->type);
  }

  Expr spaced(Expr base, int64_t stride, DType type) {
    return stride == 0 ? base : build_.ramp(base, build_.constant(stride, type), lanes_);
  }

  /// For the usual index, a sum with a multiple of the variable in it. Its lanes need not be tried one by one.
  std::optional<int64_t> strideOf(Expr index) {
    if (!index->isPlain || !index->type.isIndex() || !vectorLets_.empty() || !mentions(index, var_))
      return std::nullopt;
    const Linear sum = analyzer_.linear(index);
    const auto isFixed = [&](Term term) {
      return term.atom->var() == var_ || !analyzer_.dependsOn(Linear(term.atom), Vars(&var_, 1));
    };
    const int64_t stride = sum.coefficientOf(var_);
    const bool isSimple = !sum.overflowed && stride > 0 && stride < 1 << 20 && std::ranges::all_of(sum.terms, isFixed);
    return isSimple && !analyzer_.isData(index) ? std::optional(stride) : std::nullopt;
  }

  /// A scalar that the condition equals in every lane.
  Expr uniform(Expr condition) {
    if (!isDivergent(condition)) return widen(condition);
    condition = inliner_(condition);
    if (const Call* likely = asCall(condition, Intrinsic::Likely)) return uniform(likely->args[0]);
    if (const auto* negation = condition->as<Unary>()) return build_.negation(uniform(negation->operand));
    const auto* binary = condition->as<Binary>();
    if (binary && (binary->op == BinaryOp::And || binary->op == BinaryOp::Or)) {
      const Expr left = uniform(binary->left);
      return build_.fold(binary->op, left, uniform(binary->right));
    }
    if (binary && isComparison(binary->op) && binary->left->type.isIndex() && !mentionsVectorLet(binary)) {
      widen(binary->left);
      widen(binary->right);
      const Trend trend = trendOf(*binary);
      const Expr unwrapped = build_.both(staysUnwrapped(binary->left), staysUnwrapped(binary->right));
      if (trend == Trend::Constant && !unwrapped) return analyzer_.simplify(inLane(condition, 0));
      if (trend != Trend::Unknown && mayAssume_ && isKnownBeforehand(condition)) {
        assumption = build_.both(assumption, unwrapped);
        assumption = build_.both(assumption, build_.both(inLane(condition, 0), inLane(condition, lanes_ - 1)));
        return build_.boolean(true);
      }
    }
    return decline(condition, "`", describe(condition), "` may differ between lanes");
  }

  /// That data does not wrap between the first lane and the last. Null if it cannot.
  Expr staysUnwrapped(Expr e) {
    if (!isDivergent(e) || !analyzer_.isData(e)) return nullptr;
    const Expr first = inLane(e, 0);
    const Expr last = inLane(e, lanes_ - 1);
    const bool rises = (analyzer_.linear(last) - analyzer_.linear(first)).constant >= 0;
    const Expr ordered = build_.fold(rises ? BinaryOp::LessEqual : BinaryOp::GreaterEqual, first, last);
    return analyzer_.proves(ordered) ? nullptr : ordered;
  }

  /// How a comparison changes from lane to lane.
  enum class Trend : uint8_t { Constant, Monotonic, Unknown };

  /// An ordering tests the sign of a gap, which is the sign of its quotient by any factor of its variable part.
  Trend trendOf(const Binary& comparison) {
    const int sign = comparison.op == BinaryOp::Greater || comparison.op == BinaryOp::LessEqual ? -1 : 1;
    const auto gapIn = [&](int lane) {
      return (analyzer_.linear(inLane(comparison.left, lane)) - analyzer_.linear(inLane(comparison.right, lane))) *
             sign;
    };
    const Linear gap = gapIn(0);
    const Linear step = gapIn(1) - gap;
    const bool isOrdering = comparison.op != BinaryOp::Equal && comparison.op != BinaryOp::NotEqual;
    const int64_t factor = isOrdering ? std::max<int64_t>(analyzer_.knownFactor(gap - gap.constant), 1) : 1;
    bool constant = true;
    bool monotonic = isOrdering;
    for (int lane = 1; lane < lanes_; ++lane) {
      const Linear other = gapIn(lane);
      if (!(other - gap).isConstant()) return Trend::Unknown;
      constant &= floorDiv(other.constant, factor) == floorDiv(gap.constant, factor);
      monotonic &= other - gap == step * lane;
    }
    return constant ? Trend::Constant : monotonic ? Trend::Monotonic : Trend::Unknown;
  }

  /// Whether it can be evaluated before the body, outside any guard.
  bool isKnownBeforehand(Expr e) const {
    return e->effect == Effect::Pure && !moves(e) && isSafeAnywhere(e) &&
           !findExpr(e, [&](Expr part) { return lets_.contains(part); });
  }

  /// Gives a scalar if the value is the same in all lanes.
  Expr widen(Expr e) {
    if (!obstacle.empty()) return e;
    if (!e->type.isScalar()) return decline(e, "it holds vectors already");
    if (e->effect == Effect::ChangesState || e->type.isHandle()) {
      return decline(e, "it holds a call with effects, or a pointer");
    }
    if (e == var_) return build_.ramp(first_, build_.constant(1, var_->type), lanes_);
    if (const auto found = vectorLets_.find(e); found != vectorLets_.end()) return found->second;
    if (const auto* load = e->as<Load>()) return widenLoad(*load);
    if (const auto* let = e->as<LetIn>()) return widenLetIn(*let);
    if (const Call* choice = asCall(e, Intrinsic::IfThenElse)) return widenChoice(*choice);

    ExprList operands;
    bool anyVector = false;
    bool changed = false;
    forEachOperand(e, [&](Expr operand) {
      operands.push_back(widen(operand));
      changed |= operands.back() != operand;
      anyVector |= !operands.back()->type.isScalar();
    });
    if (!obstacle.empty()) return e;
    if (!anyVector) return changed ? inLane(e, 0) : e;
    for (Expr& operand : operands) operand = asVector(operand);
    return rebuild(e, operands);
  }

  Expr rebuild(Expr e, Exprs operands) {
    const DType type = e->type.withLanes(lanes_);
    if (const auto* unary = e->as<Unary>()) return build_.unary(unary->op, operands[0]);
    if (const auto* binary = e->as<Binary>()) {
      const bool isLazy = binary->op == BinaryOp::And || binary->op == BinaryOp::Or;
      if (isLazy && binary->right->effect != Effect::Pure) {
        return decline(e, "`", describe(binary->left), "` guards a read");
      }
      return build_.binary(binary->op, operands[0], operands[1]);
    }
    if (e->kind == ExprKind::Cast) return build_.cast(type, operands[0]);
    if (e->kind == ExprKind::Select) return build_.select(operands[0], operands[1], operands[2]);
    const auto* call = e->as<Call>();
    if (call && call->op == Intrinsic::Likely) return operands[0];
    if (call && (isLanewise(call->op) || call->op == Intrinsic::Reinterpret))
      return build_.call(call->op, operands, type);
    return decline(e, "`", describe(e), "` has no vector form");
  }

  Expr widenLoad(const Load& load) {
    if (load.predicate || !load.buffer->isFlat()) {
      return decline<Expr>(&load, "'", load.buffer->name, "' is not flat, or has a predicate");
    }
    const Expr index = widenIndex(load.indices[0]);
    return index == load.indices[0] ? &load : build_.load(load.buffer, {index});
  }

  Expr widenChoice(const Call& choice) {
    const Expr condition = uniform(choice.args[0]);
    Expr values[] = {widen(choice.args[1]), widen(choice.args[2])};
    if (!obstacle.empty()) return &choice;
    if (values[0]->type != values[1]->type) {
      for (Expr& value : values) value = asVector(value);
    }
    return build_.call(Intrinsic::IfThenElse, {condition, values[0], values[1]}, values[0]->type);
  }

  Builder& build_;
  Analyzer& analyzer_;
  const Var* var_;
  Expr first_;
  int lanes_;
  bool mayAssume_;
  std::unordered_map<Expr, const Var*> vectorLets_;
  /// Of the vector lets, so that indices and conditions show their strides.
  LetInliner inliner_{build_};
  /// Inner loops' variables, and the lets that follow them.
  std::unordered_set<Expr> moving_;
  std::unordered_set<Expr> lets_;
};

class Vectorizer final : public ScopedRewriter {
 public:
  explicit Vectorizer(PassContext& context)
      : ScopedRewriter(context.build), diagnostics_(context.diagnostics), aliases_(build) {}

 private:
  Expr rewriteExpr(Expr e) override { return e; }

  void rewriteStmt(Stmt s, StmtList& out) override {
    const size_t outerThreads = threads_.size();
    if (s->as<For>() && isPerThread(s->cast<For>()) && !build.function().isSynchronized) {
      if (threads_.empty()) uniformity_.emplace(build.list({s}));
      threads_.push_back(s->cast<For>().var);
    }
    s = descend(s);
    threads_.truncate(outerThreads);
    const auto* loop = s->as<For>();
    if (!loop || loop->loopKind != LoopKind::Vectorized) return out.push_back(s);

    const bool isPlain = !loop->step && loop->begin->effect == Effect::Pure;
    const int64_t extent = isPlain ? analyzer.constantValue(build.sub(loop->end, loop->begin)).value_or(0) : 0;
    std::string obstacle = extent > 1 ? "its extent is odd" : "its extent is not a constant above 1";
    const Accesses accesses(build, aliases_, only(s));
    Dependences dependences(build, analyzer, aliases_, accesses);
    std::optional<Dependences> acrossThreads;
    if (!threads_.empty()) acrossThreads.emplace(build, analyzer, aliases_, accesses, threads_, &*uniformity_);
    const auto conflicts = [&](const Access& a, const Access& b) {
      dependences.at(nullptr);  // the two share an analyzer
      const bool meetsOtherThread = acrossThreads && (!a.root() || a.root()->scope.kind != MemoryKind::Local) &&
                                    acrossThreads->mayConflict(a, b, threads_) &&
                                    acrossThreads->mayConflict(a, b, Vars(&loop->var, 1));
      if (acrossThreads) acrossThreads->at(nullptr);
      if (meetsOtherThread) return true;
      // The lanes of a store are a ramp, so at its own index each lane meets only itself.
      const bool isInPlace = a.address.offset && equal(a.address.offset, b.address.offset) &&
                             a.address.unitBits == b.address.unitBits && a.count == b.count;
      return !isInPlace && dependences.mayConflict(a, b, Vars(&loop->var, 1));
    };
    const Access* write = extent > 1 ? dependences.findConflict(conflicts) : nullptr;
    if (write)
      obstacle = concat("a lane may touch an element of '", aliases_.nameOf(write->root()), "' that another stores");
    for (const bool mayAssume : {false, true}) {
      for (int lanes = kMostLanes; lanes > 1 && extent > 1 && !write; lanes /= 2) {
        if (extent % lanes != 0) continue;
        obstacle = tryLanes(*loop, extent / lanes, lanes, mayAssume, out);
        if (obstacle.empty()) return dependences.assumeArgumentsApart(conflicts);
      }
    }
    diagnostics_.remark(loop->loc, "the loop over '", loop->var->name, "' stays scalar: ", obstacle);
    For scalar = *loop;
    scalar.loopKind = extent > 0 && extent <= kLongestUnrolled ? LoopKind::Unrolled : LoopKind::Serial;
    out.push_back(build.stmt(scalar));
  }

  /// Gives what stands in the way, if anything does.
  std::string tryLanes(const For& loop, int64_t groups, int lanes, bool mayAssume, StmtList& out) {
    const Analyzer::Scope scope(analyzer);
    const DType type = loop.var->type;
    const Var* group = build.renew(loop.var);
    const Expr count = build.constant(groups, type);
    analyzer.bindRange(group, build.constant(0, type), count);
    const Expr first = groups == 1 ? loop.begin : build.add(build.mul(group, int64_t{lanes}), loop.begin);
    Widener widener(build, analyzer, loop.var, first, lanes, mayAssume);
    Body body = widener.widen(loop.body);
    build.loc = loop.loc;
    if (!widener.obstacle.empty()) return widener.obstacle;
    if (widener.assumption) {
      const Var* lane = build.renew(loop.var);
      const Body scalar = instantiate(build, loop.body, {{loop.var, build.add(first, lane)}});
      const Stmt edge = build.loop(lane, build.constant(lanes, type), scalar);
      body = build.list({build.ifThen(analyzer.simplify(widener.assumption), body, {edge})});
    }
    if (groups == 1) {
      out.append(body);
    } else {
      out.push_back(build.loop(group, count, body, groups <= kLongestUnrolled ? LoopKind::Unrolled : LoopKind::Serial));
    }
    return {};
  }

  Diagnostics& diagnostics_;
  Aliases aliases_;
  /// Those that run in lockstep, whose lanes may meet too. Once barriers are placed, a loop in which they do has one.
  VarList threads_;
  std::optional<Uniformity> uniformity_;
};

}  // namespace

void vectorize(PassContext& context) { Vectorizer(context).run(); }

}  // namespace tirflat
