// What rows/gpu.py times of device memory. Each call repeats its work, so that Python's own time
// does not count.
#include "cuda/allocator.h"
#include "cuda/driver.h"

using namespace mind::cuda;

extern "C" void allocate_from_cache(int64_t bytes, int64_t times) {
  const ContextScope context;
  for (int64_t i = 0; i < times; ++i) const DeviceBlock block(bytes);
}

extern "C" void allocate_from_driver(int64_t bytes, int64_t times) {
  const ContextScope context;
  for (int64_t i = 0; i < times; ++i) {
    Address address = 0;
    driver().allocate(&address, bytes);
    driver().deallocate(address);
  }
}
