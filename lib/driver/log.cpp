#include "driver/log.h"

#define FMT_HEADER_ONLY 1
// clang 21 refuses the way in which fmt 10 checks format strings, and none is written here.
#define FMT_CONSTEVAL
#include <spdlog/logger.h>
#include <spdlog/sinks/base_sink.h>

#include <mutex>

namespace tirflat {
namespace {

class ConsoleSink final : public spdlog::sinks::base_sink<std::mutex> {
 public:
  explicit ConsoleSink(Console& console) : console_(console) {}

 private:
  void sink_it_(const spdlog::details::log_msg& message) override {
    spdlog::memory_buf_t line;
    formatter_->format(message, line);
    console_.writeError({line.data(), line.size()});
  }
  void flush_() override {}

  Console& console_;
};

}  // namespace

Log::Log(bool enabled, Console& console) {
  if (!enabled) return;
  const auto logger = std::make_shared<spdlog::logger>("tirflat", std::make_shared<ConsoleSink>(console));
  logger->set_pattern("[%T.%f] %v");
  write_ = [logger](const std::string& message) { logger->log(spdlog::level::info, spdlog::string_view_t(message)); };
}

}  // namespace tirflat
