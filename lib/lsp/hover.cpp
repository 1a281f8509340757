// What a name is, and what the analyzer proves of it at that place.

#include <algorithm>
#include <utility>

#include "lsp/document.h"
#include "tirflat/arith/scoped_rewriter.h"

namespace tirflat::lsp {
namespace {

using Kind = Mention::Kind;

std::string describeTuple(Exprs items) {
  std::string text = "(";
  for (const Expr& item : items) append(text, &item == items.data() ? "" : ", ", describe(item));
  return text + (items.size() == 1 ? ",)" : ")");
}

std::string describeType(const Var& var) {
  if (!var.type.isHandle() || var.pointee.isVoid()) return concat("T.", var.type);
  return concat("T.handle(\"", var.pointee, "\", \"", var.scope.name, "\")");
}

/// Walks to the place of one mention, and asks the analyzer there.
class Prober final : public ScopedRewriter {
 public:
  /// `access` is the buffer whose indices are asked about, or null.
  Prober(Builder& build, const Mention& mention, const Mention* access, uint32_t lineEnd)
      : ScopedRewriter(build), mention_(mention), access_(access), lineEnd_(lineEnd) {}

  std::vector<std::string> probe() {
    // A variable never changes, so what holds at its definition holds wherever the walk does not get to.
    if (mention_.kind == Kind::Variable) askOfName();
    apply(build.function().body);
    std::vector<std::string> facts;
    if (!thread_.empty()) facts.push_back(concat("It is bound to `", thread_, "`."));
    if (!range_.empty()) facts.push_back(concat("Here it is ", range_, "."));
    facts.insert(facts.end(), indices_.begin(), indices_.end());
    return facts;
  }

 private:
  bool isAtPlace(SourceLoc loc) const {
    return loc.known() && loc.offset >= mention_.statement.offset && loc.offset <= lineEnd_;
  }

  void rewriteStmt(Stmt s, StmtList& out) override {
    out.push_back(s);
    const bool isPlace = isAtPlace(s->loc);
    const bool teachesNothing = s->as<Store>() || s->as<Evaluate>();
    const bool isPast = s->loc.known() && s->loc.offset > lineEnd_;
    if (isPast || (!isPlace && teachesNothing)) return;
    if (isPlace && !std::exchange(hasArrived_, true)) askOfName();
    if (const Store* store = s->as<Store>(); store && isPlace) askOfAccess(s->loc, *store->buffer, store->indices);
    descend(s);
  }

  Expr rewriteExpr(Expr e) override {
    if (!hasArrived_) return e;
    if (const Load* load = e->as<Load>()) askOfAccess(e->loc, *load->buffer, load->indices);
    return descend(e);
  }

  void noteLoop(const For& loop) override {
    ScopedRewriter::noteLoop(loop);
    counters_.push_back(loop.var);
    if (loop.var == mention_.expr) thread_ = loop.thread.tag;
    noteDefinition(loop.var);
  }
  void noteAxis(const BlockAxis& axis) override {
    ScopedRewriter::noteAxis(axis);
    counters_.push_back(axis.var);
    noteDefinition(axis.var);
  }
  void noteValue(const Var* var, Expr value) override {
    ScopedRewriter::noteValue(var, value);
    noteDefinition(var);
  }
  void noteDefinition(const Var* var) {
    if (var == mention_.expr) askOfName();
  }

  void openScope() override {
    ScopedRewriter::openScope();
    counts_.push_back(counters_.size());
  }
  void closeScope() override {
    ScopedRewriter::closeScope();
    counters_.resize(counts_.back());
    counts_.pop_back();
  }

  void askOfName() {
    if (mention_.expr) range_ = describeRange(mention_.expr);
  }

  void askOfAccess(SourceLoc loc, const Buffer& buffer, Exprs indices) {
    if (!access_ || loc != access_->loc || !indices_.empty()) return;
    askOfName();
    for (size_t d = 0; d < indices.size(); ++d) {
      const std::string range = describeRange(indices[d]);
      indices_.push_back(concat("The index `", describe(indices[d]), "` is ", range, range.empty() ? "" : ", and is ",
                                liesWithin(indices[d], buffer.shape[d]) ? "within" : "not proved to be within",
                                " the extent `", describe(buffer.shape[d]), "` of `", buffer.name, "`."));
    }
  }

  bool liesWithin(Expr index, Expr extent) {
    const Linear size = analyzer.linear(extent);
    const Interval bounds = analyzer.bounds(index);
    if (bounds.lo >= 0 && bounds.hasUpper() && analyzer.provesLess(bounds.hi, size)) return true;
    if (const Ramp* ramp = index->as<Ramp>(); ramp && !index->type.isScalable()) {
      const Expr last = build.add(ramp->base, build.mul(ramp->stride, index->type.lanes - 1));
      return liesWithin(ramp->base, extent) && liesWithin(last, extent);
    }
    return index->type.isIndex() && analyzer.proves(compare(BinaryOp::GreaterEqual, index, build.integer(0))) &&
           analyzer.proves(compare(BinaryOp::Less, index, extent));
  }

