// Delta debugging, as in llvm-reduce: an edit is tried at all its places, then at each half of them, and so on.
// Each candidate is printed and read again, so what is verified is the very text that the test gets.

#include "tirflat/reduce/reducer.h"

#include <algorithm>
#include <stdexcept>
#include <tuple>
#include <unordered_set>

#include "reduce/edits.h"
#include "tirflat/arith/scoped_rewriter.h"
#include "tirflat/ir/verifier.h"
#include "tirflat/ir/walk.h"

namespace tirflat {
namespace {

using reduction::Chunk;
using reduction::Edit;

size_t indentOf(std::string_view line) { return std::min(line.find_first_not_of(" \t\r"), line.size()); }
bool isCode(std::string_view line) { return indentOf(line) < line.size() && line[indentOf(line)] != '#'; }

bool statesRegions(std::string_view line) {
  line.remove_prefix(indentOf(line));
  return line.starts_with("T.reads(") || line.starts_with("T.writes(");
}

/// With no `T.reads` and `T.writes`, a reader infers them. So they stay true whatever becomes of a block's body.
std::string withoutRegions(std::string_view text) {
  std::string rest;
  for (const std::string_view line : splitAt(text, '\n')) {
    if (!statesRegions(line)) append(rest, line, '\n');
  }
  return rest;
}

/// The nodes of its expressions. A literal is lighter than a name, and an empty loop or buffer is no simplification.
size_t weigh(const Function& function) {
  constexpr size_t kEmpty = 1000;
  size_t weight = 0;
  const auto addNode = [&](Expr e) { weight += e->kind <= ExprKind::StringImm ? 1 : 2; };
  const auto addRange = [&](const auto& range) { weight += equal(range.begin, range.end) ? kEmpty : 0; };
  const auto addShape = [&](const Buffer* buffer) {
    for (const Expr size : buffer ? buffer->shape : Exprs()) weight += isLiteral(size, 0) ? kEmpty : 0;
  };
  for (const Param& param : function.params) {
    addShape(param.buffer);
    if (param.buffer) forEachExpr(*param.buffer, [&](Expr e) { walk(e, addNode); });
  }
  walkExprs(function.body, addNode);
  walkStmts(function.body, [&](Stmt s) {
    addShape(definedBuffer(s));
    if (const auto* bind = s->as<Bind>()) addShape(bind->view);
    if (const auto* loop = s->as<For>()) addRange(*loop);
    if (const auto* block = s->as<Block>()) {
      std::ranges::for_each(block->buffers, addShape);
      std::ranges::for_each(block->axes, addRange);
    }
  });
  return weight;
}

/// A block promises that each axis stays in its domain. Breaking that would make a right pass look wrong.
class AxesInDoubt final : public ScopedRewriter {
 public:
  static size_t in(Function function) {
    Builder build(function);
    AxesInDoubt finder(build);
    finder.run();
    return finder.count_;
  }

 private:
  using ScopedRewriter::ScopedRewriter;
  Expr rewriteExpr(Expr e) override { return e; }
  void noteAxis(const BlockAxis& axis) override {
    if (axis.value) {
      const Linear value = analyzer.linear(axis.value);
      count_ += !analyzer.provesLessEqual(analyzer.linear(axis.begin), value) ||
                !analyzer.provesLess(value, analyzer.linear(axis.end));
    }
    analyzer.bindAxis(axis);
  }

  size_t count_ = 0;
};

/// A valid text with its functions. It stays in place, since they point into it.
struct Candidate {
  /// Throws `InputError` if the text is not valid.
  Candidate(std::string text, std::optional<Dialect> dialect) : source{"candidate", std::move(text)} {
    Diagnostics ignored;
    outline = outlineModule(source, dialect, ignored);
    infersRegions = std::ranges::none_of(splitAt(source.text, '\n'), statesRegions);
    for (size_t index = 0; index < outline.functions.size(); ++index) {
      Function& function = functions.emplace_back(parseFunction(outline, index, ignored));
      verify(function);
      if (infersRegions) forgetRegions(function);
      weight += weigh(function);
      axesInDoubt += AxesInDoubt::in(function);
    }
  }
  Candidate(const Candidate&) = delete;

  /// Every step goes down in this order, so the search ends.
  auto size() const {
    return std::tuple(countLines(source.text), weight, source.text.size(), std::string_view(source.text));
  }

  Source source;
  ModuleOutline outline;
  std::vector<Function> functions;
  bool infersRegions = false;
  size_t weight = 0;
  size_t axesInDoubt = 0;

 private:
  static void forgetRegions(Function& function) {
    Builder build(function);
    function.body = mapStmts(build, function.body, [&](Stmt s, StmtList& out) {
      if (!s->as<Block>()) return out.push_back(s);
      Block block = s->cast<Block>();
      block.reads = block.writes = {};
      out.push_back(build.stmt(block));
    });
  }
};

class Search {
 public:
  Search(const Source& source, std::optional<Dialect> dialect, InterestingnessTest test)
      : dialect_(dialect), test_(test), best_(std::make_unique<Candidate>(source.text, dialect)) {}

