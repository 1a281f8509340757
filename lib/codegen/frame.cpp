#include "codegen/frame.h"

#include <algorithm>

#include "tirflat/ir/walk.h"

namespace tirflat::codegen {

Frame::Frame(Unit& unit, const Function& original)
    : unit(unit),
      function(original),
      build(function),
      facts(build),
      pointers(original, !unit.isCuda()),
      written(pointers.writtenIn(original.body)) {}

std::string Frame::define(const Var* var, std::string_view wanted) {
  variables_[var] = {.name = unit.names.local(wanted), .order = ++definitions_, .onHost = !onDevice};
  return nameOf(var);
}

void Frame::defineAtFileScope(const Var* var, std::string name) { variables_[var] = {.name = std::move(name)}; }

std::string Frame::use(const Var* var, bool reads) {
  Variable& variable = variables_[var];
  if (variable.alias) return use(variable.alias, reads);
  if (variable.name.empty()) fail(var->loc, "'", var->name, "' has no value in ", placeName());
  variable.used = true;
  variable.read |= reads;
  if (onDevice && variable.onHost && variable.capturedBy != kernel_) {
    variable.capturedBy = kernel_;
    variable.read = true;
    captures_.push_back(var);
  }
  return variable.name;
}

bool Frame::isData(Expr e) const {
  return e->effect != Effect::Pure || findExpr(e, [&](Expr part) {
           const auto* var = part->as<Var>();
           return var && variables_.get(var).isData;
         });
}

bool Frame::isKnownOnHost(Expr e) const {
  return e->effect == Effect::Pure &&
         !findExpr(e, [&](Expr part) { return part->as<Var>() && !variables_.get(&part->cast<Var>()).onHost; });
}

std::vector<const Var*> Frame::takeCaptures() {
  std::sort(captures_.begin(), captures_.end(),
            [&](const Var* a, const Var* b) { return variables_.get(a).order < variables_.get(b).order; });
  return std::exchange(captures_, {});
}

bool Frame::isConst(const Var* pointer) const {
  if (pointers.isConstantData(pointer)) return true;
  return !written.contains(pointers.rootOf(pointer)) && !pointers.hasUnknownOrigin(pointer);
}

std::optional<bool> Frame::isPrivate(const Var* pointer) const {
  if (!pointer || pointers.hasUnknownOrigin(pointer)) return std::nullopt;
  // In a function that a kernel calls, a parameter may point anywhere, and every allocation is an array of its own.
  if (kernel_ == 0) return pointers.isParameter(pointer) ? std::nullopt : std::optional(true);
  return pointers.rootOf(pointer)->scope.kind == MemoryKind::Local;
}

std::string Frame::typeOf(const Var* var) {
  if (!var->type.isHandle()) return std::string(type(var->type, var->loc));
  const DType element = pointers.elementOf(var);
  if (element.isHandle()) return isConst(var) ? "void* const*" : "void**";
  return concat(isConst(var) ? "const " : "", type(element, var->loc), '*');
}

void Frame::requireOneAxis(const Buffer& buffer, SourceLoc loc) const {
  if (buffer.isFlat()) return;
  fail(loc, "'", buffer.name, "' keeps ", buffer.rank(), " physical axes, and ", unit.languageName(),
       " memory has one; remove its axis_separators");
}

std::string_view Frame::placeName() const { return !unit.isCuda() ? "C" : onDevice ? "a kernel" : "CUDA host code"; }

}  // namespace tirflat::codegen
