// Cuts every vector into pieces that the target has. In a kernel these are accesses of up to 16 bytes whose alignment
// is proved, and arithmetic on pairs of 16-bit floats. All else becomes scalars, as do predicated accesses.
//
//   B[i * 4:i * 4 + 4] = A[j * 2:j * 2 + 4] * s   =>   a = A[j * 2:j * 2 + 2]
//                                                      b = A[j * 2 + 2:j * 2 + 4]
//                                                      B[i * 4:i * 4 + 4] = <a.0 * s, a.1 * s, b.0 * s, b.1 * s>
//
// where `T.Shuffle` spells both the picking of a lane and the joining of lanes.

#include <algorithm>
#include <numeric>
#include <utility>

#include "passes/loops/loops.h"
#include "tirflat/arith/scoped_rewriter.h"
#include "tirflat/ir/id_map.h"
#include "tirflat/ir/walk.h"
#include "tirflat/support/integer_math.h"

namespace tirflat {
namespace {

constexpr int kWidestBytes = 16;
constexpr int kRegisterBits = 32;

/// A vector as consecutive pieces, each a scalar or a vector that the target has.
struct Pieces {
  std::vector<Expr> values;
  /// The first lane of each.
  std::vector<int> starts;
  int lanes = 0;

  void add(Expr value) {
    values.push_back(value);
    starts.push_back(std::exchange(lanes, lanes + value->type.lanes));
  }
  size_t pieceAt(int lane) const { return std::upper_bound(starts.begin(), starts.end(), lane) - starts.begin() - 1; }
};

/// A flat access as the position of each of its lanes, in a buffer of scalars.
struct Access {
  const Buffer* buffer;
  std::vector<Expr> positions;
  std::vector<Linear> sums;
};

bool isLeaf(Expr e) { return e->kind <= ExprKind::Var; }
bool isLocal(const Buffer* buffer) { return buffer->scope().kind == MemoryKind::Local; }

bool needsSplitting(Expr e) {
  return !e->type.isScalar() || asCall(e, Intrinsic::Dp4a) || (e->as<Load>() && e->cast<Load>().predicate);
}

bool worksOnPairs(Expr e) {
  const auto* binary = e->as<Binary>();
  return binary && e->type.isFloat() && e->type.bits == 16 &&
         (binary->op <= BinaryOp::Mul || binary->op == BinaryOp::Min || binary->op == BinaryOp::Max);
}

class VectorSplitter final : public ScopedRewriter {
 public:
  explicit VectorSplitter(Builder& build)
      : ScopedRewriter(build), parametersMayOverlap_(!hasFlag(build.function().attributes, "tir.noalias")) {
    for (const Param& param : build.function().params) {
      const Var* data = param.buffer ? param.buffer->data : param.var;
      origins_[data] = {data, param.buffer ? std::gcd(param.buffer->alignment, kWidestBytes) : 0, true};
    }
  }

 private:
  /// Where a pointer comes from.
  struct Origin {
    /// Null if it is not known.
    const Var* root = nullptr;
    /// In bytes. 0 if it is not known.
    int64_t alignment = 0;
    bool isParameter = false;
  };

  // Statements.

