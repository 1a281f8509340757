// TileLang before LowerTileOp, where the threads of a block work together on whole tiles.
//
//   T.copy(T.region(X[8, 0], 1, 4, 64),              for turn in range(2):
//          T.region(x[0, 0], 2, 4, 64))      =>          item = turn * 128 + tx
//                                                        x[item // 64, item % 64] = X[8 + item // 64, item % 64]
//
// An operation on tiles is a nest of `T.parallel` loops, whose iterations are dealt out to the threads, and a fragment
// is shared memory. TileLang deals them out in another way, so a program that could tell the difference is refused.

#include <algorithm>

#include "raise/steps.h"
#include "tirflat/arith/scoped_rewriter.h"
#include "tirflat/ir/id_map.h"
#include "tirflat/ir/walk.h"
#include "tirflat/support/override.h"

namespace tirflat::raising {
namespace {

bool isFragment(const Buffer& buffer) { return buffer.scope().name == "local.fragment"; }
bool isPrivate(const Buffer& buffer) { return buffer.scope().kind == MemoryKind::Local && !isFragment(buffer); }

/// `T.region(X[i, j], mask, rows, columns)`
struct Tile {
  const Load* corner;
  Exprs extents;

  static std::optional<Tile> of(Expr e) {
    const Call* call = asOpaque(e, "region");
    const Load* corner = call && call->args.size() >= 2 ? call->args[0]->as<Load>() : nullptr;
    if (!corner || corner->indices.size() != call->args.size() - 2) return std::nullopt;
    return Tile{corner, call->args.subspan(2)};
  }

  /// Tiles are matched by the axes that have more than one element.
  ExprList shape() const {
    ExprList longer;
    for (const Expr extent : extents) {
      if (!isLiteral(extent, 1)) longer.push_back(extent);
    }
    return longer;
  }

  /// `offsets` go with `shape`.
  const Load* at(Builder& build, ListArg<Expr> offsets) const {
    ExprList indices(corner->indices);
    for (size_t axis = 0, next = 0; axis < extents.size(); ++axis) {
      if (!isLiteral(extents[axis], 1)) indices[axis] = build.add(indices[axis], offsets[next++]);
    }
    return build.load(corner->buffer, indices);
  }
};

/// Turns the operations on tiles into loops. Each function gives null for a form that it does not know.
class Operations final : public ScopedRewriter {
 public:
  using ScopedRewriter::ScopedRewriter;

 private:
  void rewriteStmt(Stmt s, StmtList& out) override {
    const Call* call = asCall(s, Intrinsic::Opaque);
    const Stmt loops = call ? expand(*call) : nullptr;
    out.push_back(loops ? loops : descend(s));
  }

  Stmt expand(const Call& call) {
    constexpr std::string_view kHints[] = {"coalesced_width", "disable_tma", "eviction_policy", kAsynchronous};
    for (const Annotation& keyword : call.keywords) {
      if (std::ranges::count(kHints, keyword.key) == 0) return nullptr;
    }
    SmallVector<Tile> tiles;
    for (const Expr argument : call.args) {
      if (!Tile::of(argument)) break;
      tiles.push_back(*Tile::of(argument));
    }
    const Exprs rest = call.args.subspan(tiles.size());
    const auto is = [&](std::string_view name, size_t tileCount, size_t restCount) {
      return call.name == name && tiles.size() == tileCount && rest.size() == restCount;
    };
    // Each thread works alone on memory of its own.
    kind_ = std::ranges::any_of(tiles, [](const Tile& tile) { return isPrivate(*tile.corner->buffer); })
                ? LoopKind::Serial
                : LoopKind::Parallel;
    if (is("fill", 1, 1))
      return nest(tiles[0].shape(), [&](Exprs i) { return build.store(tiles[0].at(build, i), rest[0]); });
    if (is("gemm", 3, 10)) return multiply(tiles[0], tiles[1], tiles[2], rest);
    if (is("reduce", 2, 3)) return reduce(tiles[0], tiles[1], rest);
    if (tiles.size() != 2 || !isSame(tiles[0].shape(), tiles[1].shape())) return nullptr;
    if (is("atomicadd", 2, 0)) return addAtomically(tiles[0], tiles[1]);
    return is("copy", 2, 0) ? copy(tiles[0], tiles[1], hasFlag(call.keywords, kAsynchronous)) : nullptr;
  }

  bool isSame(ListArg<Expr> a, ListArg<Expr> b) {
    return std::ranges::equal(a, b, [&](Expr x, Expr y) { return analyzer.proves(build.equals(x, y)); });
  }

