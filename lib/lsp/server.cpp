// JSON-RPC, and the protocol's methods. Answers are put together as text, since one may have thousands of ranges.

#include "tirflat/lsp/server.h"

#include <map>
#include <nlohmann/json.hpp>

#include "lsp/document.h"
#include "lsp/transport.h"

namespace tirflat::lsp {
namespace {

using Json = nlohmann::json;

enum ErrorCode : int {
  kParseError = -32700,
  kInvalidRequest = -32600,
  kMethodNotFound = -32601,
  kInvalidParams = -32602,
  kInternalError = -32603,
  kNotInitialized = -32002,
};

struct Refusal {
  ErrorCode code;
  std::string message;
};

constexpr std::string_view kCapabilities =
    R"({"capabilities":{"positionEncoding":"utf-16","textDocumentSync":{"openClose":true,"change":2},)"
    R"("hoverProvider":true,"definitionProvider":true,"referencesProvider":true,"documentSymbolProvider":true},)"
    R"("serverInfo":{"name":"tirflat"}})";

/// A message may quote bytes that are no UTF-8.
std::string quote(std::string_view text) { return Json(text).dump(-1, ' ', false, Json::error_handler_t::replace); }

/// Null if it is missing.
const Json& member(const Json& object, std::initializer_list<const char*> path) {
  static const Json kNull;
  const Json* value = &object;
  for (const char* key : path) value = value->contains(key) ? &value->at(key) : &kNull;
  return *value;
}

const std::string& stringAt(const Json& object, const char* key) {
  return object.at(key).get_ref<const std::string&>();
}

int64_t toCount(const Json& number) {
  if (!number.is_number_unsigned()) throw Refusal{kInvalidParams, "a line or a character is a whole number from 0 on"};
  return static_cast<int64_t>(std::min<uint64_t>(number.get<uint64_t>(), INT32_MAX));
}

Position toPosition(const Json& position) { return {toCount(position.at("line")), toCount(position.at("character"))}; }

std::string printRange(const Document& document, Span span) {
  const Position start = document.lines().positionOf(span.begin), end = document.lines().positionOf(span.end);
  return concat(R"({"start":{"line":)", start.line, R"(,"character":)", start.character, R"(},"end":{"line":)",
                end.line, R"(,"character":)", end.character, "}}");
}

/// Starts the next item of the array that `out` ends in.
std::string& nextItem(std::string& out) { return out.back() == '[' ? out : out += ','; }

/// A text that the client has open. It is read when something needs that, so a burst of changes costs one reading.
struct OpenText {
  std::string quotedUri;
  Lines lines;
  std::optional<int64_t> version;
  std::unique_ptr<Document> document;
  bool isPublished = false;

  std::string printLocation(Span span) const {
    return concat(R"({"uri":)", quotedUri, R"(,"range":)", printRange(*document, span), "}");
  }
};

class Server {
 public:
  Server(FunctionRef<void(std::string_view)> write, std::optional<Dialect> dialect)
      : write_(write), dialect_(dialect) {}

  bool isShutDown() const { return state_ == State::ShutDown; }

  /// Gives false for `exit`.
  bool receive(const std::string& content) {
    const Json message = Json::parse(content, nullptr, /*allow_exceptions=*/false);
    const Json& id = member(message, {"id"});
    const Json& method = member(message, {"method"});
    const bool isRequest = id.is_number() || id.is_string();
    if (message.is_discarded()) {
      refuse("null", {kParseError, "expected a Content-Length header, and JSON in UTF-8"});
    } else if (!message.contains("method") && (message.contains("result") || message.contains("error"))) {
      return true;  // a response, though this server asks nothing
    } else if (!method.is_string() || (!isRequest && message.contains("id"))) {
      refuse(isRequest ? id.dump() : "null", {kInvalidRequest, "expected a request or a notification"});
    } else if (method == "exit") {
      return false;
    } else {
      const std::string& name = stringAt(message, "method");
      const Json& params = member(message, {"params"});
      if (isRequest) guard(id.dump(), [&] { send(R"("id":)" + id.dump() + R"(,"result":)" + answer(name, params)); });
      if (!isRequest && state_ == State::Running) guard("", [&] { take(name, params); });
    }
    return true;
  }

  void publishDiagnostics() {
    for (auto& entry : texts_) {
      OpenText& text = entry.second;
      if (!std::exchange(text.isPublished, true)) guard("", [&] { publish(text, printDiagnostics(text)); });
    }
  }

