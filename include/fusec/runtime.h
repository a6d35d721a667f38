/* Runs compiled models. Link with -lfusec_runtime. For C++, see runtime.hpp.
 *
 * A model is immutable, so any number of threads may share one. A context holds
 * the device, memory and threads of one caller, and serves one call at a time.
 *
 * A function that can fail returns a status. It then describes the failure in
 * `error`, unless that is NULL, and leaves models and contexts usable. Nothing
 * here prints or aborts. */
#ifndef FUSEC_RUNTIME_H
#define FUSEC_RUNTIME_H

#include "fusec/abi.h"

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The runtime's own build defines this. A caller of a DLL needs no mark. */
#if !defined(FUSEC_API) && defined(_WIN32)
#define FUSEC_API
#elif !defined(FUSEC_API)
#define FUSEC_API __attribute__((visibility("default")))
#endif

#define FUSEC_MAX_THREADS 1024
#define FUSEC_MAX_PENDING_RUNS 2

/* Later versions may add statuses. All but FUSEC_OK are failures. */
typedef enum FusecStatus {
  FUSEC_OK = 0,
  /* A mistake in the call itself: a NULL, a bad option, an unusable buffer. */
  FUSEC_BAD_ARGUMENT = 1,
  /* The model does not accept these inputs: their number, types or shapes. */
  FUSEC_BAD_INPUT = 2,
  /* The path does not lead to exactly one intact artifact. */
  FUSEC_BAD_ARTIFACT = 3,
  /* The artifact needs another system, processor or runtime. */
  FUSEC_INCOMPATIBLE = 4,
  /* The system or the GPU refused memory or a thread. */
  FUSEC_NO_RESOURCES = 5,
  /* The model stopped at a value, such as an index out of range. */
  FUSEC_RUN_FAILED = 6,
  /* There is no such GPU, or no driver that can compile the artifact's PTX. */
  FUSEC_NO_DEVICE = 7,
  /* The GPU's driver reported an error. Some last until the process ends. */
  FUSEC_DEVICE_FAILED = 8,
  /* fusec_context_cancel or the progress callback stopped the run. */
  FUSEC_CANCELLED = 9
} FusecStatus;

typedef struct FusecError {
  char message[1024]; /* One line, written only by a call that fails. */
} FusecError;

/* --- Tensors -------------------------------------------------------------- */

/* A view of a row-major tensor, which is dense unless it is an image with a
 * pitch. A context on a GPU takes tensors and buffers in host memory or in that
 * GPU's, and tells which from the address. */
typedef struct FusecTensor {
  int64_t type; /* A FusecType. */
  int64_t rank;
  const int64_t *dims;
  /* Aligned for its elements. It may be NULL if there are none. */
  const void *data;
} FusecTensor;

/* Where one output goes, and what it turned out to be. Zero it to let the
 * context hold the elements, in host memory. It can be passed again without
 * being reset. */
typedef struct FusecOutput {
  /* Set by the caller: memory that the kernels write straight into, or NULL. It
   * is aligned for the elements, and overlaps no input and no other output. A
   * run fails if the output turns out not to fit. */
  void *buffer;
  size_t buffer_size;
  /* Set by the runtime. What `tensor` points to, other than `buffer`, lasts
   * until the context starts another run or is freed. */
  FusecTensor tensor;
  size_t size; /* In bytes, from the first element to the end of the last. */
} FusecOutput;

/* The bytes in one element, or 0 for an unknown type. */
FUSEC_API size_t fusec_type_size(int64_t type);

/* The name as NumPy spells it ("float32"), or "unknown". */
FUSEC_API const char *fusec_type_name(int64_t type);

/* --- Models --------------------------------------------------------------- */

typedef struct FusecModel FusecModel;

/* Loads an artifact, given its library or a folder that holds exactly one. It
 * is native code, so load only files that you trust. Afterwards the file must
 * not be overwritten in place, but except on Windows it may be deleted or
 * compiled again. On Windows, `path` is UTF-8. Sets `*model` to NULL on
 * failure. */
FUSEC_API FusecStatus fusec_model_load(const char *path, FusecModel **model,
                                       FusecError *error);

