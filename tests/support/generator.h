#pragma once

#include <string>

#include "dice.h"
#include "tirflat/support/text.h"

namespace tirflat {

/// A program under construction, and the dice that shape it.
class Writer : public Dice {
 public:
  using Dice::Dice;

  template <class... Parts>
  void line(int depth, const Parts&... parts) {
    append(text, std::string(4 * depth, ' '), parts..., '\n');
  }

  std::string text;
};

/// What the variable `t` of a generated program runs over.
enum class Lanes { Threads, VirtualThreads, VectorLanes, Iterations };

/// `main(A, B, m)`, which moves integers around in loops over `t`, `i` and `j`, through views, pointer lets and
/// selected pointers. It stays within its buffers, and no two values of `t` store to one element in one statement.
std::string generateProgram(int seed, Lanes lanes);
/// The elements of A and of B.
inline constexpr int kGeneratedSize = 704;

}  // namespace tirflat
