// Gives every buffer 1-d storage, and every access its address there.
// TVM's matching passes are StorageFlatten and FlattenBuffer.
//
//   T.realize(Y[2:6, 1:34], "local")                  A_flat = T.decl_buffer((816,), data=A.data)
//   for i, j in T.grid(4, 33):              =>        Y = T.decl_buffer((132,), scope="local")
//       Y[i + 2, j + 1] = A[i, j]                     for i, j in T.grid(4, 33):
//                                                         Y[i * 33 + j] = A_flat[i * 34 + j]

#include "passes/storage/index_width.h"
#include "passes/storage/view.h"
#include "tirflat/analysis/control_flow.h"
#include "tirflat/arith/scoped_rewriter.h"
#include "tirflat/ir/keys.h"
#include "tirflat/ir/walk.h"
#include "tirflat/passes/pass.h"

namespace tirflat {
namespace {

SymbolicIndex symbolicIndexNamed(std::string_view name) {
  return name == "int32" ? SymbolicIndex::Int32 : name == "int64" ? SymbolicIndex::Int64 : SymbolicIndex::Declared;
}

class Flatten final : public ScopedRewriter {
 public:
  Flatten(PassContext& context, const StorageUses& uses)
      : ScopedRewriter(context.build),
        diagnostics_(context.diagnostics),
        uses_(uses),
        policy_(symbolicIndexNamed(context.choice("symbolic-index"))),
        lineBytes_(context.integer("cache-line")) {
    skipsPlain = true;
  }

  void flattenFunction() {
    Function& function = build.function();
    StmtList body;
    for (const Param& param : function.params) {
      if (!param.buffer) continue;
      entries_[param.buffer].isPendingParam = entries_[param.buffer].isLive = true;
      owners_[param.buffer->data] = param.buffer;
    }
    for (const Param& param : function.params) {
      if (param.buffer && uses_.used.get(param.buffer)) aliasParam(*param.buffer, body);
    }
    rewriteBody(function.body, body);
    function.body = build.list(body);
  }

 private:
  struct Entry {
    /// Null for a buffer that is flat already.
    std::unique_ptr<const View> view;
    bool isLive = false;
    bool isPendingParam = false;
  };
  /// What the enclosing loops are.
  struct Surroundings {
    bool inBlocks = false;
    bool inThreads = false;
    bool concurrent = false;
  };

  InsertionPoint pointAt(StmtList* out) { return {*this, analyzer, build, out}; }
  const View* viewOf(const Buffer* buffer) const { return entries_.get(buffer).view.get(); }

  // Definitions.

  DType storedType(const Buffer& buffer) const {
    const bool asBytes = buffer.dtype.isBool() && !uses_.holdsReduction.get(&buffer);
    return asBytes ? kInt8.withLanes(buffer.dtype.lanes) : buffer.dtype;
  }

  bool staysAsItIs(const Buffer& buffer) const { return hasFlatGeometry(buffer) && storedType(buffer) == buffer.dtype; }

  void record(const Buffer& buffer, std::optional<View> view = std::nullopt) {
    if (view) {
      replace(&buffer, view->flat);
      entries_[&buffer].view = std::make_unique<const View>(std::move(*view));
    }
    entries_[&buffer].isLive = true;
    live_.push_back(&buffer);
  }

  const Buffer* store(const Buffer& original, const StorageRequest& request, StmtList* out) {
    InsertionPoint point = pointAt(out);
    // Threads cannot return an error, so they get wide indices and no assert.
    const SymbolicIndex policy = around_.concurrent || !out ? SymbolicIndex::Int64 : policy_;
    record(original, makeStorage(point, request, policy));
    return viewOf(&original)->flat;
  }

