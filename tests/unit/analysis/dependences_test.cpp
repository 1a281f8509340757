// Every answer of the dependence test, against the bytes that a program is seen to touch.

#include "tirflat/analysis/dependences.h"

#include <map>
#include <set>

#include "dice.h"
#include "programs.h"
#include "testing.h"
#include "tirflat/support/integer_math.h"

namespace tirflat {
namespace {

using Values = std::map<const Var*, int64_t>;

/// Stores in loops over `t`, `i` and `j`, through views, pointer lets and selected pointers.
class NestWriter : public LineWriter {
 public:
  explicit NestWriter(int seed) : LineWriter(seed) {
    line(0, "@T.prim_func");
    line(0, "def main(A: T.Buffer((704,), 'int32'), B: T.Buffer((704,), 'int32'), m: T.int32):");
    line(1, "n = T.min(T.max(m, 1), 3)");
    for (int& stride : strides_) stride = pick({0, 1, 2, 4, 12, 16});
    strides_[0] = pick({1, 1, 2, 4, -1});
    line(1, "for t, i in T.grid(4, 3):");
    for (int views = below(3); views > 0; --views) declareView();
    for (int nests = between(1, 2); nests > 0; --nests) writeNest();
  }

 private:
  std::string pointer() {
    const std::string root = pick({"A", "B"});
    if (oneIn(3)) return root + ".data";
    return concat("T.address_of(", root, "[", pick({"0", "1", "4", "i", "i * 4", "i % 2 * 32", "(i + 1) % 2 * 32"}),
                  "])");
  }

  void declareView() {
    const std::string name = concat("V", buffers_.size());
    const std::string type = oneIn(5) ? "int16" : "int32";
    std::string value = pointer();
    if (oneIn(3)) value = concat(pick({"T.Select", "T.if_then_else"}), "(i % 2 == 0, ", value, ", ", pointer(), ")");
    line(2, name, "_data: T.handle('", type, "', 'global') = ", value);
    line(2, name, " = T.decl_buffer((664,), '", type, "', data=", name, "_data)");
    buffers_.insert(buffers_.end(), 2, name);
  }

  void writeNest() {
    const bool isUneven = oneIn(6);
    line(2, "for j in range(", isUneven ? pick({"t % 3", "1, t % 5, 2", "B[t] % 3"}) : pick({"2", "4", "n", "1, 3"}),
         "):");
    for (int stores = between(1, 2); stores > 0; --stores) {
      const bool isGuarded = oneIn(4);
      if (isGuarded) line(3, "if ", pick({"t == 0", "t % 2 == 0", "t < 2", "t + j < 4", "j < n", "i != 1"}), ":");
      const std::string place = index(/*isStored=*/true);
      const std::string target = pick(buffers_);
      const std::string value =
          concat("T.Cast('int32', ", pick(buffers_), "[", oneIn(2) ? place : index(false), "]) // 2 + t + j");
      line(3 + isGuarded, target, "[", place, "] = ", value);
    }
  }

  /// Most indices of a program have the same strides, so that some meet and some just miss.
  std::string index(bool isStored) {
    const auto strideOf = [&](int axis) { return oneIn(6) ? pick({1, 2, 3, 8}) : strides_[axis]; };
    if (oneIn(8)) return pick({"t * n + j", "(i * 4 + t) * n + j", "t * n + j + 1", "j * n * 4 + t"});
    std::string lane =
        isStored || !oneIn(3) ? "t" : pick({"t // 2", "t % 2", "(t + 1) % 4", "t // 32 * 32", "A[t] % 4"});
    if (strides_[0] < 0) lane = concat("(64 - ", lane, ")");
    return concat(lane, " * ", std::abs(strideOf(0)), " + ", pick({"i", "i", "i", "i % 2", "(i + 1) % 2"}), " * ",
                  strideOf(1), " + j * ", strideOf(2), " + ", pick({0, 0, 0, 1, 2, 16}));
  }

