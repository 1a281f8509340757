// Annotations, and the nodes of attributes.

#include "script/print/printer.h"

namespace tirflat::script {
namespace {

void printReducer(Printer& p, const Reducer& reducer) {
  const size_t scope = p.names.openScope();
  VarList parameters(reducer.left);
  parameters.append(reducer.right);
  p.out("T.comm_reducer(lambda ");
  p.commaSeparated(parameters, [&](const Var* var) { p.out(p.names.define(var)); });
  p.out(": ");
  p.inLambda = true;
  reducer.results.size() == 1 ? print(p, reducer.results[0]) : printTuple(p, reducer.results);
  p.inLambda = false;
  p.out(", [", reducer.identities, "])");
  p.names.closeScope(scope);
}

void printPairs(Printer& p, std::span<const Datum* const> items) {
  for (size_t i = 0; i < items.size(); i += 2) p.out(i == 0 ? "{" : ", ", items[i], ": ", items[i + 1]);
  p.out('}');
}

}  // namespace

void print(Printer& p, const Datum* datum) {
  switch (datum->kind) {
    case DatumKind::None: return p.out("None");
    case DatumKind::Buffer: return p.out(datum->buffer);
    case DatumKind::Dict: return datum->items.empty() ? print(p, datum->entries) : printPairs(p, datum->items);
    case DatumKind::Reducer: return printReducer(p, *datum->reducer);
    case DatumKind::Verbatim: return p.out(datum->name);
    case DatumKind::Expr:
      if (p.isClassic() || datum->expr->type != kBool || !datum->integer()) return print(p, datum->expr);
      return *datum->integer() != 0 ? p.out("True") : p.out("False");
    case DatumKind::List: return p.out('[', datum->items, ']');
    case DatumKind::Object:
      p.out(datum->name, '(', datum->items);
      printKeywords(p, datum->entries, datum->items.empty());
      return p.out(')');
  }
}

void printKey(Printer& p, std::string_view key) {
  if (!p.converts() || !key.starts_with(p.isClassic() ? "tirx." : "tir.")) return p.out(Quoted{key});
  p.out(Quoted{concat(p.isClassic() ? "tir" : "tirx", key.substr(key.find('.')))});
}

void print(Printer& p, Annotations entries) {
  p.out('{');
  p.commaSeparated(entries, [&](const Annotation& entry) {
    printKey(p, entry.key);
    p.out(": ", entry.value);
  });
  p.out('}');
}

void printKeywords(Printer& p, Annotations keywords, bool first) {
  for (const Annotation& keyword : keywords) {
    if (!std::exchange(first, false)) p.out(", ");
    p.out(keyword.key, '=', keyword.value);
  }
}

void printAnnotations(Printer& p, Annotations annotations) {
  if (!annotations.empty()) p.out(", annotations=", annotations);
}

}  // namespace tirflat::script
