// `tirflat profile`

#include <algorithm>
#include <cmath>

#include "driver/json.h"
#include "driver/profile.h"

namespace tirflat {
namespace {

std::string fixed(double value, int decimals) {
  char digits[320];
  return {digits, std::to_chars(digits, std::end(digits), value, std::chars_format::fixed, decimals).ptr};
}

/// "1,048,576"
std::string grouped(double count) {
  std::string digits = fixed(count, 0);
  for (size_t end = digits.size(); end > 3;) digits.insert(end -= 3, ",");
  return digits;
}

std::string counted(int64_t count, std::string_view noun) {
  return concat(grouped(static_cast<double>(count)), ' ', noun, count == 1 ? "" : noun.ends_with('h') ? "es" : "s");
}

std::string againstLeast(const KernelProfile& kernel, bool isShared) {
  const double cost = kernel.total(isShared, &AccessProfile::cost);
  const double least = kernel.total(isShared, &AccessProfile::least);
  return concat(grouped(cost), isShared ? " wavefronts" : " sectors",
                least == 0 ? "" : concat(", ", fixed(cost / least, 2), " times the least"));
}

using Row = std::array<std::string, 9>;

/// The first three columns are words, and the others are numbers.
void appendTable(std::string& out, std::span<const Row> rows) {
  std::array<size_t, std::tuple_size_v<Row>> widths{};
  for (const Row& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  for (const Row& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string padding(widths[i] - row[i].size(), ' ');
      append(out, "  ", i < 3 ? row[i] + padding : padding + row[i]);
    }
    out += '\n';
  }
}

void appendKernel(std::string& out, const KernelProfile& kernel, const Source& source, LineFinder& lines) {
  append(out, nameOf(kernel), ": ", counted(kernel.blocks, "block"), " of ", counted(kernel.threads, "thread"),
         kernel.launches == 1 ? "" : " in " + counted(kernel.launches, "launch"),
         kernel.sampledBlocks == kernel.blocks ? "" : concat(", from a sample of ", kernel.sampledBlocks), '\n');
  append(out, "  global memory  ", againstLeast(kernel, false), '\n');
  if (kernel.sharedBytes != 0)
    append(out, "  shared memory  ", againstLeast(kernel, true), "; ", counted(kernel.sharedBytes, "byte"),
           " a block\n");
  append(out, "  arithmetic     ", grouped(kernel.flops), " flops",
         kernel.tensorOps == 0 ? "" : concat(", and ", grouped(kernel.tensorOps), " operations on tensor cores"), '\n');
  append(out, "  occupancy      at most ", fixed(100 * kernel.occupancy, 0), '%',
         kernel.occupancy == 1 ? "" : concat(", limited by ", kernel.occupancyLimit), "\n\n");

  std::vector<Row> rows{{"line", "access", "memory", "bytes", "lanes", "requests", "cost", "least", "ratio"}};
  std::string advice;
  for (const AccessProfile& access : kernel.accesses) {
    const Position position = lines.find(access.loc);
    const std::string place = concat(position.line, ':', position.column);
    const std::string ratio = fixed(access.cost / access.least, 2);
    rows.push_back({place, concat(nameOf(access.kind), ' ', access.buffer), access.isShared ? "shared" : "global",
                    concat(access.bytesPerLane), fixed(access.lanes / access.requests, 1), grouped(access.requests),
                    grouped(access.cost), grouped(access.least), ratio});
    if (access.cause.empty()) continue;
    append(advice, source.name, ':', place, ": the ", nameOf(access.kind), " of ", access.buffer,
           access.isShared ? " has bank conflicts" : " is not coalesced", ", since ", access.cause, ": ", access.fix,
           '\n');
  }
  appendTable(out, rows);
  append(out, advice.empty() ? "" : "\n", advice);
}

}  // namespace

ExitStatus execute(const ProfileCommand& command, Session& session) {
  const Plan plan(command.compile, session);
  const Source source = session.readSource(command.compile.input);
  const ModuleProfile profile = profileModule(source, plan, command.execution);
  session.reporter.report(source, profile.outcome.messages);
  const bool failed = session.reporter.errorCount() != 0;
  if (!failed && profile.kernels.empty())
    session.reporter.report({Severity::Warning, {}, concat(source.name, " launches no kernel")});

  std::string text;
  LineFinder lines(source);
  for (const KernelProfile& kernel : command.json ? std::span<const KernelProfile>() : profile.kernels)
    appendKernel(text += text.empty() ? "" : "\n", kernel, source, lines);
  session.console.write(command.json && !(failed && profile.kernels.empty()) ? printProfile(source, profile.kernels)
                                                                             : text);
  return profile.outcome.faulted ? kExitFault : session.reporter.errorCount() != 0 ? kExitFailed : kExitDone;
}

}  // namespace tirflat
