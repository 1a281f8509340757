#include "passes/loops/origins.h"

#include <numeric>

#include "tirflat/ir/keys.h"
#include "tirflat/ir/walk.h"

namespace tirflat::loops {
namespace {

/// Whether one lane of the result may come from another lane, or from memory that the node does not name.
bool mixesLanes(Expr e) {
  const auto* call = e->as<Call>();
  if (!call) return e->kind == ExprKind::Shuffle;
  return call->op != Intrinsic::IfThenElse && !isLanewise(call->op);
}

}  // namespace

Origins::Origins(const Function& function, Analyzer& facts)
    : facts_(facts), parametersMayOverlap_(!hasFlag(function.attributes, keys::kNoAlias)) {
  for (const Param& param : function.params) {
    const Var* data = param.buffer ? param.buffer->data : param.var;
    origins_[data] = {data, param.buffer ? std::gcd(param.buffer->alignment, kWidestBytes) : 0, true};
  }
}

void Origins::note(Stmt s) {
  if (const auto* allocate = s->as<Allocate>()) {
    origins_[allocate->buffer->data] = {allocate->buffer->data, kWidestBytes};
  } else if (const auto* declare = s->as<Declare>()) {
    Origin& origin = origins_[declare->buffer->data];
    const bool isBareParameter = origin.root == declare->buffer->data && origin.alignment == 0;
    if (isBareParameter) origin.alignment = std::gcd(declare->buffer->alignment, kWidestBytes);
  } else if (const auto* let = s->as<Let>(); let && let->var->type.isHandle()) {
    const Origin origin = originOf(let->value);
    origins_[let->var] = origin;
  }
}

Origins::Origin Origins::originOf(Expr pointer) {
  if (const auto* var = pointer->as<Var>()) return origins_.get(var);
  const auto offsetBy = [&](Origin origin, Expr count, int bits) {
    const int64_t factor = std::gcd(facts_.knownFactor(facts_.linear(count)), kWidestBytes * 8) * bits;
    origin.alignment = origin.alignment && factor % 8 == 0 ? std::gcd(origin.alignment, factor / 8) : 0;
    return origin;
  };
  if (const Call* call = asCall(pointer, Intrinsic::AddByteOffset)) {
    return offsetBy(originOf(call->args[0]), call->args[1], 8);
  }
  const Call* address = asCall(pointer, Intrinsic::AddressOf);
  const Load* place = address ? address->args[0]->as<Load>() : nullptr;
  if (!place || !place->buffer->isFlat() || !place->indices[0]->type.isScalar()) return {};
  return offsetBy(origins_.get(place->buffer->data), place->indices[0], place->type.totalBits());
}

bool Origins::readsAnotherLane(const Store& store) const {
  const Origin target = origins_.get(store.buffer->data);
  const auto* ramp = store.indices[0]->as<Ramp>();
  const bool lanesAreApart = store.indices[0]->type.isScalar() || (ramp && literalValue(ramp->stride).value_or(0) != 0);
  const auto conflicts = [&](Expr e) {
    if (e->effect != Effect::Pure && mixesLanes(e)) return true;
    const auto* load = e->as<Load>();
    if (!load) return false;
    const Origin source = origins_.get(load->buffer->data);
    if (source.root && target.root && source.root != target.root) {
      return parametersMayOverlap_ && source.isParameter && target.isParameter;
    }
    return !(lanesAreApart && load->buffer == store.buffer && equal(load->indices, store.indices));
  };
  bool found = false;
  forEachExpr(&store, [&](Expr e) { found = found || findExpr(e, conflicts); });
  return found;
}

}  // namespace tirflat::loops
