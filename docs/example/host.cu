#include <cuda_fp16.h>
#include <stdio.h>

#include "matmul.h"

int main() {
  const int size = 4096 * 4096;
  half* A;
  float* C;
  if (cudaMallocManaged(&A, size * sizeof(half)) || cudaMallocManaged(&C, size * sizeof(float))) return 1;
  for (int i = 0; i < size; ++i) A[i] = 1.0f;
  if (matmul_main(A, A, C, cudaStreamPerThread) || cudaDeviceSynchronize()) return 1;
  printf("%g\n", C[0]);  // 4096
}
