// The command line, the pipeline text and the configuration file.

#include "driver/configuration.h"
#include "driver/reporter.h"
#include "samples.h"
#include "testing.h"

namespace tirflat {
namespace {

/// "LINE:COLUMN: message", or "" if `text` is accepted.
template <class Parse>
std::string refusal(const std::string& text, Parse parse) {
  const Source source{"", text};
  try {
    parse(source);
    return "";
  } catch (const InputError& error) {
    const Position at = LineFinder(source).find(error.diagnostic.loc);
    return concat(at.line, ":", at.column, ": ", error.diagnostic.message);
  }
}

std::string pipelineRefusal(const std::string& text) {
  return refusal(text, [](const Source& source) { parsePipeline(source.text); });
}
std::string configurationRefusal(const std::string& text) { return refusal(text, parseConfiguration); }

/// What the last run of `pass` is given for `option`.
std::string valueFor(const Pipeline& pipeline, std::string_view pass, std::string_view option) {
  std::string value;
  for (const PassCall& call : pipeline) {
    if (!mayRun(*call.pass, call.options, *findPass(pass))) continue;
    value = "default";
    for (const OptionValue& given : call.options) value = given.name == option ? given.value : value;
  }
  return value;
}

}  // namespace

TEST_CASE("a pipeline holds passes and their options", "[driver]") {
  const Pipeline pipeline = parsePipeline(" flatten { keep-blocks = false }, wmma{required},lower{} ");
  REQUIRE(pipeline.size() == 3);
  CHECK(pipeline[0].pass->name == "flatten");
  CHECK(pipeline[0].options.at(0).value == "false");
  CHECK(pipeline[1].options.at(0).value == "true");
  CHECK(pipeline[2].options.empty());
  CHECK(parsePipeline(" ").empty());
}

TEST_CASE("a wrong pipeline is refused at the mistake", "[driver]") {
  CHECK(pipelineRefusal("lower,flaten") == "1:7: unknown pass 'flaten'; did you mean 'flatten'?");
  CHECK(pipelineRefusal("wmma{requird=true}") ==
        "1:6: the pass 'wmma' has no option 'requird'; did you mean 'required'?");
  CHECK(pipelineRefusal("wmma{required=yes}") == "1:15: 'required' takes true or false, not 'yes'");
  CHECK(pipelineRefusal("wmma{required required}") == "1:15: the option 'required' is given twice");
  CHECK(pipelineRefusal("wmma{required=}") == "1:15: expected a value");
  CHECK(pipelineRefusal("wmma{required") == "1:14: expected '}' after the options of 'wmma'");
  CHECK(pipelineRefusal("flatten,") == "1:9: expected the name of a pass");
  CHECK(pipelineRefusal("flatten lower").starts_with("1:9: expected ','"));
}

TEST_CASE("an integer option keeps to its range", "[driver]") {
  const PassOption option{"width", OptionKind::Integer, "4", "", {}, 1, 8};
  CHECK(checkedValue(option, "8", {}).value == "8");
  for (const char* value : {"0", "9", "4x", "", "99999999999999999999"}) {
    CHECK_THROWS_AS(checkedValue(option, value, {}), InputError);
  }
}

TEST_CASE("options with one name agree, since a value reaches every pass that has the name", "[driver]") {
  for (const Pass& pass : allPasses()) {
    for (const PassOption& option : pass.options) {
      INFO(pass.name << " " << option.name);
      CHECK_NOTHROW(checkedValue(option, option.defaultValue, {}));
      for (const Pass& other : allPasses()) {
        for (const PassOption& twin : other.options) {
          if (twin.name != option.name) continue;
          CHECK((twin.kind == option.kind && twin.choices == option.choices));
          CHECK((twin.least == option.least && twin.most == option.most));
        }
      }
    }
  }
}

TEST_CASE("options reach the lowering for a back end", "[driver]") {
  const Pass* cuda = findPass("lower-for-cuda");
  const std::vector<OptionValue> configured = {{"required", "true"}};
  CHECK(valueFor(completePipeline({}, {}, cuda), "wmma", "required") == "default");
  CHECK(valueFor(completePipeline({}, configured, cuda), "wmma", "required") == "true");
  CHECK(valueFor(completePipeline(parsePipeline("wmma{required}"), {}, cuda), "wmma", "required") == "true");
  CHECK(valueFor(completePipeline(parsePipeline("wmma{required=false}"), configured, cuda), "wmma", "required") ==
        "false");
}

TEST_CASE("the lowering runs whole, and once", "[driver]") {
  const Pass* c = findPass("lower-for-c");
  CHECK(completePipeline(parsePipeline("lower-for-c"), {}, c).size() == 1);
  CHECK(completePipeline(parsePipeline("flatten{keep-blocks}"), {}, c).back().pass == c);
  CHECK(valueFor(completePipeline(parsePipeline("lower-for-c{keep-blocks}"), {}, c), "lower-blocks", "keep-blocks") ==
        "default");
}

TEST_CASE("a configuration may have a byte-order mark and comments", "[driver]") {
  const Configuration configuration = parseConfiguration({"",
                                                          "\xEF\xBB\xBF// Ours.\r\n"
                                                          R"({
    "memories": {"local.spad": {"unit_bits": 128, "max_num_bits": 8192.0, /* two units */ "max_simd_bits": 256},
                 "local.acc": {"unit_bits": 8, "max_num_bits": 64, "max_simd_bits": 8, "head_address": 4096}},
    "pipeline": "flatten,lower", "options": {"wmma": {"required": true}}})"});
  REQUIRE(configuration.memories.size() == 2);
  const TaggedMemory& spad = configuration.memories[0];
  CHECK(concat(spad.scope, " ", spad.unitBits, " ", spad.capacityBits, " ", spad.alignmentBits) ==
        "local.spad 128 8192 256");
  CHECK(!spad.headAddress.has_value());
  CHECK(configuration.memories[1].headAddress.value_or(0) == 4096);
  CHECK(configuration.pipeline.size() == 2);
  CHECK(configuration.passOptions.at(0).value == "true");
}

TEST_CASE("a wrong configuration is refused at the mistake", "[driver]") {
  const auto memory = [](std::string_view members) {
    return configurationRefusal(concat("{\"memories\": {\"local.spad\": {\n", members, "}}}"));
  };
  CHECK(configurationRefusal("{ // \"x\"\n  /* : */ \"memorys\": {}}") ==
        "2:11: unknown key 'memorys'; did you mean 'memories'?");
  CHECK(memory(R"("unit_bits":8,"max_num_bit":8)") == "2:15: unknown key 'max_num_bit'; did you mean 'max_num_bits'?");
  CHECK(memory(R"("unit_bits": 0)") == "2:14: 'unit_bits' must be an integer from 1 to 2^56, not 0");
  CHECK(memory(R"("unit_bits": "8")") == "2:14: 'unit_bits' must be an integer from 1 to 2^56, not \"8\"");
  CHECK(memory(R"("unit_bits": 8, "unit_bits": 8)") == "2:17: the key 'unit_bits' is given twice");
  CHECK(memory(R"("unit_bits": 8)") == "1:15: the memory 'local.spad' needs 'max_num_bits'");
  CHECK(configurationRefusal(R"({"memories": {"shared": {}}})").starts_with("1:15: 'shared' is no tagged memory"));
  CHECK(configurationRefusal(R"({"pipeline": "lower,flaten"})").starts_with("1:21: unknown pass 'flaten'"));
  CHECK(configurationRefusal(R"({"options": {"wmma": {"required": 1}}})") ==
        "1:35: 'required' takes true or false, not '1'");
  CHECK(configurationRefusal("[]") == "1:1: the configuration must be an object, not a list");
  CHECK(configurationRefusal("{\"pipeline\": \"\",\n}") == "1:16: JSON allows no comma after the last item");
  CHECK(configurationRefusal("").starts_with("1:1: this is not JSON"));
  CHECK(configurationRefusal(std::string(100'000, '[')) == "1:101: JSON may be nested at most 100 deep");
}

TEST_CASE("wrong usage exits with 2 and names the cure", "[driver]") {
  const std::pair<std::vector<std::string>, std::string_view> cases[] = {
      {{"--verify-eech"}, "did you mean '--verify-each'?"},
      {{"a.tir", "b.tir"}, "takes one input"},
      {{"--emit", "ptx"}, "expected tir, cuda or c, found 'ptx'"},
      {{"--arch", "ampere"}, "such as sm_80"},
      {{"-j", "0"}, "from 1 to 1024"},
      {{"-o"}, "--output"},
      {{"--manifest", "m.json"}, "needs CUDA or C output"},
      {{"--emit=c", "--symbol-prefix", "a-b"}, "'a_b' is"},
      {{"--print-after=flaten"}, "did you mean 'flatten'?"},
      {{"-p", "lowr"}, "<pipeline>:1:1: error: unknown pass 'lowr'; did you mean 'lower'?\nlowr\n^\n"},
      {{"--arg", "n=1"}, "--check-passes"},
      {{"diff", "a.tir"}, "at least two"},
  };
  for (const auto& [args, message] : cases) {
    const ToolResult result = runTool(args, kCopy);
    INFO(result.err);
    CHECK(result.status == kExitUsage);
    CHECK(contains(result.err, message));
    CHECK(result.out.empty());
  }
}

TEST_CASE("symbols start with the input's stem", "[driver]") {
  const TempFolder folder;
  CHECK(contains(runTool({"--emit=c"}, kCopy).out, "int tir_copy("));
  CHECK(contains(runTool({"--emit=c", folder.write("my-op.v2.tir", kCopy)}).out, "int my_op_v2_copy("));
  CHECK(contains(runTool({"--emit=c", folder.write("3mm.tir", kCopy)}).out, "3mm_copy("));
  CHECK(contains(runTool({"--symbol-prefix=", "--emit=c"}, kCopy).out, "int copy("));
}

}  // namespace tirflat