/* The same for an artifact that is linked into the program. Pass the result of
 * fusec_artifact_NAME(), which the generated header declares. */
FUSEC_API FusecStatus fusec_model_from_artifact(const FusecArtifact *artifact,
                                                FusecModel **model,
                                                FusecError *error);

/* Free the model's contexts first. Ignores NULL. */
FUSEC_API void fusec_model_free(FusecModel *model);

/* The model's name, inputs, outputs and symbols, valid until it is freed. */
FUSEC_API const FusecArtifact *fusec_model_artifact(const FusecModel *model);

/* The best FusecVariant::processor that this CPU runs, such as "x86-64-v3". */
FUSEC_API const char *fusec_host_processor(void);
/* 1 if this CPU runs `processor`, such as "x86-64-v3+avxvnni", and else 0. */
FUSEC_API int fusec_host_supports(const char *processor);

/* --- Threads -------------------------------------------------------------- */

/* Threads that any number of contexts share. They sleep while idle. They serve
 * one run at a time, and another does not wait: it goes on alone, on its
 * caller's thread, until they are free. */
typedef struct FusecPool FusecPool;

/* `threads` is as in FusecContextOptions. Sets `*pool` to NULL on failure. */
FUSEC_API FusecStatus fusec_pool_create(int64_t threads, FusecPool **pool,
                                        FusecError *error);

/* Free the contexts that use the pool first. Ignores NULL. */
FUSEC_API void fusec_pool_free(FusecPool *pool);

/* The application's way to run a kernel. It calls task(closure, i, worker) once
 * for each i from 0 to count - 1, in any order and on any threads, and returns
 * when all have. `worker` is from 0 to FusecContextOptions::threads - 1, and
 * selects scratch memory: tasks that run at the same time need different ones.
 * A task sets the floating-point mode that it needs, and restores it. */
typedef void (*FusecParallelFor)(void *user, FusecTask task, void *closure,
                                 int64_t count);

/* --- Contexts ------------------------------------------------------------- */

typedef struct FusecContext FusecContext;

/* Later versions add fields at the end. Zero is always the default. */
typedef struct FusecContextOptions {
  int64_t struct_size; /* sizeof(FusecContextOptions) */
  /* How many threads run kernels, the caller included. By default, one for each
   * CPU that the calling thread may run on, within a Linux container's CPU
   * quota. A GPU needs only the caller. */
  int64_t threads;
  /* "cpu", "cuda:N", "cuda" for cuda:0, or the default, "auto": cuda:0 if it is
   * there and the artifact has code for it, and otherwise the CPU. */
  const char *device;
  /* With either of these the context starts no threads. A pool has its own
   * number of them, so `threads` stays 0; for `parallel_for`, set it. */
  FusecPool *pool;
  FusecParallelFor parallel_for;
  void *parallel_for_user;
  /* If not 0, a GPU copies straight from and to tensors in pinned memory, such
   * as cudaMallocHost's, unless they have gaps between their rows. Such an
   * input must then stay unchanged until fusec_wait. A CPU ignores this. */
  int64_t pinned_in_place;
} FusecContextOptions;

/* Where a context runs. Later versions add fields at the end. */
typedef struct FusecPlacement {
  const char *device;    /* "cpu" or "cuda:N". */
  const char *name;      /* "CPU", or the card's name. */
  const char *processor; /* Of the chosen variant: "x86-64-v3", "sm_80". */
  const char *reason;    /* Why this device, in one line. */
  int64_t fell_back;     /* 1 if "auto" had GPU code, but nowhere to run it. */
} FusecPlacement;

/* `options` may be NULL. Sets `*context` to NULL on failure. A model's first
 * context on a GPU loads its code and weights there, where they stay until the
 * model is freed. fusec works in the card's primary CUDA context, and leaves
 * the calling thread's current one, and its capture mode, as they were. */
FUSEC_API FusecStatus fusec_context_create(const FusecModel *model,
                                           const FusecContextOptions *options,
                                           FusecContext **context,
                                           FusecError *error);

/* Stops the context's threads and releases its memory, once any pending runs
 * have left the GPU. Their results are lost. Ignores NULL. */
FUSEC_API void fusec_context_free(FusecContext *context);

FUSEC_API int64_t fusec_context_threads(const FusecContext *context);

