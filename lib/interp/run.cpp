#include "interp/run.h"

#include "interp/array_words.h"
#include "interp/seeding.h"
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

Run::Run(const Program& program, const Bindings& bindings, const RunOptions& options, const Mode& mode,
         std::span<const DType> types)
    : function_(program.function),
      machine_(options, mode),
      compiler_(machine_, program),
      parameters_(function_.params.size()),
      types_(resultCount()) {
  for (const Var* var : scalarsOf(function_)) {
    if (const std::optional<Word> value = bindings.scalars.get(var)) compiler_.defineScalar(var, *value);
  }
  for (size_t i = 0; i < parameters_.size(); ++i) {
    const Param& param = function_.params[i];
    if (!param.var->type.isHandle()) continue;
    const DType type =
        param.buffer ? param.buffer->dtype : pointeeOfParameter(function_, param.var, bindings.arrays[i]);
    parameters_[i] = compiler_.defineArray(param, type);
    parameters_[i].memory->isParameter = true;
    if (mode.notesReads) parameters_[i].memory->claiming = Claiming::Touches;
    const bool holdsBits = i < types.size() && isNarrowFloat(types[i]) && type.element() == DType::UInt(types[i].bits);
    types_[i] = holdsBits ? types[i] : type.element();
  }
  if (!function_.returnType.isHandle()) types_.back() = function_.returnType.element();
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

std::string Run::nameOfResult(size_t result) const {
  return std::string(result == parameters_.size() ? "return" : nameOf(function_.params[result]));
}

bool Run::isWritten(size_t result) const {
  return !typeOf(result).isVoid() && (result == parameters_.size() ? returned_ : parameters_[result].memory->written);
}

size_t Run::sizeOf(size_t result) const {
  if (typeOf(result).isVoid()) return 0;
  if (result == parameters_.size()) return returned_ ? function_.returnType.lanes : 0;
  return parameters_[result].memory->storage.bits / typeOf(result).bits;
}

Word Run::wordOf(size_t result, size_t index) {
  if (result == parameters_.size()) return machine_[compiler_.result()[index]];
  return machine_.peek(*parameters_[result].memory, typeOf(result), index);
}

bool Run::wasTouched(size_t param, size_t index) const {
  const Memory& memory = *parameters_[param].memory;
  return memory.claims[memory.storage.slotOf(static_cast<int64_t>(index) * typeOf(param).bits, 0)] != 0;
}

std::string Run::placeOf(size_t result, size_t index) {
  return nameOfResult(result) + Array{kInt8, shapeOf(result), {}, {}}.indexText(index);
}

std::vector<int64_t> Run::shapeOf(size_t result) {
  if (result == parameters_.size())
    return std::vector<int64_t>(function_.returnType.isScalar() ? 0 : 1, function_.returnType.lanes);
  const auto& [memory, allocate, view] = parameters_[result];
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

Array Run::blank(size_t result) {
  const DType type = arrayTypeOf(typeOf(result));
  const Where where{result < parameters_.size() ? function_.params[result].var->loc : function_.loc};
  machine_.countSteps(1, sizeOf(result) + 1, where);
  machine_.budget.charge(static_cast<int64_t>(sizeOf(result)) * type.bits / 8, where.loc);
  return Array::zeros(type, shapeOf(result));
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

void Run::execute() {
  const Mask call(machine_, Machine::jumpBit(JumpKind::Return));
  machine_.run(body_);
  returned_ = machine_.active().empty();
  for (Reg lane : compiler_.result()) {
    if (isUnset(machine_[lane])) machine_.requireNumber(machine_[lane], function_.loc);
  }
}

std::vector<Output> Run::outputs() {
  std::vector<Output> outputs;
  for (size_t result = 0; result < resultCount(); ++result) {
    const DType type = typeOf(result);
    if (type.isVoid() || (result == parameters_.size() && !returned_)) continue;
    Array& array = outputs.emplace_back(Output{nameOfResult(result), blank(result), isWritten(result)}).array;
    const size_t size = array.size();
    for (size_t i = 0; i < size; ++i) {
      if (const Word word = wordOf(result, i); !isUnset(word)) {
        setWord(array, i, toFile(type.bits == 1 ? word & 1 : word, type));
      } else {
        array.unset.resize(size);
        array.unset[i] = true;
      }
    }
  }
  return outputs;
}

}  // namespace interp

std::vector<Output> interpret(const Program& program, std::span<const Argument> arguments, const RunOptions& options,
                              std::optional<uint64_t> seed) {
  interp::Bindings bindings = interp::bindArguments(program.function, arguments);
  interp::completeGeometry(program.function, bindings, 0);
  interp::Run run(program, bindings, options, {interp::RaceChecks::all(options.checkRaces)});
  if (seed) {
    const interp::Clues clues(program);
    interp::Seeder seeder(*seed, {interp::Values::Exact}, 0, clues, clues);
    for (size_t i = 0; i < bindings.arrays.size(); ++i) {
      if (bindings.arrays[i] || run.typeOf(i).isVoid()) continue;
      Array array = run.blank(i);
      seeder.fill(array, run.typeOf(i), i);
      run.give(i, array);
    }
  }
  run.execute();
  return run.outputs();
}

}  // namespace tirflat
