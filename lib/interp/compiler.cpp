#include "interp/compiler.h"

namespace tirflat::interp {

Compiler::Compiler(Machine& machine, const Program& program)
    : machine_(machine), program_(program), entry_{program.function, nullptr} {
  const DType returned = program.function.returnType;
  for (int lane = 0; !returned.isVoid() && lane < returned.lanes; ++lane) entry_.result.push_back(fresh(0));
}

void Compiler::defineScalar(const Var* var, Word value) {
  Value lanes;
  for (int i = 0; i < var->type.lanes; ++i) lanes.push_back(constant(value));
  for (Reg& lane : lanes) lane.isData = entry_.data.isData(var);
  define(var, lanes);
}

Code Compiler::compileBody() {
  return capture([&] { body(entry_.function.body); });
}

void Compiler::push(Op op) {
  constexpr int64_t kMaxOperations = 4'000'000;
  if (++opCount_ > kMaxOperations) {
    throw machine_.trap(Trap::Cause::Limit, {entry_.function.loc}, 0,
                        concat("with its calls and vectors expanded, the function has more than the ", kMaxOperations,
                               " operations that can be run"));
  }
  code_.push_back(op);
}

Code Compiler::capture(FunctionRef<void()> compile) {
  const size_t start = code_.size();
  compile();
  const Code code = keep(Code(code_).subspan(start));
  code_.resize(start);
  return code;
}

Reg Compiler::fresh(Axes axes, bool isData) {
  if (axes == 0) return {constant(0).index, 0, isData};
  mostColumns_ = std::max(mostColumns_, liveColumns_ + 1);
  return {liveColumns_++, axes, isData};
}

Reg Compiler::constant(Word value) { return machine_.newWord(value); }

/// Describes the latest operation, and gives its result.
Reg Compiler::sign(const Meaning& meaning, Reg result, std::initializer_list<Reg> operands) {
  // A domain makes abstract values of floats, and a uint64 may look like one.
  const auto concernsDomain = [](DType type) { return type.isFloat() || type == kUInt64; };
  result.isData |= mode().domain && (concernsDomain(meaning.from) || concernsDomain(meaning.to));
  if (result.isData) code_.back().signature = arena_.make(Signature{meaning, result, keep<Reg>(operands), loc_});
  return result;
}

Reg Compiler::number(Reg reg, SourceLoc loc) {
  if (!reg.isData) return reg;
  emit([reg, loc](Machine& m) {
    if (!m.inspects()) return;
    for (Lane lane : m.active()) m.requireNumber(m.column(reg)[lane], loc);
  });
  return reg;
}

void Compiler::noteUse(Memory* memory, bool writes) {
  if (memory && !writes) ++memory->uses;
  if (memory || writes) uses_.push_back({memory ? memory->id : 0, writes});
}

void Compiler::assign(Reg target, Reg source) {
  emit([=](Machine& m) {
    const Column to = m.column(target);
    const Column from = m.column(source);
    for (Lane lane : m.active()) to[lane] = from[lane];
  });
}

void Compiler::define(const Var* var, const Value& value) { frame_->vars[var] = keep<Reg>(value); }

const AccessSite* Compiler::accessBy(const Call& call, bool byWarp) {
  return arena_.make(AccessSite{where(call.loc), call.name, std::nullopt, byWarp});
}

}  // namespace tirflat::interp