/* Valid until the context is freed. */
FUSEC_API const FusecPlacement *
fusec_context_placement(const FusecContext *context);

/* Has the next run draw its random numbers from `seed`, and each later run from
 * the next of a fixed series. The same seed gives the same series on any device
 * and number of threads. A new context's seed is 0. */
FUSEC_API FusecStatus fusec_context_set_seed(FusecContext *context,
                                             uint64_t seed, FusecError *error);

/* The compute capability of cuda:`index`, such as 86, or why there is none. */
FUSEC_API FusecStatus fusec_cuda_capability(int64_t index, int64_t *capability,
                                            FusecError *error);

/* --- Runs ----------------------------------------------------------------- */

/* Runs the model on all of its inputs, giving all of its outputs, both in the
 * artifact's order. On a CPU it allocates only when it needs more memory than
 * any earlier run of this context did. It flushes subnormals to zero, and
 * restores the caller's floating-point mode before it returns. After a failure,
 * the outputs' contents are unspecified. */
FUSEC_API FusecStatus fusec_run(FusecContext *context,
                                const FusecTensor *inputs, size_t input_count,
                                FusecOutput *outputs, size_t output_count,
                                FusecError *error);

/* The first half of fusec_run: it describes the outputs and queues the work. If
 * it succeeds, the run is pending until a fusec_wait ends it. While one run's
 * kernels execute, the next one's inputs are copied.
 *
 * `stream` is a CUstream or cudaStream_t, and NULL is CUDA's default stream.
 * Tensors in GPU memory are read and written in that stream's order. Inputs in
 * host memory are free when this returns, unless `pinned_in_place` applies; all
 * other memory must last until the wait. A context on the CPU ignores `stream`,
 * and does the work here. Where the model branches on its data, or takes a size
 * from it, this waits for the GPU to get there. */
FUSEC_API FusecStatus fusec_start(FusecContext *context,
                                  const FusecTensor *inputs, size_t input_count,
                                  FusecOutput *outputs, size_t output_count,
                                  void *stream, FusecError *error);

/* Ends the oldest pending run, and returns its status. Only then do its outputs
 * in host memory hold their elements. */
FUSEC_API FusecStatus fusec_wait(FusecContext *context, FusecError *error);

/* Checks the inputs' types and shapes, and gives each output's type, shape and
 * size, without running. It reads neither the inputs' `data` nor the outputs'
 * `buffer`, and never allocates. The shapes last until its next call.
 *
 * For a shape that depends on the inputs' elements, as after NonZero, it gives
 * the largest possible. A buffer of that size is always enough, and the run
 * reports the true shape and size. An extent that has no bound is -1, and
 * `size` is then 0. An output whose bound is over 1 TiB has -1 for each extent
 * that is not fixed. */
FUSEC_API FusecStatus fusec_infer_outputs(
    FusecContext *context, const FusecTensor *inputs, size_t input_count,
    FusecOutput *outputs, size_t output_count, FusecError *error);

/* --- The application's memory --------------------------------------------- */

/* Does what fusec_infer_outputs does, and gives the bytes of workspace that
 * this run needs: for the kernels, and for each output whose `buffer` is NULL.
 * It depends on the context's number of threads. It counts each size that
 * depends on the inputs' elements at its bound, and fails if one has none:
 * compile with --dim NAME=LOW..HIGH to give it one. */
FUSEC_API FusecStatus fusec_workspace_size(
    FusecContext *context, const FusecTensor *inputs, size_t input_count,
    FusecOutput *outputs, size_t output_count, size_t *size, FusecError *error);

/* Releases a CPU context's own memory, and has its runs use `memory`, which is
 * aligned to FUSEC_WORKSPACE_ALIGNMENT. They then never allocate: one that
 * needs more fails. Contexts that never run at the same time may share it.
 * NULL has the context allocate its own again. A model's state is no part of
 * this: it stays with the context. */
FUSEC_API FusecStatus fusec_context_set_workspace(FusecContext *context,
                                                  void *memory, size_t size,
                                                  FusecError *error);

/* --- Images --------------------------------------------------------------- */

