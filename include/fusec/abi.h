/* The contract between a compiled model (an artifact) and the runtime.
 *
 * An artifact is a library with no constructors and no mutable state, which
 * calls no other. It exports one function, a FusecQuery, whose name its note
 * gives.
 *
 * Within a format version, structs only grow at their end. Each starts with its
 * own size, so a reader can tell which fields the writer knew, and lists hold
 * pointers, so growth moves nothing. Strings are UTF-8 and end with a NUL. */
#ifndef FUSEC_ABI_H
#define FUSEC_ABI_H

#include <stdint.h>

/* The newest format. An artifact states the oldest one that can express it, and
 * a runtime reads every format up to its own. Format 2 adds FusecVariant::pack,
 * random numbers, sizes that have no bound, images, state, and a GPU's counters
 * and dynamic shared memory. */
#define FUSEC_FORMAT_VERSION 2

/* The note that marks an artifact, readable without loading it. It holds the
 * format version as a uint32_t, then the C name of the exported function. It is
 * the body of an ELF note, or else a whole section of a PE or Mach-O file. */
#define FUSEC_NOTE_OWNER "fusec"
#define FUSEC_NOTE_TYPE 1
#define FUSEC_NOTE_PE_SECTION ".fusec"
#define FUSEC_NOTE_MACHO_SECTION "__fusec" /* In the segment __TEXT. */

/* WebAssembly has no note. Its weights are this custom section, and whoever
 * loads it copies them to memory, in place of FusecVariant::weights. */
#define FUSEC_WASM_WEIGHTS_SECTION "fusec.weights"

/* The workspace starts at a multiple of this. Inputs and outputs need only the
 * alignment of their elements. */
#define FUSEC_WORKSPACE_ALIGNMENT 64
#define FUSEC_DEVICE_ALIGNMENT 16
#define FUSEC_DEVICE_COUNTERS 4096

/* Element types, numbered as in ONNX. A bool is one byte, 0 or 1. */
typedef enum FusecType {
  FUSEC_FLOAT32 = 1,
  FUSEC_UINT8 = 2,
  FUSEC_INT8 = 3,
  FUSEC_UINT16 = 4,
  FUSEC_INT16 = 5,
  FUSEC_INT32 = 6,
  FUSEC_INT64 = 7,
  FUSEC_BOOL = 9,
  FUSEC_FLOAT16 = 10,
  FUSEC_FLOAT64 = 11,
  FUSEC_UINT32 = 12,
  FUSEC_UINT64 = 13,
  FUSEC_BFLOAT16 = 16
} FusecType;

/* An input or output. Tensors are row-major, and dense unless they are images.
 */
typedef struct FusecTensorInfo {
  int64_t struct_size;
  const char *name;
  int64_t type; /* A FusecType. */
  int64_t rank;
  /* The extent of each axis, or -1 where it is known only at run time. */
  const int64_t *dims;
  /* NULL for a fixed axis. Otherwise one of the artifact's symbols for an
   * input, and a readable formula for an output, over those and over names for
   * counts that only a run reveals. */
  const char *const *dim_names;
  /* NULL, or for an image "gray", "rgb", "bgr", "rgba" or "bgra". An image is
   * uint8 [N,H,W,C], and its N*H rows start a pitch apart. A run touches only
   * the W*C bytes of each row. */
  const char *pixel_format;
} FusecTensorInfo;

/* One piece of a kernel. `worker` is below FusecCall::threads, and no two tasks
 * that run at the same time may be given the same one. */
typedef void (*FusecTask)(void *closure, int64_t index, int64_t worker);

/* Everything that one run needs. The caller flushes subnormals to zero on every
 * thread that runs the artifact's code. */
