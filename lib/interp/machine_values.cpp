// Operations on words that are not numbers. An unset value spreads to whatever is computed from it, and traps only when
// it steers the program or leaves its thread. An abstract value goes to the run's domain.

#include <algorithm>

#include "interp/machine.h"

namespace tirflat::interp {
namespace {

[[noreturn]] void refuse(SourceLoc loc, std::string message) {
  throw Trap(Trap::Cause::Unsupported, {Severity::Error, loc, std::move(message), {}});
}

constexpr std::string_view kSteers = "data steers an index, a bound or a branch here";

}  // namespace

Word Machine::noteUnsetRead(const Memory& memory, Word pointer, const AccessSite& access, Lane lane) {
  // Beyond this many, a read is described by the latest at the same place in the text.
  constexpr size_t kMostDescribed = 4096;
  const auto sameSite = [&](const Trap& read) { return read.diagnostic.loc == access.where.loc; };
  if (unsetReads_.size() >= kMostDescribed) {
    const auto latest = std::find_if(unsetReads_.rbegin(), unsetReads_.rend(), sameSite);
    if (latest != unsetReads_.rend() && latest - unsetReads_.rbegin() < 64)
      return kNeverSet + (unsetReads_.rend() - latest);
  }
  const bool named = access.indices && access.name == memory.name;
  const Trap unset = trap(memory.isParameter ? Trap::Cause::UnsetParameter : Trap::Cause::Fault, access.where, lane,
                          concat(describe(access, lane), named ? " is read" : " reads ",
                                 named ? "" : placeText(memory, Pointer::offsetOf(pointer)), " before it is set"));
  budget.charge(static_cast<int64_t>(sizeof(Diagnostic) + unset.diagnostic.message.size()), access.where.loc);
  unsetReads_.push_back(unset);
  if (kNeverSet + std::ssize(unsetReads_) == kSkipped) throw unset;
  return kNeverSet + std::ssize(unsetReads_);
}

void Machine::faultUnset(Word word, SourceLoc use) {
  const auto read = static_cast<size_t>(word - kNeverSet - 1);
  if (read >= unsetReads_.size()) {
    throw Trap(word == kSkipped ? Trap::Cause::Skipped : Trap::Cause::Fault,
               {Severity::Error, use, "an unset value is used here"});
  }
  Trap unset = unsetReads_[read];
  unset.diagnostic.note(use, "the value is used here");
  unset.diagnostic.note({}, "if the value is only padding, --allow-unset reads it as zero");
  throw unset;
}

void Machine::requireNumber(Word word, SourceLoc loc) {
  if (isUnset(word)) faultUnset(word, loc);
  if (!isNumber(word)) refuse(loc, std::string(kSteers));
}

/// The result of an operation, unless it is to be computed from numbers as usual.
std::optional<Word> Machine::interpose(const Meaning& meaning, std::span<const Word> operands, SourceLoc loc) {
  if (meaning.kind == Meaning::Kind::Select && isNumber(operands[0])) return operands[operands[0] != 0 ? 1 : 2];
  if (const auto unset = std::ranges::find_if(operands, isUnset); unset != operands.end()) return *unset;
  if (!mode.domain) return std::nullopt;
  if (meaning.kind != Meaning::Kind::None) return mode.domain->apply(meaning, operands);
  if (std::ranges::any_of(operands, isAbstract)) refuse(loc, std::string(kSteers));
  return std::nullopt;
}

void Machine::runInspecting(const Op& op) {
  const Signature& signature = *op.signature;
  const Column result = column(signature.result);
  std::array<Column, 5> columns{};
  std::array<Word, 5> operands{};
  const size_t count = signature.operands.size();
  for (size_t i = 0; i < count; ++i) columns[i] = column(signature.operands[i]);
  Mask numbers(*this);
  if (signature.result.axes == 0) active().resize(1);
  const bool anyIsLeft = numbers.keep([&](Lane lane) {
    for (size_t i = 0; i < count; ++i) operands[i] = columns[i][lane];
    const std::optional<Word> word = interpose(signature.meaning, std::span(operands).first(count), signature.loc);
    if (word) result[lane] = *word;
    return !word;
  });
  if (!anyIsLeft) return;
  op.run(op.closure, *this);
  if (mode.domain && std::ranges::any_of(active(), [&](Lane lane) { return isAbstract(result[lane]); })) {
    refuse(signature.loc, "a 64-bit number here cannot be told from data");
  }
}

Word Machine::compute(const Meaning& meaning, std::initializer_list<Word> operands) {
  if (const std::optional<Word> word = interpose(meaning, operands, {})) return *word;
  const Word a = *operands.begin();
  const Word b = *(operands.end() - 1);
  const DType type = meaning.from;
  if (meaning.kind == Meaning::Kind::Cast) {
    return type.isFloat() && meaning.to.isFloat() ? rounded(toReal(a, type), meaning.to) : convert(a, type, meaning.to);
  }
  return type.isFloat() ? rounded(applyReal(meaning.op, toReal(a, type), toReal(b, type)), type)
                        : applyInteger(meaning.op, a, b, type).value;
}

}  // namespace tirflat::interp
