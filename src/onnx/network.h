// A model with its names resolved, its functions expanded and its operators looked up: all that
// can be done before the inputs' shapes are known.
#pragma once

#include <map>
#include <unordered_map>

#include "base/fork.h"
#include "ir/evaluate.h"
#include "onnx/small_types.h"
#include "onnx/weight.h"

namespace mind::onnx {

struct Operator;
struct Step;

// Numbers a value. The numbers run through the whole model, subgraphs included.
using Slot = uint32_t;
inline constexpr Slot kAbsent = ~Slot{0};

struct Block {
  std::string_view role;  // The attribute that holds it, such as "body".
  std::vector<Slot> inputs;
  std::vector<Step> steps;
  std::vector<Slot> outputs;
};

// A node.
struct Step {
  const Operator* op = nullptr;  // Null only in a model that is about to be refused.
  int64_t opset = 0;
  std::string_view name;
  std::vector<Slot> inputs, outputs;
  std::vector<std::pair<std::string_view, const proto::Attribute*>> attributes;
  std::vector<std::pair<std::string_view, Slot>> tensors;  // The attributes that are tensors.
  std::vector<Block> blocks;
  // What the operator has made from its weights. `Network::conversion_mutex` guards it.
  mutable std::vector<std::optional<Constant>> converted;

  const proto::Attribute* find(std::string_view attribute) const;
  bool is(std::string_view type) const;
  std::string describe() const;  // Conv node "stem"
};

// Whether its output consists of elements of its first input, wherever those are.
bool only_moves_elements(const Step& step);

// Why a model cannot be imported, gathered so that the user learns everything at once.
class Refusals {
 public:
  void add(std::string what, std::string_view name);
  void throw_if_any() const;

 private:
  struct Entry {
    int64_t count = 0;
    std::string_view first_name;
  };
  std::map<std::string, Entry> entries_;
};

struct Network {
  std::string file_name;
  std::shared_ptr<io::LoadedFile> file;
  proto::Model model;
  Evaluator evaluator = nullptr;
  bool checks_signatures = true;

  Block main;
  std::vector<InputSpec> inputs;  // Those of `main` that are not plain tensors are taken apart.
  std::vector<InputSpec> optional_inputs;
  std::vector<std::string> output_names;
  std::vector<std::shared_ptr<const Constant>> weights;  // For each slot; null if it is computed.
  // For the slots whose elements are of a small type. A packed weight has its shape here too.
  struct Small {
    const SmallType* type;
    std::optional<Shape> packed_shape;
  };
  std::unordered_map<Slot, Small> small_slots;
  // The inputs and weights that are not plain tensors.
  enum class Form : uint8_t { kStrings, kMap, kLeftOut };
  std::unordered_map<Slot, Form> forms;
  std::unordered_map<Slot, std::pair<Slot, Slot>> map_parts;  // Its keys and its values.
  bool draws_random_numbers = false;
  mutable Mutex conversion_mutex;

  bool is_weight(Slot slot) const { return slot != kAbsent && weights[slot] != nullptr; }
};

// The stages of opening a model, in order.

// Fills in `main`, the inputs, `output_names` and `weights` from `model`. Of the inputs that have
// initializers, those in `given_inputs` follow the other inputs, and the rest are optional.
void link(Network& network, const ReadExternal& external, List<std::string> given_inputs,
          Refusals& refusals);
// What the file says of itself.
Outline outline_of(const Network& network);
// Fails if a weight that is a quantisation's scale has a value that none can have.
void check_scales(const Network& network);
// Turns what depends only on weights into weights, so that all specialisations share it, and
// merges each batch normalisation into the convolution before it.
void fold_weights(Network& network);

}  // namespace mind::onnx
