// The first generated programs. `tirflat_generate check` takes any others.

#include "generator.h"
#include "testing.h"

namespace tirflat {
namespace {

TEST_CASE("every pipeline keeps what generated programs compute", "[generated]") {
  std::string remarks;
  int refused = 0;
  for (int seed = 0; seed < scaled(120); ++seed) {
    const Finding finding = checkProgram(seed);
    INFO("seed " << seed << '\n' << generateProgram(seed).functions);
    INFO(finding.fault);
    REQUIRE(finding.fault.empty());
    remarks += finding.remarks;
    refused += finding.isRefused;
  }
  CHECK(refused <= scaled(2));
  // Results also agree where a pass does nothing.
  for (const char* done : {"pipelined the loop", "cp.async", "is not pipelined", "stays scalar", "runs serially",
                           "stays outside the loop", "refused arrays that overlap"}) {
    INFO(done);
    CHECK(contains(remarks, done));
  }
}

}  // namespace
}  // namespace tirflat