  int strides_[3] = {};
  std::vector<std::string> buffers_ = {"A", "B"};
};

/// Runs the loops of such a nest, and notes who touches each byte. What is loaded is arbitrary.
class Enumerator {
 public:
  struct Touch {
    /// The list of its indices tells a load or a store from all others.
    const Expr* access;
    Values counters;
  };
  std::map<int64_t, std::vector<Touch>> touchesOf;

  Enumerator(const Function& function, int64_t m) : dice_(m) {
    for (const Param& param : function.params)
      values_[param.buffer ? param.buffer->data : param.var] = param.buffer ? fresh() : m;
    run(function.body);
  }

 private:
  int64_t fresh() { return ++memories_ << 20; }

  void run(Body body) {
    for (const Stmt s : body) {
      if (const auto* let = s->as<Let>()) {
        values_[let->var] = valueOf(let->value);
      } else if (const auto* allocate = s->as<Allocate>()) {
        values_.try_emplace(allocate->buffer->data, fresh());
      } else if (const auto* store = s->as<Store>()) {
        valueOf(store->value);
        touch(*store->buffer, store->indices);
      } else if (const auto* branch = s->as<If>()) {
        run(valueOf(branch->condition) ? branch->thenBody : branch->elseBody);
      } else if (const auto* loop = s->as<For>()) {
        for (int64_t at = valueOf(loop->begin), end = valueOf(loop->end); at < end;
             at += loop->step ? valueOf(loop->step) : 1) {
          values_[loop->var] = counters_[loop->var] = at;
          run(loop->body);
        }
        counters_.erase(loop->var);
      }
    }
  }

  int64_t addressOf(const Buffer& buffer, Exprs indices) {
    return values_.at(buffer.data) + valueOf(indices[0]) * buffer.dtype.bits / 8;
  }

  void touch(const Buffer& buffer, Exprs indices) {
    const int64_t first = addressOf(buffer, indices);
    for (int byte = 0; byte < buffer.dtype.bits / 8; byte += 2)
      touchesOf[first + byte].push_back({indices.data(), counters_});
  }

  int64_t valueOf(Expr e) {
    if (const auto literal = literalValue(e)) return *literal;
    if (const auto* var = e->as<Var>()) return values_.at(var);
    if (const auto* cast = e->as<Cast>()) return valueOf(cast->operand);
    if (const auto* select = e->as<Select>())
      return valueOf(valueOf(select->condition) ? select->ifTrue : select->ifFalse);
    if (const auto* load = e->as<Load>()) return touch(*load->buffer, load->indices), dice_.below(100);
    if (const Call* choice = asCall(e, Intrinsic::IfThenElse))
      return valueOf(choice->args[valueOf(choice->args[0]) ? 1 : 2]);
    if (const Call* address = asCall(e, Intrinsic::AddressOf)) {
      return addressOf(*address->args[0]->cast<Load>().buffer, address->args[0]->cast<Load>().indices);
    }
    const auto& binary = e->cast<Binary>();
    const int64_t a = valueOf(binary.left), b = valueOf(binary.right);
    switch (binary.op) {
      case BinaryOp::Add: return a + b;
      case BinaryOp::Sub: return a - b;
      case BinaryOp::Mul: return a * b;
      case BinaryOp::FloorDiv: return floorDiv(a, b);
      case BinaryOp::FloorMod: return floorMod(a, b);
      case BinaryOp::Min: return std::min(a, b);
      case BinaryOp::Max: return std::max(a, b);
      case BinaryOp::Equal: return a == b;
      case BinaryOp::NotEqual: return a != b;
      case BinaryOp::Less: return a < b;
      default: internalError("the generator wrote an operator that the enumeration lacks");
    }
  }

