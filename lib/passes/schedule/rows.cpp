#include "passes/schedule/rows.h"

#include "passes/schedule/scalars.h"
#include "passes/utils/store_all.h"
#include "tirflat/analysis/dependences.h"
#include "tirflat/ir/walk.h"
#include "tirflat/support/override.h"

namespace tirflat::schedule {
namespace {

bool isLocal(const Buffer& buffer) { return buffer.scope().kind == MemoryKind::Local; }

/// Those that threads can exchange, and that have identities.
bool canAccumulate(DType type) {
  return type.isScalar() && (type.isFloat() ? type.bits >= 16 : type.bits >= 8 && !type.isHandle());
}

bool isUnusual(Expr e) { return e->effect == Effect::ChangesState || !e->type.isScalar() || e->type.isHandle(); }

/// The program as one statement, for the analyses. All its sweeps define `k`.
Stmt asNest(Builder& build, const RowProgram& program) {
  StmtList body;
  for (const RowStep& step : program.steps) {
    StmtList each(step.reduction ? updateOf(build, *step.reduction, step.reduction->terms) : Body());
    each.append(step.body);
    step.kind == RowStep::Scalar ? body.append(each) : body.push_back(build.loop(program.k, program.length, each));
  }
  return build.ifThen(build.boolean(true), body);
}

bool isInSweep(const Access& access, const RowProgram& program) {
  const ControlSite* site = access.site;
  while (site && site->counter != program.k) site = site->parent;
  return site != nullptr;
}

/// Whether one thread makes both accesses to each element, or one of the row's threads makes all.
bool staysInThread(const Access& a, const Access& b, const RowProgram& program) {
  return isInSweep(a, program) == isInSweep(b, program) &&
         (!isInSweep(a, program) ||
          (a.address.offset && a.address.offset->effect == Effect::Pure && equal(a.address.offset, b.address.offset) &&
           a.address.unitBits == b.address.unitBits));
}

class RowMatcher {
 public:
  explicit RowMatcher(Site site) : site_(site), build_(site.build), analyzer_(site.analyzer) {}

  std::variant<RowProgram, std::string> match(const ParallelBody& nest) {
    const Analyzer::Scope scope(analyzer_);
    for (const For* loop : nest.loops) analyzer_.bindLoop(*loop);
    program_.rows = {nest.loops};
    const Body body = withLocalScalars(build_, nest.body);
    if (findExpr(body, &isUnusual)) return "it holds a call with effects, a pointer or a vector";
    const Stmt whole = build_.ifThen(build_.boolean(true), wrapInLoops(build_, nest.loops, body));
    for (size_t i = 0; i < body.size(); ++i) {
      const auto* loop = body[i]->as<For>();
      const std::string obstacle = loop ? takeSweep(*loop, body.first(i), whole) : takeScalar(body[i]);
      if (!obstacle.empty()) return obstacle;
    }
    if (program_.count(RowStep::Reduce) + program_.count(RowStep::Scan) == 0) return "";
    const std::string obstacle = checkMemory();
    if (!obstacle.empty()) return obstacle;
    return program_;
  }

 private:
  std::string takeScalar(Stmt s) {
    const auto isOther = [](Stmt one) {
      const auto* allocate = one->as<Allocate>();
      return allocate ? !isScalar(*allocate->buffer) || !isLocal(*allocate->buffer) || !allocate->contents.empty()
                      : !one->as<Let>() && !one->as<Store>() && !one->as<If>();
    };
    if (findStmt(only(s), isOther)) return "its rows hold more than scalars, stores and loops over their elements";
    if (s->as<Allocate>()) scalars_.push_back(s->cast<Allocate>().buffer);
    scalar({s});
    return {};
  }

  void scalar(ListArg<Stmt> body) { program_.steps.push_back({RowStep::Scalar, build_.list(body)}); }

