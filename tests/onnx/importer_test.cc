#include "onnx/importer.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cstdlib>
#include <protozero/pbf_writer.hpp>

#include "io/elements.h"
#include "onnx/operator.h"
#include "runtime/executable.h"

namespace mind {
namespace {

// One protobuf field. A message is its fields joined.
template <class T>
std::string field(uint32_t number, const T& value) {
  std::string bytes;
  protozero::pbf_writer writer(bytes);
  if constexpr (std::is_integral_v<T>) {
    writer.add_int64(number, value);
  } else {
    writer.add_string(number, std::string(value));
  }
  return bytes;
}

// y = op(x, Neg(w)), where x has four open axes and w is f32[2, 2, 2, 2].
std::string model_with_computed_weights(const std::string& op) {
  const std::string open = field(1, "");
  const std::string type = field(1, field(1, 1) + field(2, open + open + open + open));
  const std::string two = field(1, 2);
  const std::string weights =
      two + two + two + two + field(2, 1) + field(8, "w") + field(9, std::string(64, '1'));
  const std::string graph = field(1, field(1, "w") + field(2, "v") + field(4, "Neg")) +
                            field(1, field(1, "x") + field(1, "v") + field(2, "y") + field(4, op)) +
                            field(5, weights) + field(11, field(1, "x") + field(2, type)) +
                            field(12, field(1, "y"));
  return field(7, graph) + field(8, field(2, 21));
}

TEST(OnnxImporter, EveryShapeReadsTheSameWeights) {
  for (const std::string op : {"Conv", "MatMul"}) {
    const auto source = onnx::open_model(
        {"test", std::make_shared<io::LoadedFile>(io::own(model_with_computed_weights(op)))},
        evaluate_constants);
    const auto compile = [&](int64_t height) {
      return Executable(source->stage({Tensor({DType::kF32, {2, 2, height, 2}})}).graph, {});
    };
    const Executable first = compile(3);
    const Executable second = compile(5);
    ASSERT_EQ(first.plan().constants.size(), 1U) << op;
    ASSERT_EQ(second.plan().constants.size(), 1U) << op;
    EXPECT_EQ(first.plan().constants[0].identity(), second.plan().constants[0].identity()) << op;
  }
}

// y = op(x, ...) in opset 23, with `count` inputs that are all x, which is f32[2, 2, 2, 2].
std::string model_with_attribute(const std::string& op, int count, const std::string& attribute) {
  const std::string two = field(1, field(1, 2));
  const std::string type = field(1, field(1, 1) + field(2, two + two + two + two));
  std::string node = field(2, "y") + field(4, op) + field(5, attribute);
  for (int i = 0; i < count; ++i) node += field(1, "x");
  const std::string graph =
      field(1, node) + field(11, field(1, "x") + field(2, type)) + field(12, field(1, "y"));
  return field(7, graph) + field(8, field(2, 23));
}

TEST(OnnxImporter, AModelOfTheFirstReleaseRefusesAnUnknownValueWhenItIsStaged) {
  const auto expect_refusal = [](const std::string& model, const std::string& cause) {
    const auto source =
        onnx::open_model({.name = "test",
                          .contents = std::make_shared<io::LoadedFile>(io::own(model)),
                          .checks_signatures = false},
                         evaluate_constants);
    try {
      source->stage({Tensor({DType::kF32, {2, 2, 2, 2}})});
      ADD_FAILURE() << cause << " was accepted";
    } catch (const Error& error) {
      EXPECT_EQ(error.code, Code::kUnsupportedFeature) << error.what();
      EXPECT_NE(std::string(error.what()).find(cause), std::string::npos) << error.what();
    }
  };
  const auto integer = [](const char* name, int value) {
    return field(1, name) + field(3, value) + field(20, 2);
  };
  const auto word = [](const char* name, const char* value) {
    return field(1, name) + field(4, value) + field(20, 3);
  };
  expect_refusal(model_with_attribute("Attention", 3, integer("qk_matmul_output_mode", 7)),
                 "qk_matmul_output_mode = 7");
  expect_refusal(model_with_attribute("LpNormalization", 1, integer("p", 3)), "p = 3");
  expect_refusal(model_with_attribute("Gelu", 1, word("approximate", "fast")),
                 "approximate = fast");
  expect_refusal(model_with_attribute("Conv", 2, word("auto_pad", "SAME")), "auto_pad = SAME");
  expect_refusal(model_with_attribute("Resize", 1, word("mode", "area")), "mode = area");
}

std::string operator_table() {
  std::string table = "| family | operator | opsets | notes |\n|---|---|---|---|\n";
  for (const auto make : onnx::families()) {
    const onnx::Family family = make();
    std::vector<onnx::Operator> sorted(family.operators.begin(), family.operators.end());
    std::ranges::sort(sorted, {}, &onnx::Operator::name);
    for (const onnx::Operator& op : sorted) {
      table += cat("| ", family.title, " | ", op.name, " | ", op.since, " to ", family.newest_opset,
                   " | ", op.note, " |\n");
    }
  }
  return table;
}

TEST(OnnxManual, EndsWithTheOperatorTable) {
  const std::string path = MIND_SOURCE_DIR "/docs/reference/onnx-operators.md";
  const std::string manual(io::read_file(path).bytes);
  const std::string current = manual.substr(0, manual.find("| family |")) + operator_table();
  if (std::getenv("MIND_UPDATE_DOCS") != nullptr) io::write_file_atomically(path, {current});
  EXPECT_TRUE(manual == current) << "MIND_UPDATE_DOCS=1 makes this test rewrite " << path;
}

}  // namespace
}  // namespace mind
