#include "interp/profiler.h"

#include <algorithm>
#include <numbers>
#include <numeric>
#include <utility>

#include "interp/run.h"
#include "interp/seeding.h"
#include "tirflat/ir/keys.h"
#include "tirflat/ir/walk.h"
#include "tirflat/support/integer_math.h"

namespace tirflat {
namespace interp {
namespace {

/// The statements, counted for each lane, that the sample of a kernel may take.
constexpr int64_t kSampleWork = 10'000'000;
/// However long they take, since blocks at an edge or under a mask do less than others.
constexpr int64_t kLeastBlocks = 16;
/// An access that costs more than this many times the least gets advice.
constexpr double kWasteful = 1.3;

/// Steps of this size visit every block once, and any first few of them lie evenly over the grid and each of its axes.
int64_t goldenStep(int64_t count) {
  auto step = static_cast<int64_t>(static_cast<double>(count) * (std::numbers::phi - 1));
  while (std::gcd(step, count) != 1) ++step;
  return step;
}

/// From the table of compute capabilities in the CUDA Programming Guide.
void findOccupancy(KernelProfile& kernel, Target target) {
  const int arch = target.arch;
  const bool isLarge = arch < 75 || arch == 80 || (arch >= 90 && arch < 110);
  const int64_t mostWarps = isLarge ? 64 : arch == 75 ? 32 : 48;
  const int64_t mostBlocks = isLarge ? 32 : arch >= 89 ? 24 : 16;
  const int64_t reserved = arch >= 80 ? 1024 : 0;
  const int64_t warps = ceilDiv(kernel.threads, kWarpSize);
  const std::pair<int64_t, std::string_view> limits[] = {
      {mostWarps / warps, "threads"},
      {mostBlocks, "blocks"},
      {(target.maxSharedBytes() + reserved) / std::max<int64_t>(kernel.sharedBytes + reserved, 1), "shared memory"}};
  const auto [blocks, limit] = std::ranges::min(limits, {}, &std::pair<int64_t, std::string_view>::first);
  kernel.occupancy = static_cast<double>(blocks * warps) / static_cast<double>(mostWarps);
  kernel.occupancyLimit = limit;
}

int64_t firstActive(std::span<const int64_t> offsets) {
  return *std::ranges::find_if(offsets, [](int64_t offset) { return offset != Request::kIdle; });
}

/// The sites that come from one place in the source.
struct Group {
  AccessProfile access;
  const Profiler::Site* worst;
  /// The least distance from the worst request to another copy's, or to its own next.
  int64_t step = 0;
};

std::vector<Group> groupBySource(const std::deque<Profiler::Site>& sites) {
  std::map<std::tuple<uint32_t, AccessProfile::Kind, std::string_view, bool, int>, Group> groups;
  for (const Profiler::Site& site : sites) {
    if (site.total.requests == 0) continue;
    const AccessProfile blank{site.loc, std::string(site.buffer), site.kind, site.isShared, site.bytes};
    Group& group =
        groups.try_emplace({site.loc.offset, site.kind, site.buffer, site.isShared, site.bytes}, Group{blank, &site})
            .first->second;
    group.access.requests += site.total.requests;
    group.access.cost += site.total.cost;
    group.access.least += site.total.least;
    group.access.lanes += site.total.lanes;
    const int64_t toCopy =
        site.warp == group.worst->warp ? firstActive(site.worst) - firstActive(group.worst->worst) : 0;
    for (const int64_t step : {site.step, toCopy}) {
      if (step > 0 && (group.step == 0 || step < group.step)) group.step = step;
    }
    if (site.mostWaste > group.worst->mostWaste) group.worst = &site;
  }
  std::vector<Group> ordered;
  for (auto& [key, group] : groups) ordered.push_back(std::move(group));
  return ordered;
}

std::vector<AccessProfile> describe(const std::deque<Profiler::Site>& sites) {
  std::vector<Group> groups = groupBySource(sites);
  const auto isWasteful = [](const AccessProfile& access) { return access.cost > kWasteful * access.least; };
  const bool someCoalesce = std::ranges::any_of(groups, [&](const Group& group) {
    const AccessProfile& access = group.access;
    return !access.isShared && !isWasteful(access) && access.least > access.requests;
  });
  std::vector<AccessProfile> accesses;
  for (auto& [access, worst, step] : groups) {
    for (const int64_t offset : std::span(worst->worst).first(std::min<size_t>(worst->worst.size(), kWarpSize)))
      access.worst.push_back(offset == Request::kIdle ? std::nullopt : std::optional(offset));
    if (isWasteful(access)) {
      const Request request{worst->worst, worst->bytes};
      Advice advice = access.isShared ? adviseOnBanks(request) : adviseOnSectors(request, step, someCoalesce);
      access.cause = std::move(advice.cause);
      access.fix = std::move(advice.fix);
    }
    accesses.push_back(std::move(access));
  }
  return accesses;
}

Profiler* profilerOf(const Compiler& c) { return c.inKernel() ? c.mode().profiler : nullptr; }

}  // namespace

Profiler::Kernel& Profiler::enter(const Function& function, const For& launch) {
  Kernel*& kernel = byLaunch_[&launch];
  if (!kernel) {
    const auto isSibling = [&](const Kernel& other) { return other.profile.function == function.name; };
    const auto number = static_cast<int>(std::ranges::count_if(kernels_, isSibling));
    kernel = &kernels_.emplace_back(
        Kernel{{std::string(function.name), number, launch.loc.known() ? launch.loc : function.loc}});
  }
  return *(kernel_ = kernel);
}

Profiler::Site& Profiler::site(SourceLoc loc, std::string_view buffer, Kind kind, int bytes) {
  return kernel_->sites.emplace_back(Site{loc.known() ? loc : kernel_->profile.loc, buffer, kind, bytes});
}

void Profiler::launch(Machine& m, Kernel& kernel, int64_t count, int clusterSize, std::pair<uint32_t, uint32_t> own,
                      Machine::Iteration runCluster) {
  if (count <= 0) return;
  flops = tensorOps = 0;
  versions_.clear();
  kernel_ = &kernel;
  // A loop on the host may launch it again and again, and each launch then goes on where the last one stopped.
  const int64_t earlier = kernel.profile.sampledBlocks / clusterSize;
  const int64_t step = goldenStep(count);
  int64_t sampled = 0;
  while (sampled < count && (sampled == 0 || earlier + sampled < kLeastBlocks || kernel.work < kSampleWork)) {
    const int64_t before = m.findings.work;
    runCluster(m, static_cast<int64_t>(__int128{earlier + sampled++} * step % count));
    kernel.work += m.findings.work - before;
    firstWarp_ += m.paddedThreads() / kWarpSize;
    passBackEdge();
  }

  const double scale = static_cast<double>(count) / static_cast<double>(sampled);
  for (Site& site : kernel.sites) {
    for (const auto field : {&Site::Counts::requests, &Site::Counts::cost, &Site::Counts::least, &Site::Counts::lanes})
      site.total.*field += scale * std::exchange(site.sample.*field, 0);
  }
  KernelProfile& profile = kernel.profile;
  ++profile.launches;
  profile.blocks += count * clusterSize;
  profile.sampledBlocks += sampled * clusterSize;
  profile.flops += scale * flops;
  profile.tensorOps += scale * tensorOps;
  profile.threads = std::max<int64_t>(profile.threads, m.threads());
  int64_t sharedBits = 0;
  for (uint32_t id = own.first + 1; id <= own.second; ++id) {
    if (m.memory(id).kind == MemoryKind::Shared) sharedBits += m.memory(id).storage.bits;
  }
  profile.sharedBytes = std::max(profile.sharedBytes, ceilDiv(sharedBits, 8));
}

void Profiler::noteLanes(Machine& m, Site& site, FunctionRef<Word(Lane)> pointerOf) {
  std::array<Word, kWarpSize> pointers{};
  const Lanes& active = m.active();
  for (size_t i = 0; i < active.size(); ++i) {
    pointers[active[i] % kWarpSize] = pointerOf(active[i]);
    if (i + 1 < active.size() && active[i + 1] / kWarpSize == active[i] / kWarpSize) continue;
    notePieces(m, site, pointers, active[i]);
    pointers.fill(0);
  }
}

void Profiler::notePieces(Machine& m, Site& site, std::span<const Word> pointers, Lane lane) {
  const auto first = std::ranges::find_if(pointers, [](Word pointer) { return pointer != 0; });
  if (first == pointers.end()) return;
  const Memory& memory = m.memoryAt(*first, {{site.loc}, site.buffer}, lane);
  if (memory.isPrivate()) return;
  // Counting from the start of one memory keeps the lanes that point into another far away.
  SmallVector<int64_t, kWarpSize> offsets;
  for (const Word pointer : pointers)
    offsets.push_back(pointer == 0 ? Request::kIdle : (pointer - Pointer::to(memory.id)) >> 3);
  site.isShared = memory.kind == MemoryKind::Shared;
  if (memory.isParameter) site.buffer = memory.name;
  const int64_t warp = firstWarp_ + lane / kWarpSize;
  if (site.kind != Kind::Load) ++versions_[memory.id];
  if (site.isPlain && site.kind == Kind::Load && isInRegisters(site, memory.id, pointers, warp)) return;
  if (!site.isPlain || !site.isShared || !awaitsMerging(site, memory.id, offsets, warp)) count(site, offsets, warp);
}

/// The compiler loads a value once in straight code, and moves a load that does not change out of its loop.
bool Profiler::isInRegisters(const Site& site, uint32_t memory, std::span<const Word> pointers, int64_t warp) {
  const auto version = versions_.find(memory);
  uint64_t key = scramble(warp * kWarpSize + site.bytes) + (version == versions_.end() ? 0 : version->second);
  for (const Word pointer : pointers) key = scramble(key) + pointer;
  const auto before = loadedBefore_.find(key);
  return !loaded_.try_emplace(key, &site).second || (before != loadedBefore_.end() && before->second == &site);
}

/// The compiler knows how shared memory is aligned, and so makes one vector of a thread's adjacent accesses.
bool Profiler::awaitsMerging(Site& site, uint32_t memory, std::span<const int64_t> offsets, int64_t warp) {
  const int64_t first = firstActive(offsets);
  int64_t width = 16;
  for (const int64_t offset : offsets) {
    while (offset != Request::kIdle && (offset - first) % width != 0) width /= 2;
  }
  if (width <= site.bytes) return false;
  Pieces blank{.warp = warp};
  uint64_t key = scramble(warp * kWarpSize + width) + memory;
  key = scramble(key) + (site.kind == Kind::Load ? versions_[memory] : -1);
  for (size_t lane = 0; lane < offsets.size(); ++lane)
    key = scramble(key) + (blank.starts[lane] = offsets[lane] & -width);
  const auto [entry, isNew] = piecesByHash_.try_emplace(key, pieces_.size());
  if (isNew) pieces_.push_back(blank);
  Site*& slot = pieces_[entry->second].sites[first & (width - 1)];
  return !slot && (slot = &site);
}

void Profiler::mergePieces() {
  piecesByHash_.clear();
  for (auto& [starts, warp, sites] : std::exchange(pieces_, {})) {
    for (size_t bytes = 1; bytes < sites.size(); bytes *= 2) {
      for (size_t at = 0; at < sites.size(); at += 2 * bytes) {
        Site *&low = sites[at], *&high = sites[at + bytes];
        if (!low || !high || low->bytes != high->bytes || std::cmp_not_equal(low->bytes, bytes)) continue;
        if (!low->doubled) low->doubled = &site(low->loc, low->buffer, low->kind, 2 * low->bytes);
        low = low->doubled;
        low->isShared = true;
        high = nullptr;
      }
    }
    for (int64_t at = 0; at < std::ssize(sites); ++at) {
      if (!sites[at]) continue;
      std::array offsets = starts;
      for (int64_t& offset : offsets) offset += offset == Request::kIdle ? 0 : at;
      count(*sites[at], offsets, warp);
    }
  }
}

void Profiler::passBackEdge() {
  mergePieces();
  loadedBefore_ = std::exchange(loaded_, {});
}

void Profiler::passBarrier() {
  mergePieces();
  for (auto& [memory, version] : versions_) ++version;
}

void Profiler::count(Site& site, std::span<const int64_t> offsets, int64_t warp) {
  const Request request{offsets, site.bytes};
  const Cost cost = site.isShared ? countWavefronts(request) : countSectors(request);
  const auto lanes = std::ssize(offsets) - std::ranges::count(offsets, Request::kIdle);
  site.sample.requests += 1;
  site.sample.cost += static_cast<double>(cost.actual);
  site.sample.least += static_cast<double>(cost.least);
  site.sample.lanes += static_cast<double>(offsets.size() == kWarpSize ? lanes : kWarpSize);
  if (cost.actual - cost.least > site.mostWaste) {
    site.mostWaste = cost.actual - cost.least;
    site.worst.assign(offsets.begin(), offsets.end());
    site.warp = warp;
    site.step = 0;
  } else if (const int64_t step = firstActive(offsets) - firstActive(site.worst); step > 0 && warp == site.warp) {
    site.step = site.step == 0 ? step : std::min(site.step, step);
  }
}

std::vector<KernelProfile> Profiler::finish() {
  std::vector<KernelProfile> profiles;
  for (Kernel& kernel : kernels_) {
    if (kernel.profile.launches == 0) continue;
    kernel.profile.accesses = describe(kernel.sites);
    findOccupancy(kernel.profile, target_);
    profiles.push_back(std::move(kernel.profile));
  }
  return profiles;
}

Profiler::Site* siteOf(Compiler& c, const Call& call, Expr place, Profiler::Kind kind, int bytes) {
  Profiler* profiler = profilerOf(c);
  if (!profiler) return nullptr;
  const auto* element = findExpr(place, [](Expr e) { return e->as<Load>(); });
  const Var* base = baseOf(place);
  const std::string_view name = asCall(place, Intrinsic::AddressOf) && element ? element->cast<Load>().buffer->name
                                : base                                         ? base->name
                                                                               : call.name;
  return &profiler->site(call.loc, name, kind, bytes);
}

void observe(Compiler& c, const Call& call, Expr place, Profiler::Kind kind, Reg pointer, int bytes, Reg enabled) {
  Profiler::Site* site = siteOf(c, call, place, kind, bytes);
  if (!site) return;
  c.emit([=](Machine& m) {
    m.mode.profiler->noteLanes(m, *site,
                               [&](Lane lane) { return m.column(enabled)[lane] ? m.column(pointer)[lane] : 0; });
  });
}

void observe(Compiler& c, const Buffer& buffer, Exprs indices, const Element& element, Profiler::Kind kind) {
  Profiler* profiler = profilerOf(c);
  if (!profiler || buffer.scope().kind == MemoryKind::Local) return;
  const int bits = buffer.dtype.totalBits();
  const auto bytes = static_cast<int>(ceilDiv(bits * (indices.empty() ? 1 : indices.back()->type.lanes), 8));
  profiler->sawGather |= element.offset.isData;
  Profiler::Site* site = &profiler->site(element.access->where.loc, buffer.name, kind, bytes);
  site->isPlain = !element.offset.isData;
  c.emit([=](Machine& m) {
    const Column data = m.column(element.data), offset = m.column(element.offset);
    m.mode.profiler->noteLanes(m, *site, [&](Lane lane) { return data[lane] + offset[lane] * bits; });
  });
}

void observeIteration(Compiler& c, const For* loop) {
  constexpr int64_t kAlwaysUnrolled = 4;
  if (!profilerOf(c)) return;
  const int64_t end = loop && loop->begin->as<IntImm>() ? literalValue(loop->end).value_or(INT64_MAX) : INT64_MAX;
  const bool isAsked = loop && (loop->loopKind == LoopKind::Unrolled || hasFlag(loop->annotations, keys::kUnroll));
  if (end > (isAsked ? INT32_MAX : kAlwaysUnrolled)) c.emit([](Machine& m) { m.mode.profiler->passBackEdge(); });
}

void countFlops(Compiler& c, int flops) {
  if (!profilerOf(c)) return;
  c.emit([flops](Machine& m) { m.mode.profiler->flops += static_cast<double>(flops * std::ssize(m.active())); });
}

bool countsMma(Compiler& c, MmaShape shape) {
  if (!profilerOf(c)) return false;
  c.emit([each = 2.0 * shape.m * shape.n * shape.k / kWarpSize](Machine& m) {
    m.mode.profiler->tensorOps += each * static_cast<double>(m.active().size());
  });
  return true;
}

}  // namespace interp

double KernelProfile::total(bool isShared, double AccessProfile::*count) const {
  double sum = 0;
  for (const AccessProfile& access : accesses) sum += access.isShared == isShared ? access.*count : 0;
  return sum;
}

std::vector<KernelProfile> profile(const Program& program, std::span<const Argument> arguments, RunOptions options,
                                   Target target, Diagnostics& diagnostics) {
  // The blocks that a sample leaves out write nothing, and no array of a real size is made.
  options.allowUnset = true;
  options.cores = 1;
  interp::Bindings bindings = interp::bindArguments(program.function, arguments);
  interp::completeGeometry(program.function, bindings, 0);
  interp::Profiler profiler(target);
  interp::Run(program, bindings, options, {.profiler = &profiler}).execute();
  for (size_t i = 0; profiler.sawGather && i < bindings.arrays.size(); ++i) {
    const Buffer* buffer = program.function.params[i].buffer;
    if (!buffer || bindings.arrays[i] || !buffer->dtype.isInteger() || buffer->dtype.bits < 32) continue;
    diagnostics.warning(buffer->loc, "data chooses addresses here, and '", buffer->name, "' is taken to hold zeros")
        .note({}, "if it holds indices, give real ones with --arg ", buffer->name, "=FILE.npy");
  }
  return profiler.finish();
}

}  // namespace tirflat
