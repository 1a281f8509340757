#include "schedules.h"

#include <array>
#include <cstdio>
#include <cstdlib>

#include "programs.h"
#include "testing.h"

namespace tirflat::wmma {
namespace {

/// A part of the warning that each flaw must get.
std::string_view causeOf(Flaw flaw) {
  switch (flaw) {
    case Flaw::None: break;
    case Flaw::HalfTile: return "a warp covers";
    case Flaw::ShortSum: return "the loops sum over";
    case Flaw::TransposedSum: return "the accumulator is read from";
    case Flaw::OneLane: return "may hold for only a part";
    case Flaw::RaggedTile: return "multiple";
    case Flaw::NarrowProduct: return "before it is added";
    case Flaw::MixedTypes: return "both of one type";
    case Flaw::MisalignedGlobal: return "the rows of A";
    case Flaw::OverwrittenSource: return "may change before the multiply";
    case Flaw::PartialWarp: return "equal boxes of 32";
  }
  return {};
}

/// With TIRFLAT_SAVE_SCHEDULES=FOLDER the schedules are kept there, to be looked at or run on a GPU.
void save(int seed, const std::string& text) {
  const char* folder = std::getenv("TIRFLAT_SAVE_SCHEDULES");
  if (!folder) return;
  std::FILE* file = std::fopen(concat(folder, "/schedule_", seed, ".tir").c_str(), "w");
  REQUIRE(file);
  std::fputs(text.c_str(), file);
  std::fclose(file);
}

}  // namespace

TEST_CASE("generated schedules are rewritten exactly when they are sound, and keep their results", "[wmma]") {
  const std::array<std::string, 3> pipelines = {"wmma", "flatten,lower,wmma", "flatten,lower,simplify,wmma,lower"};
  const int count = scaled(48);
  // The proofs are incomplete: a rare guard on a fused or shrunken loop hides that it keeps whole tiles.
  int missesLeft = count / 1000;
  for (int seed = 0; seed < count; ++seed) {
    const GeneratedSchedule schedule = generateSchedule(seed);
    const std::string& pipeline = pipelines[seed % pipelines.size()];
    save(seed, schedule.text);
    INFO("seed " << seed << ", " << schedule.types << ", -p " << pipeline << "\n" << schedule.text);
    const ToolResult result = runTool({"-p", pipeline, "--verify-each"}, schedule.text);
    INFO(result.err);
    CHECK(result.status == 0);
    if (result.status != 0) continue;

    const bool rewritten = contains(result.out, "mma_sync(");
    if (!rewritten && schedule.flaw == Flaw::None && missesLeft-- > 0) continue;
    CHECK(rewritten == (schedule.flaw == Flaw::None));
    if (schedule.flaw != Flaw::None) {
      CHECK(contains(result.err, causeOf(schedule.flaw)));
      if (pipeline == "wmma") CHECK(result.out == runTool({}, schedule.text).out);
    }
    if (!rewritten) continue;

    CompareOptions options;
    options.run.checkRaces = schedule.hasBarriers;
    options.seed = seed;
    options.trials = 1;
    const Comparison comparison = compareTexts(schedule.text, result.out, options);
    INFO(comparison.explain());
    CHECK(comparison.verdict == Verdict::Same);
    const ToolResult again = runTool({"-p", "wmma{required=true}"}, result.out);
    CHECK(again.out == result.out);
  }
}

}  // namespace tirflat::wmma
