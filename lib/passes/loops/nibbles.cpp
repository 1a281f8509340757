#include "passes/loops/nibbles.h"

#include <cmath>

namespace tirflat {
namespace {

constexpr int64_t kNibbles = 0x000f000f;

/// `word >> shift & 15`
struct Nibble {
  Expr word;
  int64_t shift;
};

std::optional<Nibble> asNibble(Analyzer& analyzer, Expr e) {
  const Binary* masked = asBinary(e, BinaryOp::BitAnd);
  const Binary* shifted =
      masked && isLiteral(masked->right, 15) ? asBinary(masked->left, BinaryOp::ShiftRight) : nullptr;
  const std::optional<int64_t> shift = shifted ? literalValue(analyzer.simplify(shifted->right)) : std::nullopt;
  const bool isInWord = shift && *shift >= 0 && *shift + 4 <= e->type.bits && e->type.bits <= 32;
  return isInWord && e->effect != Effect::ChangesState ? std::optional(Nibble{shifted->left, *shift}) : std::nullopt;
}

int64_t magicOf(DType type) { return type.element() == kFloat16 ? 0x64006400 : 0x43004300; }
double biasOf(DType type) { return type.element() == kFloat16 ? 1024 : 128; }

std::optional<double> pairedConstant(Expr e) {
  const auto* value = e->as<Broadcast>() ? e->cast<Broadcast>().value->as<FloatImm>() : nullptr;
  return value ? std::optional(value->value) : std::nullopt;
}

}  // namespace

Expr convertNibbles(Builder& build, Analyzer& analyzer, DType type, Expr low, Expr high) {
  const std::optional<Nibble> first = type == kFloat16 || type == kBFloat16 ? asNibble(analyzer, low) : std::nullopt;
  const std::optional<Nibble> second = first ? asNibble(analyzer, high) : std::nullopt;
  if (!second || second->shift != first->shift + 4 || !equal(first->word, second->word)) return nullptr;
  const Expr shifted = build.fold(BinaryOp::ShiftRight, build.convert(first->word, kUInt32), first->shift);
  // The product has a copy of the byte whose upper nibble starts at bit 16.
  const Expr spread =
      build.fold(BinaryOp::BitAnd, build.mul(build.fold(BinaryOp::BitAnd, shifted, 0xff), 0x1001), kNibbles);
  const Expr biased =
      build.call(Intrinsic::Reinterpret, {build.fold(BinaryOp::BitOr, spread, magicOf(type))}, type.withLanes(2));
  return build.binary(BinaryOp::Sub, biased, build.broadcast(build.real(biasOf(type), type), 2));
}

Expr shiftNibbles(Builder& build, Expr pair, Expr zeroPoint) {
  const Binary* unbiased = asBinary(pair, BinaryOp::Sub);
  const Call* bits = unbiased ? asCall(unbiased->left, Intrinsic::Reinterpret) : nullptr;
  const Binary* marked = bits ? asBinary(bits->args[0], BinaryOp::BitOr) : nullptr;
  const Binary* masked = marked ? asBinary(marked->left, BinaryOp::BitAnd) : nullptr;
  const double shift = pairedConstant(zeroPoint).value_or(-1);
  if (!masked || !isLiteral(masked->right, kNibbles) || !isLiteral(marked->right, magicOf(pair->type)) ||
      pairedConstant(unbiased->right) != biasOf(pair->type) || shift < 0 || shift > 16 || shift != std::floor(shift)) {
    return nullptr;
  }
  return build.binary(BinaryOp::Sub, bits,
                      build.broadcast(build.real(biasOf(pair->type) + shift, pair->type.element()), 2));
}

}  // namespace tirflat
