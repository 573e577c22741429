// Holds src/cuda/api.h to NVIDIA's headers. Compiling it is the test: see test_cuda_toolkit.py.
#include <cublasLt.h>
#include <cuda.h>
#include <nvrtc.h>

#include <string_view>
#include <type_traits>

#include "cuda/api.h"

namespace mind::cuda {

// One of their types, as api.h spells it.
template <class T>
struct Ours {
  using Type = std::conditional_t<std::is_enum_v<T> && sizeof(T) == sizeof(int), int, T>;
};
template <class Result, class... Parameters>
struct Ours<Result(Parameters...)> {
  using Type = typename Ours<Result>::Type(typename Ours<Parameters>::Type...);
};
#define RENAMED(theirs, ours)              \
  template <>                              \
  struct Ours<theirs> {                    \
    using Type = std::add_pointer_t<ours>; \
  };
RENAMED(cublasLtMatmulDesc_t, LtOperation)
RENAMED(cublasLtMatmulDesc_t*, LtOperation*)
RENAMED(cublasLtMatrixLayout_t, LtLayout)
RENAMED(cublasLtMatrixLayout_t*, LtLayout*)
RENAMED(cublasLtMatmulPreference_t, LtPreference)
RENAMED(cublasLtMatmulPreference_t*, LtPreference*)
RENAMED(cublasLtMatmulHeuristicResult_t*, LtHeuristic)
RENAMED(const cublasLtMatmulAlgo_t*, const LtAlgorithm)

// The headers point a function's plain name at its newest version, and we must name that one. The
// exception is one whose second version older drivers lack.
#define EXPANDED(symbol) #symbol
#define CHECK_FUNCTION(name, symbol, ...)                                          \
  static_assert(std::is_same_v<Ours<decltype(::symbol)>::Type, int(__VA_ARGS__)>); \
  static_assert(std::string_view(#symbol) == EXPANDED(symbol) ||                   \
                std::string_view(#symbol) == "cuEventElapsedTime");
MIND_DRIVER_FUNCTIONS(CHECK_FUNCTION)
MIND_NVRTC_FUNCTIONS(CHECK_FUNCTION)
MIND_CUBLASLT_FUNCTIONS(CHECK_FUNCTION)

#define CHECK_CONSTANT(name, theirs, value) static_assert((name) == (theirs));
MIND_NVIDIA_CONSTANTS(CHECK_CONSTANT)

#define TEXT_OF(macro) EXPANDED(macro)
static_assert(std::string_view(TEXT_OF(CU_STREAM_LEGACY)) == "((CUstream)0x1)" &&
              kLegacyStream == 1);

using Heuristic = cublasLtMatmulHeuristicResult_t;
static_assert(sizeof(LtAlgorithm) == sizeof(cublasLtMatmulAlgo_t));
static_assert(sizeof(LtHeuristic) == sizeof(Heuristic));
static_assert(alignof(LtHeuristic) == alignof(Heuristic));
static_assert(offsetof(LtHeuristic, algorithm) == offsetof(Heuristic, algo));
static_assert(offsetof(LtHeuristic, workspace_bytes) == offsetof(Heuristic, workspaceSize));
static_assert(offsetof(LtHeuristic, status) == offsetof(Heuristic, state));
static_assert(CUDA_SUCCESS == 0 && NVRTC_SUCCESS == 0 && CUBLAS_STATUS_SUCCESS == 0);

}  // namespace mind::cuda
