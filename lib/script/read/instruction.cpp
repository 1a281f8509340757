// PTX instructions and tensor maps, as TVM 0.27 spells them. Any form that tirflat does not know stays opaque.

#include <algorithm>
#include <unordered_set>

#include "script/instructions.h"
#include "script/read/reader.h"
#include "tirflat/ir/hopper.h"
#include "tirflat/ir/rewriter.h"
#include "tirflat/ir/walk.h"

namespace tirflat::script {
namespace {

using Words = std::vector<std::string>;

constexpr std::string_view kEncode = "tensormap_encode_tiled";

/// Adds the modifiers in `text` in one spelling, without those that are the defaults.
void addWords(std::string_view text, char separator, Words& words) {
  while (!text.empty()) {
    std::string word(text.substr(0, text.find(separator)));
    text.remove_prefix(std::min(word.size() + 1, text.size()));
    for (size_t at = 0; (at = word.find("__")) != std::string::npos;) word[at] = word[at + 1] = ':';
    if (word == "async_" || word == "global_") word.pop_back();
    if (!word.empty() && word != "tile") words.push_back(word == "shared::cta" ? "shared" : word);
  }
}

bool isOpaque(Expr e, std::string_view name) { return asCall(e, Intrinsic::Opaque) && e->cast<Call>().name == name; }

/// The pointer or the tensor map itself.
Expr unwrapped(Expr e) {
  const Call* cast = asCall(e, Intrinsic::Reinterpret);
  if (cast && isOpaque(cast->args[0], "address_of")) e = cast->args[0];
  const bool wraps = isOpaque(e, "address_of") || isOpaque(e, "cuda.cvta_generic_to_shared");
  return wraps && e->cast<Call>().args.size() == 1 ? e->cast<Call>().args[0] : e;
}

/// Null if it has an option that tirflat lacks.
const Call* tensorMapOf(Builder& build, const Call& call) {
  const auto option = [&](std::string_view key, int64_t otherwise) {
    const Datum* value = findAnnotation(call.keywords, key);
    return value ? value->integer().value_or(INT32_MAX) : otherwise;
  };
  const size_t rank = call.args.size() / 4;
  const Datum* type = findAnnotation(call.keywords, "descriptor_dtype");
  if (rank < 1 || rank > 5 || call.args.size() != 4 * rank + 1 || option("rank", 0) != static_cast<int64_t>(rank) ||
      !call.args[0]->as<Var>() || !type || !type->string() || option("interleave", 0) != 0 ||
      option("oob_fill", 0) != 0 || option("force_cu_dtype", -1) != -1 ||
      !std::ranges::all_of(call.args.last(rank), [](Expr step) { return isLiteral(step, 1); })) {
    return nullptr;
  }
  ExprList args(call.args.subspan(1, 3 * rank));
  args.append(ExprList{type->expr, build.index(option("swizzle", 0)), build.index(option("l2_promotion", 0))});
  build.loc = call.loc;
  return build.namedCall(Intrinsic::TensorMap, kEncode, args, kHandle);
}

}  // namespace

Expr recognizeInstruction(Reader& r, const Call* call) {
  Builder& build = r.at(call->loc);
  r.sawTensorMap |= call->name == kEncode;
  if (call->args.empty() && (call->name == "cuda.cta_sync" || call->name == "cuda.warp_sync")) {
    return build.call(Intrinsic::StorageSync, {build.string(call->name == "cuda.cta_sync" ? "shared" : "warp")});
  }
  if (!call->name.starts_with("ptx.") || !call->keywords.empty()) return call;
  Words words;
  addWords(call->name.substr(4), '.', words);
  ExprList operands;
  for (const Expr e : call->args) {
    e->as<StringImm>() ? addWords(e->cast<StringImm>().value, '.', words) : operands.push_back(unwrapped(e));
  }
  for (const auto& [op, mnemonic, modifiers] : kInstructions) {
    Words wanted{std::string(mnemonic)};
    addWords(modifiers, ',', wanted);
    const IntrinsicInfo& info = infoOf(op);
    std::ranges::replace(wanted, "#d", concat(operands.size() + 1 - info.minArguments, 'd'));
    // A shape, three types and perhaps a mark follow.
    if (op == Intrinsic::Wgmma && words.size() >= wanted.size() + 4 && words[1] == wanted[1]) {
      if (words.size() > wanted.size() + 4 && !words[wanted.size() + 4].starts_with('p')) break;
      for (const std::string& word : std::span(words).subspan(wanted.size(), 4)) {
        operands.push_back(build.string(build.text(word)));
      }
      words.resize(wanted.size());
    }
    if (words == wanted && operands.size() >= info.minArguments && operands.size() <= info.maxArguments) {
      return build.namedCall(op, tirxSpelling(op), operands, kVoid);
    }
  }
  return call;
}

/// TVM makes room for a map and then fills it. That becomes one let, so that analyses see which array it points into.
void bindTensorMaps(Reader& r) {
  if (!r.sawTensorMap) return;
  const auto mapIn = [&](Stmt s) {
    return asCall(s) && isOpaque(asCall(s), kEncode) ? tensorMapOf(r.build, *asCall(s)) : nullptr;
  };
  std::unordered_set<Expr> rooms;
  std::unordered_multiset<Expr> encoded;
  walkStmts(r.function.body, [&](Stmt s) {
    if (s->as<Let>() && isOpaque(s->cast<Let>().value, "tvm_stack_alloca")) rooms.insert(s->cast<Let>().var);
    if (mapIn(s)) encoded.insert(asCall(s)->args[0]);
  });
  const auto isBound = [&](Expr var) { return rooms.contains(var) && encoded.count(var) == 1; };
  r.function.body = mapStmts(r.build, r.function.body, [&](Stmt s, StmtList& out) {
    const Call* map = mapIn(s);
    if (map && isBound(asCall(s)->args[0])) return out.push_back(r.build.let(asCall(s)->args[0]->as<Var>(), map));
    if (!s->as<Let>() || !isBound(s->cast<Let>().var)) out.push_back(s);
  });
}

}  // namespace tirflat::script
