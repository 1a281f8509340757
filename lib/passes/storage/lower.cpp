// Turns each access pointer into an address, or into a unit address of a tagged memory.
// TVM's matching pass is LowerDeviceStorageAccessInfo.
//
//   T.tvm_access_ptr(T.type_annotation("float32"), A.data, 33, 23, 3)    =>    T.address_of(A[33])
//
//   pad = T.decl_buffer((192,), "int16", scope="local.spad")    # units of 128 bits
//   dma(pad.access_ptr("r", "int32", offset=96))                         =>    dma(12)

#include <numeric>
#include <unordered_map>

#include "passes/storage/index_width.h"
#include "passes/storage/insertion_point.h"
#include "passes/storage/tagged_memory.h"
#include "tirflat/arith/scoped_rewriter.h"
#include "tirflat/ir/intrinsic_calls.h"

namespace tirflat {
namespace {

class Lower final : public ScopedRewriter {
 public:
  explicit Lower(PassContext& context) : ScopedRewriter(context.build), context_(context) { skipsPlain = true; }

  void lowerFunction() {
    Function& function = context_.function;
    for (const Param& param : function.params) {
      if (!param.buffer) continue;
      pointers_[param.buffer->data] = {.owner = param.buffer, .isParam = true};
      offer(param.buffer);
    }
    StmtList body;
    rewriteBody(function.body, body);
    prologue_.append(body);
    function.body = build.list(prologue_);
  }

 private:
  /// A pointer taken apart: so many bits after `base`.
  struct BitOffset {
    Expr base;
    Linear bits;
    /// Some offset on the way is an int64.
    bool wide = false;
  };
  struct Pointer {
    /// The parameter or allocation that it is the `data` of.
    const Buffer* owner = nullptr;
    bool isParam = false;
    /// Its memory has no head address, so its definition is gone.
    bool isRemoved = false;
    /// For a let into a tagged memory, where it points.
    std::shared_ptr<const BitOffset> alias;
  };
  struct Statement {
    /// The list that it goes into.
    StmtList* out;
    int scopes;
    bool repeats;
  };
  using ViewKey = uint64_t;

  /// A statement can go before the current one unless the expression at hand is guarded, or is evaluated again.
  InsertionPoint point() {
    return {*this, analyzer, build, scopes_ == current_.scopes && !current_.repeats ? current_.out : nullptr};
  }
  void openScope() override {
    ++scopes_;
    ScopedRewriter::openScope();
  }
  void closeScope() override {
    --scopes_;
    ScopedRewriter::closeScope();
  }

  // The flat buffers that `T.address_of` needs.

  static ViewKey keyOf(const Var* data, DType dtype) {
    return uint64_t{data->id} << 32 | static_cast<uint64_t>(dtype.code) << 24 | uint64_t{dtype.bits} << 16 |
           static_cast<uint16_t>(dtype.lanes);
  }

  void offer(const Buffer* buffer) {
    const ViewKey key = keyOf(buffer->data, buffer->dtype);
    if (buffer->isFlat() && views_.emplace(key, buffer).second) offered_.push_back(key);
  }

  const Buffer* declareView(const Var* data, DType element, Expr extent, StmtList& out) {
    const Buffer* owner = pointers_.get(data).owner;
    const Buffer* buffer = build.buffer({.loc = build.loc,
                                         .name = build.text(owner ? owner->name : data->name, "_flat"),
                                         .dtype = element,
                                         .data = data,
                                         .shape = build.list({extent}),
                                         .alignment = owner ? owner->alignment : Buffer::kDefaultAlignment});
    out.push_back(build.declare(buffer));
    return buffer;
  }

  /// The whole of `owner`, counted in `element`s, in terms that hold wherever it is in scope. Null if there are none.
  Expr wholeExtent(const Buffer& owner, DType element) {
    if (!anywhere_) anywhere_.emplace(build);
    const Layout layout(*anywhere_, build, owner);
    const Linear count = anywhere_->floorDiv(layout.span().end * owner.dtype.totalBits(), element.totalBits());
    if (layout.groupCount() > 1 || count.overflowed || count.readsMemory()) return nullptr;
    return InsertionPoint(*this, *anywhere_, build, nullptr).narrowest(count);
  }

  /// A flat buffer of `element`s over `data`: one in scope, or else a new one.
  const Buffer* viewOver(const Var* data, DType element, Expr offset, Expr extent) {
    const ViewKey key = keyOf(data, element);
    if (const auto found = views_.find(key); found != views_.end()) return found->second;
    const Pointer& pointer = pointers_.get(data);
    const Expr whole = pointer.owner ? wholeExtent(*pointer.owner, element) : nullptr;
    if (whole && pointer.isParam) return views_[key] = declareView(data, element, whole, prologue_);
    if (whole) {
      offer(declareView(data, element, whole, *current_.out));
      return views_[key];
    }
    // Nothing says how long this memory is, so the view ends where the pointer's own extent does.
    if (scopes_ != current_.scopes || offset->effect != Effect::Pure || extent->effect != Effect::Pure) return nullptr;
    return declareView(data, element, build.add(offset, extent), *current_.out);
  }

