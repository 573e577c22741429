#include "cli/inputs.h"

#include <algorithm>
#include <map>
#include <utility>

#include "cli/values.h"
#include "io/outputs.h"
#include "io/strings.h"
#include "io/tensor_file.h"

namespace mind::cli {
namespace {

std::string_view name_of(const std::string& name) { return name; }
std::string_view name_of(const InputSpec& input) { return input.name; }

template <class Items>
std::string list_names(const Items& items) {
  constexpr size_t kMostListed = 12;
  std::string text;
  for (size_t i = 0; i < std::min(items.size(), kMostListed); ++i) {
    const std::string_view name = name_of(items[i]);
    text += cat(i == 0 ? "" : ", ", name.empty() ? "one unnamed" : quote(name));
  }
  if (items.size() > kMostListed) text += cat(" and ", items.size() - kMostListed, " more");
  return items.empty() ? "none" : text;
}

bool is_field_of(std::string_view name, std::string_view whole) {
  return name.size() > whole.size() && name.starts_with(whole) && name[whole.size()] == '.';
}

// "w1" for "net.w1".
std::string_view without_owner(std::string_view name) { return name.substr(name.find('.') + 1); }

bool gives_literal(const std::string& text) {
  return is_literal(text) && !(text.starts_with('[') && io::file_exists(text));
}

class Binder {
 public:
  Binder(const Model& model, List<TableChoice> table_choices, const Reporter& reporter)
      : inputs_(model.inputs()),
        required_(inputs_.size()),
        table_choices_(table_choices),
        reporter_(reporter) {
    std::ranges::move(model.optional_inputs(), std::back_inserter(inputs_));
    values_.resize(inputs_.size());
    for (const TableChoice& choice : table_choices) {
      if (!choice.input.empty() && !index_of(choice.input)) fail_unknown(choice.input);
    }
  }

  // Values with a name go first, so that files without one give only what is left.
  void bind(const std::vector<std::string>& texts) {
    std::vector<const std::string*> unnamed;
    for (const std::string& text : texts) {
      const size_t equals = text.find('=');
      if (equals != text.npos && bind_named(text.substr(0, equals), text.substr(equals + 1))) {
        continue;
      }
      if (equals != text.npos && !io::file_exists(text)) fail_unknown(text.substr(0, equals));
      unnamed.push_back(&text);
    }
    for (const std::string* text : unnamed) bind_unnamed(*text);
  }

  std::vector<std::string> given_optional_inputs() const {
    std::vector<std::string> names;
    for (size_t i = required_; i < inputs_.size(); ++i) {
      if (values_[i]) names.push_back(inputs_[i].name);
    }
    return names;
  }

  std::vector<Tensor> finish(Missing missing) {
    const std::map<std::string, int64_t> symbols = bound_symbols();
    std::vector<Tensor> tensors;
    std::vector<InputSpec> made_up;
    for (size_t i = 0; i < inputs_.size(); ++i) {
      if (values_[i]) {
        tensors.push_back(*values_[i]);
        continue;
      }
      if (i >= required_) continue;
      const InputSpec& input = inputs_[i];
      if (missing == Missing::kIsError || input.decides_shapes) {
        throw_error(Code::kBadInput, cat("input `", input.name, "` (", input, ") is missing"),
                    cat("run with --input ", input.name, "=FILE, or a literal in place of FILE"));
      }
      const int64_t open_extent = missing == Missing::kRandomRows ? 9 : 1;
      const TensorType type{input.dtype, guess_shape(input, symbols, open_extent)};
      element_count(type.shape);
      if (missing == Missing::kRandom) made_up.push_back(input);
      tensors.push_back(missing != Missing::kPlaceholder ? random_tensor(type, i)
                                                         : Tensor(type, nullptr));
    }
    if (!made_up.empty()) {
      reporter_.notice(cat("seeded random values stand in for ", list_names(made_up),
                           "; --input gives real ones"));
    }
    return tensors;
  }

 private:
  [[noreturn]] void fail_unknown(const std::string& name) const {
    fail(Code::kBadInput, "the model has no input ", quote(name), "; it has ", list_names(inputs_));
  }

  [[noreturn]] void fail_none_left(const std::string& text) const {
    fail(Code::kBadInput, "no input is left for ", quote(text), "; the model has ",
         list_names(inputs_));
  }

  std::optional<size_t> index_of(const std::string& name) const {
    const auto found = std::ranges::find_if(inputs_, [&](const InputSpec& input) {
      return input.name == name || input.name == cat(name, io::kStringField);
    });
    if (found == inputs_.end()) return std::nullopt;
    return found - inputs_.begin();
  }

  void set(size_t index, const Tensor& tensor) {
    if (values_[index]) fail(Code::kBadInput, "input `", inputs_[index].name, "` is given twice");
    values_[index] = convert_for(inputs_[index], tensor, reporter_);
  }

  io::TensorFile open_for(const InputSpec& input, const std::string& path) const {
    io::ReadOptions options{.text_shape = pattern_with(input, bound_symbols())};
    // A choice for this input goes over one for every input.
    for (const std::string& scope : {std::string(), input.name}) {
      for (const TableChoice& choice : table_choices_) {
        if (choice.input == scope) options.table.set(choice.option, choice.value);
      }
    }
    options.text_dtype = std::exchange(options.table.dtype, std::nullopt).value_or(input.dtype);
    const std::string prefix = inputs_.size() > 1 ? cat("--csv ", input.name, ':') : "--csv ";
    options.respell = [prefix](const std::string& choice) { return prefix + choice; };
    io::note_source(path);
    return io::TensorFile(path, options);
  }

