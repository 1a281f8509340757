// The small functions that generated code calls. In their text, `$F` is the function's name, `$T` the type that it is
// made for, `$L` the start of that type's limit macros, `$M` the constants of a narrow float's format, and `$Q` the
// qualifiers of a function that runs on the host and on the device.

#include <algorithm>

#include "codegen/prelude.h"

namespace tirflat::codegen {
namespace {

struct Helper {
  std::string_view name;
  std::string_view text;
  std::string_view header = "stdint.h";
  /// Another helper that this one calls.
  std::string_view needs = {};
};

constexpr Helper kHelpers[] = {
    {"min", "$Q $T $F($T a, $T b) { return a < b ? a : b; }"},
    {"max", "$Q $T $F($T a, $T b) { return a > b ? a : b; }"},
    {"fmin", "$Q $T $F($T a, $T b) { return a < b || b != b ? a : b; }"},
    {"fmax", "$Q $T $F($T a, $T b) { return a > b || b != b ? a : b; }"},
    {"minus", R"(// The compiler may not fuse this with a product.
$Q $T $F($T a, $T b) {
  const volatile $T left = a, right = b;
  return left - right;
})"},
    {"abs", "$Q $T $F($T a) { return a < 0 ? ($T)(0 - (uint64_t)a) : a; }"},
    {"floor_div", "$Q $T $F($T a, $T b) { return a / b - (a % b != 0 && (a < 0) != (b < 0)); }"},
    {"floor_mod", "$Q $T $F($T a, $T b) { return a % b + (a % b != 0 && (a < 0) != (b < 0) ? b : 0); }"},
    {"wrapping_div", "$Q $T $F($T a, $T b) { return b == -1 ? ($T)(0 - (uint64_t)a) : a / b; }"},
    {"wrapping_mod", "$Q $T $F($T a, $T b) { return b == -1 ? 0 : a % b; }"},
    {"wrapping_floor_div", R"($Q $T $F($T a, $T b) {
  return b == -1 ? ($T)(0 - (uint64_t)a) : a / b - (a % b != 0 && (a < 0) != (b < 0));
})"},
    {"wrapping_floor_mod", R"($Q $T $F($T a, $T b) {
  return b == -1 ? 0 : a % b + (a % b != 0 && (a < 0) != (b < 0) ? b : 0);
})"},
    {"saturate", R"($Q $T $F(double x) {
  if (x >= (double)$L_MAX) return $L_MAX;
  const $T least = ~$L_MAX;
  return x > (double)least ? ($T)x : x < 0 ? least : 0;
})"},
    {"disjoint", R"($Q int $F(const void* a, int64_t a_bytes, const void* b, int64_t b_bytes, int may_be_same) {
  const int64_t gap = (int64_t)((uintptr_t)b - (uintptr_t)a);
  return a_bytes <= 0 || b_bytes <= 0 || gap >= a_bytes || -gap >= b_bytes || (may_be_same && gap == 0);
})"},
    {"is_aligned", R"($Q int $F(const void* pointer, int64_t bytes) {
  return bytes > 0 && (uintptr_t)pointer % (uint64_t)bytes == 0;
})"},
    {"popcount", R"($Q int $F(uint64_t x) {
  int count = 0;
  for (; x; x &= x - 1) ++count;
  return count;
})"},
    {"bit_length", R"($Q int $F(uint64_t x) {
  int length = 0;
  for (; x; x >>= 1) ++length;
  return length;
})"},
    {"q_multiply_shift", R"($Q int32_t $F(int32_t x, int32_t y, int q, int s) {
  return tf_q_multiply_shift_per_axis(x, y, s, s < 0 ? -s : 0, q, s > 0, 1);
})",
     "stdint.h", "q_multiply_shift_per_axis"},
    {"q_multiply_shift_per_axis",
     R"(// x * y * 2^(left - right - q), rounded to the nearest integer, with halves going up.
$Q int32_t $F(int32_t x, int32_t y, int left, int right, int q, int shifts_left, int shifts_right) {
  const uint64_t product = (uint64_t)((int64_t)x * y) << (shifts_left ? left : 0);
  (void)shifts_right;
  return (int32_t)((int64_t)(product + (UINT64_C(1) << (q + right) >> 1)) >> (q + right));
})"},

    // Numbers that share a byte, low bits first.
    {"load_bits", R"($Q int $F(const uint8_t* bytes, int64_t bit, int width) {
  return (bytes[bit >> 3] >> (bit & 7)) & ((1 << width) - 1);
})"},
    {"store_bits", R"($Q void $F(uint8_t* bytes, int64_t bit, int width, int value) {
  const unsigned mask = ((1u << width) - 1) << (bit & 7);
  bytes[bit >> 3] = (uint8_t)((bytes[bit >> 3] & ~mask) | (((unsigned)value << (bit & 7)) & mask));
})"},
    {"store_bits_omp", R"(// Other threads may be writing the rest of the byte.
$Q void $F(uint8_t* bytes, int64_t bit, int width, int value) {
  const unsigned mask = ((1u << width) - 1) << (bit & 7);
  const uint8_t ones = (uint8_t)(((unsigned)value << (bit & 7)) & mask), kept = (uint8_t)(~mask | ones);
#ifdef _OPENMP
#pragma omp atomic
#endif
  bytes[bit >> 3] &= kept;
#ifdef _OPENMP
#pragma omp atomic
#endif
  bytes[bit >> 3] |= ones;
})"},
    {"store_bits_atomic", R"(// Other threads may be writing the rest of the word.
static __device__ inline void $F(uint8_t* bytes, int64_t bit, int width, int value) {
  uint8_t* const byte = bytes + (bit >> 3);
  const unsigned lead = (uintptr_t)byte & 3, shift = lead * 8 + (bit & 7);
  const unsigned mask = ((1u << width) - 1) << shift, ones = ((unsigned)value << shift) & mask;
  atomicAnd((unsigned*)(byte - lead), ~mask | ones);
  atomicOr((unsigned*)(byte - lead), ones);
})"},
    {"store_bits_anywhere", R"(static __device__ inline void $F(uint8_t* bytes, int64_t bit, int width, int value) {
  if (__isLocal(bytes)) return tf_store_bits(bytes, bit, width, value);
  asm("" : "+l"(bytes));  // or nvcc warns of this branch for a pointer that never takes it
  tf_store_bits_atomic(bytes, bit, width, value);
})",
     "stdint.h", "store_bits_atomic"},
    {"store_bits_before",
     R"(// A word that reaches past `end` is not the caller's to update, so its bytes are stored under a lock.
static __device__ inline void $F(const void* end, uint8_t* bytes, int64_t bit, int width, int value) {
  volatile uint8_t* const byte = bytes + (bit >> 3);
  if (((uintptr_t)byte | 3) < (uintptr_t)end) return tf_store_bits_atomic(bytes, bit, width, value);
  static int lock;
  const unsigned mask = ((1u << width) - 1) << (bit & 7);
  for (bool done = false; !done;) {
    if (atomicCAS(&lock, 0, 1) != 0) continue;
    __threadfence();
    *byte = (uint8_t)((*byte & ~mask) | (((unsigned)value << (bit & 7)) & mask));
    __threadfence();
    atomicExch(&lock, 0);
    done = true;
  }
})",
     "stdint.h", "store_bits_atomic"},

    // C alone.
    {"load", R"($Q $T $F(const void* array, int64_t i) {
  $T value;
  memcpy(&value, (const char*)array + i * (int64_t)sizeof value, sizeof value);
  return value;
})",
     "string.h"},
    {"store", R"($Q void $F(void* array, int64_t i, $T value) {
  memcpy((char*)array + i * (int64_t)sizeof value, &value, sizeof value);
})",
     "string.h"},
    {"prefetch", R"($Q void $F(const void* address) {
#ifdef __GNUC__
  __builtin_prefetch(address);
#endif
  (void)address;
})"},
    {"fetch_add", R"($Q $T $F($T* place, $T value) {
  $T old;
#ifdef _OPENMP
#pragma omp atomic capture
#endif
  {
    old = *place;
    *place += value;
  }
  return old;
})"},
    {"allocate", R"($Q void* $F(int64_t count, size_t size) {
  if (count < 1) count = 1;
  return (uint64_t)count > PTRDIFF_MAX / size ? NULL : malloc((size_t)count * size);
})",
     "stdlib.h"},
    {"to", R"(// The nearest float of this format. Ties go to even.
$Q $T $F(double x) {
  $M;
  if (isnan(x)) return ($T)not_a_number;
  union { double value; uint64_t bits; } size = {fabs(x) < 1e60 ? fabs(x) : 1e60}, sum;
  const int least = (sign != 0) - bias, own = (int)(size.bits >> 52) - 1023, exponent = own < least ? least : own;
  // The sum's last bit is worth the result's, so the addition rounds.
  sum.bits = (uint64_t)(exponent - digits + 52 + 1023) << 52;
  sum.value += size.value;
  const int nearest = (exponent + bias - 1) * (1 << digits) + (int)(sum.bits & 0xffff);
  const int bits = nearest < 0 ? 0 : nearest > largest ? largest + (sign > 0x80) : nearest;
  return ($T)(signbit(x) && (bits | sign) != not_a_number ? bits | sign : bits);
})",
     "math.h"},
    {"from", R"($Q float $F($T bits) {
  $M;
  const int magnitude = bits & ~sign, exponent = magnitude >> digits ? magnitude >> digits : sign != 0;
  float size = ldexpf((float)(magnitude - (exponent - 1) * (1 << digits)), exponent - bias - digits);
  if (magnitude > largest || bits == not_a_number) size = magnitude == largest + 1 && magnitude != not_a_number ? INFINITY : NAN;
  return bits & sign ? -size : size;
})",
     "math.h"},
    {"round_to_odd", R"(// Exact, or with its last bit set, so that rounding it again gives what rounding once would.
$Q double $F($T x) {
  const $T low = x & 2047, high = x - low;
  return (double)(low != 0 && fabs((double)x) >= 0x1p53 ? high | 2048 : x);
})",
     "math.h"},
    {"from_f16", R"($Q float $F(uint16_t bits) {
  const int exponent = (bits >> 10) & 31, fraction = bits & 1023;
  float size = fraction ? NAN : INFINITY;
  if (exponent < 31) size = (exponent ? (float)(fraction + 1024) * (float)(1 << (exponent - 1)) : fraction) * 0x1p-24f;
  return bits & 0x8000 ? -size : size;
})",
     "math.h"},
    {"from_bf16", R"($Q float $F(uint16_t bits) {
  const union { uint32_t bits; float value; } pun = {(uint32_t)bits << 16};
  return pun.value;
})"},
    // "to" and "from" need a format that has a NaN, and would cost a kernel an ldexpf or a double for each weight.
    {"from_e2m1", R"(// The constant holds twice each magnitude.
$Q float $F(uint8_t bits) {
  return (float)((0xC8643210u >> (bits & 7) * 4) & 15) * (bits & 8 ? -0.5f : 0.5f);
})"},
    {"e2m1_from", R"(// Counts the midpoints below x. Ties go to even, and a NaN becomes the largest number.
$Q uint8_t $F($T x) {
  if (isnan(x)) return 7;
  const $T size = x < 0 ? -x : x;
  const int below_two = (size > 0.25f) + (size >= 0.75f) + (size > 1.25f) + (size >= 1.75f);
  return (uint8_t)((signbit(x) ? 8 : 0) + below_two + (size > 2.5f) + (size >= 3.5f) + (size > 5));
})",
     "math.h"},

    // CUDA alone.
    {"bit_cast", R"(template <class To, class From>
$Q To $F(From from) {
  To to;
  memcpy((void*)&to, &from, sizeof to);
  return to;
})",
     "string.h"},
    {"read", R"(// Memory of any type may be read as a T. nvcc allows that of a cast, and would copy byte by byte.
template <class T>
static __device__ inline T $F(const void* from) {
#ifdef __NVCC__
  return *(const T*)from;
#else
  T value;
  __builtin_memcpy((void*)&value, __builtin_assume_aligned(from, sizeof value), sizeof value);
  return value;
#endif
})"},
    {"write", R"(template <class T>
static __device__ inline void $F(void* to, T value) {
#ifdef __NVCC__
  *(T*)to = value;
#else
  __builtin_memcpy(__builtin_assume_aligned(to, sizeof value), &value, sizeof value);
#endif
})"},
    {"word", R"(// A register's worth of elements of any type.
#ifdef __NVCC__
typedef uint32_t $F;
#else
typedef uint32_t __attribute__((may_alias)) $F;
#endif)"},
    {"add_in_place", R"(// For memory that only this thread sees, on which CUDA has no atomics.
template <class T>
static __device__ inline T $F(T* place, T value) {
  const T old = *place;
  if constexpr (!__is_class(T)) *place = old + value;
  else if constexpr (sizeof(T) == 2) *place = __hadd(old, value);
  else *place = __hadd2(old, value);
  return old;
})"},
    {"add_anywhere", R"(template <class T>
static __device__ inline T $F(T* place, T value) {
  if (__isLocal(place)) return tf_add_in_place(place, value);
  asm("" : "+l"(place));  // or nvcc warns of this branch for a pointer that never takes it
  return atomicAdd(place, value);
})",
     "stdint.h", "add_in_place"},
    {"launch", R"(// Unlike <<<>>> and cudaGetLastError, this gives no error that an earlier call has left behind.
template <class Kernel, class... Args>
static cudaError_t $F(Kernel* kernel, dim3 grid, dim3 block, size_t shared, cudaStream_t stream, Args... args) {
  void* addresses[] = {&args..., nullptr};
  return cudaLaunchKernel((const void*)kernel, grid, block, addresses, shared, stream);
})"},
    {"allow_shared",
     R"(// The limit belongs to the kernel and not to this call, so every caller sets the same one: the device's.
template <class Kernel>
static cudaError_t $F(Kernel* kernel, int64_t bytes) {
  if (bytes <= 48 * 1024) return cudaSuccess;
  int device = 0, most = 0;
  cudaFuncAttributes own;
  if (cudaError_t error = cudaGetDevice(&device)) return error;
  if (cudaError_t error = cudaDeviceGetAttribute(&most, cudaDevAttrMaxSharedMemoryPerBlockOptin, device)) return error;
  if (cudaError_t error = cudaFuncGetAttributes(&own, (const void*)kernel)) return error;
  most -= (int)own.sharedSizeBytes;
  return cudaFuncSetAttribute((const void*)kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, most);
})"},
    {"truncate", R"(// The GPU's conversion saturates, but gives the sign bit for a NaN unless both types have 32 bits.
template <class Real>
static __device__ inline $T $F(Real x) {
  const bool is_signed = ($T)-1 < ($T)1;
  if (x != x) return 0;
  if (sizeof($T) == 4) return is_signed ? ($T)__double2int_rz(x) : ($T)__double2uint_rz(x);
  if (sizeof x == 4) return is_signed ? ($T)__float2ll_rz(x) : ($T)__float2ull_rz(x);
  return is_signed ? ($T)__double2ll_rz(x) : ($T)__double2ull_rz(x);
})"},
    {"dp4a_mixed", R"(static __device__ inline int $F(uint32_t unsigned_bytes, uint32_t signed_bytes, int sum) {
  asm("dp4a.u32.s32 %0, %1, %2, %0;" : "+r"(sum) : "r"(unsigned_bytes), "r"(signed_bytes));
  return sum;
})"},
    {"temporary", R"(namespace {
// Device memory that is taken and given back in the order of a stream.
struct $F {
  cudaStream_t stream;
  void* data;
  cudaError_t status;
  $F(int64_t count, size_t size, cudaStream_t stream) : stream(stream), data(nullptr) {
    if (count < 1) count = 1;
    status = (uint64_t)count > PTRDIFF_MAX / size ? cudaErrorMemoryAllocation
                                                  : cudaMallocAsync(&data, count * size, stream);
  }
  ~$F() {
    if (status == cudaSuccess) cudaFreeAsync(data, stream);
  }
};
}  // namespace)"},
    {"cp_async",
     R"(// Copies `Bytes` bytes, or zeros if `valid` is false. The offsets are added to the addresses, in bytes.
template <int Bytes, int ToOffset = 0, int FromOffset = 0>
static __device__ inline void $F(void* to, const void* from, bool valid = true) {
  const uint32_t shared = __cvta_generic_to_shared(to), size = valid ? Bytes : 0;
  if (Bytes == 16) {
    asm volatile("cp.async.cg.shared.global [%0+%1], [%2+%3], 16, %4;"
                 :: "r"(shared), "n"(ToOffset), "l"(from), "n"(FromOffset), "r"(size) : "memory");
  } else {
    asm volatile("cp.async.ca.shared.global [%0+%1], [%2+%3], %5, %4;"
                 :: "r"(shared), "n"(ToOffset), "l"(from), "n"(FromOffset), "r"(size), "n"(Bytes) : "memory");
  }
})"},
    {"has_wgmma", R"(// Tells which code of this file the GPU has loaded. Only nvcc -arch=sm_90a makes any with wgmma.
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
static __global__ void __launch_bounds__(32) tf_probe() {}
#else
static __global__ void __launch_bounds__(64) tf_probe() {}
#endif
static bool $F() {
  cudaFuncAttributes loaded;
  return cudaFuncGetAttributes(&loaded, (const void*)tf_probe) == cudaSuccess && loaded.maxThreadsPerBlock == 32;
})"},
    {"multiprocessor_count", R"(// Where CUDA cannot say, the launch that follows gives the error.
static int $F() {
  int device = 0, count = 1;
  if (cudaGetDevice(&device) == cudaSuccess) cudaDeviceGetAttribute(&count, cudaDevAttrMultiProcessorCount, device);
  return count;
})"},
    {"tensor_map",
     R"(// The strides are in bytes, and the first is an element's size. The driver is found without -lcuda.
template <int Rank>
static cudaError_t $F(CUtensorMap* map, const void* data, const int64_t (&extents)[Rank],
                                 const int64_t (&strides)[Rank], const cuuint32_t (&box)[Rank], int swizzle, int promotion) {
  static const auto encode = [] {
    void* function = nullptr;
    cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", &function, 12000, cudaEnableDefault, nullptr);
    return (decltype(&cuTensorMapEncodeTiled))function;
  }();
  if (!encode) return cudaErrorNotSupported;
  for (const int64_t extent : extents) {
    if (extent > INT32_MAX) return cudaErrorInvalidValue;
  }
  const cuuint32_t steps[] = {1, 1, 1, 1, 1};
  const CUtensorMapDataType type = strides[0] == 1   ? CU_TENSOR_MAP_DATA_TYPE_UINT8
                                   : strides[0] == 2 ? CU_TENSOR_MAP_DATA_TYPE_UINT16
                                   : strides[0] == 4 ? CU_TENSOR_MAP_DATA_TYPE_UINT32
                                                     : CU_TENSOR_MAP_DATA_TYPE_UINT64;
  const CUresult result = encode(map, type, Rank, (void*)data, (const cuuint64_t*)extents, (const cuuint64_t*)strides + 1,
                                 box, steps, CU_TENSOR_MAP_INTERLEAVE_NONE, (CUtensorMapSwizzle)swizzle,
                                 (CUtensorMapL2promotion)promotion, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  return result == CUDA_SUCCESS ? cudaSuccess : cudaErrorInvalidValue;
})",
     "cuda.h"},
    {"shared_address",
     "static __device__ inline uint32_t $F(const void* p) { return (uint32_t)__cvta_generic_to_shared(p); }"},
    {"elect", R"(// 1 in one lane of a converged warp, and always in the same one.
static __device__ inline uint32_t $F() {
  uint32_t chosen;
  asm volatile("{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.u32 %0, 1, 0, p; }" : "=r"(chosen));
  return chosen;
})"},
    {"mbarrier_init", R"(static __device__ inline void $F(const void* barrier, uint32_t arrivals) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" :: "r"(tf_shared_address(barrier)), "r"(arrivals) : "memory");
})",
     "stdint.h", "shared_address"},
    {"mbarrier_arrive", R"(static __device__ inline void $F(const void* barrier, uint32_t arrivals) {
  asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0], %1;" :: "r"(tf_shared_address(barrier)), "r"(arrivals) : "memory");
})",
     "stdint.h", "shared_address"},
    {"mbarrier_expect", R"(static __device__ inline void $F(const void* barrier, uint32_t bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;"
               :: "r"(tf_shared_address(barrier)), "r"(bytes) : "memory");
})",
     "stdint.h", "shared_address"},
    {"mbarrier_arrive_remote", R"(// At the same mbarrier of another block of the cluster.
static __device__ inline void $F(const void* barrier, uint32_t rank) {
  uint32_t theirs;
  asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(theirs) : "r"(tf_shared_address(barrier)), "r"(rank));
  asm volatile("mbarrier.arrive.shared::cluster.b64 _, [%0];" :: "r"(theirs) : "memory");
})",
     "stdint.h", "shared_address"},
    {"mbarrier_wait", R"(// Returns once the phase of this parity is over.
static __device__ inline void $F(const void* barrier, uint32_t parity) {
  uint32_t isOver;
  do {
    asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2; selp.u32 %0, 1, 0, p; }"
                 : "=r"(isOver) : "r"(tf_shared_address(barrier)), "r"(parity) : "memory");
  } while (!isOver);
})",
     "stdint.h", "shared_address"},
    {"describe", R"(// A tile in shared memory as wgmma takes it. The offsets count 16 bytes.
static __device__ inline void $F(uint64_t* descriptor, const void* tile, uint64_t leading, uint64_t stride,
                                          uint64_t swizzle) {
  *descriptor = (tf_shared_address(tile) & 0x3ffff) >> 4 | leading << 16 | stride << 32 | swizzle << 62;
})",
     "stdint.h", "shared_address"},
    {"pin", R"(// Emits nothing, but keeps the compiler from moving a use of the register past a wgmma's fence or wait.
template <class T>
static __device__ inline void $F(T* place) { asm volatile("" : "+r"(*(tf_word*)place) :: "memory"); }
template <>
__device__ inline void $F(float* place) { asm volatile("" : "+f"(*place) :: "memory"); })",
     "stdint.h", "word"},
    {"gather_transposed", R"(// PTX cannot transpose bytes. Loads a 32x16 tile as two B operands of mma.sync.
template <class T>
static __device__ inline void $F(T* own, const T* tile, int stride) {
  const int lane = (threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z)) % 32;
#pragma unroll
  for (int i = 0; i < 16; ++i) own[i] = tile[(i % 8 / 4 * 16 + lane % 4 * 4 + i % 4) * stride + i / 8 * 8 + lane / 4];
})"},
    {"mma_store", R"(// Writes the 16x16 tile whose elements are spread over a warp as two results of mma.sync.
template <class T>
static __device__ inline void $F(T* to, const T* own, int64_t stride) {
  const int lane = (threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z)) % 32;
#pragma unroll
  for (int i = 0; i < 8; ++i) to[(lane / 4 + i % 4 / 2 * 8) * stride + i / 4 * 8 + lane % 4 * 2 + i % 2] = own[i];
})"},
};

}  // namespace