  /// The alias has no offset_factor, so an assert carries it to the passes that prove alignment.
  void assertOffsetFactor(const Buffer& buffer, StmtList& out) {
    const Var* offset = buffer.elemOffset ? buffer.elemOffset->as<Var>() : nullptr;
    if (!offset || buffer.offsetFactor == 1) return;
    pointAt(&out).requireMultiple(analyzer.linear(offset), buffer.offsetFactor, [&] {
      return concat("the elem_offset of '", buffer.name, "' must be a multiple of its offset_factor, ",
                    buffer.offsetFactor);
    });
  }

  /// A parameter keeps its shape, and the body uses a flat alias of it.
  void aliasParam(const Buffer& buffer, StmtList& out) {
    if (!std::exchange(entries_[&buffer].isPendingParam, false) || staysAsItIs(buffer)) return;
    forEachExpr(buffer, [&](Expr geometry) {
      if (geometry->effect == Effect::Pure) return;
      walk(geometry, [&](Expr e) {
        if (const auto* load = e->as<Load>()) aliasParam(*load->buffer, out);
      });
    });
    build.loc = buffer.loc;
    assertOffsetFactor(buffer, out);
    out.push_back(build.declare(
        store(buffer, {buffer, buffer.data, build.text(buffer.name, "_flat"), storedType(buffer)}, &out)));
    // An annotation that names the parameter can go on doing so.
    replace(&buffer, &buffer);
  }

  StorageRequest allocationOf(const Buffer& buffer, Scope scope) {
    const DType dtype = storedType(buffer);
    const Var* data = buffer.data;
    if (scope != data->scope || dtype != buffer.dtype) {
      data = build.pointer(data->name, dtype, scope);
      replace(buffer.data, data);
    }
    return {buffer, data, buffer.name, dtype, true};
  }

  void rewriteAllocate(const Allocate& original, StmtList& out) {
    const Buffer& buffer = *original.buffer;
    owners_[buffer.data] = &buffer;
    Allocate allocate = original;
    // Its padding is in the strides already.
    if (findAnnotation(allocate.annotations, keys::kDimAlign))
      allocate.annotations = build.annotate(allocate.annotations, keys::kDimAlign, nullptr);
    if (staysAsItIs(buffer)) {
      record(buffer);
      return out.push_back(descend(build.stmt(allocate)));
    }
    // `T.allocate` cannot say how its axes are grouped, so it follows the buffer that is declared over it.
    Buffer grouped = buffer;
    const Buffer* declared = allocate.asPointer ? uses_.declaredOver.get(buffer.data) : nullptr;
    if (declared && equal(declared->shape, buffer.shape)) grouped.axisSeparators = declared->axisSeparators;
    allocate.buffer = store(buffer, allocationOf(grouped, buffer.scope()), &out);
    allocate.condition = apply(allocate.condition);
    allocate.annotations = apply(allocate.annotations);
    if (buffer.dtype.isBool()) {
      ExprList bytes;
      for (const Expr value : allocate.contents) bytes.push_back(build.convert(value, allocate.buffer->dtype));
      allocate.contents = build.list(bytes);
    }
    out.push_back(build.stmt(allocate));
  }

  void rewriteDeclare(const Declare& original, StmtList& out) {
    const Buffer& buffer = *original.buffer;
    if (staysAsItIs(buffer)) {
      record(buffer);
      return out.push_back(descend(&original));
    }
    Declare declare = original;
    StorageRequest request{buffer, &apply(buffer.data)->cast<Var>(), buffer.name, storedType(buffer)};
    const Buffer* owner = owners_.get(buffer.data);
    request.withinInt32 = owner && owner->dtype.totalBits() <= buffer.dtype.totalBits() && fitsInt32(owner);
    declare.buffer = store(buffer, request, &out);
    out.push_back(build.stmt(declare));
  }

  Scope scopeOf(const Realize& realize) const {
    if (!realize.scope.empty()) return Scope::named(realize.scope);
    const Scope& declared = realize.region.buffer->scope();
    if (declared != Scope()) return declared;
    return Scope::named(around_.inThreads ? "local" : around_.inBlocks ? "shared" : "global");
  }

