#ifndef FUSEC_GRAPH_SCHEDULES_TD
#define FUSEC_GRAPH_SCHEDULES_TD

include "fusec/Graph/Attributes.td"
include "mlir/IR/Interfaces.td"

// Each algorithm is one attribute here. passes/Algorithms proposes it, and
// lib/Codegen emits it; both find it through the list that TableGen generates.

def Fc_ScheduleAttr : AttrInterface<"ScheduleAttr"> {
  let cppNamespace = "::fusec";
  let description = "How a kernel is computed: an algorithm, and all its sizes";
  let methods = [
    InterfaceMethod<"Whether it can compute the `fc.fused`, as that is packed",
      "bool", "suits", (ins "::mlir::Operation *":$kernel)>,
    InterfaceMethod<"For people, as in `tiled 6x16`", "std::string", "describe">,
    InterfaceMethod<"How many elements an instruction computes",
      "int64_t", "getVectorWidth">,
    InterfaceMethod<[{
      How many lines it computes at once, if it can compute any range of an
      image's lines alone, or else 0
    }], "int64_t", "getLinesAtOnce">,
    InterfaceMethod<[{
      Whether it computes each element only once, so that the element may
      replace one that it is computed from
    }], "bool", "computesOnce">,
    InterfaceMethod<"What a tuning file stores of it", "::fusec::Knobs", "getKnobs">,
    InterfaceMethod<"The same with another band, if it has one",
      "::fusec::ScheduleAttr", "withBand", (ins "int64_t":$band)>];
}

// The fields of type `code` are the C++ expressions behind those methods.
class Fc_Schedule<string name, string keyword>
    : Fc_Struct<name, keyword, [DeclareAttrInterfaceMethods<Fc_ScheduleAttr>]> {
  code suits = ?;
  code label = "getMnemonic()";
  code rows = "1";
  code columns = "getVectorWidth()";
  code describe = [{ llvm::formatv("{0} {1}x{2}", }] #
                  !interleave([label, rows, columns], ", ") # ").str()";
  code vectorWidth = "getLanes()";
  code linesAtOnce = "0";
  code computesOnce = "false";
  code knobs = "{Names[0]}";
  code withBand = "*this";
  // In tuning files.
  list<string> names = [keyword];
  code processor = "void";

  let extraClassDeclaration =
      "using Processor = " # processor # ";" #
      "static constexpr ::llvm::StringLiteral Names[] = {\"" #
      !interleave(names, "\", \"") # "\"};";
  let extraClassDefinition = [{
    bool $cppClass::suits(Operation *op) const {
      auto kernel = cast<FusedOp>(op);
      [[maybe_unused]] auto reduce = kernel.getAnchorAs<ReduceOp>();
      return }] # suits # [{;
    }
    std::string $cppClass::describe() const { return }] # describe # [{; }
    int64_t $cppClass::getVectorWidth() const { return }] # vectorWidth # [{; }
    int64_t $cppClass::getLinesAtOnce() const { return }] # linesAtOnce # [{; }
    bool $cppClass::computesOnce() const { return }] # computesOnce # [{; }
    Knobs $cppClass::getKnobs() const { return }] # knobs # [{; }
    ScheduleAttr $cppClass::withBand(int64_t band) const {
      return }] # withBand # [{;
    }
  }];
}

class Fc_CpuSchedule<string name, string keyword> : Fc_Schedule<name, keyword> {
  let processor = "::fusec::Cpu";
}

def Fc_LoopsAttr : Fc_CpuSchedule<"Loops", "loops"> {
  let summary = "One loop nest over the result, which suits every kernel";
  let description = [{
    It takes `lanes` neighbouring results at a time. With a `strip`, which is
    for one map that transposes, it finishes that many columns of all rows first,
    and transposes squares in registers.
  }];
  let parameters = (ins Fc_Count:$lanes, Fc_CountOr<0>:$strip);
  let suits = [{
    runsAsLoops(kernel, getLanes()) && getStrip() % getLanes() == 0 &&
    (!getStrip() || (!kernel.getAnchor() && !kernel.getGather()))
  }];
  let linesAtOnce = "1";
  let computesOnce = "true";
}

