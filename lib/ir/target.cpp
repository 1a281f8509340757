#include "tirflat/ir/target.h"

#include <algorithm>

namespace tirflat {
namespace {

constexpr DType kInt4 = DType::Int(4), kUInt4 = DType::UInt(4), kInt1 = DType::Int(1);

constexpr MmaShape kWmma[] = {{16, 16, 16}, {32, 8, 16}, {8, 32, 16}}, kWmma4[] = {{8, 8, 32}},
                   kWmma1[] = {{8, 8, 128}};
constexpr MmaShape kAmpere16[] = {{16, 8, 16}, {16, 8, 8}}, kTuring16[] = {{16, 8, 8}};
constexpr MmaShape kAmpere8[] = {{16, 8, 32}, {16, 8, 16}}, kTuring8[] = {{8, 8, 16}};
constexpr MmaShape kAmpere4[] = {{16, 8, 64}, {16, 8, 32}}, kTuring4[] = {{8, 8, 32}};
/// With any multiple of this n, up to 256.
constexpr MmaShape kHopper16[] = {{64, 8, 16}}, kHopper8[] = {{64, 8, 32}};
constexpr DType kE4M3 = {TypeCode::Float8E4M3FN, 8}, kE5M2 = {TypeCode::Float8E5M2, 8};

// clang-format off
constexpr MmaInstruction kInstructions[] = {
    {Intrinsic::MmaSync, kFloat16, kFloat32, kWmma, 70},     {Intrinsic::MmaSync, kFloat16, kFloat16, kWmma, 70},
    {Intrinsic::MmaSync, kBFloat16, kFloat32, kWmma, 80},
    {Intrinsic::MmaSync, kInt8, kInt32, kWmma, 72},          {Intrinsic::MmaSync, kUInt8, kInt32, kWmma, 72},
    {Intrinsic::MmaSync, kInt4, kInt32, kWmma4, 75},         {Intrinsic::MmaSync, kUInt4, kInt32, kWmma4, 75},
    {Intrinsic::AndBmmaSync, kInt1, kInt32, kWmma1, 80},     {Intrinsic::BmmaSync, kInt1, kInt32, kWmma1, 75},

    {Intrinsic::PtxMma, kFloat16, kFloat32, kAmpere16, 80},  {Intrinsic::PtxMma, kFloat16, kFloat32, kTuring16, 75},
    {Intrinsic::PtxMma, kFloat16, kFloat16, kAmpere16, 80},  {Intrinsic::PtxMma, kFloat16, kFloat16, kTuring16, 75},
    {Intrinsic::PtxMma, kBFloat16, kFloat32, kAmpere16, 80},
    {Intrinsic::PtxMma, kInt8, kInt32, kAmpere8, 80},        {Intrinsic::PtxMma, kInt8, kInt32, kTuring8, 75},
    {Intrinsic::PtxMma, kUInt8, kInt32, kAmpere8, 80},       {Intrinsic::PtxMma, kUInt8, kInt32, kTuring8, 75},
    {Intrinsic::PtxMma, kInt4, kInt32, kAmpere4, 80},        {Intrinsic::PtxMma, kInt4, kInt32, kTuring4, 75},
    {Intrinsic::PtxMma, kUInt4, kInt32, kAmpere4, 80},       {Intrinsic::PtxMma, kUInt4, kInt32, kTuring4, 75},

    {Intrinsic::Wgmma, kFloat16, kFloat32, kHopper16, 90},   {Intrinsic::Wgmma, kBFloat16, kFloat32, kHopper16, 90},
    {Intrinsic::Wgmma, kE4M3, kFloat32, kHopper8, 90},       {Intrinsic::Wgmma, kE5M2, kFloat32, kHopper8, 90},
    {Intrinsic::Wgmma, kInt8, kInt32, kHopper8, 90},         {Intrinsic::Wgmma, kUInt8, kInt32, kHopper8, 90},
};
// clang-format on

}  // namespace

std::span<const MmaInstruction> mmaInstructions() { return kInstructions; }

std::span<const MmaInstruction> wmmaMatmuls() {
  return {kInstructions, std::ranges::find(kInstructions, Intrinsic::BmmaSync, &MmaInstruction::op)};
}

const MmaInstruction* findMma(Family family, DType operand, DType accumulator) {
  for (const MmaInstruction& row : kInstructions) {
    if (infoOf(row.op).family == family && row.operand == operand && row.accumulator == accumulator) return &row;
  }
  return nullptr;
}

int Target::maxSharedBytes() const {
  constexpr int kKiB = 1024;
  if (arch < 70) return kMaxStaticSharedBytes;
  if (arch < 75) return 96 * kKiB;
  if (arch < 80) return 64 * kKiB;
  if (arch == 80 || arch == 87) return 163 * kKiB;
  if (arch >= 90 && arch < 120) return 227 * kKiB;
  return 99 * kKiB;
}

int Target::leastArch(Feature feature) {
  switch (feature) {
    case Feature::None:
    case Feature::Gpu: break;
    case Feature::Wmma: return 70;
    case Feature::MmaSync: return 75;
    case Feature::AsyncCopy: return 80;
    case Feature::Hopper:
    case Feature::Wgmma: return 90;
  }
  return 0;
}

std::optional<Target> Target::named(std::string_view name) {
  if (!name.starts_with("sm_")) return std::nullopt;
  const std::string_view suffix = name.ends_with('a') ? "a" : name.ends_with('f') ? "f" : "";
  const int arch = parseNumber<int>(name.substr(3, name.size() - 3 - suffix.size())).value_or(0);
  return arch >= 30 && arch < 1000 ? std::optional(Target{arch, suffix}) : std::nullopt;
}

void appendTo(std::string& out, const Target& target) { append(out, "sm_", target.arch, target.suffix); }

}  // namespace tirflat
