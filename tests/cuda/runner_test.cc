// The host's side: memory, replay, failures, the cache and cuBLASLt.
#include <unistd.h>

#include <thread>

#include "cuda/driver.h"
#include "cuda/kernel_cache.h"
#include "cuda/support.h"
#include "io/file.h"
#include "model/model.h"
#include "support/errors.h"

namespace mind::cuda::test {
namespace {

using Running = CudaTest;

// For what only the stand-in can show.
class OnStandIn : public CudaTest {
  void SetUp() override {
    if (kIsRealGpu) GTEST_SKIP() << "it needs the stand-in";
    CudaTest::SetUp();
  }
};

Tensor floats(List<float> values) { return Tensor::of<float>({std::ssize(values)}, values); }
Tensor integers(List<int32_t> values) { return Tensor::of<int32_t>({std::ssize(values)}, values); }

constexpr char kPicks[] = R"(fn main(x: Tensor<f32, [n]>, i: Tensor<i32, [3]>) {
    x[i] * [2.0, 3.0, 4.0]
})";

TEST_F(Running, TheFirstBadIndexIsReportedWithItsPlace) {
  const Model model = Model::from_text(kPicks, {on_gpu()}, "picks.mind");
  for (int run = 0; run < 2; ++run) {
    EXPECT_ERROR(model.run({floats({1, 2}), integers({0, -3, 9})}), "picks.mind:2:");
    EXPECT_EQ(cat(model.run({floats({1, 2}), integers({0, -1, 1})})[0].tensor),
              cat(floats({2, 6, 8})));
    EXPECT_ERROR(model.run({floats({1, 2}), integers({0, -3, 9})}),
                 "error[E6001]: index -3 is out of bounds for an axis of extent 2");
  }
}

TEST_F(Running, LoopsBranchesPrintsAndAssertions) {
  const Model model = Model::from_text(R"(fn main(x: Tensor<f32, [2]>) {
      assert(x[0] > 0.0, "not positive");
      let mut y = x;
      while sum(y) < 100.0 {
          if y[0] > 8.0 { print("large", y); y = y * 3.0; } else { y = y + y; }
      }
      y
  })");
  const GraphPtr graph = model.stage({floats({1, 2})}).graph;
  expect_cpu_bits(graph, {floats({1, 2})});
  EXPECT_ERROR(run_graph(graph, {floats({-1, 2})}, on_gpu()), "assertion failed: not positive");
}

TEST_F(Running, ThreadsShareAProgram) {
  const Model model = Model::from_text(kPicks, {on_gpu()});
  std::vector<std::jthread> threads;
  for (const float scale : {1.0F, 2.0F, 3.0F}) {
    threads.emplace_back([&model, scale] {
      for (int run = 0; run < 20; ++run) {
        const Tensor y = model.run({floats({scale, 1}), integers({0, 1, 0})})[0].tensor;
        EXPECT_EQ(difference({y}, {floats({2 * scale, 3, 4 * scale})}), "");
      }
    });
  }
}

TEST_F(OnStandIn, LaterRunsAreOneGraphLaunchAndMoveOnlyTheInputs) {
  const Model model = Model::from_text(kPicks, {on_gpu()});
  const std::vector<Tensor> inputs = {floats({1, 2}), integers({0, 1, 1})};
  for (int run = 0; run < 2; ++run) model.run(inputs);
  const stand_in::Controls before = controls();
  EXPECT_EQ(difference({model.run({floats({5, 7}), inputs[1]})[0].tensor}, {floats({10, 21, 28})}),
            "");
  EXPECT_EQ(controls().graph_launches, before.graph_launches + 1);
  EXPECT_EQ(controls().kernel_launches, before.kernel_launches);
  EXPECT_EQ(controls().allocations, before.allocations);
  EXPECT_EQ(controls().uploaded_bytes, before.uploaded_bytes + 8);  // The indices are as before.

  // Another length needs no new code and no new memory, and shares the weights.
  model.run({floats({5, 7, 9}), inputs[1]});
  EXPECT_EQ(controls().compilations, before.compilations);
  EXPECT_EQ(controls().allocations, before.allocations);
}