  std::string takeSweep(const For& outermost, Body before, Stmt whole) {
    const Nest nest = Nest::of(outermost);
    const FusedLoops loops =
        FusedLoops::around(analyzer_, nest.loops(), nest.headers.size() == nest.loops().size() ? nest.body : Body());
    if (!hasFixedBounds(loops.loops, whole))
      return concat("the bounds of ", outermost.var->name, " differ between rows");
    const Expr length = loops.extent(build_, analyzer_);
    if (!program_.k) {
      program_.k = build_.var("k", length->type);
      program_.length = length;
      program_.loc = outermost.loc;
    }
    if (analyzer_.linear(length) != analyzer_.linear(program_.length)) return "its loops differ in length";
    const Analyzer::Scope scope(analyzer_);
    analyzer_.bindRange(program_.k, build_.constant(0, program_.k->type), program_.length);
    SmallVector<Replacement> values;
    loops.unfuse(build_, program_.k, values);
    const Body body = restate(site_, nest.without(build_, loops.loops), values);

    const auto isOther = [](Stmt s) { return !s->as<Let>() && !s->as<Store>() && !s->as<If>(); };
    const auto storesScalar = [&](Stmt s) {
      return s->as<Store>() && std::ranges::count(scalars_, s->cast<Store>().buffer) > 0;
    };
    if (findStmt(body, isOther))
      return concat("the loop over ", outermost.var->name, " holds more than lets, stores and guards");
    const Stmt store = findStmt<Store>(body);
    const Override at(build_.loc, store ? store->loc : outermost.loc);
    if (!findStmt(body, storesScalar)) return program_.steps.push_back({RowStep::Map, body, {}, build_.loc}), "";

    const bool isScan = body.size() > 1 && storesScalar(body[0]) && !findStmt(body.subspan(1), storesScalar);
    const std::optional<Reduction> reduction =
        Reduction::of(build_, before, isScan ? body.first(1) : guardedTerms(body));
    const auto isAccumulator = [&](const Load* target) {
      return std::ranges::count(scalars_, target->buffer) > 0 && canAccumulate(target->type);
    };
    if (!reduction || !std::ranges::all_of(reduction->targets, isAccumulator)) {
      return concat("the partial results of the loop over ", outermost.var->name, " cannot be combined");
    }
    if (isScan && selectsFloats(*reduction)) return "a running selection of floats depends on where a NaN stands";
    if (isScan && mayTakeStart(*reduction)) return "a running selection must keep the first of its ties";
    takeReduction(*reduction, isScan ? body.subspan(1) : Body(), body);
    return {};
  }

  /// `if c: x += a` adds the identity where `c` does not hold.
  Body guardedTerms(Body body) {
    const If* guard = body.size() == 1 ? body[0]->as<If>() : nullptr;
    const Store* store =
        guard && guard->elseBody.empty() && guard->thenBody.size() == 1 ? guard->thenBody[0]->as<Store>() : nullptr;
    const auto sum = store ? Accumulation::of(*store->buffer, store->value) : std::nullopt;
    const Expr identity = sum && sum->terms.size() == 1 ? identityOf(build_, sum->op, store->value->type) : nullptr;
    if (!identity) return body;
    const Expr term = build_.call(Intrinsic::IfThenElse, {guard->condition, sum->terms[0], identity});
    return build_.list({build_.store(store->buffer, store->indices, build_.binary(sum->op, sum->accumulator, term))});
  }

  /// A comparison with a NaN is false either way round, so such a selection is associative only without them.
  static bool selectsFloats(const Reduction& reduction) {
    return std::ranges::any_of(reduction.reducer.results, [](Expr result) {
      return result->as<Select>() &&
             findExpr(result->cast<Select>().condition, [](Expr e) { return e->type.isFloat(); });
    });
  }

  void takeReduction(Reduction reduction, Body uses, Body source) {
    StmtList before, after;
    // A selection is started again, by when what it was started from may have changed.
    for (size_t i = 0; selects(reduction) && i < reduction.targets.size(); ++i) {
      Expr& start = reduction.initial[i];
      if (start->effect != Effect::Pure) start = build_.define("start", reduction.targets[i], before);
    }
    if (selectsFloats(reduction)) redoIfUnordered(reduction, source, before, after);
    ExprList results(reduction.reducer.results), identities(reduction.reducer.identities);
    VarList left(reduction.reducer.left), right(reduction.reducer.right);
    for (size_t i = 0; i < reduction.targets.size(); ++i) {
      const Load* narrow = reduction.targets[i];
      const auto* sum = results[i]->as<Binary>();
      if (!sum || (sum->op != BinaryOp::Add && sum->op != BinaryOp::Mul) || !narrow->type.isFloat() ||
          narrow->type.bits >= 32)
        continue;
      reduction.targets[i] = build_.defineCell(build_.text(narrow->buffer->name, "_wide"), kFloat32, before);
      before.push_back(build_.store(reduction.targets[i], narrow));
      after.push_back(build_.store(narrow, reduction.targets[i]));
      std::rotate(after.begin(), after.end() - 1, after.end());
      uses = replaced(build_, uses, narrow, build_.cast(narrow->type, reduction.targets[i]));
      reduction.terms[i] = build_.cast(kFloat32, reduction.terms[i]);
      left[i] = build_.var(left[i]->name, kFloat32);
      right[i] = build_.var(right[i]->name, kFloat32);
      results[i] = build_.binary(sum->op, left[i], right[i]);
      identities[i] = identityOf(build_, sum->op, kFloat32);
    }
    reduction.reducer = {build_.list(left), build_.list(right), build_.list(results), build_.list(identities)};
    if (!before.empty()) scalar(before);
    program_.steps.push_back({uses.empty() ? RowStep::Reduce : RowStep::Scan, uses, reduction, build_.loc});
    if (!after.empty()) scalar(after);
  }

