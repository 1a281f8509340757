#pragma once

#include <string>
#include <vector>

#include "tirflat/ir/builder.h"
#include "tirflat/ir/target.h"
#include "tirflat/support/function_ref.h"

namespace tirflat {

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

struct Figures;
struct ModuleOutline;
struct Pass;

/// All that a pass sees. It changes `function` through `build`.
struct PassContext {
  Function& function;
  Builder& build;
  Diagnostics& diagnostics;
  Target target;
  std::span<const TaggedMemory> memories;
  const Pass& pass;
  std::span<const OptionValue> options;
  /// The functions that this one may call. Null for none.
  const ModuleOutline* module = nullptr;
  /// Null unless a report is being made.
  Figures* figures = nullptr;
  /// Of a pass that `opens` a trial: the function before that, for `run` to go back to.
  const Function* before = nullptr;

  // The value of one of the pass's own options, or its default.
  std::string_view choice(std::string_view name) const;
  bool flag(std::string_view name) const;
  int64_t integer(std::string_view name) const;
};

/// A stage of lowering that a pass can rely on, or promise. Missing forms are established in this order.
enum Form : unsigned {
  kDistributed = 1 << 0,
  kNoBlocks = 1 << 1,
  kTaggedMemorySized = 1 << 2,
  kAllocated = 1 << 3,
  kFlatOutsideTiles = 1 << 4,
  kFlat = 1 << 5,
  kAddressed = 1 << 6,
  kLaunchedOnce = 1 << 7,
  kNoVirtualThreads = 1 << 8,
  kNoPipelines = 1 << 9,
  kNoAllReduces = 1 << 10,
  kNoVectorizedLoops = 1 << 11,
};
/// Several, joined by `|`.
using Forms = unsigned;

/// Whether the function is in that form.
bool isIn(Form form, const Function& function);
/// What is true of a function in that form.
std::string_view describe(Form form);
SmallVector<Form> each(Forms forms);

/// Where it `applies`, a pass is given the forms that it `needs`, runs its `steps`, and then its own `run`.
/// It takes the options of its steps too, and hands them on.
struct Pass {
  std::string_view name;
  std::string_view summary;
  void (*run)(PassContext&) = nullptr;
  std::span<const PassOption> options = {};
  /// The names of passes, separated by commas.
  std::string_view steps = {};
  /// Null for always.
  bool (*applies)(const Function&) = nullptr;
  Forms needs = 0;
  /// They hold afterwards, unless an option leaves a step out.
  Forms establishes = 0;
  /// The flag that leaves it out, where it is a step of another pass.
  std::string_view skippedBy = {};
  /// Comes before the steps, if they are a trial. Where it gives false, the pass ends and has changed nothing.
  bool (*opens)(PassContext&) = nullptr;
};

/// Every pass, in the order that `--list-passes` shows.
std::span<const Pass> allPasses();
/// Null if there is none of that name.
const Pass* findPass(std::string_view name);
/// The options of a pass and of its steps, each name once.
std::vector<const PassOption*> optionsOf(const Pass& pass);
/// Whether these options leave out a step of `pass`, at any depth.
bool skipsSteps(const Pass& pass, std::span<const OptionValue> options);
/// Whether `other` is `pass`, one of its steps, or what may have to establish a form for them.
bool mayRun(const Pass& pass, std::span<const OptionValue> options, const Pass& other);

/// Is handed each pass in its turn, with the work of running it. The calls for its steps come from within that work.
using PassWatcher = FunctionRef<void(const Pass&, FunctionRef<void()> work)>;
/// Runs the pass of `context` under its contract.
void runPass(const PassContext& context, PassWatcher watcher);
/// Runs `pass` from inside another one, on `function`, which may be a copy that is then thrown away.
void runNested(const Pass& pass, Function& function, Diagnostics& diagnostics, const PassContext& outer);

}  // namespace tirflat
