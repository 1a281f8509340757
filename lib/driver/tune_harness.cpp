#include "driver/tune_harness.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "driver/files.h"
#include "driver/session.h"
#include "tirflat/arith/analyzer.h"
#include "tirflat/ir/float_format.h"
#include "tirflat/ir/rewriter.h"

namespace tirflat {
namespace {

constexpr int64_t kMostBytes = int64_t{1} << 34;

/// Follows `tf_bytes`, the arrays' sizes, and `tf_call`.
constexpr std::string_view kMain = R"(
static void tf_check(int error) {
  if (error) printf("%s\n", cudaGetErrorString((cudaError_t)error)), exit(1);
}

static void tf_transfer(int number, void* array, bool reads) {
  std::vector<char> bytes(tf_bytes[number]);
  FILE* file = fopen(((reads ? "in" : "out") + std::to_string(number)).c_str(), reads ? "rb" : "wb");
  if (!reads) tf_check(cudaMemcpy(bytes.data(), array, bytes.size(), cudaMemcpyDeviceToHost));
  const size_t done = !file ? 0 : reads ? fread(bytes.data(), 1, bytes.size(), file) : fwrite(bytes.data(), 1, bytes.size(), file);
  if (!file || fclose(file) != 0 || done != bytes.size()) perror("an array's file"), exit(1);
  if (reads) tf_check(cudaMemcpy(array, bytes.data(), bytes.size(), cudaMemcpyHostToDevice));
}

int main() {
  int devices = 0;
  if (const cudaError_t error = cudaGetDeviceCount(&devices)) printf("%s\n", cudaGetErrorString(error));
  if (devices == 0) return 3;
  const int count = sizeof tf_bytes / sizeof *tf_bytes;
  tf_array arrays[count];
  for (int i = 0; i < count; ++i) tf_check(cudaMalloc(&arrays[i].data, tf_bytes[i] + 1)), tf_transfer(i, arrays[i].data, true);
  tf_check(tf_call(arrays));
  tf_check(cudaDeviceSynchronize());
  for (int i = 0; i < count; ++i) tf_transfer(i, arrays[i].data, false);

  // Batches double until they take 20 ms, which also warms the card. The median of five more is the time.
  cudaEvent_t start, stop;
  tf_check(cudaEventCreate(&start)), tf_check(cudaEventCreate(&stop));
  const auto time = [&](int calls) {
    float milliseconds = 0;
    tf_check(cudaEventRecord(start));
    for (int i = 0; i < calls; ++i) tf_check(tf_call(arrays));
    tf_check(cudaEventRecord(stop)), tf_check(cudaEventSynchronize(stop));
    tf_check(cudaEventElapsedTime(&milliseconds, start, stop));
    return milliseconds;
  };
  int calls = 1;
  while (calls < 4096 && time(calls) < 20) calls *= 2;
  float times[5];
  for (float& each : times) each = time(calls);
  std::sort(times, times + 5);
  printf("%.2f\n", times[2] * 1000 / calls);
}
)";

/// Floats of fewer than 32 bits, and integers of fewer than 8, go by their bits.
Array arrayOf(DType type, std::string bytes) {
  const bool isNative = type.isFloat() ? type.bits >= 32 : type.isInteger() && type.bits >= 8;
  return {isNative ? type : DType::UInt(std::max<int>(type.bits, 8)), {}, std::move(bytes), {}};
}

/// Small integers, whose sums are exact in any order. Those of an integer type may be indices, so none is negative.
/// A sum in bfloat16 is exact only up to 256, so most of those are 0, and the rest are 1 or -1.
std::string seededBytes(DType type, size_t bytes, size_t seed) {
  Array array = arrayOf(type, std::string(bytes, '\0'));
  std::minstd_rand random(seed + 1);
  for (size_t i = 0; i < array.size(); ++i) {
    const auto below = [&](int limit) { return static_cast<int>(random() % limit); };
    const int value = type == kBFloat16 ? (below(8) == 0 ? 2 * below(2) - 1 : 0)
                      : type.isFloat()  ? below(5) - 2
                                        : below(2);
    array.setInteger(i, isNarrowFloat(type) ? formatOf(type).encode(value) : value);
  }
  return std::move(array.bytes);
}

}  // namespace

