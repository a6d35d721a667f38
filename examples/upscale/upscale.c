/* Enlarges a picture, or each frame of a video, with upscaler_rgb.onnx. That is
 * compiled with --image, so it takes and gives the pixels' bytes as they are.
 *
 *   upscale INPUT OUTPUT.png
 *   upscale --raw WIDTHxHEIGHT < SMALL-FRAMES > LARGE-FRAMES
 *
 * The model is linked into the program. With UPSCALE_LOADED it is loaded
 * instead, from the folder that a third argument names. */
#include "upscaler.h"

#include <errno.h>
#include <fusec/runtime.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef _WIN32
#include <fcntl.h>
#include <io.h>
#endif

#define STB_IMAGE_IMPLEMENTATION
#define STB_IMAGE_WRITE_IMPLEMENTATION
#include <stb_image.h>
#include <stb_image_write.h>

#ifndef UPSCALE_LOADED
#define UPSCALE_LOADED 0
#endif

enum { RGB = 3, LONGEST_SIDE = 65535 };

/* Like every function here, it returns whether it succeeded. */
static int fail(const char *subject, const char *reason) {
  fprintf(stderr, "upscale: %s: %s\n", subject, reason);
  return 0;
}

/* The context holds the result, until its next run. */
static int enlarge(FusecContext *context, const unsigned char *pixels,
                   long width, long height, FusecOutput *large) {
  const int64_t dims[] = {1, height, width, RGB};
  const FusecTensor small = {FUSEC_UINT8, 4, dims, pixels};
  FusecError error;
  return !fusec_run(context, &small, 1, large, 1, &error) ||
         fail("the model", error.message);
}

static int enlarge_picture(FusecContext *context, const char *from,
                           const char *to) {
  int width = 0, height = 0;
  unsigned char *pixels = stbi_load(from, &width, &height, NULL, RGB);
  if (!pixels)
    return fail(from, stbi_failure_reason());
  FusecOutput large = {0};
  int done = enlarge(context, pixels, width, height, &large);
  stbi_image_free(pixels);
  return done && (stbi_write_png(to, (int)large.tensor.dims[2],
                                 (int)large.tensor.dims[1], RGB,
                                 large.tensor.data, 0) ||
                  fail(to, "can't write it"));
}

static int filter_frames(FusecContext *context, unsigned char *frame,
                         long width, long height) {
  const size_t size = (size_t)width * (size_t)height * RGB;
  FusecOutput large = {0};
  for (long count = 1;; ++count) {
    size_t got = fread(frame, 1, size, stdin);
    if (ferror(stdin))
      return fail("standard input", strerror(errno));
    if (got > 0 && got < size)
      fprintf(stderr,
              "upscale: frame %ld ends after %.0f of its %.0f bytes; is the "
              "input %ldx%ld, in rgb24?\n",
              count, (double)got, (double)size, width, height);
    if (got < size)
      return got == 0;
    if (!enlarge(context, frame, width, height, &large))
      return 0;
    if (fwrite(large.tensor.data, 1, large.size, stdout) < large.size ||
        fflush(stdout))
      return fail("standard output", strerror(errno));
  }
}

static int enlarge_video(FusecContext *context, const char *size) {
  char *end = NULL;
  long width = strtol(size, &end, 10);
  long height = *end == 'x' ? strtol(end + 1, &end, 10) : 0;
  if (*end || width < 1 || width > LONGEST_SIDE || height < 1 ||
      height > LONGEST_SIDE)
    return fail(size, "a frame's size is written like 640x360");
#ifdef _WIN32
  /* They would otherwise change line ends, and stop at a byte of 26. */
  _setmode(_fileno(stdin), _O_BINARY);
  _setmode(_fileno(stdout), _O_BINARY);
#endif
  unsigned char *frame = malloc((size_t)width * (size_t)height * RGB);
  int done = frame ? filter_frames(context, frame, width, height)
                   : fail(size, "out of memory");
  free(frame);
  return done;
}

int main(int argc, char **argv) {
  if (argc != 3 + UPSCALE_LOADED) {
    const char *folder = UPSCALE_LOADED ? " MODEL-FOLDER" : "";
    fprintf(stderr,
            "usage: upscale INPUT OUTPUT.png%s\n"
            "       upscale --raw WIDTHxHEIGHT%s < FRAMES > FRAMES\n",
            folder, folder);
    return 2;
  }
  FusecModel *model = NULL;
  FusecContext *context = NULL;
  FusecError error;
#if UPSCALE_LOADED
  FusecStatus status = fusec_model_load(argv[3], &model, &error);
#else
  FusecStatus status =
      fusec_model_from_artifact(fusec_artifact_upscaler(), &model, &error);
#endif
  int done = 0;
  if (status || fusec_context_create(model, NULL, &context, &error))
    fail("the model", error.message);
  else if (strcmp(argv[1], "--raw") == 0)
    done = enlarge_video(context, argv[2]);
  else
    done = enlarge_picture(context, argv[1], argv[2]);
  fusec_context_free(context);
  fusec_model_free(model);
  return !done;
}
