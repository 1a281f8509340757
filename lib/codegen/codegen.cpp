// A generated file: the prelude, prototypes of what is called, then each function after its constants and kernels.

#include "tirflat/codegen/codegen.h"

#include "codegen/stmt_printer.h"
#include "tirflat/ir/rewriter.h"
#include "tirflat/ir/walk.h"
#include "tirflat/script/script.h"

namespace tirflat {
namespace codegen {
namespace {

/// One line on what the caller must see to, or nothing.
std::string contractOf(const EntryPoint& entry) {
  std::vector<std::string> demands;
  for (const EntryParam& param : entry.params) {
    if (param.alignment > std::max(param.dtype.bits / 8, 1)) {
      demands.push_back(concat(toIdentifier(param.name), " to ", param.alignment));
    }
  }
  return demands.empty() ? "" : concat("// Pointers must be aligned, in bytes: ", joined(demands), ".\n");
}

class FunctionPrinter {
 public:
  FunctionPrinter(Unit& unit, const Function& function) : unit_(unit), frame_(unit, function), scope_(frame_) {
    frame_.out = &body_;
  }

  /// Gives the declarator, and appends the definition to `source`.
  std::string printEntryPoint(EntryPoint& entry, std::string& source) {
    std::vector<std::string> parameters = defineParameters();
    const Function& function = frame_.function;
    const std::string result = function.returnType.isVoid() ? "" : unit_.names.local("result");
    if (!result.empty()) parameters.push_back(concat(frame_.type(function.returnType, function.loc), "* ", result));
    if (unit_.isCuda()) {
      frame_.stream = unit_.names.local("stream");
      parameters.push_back(concat("cudaStream_t ", frame_.stream));
    }
    describeParameters(entry);
    if (!result.empty()) {
      entry.params.push_back(
          {.name = result, .kind = EntryParam::Kind::Pointer, .dtype = function.returnType, .written = true});
    }

    const Writer::Mark start = body_.mark();
    if (unit_.isCuda()) checkAlignments();
    StmtPrinter statements(frame_, entry.symbol, result);
    statements.printEntryPoint(function.body);
    silenceUnused(start, result);

    std::string head = declarator(concat("int ", entry.symbol), parameters);
    append(source, statements.takeDefinitions(), '\n', contractOf(entry), unit_.isCuda() ? "extern \"C\" " : "", head,
           " {\n", body_.finish(), "}\n");
    return head;
  }