  std::string run() {
    for (bool shrank = true; shrank;) {
      shrank = search("functions", [&](Chunk& chunk) { return dropFunctions(chunk); });
      shrank |= search("module", [&](Chunk& chunk) { return chunk.take() ? printAlone() : ""; });
      shrank |=
          search("regions", [&](Chunk& chunk) { return chunk.take() ? withoutRegions(print(best_->functions)) : ""; });
      while (searchAll(reduction::coarseEdits())) shrank = true;
      shrank |= searchAll(reduction::fineEdits());
      shrank = shrank || search("lines", [&](Chunk& chunk) { return dropLines(chunk); });
    }
    return best_->source.text;
  }

 private:
  /// Gives the text of a candidate, or an empty one for none.
  using Maker = FunctionRef<std::string(Chunk&)>;

  bool search(std::string_view name, Maker make) {
    const auto countPlaces = [&] {
      Chunk none;
      attempt([&] { make(none); });
      return none.asked;
    };
    bool shrank = false;
    size_t places = countPlaces();
    for (size_t size = places; size > 0; size = size == 1 ? 0 : std::min(places, (size + 1) / 2)) {
      for (size_t begin = 0; begin < places;) {
        if (adopt(name, make, {begin, begin + size})) {
          shrank = true;
          places = countPlaces();
        } else {
          begin += size;
        }
      }
    }
    return shrank;
  }

  bool searchAll(std::span<const Edit> edits) {
    bool shrank = false;
    for (const Edit& edit : edits) shrank |= search(edit.name, [&](Chunk& chunk) { return apply(edit, chunk); });
    return shrank;
  }

  bool adopt(std::string_view name, Maker make, Chunk chunk) {
    std::unique_ptr<Candidate> candidate;
    attempt([&] {
      std::string text = make(chunk);
      if (text.empty() || !tried_.insert(std::hash<std::string>()(text)).second) return;
      candidate = std::make_unique<Candidate>(std::move(text), dialect_);
    });
    if (!candidate || candidate->functions.empty() || candidate->size() >= best_->size()) return false;
    if (candidate->axesInDoubt > best_->axesInDoubt || !test_(candidate->source.text, name)) return false;
    best_ = std::move(candidate);
    return true;
  }

  /// An edit may well make what the builder, the verifier, the printer or the reader refuses.
  /// Not even an internal error on so odd a program is worth losing the search for.
  static void attempt(FunctionRef<void()> work) {
    try {
      work();
    } catch (const InputError&) {
      return;
    } catch (const std::logic_error&) {
      return;
    }
  }

  std::string apply(const Edit& edit, Chunk& chunk) const {
    std::vector<Function> functions = best_->functions;
    for (Function& function : functions) edit.apply(function, chunk);
    if (chunk.end == 0) return {};
    for (const Function& function : functions) verify(function);
    return print(functions);
  }

  std::string dropFunctions(Chunk& chunk) const {
    std::vector<Function> kept;
    for (const Function& function : best_->functions) {
      if (!chunk.take()) kept.push_back(function);
    }
    return print(kept);
  }

  /// A line goes with all that is indented under it. This reaches what stands outside the functions,
  /// and a fault that shows only in the input's own spelling.
  std::string dropLines(Chunk& chunk) const {
    std::string kept;
    size_t droppedIndent = SIZE_MAX;
    for (const std::string_view line : splitAt(best_->source.text, '\n')) {
      if (isCode(line) && indentOf(line) <= droppedIndent) droppedIndent = chunk.take() ? indentOf(line) : SIZE_MAX;
      if (droppedIndent == SIZE_MAX) append(kept, line, '\n');
    }
    return kept;
  }

  /// The only function, without the class around it.
  std::string printAlone() const {
    if (best_->functions.size() != 1) return {};
    Diagnostics ignored;
    const Source bare{"", "@T.prim_func\ndef f():\n    pass\n"};
    return print(best_->functions, outlineModule(bare, best_->outline.dialect, ignored));
  }

  std::string print(std::span<const Function> functions) const { return print(functions, best_->outline); }
  std::string print(std::span<const Function> functions, const ModuleOutline& module) const {
    std::string text;
    printModuleHeader(text, module, module.dialect);
    for (const Function& function : functions) {
      if (&function != functions.data()) text += '\n';
      printFunction(text, function, module, module.dialect);
    }
    return best_->infersRegions ? withoutRegions(text) : text;
  }

  std::optional<Dialect> dialect_;
  InterestingnessTest test_;
  std::unique_ptr<Candidate> best_;
  /// The hashes of the texts that have had their turn.
  std::unordered_set<size_t> tried_;
};

}  // namespace

std::string reduce(const Source& source, std::optional<Dialect> dialect, InterestingnessTest test) {
  return Search(source, dialect, test).run();
}

size_t countLines(std::string_view text) { return std::ranges::count_if(splitAt(text, '\n'), isCode); }

}  // namespace tirflat
