#include "tirflat/analysis/dependences.h"

#include <algorithm>
#include <numeric>

namespace tirflat {
namespace {

/// Accesses whose places differ by constants.
struct Series {
  Access access;
  Linear start;
  /// From `start`, the first units of all rows, and what divides them all.
  Interval offsets = Interval::point(0);
  int64_t stride = 0;

  bool absorb(const Access& other, const Linear& place) {
    const auto kindOf = [](const Access& one) {
      return std::tuple(one.root(), one.mode, one.call ? one.call->op : Intrinsic::Opaque);
    };
    if (kindOf(other) != kindOf(access)) return false;
    if (access.address.offset) {
      const std::optional<int64_t> offset = other.address.offset ? (place - start).value() : std::nullopt;
      const int64_t step = other.rows > 1 ? literalValue(other.rowStride).value_or(-1) : 0;
      if (!offset || !Interval::point(*offset).fits(kInt32) || step < 0 || step > INT32_MAX) return false;
      if (other.count != access.count || other.address.unitBits != access.address.unitBits) return false;
      offsets = offsets.unite({*offset, *offset + (other.rows - 1) * step});
      stride = std::gcd(std::gcd(stride, *offset), step);
    }
    access.site = commonSite(access.site, other.site);
    return true;
  }
};

}  // namespace

Dependences::Dependences(Builder& build, Analyzer& analyzer, Aliases& aliases, const Accesses& accesses, Vars threads,
                         const Uniformity* uniformity)
    : build_(build),
      cursor_(analyzer),
      aliases_(aliases),
      accesses_(accesses),
      threads_(threads),
      uniformity_(uniformity),
      unit_(build.var("unit", kInt64)),
      row_(build.var("row", kInt64)) {}

bool Dependences::mayConflict(const Access& earlier, const Access& later, Vars across, Runs runs) {
  if ((!earlier.writes() && !later.writes()) || earlier.mode == ReadWrite::None || later.mode == ReadWrite::None)
    return false;
  Collision collision = collide(earlier, later, runs);
  return !std::all_of(across.begin(), across.end(), [&](const Var* var) { return collision.forces(var); });
}

const std::vector<const Access*>& Dependences::shortListOf(const RootAccesses& root) {
  // Every pair is compared, so a long list is made short first.
  constexpr size_t kFewAccesses = 32, kMostAccesses = 256;
  if (root.accesses.size() <= kFewAccesses) return root.accesses;
  std::vector<const Access*>& list = shortLists_[root.root];
  if (list.empty()) list = summarize(root.accesses, kMostAccesses);
  return list;
}

const Access* Dependences::findConflict(PairTest conflicts) {
  for (const RootAccesses& root : accesses_.roots) {
    if (!root.isWritten || (root.isPrivate && (threads_.empty() || root.root->scope.kind != MemoryKind::Shared)))
      continue;
    const std::vector<const Access*>& list = shortListOf(root);
    for (const Access* write : list) {
      const auto meets = [&](const Access* other) { return conflicts(*write, *other); };
      if (!write->writes()) continue;
      if (accesses_.find(nullptr) || std::any_of(list.begin(), list.end(), meets)) return at(nullptr), write;
    }
  }
  return at(nullptr), nullptr;
}

void Dependences::assumeArgumentsApart(PairTest conflicts) {
  for (const RootAccesses& written : accesses_.roots) {
    if (!written.isWritten || !aliases_.argumentsMayOverlap() || !aliases_.isParameter(written.root)) continue;
    for (const RootAccesses& root : accesses_.roots) {
      if (!aliases_.mayOverlap(written.root, root.root)) continue;
      for (const Access* write : shortListOf(written)) {
        for (const Access* other : shortListOf(root)) write->writes() ? assumeApart(*write, *other, conflicts) : void();
      }
    }
  }
  at(nullptr);
}

void Dependences::assumeApart(const Access& a, const Access& b, PairTest conflicts) {
  if (aliases_.isAssumedApart(a.root(), b.root()) || a.mode == ReadWrite::None || b.mode == ReadWrite::None) return;
  const auto within = [&](const Var* root, const Access& access) -> const Access& {
    Access alias = access;
    alias.address = aliases_.asPlaceIn(root, access.address);
    return alias.address.offset == access.address.offset ? access : *build_.arena().make(alias);
  };
  // Where only one has symbolic strides, it takes the other's.
  const Buffer *first = aliases_.bufferOf(a.root()), *second = aliases_.bufferOf(b.root());
  const bool movesFirst = first && second && !first->strides.empty() && second->strides.empty();
  aliases_.assumeApart(a.root(), b.root(),
                       movesFirst ? !conflicts(within(b.root(), a), b) : !conflicts(a, within(a.root(), b)));
}

std::vector<const Access*> Dependences::summarize(std::span<const Access* const> accesses, size_t most) {
  std::vector<Series> all;
  for (const bool keepsPlaces : {true, false}) {
    all.clear();
    for (size_t i = 0; i < accesses.size() && (all.size() <= most || !keepsPlaces); ++i) {
      Access access = *accesses[i];
      if (!keepsPlaces) access.address.offset = nullptr;
      const Linear place = access.address.offset ? at(nullptr).linear(access.address.offset) : Linear();
      if (std::any_of(all.begin(), all.end(), [&](Series& series) { return series.absorb(access, place); })) continue;
      all.push_back({access, place});
      // Rows that lie no constant apart stay as they are, and are joined by no other access.
      if (!all.back().absorb(access, place)) all.back().start.overflowed = true;
    }
    if (all.size() <= most) break;
  }
  std::vector<const Access*> merged;
  for (auto& [access, start, offsets, stride] : all) {
    if (access.address.offset && stride != 0) {
      if (offsets.lo != 0) access.address.offset = at(nullptr).expr(start + offsets.lo, kInt64);
      access.rows = (offsets.hi - offsets.lo) / stride + 1;
      access.rowStride = build_.index(stride);
    }
    merged.push_back(build_.arena().make(access));
  }
  return merged;
}

}  // namespace tirflat
