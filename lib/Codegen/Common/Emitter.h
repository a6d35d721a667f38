// The thin layer that lets an emitter read like the loop nest that it emits.
#pragma once

#include "fusec/Graph/Ops.h"
#include "fusec/Target/Cpu.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

namespace fusec::codegen {

class Emitter;

/// An integer of the generated code. Constants fold as it is built.
class Index {
public:
  Index(int64_t value = 0) : number(value) {}
  Index(Emitter &emitter, Value value) : emitter(&emitter), value(value) {}

  bool isConstant() const { return !value; }
  bool is(int64_t other) const { return !value && number == other; }
  int64_t constant() const {
    assert(isConstant());
    return number;
  }

  friend Index operator+(Index a, Index b);
  friend Index operator-(Index a, Index b);
  friend Index operator*(Index a, Index b);
  /// For a dividend that is not negative and a positive divisor.
  friend Index operator/(Index a, Index b);
  friend Index operator%(Index a, Index b);
  /// For a count below the index's bits. Zeros come in at either end.
  friend Index operator<<(Index a, Index count);
  friend Index operator>>(Index a, Index count);
  friend Index min(Index a, Index b);
  friend Index max(Index a, Index b);
  /// A comparison gives 0 or 1; `&` combines those.
  friend Index operator<(Index a, Index b);
  friend Index operator&(Index a, Index b);
  friend Index operator^(Index a, Index b);
  friend Index select(Index condition, Index a, Index b);

private:
  friend class Emitter;
  friend class Pointer;
  template <typename Op> static Index apply(Index a, Index b, int64_t folded);

  Emitter *emitter = nullptr;
  Value value;
  int64_t number = 0;
};

inline Index operator<=(Index a, Index b) { return a < b + 1; }
inline Index ceilDiv(Index a, Index b) { return (a + b - 1) / b; }
inline Index clamp(Index a, Index low, Index high) {
  return min(max(a, low), high);
}

using Indices = SmallVector<Index, 4>;
using Values = SmallVector<Value, 12>;

inline Index product(ArrayRef<Index> factors) {
  return std::accumulate(factors.begin(), factors.end(), Index(1),
                         std::multiplies());
}
using fusec::product;

/// The row-major position of `coordinates`.
Index linearize(ArrayRef<Index> coordinates, ArrayRef<Index> extents);
/// Splits a row-major position into its coordinates.
Indices delinearize(Index position, ArrayRef<Index> extents);

/// The address of an element. Values in registers don't keep its signedness.
class Pointer {
public:
  Pointer() = default;
  Pointer(Emitter &emitter, Value address, Type element)
      : address(address), element(element), emitter(&emitter) {}
  Pointer operator+(Index elements) const;
  Pointer as(Type other) const { return {*emitter, address, other}; }

  Pointer alignedTo(int64_t bytes) const {
    Pointer aligned = *this;
    aligned.alignment = bytes;
    return aligned;
  }

  Value address;
  Type element;
  /// In bytes, where more is known than that it suits the element.
  int64_t alignment = 0;

private:
  Emitter *emitter = nullptr;
};

/// A vector of `width` elements, of which only the first `active`, at least
/// one, exist in memory. A width of 1 is a scalar.
struct Lanes {
  Lanes(int64_t width = 1) : width(width), active(width) {}
  Lanes(int64_t width, Index active) : width(width), active(active) {}
  int64_t width;
  Index active;
  /// Whether the first lane's coordinate is a multiple of `width`.
  bool isAligned = false;
};

/// The signless type in which memory holds `element`. A bool is a byte.
inline Type storedType(Type element) {
  return element.isInteger(1) ? IntegerType::get(element.getContext(), 8)
                              : scalarType(element);
}

inline int64_t widthOf(Value value) {
  auto vector = dyn_cast<VectorType>(value.getType());
  return vector ? vector.getNumElements() : 1;
}

/// Writes the body of one function.
class Emitter : public ImplicitLocOpBuilder {
public:
  /// Starts a function at the end of `module`.
  Emitter(ModuleOp module, StringRef name, TypeRange arguments,
          TypeRange results = {});

  func::FuncOp function() const { return emitted; }
  /// For a function that runs once and may be long. LLVM's time on such a one
  /// grows faster than its gain.
  void leaveUnoptimized() {
    emitted->setAttr("passthrough", getStrArrayAttr({"noinline", "optnone"}));
  }
  /// Tells LLVM that the buffers of `kernel`, which are the last arguments so
  /// far, don't overlap, unless it updates one.
  void separateBuffers(FusedOp kernel);
  Value argument(unsigned position) { return emitted.getArgument(position); }
  /// The values of `names` are at `table`, for index(Dim), which forgets what
  /// it has computed.
  void bindSymbols(ArrayRef<StringRef> names, Value table);
  /// Instead, makes indices 32 bits wide, and each symbolic extent a further
  /// argument, which `extents` lists for the caller to compute.
  void receiveExtents(Shape &extents);

  /// Computed once, at the function's start.
  Index index(Dim dim);
  Indices indices(ArrayRef<Dim> dims);
  /// Where `tap` of `output` lies in the source, once that is spread.
  Index tapAt(const WindowAxis &axis, Index output, Index tap = 0) {
    Index first = output * axis.stride - index(axis.before);
    return first + tap * axis.dilation;
  }
  /// An integer that is wider than an index saturates.
  Index index(Value integer);
  Type indexType() { return getIntegerType(received ? 32 : 64); }
  Value value(Index index);
  Value value(Index index, Type integer) {
    return resize(value(index), integer);
  }
  Value condition(Index zeroOrOne);
  /// The inverse.
  Index holds(Value condition) {
    return index(arith::ExtUIOp::create(*this, indexType(), condition));
  }
  /// Until bindSymbols, index(Dim) notes here what doesn't fit 64 bits.
  void watchOverflow() { overflow = Index(0); }
  Index overflowed() const { return overflow.value_or(0); }

