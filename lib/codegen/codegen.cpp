// A generated file: the prelude, prototypes of what is called, then each function after its constants and kernels.

#include "tirflat/codegen/codegen.h"

#include "codegen/ffi.h"
#include "codegen/stmt_printer.h"
#include "tirflat/ir/keys.h"
#include "tirflat/ir/rewriter.h"
#include "tirflat/ir/walk.h"
#include "tirflat/script/script.h"

namespace tirflat {
namespace codegen {
namespace {

/// What the file and its header repeat of an entry point.
struct Head {
  /// One line on what the caller must see to, or nothing.
  std::string contract;
  std::string declarator;
};

class FunctionPrinter {
 public:
  FunctionPrinter(Unit& unit, const Function& function) : unit_(unit), frame_(unit, function), scope_(frame_) {
    frame_.out = &body_;
    body_.origin = unit.originOf(function.loc);
  }

  /// Appends the definition to `source`.
  Head printEntryPoint(EntryPoint& entry, std::string_view linkage, std::string& source) {
    std::vector<std::string> parameters = defineParameters();
    const Function& function = frame_.function;
    const std::string result = function.returnType.isVoid() ? "" : unit_.names.local("result");
    if (!result.empty()) parameters.push_back(concat(frame_.type(function.returnType, function.loc), "* ", result));
    if (unit_.isCuda()) {
      frame_.stream = unit_.names.local("stream");
      parameters.push_back(concat("cudaStream_t ", frame_.stream));
    }
    if (unit_.options.wantsParameters) describeParameters(entry, result);

    const Writer::Mark start = body_.mark();
    const Head head{checkAlignments(), declarator(concat("int ", entry.symbol), parameters)};
    StmtPrinter statements(frame_, entry.symbol, result);
    statements.printEntryPoint(function.body);
    silenceUnused(start, result);

    source += statements.takeDefinitions();
    body_.finishFunction(concat(head.contract, linkage, head.declarator), source);
    return head;
  }

  std::string printDeviceFunction(const std::string& symbol, std::string& source) {
    frame_.onDevice = true;
    const Function& function = frame_.function;
    std::string head = declarator(
        concat("static __device__ ", frame_.type(function.returnType, function.loc), ' ', symbol), defineParameters());
    StmtPrinter statements(frame_, symbol, "");
    statements.printBody(function.body);
    source += statements.takeDefinitions();
    body_.finishFunction(head, source);
    return head;
  }

 private:
  std::vector<std::string> defineParameters() {
    const Function& function = frame_.function;
    for (const Param& param : function.params) {
      variables_.push_back(param.buffer ? param.buffer->data : param.var);
      frame_.define(variables_.back(), param.buffer ? param.buffer->name : param.var->name);
      if (variables_.back() != param.var) frame_.alias(param.var, variables_.back());
    }
    for (const Var* symbol : function.symbols) {
      variables_.push_back(symbol);
      frame_.define(symbol);
    }
    const bool restricts = !unit_.isCuda() && hasFlag(function.attributes, keys::kNoAlias);
    std::vector<std::string> parameters;
    for (const Var* var : variables_) {
      if (!var->type.isScalar()) {
        fail(var->loc, "the parameter '", var->name, "' is a vector, which C cannot pass; use a buffer");
      }
      parameters.push_back(
          concat(frame_.typeOf(var), restricts && var->type.isHandle() ? " restrict " : " ", frame_.nameOf(var)));
    }
    return parameters;
  }

