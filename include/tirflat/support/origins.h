#pragma once

// Which place in the source each line of printed text comes from. Printers insert, move and join their lines, so a
// line carries its origin within it, as a mark, until the text is whole.

#include "tirflat/support/diagnostic.h"

namespace tirflat {

/// May stand anywhere in a line. Empty for an unknown place.
std::string originMark(SourceLoc loc);

/// Takes the marks out of `text`, and gives the origin of each of its lines.
std::vector<SourceLoc> takeOrigins(std::string& text);

}  // namespace tirflat