  std::string printDeviceFunction(const std::string& symbol, std::string& source) {
    frame_.onDevice = true;
    const Function& function = frame_.function;
    std::string head = declarator(
        concat("static __device__ ", frame_.type(function.returnType, function.loc), ' ', symbol), defineParameters());
    StmtPrinter statements(frame_, symbol, "");
    statements.printDeviceFunction(function.body);
    append(source, statements.takeDefinitions(), '\n', head, " {\n", body_.finish(), "}\n");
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
    const bool restricts = !unit_.isCuda() && hasFlag(function.attributes, "tir.noalias");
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
  void describeParameters(EntryPoint& entry) {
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
  }

  EntryParam describeParameter(const Var* var, const Buffer* buffer) const {
    if (!var->type.isHandle()) return {.name = std::string(var->name), .dtype = var->type};
    return {.name = std::string(buffer ? buffer->name : var->name),
            .kind = buffer ? EntryParam::Kind::Buffer : EntryParam::Kind::Pointer,
            .dtype = buffer ? buffer->dtype : var->pointee,
            .alignment = frame_.pointers.alignmentOf(var),
            .written = !frame_.isConst(var)};
  }

  void checkAlignments() {
    for (const Var* var : variables_) {
      const int alignment = var->type.isHandle() ? frame_.pointers.alignmentOf(var) : 1;
      if (alignment == 1) continue;
      unit_.prelude.include(Header::StdInt);
      body_.line("if ((uintptr_t)", frame_.use(var), " % ", alignment, ") return cudaErrorMisalignedAddress;");
    }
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

std::string symbolOf(const Function& function, Unit& unit) {
  const std::string& prefix = unit.options.symbolPrefix;
  std::string symbol = concat(prefix, prefix.empty() ? "" : "_", toIdentifier(function.name));
  if (!isIdentifier(symbol) || isKeyword(symbol) || isLibraryFunction(symbol)) {
    fail(function.loc, "'", symbol, "' cannot be the name of a function in ", unit.languageName(),
         "; give another --symbol-prefix");
  }
  if (!unit.names.claim(symbol)) fail(function.loc, "two functions would have the symbol '", symbol, "'; rename one");
  return symbol;
}

/// Keeps variables from hiding the external functions that are called.
void claimExternalNames(const Function& function, Unit& unit) {
  walkExprs(function.body, [&](Expr e) {
    const auto* call = e->as<Call>();
    if (!call || (call->op != Intrinsic::CallExtern && call->op != Intrinsic::CallPureExtern)) return;
    if (!isIdentifier(call->name) || isKeyword(call->name)) {
      fail(call->loc, quoted(call->name), " cannot be the name of a function in ", unit.languageName());
    }
    unit.names.claim(std::string(call->name));
  });
}

void replaceAll(std::string& text, std::string_view from, std::string_view to) {
  std::string result;
  size_t copied = 0;
  for (size_t at = 0; (at = text.find(from, copied)) != std::string::npos; copied = at + from.size()) {
    result.append(text, copied, at - copied) += to;
  }
  text = result.append(text, copied);
}

/// The header is for C and C++ alike, and needs none of CUDA's C++ headers.
std::string headerFor(const Unit& unit, std::string declarations) {
  replaceAll(declarations, "* restrict ", "* ");
  std::string header = "// Generated by tirflat.\n#pragma once\n\n";
  append(header, unit.isCuda() ? "#include <cuda_runtime_api.h>\n" : "", "#include <stdbool.h>\n#include <stdint.h>\n");
  for (const std::string_view type : {"half*", "nv_bfloat16*"}) {
    const size_t size = declarations.size();
    for (const std::string_view before : {" ", "("}) {
      replaceAll(declarations, concat(before, type), concat(before, "struct __", type));
    }
    if (declarations.size() != size) append(header, "\nstruct __", type.substr(0, type.size() - 1), ";\n");
  }
  append(header, "\n#ifdef __cplusplus\nextern \"C\" {\n#endif\n\n// Each function returns 0, or else ",
         unit.isCuda() ? "a cudaError_t. Its pointers are device memory"
                       : "1 for a failed assertion and 2 for a lack of memory",
         ".\n", declarations, "\n#ifdef __cplusplus\n}\n#endif\n");
  return header;
}

class FilePrinter {
 public:
  FilePrinter(const CodegenOptions& options, Diagnostics& diagnostics) : unit_(options), diagnostics_(diagnostics) {}

  GeneratedCode print(std::span<const Function> functions) {
    if (unit_.isCuda()) unit_.prelude.include(Header::CudaRuntime);
    code_.entryPoints.resize(functions.size());
    std::vector<std::string> heads(functions.size());
    for (size_t i = 0; i < functions.size(); ++i) attempt([&] { enter(functions[i], code_.entryPoints[i]); });
    for (const Function& function : functions) attempt([&] { claimExternalNames(function, unit_); });
    for (size_t i = 0; i < functions.size(); ++i) {
      attempt(
          [&] { heads[i] = FunctionPrinter(unit_, functions[i]).printEntryPoint(code_.entryPoints[i], definitions_); });
    }

    std::string declarations;
    for (size_t i = 0; i < functions.size(); ++i) {
      append(declarations, '\n', contractOf(code_.entryPoints[i]), heads[i], ";\n");
      if (unit_.routines[functions[i].name].calledOnHost) {
        append(prototypes_, unit_.isCuda() ? "extern \"C\" " : "", heads[i], ";\n");
      }
    }
    printDeviceFunctions();
    code_.source =
        concat("// Generated by tirflat", unit_.isCuda() ? concat(" for sm_", unit_.options.arch.number) : "", ".\n",
               unit_.prelude.text(), prototypes_.empty() ? "" : "\n", prototypes_, definitions_);
    code_.header = headerFor(unit_, std::move(declarations));
    return std::move(code_);
  }

 private:
  /// Goes on after a refusal, so that every broken function is reported.
  void attempt(FunctionRef<void()> work) {
    try {
      work();
    } catch (const InputError& error) {
      diagnostics_.add(error.diagnostic);
    }
  }

  void enter(const Function& function, EntryPoint& entry) {
    Routine& routine = unit_.routines[function.name] = {&function};
    entry.name = function.name;
    routine.symbol = entry.symbol = symbolOf(function, unit_);
  }

  void printDeviceFunctions() {
    for (; !unit_.pendingDeviceFunctions.empty(); unit_.pendingDeviceFunctions.pop_front()) {
      const Routine& routine = *unit_.pendingDeviceFunctions.front();
      attempt([&] {
        append(prototypes_,
               FunctionPrinter(unit_, *routine.function).printDeviceFunction(routine.deviceSymbol, definitions_),
               ";\n");
      });
    }
  }

  Unit unit_;
  Diagnostics& diagnostics_;
  GeneratedCode code_;
  std::string prototypes_;
  std::string definitions_;
};

}  // namespace
}  // namespace codegen

GeneratedCode generateCode(std::span<const Function> functions, const CodegenOptions& options,
                           Diagnostics& diagnostics) {
  return codegen::FilePrinter(options, diagnostics).print(functions);
}

}  // namespace tirflat
