// What the entry points of `--abi tvm-ffi` call. A helper that can fail raises the ABI's error and returns -1.
// `name` is always the start of a message, such as "rms_norm: 'x'".

#include <vector>

#include "codegen/ffi.h"

namespace tirflat::codegen {
namespace {

struct Helper {
  std::string_view name;
  std::string_view text;
};

// Each names only those before it.
constexpr Helper kHelpers[] = {
    {"tf_ffi_raise", R"(static int tf_ffi_raise(const char* kind, const char* format, ...) {
  char message[1024];
  va_list values;
  va_start(values, format);
  vsnprintf(message, sizeof message, format, values);
  va_end(values);
  TVMFFIErrorSetRaisedFromCStr(kind, message);
  return -1;
})"},
    {"tf_ffi_range", R"(static int tf_ffi_range(const char* name, long long value, long long least, long long most) {
  if (value >= least && value <= most) return 0;
  return tf_ffi_raise("ValueError", "%s must be from %lld to %lld, but is %lld", name, least, most, value);
})"},
    {"tf_ffi_integer",
     R"(static int tf_ffi_integer(const char* name, const TVMFFIAny* value, long long least, long long most) {
  if (value->type_index != kTVMFFIInt && value->type_index != kTVMFFIBool) {
    return tf_ffi_raise("TypeError", "%s must be an integer from %lld to %lld", name, least, most);
  }
  return tf_ffi_range(name, value->v_int64, least, most);
})"},
    {"tf_ffi_number", R"(static int tf_ffi_number(const char* name, const TVMFFIAny* value) {
  const int32_t kind = value->type_index;
  if (kind == kTVMFFIFloat || kind == kTVMFFIInt || kind == kTVMFFIBool) return 0;
  return tf_ffi_raise("TypeError", "%s must be a number", name);
})"},
    {"tf_ffi_double", R"(static double tf_ffi_double(const TVMFFIAny* value) {
  return value->type_index == kTVMFFIFloat ? value->v_float64 : (double)value->v_int64;
})"},
    {"tf_ffi_view", R"(typedef struct {
  const char* name;
  const DLTensor* tensor;
  uintptr_t address;  // of the first element
  int64_t length;     // in elements
} tf_ffi_view;)"},
    {"tf_ffi_take",
     R"(// `device` has the kind that is wanted, and the number that the first tensor had, or else -1.
static int tf_ffi_take(tf_ffi_view* view, const char* name, const TVMFFIAny* value, DLDevice* device) {
  const tf_ffi_view blank = {name, NULL, 0, 1};
  *view = blank;
  if (value->type_index != kTVMFFITensor && value->type_index != kTVMFFIDLTensorPtr) {
    return tf_ffi_raise("TypeError", "%s must be a tensor", name);
  }
  const size_t header = value->type_index == kTVMFFITensor ? sizeof(TVMFFIObject) : 0;
  const DLTensor* tensor = (const DLTensor*)((const char*)value->v_ptr + header);
  const DLDevice actual = tensor->device;
  const int on_cpu = device->device_type == kDLCPU;
  if (actual.device_type != device->device_type && actual.device_type != (on_cpu ? kDLCUDAHost : kDLCUDAManaged)) {
    return tf_ffi_raise("ValueError", "%s must be on %s", name, on_cpu ? "the CPU" : "a CUDA device");
  }
  if (!on_cpu && device->device_id >= 0 && actual.device_id != device->device_id) {
    return tf_ffi_raise("ValueError", "%s is on cuda:%d, but an earlier argument is on cuda:%d", name,
                        (int)actual.device_id, (int)device->device_id);
  }
  device->device_id = actual.device_id;
  view->tensor = tensor;
  view->address = (uintptr_t)tensor->data + (uintptr_t)tensor->byte_offset;
  for (int axis = 0; axis < tensor->ndim; ++axis) view->length *= tensor->shape[axis];
  return tensor->data || view->length == 0 ? 0 : tf_ffi_raise("ValueError", "%s has no data", name);
})"},
    {"tf_ffi_type",
     R"(static int tf_ffi_type(const tf_ffi_view* view, const char* wanted, int code, int bits, int lanes) {
  const DLDataType* type = &view->tensor->dtype;
  if (type->code == code && type->bits == bits && type->lanes == lanes) return 0;
  static const char* const kinds[] = {"int", "uint", "float", "handle", "bfloat", "complex", "bool", "another float"};
  char actual[32];
  const int length = snprintf(actual, sizeof actual, "%s%d", kinds[type->code < 7 ? type->code : 7], type->bits);
  if (type->lanes != 1) snprintf(actual + length, sizeof actual - length, "x%d", type->lanes);
  return tf_ffi_raise("TypeError", "%s must have type %s, but has %s", view->name, wanted,
                      type->code == kDLBool ? "bool" : actual);
})"},
    {"tf_ffi_rank", R"(static int tf_ffi_rank(const tf_ffi_view* view, int rank) {
  if (view->tensor->ndim == rank) return 0;
  return tf_ffi_raise("ValueError", "%s must have rank %d, but has %d", view->name, rank, (int)view->tensor->ndim);
})"},
    {"tf_ffi_extent",
     R"(static int tf_ffi_extent(const tf_ffi_view* view, int axis, long long wanted, const char* formula) {
  const long long actual = view->tensor->shape[axis];
  if (actual == wanted) return 0;
  return tf_ffi_raise("ValueError", "%s must have extent %lld%s along axis %d, but has %lld", view->name, wanted,
                      formula, axis, actual);
})"},
    {"tf_ffi_row_major", R"(static int64_t tf_ffi_row_major(const tf_ffi_view* view, int axis) {
  int64_t stride = 1;
  while (++axis < view->tensor->ndim) stride *= view->tensor->shape[axis];
  return stride;
})"},
    {"tf_ffi_step", R"(static int64_t tf_ffi_step(const tf_ffi_view* view, int axis) {
  return view->tensor->strides ? view->tensor->strides[axis] : tf_ffi_row_major(view, axis);
})"},
    {"tf_ffi_moves_by", R"(// A stride that is never taken may be anything.
static int tf_ffi_moves_by(const tf_ffi_view* view, int axis, long long wanted) {
  return tf_ffi_step(view, axis) == wanted || view->length == 0 || view->tensor->shape[axis] == 1;
})"},
    {"tf_ffi_stride",
     R"(static int tf_ffi_stride(const tf_ffi_view* view, int axis, long long wanted, const char* formula) {
  if (tf_ffi_moves_by(view, axis, wanted)) return 0;
  const long long actual = tf_ffi_step(view, axis);
  return tf_ffi_raise("ValueError", "%s must have stride %lld%s along axis %d, but has %lld", view->name, wanted,
                      formula, axis, actual);
})"},
    {"tf_ffi_contiguous", R"(static int tf_ffi_contiguous(const tf_ffi_view* view) {
  for (int axis = view->tensor->ndim - 1; axis >= 0; --axis) {
    const long long actual = tf_ffi_step(view, axis), wanted = tf_ffi_row_major(view, axis);
    if (tf_ffi_moves_by(view, axis, wanted)) continue;
    return tf_ffi_raise("ValueError", "%s must be contiguous: axis %d has stride %lld, not %lld, counted in elements; "
                        "pass a contiguous copy", view->name, axis, actual, wanted);
  }
  return 0;
})"},
    {"tf_ffi_pointer", R"(// Takes an address, None, or a contiguous tensor. Only the last sets `view->tensor`.
static int tf_ffi_pointer(tf_ffi_view* view, const char* name, const TVMFFIAny* value, DLDevice* device) {
  if (value->type_index != kTVMFFIOpaquePtr && value->type_index != kTVMFFINone) {
    return tf_ffi_take(view, name, value, device) || tf_ffi_contiguous(view) ? -1 : 0;
  }
  const tf_ffi_view bare = {name, NULL, value->type_index == kTVMFFINone ? 0 : (uintptr_t)value->v_ptr, 1};
  *view = bare;
  return 0;
})"},
    {"tf_ffi_rewind", R"(// Goes back from the first element to the buffer's `data`.
static int tf_ffi_rewind(tf_ffi_view* view, long long offset, int factor, int bits) {
  if (offset % factor || offset * bits % 8) {
    return tf_ffi_raise("ValueError", "%s has the offset %lld, which must be a multiple of %d and whole bytes",
                        view->name, offset, factor);
  }
  view->address -= (uintptr_t)(offset * bits / 8);
  return 0;
})"},
    {"tf_ffi_aligned", R"(// The plain entry point tests even an empty tensor's address, so that gets one that passes.
static int tf_ffi_aligned(tf_ffi_view* view, int bytes) {
  if (view->length == 0) view->address -= view->address % bytes;
  return view->address % bytes ? tf_ffi_raise("ValueError", "%s must be aligned to %d bytes", view->name, bytes) : 0;
})"},
    {"tf_ffi_end", R"(static uintptr_t tf_ffi_end(const tf_ffi_view* view) {
  return view->address + (uintptr_t)(view->length * view->tensor->dtype.bits * view->tensor->dtype.lanes + 7) / 8;
})"},
    {"tf_ffi_apart", R"(// For contiguous tensors.
static int tf_ffi_apart(const tf_ffi_view* written, const tf_ffi_view* other, const char* other_name) {
  if (written->length == 0 || other->length == 0) return 0;
  if (tf_ffi_end(written) <= other->address || tf_ffi_end(other) <= written->address) return 0;
  return tf_ffi_raise("ValueError", "%s must not overlap '%s', since the function is noalias", written->name,
                      other_name);
})"},
    {"tf_ffi_failure", R"(static int tf_ffi_failure(const char* name, int status) {
  if (status == 2) return tf_ffi_raise("MemoryError", "%s: no memory for a temporary", name);
  return tf_ffi_raise("ValueError", "%s: %s", name, status == 1 ? "an assertion failed" : "a pointer is not aligned");
})"},
    {"tf_ffi_guard", R"(// Makes the tensors' device the current one while it lasts.
struct tf_ffi_guard {
  int previous = 0, current;
  cudaError_t status = cudaGetDevice(&previous);
  explicit tf_ffi_guard(int device) : current(device < 0 ? previous : device) {
    if (!status && current != previous) status = cudaSetDevice(current);
  }
  ~tf_ffi_guard() {
    if (current != previous) cudaSetDevice(previous);
  }
  cudaStream_t stream() const { return (cudaStream_t)TVMFFIEnvGetStream(kDLCUDA, current); }
};)"},
    {"tf_ffi_cuda_error", R"(static int tf_ffi_cuda_error(const char* name, int status) {
  return tf_ffi_raise("RuntimeError", "%s: CUDA error: %s", name, cudaGetErrorString((cudaError_t)status));
})"},
};

}  // namespace

void defineFfiHelpers(Prelude& prelude, std::string code) {
  for (const std::string_view header : {"stdarg.h", "stdint.h", "stdio.h", "tvm/ffi/extra/c_env_api.h"}) {
    prelude.include(header);
  }
  std::vector<const Helper*> needed;
  for (size_t i = std::size(kHelpers); i-- > 0;) {
    if (code.find(kHelpers[i].name) == std::string::npos) continue;
    code += kHelpers[i].text;
    needed.push_back(&kHelpers[i]);
  }
  for (; !needed.empty(); needed.pop_back()) prelude.define(std::string(needed.back()->name), needed.back()->text);
}

}  // namespace tirflat::codegen
