#include "tirflat/ir/intrinsic_calls.h"

#include "ir/arguments.h"

namespace tirflat {
namespace {

FragmentRef fragmentAt(const Call& call, size_t data, size_t index) {
  const auto* var = call.args[data]->as<Var>();
  if (!var || !var->type.isHandle()) refuse(call, "a fragment", "the data of a buffer, such as X.data");
  return {var, integerAt(call, index, "a fragment's index")};
}

MmaShape shapeOf(const Call& call) {
  constexpr int kLargest = 256;
  return {literalAt(call, 1, "m", 1, kLargest), literalAt(call, 2, "n", 1, kLargest),
          literalAt(call, 3, "k", 1, kLargest)};
}

ExprList fragmentArgs(Builder& build, FragmentRef fragment, MmaShape shape) {
  return {fragment.data, build.integer(shape.m), build.integer(shape.n), build.integer(shape.k), fragment.index};
}

OffsetPointer offsetPointerAt(const Call& call, size_t i, std::string_view what) {
  return {pointerAt(call, i, what), integerAt(call, i + 1, "an offset")};
}

struct PtxType {
  std::string_view name;
  DType type;
};
/// Other types go by their usual names.
constexpr PtxType kPtxTypes[] = {{"fp16", kFloat16}, {"bf16", kBFloat16},   {"fp32", kFloat32},
                                 {"fp64", kFloat64}, {"b1", DType::Int(1)}, {"tf32", kFloat32}};

DType ptxTypeAt(const Call& call, size_t i) {
  const std::string_view name = stringAt(call, i, "an operand type");
  for (const PtxType& known : kPtxTypes) {
    if (known.name == name) return known.type;
  }
  const auto type = parseDType(name);
  if (!type || type->isVoid()) fail(call.loc, "T.ptx_mma has no operand type \"", name, "\" that tirflat knows");
  return *type;
}

Expr ptxName(Builder& build, DType type) {
  for (const PtxType& known : kPtxTypes) {
    if (known.type == type) return build.string(known.name);
  }
  return build.string(build.text(type));
}

}  // namespace

AccessPointer AccessPointer::of(const Call& call) {
  if (call.args[0]->type.isVoid() || call.args[0]->as<StringImm>()) {
    refuse(call, "the first argument", "T.type_annotation(dtype)");
  }
  return {call.args[0]->type, pointerAt(call, 1, "the base"), integerAt(call, 2, "the offset"),
          integerAt(call, 3, "the extent"), integerAt(call, 4, "the mask")};
}

const Call* AccessPointer::make(Builder& build, DType type) const {
  const Expr annotation = build.call(Intrinsic::TypeAnnotation, {}, element);
  return build.call(Intrinsic::AccessPointer, {annotation, base, offset, extent, mask}, type);
}

void appendTo(std::string& out, MmaShape shape) { append(out, shape.m, 'x', shape.n, 'x', shape.k); }

FillFragment FillFragment::of(const Call& call) { return {fragmentAt(call, 0, 4), shapeOf(call), call.args[5]}; }

const Call* FillFragment::make(Builder& build) const {
  ExprList args = fragmentArgs(build, fragment, shape);
  args.push_back(value);
  return build.call(Intrinsic::FillFragment, args);
}

MatrixTransfer MatrixTransfer::of(const Call& call) {
  const std::string_view layout = stringAt(call, 7, "the layout");
  if (layout != "row_major" && layout != "col_major") refuse(call, "the layout", R"("row_major" or "col_major")");
  return {fragmentAt(call, 0, 4), shapeOf(call), pointerAt(call, 5, "the address"), integerAt(call, 6, "the stride"),
          layout == "col_major"};
}

const Call* MatrixTransfer::make(Builder& build, Intrinsic op) const {
  ExprList args = fragmentArgs(build, fragment, shape);
  args.append(ExprList{pointer, stride, build.string(columnMajor ? "col_major" : "row_major")});
  return build.call(op, args);
}

MmaSync MmaSync::of(const Call& call) {
  return {fragmentAt(call, 0, 1), fragmentAt(call, 2, 3), fragmentAt(call, 4, 5), fragmentAt(call, 6, 7)};
}

const Call* MmaSync::make(Builder& build, Intrinsic op) const {
  return build.call(op, {d.data, d.index, a.data, a.index, b.data, b.index, c.data, c.index});
}

AllReduce AllReduce::of(const Call& call) {
  const size_t count = literalAt(call, 0, "the number of values", 1, static_cast<int>(call.args.size() - 2) / 2);
  const AllReduce result{call.args.subspan(1, count), call.args[count + 1], call.args.subspan(count + 2, count),
                         call.args.subspan(2 * count + 2)};
  if (result.condition->type != kBool) refuse(call, "the condition", "a bool");
  for (const Expr place : result.results) {
    if (!place->as<Load>() && !place->type.isHandle()) refuse(call, "each result", "an element such as X[0]");
  }
  return result;
}

Stmt AllReduce::make(Builder& build, const Reducer& reducer) const {
  ExprList args{build.integer(static_cast<int64_t>(values.size()), kUInt32)};
  args.append(values);
  args.push_back(condition);
  args.append(results);
  args.append(threads);
  const Datum* node = build.datum(Datum{.kind = DatumKind::Reducer, .reducer = build.arena().make(reducer)});
  const Expr null = build.call(Intrinsic::Reinterpret, {build.integer(0, kUInt64)}, kHandle);
  return build.attr(node, kAttribute, null, {build.evaluate(build.call(Intrinsic::ThreadAllReduce, args))});
}

AsyncCopy AsyncCopy::of(const Call& call) {
  const int64_t bytes = literalValue(call.args[4]).value_or(0);
  if (bytes != 4 && bytes != 8 && bytes != 16) refuse(call, "the size", "4, 8 or 16 bytes");
  return {call.type, offsetPointerAt(call, 0, "the target"), offsetPointerAt(call, 2, "the source"),
          static_cast<int>(bytes), call.args.size() > 5 ? call.args[5] : nullptr};
}

const Call* AsyncCopy::make(Builder& build) const {
  ExprList args{target.base, target.offset, source.base, source.offset, build.integer(bytes)};
  if (predicate) args.push_back(predicate);
  return build.call(Intrinsic::PtxCpAsync, args, element);
}

LoadMatrices LoadMatrices::of(const Call& call) {
  const int64_t count = literalValue(call.args[1]).value_or(0);
  if (count != 1 && count != 2 && count != 4) refuse(call, "the number of matrices", "1, 2 or 4");
  if (stringAt(call, 2, "the item type") != ".b16") refuse(call, "the item type", "\".b16\"");
  return {call.type, literalAt(call, 0, "the transpose flag", 0, 1) == 1, static_cast<int>(count),
          offsetPointerAt(call, 3, "the target"), offsetPointerAt(call, 5, "the source")};
}

const Call* LoadMatrices::make(Builder& build) const {
  return build.call(Intrinsic::PtxLdmatrix,
                    {build.boolean(transposed), build.integer(count), build.string(".b16"), target.base, target.offset,
                     source.base, source.offset},
                    element);
}

PtxMma PtxMma::of(const Call& call) {
  if (stringAt(call, 1, "a layout") != "row" || stringAt(call, 2, "a layout") != "col") {
    refuse(call, "the layouts", R"("row" and "col")");
  }
  if (call.args.size() > 13) fail(call.loc, "T.ptx_mma with a bit operator is not supported; use T.tvm_bmma_sync");
  return {ptxShapeAt(call, 0),
          ptxTypeAt(call, 3),
          ptxTypeAt(call, 4),
          ptxTypeAt(call, 5),
          offsetPointerAt(call, 6, "A"),
          offsetPointerAt(call, 8, "B"),
          offsetPointerAt(call, 10, "C"),
          literalAt(call, 12, "the saturate flag", 0, 1) == 1};
}

const Call* PtxMma::make(Builder& build) const {
  return build.call(Intrinsic::PtxMma,
                    {build.string(build.text('m', shape.m, 'n', shape.n, 'k', shape.k)), build.string("row"),
                     build.string("col"), ptxName(build, aType), ptxName(build, bType), ptxName(build, cType), a.base,
                     a.offset, b.base, b.offset, c.base, c.offset, build.boolean(saturate)},
                    cType);
}

std::optional<PointerStep> asPointerStep(Expr pointer) {
  const auto* call = pointer->as<Call>();
  if (!call || infoOf(call->op).family != Family::Address) return std::nullopt;
  if (call->op == Intrinsic::AddByteOffset) return PointerStep{call->args[0], call->args[1], kUInt8};
  if (call->op == Intrinsic::AccessPointer) return PointerStep{call->args[1], call->args[2], call->args[0]->type};
  if (call->op == Intrinsic::TensorMap) return PointerStep{call->args[0], nullptr, kUInt8};
  const auto* place = call->args[0]->as<Load>();
  if (!place) return std::nullopt;
  return PointerStep{place->buffer->data, place->buffer->isFlat() ? place->indices[0] : nullptr, place->buffer->dtype};
}

DType pointeeOf(Expr pointer) {
  if (const auto* var = pointer->as<Var>()) return var->pointee;
  const std::optional<PointerStep> step = asPointerStep(pointer);
  return step && !asCall(pointer, Intrinsic::AddByteOffset) ? step->element : kVoid;
}

const Var* baseOf(Expr pointer) {
  if (const auto* var = pointer->as<Var>()) return var->type.isHandle() ? var : nullptr;
  if (const auto* same = asCall(pointer, Intrinsic::Reinterpret)) return baseOf(same->args[0]);
  const std::optional<PointerStep> step = asPointerStep(pointer);
  return step ? baseOf(step->base) : nullptr;
}

}  // namespace tirflat