  Stmt nest(ExprList shape, FunctionRef<Stmt(Exprs)> body) {
    if (shape.empty()) shape.push_back(build.integer(1));
    ExprList counters;
    for (const Expr extent : shape) counters.push_back(build.var("i", extent->type));
    Stmt s = body(counters);
    for (size_t axis = shape.size(); axis-- > 0;) s = build.loop(counters[axis]->as<Var>(), shape[axis], {s}, kind_);
    return s;
  }

  Expr pointerTo(const Load* element, int mask) {
    return build.namedCall(Intrinsic::Opaque, "access_ptr", {element, build.integer(1), build.integer(mask)}, kHandle);
  }

  Stmt opaque(std::string_view name, ListArg<Expr> args) {
    return build.evaluate(build.namedCall(Intrinsic::Opaque, name, args, kVoid));
  }

  /// Whether the tile's rows, and the buffer's, consist of whole groups of so many elements.
  bool hasWholeGroups(const Tile& tile, int group) {
    const Buffer& buffer = *tile.corner->buffer;
    if (buffer.rank() == 0 || (!buffer.strides.empty() && !isLiteral(buffer.strides.back(), 1))) return false;
    ExprList sizes{tile.corner->indices.back(), tile.extents.back(), buffer.shape.back()};
    if (!buffer.strides.empty()) sizes.append(buffer.strides.first(buffer.rank() - 1));
    return std::ranges::all_of(
        sizes, [&](Expr e) { return analyzer.proves(build.equals(build.floorMod(e, group), int64_t{0})); });
  }

  /// A copy that is left for a later wait is asynchronous where the hardware allows, so that a wrong wait shows.
  Stmt copy(const Tile& from, const Tile& to, bool isAwaited) {
    const Buffer& source = *from.corner->buffer;
    const Buffer& target = *to.corner->buffer;
    const int group = std::max(32 / source.dtype.bits, 1);
    ExprList shape = from.shape();
    if (!isAwaited || shape.empty() || source.dtype != target.dtype || source.scope().kind != MemoryKind::Global ||
        target.scope().kind != MemoryKind::Shared || !hasWholeGroups(from, group) || !hasWholeGroups(to, group)) {
      return nest(shape, [&](Exprs i) { return build.store(to.at(build, i), from.at(build, i)); });
    }
    shape.back() = build.floorDiv(shape.back(), group);
    return nest(shape, [&](Exprs counters) {
      ExprList i(counters);
      i.back() = build.mul(i.back(), group);
      return opaque("ptx_cp_async",
                    {pointerTo(to.at(build, i), 2), pointerTo(from.at(build, i), 1), build.integer(group)});
    });
  }

  Stmt addAtomically(const Tile& from, const Tile& to) {
    return nest(from.shape(), [&](Exprs i) {
      return opaque("atomic_add_elem_op",
                    {pointerTo(to.at(build, i), 3), build.convert(from.at(build, i), to.corner->type)});
    });
  }

  /// The rest is: transposes A, transposes B, m, n, k, a policy, clears C, and three that only Blackwell sets.
  Stmt multiply(const Tile& a, const Tile& b, const Tile& c, Exprs rest) {
    if (!literalValue(rest[0]) || !literalValue(rest[1])) return nullptr;
    const auto order = [&](size_t flag, Expr row, Expr column) {
      return isLiteral(rest[flag], 0) ? ExprList{row, column} : ExprList{column, row};
    };
    const Expr m = rest[2], n = rest[3], depth = rest[4];
    if (!isSame(a.shape(), order(0, m, depth)) || !isSame(b.shape(), order(1, depth, n)) ||
        !isSame(c.shape(), {m, n}) || !std::ranges::all_of(rest.last(3), [](Expr e) { return isLiteral(e, 0); })) {
      return nullptr;
    }
    return nest({m, n}, [&](Exprs i) {
      const Load* place = c.at(build, i);
      const Expr sum = place;
      const Var* k = build.var("k", depth->type);
      const Expr term = build.mul(build.convert(a.at(build, order(0, i[0], k)), sum->type),
                                  build.convert(b.at(build, order(1, k, i[1])), sum->type));
      const Expr restarts = build.both(build.convert(rest[6], kBool), build.equals(k, int64_t{0}));
      const Expr start = isLiteral(restarts, 0)
                             ? sum
                             : build.call(Intrinsic::IfThenElse, {restarts, build.constant(0, sum->type), sum});
      return build.loop(k, depth, {build.store(place, build.add(start, term))});
    });
  }

