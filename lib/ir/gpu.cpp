#include "tirflat/ir/gpu.h"

namespace tirflat {
namespace {

struct NamedMemory {
  std::string_view name;
  MemoryKind kind;
};
constexpr NamedMemory kMemories[] = {
    {"global", MemoryKind::Global},
    {"shared", MemoryKind::Shared},
    {"local", MemoryKind::Local},
    {"warp", MemoryKind::Warp},
    {"wmma.matrix_a", MemoryKind::MatrixA},
    {"wmma.matrix_b", MemoryKind::MatrixB},
    {"wmma.accumulator", MemoryKind::Accumulator},
};

constexpr std::string_view kBlockTags[] = {"blockIdx.x", "blockIdx.y", "blockIdx.z"};
constexpr std::string_view kThreadTags[] = {"threadIdx.x", "threadIdx.y", "threadIdx.z"};
constexpr std::string_view kVirtualTags[] = {"vthread.x", "vthread.y", "vthread.z"};

}  // namespace

Scope Scope::named(std::string_view name) {
  if (name.empty()) return {};
  for (const auto& [base, kind] : kMemories) {
    if (name.starts_with(base) && (name.size() == base.size() || name[base.size()] == '.')) return {kind, name};
  }
  return {MemoryKind::Other, name};
}

bool Scope::isTagged() const {
  return kind <= MemoryKind::Local && name.find('.') != std::string_view::npos && !name.ends_with(".dyn");
}

ThreadAxis ThreadAxis::tagged(std::string_view tag) {
  for (uint8_t dimension = 0; dimension < 3; ++dimension) {
    if (tag == kBlockTags[dimension]) return {ThreadKind::Block, dimension, tag};
    if (tag == kThreadTags[dimension]) return {ThreadKind::Thread, dimension, tag};
    if (tag == kVirtualTags[dimension]) return {ThreadKind::Virtual, dimension, tag};
  }
  return {tag == "vthread" || tag == "cthread" ? ThreadKind::Virtual : ThreadKind::Other, 0, tag};
}

ThreadAxis ThreadAxis::block(int dimension) { return tagged(kBlockTags[dimension]); }
ThreadAxis ThreadAxis::thread(int dimension) { return tagged(kThreadTags[dimension]); }

}  // namespace tirflat
