#pragma once

#include <cstdint>
#include <initializer_list>
#include <random>
#include <string>

#include "tirflat/support/text.h"

namespace tirflat {

/// The choices of a seeded test. The standard fixes its engines but not its distributions, so none is used here.
class Dice {
 public:
  explicit Dice(uint64_t seed) : engine_(seed) {}

  int below(size_t bound) { return static_cast<int>(engine_() % bound); }
  /// Both ends can come up.
  int between(int least, int most) { return least + below(most - least + 1); }
  bool oneIn(int count) { return below(count) == 0; }
  uint64_t bits() {
    const uint64_t high = engine_();
    return high << 32 | engine_();
  }

  template <class Items>
  const auto& pick(const Items& items) {
    return std::data(items)[below(std::size(items))];
  }
  template <class T>
  T pick(std::initializer_list<T> items) {
    return items.begin()[below(items.size())];
  }
  std::string pick(std::initializer_list<const char*> items) { return pick<const char*>(items); }

 private:
  std::mt19937 engine_;
};

/// A text under construction, and the dice that shape it.
class LineWriter : public Dice {
 public:
  using Dice::Dice;

  template <class... Parts>
  void line(int depth, const Parts&... parts) {
    append(text, std::string(4 * depth, ' '), parts..., '\n');
  }

  std::string text;
};

}  // namespace tirflat
