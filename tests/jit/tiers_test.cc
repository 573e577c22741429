// Generated code and tiles against tier 0, which other tests hold to the scalar reference.
#include <gtest/gtest.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmath>
#include <fstream>
#include <random>
#include <thread>

#include "cpu/jit/code_memory.h"
#include "ops/attention.h"
#include "ops/ops.h"
#include "ops/recurrent.h"
#include "runtime/executable.h"
#include "support/errors.h"

namespace mind::testing {
namespace {

using enum DType;
using enum ScalarOp;

bool has_jit(cpu::Isa isa) { return isa >= cpu::Isa::kSse4 && isa <= cpu::Isa::kNeon; }
bool is_nan(Scalar value) { return std::isnan(value.cast(kF64).as<double>()); }
bool mentions(const Executable& executable, std::string_view words) {
  return executable.describe().find(words) != std::string::npos;
}

// A graph and its inputs.
struct Sample {
  Builder builder;
  std::vector<Tensor> inputs;
  std::mt19937_64 random{1};
  GraphPtr graph;

  Tensor tensor(const Shape& shape, DType dtype, bool has_edges) {
    constexpr double kEdges[] = {NAN,  INFINITY, -INFINITY, -0.0,   0,       1,      -1,  1e-40,
                                 3e38, 0x1p31,   -0x1p31,   0x1p32, -0x1p63, 0x1p64, 255, 65520};
    const Tensor values({dtype, shape});
    for (int64_t i = 0; i < values.count(); ++i) {
      const uint64_t bits = random();
      const double ordinary = static_cast<double>(bits >> 44) * 0x1p-19 - 1;
      const double edge = bits % 3 == 0 ? kEdges[bits / 3 % 16] : ordinary * 70;
      values.set(i, Scalar::of(dtype, has_edges ? edge : ordinary));
      if (dtype == kBool) values.set(i, {kBool, bits & 1});
    }
    return values;
  }
  Value input(const Shape& shape, DType dtype = kF32, bool has_edges = false) {
    return builder.param(inputs.emplace_back(tensor(shape, dtype, has_edges)).type());
  }
  Value weights(const Shape& shape) { return prim::constant(builder, tensor(shape, kF32, false)); }

  void finish(List<Value> outputs) { graph = builder.finish(outputs); }
  std::shared_ptr<const Executable> compile(const CompileOptions& options) const {
    return std::make_shared<Executable>(graph, options);
  }

