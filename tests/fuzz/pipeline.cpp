// The text of `-p`.

#include "fuzzing.h"

void tirflat::fuzz(std::string_view input) {
  try {
    const Pipeline pipeline = parsePipeline(input);
    for (const Step& step : planSteps(pipeline, {}, findPass("lower-for-cuda"))) require(step.pass->run, input);
  } catch (const InputError& error) {
    report({"<pipeline>", std::string(input)}, error);
  }
}
