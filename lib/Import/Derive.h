// Arithmetic on extents that has no formula, as code that runs in `prepare`.
#pragma once

#include "Node.h"

namespace fusec::importer {

/// A map without inputs that gives `finish(element)`, with the element as i64.
/// Null if the element needs more than the inputs' shapes. It is in no block.
OwningOpRef<MapOp> computeFromShapes(Node &n, const Element &element,
                                     function_ref<Scalar(Scalar)> finish);

} // namespace fusec::importer
