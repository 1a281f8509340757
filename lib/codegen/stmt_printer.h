#pragma once

#include "codegen/expr_printer.h"

namespace tirflat::codegen {

/// Prints the body of a function.
class StmtPrinter {
 public:
  /// `result` names the pointer that an entry point gives its value through, if it has one.
  StmtPrinter(Frame& frame, std::string symbol, std::string result)
      : frame_(frame), expr_(frame), symbol_(std::move(symbol)), result_(std::move(result)) {}

  void printEntryPoint(Body body);
  void printDeviceFunction(Body body) { printBody(body); }
  /// The constant data and kernels that the body uses, which stand before it.
  std::string takeDefinitions();

 private:
  /// A C function, or the body of a parallel loop: what frees its temporaries at its end, however it gets there.
  struct HeapRegion {
    std::vector<const Var*> temporaries;
    VarSet onHeap;
    /// Empty if a failure can simply return.
    std::string exit;
    bool exitUsed = false;
    int loopDepth = 0;
  };

  /// What the body of a kernel asks of its launch.
  struct Kernel {
    int64_t staticSharedBytes = 0;
    Expr dynamicSharedBytes = nullptr;
    std::optional<int64_t> minBlocks;
    /// Those that every thread reaches with the same values. The launcher checks them, so that it can return the
    /// failure.
    std::vector<const Assert*> preconditions;
    /// No branch, loop or jump stands before the statement at hand.
    bool reachedByAll = true;
  };

  /// The nest of launches that makes a kernel.
  struct Launch {
    std::vector<const For*> loops;
    /// Null for 1.
    Expr grid[3] = {};
    Expr block[3] = {};
  };

  // statements.cpp
  void printBody(Body body);
  /// Gives the variable that `s` declares, if any.
  const Var* print(Stmt s);
  void printLet(const Let& let);
  void printEvaluate(Expr value);
  void printPrefetch(const Call& call);
  void printAssert(const Assert& assertion);
  void printIf(const If& branch);
  void printGuarded(Body body, Expr condition, bool holds);
  void printLoop(const For& loop);
  void printUnrollPragma(const For& loop);
  bool runsInParallel(const For& loop) const;
  void printParallelLoop(const For& loop, const std::string& header);
  void printWhile(const While& loop);
  void printJump(const Jump& jump);
  /// An expression that is evaluated once, here, with any failure of its calls dealt with.
  Code settled(Expr e, std::string_view name);
  Code test(Expr condition);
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

  // kernels.cpp
  void printLaunch(const For& outermost);
  Launch launchOf(const For& outermost);
  void printKernelBody(const Launch& launch);
  std::vector<std::string> kernelParameters(const std::vector<const Var*>& captures, const For& kernel);
  std::string launchBounds(const Launch& launch, const Kernel& kernel);
  void checkLimits(const Launch& launch, const Kernel& kernel);
  Code launchSize(Expr size);
  std::string dimensions(const Expr (&extents)[3]);
  void printLaunchCall(const Launch& launch, const Kernel& kernel, const std::string& name,
                       const std::string& arguments);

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
  Kernel* kernel_ = nullptr;
};

/// The statuses of a C entry point.
inline constexpr std::string_view kAssertionFailed = "1";
inline constexpr std::string_view kOutOfMemory = "2";
inline constexpr std::string_view kMisaligned = "3";

/// Refuses a store that gives one element different values in different threads. `launches` is the kernel's nest.
void refuseRaces(Frame& frame, std::span<const For* const> launches);

}  // namespace tirflat::codegen
