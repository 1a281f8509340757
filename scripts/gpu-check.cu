// The part of scripts/gpu-check that talks to the GPU. Every function gives null, or what went wrong.

#include <cublas_v2.h>
#include <cuda_fp16.h>
#include <cuda_runtime.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <deque>
#include <random>
#include <vector>

namespace {

using Gemm = int (*)(void* a, void* b, void* c, cudaStream_t stream);

constexpr int kWarmUps = 5;
constexpr int kRepeats = 25;
/// A NaN in every float type, so that an element which is never written cannot pass.
constexpr int kPoison = 0xff;

struct Failure {
  const char* message;
};

void check(cudaError_t status) {
  if (status != cudaSuccess) throw Failure{cudaGetErrorString(status)};
}
void check(cublasStatus_t status) {
  if (status != CUBLAS_STATUS_SUCCESS) throw Failure{cublasGetStatusString(status)};
}

template <class Action>
const char* attempt(const Action& action) {
  try {
    action();
    return nullptr;
  } catch (const Failure& failure) {
    return failure.message;
  }
}

struct DeviceArray {
  explicit DeviceArray(size_t bytes) : bytes(bytes) { check(cudaMalloc(&data, bytes)); }
  DeviceArray(const DeviceArray&) = delete;
  ~DeviceArray() { cudaFree(data); }

  void upload(const void* from) const { check(cudaMemcpy(data, from, bytes, cudaMemcpyHostToDevice)); }
  void download(void* to) const { check(cudaMemcpy(to, data, bytes, cudaMemcpyDeviceToHost)); }

  void* data = nullptr;
  size_t bytes;
};

/// Row-major C = A * B, from float16 into float32. A transposed A is stored k x m, and a transposed B n x k.
class Problem {
 public:
  Problem(int m, int n, int k, bool transposedA, bool transposedB)
      : m_(m), n_(n), k_(k), transposedA_(transposedA), transposedB_(transposedB), c_(sizeof(float) * m * n) {
    check(cublasCreate(&blas_));
    int cacheBytes = 0;
    check(cudaDeviceGetAttribute(&cacheBytes, cudaDevAttrL2CacheSize, 0));
    // Runs take turns over enough copies of the inputs that they are not simply in the cache.
    const size_t inputBytes = sizeof(__half) * k * (size_t{1} * m + n);
    const size_t copies = std::clamp<size_t>(size_t{2} * cacheBytes / inputBytes + 1, 1, kRepeats);
    addInput(a_, size_t{1} * m * k, copies);
    addInput(b_, size_t{1} * n * k, copies);
    expected_ = result(nullptr);
  }
  Problem(const Problem&) = delete;
  ~Problem() { cublasDestroy(blas_); }

  /// The norm of the difference from cuBLAS, over the norm of the result.
  double error(Gemm gemm) {
    const std::vector<float> found = result(gemm);
    double difference = 0;
    double size = 0;
    for (size_t i = 0; i < found.size(); ++i) {
      difference += std::pow(double{found[i]} - expected_[i], 2);
      size += std::pow(double{expected_[i]}, 2);
    }
    return std::sqrt(difference / size);
  }

  double medianMilliseconds(Gemm gemm) {
    for (int i = 0; i < kWarmUps; ++i) launch(gemm, i);
    std::vector<cudaEvent_t> marks(kRepeats + 1);
    for (cudaEvent_t& mark : marks) check(cudaEventCreate(&mark));
    check(cudaEventRecord(marks[0]));
    for (int i = 0; i < kRepeats; ++i) {
      launch(gemm, kWarmUps + i);
      check(cudaEventRecord(marks[i + 1]));
    }
    check(cudaDeviceSynchronize());
    std::vector<float> times(kRepeats);
    for (int i = 0; i < kRepeats; ++i) check(cudaEventElapsedTime(&times[i], marks[i], marks[i + 1]));
    for (cudaEvent_t mark : marks) check(cudaEventDestroy(mark));
    std::sort(times.begin(), times.end());
    return times[kRepeats / 2];
  }

 private:
  /// Zeros would hide wrong indices, and run faster than real data does.
  void addInput(std::deque<DeviceArray>& arrays, size_t elements, size_t copies) {
    std::uniform_real_distribution<float> uniform(-1, 1);
    std::vector<__half> values(elements);
    for (__half& value : values) value = __float2half(uniform(random_));
    for (size_t i = 0; i < copies; ++i) arrays.emplace_back(sizeof(__half) * elements).upload(values.data());
  }

  /// A null `gemm` is cuBLAS, which is column-major and so computes the transpose, B' * A'.
  void launch(Gemm gemm, size_t turn) {
    void* a = a_[turn % a_.size()].data;
    void* b = b_[turn % b_.size()].data;
    if (gemm) return check(static_cast<cudaError_t>(gemm(a, b, c_.data, nullptr)));
    const float one = 1;
    const float zero = 0;
    check(cublasGemmEx(blas_, transposedB_ ? CUBLAS_OP_T : CUBLAS_OP_N, transposedA_ ? CUBLAS_OP_T : CUBLAS_OP_N, n_,
                       m_, k_, &one, b, CUDA_R_16F, transposedB_ ? k_ : n_, a, CUDA_R_16F, transposedA_ ? m_ : k_,
                       &zero, c_.data, CUDA_R_32F, n_, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT));
  }

  std::vector<float> result(Gemm gemm) {
    check(cudaMemset(c_.data, kPoison, c_.bytes));
    launch(gemm, 0);
    check(cudaDeviceSynchronize());
    std::vector<float> values(c_.bytes / sizeof(float));
    c_.download(values.data());
    return values;
  }

  int m_, n_, k_;
  bool transposedA_, transposedB_;
  std::mt19937 random_;
  cublasHandle_t blas_ = nullptr;
  std::deque<DeviceArray> a_, b_;
  DeviceArray c_;
  std::vector<float> expected_;
};

}  // namespace

extern "C" {

const char* describe_device(char* name, size_t nameBytes, int* arch) {
  return attempt([&] {
    cudaDeviceProp properties;
    check(cudaGetDeviceProperties(&properties, 0));
    std::snprintf(name, nameBytes, "%s", properties.name);
    *arch = properties.major * 10 + properties.minor;
  });
}

/// Copies the arrays to the device, hands their addresses there to `launch`, and copies them back.
const char* run_on_arrays(int count, void** arrays, const size_t* bytes, int (*launch)(void** addresses)) {
  return attempt([&] {
    std::deque<DeviceArray> copies;
    std::vector<void*> addresses;
    for (int i = 0; i < count; ++i) {
      copies.emplace_back(bytes[i]).upload(arrays[i]);
      addresses.push_back(copies.back().data);
    }
    check(static_cast<cudaError_t>(launch(addresses.data())));
    check(cudaDeviceSynchronize());
    for (int i = 0; i < count; ++i) copies[i].download(arrays[i]);
  });
}

/// Gives each of `gemms` its error and two median times, which come from separate rounds over all of them.
const char* measure_gemms(int m, int n, int k, int transposedA, int transposedB, int count, const Gemm* gemms,
                          double* errors, double* milliseconds) {
  return attempt([&] {
    Problem problem(m, n, k, transposedA != 0, transposedB != 0);
    for (int i = 0; i < count; ++i) errors[i] = problem.error(gemms[i]);
    for (int i = 0; i < 2 * count; ++i) milliseconds[i] = problem.medianMilliseconds(gemms[i % count]);
  });
}

}  // extern "C"
