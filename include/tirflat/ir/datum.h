#pragma once

#include "tirflat/ir/expr.h"

namespace tirflat {

/// The combiner of a reduction over one or more values: `T.comm_reducer(lambda left, right: results, identities)`.
struct Reducer {
  Vars left;
  Vars right;
  Exprs results;
  Exprs identities;
};

enum class DatumKind : uint8_t {
  None,
  /// Numbers, bools and strings too.
  Expr,
  Buffer,
  /// `items`
  List,
  /// `entries`, or where the keys are no strings, `items` with keys and values in turn.
  Dict,
  /// `name(items..., entries...)`, such as `T.target({...})` or `T.iter_var(...)`.
  Object,
  Reducer,
  /// `name` is text that is printed as it stands, such as `metadata["tir.StringImm"][0]`.
  Verbatim,
};

/// What an annotation holds, or an attribute is attached to. It takes no part in the computation,
/// so a variable named here needs no definition.
struct Datum {
  DatumKind kind = DatumKind::None;
  Expr expr = nullptr;
  const Buffer* buffer = nullptr;
  const Reducer* reducer = nullptr;
  std::string_view name;
  std::span<const Datum* const> items;
  Annotations entries;

  std::optional<int64_t> integer() const { return expr ? literalValue(expr) : std::nullopt; }
  std::optional<std::string_view> string() const {
    const auto* text = expr ? expr->as<StringImm>() : nullptr;
    return text ? std::optional(text->value) : std::nullopt;
  }
};

/// Null if there is no such key. "tir.noalias" and "tirx.noalias" are one key, as are all with those two prefixes.
const Datum* findAnnotation(Annotations annotations, std::string_view key);
/// Whether `key` is there and is a non-zero integer or true.
bool hasFlag(Annotations annotations, std::string_view key);

}  // namespace tirflat
