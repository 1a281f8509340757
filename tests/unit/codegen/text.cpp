#include <cmath>

#include "codegen/expr_printer.h"
#include "interp/number.h"
#include "testing.h"

namespace tirflat::codegen {

TEST_CASE("names stay close to the source and clash with nothing", "[codegen]") {
  Names names;
  names.openScope();
  CHECK(names.local("A.shared") == "A_shared");
  CHECK(names.local("A_shared") == "A_shared_1");
  CHECK(names.local("A_shared_1") == "A_shared_1_1");
  CHECK(names.local("class") == "class_");
  CHECK(names.local("class") == "class_1");
  CHECK(names.local("__half") == "half_");
  CHECK(names.local("uint8_t") == "uint8_t_");
  CHECK(names.local("M_PI") == "M_PI_");
  CHECK(names.local("sqrtf") == "sqrtf_");
  CHECK(names.local("tf_min_i32") == "vtf_min_i32");
  CHECK(names.local("2d") == "v2d");
  CHECK(names.local("") == "v");

  names.openScope();
  CHECK(names.local("v") == "v_1");
  names.closeScope();
  CHECK(names.local("v") == "v_1");
}

TEST_CASE("operators get the brackets that C and its warnings need", "[codegen]") {
  const Code a{"a"};
  const Code sum = infix(a, "-", a);
  CHECK(infix(sum, "-", sum).text == "a - a - (a - a)");
  CHECK(infix(infix(a, "*", a), "+", infix(a, "/", a)).text == "a * a + a / a");
  CHECK(infix(infix(sum, ">>", a), "&", a).text == "((a - a) >> a) & a");
  CHECK(infix(infix(a, "&&", a), "||", infix(a, "<", sum)).text == "(a && a) || a < a - a");
  CHECK(infix(prefix("!", a), "==", a).text == "(!a) == a");
  CHECK(prefix("-", prefix("-", a)).text == "-(-a)");
}

TEST_CASE("16-bit literals round as the interpreter does", "[codegen]") {
  for (const DType type : {kFloat16, kBFloat16}) {
    int disagreements = 0;
    for (int bits = 0; bits < 0x7fff; ++bits) {
      const double low = interp::toReal(bits, type);
      const double high = interp::toReal(bits + 1, type);
      if (!std::isfinite(low)) break;
      const double tie = std::isfinite(high) ? (low + high) / 2 : low + (low - interp::toReal(bits - 1, type)) / 2;
      for (const double value : {low, -tie, std::nextafter(tie, 0.0), std::nextafter(tie, HUGE_VAL)}) {
        const auto [rounded, exact] = roundToHalf(value, type);
        disagreements += rounded != interp::fromReal(value, type) || exact != interp::toReal(rounded, type);
      }
    }
    CHECK(disagreements == 0);
  }
}

}  // namespace tirflat::codegen
