#include "passes/schedule/row_kernels.h"

#include "passes/schedule/scalars.h"
#include "passes/schedule/tile_builder.h"
#include "tirflat/ir/keys.h"
#include "tirflat/ir/walk.h"
#include "tirflat/support/override.h"

namespace tirflat::schedule {
namespace {

constexpr int kMostKeptValues = 4;

bool storesToMemory(Stmt s) { return s->as<Store>() && s->cast<Store>().buffer->scope().kind != MemoryKind::Local; }

/// Of a sweep, for each element.
int64_t countStores(const RowStep& step) {
  int64_t count = 0;
  if (step.kind != RowStep::Scalar) walkStmts(step.body, [&](Stmt s) { count += storesToMemory(s) ? 1 : 0; });
  return count;
}

class RowKernels {
 public:
  RowKernels(Site site, const RowProgram& program, const RowPlan& plan)
      : site_(site), build_(site.build), program_(program), steps_(program.steps), plan_(plan) {}

  Body make() {
    if (!plan_.mostParts) return build_.list({kernel(build_.index(1), [&](StmtList& row) { wholeRow(row); })});
    StmtList out;
    cutIntoParts(out);
    // A kernel ends with a reduction, or else with the program.
    size_t first = 0;
    for (size_t end = 0; end <= steps_.size(); ++end) {
      if (end < steps_.size() && !steps_[end].reduction) continue;
      if (end < steps_.size()) allocatePartials(end, out);
      const auto sweeps = [](const RowStep& step) { return step.kind != RowStep::Scalar; };
      const bool hasSweeps = end < steps_.size() || std::any_of(steps_.begin() + first, steps_.end(), sweeps);
      out.push_back(kernel(hasSweeps ? parts_ : build_.index(1), [&](StmtList& row) { partOfRow(first, end, row); }));
      first = end < steps_.size() && steps_[end].kind == RowStep::Scan ? end : end + 1;
    }
    return build_.list(out);
  }

 private:
  void cutIntoParts(StmtList& out) {
    TileBuilder tiles(site_, 0);
    const Expr length = build_.fold(BinaryOp::Max, build_.convert(program_.length, kInt64), 1);
    const Expr units = tiles.ceilDiv(length, build_.mul(build_.convert(plan_.mostParts, kInt64), plan_.partUnit));
    partLength_ = build_.mul(tiles.define("units", build_.convert(units, program_.k->type), out), plan_.partUnit);
    parts_ = tiles.define("parts", build_.convert(tiles.ceilDiv(length, partLength_), kInt32), out);
  }

  /// `fill` gives what is done for a row, in terms of the source's loops.
  Stmt kernel(Expr parts, FunctionRef<void(StmtList&)> fill) {
    TileBuilder tiles(site_, plan_.threads());
    tiles_ = &tiles;
    Side rows = tiles.side(program_.rows, plan_.rows.size());
    const Var* block = tiles.startKernel(build_.mul(build_.convert(tiles.tilesAlong(rows), kInt64), parts));
    rows.origin = build_.mul(build_.convert(build_.floorDiv(block, parts), rows.size->type), rows.tile);
    part_ = site_.analyzer.simplify(build_.floorMod(block, parts));
    const Var* i = build_.var("i");
    row_ = build_.add(rows.origin, i);
    rowCount_ = rows.size;

    StmtList row;
    fill(row);
    SmallVector<Replacement> values;
    tiles.locate(rows, i, values);
    const Body body = tiles.guarded(tiles.inside(rows, i), instantiate(build_, row, values));
    const Stmt all = tiles.spread(i, build_.index(rows.tile), plan_.rows, body);
    return tiles.finishKernel({program_.readsOwnResult ? all : build_.attr(keys::kIndependent, only(all))});
  }

  /// `body` for each element of the row that the block has.
  Stmt sweep(Body body, LoopKind kind) {
    const Var* k = build_.renew(program_.k);
    const Expr extent = plan_.keepsRow ? build_.index(plan_.elements.size())
                        : partLength_  ? partLength_
                                       : program_.length;
    const Expr first =
        partLength_ ? build_.mul(build_.convert(part_, k->type), partLength_) : build_.constant(0, k->type);
    const Expr element = build_.add(first, k);
    const bool isExact =
        extent == program_.length ||
        (literalValue(extent) && literalValue(program_.length).value_or(-1) % *literalValue(extent) == 0);
    const Body own = instantiate(build_, body, {{program_.k, element}});
    return tiles_->spread(k, extent, plan_.elements,
                          tiles_->guarded(isExact ? nullptr : build_.less(k, build_.sub(program_.length, first)), own),
                          kind);
  }

  /// A selection is recognised by the constants that it starts from, so they stand right before its loop.
  void restart(const Reduction& reduction, StmtList& out) {
    if (!selects(reduction)) return;
    for (size_t i = 0; i < reduction.targets.size(); ++i)
      out.push_back(build_.store(reduction.targets[i], reduction.initial[i]));
  }

