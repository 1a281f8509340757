#pragma once

#include <vector>

#include "script/name_table.h"
#include "script/read/module.h"
#include "tirflat/ir/id_map.h"

namespace tirflat::script {

/// Gives each variable and buffer a Python name that no other in scope has. One that is free to keep its own name does.
class Namer {
 public:
  /// `function` is searched for the names that a new one must not take.
  Namer(const Function& function, const ModuleEnvironment& environment, Arena& arena);

  struct Spelling {
    /// Empty for what is not in scope.
    std::string_view name;
    /// For a variable: `name` is a buffer's, and this is its `data`.
    bool isData = false;
  };
  const Spelling& of(const Var* var) const { return vars_.get(var); }
  std::string_view of(const Buffer* buffer) const { return buffers_.get(buffer).name; }

  std::string_view define(const Var* var) { return define(var, var->name); }
  std::string_view define(const Var* var, std::string_view wanted);
  std::string_view define(const Buffer* buffer) { return define(buffer, buffer->name); }
  std::string_view define(const Buffer* buffer, std::string_view wanted);
  /// Also names the buffer's `data`.
  std::string_view defineOwner(const Buffer* buffer);

  /// For what only an attribute names, ahead of its definition or without one. It does not keep its name from others,
  /// so that the loop which a pragma is about has the same name.
  /// False if an announcement in scope has declared that name already.
  bool announce(const Var* var);
  std::string_view announce(const Buffer* buffer);
  /// Whether `buffer` was announced, and its name still means it.
  bool isAnnounced(const Buffer* buffer);
  size_t openScope() const { return definitions_.size(); }
  void closeScope(size_t mark);

 private:
  struct Name {
    explicit Name(std::string_view text) : text(text) {}

    std::string_view text;
    bool checked = false;
    bool taken = false;
    /// It names a function that this one calls, or the class that holds one.
    bool isCalled = false;
    /// Something in the function has it, if not here.
    bool occurs = false;
    uint32_t lastSuffix = 0;
    const Buffer* announces = nullptr;
    /// The variable that an announcement in scope declared.
    const Var* declares = nullptr;
  };
  struct Definition {
    Name* name;
    const Var* var;
    const Buffer* buffer;
  };

  bool isFree(Name& name);
  Name& freeName(std::string_view wanted);
  void noteCallees();
  void noteOccurringNames();

  const Function& function_;
  const ModuleEnvironment& environment_;
  Arena& arena_;
  NameTable<Name> names_;
  bool calleesNoted_ = false;
  bool occurrencesNoted_ = false;
  VarMap<Spelling> vars_;
  BufferMap<Spelling> buffers_;
  std::vector<Definition> definitions_;
};

}  // namespace tirflat::script
