// The WMMA calls, and the PTX instructions `cp.async`, `ldmatrix` and `mma.sync`.

#include "codegen/expr_printer.h"

namespace tirflat::codegen {
namespace {

struct MatrixType {
  DType type;
  /// As a template argument of `wmma::fragment`, if that is not the C type.
  std::string_view wmmaName;
  std::string_view ptxName;
  /// The product's k under WMMA.
  int depth;
  int leastArch;
};

constexpr MatrixType kOperandTypes[] = {
    {kFloat16, "", "f16", 16, 70},
    {kBFloat16, "", "bf16", 16, 80},
    {kInt8, "", "s8", 16, 72},
    {kUInt8, "", "u8", 16, 72},
    {DType::Int(4), "wmma::experimental::precision::s4", "s4", 32, 75},
    {DType::UInt(4), "wmma::experimental::precision::u4", "u4", 32, 75},
    {DType::Int(1), "wmma::experimental::precision::b1", "b1", 128, 75},

};

constexpr MatrixType kAccumulatorTypes[] = {{kFloat16, "", "f16"}, {kFloat32, "", "f32"}, {kInt32, "", "s32"}};

const MatrixType& matrixType(DType type, bool isAccumulator, SourceLoc loc) {
  using Types = std::span<const MatrixType>;
  for (const MatrixType& entry : isAccumulator ? Types(kAccumulatorTypes) : Types(kOperandTypes)) {
    if (entry.type == type) return entry;
  }
  fail(
      loc, "tensor cores ",
      isAccumulator ? "add in float16, float32 or int32" : "multiply float16, bfloat16, and integers of 8, 4 or 1 bits",
      ", not ", type);
}

bool isWmmaShape(MmaShape shape) {
  if (shape.k == 16) return shape.m * shape.n == 256 && (shape.m == 8 || shape.m == 16 || shape.m == 32);
  return shape.m == 8 && shape.n == 8 && (shape.k == 32 || shape.k == 128);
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

std::string defineMma(Prelude& prelude, const PtxMma& mma, SourceLoc loc) {
  const auto [m, n, k] = mma.shape;
  const std::string_view a = matrixType(mma.aType, false, loc).ptxName;
  const std::string_view b = matrixType(mma.bType, false, loc).ptxName;
  const std::string_view c = matrixType(mma.cType, true, loc).ptxName;
  const int rowBits = k * mma.aType.bits;
  const bool exists =
      n == 8 && (m == 16 ? rowBits == 128 || rowBits == 256 : m == 8 && rowBits == 128 && mma.aType.isInteger());
  if (!exists || mma.aType.bits == 1) {
    fail(loc, "T.ptx_mma has no translation for ", mma.shape, " in ", mma.aType,
         "; use m16n8 with rows of 128 or 256 bits");
  }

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

}  // namespace

std::string fragmentTypeName(Frame& frame, const Buffer& buffer) {
  const MemoryKind kind = buffer.scope().kind;
  const auto [shape, columnMajor] = frame.pointers.fragmentOf(buffer.data);
  const bool isAccumulator = kind == MemoryKind::Accumulator;
  const MatrixType& element = matrixType(buffer.dtype, isAccumulator, buffer.loc);
  if (!isWmmaShape(shape) || (isAccumulator ? shape.k != 16 && buffer.dtype != kInt32 : shape.k != element.depth)) {
    fail(buffer.loc, "WMMA has no ", shape, " fragment of ", buffer.dtype, "; it has 16x16x16, 32x8x16 and 8x32x16, ",
         "8x8x32 for 4 bits, and 8x8x128 for 1 bit");
  }
  const int arch = frame.unit.target.arch;
  if (arch < element.leastArch) {
    fail(buffer.loc, "a fragment of ", buffer.dtype, " needs --arch sm_", element.leastArch, " or later, not sm_",
         arch);
  }
  const bool byColumns = columnMajor.value_or(kind == MemoryKind::MatrixB);
  if (isPacked(buffer.dtype) && byColumns != (kind == MemoryKind::MatrixB)) {
    fail(buffer.loc, "fragments of ", buffer.dtype, " need a row_major A and a col_major B");
  }
  frame.unit.prelude.include(Header::Mma);
  return concat("wmma::fragment<wmma::", buffer.scope().name.substr(5), ", ", shape.m, ", ", shape.n, ", ", shape.k,
                ", ", element.wmmaName.empty() ? frame.type(buffer.dtype) : element.wmmaName,
                isAccumulator ? ">"
                : byColumns   ? ", wmma::col_major>"
                              : ", wmma::row_major>");
}

Code ExprPrinter::fragment(const FragmentRef& ref) {
  if (!ref.data->scope.isFragment()) {
    fail(ref.index->loc, "'", ref.data->name, "' is in ", ref.data->scope.name,
         " memory, but this call needs a wmma.* fragment");
  }
  return subscript({frame_.use(ref.data)}, index(ref.index));
}

Code ExprPrinter::wmma(const Call& call) {
  requireKernel(call, call.op == Intrinsic::AndBmmaSync ? 80 : 70);
  if (call.op == Intrinsic::FillFragment) {
    const FillFragment fill = FillFragment::of(call);
    const Code target = fragment(fill.fragment);
    return callTo(
        "wmma::fill_fragment", target,
        print(frame_.facts.simplify(frame_.build.convert(fill.value, frame_.pointers.elementOf(fill.fragment.data)))));
  }
  if (call.op == Intrinsic::LoadMatrixSync || call.op == Intrinsic::StoreMatrixSync) {
    const MatrixTransfer transfer = MatrixTransfer::of(call);
    const Var* data = transfer.fragment.data;
    const bool loads = call.op == Intrinsic::LoadMatrixSync;
    const bool isAccumulator = data->scope.kind == MemoryKind::Accumulator;
    if (!loads && !isAccumulator) {
      fail(call.loc, "only a wmma.accumulator can be stored, and '", data->name, "' is a ", data->scope.name);
    }
    const DType element = frame_.pointers.elementOf(data);
    const DType pointee = pointeeOf(transfer.pointer);
    if (!pointee.isVoid() && pointee.bits != element.bits && !isPacked(pointee) && isAccumulator) {
      fail(call.loc, "'", data->name, "' holds ", element, " but the memory holds ", pointee,
           "; WMMA does not convert");
    }
    std::vector<std::string> arguments{fragment(transfer.fragment).text, pointer(transfer.pointer, element, loads).text,
                                       index(transfer.stride).text};
    if (!loads) std::swap(arguments[0], arguments[1]);
    if (isAccumulator) arguments.emplace_back(transfer.columnMajor ? "wmma::mem_col_major" : "wmma::mem_row_major");
    return callTo(loads ? "wmma::load_matrix_sync" : "wmma::store_matrix_sync", joined(arguments));
  }
  const MmaSync mma = MmaSync::of(call);
  std::vector<std::string> arguments{fragment(mma.d).text, fragment(mma.a).text, fragment(mma.b).text,
                                     fragment(mma.c).text};
  if (call.op == Intrinsic::AndBmmaSync) arguments.emplace_back("wmma::experimental::bmmaBitOpAND");
  return callTo(call.op == Intrinsic::MmaSync ? "wmma::mma_sync" : "wmma::bmma_sync", joined(arguments));
}

namespace {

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

}  // namespace

Code ExprPrinter::offsetAddress(OffsetPointer place, DType element) {
  const auto [buffer, position] = elementAt(frame_, place, element);
  return address(*buffer, positionOf(*buffer, {&position, 1}, position->loc)).code;
}

std::pair<Code, int64_t> ExprPrinter::splitAddress(OffsetPointer place, DType element) {
  constexpr int64_t kLargestOffset = 1 << 23;
  auto [buffer, position] = elementAt(frame_, place, element);
  int64_t bytes = 0;
  const Binary* sum = asBinary(position, BinaryOp::Add);
  const auto constant = literalValue(sum ? sum->right : position);
  if (constant > 0 && constant < kLargestOffset && !isPacked(buffer->dtype)) {
    bytes = *constant * buffer->dtype.totalBits() / 8;
    position = sum ? sum->left : frame_.build.integer(0);
  }
  return {address(*buffer, positionOf(*buffer, {&position, 1}, position->loc)).code, bytes};
}

Code ExprPrinter::ptx(const Call& call) {
  requireKernel(call, infoOf(call.op).needs == Feature::AsyncCopy ? 80 : 75);
  switch (call.op) {
    case Intrinsic::PtxCpAsync: {
      const AsyncCopy copy = AsyncCopy::of(call);
      const auto [to, toOffset] = splitAddress(copy.target, copy.element);
      const auto [from, fromOffset] = splitAddress(copy.source, copy.element);
      const std::string function = prelude_.helper("cp_async") + templateArguments({copy.bytes, toOffset, fromOffset});
      return copy.predicate ? callTo(function, to, from, index(copy.predicate)) : callTo(function, to, from);
    }
    case Intrinsic::PtxCommitGroup: return {R"(asm volatile("cp.async.commit_group;" ::: "memory"))"};
    case Intrinsic::PtxWaitGroup: {
      // The instruction takes a constant. To wait for every group is right whatever the count is.
      const int64_t pending = std::max<int64_t>(literalValue(call.args[0]).value_or(0), 0);
      return {concat("asm volatile(\"cp.async.wait_group ", pending, R"(;" ::: "memory"))")};
    }
    case Intrinsic::PtxLdmatrix: {
      const LoadMatrices load = LoadMatrices::of(call);
      const Code to = offsetAddress(load.target, load.element);
      if (load.transposed && load.element.bits == 8) {
        if (load.count != 4) fail(call.loc, "a transposed T.", call.name, " of bytes must load 4 matrices");
        return callTo(prelude_.helper("gather_transposed"), castTo("uint8_t*", to),
                      pointer(load.source.base, kUInt8, true), index(load.source.offset));
      }
      const auto [row, offset] = splitAddress(load.source, load.element);
      return callTo(defineLoadMatrices(prelude_, load) + templateArguments({offset}), to, row);
    }
    case Intrinsic::PtxMma: {
      const PtxMma mma = PtxMma::of(call);
      const bool onTuring = mma.aType == kFloat16 ? mma.shape.k == 8 : mma.shape.m == 8;
      requireKernel(call, onTuring ? 75 : 80);
      const Code parts[] = {offsetAddress(mma.c, mma.cType), offsetAddress(mma.a, mma.aType),
                            offsetAddress(mma.b, mma.bType)};
      return callTo(defineMma(prelude_, mma, call.loc), parts[0], parts[1], parts[2]);
    }
    case Intrinsic::MmaFill: {  // count, registers, offset
      prelude_.include(Header::String);
      const Code registers = offsetAddress({call.args[1], call.args[2]}, call.type);
      return callTo("memset", castTo("void*", registers), 0,
                    infix(index(call.args[0]), "*", callTo("sizeof", frame_.type(call.type))));
    }
    case Intrinsic::MmaStore: {  // rows, columns, target, registers, offset, stride
      if (!isLiteral(call.args[0], 16) || !isLiteral(call.args[1], 16)) {
        fail(call.loc, "T.mma_store has a translation only for a 16x16 tile");
      }
      const Code parts[] = {pointer(call.args[2], call.type, false),
                            offsetAddress({call.args[3], call.args[4]}, call.type), index(call.args[5])};
      return callTo(prelude_.helper("mma_store"), parts[0], parts[1], parts[2]);
    }
    default: refuse(call);
  }
}

}  // namespace tirflat::codegen
