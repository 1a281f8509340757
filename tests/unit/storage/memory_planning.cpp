#include "passes/utils/memory_planning.h"

#include "dice.h"
#include "programs.h"
#include "testing.h"
#include "tirflat/ir/walk.h"

namespace tirflat {
namespace {

struct Plan {
  std::vector<LiveRange> ranges;
  int64_t total = 0;
};

/// Plans the allocations of a function with this body. Each is aligned to the largest power of 2 in its size.
Plan planBody(std::string_view body) {
  const auto module = loadText(concat("@T.prim_func\ndef f(g: T.Buffer((64,), \"int8\")):\n", body));
  Plan plan;
  walkStmts(module->functions[0].body, [&](Stmt s) {
    if (const auto* allocate = s->as<Allocate>()) {
      const int64_t size = *literalValue(allocate->buffer->shape[0]);
      plan.ranges.push_back({allocate->buffer->data, size, size & -size});
    }
  });
  Function function = module->functions[0];
  Builder build(function);
  Aliases aliases(build);
  plan.total = planMemory(Accesses(build, aliases, function.body), plan.ranges);
  return plan;
}

/// The room that two buffers of 16 take, given their uses.
int64_t roomFor(std::string_view uses) {
  return planBody(concat("  a = T.decl_buffer((16,), \"int8\")\n  b = T.decl_buffer((16,), \"int8\")\n", uses)).total;
}

TEST_CASE("buffers share room only if their uses do not overlap", "[storage]") {
  CHECK(roomFor("  a[0] = g[0]\n  g[1] = a[0]\n  b[0] = g[0]\n") == 16);
  CHECK(roomFor("  a[0] = g[0]\n  b[0] = a[0]\n") == 32);
  CHECK(roomFor("  a[0] = g[0]\n  b[0] = g[0]\n  g[1] = a[0]\n") == 32);
}

TEST_CASE("a use counts for the whole of a loop, but not of a launch", "[storage]") {
  CHECK(roomFor("  for i in range(2):\n    g[i] = a[0]\n    b[0] = g[0]\n") == 32);
  CHECK(roomFor("  while g[0] > a[0]:\n    b[0] = g[0]\n") == 32);
  CHECK(roomFor("  for i in range(2):\n    g[i] = a[0]\n  b[0] = g[0]\n") == 16);
  CHECK(roomFor("  t = T.launch_thread(\"threadIdx.x\", 2)\n  g[t] = a[0]\n  b[0] = g[0]\n") == 16);
}

TEST_CASE("uses are followed through views and pointers", "[storage]") {
  CHECK(roomFor("  v = T.decl_buffer((4,), \"int8\", data=a.data)\n  a[0] = g[0]\n  b[0] = g[0]\n  g[1] = v[0]\n") ==
        32);
  CHECK(roomFor("  p: T.handle(\"int8\") = T.address_of(a[4])\n  v = T.decl_buffer((4,), \"int8\", data=p)\n"
                "  a[4] = g[0]\n  b[0] = g[0]\n  g[1] = v[0]\n") == 32);
  CHECK(roomFor("  T.call_extern(\"int32\", \"keep\", T.address_of(a[0]))\n  b[0] = g[0]\n") == 32);
  CHECK(roomFor("  T.call_extern(\"int32\", \"show\", a[0])\n  b[0] = g[0]\n") == 16);
}

TEST_CASE("an asynchronous copy lasts until everything is waited for", "[storage]") {
  const std::string copy = "  T.ptx_cp_async(\"int8\", a.data, 0, g.data, 0, 16)\n  T.ptx_commit_group()\n";
  CHECK(roomFor(copy + "  T.ptx_wait_group(1)\n  b[0] = g[0]\n") == 32);
  CHECK(roomFor(copy + "  T.ptx_wait_group(0)\n  b[0] = g[0]\n") == 16);
}

TEST_CASE("random lifetimes get aligned places that do not collide", "[storage]") {
  constexpr unsigned kBuffers = 12;
  Dice dice(1);
  for (int round = 0; round < scaled(50); ++round) {
    std::string body;
    for (unsigned i = 0; i < kBuffers; ++i)
      append(body, "  b", i, " = T.decl_buffer((", 1 + dice.below(40), ",), \"int8\")\n");
    for (unsigned i = 0; i < 2 * kBuffers; ++i) append(body, "  b", dice.below(kBuffers), "[0] = g[0]\n");
    const Plan plan = planBody(body);
    INFO(body);
    for (const LiveRange& a : plan.ranges) {
      REQUIRE(a.place % a.alignment == 0);
      REQUIRE(a.place + a.size <= plan.total);
      for (const LiveRange& b : plan.ranges) {
        if (&a == &b || a.last < b.first || b.last < a.first) continue;
        REQUIRE((a.place + a.size <= b.place || b.place + b.size <= a.place));
      }
    }
  }
}

}  // namespace
}  // namespace tirflat
