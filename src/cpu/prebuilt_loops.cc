#include "cpu/prebuilt_loops.h"

#include "base/error.h"
#include "base/version.h"

namespace mind::cpu {
namespace {

// It rises with any change to how a loop is called.
constexpr int kLoopInterface = 1;
constexpr char kBeforeOp = '=';

// Whether all that the code takes for repeated is so.
bool may_stand_for(const PrebuiltLoop& built, const PrebuiltLoop& wanted) {
  if (built.program != wanted.program || built.repeats.size() != wanted.repeats.size())
    return false;
  for (size_t input = 0; input < built.repeats.size(); ++input) {
    if (built.repeats[input] != '0' && wanted.repeats[input] == '0') return false;
  }
  return true;
}

}  // namespace

PrebuiltLoop PrebuiltLoop::wanted_for(const LoopRequest& request) {
  const MapSpec& spec = request.spec;
  const Places places(spec);
  std::string text = cat("interface ", kLoopInterface, " numerics ", kNumericsVersion, '\n');
  for (const Instruction& instruction : spec.code) {
    text += name_of(instruction.dtype);
    switch (instruction.kind) {
      case Instruction::Kind::kLoad: text += cat(" load ", instruction.immediate); break;
      case Instruction::Kind::kLiteral: text += cat(" literal ", instruction.immediate); break;
      case Instruction::Kind::kIndex: text += cat(" load ", places.index); break;
      case Instruction::Kind::kApply:
        text += cat(' ', kBeforeOp, info(instruction.op).name);
        for (int i = 0; i < info(instruction.op).arity; ++i)
          text += cat(' ', instruction.operands[i]);
    }
    text += '\n';
  }
  for (size_t i = 0; i < spec.outputs.size(); ++i) {
    text += cat("store ", spec.outputs[i], " to ", spec.inputs.size() + i, '\n');
  }
  if (const auto& kept = request.kept) {
    text += cat("store ", kept->value, " as ", kept->dtype, " to ", places.kept, '\n');
  }
  std::string repeats;
  for (size_t input = 0; input < spec.inputs.size(); ++input) {
    repeats += request.repeats(input) ? '1' : '0';
  }
  return {std::move(text), std::move(repeats)};
}

std::string PrebuiltLoop::summary() const {
  std::string ops;
  for (size_t at = program.find(kBeforeOp); at != program.npos; at = program.find(kBeforeOp, at)) {
    ++at;
    ops.append(ops.empty() ? "" : " ").append(program, at, program.find(' ', at) - at);
  }
  return ops.empty() ? "copy" : ops;
}

PrebuiltLoops::PrebuiltLoops(std::string isa, std::vector<PrebuiltLoop> loops, std::string code)
    : isa_(std::move(isa)), loops_(std::move(loops)), code_(std::move(code)) {
  for (const PrebuiltLoop& loop : loops_) MIND_CHECK(loop.offset < code_.size());
}

bool PrebuiltLoops::can_run_on(Isa isa) const {
  const Isa included = isa == Isa::kAvx512 ? Isa::kAvx2 : isa == Isa::kSve ? Isa::kNeon : isa;
  if (loops_.empty() || (isa_ != name_of(isa) && isa_ != name_of(included))) return false;
  const std::lock_guard lock(mutex_);
  if (!has_tried_mapping_) mapped_ = jit::load_code(code_);
  has_tried_mapping_ = true;
  return mapped_ != nullptr;
}

std::optional<jit::GeneratedCode> PrebuiltLoops::find(const LoopRequest& request, Isa isa) const {
  if (listener_) listener_(request);
  if (!can_run_on(isa)) return {};
  PrebuiltLoop wanted = PrebuiltLoop::wanted_for(request);
  const std::string repeats = wanted.repeats;
  // A lone element may be read either way.
  if (request.spec.count == 1) wanted.repeats.assign(repeats.size(), '1');
  const PrebuiltLoop* best = nullptr;
  for (const PrebuiltLoop& loop : loops_) {
    if (may_stand_for(loop, wanted) && (best == nullptr || loop.repeats == repeats)) best = &loop;
  }
  if (best == nullptr) return {};
  return jit::GeneratedCode::prebuilt(mapped_, best->offset, best->repeats != repeats);
}

}  // namespace mind::cpu
