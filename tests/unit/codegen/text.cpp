#include "codegen/expr_printer.h"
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

}  // namespace tirflat::codegen
