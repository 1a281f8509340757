// Cuts every vector into pieces that the target has. In a kernel these are accesses of up to 16 bytes whose alignment
// is proved, and arithmetic on pairs of 16-bit floats. All else becomes scalars, as do predicated accesses.
//
//   B[i * 4:i * 4 + 4] = A[j * 2:j * 2 + 4] * s   =>   a = A[j * 2:j * 2 + 2]
//                                                      b = A[j * 2 + 2:j * 2 + 4]
//                                                      B[i * 4:i * 4 + 4] = <a.0 * s, a.1 * s, b.0 * s, b.1 * s>
//
// where `T.Shuffle` spells both the picking of a lane and the joining of lanes.
// On the way, it applies operand_order.h to scalars and vectors alike.
//
// TVM has no such pass: its CUDA printer splits vectors as it goes.

#include <algorithm>
#include <numeric>

#include "passes/loops/nibbles.h"
#include "passes/loops/operand_order.h"
#include "tirflat/analysis/aliases.h"
#include "tirflat/analysis/control_flow.h"
#include "tirflat/arith/scoped_rewriter.h"
#include "tirflat/ir/walk.h"
#include "tirflat/passes/pass.h"
#include "tirflat/support/integer_math.h"

namespace tirflat {
namespace {

constexpr int kRegisterBits = 32;
constexpr int kWidestBytes = 16;

bool isLeaf(Expr e) { return e->kind <= ExprKind::Var; }
bool isLocal(const Buffer* buffer) { return buffer->scope().kind == MemoryKind::Local; }

bool needsSplitting(Expr e) {
  if (e->kind == ExprKind::Select && e->effect == Effect::ChangesState) return true;
  return !e->type.isScalar() || asCall(e, Intrinsic::Dp4a) || (e->as<Load>() && e->cast<Load>().predicate);
}

/// A side with lets is long, so one branch around it is better than a choice in each of its pieces.
const Call* choiceOfVectorLets(Expr e) {
  const Call* choice = e->type.isScalar() ? nullptr : asCall(e, Intrinsic::IfThenElse);
  const auto isLet = [](Expr part) { return part->kind == ExprKind::LetIn; };
  return choice && choice->args[0]->type.isScalar() && findNonPlain(e, isLet) ? choice : nullptr;
}

bool worksOnPairs(Expr e) {
  const auto* binary = e->as<Binary>();
  return binary && e->type.isFloat() && e->type.bits == 16 &&
         (binary->op <= BinaryOp::Mul || binary->op == BinaryOp::Min || binary->op == BinaryOp::Max);
}

/// A vector as consecutive pieces, each a scalar or a vector that the target has.
struct Pieces {
  ExprList values;
  /// The first lane of each.
  SmallVector<int> starts;
  int lanes = 0;

  Pieces(std::initializer_list<Expr> pieces = {}) {
    for (const Expr piece : pieces) add(piece);
  }
  void add(Expr value) {
    values.push_back(value);
    starts.push_back(std::exchange(lanes, lanes + value->type.lanes));
  }
  size_t pieceAt(int lane) const { return std::upper_bound(starts.begin(), starts.end(), lane) - starts.begin() - 1; }
};

/// A flat access as the position of each of its lanes, in a buffer of scalars.
struct LanePlaces {
  const Buffer* buffer;
  std::vector<Expr> positions;
  std::vector<Linear> sums;
};

class VectorSplitter final : public ScopedRewriter {
 public:
  explicit VectorSplitter(Builder& build) : ScopedRewriter(build) { skipsPlain = true; }

 private:
  /// The statement at hand: the list that it goes to, and the views of vector buffers that are declared for it there.
  struct Statement {
    StmtList& out;
    std::vector<std::pair<const Buffer*, const Buffer*>> views;
  };