  void run(const RowStep& step, StmtList& out) {
    if (step.kind == RowStep::Scalar) return out.append(step.body);
    const Override at(build_.loc, step.loc);
    StmtList body(step.reduction ? updateOf(build_, *step.reduction, step.reduction->terms) : Body());
    body.append(step.body);
    out.push_back(sweep(body, step.reduction ? LoopKind::Serial : LoopKind::Parallel));
  }

  void wholeRow(StmtList& out) {
    for (size_t i = 0; i < steps_.size(); ++i) {
      const Override at(build_.loc, steps_[i].loc.known() ? steps_[i].loc : build_.loc);
      while (plan_.keepsRow && kept_ < kMostKeptValues && keepSharedValue(i, out)) ++kept_;
      if (steps_[i].reduction) restart(*steps_[i].reduction, out);
      run(steps_[i], out);
    }
  }

  /// Finds the largest value of sweep `at` that a later sweep computes again, and gives it registers.
  bool keepSharedValue(size_t at, StmtList& out) {
    size_t end = at + 1;
    // After a store to one argument, another that is the same array has changed.
    for (int64_t stores = countStores(steps_[at]); end < steps_.size(); ++end) {
      const int64_t own = countStores(steps_[end]);
      if (site_.aliases.argumentsMayOverlap() && (stores > 0 || own > 1)) break;
      stores += own;
    }
    const auto isShared = [&](Expr e) {
      const auto computes = [&](const RowStep& step) {
        const auto holds = [&](Expr value) {
          return findExpr(value, [&](Expr part) { return equal(part, e); }) != nullptr;
        };
        return step.kind != RowStep::Scalar && std::ranges::any_of(RowProgram::valuesOf(step), holds);
      };
      const auto* load = beforeWidening(e)->as<Load>();
      return e->effect == Effect::ReadsMemory && mentions(e, program_.k) && e->type.bits >= 8 && !e->type.isBool() &&
             !(load && load->buffer->scope().kind == MemoryKind::Local) &&
             std::any_of(steps_.begin() + at + 1, steps_.begin() + end, computes) && !mayChange(e, at);
    };
    for (const Expr value : steps_[at].kind == RowStep::Scalar ? ExprList() : RowProgram::valuesOf(steps_[at])) {
      const Expr found = findEager(value, isShared);
      if (!found) continue;
      const Expr shared = beforeWidening(found);
      const Buffer* tile =
          tiles_->allocate("row", shared->type, {build_.index(plan_.elements.size())}, plan_.elements, out);
      const Load* element = build_.load(tile, {program_.k});
      out.push_back(sweep({{build_.store(element, shared)}}, LoopKind::Parallel));
      for (RowStep& step : std::span(steps_).subspan(at, end - at)) {
        if (step.kind != RowStep::Scalar) step.body = replaced(build_, step.body, shared, element);
        for (Expr& term : step.reduction ? std::span(step.reduction->terms) : std::span<Expr>())
          term = replaced(build_, term, shared, element);
      }
      return true;
    }
    return false;
  }

  /// Whether a step from `at` on stores to what `e` reads, or defines what it names.
  bool mayChange(Expr e, size_t at) const {
    const auto reads = [&](const Buffer* buffer) {
      return findExpr(e, [&](Expr part) {
               return part->as<Load>() &&
                      site_.aliases.rootOf(part->cast<Load>().buffer->data) == site_.aliases.rootOf(buffer->data);
             }) != nullptr;
    };
    return std::any_of(steps_.begin() + at, steps_.end(), [&](const RowStep& step) {
      const auto changes = [&](Stmt s) {
        return s->as<Store>() ? reads(s->cast<Store>().buffer) : s->as<Let>() && mentions(e, s->cast<Let>().var);
      };
      return findStmt(step.body, changes) ||
             (step.reduction &&
              std::ranges::any_of(step.reduction->targets, [&](const Load* target) { return reads(target->buffer); }));
    });
  }

  void allocatePartials(size_t step, StmtList& out) {
    const Expr rows = build_.convert(program_.rows.extent(build_, site_.analyzer), kInt64);
    Expr size = site_.analyzer.simplify(build_.mul(rows, parts_));
    if (literalValue(size)) size = build_.index(*literalValue(size));
    for (const Load* target : steps_[step].reduction->targets) {
      partials_[step].push_back(build_.buffer(build_.text(target->buffer->name, "_parts"), target->type, {size}));
      out.push_back(build_.allocate(partials_[step].back()));
    }
  }

  const Load* partial(size_t step, size_t target, Expr part) {
    const auto wide = [&](Expr e) { return build_.convert(e, partials_[step][target]->shape[0]->type); };
    const Expr index = plan_.isByColumns ? build_.add(build_.mul(wide(part), rowCount_), row_)
                                         : build_.add(build_.mul(wide(row_), parts_), part);
    return build_.load(partials_[step][target], {index});
  }

