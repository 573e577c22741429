#include "io/tensor_file.h"

#include <algorithm>

#include "base/float_mode.h"
#include "io/csv.h"
#include "io/idx.h"
#include "io/inflate.h"
#include "io/npy.h"
#include "io/safetensors.h"
#include "io/zip.h"
#include "os/memory.h"

namespace mind::io {
namespace {

void check_names_differ(std::vector<std::string> names, Code code) {
  std::ranges::sort(names);
  const auto repeated = std::ranges::adjacent_find(names);
  if (repeated != names.end()) fail(code, "two tensors are named ", quote(*repeated));
}

// The contents decide the format. The extension only keeps a damaged file from passing as CSV.
std::vector<Member> list_members(FileBytes file, const std::string& path, ReadOptions options) {
  std::string extension = extension_of(path);
  if (extension == ".gz") extension = extension_of(path.substr(0, path.size() - extension.size()));
  if (is_gzip(file.bytes) && !looks_like_safetensors(file.bytes)) file = gunzip(file.bytes);

  const std::string_view bytes = file.bytes;
  if (bytes.empty()) fail(Code::kFileFormat, "it is empty");
  if (bytes.starts_with("version https://git-lfs")) {
    throw_error(Code::kFileFormat, "it is a Git LFS pointer", "fetch the file with git lfs pull");
  }
  if (bytes.starts_with(kNpyMagic)) return {{"", file, read_npy}};
  if (looks_like_safetensors(bytes)) return list_safetensors(file);
  if (is_zip(bytes)) return list_npz(file);
  if (is_idx(bytes)) return {{"", file, read_idx}};
  if (extension == ".safetensors") return list_safetensors(file);
  if (extension == ".npy" || extension == ".npz" || extension == ".idx") {
    fail(Code::kFileFormat, "it is not an ", extension.substr(1), " file");
  }
  return {{"", file, [options = std::move(options)](const FileBytes& text) {
             return read_csv(text, options);
           }}};
}

// Decoding uses up the bytes, even if it fails. So a second try must fail alike.
Tensor decode_once(Member& member) {
  try {
    Tensor tensor = member.decode(member.stored);
    member = {};
    return tensor;
  } catch (const std::exception&) {
    member.decode = [failure = std::current_exception()](const FileBytes& /*stored*/) -> Tensor {
      std::rethrow_exception(failure);
    };
    throw;
  }
}

}  // namespace

TensorFile::TensorFile(const std::string& path, ReadOptions options)
    : TensorFile(read_file(path), path, std::move(options)) {}

TensorFile::TensorFile(FileBytes file, std::string path, ReadOptions options)
    : path_(std::move(path)), dtype_(options.table.dtype) {
  try {
    members_ = list_members(std::move(file), path_, std::move(options));
    for (const Member& member : members_) names_.push_back(member.name);
    check_names_differ(names_, Code::kFileFormat);
  } catch (const Error& error) {
    refuse(error);
  }
  tensors_.resize(members_.size());
}

TensorFile::~TensorFile() {
  for (const Member& member : members_) os::release_pages(member.stored.bytes);
}

std::optional<size_t> TensorFile::find(std::string_view name) const {
  const auto found = std::ranges::find(names_, name);
  if (found == names_.end()) return std::nullopt;
  return found - names_.begin();
}

Tensor TensorFile::tensor(size_t index) {
  const DefaultFloatMode float_mode;
  try {
    std::optional<Tensor>& tensor = tensors_.at(index);
    if (!tensor) tensor = decode_once(members_[index]);
    return dtype_ ? *(tensor = convert_checked(*tensor, *dtype_)) : *tensor;
  } catch (const Error& error) {
    refuse(error, names_[index]);
  }
}

void TensorFile::refuse(const Error& error, std::string_view member) const {
  const bool is_about_size = error.code == Code::kLimit || error.code == Code::kAllocationFailed;
  throw_error(is_about_size ? error.code : Code::kFileFormat,
              cat("cannot read ", quote(path_), ": ",
                  member.empty() ? "" : cat("member ", quote(member), ": "), error.what()),
              error.hint);
}

void check_writable(const std::string& path, List<TensorType> types) {
  const auto refuse = [&](std::string_view why, std::string hint) {
    throw_error(Code::kFileFormat, cat("cannot write ", quote(path), ": ", why), std::move(hint));
  };
  const std::string extension = extension_of(path);
  const bool is_numpy = extension == ".npy" || extension == ".npz";
  if (!is_numpy && extension != ".safetensors" && extension != ".csv") {
    refuse("its extension names no format", "use .npy, .npz, .safetensors or .csv");
  }
  if ((extension == ".npy" || extension == ".csv") && types.size() != 1) {
    refuse(cat("that format holds one tensor, and there are ", types.size()),
           "use .npz or .safetensors");
  }
  for (const TensorType& type : types) {
    if (is_numpy && type.dtype == DType::kBF16) refuse("NumPy has no bf16", "use .safetensors");
  }
}

void write_tensors(const std::string& path, List<NamedTensor> tensors) {
  const DefaultFloatMode float_mode;
  std::vector<TensorType> types;
  std::vector<std::string> names;
  for (const auto& [name, tensor] : tensors) {
    types.push_back(tensor.type());
    names.push_back(name);
  }
  check_writable(path, types);
  check_names_differ(std::move(names), Code::kBadInput);
  const std::string extension = extension_of(path);
  const Pieces pieces = extension == ".npy"   ? write_npy(tensors[0].tensor)
                        : extension == ".csv" ? write_csv(tensors[0].tensor)
                        : extension == ".npz" ? write_npz(tensors)
                                              : write_safetensors(tensors);
  write_file_atomically(path, views_of(pieces));
}

}  // namespace mind::io