  /// Where a test of a pointer has failed, its buffer's `align` counts for nothing until another test holds.
  void splitVersions(If versions, StmtList& out) {
    for (const bool holds : {true, false}) {
      const Analyzer::Scope scope(analyzer);
      const size_t outer = doubts_.size();
      analyzer.assume(versions.condition, holds);
      forEachConjunct(versions.condition, [&](Expr part) {
        const Call* test = asCall(part, Intrinsic::IsAligned);
        const Var* root = test ? test->args[0]->as<Var>() : nullptr;
        if (!root || (holds && std::ranges::count(doubts_, root, &Doubt::first) == 0)) return;
        doubts_.emplace_back(root, holds ? std::gcd(literalValue(test->args[1]).value_or(1), kWidestBytes) : 1);
      });
      Body& body = holds ? versions.thenBody : versions.elseBody;
      body = apply(body);
      doubts_.resize(outer);
    }
    out.push_back(build.stmt(versions));
  }

  void rewriteStmt(Stmt s, StmtList& out) override {
    const auto testsPointer = [](Expr e) { return asCall(e, Intrinsic::IsAligned) != nullptr; };
    if (!inKernel_ && s->as<If>() && findOwnNonPlain(s, testsPointer) &&
        !findOwnNonPlain(s, [](Expr e) { return !e->type.isScalar(); }) && ownEffect(s) == Effect::Pure)
      return splitVersions(s->cast<If>(), out);
    Statement statement{out, {}};
    Statement* const outer = std::exchange(statement_, &statement);
    bindings_ = &out;
    const auto* store = s->as<Store>();
    const auto* let = s->as<Let>();
    const auto* evaluate = s->as<Evaluate>();
    if (store && valueMustComeFirst(*store)) {
      const Var* value = build.var("stored", store->value->type);
      apply(build.let(value, store->value), out);
      apply(build.store(store->buffer, store->indices, value, store->predicate), out);
    } else if (const Call* choice = store ? choiceOfVectorLets(store->value) : nullptr) {
      const auto storing = [&](Expr value) {
        return build.store(store->buffer, store->indices, value, store->predicate);
      };
      apply(build.ifThen(choice->args[0], {storing(choice->args[1])}, {storing(choice->args[2])}), out);
    } else if (store && (store->predicate || !store->value->type.isScalar()) && store->buffer->isFlat()) {
      splitStore(*store, out);
    } else if (let && !let->var->type.isScalar()) {
      vectorLets_[let->var] = bindAll(split(let->value), let->var->name);
    } else if (evaluate && !evaluate->value->type.isScalar()) {
      for (const Expr piece : split(evaluate->value).values) out.push_back(build.evaluate(piece));
    } else {
      const bool launches = s->as<For>() && s->cast<For>().isThread();
      const bool wasInKernel = std::exchange(inKernel_, inKernel_ || launches);
      out.push_back(descend(s));
      inKernel_ = wasInKernel;
    }
    statement_ = outer;
  }

  /// A scalar that holds vectors binds what it needs with `LetIn`, so that all is evaluated where it stood.
  Expr rewriteExpr(Expr e) override {
    if (const Call* address = asCall(e, Intrinsic::AddressOf); address && address->args[0]->as<Load>()) {
      const auto& place = address->args[0]->cast<Load>();
      ExprList indices;
      for (const Expr index : place.indices) {
        indices.push_back(apply(index->as<Ramp>() ? index->cast<Ramp>().base : index));
      }
      return equal(indices, place.indices) ? e : build.addressOf(place.buffer, indices);
    }
    if (needsSequencing(e)) return apply(sequenced(build, e));
    bool holdsVector = needsSplitting(e);
    forEachOperand(e, [&](Expr operand) { holdsVector |= !operand->type.isScalar(); });
    if (!holdsVector) return descend(e);

    StmtList lets;
    StmtList* const outer = std::exchange(bindings_, &lets);
    const Expr guard = std::exchange(guard_, nullptr);
    const Analyzer::Scope scope(analyzer);
    Pieces pieces = splitNode(e);
    Expr result = take(pieces, 0, pieces.lanes);
    for (; !lets.empty(); lets.pop_back()) {
      result = build.letIn(lets.back()->cast<Let>().var, lets.back()->cast<Let>().value, result);
    }
    bindings_ = outer;
    guard_ = guard;
    return result;
  }

