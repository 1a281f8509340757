// What the language server asks of a text: the reader goes on after any error, and every place has an answer.

#include "fuzzing.h"
#include "lsp/document.h"
#include "script_mutator.h"

void tirflat::fuzz(std::string_view input) {
  lsp::Document document(lsp::Lines(std::string(input)), std::nullopt);
  const auto size = static_cast<uint32_t>(document.lines().text().size());
  for (const Diagnostic& diagnostic : document.diagnostics())
    require(document.tokenAt(diagnostic.loc).end <= size, "a message lies outside the text");
  for (const lsp::Entry& entry : document.outline()) {
    require(
        entry.whole.begin <= entry.nameSpan.begin && entry.nameSpan.end <= entry.whole.end && entry.whole.end <= size,
        "a name lies outside its entry of the outline");
  }
  for (uint32_t offset = 0; offset <= size; offset += 1 + size / 32) {
    document.hover(offset);
    if (document.definition(offset))
      require(!document.references(offset, true).empty(), "a name is not its own reference");
  }
}