  // Empty if the runner gives the bits of tier 0.
  std::string mistake_of(Runner& runner) const {
    const std::vector<Tensor> expected = run_graph(graph, inputs, {.threads = 1, .tier = 0});
    const std::vector<Tensor> actual = runner.run(inputs);
    for (size_t i = 0; i < actual.size(); ++i) {
      for (int64_t j = 0; j < actual[i].count(); ++j) {
        const Scalar a = actual[i].at(j);
        const Scalar b = expected[i].at(j);
        if (a.bits == b.bits || (is_nan(a) && is_nan(b))) continue;
        return cat("element ", j, " of output ", i, " differs\n", runner.executable().describe());
      }
    }
    return {};
  }
  std::string mistake_of(std::shared_ptr<const Executable> executable) const {
    Runner runner(std::move(executable));
    return mistake_of(runner);
  }
};

// Each length gives code of its own.
struct Chain : Sample {
  explicit Chain(int length = 1) {
    const Value a = input({1000});
    Value x = a;
    for (int i = 0; i < length; ++i) x = x * a - 1;
    finish({x});
  }
};

// In a narrow loop and in a wide one, with a dense and with a uniform last operand.
void check_stencil(ScalarOp op, DType from, DType to) {
  for (const int64_t count : {19, 160 + 13}) {
    Sample sample;
    const bool is_varied = count > 19;
    Values operands;
    for (int i = 0; i < info(op).arity; ++i) {
      const bool is_uniform = is_varied && i > 0 && i == info(op).arity - 1;
      operands.push_back(
          sample.input({is_uniform ? 1 : count}, op == kSelect && i == 0 ? kBool : from, true));
    }
    const Value result =
        op == kCast ? prim::cast(operands[0], to) : prim::elementwise(op, operands);
    for (const bool is_wide : {false, true}) {
      // A lone op would keep its precompiled loop.
      const Value other =
          prim::elementwise(kMax, {result, sample.input({count}, result.dtype(), true)});
      sample.finish({result, is_wide ? prim::cast(other, kF64) : other});
      for (const cpu::Isa isa : cpu::supported_isas()) {
        if (!has_jit(isa)) continue;
        ASSERT_EQ(sample.mistake_of(sample.compile({.threads = 1, .isa = isa, .tier = 1})), "")
            << cat(info(op).name, " of ", from, " to ", to, " on ", cpu::name_of(isa));
      }
    }
  }
}

TEST(GeneratedCode, EveryOpAndCastGivesTheBitsOfTierZero) {
  for (uint8_t from = 0; from < kDTypeCount; ++from) {
    for (uint8_t to = 0; to < kDTypeCount; ++to) check_stencil(kCast, DType{from}, DType{to});
    for (uint8_t op = 1; op < kScalarOpCount; ++op) {
      if (contains(info(ScalarOp{op}).dtypes, DType{from}))
        check_stencil(ScalarOp{op}, DType{from}, DType{from});
    }
  }
}

TEST(GeneratedCode, MixedDTypesAndSpillsMakeOneLoop) {
  for (int64_t count = 128; count < 128 + 34; ++count) {
    Sample sample;
    const Value x = sample.input({count}, kF32, true);
    const Value pixels = prim::cast(sample.input({count}, kU8, true), kF32);
    Values alive;
    for (int i = 0; i < 6; ++i) alive.push_back(ops::maximum(x * (i + 3), pixels));
    const Value mask = prim::elementwise(kLess, {alive[0], alive[5]});
    Value total = prim::cast(ops::where(mask, alive[1], x), kF64);
    for (const Value term : alive) total = prim::cast(term, kF64) - total;
    sample.finish({total, mask, prim::cast(alive[2], kI32)});
    for (const cpu::Isa isa : cpu::supported_isas()) {
      const auto executable = sample.compile({.isa = isa, .tier = 1});
      EXPECT_EQ(sample.mistake_of(executable), "");
      EXPECT_EQ(mentions(*executable, ", 1 generated loop]"), has_jit(isa))
          << executable->describe();
    }
  }
}

TEST(GeneratedCode, PrefetchedOutputsKeepTheirBits) {
  const Shape shape = {(1 << 17) + 21};
  Sample sample;
  const Value x = sample.input(shape);
  const Value y = sample.input(shape);
  for (const Value output : {x + y, prim::elementwise(kTanh, {x}), (x + y) * x - y}) {
    sample.finish({output});
    for (const cpu::Isa isa : cpu::supported_isas()) {
      EXPECT_EQ(sample.mistake_of(sample.compile({.isa = isa, .tier = 1})), "");
    }
  }
}

TEST(GeneratedCode, ReadsLongRowsWhereTheyLie) {
  for (const int64_t width : {256, 511, 1031}) {
    Sample sample;
    const Value wider = sample.input({3, 5, width + 9});
    const Value x = prim::slice(wider, {2, 0, 4}, {3, 5, width}, {-1, 1, 1});
    const Value y = (x - sample.input({3, 1, 1})) * sample.input({5, 1}) + sample.input({width});
    for (const Value output : {y, ops::sum(y, {1}), ops::sum(y),
                               prim::elementwise(kPow, {y * y, sample.input({5, 1})})}) {
      sample.finish({output});
      for (const cpu::Isa isa : cpu::supported_isas()) {
        const auto executable = sample.compile({.isa = isa, .tier = 1});
        EXPECT_EQ(sample.mistake_of(executable), "");
        EXPECT_NE(mentions(*executable, "staged"), has_jit(isa)) << executable->describe();
      }
    }
  }
}

TEST(CodeMemory, IsSharedReclaimedAndNeverWritable) {
  if (!has_jit(cpu::default_isa())) GTEST_SKIP() << "no stencils for this instruction set";
  const int64_t before = tier_statistics().code_bytes;
  {
    const auto first = Chain().compile({.tier = 1});
    const int64_t held = tier_statistics().code_bytes;
    EXPECT_GT(held, before);
    const auto second = Chain().compile({.tier = 1});
    EXPECT_EQ(tier_statistics().code_bytes, held);
    std::ifstream maps("/proc/self/maps");
    ASSERT_TRUE(maps);
    for (std::string line; std::getline(maps, line);) {
      EXPECT_EQ(line.find(" rwx"), std::string::npos) << line;
    }
  }
  EXPECT_EQ(tier_statistics().code_bytes, before);
}

TEST(CodeMemory, IsBounded) {
  const Chain chain;
  std::string filler(cpu::jit::kMostCodeBytes, '\0');
  cpu::jit::Code held = cpu::jit::load_code(filler);
  ASSERT_NE(held, nullptr);
  const auto executable = chain.compile({.tier = 1});
  EXPECT_FALSE(mentions(*executable, "generated"));
  EXPECT_EQ(chain.mistake_of(executable), "");
  held.reset();
  EXPECT_EQ(mentions(*chain.compile({.tier = 1}), "generated"), has_jit(cpu::default_isa()));
}

constexpr int kUnsupported = 77;

// The exit code of a child process that runs `work`, or -1 if it is killed.
int in_child(FunctionRef<int()> work) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(20);
    syscall(SYS_exit, work());
  }
  int status = 0;
  return waitpid(child, &status, 0) == child && WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

TEST(CodeMemory, AHostThatDeniesItGetsTheSameBits) {
  const Chain chain(5);
  const int code = in_child([&] {
    sock_filter rules[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
                           BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_mmap, 1, 0),
                           BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_mprotect, 0, 3),
                           BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, args[2])),
                           BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, PROT_EXEC, 0, 1),
                           BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EACCES),
                           BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
    const sock_fprog filter{std::size(rules), rules};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) != 0) {
      return kUnsupported;
    }
    const auto executable = chain.compile({.threads = 1, .tier = 2});
    return mentions(*executable, "generated") ? 1 : chain.mistake_of(executable).empty() ? 0 : 2;
  });
  if (code == kUnsupported) GTEST_SKIP() << "this host has no seccomp";
  EXPECT_EQ(code, 0);
}

