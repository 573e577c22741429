#include <cstring>

#include "cpu/prebuilt_loops.h"
#include "io/checksum.h"
#include "io/outputs.h"
#include "model/model_state.h"
#include "model/stored_format.h"
#include "model/stored_graph.h"

namespace mind {
namespace {

using namespace stored;

void write_loops(ByteWriter& out, const cpu::PrebuiltLoops& prebuilt) {
  out.text(prebuilt.isa());
  out.text(prebuilt.code());
  out.size(prebuilt.loops().size());
  for (const auto& [program, repeats, offset] : prebuilt.loops()) {
    out.text(program);
    out.text(repeats);
    out.integer(offset);
  }
}

// By name, so that a later release can add one and still read this one's.
void write_settings(ByteWriter& out, const CompileOptions& options, const Origin& origin,
                    const Extras& extras) {
  std::vector<std::pair<std::string, int64_t>> settings = {
      {"numerics", origin.numerics_version},
      {"language", origin.language_version},
      {"level", options.opt_level},
      {"fusion", options.enable_fusion},
      {"division checks", options.check_divisions},
  };
  for (const std::string& name : origin.given_inputs)
    settings.emplace_back(cat(kGivenInput, name), 1);
  if (extras.has_symbols) settings.emplace_back("symbols", 1);
  if (extras.names_axes) settings.emplace_back("axis names", 1);
  if (extras.has_state) settings.emplace_back("state", 1);
  if (options.check_nans) settings.emplace_back("nan checks", 1);
  if (options.profile) settings.emplace_back("profile", 1);
  if (options.trace_alloc) settings.emplace_back("trace alloc", 1);
  if (options.fast_math) settings.emplace_back("fast math", 1);
  if (options.device == Device::kCuda) settings.emplace_back("cuda target", 1);
  if (options.prebuilt_loops) settings.emplace_back("mlir loops", options.mlir_opt.value());
  out.size(settings.size());
  for (const auto& [name, value] : settings) {
    out.text(name);
    out.integer(value);
  }
  if (options.prebuilt_loops) write_loops(out, *options.prebuilt_loops);
}

void write_axis_names(ByteWriter& out, const std::vector<InputSpec>& ports) {
  for (const InputSpec& port : ports) {
    for (const Dimension& dimension : port.shape) {
      if (!dimension.is_fixed()) out.text(dimension.symbol);
    }
  }
}

void write_states(ByteWriter& out, List<StateSpec> states) {
  out.size(states.size());
  for (const StateSpec& state : states) {
    out.integers(std::vector<int64_t>(state.grows.begin(), state.grows.end()));
    out.integer(state.initial ? 1 : 0);
    if (state.initial) out.tensor(state.initial->tensor());
  }
}

// None if some shapes need staging anew.
std::optional<Program> graph_for_all_shapes(const Model& model, bool has_source) {
  if (!model.optional_inputs().empty()) return std::nullopt;
  try {
    Program program = model.stage_open();
    const Symbols* const symbols = program.graph->symbols().get();
    if (!has_source || symbols == nullptr || !symbols->has_guards()) return program;
  } catch (const Error& error) {
    const bool is_certain = model.has_fixed_shapes() && error.code != Code::kNotConstant;
    if (!has_source || is_certain || error.code == Code::kInternal) throw;
  }
  return std::nullopt;
}

}  // namespace

std::string Model::serialize() const {
  const Origin& origin = state_->origin;
  const std::vector<InputSpec> ports = state_->ports();
  const std::optional<Program> program =
      graph_for_all_shapes(with_state_exposed(), origin.language != "graph");
  const Extras extras{program && program->graph->symbols() != nullptr,
                      !OpenAxes(ports).names.empty(),
                      program ? !states().empty() : !origin.state_pairs.empty()};

  ByteWriter out;
  out.bytes.resize(sizeof(Header));
  write_settings(out, options(), origin, extras);
  if (program) {
    out.text("graph");
    write_graph(out, *program->graph);
    for (const InputSpec& port : ports) out.text(port.name);
    for (const std::string& name : program->output_names) out.text(name);
    if (extras.names_axes) write_axis_names(out, ports);
    if (extras.has_state) write_states(out, states());
  } else {
    for (const std::string* text : {&origin.language, &origin.path, &origin.entry}) out.text(*text);
    origin.files->write(out, origin.language == "onnx" ? origin.path : "");
    if (extras.has_state) out.size(origin.state_pairs.size());
    for (const auto& [input, output] : origin.state_pairs) {
      out.text(input);
      out.text(output);
    }
    for (const InputSpec& port : ports) {
      for (const Dimension& dimension : port.shape) out.integer(dimension.extent);
    }
    if (extras.names_axes) write_axis_names(out, ports);
  }

  Header header{{},
                kFormatVersion,
                io::crc32(std::string_view(out.bytes).substr(sizeof(Header))),
                out.bytes.size()};
  kMagic.copy(header.magic, sizeof header.magic);
  std::memcpy(out.bytes.data(), &header, sizeof header);
  return std::move(out.bytes);
}

void Model::save(const std::string& path) const {
  io::check_output(path);
  io::check_extension(path, "a model", {kModelExtension});
  io::write_file_atomically(path, {serialize()});
}

}  // namespace mind
