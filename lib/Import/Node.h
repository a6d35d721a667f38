// All that an operator's import function works with.
#pragma once

#include "Evaluator.h"
#include "Program.h"
#include "Sequences.h"

#include "fusec/Graph/Scalar.h"

#include "llvm/ADT/UniqueVector.h"

namespace fusec::importer {

/// What the nodes of one model share.
struct ModelState {
  TensorReader tensors;
  Guards guards;
  Evaluator evaluator{guards};
  /// See ImportOptions.
  bool slopesAreChannels = false;
  std::optional<int64_t> maxIterations;
  std::map<std::string, std::pair<int64_t, int64_t>> dims;
  /// By slot.
  std::vector<Value> values;
  std::vector<bool> isRead;
  /// The initializers of four bits, whose values are bytes.
  DenseSet<Slot> nibbles;
  /// See findLooseRanks.
  DenseSet<Slot> looseRanks;
  Sequences sequences;
  size_t importedNodes = 0;

  /// The names of the inputs' symbols, fixed ones too, and of the derived ones.
  std::set<std::string> earlySymbols;
  std::vector<OwningOpRef<DeriveOp>> derived;
  /// The names that `--dim` may give, and the node behind each plain size.
  std::set<std::string> sizeNames;
  llvm::UniqueVector<std::pair<const Call *, int64_t>> sizes;
  /// For a size from the data, the input that `--const` could fix it with.
  llvm::StringMap<std::optional<StringRef>> settings;
  /// Of the loops around the node that is being imported.
  Shape counters;
};

using Integers = SmallVector<int64_t>;

/// An axis of a tensor of `rank`, counted from the front.
int64_t normalizeAxis(int64_t axis, int64_t rank);

/// One ONNX node, and a builder at its location.
///
/// Inputs and attributes go by their names in the standard. Many attributes
/// became inputs in a later opset; `has` and the getters of values look for
/// both, so that one function serves every version. An attribute that the
/// function never asks for is an error.
class Node : public GraphBuilder {
public:
  Node(const Call &call, ArrayRef<Value> inputs, ModelState &state, Block *end);
  /// Runs the operator's function.
  Results import();

  int64_t opset() const { return call.opset; }
  size_t outputCount() const { return call.outputs.size(); }
  bool hasOutput(size_t index) const;
  /// Whether anything needs that output.
  bool isRead(size_t index) const;
  Guards &guards() { return state.guards; }
  bool slopesAreChannels() const { return state.slopesAreChannels; }
  template <typename... Arguments>
  void warn(StringRef pattern, const Arguments &...arguments) {
    emitWarning(call.label() + ": " + phrase(pattern, arguments...));
  }

  //===--- Inputs and attributes ------------------------------------------===//

  ArrayRef<Value> inputs() const { return operands; }
  /// Null if the input is omitted.
  Value operator[](StringRef name) const;
  bool has(StringRef name);
  /// For attributes that have no effect on inference.
  void ignore(ArrayRef<StringRef> names);

  /// Without a default these fail if the value is missing. They fail too on an
  /// input that is not known at compile time.
  int64_t integer(StringRef name, std::optional<int64_t> fallback = {});
  double real(StringRef name, std::optional<double> fallback = {});
  bool flag(StringRef name, bool fallback = false);
  Integers integers(StringRef name);
  std::vector<double> reals(StringRef name);
  /// Each value, which may depend on the symbols or on the data.
  Elements elements(StringRef name);
  /// The same as extents. One from the data fails the run if it is negative.
  Shape dims(StringRef name);
  StringRef text(StringRef name);
  SmallVector<StringRef> texts(StringRef name);
  /// A string, which must be one of `choices`. The first is the default.
  StringRef choice(StringRef name, ArrayRef<StringRef> choices);
  /// An element type, given by its code. 0 stands for the default.
  Type type(StringRef name, Type fallback);
  /// An attribute that is a number, a list or a tensor, dense or sparse.
  HostTensor tensor(StringRef name);

