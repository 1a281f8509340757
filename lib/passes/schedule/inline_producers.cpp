// Computes the elements of a temporary where they are read, if one nest stores each of them once.
// In TVM, the schedule primitive compute_inline does this.
//
//   for i, j in T.grid(8, 64):                      for i, k in T.grid(8, 64):
//       Square[i, j] = X[i, j] * X[i, j]      =>        S[i] += X[i, k] * X[i, k]
//   for i, k in T.grid(8, 64):
//       S[i] += Square[i, k]

#include <algorithm>

#include "passes/schedule/cpu_loops.h"
#include "passes/schedule/placement.h"
#include "passes/schedule/scalars.h"
#include "tirflat/analysis/reduction.h"
#include "tirflat/ir/keys.h"
#include "tirflat/ir/walk.h"

namespace tirflat::schedule {
namespace {

/// A chain of stages that each read the last twice doubles with every stage, so a value beyond this is stored.
constexpr int kMostNodes = 1000;
constexpr int kDeepest = 100;

/// A memory that a value reads.
struct Input {
  const Var* root;
  /// Only at the indices of the element that the value is for.
  bool isElementwise;
};

struct Producer {
  const Buffer* buffer;
  Placement placement;
  Expr value;
  SmallVector<Input> inputs;
};

/// The one store of a nest without guards, with the lets around it written out. Null if there is none.
const Store* onlyStore(Builder& build, Stmt s, LoopList& loops) {
  Rewriter lets(build);
  for (Body body = only(s); !body.empty(); body = loops.back()->body) {
    for (const Stmt one : body.first(body.size() - 1)) {
      const auto* let = one->as<Let>();
      const Expr value = let && !let->var->type.isHandle() ? lets.apply(let->value) : nullptr;
      if (!value || value->effect == Effect::ChangesState || !isWithin(value, kMostNodes)) return nullptr;
      lets.replace(let->var, value);
    }
    if (body.back()->as<Store>()) return lets.apply(body.last(1))[0]->as<Store>();
    if (!body.back()->as<For>()) return nullptr;
    loops.push_back(body.back()->as<For>());
  }
  return nullptr;
}

/// The box that a temporary in global memory has room for. Empty for any other definition.
ExprList extentsOf(Stmt definition) {
  if (const auto* allocate = definition->as<Allocate>()) {
    return ExprList(allocate->contents.empty() && allocate->buffer->strides.empty() ? allocate->buffer->shape
                                                                                    : Exprs());
  }
  ExprList extents;
  for (const Range& range : definition->cast<Realize>().region.ranges) {
    if (!isLiteral(range.begin, 0) || !range.end) return {};
    extents.push_back(range.end);
  }
  return extents;
}

bool multiplies(Stmt s) {
  return findStmt(only(s), [](Stmt one) {
           const std::optional<MultiplyAdd> update = MultiplyAdd::of(one);
           return update && !equal(update->a, update->b);
         }) != nullptr;
}

class InlineProducers final : public UnboundRewriter {
 public:
  InlineProducers(PassContext& context, bool recomputes) : UnboundRewriter(context), recomputes_(recomputes) {}

  void inlineAll() {
    run();
    if (producers_.empty()) return;
    VarList freed;
    for (const auto& [root, producer] : producers_) freed.push_back(root);
    Function& function = context.function;
    function.body = withoutAllocations(build, function.body, freed);
    // An operand that was a temporary asked nothing of the pointers that it came from.
    if (std::ranges::any_of(function.body, multiplies)) {
      function.attributes = build.annotate(function.attributes, keys::kAnyAlignment, build.datum(build.index(1)));
    }
  }

 private:
  /// The statements of one body, which has temporaries of its own.
  struct Stages {
    Body body;
    const Accesses& accesses;
    std::unordered_map<const Var*, Stmt> temporaries = {};
    /// For each statement of the body, its number among those of `accesses`, and then their end.
    std::vector<int> starts = {};

    size_t indexOf(const Access& access) const {
      return std::upper_bound(starts.begin(), starts.end(), access.statement) - starts.begin() - 1;
    }
    std::span<const Access> of(size_t first, size_t last) const { return accesses.of(starts[first], starts[last + 1]); }
  };

