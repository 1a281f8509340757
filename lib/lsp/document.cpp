#include "lsp/document.h"

#include <algorithm>

#include "tirflat/ir/walk.h"

namespace tirflat::lsp {
namespace {

/// Each line keeps its number.
std::string decode(const Lines& text) {
  std::string bytes = text.text();
  if (bytes.find('\r') != std::string::npos) {
    bytes.clear();
    for (size_t i = 0; i < text.count(); ++i) append(bytes, i == 0 ? "" : "\n", text.line(i));
  }
  // `decodeScript` would refuse the whole file for it. The lexer refuses this one at its place.
  std::ranges::replace(bytes, '\0', '\1');
  return decodeScript("", std::move(bytes)).text;
}

bool isInWord(char c) { return c == '_' || (c & 0x80) != 0 || std::isalnum(c) != 0; }

Span spanOf(const Mention& mention) { return {mention.loc.offset, mention.end()}; }

}  // namespace

Document::Document(const Lines& text, std::optional<Dialect> dialect)
    : lines_(decode(text)), index_({"", lines_.text()}, dialect) {}

Span Document::tokenAt(SourceLoc loc) const {
  const std::string& text = lines_.text();
  const uint32_t begin = loc.known() ? std::min(loc.offset, static_cast<uint32_t>(text.size())) : 0;
  uint32_t end = begin;
  while (isInWord(text[end])) ++end;
  return {begin, end > begin || text[end] == '\n' || end == text.size() ? end : end + 1};
}

std::span<const Mention> Document::mentionsIn(Span span) const {
  const auto from = [&](uint32_t offset) {
    return std::ranges::lower_bound(index_.mentions, offset, {}, [](const Mention& one) { return one.loc.offset; });
  };
  return {from(span.begin), from(span.end)};
}

const Mention* Document::mentionAt(uint32_t offset) const {
  const std::span<const Mention> before = mentionsIn({0, offset + 1});
  return !before.empty() && offset <= before.back().end() ? &before.back() : nullptr;
}

const Mention* Document::accessAround(uint32_t offset) const {
  const std::span<const Mention> before = mentionsIn({0, offset + 1});
  if (before.empty() || !before.back().statement.known()) return nullptr;
  // Here the brackets match.
  const std::string& text = index_.source.text;
  int depth = 0;
  for (uint32_t at = offset; at > before.back().statement.offset;) {
    depth += text[--at] == ']' ? 1 : text[at] == '[' ? -1 : 0;
    if (depth >= 0) continue;
    if (const Mention* name = mentionAt(at); name && name->buffer) return name;
    depth = 0;
  }
  return nullptr;
}

Function* Document::functionAt(uint32_t offset) {
  const std::vector<FunctionOutline>& all = index_.outline.functions;
  const auto found =
      std::ranges::upper_bound(all, offset, {}, [](const FunctionOutline& one) { return one.end.offset; });
  return found != all.end() && found->begin.offset <= offset ? &index_.functions[found - all.begin()] : nullptr;
}

std::optional<Span> Document::definition(uint32_t offset) const {
  const Mention* mention = mentionAt(offset);
  return mention ? std::optional(tokenAt(mention->definition)) : std::nullopt;
}

std::vector<Span> Document::references(uint32_t offset, bool withDefinition) const {
  const Mention* mention = mentionAt(offset);
  if (!mention) return {};
  std::vector<Span> spans;
  for (const Mention& other : index_.mentions) {
    if (other.definition == mention->definition && (withDefinition || other.loc != other.definition))
      spans.push_back(spanOf(other));
  }
  return spans;
}

Span Document::suiteAt(uint32_t offset) const {
  const auto first = static_cast<size_t>(lines_.positionOf(offset).line);
  std::string_view last = lines_.line(first);
  const size_t outer = last.find_first_not_of(" \t");
  for (size_t number = first + 1; number < lines_.count(); ++number) {
    const std::string_view line = lines_.line(number);
    const size_t indent = line.find_first_not_of(" \t");
    if (indent == std::string_view::npos || line[indent] == '#') continue;
    if (indent <= outer && line[indent] != ')') break;
    last = line;
  }
  return {offset, static_cast<uint32_t>(last.data() - lines_.text().data() + last.find_last_not_of(" \t") + 1)};
}

std::vector<Entry> Document::outline() const {
  std::vector<Entry> entries;
  for (size_t i = 0; i < index_.functions.size(); ++i) {
    const Function& function = index_.functions[i];
    const FunctionOutline& place = index_.outline.functions[i];
    if (place.name.empty()) continue;
    const Span name = tokenAt(function.loc.known() ? function.loc : place.begin);
    const auto end = static_cast<uint32_t>(lines_.text().find_last_not_of(" \t\n", place.end.offset - 1) + 1);
    const Span whole{place.begin.offset, std::max(end, name.end)};
    entries.push_back({Entry::Kind::Function, place.name, "", whole, name});
    for (const Mention& mention : mentionsIn(whole)) {
      if (mention.kind == Mention::Kind::Buffer && mention.loc == mention.definition)
        entries.push_back(
            {Entry::Kind::Buffer, mention.name, describeBuffer(*mention.buffer), spanOf(mention), spanOf(mention)});
    }
    walkStmts(function.body, [&](Stmt s) {
      // The reader adds a root block, at the function's own place.
      const Block* block = s->as<Block>();
      if (!block || block->loc == function.loc || block->name.find_first_not_of(" \t\n") == std::string_view::npos)
        return;
      entries.push_back({Entry::Kind::Block, block->name, "", suiteAt(s->loc.offset), tokenAt(s->loc)});
    });
  }
  std::ranges::stable_sort(entries, {}, [](const Entry& entry) { return entry.whole.begin; });
  return entries;
}

}  // namespace tirflat::lsp
