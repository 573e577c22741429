#include "model/signature.h"

#include <algorithm>
#include <map>
#include <utility>

namespace mind {
namespace {

std::string names_of(const std::vector<InputSpec>& inputs) {
  std::string names;
  for (const InputSpec& input : inputs) names += cat(names.empty() ? "" : ", ", input.name);
  return names.empty() ? "it has no inputs" : "its inputs are " + names;
}

// An image's channels may be at the wrong end.
std::string layout_hint(const InputSpec& input, const Shape& shape) {
  const int last = shape.size() - 1;
  if (last < 2 || !shape.is_fixed() || fits(input, shape)) return {};
  const Dims axes = Dims::iota(shape.size());
  for (const Dims& order :
       {axes.erased(last).inserted(1, last), axes.erased(1).inserted(last, 1)}) {
    if (fits(input, shape.permuted(order)))
      return cat("it would fit if its axes were transposed by ", order);
  }
  return {};
}

}  // namespace

bool fits(const InputSpec& input, const Shape& shape) {
  return std::equal(input.shape.begin(), input.shape.end(), shape.begin(), shape.end(),
                    [](const Dimension& dimension, Dim extent) {
                      return !dimension.is_fixed() || must_equal(dimension.extent, extent);
                    });
}

void check_arguments(const std::vector<InputSpec>& inputs, List<Tensor> arguments) {
  if (arguments.size() != inputs.size()) {
    throw_error(Code::kBadInput,
                cat("the model takes ", inputs.size(), " inputs, but got ", arguments.size()),
                names_of(inputs));
  }
  struct Binding {
    std::string_view symbol;
    Dim extent;
    std::string_view input;
  };
  std::vector<Binding> bindings;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const InputSpec& input = inputs[i];
    const TensorType& type = arguments[i].type();
    if (type.dtype != input.dtype || !fits(input, type.shape)) {
      throw_error(Code::kBadInput,
                  cat("input ", input.name, " should be ", input, ", but is ", type),
                  layout_hint(input, type.shape));
    }
    for (int axis = 0; axis < type.shape.size(); ++axis) {
      const std::string& symbol = input.shape[axis].symbol;
      if (symbol.empty()) continue;
      const auto bound = std::find_if(bindings.begin(), bindings.end(),
                                      [&](const Binding& other) { return other.symbol == symbol; });
      if (bound == bindings.end()) {
        bindings.push_back({symbol, type.shape[axis], input.name});
      } else if (!must_equal(bound->extent, type.shape[axis])) {
        fail(Code::kBadInput, "input ", input.name, " should be ", input, ", but is ", type, ": ",
             symbol, " is ", bound->extent, " in input ", bound->input);
      }
    }
  }
}

void fix_shape(std::vector<InputSpec>& inputs, const std::string& name,
               const std::vector<Dimension>& shape) {
  const auto replace = [&](const std::string& symbol, const Dimension& with) {
    bool is_found = false;
    for (InputSpec& other : inputs) {
      for (Dimension& dimension : other.shape) {
        if (symbol.empty() || dimension.symbol != symbol) continue;
        dimension = with;
        is_found = true;
      }
    }
    return is_found;
  };
  const auto input = std::ranges::find(inputs, name, &InputSpec::name);
  if (input == inputs.end()) {
    if (shape.size() == 1 && shape[0].is_fixed() && replace(name, shape[0])) return;
    std::string axes;
    for (const std::string& axis : OpenAxes(inputs).names)
      axes += cat(axes.empty() ? "; its open axes are " : ", ", axis);
    throw_error(Code::kBadInput,
                cat("the model has no input", shape.size() == 1 ? " or open axis" : "", " named ",
                    quote(name)),
                names_of(inputs) + axes);
  }
  Shape fixed;
  for (const Dimension& dimension : shape) fixed.push_back(std::max<int64_t>(dimension.extent, 0));
  element_count(fixed);
  // NOLINTNEXTLINE(performance-unnecessary-copy-initialization): the input is changed below.
  const InputSpec declared = *input;
  bool fits = shape.size() == declared.shape.size();
  for (size_t axis = 0; fits && axis < shape.size(); ++axis) {
    const Dimension& wanted = shape[axis];
    const Dimension now = input->shape[axis];
    if (!wanted.is_fixed() && wanted.symbol.empty()) continue;
    fits = !now.is_fixed() || now.extent == wanted.extent;
    input->shape[axis] = wanted;
    replace(now.symbol, wanted);
  }
  if (fits) return;
  std::string listed;
  for (const Dimension& dimension : shape) listed += cat(listed.empty() ? "" : ", ", dimension);
  fail(Code::kBadInput, "input ", name, " is ", declared, ", so its shape cannot be [", listed,
       ']');
}

OpenAxes::OpenAxes(List<InputSpec> inputs) {
  std::map<std::string_view, size_t> by_symbol;
  for (size_t i = 0; i < inputs.size(); ++i) {
    TensorType& pattern = patterns_.emplace_back(TensorType{inputs[i].dtype});
    for (const Dimension& dimension : inputs[i].shape) {
      size_t number = names.size();
      if (!dimension.is_fixed() && !dimension.symbol.empty())
        number = by_symbol.try_emplace(dimension.symbol, number).first->second;
      if (!dimension.is_fixed() && number == names.size()) {
        const int axis = pattern.shape.size();
        names.push_back(dimension.symbol.empty() ? cat(inputs[i].name, ".shape[", axis, ']')
                                                 : dimension.symbol);
        first_places.emplace_back(i, axis);
      }
      pattern.shape.push_back(dimension.is_fixed() ? dimension.extent
                                                   : -1 - static_cast<int64_t>(number));
    }
  }
}

std::vector<Tensor> OpenAxes::placeholders(List<Dim> extents) const {
  MIND_CHECK(extents.size() == names.size());
  std::vector<Tensor> tensors;
  tensors.reserve(patterns_.size());
  for (TensorType type : patterns_) {
    for (Dim& extent : type.shape) extent = extent < 0 ? extents[-1 - extent.word()] : extent;
    tensors.emplace_back(type, nullptr);
  }
  return tensors;
}

InputSpec input_of_type(std::string name, const TensorType& type) {
  InputSpec input{std::move(name), type.dtype};
  for (const Dim extent : type.shape)
    input.shape.push_back(extent.is_fixed() ? Dimension{extent.word()}
                                            : Dimension{-1, cat(extent)});
  return input;
}

}  // namespace mind
