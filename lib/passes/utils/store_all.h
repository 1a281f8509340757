#pragma once

#include "tirflat/ir/builder.h"

namespace tirflat {

/// Stores each value to its element. Those that compute with the elements see them as they were before.
inline void storeAll(Builder& build, std::span<const Load* const> elements, Exprs values, StmtList& out) {
  ExprList computed(values);
  for (size_t i = 0; i < elements.size() && elements.size() > 1; ++i) {
    if (values[i]->effect == Effect::Pure || values[i]->as<Load>()) continue;
    computed[i] = build.define(build.text(elements[i]->buffer->name, "_next"), values[i], out);
  }
  for (size_t i = 0; i < elements.size(); ++i) out.push_back(build.store(elements[i], computed[i]));
}

}  // namespace tirflat