  // By the input's whole name, or else by `field`, perhaps stored under another struct's name.
  static Tensor pick(io::TensorFile& file, const InputSpec& input, std::string_view field,
                     const std::string& path) {
    for (const std::string_view name : {std::string_view(input.name), field}) {
      if (const std::optional<size_t> found = file.find(name)) return file.tensor(*found);
    }
    const std::vector<std::string>& names = file.names();
    if (std::ranges::count(names, field, without_owner) != 1) {
      fail(Code::kBadInput, quote(path), " has no tensor for input `", input.name, "`; it has ",
           list_names(names));
    }
    return file.tensor(std::ranges::find(names, field, without_owner) - names.begin());
  }

  // False if no input has that name, or is a field of that name.
  bool bind_named(const std::string& name, const std::string& text) {
    if (const std::optional<size_t> index = index_of(name)) {
      const InputSpec& input = inputs_[*index];
      if (gives_literal(text)) {
        set(*index, parse_literal(text, input));
        return true;
      }
      io::TensorFile file = open_for(input, text);
      set(*index,
          file.names().size() == 1 ? file.tensor(0) : pick(file, input, without_owner(name), text));
      return true;
    }
    std::optional<io::TensorFile> file;
    for (size_t i = 0; i < inputs_.size(); ++i) {
      if (!is_field_of(inputs_[i].name, name)) continue;
      if (gives_literal(text)) {
        fail(Code::kBadInput, quote(text), " has no tensor for input `", inputs_[i].name,
             "`; a struct takes a file with named tensors");
      }
      if (!file) file.emplace(open_for(inputs_[i], text));
      set(i, pick(*file, inputs_[i], inputs_[i].name.substr(name.size() + 1), text));
    }
    return file.has_value();
  }

  void bind_unnamed(const std::string& text) {
    const size_t first_open = std::ranges::find_if(values_, std::logical_not()) - values_.begin();
    if (first_open == inputs_.size() || (first_open >= required_ && gives_literal(text)))
      fail_none_left(text);
    if (gives_literal(text)) return set(first_open, parse_literal(text, inputs_[first_open]));
    io::TensorFile file = open_for(inputs_[first_open], text);
    bool has_match = false;
    for (size_t i = 0; i < inputs_.size(); ++i) {
      std::optional<size_t> found = file.find(inputs_[i].name);
      const std::string_view field = without_owner(inputs_[i].name);
      if (!found && is_unique_field(field)) found = file.find(field);
      if (found && !values_[i]) set(i, file.tensor(*found));
      has_match |= found.has_value();
    }
    if (has_match) return;
    if (first_open >= required_) fail_none_left(text);
    if (file.names().size() != 1) {
      fail(Code::kBadInput, "no name in ", quote(text), " is an input's: it has ",
           list_names(file.names()), ", and the model has ", list_names(inputs_));
    }
    set(first_open, file.tensor(0));
  }

  bool is_unique_field(std::string_view field) const {
    const auto has_it = [&](const InputSpec& input) { return without_owner(input.name) == field; };
    return std::ranges::count_if(inputs_, has_it) == 1;
  }

  std::map<std::string, int64_t> bound_symbols() const {
    std::map<std::string, int64_t> symbols;
    for (size_t i = 0; i < inputs_.size(); ++i) {
      if (!values_[i] || values_[i]->shape().size() != std::ssize(inputs_[i].shape)) continue;
      for (int axis = 0; axis < values_[i]->shape().size(); ++axis) {
        const std::string& symbol = inputs_[i].shape[axis].symbol;
        if (!symbol.empty()) symbols.emplace(symbol, values_[i]->shape()[axis]);
      }
    }
    return symbols;
  }

  static Dims pattern_with(const InputSpec& input, const std::map<std::string, int64_t>& symbols) {
    Dims shape = pattern_of(input);
    for (int axis = 0; axis < shape.size(); ++axis) {
      const auto bound = symbols.find(input.shape[axis].symbol);
      if (shape[axis] < 0 && bound != symbols.end()) shape[axis] = bound->second;
    }
    return shape;
  }

  Dims guess_shape(const InputSpec& input, const std::map<std::string, int64_t>& symbols,
                   int64_t open_extent) const {
    Dims shape = pattern_with(input, symbols);
    const bool is_guessed = std::ranges::count(shape, -1) > 0;
    std::ranges::replace(shape, -1, open_extent);
    if (is_guessed) {
      reporter_.notice(cat("input `", input.name, "` (", input, ") is taken to be ", shape,
                           "; --shape chooses another shape"));
    }
    return shape;
  }

  std::vector<InputSpec> inputs_;
  size_t required_;  // The others are optional.
  std::span<const TableChoice> table_choices_;
  const Reporter& reporter_;
  std::vector<std::optional<Tensor>> values_;
};

}  // namespace

std::vector<Tensor> gather_inputs(Model& model, const Arguments& arguments, Missing missing,
                                  const Reporter& reporter) {
  Binder binder(model, arguments.table_choices, reporter);
  binder.bind(arguments.inputs);
  model = model.with_inputs(binder.given_optional_inputs());
  return binder.finish(missing);
}

}  // namespace mind::cli