  // Pointers.

  /// Unlike `Aliases`, it stops at a let, whose offset was evaluated there and may have changed since.
  BitOffset takeApart(Expr pointer) {
    const auto* var = pointer->as<Var>();
    if (var) return pointers_.get(var).alias ? *pointers_.get(var).alias : BitOffset{var, 0};
    const std::optional<PointerStep> step = pointer->type.isHandle() ? asPointerStep(pointer) : std::nullopt;
    return step && step->count && step->count->type.isScalar() ? takeApart(*step) : BitOffset{apply(pointer), 0};
  }

  BitOffset takeApart(const PointerStep& step) {
    if (step.element.totalBits() <= 0) {
      fail(build.loc, "an access pointer needs elements of a fixed size, and has ",
           step.element.isVoid() ? "void" : concat(step.element));
    }
    BitOffset address = takeApart(step.base);
    address.bits.add(analyzer.linear(apply(step.count)), step.element.totalBits());
    address.wide |= step.count->type.bits > 32;
    return address;
  }

  /// `bits / unit`, which must be whole.
  Linear wholeUnits(const Linear& bits, int64_t unit, std::string_view what) {
    if (const auto quotient = analyzer.divideExactly(bits, unit)) return *quotient;
    // Dividing through first keeps the numbers as small as the source's own.
    const int64_t common = std::gcd(analyzer.knownFactor(bits), unit);
    const Linear reduced = analyzer.floorDiv(bits, common);
    InsertionPoint here = point();
    here.requireMultiple(reduced, unit / common, [&] {
      return concat("the offset of this pointer, ", here.describe(bits), " bits, must be a whole number of ", what);
    });
    return analyzer.floorDiv(reduced, unit / common);
  }

  Expr lowerToAddress(const AccessPointer& pointer) {
    const DType element = pointer.element.isBool() ? kInt8.withLanes(pointer.element.lanes) : pointer.element;
    const BitOffset address = takeApart({pointer.base, pointer.offset, pointer.element});
    const Var* data = address.base->as<Var>();
    if (data) refuseRemoved(data);
    const int64_t bits = element.totalBits();
    if (bits % 8 != 0) wholeUnits(address.bits, 8, "bytes");
    if (const auto count = data ? analyzer.divideExactly(address.bits, bits) : std::nullopt) {
      const bool asWritten = data == pointer.base && pointer.offset->type.isIndex();
      const Expr offset = asWritten ? analyzer.expr(*count, pointer.offset->type) : point().narrowest(*count);
      if (const Buffer* view = viewOver(data, element, offset, apply(pointer.extent)))
        return build.addressOf(view, {offset});
    }
    return build.call(Intrinsic::AddByteOffset,
                      {address.base, point().narrowest(wholeUnits(address.bits, 8, "bytes"))});
  }

  Expr lowerToUnits(const AccessPointer& pointer, DType type) {
    const BitOffset address = takeApart({pointer.base, pointer.offset, pointer.element});
    const Var* data = address.base->as<Var>();
    if (!data || !data->scope.isTagged()) {
      fail(build.loc, "an access pointer of type ", type,
           " is an address in the units of a tagged memory, but this one points into ",
           data ? concat("'", data->scope.name, "'") : "no known memory", "; give it the type \"handle\"");
    }
    const TaggedMemory& memory = memoryOf(context_, data->scope, build.loc);
    const std::string unitName = concat("the ", memory.unitBits, "-bit units of '", memory.scope, "'");
    Linear units = wholeUnits(address.bits, memory.unitBits, unitName);
    const Pointer& origin = pointers_.get(data);
    if (memory.headAddress && (origin.isParam || !origin.owner)) {
      const Expr byte = build.convert(build.call(Intrinsic::Reinterpret, {data}, kUInt64), kInt64);
      units.add(wholeUnits((analyzer.linear(byte) - *memory.headAddress) * 8, memory.unitBits, unitName));
    } else {
      units.add(places_.get(data) / memory.unitBits);
    }
    InsertionPoint here = point();
    if (memory.capacityBits / memory.unitBits > type.maxValue()) {
      here.requireLessEqual(units, type.maxValue(),
                            [&] { return concat("the unit address ", here.describe(units), " must fit in ", type); });
    }
    return build.convert(
        !address.wide && addsUpInInt32(analyzer, units) ? analyzer.expr(units, kInt32) : here.narrowest(units), type);
  }