  void splitStore(const Store& store, StmtList& out) {
    Pieces value = split(store.value);
    LanePlaces access = placesOf(store.buffer, store.indices[0]);
    Pieces mask = store.predicate ? split(store.predicate) : Pieces{};
    struct Part {
      Expr index, value, condition;
    };
    std::vector<Part> parts;
    for (int lane = 0; lane < value.lanes;) {
      // Registers gain nothing from a wider store than the value comes in.
      const int inPiece =
          std::max<int>(value.values[value.pieceAt(lane)]->type.lanes, kRegisterBits / store.value->type.bits);
      const int count = runAt(access, lane, store.predicate ? 1 : isLocal(store.buffer) ? inPiece : value.lanes);
      const Expr condition = store.predicate ? take(mask, std::min(lane, mask.lanes - 1), 1) : nullptr;
      parts.push_back({analyzer.simplify(access.positions[lane]), take(value, lane, count), condition});
      lane += count;
    }
    // All lanes read before any writes.
    if (parts.size() > 1 && readsAnotherLane(store)) {
      for (Part& part : parts) {
        for (Expr* e : {&part.index, &part.value, &part.condition}) {
          if (*e && (*e)->effect != Effect::Pure) *e = bind(*e);
        }
      }
    }
    for (const Part& part : parts) {
      const Stmt piece = build.store(access.buffer, {indexOf(part.index, part.value->type.lanes)}, part.value);
      out.push_back(part.condition ? build.ifThen(part.condition, {piece}) : piece);
    }
  }

  /// Whether a lane of a vector store may read what another lane writes.
  bool readsAnotherLane(const Store& store) {
    const Var* target = aliases_.rootOf(store.buffer->data);
    const auto* ramp = store.indices[0]->as<Ramp>();
    const bool lanesAreApart =
        store.indices[0]->type.isScalar() || (ramp && literalValue(ramp->stride).value_or(0) != 0);
    const auto conflicts = [&](Expr e) {
      const auto* call = e->as<Call>();
      const bool mixesLanes =
          call ? call->op != Intrinsic::IfThenElse && !isLanewise(call->op) : e->as<Shuffle>() != nullptr;
      const auto* load = e->as<Load>();
      if (!load) return mixesLanes && e->effect != Effect::Pure;
      const Var* source = aliases_.rootOf(load->buffer->data);
      if (source && target && source != target) return aliases_.mayOverlap(source, target);
      return !(lanesAreApart && load->buffer == store.buffer && equal(load->indices, store.indices));
    };
    return findOwnNonPlain(&store, conflicts);
  }

  Pieces splitLoad(const Load& load) {
    if (!load.buffer->isFlat()) return {&load};
    Pieces result;
    Pieces mask = load.predicate ? split(load.predicate) : Pieces{};
    LanePlaces access = placesOf(load.buffer, load.indices[0]);
    const SmallVector<int> sources = load.predicate ? SmallVector<int>() : dropRepeats(access);
    const auto lanes = static_cast<int>(access.positions.size());
    while (result.lanes < lanes) {
      const int count = runAt(access, result.lanes, load.predicate ? 1 : lanes);
      Expr piece = build.load(access.buffer, {indexOf(analyzer.simplify(access.positions[result.lanes]), count)});
      if (load.predicate) {
        const Expr isOn = take(mask, std::min(result.lanes, mask.lanes - 1), 1);
        piece = build.call(Intrinsic::IfThenElse, {isOn, piece, build.constant(0, piece->type)}, piece->type);
      }
      result.add(piece);
    }
    if (lanes == load.type.lanes) return result;
    result = bindAll(result);
    Pieces repeated;
    for (const int source : sources) repeated.add(take(result, source, 1));
    return repeated;
  }

