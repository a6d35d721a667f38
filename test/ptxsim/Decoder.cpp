#include "Decoder.h"

#include <algorithm>

namespace ptxsim {

std::optional<Type> parseType(std::string_view name) {
  static const std::map<std::string_view, Type> types = {
      {"b8", {Type::Bits, 8}},           {"b16", {Type::Bits, 16}},
      {"b32", {Type::Bits, 32}},         {"b64", {Type::Bits, 64}},
      {"u8", {Type::Unsigned, 8}},       {"u16", {Type::Unsigned, 16}},
      {"u32", {Type::Unsigned, 32}},     {"u64", {Type::Unsigned, 64}},
      {"s8", {Type::Signed, 8}},         {"s16", {Type::Signed, 16}},
      {"s32", {Type::Signed, 32}},       {"s64", {Type::Signed, 64}},
      {"f16", {Type::Float, 16}},        {"f32", {Type::Float, 32}},
      {"f64", {Type::Float, 64}},        {"f16x2", {Type::Float, 16, 2}},
      {"bf16", {Type::BFloat, 16}},      {"bf16x2", {Type::BFloat, 16, 2}},
      {"tf32", {Type::TensorFloat, 32}}, {"pred", {Type::Predicate, 1}},
  };
  auto found = types.find(name);
  return found == types.end() ? std::nullopt : std::optional(found->second);
}

static void decodeBarrier(Decoder &d) {
  if (d.take("cta"))
    d.require(0, 78);
  d.expect("sync");
  d.check(d.takeLiteral() < 16, "no such barrier");
}

/// The parser ends a basic block at each of these.
static OpcodeTable controlOpcodes() {
  return {
      {"bra", [](Decoder &d) { d.take("uni"); }},
      {"ret", [](Decoder &d) { d.take("uni"); }},
      {"exit", [](Decoder &) {}},
      {"bar", decodeBarrier},
      {"barrier",
       [](Decoder &d) {
         d.take("aligned");
         decodeBarrier(d);
       }},
  };
}

Instruction Decoder::decode(std::string_view fullName,
                            std::vector<Operand> parsed) {
  static const OpcodeTable floats = floatOpcodes(), others = [] {
    OpcodeTable table = controlOpcodes();
    for (auto part : {integerOpcodes, moveOpcodes, memoryOpcodes, warpOpcodes})
      table.merge(part());
    return table;
  }();

  name = fullName;
  operands = std::move(parsed);
  instruction = {};
  nextOperand = appended = addresses = 0;
  modifiers.clear();
  for (size_t dot = name.find('.'); dot != name.npos;) {
    size_t start = dot + 1;
    dot = name.find('.', start);
    modifiers.push_back(name.substr(start, dot - start));
  }

  auto first = std::ranges::find_if(modifiers, [](std::string_view modifier) {
    return parseType(modifier).has_value();
  });
  givesFloat =
      first != modifiers.end() && parseType(*first).value_or(Type()).isFloat();

  std::string_view opcode = name.substr(0, name.find('.'));
  auto namesFloat = [](std::string_view modifier) {
    return parseType(modifier).value_or(Type()).isFloat();
  };
  bool isFloat =
      floats.contains(opcode) &&
      (!others.contains(opcode) || std::ranges::any_of(modifiers, namesFloat));
  check(isFloat || others.contains(opcode), "unknown opcode");
  (isFloat ? floats : others).at(opcode)(*this);
  if (!modifiers.empty())
    check(false, concat("unknown modifier .", modifiers.front()));
  check(operandsLeft() == 0, "too many operands");
  return instruction;
}

void Decoder::check(bool condition, std::string_view problem) const {
  if (!condition)
    fail(InvalidPtx, "'", name, "': ", problem);
}

void Decoder::require(int target, int version) const {
  if (dialect.target < target)
    check(false,
          concat("needs .target sm_", target, ", not sm_", dialect.target));
  if (dialect.version < version)
    check(false, concat("needs .version ", version / 10, ".", version % 10));
}

bool Decoder::take(std::string_view modifier) {
  auto found = std::ranges::find(modifiers, modifier);
  if (found == modifiers.end())
    return false;
  modifiers.erase(found);
  return true;
}

bool Decoder::takeInOrder(std::string_view first, std::string_view second) {
  return std::ranges::find(modifiers, first) <
             std::ranges::find(modifiers, second) &&
         take(first) && take(second);
}

int Decoder::takeOneOf(std::initializer_list<std::string_view> choices) {
  for (const std::string_view &choice : choices)
    if (take(choice))
      return &choice - choices.begin();
  return -1;
}

int Decoder::expectOneOf(std::initializer_list<std::string_view> choices) {
  int taken = takeOneOf(choices);
  if (taken < 0) {
    std::string list;
    for (std::string_view choice : choices)
      list += concat(list.empty() ? "." : " or .", choice);
    check(false, "expected " + list);
  }
  return taken;
}

Type Decoder::peekType() const {
  for (std::string_view modifier : modifiers)
    if (std::optional<Type> type = parseType(modifier))
      return *type;
  fail(InvalidPtx, "'", name, "': missing or unknown type");
}

Type Decoder::takeType() {
  Type type = peekType();
  modifiers.erase(std::ranges::find(modifiers, std::optional(type), parseType));
  return type;
}

bool Decoder::takeRounding() {
  int taken = takeOneOf({"rn", "rz", "rm", "rp"});
  instruction.rounding = Rounding(std::max(taken, 0));
  return taken >= 0;
}

const Operand &Decoder::next() {
  check(operandsLeft() > 0, "too few operands");
  return operands[nextOperand++];
}

const Operand &Decoder::nextValues(int count) {
  const Operand &operand = next();
  if (operand.kind > Operand::Vector || std::ssize(operand.values) != count)
    check(false,
          concat("operand ", nextOperand, " should be ", count, " value(s)"));
  return operand;
}

int Decoder::vectorLength(size_t ahead) const {
  return ahead < operandsLeft() ? operands[nextOperand + ahead].values.size()
                                : 1;
}

void Decoder::append(const Value &value, int bits, Fit fit, bool written) {
  bool wider = fit == OrWider && value.reg && value.bits > bits;
  if (value.bits && value.bits != bits && !wider)
    check(false, concat("operand ", nextOperand, " has ", value.bits,
                        " bits, not ", bits));
  Register &slot = instruction.operands.at(appended++);
  bool wide = bits == 64;
  if (written) {
    check(value.isSink || (value.reg && value.reg->row >= FirstFreeRow),
          "the destination is not a register");
    slot = value.reg.value_or(Register{SinkRow, wide});
    holdsFloat[slot.row] = givesFloat;
  } else if (value.reg) {
    check(!wider || !name.starts_with("st.") || !holdsFloat[value.reg->row],
          "ptxas converts a float that is wider than its store");
    slot = *value.reg;
  } else {
    check(!value.isSink, "'_' cannot be read");
    uint64_t literal = bits == 1 ? value.literal != 0 : value.literal;
    auto [entry, isNew] =
        constants[wide].try_emplace(literal, Register{kernel.rows, wide});
    slot = entry->second;
    if (isNew) {
      kernel.rows += 1 + wide;
      kernel.constants.emplace_back(slot, literal);
    }
  }
}

void Decoder::destination(int bits, int count, Fit fit) {
  for (const Value &value : nextValues(count).values)
    append(value, bits, fit, true);
}

void Decoder::source(int bits, int count, Fit fit) {
  for (const Value &value : nextValues(count).values)
    append(value, bits, fit, false);
}

bool Decoder::destinationPair(int bits) {
  const Operand &operand = next();
  bool isPair = operand.kind == Operand::Pair;
  check(isPair || operand.kind == Operand::Scalar,
        "the destination is not a register");
  append(operand.values[0], bits, Exact, true);
  append(isPair ? operand.values[1] : Value{.isSink = true}, 1, Exact, true);
  return isPair;
}

void Decoder::address() {
  const Operand &operand = next();
  check(operand.kind == Operand::Address, "expected an address in brackets");
  instruction.offsets.at(addresses++) = operand.offset;
  append(operand.values[0], operand.values[0].bits == 32 ? 32 : 64, Exact,
         false);
}

void Decoder::sink() { append({.isSink = true}, 32, Exact, true); }

void Decoder::constant(uint64_t value) {
  append({.literal = value}, 32, Exact, false);
}

uint64_t Decoder::takeLiteral() {
  const Value &value = nextValues(1).values[0];
  check(!value.reg && !value.isSink, "expected a constant");
  return value.literal;
}

void Decoder::bindOperands(std::initializer_list<int> widths,
                           std::optional<uint32_t> extra) {
  destination(*widths.begin());
  for (int bits :
       std::span(widths).subspan(1, widths.size() - 1 - extra.has_value()))
    source(bits);
  if (extra)
    constant(*extra);
}

} // namespace ptxsim