TuneHarness::TuneHarness(Function function, std::span<const Argument> arguments, std::filesystem::path folder,
                         Console& console)
    : folder_(std::move(folder)), console_(console) {
  if (!function.returnType.isVoid()) fail(function.loc, "a function that returns a value cannot be tuned");
  Builder build(function);
  Rewriter sizes(build);
  std::vector<Param> params(function.params.begin(), function.params.end());
  for (const Var* symbol : function.symbols) params.push_back({symbol});
  std::vector<std::string_view> names;
  std::vector<std::string> texts;
  for (const Param& param : params) {
    const Var* var = param.var;
    texts.emplace_back();
    if (var->type.isHandle()) continue;
    names.push_back(var->name);
    const auto given = std::ranges::find(arguments, var->name, &Argument::name);
    const std::string number = given == arguments.end() ? "" : given->number;
    const std::optional<int64_t> integer = parseNumber<int64_t>(number);
    if (var->type.isFloat() && parseNumber<double>(number) && std::isfinite(*parseNumber<double>(number))) {
      texts.back() = concat("(double)", number);
    } else if (!var->type.isFloat() && integer && *integer >= var->type.minValue() &&
               *integer <= var->type.maxValue()) {
      sizes.replace(var, build.integer(*integer, var->type));
      texts.back() = concat(*integer);
    } else {
      fail(var->loc, "to time the function, give '", var->name, "' a value of ", var->type, " with --arg ", var->name,
           "=NUMBER");
    }
  }
  for (const Argument& argument : arguments) requireKnownNames("--arg", {{{argument.name, {}}}}, names);

  Analyzer analyzer(build);
  for (size_t i = 0; i < params.size(); ++i) {
    const Buffer* buffer = params[i].buffer;
    if (params[i].var->type.isHandle()) {
      Interval bits = Interval::point(buffer ? buffer->dtype.totalBits() : 0);
      for (const Expr extent : buffer ? buffer->shape : Exprs()) bits = bits * analyzer.bounds(sizes.apply(extent));
      if (!buffer || !buffer->strides.empty() || buffer->layout ||
          (buffer->elemOffset && !isLiteral(sizes.apply(buffer->elemOffset), 0)) || buffer->dtype.isHandle() ||
          bits.lo != bits.hi || bits.lo < 0 || bits.hi / 8 > kMostBytes) {
        fail(params[i].var->loc, "to time the function, '", params[i].var->name,
             "' must be a dense buffer of at most 16 GiB");
      }
      texts[i] = concat("arrays[", tensors_.size(), ']');
      const Tensor& tensor = tensors_.emplace_back(
          Tensor{std::string(buffer->name), buffer->dtype.element(), static_cast<size_t>(bits.hi + 7) / 8});
      const OutputFile file{folder_ / concat("in", tensors_.size() - 1), {seededBytes(tensor.type, tensor.bytes, i)}};
      writeFiles({&file, 1}, console);
    }
    append(arguments_, texts[i], ", ");
  }
}

std::string TuneHarness::mainFor(std::string_view symbol) const {
  std::string text =
      "\n#include <algorithm>\n#include <cstdio>\n#include <cstdlib>\n#include <string>\n#include <vector>\n\n";
  text += "struct tf_array {\n  void* data;\n  template <class T>\n  operator T*() const { return (T*)data; }\n};\n";
  text += "static const size_t tf_bytes[] = {";
  for (const Tensor& tensor : tensors_) append(text, tensor.bytes, ", ");
  append(text, "};\nstatic int tf_call(const tf_array* arrays) { return ", symbol, '(', arguments_, "nullptr); }\n",
         kMain);
  return text;
}

std::string TuneHarness::resultOf(size_t index) const { return readFile(folder_ / concat("out", index), console_); }

void TuneHarness::keepResults() {
  for (size_t i = 0; i < tensors_.size(); ++i) tensors_[i].expected = resultOf(i);
}

std::string TuneHarness::findDifference() const {
  for (size_t index = 0; index < tensors_.size(); ++index) {
    const auto& [name, type, bytes, expected] = tensors_[index];
    const Array wanted = arrayOf(type, expected), found = arrayOf(type, resultOf(index));
    if (found.bytes == wanted.bytes) continue;
    if (found.size() != wanted.size()) return concat(name, " has another size");
    const auto valueAt = [type = type](const Array& array, size_t i) {
      return isNarrowFloat(type) ? formatOf(type).decode(static_cast<int>(array.integer(i))) : array.real(i);
    };
    // What is computed from the exact sums may pass through 16 bits.
    double tolerance = 0;
    for (size_t i = 0; type.isFloat() && i < wanted.size(); ++i) {
      if (const double size = std::abs(valueAt(wanted, i)); std::isfinite(size)) tolerance = std::max(tolerance, size);
    }
    tolerance = std::ldexp(tolerance, -std::min(9, isNarrowFloat(type) ? formatOf(type).fractionBits : 9));
    for (size_t i = 0; i < wanted.size(); ++i) {
      const double a = valueAt(wanted, i), b = valueAt(found, i);
      if (type.isFloat() ? a == b || std::abs(a - b) <= tolerance || (std::isnan(a) && std::isnan(b))
                         : wanted.integer(i) == found.integer(i))
        continue;
      return concat("element ", i, " of ", name, " is ", b, ", and not ", a);
    }
  }
  return {};
}

}  // namespace tirflat
