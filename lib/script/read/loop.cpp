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

For* openLoop(Reader& r, AssignedName assigned, Expr begin, Expr end, SourceLoc loc) {
  const Var* var = r.at(assigned.loc).var(assigned.symbol->text, unifyIndices(r, {&begin, &end}));
  r.bind(assigned, var);
  return openLoop(r, var, begin, end, loc);
}

void openGrid(Reader& r, const StatementCall& call, AssignedNames names, SourceLoc loc) {
  const Values given = call.arguments.positional;
  const Values extents = given.size() == 1 ? itemsOf(given[0]) : given;
  const Value dtype = Arguments{"grid", call.arguments.loc, {}, call.arguments.keywords}.match({"dtype"}, 0)[0];
  const bool isPacked = names.size() == 1 && extents.size() != 1;
  if (!isPacked) expectNames(call, names, extents.size());
  SmallVector<Range> domains;
  for (const Value& extent : extents) {
    domains.push_back(
        toDomain(r, dtype && extent.isNumber() ? Value::of(toExpr(r, extent, toDType(dtype)), loc) : extent));
  }
  // One name for several loops stands for the list of their variables.
  ValueList packed;
  for (size_t i = 0; i < domains.size(); ++i) {
    const AssignedName assigned = names[isPacked ? 0 : i];
    const Range domain = domains[i];
    const SourceLoc place = i == 0 ? loc : assigned.loc;
    if (isPacked) {
      const Var* var = r.at(assigned.loc).var(r.build.text(assigned.symbol->text, '_', i), domain.end->type);
      packed.push_back(Value::of(openLoop(r, var, domain.begin, domain.end, place)->var, assigned.loc));
    } else {
      openLoop(r, assigned, domain.begin, domain.end, place);
    }
  }
  if (isPacked) r.bind(names[0].symbol, r.list(packed, names[0].loc));
}