  /// Notes whether any compared term is a NaN. Such a row is then reduced again, in the source's order.
  void redoIfUnordered(Reduction& reduction, Body source, StmtList& before, StmtList& after) {
    Expr isNaN = nullptr;
    StmtList redo;
    for (size_t i = 0; i < reduction.targets.size(); ++i) {
      redo.push_back(build_.store(reduction.targets[i], reduction.initial[i]));
      const auto* select = reduction.reducer.results[i]->as<Select>();
      if (!select) continue;
      walk(select->condition, [&](Expr e) {
        const auto* test = e->as<Binary>();
        if (!test || !isComparison(test->op) || !test->left->type.isFloat()) return;
        for (const Expr side : {test->left, test->right}) {
          if (!mentionsAny(side, reduction.reducer.right) || mentionsAny(side, reduction.reducer.left)) continue;
          const Expr key = applyReducer(build_, {reduction.reducer.left, reduction.reducer.right, {&side, 1}},
                                        reduction.terms, reduction.terms)[0];
          const Expr own = build_.call(Intrinsic::IsNan, {key});
          if (!isNaN || !findExpr(isNaN, [&](Expr known) { return equal(known, own); })) {
            isNaN = isNaN ? build_.binary(BinaryOp::BitOr, isNaN, build_.cast(kInt32, own)) : build_.cast(kInt32, own);
          }
        }
      });
    }
    if (!isNaN) return;
    const Load* unordered = build_.defineCell("unordered", kInt32, before);
    before.push_back(build_.store(unordered, build_.index(0)));
    const Var* k = build_.renew(program_.k);
    redo.push_back(build_.loop(k, program_.length, instantiate(build_, source, {{program_.k, k}})));
    Expr metNaN = build_.less(build_.index(0), unordered);
    for (const Expr start : reduction.initial) {
      if (start->type.isFloat() && !start->as<FloatImm>())
        metNaN = build_.binary(BinaryOp::Or, metNaN, build_.call(Intrinsic::IsNan, {start}));
    }
    after.push_back(build_.ifThen(metNaN, redo));
    reduction.add(build_, isNaN, build_.index(0), [&](Expr a, Expr b) { return build_.binary(BinaryOp::BitOr, a, b); });
    reduction.targets.push_back(unordered);
  }

  std::string checkMemory() {
    const Stmt whole = asNest(build_, program_);
    const Accesses accesses(build_, site_.aliases, only(whole));
    const Analyzer::Scope scope(analyzer_);
    analyzer_.bindRange(program_.k, build_.constant(0, program_.k->type), program_.length);
    for (const RootAccesses& memory : accesses.roots) {
      if (!memory.isWritten || memory.isPrivate) continue;
      const Access& first = *memory.accesses.front();
      const bool isSwept = isInSweep(first, program_);
      const auto agrees = [&](const Access* access) { return staysInThread(first, *access, program_); };
      const Linear index = isSwept && first.address.offset ? analyzer_.linear(first.address.offset) : Linear();
      if (!memory.root || memory.root->scope.kind != MemoryKind::Global ||
          !std::ranges::all_of(memory.accesses, agrees) ||
          (isSwept && !analyzer_.isInjective({&index, 1}, {&program_.k, 1}, {&program_.k, 1}))) {
        return concat("one element of a row may depend on another, through ", site_.aliases.nameOf(memory.root));
      }
      program_.readsOwnResult |= !isSwept && std::ranges::any_of(memory.accesses, &Access::reads);
    }
    return {};
  }

