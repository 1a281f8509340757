#pragma once

// What the reader and the printer must agree on.

#include <array>

#include "script/read/token_kind.h"
#include "tirflat/ir/builder.h"
#include "tirflat/support/function_ref.h"

namespace tirflat::script {

/// Python's, from the loosest.
// clang-format off
enum class Precedence : uint8_t {
  Lowest, Or, And, Not, Comparison, BitOr, BitXor, BitAnd, Shift, Sum, Product, Unary, Power, Atom,
};
// clang-format on
constexpr Precedence tighter(Precedence p) { return static_cast<Precedence>(static_cast<int>(p) + 1); }

struct OperatorSpelling {
  /// After `T.`.
  std::string_view function;
  Tok token = Tok::End;
  Precedence precedence = Precedence::Lowest;
  /// Empty where the function is what is printed.
  std::string_view infix;
};

/// In the order of `BinaryOp`.
inline constexpr OperatorSpelling kOperators[] = {
    {"Add", Tok::Plus, Precedence::Sum, " + "},
    {"Sub", Tok::Minus, Precedence::Sum, " - "},
    {"Mul", Tok::Star, Precedence::Product, " * "},
    {"Div", Tok::Slash, Precedence::Product, " / "},
    {"truncmod"},
    {"FloorDiv", Tok::SlashSlash, Precedence::Product, " // "},
    {"FloorMod", Tok::Percent, Precedence::Product, " % "},
    {"min"},
    {"max"},
    {"EQ", Tok::Equal, Precedence::Comparison, " == "},
    {"NE", Tok::NotEqual, Precedence::Comparison, " != "},
    {"LT", Tok::Less, Precedence::Comparison, " < "},
    {"LE", Tok::LessEqual, Precedence::Comparison, " <= "},
    {"GT", Tok::Greater, Precedence::Comparison, " > "},
    {"GE", Tok::GreaterEqual, Precedence::Comparison, " >= "},
    {"And", Tok::And, Precedence::And, " and "},
    {"Or", Tok::Or, Precedence::Or, " or "},
    {"shift_left", Tok::ShiftLeft, Precedence::Shift},
    {"shift_right", Tok::ShiftRight, Precedence::Shift},
    {"bitwise_and", Tok::Ampersand, Precedence::BitAnd},
    {"bitwise_or", Tok::Pipe, Precedence::BitOr},
    {"bitwise_xor", Tok::Caret, Precedence::BitXor},
};
static_assert(std::size(kOperators) == static_cast<size_t>(BinaryOp::BitXor) + 1);

/// The same table by token. One that is no binary operator has the precedence `Lowest`.
inline constexpr auto kInfixTokens = [] {
  std::array<std::pair<Precedence, BinaryOp>, static_cast<size_t>(Tok::OtherKeyword) + 1> table{};
  for (const OperatorSpelling& row : kOperators) {
    table[static_cast<size_t>(row.token)] = {row.precedence, static_cast<BinaryOp>(&row - kOperators)};
  }
  // These two make no `Binary`.
  table[static_cast<size_t>(Tok::At)].first = Precedence::Product;
  table[static_cast<size_t>(Tok::StarStar)].first = Precedence::Power;
  return table;
}();
constexpr Precedence precedenceOf(Tok op) { return kInfixTokens[static_cast<size_t>(op)].first; }
constexpr BinaryOp operatorFor(Tok op) { return kInfixTokens[static_cast<size_t>(op)].second; }

inline constexpr std::string_view kRootBlock = "root";

/// Whether a function with this body, and no buffer that only a block can own, is given a root block when it is read.
bool needsRootBlock(Body body);

/// `end - begin` in its shortest form.
Expr extentOf(Builder& build, Range range);
/// The inverse of `extentOf`.
Range rangeOf(Builder& build, Expr begin, Expr extent);

/// How many elements lie from a buffer's first to its last, for the spellings that state a size. A layout is not
/// counted.
Expr spanOf(Builder& build, const Buffer& buffer);

/// Calls `visit` for the first use of each of `candidates` that a parameter or the computation uses.
void forEachUsed(const Function& function, Vars candidates, FunctionRef<void(const Var*, SourceLoc use)> visit,
                 bool withAllocationConditions = true);

}  // namespace tirflat::script
