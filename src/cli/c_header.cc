#include "cli/c_header.h"

#include <algorithm>
#include <set>

namespace mind::cli {
namespace {

constexpr std::string_view kFirstLine = "// Written by mindc --emit=shared. Do not edit.\n";

// @ stands for the prefix.
constexpr std::string_view kDeclarations = R"(
#ifdef __cplusplus
extern "C" {
#endif

// The model with all its memory, for one thread at a time. A function that can fail returns 0, or
// else the number of the error: 6104 for a damaged library.
typedef struct @_engine @_engine;

// Each open extent becomes `batch`. `threads` 0 stands for all that the process may use. With 1, a
// run that succeeds allocates nothing, takes no lock and makes no system call.
int @_engine_create(int64_t batch, int threads, @_engine** engine);
// The same with one extent for each open axis, in the order of the list above. With a `block_axis`
// other than -1, that extent is the most, and `set_block` takes any from 1 to it and allocates
// nothing.
int @_engine_create_with(const int64_t* extents, int block_axis, int threads, @_engine** engine);
int @_engine_set_block(@_engine* engine, int64_t extent);
void @_engine_free(@_engine* engine);
// Why this thread's last failed call failed.
const char* @_engine_last_error(void);

// In elements, for this engine's extents. 0 past the last.
size_t @_engine_input_size(const @_engine* engine, size_t index);
size_t @_engine_output_size(const @_engine* engine, size_t index);

// Recurrent state: the engine keeps that output, and uses it where that input is NULL. It starts
// as zeros, and a reset makes it so again. State that the model declares needs no such call, and a
// reset gives it its initial values.
int @_engine_carry(@_engine* engine, const char* input, const char* output);
void @_engine_reset(@_engine* engine);

// One dense, row-major array for each input and output. An output that is NULL is not written.
int @_engine_run(@_engine* engine, const void* const* inputs, void* const* outputs);

#ifdef __cplusplus
}
#endif
)";

bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }

std::string identifier(std::string_view name) {
  std::string result(name);
  std::ranges::replace_if(
      result, [](char c) { return !is_letter(c) && (c < '0' || c > '9'); }, '_');
  return result;
}

std::string upper(std::string text) {
  for (char& c : text) c = c >= 'a' && c <= 'z' ? static_cast<char>(c - 'a' + 'A') : c;
  return text;
}

// C has no 16-bit floats, so those are their bits.
std::string c_type(DType dtype) {
  if (dtype == DType::kF32) return "float";
  if (dtype == DType::kF64) return "double";
  return cat(traits(dtype).kind == DTypeKind::kSigned ? "int" : "uint", 8 * size_of(dtype), "_t");
}

// A user's name must not end the comment that it stands in.
std::string without_line_breaks(const std::string& text) {
  const std::string quoted = quote(text);
  return quoted.substr(1, quoted.size() - 2);
}

std::string axes_enum(const OpenAxes& axes, const std::string& prefix) {
  std::string text = "\n// The open axes.\nenum {\n";
  std::set<std::string> taken{upper(prefix) + "_AXIS_COUNT"};
  for (const std::string& name : axes.names) {
    std::string own = upper(cat(prefix, "_axis_", identifier(name)));
    while (!taken.insert(own).second) own += '_';
    text += cat("  ", own, ",  // ", quote(name), '\n');
  }
  return cat(text, "  ", upper(prefix), "_AXIS_COUNT\n};\n");
}

// The inputs or the outputs, as the header shows them.
struct Side {
  std::string macros;
  std::string parameters;
  std::string names;
  std::set<std::string> taken;

  void add(const std::string& prefix, bool is_input, const std::string& name,
           const TensorType& type, const std::string& shown_type) {
    std::string own = cat(is_input ? "in_" : "out_", identifier(name));
    while (!taken.insert(upper(own)).second) own += '_';
    macros += cat("#define ", upper(cat(prefix, '_', own)), "_SIZE ", type.shape.product(), "  // ",
                  quote(name), ": ", shown_type, '\n');
    parameters += cat(",\n    ", is_input ? "const " : "", c_type(type.dtype), "* ", own);
    names += own + ", ";
  }
};

}  // namespace

std::string c_prefix(std::string_view name) {
  return cat(!name.empty() && is_letter(name[0]) ? "" : "model_", identifier(name));
}

std::string c_header(const Model& model, const std::string& prefix) {
  const std::vector<Tensor> sample = model.placeholders();
  const Program program = model.stage(sample);
  const Graph& graph = *program.graph;
  if (graph.has_measures())
    Executable(program.graph, model.options()).expect_fixed_shapes("a built library");
  Side inputs;
  Side outputs;
  for (size_t i = 0; i < sample.size(); ++i) {
    inputs.add(prefix, true, model.inputs()[i].name, sample[i].type(),
               without_line_breaks(cat(model.inputs()[i])));
  }
  for (size_t i = 0; i < graph.outputs().size(); ++i) {
    outputs.add(prefix, false, program.output_names[i], *graph[graph.outputs()[i]].type,
                cat(*graph[graph.outputs()[i]].type));
  }
  std::string declarations;
  for (const char c : kDeclarations) declarations += c == '@' ? prefix : std::string(1, c);
  return cat(kFirstLine, "#ifndef MINDC_MODEL_", prefix, "_H\n#define MINDC_MODEL_", prefix,
             "_H\n\n#include <stddef.h>\n#include <stdint.h>\n\n",
             "// The elements of each input and output, where each open extent is 1.\n",
             inputs.macros, outputs.macros, axes_enum(model.open_axes(), prefix), declarations,
             "\n// The same as run, with types.\nstatic inline int ", prefix,
             "_engine_infer(\n    ", prefix, "_engine* engine", inputs.parameters,
             outputs.parameters, ") {\n  const void* inputs[] = {", inputs.names,
             "NULL};\n  void* outputs[] = {", outputs.names, "NULL};\n  return ", prefix,
             "_engine_run(engine, inputs, outputs);\n}\n\n#endif\n");
}

bool is_generated_header(std::string_view text) { return text.starts_with(kFirstLine); }

}  // namespace mind::cli