  /// Leaves each element once that neighbouring lanes share, as those of packed weights do. Gives each lane's place.
  static SmallVector<int> dropRepeats(LanePlaces& access) {
    SmallVector<int> sources;
    size_t kept = 0;
    for (size_t i = 0; i < access.sums.size(); ++i) {
      if (i == 0 || access.sums[i] != access.sums[kept - 1]) {
        access.positions[kept] = access.positions[i];
        access.sums[kept++] = access.sums[i];
      }
      sources.push_back(static_cast<int>(kept) - 1);
    }
    if (kept > 0) access.positions.resize(kept), access.sums.resize(kept);
    return sources;
  }

  const Buffer* scalarViewOf(const Buffer* buffer) {
    for (const auto& [vectors, scalars] : statement_->views) {
      if (vectors == buffer) return scalars;
    }
    Buffer view = *buffer;
    view.dtype = buffer->dtype.element();
    view.shape = build.list({build.mul(buffer->shape[0], int64_t{buffer->dtype.lanes})});
    const Buffer* scalars = statement_->views.emplace_back(buffer, build.buffer(view)).second;
    statement_->out.push_back(build.declare(scalars));
    return scalars;
  }

  LanePlaces placesOf(const Buffer* buffer, Expr index) {
    LanePlaces access{buffer, {}, {}};
    const int perElement = buffer->dtype.lanes;
    if (perElement > 1) access.buffer = scalarViewOf(buffer);
    // The lanes of the usual index differ by literals, so one sum gives them all.
    const auto* ramp = index->as<Ramp>();
    if (ramp && perElement == 1 && inKernel_ && ramp->base->isPlain && ramp->base->type.isIndex() &&
        isLiteral(ramp->stride, 1) && !index->type.isScalable()) {
      build.loc = index->loc;
      const Expr base = apply(ramp->base);
      access.positions.reserve(index->type.lanes);
      access.sums.assign(index->type.lanes, analyzer.linear(base));
      for (int64_t lane = 0; lane < index->type.lanes; ++lane) {
        access.positions.push_back(build.add(base, lane));
        access.sums[lane].add(lane);
      }
      return access;
    }
    Pieces elements = split(index);
    access.positions.reserve(static_cast<size_t>(elements.lanes) * perElement);
    for (int i = 0; i < elements.lanes; ++i) {
      const Expr element = take(elements, i, 1);
      const Expr first =
          build.mul(perElement > 1 && element->effect != Effect::Pure ? bind(element) : element, int64_t{perElement});
      for (int64_t lane = 0; lane < perElement; ++lane) access.positions.push_back(build.add(first, lane));
    }
    if (inKernel_) {
      access.sums.reserve(access.positions.size());
      for (const Expr position : access.positions) access.sums.push_back(analyzer.linear(position));
    }
    return access;
  }

  /// How many lanes from `first` on one instruction can reach: they are adjacent, and aligned to their joint size.
  int runAt(const LanePlaces& access, int first, int most) {
    const DType type = access.buffer->dtype;
    if (access.sums.empty() || type.isBool() || type.isHandle() || !isPowerOfTwo(type.bits)) return 1;
    int64_t alignedBytes = kWidestBytes;
    for (const auto& [root, bytes] : doubts_)
      alignedBytes = root == aliases_.rootOf(access.buffer->data) ? bytes : alignedBytes;
    const int64_t alignedBits = aliases_.alignmentOf(access.buffer->data, analyzer, alignedBytes) * 8;
    const int64_t factor = analyzer.knownFactor(access.sums[first]);
    most = std::min(most, static_cast<int>(access.sums.size()) - first);
    int count = 1;
    for (int next = 1; next < most && next * type.bits < alignedBits; ++next) {
      if ((access.sums[first + next] - access.sums[first]).value() != next) break;
      if (isPowerOfTwo(next + 1) && factor % (next + 1) == 0) count = next + 1;
    }
    return count * type.bits < 8 ? 1 : count;
  }

