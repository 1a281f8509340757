#include "passes/utils/remap_buffers.h"

#include <algorithm>

namespace tirflat {

const Allocate* BufferRemapper::remap(Allocate allocation, const Buffer* storage, IndexMap map, bool hoists) {
  const Var* data = allocation.buffer->data;
  allocation.buffer = storage;
  allocation.asPointer = false;
  if (hoists) allocation.condition = nullptr;
  const Allocate* result = build.stmt(allocation);
  mappings_[data] = {storage, std::move(map), hoists ? nullptr : result};
  return result;
}

const BufferRemapper::Mapping* BufferRemapper::mappingOf(Expr pointer) const {
  const auto found = mappings_.find(pointer->as<Var>());
  return found == mappings_.end() ? nullptr : &found->second;
}

Expr BufferRemapper::rewriteExpr(Expr e) {
  if (const auto* call = e->as<Call>()) return rewriteCall(*call);
  const Mapping* mapping = e->type.isHandle() ? mappingOf(e) : nullptr;
  if (!mapping) return descend(e);
  return build.addressOf(mapping->storage, {mapping->map(build.index(0), mapping->storage->dtype.totalBits())});
}

/// An operand that has an offset keeps a bare pointer, as fragments and registers must.
Expr BufferRemapper::rewriteCall(const Call& call) {
  if (std::ranges::none_of(call.args, [&](Expr arg) { return mappingOf(arg) != nullptr; })) return descend(&call);
  ExprList args(apply(call.args));
  for (const MemoryOperand& operand : memoryOperands(call)) {
    const Mapping* mapping = mappingOf(call.args[operand.pointer]);
    if (!mapping || operand.offset == MemoryOperand::kNone) continue;
    args[operand.pointer] = mapping->storage->data;
    args[operand.offset] = mapping->map(args[operand.offset], operand.unitBits);
  }
  return build.withArgs(call, args);
}

void BufferRemapper::rewriteAccess(const Buffer*& buffer, Exprs& indices) {
  const Mapping* mapping = mappingOf(buffer->data);
  if (!mapping) return;
  indices = build.list({mapping->map(indices[0], buffer->dtype.totalBits())});
  buffer = buffer->dtype == mapping->storage->dtype ? mapping->storage : views_.at(buffer);
}

void BufferRemapper::rewriteStmt(Stmt s, StmtList& out) {
  const Buffer* buffer = definedBuffer(s);
  const Mapping* mapping = buffer ? mappingOf(buffer->data) : nullptr;
  if (!mapping) return out.push_back(descend(s));
  const Buffer& storage = *mapping->storage;
  if (s->as<Allocate>() && mapping->definition) out.push_back(mapping->definition);
  if (buffer->dtype == storage.dtype) return;
  Buffer view = *buffer;
  view.data = storage.data;
  view.shape =
      build.list({build.floorDiv(build.mul(storage.shape[0], storage.dtype.totalBits()), view.dtype.totalBits())});
  out.push_back(build.declare(views_[buffer] = build.buffer(view)));
}

}  // namespace tirflat
