// Products on tensor cores. Each warp has a rectangle of the instruction's
// fragments.
//
// Both slices keep the reduction contiguous, so one form of ldmatrix loads all
// operands: it hands lane 4r + q the q-th four bytes of row r's chunk, which is
// where mma.sync wants them for 16-bit types and for TF32 alike. Of the result,
// that lane holds columns 2q and 2q + 1 of rows r and r + 8.
#include "Multiplier.h"

#include "fusec/Target/Instruction.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"

namespace fusec::codegen {
namespace {

/// Of one thread.
constexpr int64_t FragmentSums = 4;

class MmaMultiplier : public Multiplier {
public:
  MmaMultiplier(MmaAttr schedule, const Kernel &kernel, Index thread)
      : e(kernel.e),
        instruction(*Instruction::named(schedule.getBlock().getInstruction())),
        run(schedule.getBlock().getLanes()), lane(thread % Gpu::WarpSize),
        hasRoundedWeights(kernel.op.getPacking() &&
                          kernel.op.getPacking().getTf32()) {
    BlockAttr tile = schedule.getBlock();
    int64_t warpColumns = schedule.getWarpColumns(),
            across = tile.getColumns() / warpColumns;
    int64_t warpRows =
        tile.getRows() * across * Gpu::WarpSize / tile.getThreads();
    rows = warpRows / instruction.rows;
    columns = warpColumns / instruction.columns;
    Index warp = thread / Gpu::WarpSize;
    top = warp / across * warpRows;
    left = warp % across * warpColumns;
  }

  /// A lane's pairs of columns in run/2 neighbouring fragments form one run.
  Index columnAt(Index row) const override {
    Index within = row % (4 * run);
    Index fragment = within / instruction.columns,
          q = within % instruction.columns / 2;
    Index start = row - within;
    start = start + q * run;
    return start + fragment * 2 + row % 2;
  }

  Values multiply(Slice pixels, Slice weights, Values sums) const override {
    for (int64_t chunk = 0; chunk < pixels.chunks; chunk += 2) {
      // Two fragments of weights, each as its two chunks.
      Values b;
      Index weightRow = left + lane / 16 * 8;
      weightRow = weightRow + lane % 8;
      for (int64_t column = 0; column < columns; column += 2)
        b.append(
            loadMatrices(weights.chunk(weightRow, lane / 8 % 2,
                                       column * instruction.columns, chunk),
                         hasRoundedWeights));
      for (int64_t row : llvm::seq(rows)) {
        // Upper and lower rows of one chunk, then of the next.
        Index at = top + lane % 16;
        Values a = loadMatrices(
            pixels.chunk(at, lane / 16, row * instruction.rows, chunk),
            /*isRounded=*/false);
        for (int64_t column : llvm::seq(columns)) {
          auto c = MutableArrayRef(sums).slice(
              (row * columns + column) * FragmentSums, FragmentSums);
          // An instruction takes one chunk, or both.
          int64_t chunks = instruction.depth * byteWidth(pixels.first.element) /
                           Gpu::VectorBytes;
          for (int64_t first = 0; first < 2; first += chunks)
            mma(pixels.first.element, ArrayRef(a).slice(2 * first, 2 * chunks),
                ArrayRef(b).slice(2 * column + first, chunks), c);
        }
      }
    }
    return sums;
  }

  SmallVector<Run> runs() const override {
    SmallVector<Run> all;
    for (int64_t row : llvm::seq(2 * rows))
      for (int64_t column = 0; column < columns; column += run / 2) {
        Index at = top + lane / 4 + row * (instruction.rows / 2);
        all.push_back(
            {at, left + lane % 4 * run + column * instruction.columns});
        for (int64_t i : llvm::seq(run))
          all.back().sums.push_back((row / 2 * columns + column + i / 2) *
                                        FragmentSums +
                                    row % 2 * 2 + i % 2);
      }
    return all;
  }

private:
  Values unpack(Value record) const {
    Values fields;
    for (int64_t field : llvm::seq<int64_t>(4))
      fields.push_back(
          LLVM::ExtractValueOp::create(e, record, ArrayRef(field)));
    return fields;
  }

  Type fourOf(Type type) const {
    return LLVM::LLVMStructType::getLiteral(e.getContext(),
                                            {type, type, type, type});
  }

  /// Four 8x16-byte matrices; lanes 8m to 8m + 7 name the rows of the m-th.
  Values loadMatrices(Pointer row, bool isRounded) const {
    Values registers = unpack(NVVM::LdMatrixOp::create(
        e, fourOf(e.getI32Type()), row.address, 4, NVVM::MMALayout::row,
        NVVM::LdStMatrixShapeAttr::get(e.getContext(), 8, 8),
        NVVM::LdStMatrixEltType::B16));
    Type element = row.element;
    for (Value &bits : registers) {
      if (element.isF16())
        bits = LLVM::BitcastOp::create(e, e.widen(element, 2), bits);
      // The tensor cores would cut the mantissa off, which biases every sum.
      if (instruction.rounds && !isRounded)
        bits = NVVM::ConvertFloatToTF32Op::create(
            e, e.getI32Type(), LLVM::BitcastOp::create(e, element, bits),
            NVVM::FPRoundingMode::RNA);
    }
    return registers;
  }

  void mma(Type element, ArrayRef<Value> a, ArrayRef<Value> b,
           MutableArrayRef<Value> c) const {
    NVVM::MMATypes type = element.isF16()    ? NVVM::MMATypes::f16
                          : element.isBF16() ? NVVM::MMATypes::bf16
                                             : NVVM::MMATypes::tf32;
    llvm::copy(unpack(NVVM::MmaOp::create(
                   e, fourOf(e.getF32Type()), a, b, ArrayRef<Value>(c),
                   {instruction.rows, instruction.columns, instruction.depth},
                   std::nullopt, std::nullopt, std::array{type, type},
                   std::array{NVVM::MMALayout::row, NVVM::MMALayout::col})),
               c.begin());
  }

  Emitter &e;
  const Instruction &instruction;
  /// A warp's fragments along each side, and the columns in a run.
  int64_t rows, columns, run;
  Index lane, top, left;
  bool hasRoundedWeights;
};

} // namespace

template <> void emit(MmaAttr schedule, Launches &launches) {
  emitBlocks<MmaMultiplier>(schedule, launches);
}

} // namespace fusec::codegen