  using Body = function_ref<void(Index)>;
  using CarryingBody = function_ref<Values(Index, const Values &)>;
  void loop(Index begin, Index end, Body body) { loop(begin, end, 1, body); }
  void loop(Index begin, Index end, Index step, Body body);
  Values loop(Index begin, Index end, Index step, const Values &initial,
              CarryingBody body);
  void when(Index test, function_ref<void()> then,
            function_ref<void()> otherwise = nullptr);
  /// What `then` gives if `test` holds, or else `otherwise`.
  Value choose(Index test, function_ref<Value()> then, Value otherwise);
  Values choose(Index test, function_ref<Values()> then,
                const Values &otherwise);
  /// Covers [begin, end) with whole vectors, then a partial one.
  void forEachVector(Index begin, Index end, int64_t width,
                     function_ref<void(Index, Lanes)> body);
  /// Carries `sums` through such vectors of [0, count). Their inactive lanes
  /// stay as they were.
  Value foldVectors(Index count, int64_t width, Value sums,
                    function_ref<Value(Index, Lanes, Value)> body);
  /// Covers [0, count) with vectors, but where it can, with a last whole vector
  /// that overlaps the one before.
  void coverWithVectors(Dim count, int64_t width,
                        function_ref<void(Index, Lanes)> body);
  /// Covers the row-major positions [begin, end) of `extents` with stretches of
  /// the last axis: `body(other coordinates, first, end)`.
  void forEachStretch(Index begin, Index end, ArrayRef<Index> extents,
                      function_ref<void(Indices, Index, Index)> body);

  /// Lane `i` is at `from + i*stride`. Inactive lanes hold anything.
  Value load(Pointer from, Lanes lanes = {}, Index stride = 1);
  /// The same, converted to `element`.
  Value loadAs(Type element, Pointer from, Lanes lanes = {}, Index stride = 1);
  /// Lane `i` is at `from + offsets[i]`.
  Value gather(Pointer from, Value offsets);
  /// Lanes outside [first, end) are not read, and hold `fill`.
  Value loadBetween(Pointer from, int64_t width, Index first, Index end,
                    Value fill);
  void store(Value value, Pointer to, Lanes lanes = {}, Index stride = 1);
  /// Asks for the cache line at `from`, which need not exist, to be brought
  /// to the cache of that `level`.
  void prefetch(Pointer from, uint32_t level = 2);
  Index loadIndex(Pointer from) { return index(load(from)); }

  Type widen(Type scalar, int64_t width);
  Value splat(Value scalar, int64_t width);
  Value constant(TypedAttr scalar, int64_t width = 1);
  Value zero(Type scalar, int64_t width) {
    return constant(getZeroAttr(scalarType(scalar)), width);
  }
  /// One scalar stays a scalar.
  Value vectorOf(ArrayRef<Value> scalars);
  Value lane(Value vector, int64_t number);
  /// Joins a vector's halves until one lane is left.
  Value foldLanes(Value vector, function_ref<Value(Value, Value)> join);
  /// 0, 1, 2, ...
  Value iota(Type integer, int64_t width);
  /// True in the lanes [first, end).
  Value laneMask(int64_t width, Index first, Index end);
  /// Between floating-point types, lane by lane.
  Value convert(Value value, Type scalar);
  /// To an integer type that is at least as wide.
  Value extend(Value value, Type scalar, bool isUnsigned);
  Value add(Value a, Value b);
  Value subtract(Value a, Value b);
  /// Lane `i` is lane `picks[i]` of both vectors, end to end.
  Value shuffle(Value first, Value second, ArrayRef<int64_t> picks);
  /// Calls one of LLVM's, whose `name` leaves out `llvm.`.
  Value intrinsic(const Twine &name, Type result, ValueRange arguments);
  /// a*b + sum, fused where the processor can.
  Value multiplyAdd(Value a, Value b, Value sum);

  /// On the stack, aligned to a cache line.
  Pointer allocate(Type element, int64_t count);
  /// In the library's read-only data.
  Pointer constantBytes(ArrayRef<int8_t> bytes);
  Type pointerType() { return LLVM::LLVMPointerType::get(getContext()); }
  Pointer pointer(Value address, Type element) {
    return {*this, address, element};
  }

  /// If not, a partial vector of known length is stored in pieces.
  bool hasFastMasks() const { return cpu && cpu->hasFastMaskedStores(); }

  /// Null unless this is a CPU's kernel.
  const Cpu *cpu = nullptr;
  /// What the address of every tensor is a multiple of.
  int64_t tensorAlignment = 1;

private:
  Index evaluate(const Atom &atom);
  /// As an `f64`.
  Value evaluate(const Real &real);
  Index round(const Atom &atom);
  template <typename RealOp> Index checked(Index a, Index b, Index plain);
  Value resize(Value integer, Type type);
  /// Between `i1` in registers and bytes in memory.
  Value fromStored(Value value, Type element);
  Value toStored(Value value);

  func::FuncOp emitted;
  /// Ends the code that computes extents, which dominates everything else.
  Operation *prologueEnd = nullptr;
  SmallVector<StringRef> symbolNames;
  Value symbolTable;
  Shape *received = nullptr;
  DenseMap<const Atom *, Index> atoms;
  std::optional<Index> overflow;
};

} // namespace fusec::codegen
