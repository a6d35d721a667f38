// A PTX module, decoded for execution.
#ifndef PTXSIM_PROGRAM_H
#define PTXSIM_PROGRAM_H

#include "Error.h"
#include "Floats.h"

#include <array>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <vector>

namespace ptxsim {

constexpr int warpSize = 32;
using LaneMask = uint32_t;
constexpr LaneMask allLanes = ~0U;
using Dim3 = std::array<uint32_t, 3>;

struct Type {
  enum Kind : uint8_t {
    Bits,
    Unsigned,
    Signed,
    Float,
    BFloat,
    TensorFloat,
    Predicate
  };
  Kind kind = Bits;
  uint8_t bits = 32; ///< Of one element.
  uint8_t count = 1; ///< 2 for f16x2 and bf16x2.

  bool operator==(const Type &) const = default;
  int width() const { return bits * count; }
  bool isInteger() const { return kind <= Signed; }
  bool isFloat() const { return kind == Float || kind == BFloat; }
  FloatFormat format() const {
    if (kind == BFloat)
      return bf16Format;
    return bits == 16 ? f16Format : bits == 32 ? f32Format : f64Format;
  }
};

/// A warp's registers are rows of one 32-bit cell per lane. A 64-bit register
/// takes two rows, as 32 cells of 64 bits. A predicate is 0 or 1. Constants
/// have rows too, so that an instruction need not tell them from registers.
struct Register {
  uint32_t row : 31 = 0;
  uint32_t wide : 1 = 0;
};

/// The first rows of every kernel.
enum FixedRow : uint32_t {
  TidRow = 0,
  NtidRow = 3,
  CtaidRow = 6,
  NctaidRow = 9,
  LaneRow = 12,
  WarpRow = 13,
  SinkRow = 14,
  FirstFreeRow = 16,
};

struct Guard {
  uint32_t row = 0; ///< 0 if there is none.
  bool negated = false;
};

enum class Space : uint8_t {
  Generic,
  Global,
  Constant,
  Shared,
  Local,
  Parameter
};

struct Warp;
struct Instruction;
using Handler = void (*)(Warp &, const Instruction &);

struct Instruction {
  Handler run = nullptr;
  Guard guard;
  int line = 0;
  std::array<Register, 14>
      operands;                     ///< In PTX's order, with vectors flattened.
  std::array<int64_t, 2> offsets{}; ///< Of the address operands.
  Type type, sourceType;
  Space space = Space::Generic;
  Rounding rounding = Rounding::Nearest;
  uint8_t count = 1; ///< Vector elements, matrices or groups.
  bool flush = false, saturate = false, relu = false, integral = false,
       transpose = false;

  /// Applies .sat, which turns NaN into 0, or .relu, which keeps it.
  double clamp(double value) const {
    if (saturate)
      return value > 1 ? 1 : value > 0 ? value : 0;
    return relu && value <= 0 ? 0 : value;
  }
};

struct BasicBlock {
  enum End { Next, Branch, Barrier, Exit };
  std::vector<Instruction> body;
  End end = Next;
  Guard guard; ///< Lanes that fail it go on to the next block.
  int target = 0;
  int line = 0;
  /// Of diverged lanes, those with the lowest rank run first. Lanes that come
  /// back to the head of a loop wait with `repeatRank`, behind the loop's body.
  int rank = 0, repeatRank = 0;
  bool inLoop = false;
};

/// A shared or local array, or a parameter.
struct Variable {
  std::string name;
  uint32_t offset = 0, size = 0;
  bool dynamic = false;
};

/// The address of variable i is ((i + 1) << variableShift) + its offset. So an
/// overrun does not land in a neighbour, yet banks and alignment are the real
/// ones.
constexpr int variableShift = 20;
constexpr uint32_t offsetMask = (1U << variableShift) - 1;

/// The generic addresses of shared and local memory.
constexpr uint64_t sharedWindow = 0xE0ULL << 48, localWindow = 0xF0ULL << 48;

struct Layout {
  std::vector<Variable> variables;
  uint32_t size = 0;
};

struct Kernel {
  std::string name;
  std::vector<BasicBlock> blocks;
  Layout parameters, shared, local;
  uint32_t rows = FirstFreeRow;
  std::vector<std::pair<Register, uint64_t>> constants;
  uint32_t maxThreads = 1024;
  Dim3 requiredThreads{};
  bool hasBarrier = false;
  /// As cuFuncSetAttribute has set it.
  std::optional<uint32_t> mostDynamicShared;
};

constexpr uint32_t maxSharedBytes = 48 * 1024;

struct LoadOptions {
  int computeCapability; ///< 80 for 8.0.
  int newestPtx;         ///< 78 for 7.8.
  /// Places a module's variable in device memory, and returns its address.
  std::function<uint64_t(std::span<const uint8_t>)> allocate;
};

std::vector<Kernel> parseModule(std::string_view text,
                                const LoadOptions &options);

/// Sets `rank`, `repeatRank` and `inLoop`.
void rankBlocks(std::vector<BasicBlock> &blocks);

} // namespace ptxsim

#endif
