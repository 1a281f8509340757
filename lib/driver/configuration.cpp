#include "driver/configuration.h"

#include <algorithm>
#include <unordered_set>

#include "driver/json.h"

namespace tirflat {
namespace {

/// Far above any real memory, and far enough below 2^63 that sums of sizes cannot overflow.
constexpr int64_t kMaxBits = int64_t{1} << 56;

std::string describe(const Json& value) {
  if (value.kind == Json::Kind::Array) return "a list";
  if (value.kind == Json::Kind::Object) return "an object";
  return value.kind == Json::Kind::String ? concat('"', value.text, '"') : value.text;
}

const std::vector<Json>& membersOf(const Json& object, std::string_view what) {
  if (object.kind != Json::Kind::Object) fail(object.loc, what, " must be an object, not ", describe(object));
  std::unordered_set<std::string_view> seen;
  for (const Json& member : object.items) {
    if (!seen.insert(member.key).second) fail(member.keyLoc, "the key '", member.key, "' is given twice");
  }
  return object.items;
}

void checkKeys(const Json& object, std::string_view what, std::span<const std::string_view> keys) {
  for (const Json& member : membersOf(object, what)) {
    if (std::find(keys.begin(), keys.end(), member.key) != keys.end()) continue;
    const std::string nearest = didYouMean(member.key, keys);
    const std::vector<std::string> all(keys.begin(), keys.end());
    fail(member.keyLoc, "unknown key '", member.key, "'",
         nearest.empty() ? concat("; ", what, " takes ", listInProse(all, "and")) : nearest);
  }
}

const Json* find(const Json& object, std::string_view key) {
  for (const Json& member : object.items) {
    if (member.key == key) return &member;
  }
  return nullptr;
}

int64_t integerOf(const Json& member, int64_t least) {
  if (member.kind != Json::Kind::Integer || member.integer < least || member.integer > kMaxBits) {
    fail(member.loc, "'", member.key, "' must be an integer from ", least, " to 2^56, not ", describe(member));
  }
  return member.integer;
}

TaggedMemory readMemory(const Json& description) {
  static constexpr std::string_view kKeys[] = {"unit_bits", "max_num_bits", "max_simd_bits", "head_address"};
  checkKeys(description, "a memory", kKeys);
  if (!Scope::named(description.key).isTagged()) {
    fail(description.keyLoc, "'", description.key, "' is no tagged memory; a name such as 'local.spad' is");
  }
  const auto bits = [&](std::string_view key) {
    const Json* member = find(description, key);
    if (!member) fail(description.keyLoc, "the memory '", description.key, "' needs '", key, "'");
    return integerOf(*member, 1);
  };
  TaggedMemory memory{description.key, bits("unit_bits"), bits("max_num_bits"), bits("max_simd_bits")};
  if (const Json* head = find(description, "head_address")) memory.headAddress = integerOf(*head, 0);
  return memory;
}

Pipeline readPipeline(const Json& value) {
  if (value.kind != Json::Kind::String) {
    fail(value.loc, "'pipeline' must be a string such as \"flatten,lower\", not ", describe(value));
  }
  return parsePipeline(value.text, {value.loc.offset + 1});
}

void readPassOptions(const Json& options, std::vector<OptionValue>& values) {
  const Pass& pass = passNamed(options.key, options.keyLoc);
  for (const Json& member : membersOf(options, "the options of a pass")) {
    const PassOption& option = optionNamed(pass, member.key, member.keyLoc);
    const std::string text = member.kind == Json::Kind::String ? member.text : describe(member);
    for (const OptionValue& earlier : values) {
      if (earlier.name == option.name && earlier.value != text) {
        fail(member.loc, "'", option.name, "' has the value ", earlier.value, " already");
      }
    }
    values.push_back(checkedValue(option, text, member.loc));
  }
}

}  // namespace

Configuration parseConfiguration(const Source& source) {
  static constexpr std::string_view kKeys[] = {"memories", "pipeline", "options"};
  const Json root = parseJson(source.text);
  checkKeys(root, "the configuration", kKeys);
  Configuration configuration;
  if (const Json* memories = find(root, "memories")) {
    for (const Json& memory : membersOf(*memories, "'memories'")) configuration.memories.push_back(readMemory(memory));
  }
  if (const Json* pipeline = find(root, "pipeline")) configuration.pipeline = readPipeline(*pipeline);
  if (const Json* options = find(root, "options")) {
    for (const Json& pass : membersOf(*options, "'options'")) readPassOptions(pass, configuration.passOptions);
  }
  return configuration;
}

}  // namespace tirflat
