#pragma once

// The ways to make a function smaller. None has to keep its meaning, or even keep it valid: the search checks both.

#include "tirflat/ir/function.h"

namespace tirflat::reduction {

/// An edit asks at each place where it could act, in a fixed order. It is let at the places from `begin` up to `end`.
struct Chunk {
  size_t begin = 0;
  size_t end = 0;
  size_t asked = 0;

  bool take() {
    const size_t place = asked++;
    return place >= begin && place < end;
  }
};

struct Edit {
  std::string_view name;
  void (*apply)(Function&, Chunk&);
};

/// These remove whole lines, so they go first.
std::span<const Edit> coarseEdits();
std::span<const Edit> fineEdits();

}  // namespace tirflat::reduction
