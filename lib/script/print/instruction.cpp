// Hopper's instructions and tensor maps. Only today's TVM has them, so every dialect spells them as it does.

#include <algorithm>

#include "script/instructions.h"
#include "script/print/printer.h"
#include "tirflat/ir/hopper.h"

namespace tirflat::script {

bool printInstruction(Printer& p, const Call& call) {
  const auto* row = std::ranges::find(kInstructions, call.op, &InstructionSpelling::op);
  if (row == std::end(kInstructions)) return false;
  const bool isBox = row->modifiers.find('#') != std::string_view::npos;
  const BoxCopy copy = isBox ? BoxCopy::of(call) : BoxCopy{};
  const Exprs strings = call.args.last(call.op == Intrinsic::Wgmma ? 4 : 0);
  const Exprs operands = call.args.first(call.args.size() - strings.size());
  std::string_view separator;
  p.out("T.ptx.", row->mnemonic, '(');
  for (const Expr operand : operands) {
    p.out(std::exchange(separator, ", "));
    operand == copy.map && operand->as<Var>() ? p.out("T.address_of(", operand, ')') : p.out(operand);
  }
  for (std::string_view rest = row->modifiers; !rest.empty(); rest.remove_prefix(rest.find(',') + 1)) {
    const std::string_view word = rest.substr(0, rest.find(','));
    p.out(std::exchange(separator, ", "), Quoted{word == "#d" ? concat(copy.corner.size(), 'd') : word});
  }
  if (!strings.empty()) {
    // TVM marks the operand that is a predicate.
    const auto isDescriptor = [](Expr e) { return e->type == kUInt64; };
    const auto predicate = operands.rend() - std::find_if(operands.rbegin(), operands.rend(), isDescriptor);
    p.out(", ", strings, ", ", Quoted{concat('p', predicate)});
  }
  p.out(')');
  return true;
}

void printTensorMap(Printer& p, const Var* var, const Call& call) {
  const TensorMap map = TensorMap::of(call);
  p.out(p.names.define(var), p.dialect == Dialect::Tirx ? ": T.let[T.TensorMap()]" : ": T.TensorMap()",
        " = T.tvm_stack_alloca(\"tensormap\", 1)\n");
  p.startStatement();
  p.out("T.tensormap_encode_tiled(", Expr{var}, ", ", call.args.first(3 * map.box.size()));
  for (size_t axis = 0; axis < map.box.size(); ++axis) p.out(", 1");
  p.out(", descriptor_dtype=", Quoted{concat(map.element)}, ", rank=", concat(map.box.size()),
        ", interleave=0, swizzle=", concat(map.swizzle), ", l2_promotion=", concat(map.promotion),
        ", oob_fill=0, force_cu_dtype=-1)");
}

}  // namespace tirflat::script