  Expr indexOf(Expr position, int count) {
    return count == 1 ? position : build.ramp(position, build.constant(1, position->type), count);
  }

  /// A variable with the value, so that it can be used more than once.
  Expr bind(Expr value, std::string_view name = {}) {
    if (isLeaf(value)) return value;
    const Expr source = findNonPlain(value, [](Expr e) { return e->kind == ExprKind::Load; });
    if (name.empty()) name = source ? build.text(source->cast<Load>().buffer->name, "_v") : "v";
    if (guard_) value = build.call(Intrinsic::IfThenElse, {guard_, value, build.constant(0, value->type)}, value->type);
    const Var* var = build.var(name, value->type);
    bindings_->push_back(build.let(var, value));
    analyzer.bindValue(var, value);
    return var;
  }

  Pieces bindAll(Pieces pieces, std::string_view name = {}) {
    const DType type = pieces.values[0]->type;
    const bool inPairs = inKernel_ && type.isFloat() && type.bits == 16 && pieces.lanes % 2 == 0 &&
                         pieces.values.size() == static_cast<size_t>(pieces.lanes);
    Pieces bound;
    while (bound.lanes < pieces.lanes) {
      bound.add(
          bind(take(pieces, bound.lanes, inPairs ? 2 : pieces.values[pieces.pieceAt(bound.lanes)]->type.lanes), name));
    }
    return bound;
  }

  /// The `count` lanes from `first` on, as one value.
  Expr take(Pieces& pieces, int first, int count) {
    const size_t begin = pieces.pieceAt(first);
    const size_t end = pieces.pieceAt(first + count - 1) + 1;
    const int offset = first - pieces.starts[begin];
    const Expr only = end - begin == 1 ? pieces.values[begin] : nullptr;
    if (only && only->type.lanes == count) return only;
    const Load* load = only ? only->as<Load>() : nullptr;
    if (load && isLocal(load->buffer) && load->buffer->isFlat() && offset % count == 0) {
      const Expr position = analyzer.simplify(build.add(load->indices[0]->cast<Ramp>().base, int64_t{offset}));
      return build.load(load->buffer, {indexOf(position, count)});
    }
    ExprList sources;
    for (size_t i = begin; i < end; ++i) {
      Expr& piece = pieces.values[i];
      const bool isWholeRegister = piece->type.totalBits() == kRegisterBits && pieces.starts[i] >= first &&
                                   (pieces.starts[i] - first) % piece->type.lanes == 0 &&
                                   pieces.starts[i] + piece->type.lanes <= first + count;
      if (!piece->type.isScalar() && !isWholeRegister) piece = bind(piece);
      sources.push_back(piece);
    }
    const auto isFirst = [&](Expr source) { return source == sources[0] && source->type.isScalar(); };
    if (std::ranges::all_of(sources, isFirst)) return build.broadcast(sources[0], count);
    ExprList lanes;
    for (int i = 0; i < count; ++i) lanes.push_back(build.integer(offset + i));
    return build.shuffle(sources, lanes);
  }

  // The pieces of each kind of vector expression.

  Pieces split(Expr e) { return e->type.isScalar() ? Pieces{apply(e)} : splitNode(e); }