TEST_F(OnStandIn, ProgramsShareTheCopyOfATensor) {
  const Model model = Model::from_text("fn main(x: Tensor<f32, [3]>) { x * [2.0, 3.0, 4.0] }");
  const GraphPtr graph = model.stage(model.placeholders()).graph;
  const int64_t before = controls().uploaded_bytes;
  const Runner one(std::make_shared<Executable>(graph, on_gpu()));
  const Runner other(std::make_shared<Executable>(graph, on_gpu()));
  EXPECT_EQ(controls().uploaded_bytes, before + 12);
}

TEST_F(OnStandIn, AFailureOfAnyCallIsAnErrorAndLeaksNothing) {
  const std::vector<Tensor> inputs = {floats({1, 2}), integers({0, 1, 1})};
  const auto release = [] {
    const ContextScope context;
    release_idle_blocks();
  };
  // The pinned memory stays, once it has been made.
  Model::from_text(kPicks, {on_gpu()}).run(inputs);
  release();
  const stand_in::Controls before = controls();
  int failures = 0;
  for (int64_t call = 0; controls().calls_until_failure < 0; ++call) {
    controls().calls_until_failure = call;
    const std::string error = testing::error_of([&] {
      const Model model = Model::from_text(kPicks, {on_gpu()});
      for (int run = 0; run < 2; ++run) {
        EXPECT_EQ(difference({model.run(inputs)[0].tensor}, {floats({2, 6, 8})}), "");
      }
    });
    failures += error.find("E6008") != error.npos;
    release();
    ASSERT_EQ(controls().live_objects, before.live_objects) << call;
    if (error != "no error") {
      ASSERT_EQ(controls().live_bytes, before.live_bytes) << call;
    }
  }
  controls().calls_until_failure = -1;
  EXPECT_GE(failures, 20);
}

TEST_F(Running, TransfersGoRoundThePinnedRing) {
  std::vector<uint64_t> words(5'000'001);
  for (uint64_t& word : words) word = random();
  const int64_t bytes = std::ssize(words) * 8 - 3;
  const Buffer buffer = cuda.allocate(bytes);
  std::vector<uint64_t> sent = words;
  cuda.upload(buffer.data(), sent.data(), bytes);
  std::ranges::fill(sent, words.back());
  cuda.download(sent.data(), buffer.data(), bytes);
  EXPECT_TRUE(sent == words);
}

TEST_F(OnStandIn, AddressesAreBoundOnEachCallAndNothingWaits) {
  const Model model =
      Model::from_text("fn main(x: Tensor<f32, [4, 4]>) { x @ x @ x @ x @ x @ x @ x }");
  const GraphPtr graph = model.stage(model.placeholders()).graph;
  Runner runner(std::make_shared<Executable>(graph, on_gpu()));
  const Tensor source = random_tensor(DType::kF32, {96});
  const Buffer inputs = cuda.allocate(source.byte_count());
  const Buffer outputs = cuda.allocate(8 * 68);
  cuda.upload(inputs.data(), source.data(), source.byte_count());
  const stand_in::Controls before = controls();
  // The third and the fifth are not aligned as kernels want them.
  const int64_t starts[] = {0, 0, 1, 16, 35, 48, 0, 80};
  for (int i = 0; i < 8; ++i) {
    runner.run_operands({{inputs.data() + 4 * starts[i]},
                         {outputs.data() + 68 * i},
                         {Device::kCuda, Device::kCuda}});
  }
  EXPECT_EQ(controls().waits, before.waits);
  EXPECT_EQ(controls().uploaded_bytes + controls().downloaded_bytes,
            before.uploaded_bytes + before.downloaded_bytes);
  EXPECT_EQ(controls().graph_launches, before.graph_launches + 7);
  for (int i = 0; i < 8; ++i) {
    const Tensor y({DType::kF32, {4, 4}});
    cuda.download(y.data(), outputs.data() + 68 * i, 64);
    const Tensor x(y.type(), {source.storage(), source.data() + 4 * starts[i]});
    EXPECT_EQ(difference({y}, run_graph(graph, {x})), "") << i;
  }
}

