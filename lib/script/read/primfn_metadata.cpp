// The `#[metadata]` of the `primfn` text: JSON with a list of nodes, which name each other by their places in it.

#include "script/read/primfn.h"

namespace tirflat::script {
namespace {

class NodeGraph {
 public:
  NodeGraph(Reader& r, Value json) : r_(r), json_(json), nodes_(member(json, "nodes")) {}

  Value reducer(int64_t index) {
    const Value root = element(nodes_, toInteger(member(json_, "root")));
    const Values keys = itemsOf(member(root, "keys"));
    const auto key = std::ranges::find(keys, "tir.CommReducer", &toString);
    const Value node = child(child(root, key - keys.begin()), index);
    const auto exprs = [&](std::string_view name) {
      const Value array = field(node, name);
      ExprList all;
      for (const Value& place : itemsOf(member(array, "data"))) all.push_back(expr(element(nodes_, toInteger(place))));
      return all;
    };
    const auto vars = [&](std::string_view name) {
      VarList all;
      for (const Expr e : exprs(name)) all.push_back(toVar(Value::of(e, node.loc)));
      return r_.build.list(all);
    };
    const Reducer result{vars("lhs"), vars("rhs"), r_.build.list(exprs("result")),
                         r_.build.list(exprs("identity_element"))};
    for (const size_t count : {result.left.size(), result.right.size(), result.identities.size()}) {
      if (count != result.results.size()) fail(node.loc, "the lists of this combiner differ in length");
    }
    return Value::of(r_.build.datum(Datum{.kind = DatumKind::Reducer, .reducer = r_.build.arena().make(result)}),
                     node.loc);
  }

 private:
  static const Value& member(Value object, std::string_view key) {
    for (size_t i = 0; object.is(Kind::Dict) && i < object.items->size(); i += 2) {
      if (toString((*object.items)[i]) == key) return (*object.items)[i + 1];
    }
    fail(object.loc, "this part of the metadata lacks \"", key, "\"");
  }
  static Value element(const Value& list, int64_t index) {
    if (static_cast<size_t>(index) >= itemsOf(list).size()) fail(list.loc, "this list has no element ", index);
    return itemsOf(list)[index];
  }
  static std::string_view text(Value node, std::string_view name) {
    return toString(member(member(node, "attrs"), name));
  }
  Value child(Value array, int64_t index) const {
    return element(nodes_, toInteger(element(member(array, "data"), index)));
  }
  Value field(Value node, std::string_view name) const {
    return element(nodes_, parseNumber<int64_t>(text(node, name)).value_or(-1));
  }

  /// A node's kind is its name after `T.` too.
  Expr expr(Value node) {
    constexpr int kMostNodes = 1000;
    if (++visited_ > kMostNodes) fail(node.loc, "this combiner has more than ", kMostNodes, " nodes");
    std::string_view kind = toString(member(node, "type_key"));
    if (kind.starts_with("tir.")) kind.remove_prefix(4);
    const Value type = r_.string(text(node, "dtype"), node.loc);
    if (kind == "Var") {
      const Var*& var = vars_[node.items];
      return var ? var : var = r_.makeVar(r_.build.text('x', vars_.size()), {toDType(type)}, node.loc);
    }
    ValueList operands;
    if (kind == "IntImm" || kind == "FloatImm" || kind == "Cast") operands.push_back(type);
    const auto add = [&](std::string_view name) { operands.push_back(Value::of(expr(field(node, name)), node.loc)); };
    if (kind == "IntImm" || kind == "FloatImm") {
      const std::optional<int64_t> integer = parseNumber<int64_t>(text(node, "value"));
      const std::optional<double> real = parseNumber<double>(text(node, "value"));
      if (!real) fail(node.loc, "malformed number");
      operands.push_back(integer ? Value::ofInteger(*integer, node.loc) : Value::ofReal(*real, node.loc));
    } else if (kind == "Select") {
      for (const std::string_view name : {"condition", "true_value", "false_value"}) add(name);
    } else if (kind == "Cast" || kind == "Not") {
      add(kind == "Cast" ? "value" : "a");
    } else if (r_.symbols.intern(kind)->builtin().kind == BuiltinKind::Operator) {
      for (const std::string_view name : {"a", "b"}) add(name);
    } else {
      fail(node.loc, "a combiner with a node of the kind '", kind, "' cannot be read");
    }
    return toExpr(r_, callBuiltin(r_, r_.symbols.intern(kind), {kind, node.loc, operands}));
  }

  Reader& r_;
  Value json_;
  Value nodes_;
  std::unordered_map<const Values*, const Var*> vars_;
  int visited_ = 0;
};

}  // namespace

Value reducerInMetadata(Reader& r, Value metadata, int64_t index) { return NodeGraph(r, metadata).reducer(index); }

}  // namespace tirflat::script