def Fc_RowwiseAttr : Fc_CpuSchedule<"Rowwise", "rowwise"> {
  let summary = "Reductions with their lanes along the innermost axis";
  let description = [{
    They keep `vectors` running sums, which don't wait for each other. The terms
    of reduction number `kept`, if given, are saved for the passes after it.
  }];
  let parameters = (ins Fc_Count:$lanes, Fc_Count:$vectors,
                        OptionalParameter<"std::optional<int64_t>">:$kept);
  let suits = "reduce && reduce.reducesInnermost()";
  let columns = "getLanes() * getVectors()";
  let linesAtOnce = "1";
}

def Fc_ColumnwiseAttr : Fc_CpuSchedule<"Columnwise", "columnwise"> {
  let summary = "Reductions over outer axes that read their source in order";
  let description = [{
    For that they keep `sums` neighbouring results in memory.
  }];
  let parameters = (ins Fc_Count:$lanes, Fc_Count:$sums);
  let suits = "reduce && !reduce.reducesInnermost() && getSums() % getLanes() == 0";
}

def Fc_SlidingAttr : Fc_CpuSchedule<"Sliding", "sliding"> {
  let summary = "Pools and depthwise convolutions";
  let description = [{
    A tile is `pixels` neighbouring pixels, which share their loads, by one
    vector of channels. At the ends of a line it is one pixel by `edge_vectors`.
  }];
  let parameters = (ins Fc_Count:$lanes, Fc_Count:$pixels, Fc_CountOr<1>:$edge_vectors);
  let suits = "keepsChannelsApart(kernel.getAnchor()) && !kernel.getPacking()";
  let rows = "getPixels()";
  let linesAtOnce = "1";
  let knobs = "{Names[0], getPixels()}";
}

def Fc_PixelwiseAttr : Fc_CpuSchedule<"Pixelwise", "pixelwise"> {
  let summary = "Pools and convolutions of few channels, with the lanes along a line";
  let description = [{
    A tile is `vectors` of neighbouring pixels by all the outputs of one group.
    The source is copied into planes for `lines` of `strip` pixels at a time.
  }];
  let parameters = (ins Fc_Count:$lanes, Fc_Count:$vectors, Fc_Count:$lines,
                        Fc_Count:$strip);
  let suits = [{
    kernel.getAnchorAs<LocalOp>() && !kernel.getPacking() &&
    getStrip() % (getLanes() * getVectors()) == 0
  }];
  let rows = "getLanes() * getVectors()";
  let columns = "1";
  let linesAtOnce = "1";
  let knobs = "{Names[0], getVectors()}";
}

def Fc_SortingAttr : Fc_CpuSchedule<"Sorting", "sorting"> {
  let summary = "A sort that costs about what it selects";
  let description = [{
    It looks at `lanes` elements at a time for those that can still be among the
    first, and keeps them in a heap. But if it wants at least `least_count`
    elements, and at least one in `most_ratio`, it sorts all by their digits.
  }];
  let parameters = (ins Fc_Count:$lanes, Fc_Count:$least_count, Fc_Count:$most_ratio);
  let suits = "kernel.getAnchorAs<SortOp>() && getLanes() <= 64";
}

def Fc_ButterfliesAttr : Fc_CpuSchedule<"Butterflies", "butterflies"> {
  let summary = "An FFT, with a signal in each of `lanes`";
  let description = [{
    It takes the signals one by one if there are fewer than `least_signals`, or
    if they are longer than `most_length`.
  }];
  let parameters = (ins Fc_Count:$lanes, Fc_Count:$least_signals, Fc_Count:$most_length);
  let suits = "bool(kernel.getAnchorAs<FourierOp>())";
}

