// Taking vectors apart and putting them together. Lanes of 32 bits or more are the fields of CUDA's vector types.
// Narrower lanes are packed into 32-bit words, low bits first, and a pair of 16-bit floats is a `half2`.

#include <cstdio>

#include "codegen/expr_printer.h"

namespace tirflat::codegen {
namespace {

constexpr int kWordBits = 32;

struct Lane {
  Expr vector;
  int index;
};
using Lanes = std::span<const Lane>;

Code field(Code vector, int index) {
  return {concat(bracketed(std::move(vector), Precedence::Primary), '.', "xyzw"[index])};
}

std::optional<uint32_t> bitsOfLiteral(Expr e) {
  if (const auto* integer = e->as<IntImm>()) return integer->value & ((1u << e->type.bits) - 1);
  const auto* real = e->as<FloatImm>();
  if (real) return formatOf(e->type).encode(real->value);
  return std::nullopt;
}

Code hexadecimal(uint32_t value) {
  char digits[16];
  std::snprintf(digits, sizeof digits, "%#xu", value);
  return {digits};
}

Code lane(ExprPrinter& p, Lane lane) {
  const DType type = lane.vector->type;
  if (type.isScalar()) return p.print(lane.vector);
  if (type.bits >= kWordBits) return field(p.print(lane.vector), lane.index);
  const int perWord = kWordBits / type.bits;
  const int within = lane.index % perWord;
  Code holder = p.print(lane.vector);
  if (type.totalBits() > kWordBits) {
    holder = field(std::move(holder), lane.index / perWord);
    if (isHalf(type)) holder = p.bitCast(std::move(holder), kUInt32, type.withLanes(2));
  }
  if (isHalf(type)) return field(std::move(holder), within);
  if (within > 0) holder = infix(std::move(holder), ">>", {concat(within * type.bits)});
  return p.wrapped(std::move(holder), type.isInteger() ? type.element() : DType::UInt(type.bits));
}

Code packWord(ExprPrinter& p, Lanes lanes, DType type) {
  const DType element = lanes[0].vector->type.element();
  if (isHalf(element)) {
    const DType pair = element.withLanes(2);
    const auto* low = lanes[0].vector->as<Cast>();
    const auto* high = lanes[1].vector->as<Cast>();
    const bool fromFloats = low && high && low->operand->type == kFloat32 && high->operand->type == kFloat32;
    const Code parts[] = {fromFloats ? p.print(low->operand) : lane(p, lanes[0]),
                          fromFloats ? p.print(high->operand) : lane(p, lanes[1])};
    const std::string_view make = !fromFloats           ? p.frame().type(pair)
                                  : element == kFloat16 ? "__floats2half2_rn"
                                                        : "__floats2bfloat162_rn";
    return p.bitCast(callTo(make, parts[0], parts[1]), pair, type);
  }
  Code packed;
  for (size_t i = 0; i < lanes.size(); ++i) {
    Code bits = infix(lane(p, lanes[i]), "&", hexadecimal((1u << element.bits) - 1));
    packed = i == 0 ? std::move(bits)
                    : infix(std::move(packed), "|", infix(std::move(bits), "<<", {concat(i * element.bits)}));
  }
  return type.totalBits() == kWordBits ? packed : castTo(p.frame().type(type), std::move(packed));
}

/// At most 32 bits of narrow lanes, held as `type`.
Code word(ExprPrinter& p, Lanes lanes, DType type) {
  const auto [source, first] = lanes[0];
  const int count = static_cast<int>(lanes.size());
  bool inOrder = first % count == 0;
  for (int i = 0; i < count; ++i) inOrder &= lanes[i].vector == source && lanes[i].index == first + i;
  if (inOrder && source->type.lanes == count) return p.bitCast(p.print(source), source->type, type);
  if (inOrder && count * source->type.bits == kWordBits) {
    return p.bitCast(field(p.print(source), first / count), kUInt32, type);
  }

  uint32_t bits = 0;
  for (int i = 0; i < count; ++i) {
    const auto literal = bitsOfLiteral(lanes[i].vector);
    if (!literal) return packWord(p, lanes, type);
    bits |= *literal << i * source->type.bits;
  }
  return p.bitCast(hexadecimal(bits), DType::UInt(type.totalBits()), type);
}

Code gather(ExprPrinter& p, Lanes lanes, DType type, SourceLoc loc) {
  if (lanes.size() == 1) return lane(p, lanes[0]);
  const std::string_view name = p.frame().type(type, loc);
  if (type.totalBits() <= kWordBits) return word(p, lanes, type);
  const size_t perField = std::max(kWordBits / type.bits, 1);
  std::vector<std::string> fields;
  for (size_t i = 0; i < lanes.size(); i += perField) {
    fields.push_back(perField == 1 ? lane(p, lanes[i]).text : word(p, lanes.subspan(i, perField), kUInt32).text);
  }
  return callTo(concat("make_", name), joined(fields));
}

}  // namespace

Code printShuffle(ExprPrinter& p, const Shuffle& shuffle) {
  SmallVector<Lane, 32> available;
  for (const Expr vector : shuffle.vectors) {
    const auto* repeated = vector->as<Broadcast>();
    for (int i = 0; i < vector->type.lanes; ++i) {
      available.push_back(repeated ? Lane{repeated->value, 0} : Lane{vector, i});
    }
  }
  SmallVector<Lane, 32> picked;
  for (const Expr index : shuffle.indices) picked.push_back(available[literalValue(index).value_or(0)]);
  return gather(p, picked, shuffle.type, shuffle.loc);
}

Code printBroadcast(ExprPrinter& p, const Broadcast& broadcast) {
  const std::vector<Lane> lanes(broadcast.type.lanes, {broadcast.value, 0});
  return gather(p, lanes, broadcast.type, broadcast.loc);
}

Code ExprPrinter::bitCast(Code value, DType from, DType to) {
  const std::string_view source = frame_.type(from);
  const std::string_view target = frame_.type(to);
  if (source == target) return value;
  if (frame_.unit.isCuda()) {
    // Narrow values may have been promoted, so their type is named.
    const bool promoted = from.totalBits() < kWordBits && !isHalf(from);
    return callTo(concat(prelude_.helper("bit_cast"), '<', target, promoted ? concat(", ", source) : "", '>'), value);
  }
  return {concat("((union { ", source, " from; ", target, " to; }){", value, "}).to")};
}

}  // namespace tirflat::codegen
