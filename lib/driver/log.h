#pragma once

#include <functional>

#include "tirflat/driver/driver.h"
#include "tirflat/support/text.h"

namespace tirflat {

/// What `-v` shows. Any thread may write to it, and it costs nothing when it is off.
class Log {
 public:
  Log(bool enabled, Console& console);

  template <class... Parts>
  void operator()(const Parts&... parts) const {
    if (write_) write_(concat(parts...));
  }

 private:
  /// Empty when the log is off.
  std::function<void(const std::string&)> write_;
};

}  // namespace tirflat
