#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tirflat/interp/interpreter.h"
#include "tirflat/script/script.h"

namespace tirflat {

/// The flags that `tirflat run` and `tirflat diff` share.
struct InterpretOptions {
  /// `--function`. Empty for the only entry point, or for `diff`, all of them.
  std::string function;
  /// Each `--arg NAME=VALUE`, as written.
  std::vector<std::string> arguments;
  /// `--input-dialect`
  std::optional<Dialect> dialect;
  /// `--check-races`, `--allow-unset`, `--max-steps`, `--max-memory` and the memories of `--config`.
  RunOptions run;
};

struct RunCommand : InterpretOptions {
  std::string input;
  /// Each `--save NAME=FILE.npy`, as written.
  std::vector<std::string> saves;
};

}  // namespace tirflat
