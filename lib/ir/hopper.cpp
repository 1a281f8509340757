#include "tirflat/ir/hopper.h"

#include <algorithm>

#include "ir/arguments.h"
#include "tirflat/ir/keys.h"
#include "tirflat/ir/target.h"
#include "tirflat/ir/walk.h"
#include "tirflat/support/rows.h"

namespace tirflat {
namespace {

constexpr int kLargestBox = 256;
constexpr int kRegistersOfA = 4;

constexpr Row<DType> kWgmmaTypes[] = {{"f16", kFloat16},
                                      {"bf16", kBFloat16},
                                      {"f32", kFloat32},
                                      {"e4m3", {TypeCode::Float8E4M3FN, 8}},
                                      {"e5m2", {TypeCode::Float8E5M2, 8}},
                                      {"s8", kInt8},
                                      {"u8", kUInt8},
                                      {"s32", kInt32}};

Exprs integersAt(const Call& call, size_t first, size_t count, std::string_view what) {
  for (size_t i = first; i < first + count; ++i) integerAt(call, i, what);
  return call.args.subspan(first, count);
}

const Load* registersAt(const Call& call, size_t first, int count) {
  const auto* start = call.args[first]->as<Load>();
  const auto isNext = [&](int i) {
    const auto* next = call.args[first + i]->as<Load>();
    return next && next->buffer == start->buffer && next->indices.size() == 1 && literalValue(next->indices[0]) >= 0 &&
           *literalValue(next->indices[0]) - i == literalValue(start->indices[0]);
  };
  for (int i = 0; i < count; ++i) {
    if (!isNext(i) || start->type.totalBits() != 32 || start->buffer->scope().kind != MemoryKind::Local ||
        !start->buffer->strides.empty() || start->buffer->layout) {
      refuse(call, "the registers", "consecutive elements of 32 bits of a 1-d local buffer, at literal indices");
    }
  }
  return start;
}

void appendRegisters(Builder& build, const Load& first, int count, ExprList& args) {
  for (int i = 0; i < count; ++i) args.push_back(build.load(first.buffer, {build.add(first.indices[0], i)}));
}

}  // namespace

bool runsFreely(Body body) {
  return findStmt(body, [](Stmt s) { return asCall(s) && infoOf(asCall(s)->op).family == Family::Hopper; });
}

int clusterSizeOf(Body body) {
  constexpr int kLargest = 8;
  const Stmt attr = findStmt(body, [](Stmt s) { return isAttr(s, keys::kCluster); });
  const int64_t size = attr ? literalValue(attr->cast<Attr>().value).value_or(0) : 1;
  if (size < 1 || size > kLargest) fail(attr->loc, keys::kCluster, " must be a literal from 1 to ", kLargest);
  return static_cast<int>(size);
}

TensorMap TensorMap::of(const Call& call) {
  const size_t rank = call.args.size() / 3 - 1;
  const std::optional<DType> element = parseDType(stringAt(call, 3 * rank, "the type"));
  if (call.args.size() % 3 != 0 || !element || !element->isScalar() || element->isHandle() || element->bits < 8 ||
      element->bits > 64 || !std::has_single_bit(element->bits)) {
    refuse(call, "the elements", "scalars of 8, 16, 32 or 64 bits");
  }
  TensorMap map{pointerAt(call, 0, "the array"),
                *element,
                integersAt(call, 1, rank, "an extent"),
                integersAt(call, rank + 1, rank - 1, "a stride"),
                {},
                literalAt(call, 3 * rank + 1, "the swizzle", 0, 3),
                literalAt(call, 3 * rank + 2, "the L2 promotion", 0, 3)};
  for (size_t i = 2 * rank; i < 3 * rank; ++i)
    map.box.push_back(literalAt(call, i, "a side of the box", 1, kLargestBox));
  const int rowBytes = map.box[0] * element->bits / 8;
  if (map.swizzle == 0 ? rowBytes % 16 != 0 : rowBytes != swizzledRowBytes(map.swizzle)) {
    refuse(call, "a row of the box", "as wide as its swizzle, or with none a multiple of 16 bytes");
  }
  return map;
}

const Call* TensorMap::make(Builder& build) const {
  ExprList args{data};
  args.append(extents);
  args.append(strides);
  for (const int side : box) args.push_back(build.integer(side));
  args.append(ExprList{build.string(build.text(element)), build.integer(swizzle), build.integer(promotion)});
  return build.call(Intrinsic::TensorMap, args);
}

BoxCopy BoxCopy::of(const Call& call) {
  const size_t count = call.args.size();
  if (call.op == Intrinsic::TmaStore) {
    return {pointerAt(call, count - 1, "the tile"), pointerAt(call, 0, "the tensor map"),
            integersAt(call, 1, count - 2, "a coordinate")};
  }
  const size_t barrier = count - (call.op == Intrinsic::TmaMulticast ? 2 : 1);
  return {pointerAt(call, 0, "the tile"), pointerAt(call, 1, "the tensor map"),
          integersAt(call, 2, barrier - 2, "a coordinate"), pointerAt(call, barrier, "the mbarrier"),
          barrier + 1 < count ? integerAt(call, count - 1, "the mask of blocks") : nullptr};
}

const Call* BoxCopy::make(Builder& build) const {
  ExprList args = barrier ? ExprList{tile, map} : ExprList{map};
  args.append(corner);
  args.push_back(barrier ? barrier : tile);
  if (blocks) args.push_back(blocks);
  return build.call(blocks ? Intrinsic::TmaMulticast : barrier ? Intrinsic::TmaLoad : Intrinsic::TmaStore, args);
}

std::array<std::string, 4> Wgmma::modifiers() const {
  const auto nameOf = [](DType type) {
    return concat(std::ranges::find(kWgmmaTypes, type, &Row<DType>::meaning)->name);
  };
  return {concat('m', shape.m, 'n', shape.n, 'k', shape.k), nameOf(sumType), nameOf(aType), nameOf(bType)};
}

SmallVector<int> Wgmma::immediates() const {
  SmallVector<int> values;
  if (aType.isFloat()) values = {1, 1};  // the signs of the factors
  if (aType.bits == 16 && !hasRegistersAsA()) values.push_back(transposesA ? 1 : 0);
  if (aType.bits == 16) values.push_back(transposesB ? 1 : 0);
  return values;
}

Wgmma Wgmma::of(const Call& call) {
  const size_t end = call.args.size() - 4;
  const auto typeAt = [&](size_t i) { return lookUp(kWgmmaTypes, stringAt(call, i, "a type")).value_or(kVoid); };
  Wgmma product{ptxShapeAt(call, end), typeAt(end + 1), typeAt(end + 2), typeAt(end + 3)};
  const auto [m, n, k] = product.shape;
  const MmaInstruction* row = findMma(Family::Hopper, product.aType, product.sumType);
  const bool agree = product.aType == product.bType || (product.aType.bits == 8 && product.bType.bits == 8 &&
                                                        product.aType.isFloat() == product.bType.isFloat());
  if (!row || !agree || m != row->shapes[0].m || k != row->shapes[0].k || n > kLargestBox ||
      n % (product.aType.isInteger() && n > 24 ? 16 : 8) != 0) {
    refuse(call, "the shape and the types", "m64, an n up to 256 and 32 bytes of k, summed in f32 or s32");
  }
  size_t next = product.sumRegisters();
  const auto require = [&](size_t count) {
    if (next + count > end) refuse(call, "the operands", "the accumulators, A, B, whether to add, and the immediates");
  };
  require(3);
  product.sums = registersAt(call, 0, product.sumRegisters());
  product.a = call.args[next];
  const int ofA = product.hasRegistersAsA() ? kRegistersOfA : 1;
  require(ofA + 2 + product.immediates().size());
  if (product.hasRegistersAsA()) registersAt(call, next, ofA);
  next += ofA;
  product.b = call.args[next++];
  if (product.b->type != kUInt64 || (ofA == 1 && product.a->type != kUInt64)) refuse(call, "a descriptor", "a uint64");
  product.accumulates = call.args[next]->type == kBool ? call.args[next] : integerAt(call, next, "the flag to add");
  product.transposesB = product.aType.bits == 16 && isLiteral(call.args[end - 1], 1);
  product.transposesA = product.aType.bits == 16 && ofA == 1 && isLiteral(call.args[end - 2], 1);
  if (!std::ranges::equal(call.args.subspan(next + 1, end - next - 1), product.immediates(),
                          [](Expr given, int value) { return isLiteral(given, value); })) {
    refuse(call, "the immediates", "1 for each sign, and 0 or 1 for each transposition");
  }
  return product;
}

const Call* Wgmma::make(Builder& build) const {
  ExprList args;
  appendRegisters(build, *sums, sumRegisters(), args);
  hasRegistersAsA() ? appendRegisters(build, a->cast<Load>(), kRegistersOfA, args) : args.push_back(a);
  args.append(ExprList{b, accumulates});
  for (const int value : immediates()) args.push_back(build.integer(value));
  for (const std::string& modifier : modifiers()) args.push_back(build.string(build.text(modifier)));
  return build.call(Intrinsic::Wgmma, args);
}

uint64_t MatrixDescriptor::bits() const {
  return static_cast<uint64_t>(leadingOffset) << 16 | static_cast<uint64_t>(strideOffset) << 32 |
         static_cast<uint64_t>((4 - swizzle) % 4) << 62;
}

MatrixDescriptor MatrixDescriptor::of(const Call& call) {
  constexpr int kLargest = (1 << 14) - 1;
  return {pointerAt(call, 0, "the descriptor"), pointerAt(call, 1, "the tile"),
          literalAt(call, 2, "an offset", 0, kLargest), literalAt(call, 3, "an offset", 0, kLargest),
          literalAt(call, 4, "the swizzle", 0, 3)};
}

const Call* MatrixDescriptor::make(Builder& build) const {
  return build.call(Intrinsic::WgmmaDescriptor,
                    {target, tile, build.integer(leadingOffset), build.integer(strideOffset), build.integer(swizzle)});
}

Expr mbarrierOf(const Call& call) {
  integersAt(call, 1, call.args.size() - 1, "the second argument");
  return pointerAt(call, 0, "the mbarrier");
}

int groupsLeftBy(const Call& wait) { return literalAt(wait, 0, "the number of groups", 0, 7); }

const Load& pinnedBy(const Call& call) {
  const auto* place = call.args[0]->as<Load>();
  if (!place || !place->type.isScalar() || place->type.bits != 32 || place->buffer->scope().kind != MemoryKind::Local) {
    refuse(call, "the argument", "an element of 32 bits of a local buffer");
  }
  return *place;
}

}  // namespace tirflat
