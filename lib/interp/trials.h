#pragma once

// Tries two programs on one set of inputs after another, and keeps account of what those have shown.

#include "interp/judge.h"

namespace tirflat::interp {

class Trials {
 public:
  explicit Trials(const Pair& pair);

  /// Gives a verdict if this trial settles the matter: by a difference, or because a program cannot be run.
  std::optional<Comparison> run(const Trial& trial);
  bool hasRun(const Trial& trial) const;

  /// For each parameter, the elements that only one of the programs reads. Empty if there are none.
  std::vector<std::vector<bool>> elementsReadByOne() const;

  /// Why agreement so far is too little to go by, if it is.
  std::optional<Comparison> shortfall() const;
  /// The same if a trial that is needed was too large to run, which no proof at other sizes makes up for.
  const std::optional<Comparison>& givenUp() const { return givenUp_; }
  bool sawDecisions() const { return !decisions_[kFirst].empty() || !decisions_[kSecond].empty(); }
  /// Whether a result has only ever vanished or overflowed, as a long product does.
  bool sawOnlyZeros() const;
  bool sawComparisons() const;
  bool haveAsManyDecisions() const { return decisions_[kFirst].size() == decisions_[kSecond].size(); }
  bool seedsScalars() const { return seedsScalars_; }
  bool seedsAnything() const { return seedsScalars_ || seedsArrays_; }
  bool needsTameInputs() const { return tameness_ != 0; }
  double rounding() const { return rounding_; }
  /// In statements: the work of all trials, and of the first that gave a result.
  int64_t work() const { return work_; }
  int64_t workOfOne() const { return workOfOne_; }
  /// Those of that trial.
  const Inputs& inputs() const { return inputs_; }

 private:
  /// One trial at one degree of tameness.
  struct Attempt {
    const Trial& trial;
    int tameness;
    /// The program that is running, or that threw.
    Side side = kFirst;
    Inputs inputs = {};
    Runs runs = {};
  };

  std::optional<Comparison> make(Attempt& attempt);
  Mode modeOf(bool samples) const { return {.samples = samples, .covers = pair_.options.trials == 0}; }
  int64_t mostSteps(const Attempt& attempt) const;
  bool triesTamer(const Attempt& attempt, const Trap& trap);
  int64_t runFirst(Attempt& attempt);
  bool runInFull(Attempt& attempt);
  std::unique_ptr<Run> runSecond(const Inputs& inputs, Mode mode);
  bool firstRaces(const Inputs& inputs, Mode mode, RaceChecks checks) const;
  bool hasResults() const;
  void record(const Runs& runs, const Judgement& judgement, const Inputs& inputs);
  Comparison stopped(const InputError& error, Side side, const Inputs& inputs) const;

  const Pair& pair_;
  RaceChecks races_;
  bool seedsScalars_;
  bool seedsArrays_ = false;
  std::vector<Trial> done_;
  /// The attempt whose inputs the first program first took and wrote a result on.
  int tameness_ = 0;
  Inputs inputs_;
  int64_t work_ = 0;
  int64_t workOfOne_ = 0;
  int64_t stepsOfOne_ = 0;
  double rounding_ = 0;
  std::string doubt_;
  std::optional<Comparison> givenUp_;
  struct Coverage : Decision {
    /// The trials in which the operands came just as near as `nearest`.
    int asNear = 0;
    bool isOpen() const;
  };
  std::array<std::vector<Coverage>, 2> decisions_;
  /// The best that any trial has done.
  struct Result : Judgement::Quality {
    std::string name;
  };
  std::vector<Result> results_;
};

}  // namespace tirflat::interp
