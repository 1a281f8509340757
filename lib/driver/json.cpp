#include "driver/json.h"

#include <cmath>
#include <nlohmann/json.hpp>
#include <utility>

#include "driver/profile.h"
#include "driver/report/report.h"

namespace tirflat {
namespace {

using Library = nlohmann::ordered_json;

constexpr size_t kMaxDepth = 100;

/// Walks the text for the library, and shows how far it has read: its events carry no position.
struct Cursor {
  using iterator_category = std::input_iterator_tag;
  using value_type = char;
  using difference_type = std::ptrdiff_t;
  using pointer = const char*;
  using reference = const char&;

  const char* at;
  size_t* consumed;

  reference operator*() const { return *at; }
  Cursor& operator++() {
    ++at;
    ++*consumed;
    return *this;
  }
  bool operator==(const Cursor& other) const { return at == other.at; }
};

/// Receives the library's events, whose names it fixes.
class TreeBuilder {
 public:
  explicit TreeBuilder(std::string_view text) : text_(text) {}

  Json build() {
    const Cursor first{text_.data(), &consumed_};
    const Cursor last{text_.data() + text_.size(), &consumed_};
    Library::sax_parse(first, last, this, Library::input_format_t::json, /*strict=*/true, /*ignore_comments=*/true);
    return std::move(root_);
  }

  bool null() { return add({Json::Kind::Null, "null"}); }
  bool boolean(bool value) { return add({Json::Kind::Boolean, value ? "true" : "false"}); }
  bool number_integer(int64_t value) { return add({Json::Kind::Integer, concat(value), value}); }
  bool number_unsigned(uint64_t value) {
    return value <= INT64_MAX ? number_integer(static_cast<int64_t>(value)) : add({Json::Kind::Real, concat(value)});
  }
  /// JSON has one kind of number, so 128.0 and 1e6 are integers too.
  bool number_float(double value, const std::string& text) {
    const bool whole = std::abs(value) < 0x1p53 && value == std::trunc(value);
    return whole ? number_integer(static_cast<int64_t>(value)) : add({Json::Kind::Real, text});
  }
  bool string(const std::string& value) { return add({Json::Kind::String, value}); }
  static bool binary(const Library::binary_t&) { return false; }
  bool start_object(size_t) { return open({Json::Kind::Object}); }
  bool start_array(size_t) { return open({Json::Kind::Array}); }
  bool end_object() { return close(); }
  bool end_array() { return close(); }
  bool key(const std::string& name) {
    key_ = name;
    keyLoc_ = takeToken();
    return true;
  }
  bool parse_error(size_t position, const std::string&, const std::exception& error) {
    std::string_view reason = error.what();
    if (const size_t dash = reason.find(" - "); dash != std::string_view::npos) reason.remove_prefix(dash + 3);
    if (reason.starts_with("[json")) reason.remove_prefix(reason.find(']') + 2);
    const size_t at = std::min(position - 1, text_.size());
    const size_t previous = text_.substr(0, at).find_last_not_of(" \t\r\n");
    if (previous < at && text_[previous] == ',' && text_.find_first_of("]}", at) == at) {
      fail({static_cast<uint32_t>(previous)}, "JSON allows no comma after the last item");
    }
    fail({static_cast<uint32_t>(at)}, "this is not JSON: ", reason.substr(0, reason.find("; last read")));
  }

 private:
  /// The start of the token that was just read: past the last one, and the punctuation and comments after it.
  SourceLoc takeToken() {
    size_t at = std::exchange(tokenEnd_, consumed_);
    while (at < consumed_) {
      const std::string_view rest = text_.substr(at);
      if (rest.starts_with("//")) {
        at += std::min(rest.find_first_of("\r\n"), rest.size());
      } else if (rest.starts_with("/*")) {
        at += std::min(rest.find("*/", 2), rest.size()) + 2;
      } else if (std::string_view(" \t\r\n,:\xEF\xBB\xBF").find(rest[0]) != std::string_view::npos) {
        ++at;
      } else {
        break;
      }
    }
    return {static_cast<uint32_t>(std::min(at, text_.size()))};
  }

