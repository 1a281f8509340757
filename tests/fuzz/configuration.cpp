// The file that `--config` names.

#include "fuzzing.h"

void tirflat::fuzz(std::string_view input) {
  const Source source{"config.json", std::string(input)};
  try {
    const Configuration configuration = parseConfiguration(source);
    for (const TaggedMemory& memory : configuration.memories)
      require(memory.unitBits > 0 && memory.alignmentBits > 0, input);
    completePipeline(configuration.pipeline, configuration.passOptions, findPass("lower-for-cuda"));
  } catch (const InputError& error) {
    report(source, error);
  }
}