 private:
  enum class State : uint8_t { New, Running, ShutDown };

  void send(std::string_view members) {
    const std::string content = concat(R"({"jsonrpc":"2.0",)", members, "}");
    write_(headerFor(content) + content);
  }

  /// With no `id` there is no request to answer, and the refusal goes to the client's log.
  void refuse(const std::string& id, const Refusal& refusal) {
    const std::string message = quote(refusal.message);
    send(id.empty()
             ? concat(R"("method":"window/logMessage","params":{"type":1,"message":)", message, "}")
             : concat(R"("id":)", id, R"(,"error":{"code":)", int{refusal.code}, R"(,"message":)", message, "}"));
  }

  void guard(const std::string& id, FunctionRef<void()> work) {
    try {
      work();
    } catch (const Refusal& refusal) {
      refuse(id, refusal);
    } catch (const Json::exception& error) {
      refuse(id, {kInvalidParams, error.what()});
    } catch (const std::exception& fault) {
      refuse(id, {kInternalError, concat("internal fault: ", fault.what())});
    }
  }

  // Notifications.

  void take(const std::string& method, const Json& params) {
    if (method == "textDocument/didOpen") {
      const Json& item = params.at("textDocument");
      const std::string& uri = stringAt(item, "uri");
      renew(texts_.insert_or_assign(uri, OpenText{quote(uri), Lines(stringAt(item, "text"))}).first->second, params);
    } else if (method == "textDocument/didChange") {
      OpenText& text = textOf(params);
      renew(text, params);
      for (const Json& change : params.at("contentChanges")) text.lines = changed(text.lines, change);
    } else if (method == "textDocument/didClose") {
      publish(textOf(params), "[]");
      texts_.erase(stringAt(params.at("textDocument"), "uri"));
    }
  }

  static void renew(OpenText& text, const Json& params) {
    const Json& version = member(params, {"textDocument", "version"});
    text.version = version.is_number_integer() ? std::optional(version.get<int64_t>()) : std::nullopt;
    text.document.reset();
    text.isPublished = false;
  }

  static Lines changed(const Lines& lines, const Json& change) {
    const Json& range = member(change, {"range"});
    if (range.is_null()) return Lines(stringAt(change, "text"));
    const uint32_t start = lines.offsetOf(toPosition(range.at("start")));
    const uint32_t end = lines.offsetOf(toPosition(range.at("end")));
    if (end < start) throw Refusal{kInvalidParams, "the range of a change ends before it starts"};
    const std::string_view old = lines.text();
    return Lines(concat(old.substr(0, start), stringAt(change, "text"), old.substr(end)));
  }

  OpenText& textOf(const Json& params) {
    const std::string& uri = stringAt(params.at("textDocument"), "uri");
    const auto found = texts_.find(uri);
    if (found == texts_.end()) throw Refusal{kInvalidParams, concat("'", uri, "' is not open")};
    return found->second;
  }

  Document& read(OpenText& text) const {
    if (!text.document) text.document = std::make_unique<Document>(text.lines, dialect_);
    return *text.document;
  }

  void publish(const OpenText& text, std::string_view diagnostics) {
    send(concat(R"("method":"textDocument/publishDiagnostics","params":{"uri":)", text.quotedUri,
                text.version ? concat(R"(,"version":)", *text.version) : "", R"(,"diagnostics":)", diagnostics, "}"));
  }

  std::string printDiagnostics(OpenText& text) const {
    const Document& document = read(text);
    std::string out = "[";
    for (const Diagnostic& diagnostic : document.diagnostics()) {
      if (diagnostic.severity == Severity::Remark) continue;
      std::string message = diagnostic.message;
      std::string related = "[";
      for (const Diagnostic& note : diagnostic.notes) {
        if (!note.loc.known()) {
          append(message, '\n', note.message);
          continue;
        }
        append(nextItem(related), R"({"location":)", text.printLocation(document.tokenAt(note.loc)), R"(,"message":)",
               quote(note.message), "}");
      }
      // The protocol numbers the severities from 1, in the same order.
      append(nextItem(out), R"({"range":)", printRange(document, document.tokenAt(diagnostic.loc)), R"(,"severity":)",
             static_cast<int>(diagnostic.severity) + 1, R"(,"source":"tirflat","message":)", quote(message),
             R"(,"relatedInformation":)", related, "]}");
    }
    return out + ']';
  }

