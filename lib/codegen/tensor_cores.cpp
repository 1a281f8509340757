// The WMMA calls, and the PTX instructions `cp.async`, `ldmatrix` and `mma.sync`.

#include "codegen/expr_printer.h"

namespace tirflat::codegen {
namespace {

/// "f16", "s8"
std::string ptxNameOf(DType type) {
  return type.isSigned() ? concat(type.bits == 1 ? 'b' : 's', type.bits) : suffixOf(type);
}

/// "{%4, %5}" for `count` operands from `first`.
std::string registerList(int first, int count) {
  std::vector<std::string> registers;
  for (int i = 0; i < count; ++i) registers.push_back(concat('%', first + i));
  return concat('{', joined(registers), '}');
}

std::string constraints(std::string_view constraint, std::string_view array, int count) {
  std::vector<std::string> operands;
  for (int i = 0; i < count; ++i) operands.push_back(concat('"', constraint, "\"(", array, '[', i, "])"));
  return joined(operands);
}

std::string defineLoadMatrices(Prelude& prelude, const LoadMatrices& load) {
  const std::string name = concat("tf_ldmatrix_x", load.count, load.transposed ? "_trans" : "");
  prelude.helper("word");
  prelude.define(
      name, concat("// `Offset` is added to `row`, in bytes.\ntemplate <int Offset = 0>\n",
                   "static __device__ inline void ", name, "(void* to, const void* row) {\n",
                   "  tf_word* const r = (tf_word*)to;\n", "  asm volatile(\"ldmatrix.sync.aligned.m8n8.x", load.count,
                   load.transposed ? ".trans" : "", ".shared.b16 ", registerList(0, load.count), ", [%", load.count,
                   "+%", load.count + 1, "];\"\n", "               : ", constraints("=r", "r", load.count), "\n",
                   "               : \"r\"((uint32_t)__cvta_generic_to_shared(row)), \"n\"(Offset) : \"memory\");\n}"));
  return name;
}

std::string defineMma(Prelude& prelude, const PtxMma& mma) {
  const auto [m, n, k] = mma.shape;
  const std::string a = ptxNameOf(mma.aType), b = ptxNameOf(mma.bType), c = ptxNameOf(mma.cType);
  const int rowBits = k * mma.aType.bits;
  constexpr int kWarpBits = 32 * kWarpSize;
  const int inA = m * rowBits / kWarpBits;
  const int inB = n * rowBits / kWarpBits;
  const int inC = m * n * mma.cType.bits / kWarpBits;
  const bool floats = mma.cType == kFloat32;
  const std::string_view cWord = floats ? "float" : "tf_word";
  const std::string shape = concat('m', m, 'n', n, 'k', k);
  const std::string name = concat("tf_mma_", shape, '_', a, '_', b, '_', c, mma.saturate ? "_saturating" : "");
  prelude.helper("word");
  prelude.define(
      name, concat("static __device__ inline void ", name, "(void* sum, const void* left, const void* right) {\n", "  ",
                   cWord, "* const c = (", cWord, "*)sum;\n",
                   "  const tf_word *const a = (const tf_word*)left, *const b = (const tf_word*)right;\n",
                   "  asm(\"mma.sync.aligned.", shape, ".row.col", mma.saturate ? ".satfinite." : ".", c, '.', a, '.',
                   b, '.', c, " \"\n", "      \"", registerList(0, inC), ", ", registerList(inC, inA), ", ",
                   registerList(inC + inA, inB), ", ", registerList(0, inC), ";\"\n", "      : ",
                   constraints(floats ? "+f" : "+r", "c", inC), "\n", "      : ", constraints("r", "a", inA), ", ",
                   constraints("r", "b", inB), ");\n}"));
  return name;
}

/// "<16, 2048>", without the zeros at its end.
std::string templateArguments(std::vector<int64_t> values) {
  while (!values.empty() && values.back() == 0) values.pop_back();
  std::vector<std::string> texts;
  for (const int64_t value : values) texts.push_back(concat(value));
  return texts.empty() ? "" : concat('<', joined(texts), '>');
}

Code fragment(ExprPrinter& p, const FragmentRef& ref) {
  return subscript({p.frame().use(ref.data)}, p.index(ref.index));
}

/// The place as an element of a buffer.
std::pair<const Buffer*, Expr> elementAt(Frame& frame, OffsetPointer place, DType element) {
  const Call* address = asCall(place.base, Intrinsic::AddressOf);
  if (const Load* first = address ? address->args[0]->as<Load>() : nullptr;
      first && first->buffer->isFlat() && first->type.isScalar()) {
    return {first->buffer, frame.build.add(first->indices[0], place.offset)};
  }
  const auto* var = place.base->as<Var>();
  if (!var) fail(place.base->loc, "this pointer must be a buffer's data or a T.address_of");
  const DType pointee = var->pointee.isVoid() ? element : var->pointee;
  return {frame.build.buffer(
              {.name = var->name, .dtype = pointee, .data = var, .shape = frame.build.list({frame.build.integer(1)})}),
          place.offset};
}

Code offsetAddress(ExprPrinter& p, OffsetPointer place, DType element) {
  const auto [buffer, position] = elementAt(p.frame(), place, element);
  return p.address(*buffer, p.positionOf(*buffer, {&position, 1}, position->loc)).code;
}

/// The address without its constant part, and that part in bytes, which an instruction takes for free.
std::pair<Code, int64_t> splitAddress(ExprPrinter& p, OffsetPointer place, DType element) {
  constexpr int64_t kLargestOffset = 1 << 23;
  auto [buffer, position] = elementAt(p.frame(), place, element);
  int64_t bytes = 0;
  const Binary* sum = asBinary(position, BinaryOp::Add);
  const auto constant = literalValue(sum ? sum->right : position);
  if (constant > 0 && constant < kLargestOffset && !isPacked(buffer->dtype)) {
    bytes = *constant * buffer->dtype.totalBits() / 8;
    position = sum ? sum->left : p.frame().build.integer(0);
  }
  return {p.address(*buffer, p.positionOf(*buffer, {&position, 1}, position->loc)).code, bytes};
}

Code asyncCopy(ExprPrinter& p, const Call& call) {
  const AsyncCopy copy = AsyncCopy::of(call);
  const auto [to, toOffset] = splitAddress(p, copy.target, copy.element);
  const auto [from, fromOffset] = splitAddress(p, copy.source, copy.element);
  const std::string function = p.prelude().helper("cp_async") + templateArguments({copy.bytes, toOffset, fromOffset});
  return copy.predicate ? callTo(function, to, from, p.index(copy.predicate)) : callTo(function, to, from);
}

Code waitForCopies(const Call& call) {
  // The instruction takes a constant. To wait for every group is right whatever the count is.
  const int64_t pending = std::max<int64_t>(literalValue(call.args[0]).value_or(0), 0);
  return {concat("asm volatile(\"cp.async.wait_group ", pending, R"(;" ::: "memory"))")};
}

Code loadMatrices(ExprPrinter& p, const Call& call) {
  const LoadMatrices load = LoadMatrices::of(call);
  const Code to = offsetAddress(p, load.target, load.element);
  if (load.transposed && load.element.bits == 8) {
    if (load.count != 4) fail(call.loc, "a transposed T.", call.name, " of bytes must load 4 matrices");
    return callTo(p.prelude().helper("gather_transposed"), castTo("uint8_t*", to),
                  p.pointer(load.source.base, kUInt8, true), p.index(load.source.offset));
  }
  const auto [row, offset] = splitAddress(p, load.source, load.element);
  return callTo(defineLoadMatrices(p.prelude(), load) + templateArguments({offset}), to, row);
}

Code ptxMma(ExprPrinter& p, const Call& call) {
  const PtxMma mma = PtxMma::of(call);
  const Code parts[] = {offsetAddress(p, mma.c, mma.cType), offsetAddress(p, mma.a, mma.aType),
                        offsetAddress(p, mma.b, mma.bType)};
  return callTo(defineMma(p.prelude(), mma), parts[0], parts[1], parts[2]);
}

/// The arguments are count, registers, offset.
Code mmaFill(ExprPrinter& p, const Call& call) {
  p.prelude().include("string.h");
  const Code registers = offsetAddress(p, {call.args[1], call.args[2]}, call.type);
  return callTo("memset", castTo("void*", registers), 0,
                infix(p.index(call.args[0]), "*", callTo("sizeof", p.frame().type(call.type))));
}

/// The arguments are rows, columns, target, registers, offset, stride.
Code mmaStore(ExprPrinter& p, const Call& call) {
  if (!isLiteral(call.args[0], 16) || !isLiteral(call.args[1], 16)) {
    fail(call.loc, "T.mma_store has a translation only for a 16x16 tile");
  }
  const Code parts[] = {p.pointer(call.args[2], call.type, false),
                        offsetAddress(p, {call.args[3], call.args[4]}, call.type), p.index(call.args[5])};
  return callTo(p.prelude().helper("mma_store"), parts[0], parts[1], parts[2]);
}

}  // namespace

std::string fragmentTypeName(Frame& frame, const Buffer& buffer) {
  const MemoryKind kind = buffer.scope().kind;
  const FragmentType& type = frame.fragmentOf(buffer.data);
  const std::string element = isPacked(buffer.dtype)
                                  ? concat("wmma::experimental::precision::", ptxNameOf(buffer.dtype))
                                  : std::string(frame.type(buffer.dtype));
  frame.unit.prelude.include("mma.h");
  return concat("wmma::fragment<wmma::", buffer.scope().name.substr(5), ", ", type.shape.m, ", ", type.shape.n, ", ",
                type.shape.k, ", ", element,
                kind == MemoryKind::Accumulator ? ">"
                : type.isByColumns(kind)        ? ", wmma::col_major>"
                                                : ", wmma::row_major>");
}

Code wmma(ExprPrinter& p, const Call& call) {
  if (call.op == Intrinsic::FillFragment) {
    const FillFragment fill = FillFragment::of(call);
    const Expr value = p.frame().build.convert(fill.value, p.frame().elementOf(fill.fragment.data));
    const Expr simpler = p.frame().analyzer.simplify(value);
    return callTo("wmma::fill_fragment", fragment(p, fill.fragment),
                  p.print(p.frame().canName(simpler) ? simpler : value));
  }
  if (call.op == Intrinsic::LoadMatrixSync || call.op == Intrinsic::StoreMatrixSync) {
    const MatrixTransfer transfer = MatrixTransfer::of(call);
    const Var* data = transfer.fragment.data;
    const bool loads = call.op == Intrinsic::LoadMatrixSync;
    const bool isAccumulator = data->scope.kind == MemoryKind::Accumulator;
    const DType element = p.frame().elementOf(data);
    std::vector<std::string> arguments{fragment(p, transfer.fragment).text,
                                       p.pointer(transfer.pointer, element, loads).text, p.index(transfer.stride).text};
    if (!loads) std::swap(arguments[0], arguments[1]);
    if (isAccumulator) arguments.emplace_back(transfer.columnMajor ? "wmma::mem_col_major" : "wmma::mem_row_major");
    return callTo(loads ? "wmma::load_matrix_sync" : "wmma::store_matrix_sync", joined(arguments));
  }
  const MmaSync mma = MmaSync::of(call);
  std::vector<std::string> arguments{fragment(p, mma.d).text, fragment(p, mma.a).text, fragment(p, mma.b).text,
                                     fragment(p, mma.c).text};
  if (call.op == Intrinsic::AndBmmaSync) arguments.emplace_back("wmma::experimental::bmmaBitOpAND");
  return callTo(call.op == Intrinsic::MmaSync ? "wmma::mma_sync" : "wmma::bmma_sync", joined(arguments));
}

Code printPtx(ExprPrinter& p, const Call& call) {
  switch (call.op) {
    case Intrinsic::PtxCpAsync: return asyncCopy(p, call);
    case Intrinsic::PtxCommitGroup: return {R"(asm volatile("cp.async.commit_group;" ::: "memory"))"};
    case Intrinsic::PtxWaitGroup: return waitForCopies(call);
    case Intrinsic::PtxLdmatrix: return loadMatrices(p, call);
    case Intrinsic::PtxMma: return ptxMma(p, call);
    case Intrinsic::MmaFill: return mmaFill(p, call);
    case Intrinsic::MmaStore: return mmaStore(p, call);
    default: refuse(p, call);
  }
}

}  // namespace tirflat::codegen
