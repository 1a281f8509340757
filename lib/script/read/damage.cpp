// An open bracket or quote swallows the lines after it, and a line that lacks its indentation ends its function.
// While someone types, they are masked before the reader starts.

#include <algorithm>

#include "script/read/listener.h"

namespace tirflat::script {
namespace {

class Masker {
 public:
  Masker(Source& source, Diagnostics& diagnostics)
      : text_(source.text), diagnostics_(diagnostics), symbols_(arena_), lex_(source, symbols_, arena_) {}

  Damage run() {
    for (SourceLoc from{0};;) {
      try {
        for (lex_.seek(from, {static_cast<uint32_t>(text_.size())}); !lex_.at(Tok::End); lex_.advance()) takeToken();
        break;
      } catch (const InputError& error) {
        mask(error.diagnostic);
        // If nothing stands before it on its line, the lexer has yet to give that line's indentation.
        from = line_.end != 0 ? SourceLoc{lineOf(error.diagnostic.loc.offset)} : error.diagnostic.loc;
      }
    }
    maskOpenBrackets(0);
    // Not before, since the lexer's symbols point into the text.
    for (const Line& stray : strays_) std::fill(&text_[stray.begin], &text_[stray.end], ' ');
    return std::move(damage_);
  }

 private:
  struct Line {
    uint32_t begin = 0, end = 0;
    int indent = 0;
    Tok first = Tok::End, last = Tok::End;
  };

  uint32_t lineOf(uint32_t offset) const { return static_cast<uint32_t>(text_.rfind('\n', offset) + 1); }

  void mask(const Diagnostic& error) {
    damage_.try_emplace(lineOf(error.loc.offset), error);
    text_[error.loc.offset] = kMask;
  }

  void maskOpenBrackets(size_t kept) {
    for (; open_.size() > kept; open_.pop_back())
      mask({Severity::Error, {open_.back()}, "this bracket is never closed"});
  }

  void closeBracket(char opening) {
    const uint32_t here = lex_.loc().offset;
    // In `A[f(i]` the last bracket closes the first.
    for (size_t i = open_.size(); i > 0 && (i == open_.size() || open_[i - 1] >= lineOf(here)); --i) {
      if (text_[open_[i - 1]] != opening) continue;
      maskOpenBrackets(i);
      return open_.pop_back();
    }
    mask({Severity::Error, {here}, "this bracket closes nothing"});
  }

  void takeToken() {
    const Tok kind = lex_.token().kind;
    if (kind == Tok::Def || kind == Tok::Class) maskOpenBrackets(0);
    if (line_.end != 0 || line_.first == Tok::End) startLine();
    switch (kind) {
      case Tok::LeftParen:
      case Tok::LeftBracket:
      case Tok::LeftBrace: open_.push_back(lex_.loc().offset); break;
      case Tok::RightParen: closeBracket('('); break;
      case Tok::RightBracket: closeBracket('['); break;
      case Tok::RightBrace: closeBracket('{'); break;
      default: break;
    }
    if (kind != Tok::Newline) line_.last = kind;
    if (kind == Tok::Newline && open_.empty()) line_.end = lex_.loc().offset;
  }

  /// The line before is a stray if it would end its function, and the function goes on here.
  void startLine() {
    if (line_.first == Tok::Def) {
      functionIndent_ = line_.indent;
    } else if (line_.indent <= functionIndent_) {
      const bool isHeader = line_.first == Tok::At || line_.first == Tok::Class || line_.last == Tok::Colon;
      if (isHeader || lex_.indent() <= line_.indent) {
        functionIndent_ = -1;
      } else {
        diagnostics_.add({Severity::Error, {line_.begin}, "this line is indented less than the lines around it"});
        strays_.push_back(line_);
      }
    }
    line_ = {lex_.loc().offset, 0, lex_.indent(), lex_.token().kind};
  }

  std::string& text_;
  Diagnostics& diagnostics_;
  Arena arena_;
  SymbolTable symbols_;
  Lexer lex_;
  Damage damage_;
  std::vector<uint32_t> open_;
  std::vector<Line> strays_;
  Line line_;
  /// Of the `def` that the line stands under, or -1.
  int functionIndent_ = -1;
};

}  // namespace

Damage maskDamage(Source& source, Diagnostics& diagnostics) { return Masker(source, diagnostics).run(); }

const Diagnostic* findDamage(const Damage& damage, Lexer lex) {
  const auto next = damage.lower_bound(lex.lineStart().offset);
  if (next == damage.end()) return nullptr;
  while (!lex.at(Tok::Newline) && !lex.at(Tok::End)) lex.advance();
  return next->second.loc.offset < lex.loc().offset ? &next->second : nullptr;
}

}  // namespace tirflat::script
