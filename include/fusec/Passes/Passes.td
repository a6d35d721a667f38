include "mlir/Pass/PassBase.td"

class ModelPass<string name> : Pass<name, "::mlir::func::FuncOp">;

def FoldConstantsPass : ModelPass<"fc-fold-constants"> {
  let summary = "Evaluate the ops whose operands are all constant";
  let description = [{
    Leaves alone what would grow a lot, such as a broadcast, and what would
    fail, so that the run reports it. Also erases dead ops.
  }];
  let options = [
    Option<"dequantize", "dequantize", "bool", "true",
           "Whether quantized constants become floats">
  ];
}

def StayQuantizedPass : ModelPass<"fc-stay-quantized"> {
  let summary = "Move, select and pool quantized values as the integers that they are";
  let description = [{
    Views, reshapes, gathers, concats and maximum pools compute no new values.
    So dequantizing can wait until after them, and quantizing can come first.
    Where the two then meet with the same scale and zero point, they cancel. No
    result changes.
  }];
}

def QuantizeProductsPass : ModelPass<"fc-quantize-products"> {
  let summary = "Multiply quantized values as integers, and scale the sums";
  let description = [{
    sum((x - a) * s * (w - b) * t) = sum((x - a) * (w - b)) * s * t, if `w` is
    constant and neither scale varies within a sum. A pool that adds is such a
    product, with weights of 1. A matrix product of floats by quantized weights
    becomes an `fc.scaled_contract`. What stays in floats gets the reason as its
    `fc.not_integer`.
  }];
  let options = [
    Option<"gpu", "gpu", "bool", "false", "Leave every product in floats">
  ];
}

def NarrowWeightsPass : ModelPass<"fc-narrow-weights"> {
  let summary = "Give integer products signed bytes for weights";
  let description = [{
    That is what multiply instructions take. Less their zero point, a channel's
    weights may need a shift `s` to fit: x*W = x*(W - s) + (x*1) * s. The second
    product has only one column.
  }];
}

def RequantizePass : ModelPass<"fc-requantize"> {
  let summary = "Shorten the arithmetic between dequantizing and quantizing again";
  let description = [{
    The division by the new scale moves up through sums, products and PReLU into
    the old scales and the constants, or else becomes a multiplication. Every
    rounding to a whole number stays, but may go the other way next to a tie.

    Each map then dequantizes its own operands, so that kernels pass each other
    bytes, and takes the scales and zero points that are constant as literals.
  }];
}

def LayoutPass : ModelPass<"fc-layout"> {
  let summary = "Sink transposes, reshapes and crops, until they cancel or a map can fuse";
  let description = [{
    The importer wraps each channels-last convolution and pool in transposes.
    Moved below the maps, concats, reductions and gathers that follow, they
    cancel against the next layer's, and each map ends up next to the
    convolution or matrix product that it can fuse with. A reshape of a slice
    becomes a slice of a reshape where it can, which needs no copy.
  }];
}

def GradientPass : ModelPass<"fc-gradient"> {
  let summary = "Add the backward graph to a model";
  let description = [{
    Each floating-point output `y` adds an input `grad_y`, a loss's gradient
    with respect to it, and each floating-point input `x` an output `grad_x`.
    Applied again, it gives second-order gradients, named `grad2_`.
  }];
}

def FoldPadsPass : ModelPass<"fc-fold-pads"> {
  let summary = "Turn padding views into the pads of a convolution or pool";
  let description = [{
    Only where the fill is what the op's own padding stands for: zero for a
    convolution or a sum, minus infinity for a maximum.
  }];
}

def FoldScalesPass : ModelPass<"fc-fold-scales"> {
  let summary = "Move per-channel scales into weights, and merge biases";
  let description = [{
    (x*W + b) * s + t = x*(W*s) + (b*s + t), which removes a BatchNorm after a
    convolution or matrix product. Needs constant `W`, `b`, `s` and `t`, at
    least single precision, no other reader of a step, and a `W*s` that neither
    overflows nor is mostly subnormal in any channel.
  }];
  let options = [
    Option<"f16", "f16", "bool", "false",
           "Whether `f32` weights will be stored with the range of `f16`">
  ];
}

def LiftWeightsPass : ModelPass<"fc-lift-weights"> {
  let summary = "Scale up the channels of weights that are too faint for `f16`";
  let description = [{
    x*W = (x*(W*s)) / s, where `s` is a power of two for each output channel
    whose weights would be mostly subnormal in `f16`, and 1 for the others.
    Trained networks often have a few such channels, so keeping those products
    in `f32` would cost too much.
  }];
}

