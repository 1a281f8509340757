#pragma once

#include "tirflat/ir/builder.h"

namespace tirflat {

/// Stores each value to its element. Those that compute with the elements see them as they were before.
inline void storeAll(Builder& build, std::span<const Load* const> elements, Exprs values, StmtList& out) {
  ExprList computed(values);
  for (size_t i = 0; i < elements.size() && elements.size() > 1; ++i) {
    if (values[i]->effect == Effect::Pure || values[i]->as<Load>()) continue;
    const Var* value = build.var(build.text(elements[i]->buffer->name, "_next"), values[i]->type);
    out.push_back(build.let(value, values[i]));
    computed[i] = value;
  }
  for (size_t i = 0; i < elements.size(); ++i) {
    out.push_back(build.store(elements[i]->buffer, elements[i]->indices, computed[i]));
  }
}

}  // namespace tirflat
