// cuBLASLt's matrices are column-major, so to it each of ours is transposed. It is asked for
// (a b)^T = b^T a^T: its A is our b, its B is our a, and its bias runs along our rows.
#include "cuda/tensor_cores.h"

#include <algorithm>

#include "cuda/driver.h"
#include "cuda/limits.h"

namespace mind::cuda {
namespace {

struct CublasLt {
  using Api = CublasLt;
  [[noreturn]] static void fail(const char* symbol, int status) {
    mind::fail(Code::kDeviceError, symbol, " gave status ", status);
  }

  NvidiaLibrary library;
  MIND_CUBLASLT_FUNCTIONS(MIND_NVIDIA_FUNCTION)
  cublasLtContext* handle = new_handle();  // Threads may share it.

  cublasLtContext* new_handle() const {
    cublasLtContext* created = nullptr;
    create_handle(&created);
    return created;
  }
};

const CublasLt& cublas() {
  static const CublasLt& loaded = *new CublasLt{NvidiaLibrary(
      {"cuBLASLt", "MIND_CUBLASLT", toolkit_files("libcublasLt", "cublas", gpu().driver_version),
       "mindc[cuda] with pip, or a CUDA toolkit of version 12 or later, for fast math"})};
  return loaded;
}

template <auto kDestroy>
struct Release {
  template <class Descriptor>
  void operator()(Descriptor* descriptor) const {
    (cublas().*kDestroy).unchecked(descriptor);
  }
};
using Operation = std::unique_ptr<LtOperation, Release<&CublasLt::destroy_operation>>;
using MatrixLayout = std::unique_ptr<LtLayout, Release<&CublasLt::destroy_layout>>;
using Preference = std::unique_ptr<LtPreference, Release<&CublasLt::destroy_preference>>;

// Each attribute has a type of its own, which the library checks by its size.
template <class Value, class Setter, class Owned>
void set(const Setter& setter, const Owned& descriptor, int attribute, Value value) {
  setter(descriptor.get(), attribute, static_cast<const void*>(&value), sizeof value);
}

// Of our [rows, columns] matrix.
MatrixLayout layout_of(DType dtype, int64_t batches, int64_t rows, int64_t columns,
                       const StridedMatrix& matrix) {
  const int type = dtype == DType::kF16 ? kLtF16 : dtype == DType::kBF16 ? kLtBF16 : kLtF32;
  if (matrix.is_transposed) std::swap(rows, columns);
  auto layout = make_owned<MatrixLayout>(cublas().create_layout, type, columns, rows, matrix.pitch);
  if (batches > 1) {
    set<int32_t>(cublas().set_layout, layout, kLtBatchCount, batches);
    set<int64_t>(cublas().set_layout, layout, kLtBatchStride, matrix.batch_stride);
  }
  return layout;
}

// The library assumes 256 bytes unless it is told less. A caller's buffer may start on any 16.
uint32_t alignment_of(const plan::Argument& argument, DType dtype, const StridedMatrix& matrix) {
  const int64_t bits =
      argument.byte_offset | kAccessBytes | (matrix.batch_stride | matrix.pitch) * size_of(dtype);
  return static_cast<uint32_t>(bits & -bits);
}

void* as_pointer(Address address) { return reinterpret_cast<void*>(address); }

}  // namespace

struct TensorCoreCall::State {
  bool adds_bias;
  Operation operation;
  MatrixLayout a_layout;
  MatrixLayout b_layout;
  MatrixLayout result_layout;
  LtHeuristic best;
};

TensorCoreCall::TensorCoreCall(const TensorCoreProduct& product, List<plan::Argument> arguments) {
  const CublasLt& api = cublas();
  const auto& [dtype, result_dtype, batches, m, n, k, a, b, epilogue] = product;
  const StridedMatrix dense{false, n, batches > 1 ? m * n : 0};
  state_ = std::make_unique<State>(
      State{epilogue.add_bias,
            make_owned<Operation>(api.create_operation,
                                  dtype == DType::kF32 ? kLtComputeTF32 : kLtComputeF32, kLtF32),
            layout_of(dtype, batches, m, k, a), layout_of(dtype, batches, k, n, b),
            layout_of(result_dtype, batches, m, n, dense)});
  State& call = *state_;
  const auto form = [](const StridedMatrix& x) {
    return x.is_transposed ? kLtTransposed : kLtAsIs;
  };
  set<int32_t>(api.set_operation, call.operation, kLtTransposeA, form(b));
  set<int32_t>(api.set_operation, call.operation, kLtTransposeB, form(a));
  set<uint32_t>(api.set_operation, call.operation, kLtEpilogue,
                epilogue.add_bias ? kLtBias : kLtPlain);

  const auto preference = make_owned<Preference>(api.create_preference);
  set<uint64_t>(api.set_preference, preference, kLtMostWorkspace, kWorkspaceBytes);
  // By default the parts of a split sum may be added in the result's 16 bits.
  set<uint32_t>(api.set_preference, preference, kLtReductionSchemes, kLtReduceInF32);
  set(api.set_preference, preference, kLtAlignmentA, alignment_of(arguments[1], dtype, b));
  set(api.set_preference, preference, kLtAlignmentB, alignment_of(arguments[0], dtype, a));
  for (const int attribute : {kLtAlignmentC, kLtAlignmentD}) {
    set(api.set_preference, preference, attribute, alignment_of(arguments[2], result_dtype, dense));
  }
  int found = 0;
  api.find_algorithms(api.handle, call.operation.get(), call.b_layout.get(), call.a_layout.get(),
                      call.result_layout.get(), call.result_layout.get(), preference.get(), 1,
                      &call.best, &found);
  if (found == 0 || call.best.status != 0) {
    throw_error(Code::kDeviceError,
                cat("cuBLASLt has no way to multiply ", dtype, ' ', m, 'x', k, " by ", k, 'x', n),
                "build the model without fast math");
  }
}

TensorCoreCall::~TensorCoreCall() = default;

void TensorCoreCall::enqueue(const Address* arguments, Address workspace, Stream stream) const {
  const State& call = *state_;
  if (call.adds_bias)
    set(cublas().set_operation, call.operation, kLtBiasPointer, as_pointer(arguments[3]));
  // With a beta of 0 the result's memory, which stands in for C, is not read.
  const float alpha = 1;
  const float beta = 0;
  cublas().multiply(cublas().handle, call.operation.get(), &alpha, as_pointer(arguments[1]),
                    call.b_layout.get(), as_pointer(arguments[0]), call.a_layout.get(), &beta,
                    as_pointer(arguments[2]), call.result_layout.get(), as_pointer(arguments[2]),
                    call.result_layout.get(), &call.best.algorithm, as_pointer(workspace),
                    kWorkspaceBytes, stream);
}

}  // namespace mind::cuda
