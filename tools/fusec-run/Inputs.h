#ifndef FUSEC_TOOLS_RUN_INPUTS_H
#define FUSEC_TOOLS_RUN_INPUTS_H

#include "Npy.h"
#include "Options.h"

namespace fusec {

/// The model's inputs, in its order. Those that come from files are complete.
/// Those to be drawn have only a type and a shape, so that the runtime can
/// check their sizes before fillRandomly allocates them.
std::vector<HostArray> gatherInputs(const FusecArtifact &artifact,
                                    const RunOptions &options);

/// Gives seeded values to the arrays that have none: floats in [-1, 1), and
/// otherwise 0 or 1, which most models accept as an index or a mask.
void fillRandomly(std::span<HostArray> arrays);

} // namespace fusec

#endif // FUSEC_TOOLS_RUN_INPUTS_H
