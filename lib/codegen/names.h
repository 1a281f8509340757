#pragma once

#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

namespace tirflat::codegen {

bool isIdentifier(std::string_view name);
/// `name` with an underscore for every character that an identifier cannot hold.
std::string toIdentifier(std::string_view name);
/// A keyword of C or C++, or a type or variable that generated code relies on.
bool isKeyword(std::string_view name);
/// A function that the headers of generated code declare.
bool isLibraryFunction(std::string_view name);

/// Hands out identifiers that stay close to the source's names, and hide nothing that is in scope.
class Names {
 public:
  /// Takes exactly this name at file scope. False if it was taken.
  bool claim(const std::string& name) { return taken_.insert(name).second; }
  std::string global(std::string_view wanted) { return take(wanted).name; }
  /// Taken until the innermost open scope closes.
  std::string local(std::string_view wanted) { return locals_.emplace_back(take(wanted)).name; }

  void openScope() { scopes_.push_back(locals_.size()); }
  void closeScope();

 private:
  struct Local {
    std::string name;
    int* suffix;
    int earlierSuffix;
  };

  Local take(std::string_view wanted);

  std::unordered_set<std::string> taken_;
  /// The last number put after each name, so that many variables of one name take linear time.
  std::unordered_map<std::string, int> suffixes_;
  std::vector<Local> locals_;
  std::vector<size_t> scopes_;
};

}  // namespace tirflat::codegen
