#include "tirflat/ir/builder.h"
#include "tirflat/ir/keys.h"

namespace tirflat {
namespace {

/// TVM renamed its "tir." keys to "tirx." in 0.24.
bool sameKey(std::string_view a, std::string_view b) {
  if (a.size() > b.size()) std::swap(a, b);
  return a == b || (a.starts_with("tir.") && b.starts_with("tirx.") && a.substr(4) == b.substr(5));
}

std::string_view stringAt(Annotations entries, std::string_view key) {
  const Datum* value = findAnnotation(entries, key);
  return value ? value->string().value_or("") : "";
}

/// Reads the form "cuda -arch=sm_80", and tags such as "nvidia/nvidia-a100".
TargetName parseTarget(std::string_view text) {
  const auto firstWord = [](std::string_view rest) { return rest.substr(0, rest.find(' ')); };
  constexpr std::string_view kArch = "-arch=";
  const size_t arch = text.find(kArch);
  return {text.starts_with("nvidia/") ? "cuda" : firstWord(text),
          arch == std::string_view::npos ? "" : firstWord(text.substr(arch + kArch.size()))};
}

}  // namespace

const Datum* findAnnotation(Annotations annotations, std::string_view key) {
  for (const Annotation& annotation : annotations) {
    if (sameKey(annotation.key, key)) return annotation.value;
  }
  return nullptr;
}

bool hasFlag(Annotations annotations, std::string_view key) {
  const Datum* value = findAnnotation(annotations, key);
  return value && value->integer().value_or(0) != 0;
}

const Datum* Builder::datum(Expr value) { return datum(Datum{.kind = DatumKind::Expr, .expr = value}); }

Annotations Builder::annotate(Annotations annotations, std::string_view key, const Datum* value) {
  SmallVector<Annotation> result;
  for (const Annotation& annotation : annotations) {
    if (!sameKey(annotation.key, key)) result.push_back(annotation);
  }
  if (value) result.push_back({key, value});
  return list(result);
}

TargetName targetOf(const Function& function) {
  const Datum* target = findAnnotation(function.attributes, keys::kTarget);
  if (target && target->kind == DatumKind::Object && !target->items.empty()) target = target->items[0];
  if (!target) return {};
  if (const auto text = target->string()) return parseTarget(*text);
  return {stringAt(target->entries, "kind"), stringAt(target->entries, "arch")};
}

}  // namespace tirflat
