#include "driver/outcome.h"

#include <new>

namespace tirflat {

bool Outcome::attempt(const Activity& activity, SourceLoc loc, FunctionRef<void(Diagnostics&)> work) {
  Diagnostics diagnostics;
  try {
    work(diagnostics);
  } catch (InputError& error) {
    if (!error.diagnostic.loc.known()) error.diagnostic.loc = loc;
    diagnostics.add(std::move(error.diagnostic));
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const std::exception& error) {
    diagnostics.add({Severity::Error, loc, concat("internal fault", activity.describe(), ": ", error.what())});
    faulted = true;
  }
  bool succeeded = true;
  for (const Diagnostic& diagnostic : diagnostics.all()) {
    add(diagnostic);
    if (diagnostic.severity == Severity::Error) succeeded = false;
  }
  return succeeded;
}

void Outcome::add(Diagnostic diagnostic) {
  failed = failed || diagnostic.severity == Severity::Error;
  messages.push_back(std::move(diagnostic));
}

void Outcome::add(Outcome later) {
  for (Diagnostic& diagnostic : later.messages) add(std::move(diagnostic));
  faulted = faulted || later.faulted;
}

}  // namespace tirflat
