#include "codegen/frame.h"

#include <algorithm>

#include "tirflat/analysis/control_flow.h"
#include "tirflat/ir/walk.h"

namespace tirflat::codegen {
namespace {

/// Whether a guard around a wide access has tested its pointer.
bool isTestedAligned(const Access& access) {
  bool isTested = false;
  for (const ControlSite* site = access.site; site; site = site->parent) {
    if (!site->condition) continue;
    forEachConjunct(site->condition, [&](Expr part) {
      const Call* test = asCall(part, Intrinsic::IsAligned);
      const int64_t bytes = test && test->args[0] == access.root() ? literalValue(test->args[1]).value_or(0) : 0;
      isTested |= bytes > 0 && bytes % access.alignment == 0;
    });
  }
  return isTested;
}

}  // namespace

Frame::Frame(Unit& unit, const Function& original)
    : unit(unit),
      function(original),
      build(function),
      analyzer(build),
      aliases(build),
      accesses(build, aliases, function.body) {
  noteWrites(accesses.all);
}

std::string Frame::define(const Var* var, std::string_view wanted) {
  variables_[var] = {.name = unit.names.local(wanted), .order = ++definitions_, .onHost = !onDevice};
  return nameOf(var);
}

void Frame::defineAtFileScope(const Var* var, std::string name) { variables_[var] = {.name = std::move(name)}; }

std::string Frame::use(const Var* var, bool reads) {
  std::string name;
  appendUse(name, var, reads);
  return name;
}

void Frame::appendUse(std::string& out, const Var* var, bool reads) {
  Variable& variable = variables_[var];
  if (variable.alias) return appendUse(out, variable.alias, reads);
  if (variable.name.empty()) fail(var->loc, "'", var->name, "' has no value in ", placeName());
  variable.used = true;
  variable.read |= reads;
  out += variable.name;
}

bool Frame::isKnownOnHost(Expr e) const {
  return e->effect == Effect::Pure &&
         !findExpr(e, [&](Expr part) { return part->as<Var>() && !variables_.get(&part->cast<Var>()).onHost; });
}

std::vector<const Var*> Frame::hostVariables(std::vector<const Var*> vars) const {
  for (const Var*& var : vars) var = variables_.get(var).alias ? variables_.get(var).alias : var;
  std::erase_if(vars, [&](const Var* var) { return !variables_.get(var).onHost; });
  std::ranges::sort(vars, {}, [&](const Var* var) { return variables_.get(var).order; });
  vars.erase(std::unique(vars.begin(), vars.end()), vars.end());
  return vars;
}

bool Frame::canName(Expr e) const {
  return !kernelParameters || !findExpr(e, [&](Expr part) {
    const auto* var = part->as<Var>();
    return var && variables_.get(var).onHost && std::ranges::count(*kernelParameters, var) == 0;
  });
}

DType Frame::elementOf(const Var* pointer) const {
  if (const Var* alias = variables_.get(pointer).alias) return elementOf(alias);
  const Buffer* buffer = aliases.bufferOf(pointer);
  const bool isOwner = aliases.allocationOf(pointer) || std::ranges::count(function.params, buffer, &Param::buffer) > 0;
  const DType element = buffer && (isOwner || pointer->pointee.isVoid()) ? buffer->dtype : pointer->pointee;
  // CUDA's 16-bit floats have no constant constructors, so constant data holds their bits.
  return isOwner && isHalf(element) && isConstantData(pointer) ? DType::UInt(16) : storageOf(element);
}

bool Frame::isPunned(const Var* pointer, DType accessed) const {
  const Var* root = aliases.rootOf(pointer);
  return !accessed.isScalar() || (accessed.bits > 8 && (!root || accessed != elementOf(root)));
}

int Frame::alignmentOf(const Var* root) const {
  int alignment = 1;
  const RootAccesses* uses = accesses.find(root);
  for (const Access* access : uses ? std::span(uses->accesses) : std::span<const Access* const>()) {
    // C copies a value of another type byte by byte.
    const bool isCopied =
        !unit.isCuda() && access->buffer && isPunned(access->buffer->data, access->buffer->dtype.element());
    if (!isCopied && !(aliases.isParameter(root) && isTestedAligned(*access)))
      alignment = std::max(alignment, access->alignment);
  }
  return alignment;
}

bool Frame::isConstantData(const Var* pointer) const {
  const Allocate* allocation = aliases.allocationOf(aliases.rootOf(pointer));
  return allocation && !allocation->contents.empty();
}

bool Frame::isConst(const Var* pointer) const {
  const Var* root = aliases.rootOf(pointer);
  return root && (!written.contains(root) || isConstantData(root));
}

void Frame::noteWrites(std::span<const Access> scope) {
  written = {};
  for (const Access& access : scope) {
    if (access.writes() && access.root()) written.insert(access.root());
  }
}

const FragmentType& Frame::fragmentOf(const Var* data) {
  if (!fragments_) fragments_ = inferFragments(function.body);
  return fragments_->get(data);
}

std::optional<bool> Frame::isPrivate(Expr pointer) const {
  const Var* root = aliases.rootOf(pointer);
  // In a function that a kernel calls, a parameter may point anywhere, and every allocation is an array of its own.
  if (!root || (!kernelParameters && aliases.isParameter(root))) return std::nullopt;
  return !kernelParameters || root->scope.kind == MemoryKind::Local;
}

std::string Frame::typeOf(const Var* var) {
  if (!var->type.isHandle()) return std::string(type(var->type, var->loc));
  const DType element = elementOf(var);
  if (element.isHandle()) return isConst(var) ? "void* const*" : "void**";
  return concat(isConst(var) ? "const " : "", type(element, var->loc), '*');
}

void Frame::requireOneAxis(const Buffer& buffer, SourceLoc loc) const {
  if (buffer.isFlat()) return;
  fail(loc, "'", buffer.name, "' keeps ", buffer.rank(), " physical axes, and ", unit.languageName(),
       " memory has one; remove its axis_separators");
}

/// A softmax relies on `x * scale - maximum` being 0 where the rounded product is the maximum. Fused, it is the error
/// of that rounding, which in a row of huge masks overflows the exponential.
bool Frame::staysUnfused(const Binary& binary) {
  // The host rounds narrow floats by a call, which nothing is fused across.
  if (binary.op != BinaryOp::Sub || (!onDevice && isNarrowFloat(binary.type))) return false;
  const auto isExp = [](Expr e) { return asCall(e, Intrinsic::Exp) || asCall(e, Intrinsic::Exp2); };
  const auto isMax = [](Expr e) { return e->type.isFloat() && asBinary(e, BinaryOp::Max); };
  if (!hasSoftmax_) hasSoftmax_ = findNonPlain(function.body, isExp) && findExpr(function.body, isMax);
  return *hasSoftmax_;
}

std::string_view Frame::placeName() const { return !unit.isCuda() ? "C" : onDevice ? "a kernel" : "CUDA host code"; }

}  // namespace tirflat::codegen