/* Has later runs take the rows of the image input or output `name` to start
 * `bytes` apart. 0, the default, is dense. A crop is a pointer to its first
 * pixel, with the whole frame's pitch. A run touches nothing between the rows,
 * and needs no room after the last. An output that the context holds has this
 * pitch too. */
FUSEC_API FusecStatus fusec_context_set_pitch(FusecContext *context,
                                              const char *name, size_t bytes,
                                              FusecError *error);

/* --- State ---------------------------------------------------------------- */

/* A context passes FusecArtifact::states from each run to the next, starting
 * from zeros. A run that fails or is cancelled leaves the state as it was, and
 * a pending run that started from its result fails too. The first run gives the
 * state its shapes, and allocates if they are larger than before. Inputs that
 * need other shapes are then refused. These functions need no run pending. */

/* Returns the state to zeros, of whichever shapes the next run needs. */
FUSEC_API FusecStatus fusec_context_reset_state(FusecContext *context,
                                                FusecError *error);

/* Sets `*size` to the bytes of the saved state, and unless `buffer` is NULL,
 * writes them there, in host memory. The size follows the state's shapes, so it
 * is smaller before the first run. */
FUSEC_API FusecStatus fusec_context_save_state(FusecContext *context,
                                               void *buffer, size_t capacity,
                                               size_t *size, FusecError *error);

/* Takes what a context of the same model saved, on any device or system. A
 * failure leaves the state as it was. */
FUSEC_API FusecStatus fusec_context_restore_state(FusecContext *context,
                                                  const void *buffer,
                                                  size_t size,
                                                  FusecError *error);

/* --- Cancel and progress -------------------------------------------------- */

/* Has the runs that are in progress or pending return FUSEC_CANCELLED, and
 * never a later one. It does not wait for them. Any thread or a signal handler
 * may call it, while the context is in use. Ignores NULL.
 *
 * A CPU stops within a few milliseconds. A GPU first finishes the kernels that
 * are queued, and a library from before this function runs to its end. */
FUSEC_API void fusec_context_cancel(FusecContext *context);

/* `fraction` never falls during a run, and is 1 only when all of its work is
 * done: fusec_wait reports that. Returning anything but 0 cancels the run, even
 * then. It runs on the caller's thread, in the caller's floating-point mode. It
 * must return, and can use the context only to cancel. */
typedef int (*FusecProgress)(void *user, double fraction);

/* Has runs call `progress`, or nothing if it is NULL: when the fraction has
 * grown by 0.001, and otherwise about every 10 ms. On a GPU the fraction is 0
 * or 1, and the calls come only while kernels are being queued, and at the end.
 */
FUSEC_API FusecStatus fusec_context_set_progress(FusecContext *context,
                                                 FusecProgress progress,
                                                 void *user, FusecError *error);

/* --- Observing runs ------------------------------------------------------- */

/* A kernel that has just finished, or one turn of it: a step in a loop or a
 * group comes several times in a run. Later versions add fields at the end. */
typedef struct FusecStep {
  int64_t index;             /* Into the variant's `steps`. */
  const FusecStepInfo *info; /* Valid until the model is freed. */
  /* On CLOCK_MONOTONIC, Apple's CLOCK_UPTIME_RAW, or Windows's performance
   * counter. The observer's own time falls between steps. */
  int64_t start_ns, end_ns;
  int64_t operations, bytes; /* See FusecCall::after_step. */
  /* The sizes that ran, if `info->shape` has formulas. Otherwise 0 and NULL, as
   * they also are for a library that does not report them. */
  int64_t rank;
  const int64_t *dims;
} FusecStep;

/* Runs on the thread that started the run, in the kernels' floating-point mode.
 * It must return, and cannot use the context. `step` lasts until it does. */
typedef void (*FusecObserver)(void *user, const FusecStep *step);

/* Has later runs call `observer` after each step, or nothing if it is NULL.
 * On a CPU, observing allocates nothing. A GPU runs each step alone, and its
 * time, which the card measures, includes a few microseconds for the launch. */
FUSEC_API FusecStatus fusec_context_observe(FusecContext *context,
                                            FusecObserver observer, void *user,
                                            FusecError *error);

#ifdef __cplusplus
}
#endif

#endif /* FUSEC_RUNTIME_H */
