#pragma once

#include "codegen/code.h"
#include "codegen/unit.h"
#include "tirflat/analysis/accesses.h"
#include "tirflat/analysis/fragments.h"

namespace tirflat::codegen {

/// The state of printing one function: where the text goes, and what is known and named there.
class Frame {
 public:
  Frame(Unit& unit, const Function& original);

  /// Ends the names and facts that arise while it lasts.
  class Scope {
   public:
    explicit Scope(Frame& frame) : frame_(frame), analyzer_(frame.analyzer) { frame.unit.names.openScope(); }
    Scope(const Scope&) = delete;
    ~Scope() { frame_.unit.names.closeScope(); }

   private:
    Frame& frame_;
    Analyzer::Scope analyzer_;
  };

  /// Names a variable in the innermost scope.
  std::string define(const Var* var, std::string_view wanted);
  std::string define(const Var* var) { return define(var, var->name); }
  void defineAtFileScope(const Var* var, std::string name);
  /// Gives `var` the name and the uses of `other`.
  void alias(const Var* var, const Var* other) { variables_[var].alias = other; }
  const std::string& nameOf(const Var* var) const { return variables_.get(var).name; }

  /// The name of a variable that the text is about to mention. To store through a pointer is not to read it.
  std::string use(const Var* var, bool reads = true);
  void appendUse(std::string& out, const Var* var, bool reads = true);
  bool isUsed(const Var* var) const { return variables_.get(var).used; }
  bool isRead(const Var* var) const { return variables_.get(var).read; }

  /// Whether the host could compute `e` before the launch.
  bool isKnownOnHost(Expr e) const;
  const std::string& useStream() {
    streamUsed = true;
    return stream;
  }

  /// The host's variables among these, each once, in the order of their definitions.
  std::vector<const Var*> hostVariables(std::vector<const Var*> vars) const;
  /// Whether all that `e` names is in scope, which in a kernel the host's other variables are not.
  bool canName(Expr e) const;

  std::string_view type(DType type, SourceLoc loc = {}) { return unit.prelude.type(type, loc); }
  /// What the C pointer points to. Void for nothing in particular.
  DType elementOf(const Var* pointer) const;
  /// Whether C's aliasing rule forbids a plain access of this type.
  bool isPunned(const Var* pointer, DType accessed) const;
  /// In bytes: what the accesses to this parameter or allocation need.
  int alignmentOf(const Var* root) const;
  bool isConstantData(const Var* pointer) const;
  bool isConst(const Var* pointer) const;
  /// Takes `written` from these accesses.
  void noteWrites(std::span<const Access> scope);
  const FragmentType& fragmentOf(const Var* data);
  /// Whether device code points into a thread's own memory. Nothing if only the address can tell.
  std::optional<bool> isPrivate(Expr pointer) const;
  /// "const float*" for a pointer.
  std::string typeOf(const Var* var);
  void requireOneAxis(const Buffer& buffer, SourceLoc loc) const;
  /// Whether the compiler must be kept from fusing this operator with a product.
  bool staysUnfused(const Binary& binary);
  /// "CUDA host code"
  std::string_view placeName() const;

  Unit& unit;
  /// A copy, since the analyzer makes nodes.
  Function function;
  Builder build;
  Analyzer analyzer;
  Aliases aliases;
  const Accesses accesses;

  Writer* out = nullptr;
  bool onDevice = false;
  /// Null outside a kernel.
  const std::vector<const Var*>* kernelParameters = nullptr;
  /// The roots that the kernel, or else the function, may write through.
  PointerSet<Var> written;
  /// 0 for a variable that is no tensor map.
  VarMap<size_t> tensorMapRanks;
  /// The variables that hold the statuses of the calls in the statement that is being printed.
  std::vector<std::string> pendingStatuses;
  /// The name of a launcher's stream.
  std::string stream;
  bool streamUsed = false;

 private:
  struct Variable {
    std::string name;
    const Var* alias = nullptr;
    uint32_t order = 0;
    bool onHost = false;
    bool used = false;
    bool read = false;
  };

  VarMap<Variable> variables_;
  std::optional<VarMap<FragmentType>> fragments_;
  std::optional<bool> hasSoftmax_;
  uint32_t definitions_ = 0;
};

}  // namespace tirflat::codegen
