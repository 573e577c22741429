#include "cuda/tensor_core_plan.h"

#include <algorithm>
#include <cstring>

namespace mind::cuda {
namespace {

using Kind = plan::Buffer::Kind;

// Tensor cores work on tiles, and smaller products would mostly pay for the call.
constexpr int64_t kShortestSide = 16;

std::optional<StridedMatrix> as_matrix(const Dims& batch, const Dims& strides, int64_t rows,
                                       int64_t columns) {
  const int rank = batch.size();
  const Layout batches = Layout{batch, strides.range(0, rank)}.collapsed();
  const int64_t batch_stride = batches.strides.empty() ? 0 : batches.strides[0];
  if (batches.shape.size() > 1 || batch_stride < 0) return std::nullopt;
  const int64_t down = strides[rank];
  const int64_t across = strides[rank + 1];
  if (std::max(down, across) > INT32_MAX) return std::nullopt;
  if (across == 1 && down >= columns) return StridedMatrix{false, down, batch_stride};
  if (down == 1 && across >= rows) return StridedMatrix{true, across, batch_stride};
  return std::nullopt;
}

std::optional<TensorCoreProduct> as_tensor_core_product(const MatMulSpec& spec) {
  constexpr int64_t kMostBatches = 65535;
  const auto a = as_matrix(spec.batch, spec.a_strides, spec.m, spec.k);
  const auto b = as_matrix(spec.batch, spec.b_strides, spec.k, spec.n);
  const auto [shortest, longest] = std::minmax({spec.m, spec.n, spec.k});
  if (spec.dtype != DType::kF32 || !a || !b || shortest < kShortestSide || longest > INT32_MAX ||
      spec.batch.product() > kMostBatches) {
    return std::nullopt;
  }
  return TensorCoreProduct{DType::kF32, DType::kF32, spec.batch.product(), spec.m, spec.n, spec.k,
                           *a,          *b,          spec.epilogue};
}

bool is_cast(const Instruction& instruction) {
  return instruction.kind == Instruction::Kind::kApply && instruction.op == ScalarOp::kCast;
}

// Whether it does nothing but cast one dense tensor.
bool only_casts(const MapSpec& map) {
  return map.code.size() == 2 && map.inputs.size() == 1 && map.outputs.size() == 1 &&
         is_cast(map.code[1]) && map.inputs[0].layout.is_dense();
}

// Action i is that of step i alone, so that it can be changed.
plan::Plan unshared_copy(const plan::Plan& original) {
  plan::Plan copy{.arguments = original.arguments,
                  .buffers = original.buffers,
                  .constants = original.constants,
                  .nodes = original.nodes,
                  .arena_bytes = original.arena_bytes,
                  .first_overwrite = original.first_overwrite};
  for (const plan::Step& step : original.steps) {
    const auto& own = copy.actions.emplace_back(std::make_unique<plan::Action>(step.action));
    copy.steps.push_back({*own, static_cast<uint32_t>(copy.steps.size()), step.site,
                          step.first_argument, step.argument_count, step.nodes});
  }
  return copy;
}

class Narrower {
 public:
  explicit Narrower(plan::Plan& plan) : plan_(plan), uses_(plan.buffers.size()) {
    for (size_t step = 0; step < plan.steps.size(); ++step) {
      for (size_t i = 0; i < plan.steps[step].argument_count; ++i) {
        uses_[argument({step, i}).buffer].push_back({step, i});
      }
    }
  }

  void narrow(size_t step, TensorCoreProduct& product) {
    if (product.epilogue.add_bias || product.epilogue.relu) return;
    const Use operands[] = {{step, 0}, {step, 1}};
    for (const DType dtype : {DType::kF16, DType::kBF16}) {
      // Constants alone do not show that the program meant 16 bits.
      if (!widening_of(operands[0], dtype) && !widening_of(operands[1], dtype)) continue;
      const auto can_narrow = [&](Use use) { return widening_of(use, dtype) || fits(use, dtype); };
      if (!std::ranges::all_of(operands, can_narrow)) continue;
      narrow_operands(operands, dtype);
      product.operand_dtype = dtype;
      if (narrow_result({step, 2}, dtype)) product.result_dtype = dtype;
      return;
    }
  }

 private:
  struct Use {
    size_t step;
    size_t position;
  };

  plan::Argument& argument(Use use) {
    return plan_.arguments[plan_.steps[use.step].first_argument + use.position];
  }
  plan::Buffer& buffer(Use use) { return plan_.buffers[argument(use).buffer]; }
  // The plan is a copy with actions of its own, so they may be changed.
  MapSpec* map_at(Use use) {
    return std::get_if<MapSpec>(const_cast<plan::Action*>(plan_.actions[use.step].get()));
  }

  // The one use of a temporary outside this step, if that is by a map.
  std::optional<Use> other_use(Use use) {
    if (buffer(use).kind != Kind::kArena) return std::nullopt;
    std::vector<Use> others = uses_[argument(use).buffer];
    std::erase_if(others, [&](Use other) { return other.step == use.step; });
    if (others.size() != 1 || map_at(others[0]) == nullptr) return std::nullopt;
    return others[0];
  }

