#pragma once

#include <memory>

#include "cuda/api.h"
#include "cuda/nvidia_library.h"

namespace mind::cuda {

struct Driver {
  using Api = Driver;
  [[noreturn]] static void fail(const char* symbol, int status);

  NvidiaLibrary library;
  MIND_DRIVER_FUNCTIONS(MIND_NVIDIA_FUNCTION)
};

// The first GPU that CUDA_VISIBLE_DEVICES leaves, or for an MPI rank, one by its number on this
// machine. Its primary context is shared with the other users of CUDA in the process.
struct Gpu {
  std::string name;
  int ordinal = 0;
  int architecture = 0;    // 89 for sm_89.
  int driver_version = 0;  // 12040 for CUDA 12.4.
  CUctx_st* context = nullptr;
};

// Both fail with E6002, and try again on the next call.
const Driver& driver();
const Gpu& gpu();

// All work goes on this one stream, so its order is that of the calls, from any thread.
inline Stream main_stream() { return reinterpret_cast<Stream>(kLegacyStream); }

// Makes the context current, and then gives the thread its own back.
class ContextScope {
 public:
  ContextScope();
  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;
  ~ContextScope();
};

// Runs `action` in the context if that can still be had, as a destructor must.
template <class Action>
void try_in_context(const Action& action) noexcept {
  try {
    const ContextScope context;
    action();
  } catch (...) {  // NOLINT(bugprone-empty-catch): what the driver has lost needs no release.
  }
}

template <auto kDestroy>
struct Destroy {
  template <class Object>
  void operator()(Object* object) const {
    try_in_context([&] { (driver().*kDestroy)(object); });
  }
};
using OwnedStream = std::unique_ptr<CUstream_st, Destroy<&Driver::destroy_stream>>;
using OwnedEvent = std::unique_ptr<CUevent_st, Destroy<&Driver::destroy_event>>;
using OwnedGraph = std::unique_ptr<CUgraph_st, Destroy<&Driver::destroy_graph>>;
using OwnedInstance = std::unique_ptr<CUgraphExec_st, Destroy<&Driver::destroy_instance>>;

// The object that `create` gives through its first parameter.
template <class Owned, class Create, class... Arguments>
Owned make_owned(const Create& create, Arguments... arguments) {
  typename Owned::pointer object = nullptr;
  create(&object, arguments...);
  return Owned(object);
}

}  // namespace mind::cuda