def SplitReductionsPass : ModelPass<"fc-split-reductions"> {
  let summary = "Cut a long reduction into partial ones and their total";
  let description = [{
    That keeps sums accurate, and gives threads something to share. A large
    reduction whose axes are not neighbours first takes the innermost of them, so
    that it reads its source in order. The extremes of a normalization's result
    first take its rows, which its own kernel can do. Windows of gathered samples
    stay whole. A GPU's schedules cut up their own sums instead.
  }];
}

def WidenSumsPass : ModelPass<"fc-widen-sums"> {
  let summary = "Take in `f64` the sums and products that may be long";
  let description = [{
    Those whose number of terms is not known to be small, and were not split.
    So accuracy does not depend on a size being known, and a Softmax over a
    symbolic axis is still one kernel.
  }];
  let options = [
    Option<"always", "always", "bool", "false",
           "Also short ones, for loops that keep only one running sum">
  ];
}

def FusePass : ModelPass<"fc-fuse"> {
  let summary = "Group each anchor with the maps that follow it";
  let description = [{
    A map joins a kernel that computes one of its operands at the map's own
    shape, unless that would close a cycle or pass `max-ops`; otherwise it
    starts a kernel, whose `fc.unfused` gives the reason. A reduction joins the
    maps that compute its terms, or a reduction along the same axes, and maps that
    read its totals join it too. Views become strided reads and writes of the
    kernels next to them.
  }];
  let options = [
    Option<"maxOps", "max-ops", "int64_t", "64",
           "Scalar ops and operands in one kernel; 0 fuses only views">,
    Option<"scatters", "scatters", "bool", "true",
           "Let an anchor write many channels of a large tensor far apart">,
    Option<"longRows", "long-rows", "bool", "true",
           "Let a kernel pass several times over a few long rows">
  ];
}

def InlinePass : ModelPass<"fc-inline"> {
  let summary = "Compute gathers and their indices in the kernels that read them";
  let description = [{
    A kernel of maps and gathers moves into the only kernel that reads it, if one
    of the two has a gather, and the reader has no anchor or one that takes a
    prologue. So sampling stores no table of indices, weights or samples. A small
    table stays, since its elements would be computed many times over.

    What computes the source of an `fc.fourier` or the scores of an `fc.attend`
    moves in the same way.
  }];
}

def FormAttentionPass : ModelPass<"fc-form-attention"> {
  let summary = "Turn a softmax between two matrix products into `fc.attend`";
  let description = [{
    Between the first product and the softmax there may be any maps, such as a
    scale and masks. Nothing else may read the scores or the weights. A handful
    of queries or keys would leave lanes idle, and keep their three kernels.
  }];
}

def UnspreadPass : ModelPass<"fc-unspread"> {
  let summary = "Give a transposed convolution's phases the lanes that its channels leave";
  let description = [{
    With few output channels, it becomes an ordinary convolution whose channels
    are those of all the positions within a stride, and a copy that interleaves
    them. Unless the stride divides the filter, that pads the filter with zeros.
  }];
  let options = [
    Option<"padsFilters", "pads-filters", "bool", "true",
           "Allow those zeros, which carry an infinity or NaN one pixel further">
  ];
}

def OutlinePass : ModelPass<"fc-outline"> {
  let summary = "Give every remaining op a kernel of its own";
  let description = [{
    Afterwards a model holds only constants, guards, reshapes and kernels, and
    each of its outputs is written by a kernel.
  }];
}

def TabulatePass : ModelPass<"fc-tabulate"> {
  let summary = "Look up costly functions from a byte to a byte";
  let description = [{
    A quantized Sigmoid, SiLU or GELU has only 256 results, which the interpreter
    computes now.
  }];
}

def ExpandQuantizationPass : ModelPass<"fc-expand-quantization"> {
  let summary = "Spell `fc.quantize` and `fc.dequantize` in plain arithmetic";
  let description = [{
    A value that one kernel quantizes and dequantizes again is rounded and
    clamped, but stays a float.
  }];
}

def PlaceConcatsPass : ModelPass<"fc-place-concats"> {
  let summary = "Have kernels write straight into the concat of their results";
  let description = [{
    For a concat with no epilogue, at least half of whose inputs come from
    kernels. The other inputs are copied in. A result that is also read
    elsewhere is written twice.
  }];
}

