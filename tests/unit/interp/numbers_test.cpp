#include <cmath>

#include "interp/number.h"
#include "running.h"

namespace tirflat {
namespace {

using namespace interp;

std::string valueOf(std::string_view type, std::string_view expr) {
  return resultOf(functionText(concat("O: T.Buffer((1,), \"", type, "\")"), concat("\n  O[0] = ", expr)));
}

std::string npyFile(int version, std::string_view header, std::string_view data) {
  std::string file = concat("\x93NUMPY", static_cast<char>(version), '\0', static_cast<char>(header.size()));
  file.append(version == 1 ? 1 : 3, '\0');
  return concat(file, header, data);
}

std::string readBack(std::string_view file) {
  try {
    const Array array = readNpy(file);
    std::string text = concat(array.dtype, ' ', array.shapeText());
    for (size_t i = 0; i < array.size(); ++i) append(text, ' ', array.valueText(i));
    return text;
  } catch (const InputError& error) {
    return error.diagnostic.message;
  }
}

}  // namespace

TEST_CASE("each small float is its own nearest, and the formats have their published ranges", "[interp]") {
  const std::pair<const char*, double> kLargest[] = {
      {"float8_e3m4", 15.5},    {"float8_e4m3", 240},   {"float8_e4m3b11fnuz", 30}, {"float8_e4m3fn", 448},
      {"float8_e4m3fnuz", 240}, {"float8_e5m2", 57344}, {"float8_e5m2fnuz", 57344}, {"float8_e8m0fnu", 0x1p127},
      {"float6_e2m3fn", 7.5},   {"float6_e3m2fn", 28},  {"float4_e2m1fn", 6}};
  for (const auto& [name, largest] : kLargest) {
    const DType type = *parseDType(name);
    const FloatFormat& format = formatOf(type);
    CAPTURE(name);
    CHECK(format.decode(format.encode(1e300)) == largest);
    for (int bits = 0; bits < 1 << type.bits; ++bits) {
      if (std::isfinite(format.decode(bits))) REQUIRE(format.encode(format.decode(bits)) == bits);
    }
  }
}

TEST_CASE("every 16-bit float rounds to the nearest, ties to even", "[interp]") {
  const DType type = GENERATE(kFloat16, kBFloat16);
  const Word infinity = fromReal(INFINITY, type);
  int wrong = 0;
  for (Word bits = 0; bits < infinity; ++bits) {
    const double low = toReal(bits, type);
    const double step = bits + 1 < infinity ? toReal(bits + 1, type) - low : low - toReal(bits - 1, type);
    const double middle = low + step / 2;
    wrong += fromReal(low, type) != bits || fromReal(-low, type) != (bits | 0x8000) ||
             fromReal(std::nextafter(middle, 0), type) != bits || fromReal(middle, type) != bits + bits % 2 ||
             fromReal(std::nextafter(middle, INFINITY), type) != bits + 1;
  }
  CHECK(wrong == 0);
  CHECK(std::isnan(toReal(fromReal(NAN, type), type)));
}

TEST_CASE("16-bit floats have their known values", "[interp]") {
  CHECK(toReal(0x3c00, kFloat16) == 1);
  CHECK(toReal(0x7bff, kFloat16) == 65504);
  CHECK(toReal(1, kFloat16) == std::ldexp(1, -24));
  CHECK(toReal(0xc049, kBFloat16) == -3.140625);
  // Rounding this to a double first would make it a tie.
  const Word aboveTie = (Word{257} << 54) + 1;
  CHECK(toReal(convert(aboveTie, kInt64, kBFloat16), kBFloat16) == std::ldexp(258, 54));
}

TEST_CASE("operators and intrinsics have their exact values", "[interp]") {
  const std::string_view cases[][3] = {
      {"int32", "T.FloorDiv(-9, 4)", "-3"},
      {"int32", "T.FloorMod(-9, 4)", "3"},
      {"int32", "T.FloorMod(9, -4)", "-3"},
      {"int32", "T.Div(-9, 4)", "-2"},
      {"int32", "T.Mod(-9, 4)", "-1"},
      {"int32", "T.Add(2147483647, 1)", "-2147483648"},
      {"int8", "T.Mul(T.int8(100), T.int8(3))", "44"},
      {"uint8", "T.Sub(T.uint8(1), T.uint8(2))", "255"},
      {"uint64", "T.FloorDiv(T.uint64(18446744073709551615), T.uint64(3))", "6148914691236517205"},
      {"bool", "T.LT(T.uint64(1), T.uint64(18446744073709551615))", "True"},
      {"int32", "T.shift_right(-8, 1)", "-4"},
      {"uint32", "T.shift_right(T.uint32(4294967288), T.uint32(1))", "2147483644"},
      {"uint8", "T.bitwise_not(T.uint8(5))", "250"},
      {"int32", "T.Cast('int32', T.Cast('int4', 11))", "-5"},
      {"int32", "T.Cast('int32', T.float32(-2.75))", "-2"},
      {"int32", "T.Cast('int32', T.float32(1e20))", "2147483647"},
      {"bool", "T.Cast('bool', 256)", "True"},
      {"bool", "T.NE(T.float32('nan'), T.float32('nan'))", "True"},
      {"bool", "T.GE(T.float32('nan'), T.float32(0))", "False"},
      {"float16", "T.Add(T.float16(2048), T.float16(1))", "2048"},
      {"bfloat16", "T.Add(T.bfloat16(256), T.bfloat16(3))", "260"},
      {"float32", "T.Add(T.float32(16777216), T.float32(1))", "16777216"},
      {"float32", "T.FloorMod(T.float32(-7), T.float32(2.5))", "0.5"},
      {"float32", "T.round(T.float32(2.5))", "3"},
      {"float32", "T.nearbyint(T.float32(2.5))", "2"},
      {"float32", "T.rsqrt(T.float32(16))", "0.25"},
      {"float32", "T.sigmoid(T.float32(0))", "0.5"},
      {"float32", "T.ldexp(T.float32(3), 4)", "48"},
      {"float16", "T.nextafter(T.float16(1024), T.float16(0))", "1023.5"},
      {"float32", "T.call_pure_extern('float32', 'powf', T.float32(2), T.float32(5))", "32"},
      {"bool", "T.isinf(T.float16(60000) * T.exp(T.float16(1)))", "True"},
      {"int32", "T.popcount(-2)", "31"},
      {"int32", "T.clz(T.int64(5))", "61"},
      {"int32", "T.q_multiply_shift(101, 1073741824, 31, -1)", "25"},
      {"int32", "T.dp4a('int32', T.Cast('int8x4', T.Ramp(-1, 1, 4)), T.Cast('int8x4', T.Ramp(1, 1, 4)), 100)", "110"},
      {"uint32", "T.reinterpret('uint32', T.float32(1))", "1065353216"},
      {"uint32", "T.reinterpret('uint32', T.reinterpret('float32', T.uint32(2139095041)))", "2139095041"},
      {"uint32", "T.reinterpret('uint32', T.Cast('uint8x4', T.Ramp(1, 1, 4)))", "67305985"},
      {"int32", "T.Shuffle([T.Ramp(10, 2, 4), T.Broadcast(7, 2)], [3])", "16"},
      {"int32", "T.Shuffle([T.vectorhigh('int32x2', T.Ramp(10, 2, 4))], [0])", "14"},
      {"int32", "T.if_then_else(T.LT(1, 0), T.Div(1, 0), 5)", "5"},
      {"int32", "T.Select(T.LT(1, 0), T.Div(1, 0), 5)", "division of 1 by zero"},
      {"int32", "T.shift_left(1, 32)", "a value of type int32 is shifted by 32 bits"},
  };
  for (const auto& [type, expr, expected] : cases) {
    INFO(expr);
    CHECK(valueOf(type, expr) == expected);
  }
}

TEST_CASE("npy files are read in every version, byte order and axis order", "[interp]") {
  using namespace std::string_view_literals;
  const int version = GENERATE(1, 2, 3);
  CHECK(readBack(npyFile(version, "{'descr': '<i2', 'fortran_order': False, 'shape': (2,), }", "\1\0\xfe\xff"sv)) ==
        "int16 (2,) 1 -2");
  CHECK(readBack(npyFile(version, "{'descr': '>f4', 'fortran_order': False, 'shape': ()}", "\x3f\xc0\0\0"sv)) ==
        "float32 () 1.5");
  CHECK(readBack(npyFile(version, R"({"shape": (2L, 3L), "fortran_order": True, "descr": "|u1"})", "\1\4\2\5\3\6")) ==
        "uint8 (2, 3) 1 2 3 4 5 6");
  CHECK(readBack(npyFile(version, "{'descr': '|b1', 'fortran_order': True, 'shape': (0, 3)}", "")) == "bool (0, 3)");
}

TEST_CASE("an npy file is written as NumPy writes it", "[interp]") {
  Array array = Array::zeros(kFloat16, {1, 2});
  array.setReal(1, -2);
  std::string header = "{'descr': '<f2', 'fortran_order': False, 'shape': (1, 2), }";
  header.resize(117, ' ');
  CHECK(writeNpy(array) == npyFile(1, header + '\n', {"\0\0\0\xc0", 4}));
}

TEST_CASE("a bad npy file is refused with its fault", "[interp]") {
  const auto withHeader = [](std::string_view header) { return readBack(npyFile(1, header, "1234")); };
  CHECK(contains(readBack("1, 2, 3"), "not an .npy file"));
  CHECK(contains(readBack("PK\3\4"), ".npz archive"));
  CHECK(contains(readBack(npyFile(4, "{}", "")), "version 4"));
  CHECK(contains(withHeader("{'descr': '<c8'}"), "'<c8'"));
  CHECK(contains(withHeader("{'descr': [('x', '<i4')]}"), "structured"));
  CHECK(contains(withHeader("{'descr': '<i4', 'shape': (1,)}"), "lacks"));
  CHECK(contains(withHeader("{'shape': (-1,)}"), "shape is malformed"));
  CHECK(
      contains(withHeader("{'descr': '<i4', 'fortran_order': False, 'shape': (4294967296, 4294967296)}"), "too large"));
  const std::string whole = writeNpy(Array::zeros(kInt32, {3}));
  for (size_t length = 0; length < whole.size(); ++length)
    CHECK_THROWS_AS(readNpy(whole.substr(0, length)), InputError);
}

}  // namespace tirflat
