// The multiply instructions of every processor. Ranking, verifying and emitting
// a product all read its row of this table.
#pragma once

#include "fusec/abi.h"

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/StringRef.h"

#include <array>

namespace fusec {

/// sums += left * right
struct Instruction {
  /// Schedules and the emitting functions go by it.
  llvm::StringLiteral name;
  /// A processor has it if it has any of these features. Every CPU has `cpu`.
  std::array<llvm::StringRef, 2> needs;
  FusecType left, right, sum;
  /// How many products it adds to each sum.
  int64_t depth = 1;
  /// Its sums. A CPU's are one vector, which holds parts of that many `rows`.
  int64_t rows = 1, columns = 1;
  /// The cycles between two that are independent, and between two that are not.
  double interval = 0.5, latency = 4;
  /// The vector registers that it needs beside its operands.
  int64_t temporaries = 0;
  /// Whether it rounds its factors, which the user must allow.
  bool rounds = false;

  /// Whether it multiplies bytes as they are. Their zero point is then taken
  /// off the sums, and so a left operand may have either sign.
  bool takesBytes() const { return left == FUSEC_UINT8 || left == FUSEC_INT8; }
  /// Whether operands of these types convert to its own without loss.
  bool accepts(FusecType leftFactor, FusecType rightFactor,
               FusecType total) const;

  /// Of those that accept the same types, the fastest first.
  static llvm::ArrayRef<Instruction> all();
  /// Null if there is none of that name.
  static const Instruction *named(llvm::StringRef name);
};

} // namespace fusec
