// The matrix products that other operators build on.
#pragma once

#include "Parts.h"

namespace fusec::importer {

/// NumPy's matmul. `zero` is that of `a`, if it has one.
Value matrixProduct(Node &n, Value a, Value b, Value zero = {});

Results einsum(Node &n);

} // namespace fusec::importer
