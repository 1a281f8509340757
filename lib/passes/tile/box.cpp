#include "passes/tile/box.h"

#include "passes/utils/indices.h"
#include "tirflat/analysis/control_flow.h"
#include "tirflat/analysis/thread_layout.h"

namespace tirflat::tile {
namespace {

constexpr int kPromotionTo128Bytes = 2;

/// A tile's place along one axis of an array.
struct Edge {
  const For& loop;
  Linear start = 0, extent = *loop.literalExtent();
  bool isGuarded = false;
};

class BoxMatcher {
 public:
  BoxMatcher(Builder& build, Analyzer& facts, const For& rows, const For& columns, int bytes)
      : build_(build), facts_(facts), names_(build), bytes_(bytes), rows_{rows}, columns_{columns} {
    names_.bindLoop(rows);
    names_.bindLoop(columns);
  }

  bool takeGuard(Expr condition) {
    const Binary* test = asBinary(condition, BinaryOp::Less);
    if (!test || test->effect != Effect::Pure || !test->left->type.isIndex()) return false;
    Edge& edge = mentions(test, rows_.loop.var) ? rows_ : columns_;
    const Linear excess = names_.linear(test->left) - names_.linear(test->right);
    const Linear first = names_.refine(excess, edge.loop.var, 0);
    // A guard may ask for the first element of each vector.
    const Linear position = names_.linear(edge.loop.var);
    const int run = kVectorBytes / bytes_;
    const bool isSharp =
        excess - first == position || (excess - first == names_.floorDiv(position, run) * run && isInVectors(first));
    if (!isSharp || std::exchange(edge.isGuarded, true) || moves(first)) return false;
    edge.extent = -first.constant;
    for (const Term& term : first.terms) {
      isOnHost(Linear(term.atom)) ? edge.extent.add(term.atom, -term.coefficient)
                                  : edge.start.add(term.atom, term.coefficient);
    }
    return true;
  }

  bool takeElement(const Buffer& array, Expr index, bool stores, Box& box) {
    const Linear place = names_.linear(index);
    const Linear stride = strideOf(names_, place, rows_.loop.var);
    const Linear first = place - names_.multiply(names_.linear(rows_.loop.var) + rows_.start, stride) -
                         names_.linear(columns_.loop.var) - columns_.start;
    if (moves(first) || !isOnHost(stride) || !isKnownOnEntry(build_.function(), array.shape[0])) return false;
    for (const Linear& part : {stride, first, columns_.start}) {
      if (!isInVectors(part) || !facts_.provesNonNegative(known(part))) return false;
    }
    // TMA stores whole vectors.
    if (stores && !isInVectors(columns_.extent)) return false;
    ExprList extents, strides{wide(stride * bytes_)};
    for (const Edge* edge : {&columns_, &rows_}) {
      const Linear start = known(edge->start), extent = known(edge->extent);
      if (!facts_.provesNonNegative(start) || !facts_.provesLess(0, extent) ||
          !facts_.provesLessEqual(extent, kLongestBoxSide))
        return false;
      extents.push_back(wide(edge->extent));
      const bool isSmall = facts_.provesLessEqual(start, kLongestBoxSide);
      box.corner.push_back(narrow(isSmall ? edge->start : names_.min(edge->start, kLongestBoxSide)));
    }
    // However many axes pick the matrix, one will do, whose steps are as long as divide the way to it.
    if (const int64_t step = facts_.knownFactor(known(first)); step != 0) {
      if (step > kLongestBoxSide) return false;
      extents.push_back(wide(names_.floorDiv(names_.linear(array.shape[0]) - 1, step) + 1));
      strides.push_back(wide(step * bytes_));
      box.corner.push_back(narrow(names_.floorDiv(first, step)));
    }
    box.map = {array.data, array.dtype, build_.list(extents), build_.list(strides), {}, 3, kPromotionTo128Bytes};
    return true;
  }

