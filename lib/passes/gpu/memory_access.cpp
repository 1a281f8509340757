#include "passes/gpu/memory_access.h"

#include <algorithm>

#include "passes/analysis/pointer_use.h"
#include "tirflat/ir/intrinsic_calls.h"
#include "tirflat/ir/keys.h"

namespace tirflat {

AccessFinder::AccessFinder(Builder& build, const Kernel& kernel, const SharedLayout& layout)
    : build_(build), layout_(layout), lets_(build) {
  walkStmts(kernel.body, [&](Stmt s) { survey(s); });
}

void AccessFinder::survey(Stmt s) {
  const auto noteWrite = [&](const Var* pointer) {
    const MemoryKind kind = pointer ? rootOf(pointer)->scope.kind : MemoryKind::Local;
    if (kind == MemoryKind::Shared || kind == MemoryKind::Global) written_.insert(rootOf(pointer));
  };
  if (const auto* store = s->as<Store>()) noteWrite(store->buffer->data);
  if (const auto* let = s->as<Let>(); let && let->var->type.isHandle() && baseOf(let->value)) {
    roots_[let->var] = rootOf(baseOf(let->value));
  }
  if (const auto* allocate = s->as<Allocate>();
      allocate && findAnnotation(allocate->annotations, keys::kSynchronized)) {
    synchronized_.insert(allocate->buffer->data);
  }
  forEachExpr(s, [&](Expr root) {
    if (root->effect != Effect::ChangesState) return;
    walk(root, [&](Expr e) {
      const auto* call = e->as<Call>();
      if (!call || isAddress(*call)) return;
      forEachPointerUse(*call, [&](const PointerUse& use) {
        const Var* pointer = use.writes ? baseOf(use.pointer) : nullptr;
        noteWrite(pointer);
        if (!pointer || call->op != Intrinsic::PtxCpAsync) return;
        if (std::find(copyTargets_.begin(), copyTargets_.end(), rootOf(pointer)) == copyTargets_.end()) {
          copyTargets_.push_back(rootOf(pointer));
        }
      });
    });
  });
}

const Var* AccessFinder::rootOf(const Var* pointer) const {
  const auto root = roots_.find(pointer);
  return root == roots_.end() ? pointer : root->second;
}

const SharedObject* AccessFinder::objectOf(const Var* data) {
  if (!written_.contains(data)) return nullptr;
  const SharedObject*& object = objects_[data];
  if (!object) {
    const std::optional<SharedLayout::Span> span = layout_.spanOf(data);
    object = build_.arena().make(SharedObject{data, span ? 0 : data->id + 1, span,
                                              data->scope.kind == MemoryKind::Global, synchronized_.contains(data)});
  }
  return object;
}

Expr AccessFinder::resolve(Expr e) {
  if (!e || e->effect != Effect::Pure) return nullptr;
  e = lets_(e);
  const auto isUnknown = [&](Expr part) { return part->as<Var>() && unknown_.contains(part->as<Var>()); };
  return !unknown_.empty() && findExpr(e, isUnknown) ? nullptr : e;
}

void AccessFinder::bind(const Var* var, Expr value) {
  if (var->type.isHandle()) {
    if (roots_.contains(var)) offsets_[var] = addressOf(value).bit;
  } else if (!value || !lets_.learn(var, value)) {
    unknown_.insert(var);
  }
}

AccessFinder::Address AccessFinder::advance(Address start, Expr elements, DType element) {
  elements = resolve(elements);
  if (!start.bit || !elements || !elements->type.isIndex() || element.isVoid()) return {start.data, nullptr};
  return {start.data, build_.add(start.bit, build_.mul(build_.convert(elements, kInt64), element.totalBits()))};
}

AccessFinder::Address AccessFinder::addressOf(Expr pointer) {
  if (const auto* var = pointer->as<Var>()) {
    if (!roots_.contains(var)) return {var, build_.integer(0, kInt64)};
    return {rootOf(var), offsets_[var]};
  }
  if (const Call* call = asCall(pointer, Intrinsic::AddressOf); call && call->args[0]->as<Load>()) {
    const Load& place = call->args[0]->cast<Load>();
    return advance(addressOf(place.buffer->data), place.buffer->isFlat() ? place.indices[0] : nullptr,
                   place.buffer->dtype);
  }
  if (const Call* call = asCall(pointer, Intrinsic::AccessPointer)) {
    const AccessPointer access = AccessPointer::of(*call);
    return advance(addressOf(access.base), access.offset, access.element);
  }
  if (const Call* call = asCall(pointer, Intrinsic::AddByteOffset)) {
    return advance(addressOf(call->args[0]), call->args[1], kUInt8);
  }
  return {baseOf(pointer) ? rootOf(baseOf(pointer)) : nullptr, nullptr};
}

AccessList AccessFinder::operandsOf(Stmt s, const ControlSite* site) {
  site_ = site;
  build_.loc = s->loc;
  const auto* let = s->as<Let>();
  if (let && roots_.contains(let->var)) {
    visitOperandsOfAddress(let->value);
  } else {
    forEachExpr(s, [&](Expr e) { visit(e); });
  }
  if (let) bind(let->var, let->value);
  return std::exchange(found_, {});
}

AccessList AccessFinder::targetOf(const Store& store, const ControlSite* site) {
  site_ = site;
  addElement(*store.buffer, store.indices, AccessKind::Write);
  return std::exchange(found_, {});
}

void AccessFinder::visit(Expr e) {
  if (const auto* let = e->as<LetIn>()) unknown_.insert(let->var);
  if (e->effect == Effect::Pure) return;
  if (const auto* call = e->as<Call>()) return visitCall(*call);
  forEachOperand(e, [&](Expr operand) { visit(operand); });
  if (const auto* load = e->as<Load>()) addElement(*load->buffer, load->indices, AccessKind::Read);
}

void AccessFinder::visitOperandsOfAddress(Expr pointer) {
  const auto* call = pointer->as<Call>();
  if (!call || !isAddress(*call)) return visit(pointer);
  for (const Expr arg : call->args) {
    if (call->op == Intrinsic::AddressOf) {
      forEachOperand(arg, [&](Expr index) { visit(index); });
    } else {
      visitOperandsOfAddress(arg);
    }
  }
}

void AccessFinder::visitCall(const Call& call) {
  if (isAddress(call)) return visitOperandsOfAddress(&call);
  if (call.op == Intrinsic::PtxWaitGroup) {
    for (const Var* target : copyTargets_) add({target, nullptr}, AccessKind::Landing, 0);
  }
  for (const Expr arg : call.args) visitOperandsOfAddress(arg);
  forEachPointerUse(call, [&](const PointerUse& use) {
    if (call.op == Intrinsic::AtomicAdd) return addPointerUse(call, use.pointer, AccessKind::Atomic);
    if (use.reads || use.writes) addPointerUse(call, use.pointer, use.writes ? AccessKind::Write : AccessKind::Read);
  });
}

void AccessFinder::addPointerUse(const Call& call, Expr pointer, AccessKind kind) {
  const Address start = addressOf(pointer);
  if (!start.data || !objectOf(start.data)) return;
  const DType element = pointeeOf(pointer);
  if (call.op == Intrinsic::LoadMatrixSync || call.op == Intrinsic::StoreMatrixSync) {
    const MatrixTransfer transfer = MatrixTransfer::of(call);
    const MemoryKind role = transfer.fragment.data->scope.kind;
    int64_t lines = transfer.shape.rows(role);
    int64_t length = transfer.shape.columns(role);
    if (transfer.columnMajor) std::swap(lines, length);
    const int bits = transfer.fragment.data->pointee.bits;
    const Expr stride = resolve(transfer.stride);
    if (bits > 0 && stride && literalValue(stride) > 0 && stride->type == kInt32) {
      return add(start, kind, length * bits, {lines, *literalValue(stride) * bits}, /*byWarp=*/true);
    }
  } else if (call.op == Intrinsic::PtxCpAsync) {
    const AsyncCopy copy = AsyncCopy::of(call);
    const Expr offset = kind == AccessKind::Write ? copy.target.offset : copy.source.offset;
    return add(advance(start, offset, element), kind, int64_t{copy.bytes} * 8);
  } else if (call.op == Intrinsic::PtxLdmatrix) {
    constexpr int64_t kRowBits = 128;
    const LoadMatrices load = LoadMatrices::of(call);
    // For transposed bytes the offset is a stride, and names no row.
    const Expr row = load.transposed && load.element.bits == 8 ? nullptr : load.source.offset;
    return add(advance(start, row, element), kind, kRowBits, {}, /*byWarp=*/true);
  } else if (call.op == Intrinsic::AtomicAdd) {
    return add(start, kind, call.args[1]->type.totalBits());
  }
  add({start.data, nullptr}, kind, 0);
}

void AccessFinder::addElement(const Buffer& buffer, Exprs indices, AccessKind kind) {
  if (!objectOf(rootOf(buffer.data))) return;
  Expr first = buffer.isFlat() ? indices[0] : nullptr;
  int64_t width = buffer.dtype.totalBits();
  Repeat repeat;
  if (const auto* lanes = first ? first->as<Broadcast>() : nullptr) first = lanes->value;
  if (const auto* ramp = first ? first->as<Ramp>() : nullptr) {
    const int64_t stride = literalValue(ramp->stride).value_or(0);
    first = stride > 0 && stride <= INT32_MAX && !ramp->type.isScalable() ? ramp->base : nullptr;
    if (first && stride > 1) repeat = {ramp->type.lanes, stride * width};
    if (first && stride == 1) width *= ramp->type.lanes;
  }
  add(advance(addressOf(buffer.data), first, buffer.dtype), kind, width, repeat);
}

void AccessFinder::add(Address address, AccessKind kind, int64_t width, Repeat repeat, bool byWarp) {
  if (const SharedObject* object = objectOf(address.data)) {
    found_.push_back(
        build_.arena().make(MemoryAccess{object, kind, site_, build_.loc, address.bit, width, repeat, byWarp}));
  }
}

}  // namespace tirflat
