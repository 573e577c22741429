// The stored form of a model. docs/reference/formats.md gives the layout.
#include <cstring>

#include "base/version.h"
#include "cpu/prebuilt_loops.h"
#include "io/checksum.h"
#include "model/model_state.h"
#include "model/stored_graph.h"

namespace mind {
namespace {

constexpr std::string_view kMagic = "MINDMODL";
constexpr uint32_t kFormatVersion = 1;
constexpr std::string_view kGivenInput = "input ";  // The start of a setting's name.

struct Header {
  char magic[8];
  uint32_t format_version;
  uint32_t checksum;  // Of all that follows the header.
  uint64_t total_bytes;
};

void check_header(std::string_view bytes) {
  Header header{};
  if (bytes.size() < sizeof header || !bytes.starts_with(kMagic)) {
    fail(Code::kFileFormat, "this is not a stored mindc model");
  }
  std::memcpy(&header, bytes.data(), sizeof header);
  if (header.format_version != kFormatVersion) {
    fail(Code::kFileFormat, "the stored model has format version ", header.format_version,
         ", but this mindc reads version ", kFormatVersion);
  }
  if (header.total_bytes != bytes.size()) {
    fail(Code::kFileFormat, "the stored model is damaged: it has ", bytes.size(), " bytes of ",
         header.total_bytes);
  }
  if (header.checksum != io::crc32(bytes.substr(sizeof header))) {
    fail(Code::kFileFormat, "the stored model is damaged: its checksum is wrong");
  }
}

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

// The code is copied, so what runs is what the checksum has just covered.
std::shared_ptr<const cpu::PrebuiltLoops> read_loops(ByteReader& in) {
  std::string isa(in.text());
  std::string code(in.text());
  std::vector<cpu::PrebuiltLoop> loops;
  for (size_t left = in.count(); left > 0; --left) {
    loops.push_back({std::string(in.text()), std::string(in.text()),
                     static_cast<uint32_t>(in.integer_below(std::ssize(code)))});
  }
  return std::make_shared<cpu::PrebuiltLoops>(std::move(isa), std::move(loops), std::move(code));
}

// By name, so that a later release can add one and still read this one's.
void write_settings(ByteWriter& out, const CompileOptions& options, const Origin& origin) {
  std::vector<std::pair<std::string, int64_t>> settings = {
      {"numerics", origin.numerics_version},
      {"language", origin.language_version},
      {"level", options.opt_level},
      {"fusion", options.enable_fusion},
      {"division checks", options.check_divisions},
  };
  for (const std::string& name : origin.given_inputs)
    settings.emplace_back(cat(kGivenInput, name), 1);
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

int known_version(std::string_view what, int version, int ours) {
  if (version > ours) {
    fail(Code::kFileFormat, "the stored model has ", what, " version ", version,
         ", but this mindc has version ", ours);
  }
  return version;
}

CompileOptions read_settings(ByteReader& in, Origin& origin) {
  CompileOptions options;
  origin.language_version = 1;  // It had no setting.
  for (size_t left = in.count(); left > 0; --left) {
    const std::string_view name = in.text();
    const auto value = static_cast<int>(in.integer_below(INT32_MAX));
    if (name == "numerics") {
      origin.numerics_version = known_version(name, value, kNumericsVersion);
    } else if (name == "language") {
      origin.language_version = known_version(name, value, lang::kLanguageVersion);
    } else if (name.starts_with(kGivenInput)) {
      origin.given_inputs.emplace_back(name.substr(kGivenInput.size()));
    } else if (name == "level") {
      options.opt_level = value;
    } else if (name == "profile") {
      options.profile = value != 0;
    } else if (name == "trace alloc") {
      options.trace_alloc = value != 0;
    } else if (name == "fusion") {
      options.enable_fusion = value != 0;
    } else if (name == "division checks") {
      options.check_divisions = value != 0;
    } else if (name == "fast math") {
      options.fast_math = value != 0;
    } else if (name == "cuda target") {
      options.device = value != 0 ? Device::kCuda : Device::kCpu;
    } else if (name == "mlir loops") {
      options.mlir_opt = value;
    } else if (name != "index checks") {  // They cannot be turned off.
      fail(Code::kFileFormat, "the stored model needs a newer mindc for its ", quote(name));
    }
  }
  if (options.mlir_opt) options.prebuilt_loops = read_loops(in);
  return options;
}

std::vector<std::string> read_names(ByteReader& in, size_t count) {
  std::vector<std::string> names(count);
  for (std::string& name : names) name = in.text();
  return names;
}

}  // namespace

// With fixed inputs the graph is all that is needed. Otherwise each new shape needs the source.
std::string Model::serialize() const {
  ByteWriter out;
  out.bytes.resize(sizeof(Header));
  const Origin& origin = state_->origin;
  write_settings(out, options(), origin);
  if (has_fixed_shapes() && optional_inputs().empty()) {
    const Program program = stage(placeholders());
    out.text("graph");
    write_graph(out, *program.graph);
    for (const InputSpec& input : inputs()) out.text(input.name);
    for (const std::string& name : program.output_names) out.text(name);
  } else {
    for (const std::string* text : {&origin.language, &origin.path, &origin.entry}) out.text(*text);
    origin.files->write(out, origin.language == "onnx" ? origin.path : "");
    for (const InputSpec& input : inputs()) {
      for (const Dimension& dimension : input.shape) out.integer(dimension.extent);
    }
  }
  Header header{{},
                kFormatVersion,
                io::crc32(std::string_view(out.bytes).substr(sizeof(Header))),
                out.bytes.size()};
  kMagic.copy(header.magic, sizeof header.magic);
  std::memcpy(out.bytes.data(), &header, sizeof header);
  return std::move(out.bytes);
}

Model Model::deserialize(std::string_view bytes, const std::shared_ptr<const void>& owner) {
  check_header(bytes);
  ByteReader in(bytes, sizeof(Header), owner);
  Origin origin;
  const CompileOptions options = read_settings(in, origin);
  origin.language = in.text();
  if (origin.language == "graph") {
    const GraphPtr graph = read_graph(in);
    const std::vector<std::string> input_names = read_names(in, graph->params().size());
    Program program{graph, read_names(in, graph->outputs().size())};
    in.expect_end();
    return {origin, staged_source(std::move(program), input_names), options};
  }
  origin.path = in.text();
  origin.entry = in.text();
  origin.files = std::make_shared<ProjectFiles>(in);
  Model model(origin, open_source(origin, "", options.device), options);
  for (InputSpec& input : model.state_->inputs) {
    for (Dimension& dimension : input.shape) {
      const int64_t extent = in.integer();
      in.require(!dimension.is_fixed() || extent == dimension.extent);
      if (extent >= 0) dimension = {extent};
    }
  }
  in.expect_end();
  return model;
}

}  // namespace mind
