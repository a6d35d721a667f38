// Finds the faces in a picture, prints their boxes, and draws them.
#include "Detector.h"

#include <cstdio>

int main(int argc, char **argv) try {
  if (argc != 4) {
    std::fputs("usage: mtcnn COMPILED-MODELS-FOLDER INPUT OUTPUT.png\n",
               stderr);
    return 2;
  }
  Detector detector(argv[1]);
  Picture picture(argv[2]);
  for (const auto &[box, score] : detector.detect(picture)) {
    std::printf("face (%.0f,%.0f)-(%.0f,%.0f) score %.3f\n", box.left, box.top,
                box.right, box.bottom, score);
    picture.drawOutline(box);
  }
  picture.savePng(argv[3]);
  return 0;
} catch (const std::exception &error) {
  std::fprintf(stderr, "mtcnn: %s\n", error.what());
  return 1;
}
