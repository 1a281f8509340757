#pragma once

// The program that runs one candidate of `tirflat tune`, and the arrays that it runs on.

#include <filesystem>

#include "tirflat/driver/driver.h"
#include "tirflat/interp/interpreter.h"

namespace tirflat {

class TuneHarness {
 public:
  /// The program's status where CUDA finds no device.
  static constexpr int kNoGpu = 3;

  /// Writes the inputs to `folder`. `arguments` must give every scalar and size.
  TuneHarness(Function function, std::span<const Argument> arguments, std::filesystem::path folder, Console& console);

  /// What follows the generated code. Run in the folder, it leaves its results there and prints a call's microseconds.
  std::string mainFor(std::string_view symbol) const;
  /// Takes the last run's results as the right ones.
  void keepResults();
  /// Where the last run's results leave those by more than rounding. Empty if they do not.
  std::string findDifference() const;

 private:
  struct Tensor {
    std::string name;
    DType type;
    size_t bytes;
    std::string expected = {};
  };
  std::string resultOf(size_t index) const;

  std::filesystem::path folder_;
  Console& console_;
  std::vector<Tensor> tensors_;
  /// Of the call, in C++.
  std::string arguments_;
};

}  // namespace tirflat
