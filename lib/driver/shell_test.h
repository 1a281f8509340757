#pragma once

#include <chrono>
#include <filesystem>
#include <optional>
#include <string>

namespace tirflat {

/// Runs the user's command on one text after another, each in the same temporary file.
/// A signal that the caller has deferred interrupts a run.
class ShellTest {
 public:
  using Seconds = std::chrono::duration<double>;

  enum class Result : uint8_t { Holds, Fails, TimedOut, Interrupted };

  /// With a `match`, the test holds if the command prints that text, and otherwise if its status is 0.
  ShellTest(std::string command, std::string match, const std::filesystem::path& fileName);
  ShellTest(const ShellTest&) = delete;
  ~ShellTest();

  /// Nothing that the command started is left running.
  Result run(const std::string& text, std::optional<Seconds> limit);

  /// Where the text is written. It goes with all that is in it.
  std::filesystem::path folder() const { return file_.parent_path(); }

  // Of the last run.
  Seconds duration() const { return duration_; }
  int status() const { return status_; }
  /// The end of its standard output and error.
  const std::string& output() const { return output_; }

 private:
  bool readOutput(int descriptor);

  std::string command_;
  std::string match_;
  std::filesystem::path file_;
  Seconds duration_{};
  int status_ = 0;
  std::string output_;
  bool matched_ = false;
};

}  // namespace tirflat
