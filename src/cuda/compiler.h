// NVRTC, set up for the GPU in use. These fail with E6002 if none suits that GPU and its driver.
#pragma once

#include <string>

namespace mind::cuda {

// All that decides the code of a kernel besides its text, as a hash.
const std::string& compiler_fingerprint();

// Such as "12.4".
const std::string& compiler_version();

// An image for the driver: a cubin, or PTX for a GPU that is newer than NVRTC.
std::string compile(const std::string& source);

}  // namespace mind::cuda