def Fc_OnlineAttr : Fc_CpuSchedule<"Online", "online"> {
  let summary = "Attention, with a softmax that is kept up to date as the keys pass";
  let description = [{
    A tile is `rows` keys or channels by `columns` vectors of queries. The scores
    exist for only `keys` keys at a time. Up to `few` queries go one by one, with
    the lanes along the keys and the channels.
  }];
  let parameters = (ins Fc_Count:$lanes, Fc_Count:$rows, Fc_Count:$columns,
                        Fc_Count:$keys, Fc_Count:$few);
  let suits = "kernel.getAnchorAs<AttendOp>() && getKeys() % getRows() == 0";
  let rows = "getRows()";
  let columns = "getLanes() * getColumns()";
}

def Fc_StackedAttr : Fc_CpuSchedule<"Stacked", "stacked"> {
  let summary = "Depthwise convolutions of bytes";
  let description = [{
    Each lane holds one channel's bytes from several lines, which the target's
    multiply `instruction` adds up in one step.
  }];
  let parameters = (ins StringRefParameter<>:$instruction, Fc_Count:$lanes);
  let suits = [{
    keepsChannelsApart(kernel.getAnchor()) && kernel.getAnchorAs<ConvOp>() &&
    !kernel.getPacking() && Instruction::named(getInstruction())
  }];
  let linesAtOnce = "1";
}

def Fc_ChannelwiseAttr : Fc_CpuSchedule<"Channelwise", "channelwise"> {
  let summary = "A depthwise correlation, `vectors` of channels at a time";
  let parameters = (ins Fc_Count:$lanes, Fc_Count:$vectors);
  let suits = [{
    kernel.getAnchorAs<CorrelateOp>() &&
    kernel.getAnchorAs<CorrelateOp>().getMatrices().isDepthwise
  }];
  let columns = "getLanes() * getVectors()";
  let names = ["sliding"];
  let knobs = "{Names[0], 1, getVectors()}";
}

def Fc_TileAttr : Fc_Struct<"Tile", "tile"> {
  let summary = "The sums of a product that a CPU keeps in registers";
  let description = [{
    There are `rows` by `columns` vectors of them, updated by the target's
    multiply `instruction`. Their `lanes` are output channels, or in a `narrow`
    tile the input channels of one output, which are added up at the end.

    The innermost loop is unrolled `unroll` times, and a reduction of up to
    `straight` steps has no loop. `prefetch` fetches the next block of weights.
    A `rolled` tile has one copy of its epilogue, in a loop over the rows.
  }];
  let parameters = (ins StringRefParameter<>:$instruction, Fc_Count:$lanes,
                        Fc_Count:$rows, Fc_Count:$columns, Fc_Flag:$narrow,
                        Fc_Flag:$prefetch, Fc_Count:$unroll, Fc_Count:$straight,
                        Fc_Flag:$rolled);
  let extraClassDeclaration = [{
    /// In output channels.
    int64_t getWidth() const { return getColumns() * (getNarrow() ? 1 : getLanes()); }
    /// Whether it can read weights so packed, or with null its own panels.
    bool reads(::fusec::PackingAttr packing, int64_t winograd = 0) const;
  }];
}

// In all of these, a `band` is about how many rows of the product stay in cache
// while the weights pass over them.
class Fc_TiledSchedule<string name, string keyword> : Fc_CpuSchedule<name, keyword> {
  let label = [{ getTile().getNarrow() ? StringRef("narrow") : getMnemonic() }];
  let rows = "getTile().getRows()";
  let columns = "getTile().getWidth()";
  let vectorWidth = "getTile().getLanes()";
  let names = ["tiled", "narrow"];
  code variant = "getTile().getNarrow()";
  let knobs = "{Names[" # variant #
              "], getTile().getRows(), getTile().getColumns(), getBand()}";
}

def Fc_TiledAttr : Fc_TiledSchedule<"Tiled", "tiled"> {
  let summary = "Any convolution, from a list of its pixels' addresses";
  let description = "A band has whole lines, and at least `least_lines`.";
  let parameters = (ins "::fusec::TileAttr":$tile, Fc_Count:$band,
                        Fc_CountOr<1>:$least_lines);
  let suits = [{
    kernel.getAnchorAs<ConvOp>() && kernel.getPacking() &&
    getTile().reads(kernel.getPacking())
  }];
  let linesAtOnce = "1";
  let withBand = "get(getContext(), getTile(), band, getLeastLines())";
}