  void rewriteBody(Body body, StmtList& out) override {
    const auto isTemporary = [](Stmt s) { return allocatedBuffer(s) && !allocatedBuffer(s)->scope().isTagged(); };
    if (std::ranges::none_of(body, isTemporary) || hasThreads(body)) return Rewriter::rewriteBody(body, out);
    const Accesses accesses(build, aliases, body);
    if (accesses.unknownEffect) return Rewriter::rewriteBody(body, out);
    Stages stages{body, accesses};
    for (int number = 0; number < std::ssize(accesses.statements); number = accesses.statements[number].end) {
      stages.starts.push_back(number);
    }
    stages.starts.push_back(static_cast<int>(accesses.statements.size()));
    const VarMap<bool> isPointedTo = findPointedTo(body);
    for (size_t i = 0; i < body.size(); ++i) {
      if (isTemporary(body[i]) && !isPointedTo.get(allocatedBuffer(body[i])->data)) {
        stages.temporaries[allocatedBuffer(body[i])->data] = body[i];
      }
      apply(body[i], out);
      if (!isDefinition(body[i]) && take(stages, i, out.back())) out.pop_back();
    }
  }

  Expr rewriteExpr(Expr e) override {
    if (producers_.empty() || e->effect == Effect::Pure) return e;
    e = descend(e);
    const auto* load = e->as<Load>();
    const auto found = load ? producers_.find(load->buffer->data) : producers_.end();
    if (found == producers_.end()) return e;
    const Producer& producer = found->second;
    return asData(build,
                  substitute(build, producer.value, producer.placement.iterationOf(build, analyzer, load->indices)));
  }

  /// Whether statement number `at`, which is now `nest`, is a producer that its readers will replace.
  bool take(const Stages& stages, size_t at, Stmt nest) {
    LoopList loops;
    const Store* store = onlyStore(build, nest, loops);
    const auto definition = store ? stages.temporaries.find(store->buffer->data) : stages.temporaries.end();
    if (definition == stages.temporaries.end() || store->buffer != allocatedBuffer(definition->second)) return false;
    if (store->predicate || !store->value->type.isScalar() || store->value->effect == Effect::ChangesState)
      return false;
    const ExprList extents = extentsOf(definition->second);
    if (extents.size() != store->indices.size() || !hasFixedBounds(loops, nest)) return false;
    const std::optional<Placement> placement = Placement::of(analyzer, loops, store->indices, extents);
    const std::vector<const Access*>& uses = stages.accesses.find(store->buffer->data)->accesses;
    const auto isLaterLoad = [&](const Access* use) {
      return !use->writes() && use->buffer == store->buffer && !use->call && use->isCertain &&
             stages.indexOf(*use) > at && std::ranges::all_of(use->indices, [](Expr index) {
               return index->type.isScalar() && index->effect != Effect::ChangesState;
             });
    };
    if (!placement || !uses[0]->writes() || !std::all_of(uses.begin() + 1, uses.end(), isLaterLoad)) return false;

    const Producer producer{store->buffer, *placement, store->value, inputsOf(*store)};
    const std::string obstacle = obstacleTo(stages, at, producer);
    if (obstacle.empty()) return producers_.emplace(store->buffer->data, producer), true;
    context.diagnostics.remark(store->loc, store->buffer->name,
                               " is stored, and not computed where it is read: ", obstacle);
    return false;
  }

  SmallVector<Input> inputsOf(const Store& store) {
    SmallVector<Input> inputs;
    walk(store.value, [&](Expr e) {
      const auto* load = e->as<Load>();
      if (!load && !e->type.isHandle()) return;
      const Var* root = aliases.rootOf(load ? load->buffer->data : e);
      const bool isElementwise = load && equal(load->indices, store.indices) &&
                                 (!aliases.isParameter(root) || load->buffer == aliases.bufferOf(root));
      Input* known = std::ranges::find(inputs, root, &Input::root);
      known == inputs.end() ? inputs.push_back({root, isElementwise}) : void(known->isElementwise &= isElementwise);
    });
    return inputs;
  }