  /// The rest is: the kind, the axis, and whether the old result is dropped.
  Stmt reduce(const Tile& from, const Tile& to, Exprs rest) {
    using enum BinaryOp;
    using Combiner = std::pair<std::string_view, BinaryOp>;
    constexpr Combiner kCombiners[] = {{"sum", Add}, {"abssum", Add},    {"max", Max},     {"absmax", Max},
                                       {"min", Min}, {"bitand", BitAnd}, {"bitor", BitOr}, {"bitxor", BitXor}};
    const auto* combiner = std::ranges::find(kCombiners, textOf(rest[0]), &Combiner::first);
    const auto axis = static_cast<size_t>(literalValue(rest[1]).value_or(-1));
    if (combiner == std::end(kCombiners) || axis >= from.extents.size()) return nullptr;
    ExprList kept(from.extents);
    kept[axis] = build.integer(1);
    const Tile firsts{from.corner, kept};
    if (!isSame(firsts.shape(), to.shape())) return nullptr;
    return nest(to.shape(), [&](Exprs i) {
      const Load* result = to.at(build, i);
      const Var* k = build.var("k", from.extents[axis]->type);
      ExprList indices(firsts.at(build, i)->indices);
      indices[axis] = build.add(indices[axis], k);
      Expr term = build.convert(build.load(from.corner->buffer, indices), result->type);
      if (combiner->first.starts_with("abs")) term = build.call(Intrinsic::Abs, {term});
      const Expr restarts = build.both(build.convert(rest[2], kBool), build.equals(k, int64_t{0}));
      const Expr next =
          build.call(Intrinsic::IfThenElse, {restarts, term, build.binary(combiner->second, result, term)});
      return build.loop(k, from.extents[axis], {build.store(result, next)});
    });
  }

  static constexpr std::string_view kAsynchronous = "no_implicit_async_commit_wait";
  LoopKind kind_ = LoopKind::Parallel;
};

/// Launches the threads, and deals out the iterations of parallel loops to them.
class Dealer final : public Rewriter {
 public:
  using Rewriter::Rewriter;

 private:
  /// `tx = T.launch_thread_idx(0)` launches the rest of its body, with an extent that the kernel's block gives.
  void rewriteBody(Body body, StmtList& out) override {
    for (; !body.empty(); body = body.subspan(1)) {
      const auto* let = body[0]->as<Let>();
      const Call* call = let ? asOpaque(let->value, "launch_thread_idx") : nullptr;
      const Stmt kernel = call && call->args.size() == 1 ? findStmt(body, &isTileKernel) : nullptr;
      const Datum* extents = kernel ? findAnnotation(kernel->cast<Block>().annotations, "tl.launch_threads") : nullptr;
      const int64_t axis = extents ? literalValue(call->args[0]).value_or(-1) : -1;
      if (axis >= 0 && axis < std::min<int64_t>(std::ssize(extents->items), 3) && extents->items[axis]->expr) {
        const Expr extent = build.convert(extents->items[axis]->expr, let->var->type);
        build.loc = let->loc;
        return apply(build.launch(ThreadAxis::thread(static_cast<int>(axis)), let->var, extent, body.subspan(1)), out);
      }
      apply(body[0], out);
    }
  }

  /// Whether threads may find different values for it.
  bool varies(Expr e) const {
    return findExpr(e, [&](Expr part) {
      return part->as<Var>() ? varies_.get(part->as<Var>())
                             : part->as<Load>() && isOuterPrivate(*part->cast<Load>().buffer);
    });
  }

  bool isOuterPrivate(const Buffer& buffer) const { return isPrivate(buffer) && !isInLoop_.get(buffer.data); }

  /// A part of `s` itself varies, or it stores to memory that its thread keeps.
  bool varies(Stmt s) const {
    bool found = s->as<Store>() && isOuterPrivate(*s->cast<Store>().buffer);
    if (!s->as<Block>()) forEachExpr(s, [&](Expr e) { found = found || varies(e); });
    return found;
  }

  static bool touchesFragment(Stmt s) {
    return (s->as<Store>() && isFragment(*s->cast<Store>().buffer)) ||
           findOwnExpr(s, [](Expr e) { return e->as<Load>() && isFragment(*e->cast<Load>().buffer); });
  }