def Fc_MatmulAttr : Fc_TiledSchedule<"Matmul", "matmul"> {
  let summary = "A matrix product or a 1x1 convolution, with packed weights";
  let description = [{
    Its tiles dequantize the weights of an `fc.scaled_contract` as they go, unless
    it `expands` each block once for the whole band.
  }];
  let parameters = (ins "::fusec::TileAttr":$tile, Fc_Count:$band, Fc_Flag:$expands);
  let suits = [{
    kernel.getPacking() && getTile().reads(kernel.getPacking()) &&
    kernel.getAnchorAs<ProductOp>().getMatrices().isExplicit
  }];
  let linesAtOnce = "1";
  let withBand = "get(getContext(), getTile(), band, getExpands())";
}

def Fc_WinogradAttr : Fc_TiledSchedule<"Winograd", "winograd"> {
  let summary = "A 3x3 convolution, in patches of `size` by `size` outputs";
  let description = "The rows of its products are patches.";
  let parameters = (ins Fc_Count:$size, "::fusec::TileAttr":$tile, Fc_Count:$band);
  let suits = [{
    (getSize() == 2 || getSize() == 4) &&
    getTile().reads(kernel.getPacking(), getSize())
  }];
  let label = "getKnobs().name";
  let names = ["winograd2", "winograd4"];
  let variant = "getSize() == 4";
  let linesAtOnce = "getSize()";
  let computesOnce = "true";
  let withBand = "get(getContext(), getSize(), getTile(), band)";
}

def Fc_BlockingAttr : Fc_Struct<"Blocking", "blocking"> {
  let summary = "The pieces in which a kernel packs its own operands";
  let description = [{
    It takes `depth` steps of the reduction at a time. Of the right operand it
    packs `panels` blocks of columns, reading `streams` rows together, and of the
    left one `strip` tiles. It transposes a left operand that lies `across`.
    Threads split the rows if each would get fewer than `least_blocks` of columns.
  }];
  let parameters = (ins Fc_Count:$depth, Fc_Count:$panels, Fc_Count:$streams,
                        Fc_Count:$strip, Fc_Flag:$across, Fc_Count:$least_blocks);
}

class Fc_BlockedSchedule<string name, string keyword, string op>
    : Fc_TiledSchedule<name, keyword> {
  let parameters = (ins "::fusec::TileAttr":$tile, Fc_Count:$band,
                        "::fusec::BlockingAttr":$blocking);
  let suits = "kernel.getAnchorAs<" # op # [{>() && !kernel.getPacking() &&
               getTile().reads({})}];
  let withBand = "get(getContext(), getTile(), band, getBlocking())";
}

def Fc_BlockedAttr : Fc_BlockedSchedule<"Blocked", "blocked", "ContractOp"> {
  let summary = "A matrix product whose operands both change from run to run";
}

def Fc_CorrelationAttr
    : Fc_BlockedSchedule<"Correlation", "correlation", "CorrelateOp"> {
  let summary = "The gradient of a convolution's weights, as a blocked product";
}

def Fc_SwitchAttr : Fc_Schedule<"Switch", "switch"> {
  let summary = "`few` if the `rows` that a run has are at most `limit`, else `many`";
  let description = [{
    Both read the same packed weights. On a GPU, `rows` may be any size.
  }];
  let parameters = (ins "::fusec::DimsAttr":$rows, Fc_Count:$limit,
                        "::fusec::ScheduleAttr":$few, "::fusec::ScheduleAttr":$many);
  let suits = [{
    getRows().getValue().size() == 1 && getFew().suits(kernel) &&
    getMany().suits(kernel)
  }];
  let describe = [{
    getMany().describe() + " or " + StringRef(getFew().describe()).split(' ').second.str()
  }];
  let vectorWidth = "getMany().getVectorWidth()";
  let linesAtOnce = "std::lcm(getFew().getLinesAtOnce(), getMany().getLinesAtOnce())";
  let computesOnce = "getFew().computesOnce() && getMany().computesOnce()";
}