  void refuseRemoved(const Var* data) const {
    if (!pointers_.get(data).isRemoved) return;
    fail(build.loc, "'", data->name, "' lies in '", data->scope.name,
         "', which has no head_address, so only an access pointer of an "
         "integer type can reach it; add a head_address to the configuration");
  }

  Expr rewriteExpr(Expr e) override {
    if (const auto* var = e->as<Var>()) refuseRemoved(var);
    if (const auto* load = e->as<Load>()) refuseRemoved(load->buffer->data);
    const Call* call = asCall(e, Intrinsic::AccessPointer);
    if (!call) {
      const int guards = e->kind == ExprKind::LetIn || asBinary(e, BinaryOp::And) || asBinary(e, BinaryOp::Or) ? 1 : 0;
      scopes_ += guards;
      const Expr result = descend(e);
      scopes_ -= guards;
      return result;
    }
    const AccessPointer pointer = AccessPointer::of(*call);
    return call->type.isInteger() ? lowerToUnits(pointer, call->type) : lowerToAddress(pointer);
  }

  // Definitions.

  void placeAllocation(const Buffer& buffer, StmtList& out) {
    const TaggedMemory& memory = memoryOf(context_, buffer.scope(), build.loc);
    pointers_[buffer.data].isRemoved = !memory.headAddress;
    if (!memory.headAddress) return;
    const int64_t byte = *memory.headAddress + places_.get(buffer.data) / 8;
    out.push_back(build.let(buffer.data, build.call(Intrinsic::Reinterpret, {build.integer(byte, kUInt64)}, kHandle)));
    Buffer placed = *define(&buffer, true);
    placed.alignment = static_cast<int>(std::gcd(byte, int64_t{buffer.alignment}));
    replace(&buffer, build.buffer(placed));
    out.push_back(build.declare(use(&buffer)));
    offer(use(&buffer));
  }

  /// Returns whether the let is still needed.
  bool noteAlias(const Let& let) {
    const Var* root = let.var->type.isHandle() ? baseOf(let.value) : nullptr;
    if (!root || !root->scope.isTagged()) return true;
    BitOffset address = takeApart(let.value);
    const Var* data = address.base->as<Var>();
    if (!data) return true;
    address.bits = point().fix(address.bits, kInt64, let.var->name);
    const bool isRemoved = pointers_.get(data).isRemoved;
    pointers_[let.var] = {.isRemoved = isRemoved, .alias = std::make_shared<const BitOffset>(address)};
    return !isRemoved;
  }

  bool namesRemoved(const Datum* node) const {
    const Var* data = node->buffer ? node->buffer->data : node->expr ? node->expr->as<Var>() : nullptr;
    return data && pointers_.get(data).isRemoved;
  }

  void lowerStmt(Stmt s, StmtList& out) {
    if (const auto* allocate = s->as<Allocate>()) {
      pointers_[allocate->buffer->data].owner = allocate->buffer;
      if (allocate->buffer->scope().isTagged()) return placeAllocation(*allocate->buffer, out);
    }
    if (const auto* declare = s->as<Declare>(); declare && pointers_.get(declare->buffer->data).isRemoved) return;
    if (const auto* let = s->as<Let>(); let && !noteAlias(*let)) return;
    if (const auto* attr = s->as<Attr>(); attr && namesRemoved(attr->node)) return rewriteBody(attr->body, out);
    if (const auto* store = s->as<Store>()) refuseRemoved(store->buffer->data);
    out.push_back(descend(s));
    if (const Buffer* buffer = definedBuffer(out.back())) offer(buffer);
  }

  void rewriteStmt(Stmt s, StmtList& out) override {
    const Statement outer = std::exchange(current_, {&out, scopes_, s->kind == StmtKind::While});
    lowerStmt(s, out);
    current_ = outer;
  }

  void rewriteBody(Body body, StmtList& out) override {
    const size_t outer = offered_.size();
    ScopedRewriter::rewriteBody(body, out);
    for (; offered_.size() > outer; offered_.pop_back()) views_.erase(offered_.back());
  }

  PassContext& context_;
  const VarMap<int64_t> places_ = placeTaggedAllocations(context_);
  VarMap<Pointer> pointers_;
  std::unordered_map<ViewKey, const Buffer*> views_;
  /// The keys of `views_` that end with a scope, in order.
  std::vector<ViewKey> offered_;
  /// Knows only what holds throughout the function.
  std::optional<Analyzer> anywhere_;
  StmtList prologue_;
  Statement current_{};
  int scopes_ = 0;
};

}  // namespace

void lowerAccessPointers(PassContext& context) {
  untagBuiltinMemories(context);
  Lower(context).lowerFunction();
}

}  // namespace tirflat
