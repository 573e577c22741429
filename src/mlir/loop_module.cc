#include "mlir/loop_module.h"

#include <algorithm>

namespace mind::mlir {
namespace {

using Kind = Instruction::Kind;

constexpr char kDescriptor[] = "!llvm.struct<(ptr, ptr, i64, array<1 x i64>, array<1 x i64>)>";

// linalg vectorises neither a branch nor a call. So a function with a rare path goes in as an op
// that does vectorise, and the schedule then puts a call to our own function in its place.
const char* stand_in_for(ScalarOp op, DType dtype) {
  if (!is_float(dtype)) return nullptr;
  switch (op) {
    case ScalarOp::kLog: return "math.log";
    case ScalarOp::kLog1p: return "math.log1p";
    case ScalarOp::kSin: return "math.sin";
    case ScalarOp::kCos: return "math.cos";
    case ScalarOp::kTan: return "math.tan";
    case ScalarOp::kPow: return "math.powf";
    case ScalarOp::kRem: return "arith.remf";
    default: return nullptr;
  }
}

// Vectors of i1 are packed, and LLVM moves the 16-bit floats through f32.
DType in_memory(DType dtype) {
  return dtype == DType::kBool ? DType::kU8 : size_of(dtype) == 2 ? DType::kU16 : dtype;
}

Element reinterpret(ElementWriter& element, const Element& x, DType to) {
  const bool is_half = is_float(x.dtype) != is_float(to);
  return is_half ? element.convert("bitcast", x, to) : element.cast(x, to);
}

std::span<const uint16_t> operands_of(const Instruction& instruction) {
  return std::span(instruction.operands)
      .first(instruction.kind == Kind::kApply ? info(instruction.op).arity : 0);
}

// Where a value is computed.
enum class Home : uint8_t { kNowhere, kBeforeLoop, kInLoop };

std::vector<Home> find_homes(const cpu::LoopRequest& request) {
  const std::vector<Instruction>& code = request.spec.code;
  std::vector<Home> homes(code.size(), Home::kNowhere);
  for (const uint16_t output : request.spec.outputs) homes[output] = Home::kBeforeLoop;
  if (request.kept) homes[request.kept->value] = Home::kBeforeLoop;
  for (size_t i = code.size(); i-- > 0;) {
    if (homes[i] == Home::kNowhere) continue;
    for (const uint16_t operand : operands_of(code[i])) homes[operand] = Home::kBeforeLoop;
  }
  for (size_t i = 0; i < code.size(); ++i) {
    bool varies = code[i].kind == Kind::kIndex ||
                  (code[i].kind == Kind::kLoad && !request.repeats(code[i].immediate));
    for (const uint16_t operand : operands_of(code[i])) varies |= homes[operand] == Home::kInLoop;
    if (varies && homes[i] != Home::kNowhere) homes[i] = Home::kInLoop;
  }
  return homes;
}

constexpr std::string_view kTileAndVectorize = R"(
  %class_$0_$1 = transform.structured.match attributes {tiles = [$0, $1]} in %root : (!op) -> !op
  transform.foreach %class_$0_$1 : !op {
  ^bb0(%whole: !op):
    %tile, %loop = transform.structured.tile_using_for %whole tile_sizes [$0] : (!op) -> (!op, !for)
    %full, %partial = transform.loop.peel %loop : (!for) -> (!op, !op)
    %main = transform.structured.match ops{["linalg.generic"]} in %full : (!op) -> !op
    %left = transform.structured.match ops{["linalg.generic"]} in %partial : (!op) -> !op
    %rest, %trips = transform.structured.tile_using_for %left tile_sizes [$1] : (!op) -> (!op, !op)
    transform.structured.vectorize %main vector_sizes [$0] : !op
    transform.structured.vectorize %rest vector_sizes [$1] : !op
  })";

// Nothing may fold before this, or a stand-in with constant operands would take libm's bits.
constexpr std::string_view kReplaceStandIns = R"(
  %stand_ins_$0 = transform.structured.match $1 in %root : (!op) -> !op
  transform.foreach %stand_ins_$0 : !op {
  ^bb0(%stand_in: !op):
    %in = transform.get_operand %stand_in[all] : (!op) -> !value
    %out = transform.get_result %stand_in[all] : (!op) -> !value
    transform.func.cast_and_call @$0(%in) -> %out after %stand_in : (!op, !value, !value) -> !op
  })";

