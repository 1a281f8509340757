#include "driver/json.h"

#include <cmath>
#include <nlohmann/json.hpp>
#include <utility>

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
  bool boolean(bool value) { return add(Json::boolean(value)); }
  bool number_integer(int64_t value) { return add(Json::number(value)); }
  bool number_unsigned(uint64_t value) {
    return add(value <= INT64_MAX ? Json::number(static_cast<int64_t>(value)) : Json{Json::Kind::Real, concat(value)});
  }
  /// JSON has one kind of number, so 128.0 and 1e6 are integers too.
  bool number_float(double value, const std::string& text) {
    const bool whole = std::abs(value) < 0x1p53 && value == std::trunc(value);
    return add(whole ? Json::number(static_cast<int64_t>(value)) : Json{Json::Kind::Real, text});
  }
  bool string(const std::string& value) { return add(Json::string(value)); }
  static bool binary(const Library::binary_t&) { return false; }
  bool start_object(size_t) { return open(Json::object()); }
  bool start_array(size_t) { return open(Json::array()); }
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

Library toLibrary(const Json& value) {
  Library result;
  switch (value.kind) {
    case Json::Kind::Null: break;
    case Json::Kind::Boolean: return value.integer != 0;
    case Json::Kind::Integer: return value.integer;
    case Json::Kind::Real: return std::strtod(value.text.c_str(), nullptr);
    case Json::Kind::String: return value.text;
    case Json::Kind::Array:
      result = Library::array();
      for (const Json& item : value.items) result.push_back(toLibrary(item));
      break;
    case Json::Kind::Object:
      result = Library::object();
      for (const Json& item : value.items) result[item.key] = toLibrary(item);
      break;
  }
  return result;
}

}  // namespace

Json Json::boolean(bool value) { return {Kind::Boolean, value ? "true" : "false", value ? 1 : 0}; }
Json Json::number(int64_t value) { return {Kind::Integer, concat(value), value}; }
Json Json::string(std::string_view value) { return {Kind::String, std::string(value)}; }
Json Json::array() { return {Kind::Array}; }
Json Json::object() { return {Kind::Object}; }

Json& Json::add(std::string_view name, Json value) {
  value.key = name;
  items.push_back(std::move(value));
  return *this;
}

Json parseJson(std::string_view text) { return TreeBuilder(text).build(); }

std::string printJson(const Json& value, JsonLayout layout) {
  const int indent = layout == JsonLayout::Indented ? 2 : -1;
  return toLibrary(value).dump(indent, ' ', /*ensure_ascii=*/false, Library::error_handler_t::replace) + '\n';
}

}  // namespace tirflat