  const Site site_;
  Builder& build_;
  Analyzer& analyzer_;
  RowProgram program_{};
  SmallVector<const Buffer*> scalars_;
};

}  // namespace

ExprList RowProgram::valuesOf(const RowStep& step) {
  ExprList values = step.reduction ? step.reduction->terms : ExprList();
  for (const Stmt s : step.body) {
    if (s->as<Store>() || s->as<Let>()) values.push_back(s->as<Let>() ? s->cast<Let>().value : s->cast<Store>().value);
  }
  return values;
}

std::variant<RowProgram, std::string> matchRows(Site site, const ParallelBody& nest) {
  return RowMatcher(site).match(nest);
}

void assumeSweepsApart(Site site, const RowProgram& program) {
  if (!site.aliases.argumentsMayOverlap()) return;
  const Stmt whole = asNest(site.build, program);
  const Accesses accesses(site.build, site.aliases, only(whole));
  Dependences(site.build, site.analyzer, site.aliases, accesses)
      .assumeArgumentsApart(
          [&](const Access& a, const Access& b) { return !isInSweep(a, program) || !staysInThread(a, b, program); });
}

Body withScanAccumulators(Site site, Body body) {
  Builder& build = site.build;
  Analyzer& analyzer = site.analyzer;
  const auto* second = std::find_if(body.data(), body.data() + body.size(), isLoop);
  const Store* first = second != body.data() && second != body.data() + body.size() ? second[-1]->as<Store>() : nullptr;
  const For* loop = first ? (*second)->as<For>() : nullptr;
  const Store* next = loop && loop->body.size() == 1 && !loop->step ? loop->body[0]->as<Store>() : nullptr;
  if (!next || next->buffer != first->buffer || !next->buffer->isFlat() || next->predicate || first->predicate ||
      !loop->var->type.isIndex() || !next->value->type.isScalar() || loop->end->effect != Effect::Pure ||
      !literalValue(loop->begin)) {
    return body;
  }
  const std::optional<Accumulation> sum = Accumulation::of(*next->buffer, next->value);
  const Expr identity = sum && sum->terms.size() == 1 ? identityOf(build, sum->op, next->value->type) : nullptr;
  if (!identity || sum->accumulator->buffer != next->buffer || !mentions(next->indices[0], loop->var)) return body;

  // Element k of the row is stored in iteration begin + k - 1, and the first ahead of the loop.
  const auto inIteration = [&](Expr e, Expr iteration) { return substitute(build, e, {{loop->var, iteration}}); };
  const Expr early = build.sub(loop->begin, 1);
  const auto isSame = [&](Expr a, Expr b) {
    return a->effect == Effect::Pure && analyzer.linear(a) == analyzer.linear(b);
  };
  if (!isSame(sum->accumulator->indices[0], inIteration(next->indices[0], build.sub(loop->var, 1))) ||
      !isSame(first->indices[0], inIteration(next->indices[0], early))) {
    return body;
  }
  const auto readsOutput = [&](Expr e) {
    return e->as<Load>() &&
           site.aliases.rootOf(e->cast<Load>().buffer->data) == site.aliases.rootOf(next->buffer->data) &&
           !equal(e, build.load(next->buffer, next->indices)) && !equal(e, build.load(first->buffer, first->indices));
  };
  if (findExpr(sum->terms[0], readsOutput)) return body;
  const Override at(build.loc, next->loc);
  const Var* k = build.var("k", loop->var->type);
  const Expr iteration = build.add(k, early);
  Expr term = inIteration(sum->terms[0], iteration);
  if (!equal(analyzer.simplify(inIteration(sum->terms[0], early)), analyzer.simplify(first->value))) {
    term = build.call(Intrinsic::IfThenElse, {build.less(build.constant(0, k->type), k), term, first->value});
  }
  StmtList result(Body(body.data(), second - 1));
  const Load* running = build.defineCell("running", next->value->type, result);
  result.push_back(build.store(running, identity));
  const Expr count = build.fold(BinaryOp::Max, build.sub(loop->end, early), 1);
  result.push_back(build.loop(k, analyzer.simplify(count),
                              {build.store(running, build.binary(sum->op, running, term)),
                               build.store(next->buffer, {inIteration(next->indices[0], iteration)}, running)}));
  result.append(Body(second + 1, body.data() + body.size()));
  return build.list(result);
}

bool selects(const Reduction& reduction) {
  return std::ranges::any_of(reduction.reducer.results, [](Expr result) { return result->as<Select>() != nullptr; });
}

bool mayTakeStart(const Reduction& reduction) { return std::ranges::count(reduction.ties, Ties::FollowOrder) > 0; }

Body updateOf(Builder& build, const Reduction& reduction, Exprs terms) {
  ExprList current;
  for (const Load* target : reduction.targets) current.push_back(target);
  StmtList update;
  storeAll(build, reduction.targets, applyReducer(build, reduction.reducer, current, terms), update);
  return build.list(update);
}

}  // namespace tirflat::schedule