  Pieces splitNode(Expr e) {
    if (e->type.isScalable())
      fail(e->loc, "a scalable vector has no fixed number of lanes to split; use a fixed width");
    build.loc = e->loc;
    if (needsSequencing(e)) return split(sequenced(build, e));
    Pieces result;
    switch (e->kind) {
      case ExprKind::Var: return vectorLets_.contains(e) ? vectorLets_.at(e) : Pieces{e};
      case ExprKind::Load: return splitLoad(e->cast<Load>());
      case ExprKind::Ramp: {
        const Expr base = shared(e->cast<Ramp>().base, Effect::ReadsMemory);
        const Expr stride = shared(e->cast<Ramp>().stride, Effect::Pure);
        for (int64_t i = 0; i < e->type.lanes; ++i) {
          result.add(build.add(base, build.mul(stride, build.constant(i, stride->type))));
        }
        return result;
      }
      case ExprKind::Broadcast: {
        const Expr value = shared(e->cast<Broadcast>().value, Effect::Pure);
        while (result.lanes < e->type.lanes) result.add(value);
        return result;
      }
      case ExprKind::Shuffle: return splitShuffle(e->cast<Shuffle>());
      case ExprKind::LetIn: {
        const auto& let = e->cast<LetIn>();
        Pieces value = bindAll(split(let.value), let.var->name);
        if (let.var->type.isScalar()) replace(let.var, value.values[0]);
        vectorLets_[let.var] = value;
        return split(let.body);
      }
      case ExprKind::Select: {
        const auto& select = e->cast<Select>();
        const bool picksOneSide = select.condition->type.isScalar() && e->effect != Effect::ChangesState;
        return picksOneSide ? splitChoice(select.condition, select.ifTrue, select.ifFalse) : splitLanewise(e);
      }
      case ExprKind::Call: return splitCall(e->cast<Call>());
      default: return splitLanewise(e);
    }
  }

  /// A scalar that every lane uses. Integer arithmetic stays in place, where the analyzer can see it.
  Expr shared(Expr scalar, Effect harmless) {
    scalar = apply(scalar);
    return scalar->effect <= harmless && scalar->type.isInteger() ? scalar : bind(scalar);
  }

  Pieces splitLanewise(Expr e) {
    std::vector<Pieces> operands;
    operands.reserve(2);
    forEachOperand(e, [&](Expr operand) {
      operands.push_back(split(operand->type.isScalar() ? build.broadcast(operand, e->type.lanes) : operand));
      // Every operand is evaluated, in order, although C's `?:`, `&&` and `||` would skip one.
      if (e->effect == Effect::ChangesState && !e->as<Call>() && operand->effect != Effect::Pure) {
        operands.back() = bindAll(operands.back());
      }
    });
    Pieces result;
    while (result.lanes < e->type.lanes) {
      const bool mayConvertPair = inKernel_ && e->as<Cast>() && e->type.lanes - result.lanes > 1 &&
                                  operands[0].values.size() == size_t(e->type.lanes);
      if (const Expr pair = mayConvertPair
                                ? convertNibbles(build, analyzer, e->type.element(), operands[0].values[result.lanes],
                                                 operands[0].values[result.lanes + 1])
                                : nullptr) {
        result.add(pair);
        continue;
      }
      const int count = inKernel_ && worksOnPairs(e) && e->type.lanes - result.lanes > 1 ? 2 : 1;
      ExprList parts;
      for (Pieces& operand : operands) parts.push_back(take(operand, result.lanes, count));
      result.add(withOperands(e, parts));
    }
    return result;
  }

  Expr withOperands(Expr e, Exprs operands) {
    build.loc = e->loc;
    if (const auto* unary = e->as<Unary>()) return build.unary(unary->op, operands[0]);
    if (const Expr shifted = asBinary(e, BinaryOp::Sub) ? shiftNibbles(build, operands[0], operands[1]) : nullptr)
      return shifted;
    if (const auto* binary = e->as<Binary>()) return build.binary(binary->op, operands[0], operands[1]);
    if (e->kind == ExprKind::Cast) return build.cast(e->type.element(), operands[0]);
    if (e->kind == ExprKind::Select) return build.select(operands[0], operands[1], operands[2]);
    return build.call(e->cast<Call>().op, operands, e->type.element());
  }