std::string Prelude::helper(std::string_view name, DType forType) {
  std::string function = concat("tf_", name);
  if (!forType.isVoid()) append(function, '_', suffixOf(forType));
  if (defined_.contains(function)) return function;

  const Helper* found = std::ranges::find(kHelpers, name, &Helper::name);
  if (found == std::end(kHelpers)) internalError(concat("there is no helper ", name));
  if (!found->needs.empty()) helper(found->needs);
  include("stdint.h");
  include(found->header);
  const std::string_view qualifiers = language_ == Language::C ? "static inline" : "static __host__ __device__ inline";
  std::string text;
  for (size_t i = 0; i < found->text.size(); ++i) {
    if (found->text[i] != '$') {
      text += found->text[i];
      continue;
    }
    const char key = found->text[++i];
    if (key == 'L') {
      append(text, forType.isSigned() ? "INT" : "UINT", forType.bits);
    } else if (key == 'M') {
      const FloatFormat& format = formatOf(forType);
      append(text, "const int digits = ", format.fractionBits, ", bias = ", format.bias, ", sign = ", format.sign,
             ", largest = ", format.largest, ", not_a_number = ", format.nan);
    } else {
      text += key == 'F' ? std::string_view(function) : key == 'T' ? type(forType) : qualifiers;
    }
  }
  define(function, text);
  return function;
}

}  // namespace tirflat::codegen
