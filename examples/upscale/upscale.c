/* Enlarges a picture 3x with upscaler.onnx, which is linked into the program,
 * or with UPSCALE_LOADED is loaded from the folder that it was compiled into.
 *
 *   upscale INPUT OUTPUT.png
 *   upscale INPUT OUTPUT.png MODEL-FOLDER */
#include "upscaler.h"

#include <fusec/runtime.h>
#include <stdio.h>
#include <stdlib.h>

#define STB_IMAGE_IMPLEMENTATION
#define STB_IMAGE_WRITE_IMPLEMENTATION
#include <stb_image.h>
#include <stb_image_write.h>

#ifndef UPSCALE_LOADED
#define UPSCALE_LOADED 0
#endif

enum { SCALE = 3 };

/* Three bytes for each pixel: red, green, blue. */
typedef struct Picture {
  int width, height;
  unsigned char *pixels;
} Picture;

static size_t area(Picture picture) {
  return (size_t)picture.width * (size_t)picture.height;
}

static float luma_of(float red, float green, float blue) {
  return 0.299f * red + 0.587f * green + 0.114f * blue;
}

static float clamp(float value, float most) {
  return value < 0 ? 0 : value > most ? most : value;
}

/* Bilinear, at the centre of the enlarged picture's pixel (x, y). */
static float sample(Picture small, int x, int y, int channel) {
  float u = clamp((x + 0.5f) / SCALE - 0.5f, small.width - 1);
  float v = clamp((y + 0.5f) / SCALE - 0.5f, small.height - 1);
  int left = (int)u, top = (int)v;
  const unsigned char *upper =
      small.pixels + 3 * ((size_t)top * small.width + left) + channel;
  const unsigned char *lower = v > top ? upper + 3 * small.width : upper;
  int right = u > left ? 3 : 0;
  float above = upper[0] + (u - left) * (upper[right] - upper[0]);
  float below = lower[0] + (u - left) * (lower[right] - lower[0]);
  return above + (v - top) * (below - above);
}

/* The eye sees little detail in colour, so the network enlarges only the luma,
 * from -1 to 1, and the colour is interpolated. */
static void colour_in(Picture small, const float *luma, Picture large) {
  unsigned char *next = large.pixels;
  for (int y = 0; y < large.height; ++y)
    for (int x = 0; x < large.width; ++x) {
      float rgb[3];
      for (int channel = 0; channel < 3; ++channel)
        rgb[channel] = sample(small, x, y, channel);
      float detail = (*luma++ + 1) * 127.5f - luma_of(rgb[0], rgb[1], rgb[2]);
      for (int channel = 0; channel < 3; ++channel)
        *next++ = (unsigned char)clamp(rgb[channel] + detail + 0.5f, 255);
    }
}

/* `luma` has room for one float for each pixel of `small`. */
static int enlarge(const char *model_folder, Picture small, float *luma,
                   Picture large) {
  for (size_t at = 0; at < area(small); ++at) {
    const unsigned char *rgb = small.pixels + 3 * at;
    luma[at] = luma_of(rgb[0], rgb[1], rgb[2]) / 127.5f - 1;
  }

  const int64_t dims[] = {1, 1, small.height, small.width};
  const FusecTensor input = {FUSEC_FLOAT32, 4, dims, luma};
  FusecOutput output = {0};
  FusecModel *model = NULL;
  FusecContext *context = NULL;
  FusecError error;
#if UPSCALE_LOADED
  FusecStatus status = fusec_model_load(model_folder, &model, &error);
#else
  (void)model_folder;
  FusecStatus status =
      fusec_model_from_artifact(fusec_artifact_upscaler(), &model, &error);
#endif
  int failed = status || fusec_context_create(model, NULL, &context, &error) ||
               fusec_run(context, &input, 1, &output, 1, &error);
  if (failed)
    fprintf(stderr, "upscale: %s\n", error.message);
  else
    colour_in(small, output.tensor.data, large);
  fusec_context_free(context);
  fusec_model_free(model);
  return !failed;
}

int main(int argc, char **argv) {
  if (argc != 3 + UPSCALE_LOADED) {
    fprintf(stderr, "usage: upscale INPUT OUTPUT.png%s\n",
            UPSCALE_LOADED ? " MODEL-FOLDER" : "");
    return 2;
  }
  Picture small = {0};
  small.pixels = stbi_load(argv[1], &small.width, &small.height, NULL, 3);
  if (!small.pixels) {
    fprintf(stderr, "upscale: %s: %s\n", argv[1], stbi_failure_reason());
    return 1;
  }
  Picture large = {SCALE * small.width, SCALE * small.height, NULL};
  large.pixels = malloc(3 * area(large));
  float *luma = malloc(sizeof(float) * area(small));

  int done = 0;
  if (!large.pixels || !luma) {
    fprintf(stderr, "upscale: out of memory\n");
  } else if (enlarge(argv[3], small, luma, large)) {
    done =
        stbi_write_png(argv[2], large.width, large.height, 3, large.pixels, 0);
    if (!done)
      fprintf(stderr, "upscale: can't write %s\n", argv[2]);
  }
  free(luma);
  free(large.pixels);
  stbi_image_free(small.pixels);
  return !done;
}