  Pieces splitShuffle(const Shuffle& shuffle) {
    Pieces all;
    for (const Expr vector : shuffle.vectors) {
      for (const Expr piece : (mayWriteMemory(&shuffle) ? bindAll(split(vector)) : split(vector)).values)
        all.add(piece);
    }
    ExprList indices(shuffle.indices);
    bool isJoin = indices.size() == static_cast<size_t>(all.lanes);
    for (size_t i = 0; i < indices.size(); ++i) {
      const int64_t lane = analyzer.constantValue(indices[i]).value_or(-1);
      if (lane < 0 || lane >= all.lanes)
        fail(indices[i]->loc, "a shuffle's index must be a constant below ", all.lanes);
      isJoin &= lane == static_cast<int64_t>(i);
      indices[i] = build.integer(lane);
    }
    if (isJoin) return all;
    Pieces result;
    std::vector<bool> seen(all.values.size());
    for (const Expr index : indices) {
      const size_t piece = all.pieceAt(static_cast<int>(*literalValue(index)));
      if (seen[piece]) all.values[piece] = bind(all.values[piece]);
      seen[piece] = true;
    }
    for (const Expr index : indices) result.add(take(all, static_cast<int>(*literalValue(index)), 1));
    return result;
  }

  /// What a branch binds is guarded by its condition.
  Pieces splitChoice(Expr original, Expr ifTrue, Expr ifFalse) {
    Expr condition = apply(original);
    if (condition->effect != Effect::Pure) condition = bind(condition);
    const Expr outer = guard_;
    const Expr guards[] = {build.both(outer, condition), build.both(outer, build.negation(condition))};
    Pieces branches[2];
    for (const int i : {0, 1}) {
      guard_ = guards[i];
      branches[i] = split(i == 0 ? ifTrue : ifFalse);
    }
    const Pieces& coarser = branches[branches[1].values.size() < branches[0].values.size()];
    guard_ = outer;
    if (coarser.values.size() > 1) condition = bind(condition, "taken");
    Pieces result;
    for (size_t piece = 0; piece < coarser.values.size(); ++piece) {
      Expr parts[2];
      for (const int i : {0, 1}) {
        guard_ = guards[i];
        parts[i] = take(branches[i], result.lanes, coarser.values[piece]->type.lanes);
      }
      result.add(build.call(Intrinsic::IfThenElse, {condition, parts[0], parts[1]}, parts[0]->type));
    }
    guard_ = outer;
    return result;
  }

  Pieces splitCall(const Call& call) {
    const Exprs args = call.args;
    switch (call.op) {
      case Intrinsic::IfThenElse:
        if (!args[0]->type.isScalar()) fail(call.loc, "T.if_then_else needs a scalar condition; use T.Select");
        return splitChoice(args[0], args[1], args[2]);
      case Intrinsic::Likely:
      case Intrinsic::ThreadInvariant: return split(args[0]);
      case Intrinsic::Undef: return split(build.constant(0, call.type));
      case Intrinsic::VectorLow: return split(lanesOf(args, 0, call.type.lanes));
      case Intrinsic::VectorHigh: return split(lanesOf(args, args[0]->type.lanes - call.type.lanes, call.type.lanes));
      case Intrinsic::VectorCombine: return split(lanesOf(args, 0, call.type.lanes));
      case Intrinsic::Reinterpret:
        if (args[0]->type == call.type) return split(args[0]);
        return args[0]->type.lanes == call.type.lanes ? splitLanewise(&call) : regroupBits(call);
      case Intrinsic::Dp4a:
        return inKernel_ && call.type.isInteger() && call.type.bits == kRegisterBits ? keepWhole(call)
                                                                                     : expandDotProduct(call);
      default: return isLanewise(call.op) || isWarpShuffle(call.op) ? splitLanewise(&call) : keepWhole(call);
    }
  }