  // Requests.

  std::string answer(const std::string& method, const Json& params) {
    if (state_ == State::ShutDown) throw Refusal{kInvalidRequest, "the server has been shut down"};
    if (method == "initialize") return initialize(member(params, {"capabilities", "textDocument"}));
    if (state_ == State::New) throw Refusal{kNotInitialized, "the first request must be 'initialize'"};
    if (method == "textDocument/hover") return hover(textOf(params), params);
    if (method == "textDocument/definition") return definition(textOf(params), params);
    if (method == "textDocument/references") return references(textOf(params), params);
    if (method == "textDocument/documentSymbol") return outline(textOf(params));
    if (method != "shutdown") throw Refusal{kMethodNotFound, concat("tirflat does not answer '", method, "'")};
    publishDiagnostics();
    state_ = State::ShutDown;
    return "null";
  }

  std::string initialize(const Json& client) {
    if (state_ != State::New) throw Refusal{kInvalidRequest, "the server is initialized already"};
    state_ = State::Running;
    for (const Json& format : member(client, {"hover", "contentFormat"})) takesMarkdown_ |= format == "markdown";
    takesTrees_ = member(client, {"documentSymbol", "hierarchicalDocumentSymbolSupport"}) == true;
    return std::string(kCapabilities);
  }

  uint32_t cursor(OpenText& text, const Json& params) const {
    return read(text).lines().offsetOf(toPosition(params.at("position")));
  }

  std::string hover(OpenText& text, const Json& params) const {
    const std::optional<Hover> hover = read(text).hover(cursor(text, params));
    if (!hover) return "null";
    std::string value = takesMarkdown_ ? concat("```python\n", hover->declaration, "\n```") : hover->declaration;
    for (const std::string& fact : hover->facts) append(value, "\n\n", fact);
    return concat(R"({"contents":{"kind":)", takesMarkdown_ ? R"("markdown")" : R"("plaintext")", R"(,"value":)",
                  quote(value), R"(},"range":)", printRange(*text.document, hover->span), "}");
  }

  std::string definition(OpenText& text, const Json& params) const {
    const std::optional<Span> span = read(text).definition(cursor(text, params));
    return span ? text.printLocation(*span) : "null";
  }

  std::string references(OpenText& text, const Json& params) const {
    const bool withDefinition = member(params, {"context", "includeDeclaration"}) == true;
    std::string out = "[";
    for (const Span span : read(text).references(cursor(text, params), withDefinition))
      nextItem(out) += text.printLocation(span);
    return out + ']';
  }

  std::string outline(OpenText& text) const {
    const Document& document = read(text);
    std::string out = "[";
    // The ends of the entries whose children are being listed.
    std::vector<uint32_t> ends;
    for (const Entry& entry : document.outline()) {
      for (; !ends.empty() && ends.back() < entry.whole.end; ends.pop_back()) out += "]}";
      append(nextItem(out), R"({"name":)", quote(entry.name), R"(,"kind":)", static_cast<int>(entry.kind));
      if (!takesTrees_) {
        append(out, R"(,"location":)", text.printLocation(entry.whole), "}");
        continue;
      }
      append(out, R"(,"detail":)", quote(entry.detail), R"(,"range":)", printRange(document, entry.whole),
             R"(,"selectionRange":)", printRange(document, entry.nameSpan), R"(,"children":[)");
      ends.push_back(entry.whole.end);
    }
    for (; !ends.empty(); ends.pop_back()) out += "]}";
    return out + ']';
  }

  FunctionRef<void(std::string_view)> write_;
  std::optional<Dialect> dialect_;
  State state_ = State::New;
  bool takesMarkdown_ = false;
  bool takesTrees_ = false;
  std::map<std::string, OpenText> texts_;
};

}  // namespace

bool serve(FunctionRef<std::string()> read, FunctionRef<void(std::string_view)> write, std::optional<Dialect> dialect) {
  Server server(write, dialect);
  Inbox inbox;
  for (std::string bytes = read(); !bytes.empty(); bytes = read()) {
    inbox.add(bytes);
    while (const std::optional<std::string> content = inbox.take()) {
      if (!server.receive(*content)) return server.isShutDown();
    }
    server.publishDiagnostics();
  }
  return server.isShutDown();
}

}  // namespace tirflat::lsp
