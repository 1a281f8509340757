#pragma once

#include "programs.h"
#include "testing.h"

namespace tirflat {

/// A function with these parameters. The lines of `body` may have any common indent.
inline std::string functionText(std::string_view params, std::string_view body) {
  return concat("@T.prim_func\ndef f(", params, "):", body, "\n");
}

/// The elements that a program wrote, with "; " between buffers, or the message that stopped it.
inline std::string resultOf(std::string_view text, const RunOptions& options = {},
                            const std::vector<Argument>& arguments = {}) {
  const std::unique_ptr<LoadedModule> module = loadText(text);
  std::string result;
  try {
    for (const Output& output : interpret({module->functions.back(), module->functions}, arguments, options)) {
      for (size_t i = 0; output.written && i < output.array.size(); ++i) {
        append(result, result.empty() ? "" : i == 0 ? "; " : " ", output.array.valueText(i));
      }
    }
  } catch (const InputError& error) {
    return error.diagnostic.message;
  }
  return result;
}

/// The same for a body that fills `O`, of `size` int32.
inline std::string filled(int size, std::string_view body, const RunOptions& options = {}) {
  return resultOf(functionText(concat("O: T.Buffer((", size, ",), \"int32\")"), body), options);
}

/// `text` with the first `from` replaced.
inline std::string replaced(std::string_view text, std::string_view from, std::string_view to) {
  const size_t at = text.find(from);
  REQUIRE(at != std::string_view::npos);
  return std::string(text).replace(at, from.size(), to);
}

}  // namespace tirflat