  /// Parameters go by their names in the source. Where two share one, the second goes by its name in the code.
  void describeParameters(EntryPoint& entry, const std::string& result) {
    const std::span<const Param> params = frame_.function.params;
    std::unordered_set<std::string> taken;
    Rewriter renamer(frame_.build);
    for (size_t i = 0; i < variables_.size(); ++i) {
      const Var* var = variables_[i];
      EntryParam param = describeParameter(var, i < params.size() ? params[i].buffer : nullptr);
      if (!taken.insert(param.name).second) {
        taken.insert(param.name = frame_.nameOf(var));
        if (!var->type.isHandle()) renamer.replace(var, frame_.build.var(frame_.build.text(param.name), var->type));
      }
      entry.params.push_back(std::move(param));
    }
    for (size_t i = 0; i < params.size(); ++i) {
      for (const Expr extent : params[i].buffer ? params[i].buffer->shape : Exprs{}) {
        const auto literal = literalValue(extent);
        entry.params[i].shape.push_back(literal ? concat(*literal) : describe(renamer.apply(extent)));
      }
    }
    if (!result.empty()) entry.params.push_back({result, EntryParam::Kind::Pointer, frame_.function.returnType});
  }

  EntryParam describeParameter(const Var* var, const Buffer* buffer) const {
    if (!var->type.isHandle()) return {.name = std::string(var->name), .dtype = var->type};
    return {.name = std::string(buffer ? buffer->name : var->name),
            .kind = buffer ? EntryParam::Kind::Buffer : EntryParam::Kind::Pointer,
            .dtype = buffer ? buffer->dtype : var->pointee,
            .alignment = frame_.alignmentOf(var),
            .written = !frame_.isConst(var)};
  }

  /// Gives the contract.
  std::string checkAlignments() {
    std::vector<std::string> demands;
    for (const Var* var : variables_) {
      const int alignment = var->type.isHandle() ? frame_.alignmentOf(var) : 1;
      if (alignment == 1) continue;
      unit_.prelude.include("stdint.h");
      body_.line("if ((uintptr_t)", frame_.use(var), " % ", alignment, ") return ",
                 unit_.isCuda() ? "cudaErrorMisalignedAddress" : kMisaligned, ';');
      if (alignment > frame_.elementOf(var).bits / 8) demands.push_back(concat(frame_.nameOf(var), " to ", alignment));
    }
    return demands.empty() ? "" : concat("// Pointers must be aligned, in bytes: ", joined(demands), ".\n");
  }

  void silenceUnused(Writer::Mark start, const std::string& result) {
    for (const Var* var : variables_) {
      if (!frame_.isUsed(var)) body_.insertLine(start, concat("(void)", frame_.nameOf(var), ';'));
    }
    if (unit_.isCuda() && !frame_.streamUsed) body_.insertLine(start, concat("(void)", frame_.stream, ';'));
    const auto givesValue = [](Stmt s) { return s->as<Jump>() && s->cast<Jump>().value; };
    if (!result.empty() && !findStmt(frame_.function.body, givesValue)) {
      body_.insertLine(start, concat("(void)", result, ';'));
    }
  }

