// The `.npy` reader: whatever is accepted is written as a file that reads back the same.

#include <optional>

#include "fuzzing.h"

void tirflat::fuzz(std::string_view input) {
  std::optional<Array> array;
  try {
    array = readNpy(input);
  } catch (const InputError&) {
    return;
  }
  const Array again = readNpy(writeNpy(*array));
  require(again.dtype == array->dtype && again.shape == array->shape && again.bytes == array->bytes, input);
  if (array->size() > 0) require(!array->valueText(array->size() - 1).empty(), input);
}
