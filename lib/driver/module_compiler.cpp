#include "driver/module_compiler.h"

#include <algorithm>
#include <atomic>
#include <set>
#include <utility>

#include "driver/json.h"
#include "driver/offer.h"
#include "driver/pass_runner.h"
#include "driver/progress_line.h"
#include "driver/selection.h"
#include "driver/threads.h"
#include "tirflat/ir/keys.h"
#include "tirflat/ir/verifier.h"

namespace tirflat {
namespace {

/// Enough text that handing it to a thread costs nothing beside the work.
constexpr size_t kBatchBytes = size_t{16} << 10;

/// The threads wait for the back end after this many batches each, so that a large module is never all in memory.
constexpr size_t kBatchesPerRound = 64;

/// A run of functions that one thread takes, and all that comes of them.
struct Batch {
  std::span<const size_t> indices;
  Timing timing;
  Recorder* recorder = nullptr;
  Outcome outcome;
  std::string text;
  std::string trace;
  /// Kept until a back end takes them. For TIR output a function is freed as soon as it is printed.
  std::vector<Function> lowered;
};

class ModuleCompiler {
 public:
  ModuleCompiler(const Selection& selection, std::span<const size_t> selected, const Plan& plan, Timing& timing)
      : selection_(selection), module_(selection.module), selected_(selected), plan_(plan), timing_(timing) {}

  CompiledModule compile(Recorder* recorder = nullptr) {
    Activity activity;
    activity.phase = "reading";
    if (!result_.outcome.attempt(activity, {}, [&](Diagnostics&) { prepare(); })) return std::move(result_);
    std::vector<Batch> batches = makeBatches(recorder);
    const int jobs = plan_.command.jobs > 0 ? plan_.command.jobs : batches.size() > 1 ? countCores() : 1;
    const size_t round = plan_.language ? kBatchesPerRound * static_cast<size_t>(jobs) : batches.size();
    for (std::span<Batch> rest = batches; !rest.empty();) {
      const std::span<Batch> next = rest.first(std::min(round, rest.size()));
      forEachInParallel(
          next.size(), jobs, [&](size_t i) { compileBatch(next[i]); }, [&](size_t i) { collect(next[i]); });
      rest = rest.subspan(next.size());
    }
    if (plan_.language) generate([&] { finishCode(); });
    if (!result_.outcome.failed) {
      for (const Diagnostic& message : generatorMessages_.all()) result_.outcome.add(message);
    }
    return std::move(result_);
  }

 private:
  void prepare() {
    if (plan_.command.checkPasses) {
      for (const size_t index : selected_) {
        if (std::optional<Function> function = selection_.readQuietly(index)) callees_.push_back(std::move(*function));
      }
    }
    if (!plan_.language) return printModuleHeader(result_.output.emplace_back(), module_, plan_.dialectFor(module_));
    generator_.emplace(
        CodegenOptions{*plan_.language, plan_.symbolPrefix, !plan_.command.header.empty(),
                       !plan_.command.manifest.empty(), plan_.command.fastMath, plan_.command.abi == "tvm-ffi",
                       plan_.command.lineInfo},
        [this](size_t number, CallNeeds needs) { return lowerAgain(number, needs); }, generatorMessages_);
    for (const size_t index : selected_) generator_->declare(module_.functions[index].name);
  }

  size_t bytesOf(size_t index) const {
    return module_.functions[index].end.offset - module_.functions[index].begin.offset;
  }

  std::vector<Batch> makeBatches(Recorder* recorder) const {
    std::vector<Batch> batches;
    for (std::span<const size_t> rest = selected_; !rest.empty();) {
      size_t count = 0;
      for (size_t bytes = 0; count < rest.size() && bytes < kBatchBytes; ++count) bytes += bytesOf(rest[count]);
      batches.push_back({rest.first(count), Timing(plan_.command.timing), recorder});
      rest = rest.subspan(count);
    }
    return batches;
  }

  void compileBatch(Batch& batch) {
    for (const size_t index : batch.indices) {
      Activity activity(module_.functions[index].name);
      progress_.update(++begun_, " of ", selected_.size(), ", ", activity.function);
      batch.outcome.attempt(activity, module_.functions[index].begin,
                            [&](Diagnostics& diagnostics) { compileFunction(index, batch, activity, diagnostics); });
    }
  }

  void compileFunction(size_t index, Batch& batch, Activity& activity, Diagnostics& diagnostics,
                       CallNeeds needs = {}) const {
    std::optional<Function> function;
    activity.phase = "reading";
    batch.timing.measure("(read)", [&] { function = parseFunction(module_, index, diagnostics); });
    batch.timing.measure("(verify)", [&] { verify(*function); });
    selection_.prepare(index, *function);
    activity.phase = {};
    if (needs.overlap)
      function->attributes = Builder(*function).annotate(function->attributes, keys::kNoAlias, nullptr);
    // What one thread calls has no threads to be spread over.
    const Pass* skipped = needs.onDevice ? findPass("schedule") : nullptr;
    const PassRunner::Surroundings around{plan_, module_, callees_, batch.trace, batch.timing, skipped, batch.recorder};
    PassRunner(around, *function, activity, diagnostics).run();
    if (plan_.language) return batch.lowered.push_back(std::move(*function));

    activity.phase = "printing";
    if (index != selected_.front()) batch.text += '\n';
    batch.timing.measure("(print)", [&] { printFunction(batch.text, *function, module_, plan_.dialectFor(module_)); });
  }

