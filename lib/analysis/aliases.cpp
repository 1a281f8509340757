#include "tirflat/analysis/aliases.h"

#include <algorithm>
#include <numeric>

#include "tirflat/ir/intrinsic_calls.h"
#include "tirflat/ir/keys.h"
#include "tirflat/ir/walk.h"

namespace tirflat {
namespace {

/// Beyond these, a long chain of pointers is not followed.
constexpr size_t kMostAddresses = 8;
constexpr int kDeepestOffset = 64;

Address advance(Builder& build, const Address& start, Expr count, int bits) {
  const bool isKnown = start.offset && start.offset->depth < kDeepestOffset && count && count->type.isInteger();
  if (!isKnown || !count->type.isScalar()) return {start.root};
  if (isLiteral(start.offset, 0)) return {start.root, count, bits};
  if (bits == 0) return {start.root};
  const int unit = std::gcd(start.unitBits, bits);
  const auto inUnits = [&](Expr e, int size) { return build.mul(build.convert(e, kInt64), size / unit); };
  return {start.root, build.add(inUnits(start.offset, start.unitBits), inUnits(count, bits)), unit};
}

Addresses unite(Addresses all, const Addresses& others) {
  for (const Address& other : others) {
    const auto isSame = [&](const Address& known) {
      return known.root == other.root && known.unitBits == other.unitBits && equal(known.offset, other.offset);
    };
    if (std::none_of(all.begin(), all.end(), isSame)) all.push_back(other);
  }
  return all.size() > kMostAddresses ? Addresses{{}} : all;
}

}  // namespace

Aliases::Aliases(Builder& build)
    : build_(build), argumentsMayOverlap_(!hasFlag(build.function().attributes, keys::kNoAlias)) {
  for (const Param& param : build.function().params) {
    const Var* root = param.buffer ? param.buffer->data : param.var;
    if (root != param.var) pointers_[param.var] = {build.list(addressesOf(root))};
    pointers_[root] = {.buffer = param.buffer, .isParameter = root->type.isHandle()};
  }
  walkStmts(build.function().body, [&](Stmt s) { note(s); });
}

void Aliases::note(Stmt s) {
  const auto define = [&](const Var* pointer, const Addresses& places) { pointers_[pointer] = {build_.list(places)}; };
  if (const auto* allocate = s->as<Allocate>()) {
    pointers_[allocate->buffer->data] = {.buffer = allocate->buffer, .allocation = allocate};
  } else if (const auto* declare = s->as<Declare>()) {
    Pointer& pointer = pointers_[declare->buffer->data];
    if (!pointer.buffer) pointer.buffer = declare->buffer;
  } else if (const auto* bind = s->as<Bind>()) {
    define(bind->view->data, addressesOf(bind->source.buffer->data, nullptr, 0));
  } else if (const auto* let = s->as<Let>(); let && let->var->type.isHandle()) {
    define(let->var, addressesOf(let->value));
  }
}

Addresses Aliases::addressesOf(Expr pointer, Expr count, int bits) const {
  const auto* place = pointer->type.isHandle() ? nullptr : pointer->as<Load>();
  Addresses addresses = addressesOf(place ? build_.addressOf(place->buffer, place->indices) : pointer);
  for (Address& address : addresses) address = advance(build_, address, count, bits);
  return addresses;
}

Addresses Aliases::addressesOf(Expr pointer) const {
  if (const auto* var = pointer->as<Var>(); var && var->type.isHandle()) {
    const std::span<const Address> known = pointers_.get(var).addresses;
    return known.empty() ? Addresses{{var, zero_}} : Addresses(known);
  }
  if (const auto* select = pointer->as<Select>())
    return unite(addressesOf(select->ifTrue), addressesOf(select->ifFalse));
  if (const Call* choice = asCall(pointer, Intrinsic::IfThenElse))
    return unite(addressesOf(choice->args[1]), addressesOf(choice->args[2]));
  if (const Call* same = asCall(pointer, Intrinsic::Reinterpret)) return addressesOf(same->args[0]);
  const std::optional<PointerStep> step = asPointerStep(pointer);
  return step ? addressesOf(step->base, step->count, step->element.totalBits()) : Addresses{{}};
}

const Var* Aliases::rootOf(Expr pointer) const {
  if (const auto* var = pointer->as<Var>(); var && pointers_.get(var).addresses.empty()) return var;
  const Addresses addresses = addressesOf(pointer);
  const auto isFirst = [&](const Address& address) { return address.root == addresses[0].root; };
  return std::all_of(addresses.begin(), addresses.end(), isFirst) ? addresses[0].root : nullptr;
}

int64_t Aliases::alignmentOf(Expr pointer, Analyzer& analyzer, int64_t most) const {
  int64_t bits = most * 8;
  for (const auto& [root, offset, unitBits] : addressesOf(pointer)) {
    if (!offset || (isParameter(root) && !bufferOf(root))) return 0;
    if (isParameter(root)) bits = std::gcd(bits, int64_t{bufferOf(root)->alignment} * 8);
    if (!isLiteral(offset, 0))
      bits = std::gcd(bits, std::gcd(bits, analyzer.knownFactor(analyzer.linear(offset))) * unitBits);
  }
  return bits / 8;
}

std::string_view Aliases::nameOf(const Var* root) const {
  return bufferOf(root) ? bufferOf(root)->name : root ? root->name : "an unknown memory";
}

}  // namespace tirflat
