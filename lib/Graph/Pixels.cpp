#include "fusec/Graph/Pixels.h"

namespace fusec {

SmallVector<StringRef> pitchesOf(func::FuncOp model) {
  SmallVector<StringRef> pitches;
  auto add = [&](PixelsAttr pixels) {
    if (pixels)
      pitches.push_back(*pixels.getPitch().getValue()[0].symbolName());
  };
  for (unsigned number : llvm::seq(model.getNumArguments()))
    add(model.getArgAttrOfType<PixelsAttr>(number, ImageAttrName));
  for (unsigned number : llvm::seq(model.getNumResults()))
    add(model.getResultAttrOfType<PixelsAttr>(number, ImageAttrName));
  return pitches;
}

int64_t bytesOf(PixelsAttr pixels) {
  return pixels.getFormat() == "gray" ? 1 : std::ssize(pixels.getFormat());
}

ChannelOrder orderOf(PixelsAttr pixels) {
  if (bytesOf(pixels) == 1 || pixels.getMeans().size() == 1)
    return {0, 0};
  return pixels.getReversed() ? ChannelOrder{2, -1} : ChannelOrder{0, 1};
}

bool isUniform(PixelsAttr pixels) {
  return bytesOf(pixels) == pixels.getMeans().size() &&
         llvm::all_equal(pixels.getMeans().asArrayRef()) &&
         llvm::all_equal(pixels.getDeviations().asArrayRef());
}

std::optional<PixelLayout> layoutIn(Value image, PixelsAttr pixels,
                                    ArrayRef<Dim> shape) {
  struct Axis {
    Dim extent, stride;
    bool isChannel = false;
  };
  Shape whole = shapeOf(image);
  Dim pitch = pixels.getPitch().getValue()[0];
  SmallVector<Axis, 4> axes{
      {whole[0], whole[1] * pitch}, {whole[1], pitch}, {whole[2], whole[3]}};
  axes.insert(pixels.getPlanar() ? axes.begin() + 1 : axes.end(),
              {pixels.getMeans().size(), orderOf(pixels).step, true});
  llvm::erase_if(axes, [](const Axis &axis) { return axis.extent == 1; });

  PixelLayout layout{Shape(shape.size())};
  // The positions of the last of `axes` that the later ones of `shape` cover.
  Dim covered = 1;
  for (size_t axis : llvm::reverse(llvm::seq(shape.size()))) {
    if (shape[axis] == 1)
      continue;
    if (axes.empty())
      return std::nullopt;
    layout.strides[axis] = axes.back().stride * covered;
    if (axes.back().isChannel)
      layout.channelAxis = axis;
    covered = covered * shape[axis];
    if (covered == axes.back().extent) {
      axes.pop_back();
      covered = 1;
    }
  }
  return axes.empty() ? std::optional(layout) : std::nullopt;
}

static LogicalResult verifyImage(Operation *op, Value image, Value floats,
                                 PixelsAttr pixels) {
  int64_t channels = pixels.getMeans().size();
  if (rankOf(image) != 4 || shapeOf(image)[3] != bytesOf(pixels) ||
      pixels.getPitch().getValue().size() != 1)
    return op->emitOpError("needs an image of its format, and one pitch");
  if ((channels != 1 && channels != 3) ||
      pixels.getDeviations().size() != channels)
    return op->emitOpError("needs 1 or 3 means, and as many deviations");
  if (!layoutIn(image, pixels, shapeOf(floats)))
    return op->emitOpError() << "can't lay out " << toString(shapeOf(floats))
                             << " in " << toString(shapeOf(image));
  return success();
}

LogicalResult DecodeOp::verify() {
  return verifyImage(*this, getSource(), getResult(), getPixels());
}

LogicalResult EncodeOp::verify() {
  if (bytesOf(getPixels()) < getPixels().getMeans().size())
    return emitOpError("has more channels than bytes");
  return verifyImage(*this, getResult(), getSource(), getPixels());
}

} // namespace fusec