  Unit& unit_;
  Frame frame_;
  Frame::Scope scope_;
  Writer body_;
  /// The parameters, then the symbols.
  std::vector<const Var*> variables_;
};

void checkSymbol(const Function& function, const Unit& unit) {
  const Routine& routine = unit.routines.at(function.name);
  const std::string& symbol = routine.symbol;
  if (!isIdentifier(symbol) || isKeyword(symbol) || isLibraryFunction(symbol)) {
    fail(function.loc, "'", symbol, "' cannot be the name of a function in ", unit.languageName(),
         "; give another --symbol-prefix");
  }
  if (!routine.ownsSymbol) fail(function.loc, "two functions would have the symbol '", symbol, "'; rename one");
}

/// Keeps variables from hiding the external functions that are called.
void claimExternalNames(const Function& function, Unit& unit) {
  walkNonPlain(function.body, [&](Expr e) {
    const auto* call = e->as<Call>();
    if (!call || (call->op != Intrinsic::CallExtern && call->op != Intrinsic::CallPureExtern)) return;
    if (!isIdentifier(call->name) || isKeyword(call->name)) {
      fail(call->loc, quoted(call->name), " cannot be the name of a function in ", unit.languageName());
    }
    unit.names.claim(std::string(call->name));
  });
}

/// Whether code outside the kernels of `body` does what only device code can.
bool needsDevice(Body body, Unit& unit) {
  bool found = false;
  const auto inspect = [&](const auto& self, Expr e) -> void {
    if (e->isPlain || asCall(e, Intrinsic::AddressOf)) return;
    if (const auto* load = e->as<Load>()) found |= load->buffer->scope().kind != MemoryKind::Local;
    if (const auto* call = e->as<Call>()) {
      found |=
          infoOf(call->op).needs != Feature::None || call->op == Intrinsic::AtomicAdd || call->op == Intrinsic::Dp4a;
    }
    if (const Call* call = asCall(e, Intrinsic::CallFunction)) {
      Routine& callee = unit.calleeOf(*call);
      if (!callee.needsDevice) {
        callee.needsDevice = false;  // ends a recursion
        callee.needsDevice = needsDevice(callee.function->body, unit);
      }
      found |= *callee.needsDevice;
    }
    forEachOperand(e, [&](Expr operand) { self(self, operand); });
  };
  for (const Stmt s : body) {
    if (s->as<For>() && s->cast<For>().isThread()) continue;
    if (const auto* store = s->as<Store>()) found |= store->buffer->scope().kind != MemoryKind::Local;
    forEachExpr(s, [&](Expr e) { inspect(inspect, e); });
    forEachBody(s, [&](Body inner) { found = found || needsDevice(inner, unit); });
  }
  return found;
}

void replaceAll(std::string& text, std::string_view from, std::string_view to) {
  std::string result;
  size_t copied = 0;
  for (size_t at = 0; (at = text.find(from, copied)) != std::string::npos; copied = at + from.size()) {
    result.append(text, copied, at - copied) += to;
  }
  text = result.append(text, copied);
}

/// The header is for C and C++ alike, and needs CUDA's C++ headers only to pass a 16-bit float by value.
std::string headerFor(const Unit& unit, std::string declarations) {
  replaceAll(declarations, "* restrict ", "* ");
  std::string header = "// Generated by tirflat.\n#pragma once\n\n";
  append(header, unit.isCuda() ? "#include <cuda_runtime_api.h>\n" : "", "#include <stdbool.h>\n#include <stdint.h>\n");
  for (const auto& [type, file] : {std::pair("half", "cuda_fp16.h"), std::pair("nv_bfloat16", "cuda_bf16.h")}) {
    const auto spellOut = [&, type = type](char after) {
      const size_t size = declarations.size();
      for (const std::string_view before : {"  ", ", ", "(", "const "}) {
        replaceAll(declarations, concat(before, type, after), concat(before, "struct __", type, after));
      }
      return declarations.size() != size;
    };
    const bool isPointedTo = spellOut('*');
    if (spellOut(' ')) {
      append(header, "\n#ifdef __cplusplus\n#include <", file, ">\n#elif !defined(TIRFLAT_HAS_", type,
             ")\n#define TIRFLAT_HAS_", type, "\nstruct __", type, " { uint16_t bits; };\n#endif\n");
    } else if (isPointedTo) {
      append(header, "\nstruct __", type, ";\n");
    }
  }
  append(header, "\n#ifdef __cplusplus\nextern \"C\" {\n#endif\n\n// Each function returns 0, or else ",
         unit.isCuda() ? "a cudaError_t. Its pointers are device memory"
                       : "1 for a failed assertion, 2 for a lack of memory and 3 for a misaligned pointer",
         ".\n", declarations, "\n#ifdef __cplusplus\n}\n#endif\n");
  return header;
}

}  // namespace
}  // namespace codegen

struct CodeGenerator::File {
  /// Goes on after a refusal, so that every broken function is reported.
  void attempt(FunctionRef<void()> work) {
    try {
      work();
    } catch (const InputError& error) {
      diagnostics.add(error.diagnostic);
    }
  }

  std::string_view linkage() const { return unit.isCuda() ? "extern \"C\" " : ""; }

  void printEntryPoint(size_t number, const Function& function) {
    attempt([&] {
      heads[number] =
          codegen::FunctionPrinter(unit, function).printEntryPoint(code.entryPoints[number], linkage(), definitions);
      if (unit.options.tvmFfi) definitions += printFfiEntryPoint(unit, function, code.entryPoints[number].symbol);
    });
  }

