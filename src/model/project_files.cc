#include "model/project_files.h"

#include <algorithm>
#include <filesystem>
#include <utility>

#include "io/outputs.h"
#include "lang/limits.h"
#include "model/origin.h"
#include "onnx/remarks.h"
#include "os/files.h"

namespace mind {
namespace {

constexpr size_t kMostNamesListed = 20;

Tensor pick_tensor(io::TensorFile& file, const std::string& path, const std::string& name) {
  const std::vector<std::string>& tensors = file.names();
  if (name.empty() && tensors.size() == 1) return file.tensor(0);
  if (const std::optional<size_t> found = file.find(name)) return file.tensor(*found);
  std::string names;
  for (size_t i = 0; i < std::min(tensors.size(), kMostNamesListed); ++i) {
    names += cat(i == 0 ? "" : ", ", quote(tensors[i]));
  }
  if (tensors.size() > kMostNamesListed) names += ", ...";
  const bool is_unnamed = tensors.size() == 1 && tensors[0].empty();
  throw_error(
      Code::kBadInput,
      name.empty() ? cat(path, " holds ", tensors.size(), " tensors, so name one")
                   : cat(path, " has no tensor named ", quote(name)),
      is_unnamed ? "its one tensor has no name, so give only the path" : "it holds " + names);
}

// With no links in it. The file need not be there, so that a refusal does not say whether it is.
std::string resolved(const std::string& path) {
  std::error_code error;
  std::filesystem::path real = std::filesystem::absolute(path, error);
  if (!error) real = std::filesystem::weakly_canonical(real, error);
  if (error == std::errc::not_enough_memory) throw std::bad_alloc();
  return real.string();
}

// Unlike the time of the last write, it also moves when a file is renamed into place.
std::chrono::system_clock::time_point change_time(const std::string& path) {
  const std::chrono::nanoseconds time(os::file_info(path).value_or(os::FileInfo()).changed_at);
  return std::chrono::system_clock::time_point(time);
}

bool replace_all(std::string& text, const std::string& old, const std::string& replacement) {
  bool is_found = false;
  for (size_t at = 0; (at = text.find(old, at)) != text.npos; at += replacement.size()) {
    text.replace(at, old.size(), replacement);
    is_found = true;
  }
  return is_found;
}

// Gives a tensor file a path that says nothing of this machine, in the programs that load it.
std::string disguise(const std::string& path, size_t number,
                     std::map<std::string, std::string>& texts) {
  const std::string stand_in = cat("/", number, '/', path.substr(io::folder_of(path).size()));
  bool is_found = false;
  for (auto& [name, text] : texts) {
    is_found |= replace_all(text, cat('"', path, '"'), cat('"', stand_in, '"'));
  }
  if (!is_found) {
    throw_error(Code::kFileAccess,
                cat("the stored model would hold the absolute path ", quote(path)),
                "give `load` that path as one plain string, or a relative one");
  }
  return stand_in;
}

}  // namespace

ProjectFiles::ProjectFiles(std::string folder, const std::vector<std::string>& roots)
    : folder_(std::move(folder)), roots_(roots) {
  for (const std::string& root : roots) {
    std::error_code unknown;
    if (!std::filesystem::is_directory(root, unknown)) {
      fail(Code::kFileAccess, "the root ", quote(root), " is not a folder");
    }
  }
  roots_.insert(roots_.end(), {*folder_ + '.', "."});
}

ProjectFiles::ProjectFiles(ByteReader& in) : is_stored_(true) {
  for (size_t left = in.count(); left > 0; --left) {
    const std::string path(in.text());
    files_[path] = std::make_shared<io::LoadedFile>(io::FileBytes{in.block(), in.owner()});
  }
  for (size_t left = in.count(); left > 0; --left) {
    const std::string path(in.text());
    const std::string name(in.text());
    used_tensors_[{path, name}] = in.constant();
  }
}

void ProjectFiles::write(ByteWriter& out, const std::string& onnx_path) const {
  const std::lock_guard lock(mutex_);
  std::map<std::string, std::string> texts;
  std::map<std::string, std::string> stand_ins;
  if (onnx_path.empty()) {
    for (const auto& [path, file] : files_) texts.emplace(path, file->bytes());
  }
  for (const auto& [key, constant] : used_tensors_) {
    const std::string& path = key.first;
    if (!path.starts_with('/') || stand_ins.contains(path)) continue;
    stand_ins.emplace(path, is_stored_ ? path : disguise(path, stand_ins.size(), texts));
  }

  out.size(files_.size());
  for (const auto& [path, file] : files_) {
    out.text(path);
    if (onnx_path.empty()) {
      out.block(texts.at(path));
      continue;
    }
    const std::span<char> copy = out.blank_block(file->bytes().size());
    file->copy(0, copy.size(), copy.data());
    if (path == onnx_path) onnx::erase_remarks(copy);
  }
  out.size(used_tensors_.size());
  for (const auto& [key, constant] : used_tensors_) {
    out.text(key.first.starts_with('/') ? stand_ins.at(key.first) : key.first);
    out.text(key.second);
    out.tensor(constant.tensor());
  }
}

void ProjectFiles::finish_opening() {
  const std::lock_guard lock(mutex_);
  if (folder_) folder_ = resolved(*folder_ + '.') + '/';
  for (std::string& root : roots_) root = resolved(root);
  tensor_files_.clear();
  opened_at_ = std::chrono::system_clock::now();
}

std::string ProjectFiles::on_disk(const std::string& path) const {
  if (!folder_) fail(Code::kFileAccess, quote(path), " was not stored with this model");
  return path.starts_with('/') ? path : *folder_ + path;
}

std::string ProjectFiles::within_roots(const std::string& path) const {
  std::string found = on_disk(path);
  const std::string real = resolved(found);
  const auto holds_it = [&](const std::string& root) {
    const std::string folder = resolved(root);
    return !folder.empty() && real.starts_with(folder.ends_with('/') ? folder : folder + '/');
  };
  if (!std::ranges::any_of(roots_, holds_it)) {
    throw_error(Code::kFileAccess,
                cat(quote(path), " is outside the program's folder and the working folder"),
                "allow its folder with --root FOLDER, or with root= in Python");
  }
  return found;
}

// Files are read with no lock held, because a pipe may keep its reader waiting.
std::shared_ptr<io::LoadedFile> ProjectFiles::read_once(const std::string& path,
                                                        FunctionRef<io::FileBytes()> read) {
  std::unique_lock lock(mutex_);
  if (const auto known = files_.find(path); known != files_.end()) return known->second;
  lock.unlock();
  auto file = std::make_shared<io::LoadedFile>(read());
  lock.lock();
  return files_.emplace(path, std::move(file)).first->second;
}

std::shared_ptr<io::LoadedFile> ProjectFiles::read_main(const std::string& path) {
  return read_once(path, [&] {
    const std::string found = on_disk(path);
    io::note_source(found);
    return io::read_file(found, [&](char first_byte) {
      const bool is_onnx = language_of(path, {&first_byte, 1}) == "onnx";
      return is_onnx ? INT64_MAX : int64_t{lang::kMaxSourceBytes};
    });
  });
}

void ProjectFiles::add_main(const std::string& path, io::FileBytes contents) {
  read_once(path, [&] { return std::move(contents); });
}

io::LoadedFile& ProjectFiles::read_external(const std::string& path,
                                            const std::string& model_path) {
  const auto refuse = [&](std::string_view why) {
    fail(Code::kFileAccess, "the external data ", quote(path), ' ', why);
  };
  return *read_once(path, [&] {
    if (!folder_) refuse("needs the model to be loaded from a file");
    const std::filesystem::path given(path);
    if (!given.is_relative() || std::count(given.begin(), given.end(), "..") != 0) {
      refuse("is outside the model's folder");
    }
    // A download cache links both files into one other folder, which then counts as the model's.
    const std::string real = io::real_path_of_file(on_disk(path));
    std::error_code unknown;
    const auto folder = std::filesystem::canonical(*folder_ + '.', unknown) / "";
    if ((unknown || !real.starts_with(folder.string())) &&
        io::folder_of(real) != io::folder_of(io::real_path_of_file(on_disk(model_path)))) {
      refuse("is outside the model's folder");
    }
    io::note_source(real);
    return io::read_file(real);
  });
}

std::string ProjectFiles::read_text(const std::string& path) {
  const auto read = [&] {
    const std::string found = within_roots(path);
    io::note_source(found);
    return io::read_file(found, [](char /*first_byte*/) { return int64_t{lang::kMaxSourceBytes}; });
  };
  return std::string(read_once(path, read)->bytes());
}

Constant ProjectFiles::load_tensor(const std::string& path, const std::string& name,
                                   const lang::LoadOptions& options) {
  io::TableOptions table;
  std::string chosen;
  for (const auto& [option, value] : options) {
    table.set(option, value);
    chosen += cat('\0', option, '=', value);
  }
  std::unique_lock lock(mutex_);
  auto used = used_tensors_.find({path, name + chosen});
  // The first release stored a tensor once, and `load` cast it to each dtype.
  if (used == used_tensors_.end() && is_stored_) used = used_tensors_.find({path, name});
  if (used != used_tensors_.end()) return used->second;
  auto file = tensor_files_.find({path, chosen});
  if (file == tensor_files_.end()) {
    lock.unlock();
    const std::string found = within_roots(path);
    io::note_source(found);
    const auto opened = std::make_shared<io::TensorFile>(found, io::ReadOptions{table});
    if (opened_at_ && change_time(found) > *opened_at_) {
      throw_error(Code::kFileAccess, cat(quote(path), " has changed since the model was loaded"),
                  "these shapes are the first to need that tensor, so load the model again");
    }
    lock.lock();
    file = tensor_files_.emplace(std::pair(path, chosen), opened).first;
  }
  return used_tensors_[{path, name + chosen}] = Constant(pick_tensor(*file->second, path, name));
}

}  // namespace mind
