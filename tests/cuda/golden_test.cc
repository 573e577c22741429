// The cases whose hashes tests/golden pins. Run it in the repository's root.
#include "cuda/support.h"
#include "golden/cases.h"

namespace mind::cuda::test {
namespace {

// Most of the time goes to NVRTC, on one core. GTEST_TOTAL_SHARDS can spread the slices over more.
constexpr int kSlices = 8;

class Golden : public CudaTest, public ::testing::WithParamInterface<int> {};

TEST_P(Golden, CasesHaveTheCpusBits) {
  if (!kIsFull) GTEST_SKIP() << "set MIND_FULL_TESTS=1";
  const CompileOptions options = CompileOptions::release();
  const std::vector<golden::Case> cases = golden::all_cases();
  for (size_t i = GetParam(); i < cases.size(); i += kSlices) {
    if (cases[i].is_long && !kIsRealGpu) continue;
    SCOPED_TRACE(cases[i].name);
    const golden::Sample sample = cases[i].make();
    expect_cpu_bits(sample.graph, sample.inputs, options);
  }
}

INSTANTIATE_TEST_SUITE_P(Slices, Golden, ::testing::Range(0, kSlices));

}  // namespace
}  // namespace mind::cuda::test