  /// The kernel that runs the sweeps from `first` up to `end`, and this part's share of the reduction at `end`. It
  /// works out the row's scalars again, from the partial results of the kernels before it.
  void partOfRow(size_t first, size_t end, StmtList& out) {
    for (size_t i = 0; i < end; ++i) {
      const RowStep& step = steps_[i];
      if (step.reduction) joinParts(i, out);
      if (step.kind != RowStep::Scalar) {
        if (i >= first) run(step, out);
        continue;
      }
      const Expr isFirstPart = site_.analyzer.simplify(build_.equals(part_, 0));
      out.append(mapStmts(build_, step.body, [&](Stmt s, StmtList& kept) {
        if (!storesToMemory(s)) return kept.push_back(s);
        if (end == steps_.size()) kept.append(tiles_->guarded(isLiteral(isFirstPart, 1) ? nullptr : isFirstPart, {s}));
      }));
    }
    if (end == steps_.size()) return;
    const Override at(build_.loc, steps_[end].loc);
    const Reduction& reduction = *steps_[end].reduction;
    for (size_t i = 0; i < reduction.targets.size(); ++i)
      out.push_back(build_.store(reduction.targets[i], reduction.reducer.identities[i]));
    run({RowStep::Reduce, {}, reduction, build_.loc}, out);
    for (size_t i = 0; i < reduction.targets.size(); ++i)
      out.push_back(build_.store(partial(end, i, part_), reduction.targets[i]));
  }

  /// A scan takes only the parts before the block's own.
  void joinParts(size_t step, StmtList& out) {
    const Override at(build_.loc, steps_[step].loc);
    const Reduction& reduction = *steps_[step].reduction;
    const Var* part = build_.var("part", parts_->type);
    ExprList terms;
    for (size_t i = 0; i < reduction.targets.size(); ++i) terms.push_back(partial(step, i, part));
    ThreadLayout layout;
    for (const ThreadLayout::Digit& digit : plan_.elements.digits) {
      if (digit.kind == ThreadLayout::Thread) layout.digits.push_back(digit);
    }
    const Expr isEarlier = steps_[step].kind == RowStep::Scan ? build_.less(part, part_) : nullptr;
    restart(reduction, out);
    out.push_back(tiles_->spread(part, parts_, layout, tiles_->guarded(isEarlier, updateOf(build_, reduction, terms)),
                                 LoopKind::Serial));
  }

  const Site site_;
  Builder& build_;
  const RowProgram& program_;
  std::vector<RowStep> steps_;
  const RowPlan& plan_;
  int kept_ = 0;
  Expr parts_ = nullptr, partLength_ = nullptr;
  /// For each reduction, a buffer for each of its results.
  std::map<size_t, std::vector<const Buffer*>> partials_;

  // Of the kernel at hand.
  TileBuilder* tiles_ = nullptr;
  Expr row_ = nullptr, rowCount_ = nullptr, part_ = nullptr;
};

}  // namespace

void appendTo(std::string& out, const RowPlan& plan) {
  const int64_t rows = plan.rows.size();
  const int64_t threads = plan.elements.size() / plan.elements.registers();
  append(out, rows, plan.isByColumns ? " column" : " row", rows == 1 ? "" : "s", " to a block, with ", threads,
         threads == 1 ? " thread" : " threads", " along each",
         plan.keepsRow    ? ", kept in registers"
         : plan.mostParts ? ", in parts that a later kernel joins"
                          : "");
}

bool canSplit(const RowProgram& program) {
  const auto sweeps = [](const RowStep& step) { return step.kind != RowStep::Scalar; };
  const auto storesResult = [&](const RowStep& step) { return !sweeps(step) && findStmt(step.body, &storesToMemory); };
  const auto needsOrder = [](const RowStep& step) { return step.reduction && mayTakeStart(*step.reduction); };
  const auto last = std::find_if(program.steps.rbegin(), program.steps.rend(), sweeps);
  // A block knows a scan's running value only as far as its own part.
  const bool endsInScan = last->kind == RowStep::Scan && std::none_of(program.steps.rbegin(), last, storesResult);
  // Only one block of the last kernel stores a row's results, so only it can read them back.
  const bool storesLast = last->kind == RowStep::Reduce && std::none_of(last, program.steps.rend(), storesResult);
  return program.count(RowStep::Scan) == (endsInScan ? 1 : 0) && (!program.readsOwnResult || storesLast) &&
         std::ranges::none_of(program.steps, needsOrder);
}

Body makeRowKernels(Site site, const RowProgram& program, const RowPlan& plan) {
  return RowKernels(site, program, plan).make();
}

}  // namespace tirflat::schedule
