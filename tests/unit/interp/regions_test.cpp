// Iterations that run together, or on several cores, must give what they give in order.

#include "driver/threads.h"
#include "running.h"

namespace tirflat {
namespace {

const RunOptions kCores{.cores = 3, .inParallel = forEachInParallel};
const RunOptions kRaces{.checkRaces = true, .cores = 3, .inParallel = forEachInParallel};

}  // namespace

TEST_CASE("a loop that only looks independent runs in order", "[interp]") {
  CHECK(filled(1, R"(
    S = T.decl_buffer((600,), "int32")
    S[0] = 0
    for i in range(599):
      S[i + 1] = S[i] + 2
    O[0] = S[599])") == "1198");
  CHECK(filled(2, R"(
    S = T.decl_buffer((300,), "int32")
    Same = T.decl_buffer((300,), "int32", data=S.data)
    for i in range(300):
      S[i] = i
    for i in range(300):
      Same[i] = S[299 - i] + 1
    for i in range(400):
      O[i % 2] = S[299] + i)") == "699 700");
}

TEST_CASE("of iterations that run together, the first to trap is named", "[interp]") {
  CHECK(contains(filled(100, R"(
    for i in range(100):
      O[i] = 100 // (i - 70)
      O[i] = O[i] + O[i + i // 40 * 500])"),
                 "O[540] is out of bounds: the buffer is O[0:100], at i = 40"));
}

TEST_CASE("iterations and blocks on several cores give the serial result", "[interp]") {
  constexpr std::string_view kBody = R"(
    S = T.decl_buffer((49, 64), "int32")
    for j in range(64):
      S[0, j] = 0
    for i in range(48):
      for j in range(64):
        own = T.decl_buffer((1,), "int32", scope="local")
        own[0] = S[0, j] * 0
        for k in range(160):
          own[0] = own[0] + 1
        S[i + 1, j] = own[0] + i
    O[0] = S[48, 63])";
  const std::string loops = replaced(kBody, "S[0, j] * 0", "j");
  const auto asKernel = [](const std::string& body) {
    return replaced(replaced(body, "range(48)", "T.thread_binding(48, 'blockIdx.x')"),
                    "      for j in range(64):\n        own",
                    "      for j in T.thread_binding(64, 'threadIdx.x'):\n        own");
  };
  const std::string chained = replaced(kBody, "S[0, j] * 0", "S[i, j]");
  CHECK(filled(1, loops, kCores) == "270");
  CHECK(filled(1, asKernel(loops), kRaces) == "270");
  CHECK(filled(1, chained, kCores) == "8808");
  CHECK(filled(1, asKernel(chained), kCores) == "8808");
  CHECK(contains(filled(1, asKernel(chained), kRaces), "race on global memory: one block reads S[1, 0]"));
  CHECK(contains(filled(1, asKernel(replaced(loops, "S[i + 1, j]", "S[T.min(i, 46) + 2, j]")), kRaces),
                 "one block writes S[48, 0]"));
}

TEST_CASE("races on global memory are found between threads and parallel iterations", "[interp]") {
  constexpr std::string_view kBody = R"(
    t = T.launch_thread("threadIdx.x", 2)
    O[t] = t + 5
    T.tvm_storage_sync("shared")
    O[t + 2] = O[1 - t])";
  CHECK(filled(4, kBody, kRaces) == "5 6 6 5");
  CHECK(contains(filled(4, replaced(kBody, "T.tvm_storage_sync(\"shared\")", ""), kRaces),
                 "global memory: thread 0 reads O[1]"));
  CHECK(contains(filled(1, "\n  for i in T.parallel(2):\n    O[0] = i", kRaces), "race in a parallel loop"));
  CHECK(filled(1, "\n  for i in T.parallel(2):\n    O[0] = 7", kRaces) == "7");

  constexpr std::string_view kScratch = R"(
    S = T.alloc_buffer((1,), "int32")
    for i in T.parallel(3):
      if i == 1:
        continue
      if i < 3:
        S[0] = i
      O[i] = S[0])";
  CHECK(filled(3, kScratch, kRaces) == "0 unset 2");
  CHECK(contains(filled(3, replaced(kScratch, "i < 3", "i < 1"), kRaces), "one iteration reads S[0]"));
}

TEST_CASE("an unset value passes through registers, and traps where it is used", "[interp]") {
  constexpr std::string_view kBody = R"(
    t = T.launch_thread("threadIdx.x", 4)
    L = T.decl_buffer((2,), "int32", scope="local")
    if t < 2:
      L[0] = t + 1
    L[1] = T.Select(L[0] > 0 and L[0] < 9, L[0] * 10, 0) + T.tvm_warp_shuffle_down(T.uint32(15), L[0], 1, 4, 32)
    if t == 0:
      O[0] = L[1])";
  CHECK(filled(1, kBody) == "12");
  CHECK(contains(filled(1, replaced(kBody, "t == 0", "t == 1")), "L[0] is read before it is set, at t = 2"));
  CHECK(contains(filled(1, replaced(kBody, "t == 0", "L[1] == 12")), "before it is set"));
  CHECK(
      contains(filled(1, replaced(kBody, "O[0] = L[1]", "L[L[1] - 12] = 0\n    O[L[1] * 0] = 1")), "before it is set"));
}

TEST_CASE("views of other widths see the same bytes", "[interp]") {
  CHECK(filled(3, R"(
    Words = T.decl_buffer((64,), "int32")
    Bytes = T.decl_buffer((256,), "int8", data=Words.data)
    Longs = T.decl_buffer((32,), "int64", data=Words.data)
    for i in range(64):
      Words[i] = i * 256
    for i in range(64):
      Bytes[i * 4] = T.int8(-1)
    O[0] = Words[63]
    O[1] = T.Cast("int32", Bytes[252])
    O[2] = T.Cast("int32", Longs[1] >> T.int64(32)))") == "16383 -1 1023");
}

}  // namespace tirflat
