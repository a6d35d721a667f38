// Images: inputs and outputs that are floats to the model, and rows of pixels
// to its user.
#pragma once

#include "fusec/Graph/Ops.h"

namespace fusec {

/// On a model's argument or result that is an image: its PixelsAttr.
constexpr llvm::StringLiteral ImageAttrName = "fc.image";

/// The symbols of the images' pitches, as they follow FusecCall::symbols.
SmallVector<StringRef> pitchesOf(func::FuncOp model);

/// The bytes of one pixel.
int64_t bytesOf(PixelsAttr pixels);
/// Channel `c` of the floats is byte `first + step*c` of a pixel.
struct ChannelOrder {
  int64_t first, step;
};
ChannelOrder orderOf(PixelsAttr pixels);
/// Whether the bytes of a row are just one float after another, all alike.
bool isUniform(PixelsAttr pixels);

/// Where the floats lie in an image.
struct PixelLayout {
  /// In bytes, with 0 for an axis of extent 1.
  Shape strides;
  /// None if there is only one channel.
  std::optional<size_t> channelAxis;
};
/// For the floats of `image` reshaped to `shape`. None if that joins two of
/// their axes.
std::optional<PixelLayout> layoutIn(Value image, PixelsAttr pixels,
                                    ArrayRef<Dim> shape);

} // namespace fusec
