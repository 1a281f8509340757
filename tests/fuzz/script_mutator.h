#pragma once

// Changing bytes rarely leaves text that the reader accepts, so most mutations here change a word or a line instead.

#include <algorithm>
#include <cctype>
#include <random>
#include <string>
#include <string_view>
#include <vector>

extern "C" size_t LLVMFuzzerMutate(char* data, size_t size, size_t maxSize);

namespace tirflat {

class ScriptMutator {
 public:
  ScriptMutator(std::string_view text, unsigned seed) : text_(text), random_(seed) {}

  std::string mutate() { return pick(3) == 0 ? changeLine() : changeWord(); }

 private:
  using Pieces = std::vector<std::string_view>;

  size_t pick(size_t count) { return random_() % count; }
  std::string_view pick(const Pieces& pieces) { return pieces[pick(pieces.size())]; }

  /// The longest runs of characters for which `belongs` holds.
  template <class F>
  Pieces runs(const F& belongs) const {
    Pieces found;
    for (size_t begin = 0, end = 0; end <= text_.size(); ++end) {
      if (end < text_.size() && belongs(static_cast<unsigned char>(text_[end]))) continue;
      if (end > begin) found.push_back(text_.substr(begin, end - begin));
      begin = end + 1;
    }
    return found;
  }

  std::string replaced(std::string_view piece, std::string_view by) const {
    return std::string(text_).replace(piece.data() - text_.data(), piece.size(), by);
  }

  /// Drops a line, or puts another one before it at the same depth.
  std::string changeLine() {
    const Pieces lines = runs([](unsigned char c) { return c != '\n'; });
    if (lines.empty()) return "";
    const std::string_view line = pick(lines);
    if (pick(3) == 0) return replaced(line, "");
    std::string_view other = pick(lines);
    other.remove_prefix(std::min(other.find_first_not_of(' '), other.size()));
    std::string both(line.substr(0, line.find_first_not_of(' ')));
    return replaced(line, both.append(other).append("\n").append(line));
  }

  std::string changeWord() {
    const Pieces words = runs([](unsigned char c) { return std::isalnum(c) || c == '_'; });
    if (words.empty()) return "";
    const std::string_view word = pick(words);
    if (std::isdigit(static_cast<unsigned char>(word[0]))) {
      return replaced(word, pick({"0", "1", "2", "3", "4", "7", "8", "16", "31", "32", "33", "64", "-1", "65536",
                                  "2147483647", "4294967296", "9223372036854775807"}));
    }
    for (const Pieces& kind : std::initializer_list<Pieces>{
             {"float16", "float32", "float64", "bfloat16", "int4", "int8", "uint8", "int32", "int64", "float32x4"},
             {"global", "shared", "local", "warp"},
             {"threadIdx", "blockIdx", "vthread"},
             {"serial", "vectorized", "unroll", "parallel"},
             {"spatial", "reduce"}}) {
      if (std::find(kind.begin(), kind.end(), word) != kind.end()) return replaced(word, pick(kind));
    }
    return replaced(word, pick(words));
  }

  std::string_view text_;
  std::minstd_rand random_;
};

}  // namespace tirflat

// NOLINTNEXTLINE(misc-definitions-in-headers): each target is one source file
extern "C" size_t LLVMFuzzerCustomMutator(char* data, size_t size, size_t maxSize, unsigned seed) {
  if (seed % 4 == 0) return LLVMFuzzerMutate(data, size, maxSize);
  return tirflat::ScriptMutator({data, size}, seed).mutate().copy(data, maxSize);
}