  Expr lanesOf(Exprs vectors, int first, int count) {
    ExprList indices;
    for (int i = 0; i < count; ++i) indices.push_back(build.integer(first + i));
    return build.shuffle(vectors, indices);
  }

  Pieces keepWhole(const Call& call) {
    ExprList arguments;
    for (const Expr argument : call.args) {
      Pieces pieces = split(argument);
      arguments.push_back(take(pieces, 0, pieces.lanes));
    }
    const Expr whole = build.withArgs(call, arguments);
    return {call.type.isScalar() ? whole : bind(whole)};
  }

  Pieces expandDotProduct(const Call& call) {
    const auto bytesOf = [&](Expr word) {
      return split(build.call(Intrinsic::Reinterpret, {word}, {word->type.code, 8, 4}));
    };
    Pieces left = bytesOf(call.args[0]);
    Pieces right = bytesOf(call.args[1]);
    Pieces result = split(call.args.size() > 2 ? build.convert(call.args[2], call.type) : build.constant(0, call.type));
    for (int i = 0; i < left.lanes; ++i) {
      const Expr product =
          build.mul(build.convert(take(left, i, 1), call.type), build.convert(take(right, i, 1), call.type));
      result.values[0] = build.add(result.values[0], product);
    }
    return result;
  }

  /// A reinterpretation that changes the number of lanes, by shifts. The low bits come first.
  Pieces regroupBits(const Call& call) {
    const DType from = call.args[0]->type.element();
    const DType to = call.type.element();
    if (inKernel_ && call.type.totalBits() == kRegisterBits) return keepWhole(call);
    const auto as = [&](DType type, Expr e) {
      return e->type == type ? e : build.call(Intrinsic::Reinterpret, {e}, type);
    };
    const auto unsignedOf = [](DType type) { return type.bits == 1 ? DType::Int(1) : DType::UInt(type.bits); };
    const DType work = DType::UInt(std::max<int>({from.bits, to.bits, kRegisterBits}));
    Pieces source = split(call.args[0]);
    if (to.bits < from.bits) source = bindAll(source);
    Pieces result;
    for (int first = 0; first < call.type.totalBits(); first += to.bits) {
      Expr bits = nullptr;
      for (int at = first; at < first + to.bits; at += from.bits) {
        Expr part = build.cast(work, as(unsignedOf(from), take(source, at / from.bits, 1)));
        if (from.bits == 1) part = build.fold(BinaryOp::BitAnd, part, 1);
        if (at % from.bits) part = build.fold(BinaryOp::ShiftRight, part, at % from.bits);
        bits = bits ? build.fold(BinaryOp::BitOr, bits, build.fold(BinaryOp::ShiftLeft, part, at - first)) : part;
      }
      result.add(as(to, build.convert(bits, unsignedOf(to))));
    }
    return result;
  }

  Aliases aliases_{build};
  std::unordered_map<Expr, Pieces> vectorLets_;
  Statement* statement_ = nullptr;
  /// Where new lets go.
  StmtList* bindings_ = nullptr;
  /// What must hold for the expression at hand to be evaluated. Null for nothing.
  Expr guard_ = nullptr;
  bool inKernel_ = false;
  /// Pointers, each with all that is known of its alignment. The last entry counts.
  using Doubt = std::pair<const Var*, int64_t>;
  std::vector<Doubt> doubts_;
};

}  // namespace

void splitVectors(PassContext& context) {
  const Body body = context.function.body;
  const auto changesStore = [](Stmt s) {
    return s->as<Store>() && (s->cast<Store>().predicate || valueMustComeFirst(s->cast<Store>()));
  };
  if (findNonPlain(body, [](Expr e) { return needsSplitting(e) || needsSequencing(e); }) ||
      findStmt(body, changesStore)) {
    VectorSplitter(context.build).run();
  }
}

}  // namespace tirflat
