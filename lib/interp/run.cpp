#include "interp/run.h"

#include "interp/array_words.h"
#include "tirflat/ir/walk.h"

namespace tirflat {
namespace interp {
namespace {

/// A bare pointer that is given no array has no size of its own.
constexpr int64_t kBarePointerElements = 1 << 14;

/// What a bare pointer points to: as it says, as its first view says, or as its array says.
DType pointeeOfParameter(const Function& function, const Var* pointer, const Array* array) {
  if (!pointer->pointee.isVoid()) return pointer->pointee;
  const Stmt view =
      findStmt(function.body, [&](Stmt s) { return s->as<Declare>() && s->as<Declare>()->buffer->data == pointer; });
  return view ? view->as<Declare>()->buffer->dtype : array ? array->dtype : kUInt8;
}

/// bfloat16 is the high half of a float32. Every other type keeps its bits in a file.
Word fromFile(Word value, DType type) {
  if (type.code != TypeCode::BFloat) return value;
  return (value & 0xffff) == 0 ? value >> 16 : convert(value, kFloat32, type);
}
Word toFile(Word value, DType type) { return type.code == TypeCode::BFloat ? value << 16 : value; }

std::vector<int64_t> withoutUnitExtents(std::vector<int64_t> shape) {
  std::erase(shape, 1);
  return shape;
}

}  // namespace

Run::Run(const Program& program, const Bindings& bindings, const RunOptions& options, const Mode& mode)
    : function_(program.function),
      machine_(options, mode),
      compiler_(machine_, program),
      parameters_(function_.params.size()) {
  for (const Var* var : scalarsOf(function_)) {
    if (const std::optional<Word> value = bindings.scalars.get(var)) compiler_.defineScalar(var, *value);
  }
  for (size_t i = 0; i < parameters_.size(); ++i) {
    const Param& param = function_.params[i];
    if (!param.var->type.isHandle()) continue;
    const DType type =
        param.buffer ? param.buffer->dtype : pointeeOfParameter(function_, param.var, bindings.arrays[i]);
    parameters_[i] = compiler_.defineArray(param, type);
  }
  body_ = compiler_.compileBody();
  for (size_t i = 0; i < parameters_.size(); ++i) {
    const Compiler::Parameter& parameter = parameters_[i];
    machine_.run(parameter.allocate);
    if (parameter.memory && !parameter.view) {
      machine_.allocate(*parameter.memory, kBarePointerElements * parameter.memory->dtype.totalBits());
    }
    if (bindings.arrays[i]) give(i, *bindings.arrays[i]);
  }
}

/// The buffer's own shape if its elements are all of its memory, and otherwise that of the flat storage.
std::vector<int64_t> Run::shapeOf(size_t param) {
  const auto& [memory, allocate, view] = parameters_[param];
  const int64_t stored = memory->storage.bits / memory->dtype.bits;
  if (!view || view->buffer->layout || machine_[view->offset] != 0) return {stored};
  std::vector<int64_t> shape(view->dimensions.size());
  Word elements = 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    shape[axis] = std::max<Word>(machine_[view->dimensions[axis].extent], 0);
    if (shape[axis] > 1 && elements != 0 && machine_[view->dimensions[axis].stride] != elements) return {stored};
    elements = applyInteger(BinaryOp::Mul, elements, shape[axis], kInt64).value;
  }
  if (elements * memory->dtype.lanes != stored) return {stored};
  if (!memory->dtype.isScalar()) shape.push_back(memory->dtype.lanes);
  return shape;
}

Array Run::blank(size_t param) {
  const Memory& memory = *parameters_[param].memory;
  const DType type = arrayTypeOf(memory.dtype);
  const int64_t elements = memory.storage.bits / memory.dtype.bits;
  const Where where{function_.params[param].var->loc};
  machine_.countSteps(1, elements + 1, where);
  machine_.budget.charge(elements * type.bits / 8, where.loc);
  return Array::zeros(type, shapeOf(param));
}

void Run::checkFits(size_t param, const Array& array) {
  const Buffer* buffer = function_.params[param].buffer;
  const SourceLoc loc = buffer ? buffer->loc : function_.params[param].var->loc;
  const std::string_view name = nameOf(function_.params[param]);
  const DType type = typeOf(param);
  const DType expected = arrayTypeOf(type);
  const bool bytesWillDo = (type.bits < 8 || type.isBool()) && array.dtype.bits == 8;
  if (array.dtype != expected && !bytesWillDo && !(type == kInt8 && array.dtype.isBool())) {
    fail(loc, "'", name, "' needs an array of ", expected, ", but is given one of ", array.dtype);
  }
  for (size_t i = 0; type.bits < 8 && type.isInteger() && i < array.size(); ++i) {
    const Word value = wordAt(array, i);
    if (wrap(value, type) == value || value == 1) continue;  // one bit is written 1, whatever its sign
    fail(loc, name, array.indexText(i), " is given ", value, ", which does not fit in ", type);
  }
  if (!buffer) return;
  const Array wanted{expected, shapeOf(param), {}, {}};
  const auto needed = static_cast<size_t>(parameters_[param].memory->storage.bits / type.bits);
  if (!isCompact(*buffer)) {
    if (array.size() >= needed) return;
    fail(loc, "the storage behind '", name, "' needs ", needed, " elements, but its array has ", array.size());
  }
  const bool isFlat = array.shape.size() <= 1 || wanted.shape.size() <= 1;
  if (array.size() != needed || !(isFlat || withoutUnitExtents(array.shape) == withoutUnitExtents(wanted.shape))) {
    fail(loc, "'", name, "' has the shape ", wanted.shapeText(), ", but its array has the shape ", array.shapeText());
  }
}

void Run::give(size_t param, const Array& array) {
  checkFits(param, array);
  const DType type = typeOf(param);
  give(param, array.size(), [&](size_t i) {
    if (!array.isSet(i)) return kNeverSet;
    const Word word = wrap(fromFile(wordAt(array, i), type), type);
    if (machine_.isNumber(word)) return word;
    Compiler::refuse(function_.params[param].var->loc, "a 64-bit number in this array cannot be told from data");
  });
}

void Run::give(size_t param, size_t size, FunctionRef<Word(size_t)> element) {
  Memory& memory = *parameters_[param].memory;
  const DType type = typeOf(param);
  machine_.allocate(memory, static_cast<int64_t>(size) * type.bits);
  for (size_t i = 0; i < size; ++i) machine_.poke(memory, type, i, element(i));
}

Output Run::outputOf(size_t param) {
  const Memory& memory = *parameters_[param].memory;
  const DType type = typeOf(param);
  Output output{std::string(nameOf(function_.params[param])), blank(param), memory.written};
  Array& array = output.array;
  const size_t size = array.size();
  for (size_t i = 0; i < size; ++i) {
    if (const Word word = machine_.peek(memory, type, i); !isUnset(word)) {
      setWord(array, i, toFile(type.bits == 1 ? word & 1 : word, type));
    } else {
      array.unset.resize(size);
      array.unset[i] = true;
    }
  }
  return output;
}

std::vector<Output> Run::finish() {
  bool returned = false;
  {
    const Mask call(machine_, Machine::jumpBit(JumpKind::Return));
    machine_.run(body_);
    returned = machine_.active().empty();
  }
  std::vector<Output> outputs;
  for (size_t i = 0; i < parameters_.size(); ++i) {
    if (parameters_[i].memory) outputs.push_back(outputOf(i));
  }
  const DType type = function_.returnType;
  if (!returned || type.isVoid() || type.isHandle()) return outputs;
  const Value& result = compiler_.result();
  Array array =
      Array::zeros(arrayTypeOf(type), type.isScalar() ? std::vector<int64_t>() : std::vector<int64_t>{type.lanes});
  for (size_t i = 0; i < result.size(); ++i) {
    machine_.requireNumber(machine_[result[i]], function_.loc);
    setWord(array, i, toFile(machine_[result[i]], type));
  }
  outputs.push_back({"return", std::move(array), true});
  return outputs;
}

}  // namespace interp

std::vector<Output> interpret(const Program& program, std::span<const Argument> arguments, const RunOptions& options) {
  interp::Bindings bindings = interp::bindArguments(program.function, arguments);
  interp::completeGeometry(program.function, bindings, 0);
  return interp::Run(program, bindings, options, {interp::RaceChecks::all(options.checkRaces)}).finish();
}

}  // namespace tirflat
