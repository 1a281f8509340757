#include "driver/module_compiler.h"

#include <algorithm>
#include <numeric>
#include <unordered_map>
#include <utility>

#include "driver/json.h"
#include "driver/offer.h"
#include "driver/pass_runner.h"
#include "driver/threads.h"
#include "tirflat/ir/keys.h"
#include "tirflat/ir/verifier.h"
#include "tirflat/ir/walk.h"
#include "tirflat/raise/raise.h"

namespace tirflat {
namespace {

/// Enough text that handing it to a thread costs nothing beside the work.
constexpr size_t kBatchBytes = size_t{32} << 10;

/// A back end takes the lowered functions after this many batches, so that a large module is never all in memory.
constexpr size_t kBatchesPerRound = 16;

/// A run of functions that one thread takes, and all that comes of them.
struct Batch {
  std::span<const size_t> indices;
  Timing timing;
  Outcome outcome;
  std::string text;
  std::string trace;
  /// Kept until a back end takes them. For TIR output a function is freed as soon as it is printed.
  std::vector<Function> lowered;
};

class ModuleCompiler {
 public:
  ModuleCompiler(const Source& source, const Plan& plan, Timing& timing)
      : source_(source), plan_(plan), timing_(timing) {}

  CompiledModule compile() {
    Activity activity;
    activity.phase = "reading";
    if (!result_.outcome.attempt(activity, {}, [&](Diagnostics& diagnostics) { prepare(diagnostics); })) {
      return std::move(result_);
    }
    std::vector<Batch> batches = makeBatches();
    const int jobs = plan_.command.jobs > 0 ? plan_.command.jobs : batches.size() > 1 ? countCores() : 1;
    // One thread waits for no other, so it hands each batch on while that is in the cache.
    const size_t beforeBackEnd = jobs == 1 ? 1 : kBatchesPerRound * static_cast<size_t>(jobs);
    const size_t round = plan_.language ? beforeBackEnd : batches.size();
    for (std::span<Batch> rest = batches; !rest.empty();) {
      const std::span<Batch> next = rest.first(std::min(round, rest.size()));
      forEachInParallel(next.size(), jobs, [&](size_t i) { compileBatch(next[i]); });
      for (Batch& batch : next) collect(batch);
      rest = rest.subspan(next.size());
    }
    if (plan_.language) generate([&] { finishCode(); });
    if (!result_.outcome.failed) {
      for (const Diagnostic& message : generatorMessages_.all()) result_.outcome.add(message);
    }
    return std::move(result_);
  }

 private:
  void prepare(Diagnostics& diagnostics) {
    const CommonOptions& options = plan_.session.options;
    timing_.measure("(read)",
                    [&] { module_ = outlineModule(source_, dialectNamed(options.inputDialect), diagnostics); });
    plan_.session.log("functions in ", source_.name, ": ", module_.functions.size());
    if (options.function.empty()) {
      selected_.resize(module_.functions.size());
      std::iota(selected_.begin(), selected_.end(), 0);
    } else {
      selectWithCallees(findFunction(module_, options.function));
    }
    if (plan_.command.checkPasses) {
      for (const size_t index : selected_) {
        if (std::optional<Function> function = readQuietly(index)) callees_.push_back(std::move(*function));
      }
    }
    if (!plan_.language) return printModuleHeader(result_.output.emplace_back(), module_, plan_.dialectFor(module_));
    generator_.emplace(
        CodegenOptions{*plan_.language, plan_.symbolPrefix, !plan_.command.header.empty(),
                       !plan_.command.manifest.empty(), plan_.command.fastMath, plan_.command.abi == "tvm-ffi"},
        [this](size_t number, CallNeeds needs) { return lowerAgain(number, needs); }, generatorMessages_);
    for (const size_t index : selected_) generator_->declare(module_.functions[index].name);
  }

  /// What is wrong with a function is reported when its own turn comes.
  std::optional<Function> readQuietly(size_t index) const {
    try {
      Diagnostics ignored;
      Function function = parseFunction(module_, index, ignored);
      verify(function);
      if (raises_) raiseFunction(function, module_, source_.name);
      return function;
    } catch (const InputError&) {
      return std::nullopt;
    }
  }

  void selectWithCallees(size_t root) {
    std::unordered_map<std::string_view, size_t> unselected;
    for (size_t i = 0; i < module_.functions.size(); ++i) {
      if (i != root) unselected.emplace(module_.functions[i].name, i);
    }
    selected_ = {root};
    for (size_t next = 0; next < selected_.size(); ++next) {
      const std::optional<Function> function = readQuietly(selected_[next]);
      if (!function) continue;
      walkExprs(function->body, [&](Expr e) {
        const auto* call = e->as<Call>();
        if (!call || call->op != Intrinsic::CallFunction) return;
        if (const auto callee = unselected.extract(call->name)) selected_.push_back(callee.mapped());
      });
    }
    std::sort(selected_.begin(), selected_.end());
  }

  size_t bytesOf(size_t index) const {
    return module_.functions[index].end.offset - module_.functions[index].begin.offset;
  }

  std::vector<Batch> makeBatches() const {
    std::vector<Batch> batches;
    for (std::span<const size_t> rest = selected_; !rest.empty();) {
      size_t count = 0;
      for (size_t bytes = 0; count < rest.size() && bytes < kBatchBytes; ++count) bytes += bytesOf(rest[count]);
      batches.push_back({rest.first(count), Timing(plan_.command.timing)});
      rest = rest.subspan(count);
    }
    return batches;
  }

  void compileBatch(Batch& batch) const {
    for (const size_t index : batch.indices) {
      Activity activity(module_.functions[index].name);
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
    // Ahead of every pass, which might lose what gives a dump its meaning.
    if (raises_) raiseFunction(*function, module_, source_.name);
    activity.phase = {};
    if (needs.overlap)
      function->attributes = Builder(*function).annotate(function->attributes, keys::kNoAlias, nullptr);
    // What one thread calls has no threads to be spread over.
    const Pass* skipped = needs.onDevice ? findPass("schedule") : nullptr;
    const PassRunner::Surroundings around{plan_, module_, callees_, batch.trace, batch.timing, skipped};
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

  const Source& source_;
  const Plan& plan_;
  Timing& timing_;
  /// The pass of that name can only be checked against a function that is raised already.
  const bool raises_ = plan_.language || (plan_.command.checkPasses && !plan_.pipeline.empty() &&
                                          plan_.pipeline.front().pass->name == "raise");
  ModuleOutline module_;
  /// Indices of the functions to compile, in order.
  std::vector<size_t> selected_;
  std::vector<Function> callees_;
  /// Shown after those of the passes, and only if they all succeeded.
  Diagnostics generatorMessages_;
  std::optional<CodeGenerator> generator_;
  CompiledModule result_;
};

}  // namespace

CompiledModule compileModule(const Source& source, const Plan& plan, Timing& timing) {
  CompiledModule compiled = ModuleCompiler(source, plan, timing).compile();
  if (compiled.outcome.faulted) offerToReduceFaults(compiled.outcome.messages, plan);
  return compiled;
}

}  // namespace tirflat
