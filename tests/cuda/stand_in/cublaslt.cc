// cuBLASLt's interface: D = epilogue(alpha op(A) op(B)), on column-major matrices.
#include <algorithm>
#include <bit>
#include <cstring>
#include <map>

#include "base/dtype.h"
#include "cuda/stand_in/machine.h"

struct cublasLtContext {};

namespace mind::cuda {

// Each starts with the default and the size that cublasLt.h gives it.
struct LtAttributes {
  struct Value {
    uint64_t bits;
    size_t bytes;
  };
  std::map<int, Value> values;

  uint64_t operator[](int attribute) const { return values.at(attribute).bits; }
};
struct LtOperation : LtAttributes {
  int compute_type;
};
struct LtPreference : LtAttributes {};
struct LtLayout : LtAttributes {
  int type;
  uint64_t rows;
  uint64_t columns;
  uint64_t pitch;
};

}  // namespace mind::cuda

namespace mind::stand_in {
namespace {

template <class Descriptor>
int create(Descriptor** result, const Descriptor& descriptor) {
  const Call call;
  *result = new Descriptor(descriptor);
  ++controls.live_objects;
  return 0;
}

template <class Descriptor>
int destroy(Descriptor* descriptor) {
  delete descriptor;
  --controls.live_objects;
  return 0;
}

int set(LtAttributes* descriptor, int attribute, const void* value, size_t bytes) {
  const auto found = descriptor->values.find(attribute);
  require(found != descriptor->values.end() && found->second.bytes == bytes,
          "an attribute that the descriptor lacks, or of the wrong size");
  std::memcpy(&found->second.bits, value, bytes);
  return 0;
}

struct Matrix {
  LtLayout layout;
  const void* first;
  bool is_transposed;

  uint64_t rows() const { return is_transposed ? layout.columns : layout.rows; }
  uint64_t columns() const { return is_transposed ? layout.rows : layout.columns; }

