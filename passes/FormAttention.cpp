#include "Support/ConstantFolder.h"
#include "fusec/Passes/Passes.h"

#include "mlir/IR/Matchers.h"

namespace fusec {

#define GEN_PASS_DEF_FORMATTENTIONPASS
#include "fusec/Passes/Passes.h.inc"

namespace {

/// What computes the elements of `value`, whichever maps that is spread over,
/// and whatever precision it is kept in.
Value originalOf(Value value) {
  if (auto map = value.getDefiningOp<MapOp>())
    return originalOf(
        map.getYielded()[cast<OpResult>(value).getResultNumber()]);
  if (isa_and_present<arith::ExtFOp, arith::TruncFOp>(value.getDefiningOp()))
    return originalOf(value.getDefiningOp()->getOperand(0));
  auto argument = dyn_cast<BlockArgument>(value);
  auto map =
      argument ? dyn_cast<MapOp>(argument.getOwner()->getParentOp()) : nullptr;
  return map ? originalOf(map.getOperand(argument.getArgNumber())) : value;
}

template <typename Op> Op as(Value value) {
  return originalOf(value).getDefiningOp<Op>();
}

bool same(Value a, Value b) { return originalOf(a) == originalOf(b); }

bool equals(Value value, double number) {
  value = originalOf(value);
  Attribute known;
  if (isConstant(value))
    known = uniformValueOf(value);
  else
    matchPattern(value, m_Constant(&known));
  auto real = dyn_cast_if_present<FloatAttr>(known);
  return real && real.getValueAsDouble() == number;
}

/// The weights of a product, where they are the softmax of its rows.
class Softmax {
public:
  /// `former` may read them too, since it is about to go.
  Softmax(ContractOp product, Operation *former)
      : shape(shapeOf(product.getLhs())), former(former) {
    Value weights = product.getLhs();
    arith::CmpFOp test;
    if (auto choice = as<arith::SelectOp>(weights)) {
      test = as<arith::CmpFOp>(choice.getCondition());
      if (!test || !equals(choice.getTrueValue(), 0))
        return;
      weights = choice.getFalseValue();
    }
    ReduceOp peak = peakOf(weights);
    if (peak && test) {
      clearsNan = test.getPredicate() == arith::CmpFPredicate::UNE &&
                  same(test.getLhs(), weights) && same(test.getRhs(), weights);
      clearsHidden = test.getPredicate() == arith::CmpFPredicate::OEQ &&
                     same(test.getLhs(), peak) &&
                     equals(test.getRhs(), -INFINITY);
    }
    if (peak && (!test || clearsNan || clearsHidden) &&
        isPrivate(peak.getSource(), product))
      scores = peak.getSource();
  }

  /// Null if they are not.
  Value scores;
  bool clearsHidden = false, clearsNan = false;

private:
  ReduceOp totalOf(Value total, Combiner combiner, Value terms) const {
    auto op = as<ReduceOp>(total);
    return op && op.getCombiner() == combiner && !op.getBlock() &&
                   op.getAxes() == ArrayRef(std::ssize(shape) - 1) &&
                   shapeOf(op.getSource()) == shape &&
                   same(op.getSource(), terms)
               ? op
               : nullptr;
  }

  /// The maximum m, if the weights are exp(x - m) over their sum.
  ReduceOp peakOf(Value weights) const {
    Value powers, sum;
    if (auto quotient = as<arith::DivFOp>(weights)) {
      powers = quotient.getLhs();
      sum = quotient.getRhs();
    } else if (auto scaled = as<arith::MulFOp>(weights)) {
      auto inverse = as<arith::DivFOp>(scaled.getRhs());
      powers = scaled.getLhs();
      sum = inverse && equals(inverse.getLhs(), 1) ? inverse.getRhs() : Value();
    }
    auto power = sum && totalOf(sum, Combiner::Add, powers)
                     ? as<math::ExpOp>(powers)
                     : nullptr;
    auto gap = power ? as<arith::SubFOp>(power.getOperand()) : nullptr;
    return gap ? totalOf(gap.getRhs(), Combiner::Max, gap.getLhs()) : nullptr;
  }

  /// Whether all that is computed from `tensor` only goes into the weights.
  bool isPrivate(Value tensor, ContractOp product) const {
    return llvm::all_of(tensor.getUses(), [&](OpOperand &use) {
      Operation *user = use.getOwner();
      if (user == product || user == former)
        return use.getOperandNumber() == 0;
      return isa<MapOp, ReduceOp>(user) && user->getNumResults() == 1 &&
             user->isBeforeInBlock(product) &&
             isPrivate(user->getResult(0), product);
    });
  }

