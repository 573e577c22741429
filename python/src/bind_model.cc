#include <map>
#include "base/version.h"
#include "bindings.h"
#include "cli/arguments.h"
#include "cli/shared_library.h"
#include "cli/standalone.h"
#include "io/outputs.h"
#include "io/safetensors.h"
#include "io/tensor_file.h"
#include "ir/evaluate.h"
#include "ir/measure.h"
#include "ir/replay.h"
#include "mlir/prebuild.h"
#include "model/model.h"
#include "model/signature.h"
#include "onnx/importer.h"
#include "onnx_export/export.h"
#include "quantize/quantize.h"
#include "staging.h"

namespace mind::python {
namespace {

nb::object from_names(const std::vector<std::string>& names) {
  nb::list list;
  for (const std::string& name : names) list.append(from_text(name));
  return list;
}

std::vector<std::string> to_names(nb::handle list) {
  std::vector<std::string> names;
  for (const nb::handle name : list) names.push_back(to_text(name));
  return names;
}

// Python's options say nothing of divisions: a traced function follows NumPy, and a model checks.
CompileOptions options_for(const Model& model, nb::handle options) {
  CompileOptions result = to_options(options);
  result.check_divisions = model.options().check_divisions;
  return result;
}

// Each is a number, a name or None.
std::vector<Dimension> to_dimensions(nb::handle shape) {
  std::vector<Dimension> dimensions;
  for (const nb::handle item : shape) {
    Dimension& dimension = dimensions.emplace_back();
    if (nb::isinstance<nb::str>(item)) {
      dimension.symbol = to_text(item);
    } else if (!item.is_none()) {
      dimension.extent = element_count({to_extent(item)});
    }
  }
  return dimensions;
}

// `request` is a `_Request`.
ModelOptions to_model_options(nb::handle request) {
  ModelOptions result{to_options(request.attr("options")), to_text(request.attr("entry"))};
  result.compile.check_divisions = true;
  for (const auto [name, shape] : nb::dict(request.attr("shapes"))) {
    result.shapes.emplace_back(to_text(name), to_dimensions(shape));
  }
  for (const auto [input, output] : nb::dict(request.attr("state")))
    result.state.emplace_back(to_text(input), to_text(output));
  result.roots = to_names(request.attr("roots"));
  return result;
}

Model open_without_gil(FunctionRef<Model()> open) {
  std::optional<Model> model;
  without_gil([&] { model = open(); });
  MIND_CHECK(model);
  return *model;
}

io::FileBytes aligned_copy(const nb::bytes& bytes) {
  const Tensor aligned({DType::kU8, {static_cast<int64_t>(bytes.size())}});
  std::memcpy(aligned.data(), bytes.data(), bytes.size());
  return {{reinterpret_cast<const char*>(aligned.data()), bytes.size()}, aligned.storage()};
}

Model load(nb::handle path, nb::handle request) {
  const std::string file = to_text(path);
  const ModelOptions options = to_model_options(request);
  return open_without_gil([&] { return Model::load(file, options); });
}

Model from_onnx(const nb::bytes& bytes, nb::handle request) {
  const io::FileBytes contents = aligned_copy(bytes);
  const ModelOptions options = to_model_options(request);
  return open_without_gil([&] { return Model::from_onnx(contents, options); });
}

nb::bytes serialize(const Model& model) {
  std::string bytes;
  without_gil([&] { bytes = model.serialize(); });
  return nb::bytes(bytes.data(), bytes.size());
}

Model deserialize(const nb::bytes& stored, nb::handle options) {
  const io::FileBytes copy = aligned_copy(stored);
  const Model model = Model::deserialize(copy.bytes, copy.owner);
  return model.with_options(options_for(model, options));
}

nb::object from_dimensions(const std::vector<Dimension>& dimensions) {
  nb::list shape;
  for (const Dimension& dimension : dimensions) {
    shape.append(dimension.is_fixed()       ? nb::int_(dimension.extent)
                 : dimension.symbol.empty() ? nb::none()
                                            : from_text(dimension.symbol));
  }
  return nb::tuple(shape);
}

nb::list describe_inputs(const std::vector<InputSpec>& specs) {
  nb::list inputs;
  for (const InputSpec& input : specs) {
    inputs.append(nb::make_tuple(from_text(input.name), from_dtype(input.dtype),
                                 from_dimensions(input.shape), input.decides_shapes));
  }
  return inputs;
}

// The fields of a `_ports.Declarations`, or None.
nb::object declarations(const Model& model) {
  const std::optional<Outline> outline = model.outline();
  if (!outline) return nb::none();
  const auto ports = [](const std::vector<Outline::Declared>& all) {
    nb::list list;
    for (const auto& [name, type, shape, integer_keys, string_keys] : all) {
      nb::list keys(from_names(string_keys));
      for (const int64_t key : integer_keys) keys.append(key);
      list.append(nb::make_tuple(from_text(name), from_text(type),
                                 shape ? from_dimensions(*shape) : nb::none(), keys));
    }
    return list;
  };
  const auto entries = [](const Outline::Remarks& all) {
    nb::dict dict;
    for (const auto& [key, value] : all) dict[from_text(key)] = from_text(value);
    return dict;
  };
  return nb::make_tuple(ports(outline->declared_inputs), ports(outline->declared_outputs),
                        entries(outline->remarks), entries(outline->properties));
}

// For each: its name, a copy of it, and the operators that read it with the input's position.
nb::list float_initializers(const Model& model) {
  nb::list all;
  for (const auto& [name, value, readers] : model.float_initializers()) {
    nb::list uses;
    for (const auto& [op, position] : readers) uses.append(nb::make_tuple(from_text(op), position));
    all.append(nb::make_tuple(from_text(name),
                              copy_to_bunch(bunch_view(from_tensor(value.tensor()))), uses));
  }
  return all;
}

nb::tuple specialize(const Model& model, nb::handle arrays) {
  const std::vector<Tensor> arguments = borrow_tensors(arrays);
  std::shared_ptr<const Specialization> result;
  without_gil([&] { result = model.specialize(arguments); });
  return nb::make_tuple(ExecutableHandle{result->executable}, from_names(result->output_names));
}

nb::object run(const Model& model, nb::handle arrays) {
  const std::vector<Tensor> arguments = borrow_tensors(arrays);
  std::vector<NamedTensor> outputs;
  without_gil([&] { outputs = model.run(arguments, {print_in_python, run_signal_handlers}); });
  nb::list named;
  for (const auto& [name, tensor] : outputs)
    named.append(nb::make_tuple(from_text(name), from_tensor(tensor)));
  return named;
}

// The model is staged on symbols of its own, since it may add some. Without `has_data`, it gives
// None if some of its shapes depend on data.
nb::object stage(const Model& model, Builder& builder, nb::handle nodes, bool has_data) {
  const Values arguments = to_values(builder, nodes);
  const auto symbols = std::make_shared<Symbols>();
  std::map<int64_t, Dim> own_extents;
  std::vector<Tensor> tensors;
  for (const Value argument : arguments) {
    TensorType type = argument.type();
    for (Dim& extent : type.shape) {
      if (is_pinned(extent)) {
        extent = low_bound(extent);
        continue;
      }
      const auto [own, is_new] = own_extents.try_emplace(extent.word());
      if (is_new)
        own->second = symbols->add_symbol(cat(extent), knowledge_of(extent), hint_of(extent),
                                          std::max<int64_t>(low_bound(extent), 0));
      extent = own->second;
    }
    const bool decides =
        tensors.size() < model.inputs().size() && model.inputs()[tensors.size()].decides_shapes;
    const std::optional<Tensor> known = decides    ? try_evaluate(argument, evaluate_constants)
                                        : has_data ? present_value(argument)
                                                   : std::nullopt;
    tensors.emplace_back(type, known ? known->storage() : nullptr);
  }
  GraphPtr graph;
  try {
    graph = model.stage(tensors).graph;
  } catch (const Error& error) {
    if (has_data || error.code != Code::kNotConstant) throw;
  }
  if (graph == nullptr || (graph->has_measures() && !has_data)) return nb::none();
  return from_values(replay(builder, *graph, arguments));
}

// `states` has the name and the first value of each of the graph's last parameters.
Model from_graph(const GraphHandle& graph, nb::handle inputs, nb::handle outputs,
                 nb::handle options, const nb::dict& states) {
  std::vector<StateSpec> specs;
  for (const auto [name, array] : states) {
    const Tensor initial = copy_to_tensor(array);
    specs.push_back({input_of_type(to_text(name), initial.type()), Constant(initial)});
  }
  return Model::from_program({graph.graph, to_names(outputs)}, to_names(inputs),
                             to_options(options), specs);
}

void build(const Model& model, nb::handle path, nb::handle runner, nb::handle mlir_opt) {
  const std::string target = to_text(path);
  const std::string program = to_text(runner);
  const bool is_library = cli::names_library(target);
  const auto write = is_library ? cli::write_shared_library : cli::write_executable;
  CompileOptions options = model.options();
  if (!mlir_opt.is_none()) options.mlir_opt = nb::cast<int>(mlir_opt);
  without_gil([&] {
    write(options.mlir_opt ? mlir::with_loops_for_any_inputs(model.with_options(options)) : model,
          target, program);
  });
}

// It gives the new model, and the fields of a `QuantizationReport` that need no run.
nb::object quantize_model(const Model& model, int format, int64_t block, nb::handle on_progress) {
  const auto report = [&](int64_t done, int64_t total) {
    run_signal_handlers();
    const nb::gil_scoped_acquire gil;
    on_progress(done, total);
  };
  std::optional<quantize::Quantized> result;
  without_gil([&] {
    result =
        quantize::quantize_model(model, {static_cast<quantize::Format>(format), block, report});
  });
  return nb::make_tuple(result->model, result->weight_count, result->bytes_before,
                        result->bytes_after, from_text(result->conditions));
}

nb::object compare_outputs(const Model& original, const Model& changed, nb::handle arrays) {
  const std::vector<Tensor> inputs = borrow_tensors(arrays);
  std::vector<quantize::OutputError> errors;
  without_gil([&] {
    errors = quantize::compare_outputs(original, changed, inputs, {{}, run_signal_handlers});
  });
  nb::list list;
  for (const auto& [name, cosine, relative] : errors)
    list.append(nb::make_tuple(from_text(name), cosine, relative));
  return list;
}

// Options come as the reader spells them, and its hints go back as Python does.
io::TensorFile open_tensor_file(nb::handle path, nb::handle dtype, const nb::dict& choices) {
  io::ReadOptions options;
  for (const auto [option, value] : choices) options.table.set(to_text(option), to_text(value));
  if (!dtype.is_none()) options.table.dtype = to_dtype(dtype);
  options.respell = [](const std::string& choice) {
    constexpr std::pair<std::string_view, std::string_view> kValues[] = {{"true", "True"},
                                                                         {"false", "False"},
                                                                         {"f64", "float64"},
                                                                         {"i64", "int64"},
                                                                         {"u64", "uint64"}};
    const std::string_view option = std::string_view(choice).substr(0, choice.find('=') + 1);
    std::string_view value = std::string_view(choice).substr(option.size());
    for (const auto& [ours, pythons] : kValues) value = value == ours ? pythons : value;
    return cat("read_array(..., ", option, option == "dtype=" ? quote(value) : cat(value), ')');
  };
  const std::string file = to_text(path);
  std::optional<io::TensorFile> opened;
  without_gil([&] { opened.emplace(file, options); });
  return std::move(*opened);
}

nb::object read_tensor(io::TensorFile& file, size_t index) {
  Tensor tensor;
  without_gil([&] { tensor = file.tensor(index); });
  return from_tensor(tensor);
}

void write_text(nb::handle path, nb::handle text) {
  const std::string file = to_text(path);
  const std::string contents = to_text(text);
  without_gil([&] { io::write_file_atomically(file, {contents}); });
}

// As npz if the path says so, and otherwise as safetensors.
void write_arrays(nb::handle path, const nb::dict& named) {
  const std::string file = to_text(path);
  std::vector<NamedTensor> tensors;
  for (const auto [name, array] : named) tensors.push_back({to_text(name), borrow_tensor(array)});
  without_gil([&] {
    if (io::extension_of(file) == ".npz") return io::write_tensors(file, tensors);
    const io::Pieces pieces = io::write_safetensors(tensors);
    std::vector<std::string_view> parts;
    for (const io::FileBytes& piece : pieces) parts.push_back(piece.bytes);
    io::write_file_atomically(file, parts);
  });
}

void check_output(nb::handle path, nb::handle what, nb::handle extensions) {
  const std::vector<std::string> own = to_names(extensions);
  io::check_extension(to_text(path), to_text(what),
                      std::vector<std::string_view>(own.begin(), own.end()));
  io::check_can_write(to_text(path));
}

}  // namespace

void bind_model(nb::module_& module) {
  nb::class_<io::TensorFile>(module, "TensorFile")
      .def_static("open", open_tensor_file, nb::arg(), nb::arg().none(), nb::arg())
      .def("names", [](const io::TensorFile& file) { return from_names(file.names()); })
      .def("tensor", read_tensor);
  module.def("write_arrays", write_arrays);
  module.def("write_text", write_text);
  module.def("check_output", check_output);
  module.def("note_source", [](nb::handle path) { io::note_source(to_text(path)); });
  module.def("is_source", [](nb::handle path) { return io::is_source(to_text(path)); });
  nb::class_<Model>(module, "Model")
      .def_static("load", load)
      .def_static("from_onnx", from_onnx)
      .def_static("from_text",
                  [](nb::handle text, nb::handle request) {
                    return Model::from_text(to_text(text), to_model_options(request));
                  })
      .def_static("from_graph", from_graph)
      .def_static("deserialize", deserialize)
      .def("serialize", serialize)
      .def("inputs", [](const Model& model) { return describe_inputs(model.inputs()); })
      .def("optional_inputs",
           [](const Model& model) { return describe_inputs(model.optional_inputs()); })
      .def("float_initializers", float_initializers)
      .def("with_inputs",
           [](const Model& model, nb::handle names) { return model.with_inputs(to_names(names)); })
      .def("output_names", [](const Model& model) { return from_names(model.output_names()); })
      .def("has_older_numerics",
           [](const Model& model) { return model.numerics_version() != kNumericsVersion; })
      .def("with_options",
           [](const Model& model, nb::handle options) {
             const CompileOptions wanted = options_for(model, options);
             const bool is_same = wanted.threads == model.options().threads &&
                                  wanted.device == model.options().device;
             return is_same ? model : model.with_options(wanted);
           })
      .def("states",
           [](const Model& model) {
             std::vector<InputSpec> specs;
             for (const StateSpec& state : model.states()) specs.push_back(state.input);
             return describe_inputs(specs);
           })
      .def("declarations", declarations)
      .def("draws_random_numbers", &Model::draws_random_numbers)
      .def("with_draw_as_input", &Model::with_draw_as_input)
      .def("set_next_draw", &Model::set_next_draw)
      .def("with_unnamed_axes", &Model::with_unnamed_axes)
      .def("specialize", specialize)
      .def("run", run)
      .def("stage", stage)
      .def("quantize", quantize_model)
      .def("compare_outputs", compare_outputs)
      .def("save",
           [](const Model& model, nb::handle path) {
             const std::string file = to_text(path);
             without_gil([&] { model.save(file); });
           })
      .def("save_onnx",
           [](const Model& model, nb::handle path) {
             const std::string file = to_text(path);
             std::string conditions;
             without_gil([&] { conditions = onnx_export::save(model, file); });
             return from_text(conditions);
           })
      .def("build", build, nb::arg(), nb::arg(), nb::arg().none() = nb::none());
}

}  // namespace mind::python
