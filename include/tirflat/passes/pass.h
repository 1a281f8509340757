#pragma once

#include <string>
#include <vector>

#include "tirflat/ir/builder.h"

namespace tirflat {

/// A tagged memory such as "local.spad", from the configuration.
struct Memory {
  std::string scope;
  /// One step of an address.
  int64_t unitBits = 0;
  int64_t capacityBits = 0;
  /// Each allocation starts at a multiple of this.
  int64_t alignmentBits = 0;
  /// The byte address of the first unit. Without one, the memory is reached only through unit addresses.
  std::optional<int64_t> headAddress;
};

enum class OptionKind : uint8_t { Flag, Integer, Choice };

struct PassOption {
  std::string_view name;
  OptionKind kind;
  /// As it would be written in a pipeline.
  std::string_view defaultValue;
  std::string_view summary;
  /// For a `Choice`: the words, separated by `|`.
  std::string_view choices = {};
  /// For an `Integer`.
  int64_t least = 0;
  int64_t most = INT32_MAX;
};

/// An option as a pipeline gives it. The value has been checked against its `PassOption`.
struct OptionValue {
  std::string name;
  std::string value;
};

struct Pass;

/// All that a pass sees. It changes `function` through `build`.
struct PassContext {
  Function& function;
  Builder& build;
  Diagnostics& diagnostics;
  Arch arch;
  std::span<const Memory> memories;
  const Pass& pass;
  std::span<const OptionValue> options;

  // The value of one of the pass's own options, or its default.
  std::string_view choice(std::string_view name) const;
  bool flag(std::string_view name) const;
  int64_t integer(std::string_view name) const;
};

/// One member of a pass that stands for several.
struct PassStep {
  std::string_view pass;
  /// The name of a flag that leaves this step out when it is true.
  std::string_view unless = {};
};

/// A pass either has `run`, or stands for its `steps`. It then takes their options too, and hands them on.
struct Pass {
  std::string_view name;
  std::string_view summary;
  void (*run)(PassContext&) = nullptr;
  std::span<const PassOption> options = {};
  std::span<const PassStep> steps = {};
};

/// Every pass, in the order that `--list-passes` shows.
std::vector<const Pass*> allPasses();
/// Null if there is none of that name.
const Pass* findPass(std::string_view name);
/// The options of a pass and of its steps, each name once.
std::vector<const PassOption*> optionsOf(const Pass& pass);
/// The passes with a `run` that `pass` stands for under these options, in order.
std::vector<const Pass*> expand(const Pass& pass, std::span<const OptionValue> options);
/// Runs `pass` from inside another one, on `function`, which may be a copy that is then thrown away.
void runNested(const Pass& pass, Function& function, Diagnostics& diagnostics, const PassContext& outer);

}  // namespace tirflat
