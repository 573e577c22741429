// Gives a library the CUDA back end as it is loaded.
#include "cuda/install.h"

namespace {

[[gnu::constructor]] void install_cuda() { mind::cuda::install(); }

}  // namespace
