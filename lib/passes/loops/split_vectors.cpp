// Cuts every vector into pieces that the target has. In a kernel these are accesses of up to 16 bytes whose alignment
// is proved, and arithmetic on pairs of 16-bit floats. All else becomes scalars, as do predicated accesses.
//
//   B[i * 4:i * 4 + 4] = A[j * 2:j * 2 + 4] * s   =>   a = A[j * 2:j * 2 + 2]
//                                                      b = A[j * 2 + 2:j * 2 + 4]
//                                                      B[i * 4:i * 4 + 4] = <a.0 * s, a.1 * s, b.0 * s, b.1 * s>
//
// where `T.Shuffle` spells both the picking of a lane and the joining of lanes.
//
// TVM has no such pass: its CUDA printer splits vectors as it goes.

#include "passes/loops/vector_splitter.h"
#include "tirflat/ir/walk.h"
#include "tirflat/passes/pass.h"
#include "tirflat/support/integer_math.h"

namespace tirflat {
namespace loops {
namespace {

bool isLeaf(Expr e) { return e->kind <= ExprKind::Var; }
bool isLocal(const Buffer* buffer) { return buffer->scope().kind == MemoryKind::Local; }

bool needsSplitting(Expr e) {
  if (e->kind == ExprKind::Select && e->effect == Effect::ChangesState) return true;
  return !e->type.isScalar() || asCall(e, Intrinsic::Dp4a) || (e->as<Load>() && e->cast<Load>().predicate);
}

}  // namespace

void VectorSplitter::rewriteStmt(Stmt s, StmtList& out) {
  Statement statement{out, {}};
  Statement* const outer = std::exchange(statement_, &statement);
  bindings_ = &out;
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
  statement_ = outer;
}

/// A scalar that holds vectors binds what it needs with `LetIn`, so that all is evaluated where it stood.
Expr VectorSplitter::rewriteExpr(Expr e) {
  if (const Call* address = asCall(e, Intrinsic::AddressOf); address && address->args[0]->as<Load>()) {
    const auto& place = address->args[0]->cast<Load>();
    ExprList indices;
    for (const Expr index : place.indices) {
      indices.push_back(apply(index->as<Ramp>() ? index->cast<Ramp>().base : index));
    }
    return equal(indices, place.indices) ? e : build.addressOf(place.buffer, indices);
  }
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

void VectorSplitter::splitStore(const Store& store, StmtList& out) {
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

bool VectorSplitter::readsAnotherLane(const Store& store) {
  const Var* target = aliases_.rootOf(store.buffer->data);
  const auto* ramp = store.indices[0]->as<Ramp>();
  const bool lanesAreApart = store.indices[0]->type.isScalar() || (ramp && literalValue(ramp->stride).value_or(0) != 0);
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
  return findOwnExpr(&store, conflicts);
}

VectorSplitter::Pieces VectorSplitter::splitLoad(const Load& load) {
  Pieces result;
  if (!load.buffer->isFlat()) {
    result.add(&load);
    return result;
  }
  Pieces mask = load.predicate ? split(load.predicate) : Pieces{};
  const LanePlaces access = placesOf(load.buffer, load.indices[0]);
  while (result.lanes < load.type.lanes) {
    const int count = runAt(access, result.lanes, load.predicate ? 1 : load.type.lanes);
    Expr piece = build.load(access.buffer, {indexOf(analyzer.simplify(access.positions[result.lanes]), count)});
    if (load.predicate) {
      const Expr isOn = take(mask, std::min(result.lanes, mask.lanes - 1), 1);
      piece = build.call(Intrinsic::IfThenElse, {isOn, piece, build.constant(0, piece->type)}, piece->type);
    }
    result.add(piece);
  }
  return result;
}

const Buffer* VectorSplitter::scalarViewOf(const Buffer* buffer) {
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

VectorSplitter::LanePlaces VectorSplitter::placesOf(const Buffer* buffer, Expr index) {
  LanePlaces access{buffer, {}, {}};
  const int perElement = buffer->dtype.lanes;
  if (perElement > 1) access.buffer = scalarViewOf(buffer);
  Pieces elements = split(index);
  for (int i = 0; i < elements.lanes; ++i) {
    const Expr element = take(elements, i, 1);
    const Expr first =
        build.mul(perElement > 1 && element->effect != Effect::Pure ? bind(element) : element, int64_t{perElement});
    for (int64_t lane = 0; lane < perElement; ++lane) access.positions.push_back(build.add(first, lane));
  }
  if (inKernel_) {
    for (const Expr position : access.positions) access.sums.push_back(analyzer.linear(position));
  }
  return access;
}

int VectorSplitter::runAt(const LanePlaces& access, int first, int most) {
  const DType type = access.buffer->dtype;
  if (access.sums.empty() || type.isBool() || type.isHandle() || !isPowerOfTwo(type.bits)) return 1;
  const int64_t alignedBits = aliases_.alignmentOf(access.buffer->data, analyzer, kWidestBytes) * 8;
  const int64_t factor = analyzer.knownFactor(access.sums[first]);
  most = std::min(most, static_cast<int>(access.sums.size()) - first);
  int count = 1;
  for (int next = 1; next < most && next * type.bits < alignedBits; ++next) {
    if ((access.sums[first + next] - access.sums[first]).value() != next) break;
    if (isPowerOfTwo(next + 1) && factor % (next + 1) == 0) count = next + 1;
  }
  return count * type.bits < 8 ? 1 : count;
}

Expr VectorSplitter::indexOf(Expr position, int count) {
  return count == 1 ? position : build.ramp(position, build.constant(1, position->type), count);
}

Expr VectorSplitter::bind(Expr value, std::string_view name) {
  if (isLeaf(value)) return value;
  const Expr source = findExpr(value, [](Expr e) { return e->kind == ExprKind::Load; });
  if (name.empty()) name = source ? build.text(source->cast<Load>().buffer->name, "_v") : "v";
  if (guard_) value = build.call(Intrinsic::IfThenElse, {guard_, value, build.constant(0, value->type)}, value->type);
  const Var* var = build.var(name, value->type);
  bindings_->push_back(build.let(var, value));
  analyzer.bindValue(var, value);
  return var;
}

VectorSplitter::Pieces VectorSplitter::bindAll(Pieces pieces, std::string_view name) {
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

Expr VectorSplitter::take(Pieces& pieces, int first, int count) {
  const size_t begin = pieces.pieceAt(first);
  const size_t end = pieces.pieceAt(first + count - 1) + 1;
  const int offset = first - pieces.starts[begin];
  const Expr only = end - begin == 1 ? pieces.values[begin] : nullptr;
  if (only && only->type.lanes == count) return only;
  if (const Load* load = only ? only->as<Load>() : nullptr; load && isLocal(load->buffer) && offset % count == 0) {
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
  if (std::all_of(sources.begin(), sources.end(), isFirst)) return build.broadcast(sources[0], count);
  ExprList lanes;
  for (int i = 0; i < count; ++i) lanes.push_back(build.integer(offset + i));
  return build.shuffle(sources, lanes);
}

}  // namespace loops

void splitVectors(PassContext& context) {
  const Body body = context.function.body;
  const auto isPredicated = [](Stmt s) { return s->as<Store>() && s->cast<Store>().predicate; };
  if (findExpr(body, &loops::needsSplitting) || findStmt(body, isPredicated)) {
    loops::VectorSplitter(context.build).run();
  }
}

}  // namespace tirflat
