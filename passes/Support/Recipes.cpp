// The book is a function that holds a copy of each folded op, on constants of
// its own. A constant's blob tells which recipe gave it.
#include "Recipes.h"

#include "fusec/Passes/Packer.h"

namespace fusec {

constexpr StringLiteral BookName = "recipes", PackerName = "packer";
/// On an op in the book: the values of the constants that it gave.
constexpr StringLiteral GaveAttrName = "fc.gave";
/// On a constant that has a recipe: the bytes that the recipe starts from.
constexpr StringLiteral StoredAttrName = "fc.stored";
/// On a constant that has had several readers.
constexpr StringLiteral SharedAttrName = "fc.shared";

static func::FuncOp addFunction(ModuleOp module, StringRef name) {
  auto builder = OpBuilder::atBlockBegin(module.getBody());
  auto function = func::FuncOp::create(builder, module.getLoc(), name,
                                       builder.getFunctionType({}, {}));
  builder.setInsertionPointToEnd(function.addEntryBlock());
  func::ReturnOp::create(builder, module.getLoc());
  return function;
}

void keepRecipes(ModuleOp module) { addFunction(module, BookName); }

/// The book is its module's first, where no search is needed.
Recipes::Recipes(func::FuncOp function)
    : isPacker(function.getName() == PackerName) {
  auto first = dyn_cast<func::FuncOp>(function->getBlock()->front());
  if (first && first.getName() == BookName)
    book = first;
}

bool Recipes::mayNeed(ConstantOp constant) const {
  return isPacker || (book && !constant->hasAttr(StoredAttrName));
}

/// Whether a kernel gives for `op` what the interpreter did, but for a last
/// bit. Kernels approximate some functions, and add up in less precision. A
/// table of angles made from such results would be far off.
static bool isRepeatable(Operation *op) {
  auto map = dyn_cast<MapOp>(op);
  if (!map)
    return isa<ViewOp, ReshapeOp, ConcatOp, GatherOp, ContractOp>(op);
  // Nor may that bit decide a whole number, which could be an index.
  auto isReal = [](Value tensor) { return elementOf(tensor).isFloat(); };
  if (llvm::any_of(map.getInputs(), isReal) &&
      !llvm::all_of(map.getOutputs(), isReal))
    return false;
  return llvm::all_of(map.getBody(), [](Operation &scalar) {
    return !isa<math::MathDialect>(scalar.getDialect()) ||
           isa<math::AbsFOp, math::CeilOp, math::CosOp, math::FloorOp,
               math::RoundEvenOp, math::SinOp, math::SqrtOp>(scalar);
  });
}

/// What it costs to start a recipe from `constant`. One that others read too is
/// stored anyway.
static int64_t bytesToStore(ConstantOp constant) {
  if (!constant->hasOneUse())
    constant->setAttr(SharedAttrName, UnitAttr::get(constant.getContext()));
  if (constant->hasAttr(SharedAttrName))
    return 0;
  auto earlier = constant->getAttrOfType<IntegerAttr>(StoredAttrName);
  return earlier ? earlier.getInt() : byteSize(constant).constant();
}

void Recipes::record(Operation *op, ValueRange constants) {
  if (!book || !isRepeatable(op))
    return;
  int64_t stored = 0;
  for (Value operand : op->getOperands())
    stored += bytesToStore(operand.getDefiningOp<ConstantOp>());
  auto gave = llvm::map_to_vector(constants, [](Value constant) -> Attribute {
    return constant.getDefiningOp<ConstantOp>().getValue();
  });
  // A tie goes to the operands, which other variants store too.
  if (byteSize(constants[0]).constant() < stored ||
      !llvm::all_of(gave, llvm::IsaPred<DenseResourceElementsAttr>))
    return;

  OpBuilder builder(book.front().getTerminator());
  IRMapping copies;
  for (Value operand : op->getOperands())
    builder.clone(*operand.getDefiningOp(), copies);
  builder.clone(*op, copies)->setAttr(GaveAttrName, builder.getArrayAttr(gave));
  for (Value constant : constants)
    constant.getDefiningOp()->setAttr(StoredAttrName,
                                      builder.getI64IntegerAttr(stored));
}

func::FuncOp buildPacker(ModuleOp module, ArrayRef<ElementsAttr> constants) {
  auto book = module.lookupSymbol<func::FuncOp>(BookName);
  DenseMap<Attribute, Operation *> recipes;
  for (Operation &op : book.front())
    if (auto gave = op.getAttrOfType<ArrayAttr>(GaveAttrName))
      for (Attribute value : gave)
        recipes[value] = &op;
  auto valueOf = [](Value constant) {
    return constant.getDefiningOp<ConstantOp>().getValue();
  };

  // Depth first, so that few weights are half packed at a time.
  func::FuncOp packer = addFunction(module, PackerName);
  OpBuilder builder(packer.front().getTerminator());
  DenseMap<Attribute, Value> made;
  for (SmallVector<ElementsAttr> wanted(llvm::reverse(constants));
       !wanted.empty();) {
    ElementsAttr value = wanted.back();
    Operation *recipe = recipes.lookup(value);
    if (!recipe && !made.contains(value))
      made[value] =
          ConstantOp::create(builder, module.getLoc(), value.getType(), value);
    if (made.contains(value)) {
      wanted.pop_back();
      continue;
    }
    IRMapping operands;
    for (Value operand : recipe->getOperands())
      if (Value ready = made.lookup(valueOf(operand)))
        operands.map(operand, ready);
      else
        wanted.push_back(valueOf(operand));
    if (wanted.back() != value)
      continue;
    Operation *step = builder.clone(*recipe, operands);
    for (auto [gave, result] :
         llvm::zip(cast<ArrayAttr>(step->removeAttr(GaveAttrName)),
                   step->getResults()))
      made[gave] = result;
  }

  auto results = llvm::map_to_vector(
      constants, [&](ElementsAttr value) { return made.at(value); });
  packer.front().getTerminator()->setOperands(results);
  packer.setType(builder.getFunctionType({}, ValueRange(results).getTypes()));
  book.erase();
  return packer;
}

} // namespace fusec