  template <class T>
  T& element(uint64_t batch, uint64_t row, uint64_t column) const {
    if (is_transposed) std::swap(row, column);
    const uint64_t offset = batch * layout[kLtBatchStride] + column * layout.pitch + row;
    const uintptr_t address = reinterpret_cast<uintptr_t>(first) + offset * sizeof(T);
    device_range(address, sizeof(T));
    return *reinterpret_cast<T*>(address);
  }
  float get(uint64_t batch, uint64_t row, uint64_t column) const {
    if (layout.type == kLtF16) return static_cast<float>(element<Half>(batch, row, column));
    if (layout.type == kLtBF16) return static_cast<float>(element<BFloat>(batch, row, column));
    return element<float>(batch, row, column);
  }
  void put(uint64_t batch, uint64_t row, uint64_t column, float value) const {
    if (layout.type == kLtF16) element<Half>(batch, row, column) = Half::from(value);
    if (layout.type == kLtBF16) element<BFloat>(batch, row, column) = BFloat::from(value);
    if (layout.type == kLtF32) element<float>(batch, row, column) = value;
  }
};

float as_tf32(float value) {
  return std::bit_cast<float>((std::bit_cast<uint32_t>(value) + 0x1000) & ~0x1fffU);
}

void multiply(const LtOperation& operation, const Matrix& a, const Matrix& b, const Matrix& d) {
  const bool is_tf32 = operation.compute_type == kLtComputeTF32;
  const auto* const bias = reinterpret_cast<const float*>(operation[kLtBiasPointer]);
  for (uint64_t batch = 0; batch < d.layout[kLtBatchCount]; ++batch) {
    for (uint64_t i = 0; i < d.rows() * d.columns(); ++i) {
      const uint64_t row = i % d.rows();
      float sum = 0;
      for (uint64_t k = 0; k < a.columns(); ++k) {
        const float x = a.get(batch, row, k);
        const float y = b.get(batch, k, i / d.rows());
        sum += is_tf32 ? as_tf32(x) * as_tf32(y) : x * y;
      }
      if ((operation[kLtEpilogue] & kLtBias) != 0) {
        device_range(reinterpret_cast<uintptr_t>(bias + row), sizeof(float));
        sum += bias[row];
      }

      d.put(batch, row, i / d.rows(), sum);
    }
  }
  count_kernel_time();
}

}  // namespace

extern "C" {

int cublasLtCreate(cublasLtContext** handle) {
  const Call call;
  static cublasLtContext context;
  *handle = &context;
  return 0;
}

int cublasLtMatmulDescCreate(LtOperation** operation, int compute_type, int scale_type) {
  require(scale_type == kLtF32, "alpha and beta are floats");
  return create(operation, {{{{kLtTransposeA, {kLtAsIs, 4}},
                              {kLtTransposeB, {kLtAsIs, 4}},
                              {kLtEpilogue, {kLtPlain, 4}},
                              {kLtBiasPointer, {0, 8}}}},
                            compute_type});
}
int cublasLtMatmulDescDestroy(LtOperation* operation) { return destroy(operation); }
int cublasLtMatmulDescSetAttribute(LtOperation* operation, int attribute, const void* value,
                                   size_t bytes) {
  return set(operation, attribute, value, bytes);
}

int cublasLtMatrixLayoutCreate(LtLayout** layout, int type, uint64_t rows, uint64_t columns,
                               int64_t pitch) {
  require(pitch >= static_cast<int64_t>(rows), "a matrix whose columns overlap");
  return create(layout, {{{{kLtBatchCount, {1, 4}}, {kLtBatchStride, {0, 8}}}},
                         type,
                         rows,
                         columns,
                         static_cast<uint64_t>(pitch)});
}
int cublasLtMatrixLayoutDestroy(LtLayout* layout) { return destroy(layout); }
int cublasLtMatrixLayoutSetAttribute(LtLayout* layout, int attribute, const void* value,
                                     size_t bytes) {
  return set(layout, attribute, value, bytes);
}

int cublasLtMatmulPreferenceCreate(LtPreference** preference) {
  return create(preference, {{{{kLtMostWorkspace, {0, 8}},
                               {kLtReductionSchemes, {7, 4}},
                               {kLtAlignmentA, {256, 4}},
                               {kLtAlignmentB, {256, 4}},
                               {kLtAlignmentC, {256, 4}},
                               {kLtAlignmentD, {256, 4}}}}});
}
int cublasLtMatmulPreferenceDestroy(LtPreference* preference) { return destroy(preference); }
int cublasLtMatmulPreferenceSetAttribute(LtPreference* preference, int attribute, const void* value,
                                         size_t bytes) {
  return set(preference, attribute, value, bytes);
}

// The algorithm takes all that it is allowed to.
int cublasLtMatmulAlgoGetHeuristic(cublasLtContext*, LtOperation*, LtLayout*, LtLayout*, LtLayout*,
                                   LtLayout*, LtPreference* allowed, int wanted,
                                   LtHeuristic* results, int* found) {
  const Call call;
  require(wanted > 0, "no algorithm is wanted");
  const LtPreference& p = *allowed;
  require(p[kLtReductionSchemes] == kLtReduceInF32, "a split sum may be added in 16 bits");
  results[0] = {{{p[kLtAlignmentA], p[kLtAlignmentB], p[kLtAlignmentC], p[kLtAlignmentD],
                  p[kLtMostWorkspace]}},
                p[kLtMostWorkspace]};
  *found = 1;
  return 0;
}

int cublasLtMatmul(cublasLtContext*, LtOperation* operation, const void* alpha, const void* first_a,
                   LtLayout* layout_a, const void* first_b, LtLayout* layout_b, const void* beta,
                   const void* first_c, LtLayout* layout_c, void* first_d, LtLayout* layout_d,
                   const LtAlgorithm* algorithm, void* workspace, size_t workspace_bytes,
                   Stream stream) {
  const Call call;
  require(*static_cast<const float*>(alpha) == 1 && *static_cast<const float*>(beta) == 0 &&
              first_c == first_d && layout_c == layout_d,
          "the stand-in has only plain products");
  const Matrix a{*layout_a, first_a, (*operation)[kLtTransposeA] == kLtTransposed};
  const Matrix b{*layout_b, first_b, (*operation)[kLtTransposeB] == kLtTransposed};
  const Matrix d{*layout_d, first_d, false};
  require(a.rows() == d.rows() && a.columns() == b.rows() && b.columns() == d.columns() &&
              a.layout[kLtBatchCount] == d.layout[kLtBatchCount] &&
              b.layout[kLtBatchCount] == d.layout[kLtBatchCount],
          "matrices whose shapes do not fit");
  require(a.layout.type == b.layout.type &&
              (d.layout.type == a.layout.type || d.layout.type == kLtF32) &&
              (operation->compute_type == kLtComputeF32 || a.layout.type == kLtF32),
          "matrices whose types do not fit");
  const void* const matrices[] = {first_a, first_b, first_c, first_d};
  for (size_t i = 0; i < std::size(matrices); ++i) {
    require(reinterpret_cast<uintptr_t>(matrices[i]) % algorithm->data[i] == 0,
            "a matrix that is less aligned than the algorithm was promised");
  }
  const auto scratch = reinterpret_cast<uintptr_t>(workspace);
  require(scratch % 256 == 0 && workspace_bytes >= algorithm->data[4], "a bad workspace");
  device_range(scratch, workspace_bytes);
  controls.last_operand_type = a.layout.type;
  controls.last_result_type = d.layout.type;
  enqueue(stream, [=, described = *operation] { multiply(described, a, b, d); });
  return 0;
}

}  // extern "C"
}  // namespace mind::stand_in
