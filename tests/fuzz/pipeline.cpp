// The text of `-p`.

#include "fuzzing.h"

void tirflat::fuzz(std::string_view input) {
  try {
    const Pipeline pipeline = completePipeline(parsePipeline(input), {}, findPass("lower-for-cuda"));
    for (const PassCall& call : pipeline) require(call.pass, input);
  } catch (const InputError& error) {
    report({"<pipeline>", std::string(input)}, error);
  }
}
