#include "interp/array_words.h"

namespace tirflat {

using namespace interp;

Array Array::zeros(DType dtype, std::vector<int64_t> shape) {
  size_t bytes = dtype.bits / 8;
  for (int64_t extent : shape) bytes *= extent;
  return {dtype, std::move(shape), std::string(bytes, '\0'), {}};
}

double Array::real(size_t index) const { return toReal(convert(wordAt(*this, index), dtype, kFloat64), kFloat64); }

int64_t Array::integer(size_t index) const { return convert(wordAt(*this, index), dtype, kInt64); }

void Array::setReal(size_t index, double value) {
  setWord(*this, index, convert(fromReal(value, kFloat64), kFloat64, dtype));
}

void Array::setInteger(size_t index, int64_t value) { setWord(*this, index, convert(value, kInt64, dtype)); }

std::string Array::valueText(size_t index) const {
  return isSet(index) ? numberText(wordAt(*this, index), dtype) : "unset";
}

std::string Array::indexText(size_t index) const {
  if (shape.empty()) return "[()]";
  std::string text;
  for (size_t axis = shape.size(); axis-- > 0; index /= shape[axis]) {
    text.insert(0, concat(axis == 0 ? "[" : ", ", index % shape[axis]));
  }
  return text + ']';
}

std::string Array::shapeText() const {
  std::string text = "(";
  for (int64_t extent : shape) append(text, text.size() > 1 ? ", " : "", extent);
  return text + (shape.size() == 1 ? ",)" : ")");
}

DType arrayTypeOf(DType type) {
  if (type.code == TypeCode::BFloat) return kFloat32;
  if (type.isHandle()) return kUInt64;
  if (isMinifloat(type)) return kUInt8;
  return type.bits < 8 ? kInt8 : type.element();
}

}  // namespace tirflat