typedef struct FusecCall {
  int64_t struct_size;
  /* In the order of FusecArtifact::symbols. After them comes the pitch of each
   * image, in bytes: the inputs' first. `prepare` does not read those. */
  const int64_t *symbols;
  /* Both end with the artifact's states: the old values, and the new ones. */
  const void *const *inputs;
  void *const *outputs; /* They overlap neither each other nor an input. */
  void *workspace;      /* Its contents don't matter, before or after. */
  int64_t threads;
  /* Runs task(closure, i, worker) for each i below `count`, which is at least
   * 1, and returns when all have. Neighbouring kernels split their tensors
   * alike, so caches are warmest when worker w gets the w-th share of tasks. */
  void (*parallel_for)(void *pool, FusecTask task, void *closure,
                       int64_t count);
  void *pool;

  /* The rest is for GPU variants, which use neither `threads` nor the pool.
   * Their inputs, outputs, workspace and weights are device addresses, each a
   * multiple of FUSEC_DEVICE_ALIGNMENT. */

  /* Queues the variant's kernel number `kernel` behind the earlier ones, on a
   * one-dimensional grid. `arguments` points to each of its parameters, and is
   * valid only during the call. Unless the run calls `read` or `allocate`,
   * what is launched depends only on this struct and the weights' address, so
   * it can be recorded and replayed. */
  void (*launch)(void *launcher, int64_t kernel, int64_t blocks,
                 int64_t threads_per_block, void **arguments);
  void *launcher;
  /* A device address that holds zero before the run. A kernel that fails writes
   * one plus an index into the variant's `failures`. Unused if it has none. */
  int64_t *failure;

  /* If not NULL, a variant calls this after each of its `steps`, with the
   * floating-point operations of the step's plain definition and the bytes of
   * the tensors that it reads and writes. A step that takes a large input in
   * several turns gives each turn's share. A GPU variant calls it when it has
   * queued the step's kernels, and only if it has `kernel_shared_bytes`. */
  void (*after_step)(void *observer, int64_t step, int64_t operations,
                     int64_t bytes);
  void *observer;

  /* Holds what `prepare` wrote for these symbols. The run replaces each bound
   * there with the true extent, and leaves the other extents alone. */
  int64_t *output_dims;
  /* For GPU variants: waits for the kernels so far, and copies `bytes` from the
   * device to the host. Sets `*stopped` to 1 if that or any of those kernels
   * failed, which ends the run, and otherwise to 0. */
  void (*read)(void *launcher, void *to, const void *from, int64_t bytes,
               int64_t *stopped);

  /* If not NULL, this may be set before each `after_step`. It then points,
   * until that returns, to the rank and the extents of a step whose shape
   * varies. */
  const int64_t **step_shape;

  /* If not NULL, a variant that has blocks takes all its memory from this, at
   * the sizes that the run turns out to need, and uses neither `outputs` nor
   * `workspace`. It returns at least `bytes` for the block of that number, or
   * NULL, which ends the run with a message that names the tensor. `bytes` is
   * -1 if there are too many to count. While a
   * block is large enough it keeps its place and its contents; one that grows
   * may lose both. The first blocks are the outputs, each of which is asked for
   * once, even if it is empty. The others are aligned like a workspace. */
  void *(*allocate)(void *allocator, int64_t block, int64_t bytes);
  void *allocator;

  /* Decides the numbers that a random variant draws. */
  uint64_t seed;

  /* If not NULL, a CPU variant calls this on the run's own thread, at least
   * every few milliseconds; a GPU variant only at its start and in loops. If it
   * returns anything but 0, the run ends with a message. `done` is the work
   * since the last call, in no fixed unit. Unless it is negative, `left` is a
   * new estimate of the work that remains after that; the first call gives one.
   */
  int64_t (*proceed)(void *supervisor, int64_t done, int64_t left);
  void *supervisor;

  /* For a GPU variant that has `kernel_shared_bytes`: the device address of
   * FUSEC_DEVICE_COUNTERS zeros. Each kernel leaves them so. */
  uint32_t *counters;
} FusecCall;