  /// Empty if there is none. The function then checks what that takes of its arguments.
  std::string obstacleTo(const Stages& stages, size_t at, const Producer& producer) {
    if (producer.value->depth > kDeepest || !isWithin(producer.value, kMostNodes))
      return "its expression has grown too large";
    const std::vector<const Access*>& uses = stages.accesses.find(producer.buffer->data)->accesses;
    const size_t last = stages.indexOf(*uses.back());
    if (last == at) return {};
    if (!recomputes_ && isRecomputed(producer, uses)) return "its elements are read more than once";
    if (isBetweenMatmuls(stages, producer))
      return "one matmul's epilogue computes it once, and the next matmul would do so many times";
    struct Assumption {
      const Var *input, *output;
      bool mayBeSame;
    };
    SmallVector<Assumption> assumptions;
    for (const Access& write : stages.of(at + 1, last)) {
      for (const auto& [root, isElementwise] : write.writes() ? producer.inputs : SmallVector<Input>()) {
        if (!root || root == write.root()) return concat(aliases.nameOf(root), " changes before it is read");
        if (!aliases.mayOverlap(root, write.root())) continue;
        const Buffer *input = aliases.bufferOf(root), *output = aliases.bufferOf(write.root());
        const bool mayBeSame =
            input && output && input->dtype.bits == output->dtype.bits && equal(input->shape, output->shape);
        if (!aliases.hasSpan(root) || !aliases.hasSpan(write.root()) ||
            (mayBeSame && !(isElementwise && overwritesInPlace(stages, last, write, producer)))) {
          return concat(aliases.nameOf(root), " and ", aliases.nameOf(write.root()),
                        " may be one array; if they never are, ", "give the function the attribute ", keys::kNoAlias);
        }
        assumptions.push_back({root, write.root(), mayBeSame});
      }
    }
    for (const auto& [input, output, mayBeSame] : assumptions) aliases.assumeApart(input, output, mayBeSame);
    return {};
  }

  /// Whether its readers might do more arithmetic than it does itself.
  bool isRecomputed(const Producer& producer, std::span<const Access* const> uses) {
    Expr value = producer.value;
    while (value->as<Cast>()) value = value->cast<Cast>().operand;
    if (value->as<Load>() || value->depth == 1) return false;
    const auto runsOf = [&](const Access* access) {
      Linear runs = 1;
      for (const ControlSite* site = access->site; site; site = site->parent) {
        if (site->loop)
          runs = analyzer.multiply(runs, analyzer.linear(build.sub(site->values.end, site->values.begin)));
      }
      return runs;
    };
    const auto isOther = [&](const Access* use) {
      return use->statement != uses[1]->statement || !equal(use->indices, uses[1]->indices);
    };
    return std::ranges::any_of(uses.subspan(1), isOther) || !analyzer.provesLessEqual(runsOf(uses[1]), runsOf(uses[0]));
  }

  /// Whether `write` is the one store of the last reader, which makes each element from the producer's at that place.
  bool overwritesInPlace(const Stages& stages, size_t last, const Access& write, const Producer& producer) {
    LoopList loops;
    const Store* store = stages.indexOf(write) == last ? onlyStore(build, stages.body[last], loops) : nullptr;
    const auto isElsewhere = [&](Expr e) {
      return e->as<Load>() && e->cast<Load>().buffer == producer.buffer &&
             !equal(e->cast<Load>().indices, store->indices);
    };
    const auto isCompact = [](const Buffer* buffer) {
      return buffer && buffer->strides.empty() && !buffer->elemOffset && !buffer->layout;
    };
    return store && store->buffer == aliases.bufferOf(write.root()) && isCompact(store->buffer) &&
           std::ranges::all_of(producer.inputs,
                               [&](Input input) {
                                 return !aliases.isParameter(input.root) || isCompact(aliases.bufferOf(input.root));
                               }) &&
           !findOwnExpr(store, isElsewhere) && Placement::of(analyzer, loops, store->indices, store->buffer->shape);
  }

  bool isBetweenMatmuls(const Stages& stages, const Producer& producer) const {
    const auto isInMatmul = [&](const Access* access) { return multiplies(stages.body[stages.indexOf(*access)]); };
    const RootAccesses* result = nullptr;
    for (const Input& input : producer.inputs) {
      const RootAccesses* memory = stages.accesses.find(input.root);
      if (!memory || !memory->isWritten) continue;
      if (std::exchange(result, memory) || !input.isElementwise) return false;
    }
    return result && isInMatmul(result->accesses.front()) &&
           std::ranges::any_of(stages.accesses.find(producer.buffer->data)->accesses, isInMatmul);
  }

  /// On a GPU, arithmetic costs less than memory.
  const bool recomputes_;
  std::unordered_map<const Var*, Producer> producers_;
};

}  // namespace

void inlineProducers(PassContext& context) { InlineProducers(context, true).inlineAll(); }
void inlineWithoutRecomputing(PassContext& context) { InlineProducers(context, false).inlineAll(); }

}  // namespace tirflat::schedule
