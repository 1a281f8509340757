// Every line of code is given to the statement that it comes from, or back to the generated file, as Bison does.

#include "codegen/code.h"
#include "tirflat/codegen/codegen.h"

namespace tirflat {

std::string withLineDirectives(std::string code, std::string_view ownName, std::string_view sourceName,
                               FunctionRef<int(SourceLoc)> lineOf) {
  const std::vector<SourceLoc> origins = takeOrigins(code);
  const std::vector<std::string_view> lines = splitAt(code, '\n');
  const std::string own = codegen::quoted(ownName), source = codegen::quoted(sourceName);
  // Where the compiler takes the next line to be. The file is null if that depends on what the preprocessor skips.
  const std::string* file = &own;
  int number = 1;
  int directives = 0;
  std::string out;
  for (size_t i = 0; i < lines.size(); ++i, ++number) {
    const std::string_view line = lines[i];
    const size_t start = line.find_first_not_of(' ');
    const bool isCode = start != line.npos && line[start] != '#' && !line.substr(start).starts_with("//");
    const std::string* wantedFile = origins[i].known() ? &source : &own;
    const int wanted = origins[i].known() ? lineOf(origins[i]) : static_cast<int>(i) + 1 + directives;
    if (isCode && (file != wantedFile || number != wanted)) {
      number = origins[i].known() ? wanted : wanted + 1;
      append(out, "#line ", number, file == wantedFile ? "" : " " + *wantedFile, '\n');
      file = wantedFile;
      ++directives;
    }
    append(out, line, '\n');
    if (directives > 0 && (line.starts_with("#el") || line.starts_with("#endif"))) file = nullptr;
  }
  return out;
}

}  // namespace tirflat