TEST(CodeMemory, ParentAndChildGoOnAfterAFork) {
  const Chain old_chain(2);
  const Chain new_chain(3);
  auto inherited = old_chain.compile({.threads = 1, .tier = 1});
  const std::jthread busy([](const std::stop_token& stop) {
    while (!stop.stop_requested()) cpu::jit::load_code("takes the lock");
  });
  for (int round = 0; round < 10; ++round) {
    ASSERT_EQ(in_child([&] {
                const std::string mistake = old_chain.mistake_of(std::move(inherited));
                const auto fresh = new_chain.compile({.threads = 1, .tier = 1});
                return (mistake + new_chain.mistake_of(fresh)).empty() ? 0 : 1;
              }),
              0);
    EXPECT_EQ(old_chain.mistake_of(inherited), "");
  }
}

class Promotion : public ::testing::Test {
 protected:
  void SetUp() override {
    if (pinned_tier({})) GTEST_SKIP() << "MIND_TIER is set";
  }

  std::string tier_of_each_call(const CompileOptions& options) {
    Runner runner(chain.compile(options));
    std::string tiers;
    for (int call = 0; call < 12; ++call) {
      EXPECT_EQ(chain.mistake_of(runner), "");
      tiers += cat(runner.executable().tier());
    }
    return tiers;
  }

  const Chain chain;
};

TEST_F(Promotion, FollowsTheCallCountUnlessPinned) {
  const int64_t before = tier_statistics().promotions;
  EXPECT_EQ(tier_of_each_call({}), "001111111222");
  EXPECT_EQ(tier_of_each_call({.enable_fusion = false}), "001111111111");
  EXPECT_EQ(tier_of_each_call(CompileOptions::debug()), "000000000000");
  for (const int tier : {0, 1, 2}) {
    EXPECT_EQ(tier_of_each_call({.tier = tier}), std::string(12, static_cast<char>('0' + tier)));
  }
  EXPECT_EQ(tier_statistics().promotions, before + 3);
  EXPECT_ERROR(chain.compile({.tier = 3}), "must be 0, 1 or 2");
}

TEST_F(Promotion, ThreadsMayShareTheExecutable) {
  for (int round = 0; round < 20; ++round) {
    const auto executable = chain.compile({});
    const auto work = [&] {
      Runner runner(executable);
      for (int call = 0; call < 5; ++call) EXPECT_EQ(chain.mistake_of(runner), "");
    };
    { const std::jthread threads[] = {std::jthread(work), std::jthread(work), std::jthread(work)}; }
    EXPECT_EQ(executable->tier(), kTopTier);
  }
}

TEST_F(Promotion, UpFrontLeavesNoSystemCallForLater) {
  Runner runner(chain.compile({.threads = 1}));
  runner.promote();
  const Tensor result(runner.executable().output_types()[0]);
  const int code = in_child([&] {
    if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT) != 0) return kUnsupported;
    for (int call = 0; call < 100; ++call) runner.run({chain.inputs[0].data()}, {result.data()});
    return 0;
  });
  if (code == kUnsupported) GTEST_SKIP() << "this host has no strict seccomp mode";
  EXPECT_EQ(code, 0);
}

// The whole graph is one kernel, for any number of threads.
void check_tiles(const std::function<Value(Sample&)>& build) {
  Sample sample;
  sample.finish({build(sample)});
  for (const int threads : {1, 2}) {
    const auto executable =
        sample.compile({.threads = threads, .tier = 2, .cache_bytes = 64 << 10});
    EXPECT_EQ(sample.mistake_of(executable), "");
    EXPECT_TRUE(mentions(*executable, cat('[', executable->kernel_count(), " steps fused")))
        << executable->describe();
  }
  EXPECT_FALSE(mentions(*sample.compile({.tier = 1, .cache_bytes = 64 << 10}), "fused"));
}