TEST_F(OnStandIn, FreedBlocksServeAgain) {
  const ContextScope context;
  release_idle_blocks();
  const Address first = DeviceBlock(100'000).address();
  EXPECT_EQ(DeviceBlock(100'001).address(), first);

  // The cached block has to go before this fits.
  const int64_t limit = std::exchange(controls().memory_limit, controls().live_bytes + 100'000);
  EXPECT_NE(DeviceBlock(200'000).address(), 0U);
  EXPECT_ERROR(DeviceBlock(1 << 20), "E6004]: cannot allocate 1.00 MiB on the GPU");
  controls().memory_limit = limit;
}

TEST_F(Running, TheCacheIgnoresDamageAndDropsTheOldest) {
  std::string folder = ::testing::TempDir() + "kernels-XXXXXX";
  ASSERT_NE(mkdtemp(folder.data()), nullptr);
  const KernelCache cache(folder, "compiler", 150);
  const std::string code = std::string("\n \0", 3) + std::string(60, 'x');
  cache.store({{"a", "b"}, code});
  EXPECT_EQ(cache.find("b").value().code, code);
  EXPECT_FALSE(cache.find("c"));
  EXPECT_FALSE(KernelCache(folder, "another").find("a"));

  const std::string path = folder + "/compiler-a.mindcuda";
  const std::string whole(io::read_file(path).bytes);
  for (const std::string& damaged : {std::string(), whole.substr(0, 50), whole + 'x'}) {
    io::write_file_atomically(path, {damaged});
    EXPECT_FALSE(cache.find("a"));
  }
  std::this_thread::sleep_for(std::chrono::milliseconds(20));
  cache.store({{"c"}, code});
  cache.prune();
  EXPECT_FALSE(cache.find("b"));
  EXPECT_TRUE(cache.find("c"));
  KernelCache(folder, "compiler", 0).prune();
  EXPECT_EQ(rmdir(folder.c_str()), 0);
}

TEST_F(Running, FastMathMultipliesOnTensorCores) {
  struct Case {
    const char* dtype;
    const char* body;
    const char* strategy;
    int result_type = kLtF32;
  };
  const Case cases[] = {
      {"f32", "relu(a[0] @ b + b[0])", "tf32"},
      {"f32", "transpose(a[1]) @ transpose(b[1:, :20])", "tf32"},
      {"f32", "a[:, 1:, 1:] @ transpose(a, permutation=[0, 2, 1])[:, 1:]", "tf32"},
      {"f16", "a @ b", "f16", kLtF16},
      {"bf16", "(a[1] * a[0]) @ b[:, 3:] + a[0, 0, 0]", "bf16", kLtBF16},
      {"f16", "a[1] @ (random_uniform([24, 16], seed=1) as f16)", "f16", kLtF16},
      {"f16", "let c = b as f32; c[2:] @ transpose(c)", "f16"},
      {"f16", "let c = (b + b) as f32; c[2:] @ transpose(c)", "f16"},
      {"f16", "(a[1] as f32) @ random_uniform([24, 16], seed=1)", "tf32"},
  };
  for (const auto& [dtype, body, strategy, result_type] : cases) {
    SCOPED_TRACE(body);
    const Model exact =
        Model::from_text(cat("fn main(a: Tensor<", dtype, ", [2, 20, 24]>, b: Tensor<", dtype,
                             ", [24, 40]>) { ", body, " }"));
    const DType type = dtype_from_name(dtype).value();
    const std::vector<Tensor> inputs = {random_tensor(type, {2, 20, 24}),
                                        random_tensor(type, {24, 40})};
    const Model fast = exact.with_options(on_gpu({.fast_math = true}));
    EXPECT_PRED_FORMAT2(::testing::IsSubstring, cat("cuBLASLt in ", strategy),
                        fast.specialize(inputs)->executable->describe());
    const Tensor expected = exact.run(inputs)[0].tensor.cast(DType::kF64);
    double largest = 0;
    for (const double x : expected.elements<double>()) largest = std::max(largest, std::abs(x));
    for (int run = 0; run < 2; ++run) {
      const Tensor actual = fast.run(inputs)[0].tensor;
      for (int64_t i = 0; i < expected.count(); ++i) {
        ASSERT_NEAR(actual.at(i).as<double>(), expected.at(i).as<double>(),
                    largest * (type == DType::kBF16 ? 1e-2 : 2e-3));
      }
    }
    if (!kIsRealGpu) {
      EXPECT_EQ(controls().last_result_type, result_type);
    }
  }
}

TEST_F(Running, FastMathConvolvesOnTensorCoresAndItsReluKeepsNan) {
  const Model exact = Model::from_text(
      R"(fn main(x: Tensor<f32, [3, 15, 14, 16]>, w: Tensor<f32, [3, 3, 16, 24]>, a: Tensor<f32, [16, 16]>) {
      (relu(conv2d(x, w, padding=Same) + w[0, 0, 0]), grad(|f| sum(sin(conv2d(x * 0.1, f, padding=Same))))(w), relu(a @ a))
  })");
  const std::vector<Tensor> inputs = {random_tensor(DType::kF32, {3, 15, 14, 16}),
                                      random_tensor(DType::kF32, {3, 3, 16, 24}),
                                      random_tensor(DType::kF32, {16, 16})};
  inputs[2].set(5, Scalar::of(DType::kF32, NAN));
  const Model fast = exact.with_options(on_gpu({.fast_math = true}));
  EXPECT_PRED_FORMAT2(::testing::IsSubstring, "tensor cores in tf32, k in 3 parts",
                      fast.specialize(inputs)->executable->describe());
  const std::vector<NamedTensor> expected = exact.run(inputs);
  const std::vector<NamedTensor> actual = fast.run(inputs);
  for (size_t i = 0; i < expected.size(); ++i) {
    const std::span<const float> wanted = expected[i].tensor.elements<float>();
    float largest = 0;
    for (const float x : wanted) largest = std::fmax(largest, std::abs(x));
    for (size_t at = 0; at < wanted.size(); ++at) {
      const float got = actual[i].tensor.elements<float>()[at];
      ASSERT_TRUE(std::isnan(wanted[at]) ? std::isnan(got)
                                         : std::abs(got - wanted[at]) < 1e-2 * largest)
          << i << ' ' << at << ' ' << got;
    }
  }
}

TEST_F(OnStandIn, ItCatchesKernelsThatBreakTheRules) {
  const std::pair<const char*, const char*> mistakes[] = {
      {"x[64] = 1;", "outside device memory"},
      {"*(Sixteen*)x = *(Sixteen*)(x + 1);", "misaligned"},
      {"block_memory[0] = threadIdx.x;", "a race"},
      {"x[0] = block_memory[0];", "nothing wrote"},
      {"block_memory[16] = 1;", "past the block's shared memory"},
      {"if (threadIdx.x == 0) copy_async<4>(block_memory, x);", "a copy under way"},
      {"if (threadIdx.x < 32) __syncthreads();", "miss a barrier"},
      {"if (threadIdx.x < 7) from_ahead(1, 1);", "threads part"}};
  std::vector<KernelText> texts;
  for (const auto& [body, message] : mistakes) {
    const std::string name = cat("mistake", texts.size());
    texts.push_back({name, cat("extern \"C\" __global__ void __launch_bounds__(64) ", name,
                               "(u32* x) { ", body, " }\n")});
  }
  std::vector<const KernelText*> kernels;
  kernels.reserve(texts.size());
  for (const KernelText& text : texts) kernels.push_back(&text);
  const ContextScope context;
  const std::vector<LoadedKernel> loaded = load_kernels(kernels);
  const auto stream = make_owned<OwnedStream>(driver().create_stream, kNonBlockingStream);
  const DeviceBlock block(256);
  Address address = block.address();
  void* parameter = &address;
  const auto run = [&](size_t i) {
    driver().launch_kernel(loaded[i].get(), 1, 1, 1, 64, 1, 1, 16, stream.get(), &parameter,
                           nullptr);
    driver().synchronize(stream.get());
  };
  for (size_t i = 0; i < loaded.size(); ++i) EXPECT_DEATH(run(i), mistakes[i].second);
}

}  // namespace
}  // namespace mind::cuda::test
