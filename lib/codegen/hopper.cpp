// Hopper's instructions, each as a small function around its PTX, and the tensor maps that a launcher makes for them.

#include "tirflat/ir/hopper.h"

#include "codegen/stmt_printer.h"

namespace tirflat::codegen {
namespace {

Code instruction(std::string_view text) { return {concat("asm volatile(\"", text, R"(;" ::: "memory"))")}; }

/// Defines a function that is one statement of PTX, and gives its name.
std::string define(Prelude& prelude, const std::string& name, std::string_view parameters, std::string_view text,
                   std::string_view outputs, std::string_view inputs) {
  prelude.helper("shared_address");
  constexpr std::string_view kIndent = "\n               ";
  prelude.define(name, concat("static __device__ inline void ", name, '(', parameters, ") {\n  asm volatile(\"", text,
                              '"', kIndent, ':', outputs.empty() ? "" : concat(' ', outputs, kIndent), ": ", inputs,
                              " : \"memory\");\n}"));
  return name;
}

Code boxCopy(ExprPrinter& p, const Call& call) {
  const BoxCopy copy = BoxCopy::of(call);
  const Var* map = copy.map->as<Var>();
  const size_t rank = copy.corner.size();
  if (!map || p.frame().tensorMapRanks.get(map) != rank) {
    fail(call.loc, "T.", call.name, " needs a tensor map of rank ", rank,
         " that this function makes with T.tensormap_encode_tiled");
  }
  std::string parameters = "const void* tile, const CUtensorMap& map";
  std::string inputs = R"("r"(tf_shared_address(tile)), "l"(&map))";
  std::vector<std::string> arguments{p.pointer(copy.tile).code.text, p.frame().use(map)};
  const auto add = [&](std::string_view parameter, std::string_view input, const Code& argument) {
    append(parameters, ", ", parameter);
    append(inputs, ", ", input);
    arguments.push_back(argument.text);
    return concat('%', arguments.size() - 1);
  };
  std::vector<std::string> corner;
  for (const Expr coordinate : copy.corner) {
    const char name = "xyzuv"[corner.size()];
    corner.push_back(add(concat("int ", name), concat("\"r\"(", name, ')'), p.index(coordinate)));
  }
  const std::string box = concat("[%1, {", joined(corner), "}]");
  std::string text = concat("cp.async.bulk.tensor.", rank, "d.");
  if (copy.barrier) {
    append(text, "shared::cluster.global.mbarrier::complete_tx::bytes", copy.blocks ? ".multicast::cluster" : "",
           " [%0], ", box, ", [",
           add("const void* barrier", "\"r\"(tf_shared_address(barrier))", p.pointer(copy.barrier).code), ']');
    if (copy.blocks) append(text, ", ", add("uint16_t blocks", "\"h\"(blocks)", p.implicit(copy.blocks)));
  } else {
    append(text, "global.shared::cta.bulk_group ", box, ", [%0]");
  }
  const std::string name = concat("tf_tma_",
                                  copy.blocks    ? "multicast"
                                  : copy.barrier ? "load"
                                                 : "store",
                                  '_', rank, 'd');
  return callTo(define(p.prelude(), name, parameters, text + ';', "", inputs), joined(arguments));
}

/// Items with commas between them, and `lineBreak` after every `perLine`.
std::string inLines(int count, int perLine, std::string_view lineBreak, FunctionRef<std::string(int)> item) {
  std::string text;
  for (int i = 0; i < count; ++i) append(text, i == 0 ? "" : i % perLine == 0 ? lineBreak : ", ", item(i));
  return text;
}

Code wgmma(ExprPrinter& p, const Call& call) {
  const Wgmma product = Wgmma::of(call);
  const int count = product.sumRegisters();
  const bool floats = product.sumType.isFloat(), holdsA = product.hasRegistersAsA();
  const int b = count + (holdsA ? 4 : 1);
  const auto registers = [](int first, int number) {
    return concat('{', inLines(number, 16, ", \"\n               \"", [&](int i) { return concat('%', first + i); }),
                  '}');
  };
  std::string name = "tf_wgmma";
  std::string text = concat("{ .reg .pred p; setp.ne.b32 p, %", b + 1, ", 0; wgmma.mma_async.sync.aligned");
  for (const std::string& modifier : product.modifiers()) append(name, '_', modifier), append(text, '.', modifier);
  append(name, holdsA ? "_ra" : product.transposesA ? "_ta" : "", product.transposesB ? "_tb" : "");
  append(text, " \"\n               \"", registers(0, count), ", \"\n               \"",
         holdsA ? registers(count, 4) : concat('%', count), ", %", b, ", p");
  for (const int immediate : product.immediates()) append(text, ", ", immediate);
  const std::string_view word = floats ? "float" : "tf_word";
  p.prelude().helper("word");
  define(p.prelude(), name, concat(word, "* d, ", holdsA ? "const tf_word* a" : "uint64_t a", ", uint64_t b, int adds"),
         text + "; }",
         inLines(count, 8, ",\n                 ",
                 [&](int i) { return concat(floats ? "\"+f\"(d[" : "\"+r\"(d[", i, "])"); }),
         concat(holdsA ? R"("r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]))" : "\"l\"(a)", R"(, "l"(b), "r"(adds))"));
  const auto start = [&](const Load& first, std::string_view type) {
    const ExprPrinter::Pointer pointer = p.address(*first.buffer, first.indices[0]);
    return pointer.element == kFloat32 && type == "float" ? pointer.code : castTo(concat(type, '*'), pointer.code);
  };
  const Code operands[] = {start(*product.sums, word),
                           holdsA ? start(product.a->cast<Load>(), "tf_word") : p.print(product.a), p.print(product.b),
                           p.implicit(product.accumulates)};
  return callTo(name, operands[0], operands[1], operands[2], operands[3]);
}