LoopKind loopKindOf(BuiltinKind kind) {
  switch (kind) {
    case BuiltinKind::Parallel: return LoopKind::Parallel;
    case BuiltinKind::Vectorized: return LoopKind::Vectorized;
    case BuiltinKind::Unroll: return LoopKind::Unrolled;
    case BuiltinKind::ThreadBinding: return LoopKind::ThreadBinding;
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
void defineThreadIds(Reader& r, const StatementCall& call, AssignedNames names, Exprs extents) {
  const SourceLoc loc = call.arguments.loc;
  const IdSpan span = spanOfId(call.arguments.callee);
  Builder& build = r.at(loc);
  Expr threads = build.integer(span.step);
  for (const Expr extent : extents) threads = build.mul(threads, extent);
  const bool isThreadItself = !r.threadLaunch && names.size() == 1 && span.step == 1 && span.whole == 0;
  if (!r.threadLaunch) {
    const Var* var = build.var(isThreadItself ? names[0].symbol->text : "threadIdx_x");
    r.threadLaunch = openLaunch(r, var, build.string("threadIdx.x"), build.convert(threads, kInt32), loc);
  } else if (!equal(r.threadLaunch->end, threads)) {
    if (!literalValue(threads) && span.whole == 0) fail(loc, "only the first id of a block may have a symbolic extent");
    if (literalValue(threads) > literalValue(r.threadLaunch->end) && literalValue(r.threadLaunch->end)) {
      r.threadLaunch->end = build.convert(threads, kInt32);
    }
  }
  if (isThreadItself) return r.bind(names[0], r.threadLaunch->var);
  Expr rest = r.threadLaunch->var;
  rest = build.floorDiv(span.whole != 0 ? build.floorMod(rest, span.whole) : rest, span.step);
  for (size_t i = 0; i < names.size(); ++i) {
    const Var* var = build.var(names[i].symbol->text);
    r.emit(build.let(var, build.convert(i + 1 == names.size() ? rest : build.floorMod(rest, extents[i]), kInt32)));
    r.bind(names[i], var);
    rest = build.floorDiv(rest, extents[i]);
  }
}

/// Where a stale region of the root block names a thread, TileLang prints that as a plain variable, and its launch
/// without a tag.
bool lostItsTag(const Reader& r, Value thread) {
  return thread.as<Var>() && r.vars.get(toVar(thread)).awaitsValue() && !r.vars.get(toVar(thread)).threadTag &&
         r.module.source->text.find(keys::kTileKernel, thread.loc.offset) != std::string::npos;
}

}  // namespace

void openLoops(Reader& r, Value range, AssignedNames names, SourceLoc loc) {
  const BuiltinKind kind = range.is(Kind::StatementCall) ? range.call->kind : BuiltinKind::Unresolved;
  if (kind < BuiltinKind::Serial || kind > BuiltinKind::Grid) {
    if (const Call* call = range.is(Kind::Expr) ? asCall(range.expr, Intrinsic::Opaque) : nullptr) {
      fail(range.loc, "T.", call->name, " is no kind of loop", didYouMean(call->name, statementNames()));
    }
    fail(range.loc, "a loop runs over range(...), T.grid(...) or the like; any other would have to be executed; ",
         kPrintFromTvm);
  }
  const StatementCall& call = *range.call;
  if (kind == BuiltinKind::Grid) return openGrid(r, call, names, loc);
  expectNames(call, names, 1);
  auto [start, stop, third, annotations, step, unroll, dtype] =
      call.arguments.match({"start", "stop", kind == BuiltinKind::ThreadBinding ? "thread" : "step", "annotations",
                            "step", "unroll", "dtype"},
                           1);
  Value thread = kind == BuiltinKind::ThreadBinding ? third : Value{};
  if (kind != BuiltinKind::ThreadBinding) step = third;
  if (kind == BuiltinKind::ThreadBinding && !thread) thread = std::exchange(stop, {});
  if (kind == BuiltinKind::ThreadBinding && !thread.is(Kind::String))
    fail(range.loc, "T.thread_binding needs thread=\"...\"");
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
  For* loop = openLoop(r, names[0], begin, end, loc);
  loop->loopKind = loopKindOf(kind);
  loop->step = stride && !isLiteral(stride, 1) ? stride : nullptr;
  loop->annotations = entries;
  if (thread) makeLaunch(*loop, toString(thread), thread.loc);
}

void launchThread(Reader& r, Value thread, Value extent, AssignedNames names, SourceLoc loc, Expr tag) {
  const Expr count = toIndex(r, extent);
  const Var* var = nullptr;
  if (!tag && lostItsTag(r, thread)) {
    tag = r.build.string(keys::kUnnamedThread);
    var = r.at(loc).var(toVar(thread)->name, count->type);
    r.bind({r.symbols.intern(var->name), loc}, var);
  } else if (thread.is(Kind::String)) {
    tag = thread.expr;
    var = r.at(loc).var(names.empty() ? toString(thread) : names[0].symbol->text, count->type);
  } else {
    if (!tag) tag = r.vars.get(toVar(thread)).threadTag;
    if (!tag)
      fail(thread.loc, "'", toVar(thread)->name, "' is no thread; define it with T.env_thread(\"threadIdx.x\")");
    r.build.loc = loc;
    var = r.defineCopy(toVar(thread), count->type);
  }
  if (!names.empty()) r.bind(names[0], var);
  openLaunch(r, var, tag, count, loc);
}

void defineScopeIds(Reader& r, const StatementCall& call, AssignedNames names) {
  const SourceLoc loc = call.arguments.loc;
  if (call.kind == BuiltinKind::ClusterIds)
    fail(loc, "tirflat has no thread block clusters, which T.", call.arguments.callee, " needs");
  const Value sizes = call.arguments.match({"extents", "preferred", "dtype"}, 1)[0];
  ExprList extents;
  for (const Value& size : itemsOf(sizes)) extents.push_back(toIndex(r, size));
  if (!names.empty()) expectNames(call, names, extents.size());
  if (call.kind == BuiltinKind::ThreadIds) return defineThreadIds(r, call, names, extents);
  if (extents.size() > 3) fail(sizes.loc, "a grid has at most 3 dimensions");
  for (size_t i = 0; i < extents.size(); ++i) {
    const Value tag = r.string(ThreadAxis::block(static_cast<int>(i)).tag, loc);
    launchThread(r, tag, Value::of(extents[i], loc), names.empty() ? names : names.subspan(i, 1), loc);
  }
}

}  // namespace tirflat::script