// Thread blocks have `threads`. With `resident`, the assembler may use as many
// registers as leave room for that many blocks on a multiprocessor.
class Fc_GpuSchedule<string name, string keyword> : Fc_Schedule<name, keyword> {
  let processor = "::fusec::Gpu";
  let computesOnce = "true";
}

def Fc_ThreadsAttr : Fc_GpuSchedule<"Threads", "threads"> {
  let summary = "A thread for each vector of the result, which suits every kernel";
  let description = "A vector has up to `lanes`, and divides the last axis.";
  let parameters = (ins Fc_Count:$lanes, Fc_Count:$threads, Fc_CountOr<0>:$resident);
  let suits = "runsAsLoops(kernel, getLanes())";
}

def Fc_SplitAttr : Fc_Struct<"Split", "split"> {
  let summary = "How several thread blocks share the work of one";
  let description = [{
    When the sizes are known, each block's work is cut into as many parts as keep
    the launch within `fill` blocks, and into at most `most`.
  }];
  let parameters = (ins Fc_Count:$fill, "::fusec::DimsAttr":$most);
  let extraClassDeclaration = [{
    static SplitAttr none(::mlir::MLIRContext *context) {
      return get(context, 1, DimsAttr::get(context, ::fusec::Dim(1)));
    }
    bool mayCut() const { return getMost().getValue()[0] != 1; }
    ::fusec::Dim partsFor(::fusec::Dim blocks) const {
      return max(min(floorDiv(getFill(), blocks), getMost().getValue()[0]), 1);
    }
  }];
}

def Fc_TeamAttr : Fc_Struct<"Team", "team"> {
  let summary = "The `members` of a block's `threads` that share one row";
  let description = [{
    They are neighbours, unless they lie `across` the block. Then neighbouring
    threads have neighbouring rows. Both counts are powers of two.
  }];
  let parameters = (ins Fc_Count:$threads, Fc_Count:$members, Fc_Flag:$across,
                        "::fusec::SplitAttr":$split);
  let extraClassDeclaration = [{
    /// In one block.
    int64_t getTeams() const { return getThreads() / getMembers(); }
  }];
}

class Fc_TeamSchedule<string name, string keyword> : Fc_GpuSchedule<name, keyword> {
  let describe = [{
    llvm::formatv("{0} {1}x{2}{3}", getMnemonic(), getTeam().getMembers(),
                  getVectorWidth(), getTeam().getSplit().mayCut() ? " split" : "")
  }];
}

def Fc_TreeAttr : Fc_TeamSchedule<"Tree", "tree"> {
  let summary = "Reductions, with a team for each row";
  let description = [{
    A member loads `unroll` vectors before it needs the first. Their `lanes` are
    terms, or for a team that lies across, rows. Only a kernel that passes over
    its rows once may be split.
  }];
  let parameters = (ins "::fusec::TeamAttr":$team, Fc_Count:$lanes, Fc_Count:$unroll);
  let suits = "reduce && reduce.reducesInnermost() != getTeam().getAcross()";
}

def Fc_TermsAttr : Fc_TeamSchedule<"Terms", "terms"> {
  let summary = "The generic lowering of a pool or a product, with a team for each vector";
  let parameters = (ins "::fusec::TeamAttr":$team, Fc_Count:$lanes);
  let suits = [{
    (kernel.getAnchorAs<WindowOp>() || kernel.getAnchorAs<ProductOp>()) &&
    runsAsLoops(kernel, getLanes())
  }];
}

def Fc_PrefixAttr : Fc_TeamSchedule<"Prefix", "prefix"> {
  let summary = "A scan or a sort of flags, with a team for each line";
  let parameters = (ins "::fusec::TeamAttr":$team);
  let suits = "kernel.getAnchorAs<ScanOp>() || sortsFlags(kernel.getAnchor())";
  let vectorWidth = "1";
}

def Fc_MergingAttr : Fc_GpuSchedule<"Merging", "merging"> {
  let summary = "A sort, each of whose launches merges `ways` sorted runs into one";
  let parameters = (ins Fc_Count:$threads, Fc_Count:$ways);
  let suits = "kernel.getAnchorAs<SortOp>() && getWays() > 1";
  let rows = "getWays()";
  let vectorWidth = "1";
}