def LowerPrecisionPass : ModelPass<"fc-lower-precision"> {
  let summary = "Store the `f32` tensors between kernels in half precision";
  let description = [{
    Kernels still compute in `f32`, through an `fc.convert`, and the model's inputs
    and outputs keep their types. Both operands of a convolution or matrix product are lowered,
    and what is computed from its result, if those are `fc.roundable`. A product
    stays `f32` if an operand is not, or if its weights don't fit the type. So do
    what a reduction reads or writes, and what a whole number is computed from.
  }];
  let options = [
    Option<"bfloat", "bfloat", "bool", "false", "Store `bf16` instead of `f16`">
  ];
}

def FuseImagesPass : ModelPass<"fc-fuse-images"> {
  let summary = "Have kernels convert the pixels that they read and write";
  let description = [{
    Each kernel that reads an `fc.decode` gets one of its own, and an `fc.encode`
    moves into the kernel that computes its floats. A copy converts instead for a
    matrix product, a scatter, scan or sort, control flow, and a reshape that
    joins axes.
  }];
}

def PadChannelsPass : ModelPass<"fc-pad-channels"> {
  let summary = "Have the copy in front of a first layer write whole vectors of channels";
  let description = [{
    Where a copy only converts an image for one convolution, it also puts the
    channels last and pads them with zeros. A GPU then loads a pixel at once.
  }];
}

def FuseDepthwisePass : ModelPass<"fc-fuse-depthwise"> {
  let summary = "Compute a depthwise convolution or a pool in the 1x1 convolution that reads it";
  let description = [{
    On a GPU that saves a launch, and a trip to memory. Each tile of the 1x1
    convolution's outputs computes its pixels again, so those must be few.
  }];
}

def FlushWeightsPass : ModelPass<"fc-flush-weights"> {
  let summary = "Replace subnormal `f32` constants by zero";
  let description = [{
    For a processor that can't be told to read them as zero. Trained weights
    have them, and each product with one can take a hundred cycles.
  }];
}

def SchedulePass : ModelPass<"fc-schedule"> {
  let summary = "Choose each kernel's algorithm and sizes, and pack its weights";
  let description = [{
    Each file of `passes/Algorithms` offers the schedules that suit the kernel,
    with their cost. Where extents are symbolic, the winner is the one that loses
    least over their ranges. If the rows may be too few for its tile, a `switch`
    adds a smaller one, and on a GPU up to two. Weights that an earlier kernel has
    packed are packed the same way if that costs next to nothing, so that they
    are stored once.
  }];
  let options = [
    Option<"processor", "processor", "std::string", "\"x86-64-v3\"",
           "The CPU or GPU that the schedules are for">,
    Option<"plain", "plain", "bool", "false", "Only scalar generic loops">,
    Option<"winograd", "winograd", "bool", "true",
           "Whether 3x3 convolutions may use Winograd's algorithms">,
    Option<"tf32", "tf32", "bool", "false",
           "Let tensor cores round `f32` factors to a 10-bit mantissa">,
    Option<"prefer", "prefer", "std::string", "\"\"",
           "Rank first the schedules whose description starts with this">
  ];
}

def ShareTablesPass : ModelPass<"fc-share-tables"> {
  let summary = "Have a gather read its table from a product's packed weights";
  let description = [{
    A language model multiplies by the table of embeddings that it looks words
    up in. Then that is stored once. A lookup touches more cache lines, which is
    little beside the product.
  }];
  let options = [
    Option<"leastBytes", "least-bytes", "int64_t", "1 << 20",
           "Smaller tables stay as they are">
  ];
}

def GroupPass : ModelPass<"fc-group"> {
  let summary = "Have neighbouring kernels advance together down an image's lines";
  let description = [{
    A group starts at a convolution or a pool. It takes in each scheduled CPU
    kernel that needs only nearby lines of what the group writes, and then those
    that write only for the group. It is formed if one of its tensors may be
    larger than four turns. The first kernel that it leaves out is told why.
  }];
  let options = [
    Option<"turnBytes", "turn-bytes", "int64_t", "::fusec::TurnBytes",
           "About how much of its widest tensor a group computes in a turn">
  ];
}

def ShareWorkPass : ModelPass<"fc-share-work"> {
  let summary = "Say into how many parts a CPU's threads may cut each kernel";
}

def PlanMemoryPass : ModelPass<"fc-plan-memory"> {
  let summary = "Place every intermediate tensor in the arena or in a block";
  let description = [{
    Tensors whose lives don't overlap share memory, whatever their sizes. A
    result takes the place of an input that dies with it, if the kernel reads
    each element of that just before it writes it. Offsets are symbolic.

    Tensors whose sizes the run learns at one step are laid out together, in a
    block that it takes then. Blocks are shared over time too.
  }];
}
