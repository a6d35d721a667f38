#include "Support/ConstantFolder.h"
#include "Support/Conversion.h"
#include "fusec/Passes/Passes.h"

namespace fusec {

#define GEN_PASS_DEF_REQUANTIZEPASS
#include "fusec/Passes/Passes.h.inc"

namespace {

/// Whether `value` is a constant that stays finite when it is divided by a
/// fixed scale. An attention mask's does not, and 0 times infinity would be
/// NaN.
bool isModerate(Value value) {
  auto constant = value.getDefiningOp<ConstantOp>();
  return constant &&
         llvm::all_of(HostTensor(constant).values<double>(), [](double x) {
           return std::abs(x) < Conversion::MostScale;
         });
}

/// Divides values by `step`, a constant, with no work left for a run.
class Divider {
public:
  Divider(GraphBuilder &builder, Value step) : builder(builder), step(step) {}

  /// Null if `value` has no scale or constant that can take the division.
  Value divide(Value value) {
    if (isModerate(value))
      return divideConstant(value);
    if (std::optional<Conversion> conversion = scaledByConstant(value)) {
      conversion->scale = divideConstant(conversion->scale);
      return at(value, [&] {
        return conversion->dequantize(builder, conversion->source);
      });
    }
    auto map = value.getDefiningOp<MapOp>();
    if (!map || !value.hasOneUse() ||
        !Conversion::isJust<arith::AddFOp, arith::SubFOp, arith::MulFOp,
                            PReluOp>(map))
      return {};
    Operation &scalar = map.getBody().front();
    Value a = divide(map.getOperand(0)), b = map.getOperand(1);
    if (isa<arith::AddFOp, arith::SubFOp>(scalar) ||
        (!a && isa<arith::MulFOp>(scalar)))
      b = divide(b);
    if (!a && isa<arith::MulFOp>(scalar))
      a = map.getOperand(0);
    if (!a || !b)
      return {};
    if (isa<arith::AddFOp>(scalar) && dequantizing(a))
      return at(value, [&] { return multiplyAdd(shapeOf(value), a, b); });
    Operation *copy = builder.clone(*map);
    copy->setOperands({a, b});
    return copy->getResult(0);
  }

private:
  static std::optional<Conversion> scaledByConstant(Value value) {
    std::optional<Conversion> conversion = dequantizing(value);
    return conversion && isModerate(storageOf(conversion->scale))
               ? conversion
               : std::nullopt;
  }

  Value divideConstant(Value constant) {
    return builder.map<arith::DivFOp>(constant, builder.reshape(step, {}));
  }

  /// What `build` gives, in the name of the nodes behind `old`.
  Value at(Value old, function_ref<Value()> build) {
    Location own = builder.getLoc();
    builder.setLoc(old.getLoc());
    Value fresh = build();
    builder.setLoc(own);
    return fresh;
  }

  Value multiplyAdd(ArrayRef<Dim> shape, Value scaled, Value other) {
    Conversion conversion = *dequantizing(scaled);
    Type real = elementOf(scaled);
    Value scale = std::exchange(conversion.scale, filled(builder, {}, real, 1));
    Value steps = at(scaled, [&] {
      return conversion.dequantize(builder, conversion.source);
    });
    return builder.map(shape, real, {steps, scale, other}, [&](ValueRange x) {
      return math::FmaOp::create(builder, x[0], x[1], x[2]);
    });
  }

  GraphBuilder &builder;
  Value step;
};

/// Has `op` quantize with a scale of 1.
void takeOutDivision(MapOp op, Conversion conversion) {
  GraphBuilder builder(op);
  Value one = filled(builder, {}, builder.getF32Type(), 1);
  Value step = builder.reshape(std::exchange(conversion.scale, one), {});
  Value steps = Divider(builder, step).divide(conversion.source);
  if (!steps)
    steps = builder.map<arith::MulFOp>(conversion.source,
                                       builder.map<arith::DivFOp>(one, step));
  op.getResult(0).replaceAllUsesWith(conversion.quantize(builder, steps));
}

/// Replaces the map's input `number` by what `build` makes at its body's start.
void replaceInput(MapOp map, unsigned number,
                  function_ref<Value(OpBuilder &)> build) {
  auto builder = OpBuilder::atBlockBegin(&map.getBody());
  map.getBody().getArgument(number).replaceAllUsesWith(build(builder));
  map.getBody().eraseArgument(number);
  map.getInputsMutable().erase(number);
}

void dequantizeInside(MapOp map) {
  for (unsigned number : llvm::reverse(llvm::seq(map.getNumOperands()))) {
    Value input = map.getOperand(number);
    // What broadcasts is better dequantized once.
    if (!dequantizing(input) || shapeOf(input) != shapeOf(map.getResult(0)))
      continue;
    auto source = input.getDefiningOp<MapOp>();
    replaceInput(map, number, [&](OpBuilder &builder) {
      IRMapping scalars;
      for (Value scalar : source.getBody().getArguments())
        scalars.map(scalar, map.getBody().addArgument(scalar.getType(),
                                                      scalar.getLoc()));
      map.getInputsMutable().append(source.getInputs());
      map->setLoc(builder.getFusedLoc({source.getLoc(), map.getLoc()}));
      return builder.clone(source.getBody().front(), scalars)->getResult(0);
    });
  }
}

void inlineScalars(MapOp map) {
  for (unsigned number : llvm::reverse(llvm::seq(map.getNumOperands())))
    if (TypedAttr scalar = uniformValueOf(map.getOperand(number)))
      replaceInput(map, number, [&](OpBuilder &builder) {
        return arith::ConstantOp::create(builder, map.getLoc(), scalar);
      });
}

/// The maps that dequantize, or compute on what was dequantized.
SmallVector<MapOp> findQuantizedMaps(func::FuncOp model) {
  DenseSet<Operation *> found;
  for (Operation &op : model.front())
    if (Conversion::of<DequantizeOp>(&op) ||
        llvm::any_of(op.getOperands(), [&](Value operand) {
          return found.contains(operand.getDefiningOp());
        }))
      found.insert(&op);
  return llvm::filter_to_vector(model.getOps<MapOp>(),
                                [&](MapOp map) { return found.contains(map); });
}

struct Requantize : impl::RequantizePassBase<Requantize> {
  void runOnOperation() override {
    func::FuncOp model = getOperation();
    // What comes before those is quantized exactly, because pixels, say, can
    // lie on ties systematically.
    SmallVector<MapOp> maps = findQuantizedMaps(model);
    if (maps.empty())
      return;
    for (MapOp map : maps)
      if (std::optional<Conversion> conversion =
              Conversion::of<QuantizeOp>(map);
          conversion && conversion->isFixed())
        takeOutDivision(map, *conversion);

    ConstantFolder folder(model);
    folder.eraseDeadOps();
    for (Operation &op : llvm::make_early_inc_range(model.front()))
      folder.fold(&op);
    maps = findQuantizedMaps(model);
    llvm::for_each(maps, dequantizeInside);
    llvm::for_each(maps, inlineScalars);
    folder.eraseDeadOps();
  }
};

} // namespace
} // namespace fusec
