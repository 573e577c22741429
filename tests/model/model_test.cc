#include "model/model.h"

#include <gtest/gtest.h>

#include <cstring>
#include <thread>

#include "io/checksum.h"
#include "support/errors.h"

namespace mind {
namespace {

constexpr char kOpenShapes[] =
    "fn main(x: Tensor<f32, [n]>, y: Tensor<f32, [n]>) -> f32 { sum(x * y) }";

constexpr char kEveryKindOfNode[] = R"(
fn main(x: Tensor<f32, [3]>) -> Tensor<f64, [3]> {
    let mut y = x * [1.0, 2.0, 3.0];
    for i in 0..3 { if y[i] > 3.0 { y[i] = max(y); } }
    assert sum(y) > 0.0, "positive";
    y as f64
})";

Tensor filled(int64_t count, float value) {
  return Tensor::filled({count}, Scalar::of(DType::kF32, value));
}

Model reopen(const std::string& bytes) {
  const auto kept = std::make_shared<std::string>(bytes);
  return Model::deserialize(*kept, kept);
}

TEST(Model, ThreadsShareFoldedWeightsAndWorkingMemory) {
  const Model model = Model::from_text(R"(fn main(x: Tensor<f32, [n, 64]>) -> f32 {
    let w = abs(sign(random_normal([64, 128], seed=1)));
    max((x @ w) @ transpose(x @ w))
  })");
  const auto ones = [](int64_t rows) { return filled(rows * 64, 1).reshaped({rows, 64}); };
  const auto weight_for = [&](int64_t rows) {
    return model.specialize({ones(rows)})->executable->plan().constants.at(0).identity();
  };
  EXPECT_EQ(weight_for(2), weight_for(3));

  std::vector<std::jthread> threads(4);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      for (int64_t rows = 100; rows < 200; rows += 5) {
        Runner runner(model.specialize({ones(rows)})->executable, Runner::Memory::kShared);
        for (int call = 0; call < 3; ++call) {
          ASSERT_EQ(runner.run({ones(rows)})[0].at(0).as<int64_t>(), 64 * 64 * 128);
          if (call == 1) WorkingMemory::release_idle();
        }
      }
    });
  }
}

TEST(Model, ManyShapesOnManyThreadsShareABoundedCache) {
  const Model model = Model::from_text(kOpenShapes);
  std::vector<std::jthread> threads(4);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      for (int64_t n = 0; n <= 3000; ++n) {
        ASSERT_EQ(model.run({filled(n, 2), filled(n, 3)})[0].tensor.at(0).as<int64_t>(), 6 * n);
      }
    });
  }
  threads.clear();
  // One each for 0 and 1, and one for the rest. Threads that race may each compile it.
  EXPECT_LE(model.cache_statistics().compilations, 12);
  EXPECT_LT(model.cache_statistics().executables, 1500);
}

TEST(Model, InputsAreCheckedByName) {
  const Model model = Model::from_text(kOpenShapes);
  EXPECT_ERROR(model.run({filled(2, 0)}), "takes 2 inputs, but got 1");
  EXPECT_ERROR(model.run({filled(2, 0), filled(3, 0)}),
               "input y should be f32[n], but is f32[3]: n is 2 in input x");
  const Model fixed = Model::from_text(kOpenShapes, {.shapes = {{"y", {Dimension{5}}}}});
  EXPECT_TRUE(fixed.has_fixed_shapes());
  EXPECT_ERROR(fixed.run({filled(2, 0), filled(2, 0)}), "input x should be f32[5]");
  EXPECT_ERROR(Model::from_text(kOpenShapes, {.shapes = {{"y", {{5}, {1}}}}}), "cannot be [5, 1]");
}

TEST(StoredModel, OpensAgainWithFixedOrOpenShapes) {
  const std::string bytes = Model::from_text(kEveryKindOfNode).serialize();
  EXPECT_EQ(cat(reopen(bytes).run({filled(3, 2)})[0].tensor), "[2, 6, 6]");
  EXPECT_ERROR(reopen(bytes).run({filled(3, -1)}), "<source>:5:5: error[E6101]");
  EXPECT_EQ(reopen(bytes).serialize(), bytes);

  const Model open = reopen(Model::from_text(kOpenShapes).serialize());
  EXPECT_EQ(cat(open.run({filled(7, 2), filled(7, 3)})[0].tensor), "42");
}

TEST(StoredModel, DamageIsFound) {
  const std::string bytes = Model::from_text(kEveryKindOfNode).serialize();
  for (size_t i = 0; i < bytes.size(); ++i) {
    std::string changed = bytes;
    changed[i] ^= 4;
    EXPECT_ERROR(reopen(changed), "E6104");
    EXPECT_ERROR(reopen(bytes.substr(0, i)), "E6104");
  }
}

// A hostile file has a good checksum, so the reader itself must refuse what makes no sense.
TEST(StoredModel, ForgedChangesNeverReachAnInternalCheck) {
  constexpr size_t kChecksumAt = 12;
  constexpr size_t kBodyAt = 24;
  const std::string bytes = Model::from_text(kEveryKindOfNode).serialize();
  for (size_t i = kBodyAt; i < bytes.size(); ++i) {
    for (const char flip : {2, 1, 64}) {
      std::string forged = bytes;
      forged[i] = static_cast<char>(forged[i] ^ flip);
      const uint32_t checksum = io::crc32(std::string_view(forged).substr(kBodyAt));
      std::memcpy(&forged[kChecksumAt], &checksum, sizeof checksum);
      const std::string error = testing::error_of([&] {
        const Model model = reopen(forged);
        model.specialize(model.placeholders());
      });
      ASSERT_EQ(error.find("E4999"), std::string::npos) << "byte " << i << ": " << error;
    }
  }
}

TEST(StoredModel, TwoNodesForOneResultAreRefused) {
  const Model model = Model::from_text(kEveryKindOfNode);
  const Program program = model.stage(model.placeholders());
  const auto forged = std::make_shared<Graph>(program.graph->sites());
  for (NodeId id = 0; id < program.graph->size(); ++id) {
    forged->append((*program.graph)[id], (*program.graph)[id].operands);
  }
  NodeId result = 0;
  while ((*forged)[result].op != Op::kResult) ++result;
  forged->set_outputs({result, forged->append((*forged)[result], (*forged)[result].operands)});
  EXPECT_ERROR(reopen(Model::from_program({forged, {"a", "b"}}, {"x"}).serialize()), "E6104");
}

}  // namespace
}  // namespace mind
