#include "Command.h"

namespace fusec {

const StringLiteral Help = R"(usage: fusec MODEL.onnx -o OUT [options]

Compiles an ONNX model to OUT/libNAME.so (code and weights) and OUT/NAME.h.
Try the library with fusec-run, and load it with the C API or from Python.

  fusec face.onnx -o out                          any size of symbolic axes
  fusec face.onnx -o out --shape in=1x3x112x112   one size
  fusec face.onnx --verify --explain              check and show; write nothing

Output:
  -o OUT               the folder to write, created if need be
  --name NAME          a C identifier (default: the model file's stem)
  --static             write OUT/libNAME.a instead, to link into a program
  --small              store the weights once, as the model has them, and pack
                       them at load (default for wasm32, unless --no-small)
  --depfile FILE       also write a Make rule with the files that were read
  -q, --quiet          print no summary and no progress
  --messages=json      print only errors and warnings, one JSON object a line

Reading the model:
  --dim SYMBOL=N       fix a symbolic extent
  --dim SYMBOL=LOW..HIGH
                       give it a range, ends included; other sizes are refused;
                       also for a size from the data that the summary names
  --shape INPUT=1x3x8  fix an input's shape
  --shape INPUT=1,n,8  declare it anew, with numbers and the names of symbols
  --const INPUT=X.npy  fix an input's values; it is then no longer an input
  --max-iterations N   bound each Loop whose trip count only a run reveals
  --prelu-slope=channel
                       read PRelu's 1-D slope per channel, as opset 6 did
  --grad[=2]           beta: add the backward, or also the second order; the
                       weights become inputs
  --op JSON            compile one call of fusec.ops instead of a model

Frames and streams (each may be repeated):
  --image NAME=FORMAT[,model=bgr][,mean=M][,std=S]
                       make that input or output uint8 [N,H,W,C], as gray, rgb,
                       bgr, rgba or bgra. The model sees (pixel - M) / S in RGB
                       order; M and S are a number or R:G:B (default: 0, 255)
  --state INPUT=OUTPUT
                       have the context feed that output back, from zeros

What runs the model (the library picks the best of each list when it is loaded):
  --target LIST        cpu (default), cuda, or cpu,cuda
  --triple TRIPLE      the system (default: this one). Its files have the names
                       that are usual there, such as NAME.dll:
                         x86_64- or aarch64-linux-gnu, -musl or -android
                         x86_64-windows-msvc or -gnu, aarch64-windows-msvc
                         arm64- or x86_64-apple-macos, arm64-apple-ios
                         wasm32, with an ES module NAME.mjs
  --cpu LIST           of x86-64, x86-64-v2, x86-64-v3, x86-64-v4; or armv8-a;
                       or simd128, relaxed-simd (default: the highest that
                       this machine runs; for another system, x86-64,x86-64-v3
                       or armv8-a or simd128,relaxed-simd). A quantized model
                       gains from x86-64-v3+avxvnni, x86-64-v4+avx512vnni,
                       armv8-a+dotprod and armv8-a+dotprod+i8mm, so its default
                       may include those
  --arch LIST          of sm_75, sm_80, sm_90; each also runs on later cards
                       (default: sm_75,sm_80)
  --precision TYPE     f32 (default); f16 or bf16, which store tensors that way
                       and sum in f32; tf32, for a GPU's tensor cores on f32

Speed:
  --no-winograd        compute a CPU's convolutions directly: slower, but closer
  --tune               time each kernel's likeliest schedules on this machine,
                       and keep the winners in the tuning file
  --tune-dim SYMBOL=N  a typical size to time at (default: for a batch, 1 or
                       the least of its range)
  --tuning FILE        the tuning file, which every compile reads
                       (default: OUT/NAME.tuning.json, if it exists)

Checks, which need no -o; if one fails, nothing is written:
  --describe           only print the inputs, outputs and metadata that the file
                       declares, as JSON
  --explain[=FORMAT]   print each kernel with its ONNX nodes, and why it is not
                       fused, or not integer: as text (default), json, or dot
                       for Graphviz
  --require-fused=OPS  fail if a node of these operators, such as PRelu, is in a
                       plain elementwise pass (a kernel of the kind map)
  --verify             compare the compiled model with the reference
                       interpreter, and name the first kernel that differs
  -i [INPUT=]X.npy       an input to verify on; the others are random
  --verify-dim SYMBOL=N  a size for random inputs (default: a small one)
  --seed N               the seed for random inputs (default: 0)
  --tolerance X          the error allowed, as a part of an output's largest
                         magnitude (default: 2e-4 for f32)

Looking for a fault:
  --emit STAGE         print instead: graph, fused, loops, llvm, asm, ptx
  --no-fuse            one tuned kernel for each operation
  --no-groups          compute each tensor whole, however large it is
  --turn-bytes N       have groups take turns of about N bytes, however small
  --reference          only plain generic loops: slow, and hard to get wrong
  --tiles-for LEVEL    shape the kernels for that processor's vectors

  -h, --help           print this text
  --version            print the version

Exit status: 0 for success; 1 for a bad model, a failed check or a failed write;
2 for bad usage.
)";

} // namespace fusec