  Shape shape;
  Operation *former;
};

ArrayRef<Dim> batchOf(const Shape &shape) {
  return ArrayRef(shape).drop_back(2);
}

/// The source of `value`, if that is a reshape of nothing but a batch.
Value beforeRebatching(Value value) {
  auto reshape = value.getDefiningOp<ReshapeOp>();
  Value source = reshape ? reshape.getSource() : Value();
  return source && source.hasOneUse() && rankOf(source) >= 2 &&
                 ArrayRef(shapeOf(source)).take_back(2) ==
                     ArrayRef(shapeOf(value)).take_back(2)
             ? source
             : Value();
}

Value rebatch(GraphBuilder &builder, Value matrices, ArrayRef<Dim> batch) {
  Shape shape(batch);
  llvm::append_range(shape, ArrayRef(shapeOf(matrices)).take_back(2));
  return builder.reshape(matrices, shape);
}

bool broadcasts(ContractOp op) {
  return batchOf(shapeOf(op.getLhs())) != batchOf(shapeOf(op.getRhs()));
}

/// The product of activations that `scores` are maps of, or its reshape. Null
/// if there is none.
Value dotsBehind(Value scores) {
  if (auto map = scores.getDefiningOp<MapOp>()) {
    for (Value input : map.getInputs())
      if (shapeOf(input) == shapeOf(scores) &&
          llvm::all_equal(input.getUsers()))
        if (Value dots = dotsBehind(input))
          return dots;
    return {};
  }
  Value inner = beforeRebatching(scores);
  auto product = (inner ? inner : scores).getDefiningOp<ContractOp>();
  return product && elementOf(product).isF32() &&
                 !isConstant(originOf(product.getRhs())) &&
                 !(inner && broadcasts(product))
             ? scores
             : Value();
}

/// `dots` without a reshape, which moves to the product's operands.
Value withoutReshape(Value dots) {
  auto product = storageOf(dots).getDefiningOp<ContractOp>();
  if (product.getResult() == dots)
    return dots;
  GraphBuilder builder(product);
  Shape shape = shapeOf(dots);
  Value queries = rebatch(builder, product.getLhs(), batchOf(shape));
  return builder.contract(queries,
                          rebatch(builder, product.getRhs(), batchOf(shape)));
}

/// Returns whether `product` has been replaced.
bool form(ContractOp product, Operation *former = nullptr) {
  constexpr int64_t Handful = 8;
  Softmax softmax(product, former);
  Value scores = softmax.scores, values = product.getRhs();
  Shape shape = shapeOf(product);
  if (!scores || !elementOf(scores).isF32() || !elementOf(product).isF32() ||
      isConstant(originOf(values)) ||
      batchOf(shapeOf(scores)) != batchOf(shape) ||
      provablyAtMost(shape.end()[-2], Handful) ||
      provablyAtMost(product.getTerms(), Handful))
    return false;
  // Exporters split the batch into heads just to add a mask.
  Value inner = broadcasts(product) ? Value() : beforeRebatching(scores);
  scores = inner ? inner : scores;
  Value dots = dotsBehind(scores);
  if (!dots)
    return false;

  GraphBuilder builder(product);
  Shape own = shapeOf(scores);
  if (inner)
    values = rebatch(builder, values, batchOf(own));
  own.back() = shape.back();
  auto attend = AttendOp::create(
      builder,
      builder.getFusedLoc({product.getLhs().getLoc(), product.getLoc()}),
      tensorType(own, elementOf(product)), scores, values, softmax.clearsHidden,
      softmax.clearsNan);
  if (Value direct = withoutReshape(dots); direct != dots)
    dots.replaceAllUsesWith(direct);
  Value result = builder.reshape(attend, shape);
  inheritRounding(result, product);
  product.replaceAllUsesWith(result);
  return true;
}

/// Networks for images multiply their values by the transposed weights.
void formTransposed(ContractOp product) {
  auto order = llvm::to_vector(llvm::seq(rankOf(product)));
  std::swap(order.back(), order.end()[-2]);
  auto view = product.getRhs().getDefiningOp<ViewOp>();
  if (!view || !view.isTranspose() || view.getAxes() != ArrayRef(order) ||
      !view->hasOneUse() || product.getZero())
    return;
  GraphBuilder builder(product);
  Value weights = view.getSource();
  auto swapped =
      builder.contract(weights, builder.transpose(product.getLhs(), order))
          .getDefiningOp<ContractOp>();
  inheritRounding(swapped, product);
  Value result = builder.transpose(swapped, order);
  if (form(swapped, view))
    product.replaceAllUsesWith(result);
}

struct FormAttention : impl::FormAttentionPassBase<FormAttention> {
  void runOnOperation() override {
    ConstantFolder folder(getOperation());
    folder.eraseDeadOps();
    for (ContractOp op : llvm::to_vector(getOperation().getOps<ContractOp>()))
      if (!form(op))
        formTransposed(op);
    folder.eraseDeadOps();
  }
};

} // namespace
} // namespace fusec