constexpr std::string_view kSchedule = R"(!op = !transform.any_op
!for = !transform.op<"scf.for">
!value = !transform.any_value
module attributes {transform.with_named_sequence} {
transform.named_sequence @__transform_main(%root: !op) {$0
  %functions = transform.structured.match ops{["func.func"]} in %root : (!op) -> !op
  transform.apply_patterns to %functions {
    transform.apply_patterns.canonicalization
    transform.apply_patterns.vector.lower_masked_transfers
  } : !op
  transform.yield
}
}
)";

}  // namespace

// More vectors in a trip hide more latency, until their values no longer fit the registers.
LoopModule::Tiles LoopModule::choose_tiles(const MapSpec& spec) const {
  constexpr size_t kMostInShortLoop = 12;
  int widest = 4;
  bool is_long = spec.code.size() > kMostInShortLoop;
  bool has_stand_in = false;
  for (const Instruction& instruction : spec.code) {
    widest = std::max(widest, size_of(instruction.dtype));
    if (instruction.kind != Kind::kApply) continue;
    is_long |= is_maths_function(instruction.op, instruction.dtype) ||
               instruction.op == ScalarOp::kRandomBits || instruction.op == ScalarOp::kPow;
    has_stand_in |= stand_in_for(instruction.op, instruction.dtype) != nullptr;
  }
  const int lanes = vector_bytes_ / widest;
  const int main = lanes * (level_ == 1 ? 1 : level_ == 2 || is_long ? 2 : 4);
  // A second width would need a second copy of each long rare path.
  return {main, has_stand_in ? main : lanes};
}

std::string LoopModule::pointer_at(uint32_t place) {
  const std::string entry = out_.value(
      "llvm.getelementptr %places[$0] : (!llvm.ptr) -> !llvm.ptr, !llvm.ptr", {int64_t{place}});
  return out_.value("llvm.load $0 : !llvm.ptr -> !llvm.ptr", {entry});
}

// Of a descriptor, a dense memref that is never freed needs only the data and the size.
std::string LoopModule::memref_at(uint32_t place, DType dtype) {
  std::string fields = out_.value("llvm.mlir.zero : $0", {kDescriptor});
  fields = out_.value("llvm.insertvalue $0, $1[1] : $2", {pointer_at(place), fields, kDescriptor});
  fields = out_.value("llvm.insertvalue %count, $0[3, 0] : $1", {fields, kDescriptor});
  return out_.value("builtin.unrealized_conversion_cast $0 : $1 to memref<?x$2>",
                    {fields, kDescriptor, dtype});
}

// `tiles` is set where the result will be vectorised.
Element LoopModule::compute(const Instruction& instruction, const std::vector<Element>& values,
                            std::optional<Tiles> tiles) {
  const auto& [kind, op, dtype, operand_ids, immediate] = instruction;
  if (kind == Kind::kLiteral) return element_.constant({dtype, immediate});
  std::vector<Element> operands;
  for (const uint16_t id : operands_of(instruction)) operands.push_back(values[id]);
  if (op == ScalarOp::kCast) return element_.cast(operands[0], dtype);
  if ((op == ScalarOp::kMin || op == ScalarOp::kMax) && is_float(dtype)) {
    return element_.extreme_of(op, operands[0], operands[1]);
  }
  if (!tiles || !is_maths_function(op, dtype)) return element_.apply(op, operands);
  const char* stand_in = stand_in_for(op, dtype);
  if (stand_in == nullptr) return write_in_line(out_, op, operands);
  stand_ins_[functions_.symbol(op, dtype, tiles->main).substr(1)] =
      format("ops{[\"$0\"]} filter_result_type = $1", {stand_in, lanes_type(dtype, tiles->main)});
  return {out_.value("$0 $1 : $2", {stand_in, names_of(operands), dtype}), dtype};
}

