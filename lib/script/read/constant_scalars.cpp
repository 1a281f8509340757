// From TVM 0.25 `x = e` makes a mutable scalar, which is memory. Most are never assigned again, and as a let such a
// scalar can be a size, or part of an index that the analyzer sees through. A look ahead at the tokens tells which.

#include "script/read/reader.h"

namespace tirflat::script {
namespace {

class ScalarSurvey {
 public:
  explicit ScalarSurvey(Lexer lex) : lex_(lex) {}

  std::unordered_set<uint32_t> run() {
    while (!lex_.at(Tok::End)) surveyLine();
    return std::move(constants_);
  }

 private:
  struct Definition {
    const Symbol* name;
    int indent;
  };

  bool mayEndName() const {
    return lex_.at(Tok::Comma) || lex_.at(Tok::Colon) || lex_.at(Tok::RightParen) || lex_.at(Tok::RightBracket);
  }

  void surveyLine() {
    for (; !open_.empty() && open_.back().indent > lex_.indent(); open_.pop_back()) places_.erase(open_.back().name);
    bool amongNames = true;
    bool inAddress = false;
    for (bool isFirst = true; !lex_.at(Tok::End) && !lex_.accept(Tok::Newline); isFirst = false) {
      const Token token = lex_.token();
      const int indent = lex_.indent();
      lex_.advance();
      if (token.kind != Tok::Name) {
        const bool startsStatement = token.kind == Tok::Semicolon || token.kind == Tok::Colon;
        const bool joinsNames =
            token.kind == Tok::Comma || token.kind == Tok::LeftParen || token.kind == Tok::LeftBracket;
        amongNames = startsStatement || (amongNames && joinsNames);
        continue;
      }
      const auto known = places_.find(token.symbol);
      if (known != places_.end()) {
        const bool isPlace =
            lex_.at(Tok::Assign) || lex_.at(Tok::AugmentedAssign) || lex_.at(Tok::LeftBracket) || lex_.at(Tok::Dot);
        if (isPlace || inAddress || (amongNames && mayEndName())) constants_.erase(known->second);
      } else if (isFirst && (lex_.at(Tok::Assign) || lex_.at(Tok::Colon))) {
        places_.emplace(token.symbol, token.loc.offset);
        constants_.insert(token.loc.offset);
        open_.push_back({token.symbol, indent});
      }
      if (lex_.at(Tok::LeftBracket)) amongNames = false;
      inAddress = token.symbol->text == "address_of" || token.symbol->text == "meta_var";
    }
  }

  Lexer lex_;
  std::vector<Definition> open_;
  std::unordered_map<const Symbol*, uint32_t> places_;
  std::unordered_set<uint32_t> constants_;
};

}  // namespace

bool isNeverReassigned(Reader& r, AssignedName assigned) {
  if (!r.constantScalars) r.constantScalars = ScalarSurvey(*r.signature).run();
  return r.constantScalars->contains(assigned.loc.offset);
}

}  // namespace tirflat::script