  Dice dice_;
  int64_t memories_ = 0;
  Values values_, counters_;
};

struct Tally {
  int64_t rules[static_cast<int>(DependenceRule::Count)] = {};
  int64_t meetings = 0, proofs = 0;
};

/// The loop at `runs.site` has the same value in both, or a later one in the second.
bool areSuchRuns(const Values& first, const Values& second, Runs runs) {
  if (!runs.site) return true;
  const int64_t steps = second.at(runs.site->counter) - first.at(runs.site->counter);
  return runs.order == Runs::SameIteration ? steps == 0 : runs.order == Runs::NextIteration ? steps == 1 : steps > 0;
}

void checkProgram(const std::string& text, Tally& tally) {
  const std::unique_ptr<LoadedModule> module = loadText(text);
  Function& function = module->functions[0];
  Builder build(function);
  Analyzer analyzer(build);
  Aliases aliases(build);
  const Accesses accesses(build, aliases, function.body);
  const Var* thread = nullptr;
  const ControlSite* outer = nullptr;
  for (const Accesses::Statement& statement : accesses.statements) {
    const auto* loop = statement.stmt->as<For>();
    if (loop && loop->var->name == "t") thread = loop->var;
    if (loop && loop->var->name == "i") outer = statement.inner[0];
  }
  Dependences dependences(build, analyzer, aliases, accesses, Vars(&thread, 1));

  // A selected pointer gives one load or store several accesses.
  std::map<const Expr*, std::vector<const Access*>> described;
  for (const Access& access : accesses.all) described[access.indices.data()].push_back(&access);
  std::map<std::pair<const Expr*, const Expr*>, std::set<std::pair<Values, Values>>> meetings;
  for (const int64_t m : {1, 3}) {
    for (const auto& [byte, touches] : Enumerator(function, m).touchesOf) {
      for (const auto& a : touches) {
        for (const auto& b : touches) meetings[{a.access, b.access}].emplace(a.counters, b.counters);
      }
    }
  }

  for (const auto& [first, firsts] : described) {
    for (const auto& [second, seconds] : described) {
      const bool inLoop = depthOf(commonSite(commonSite(firsts[0]->site, seconds[0]->site), outer)) == outer->depth;
      for (const Runs runs :
           {Runs{}, Runs{outer}, Runs{outer, Runs::NextIteration}, Runs{outer, Runs::LaterIteration}}) {
        if (runs.site && !inLoop) continue;
        std::vector<Collision> collisions;
        for (const Access* a : firsts) {
          for (const Access* b : seconds) {
            if (a->root() == b->root()) collisions.push_back(dependences.collide(*a, *b, runs));
          }
        }
        const auto forced = [&](const Var* var, int64_t divisor) {
          return std::all_of(collisions.begin(), collisions.end(),
                             [&](Collision& one) { return one.forces(var, divisor); });
        };
        const std::pair<const Var*, int64_t> questions[] = {{thread, 1}, {thread, 2}, {outer->counter, 1}};
        for (const auto& [var, divisor] : std::span(questions, inLoop && runs != Runs{outer} ? 3 : 2)) {
          const bool isForced = forced(var, divisor);
          const bool isImpossible =
              std::all_of(collisions.begin(), collisions.end(), [](Collision& one) { return one.isImpossible(); });
          tally.proofs += isForced && !collisions.empty();
          for (const auto& [a, b] : meetings[{first, second}]) {
            if (!areSuchRuns(a, b, runs)) continue;
            ++tally.meetings;
            if (!isImpossible && (!isForced || a.at(var) / divisor == b.at(var) / divisor)) continue;
            FAIL("statements " << firsts[0]->statement << " and " << seconds[0]->statement << " meet at " << var->name
                               << " = " << a.at(var) << " and " << b.at(var) << ", in order " << int{runs.order});
          }
        }
      }
    }
  }
  for (size_t rule = 0; rule < std::size(tally.rules); ++rule) tally.rules[rule] += dependences.ruleCounts[rule];
}

TEST_CASE("what the dependence test proves holds for every pair of runs", "[analysis]") {
  Tally tally;
  for (int seed = 0; seed < scaled(150); ++seed) {
    const std::string text = NestWriter(seed).text;
    INFO(text);
    checkProgram(text, tally);
  }
  CHECK(tally.meetings > 1000);
  CHECK(tally.proofs > 1000);
  for (const int64_t count : tally.rules) CHECK(count > 0);
}

}  // namespace
}  // namespace tirflat
