#pragma once

// What an editor asks of one version of a text, apart from the protocol.

#include "lsp/lines.h"
#include "tirflat/script/name_index.h"

namespace tirflat::lsp {

struct Hover {
  Span span;
  /// One line of TVMScript.
  std::string declaration;
  /// Sentences in Markdown.
  std::vector<std::string> facts;
};

/// An entry of the outline.
struct Entry {
  /// The protocol's numbers.
  enum class Kind : uint8_t { Block = 3, Function = 12, Buffer = 18 };

  Kind kind;
  std::string_view name;
  std::string detail;
  Span whole;
  Span nameSpan;
};

class Document {
 public:
  Document(const Lines& text, std::optional<Dialect> dialect);

  /// All offsets are into these. They differ from the editor's in their endings, and in what `decodeScript` drops.
  const Lines& lines() const { return lines_; }
  const std::vector<Diagnostic>& diagnostics() const { return index_.diagnostics.all(); }
  /// The word or other character that a message points at.
  Span tokenAt(SourceLoc loc) const;

  std::optional<Span> definition(uint32_t offset) const;
  std::vector<Span> references(uint32_t offset, bool withDefinition) const;
  /// In the order of the text. Those that lie within an entry follow it.
  std::vector<Entry> outline() const;
  /// The analyzer adds nodes to the function's arena.
  std::optional<Hover> hover(uint32_t offset);

 private:
  /// A cursor just after a name is on it too.
  const Mention* mentionAt(uint32_t offset) const;
  /// The buffer of the innermost subscript around `offset`.
  const Mention* accessAround(uint32_t offset) const;
  /// Those that start in `span`.
  std::span<const Mention> mentionsIn(Span span) const;
  /// From `offset` to the end of the lines that are indented under its own.
  Span suiteAt(uint32_t offset) const;
  /// Null outside the functions.
  Function* functionAt(uint32_t offset);

  Lines lines_;
  NameIndex index_;
};

/// `T.Buffer((16, n), "float32", scope="shared")`
std::string describeBuffer(const Buffer& buffer);

}  // namespace tirflat::lsp
