// Loops and thread launches.

#include <utility>

#include "script/read/reader.h"
#include "tirflat/ir/keys.h"

namespace tirflat::script {
namespace {

/// The loop is a name's scope, so its bounds are read before this.
For* openLoop(Reader& r, const Var* var, Expr begin, Expr end, SourceLoc loc) {
  For* loop = r.openStatement<For>(loc);
  loop->var = var;
  loop->begin = begin;
  loop->end = end;
  r.vars[var].loop = loop;
  return loop;
}

For* openLoop(Reader& r, Target target, Expr begin, Expr end, SourceLoc loc) {
  const Var* var = r.at(target.loc).var(target.symbol->text, unifyIndices(r, {&begin, &end}));
  r.bind(target, var);
  return openLoop(r, var, begin, end, loc);
}

void openGrid(Reader& r, const Form& form, Targets targets, SourceLoc loc) {
  const Values given = form.arguments.positional;
  const Values extents = given.size() == 1 ? itemsOf(given[0]) : given;
  const Value dtype = Arguments{"grid", form.arguments.loc, {}, form.arguments.keywords}.match({"dtype"}, 0)[0];
  const bool isPacked = targets.size() == 1 && extents.size() != 1;
  if (!isPacked) expectTargets(form, targets, extents.size());
  SmallVector<Range> domains;
  for (const Value& extent : extents) {
    domains.push_back(
        toDomain(r, dtype && extent.isNumber() ? Value::of(toExpr(r, extent, toDType(dtype)), loc) : extent));
  }
  // One name for several loops stands for the list of their variables.
  ValueList packed;
  for (size_t i = 0; i < domains.size(); ++i) {
    const Target target = targets[isPacked ? 0 : i];
    const Range domain = domains[i];
    const SourceLoc place = i == 0 ? loc : target.loc;
    if (isPacked) {
      const Var* var = r.at(target.loc).var(r.build.text(target.symbol->text, '_', i), domain.end->type);
      packed.push_back(Value::of(openLoop(r, var, domain.begin, domain.end, place)->var, target.loc));
    } else {
      openLoop(r, target, domain.begin, domain.end, place);
    }
  }
  if (isPacked) r.bind(targets[0].symbol, r.list(packed, targets[0].loc));
}

LoopKind loopKindOf(Word word) {
  switch (word) {
    case Word::Parallel: return LoopKind::Parallel;
    case Word::Vectorized: return LoopKind::Vectorized;
    case Word::Unroll: return LoopKind::Unrolled;
    case Word::ThreadBinding: return LoopKind::ThreadBinding;
    default: return LoopKind::Serial;
  }
}

/// `unroll=` is short for an annotation.
Annotations withUnroll(Reader& r, Annotations annotations, Value unroll) {
  if (!unroll) return annotations;
  const bool disables = unroll.is(Kind::Bool) && unroll.integer == 0;
  const Datum* value = r.build.datum(disables ? r.build.boolean(true) : toExpr(r, unroll));
  return r.build.annotate(annotations, disables ? keys::kDisableUnroll : keys::kUnroll, value);
}

void makeLaunch(For& loop, std::string_view tag, SourceLoc loc) {
  if (tag.empty()) fail(loc, "a thread needs a tag such as \"threadIdx.x\"");
  loop.thread = ThreadAxis::tagged(tag);
}

For* openLaunch(Reader& r, const Var* var, Expr tag, Expr extent, SourceLoc loc) {
  For* loop = openLoop(r, var, r.build.integer(0, var->type), extent, loc);
  loop->loopKind = LoopKind::Launch;
  makeLaunch(*loop, tag->cast<StringImm>().value, loc);
  r.vars[var].threadTag = tag;
  return loop;
}

/// The threads that one step of an id spans, and that all its values together span. 0 is the whole block.
struct IdSpan {
  int step;
  int whole;
};

IdSpan spanOfId(std::string_view name) {
  constexpr int kWarpGroupSize = 4 * kWarpSize;
  if (name == "lane_id") return {1, kWarpSize};
  if (name == "warp_id") return {kWarpSize, 0};
  if (name == "warp_id_in_wg") return {kWarpSize, kWarpGroupSize};
  if (name == "warpgroup_id") return {kWarpGroupSize, 0};
  return {1, name == "thread_id_in_wg" ? kWarpGroupSize : 0};
}

/// All ids within a block are digits of one `threadIdx.x`, whose extent grows to the largest that any of them needs.
void defineThreadIds(Reader& r, const Form& form, Targets targets, Exprs extents) {
  const SourceLoc loc = form.arguments.loc;
  const IdSpan span = spanOfId(form.arguments.callee);
  Builder& build = r.at(loc);
  Expr threads = build.integer(span.step);
  for (const Expr extent : extents) threads = build.mul(threads, extent);
  const bool isThreadItself = !r.threadLaunch && targets.size() == 1 && span.step == 1 && span.whole == 0;
  if (!r.threadLaunch) {
    const Var* var = build.var(isThreadItself ? targets[0].symbol->text : "threadIdx_x");
    r.threadLaunch = openLaunch(r, var, build.string("threadIdx.x"), build.convert(threads, kInt32), loc);
  } else if (!equal(r.threadLaunch->end, threads)) {
    if (!literalValue(threads) && span.whole == 0) fail(loc, "only the first id of a block may have a symbolic extent");
    if (literalValue(threads) > literalValue(r.threadLaunch->end) && literalValue(r.threadLaunch->end)) {
      r.threadLaunch->end = build.convert(threads, kInt32);
    }
  }
  if (isThreadItself) return r.bind(targets[0], r.threadLaunch->var);
  Expr rest = r.threadLaunch->var;
  rest = build.floorDiv(span.whole != 0 ? build.floorMod(rest, span.whole) : rest, span.step);
  for (size_t i = 0; i < targets.size(); ++i) {
    const Var* var = build.var(targets[i].symbol->text);
    r.emit(build.let(var, build.convert(i + 1 == targets.size() ? rest : build.floorMod(rest, extents[i]), kInt32)));
    r.bind(targets[i], var);
    rest = build.floorDiv(rest, extents[i]);
  }
}

}  // namespace

void openLoops(Reader& r, Value range, Targets targets, SourceLoc loc) {
  const Word word = range.is(Kind::Form) ? range.form->word : Word::Unresolved;
  if (word < Word::Serial || word > Word::Grid) {
    if (const Call* call = range.is(Kind::Expr) ? asCall(range.expr, Intrinsic::Opaque) : nullptr) {
      fail(range.loc, "T.", call->name, " is no kind of loop", didYouMean(call->name, statementWords()));
    }
    fail(range.loc, "a loop runs over range(...), T.grid(...) or the like; any other would have to be executed; ",
         kPrintFromTvm);
  }
  const Form& form = *range.form;
  if (word == Word::Grid) return openGrid(r, form, targets, loc);
  expectTargets(form, targets, 1);
  auto [start, stop, third, annotations, step, unroll, dtype] = form.arguments.match(
      {"start", "stop", word == Word::ThreadBinding ? "thread" : "step", "annotations", "step", "unroll", "dtype"}, 1);
  Value thread = word == Word::ThreadBinding ? third : Value{};
  if (word != Word::ThreadBinding) step = third;
  if (word == Word::ThreadBinding && !thread) thread = std::exchange(stop, {});
  if (word == Word::ThreadBinding && !thread.is(Kind::String)) fail(range.loc, "T.thread_binding needs thread=\"...\"");
  if (!stop) stop = std::exchange(start, Value::ofInteger(0, range.loc));
  const auto bound = [&r, type = dtype](Value value) {
    return toIndex(r, type ? Value::of(toExpr(r, value, toDType(type)), value.loc) : value);
  };
  Expr begin = bound(start);
  Expr end = bound(stop);
  Expr stride = step ? bound(step) : nullptr;
  if (stride && literalValue(stride) && *literalValue(stride) < 1)
    fail(step.loc, "the step of a loop must be positive");
  unifyIndices(r, {&begin, &end, &stride});
  const Annotations entries = withUnroll(r, toAnnotations(r, annotations), unroll);
  For* loop = openLoop(r, targets[0], begin, end, loc);
  loop->loopKind = loopKindOf(word);
  loop->step = stride && !isLiteral(stride, 1) ? stride : nullptr;
  loop->annotations = entries;
  if (thread) makeLaunch(*loop, toString(thread), thread.loc);
}

void launchThread(Reader& r, Value thread, Value extent, Targets targets, SourceLoc loc, Expr tag) {
  const Expr count = toIndex(r, extent);
  const Var* var = nullptr;
  if (thread.is(Kind::String)) {
    tag = thread.expr;
    var = r.at(loc).var(targets.empty() ? toString(thread) : targets[0].symbol->text, count->type);
  } else {
    if (!tag) tag = r.vars.get(toVar(thread)).threadTag;
    if (!tag)
      fail(thread.loc, "'", toVar(thread)->name, "' is no thread; define it with T.env_thread(\"threadIdx.x\")");
    r.build.loc = loc;
    var = r.defineCopy(toVar(thread), count->type);
  }
  if (!targets.empty()) r.bind(targets[0], var);
  openLaunch(r, var, tag, count, loc);
}

void defineScopeIds(Reader& r, const Form& form, Targets targets) {
  const SourceLoc loc = form.arguments.loc;
  if (form.word == Word::ClusterIds)
    fail(loc, "tirflat has no thread block clusters, which T.", form.arguments.callee, " needs");
  const Value sizes = form.arguments.match({"extents", "preferred", "dtype"}, 1)[0];
  ExprList extents;
  for (const Value& size : itemsOf(sizes)) extents.push_back(toIndex(r, size));
  if (!targets.empty()) expectTargets(form, targets, extents.size());
  if (form.word == Word::ThreadIds) return defineThreadIds(r, form, targets, extents);
  if (extents.size() > 3) fail(sizes.loc, "a grid has at most 3 dimensions");
  for (size_t i = 0; i < extents.size(); ++i) {
    const Value tag = r.string(ThreadAxis::block(static_cast<int>(i)).tag, loc);
    launchThread(r, tag, Value::of(extents[i], loc), targets.empty() ? targets : targets.subspan(i, 1), loc);
  }
}

}  // namespace tirflat::script
