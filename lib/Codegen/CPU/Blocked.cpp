// A matrix product of two activations.
#include "Blocking.h"

namespace fusec::codegen {
namespace {

class MatrixProduct : public BlockedProduct {
public:
  MatrixProduct(BlockedAttr schedule, const Kernel &kernel)
      : BlockedProduct(kernel, extentsOf(kernel), schedule.getTile(),
                       schedule.getBand(), schedule.getBlocking()),
        rowAxis(sharedRowAxis(kernel).value_or(kernel.domain.size() - 2)) {}

private:
  /// With one right operand, all rows that lie evenly are of one product.
  static std::optional<size_t> sharedRowAxis(const Kernel &kernel) {
    if (!kernel.matrices().productAxes.empty())
      return std::nullopt;
    return kernel.pixelAxis(&kernel.operand(0));
  }

  static Extents extentsOf(const Kernel &kernel) {
    Shape batch = kernel.domain;
    Dim columns = batch.pop_back_val(), rows = batch.pop_back_val();
    if (sharedRowAxis(kernel)) {
      rows = rows * product(batch);
      llvm::fill(batch, 1);
    }
    return {batch, rows, kernel.matrices().depth(), columns};
  }

  Matrix operand(unsigned number, const Indices &matrix, size_t rows) {
    const Access &access = kernel.operand(number);
    return {access.at(matrix), e.index(access.stride(rows)),
            e.index(access.stride(matrix.size() + 1))};
  }

  Matrix left(const Indices &matrix, Range rows, Range steps) override {
    Matrix source = operand(0, matrix, rowAxis).from(rows.first, steps.first);
    // In place, a transposed operand's steps would compete for a few cache
    // sets.
    if (blocking.getAcross() && source.rowStride.is(1)) {
      stageRows(e, {source.first, source.columnStride, 1}, steps.count,
                rows.count, strip, stripPitch, lanes, kernel.zeroPoint());
      return {strip, 1, stripPitch};
    }
    if (source.first.element == tiler.leftType)
      return source;
    Index pitch = e.index(roundUp(depth, lanes));
    stageRows(e, source, rows.count, steps.count, strip, pitch, lanes,
              kernel.zeroPoint());
    return {strip, pitch, 1};
  }

  void forEachRight(const Indices &matrix, Range steps,
                    function_ref<void(const Matrix &, Range)> body) override {
    body(operand(1, matrix, matrix.size()).from(steps.first, 0), steps);
  }

  Indices coordinates(const Indices &matrix, Index row, Index column) override {
    Indices at = matrix;
    at.append({0, column});
    at[rowAxis] = row;
    return at;
  }

  size_t rowAxis;
};

} // namespace

template <>
Dim emit(BlockedAttr schedule, const Kernel &kernel, const Task &task) {
  return MatrixProduct(schedule, kernel).emit(task);
}

} // namespace fusec::codegen
