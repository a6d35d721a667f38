#pragma once

#include "Picture.h"

#include <fusec/runtime.hpp>

struct Face {
  Box box;
  float score;
};

/// MTCNN: one net proposes boxes at every scale, and two larger ones in turn
/// reject some and adjust the rest.
class Detector {
public:
  /// `folder` holds a folder for each compiled net: pnet, rnet and onet.
  explicit Detector(const std::filesystem::path &folder);

  /// The likeliest first.
  std::vector<Face> detect(const Picture &picture);

private:
  std::vector<Face> propose(const Picture &picture);

  fusec::Pool pool;
  fusec::Context pnet, rnet, onet;
};
