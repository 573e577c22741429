// The part of NVIDIA's interfaces that mindc calls, declared here so that it builds without their
// headers. tests/cuda/headers.cc holds every line to those headers. Their enumerations are `int`.
#pragma once

#include <cstddef>
#include <cstdint>

struct CUctx_st;
struct CUmod_st;
struct CUfunc_st;
struct CUstream_st;
struct CUevent_st;
struct CUgraph_st;
struct CUgraphExec_st;
struct _nvrtcProgram;
struct cublasLtContext;

namespace mind::cuda {

using Address = unsigned long long;
using Stream = CUstream_st*;

// CU_STREAM_LEGACY, the default stream of PyTorch and CuPy too.
inline constexpr uintptr_t kLegacyStream = 1;

// Each row is our name, the exported symbol, and the parameters. Each returns 0 or an error.
// clang-format off
#define MIND_DRIVER_FUNCTIONS(F)                                                                  \
  F(initialize,         cuInit,                      unsigned)                                    \
  F(version,            cuDriverGetVersion,          int*)                                        \
  F(error_name,         cuGetErrorName,              int, const char**)                           \
  F(error_text,         cuGetErrorString,            int, const char**)                           \
  F(device_count,       cuDeviceGetCount,            int*)                                        \
  F(get_device,         cuDeviceGet,                 int*, int)                                   \
  F(device_name,        cuDeviceGetName,             char*, int, int)                             \
  F(device_attribute,   cuDeviceGetAttribute,        int*, int, int)                              \
  F(retain_context,     cuDevicePrimaryCtxRetain,    CUctx_st**, int)                             \
  F(push_context,       cuCtxPushCurrent_v2,         CUctx_st*)                                   \
  F(pop_context,        cuCtxPopCurrent_v2,          CUctx_st**)                                  \
  F(finish_context,     cuCtxSynchronize,            )                                            \
  F(load_module,        cuModuleLoadData,            CUmod_st**, const void*)                     \
  F(unload_module,      cuModuleUnload,              CUmod_st*)                                   \
  F(get_function,       cuModuleGetFunction,         CUfunc_st**, CUmod_st*, const char*)         \
  F(allocate,           cuMemAlloc_v2,               Address*, size_t)                            \
  F(deallocate,         cuMemFree_v2,                Address)                                     \
  F(allocate_pinned,    cuMemAllocHost_v2,           void**, size_t)                              \
  F(copy_on_device,     cuMemcpyDtoDAsync_v2,        Address, Address, size_t, Stream)            \
  F(copy_to_device,     cuMemcpyHtoDAsync_v2,        Address, const void*, size_t, Stream)        \
  F(copy_to_host,       cuMemcpyDtoHAsync_v2,        void*, Address, size_t, Stream)              \
  F(fill,               cuMemsetD8Async,             Address, unsigned char, size_t, Stream)      \
  F(create_stream,      cuStreamCreate,              Stream*, unsigned)                           \
  F(destroy_stream,     cuStreamDestroy_v2,          Stream)                                      \
  F(synchronize,        cuStreamSynchronize,         Stream)                                      \
  F(create_event,       cuEventCreate,               CUevent_st**, unsigned)                      \
  F(destroy_event,      cuEventDestroy_v2,           CUevent_st*)                                 \
  F(record_event,       cuEventRecord,               CUevent_st*, Stream)                         \
  F(wait_for_event,     cuEventSynchronize,          CUevent_st*)                                 \
  F(queue_wait,         cuStreamWaitEvent,           Stream, CUevent_st*, unsigned)               \
  F(elapsed_time,       cuEventElapsedTime,          float*, CUevent_st*, CUevent_st*)            \
  F(begin_capture,      cuStreamBeginCapture_v2,     Stream, int)                                 \
  F(end_capture,        cuStreamEndCapture,          Stream, CUgraph_st**)                        \
  F(instantiate_graph,  cuGraphInstantiateWithFlags, CUgraphExec_st**, CUgraph_st*,               \
                                                     unsigned long long)                          \
  F(destroy_graph,      cuGraphDestroy,              CUgraph_st*)                                 \
  F(launch_graph,       cuGraphLaunch,               CUgraphExec_st*, Stream)                     \
  F(destroy_instance,   cuGraphExecDestroy,          CUgraphExec_st*)                             \
  F(launch_kernel,      cuLaunchKernel,              CUfunc_st*, unsigned, unsigned, unsigned,    \
                                                     unsigned, unsigned, unsigned, unsigned,      \
                                                     Stream, void**, void**)

#define MIND_NVRTC_FUNCTIONS(F)                                                                   \
  F(version,            nvrtcVersion,                int*, int*)                                  \
  F(architecture_count, nvrtcGetNumSupportedArchs,   int*)                                        \
  F(architectures,      nvrtcGetSupportedArchs,      int*)                                        \
  F(create_program,     nvrtcCreateProgram,          _nvrtcProgram**, const char*, const char*,   \
                                                     int, const char* const*, const char* const*) \
  F(destroy_program,    nvrtcDestroyProgram,         _nvrtcProgram**)                             \
  F(compile,            nvrtcCompileProgram,         _nvrtcProgram*, int, const char* const*)     \
  F(log_size,           nvrtcGetProgramLogSize,      _nvrtcProgram*, size_t*)                     \
  F(log,                nvrtcGetProgramLog,          _nvrtcProgram*, char*)                       \
  F(cubin_size,         nvrtcGetCUBINSize,           _nvrtcProgram*, size_t*)                     \
  F(cubin,              nvrtcGetCUBIN,               _nvrtcProgram*, char*)                       \
  F(ptx_size,           nvrtcGetPTXSize,             _nvrtcProgram*, size_t*)                     \
  F(ptx,                nvrtcGetPTX,                 _nvrtcProgram*, char*)

#define MIND_CUBLASLT_FUNCTIONS(F)                                                                \
  F(create_handle,      cublasLtCreate,                       cublasLtContext**)                  \
  F(create_operation,   cublasLtMatmulDescCreate,             LtOperation**, int, int)            \
  F(destroy_operation,  cublasLtMatmulDescDestroy,            LtOperation*)                       \
  F(set_operation,      cublasLtMatmulDescSetAttribute,       LtOperation*, int, const void*,     \
                                                              size_t)                             \
  F(create_layout,      cublasLtMatrixLayoutCreate,           LtLayout**, int, uint64_t,          \
                                                              uint64_t, int64_t)                  \
  F(destroy_layout,     cublasLtMatrixLayoutDestroy,          LtLayout*)                          \
  F(set_layout,         cublasLtMatrixLayoutSetAttribute,     LtLayout*, int, const void*,        \
                                                              size_t)                             \
  F(create_preference,  cublasLtMatmulPreferenceCreate,       LtPreference**)                     \
  F(destroy_preference, cublasLtMatmulPreferenceDestroy,      LtPreference*)                      \
  F(set_preference,     cublasLtMatmulPreferenceSetAttribute, LtPreference*, int, const void*,    \
                                                              size_t)                             \
  F(find_algorithms,    cublasLtMatmulAlgoGetHeuristic,       cublasLtContext*, LtOperation*,     \
                        LtLayout*, LtLayout*, LtLayout*, LtLayout*, LtPreference*, int,           \
                        LtHeuristic*, int*)                                                       \
  F(multiply,           cublasLtMatmul,                       cublasLtContext*, LtOperation*,     \
                        const void*, const void*, LtLayout*, const void*, LtLayout*, const void*, \
                        const void*, LtLayout*, void*, LtLayout*, const LtAlgorithm*, void*,      \
                        size_t, Stream)

// Each row is our name, NVIDIA's, and the value.
#define MIND_NVIDIA_CONSTANTS(F)                                                  \
  F(kOutOfMemory,         CUDA_ERROR_OUT_OF_MEMORY,                     2)        \
  F(kCapabilityMajor,     CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 75)       \
  F(kCapabilityMinor,     CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 76)       \
  F(kNonBlockingStream,   CU_STREAM_NON_BLOCKING,                       1)        \
  F(kTimingEvent,         CU_EVENT_DEFAULT,                             0)        \
  F(kOrderingEvent,       CU_EVENT_DISABLE_TIMING,                      2)        \
  F(kThreadLocalCapture,  CU_STREAM_CAPTURE_MODE_THREAD_LOCAL,          1)        \
  F(kLtF32,               CUDA_R_32F,                                   0)        \
  F(kLtF16,               CUDA_R_16F,                                   2)        \
  F(kLtBF16,              CUDA_R_16BF,                                  14)       \
  F(kLtComputeF32,        CUBLAS_COMPUTE_32F,                           68)       \
  F(kLtComputeTF32,       CUBLAS_COMPUTE_32F_FAST_TF32,                 77)       \
  F(kLtAsIs,              CUBLAS_OP_N,                                  0)        \
  F(kLtTransposed,        CUBLAS_OP_T,                                  1)        \
  F(kLtTransposeA,        CUBLASLT_MATMUL_DESC_TRANSA,                  3)        \
  F(kLtTransposeB,        CUBLASLT_MATMUL_DESC_TRANSB,                  4)        \
  F(kLtEpilogue,          CUBLASLT_MATMUL_DESC_EPILOGUE,                7)        \
  F(kLtBiasPointer,       CUBLASLT_MATMUL_DESC_BIAS_POINTER,            8)        \
  F(kLtPlain,             CUBLASLT_EPILOGUE_DEFAULT,                    1)        \
  F(kLtBias,              CUBLASLT_EPILOGUE_BIAS,                       4)        \
  F(kLtBatchCount,        CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT,           5)        \
  F(kLtBatchStride,       CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET,  6)        \
  F(kLtMostWorkspace,     CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,     1)        \
  F(kLtReductionSchemes,  CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,   3)        \
  F(kLtReduceInF32,       CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE,       2)        \
  F(kLtAlignmentA,        CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES,   5)        \
  F(kLtAlignmentB,        CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,   6)        \
  F(kLtAlignmentC,        CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES,   7)        \
  F(kLtAlignmentD,        CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES,   8)
// clang-format on

#define MIND_CONSTANT(name, theirs, value) inline constexpr int name = value;
MIND_NVIDIA_CONSTANTS(MIND_CONSTANT)
#undef MIND_CONSTANT

struct LtOperation;
struct LtLayout;
struct LtPreference;

struct LtAlgorithm {
  uint64_t data[8];
};

struct LtHeuristic {
  LtAlgorithm algorithm;
  size_t workspace_bytes;
  int status;
  float waves;
  int reserved[4];
};

}  // namespace mind::cuda
