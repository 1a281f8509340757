#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "tirflat/support/function_ref.h"

namespace tirflat {

/// The time spent under each name, for `--timing`.
class Timing {
 public:
  explicit Timing(bool enabled) : enabled_(enabled) {}

  /// `name` must outlive this object. What `work` measures under other names does not count.
  void measure(std::string_view name, FunctionRef<void()> work);
  void add(const Timing& other);
  /// A table, in the order that the names first came.
  std::string print() const;

 private:
  struct Row {
    std::string_view name;
    int64_t nanoseconds;
  };
  void add(Row row);

  bool enabled_;
  std::vector<Row> rows_;
  int64_t measured_ = 0;
};

}  // namespace tirflat