  void rewriteStmt(Stmt s, StmtList& out) override {
    StmtList* const outer = std::exchange(declarations_, &out);
    bindings_ = &out;
    noteOrigin(s);
    const auto* store = s->as<Store>();
    const auto* let = s->as<Let>();
    const auto* evaluate = s->as<Evaluate>();
    if (store && (store->predicate || !store->value->type.isScalar()) && store->buffer->isFlat()) {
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
    declarations_ = outer;
  }

  void noteOrigin(Stmt s) {
    if (const auto* allocate = s->as<Allocate>()) {
      origins_[allocate->buffer->data] = {allocate->buffer->data, kWidestBytes};
    } else if (const auto* declare = s->as<Declare>()) {
      Origin& origin = origins_[declare->buffer->data];
      const bool isBareParameter = origin.root == declare->buffer->data && origin.alignment == 0;
      if (isBareParameter) origin.alignment = std::gcd(declare->buffer->alignment, kWidestBytes);
    } else if (const auto* let = s->as<Let>(); let && let->var->type.isHandle()) {
      const Origin origin = originOf(let->value);
      origins_[let->var] = origin;
    }
  }

  Origin originOf(Expr pointer) {
    if (const auto* var = pointer->as<Var>()) return origins_.get(var);
    const auto offsetBy = [&](Origin origin, Expr count, int bits) {
      const int64_t factor = std::gcd(facts.knownFactor(facts.linear(count)), kWidestBytes * 8) * bits;
      origin.alignment = origin.alignment && factor % 8 == 0 ? std::gcd(origin.alignment, factor / 8) : 0;
      return origin;
    };
    if (const Call* call = asCall(pointer, Intrinsic::AddByteOffset))
      return offsetBy(originOf(call->args[0]), call->args[1], 8);
    const Call* address = asCall(pointer, Intrinsic::AddressOf);
    const Load* place = address ? address->args[0]->as<Load>() : nullptr;
    if (!place || !place->buffer->isFlat() || !place->indices[0]->type.isScalar()) return {};
    return offsetBy(origins_.get(place->buffer->data), place->indices[0], place->type.totalBits());
  }

  void splitStore(const Store& store, StmtList& out) {
    Pieces value = split(store.value);
    Access access = accessOf(store.buffer, store.indices[0]);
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
      parts.push_back({facts.simplify(access.positions[lane]), take(value, lane, count), condition});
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

  bool readsAnotherLane(const Store& store) const {
    const Origin target = origins_.get(store.buffer->data);
    const auto* ramp = store.indices[0]->as<Ramp>();
    const bool lanesAreApart =
        store.indices[0]->type.isScalar() || (ramp && literalValue(ramp->stride).value_or(0) != 0);
    const auto conflicts = [&](Expr e) {
      if (e->kind == ExprKind::Call)
        return e->cast<Call>().op <= Intrinsic::CallExtern || e->cast<Call>().op == Intrinsic::AtomicAdd;
      const auto* load = e->as<Load>();
      if (!load) return false;
      const Origin source = origins_.get(load->buffer->data);
      if (source.root && target.root && source.root != target.root)
        return parametersMayOverlap_ && source.isParameter && target.isParameter;
      return !(lanesAreApart && load->buffer == store.buffer && equal(load->indices, store.indices));
    };
    bool found = false;
    forEachExpr(&store, [&](Expr e) { found = found || findExpr(e, conflicts); });
    return found;
  }

  // Scalars that hold vectors. They bind what they need with `LetIn`, so they are evaluated where they stood.

  Expr rewriteExpr(Expr e) override {
    if (const Call* address = asCall(e, Intrinsic::AddressOf); address && address->args[0]->as<Load>()) {
      const auto& place = address->args[0]->cast<Load>();
      ExprList indices;
      for (const Expr index : place.indices)
        indices.push_back(apply(index->as<Ramp>() ? index->cast<Ramp>().base : index));
      return equal(indices, place.indices) ? e : build.addressOf(place.buffer, indices);
    }
    bool holdsVector = needsSplitting(e);
    forEachOperand(e, [&](Expr operand) { holdsVector |= !operand->type.isScalar(); });
    if (!holdsVector) return descend(e);

    StmtList lets;
    StmtList* const outer = std::exchange(bindings_, &lets);
    const Expr guard = std::exchange(guard_, nullptr);
    const Analyzer::Scope scope(facts);
    Pieces pieces = splitNode(e);
    Expr result = take(pieces, 0, pieces.lanes);
    for (; !lets.empty(); lets.pop_back())
      result = build.letIn(lets.back()->cast<Let>().var, lets.back()->cast<Let>().value, result);
    bindings_ = outer;
    guard_ = guard;
    return result;
  }

  // Pieces.

  /// A variable with the value, so that it can be used more than once.
  Expr bind(Expr value, std::string_view name = {}) {
    if (isLeaf(value) || lanesAreLazy_) return value;
    const Expr source = findExpr(value, [](Expr e) { return e->kind == ExprKind::Load; });
    if (name.empty()) name = source ? build.text(source->cast<Load>().buffer->name, "_v") : "v";
    if (guard_) value = build.call(Intrinsic::IfThenElse, {guard_, value, build.constant(0, value->type)}, value->type);
    const Var* var = build.var(name, value->type);
    bindings_->push_back(build.let(var, value));
    facts.bindValue(var, value);
    return var;
  }

  Pieces bindAll(Pieces pieces, std::string_view name = {}) {
    const DType type = pieces.values[0]->type;
    const bool inPairs = isWide() && type.isFloat() && type.bits == 16 && pieces.lanes % 2 == 0 &&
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
    if (const Load* load = only ? only->as<Load>() : nullptr; load && isLocal(load->buffer) && offset % count == 0) {
      const Expr position = facts.simplify(build.add(load->indices[0]->cast<Ramp>().base, int64_t{offset}));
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
    if (std::all_of(sources.begin(), sources.end(), isFirst)) return build.broadcast(sources[0], count);
    ExprList lanes;
    for (int i = 0; i < count; ++i) lanes.push_back(build.integer(offset + i));
    return build.shuffle(sources, lanes);
  }

  bool isWide() const { return inKernel_ && !lanesAreLazy_; }

  Pieces split(Expr e) {
    if (!e->type.isScalar()) return splitNode(e);
    Pieces pieces;
    pieces.add(apply(e));
    return pieces;
  }

  Pieces splitNode(Expr e) {
    if (e->type.isScalable())
      fail(e->loc, "a scalable vector has no fixed number of lanes to split; use a fixed width");
    build.loc = e->loc;
    Pieces result;
    switch (e->kind) {
      case ExprKind::Var: {
        const auto found = vectorLets_.find(&e->cast<Var>());
        if (found != vectorLets_.end()) return found->second;
        result.add(e);
        return result;
      }
      case ExprKind::Load: return splitLoad(e->cast<Load>());
      case ExprKind::Ramp: {
        const Expr base = shared(e->cast<Ramp>().base, Effect::ReadsMemory);
        const Expr stride = shared(e->cast<Ramp>().stride, Effect::Pure);
        for (int64_t i = 0; i < e->type.lanes; ++i)
          result.add(build.add(base, build.mul(stride, build.constant(i, stride->type))));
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
        vectorLets_[let.var] = std::move(value);
        return split(let.body);
      }
      case ExprKind::Select: {
        const auto& select = e->cast<Select>();
        return select.condition->type.isScalar() ? splitChoice(select.condition, select.ifTrue, select.ifFalse)
                                                 : splitLanewise(e);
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
    forEachOperand(e, [&](Expr operand) {
      operands.push_back(operand->type.isScalar() ? splitNode(build.broadcast(operand, e->type.lanes))
                                                  : split(operand));
    });
    Pieces result;
    while (result.lanes < e->type.lanes) {
      const int count = isWide() && worksOnPairs(e) && e->type.lanes - result.lanes > 1 ? 2 : 1;
      ExprList parts;
      for (Pieces& operand : operands) parts.push_back(take(operand, result.lanes, count));
      result.add(withOperands(e, parts));
    }
    return result;
  }

  Expr withOperands(Expr e, Exprs operands) {
    build.loc = e->loc;
    if (const auto* unary = e->as<Unary>()) return build.unary(unary->op, operands[0]);
    if (const auto* binary = e->as<Binary>()) return build.binary(binary->op, operands[0], operands[1]);
    if (e->kind == ExprKind::Cast) return build.cast(e->type.element(), operands[0]);
    if (e->kind == ExprKind::Select) return build.select(operands[0], operands[1], operands[2]);
    return build.call(e->cast<Call>().op, operands, e->type.element());
  }

  Pieces splitShuffle(const Shuffle& shuffle) {
    Pieces all;
    for (const Expr vector : shuffle.vectors) {
      for (const Expr piece : split(vector).values) all.add(piece);
    }
    ExprList indices(shuffle.indices);
    bool isJoin = indices.size() == static_cast<size_t>(all.lanes);
    for (size_t i = 0; i < indices.size(); ++i) {
      const int64_t lane = facts.constantValue(indices[i]).value_or(-1);
      if (lane < 0 || lane >= all.lanes)
        fail(indices[i]->loc, "a shuffle's index must be a constant below ", all.lanes);
      isJoin &= lane == static_cast<int64_t>(i);
      indices[i] = build.integer(lane);
    }
    if (isJoin) return all;
    // A lane may end up anywhere, so it is read now.
    for (Expr& piece : all.values) piece = piece->effect == Effect::Pure ? piece : bind(piece);
    Pieces result;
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
      case Intrinsic::IfThenElse: {
        if (args[0]->type.isScalar()) return splitChoice(args[0], args[1], args[2]);
        const bool outer = std::exchange(lanesAreLazy_, true);
        Pieces result = splitLanewise(&call);
        lanesAreLazy_ = outer;
        return result;
      }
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
        return isWide() && args[0]->type == args[1]->type && args[0]->type.totalBits() == kRegisterBits
                   ? keepWhole(call)
                   : expandDotProduct(call);
      default: {
        const bool isLanewise =
            (call.op >= Intrinsic::Abs && call.op <= Intrinsic::QMultiplyShift) || isWarpShuffle(call.op);
        return isLanewise ? splitLanewise(&call) : keepWhole(call);
      }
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
    Pieces result;
    const Expr whole = build.withArgs(call, arguments);
    result.add(call.type.isScalar() ? whole : bind(whole));
    return result;
  }

  Pieces expandDotProduct(const Call& call) {
    const auto bytesOf = [&](Expr word) {
      if (!word->type.isInteger() || word->type.totalBits() != kRegisterBits) {
        fail(word->loc, "T.dp4a takes four 8-bit integers, not ", word->type);
      }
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
    if (isWide() && call.type.totalBits() == kRegisterBits) return keepWhole(call);
    const auto as = [&](DType type, Expr e) {
      return e->type == type ? e : build.call(Intrinsic::Reinterpret, {e}, type);
    };
    const auto unsignedOf = [](DType type) { return type.bits == 1 ? DType::Int(1) : DType::UInt(type.bits); };
    const DType work = DType::UInt(std::max<int>({from.bits, to.bits, kRegisterBits}));
    Pieces source = split(call.args[0]);
    if (to.bits < from.bits) source = bindAll(std::move(source));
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

  // Memory.

  Access accessOf(const Buffer* buffer, Expr index) {
    Access access{buffer, {}, {}};
    const int perElement = buffer->dtype.lanes;
    if (perElement > 1) {
      Buffer view = *buffer;
      view.dtype = buffer->dtype.element();
      view.shape = build.list({build.mul(buffer->shape[0], int64_t{perElement})});
      access.buffer = build.buffer(view);
      declarations_->push_back(build.declare(access.buffer));
    }
    Pieces elements = split(index);
    for (int i = 0; i < elements.lanes; ++i) {
      const Expr element = take(elements, i, 1);
      const Expr first =
          build.mul(perElement > 1 && element->effect != Effect::Pure ? bind(element) : element, int64_t{perElement});
      for (int64_t lane = 0; lane < perElement; ++lane) access.positions.push_back(build.add(first, lane));
    }
    if (isWide()) {
      for (const Expr position : access.positions) access.sums.push_back(facts.linear(position));
    }
    return access;
  }

  /// How many lanes from `first` on one instruction can reach: they are adjacent, and aligned to their joint size.
  int runAt(const Access& access, int first, int most) {
    const DType type = access.buffer->dtype;
    if (access.sums.empty() || type.isBool() || type.isHandle() || !isPowerOfTwo(type.bits)) return 1;
    const int64_t alignedBits = origins_.get(access.buffer->data).alignment * 8;
    const int64_t factor = facts.knownFactor(access.sums[first]);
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

  Pieces splitLoad(const Load& load) {
    Pieces result;
    if (!load.buffer->isFlat()) {
      result.add(&load);
      return result;
    }
    Pieces mask = load.predicate ? split(load.predicate) : Pieces{};
    const Access access = accessOf(load.buffer, load.indices[0]);
    while (result.lanes < load.type.lanes) {
      const int count = runAt(access, result.lanes, load.predicate ? 1 : load.type.lanes);
      Expr piece = build.load(access.buffer, {indexOf(facts.simplify(access.positions[result.lanes]), count)});
      if (load.predicate) {
        const Expr isOn = take(mask, std::min(result.lanes, mask.lanes - 1), 1);
        piece = build.call(Intrinsic::IfThenElse, {isOn, piece, build.constant(0, piece->type)}, piece->type);
      }
      result.add(piece);
    }
    return result;
  }

  const bool parametersMayOverlap_;
  VarMap<Origin> origins_;
  std::unordered_map<const Var*, Pieces> vectorLets_;
  /// Where new views and new lets go.
  StmtList* declarations_ = nullptr;
  StmtList* bindings_ = nullptr;
  /// What must hold for the expression at hand to be evaluated. Null for nothing.
  Expr guard_ = nullptr;
  /// Each lane has a condition of its own, so nothing may be read ahead.
  bool lanesAreLazy_ = false;
  bool inKernel_ = false;
};

}  // namespace

void splitVectors(PassContext& context) {
  const Body body = context.function.body;
  const auto isPredicated = [](Stmt s) { return s->as<Store>() && s->cast<Store>().predicate; };
  if (findExpr(body, &needsSplitting) || findStmt(body, isPredicated)) VectorSplitter(context.build).run();
}

}  // namespace tirflat
