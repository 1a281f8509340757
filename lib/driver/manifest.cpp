#include "driver/manifest.h"

#include <charconv>

#include "driver/json.h"

namespace tirflat {
namespace {

Json describeExtent(std::string_view extent) {
  int64_t number = 0;
  const char* end = extent.data() + extent.size();
  const std::from_chars_result read = std::from_chars(extent.data(), end, number);
  return read.ec == std::errc() && read.ptr == end ? Json::number(number) : Json::string(extent);
}

Json describeParam(const EntryParam& param) {
  constexpr std::string_view kKinds[] = {"buffer", "scalar", "pointer"};
  Json object = Json::object();
  object.add("name", Json::string(param.name));
  object.add("kind", Json::string(kKinds[static_cast<size_t>(param.kind)]));
  object.add("dtype", Json::string(concat(param.dtype)));
  if (param.kind != EntryParam::Kind::Buffer) return object;
  Json shape = Json::array();
  for (const std::string& extent : param.shape) shape.items.push_back(describeExtent(extent));
  object.add("shape", std::move(shape));
  object.add("alignment", Json::number(param.alignment));
  object.add("written", Json::boolean(param.written));
  return object;
}

Json describeEntryPoint(const EntryPoint& entry) {
  Json params = Json::array();
  for (const EntryParam& param : entry.params) params.items.push_back(describeParam(param));
  Json object = Json::object();
  object.add("name", Json::string(entry.name)).add("symbol", Json::string(entry.symbol));
  object.add("params", std::move(params));
  return object;
}

}  // namespace

std::string printManifest(const GeneratedCode& code, Language language) {
  const bool cuda = language == Language::Cuda;
  Json functions = Json::array();
  for (const EntryPoint& entry : code.entryPoints) functions.items.push_back(describeEntryPoint(entry));
  Json manifest = Json::object();
  manifest.add("language", Json::string(cuda ? "cuda" : "c"));
  if (cuda) manifest.add("arch", Json::string(concat("sm_", code.arch.number)));
  manifest.add("functions", std::move(functions));
  return printJson(manifest, JsonLayout::Indented);
}

}  // namespace tirflat