Code mbarrier(ExprPrinter& p, const Call& call, std::string_view helper) {
  const Code barrier = p.pointer(mbarrierOf(call)).code;
  return callTo(p.prelude().helper(helper), barrier, call.args.size() > 1 ? p.implicit(call.args[1]) : Code{"1"});
}

}  // namespace

Code printHopper(ExprPrinter& p, const Call& call) {
  using enum Intrinsic;
  switch (call.op) {
    case ClusterSync: return instruction("barrier.cluster.arrive; barrier.cluster.wait");
    case MbarrierInit: return mbarrier(p, call, "mbarrier_init");
    case MbarrierArrive: return mbarrier(p, call, "mbarrier_arrive");
    case MbarrierExpect: return mbarrier(p, call, "mbarrier_expect");
    case MbarrierArriveRemote: return mbarrier(p, call, "mbarrier_arrive_remote");
    case MbarrierWait: return mbarrier(p, call, "mbarrier_wait");
    case FenceMbarrierInit: return instruction("fence.mbarrier_init.release.cluster");
    case FenceProxyAsync: return instruction("fence.proxy.async.shared::cta");
    case BulkCommit: return instruction("cp.async.bulk.commit_group");
    case BulkWait: return instruction(concat("cp.async.bulk.wait_group ", groupsLeftBy(call)));
    case BulkWaitRead: return instruction(concat("cp.async.bulk.wait_group.read ", groupsLeftBy(call)));
    case WgmmaFence: return instruction("wgmma.fence.sync.aligned");
    case WgmmaCommit: return instruction("wgmma.commit_group.sync.aligned");
    case WgmmaWait: return instruction(concat("wgmma.wait_group.sync.aligned ", groupsLeftBy(call)));
    case WgmmaPin: {
      const Load& place = pinnedBy(call);
      return callTo(p.prelude().helper("pin"), p.pointer(p.frame().build.addressOf(place.buffer, place.indices)).code);
    }
    case WgmmaDescriptor: {
      const MatrixDescriptor fields = MatrixDescriptor::of(call);
      const Code target = p.pointer(fields.target, kUInt64, false);
      return callTo(p.prelude().helper("describe"), target, p.pointer(fields.tile).code, fields.leadingOffset,
                    fields.strideOffset, fields.bits() >> 62);
    }
    case Intrinsic::Wgmma: return wgmma(p, call);
    default: return boxCopy(p, call);
  }
}

void StmtPrinter::printTensorMap(const Var* var, const Call& call) {
  if (frame_.onDevice || !frame_.unit.isCuda()) {
    fail(call.loc, "a tensor map is made in CUDA host code, and this is ", frame_.placeName());
  }
  const TensorMap map = TensorMap::of(call);
  std::vector<std::string> extents, strides{concat(map.element.bits / 8)}, box;
  for (const Expr extent : map.extents) extents.push_back(expr_.implicit(frame_.build.convert(extent, kInt64)).text);
  for (const Expr stride : map.strides) strides.push_back(expr_.implicit(frame_.build.convert(stride, kInt64)).text);
  for (const int side : map.box) box.push_back(concat(side));
  const Code data = expr_.pointer(map.data).code;
  out().line("CUtensorMap ", frame_.define(var), ';');
  frame_.tensorMapRanks[var] = box.size();
  const auto list = [](const std::vector<std::string>& items) { return concat('{', joined(items), '}'); };
  checkStatus(callTo(frame_.unit.prelude.helper("tensor_map"), concat('&', frame_.use(var)), data, list(extents),
                     list(strides), list(box), map.swizzle, map.promotion));
}

}  // namespace tirflat::codegen
