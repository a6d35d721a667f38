// --image: an input or output of floats that its user sees as pixels.
#include "Ends.h"

#include "fusec/Graph/Builder.h"
#include "fusec/Graph/Control.h"
#include "fusec/Graph/Pixels.h"

namespace fusec {
namespace {

constexpr int64_t ChannelsLast[] = {0, 2, 3, 1};

class ImageDeclarer {
public:
  ImageDeclarer(func::FuncOp model, StringRef name, const ImageOptions &options)
      : model(model), name(name), options(options),
        builder(SourceNode{"--image", name.str()}.locate(model.getContext()),
                model.getContext()) {}

  llvm::Error declareInput(unsigned number) {
    BlockArgument input = model.getArgument(number);
    Type floats = input.getType();
    llvm::Expected<bool> isPlanar = findChannels(input, /*isOutput=*/false);
    if (!isPlanar)
      return isPlanar.takeError();
    auto [pixels, image] = describeImage(input, *isPlanar, number);
    builder.setInsertionPoint(
        &model.front(),
        llvm::find_if_not(model.front(), llvm::IsaPred<DeriveOp>));
    input.setType(image);
    auto decoded = DecodeOp::create(builder, floats, input, pixels);
    input.replaceAllUsesExcept(decoded, decoded);
    model.setArgAttr(number, ImageAttrName, pixels);
    return llvm::Error::success();
  }

  llvm::Error declareOutput(unsigned number) {
    Operation *end = model.front().getTerminator();
    Value floats = end->getOperand(number);
    llvm::Expected<bool> isPlanar = findChannels(floats, /*isOutput=*/true);
    if (!isPlanar)
      return isPlanar.takeError();
    // The last kernel should come to the pixels in their order in memory.
    if (*isPlanar && shapeOf(floats)[1] != 1) {
      floats = GraphBuilder(floats.getLoc(), firstEncoder())
                   .transpose(floats, ChannelsLast);
      *isPlanar = false;
    }
    auto [pixels, image] =
        describeImage(floats, *isPlanar, model.getNumArguments() + number);
    builder.setInsertionPoint(end);
    end->setOperand(number, EncodeOp::create(builder, image, floats, pixels));
    model.setResultAttr(number, ImageAttrName, pixels);
    return llvm::Error::success();
  }

private:
  /// Or else the function's end. All work comes before it.
  Operation *firstEncoder() {
    return &*llvm::find_if(model.front(),
                           llvm::IsaPred<EncodeOp, func::ReturnOp>);
  }

  /// Whether they come before the rows.
  llvm::Expected<bool> findChannels(Value floats, bool isOutput) const {
    Shape shape = shapeOf(floats);
    auto refuse = [&](const Twine &problem) {
      return llvm::createStringError(
          "--image: " + Twine(isOutput ? "output '" : "input '") + name +
          "' is " + describe(floats).describe() + problem);
    };
    auto holdsChannels = [&](size_t axis) {
      return shape.size() == 4 && (shape[axis] == 1 || shape[axis] == 3);
    };
    if (!elementOf(floats).isFloat())
      return refuse(", but only floats can be converted");
    if (!holdsChannels(1) && !holdsChannels(3))
      return refuse(", which is not [N,C,H,W] or [N,H,W,C] with a C of 1 or 3" +
                    Twine(shape.size() == 4 && !isStatic({shape[1], shape[3]})
                              ? "\n  help: --dim or --shape can fix C"
                              : ""));
    if (holdsChannels(1) && holdsChannels(3))
      return refuse(", whose channels may be axis 1 or axis 3");
    if (Bounds(model).varies(product(shape)))
      return refuse(", but an image's size can't depend on the data");

    bool isGray = options.format == "gray";
    if (shape[holdsChannels(1) ? 1 : 3] == 3) {
      if (isGray && isOutput)
        return refuse(", whose three channels don't fit gray\n"
                      "  help: use rgb, bgr, rgba or bgra");
    } else if (!isGray && !isOutput) {
      return refuse(", whose one channel can't take " + options.format +
                    "\n  help: use gray, and give it the frame's luma");
    } else if (!llvm::all_equal(options.means) ||
               !llvm::all_equal(options.deviations)) {
      return refuse(", whose one channel takes only one mean and one std");
    }
    return holdsChannels(1);
  }

  /// `number` tells its pitch from those of the other images.
  std::pair<PixelsAttr, Type> describeImage(Value floats, bool isPlanar,
                                            unsigned number) {
    Shape shape = shapeOf(floats);
    auto *axis = shape.begin() + (isPlanar ? 1 : 3);
    int64_t channels = axis->constant();
    shape.erase(axis);
    auto inModelOrder = [&](std::array<float, 3> rgb) {
      if (options.modelIsBgr)
        std::ranges::reverse(rgb);
      return builder.getDenseF32ArrayAttr(ArrayRef(rgb).take_front(channels));
    };
    std::string pitch = "fc.pitch" + std::to_string(number);
    while (llvm::is_contained(symbolsOf(model), pitch))
      pitch += '_';
    auto pixels = PixelsAttr::get(
        model.getContext(), options.format,
        /*reversed=*/options.format.starts_with("bgr") != options.modelIsBgr,
        isPlanar, inModelOrder(options.means), inModelOrder(options.deviations),
        DimsAttr::get(model.getContext(), Dim::symbol(pitch)));
    shape.push_back(bytesOf(pixels));
    return {pixels, tensorType(shape, builder.getIntegerType(8, false))};
  }

  func::FuncOp model;
  StringRef name;
  const ImageOptions &options;
  GraphBuilder builder;
};

} // namespace

llvm::Error declareImages(func::FuncOp model,
                          const std::map<std::string, ImageOptions> &images) {
  for (const auto &[name, options] : images) {
    Signature signature = signatureOf(model, "");
    ImageDeclarer declarer(model, name, options);
    bool isFound = false;
    for (auto [tensors, declare] :
         {std::pair(&signature.inputs, &ImageDeclarer::declareInput),
          std::pair(&signature.outputs, &ImageDeclarer::declareOutput)})
      for (auto [number, tensor] : llvm::enumerate(*tensors)) {
        if (tensor.name != name)
          continue;
        if (llvm::Error error = (declarer.*declare)(number))
          return error;
        isFound = true;
      }
    if (!isFound)
      return llvm::createStringError(
          "--image: '" + name + "' is neither an input nor an output\n" +
          "  note: the inputs are " + listNames(signature.inputs) +
          ", and the outputs " + listNames(signature.outputs));
    updateType(model);
  }
  return llvm::Error::success();
}

} // namespace fusec