  void printCopies() {
    for (; !unit.pendingCopies.empty(); unit.pendingCopies.pop_front()) {
      const codegen::Copy& copy = unit.pendingCopies.front();
      attempt([&] {
        codegen::FunctionPrinter printer(unit, unit.reload(copy.number, copy.needs));
        if (copy.needs.onDevice)
          return append(prototypes, printer.printDeviceFunction(copy.symbol, definitions), ";\n");
        EntryPoint entry{.symbol = copy.symbol};
        append(prototypes, "static ", printer.printEntryPoint(entry, "static ", definitions).declarator, ";\n");
      });
    }
  }

  codegen::Unit unit;
  Diagnostics& diagnostics;
  GeneratedCode code;
  /// Of each function that is defined so far. It is empty for one without an entry point.
  std::vector<codegen::Head> heads;
  /// The private functions that the host cannot run. They are an error unless only kernels call them.
  std::vector<size_t> deviceOnly;
  std::string prototypes;
  std::string definitions;
};

CodeGenerator::CodeGenerator(const CodegenOptions& options, Reload reload, Diagnostics& diagnostics)
    : file_(new File{{options, std::move(reload)}, diagnostics}) {
  if (file_->unit.isCuda()) file_->unit.prelude.include("cuda_runtime.h");
}

CodeGenerator::~CodeGenerator() = default;

void CodeGenerator::declare(std::string_view name) {
  codegen::Unit& unit = file_->unit;
  const std::string& prefix = unit.options.symbolPrefix;
  const std::string symbol = concat(prefix, prefix.empty() ? "" : "_", codegen::toIdentifier(name));
  unit.routines[name] = {
      .number = file_->code.entryPoints.size(), .symbol = symbol, .ownsSymbol = unit.names.claim(symbol)};
  file_->code.entryPoints.push_back({std::string(name), symbol});
}

void CodeGenerator::define(const Function& function, Target target) {
  File& file = *file_;
  if (file.heads.empty() ||
      std::tie(target.arch, target.suffix) > std::tie(file.code.target.arch, file.code.target.suffix))
    file.code.target = target;
  const size_t number = file.heads.size();
  file.heads.emplace_back();
  file.attempt([&] { codegen::checkSymbol(function, file.unit); });
  file.attempt([&] { codegen::claimExternalNames(function, file.unit); });
  file.attempt([&] {
    if (file.unit.isCuda() && function.isPrivate && codegen::needsDevice(function.body, file.unit)) {
      return file.deviceOnly.push_back(number);
    }
    file.printEntryPoint(number, function);
  });
}

GeneratedCode CodeGenerator::finish() {
  auto& [unit, diagnostics, code, heads, deviceOnly, prototypes, definitions] = *file_;
  file_->printCopies();
  for (const size_t number : deviceOnly) {
    const codegen::Routine& routine = unit.routines[code.entryPoints[number].name];
    if (routine.calledOnHost || (routine.copies.empty() && !routine.isInlined))
      file_->printEntryPoint(number, unit.reload(number, {}));
  }
  file_->printCopies();
  std::string declarations;
  for (size_t i = 0; i < heads.size(); ++i) {
    if (heads[i].declarator.empty()) {
      code.entryPoints[i].symbol.clear();
      continue;
    }
    if (unit.options.wantsHeader) append(declarations, '\n', heads[i].contract, heads[i].declarator, ";\n");
    if (unit.routines[code.entryPoints[i].name].calledOnHost)
      append(prototypes, file_->linkage(), heads[i].declarator, ";\n");
  }
  std::erase_if(code.entryPoints, [](const EntryPoint& entry) { return entry.symbol.empty(); });
  code.source = concat("// Generated by tirflat", unit.isCuda() ? concat(" for ", code.target) : "", ".\n",
                       unit.prelude.text(), prototypes.empty() ? "" : "\n", prototypes, definitions);
  if (unit.options.wantsHeader) code.header = codegen::headerFor(unit, std::move(declarations));
  return std::move(code);
}

}  // namespace tirflat