  Expr compare(BinaryOp op, Expr left, Expr right) {
    build.promote(left, right);
    return build.binary(op, left, right);
  }

  /// "from 0 to `n - 1`". Empty if nothing is proved.
  std::string describeRange(Expr e) {
    if (!e->type.isInteger()) return {};
    const Interval bounds = analyzer.bounds(e);
    if (bounds.isPoint()) return concat("always ", bounds.lo);
    // The limits of the type are no news.
    const bool isWide = e->type.bits >= 32;
    std::string lowest = bounds.hasLower() && (!isWide || bounds.lo > e->type.minValue()) ? concat(bounds.lo) : "";
    std::string highest = bounds.hasUpper() && (!isWide || bounds.hi < e->type.maxValue()) ? concat(bounds.hi) : "";
    int64_t factor = 1;
    if (e->type.isIndex() && !analyzer.isData(e)) {
      const Linear sum = analyzer.linear(e);
      factor = analyzer.knownFactor(sum);
      const std::optional<IndexRange> range =
          lowest.empty() || highest.empty() ? analyzer.range(sum, counters_) : std::nullopt;
      if (range && range->lowest != range->highest) {
        if (lowest.empty()) lowest = concat('`', describe(analyzer.expr(range->lowest, e->type)), '`');
        if (highest.empty()) highest = concat('`', describe(analyzer.expr(range->highest, e->type)), '`');
      }
    }
    const std::string limits = lowest.empty()    ? (highest.empty() ? "" : "at most " + highest)
                               : highest.empty() ? "at least " + lowest
                                                 : concat("from ", lowest, " to ", highest);
    return factor > 1 ? concat("a multiple of ", factor, limits.empty() ? "" : " ", limits) : limits;
  }

  const Mention& mention_;
  const Mention* access_;
  /// Of the mention's line.
  uint32_t lineEnd_;
  /// The variables of the loops and axes around the walk, and how many there were as each scope opened.
  std::vector<const Var*> counters_;
  std::vector<size_t> counts_;
  bool hasArrived_ = false;

  std::string_view thread_;
  std::string range_;
  std::vector<std::string> indices_;
};

std::string describeSignature(const Function& function) {
  std::string text = concat("def ", function.name, "(");
  for (const Param& param : function.params) {
    append(text, &param == function.params.data() ? "" : ", ", param.buffer ? param.buffer->name : param.var->name,
           ": ", param.buffer ? describeBuffer(*param.buffer) : describeType(*param.var));
  }
  return concat(text, ")", function.returnType.isVoid() ? "" : concat(" -> T.", function.returnType));
}

}  // namespace

std::string describeBuffer(const Buffer& buffer) {
  std::string text = concat("T.Buffer(", describeTuple(buffer.shape), ", \"", buffer.dtype, '"');
  if (!buffer.strides.empty()) append(text, ", strides=", describeTuple(buffer.strides));
  if (buffer.elemOffset) append(text, ", elem_offset=", describe(buffer.elemOffset));
  return concat(text, ", scope=\"", buffer.scope().name, "\")");
}

std::optional<Hover> Document::hover(uint32_t offset) {
  const Mention* mention = mentionAt(offset);
  const bool isSubscripted = mention && mention->buffer && index_.source.text[mention->end()] == '[';
  const Mention* access = isSubscripted ? mention : accessAround(offset);
  Hover hover{mention ? Span{mention->loc.offset, mention->end()} : tokenAt({offset})};
  if (!mention) mention = access;
  if (!mention) return std::nullopt;

  const std::string_view name = mention->name;
  const std::string_view line = lines_.line(lines_.positionOf(mention->definition.offset).line);
  hover.declaration = line.substr(std::min(line.find_first_not_of(" \t"), line.size()));
  switch (mention->kind) {
    case Kind::Unknown: hover.facts.emplace_back("Its definition has an error, or depends on one."); break;
    case Kind::Variable: hover.declaration = concat(name, ": ", describeType(mention->expr->cast<Var>())); break;
    case Kind::Buffer: hover.declaration = concat(name, ": ", describeBuffer(*mention->buffer)); break;
    case Kind::Scalar:
      hover.declaration = concat(name, ": T.", mention->buffer->dtype);
      hover.facts.push_back(concat("It is a mutable scalar in `", mention->buffer->scope().name, "` memory."));
      break;
    case Kind::Alias:
      if (mention->integer) hover.declaration = concat(name, " = ", *mention->integer);
      break;
    case Kind::Function:
      if (const Function* callee = functionAt(mention->definition.offset))
        hover.declaration = describeSignature(*callee);
      break;
  }
  if (Function* function = functionAt(offset); function && (access || mention->expr)) {
    Builder build(*function);
    const uint32_t lineEnd = lines_.offsetOf({lines_.positionOf(offset).line, INT64_MAX});
    for (std::string& fact : Prober(build, *mention, access, lineEnd).probe()) hover.facts.push_back(std::move(fact));
  }
  return hover;
}

}  // namespace tirflat::lsp
