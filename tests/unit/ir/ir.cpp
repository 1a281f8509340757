#include "testing.h"
#include "tirflat/ir/rewriter.h"
#include "tirflat/ir/verifier.h"
#include "tirflat/ir/walk.h"
#include "tirflat/support/limits.h"

using namespace tirflat;

namespace {

/// The message that `action` is refused with, or "".
std::string refusal(FunctionRef<void()> action) {
  try {
    action();
  } catch (const InputError& error) {
    return error.what();
  }
  return "";
}

struct Fixture {
  Function function;
  Builder build{function};

  std::string verdict(ListArg<Stmt> body) {
    function.body = build.list(body);
    return refusal([&] { verify(function); });
  }
};

}  // namespace

TEST_CASE("types read in any spelling and print in the newest", "[ir]") {
  for (const char* name : {"int4", "uint64", "bfloat16x8", "boolx4", "int32xvscalex4", "float8_e4m3fnx2", "handle"}) {
    CHECK(concat(*parseDType(name)) == name);
  }
  CHECK(concat(*parseDType("e4m3_float8")) == "float8_e4m3fn");
  CHECK(parseDType("uint1x4") == kBool.withLanes(4));
  for (const char* name : {"float24", "int0", "int65", "int32x", "int32x0", "flaot32", "voidx2"}) {
    CHECK_FALSE(parseDType(name));
  }
}

TEST_CASE_METHOD(Fixture, "folding leaves what would overflow or trap", "[ir]") {
  CHECK(isLiteral(build.floorDiv(build.integer(-7), 2), -4));
  CHECK(isLiteral(build.fold(BinaryOp::Div, build.integer(-7), 2), -3));
  CHECK(build.add(build.integer(INT32_MAX), 1)->as<Binary>());
  CHECK(build.floorDiv(build.integer(INT64_MIN, kInt64), -1)->as<Binary>());
  CHECK(build.floorMod(build.integer(1), 0)->as<Binary>());
  CHECK(build.mul(build.namedCall(Intrinsic::CallExtern, "f", {}, kInt32), 0)->as<Binary>());
  CHECK(build.negation(build.less(build.real(1), build.real(2)))->as<Unary>());
}

TEST_CASE_METHOD(Fixture, "the builder limits the depth of a long sum", "[ir]") {
  const Expr x = build.var("x");
  Expr sum = x;
  for (int terms = 1; terms < kMaxExpressionDepth; ++terms) sum = build.add(sum, x);
  CHECK(contains(refusal([&] { build.add(sum, x); }), "levels deep"));
}

TEST_CASE_METHOD(Fixture, "the verifier holds each definition to its scope", "[ir]") {
  const Var* i = build.var("i");
  const Stmt loop = build.loop(i, build.integer(4), {build.evaluate(i)});
  CHECK(verdict({loop}).empty());
  CHECK(verdict({loop, loop}) == "variable 'i' is defined twice");
  CHECK(verdict({loop, build.evaluate(i)}) == "variable 'i' is used after its scope has ended");
  const Buffer* buffer = build.buffer("A", kInt32, {});
  CHECK(verdict({build.store(buffer, {}, build.integer(1))}) == "buffer 'A' is used but not defined");
}

TEST_CASE_METHOD(Fixture, "an instance has its own definitions, and uses follow a buffer's geometry", "[ir]") {
  const Var* n = build.var("n");
  const Buffer* buffer = build.buffer("A", kInt32, {n});
  const StmtList body{build.allocate(buffer), build.store(buffer, {build.integer(0)}, n)};
  const Body copy = instantiate(build, body, {{n, build.integer(8)}});
  const Buffer* renewed = copy[0]->cast<Allocate>().buffer;
  CHECK(isLiteral(renewed->shape[0], 8));
  CHECK(copy[1]->cast<Store>().buffer == renewed);
  CHECK(verdict({build.let(n, build.integer(2)), body[0], body[1], copy[0], copy[1]}).empty());
  const Body kept = build.list(body);
  CHECK(Rewriter(build).apply(kept).data() == kept.data());
}
