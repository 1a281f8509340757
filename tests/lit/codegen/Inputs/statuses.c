#include <stdio.h>

#include "statuses.h"

int32_t report(const char* label, void* row) { return printf("%s %g\n", label, *(float*)row); }

int main(void) {
  float values[2] = {1.5f, 2.5f}, result = 0;
  printf("status %d\n", statuses_outer(values, 1, &result));
  printf("result %g\n", result);
  printf("status %d\n", statuses_outer(values, 2, &result));
  printf("status %d\n", statuses_huge(values, INT64_MAX / 2));
  printf("status %d\n", statuses_huge((float*)((uintptr_t)values + 2), 1));
  return 0;
}
