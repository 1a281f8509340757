#include "script/read/value.h"

#include <algorithm>

namespace tirflat::script {

std::string_view nounFor(Value value) {
  switch (value.kind) {
    case Kind::Absent: return "nothing";
    case Kind::None: return "None";
    case Kind::Bool: return "a bool";
    case Kind::Int: return "an integer";
    case Kind::Unsigned:
    case Kind::Huge: return "an integer that is too large";
    case Kind::Float: return "a float";
    case Kind::String: return "a string";
    case Kind::Expr: return "an expression";
    case Kind::Buffer:
    case Kind::UnboundBuffer: return "a buffer";
    case Kind::Scalar: return "a mutable scalar";
    case Kind::Subscript: return "a region";
    case Kind::List: return "a list";
    case Kind::Dict: return "a dictionary";
    case Kind::Slice: return "a slice";
    case Kind::Datum: return "an object";
    case Kind::Type: return "a type";
    case Kind::Layout: return "a layout";
    case Kind::LayoutAxis: return "an axis of a layout";
    case Kind::Lambda: return "a lambda";
    case Kind::StatementCall: return "a statement";
    case Kind::Namespace: return "a module";
    case Kind::Builtin:
    case Kind::Function: return "a function that is not called";
  }
  return {};
}

void expected(std::string_view wanted, Value found) {
  fail(found.loc, "expected ", wanted, ", found ", nounFor(found));
}

void Arguments::match(std::span<const std::string_view> parameters, size_t required, std::span<Value> values) const {
  if (positional.size() > parameters.size()) {
    fail(positional[parameters.size()].loc, "too many arguments: '", callee, "' takes at most ", parameters.size());
  }
  std::copy(positional.begin(), positional.end(), values.begin());
  for (const Keyword& keyword : keywords) {
    const auto parameter = std::find(parameters.begin(), parameters.end(), keyword.name);
    if (parameter == parameters.end()) {
      fail(keyword.value.loc, "'", callee, "' has no argument '", keyword.name, "'",
           didYouMean(keyword.name, parameters));
    }
    Value& value = values[static_cast<size_t>(parameter - parameters.begin())];
    if (!value.is(Kind::Absent)) fail(keyword.value.loc, "the argument '", keyword.name, "' is given twice");
    value = keyword.value;
  }
  for (size_t i = 0; i < values.size(); ++i) {
    if (!values[i].is(Kind::Absent)) continue;
    if (i < required) fail(loc, "'", callee, "' needs the argument '", parameters[i], "'");
    values[i].loc = loc;
  }
}

}  // namespace tirflat::script
