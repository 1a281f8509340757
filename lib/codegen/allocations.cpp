// Where memory comes from: registers and shared memory in a kernel, the stream's pool in a launcher, and the stack or
// the heap in C.

#include <numeric>

#include "codegen/stmt_printer.h"
#include "tirflat/ir/hopper.h"
#include "tirflat/ir/walk.h"
#include "tirflat/support/integer_math.h"

namespace tirflat::codegen {
namespace {

constexpr int64_t kLargestStackArray = 4 << 10;
/// Small enough for the threads of any C library.
constexpr int64_t kStackBudget = 32 << 10;
constexpr int64_t kMaxLocalBytes = 512 << 10;
/// Lets the compiler merge neighbouring accesses. It may then read a whole unit, so the size must be a multiple.
constexpr int kSharedAlignment = 16;
constexpr int kDynamicSharedAlignment = 128;
constexpr int kWidestLoad = 16;

int elementBytes(const Buffer& buffer) { return storageOf(buffer.dtype).bits / 8; }

}  // namespace

/// The number of elements in the C array.
Expr StmtPrinter::lengthOf(const Buffer& buffer) {
  frame_.requireOneAxis(buffer, buffer.loc);
  Builder& build = frame_.build;
  Expr length = buffer.shape[0];
  if (!buffer.dtype.isScalar()) length = build.mul(build.convert(length, kInt64), int64_t{buffer.dtype.lanes});
  if (!isPacked(buffer.dtype)) return length;
  // Whole words, because threads update the bits of a word atomically.
  const int64_t perWord = 32 / buffer.dtype.bits;
  return build.mul(build.floorDiv(build.add(build.convert(length, kInt64), perWord - 1), perWord), int64_t{4});
}

int64_t StmtPrinter::fixedLengthOf(const Buffer& buffer) {
  const Interval length = frame_.analyzer.bounds(lengthOf(buffer));
  if (length.hi >= INT32_MAX) {
    fail(buffer.loc, "'", buffer.name, "' is in ", buffer.scope().name,
         " memory, so its size needs a bound that is known when compiling; assert one, or use global memory");
  }
  return std::max<int64_t>(length.hi, 1);
}

const Var* StmtPrinter::printAllocate(const Allocate& allocate) {
  const Buffer& buffer = *allocate.buffer;
  if (!allocate.contents.empty()) {
    printConstant(allocate);
    return nullptr;
  }
  if (frame_.onDevice && buffer.scope().isFragment()) return printFragments(buffer);
  if (frame_.onDevice && buffer.scope().kind == MemoryKind::Shared) return printSharedArray(buffer);
  // `openRegion` has named those that go on the heap.
  if (const std::string name = frame_.nameOf(buffer.data); !name.empty()) {
    const Code length = settled(lengthOf(buffer), "length");
    if (region_.loopDepth > 0) out().line("free(", name, ");");
    out().line(name, " = ", callTo(frame_.unit.prelude.helper("allocate"), length, concat("sizeof *", name)), ';');
    failIf(concat('!', name), kOutOfMemory);
    return nullptr;
  }
  if (frame_.unit.isCuda() && !frame_.onDevice && buffer.scope().kind != MemoryKind::Local) {
    return printTemporary(buffer);
  }
  return printLocalArray(buffer);
}

void StmtPrinter::printConstant(const Allocate& allocate) {
  const Buffer& buffer = *allocate.buffer;
  if (isPacked(buffer.dtype)) fail(allocate.loc, "constant data of ", buffer.dtype, " has no translation; use int8");
  const DType held = frame_.elementOf(buffer.data);
  const std::string name = frame_.unit.names.global(concat(symbol_, '_', buffer.name));
  std::string text = concat("\nstatic ", frame_.unit.isCuda() ? "__device__ __align__(16) " : "", "const ",
                            frame_.type(held, allocate.loc), ' ', name, "[] = {");
  size_t lineStart = 0;
  for (const Expr element : allocate.contents) {
    constexpr size_t kLineLength = 100;
    if (lineStart == 0 || text.size() - lineStart > kLineLength) lineStart = (text += "\n ").size();
    const Expr value = frame_.build.convert(element, buffer.dtype);
    const auto* real = value->as<FloatImm>();
    append(
        text, ' ',
        real && isHalf(buffer.dtype) ? concat(formatOf(buffer.dtype).encode(real->value)) : expr_.implicit(value).text,
        ',');
  }
  frame_.defineAtFileScope(buffer.data, name);
  constants_.push_back({buffer.data, std::move(text += "\n};\n")});
}

const Var* StmtPrinter::printLocalArray(const Buffer& buffer) {
  if (frame_.onDevice && buffer.scope().kind != MemoryKind::Local &&
      (kernel_ || buffer.scope().kind != MemoryKind::Global)) {
    fail(buffer.loc, "'", buffer.name, "' is allocated inside a kernel in ", buffer.scope().name,
         " memory, which has no translation; use local or shared memory, or allocate it outside the kernel");
  }
  const int64_t length = fixedLengthOf(buffer);
  if (length * elementBytes(buffer) > kMaxLocalBytes) {
    fail(buffer.loc, "'", buffer.name, "' takes ", length * elementBytes(buffer),
         " bytes of local memory, and a thread has ", kMaxLocalBytes, "; use global memory");
  }
  const int alignment = frame_.alignmentOf(buffer.data);
  const std::string aligned =
      frame_.onDevice && alignment > elementBytes(buffer) ? concat("__align__(", alignment, ") ") : "";
  // Storing a part of a byte reads the rest.
  out().line(aligned, frame_.type(storageOf(buffer.dtype), buffer.loc), ' ', frame_.define(buffer.data, buffer.name),
             '[', length, ']', isPacked(buffer.dtype) ? " = {0};" : ";");
  return buffer.data;
}

const Var* StmtPrinter::printSharedArray(const Buffer& buffer) {
  if (!kernel_) {
    fail(buffer.loc, "a function that a kernel calls cannot allocate shared memory; pass '", buffer.name,
         "' in as a parameter");
  }
  const std::string_view type = frame_.type(storageOf(buffer.dtype), buffer.loc);
  if (!buffer.scope().isDynamicShared()) {
    const int64_t bytes = fixedLengthOf(buffer) * elementBytes(buffer);
    const int alignment = std::max<int>(frame_.alignmentOf(buffer.data), std::gcd(bytes, kSharedAlignment));
    // nvcc may widen the loads at the array's end up to its alignment.
    const int64_t widest = std::min<int64_t>(alignment, kWidestLoad);
    out().line("__shared__ __align__(", alignment, ") ", type, ' ', frame_.define(buffer.data, buffer.name), '[',
               ceilDiv(ceilDiv(bytes, widest) * widest, elementBytes(buffer)), "];");
    return buffer.data;
  }
  if (buffer.dtype != kUInt8) internalError("dynamic shared memory is not a pool of bytes");
  // It has linkage, so a name from the source could clash with anything that a system header declares.
  frame_.defineAtFileScope(buffer.data, kernel_->runsFreely ? "tf_swizzled" : "tf_shared");
  out().line("extern __shared__ __align__(", kernel_->runsFreely ? kSwizzlePeriod : kDynamicSharedAlignment, ") ", type,
             ' ', frame_.nameOf(buffer.data), "[];");
  return nullptr;
}

const Var* StmtPrinter::printFragments(const Buffer& buffer) {
  const MmaShape shape = frame_.fragmentOf(buffer.data).shape;
  if (shape.m == 0) return nullptr;
  const std::string type = fragmentTypeName(frame_, buffer);
  const MemoryKind kind = buffer.scope().kind;
  const int64_t elements = fixedLengthOf(buffer) * (isPacked(buffer.dtype) ? 8 / buffer.dtype.bits : 1);
  out().line(type, ' ', frame_.define(buffer.data, buffer.name), '[',
             ceilDiv(elements, shape.rows(kind) * shape.columns(kind)), "];");
  return buffer.data;
}

const Var* StmtPrinter::printTemporary(const Buffer& buffer) {
  if (buffer.scope().kind != MemoryKind::Global) {
    fail(buffer.loc, "'", buffer.name, "' is in ", buffer.scope().name,
         " memory, which lasts for one kernel, but it is allocated outside; move it under the thread launch");
  }
  const Code length = settled(lengthOf(buffer), "length");
  const std::string memory = frame_.unit.names.local(concat(buffer.name, "_memory"));
  const std::string type = frame_.typeOf(buffer.data);
  out().line("const ", frame_.unit.prelude.helper("temporary"), ' ',
             callTo(memory, length, callTo("sizeof", frame_.type(storageOf(buffer.dtype))), frame_.useStream()), ';');
  failIf(concat(memory, ".status"), concat(memory, ".status"));
  out().line(type, " const ", frame_.define(buffer.data, buffer.name), " = (", type, ')', memory, ".data;");
  return buffer.data;
}

/// Chooses the allocations of `body` that go on the heap, and declares their pointers, so that one exit can free all.
StmtPrinter::HeapRegion StmtPrinter::openRegion(Body body) {
  HeapRegion region;
  const auto plan = [&](const auto& self, Body statements) -> void {
    for (const Stmt s : statements) {
      if (const auto* loop = s->as<For>(); loop && runsInParallel(*loop)) continue;
      forEachBody(s, [&](Body inner) { self(self, inner); });
      const auto* allocate = s->as<Allocate>();
      if (!allocate || !allocate->contents.empty()) continue;
      const Buffer& buffer = *allocate->buffer;
      const int64_t length = std::clamp<int64_t>(literalValue(lengthOf(buffer)).value_or(INT32_MAX), 1, INT32_MAX);
      const int64_t bytes = length * elementBytes(buffer);
      if (bytes <= kLargestStackArray && stackBytes_ + bytes <= kStackBudget) {
        stackBytes_ += bytes;
        continue;
      }
      region.temporaries.push_back(buffer.data);
      out().line(frame_.type(storageOf(buffer.dtype), buffer.loc), "* ", frame_.define(buffer.data, buffer.name),
                 " = NULL;");
    }
  };
  plan(plan, body);
  if (inParallelLoop_) {
    region.exit = concat("next_", ++parallelLoops_);
  } else if (!region.temporaries.empty()) {
    region.exit = "done";
  }
  return region;
}

void StmtPrinter::closeRegion() {
  if (region_.exitUsed) out().directive(concat(region_.exit, region_.temporaries.empty() ? ":;" : ":"));
  for (const Var* temporary : region_.temporaries) out().line("free(", frame_.nameOf(temporary), ");");
}

}  // namespace tirflat::codegen
