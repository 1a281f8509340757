// Loads, stores and addresses.

#include <algorithm>

#include "codegen/expr_printer.h"
#include "tirflat/analysis/layout.h"

namespace tirflat::codegen {

/// The first element of an access, counted in the scalars of the buffer.
Expr ExprPrinter::positionOf(const Buffer& buffer, Exprs indices, SourceLoc loc) {
  frame_.requireOneAxis(buffer, loc);
  const auto* ramp = indices[0]->as<Ramp>();
  const Expr first = ramp ? ramp->base : indices[0];
  return buffer.dtype.isScalar() ? first : frame_.build.mul(first, int64_t{buffer.dtype.lanes});
}

void ExprPrinter::requireReachable(const Buffer& buffer, SourceLoc loc) {
  if (buffer.scope().isFragment()) {
    fail(loc, "'", buffer.name,
         "' is a WMMA fragment, whose elements have no addresses; go through shared memory with ",
         "T.tvm_store_matrix_sync and T.tvm_load_matrix_sync");
  }
  const Var* root = frame_.aliases.rootOf(buffer.data);
  if (frame_.unit.isCuda() && !frame_.onDevice && (root ? root : buffer.data)->scope.kind != MemoryKind::Local) {
    fail(loc, "'", buffer.name, "' is device memory, but this access is outside every kernel; put it under a thread ",
         "launch, of extent 1 if need be",
         frame_.function.isPrivate || frame_.function.returnType.isVoid()
             ? ""
             : ", or mark a function that only kernels call private=True");
  }
}

/// The buffer as a C array of its own elements.
Code ExprPrinter::array(const Buffer& buffer, bool reads) {
  const Var* data = buffer.data;
  const bool isConst = frame_.isConst(data);
  return castPointer({{frame_.use(data, reads)}, frame_.elementOf(data), isConst}, storageOf(buffer.dtype), isConst);
}

Code ExprPrinter::bitPosition(Expr position, DType type) {
  Builder& build = frame_.build;
  const Interval range = frame_.analyzer.bounds(position) * Interval::point(type.bits);
  return index(build.mul(range.fits(position->type) ? position : build.convert(position, kInt64), int64_t{type.bits}));
}

Code ExprPrinter::load(const Load& load) {
  const Buffer& buffer = *load.buffer;
  requireReachable(buffer, load.loc);
  const Expr position = positionOf(buffer, load.indices, load.loc);
  if (frame_.isPunned(buffer.data, load.type)) {
    if (!frame_.onDevice && load.type.isScalar()) {
      return callTo(prelude_.helper("load", load.type), frame_.use(buffer.data), index(position));
    }
    return callTo(concat(prelude_.helper("read"), '<', frame_.type(load.type, load.loc), '>'),
                  address(buffer, position).code);
  }
  Code elements = array(buffer);
  if (!isPacked(load.type)) return subscript(std::move(elements), index(position));
  Code bits = callTo(prelude_.helper("load_bits"), elements, bitPosition(position, load.type), load.type.bits);
  return load.type.isInteger() && load.type.minValue() < 0 ? wrapped(std::move(bits), load.type) : bits;
}

/// Whether one statement writes the memory, and no thread repeats it.
static bool isStoredOnce(const RootAccesses* uses) {
  if (!uses || !uses->isWritten) return false;
  const auto store = std::ranges::find_if(uses->accesses, &Access::writes);
  if (std::ranges::any_of(store + 1, uses->accesses.end(), &Access::writes)) return false;
  const ControlSite* site = (*store)->site;
  while (site && (!site->loop || site->loop->isThread())) site = site->parent;
  return !site;
}

/// A vector that is made of scalars is indexed in whole vectors. If it is indexed in elements, NVVM 13.0 leaves the
/// first store of an unrolled loop in pieces, which multiplies its sectors or wavefronts. A lone store stays whole,
/// and in elements it can share its index with the loads.
Code ExprPrinter::destination(const Store& store, Expr position) {
  const Buffer& buffer = *store.buffer;
  const DType type = store.value->type;
  const bool isAssembled = type.totalBits() >= 64 && !isPacked(type) && !store.value->as<Load>();
  if (isAssembled && buffer.scope().kind != MemoryKind::Local &&
      !isStoredOnce(frame_.accesses.find(frame_.aliases.rootOf(buffer.data)))) {
    Analyzer& analyzer = frame_.analyzer;
    const Expr vectors = analyzer.simplify(frame_.build.floorDiv(position, int64_t{type.lanes}));
    if (analyzer.knownFactor(analyzer.linear(position)) % type.lanes == 0 && frame_.canName(vectors)) {
      Code first = castTo(concat(frame_.type(type, store.loc), '*'), array(buffer, false));
      return isLiteral(vectors, 0) ? first : infix(std::move(first), "+", index(vectors));
    }
  }
  return address(buffer, position).code;
}

Code ExprPrinter::store(const Store& store, bool inParallelLoop) {
  const Buffer& buffer = *store.buffer;
  const DType type = store.value->type;
  requireReachable(buffer, store.loc);
  if (frame_.isConstantData(buffer.data)) {
    fail(store.loc, "'", buffer.name, "' is constant data, and cannot be stored to; copy it to a buffer first");
  }
  const Expr position = positionOf(buffer, store.indices, store.loc);
  const Code value = type.isHandle() ? pointer(store.value, kVoid, false) : inRole(Role::Stored, store.value);
  if (frame_.isPunned(buffer.data, type)) {
    if (!frame_.onDevice && type.isScalar()) {
      return callTo(prelude_.helper("store", type), frame_.use(buffer.data), index(position), value);
    }
    return callTo(concat(prelude_.helper("write"), '<', frame_.type(type, store.loc), '>'),
                  destination(store, position), value);
  }
  Code elements = array(buffer, isPacked(type));
  if (!isPacked(type)) return {concat(subscript(std::move(elements), index(position)), " = ", value)};
  const std::string operands = concat(elements, ", ", bitPosition(position, type), ", ", type.bits, ", ", value);
  if (!frame_.onDevice) return callTo(prelude_.helper(inParallelLoop ? "store_bits_omp" : "store_bits"), operands);
  // Threads that share a byte update its word atomically.
  const std::optional<bool> isPrivate = frame_.isPrivate(buffer.data);
  if (isPrivate != false) {
    const std::string plain = prelude_.helper("store_bits");
    return callTo(isPrivate ? plain : prelude_.helper("store_bits_anywhere"), operands);
  }
  const Expr end = raggedEndOf(buffer.data);
  return end ? callTo(prelude_.helper("store_bits_before"), pointer(end).code, operands)
             : callTo(prelude_.helper("store_bits_atomic"), operands);
}

Expr ExprPrinter::raggedEndOf(const Var* data) {
  const Var* root = frame_.aliases.rootOf(data);
  if (!frame_.aliases.isParameter(root) || !frame_.aliases.bufferOf(root)) return nullptr;
  const Buffer& whole = *frame_.aliases.bufferOf(root);
  Analyzer onEntry(frame_.build);
  const Linear bytes =
      onEntry.floorDiv(Layout(onEntry, frame_.build, whole).span().end * whole.dtype.totalBits() + 7, 8);
  if (onEntry.knownFactor(bytes) % 4 == 0) return nullptr;
  return frame_.build.call(Intrinsic::AddByteOffset, {root, onEntry.expr(bytes, kInt64)});
}

ExprPrinter::Pointer ExprPrinter::address(const Buffer& buffer, Expr position, bool reads) {
  Pointer result{array(buffer, reads), storageOf(buffer.dtype), frame_.isConst(buffer.data)};
  if (isPacked(buffer.dtype)) {
    position = frame_.build.floorDiv(position, int64_t{8 / buffer.dtype.bits});
    if (const Expr simpler = frame_.analyzer.simplify(position); frame_.canName(simpler)) position = simpler;
  }
  if (!isLiteral(position, 0)) result.code = prefix("&", subscript(std::move(result.code), index(position)));
  return result;
}

ExprPrinter::Pointer ExprPrinter::pointer(Expr e) {
  if (e->as<Var>() && frame_.tensorMapRanks.get(e->as<Var>()) != 0)
    fail(e->loc, "'", e->cast<Var>().name, "' is a tensor map, which only a TMA instruction can take");
  if (const auto* var = e->as<Var>()) return {{frame_.use(var)}, frame_.elementOf(var), frame_.isConst(var)};
  if (const Call* call = asCall(e, Intrinsic::AddressOf)) {
    const auto* place = call->args[0]->as<Load>();
    if (!place) refuse(*this, *call);
    return address(*place->buffer, positionOf(*place->buffer, place->indices, e->loc));
  }
  if (const Call* call = asCall(e, Intrinsic::AddByteOffset)) {
    Pointer base = pointer(call->args[0]);
    const bool isConst = base.isConst;
    Code bytes = castPointer(std::move(base), kUInt8, isConst);
    return {infix(std::move(bytes), "+", index(call->args[1])), kUInt8, isConst};
  }
  return {print(e), kVoid, e->kind == ExprKind::StringImm};
}

Code ExprPrinter::castPointer(Pointer pointer, DType element, bool isConst) {
  const bool converts = (pointer.element == element || element.isVoid()) && (isConst || !pointer.isConst);
  if (converts) return std::move(pointer.code);
  const std::string_view name = frame_.type(element);
  return castTo(!isConst             ? concat(name, '*')
                : element.isHandle() ? "void* const*"
                                     : concat("const ", name, '*'),
                std::move(pointer.code));
}

Code ExprPrinter::pointer(Expr e, DType element, bool isConst) {
  return castPointer(pointer(e), storageOf(element), isConst);
}

}  // namespace tirflat::codegen
