// Shows what tirflat takes a dump of TVM or TileLang to mean. Whatever runs or compiles a function raises it anyway.
//
//   T.atomic_add_elem_op(T.access_ptr(S[t], 1, 3), x)      =>      T.atomic_add(T.address_of(S[t]), x)

#include "tirflat/raise/raise.h"

#include "tirflat/passes/pass.h"

namespace tirflat {

void raiseDump(PassContext& context) {
  if (context.module) raiseFunction(context.function, *context.module, context.module->source->name);
}

}  // namespace tirflat
