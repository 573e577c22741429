// What every front end gives to the rest of the compiler.
#pragma once

#include <optional>

#include "ir/graph.h"

namespace mind {

// An extent that is fixed, or else is named by `symbol`, or is free if that is empty.
struct Dimension {
  int64_t extent = -1;
  std::string symbol;

  bool is_fixed() const { return extent >= 0; }
};

struct InputSpec {
  std::string name;  // A field of a struct is "net.w1", and an item of a tuple is "pair.0".
  DType dtype = DType::kF32;
  std::vector<Dimension> shape;
  bool decides_shapes = false;  // Its values, and not only its shape, select a specialisation.
};

void append_text(std::string& out, const Dimension& dimension);
void append_text(std::string& out, const InputSpec& input);  // f32[batch, 64]

// A tensor that one call leaves for the next.
struct StateSpec {
  InputSpec input;
  std::optional<Constant> initial;  // Otherwise it starts as zeros.
  // For each axis: whether it starts empty and grows, if no other input gives its extent.
  std::vector<bool> grows;
};

// The last state of a model that draws random numbers: a u64 that counts its calls.
inline constexpr std::string_view kDrawCounter = "random.draws";

// A graph with a parameter for each input of its source, and then one for each state. Its first
// outputs are the states' next values.
struct Program {
  GraphPtr graph;
  std::vector<std::string> output_names;
};

// What a file says of its model, with no need to stage it.
struct Outline {
  struct Output {
    std::string name;
    std::optional<DType> dtype;
    std::optional<std::vector<Dimension>> shape;
  };
  // An input or an output in the file's own terms. It may be made of several tensors.
  struct Declared {
    std::string name;
    std::string type;  // Such as "seq(tensor(float))". Empty if it is not stated.
    std::optional<std::vector<Dimension>> shape;
    // Where each row of a matrix stands for a map, the key of each column.
    std::vector<int64_t> integer_keys;
    std::vector<std::string> string_keys;
  };
  using Remarks = std::vector<std::pair<std::string, std::string>>;

  std::vector<Output> outputs;
  std::vector<TensorType> weights;
  std::vector<Declared> declared_inputs, declared_outputs;
  Remarks remarks;     // Such as the producer's name.
  Remarks properties;  // The author's own.
};

// A model whose shapes may still be open. It is immutable, so threads can share it.
class Source {
 public:
  virtual ~Source() = default;

  virtual const std::vector<InputSpec>& inputs() const = 0;
  // Those that have a default value. They are constants until the source is opened with them.
  virtual std::vector<InputSpec> optional_inputs() const { return {}; }
  virtual std::span<const StateSpec> states() const { return {}; }
  virtual std::optional<Outline> outline() const { return std::nullopt; }

  // The arguments fit `inputs` and then `states`, and their extents may be symbols. Only those that
  // decide shapes need to have elements.
  virtual Program stage(List<Tensor> arguments) const = 0;
};

}  // namespace mind