 private:
  Expr wide(const Linear& sum) { return sum.isConstant() ? build_.index(sum.constant) : names_.expr(sum, kInt64); }
  Expr narrow(const Linear& sum) {
    return facts_.computableIn(known(sum), kInt32) ? names_.expr(sum, kInt32) : build_.convert(wide(sum), kInt32);
  }
  Linear known(const Linear& sum) { return facts_.linear(wide(sum)); }
  bool isOnHost(const Linear& sum) { return !sum.overflowed && isKnownOnEntry(build_.function(), wide(sum)); }
  bool isInVectors(const Linear& sum) {
    return !sum.overflowed && facts_.knownFactor(known(sum)) % (kVectorBytes / bytes_) == 0;
  }
  bool moves(const Linear& sum) {
    return sum.overflowed || names_.dependsOn(sum, {{rows_.loop.var, columns_.loop.var}});
  }

  Builder& build_;
  Analyzer& facts_;
  /// Knows no let, so a tile's origin stays apart from the array's sizes, whatever it is made of.
  Analyzer names_;
  const int bytes_;
  Edge rows_, columns_;
};

const For* asCountedLoop(Body body) {
  const For* loop = body.size() == 1 ? body[0]->as<For>() : nullptr;
  return loop && isLiteral(loop->begin, 0) && loop->literalExtent() > 0 && loop->loopKind == LoopKind::Parallel
             ? loop
             : nullptr;
}

}  // namespace

std::optional<Box> Box::of(Builder& build, Analyzer& analyzer, const Aliases& aliases, Stmt nest) {
  const For* rows = asCountedLoop(only(nest));
  const For* columns = rows ? asCountedLoop(rows->body) : nullptr;
  if (!columns) return std::nullopt;
  const If* branch = columns->body.size() == 1 ? columns->body[0]->as<If>() : nullptr;
  const Body body = branch ? branch->thenBody : columns->body;
  const Store* store = body.empty() ? nullptr : body.back()->as<Store>();
  if (!store || store->predicate || (branch && !branch->elseBody.empty())) return std::nullopt;

  const bool stores = store->buffer->scope().kind == MemoryKind::Global;
  const Call* choice = stores ? nullptr : asCall(store->value, Intrinsic::IfThenElse);
  const Load* element =
      stores ? build.load(store->buffer, store->indices) : (choice ? choice->args[1] : store->value)->as<Load>();
  if (!stores && (branch || body.size() > 1 || (choice && !hasOnlyZeroBits(choice->args[2])) ||
                  !std::ranges::equal(store->indices, ExprList{rows->var, columns->var}))) {
    return std::nullopt;
  }
  const Buffer* array = element ? element->buffer : nullptr;
  if (!array || !array->isFlat() || array->scope().kind != MemoryKind::Global || element->predicate ||
      !element->type.isScalar() || element->type.bits < 8 || element->type.isHandle() ||
      element->indices[0]->effect != Effect::Pure || aliases.rootOf(array->data) != array->data ||
      (aliases.allocationOf(array->data) && !aliases.allocationOf(array->data)->contents.empty()) ||
      aliases.alignmentOf(array->data, analyzer, kVectorBytes) < kVectorBytes) {
    return std::nullopt;
  }
  bool fits = std::ranges::all_of(body.first(body.size() - 1), [&](Stmt s) {
    return s->as<Let>() && ownEffect(s) != Effect::ChangesState && !mentions(element, s->cast<Let>().var);
  });
  BoxMatcher matcher(build, analyzer, *rows, *columns, bytesOf(element->type));
  if (const Expr guard = branch ? branch->condition : choice ? choice->args[0] : nullptr) {
    forEachConjunct(guard, [&](Expr condition) { fits = fits && matcher.takeGuard(condition); });
  }
  Box box{rows, columns, store};
  return fits && matcher.takeElement(*array, element->indices[0], stores, box) ? std::optional(box) : std::nullopt;
}

}  // namespace tirflat::tile
