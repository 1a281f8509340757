#include <stdio.h>

#include "matvec.h"

int main(void) {
  float A[] = {1, 2, 3, 4, 5, 6};
  float x[] = {1, 10, 100};
  float y[2];
  if (matvec_main(A, x, y) != 0) return 1;
  printf("%g %g\n", y[0], y[1]);
  return 0;
}
