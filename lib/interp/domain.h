#pragma once

// Words that are not numbers. They move through registers and memory as numbers do, and only operations tell them
// apart.

#include <optional>
#include <span>

#include "interp/number.h"
#include "tirflat/ir/intrinsic.h"

namespace tirflat::interp {

/// An unset value. Its low bits number the read that found it. One 64-bit value in 2^40 looks like this, and traps.
inline constexpr int kUnsetReadBits = 24;
inline constexpr Word kNeverSet = static_cast<Word>(0x9fffffd5a7000000);
/// What an iteration that a sample left out might have written.
inline constexpr Word kSkipped = kNeverSet + static_cast<Word>(lowBits(kUnsetReadBits));
constexpr bool isUnset(Word word) { return word >> kUnsetReadBits == kNeverSet >> kUnsetReadBits; }

/// A value of a `Domain`. In a run with a domain, a 64-bit number in this range cannot be run.
inline constexpr uint64_t kAbstractValues = (uint64_t{1} << 61) - (uint64_t{1} << 44);
constexpr Word abstractWord(uint64_t payload) { return static_cast<Word>(payload + 0x8000000100000000); }
constexpr uint64_t payloadOf(Word word) { return static_cast<uint64_t>(word) - abstractWord(0); }
constexpr bool isAbstract(Word word) { return payloadOf(word) < kAbstractValues; }

/// What an operation computes from its operands, which have the type `from`.
struct Meaning {
  enum class Kind : uint8_t {
    /// A step towards an address, or anything else that only numbers can take.
    None,
    Binary,
    Cast,
    /// Its operands are a condition and two values.
    Select,
    /// A function of real numbers.
    Math,
    /// Gives the bits of a float.
    Bits,
    /// Any other function, of integers. `call` and `detail` tell it from the rest.
    Function,
  };
  Kind kind = Kind::None;
  DType from;
  DType to;
  BinaryOp op = BinaryOp::Add;
  Intrinsic call = Intrinsic::Opaque;
  int detail = 0;

  static Meaning binary(BinaryOp op, DType type) { return {Kind::Binary, type, isComparison(op) ? kBool : type, op}; }
  static Meaning cast(DType from, DType to) { return {Kind::Cast, from, to}; }
  static Meaning function(Intrinsic call, DType from, DType to, int detail = 0) {
    return {Kind::Function, from.element(), to.element(), {}, call, detail};
  }
};

/// Another kind of value to run a program on, as in abstract interpretation.
class Domain {
 public:
  virtual ~Domain() = default;
  /// What a float literal stands for.
  virtual Word literal(Word number, DType) { return number; }
  /// Nothing where the operands are numbers and the usual result will do. No operand is unset.
  virtual std::optional<Word> apply(const Meaning& meaning, std::span<const Word> operands) = 0;
};

}  // namespace tirflat::interp