  void rewriteStmt(Stmt s, StmtList& out) override {
    if (const auto* block = s->as<Block>()) {
      // They are stale, and may name variables that are gone.
      Block opaque = *block;
      opaque.reads = opaque.writes = {};
      s = build.stmt(opaque);
      for (const Buffer* buffer : block->buffers) noteAllocation(*buffer);
    }
    if (const auto* allocate = s->as<Allocate>()) noteAllocation(*allocate->buffer);
    if (s->as<For>() && s->cast<For>().thread.tag == keys::kUnnamedThread) s = named(s->cast<For>());
    const auto* loop = s->as<For>();
    const bool isShared = loop && loop->loopKind == LoopKind::Parallel && !launches_.empty() && !isDealt_;
    const bool isDivergent = isDivergent_ || varies(s);
    if (isDivergent && (isShared || isDealt_ || touchesFragment(s))) {
      fail(s->loc, "what this does depends on which thread TileLang gives each element of a tile; ",
           "start from the dump after LowerTileOp");
    }
    if (const auto* let = s->as<Let>()) varies_[let->var] = isDivergent;
    if (isShared) return deal(*loop, out);

    const bool launches = loop && loop->thread.kind == ThreadKind::Thread;
    if (launches) launches_.push_back(loop), varies_[loop->var] = !isLiteral(loop->end, 1);
    const Override divergent(isDivergent_, isDivergent);
    const Override axes(blockAxes_, blockAxes_ + (loop && loop->thread.kind == ThreadKind::Block ? 1 : 0));
    out.push_back(descend(s));
    if (launches) launches_.pop_back();
  }

  /// A kernel launches the axes of its grid in order, and then all three of its block.
  Stmt named(For launch) {
    int inner = 0;
    walkStmts(launch.body, [&](Stmt s) { inner += s->as<For>() && s->cast<For>().isThread() ? 1 : 0; });
    if (blockAxes_ > 2 && inner > 2) fail(launch.loc, "the dump does not say which thread this launches");
    launch.thread = inner > 2 ? ThreadAxis::block(blockAxes_) : ThreadAxis::thread(2 - inner);
    return build.stmt(launch);
  }

  void noteAllocation(const Buffer& buffer) {
    isInLoop_[buffer.data] = isDealt_;
    if (isFragment(buffer))
      replace(buffer.data, build.pointer(buffer.data->name, buffer.dtype, Scope::named("shared")));
  }

  void deal(const For& outermost, StmtList& out) {
    Expr thread = build.integer(0);
    Expr threads = build.integer(1);
    for (const For* launch : launches_) {
      if (!isLiteral(launch->end, 1)) thread = build.add(thread, build.mul(launch->var, threads));
      threads = build.mul(threads, launch->end);
    }
    SmallVector<const For*> nest{&outermost};
    const auto joins = [&](const For* inner) {
      return inner && inner->loopKind == LoopKind::Parallel && inner->literalExtent() > 0;
    };
    while (nest.back()->body.size() == 1 && joins(nest.back()->body[0]->as<For>()))
      nest.push_back(nest.back()->body[0]->as<For>());
    if (!isLiteral(outermost.begin, 0) || outermost.step)
      fail(outermost.loc, "a T.parallel loop of a kernel must count from 0 by ones");

    StmtList turn;
    const Var* round = build.var("turn", outermost.var->type);
    const Var* item = build.define("item", build.add(build.mul(round, threads), thread), turn);
    StmtList body;
    Expr count = build.integer(1);
    for (size_t axis = nest.size(); axis-- > 0;) {
      const Expr above = build.floorDiv(item, count);
      const For& loop = *nest[axis];
      body.push_back(
          build.let(loop.var, build.convert(axis == 0 ? above : build.floorMod(above, loop.end), loop.var->type)));
      count = build.mul(count, apply(loop.end));
    }
    const Override dealt(isDealt_, true);
    rewriteBody(nest.back()->body, body);
    turn.push_back(build.ifThen(build.less(item, count), body));
    const Expr turns = build.floorDiv(build.add(count, build.sub(threads, 1)), threads);
    out.push_back(build.loop(round, build.convert(turns, round->type), turn));
  }

  SmallVector<const For*> launches_;
  VarMap<bool> varies_;
  /// The memory that an iteration of a parallel loop allocates for itself.
  VarMap<bool> isInLoop_;
  int blockAxes_ = 0;
  bool isDivergent_ = false;
  bool isDealt_ = false;
};

}  // namespace

void expandTiles(Builder& build) {
  Operations(build).run();
  Dealer(build).run();
  dropUnusedSymbols(build.function());
}

}  // namespace tirflat::raising