  void collect(Batch& batch) {
    timing_.add(batch.timing);
    result_.outcome.add(std::move(batch.outcome));
    result_.trace += std::exchange(batch.trace, {});
    result_.output.push_back(std::move(batch.text));
    for (const Function& function : std::exchange(batch.lowered, {})) {
      generate([&] { generator_->define(function, plan_.targetFor(function)); });
    }
  }

  /// After an error there is no output, so the back end rests.
  void generate(FunctionRef<void()> work) {
    if (result_.outcome.failed) return;
    Activity activity;
    activity.phase = "generating code";
    result_.outcome.attempt(activity, {}, [&](Diagnostics&) { timing_.measure("(generate)", work); });
  }

  /// For a caller. Its messages and traces come when its own turn does.
  Function lowerAgain(size_t number, CallNeeds needs) const {
    Batch scratch{{}, Timing(false)};
    Activity activity(module_.functions[selected_[number]].name);
    Diagnostics ignored;
    compileFunction(selected_[number], scratch, activity, ignored, needs);
    return std::move(scratch.lowered.front());
  }

  void finishCode() {
    GeneratedCode code = generator_->finish();
    if (!plan_.command.manifest.empty()) result_.manifest = printManifest(code, *plan_.language);
    result_.output.push_back(std::move(code.source));
    result_.header = std::move(code.header);
  }

  const Selection& selection_;
  const ModuleOutline& module_;
  /// Indices of the functions to compile, in order.
  std::span<const size_t> selected_;
  const Plan& plan_;
  Timing& timing_;
  std::vector<Function> callees_;
  /// Shown after those of the passes, and only if they all succeeded.
  Diagnostics generatorMessages_;
  std::optional<CodeGenerator> generator_;
  CompiledModule result_;
  ProgressLine progress_{"compiling"};
  std::atomic<size_t> begun_ = 0;
};

bool isRefused(const Outcome& outcome, const Plan& plan) {
  return outcome.failed || (plan.session.options.warningsAreErrors &&
                            std::ranges::count(outcome.messages, Severity::Warning, &Diagnostic::severity) > 0);
}

/// For `--keep-going`: a function is left out if it is refused when it is compiled alone, with its callees.
CompiledModule compileTheRest(Selection& selection, const Plan& plan, Timing& timing) {
  std::vector<size_t> accepted;
  std::vector<std::pair<size_t, Outcome>> refused;
  ProgressLine progress("trying each function alone");
  for (const size_t root : selection.roots) {
    progress.update(accepted.size() + refused.size() + 1, " of ", selection.roots.size());
    Outcome alone = ModuleCompiler(selection, selection.withCallees({root}), plan, timing).compile().outcome;
    isRefused(alone, plan) ? void(refused.emplace_back(root, std::move(alone))) : accepted.push_back(root);
  }
  accepted = selection.withCallees(accepted);
  CompiledModule rest = ModuleCompiler(selection, accepted, plan, timing).compile();
  rest.isPartial = !accepted.empty() && !isRefused(rest.outcome, plan);

  // A callee's messages come again with each of its callers.
  std::set<std::pair<uint32_t, std::string>> said;
  const auto isNew = [&](const Diagnostic& message) {
    return said.emplace(message.loc.offset, message.message).second;
  };
  for (const Diagnostic& message : rest.outcome.messages) isNew(message);
  std::vector<std::string> names;
  for (const auto& [index, outcome] : refused) {
    // What only a kernel can call is refused alone, and comes along with its caller.
    if (std::ranges::binary_search(accepted, index)) continue;
    names.push_back(concat("'", selection.module.functions[index].name, "'"));
    rest.outcome.faulted = rest.outcome.faulted || outcome.faulted;
    for (const Diagnostic& message : outcome.messages) {
      if (isNew(message)) rest.outcome.add(message);
    }
  }
  if (rest.isPartial && !names.empty())
    rest.outcome.add({Severity::Note, {}, concat("the output lacks ", listInProse(names, "and"))});
  return rest;
}

}  // namespace

CompiledModule compileModule(const Source& source, const Plan& plan, Timing& timing, Recorder* recorder) {
  Outcome reading;
  Activity activity;
  activity.phase = "reading";
  std::optional<Selection> selection;
  reading.attempt(activity, {}, [&](Diagnostics& diagnostics) {
    const ProgressLine progress("reading ", source.name);
    const std::optional<Dialect> dialect = dialectNamed(plan.session.options.inputDialect);
    timing.measure("(read)", [&] { selection.emplace(outlineModule(source, dialect, diagnostics), plan); });
    plan.session.log("functions in ", source.name, ": ", selection->module.functions.size());
  });
  CompiledModule compiled;
  if (!reading.failed) {
    compiled = ModuleCompiler(*selection, selection->all, plan, timing).compile(recorder);
    if (plan.command.keepGoing && isRefused(compiled.outcome, plan))
      compiled = compileTheRest(*selection, plan, timing);
    compiled.isPartial = compiled.isPartial || (plan.command.keepGoing && !isRefused(compiled.outcome, plan));
  }
  reading.add(std::move(compiled.outcome));
  compiled.outcome = std::move(reading);
  if (compiled.outcome.faulted) offerToReduceFaults(compiled.outcome.messages, plan);
  return compiled;
}

}  // namespace tirflat