  void rewriteRealize(const Realize& realize, StmtList& out) {
    const Buffer& buffer = *realize.region.buffer;
    if (!realize.allocates) return;
    StorageRequest request = allocationOf(buffer, scopeOf(realize));
    request.region = realize.region.ranges;
    request.alignments = realize.alignments;
    Allocate allocate;
    allocate.condition = apply(realize.condition);
    allocate.buffer = store(buffer, request, &out);
    out.push_back(build.stmt(allocate));
  }

  bool fitsInt32(const Buffer* buffer) {
    if (const View* view = viewOf(buffer)) return view->fitsInt32;
    const Expr extent = hasFlatGeometry(*buffer) ? use(buffer)->shape.back() : nullptr;
    return extent && (extent->type.bits <= 32 || analyzer.bounds(extent).fits(kInt32));
  }

  /// Also for a buffer that is flat already, which then borrows `scratch`.
  const View& anyViewOf(const Buffer* buffer, std::optional<View>& scratch) {
    if (const View* view = viewOf(buffer)) return *view;
    const Buffer* flat = use(buffer);
    return scratch.emplace(View{flat, Layout(analyzer, build, *flat), fitsInt32(buffer)});
  }

  void rewriteBind(const Bind& bind, StmtList& out) {
    std::optional<View> scratch;
    InsertionPoint point = pointAt(&out);
    record(*bind.view, bindView(point, *this, uses_, bind, anyViewOf(bind.source.buffer, scratch)));
  }

  // Uses.

  /// Whether the int32 indices of a buffer that is flat already may be too narrow for it.
  bool mayOutgrowInt32(const Buffer& flat, Exprs indices) {
    if (!flat.isFlat() || indices[0]->type.bits > 32) return false;
    const Expr extent = flat.shape.back();
    return extent->type.bits > 32 && (extent->as<IntImm>() || policy_ == SymbolicIndex::Int64) &&
           !analyzer.bounds(extent).fits(kInt32);
  }

  struct FlatElement {
    const Buffer* buffer;
    ExprList indices;
  };

  /// Nothing if the access needs no change of its own.
  std::optional<FlatElement> elementOf(const Buffer* buffer, Exprs indices) {
    if (!viewOf(buffer) && !mayOutgrowInt32(*use(buffer), indices)) return std::nullopt;
    std::optional<View> scratch;
    const View& view = anyViewOf(buffer, scratch);
    ExprList rewritten;
    for (const Expr index : indices) rewritten.push_back(apply(index));
    InsertionPoint point = pointAt(nullptr);
    return FlatElement{view.flat, view.flatIndices(point, rewritten)};
  }

  /// In the type that is stored.
  Expr rewriteLoad(const Load& load) {
    if (load.buffer == updated_.buffer && equal(load.indices, updated_.indices)) {
      return build.load(updated_.place->buffer, updated_.place->indices, apply(load.predicate));
    }
    const std::optional<FlatElement> place = elementOf(load.buffer, load.indices);
    return place ? build.load(place->buffer, place->indices, apply(load.predicate)) : descend(&load);
  }

  Stmt rewriteStore(const Store& store) {
    const std::optional<FlatElement> place = elementOf(store.buffer, store.indices);
    if (!place) return descend(&store);
    updated_ = {store.buffer, store.indices, &*place};
    const Expr value = apply(store.value);
    updated_ = {};
    const DType stored = place->buffer->dtype.withLanes(value->type.lanes);
    return build.store(place->buffer, place->indices, build.convert(value, stored), apply(store.predicate));
  }

