#include "runtime/random_graph.h"

#include <gtest/gtest.h>

#include <cstdlib>
#include <cstring>
#include <random>

#include "ir/printer.h"
#include "ir/replay.h"
#include "ir/verifier.h"
#include "runtime/executable.h"
#include "runtime/interpreter.h"

namespace mind::testing {
namespace {

uint64_t from_environment(const char* name, uint64_t otherwise) {
  const char* text = std::getenv(name);
  return text != nullptr ? std::strtoull(text, nullptr, 10) : otherwise;
}

// Every instruction set and every level, with the other options varied by the seed.
std::vector<CompileOptions> configurations(uint64_t seed) {
  constexpr int kThreads[] = {1, 2, 7};
  const std::vector<cpu::Isa> isas = cpu::supported_isas();
  std::vector<CompileOptions> all;
  for (size_t i = 0; i < std::max<size_t>(isas.size(), 4); ++i) {
    CompileOptions& options = all.emplace_back(CompileOptions::release());
    options.opt_level = static_cast<int>(i % 4);
    options.isa = isas[(seed + i) % isas.size()];
    options.threads = kThreads[(seed / 4 + i) % 3];
    options.tier = static_cast<int>((seed / 12 + i) % 3);
  }
  // Caches so small that tier 2 cuts these small tensors into tiles.
  CompileOptions& tiled = all.emplace_back(all[2 + seed % 2]);
  tiled.tier = 2;
  tiled.threads = kThreads[seed / 2 % 5 / 3];
  tiled.cache_bytes = int64_t{64} << (seed / 10 % 4 * 3);
  return all;
}

std::string overlapping_buffers(const plan::Plan& plan) {
  for (const plan::Buffer& a : plan.buffers) {
    if (!a.is_in_arena()) continue;
    if (a.offset + a.bytes > plan.arena_bytes) return "a buffer ends outside the arena";
    for (const plan::Buffer& b : plan.buffers) {
      if (&a == &b || !b.is_in_arena() || a.last_step < b.first_step ||
          b.last_step < a.first_step) {
        continue;
      }
      if (a.offset < b.offset + b.bytes && b.offset < a.offset + a.bytes)
        return "two buffers overlap";
    }
  }
  return {};
}

// Runs twice, since the second run finds the arena dirty.
std::string mistake_of(const std::shared_ptr<const Executable>& executable,
                       const RandomGraph& sample, const std::vector<Tensor>& expected,
                       const std::string& expected_lines) {
  verify(executable->graph());
  std::string mistake = overlapping_buffers(executable->plan());
  Runner runner(executable);
  std::string lines;
  runner.on_print = [&](std::string_view line) { lines += cat(line, '\n'); };
  for (int run = 0; run < 2; ++run) {
    lines.clear();
    const std::vector<Tensor> actual = runner.run(sample.inputs);
    for (size_t i = 0; i < actual.size() && mistake.empty(); ++i) {
      mistake = reference::difference(actual[i], expected[i]);
      if (!mistake.empty()) mistake += cat(", in output ", i);
    }
    if (mistake.empty() && lines != expected_lines) mistake = "the printed lines differ";
  }
  return mistake;
}

// MIND_RANDOM_GRAPHS and MIND_FIRST_SEED choose other seeds.
TEST(RandomGraphs, EveryConfigurationGivesTheBitsOfTheScalarReference) {
  const bool full = std::getenv("MIND_FULL_TESTS") != nullptr;
  const uint64_t first = from_environment("MIND_FIRST_SEED", 0);
  const uint64_t count = from_environment("MIND_RANDOM_GRAPHS", full ? 10'000 : 1000);
  uint64_t tiled = 0;
  for (uint64_t seed = first; seed < first + count; ++seed) {
    SCOPED_TRACE(cat("seed ", seed));
    const RandomGraph sample = random_graph(seed, seed % 7 < 3);
    std::string lines;
    const std::vector<Tensor> expected = reference::interpret(*sample.graph, sample.inputs, lines);
    for (const CompileOptions& options : configurations(seed)) {
      std::shared_ptr<const Executable> executable;
      ASSERT_NO_THROW(executable = std::make_shared<Executable>(sample.graph, options))
          << cat(*sample.graph);
      ASSERT_EQ(mistake_of(executable, sample, expected, lines), "")
          << cat("-O", options.opt_level, " on ", cpu::name_of(executable->target().isa), " with ",
                 options.threads, " threads in tier ", executable->tier(), '\n', *sample.graph,
                 executable->graph(), executable->describe());
      tiled += executable->describe().find("steps fused") != std::string::npos;
    }
  }
  EXPECT_GE(tiled, count / 40);
}

// The same graph, compiled for these values of its symbols alone. Its inputs repeat the sample's.
RandomGraph with_extents(const RandomGraph& sample, const std::vector<int64_t>& values) {
  const Extents extents(*sample.graph->symbols(), values);
  RandomGraph fixed{converted(*sample.graph, [&](Dim extent) { return Dim(extents[extent]); })};
  for (const Tensor& old : sample.inputs) {
    const Tensor& input =
        fixed.inputs.emplace_back(*(*fixed.graph)[fixed.graph->params()[fixed.inputs.size()]].type);
    for (int64_t i = 0; i < input.count(); ++i)
      input.set(i, old.count() == 0 ? Scalar{old.dtype()} : old.at(i % old.count()));
  }
  return fixed;
}

TEST(RandomGraphs, OneSymbolicCompilationGivesTheBitsOfAStaticOneForAnyExtents) {
  const bool full = std::getenv("MIND_FULL_TESTS") != nullptr;
  const uint64_t first = from_environment("MIND_FIRST_SEED", 0);
  const uint64_t count = from_environment("MIND_RANDOM_GRAPHS", full ? 10'000 : 600);
  uint64_t bound = 0;
  for (uint64_t seed = first; seed < first + count; ++seed) {
    const RandomGraph sample = random_symbolic_graph(seed);
    const std::vector<CompileOptions> all = configurations(seed);
    const CompileOptions& options = all[seed % all.size()];
    SCOPED_TRACE(cat("seed ", seed, '\n', *sample.graph));
    const Executable symbolic(sample.graph, options);
    std::mt19937_64 random(seed);
    for (int attempt = 0; attempt < 6; ++attempt) {
      std::vector<int64_t> values(2);
      for (int64_t& value : values) value = 2 + static_cast<int64_t>(random() % 18);
      if (Extents(*sample.graph->symbols(), values).broken_condition() != nullptr) continue;
      const RandomGraph fixed = with_extents(sample, values);
      std::vector<TensorType> types;
      types.reserve(fixed.inputs.size());
      for (const Tensor& input : fixed.inputs) types.push_back(input.type());
      const std::shared_ptr<const Executable> executable = symbolic.rebound(types);
      if (executable == nullptr) continue;
      ++bound;
      std::string lines;
      Runner alone(std::make_shared<Executable>(fixed.graph, options));
      alone.on_print = [&](std::string_view line) { lines += cat(line, '\n'); };
      const std::vector<Tensor> expected = alone.run(fixed.inputs);
      ASSERT_EQ(mistake_of(executable, fixed, expected, lines), "")
          << cat(Dims(values), '\n', executable->describe());
    }
  }
  EXPECT_GE(bound, 3 * count);
}

}  // namespace
}  // namespace mind::testing
