// Turns a model's weights into inputs, for training.
#pragma once

#include "Program.h"

namespace fusec::importer {

using NamedSlots = std::vector<std::pair<Slot, std::string>>;

/// Call it first: reading an initializer frees it, with its name.
NamedSlots initializersOf(const Program &program);

/// Appends an input for each floating-point initializer that a kernel would
/// read. `values` has the value of each slot, erased or not.
void liftWeights(func::FuncOp model, const NamedSlots &initializers,
                 ArrayRef<Value> values);

} // namespace fusec::importer