TEST(Tiles, FuseSoftmaxAndTheNorms) {
  const Shape shape{3, 101, 77};
  check_tiles([&](Sample& s) { return ops::softmax(s.input(shape)); });
  check_tiles([&](Sample& s) { return ops::log_softmax(s.input(shape, kF16)); });
  check_tiles([&](Sample& s) { return ops::rms_norm(s.input(shape, kF64)); });
  check_tiles(
      [&](Sample& s) { return ops::layer_norm(s.input(shape), s.input({77}), s.input({77})); });
}

TEST(Tiles, FuseProductsWithWhatFollowsThem) {
  check_tiles([](Sample& s) {
    const Value x = s.input({1001, 24});
    const Value hidden = ops::gelu(ops::matmul(x, s.weights({24, 40})));
    return ops::relu(x + ops::matmul(hidden, s.input({40, 24})));
  });
  check_tiles([](Sample& s) {
    const Shape shape{32, 20, 16};
    return ops::attend(s.input(shape), s.input(shape), s.input(shape), {s.input({20, 20})}).output;
  });
  check_tiles([](Sample& s) {
    const Value image = s.input({32, 12, 12, 8});
    const Value filtered = prim::conv(image, s.weights({3, 3, 8, 8}), {{1, 1, 1, 1}, {1, 1, 1, 1}});
    return ops::relu(image + filtered);
  });
}

TEST(Tiles, FusePoolingWithTheConvBeforeIt) {
  check_tiles([](Sample& s) {
    const Value filtered = prim::conv(s.input({32, 14, 14, 2}), s.weights({3, 3, 2, 8}), {});
    return ops::max_pool(ops::tanh(filtered), {{}, {}});
  });
}

bool has_fused_cells(cpu::Isa isa) { return isa >= cpu::Isa::kAvx2 && isa <= cpu::Isa::kNeon; }

TEST(Cells, AreOneLoop) {
  for (int round = 0; round < 32; ++round) {
    const bool is_lstm = round % 2 == 0;
    const int64_t units = std::array{5, 20, 32, 45}[round / 2 % 4];
    const int64_t batch = round / 8 == 3 ? 3 : 1;
    const int64_t width = (is_lstm ? 4 : 3) * units;
    Sample s;
    const Value x = s.input({round / 8 < 2 ? 1 : 4, batch, 7}, kF32, round % 3 == 0);
    const ops::RecurrentWeights weights{s.weights({7, width}), s.weights({units, width}),
                                        s.weights({width}),
                                        round < 8 ? Value() : s.weights({width})};
    ops::RecurrentOptions options{s.input({batch, units})};
    options.linear_before_reset = true;
    if (is_lstm) options.cell = s.input({batch, units});
    const auto [outputs, hidden, cell] = (is_lstm ? ops::lstm : ops::gru)(x, weights, options);
    s.finish({outputs, is_lstm ? cell : hidden});
    for (const cpu::Isa isa : cpu::supported_isas()) {
      CompileOptions top{.tier = 2};
      top.isa = isa;
      const auto executable = s.compile(top);
      EXPECT_EQ(s.mistake_of(executable), "");
      if (!has_fused_cells(isa) || (batch > 1 && units < 32)) continue;
      EXPECT_TRUE(mentions(*executable, is_lstm ? "LSTM cell" : "GRU cell"))
          << executable->describe();
    }
  }
}

TEST(Cells, ProductsOfOneRowFeedOneAnother) {
  Sample s;
  Value x = s.input({1, 100});
  const Value other = s.input({1, 100});
  for (int layer = 0; layer < 6; ++layer) {
    x = ops::matmul(ops::tanh(x), s.weights({100, 100}));
    x = layer % 2 == 0 ? ops::matmul(x, s.weights({100, 100}))
                       : ops::matmul(other, s.weights({100, 100})) + x;
  }
  s.finish({x});
  EXPECT_EQ(s.mistake_of(s.compile({.tier = 2})), "");
}

TEST(Tiles, StopWhereRowsDependOnOneAnother) {
  Sample sample;
  const Value x = ops::softmax(sample.input({200, 200}));
  sample.finish({x - prim::transpose(x, {1, 0}), x * ops::sum(x, {1})});
  EXPECT_EQ(sample.mistake_of(sample.compile({.tier = 2, .cache_bytes = 64 << 10})), "");
}

}  // namespace
}  // namespace mind::testing
