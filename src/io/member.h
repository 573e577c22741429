#pragma once

#include <functional>

#include "base/tensor.h"
#include "io/file.h"

namespace mind::io {

// One tensor of a file, not yet decoded, so that one that we cannot read blocks no other.
struct Member {
  std::string name;
  FileBytes stored;  // Its part of the file, which no other member shares.
  std::function<Tensor(const FileBytes& stored)> decode;
};

}  // namespace mind::io
