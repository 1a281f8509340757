#pragma once

// What the three families of programs are written with.

#include "dice.h"
#include "generator.h"
#include "tirflat/support/function_ref.h"
#include "tirflat/support/text.h"

namespace tirflat {

/// Parts in braces are evaluated in order, unlike those of a call, so a seed gives one program under every compiler.
struct Text : std::string {
  template <class... Parts>
  Text(const Parts&... parts) : std::string(concat(parts...)) {}
};
using Texts = std::vector<std::string>;

std::string joined(const Texts& items, std::string_view separator = ", ");

/// A function under construction, and the dice that shape it.
class Writer : public Dice {
 protected:
  explicit Writer(int seed) : Dice(seed), name_(concat("f", seed)) {}

  std::string fresh(std::string_view stem) { return concat(stem, names_++); }
  void line(const Text& text) { append(body_, std::string(4 * depth_, ' '), text, '\n'); }
  /// Writes `header`, and then `inside` one level deeper.
  void nested(const Text& header, FunctionRef<void()> inside);
  /// A loop with any stages and any order for the steps that `inside` writes.
  void pipelinedLoop(const std::string& var, const std::string& extent, FunctionRef<void()> inside);
  /// Adds a line to those that open the function.
  void declare(const Text& text) { append(declarations_, "        ", text, '\n'); }
  std::string function(const Text& parameters, std::string_view keywords = "") const;

  const std::string name_;
  Generated result_;
  size_t depth_ = 2;

 private:
  std::string declarations_, body_;
  int names_ = 0;
};

/// Kernels and loop nests of any statements, over memory that views and pointers share.
Generated generateStatements(int seed);
/// Operators as a scheduler leaves them: tiled, cached, bound to threads, and computed inside one another.
Generated generateSchedule(int seed);
/// Buffers with regions, strides, padding, layouts and bound views.
Generated generateLayouts(int seed);

}  // namespace tirflat