void LoopModule::add(const cpu::LoopRequest& request) {
  const MapSpec& spec = request.spec;
  const cpu::Places places(spec);
  const std::vector<Home> homes = find_homes(request);
  std::optional<Tiles> tiles;
  if (level_ > 0) tiles = *tilings_.insert(choose_tiles(spec)).first;

  out_.open(0, "func.func @loop_$0(%places: !llvm.ptr, %count: i64)", {loop_count_++});
  struct Memrefs {
    std::vector<std::string> names;
    std::vector<std::string> types;
  } inputs, outputs;
  std::vector<std::string> parameters;
  const auto take = [&](Memrefs& memrefs, uint32_t place, DType dtype) {
    Element parameter{out_.fresh_name(), in_memory(dtype)};
    memrefs.names.push_back(memref_at(place, parameter.dtype));
    memrefs.types.push_back(format("memref<?x$0>", {parameter.dtype}));
    parameters.push_back(format("$0: $1", {parameter, parameter.dtype}));
    return parameter;
  };

  std::vector<Element> values(spec.code.size());
  for (size_t i = 0; i < values.size(); ++i) {
    const Instruction& instruction = spec.code[i];
    const bool reads = instruction.kind == Kind::kLoad || instruction.kind == Kind::kIndex;
    const uint32_t place = instruction.kind == Kind::kIndex ? places.index : instruction.immediate;
    if (homes[i] == Home::kInLoop && reads) values[i] = take(inputs, place, instruction.dtype);
    if (homes[i] != Home::kBeforeLoop) continue;
    if (reads) {
      const DType stored = in_memory(instruction.dtype);
      const std::string first =
          out_.value("llvm.load $0 : !llvm.ptr -> $1", {pointer_at(place), stored});
      values[i] = reinterpret(element_, {first, stored}, instruction.dtype);
    } else {
      values[i] = compute(instruction, values, std::nullopt);
    }
  }
  std::vector<cpu::KeptValue> stores;
  for (const uint16_t output : spec.outputs) {
    take(outputs, spec.inputs.size() + stores.size(), spec.code[output].dtype);
    stores.push_back({output, spec.code[output].dtype});
  }
  if (request.kept) take(outputs, places.kept, stores.emplace_back(*request.kept).dtype);

  out_.open(
      0, "linalg.generic {indexing_maps = [$0], iterator_types = [\"parallel\"]}$1 outs($2 : $3)$4",
      {std::vector<std::string>(parameters.size(), "affine_map<(d0) -> (d0)>"),
       inputs.names.empty() ? "" : format(" ins($0 : $1)", {inputs.names, inputs.types}),
       outputs.names, outputs.types,
       tiles ? format(" attrs = {tiles = [$0, $1]}", {tiles->main, tiles->rest}) : ""});
  out_.label("^bb0($0):", {parameters});
  for (size_t i = 0; i < values.size(); ++i) {
    if (homes[i] != Home::kInLoop) continue;
    const Instruction& instruction = spec.code[i];
    values[i] = instruction.kind == Kind::kApply
                    ? compute(instruction, values, tiles)
                    : reinterpret(element_, values[i], instruction.dtype);
  }
  std::vector<Element> results;
  results.reserve(stores.size());
  for (const auto& [value, dtype] : stores) {
    results.push_back(reinterpret(element_, element_.cast(values[value], dtype), in_memory(dtype)));
  }
  out_.yield(results);
  out_.close();
  out_.statement("return");
  out_.close();
}

std::string LoopModule::text() const {
  return "module {\n" + out_.text + functions_.definitions() + "}\n";
}

std::string LoopModule::schedule() const {
  std::string steps;
  for (const auto& [main, rest] : tilings_) steps += format(kTileAndVectorize, {main, rest});
  for (const auto& [function, ops] : stand_ins_) steps += format(kReplaceStandIns, {function, ops});
  return format(kSchedule, {steps});
}

}  // namespace mind::mlir