  Json& place(Json value) {
    value.loc = takeToken();
    // The library reads one character past a number.
    if (value.kind == Json::Kind::Integer || value.kind == Json::Kind::Real) --tokenEnd_;
    if (open_.empty()) return root_ = std::move(value);
    value.key = std::exchange(key_, {});
    value.keyLoc = keyLoc_;
    return open_.back()->items.emplace_back(std::move(value));
  }
  bool add(Json value) {
    place(std::move(value));
    return true;
  }
  bool open(Json value) {
    open_.push_back(&place(std::move(value)));
    if (open_.size() > kMaxDepth) fail(open_.back()->loc, "JSON may be nested at most ", kMaxDepth, " deep");
    return true;
  }
  bool close() {
    takeToken();
    open_.pop_back();
    return true;
  }

  std::string_view text_;
  size_t consumed_ = 0;
  size_t tokenEnd_ = 0;
  Json root_;
  std::vector<Json*> open_;
  std::string key_;
  SourceLoc keyLoc_;
};

std::string print(const Library& value, int indent) {
  return value.dump(indent, ' ', /*ensure_ascii=*/false, Library::error_handler_t::replace) + '\n';
}

Library describeExtent(const std::string& extent) {
  const std::optional<int64_t> number = parseNumber<int64_t>(extent);
  return number ? Library(*number) : Library(extent);
}

Library describeParam(const EntryParam& param) {
  constexpr const char* kKinds[] = {"buffer", "scalar", "pointer"};
  Library object = {
      {"name", param.name}, {"kind", kKinds[static_cast<size_t>(param.kind)]}, {"dtype", concat(param.dtype)}};
  if (param.kind != EntryParam::Kind::Buffer) return object;
  object["shape"] = Library::array();
  for (const std::string& extent : param.shape) object["shape"].push_back(describeExtent(extent));
  object["alignment"] = param.alignment;
  object["written"] = param.written;
  return object;
}

Library describeMessage(const Source& source, LineFinder& lines, const Diagnostic& diagnostic) {
  Library object;
  if (!source.name.empty()) object["file"] = source.name;
  if (diagnostic.loc.known()) {
    const Position position = lines.find(diagnostic.loc);
    object["line"] = position.line;
    object["column"] = position.column;
  }
  object["severity"] = nameOf(diagnostic.severity);
  object["message"] = shownText(diagnostic);
  for (const Diagnostic& note : diagnostic.notes) object["notes"].push_back(describeMessage(source, lines, note));
  return object;
}

/// A count that a sample has scaled up.
Library whole(double count) { return count < 0x1p63 ? Library(std::llround(count)) : Library(count); }

Library describeAccess(LineFinder& lines, const AccessProfile& access) {
  const Position position = lines.find(access.loc);
  Library object = {{"line", position.line},
                    {"column", position.column},
                    {"buffer", access.buffer},
                    {"memory", access.isShared ? "shared" : "global"},
                    {"kind", nameOf(access.kind)},
                    {"bytes_per_lane", access.bytesPerLane},
                    {"requests", whole(access.requests)},
                    {"cost", whole(access.cost)},
                    {"least", whole(access.least)},
                    {"active_lanes", std::round(10 * access.lanes / access.requests) / 10}};
  if (!access.cause.empty()) object.update({{"cause", access.cause}, {"fix", access.fix}});
  for (const std::optional<int64_t> offset : access.worst)
    object["lanes"].push_back(offset ? Library(*offset) : Library());
  return object;
}

Library describeKernel(LineFinder& lines, const KernelProfile& kernel) {
  Library accesses = Library::array();
  for (const AccessProfile& access : kernel.accesses) accesses.push_back(describeAccess(lines, access));
  return {{"function", kernel.function},
          {"name", nameOf(kernel)},
          {"line", lines.find(kernel.loc).line},
          {"launches", kernel.launches},
          {"blocks", kernel.blocks},
          {"threads", kernel.threads},
          {"sampled_blocks", kernel.sampledBlocks},
          {"global_sectors", whole(kernel.total(false, &AccessProfile::cost))},
          {"least_global_sectors", whole(kernel.total(false, &AccessProfile::least))},
          {"shared_wavefronts", whole(kernel.total(true, &AccessProfile::cost))},
          {"least_shared_wavefronts", whole(kernel.total(true, &AccessProfile::least))},
          {"flops", whole(kernel.flops)},
          {"tensor_ops", whole(kernel.tensorOps)},
          {"shared_bytes", kernel.sharedBytes},
          {"occupancy", kernel.occupancy},
          {"limited_by", kernel.occupancyLimit},
          {"accesses", std::move(accesses)}};
}

Library parseEach(std::span<const std::string> texts) {
  Library values = Library::array();
  for (const std::string& text : texts) values.push_back(Library::parse(text));
  return values;
}

Library describeStep(const Step& step) {
  Library object = {{"name", step.name},       {"summary", step.summary},     {"within", step.within},
                    {"verdict", step.verdict}, {"firstLine", step.firstLine}, {"messages", parseEach(step.messages)},
                    {"edits", step.edits},     {"added", step.added},         {"origins", step.origins}};
  if (step.milliseconds) object["ms"] = *step.milliseconds;
  return object;
}

Library describeHistory(const History& history, LineFinder& lines) {
  const auto lineOf = [&](SourceLoc loc) { return loc.known() ? lines.find(loc).line : 0; };
  const auto each = [](const auto& items, const auto& describe) {
    Library values = Library::array();
    for (const auto& item : items) values.push_back(describe(item));
    return values;
  };
  const auto tile = [&](const TileFigure& it) -> Library {
    return {{"name", it.name},
            {"line", lineOf(it.loc)},
            {"layout", concat(it.layout)},
            {"columns", it.columns},
            {"isBuffer", it.isBuffer}};
  };
  const auto range = [&](const MemoryFigure::Range& it) -> Library {
    return {{"name", it.name},  {"line", lineOf(it.loc)}, {"place", it.place},
            {"size", it.bytes}, {"first", it.first},      {"last", it.last}};
  };
  const auto memory = [&](const MemoryFigure& it) -> Library {
    return {{"line", lineOf(it.loc)},
            {"statements", it.statements},
            {"isPool", it.isPool},
            {"ranges", each(it.ranges, range)}};
  };
  const auto stage = [&](const PipelineFigure::Step& it) -> Library {
    return {{"writes", it.writes},
            {"line", lineOf(it.loc)},
            {"stage", it.stage},
            {"isAsync", it.isAsync},
            {"followsBarrier", it.followsBarrier}};
  };
  const auto pipeline = [&](const PipelineFigure& it) -> Library {
    return {{"name", it.name},
            {"line", lineOf(it.loc)},
            {"iterations", it.iterations ? Library(*it.iterations) : Library()},
            {"steps", each(it.steps, stage)},
            {"isRing", it.isRing}};
  };
  return {{"name", history.name},
          {"line", lineOf(history.loc)},
          {"steps", each(history.steps, describeStep)},
          {"tiles", each(history.figures.tiles, tile)},
          {"memories", each(history.figures.memories, memory)},
          {"pipelines", each(history.figures.pipelines, pipeline)}};
}

}  // namespace

Json parseJson(std::string_view text) { return TreeBuilder(text).build(); }

std::string printManifest(const GeneratedCode& code, Language language) {
  Library manifest = {{"language", language == Language::Cuda ? "cuda" : "c"}};
  if (language == Language::Cuda) manifest["arch"] = concat(code.target);
  Library& functions = manifest["functions"] = Library::array();
  for (const EntryPoint& entry : code.entryPoints) {
    Library params = Library::array();
    for (const EntryParam& param : entry.params) params.push_back(describeParam(param));
    functions.push_back({{"name", entry.name}, {"symbol", entry.symbol}, {"params", std::move(params)}});
  }
  return print(manifest, 2);
}

std::string printProfile(const Source& source, std::span<const KernelProfile> kernels) {
  LineFinder lines(source);
  Library described = Library::array();
  for (const KernelProfile& kernel : kernels) described.push_back(describeKernel(lines, kernel));
  return print({{"kernels", std::move(described)}}, 2);
}

std::string printReport(const Report& report) {
  Library data = {{"title", report.title},
                  {"messages", parseEach(report.messages)},
                  {"histories", Library::array()},
                  {"profileMessages", parseEach(report.profileMessages)}};
  const Source none;
  LineFinder lines(report.source ? *report.source : none);
  for (const History& history : report.histories) data["histories"].push_back(describeHistory(history, lines));
  if (report.source) data["source"] = report.source->text;
  if (!report.language.empty())
    data["code"] = {{"language", report.language}, {"text", report.code}, {"origins", report.codeOrigins}};
  if (!report.profile.empty()) data["profile"] = Library::parse(report.profile);
  return print(data, -1);
}

std::string printJsonMessage(const Source& source, LineFinder& lines, const Diagnostic& diagnostic) {
  return print(describeMessage(source, lines, diagnostic), -1);
}

}  // namespace tirflat
