#include "fusec/Target/Instruction.h"

namespace fusec {

constexpr FusecType F16 = FUSEC_FLOAT16, Bf16 = FUSEC_BFLOAT16,
                    F32 = FUSEC_FLOAT32, U8 = FUSEC_UINT8, I8 = FUSEC_INT8,
                    I16 = FUSEC_INT16, I32 = FUSEC_INT32;

llvm::ArrayRef<Instruction> Instruction::all() {
  // A CPU's timings are what recent cores of every vendor have in common.
  // clang-format off
  static constexpr Instruction Table[] = {
      {"fma", {"cpu"}, F32, F32, F32},
      {"vpdpbusd", {"avx512vnni", "avxvnni"}, U8, I8, I32, /*depth=*/4},
      {.name = "usmmla", .needs = {"i8mm"}, .left = U8, .right = I8, .sum = I32,
       .depth = 8, .rows = 2},
      {"sdot", {"dotprod"}, I8, I8, I32, /*depth=*/4},
      {.name = "pmaddwd", .needs = {"sse2"}, .left = I16, .right = I16, .sum = I32,
       .depth = 2, .interval = 1, .latency = 1, .temporaries = 1},
      {.name = "smull", .needs = {"neon"}, .left = I8, .right = I8, .sum = I32,
       .depth = 2, .interval = 1, .temporaries = 1},
      {.name = "i32x4.dot", .needs = {"simd128"}, .left = I16, .right = I16, .sum = I32,
       .depth = 2, .interval = 1, .latency = 1, .temporaries = 1},
      {.name = "imul", .needs = {"cpu"}, .left = I32, .right = I32, .sum = I32,
       .interval = 2, .latency = 1, .temporaries = 1},

      // Name, needs, three types, depth, rows, columns, and the interval on a
      // whole multiprocessor.
      {"mma.f16", {"sm_80"}, F16, F16, F32, 16, 16, 8, 3},
      {"mma.f16.k8", {"sm_75"}, F16, F16, F32, 8, 16, 8, 3},
      {"mma.bf16", {"sm_80"}, Bf16, Bf16, F32, 16, 16, 8, 3},
      {.name = "mma.tf32", .needs = {"sm_80"}, .left = F32, .right = F32, .sum = F32,
       .depth = 8, .rows = 16, .columns = 8, .interval = 3, .rounds = true},
      {"ffma", {"sm_75"}, F32, F32, F32, 1, 1, 1, 0.011},
  };
  // clang-format on
  return Table;
}

const Instruction *Instruction::named(llvm::StringRef name) {
  for (const Instruction &instruction : all())
    if (instruction.name == name)
      return &instruction;
  return nullptr;
}

static bool widens(FusecType from, FusecType to) {
  if (from == U8 || from == I8)
    return from == to || to == I16 || to == I32;
  return from == to || (from == I16 && to == I32) ||
         ((from == F16 || from == Bf16) && to == F32);
}

bool Instruction::accepts(FusecType leftFactor, FusecType rightFactor,
                          FusecType total) const {
  bool isByte = leftFactor == U8 || leftFactor == I8;
  return (takesBytes() ? isByte : widens(leftFactor, left)) &&
         widens(rightFactor, right) && total == sum;
}

} // namespace fusec