  /// Axes of a tensor of `rank`, counted from the front, without repeats.
  Integers axes(StringRef name, int64_t rank);
  int64_t axis(int64_t rank, std::optional<int64_t> fallback = {});
  /// Null unless `value` is a constant, or is computed from constants.
  HostTensor constantOf(Value value);
  /// The input of the model that keeps `value` from being constant, if it is a
  /// setting that `--const` could bind, rather than what the model is run on.
  std::optional<StringRef> settingBehind(Value value);

  //===--- Shapes ---------------------------------------------------------===//

  /// These fail with the message if the condition is never true, and build a
  /// guard with it if that depends on the symbols.
  template <typename... Arguments>
  void requireAtMost(Dim a, Dim b, StringRef pattern,
                     const Arguments &...arguments) {
    require(a, b, false, [&] { return phrase(pattern, arguments...); });
  }
  template <typename... Arguments>
  void requireEqual(Dim a, Dim b, StringRef pattern,
                    const Arguments &...arguments) {
    require(a, b, true, [&] { return phrase(pattern, arguments...); });
  }
  void requireRank(StringRef input, int64_t least, int64_t most = MaxRank);

  /// The shape to which all of `shapes` broadcast. A symbolic extent may turn
  /// out to be 1.
  Shape broadcastShapes(ArrayRef<Shape> shapes);
  /// Gives `value` the last extents of `shape`, but for a constant 1. The
  /// caller has required them to broadcast.
  Value conform(Value value, ArrayRef<Dim> shape);
  /// The input `name`, conformed to `shape`, which it must not enlarge.
  Value broadcastable(StringRef name, ArrayRef<Dim> shape);
  /// The input `name`, which must have exactly `shape`.
  Value shaped(StringRef name, ArrayRef<Dim> shape);

  //===--- Building -------------------------------------------------------===//

  /// A map over inputs that broadcast: `apply({x, y}, [](Scalar a, Scalar b) {
  /// return a + b; })`. The body decides the element type.
  template <size_t Count, typename Body>
  Value apply(const Value (&inputs)[Count], Body body) {
    return applyToAll(inputs, [&](ArrayRef<Scalar> x) {
      return [&]<size_t... Index>(std::index_sequence<Index...>) {
        return body(x[Index]...);
      }(std::make_index_sequence<Count>());
    });
  }
  Value applyToAll(ArrayRef<Value> inputs,
                   function_ref<Scalar(ArrayRef<Scalar>)> body);
  /// A map without inputs.
  Value generate(ArrayRef<Dim> shape, function_ref<Scalar()> body);
  /// A map over inputs that already broadcast to `shape`.
  Value generate(ArrayRef<Dim> shape, ArrayRef<Value> inputs,
                 function_ref<Scalar(ArrayRef<Scalar>)> body);
  /// In a map's body: the position along `axis`, and an extent, both as i64.
  Scalar index(int64_t axis);
  Scalar extent(Dim dim);
  /// The same for a formula, as f64.
  Scalar formula(const Real &value);

  /// A constant of rank 0.
  Value scalar(double value, Type element);
  /// Half-precision floats become f32; other types stay.
  Value widened(Value source);
  /// Between [N, C, spatial...] and [N, spatial..., C].
  Value channelsLast(Value source);
  Value channelsFirst(Value source);
  /// Repeats along each axis: each element (aabb) or else the whole (abab).
  Value repeat(Value source, ArrayRef<Dim> counts, bool eachElement);

  const Call &call;
  ModelState &state;
  /// How many plain sizes it has taken from the data.
  int64_t sizeCount = 0;

private:
  void require(Dim a, Dim b, bool equal, function_ref<std::string()> message,
               StringRef hint = "");
  void requireBroadcast(Dim from, Dim to, function_ref<std::string()> message);
  onnx::AttributeProto *attribute(StringRef name);
  HostTensor knownConstant(StringRef name, bool floats);

  ArrayRef<Value> operands;
  SmallVector<StringRef> inputNames;
  llvm::SmallDenseSet<StringRef, 8> asked;
};

} // namespace fusec::importer
