#pragma once

#include "codegen/expr_printer.h"
#include "tirflat/analysis/kernel.h"

namespace tirflat::codegen {

/// Prints the body of a function.
class StmtPrinter {
 public:
  /// `result` names the pointer that an entry point gives its value through, if it has one.
  StmtPrinter(Frame& frame, std::string symbol, std::string result)
      : frame_(frame), expr_(frame), symbol_(std::move(symbol)), result_(std::move(result)) {}

  void printEntryPoint(Body body);
  void printBody(Body body);
  /// The constant data and kernels that the body uses, which stand before it.
  std::string takeDefinitions();

 private:
  /// A C function, or the body of a parallel loop: what frees its temporaries at its end, however it gets there.
  struct HeapRegion {
    std::vector<const Var*> temporaries;
    /// Empty if a failure can simply return.
    std::string exit;
    bool exitUsed = false;
    int loopDepth = 0;
  };

  /// What a kernel takes from its launcher.
  struct KernelInterface {
    std::vector<const Var*> parameters;
    /// Those that every thread reaches with the same values. The launcher checks them, so that it can return the
    /// failure.
    std::vector<const Assert*> preconditions;
    Expr dynamicSharedBytes = nullptr;
    std::optional<int64_t> minBlocks;
    bool runsFreely = false, hasWgmma = false;
  };

  // statements.cpp
  /// Gives the variable that `s` declares, if any.
  const Var* print(Stmt s);
  void printLet(const Let& let);
  void printEvaluate(Expr value);
  void printAssert(const Assert& assertion);
  void printIf(const If& branch);
  void printGuarded(Body body, Expr condition, bool holds);
  void printLoop(const For& loop);
  void printUnrollPragma(const For& loop);
  bool runsInParallel(const For& loop) const;
  void printParallelLoop(const For& loop, const std::string& header, const std::string& first);
  /// These two print the body of a parallel loop, and give whether it may fail.
  bool printIteration(Body body);
  bool printIterationApart(Body body);
  void printWhile(const While& loop);
  void printJump(const Jump& jump);
  /// An expression that is evaluated once, here, with any failure of its calls dealt with.
  Code settled(Expr e, std::string_view name);
  Code test(Expr condition);
  Code hold(const Code& value, DType type, std::string_view name, SourceLoc loc);
  void checkCalls();
  /// Makes a call that returns a status, and passes a failure on.
  void checkStatus(const Code& call);
  /// One statement that leaves the function with `status` if `condition` holds.
  void failIf(std::string_view condition, std::string_view status, std::string_view comment = {});

  // allocations.cpp
  const Var* printAllocate(const Allocate& allocate);
  void printConstant(const Allocate& allocate);
  const Var* printLocalArray(const Buffer& buffer);
  const Var* printSharedArray(const Buffer& buffer);
  const Var* printFragments(const Buffer& buffer);
  const Var* printTemporary(const Buffer& buffer);
  Expr lengthOf(const Buffer& buffer);
  int64_t fixedLengthOf(const Buffer& buffer);
  HeapRegion openRegion(Body body);
  void closeRegion();

  // hopper.cpp
  void printTensorMap(const Var* var, const Call& call);

  // kernels.cpp
  void printLaunch(const For& outermost);
  KernelInterface interfaceOf(int first, int end);
  std::vector<std::string> declareParameters(const Kernel& kernel, int first, int end);
  bool isHandedOver(const Var* root, const Kernel& kernel, int first, int end);
  void printKernelBody(const Kernel& kernel);
  Code launchSize(Expr size);
  std::string dimensions(const Kernel& kernel, ThreadAxis (*axis)(int));
  void printLaunchCall(const Kernel& kernel, const KernelInterface& interface, const std::string& name);

  Writer& out() { return *frame_.out; }

  Frame& frame_;
  ExprPrinter expr_;
  std::string symbol_;
  std::string result_;
  /// The name of the variable that holds the result of a C function while it cleans up.
  std::string status_;
  bool statusUsed_ = false;
  HeapRegion region_;
  int64_t stackBytes_ = 0;
  bool inParallelLoop_ = false;
  int parallelLoops_ = 0;
  std::vector<std::pair<const Var*, std::string>> constants_;
  std::string kernels_;
  /// Null outside a kernel.
  const KernelInterface* kernel_ = nullptr;
  /// The number of the last kernel's statement.
  int lastKernel_ = 0;
};

/// The statuses of a C entry point.
inline constexpr std::string_view kAssertionFailed = "1";
inline constexpr std::string_view kOutOfMemory = "2";
inline constexpr std::string_view kMisaligned = "3";

}  // namespace tirflat::codegen