  Expr rewriteCall(const Call& call) {
    if (const auto* place = call.op == Intrinsic::AddressOf ? call.args[0]->as<Load>() : nullptr) {
      const Expr flat = rewriteLoad(*place);
      return flat == place ? &call : build.withArgs(call, {flat});
    }
    const Expr result = descend(&call);
    if (result == &call || (call.op != Intrinsic::AccessPointer && !isWmma(call.op))) return result;
    // A view's strides and offset have been substituted into these.
    ExprList args(result->cast<Call>().args);
    for (size_t i = 0; i < args.size(); ++i) {
      if (args[i] != call.args[i] && args[i]->type.isIndex()) args[i] = analyzer.simplify(args[i]);
    }
    return build.withArgs(call, args);
  }

  void refuseWholeBuffer(const Datum& datum) const {
    if (datum.buffer && viewOf(datum.buffer) && use(datum.buffer) != datum.buffer) {
      fail(build.loc, "'", datum.buffer->name,
           "' is passed whole, and its shape and offset would be lost in flattening; pass ", datum.buffer->name,
           ".access_ptr(...) or T.address_of(...)");
    }
    for (const Datum* item : datum.items) refuseWholeBuffer(*item);
  }

  Expr rewriteExpr(Expr e) override {
    switch (e->kind) {
      case ExprKind::Load: return build.convert(rewriteLoad(e->cast<Load>()), e->type);
      case ExprKind::Call: return rewriteCall(e->cast<Call>());
      case ExprKind::DatumRef: refuseWholeBuffer(*e->cast<DatumRef>().datum); return descend(e);
      default: return descend(e);
    }
  }

  void rewritePrefetch(const Prefetch& prefetch, StmtList& out) {
    std::optional<View> scratch;
    InsertionPoint point = pointAt(&out);
    const std::vector<Window> region = point.windows(prefetch.region.ranges, prefetch.region.buffer->name);
    if (const Stmt loops = prefetchLines(point, anyViewOf(prefetch.region.buffer, scratch), region, lineBytes_))
      out.push_back(loops);
  }

  // Statements with bodies.

  void rewriteAttr(const Attr& original, StmtList& out) {
    const Buffer* buffer = original.node->buffer;
    if (!buffer) return out.push_back(descend(&original));
    const bool isLive = entries_.get(buffer).isLive;
    Attr attr = original;
    if (attr.key == keys::kDoubleBuffer) {
      if (!isLive)
        fail(attr.loc, "double_buffer_scope names '", buffer->name,
             "', which is not allocated here; put it after the T.realize");
      attr.node = build.datum(use(buffer)->data);
    } else if (!isLive) {
      attr.node = build.datum(build.string(buffer->name));
    }
    out.push_back(descend(build.stmt(attr)));
  }

  Stmt rewriteLoop(const For& loop) {
    const Surroundings outer = around_;
    around_.inBlocks |= loop.thread.kind == ThreadKind::Block;
    around_.inThreads |= isPerThread(loop);
    around_.concurrent |= loop.loopKind != LoopKind::Serial && loop.loopKind != LoopKind::Unrolled;
    const Stmt result = descend(&loop);
    around_ = outer;
    return result;
  }

  /// A view in an arm that never runs need not fit its source, so it must not get as far as the checks.
  Stmt withoutDeadViews(const If& branch) {
    const Stmt s = &branch;
    if (branch.condition->effect != Effect::Pure || !findStmt<Bind>(only(s))) return s;
    const std::optional<bool> holds = analyzer.decide(apply(branch.condition));
    if (!holds) return s;
    If live = branch;
    (*holds ? live.elseBody : live.thenBody) = {};
    return build.stmt(live);
  }

  std::span<const Region> flatRegions(std::span<const Region> regions) {
    std::vector<Region> result;
    for (const Region& original : regions) {
      const Region region = apply(original);
      const View* view = viewOf(original.buffer);
      InsertionPoint point = pointAt(nullptr);
      result.push_back(view ? view->flatRegion(point, region.ranges) : region);
    }
    return build.list(result);
  }

