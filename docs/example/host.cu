#include <cuda_fp16.h>
#include <cstdio>
#include <vector>

#include "matmul.h"

int main() {
  const size_t count = 4096 * 4096;
  const std::vector<half> ones(count, half(1.0f));
  half* A;
  float* C;
  if (cudaMalloc(&A, count * sizeof(half)) || cudaMalloc(&C, count * sizeof(float))) return 1;
  if (cudaMemcpy(A, ones.data(), count * sizeof(half), cudaMemcpyHostToDevice)) return 1;

  if (matmul_main(A, A, C, /*stream=*/0)) return 1;

  float first;
  if (cudaMemcpy(&first, C, sizeof first, cudaMemcpyDeviceToHost)) return 1;
  printf("%g\n", first);  // 4096
}