/* One fused kernel of a run, described for people. */
typedef struct FusecStepInfo {
  int64_t struct_size;
  const char *kind;      /* "conv" */
  const char *algorithm; /* "tiled 6x16" */
  const char *shape;     /* "[N,56,56,64]" */
  const char *nodes;     /* "Conv 'stem', PRelu 'act'" */
} FusecStepInfo;

/* The model's code for one kind of processor. Both functions return NULL, or a
 * message that lives as long as the artifact. */
typedef struct FusecVariant {
  int64_t struct_size;
  /* What the code needs: "x86-64", "x86-64-v2", "x86-64-v3", "x86-64-v4" (the
   * psABI's levels) or "armv8-a", perhaps followed by further features, as in
   * "armv8-a+dotprod". Or an NVIDIA GPU of at least "sm_NN", in
   * which case the two functions run on any CPU of the artifact's architecture.
   */
  const char *processor;
  /* Checks that the model accepts these sizes, none of which is negative.
   * Writes the extents of all outputs and then of all states, one tensor after
   * another, and the bytes of workspace that a run with `threads` needs. For an
   * extent that depends on the inputs' elements it writes a bound, for which
   * the output needs room. A variant that has blocks writes -1 for an extent or
   * a workspace that has no bound, or none that can be counted. Its run then
   * needs `allocate`. */
  const char *(*prepare)(const int64_t *symbols, int64_t threads,
                         int64_t *output_dims, int64_t *workspace_bytes);
  /* Only for symbols and threads that `prepare` accepts. */
  const char *(*run)(const FusecCall *call, const void *weights);
  const void *weights;
  int64_t weights_size;

  /* NULL and zeros for a CPU. */
  const char *ptx;
  int64_t kernel_count;
  const char *const *kernel_names;
  int64_t failure_count;
  const char *const *failures;

  /* The main graph's in the order in which they run, then those of branches and
   * loop bodies, which may run any number of times. */
  int64_t step_count;
  const FusecStepInfo *const *steps;

  /* If not NULL, `weights` are as the model stored them, and `run` takes
   * instead the `packed_size` bytes that this makes of them, which hold no
   * addresses. Like a workspace, `packed` and `scratch` are aligned, and may
   * hold anything before. It runs on the calling thread, which rounds to
   * nearest and keeps subnormals. */
  void (*pack)(const void *weights, void *packed, void *scratch);
  int64_t packed_size;
  int64_t pack_scratch_size;

  /* How many blocks, the outputs included, FusecCall::allocate may be asked
   * for. It is 0 if all sizes follow from the symbols. */
  int64_t block_count;
  /* 1 if the run reads FusecCall::seed. */
  int64_t is_random;

  /* The dynamic shared memory that a block of each of a GPU's kernels needs. */
  const int64_t *kernel_shared_bytes;
  /* 1 if each kernel waits for the one ahead before it touches anything but the
   * weights, so that it may be launched early. */
  int64_t kernels_overlap;
} FusecVariant;

typedef struct FusecArtifact {
  int64_t format_version;
  int64_t struct_size;
  const char *name;
  int64_t symbol_count;
  const char *const *symbols; /* Each is the extent of some input's axis. */
  int64_t input_count;
  const FusecTensorInfo *const *inputs;
  int64_t output_count;
  const FusecTensorInfo *const *outputs;
  int64_t variant_count;
  const FusecVariant *const *variants; /* The fastest first. */

  /* Tensors that each run passes on to the next, starting from zeros. Each has
   * the name of the model's input, and counts as one more input and one more
   * output of a run. Each extent is fixed, or a symbol of one of `inputs`. */
  int64_t state_count;
  const FusecTensorInfo *const *states;
} FusecArtifact;

/* Runs on any processor of the artifact's architecture. */
typedef const FusecArtifact *(*FusecQuery)(void);

#endif /* FUSEC_ABI_H */
