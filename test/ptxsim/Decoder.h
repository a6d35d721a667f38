// Turns one parsed statement into an Instruction.
#ifndef PTXSIM_DECODER_H
#define PTXSIM_DECODER_H

#include "Warp.h"

#include <optional>
#include <unordered_map>

namespace ptxsim {

/// A register, a literal, or the address of a variable.
struct Value {
  std::optional<Register> reg;
  int bits = 0; ///< A register's or a floating-point literal's width; else 0.
  uint64_t literal = 0;
  bool isSink = false;
};

struct Operand {
  enum Kind { Scalar, Vector, Pair, Address };
  Kind kind = Scalar;
  std::vector<Value> values;
  int64_t offset = 0;
};

/// From .target and .version: 80 for sm_80, and 78 for PTX 7.8.
struct Dialect {
  int target = 0, version = 0;
};

std::optional<Type> parseType(std::string_view name);

/// Each opcode takes the modifiers and operands that it knows. Any that are
/// left make the statement an error.
class Decoder {
public:
  /// ld, st and cvt accept a register that is wider than their type.
  enum Fit { Exact, OrWider };

  Decoder(Kernel &kernel, Dialect dialect) : kernel(kernel), dialect(dialect) {}

  /// `fullName` is the opcode with its modifiers. The result has no handler if
  /// the statement ends a basic block.
  Instruction decode(std::string_view fullName, std::vector<Operand> parsed);

  bool take(std::string_view modifier);
  bool takeInOrder(std::string_view first, std::string_view second);
  /// Returns the place in `choices` of the modifier that was taken, or -1.
  int takeOneOf(std::initializer_list<std::string_view> choices);
  int expectOneOf(std::initializer_list<std::string_view> choices);
  void expect(std::string_view modifier) { expectOneOf({modifier}); }
  Type takeType();
  /// The type that takeType() would give.
  Type peekType() const;
  bool takeRounding();
  void require(int target, int version) const;
  void check(bool condition, std::string_view problem) const;
  void checkType(bool condition) const { check(condition, "unsupported type"); }

  /// These append the statement's next operand to the instruction.
  void destination(int bits, int count = 1, Fit fit = Exact);
  void source(int bits, int count = 1, Fit fit = Exact);
  /// `d` or `d|p`. Returns whether `p` is there.
  bool destinationPair(int bits);
  void address();
  /// Stands in for a destination that the instruction does not have.
  void sink();
  /// Appends an operand that the statement does not have.
  void constant(uint64_t value);

  uint64_t takeLiteral();
  size_t operandsLeft() const { return operands.size() - nextOperand; }
  /// The length of a vector operand that is still to come; 1 for a scalar.
  int vectorLength(size_t ahead) const;

  /// Makes `function` the instruction's meaning in each lane. Its signature
  /// gives the operands; with `extra`, its last parameter gets that value.
  template <class F>
  void lanewise(F function, std::optional<uint32_t> extra = {}) {
    bind<F>(&F::operator(), extra);
  }

  Instruction instruction;

private:
  template <class T>
  static constexpr int bitsOf = std::is_same_v<T, bool> ? 1 : sizeof(T) * 8;

  template <class F, class D, class... S>
  void bind(D (F::*)(S...) const, std::optional<uint32_t> extra) {
    bindOperands({bitsOf<D>, bitsOf<S>...}, extra);
    instruction.run = [](Warp &warp, const Instruction &in) {
      [&]<size_t... I>(std::index_sequence<I...>) {
        [&](const Cell<S> *...sources) {
          warp.write<Cell<D>>(in.operands[0], [&](int lane) {
            return F{}(S(sources[lane])...);
          });
        }(warp.cells<Cell<S>>(in.operands[I + 1])...);
      }(std::index_sequence_for<S...>());
    };
  }

  void bindOperands(std::initializer_list<int> widths,
                    std::optional<uint32_t> extra);
  const Operand &next();
  const Operand &nextValues(int count);
  void append(const Value &value, int bits, Fit fit, bool written);

  Kernel &kernel;
  Dialect dialect;
  std::unordered_map<uint64_t, Register> constants[2]; ///< Narrow and wide.
  /// By row: whether the last statement that wrote it gave a float.
  std::unordered_map<uint32_t, bool> holdsFloat;
  bool givesFloat = false;
  std::string_view name;
  std::vector<std::string_view> modifiers;
  std::vector<Operand> operands;
  size_t nextOperand = 0, appended = 0, addresses = 0;
};

/// Calls `function` with a zero of the C++ type of a 16, 32 or 64-bit integer.
template <class F> void withInteger(Decoder &d, Type type, F function) {
  d.checkType(type.isInteger() && type.bits >= 16);
  bool isSigned = type.kind == Type::Signed;
  if (type.bits == 16)
    return isSigned ? function(int16_t{0}) : function(uint16_t{0});
  if (type.bits == 32)
    return isSigned ? function(int32_t{0}) : function(uint32_t{0});
  return isSigned ? function(int64_t{0}) : function(uint64_t{0});
}

/// The same with the unsigned type of that width, where the sign is irrelevant.
template <class F> void withBits(Decoder &d, Type type, F function) {
  d.checkType(type.width() >= 16);
  if (type.width() == 16)
    return function(uint16_t{0});
  return type.width() == 32 ? function(uint32_t{0}) : function(uint64_t{0});
}

/// The outcomes of a comparison. setp holds the set of those that make it true.
enum Relation : uint32_t { Less = 1, Equal = 2, Greater = 4, Unordered = 8 };
template <class T> uint32_t relate(T a, T b) {
  return a < b ? Less : a == b ? Equal : a > b ? Greater : Unordered;
}

using OpcodeTable = std::map<std::string_view, void (*)(Decoder &)>;
OpcodeTable integerOpcodes();
OpcodeTable floatOpcodes();
OpcodeTable moveOpcodes();
OpcodeTable memoryOpcodes();
OpcodeTable warpOpcodes();

} // namespace ptxsim

#endif
