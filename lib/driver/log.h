#pragma once

#include <memory>

#include "tirflat/driver/driver.h"
#include "tirflat/support/text.h"

namespace tirflat {

/// What `-v` shows. Any thread may write to it, and it costs nothing when it is off.
class Log {
 public:
  Log(bool enabled, Console& console);

  template <class... Parts>
  void operator()(const Parts&... parts) const {
    if (logger_) write(concat(parts...));
  }

 private:
  struct Logger;
  void write(std::string_view message) const;

  std::shared_ptr<Logger> logger_;
};

}  // namespace tirflat
