#pragma once

// What the command line says, as plain data. An empty string is an option that was not given.

#include <variant>

#include "tirflat/interp/interpreter.h"

namespace tirflat {

struct CommonOptions {
  std::string config;
  std::string function;
  std::string inputDialect;
  std::string diagnostics = "text";
  std::string color = "auto";
  bool warningsAreErrors = false;
  bool remarks = false;
  bool verbose = false;
};

/// For whatever interprets a function.
struct ExecutionOptions {
  /// NAME=VALUE
  std::vector<std::string> args;
  uint64_t seed = 0;
  RunOptions run;
};

struct CompileCommand {
  std::string input = "-";
  std::string output = "-";
  std::optional<std::string> pipeline;
  std::string emit;
  std::string dialect;
  std::string arch;
  std::string manifest;
  std::string header;
  std::optional<std::string> symbolPrefix;
  std::string abi;
  bool fastMath = false;
  bool lineInfo = false;
  std::vector<std::string> printAfter;
  /// NAME=VALUE
  std::vector<std::string> specialize;
  ExecutionOptions execution;
  /// 0 leaves the number of threads to tirflat.
  int jobs = 0;
  bool keepGoing = false;
  bool checkPasses = false;
  bool verifyEach = false;
  bool splitInputFile = false;
  bool verifyDiagnostics = false;
  bool printChanged = false;
  bool timing = false;
};

struct RunCommand {
  std::string input = "-";
  /// NAME=FILE.npy
  std::vector<std::string> saves;
  ExecutionOptions execution;
};

struct DiffCommand {
  /// Two or more files, or one folder or log.
  std::vector<std::string> inputs;
  bool byRunning = false;
  /// `--prove`, which sets `byRunning` too.
  bool byProof = false;
  ExecutionOptions execution;
};

struct ReduceCommand {
  std::string input = "-";
  std::string output = "-";
  std::string test;
  std::string match;
  /// In seconds. 0 leaves it to tirflat.
  int timeout = 0;
};

struct TuneCommand {
  std::string input = "-";
  std::string output = "-";
  std::string arch;
  std::string nvcc = "nvcc";
  /// NAME=NUMBER
  std::vector<std::string> args;
};

struct ProfileCommand {
  /// The input, and how it is lowered.
  CompileCommand compile{.emit = "cuda"};
  ExecutionOptions execution;
  bool json = false;
};

struct LspCommand {};

struct ReportCommand {
  /// Its input may also be a folder or a log of dumps, and its output is the page.
  CompileCommand compile{.emit = "cuda"};
  ExecutionOptions execution;
};

/// `--help`, `--version` and `--list-passes`.
struct ShowText {
  std::string text;
};

/// The command line is wrong. The driver reports it and exits with 2.
struct UsageError {
  std::string message;
};

struct CommandLine {
  CommonOptions common;
  std::variant<CompileCommand, RunCommand, DiffCommand, ReduceCommand, TuneCommand, ProfileCommand, LspCommand,
               ReportCommand, ShowText>
      command;
};

/// Throws `UsageError`.
CommandLine parseCommandLine(std::span<const std::string> args);

}  // namespace tirflat
