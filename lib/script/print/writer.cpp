#include "script/print/writer.h"

#include <algorithm>

namespace tirflat::script {

void Writer::grow(size_t bytes) {
  // The string doubles its capacity by itself. Its size, which costs a fill with zeros, stays just ahead.
  constexpr size_t kStep = 1024;
  const size_t used = size();
  out_.resize(used + bytes + kStep);
  next_ = out_.data() + used;
  end_ = out_.data() + out_.size();
}

void Writer::moveBack(size_t first, size_t place) { std::rotate(out_.data() + place, out_.data() + first, next_); }

}  // namespace tirflat::script
