#pragma once

#include <cstdint>
#include <string_view>

namespace tirflat::script {

enum class Tok : uint8_t {
  // clang-format off
  End, Newline, Name, Integer, Real, String,
  /// Beyond 64 bits, which is how old releases print the largest floats.
  HugeInteger,
  LeftParen, RightParen, LeftBracket, RightBracket, LeftBrace, RightBrace,
  Comma, Colon, Semicolon, Dot, Ellipsis, Arrow, Assign, AugmentedAssign, Tilde,
  Plus, Minus, Star, Slash, SlashSlash, Percent, At, StarStar, ShiftLeft, ShiftRight, Ampersand, Pipe, Caret,
  Equal, NotEqual, Less, LessEqual, Greater, GreaterEqual,
  And, As, Assert, Break, Class, Continue, Def, Elif, Else, False, For, From, If, Import, In, Lambda, None, Not, Or,
  Pass, Return, True, While, With,
  /// A keyword of Python that means nothing in TVMScript.
  OtherKeyword,
  // clang-format on
};

/// `Tok::Name` unless Python reserves `name`.
Tok keywordNamed(std::string_view name);

}  // namespace tirflat::script
