#pragma once

#include "driver/session.h"

namespace tirflat {

/// The scalar parameters and the symbols: all that `--specialize` can fix.
std::vector<const Var*> scalarsOf(const Function& function);

/// Puts each value in the place of the scalars that its name matches, and takes those out of the signature.
/// Of several that match one scalar, the last counts.
void specialize(Function& function, std::span<const Assignment> values);

}  // namespace tirflat