  // The output of a map that widens this operand from `dtype`, for this step alone.
  std::optional<Use> widening_of(Use operand, DType dtype) {
    const std::optional<Use> writer = other_use(operand);
    if (!writer || writer->position < map_at(*writer)->inputs.size()) return std::nullopt;
    const MapSpec& map = *map_at(*writer);
    const Instruction& last = map.code[map.outputs[writer->position - map.inputs.size()]];
    return is_cast(last) && map.code[last.operands[0]].dtype == dtype ? writer : std::nullopt;
  }

  // Whether it is a constant that `dtype` holds exactly, as weights are after folding.
  bool fits(Use operand, DType dtype) {
    if (buffer(operand).kind != Kind::kConstant) return false;
    const Tensor wide = plan_.constants[buffer(operand).index].tensor();
    return wide.dtype() == DType::kF32 && std::memcmp(wide.cast(dtype).cast(DType::kF32).data(),
                                                      wide.data(), wide.byte_count()) == 0;
  }

  void narrow_operands(const Use (&operands)[2], DType dtype) {
    const std::optional<Use> writers[] = {widening_of(operands[0], dtype),
                                          widening_of(operands[1], dtype)};
    const bool are_one = argument(operands[0]).buffer == argument(operands[1]).buffer;
    for (const size_t i : {0, 1}) {
      plan::Argument& operand = argument(operands[i]);
      operand.byte_offset /= 2;
      if (!writers[i]) {
        plan_.constants.emplace_back(
            plan_.constants[buffer(operands[i]).index].tensor().cast(dtype));
        plan_.buffers.push_back({Kind::kConstant, static_cast<uint32_t>(plan_.constants.size() - 1),
                                 plan_.constants.back().byte_count()});
        operand.buffer = static_cast<plan::BufferId>(plan_.buffers.size() - 1);
        continue;
      }
      MapSpec& map = *map_at(*writers[i]);
      const Use source{writers[i]->step, 0};
      // A temporary might be gone by the time of the product, but not an input.
      if (only_casts(map) && buffer(source).kind == Kind::kInput &&
          operands[i].step < plan_.first_overwrite) {
        operand = {argument(source).buffer, argument(source).byte_offset + operand.byte_offset};
        map.count = 0;
      } else if (i == 0 || !are_one) {
        uint16_t& stored = map.outputs[writers[i]->position - map.inputs.size()];
        stored = map.code[stored].operands[0];
      }
    }
  }

  // It can be, if its one reader only casts it.
  bool narrow_result(Use result, DType dtype) {
    const std::optional<Use> reader = other_use(result);
    if (!reader || reader->position >= map_at(*reader)->inputs.size()) return false;
    MapSpec& map = *map_at(*reader);
    const auto load = std::ranges::find_if(map.code, [&](const Instruction& instruction) {
      return instruction.kind == Instruction::Kind::kLoad &&
             instruction.immediate == reader->position;
    });
    const auto value = static_cast<uint16_t>(load - map.code.begin());
    const auto needs_f32 = [&](const Instruction& instruction) {
      return instruction.kind == Instruction::Kind::kApply &&
             std::count(instruction.operands.begin(),
                        instruction.operands.begin() + info(instruction.op).arity, value) > 0 &&
             !(is_cast(instruction) && instruction.dtype == dtype);
    };
    if (std::ranges::any_of(map.code, needs_f32) || std::ranges::count(map.outputs, value) > 0) {
      return false;
    }
    load->dtype = map.inputs[reader->position].dtype = dtype;
    argument(*reader).byte_offset /= 2;
    const Use copy{reader->step, 1};
    if (only_casts(map) && reader->step == result.step + 1 &&
        reader->step < plan_.first_overwrite && buffer(copy).kind == Kind::kOutput &&
        uses_[argument(copy).buffer].size() == 1 && map.count * 4 == buffer(result).bytes) {
      argument(result) = argument(copy);
      map.count = 0;
    }
    return true;
  }

  plan::Plan& plan_;
  std::vector<std::vector<Use>> uses_;  // By buffer, before any change.
};

}  // namespace

TensorCorePlan move_to_tensor_cores(const plan::Plan& original, size_t first_guarded) {
  plan::Plan plan = unshared_copy(original);
  std::map<size_t, TensorCoreProduct> products;
  Narrower narrower(plan);
  for (size_t step = 0; step < plan.steps.size(); ++step) {
    const auto* spec = std::get_if<MatMulSpec>(&plan.steps[step].action);
    std::optional<TensorCoreProduct> product = spec ? as_tensor_core_product(*spec) : std::nullopt;
    if (!product) continue;
    // cuBLASLt would write its result whatever came before.
    const plan::BufferId result = plan.arguments_of(plan.steps[step])[2].buffer;
    if (step >= first_guarded && plan.buffers[result].kind == Kind::kOutput) continue;
    narrower.narrow(step, *product);
    products[step] = *product;
  }
  return {std::move(plan), std::move(products)};
}

}  // namespace mind::cuda