  Stmt rewriteBlock(const Block& original) {
    const Analyzer::Scope scope(analyzer);
    Block block = original;
    block.predicate = apply(block.predicate);
    if (block.predicate) analyzer.assume(block.predicate);
    std::vector<BlockAxis> axes;
    for (const BlockAxis& axis : original.axes) {
      noteAxis(
          axes.emplace_back(BlockAxis{axis.var, axis.kind, apply(axis.begin), apply(axis.end), apply(axis.value)}));
    }
    block.axes = build.list(axes);
    SmallVector<const Buffer*> buffers;
    for (const Buffer* buffer : original.buffers)
      buffers.push_back(store(*buffer, allocationOf(*buffer, buffer->scope()), nullptr));
    block.buffers = build.list(buffers);

    StmtList body;
    for (const Stmt match : original.matches) apply(match, body);
    block.matches = {};
    if (const Stmt let =
            block.init.empty() ? nullptr : findStmt(body, [](Stmt s) { return s->kind == StmtKind::Let; })) {
      fail(let->loc, "this view needs a let, which cannot come before T.init; flatten without keep-blocks");
    }
    block.reads = flatRegions(block.reads);
    block.writes = flatRegions(block.writes);
    if (findAnnotation(block.annotations, keys::kDimAlign)) {
      diagnostics_.warning(block.loc,
                           "buffer_dim_align is ignored: a block's buffers are padded only when it is lowered");
      block.annotations = build.annotate(block.annotations, keys::kDimAlign, nullptr);
    }
    block.annotations = apply(block.annotations);
    block.init = apply(block.init);
    rewriteBody(original.body, body);
    block.body = build.list(body);
    return build.stmt(block);
  }

  void rewriteStmt(Stmt s, StmtList& out) override {
    switch (s->kind) {
      case StmtKind::Allocate: return rewriteAllocate(s->cast<Allocate>(), out);
      case StmtKind::Declare: return rewriteDeclare(s->cast<Declare>(), out);
      case StmtKind::Realize: return rewriteRealize(s->cast<Realize>(), out);
      case StmtKind::Bind: return rewriteBind(s->cast<Bind>(), out);
      case StmtKind::Prefetch: return rewritePrefetch(s->cast<Prefetch>(), out);
      case StmtKind::Attr: return rewriteAttr(s->cast<Attr>(), out);
      case StmtKind::Store: return out.push_back(rewriteStore(s->cast<Store>()));
      case StmtKind::For: return out.push_back(rewriteLoop(s->cast<For>()));
      case StmtKind::If: return out.push_back(descend(withoutDeadViews(s->cast<If>())));
      case StmtKind::Block: return out.push_back(rewriteBlock(s->cast<Block>()));
      default: return out.push_back(descend(s));
    }
  }

  void rewriteBody(Body body, StmtList& out) override {
    const size_t outer = live_.size();
    ScopedRewriter::rewriteBody(body, out);
    for (; live_.size() > outer; live_.pop_back()) entries_[live_.back()] = {};
  }

  Diagnostics& diagnostics_;
  const StorageUses& uses_;
  const SymbolicIndex policy_;
  const int64_t lineBytes_;
  BufferMap<Entry> entries_;
  /// The parameter or allocation that each pointer is the `data` of.
  VarMap<const Buffer*> owners_;
  /// The buffers in scope, in the order of their definitions.
  std::vector<const Buffer*> live_;
  Surroundings around_;
  /// The element that the current statement stores to. A reduction reads it too, and need not work it out again.
  struct {
    const Buffer* buffer = nullptr;
    Exprs indices;
    const FlatElement* place = nullptr;
  } updated_;
};

}  // namespace

void flattenStorage(PassContext& context) {
  const StorageUses uses(context.function);
  if (uses.hasWork) Flatten(context, uses).flattenFunction();
  // A block's axes must stay bound to its loops as they are.
  if (uses.hasInt64 && !uses.hasBlocks) narrowIndices(context.build);
  if (context.flag("bound-attributes")) addBoundAttributes(context.build);
}

}  // namespace tirflat
