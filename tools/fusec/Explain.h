// A compile's report, as people and their programs read it.
#pragma once

#include "Command.h"

namespace fusec {

void explain(const Report &report, ExplainFormat format,
             llvm::raw_ostream &out);

/// A few lines on the model, and on the files that were written in `folder`.
std::string summarize(const Report &report, StringRef folder);

} // namespace fusec