def Fc_ClaimsAttr : Fc_GpuSchedule<"Claims", "claims"> {
  let summary = "A scatter that replaces, with a thread for each vector of updates";
  let description = "Of the updates that claim one place, the last gets it.";
  let parameters = (ins Fc_Count:$lanes, Fc_Count:$threads);
  let suits = [{
    kernel.getAnchorAs<ScatterOp>() && runsAsLoops(kernel, getLanes()) &&
    !kernel.getAnchorAs<ScatterOp>().getCombiner()
  }];
}

def Fc_RadixAttr : Fc_GpuSchedule<"Radix", "radix"> {
  let summary = "An FFT, with the threads of a block working on one signal";
  let description = [{
    At most `blocks` take turns at the signals. If it is `staged`, there are no
    more signals than that, and each stage is a launch with a thread for each
    element.
  }];
  let parameters = (ins Fc_Count:$threads, Fc_Count:$blocks, Fc_Flag:$staged);
  let suits = "bool(kernel.getAnchorAs<FourierOp>())";
  let describe = [{ getStaged() ? "radix staged" : "radix block" }];
  let vectorWidth = "1";
}

def Fc_BlockAttr : Fc_Struct<"Block", "block"> {
  let summary = "The `rows` by `columns` sums of a product that a thread block has";
  let description = [{
    Slices of both operands, `slice` bytes a row, pass through a ring of `stages`
    in shared memory to the target's multiply `instruction`. A thread stores up to
    `lanes` neighbouring sums at once. The `split` cuts the reduction.

    With `early`, the packed weights are constant, and start to load before the
    kernel ahead has ended.
  }];
  let parameters = (ins StringRefParameter<>:$instruction, Fc_Count:$rows,
                        Fc_Count:$columns, Fc_Count:$lanes, Fc_Count:$threads,
                        Fc_Count:$resident, Fc_Count:$slice, Fc_Count:$stages,
                        "::fusec::SplitAttr":$split, Fc_Flag:$early);
  let extraClassDeclaration = [{
    /// Of one thread.
    int64_t getSums() const { return getRows() * getColumns() / getThreads(); }
    BlockAttr withEarlyWeights() const {
      return get(getContext(), getInstruction(), getRows(), getColumns(), getLanes(),
                 getThreads(), getResident(), getSlice(), getStages(), getSplit(), true);
    }
  }];
}

// These also compute attention. The block's columns are then keys in its first
// product, and channels in its second.
class Fc_BlockSchedule<string name, string keyword> : Fc_GpuSchedule<name, keyword> {
  let suits = [{
    (kernel.getAnchorAs<ProductOp>() || kernel.getAnchorAs<AttendOp>()) &&
    getBlock().getStages() > 1 && Instruction::named(getBlock().getInstruction()) &&
    (!kernel.getPacking() || kernel.getPacking().getWidth() == 1)
  }];
  let describe = [{
    llvm::formatv("{0} {1}x{2}{3}", getMnemonic(), getBlock().getRows(),
                  getBlock().getColumns(),
                  getBlock().getSplit().mayCut() ? " split" : "")
  }];
  let vectorWidth = "getBlock().getLanes()";
  let knobs = [{
    {Names[0], getBlock().getRows(), getBlock().getColumns(),
     getBlock().getSplit().getFill()}
  }];
}

def Fc_SharedAttr : Fc_BlockSchedule<"Shared", "shared"> {
  let summary = "A product on the ordinary cores, with `thread_columns` each";
  let parameters = (ins "::fusec::BlockAttr":$block, Fc_Count:$thread_columns);
}

def Fc_MmaAttr : Fc_BlockSchedule<"Mma", "mma"> {
  let summary = "A product on tensor cores, with `warp_columns` for each warp";
  let parameters = (ins "::fusec::BlockAttr":$block, Fc_Count:$warp_columns);
}

#endif // FUSEC_GRAPH_SCHEDULES_TD
