#include "lang/loader.h"

#include <algorithm>
#include <filesystem>

#include "lang/limits.h"
#include "lang/predefined.h"
#include "lang/resolver.h"
#include "lang/syntax/parser.h"

namespace mind::lang {
namespace {

// No file of the user's can take these names.
bool is_reserved_module(std::string_view name) {
  return name == "std" || name == "tensor" || name == "diff";
}

class Loader {
 public:
  Loader(Files& files, Tree& tree, Report& report, const StackGuard& stack)
      : files_(files), tree_(tree), report_(report), stack_(stack) {}

  uint32_t add_file(const std::string& path, std::string text) {
    stack_.check();
    if (text.size() > kMaxSourceBytes)
      fail(Code::kLimit, quote(path), " is larger than ", kMaxSourceBytes >> 20, " MiB");
    if (tree_.files.size() == kMaxFiles)
      fail(Code::kLimit, "the program has over ", kMaxFiles, " files");
    if (text.starts_with("\xef\xbb\xbf")) text.erase(0, 3);
    const auto file = static_cast<uint32_t>(tree_.files.size());
    tree_.files.push_back(std::make_unique<SourceFile>(SourceFile{path, std::move(text)}));
    Syntax* block = tree_.files[file]->block = Parser(tree_, file, report_, stack_).parse_file();
    for (const Syntax* node : block->children) {
      if (node->kind != Syntax::kImport) continue;
      try {
        const ImportTarget target = find_target(*node, path);
        targets_[node] = target;
      } catch (const Error& error) {
        report_.add({node->span, error});
        targets_[node] = {.failed = true};
      }
    }
    tree_.import_order.push_back(file);
    return file;
  }

  void resolve() {
    std::vector<Exports> exports(tree_.files.size());
    for (const uint32_t file : tree_.import_order) {
      exports[file] = Resolver(tree_, file, targets_, exports, report_, stack_).resolve_file();
    }
  }

 private:
  // Null if the file cannot be read, with a reason in `why`: one that has a hint, or the first.
  std::optional<uint32_t> try_file(const std::string& path, std::string& why) {
    for (uint32_t file = 0; file < tree_.files.size(); ++file) {
      if (tree_.files[file]->path != path) continue;
      if (std::ranges::count(tree_.import_order, file) == 0)
        fail(Code::kImport, "the imports form a cycle through ", quote(path));
      return file;
    }
    std::string text;
    try {
      text = files_.read_text(path);
    } catch (const Error& error) {
      if (error.code != Code::kFileAccess) throw;
      if (why.empty()) why = error.what();
      if (!error.hint.empty()) why = cat(error.what(), "; ", error.hint);
      return std::nullopt;
    }
    return add_file(path, std::move(text));
  }

  // `a::b` is the item b of a.mind, or else the file a/b.mind.
  ImportTarget find_target(const Syntax& node, const std::string& from) {
    const std::span<Syntax*> names = node.child(0)->children;
    if (names.empty()) fail(Code::kImport, "this import names no module");
    const std::string_view root = names[0]->text();
    if (is_reserved_module(root)) return {};
    const size_t first = names.size() > 1 && (root == "crate" || root == "self") ? 1 : 0;
    std::string stem;
    std::string why;
    for (size_t i = first; i < names.size(); ++i) {
      stem += cat(i == first ? "" : "/", names[i]->text());
      const std::string path = path_beside(from, stem.ends_with(".mind") ? stem : stem + ".mind");
      if (path == from && is_builtin_module(root)) break;
      if (const std::optional<uint32_t> file = try_file(path, why)) return {*file, i + 1};
    }
    if (is_builtin_module(root)) return {};
    fail(Code::kImport, "cannot import `", names[first]->text(), "`: ", why);
  }

  Files& files_;
  Tree& tree_;
  Report& report_;
  const StackGuard& stack_;
  ImportTargets targets_;
};

}  // namespace

std::string path_beside(const std::string& from, std::string_view name) {
  return (std::filesystem::path(from).parent_path() / name).lexically_normal().generic_string();
}

void load_program(const ModuleRequest& request, Tree& tree, Report& report,
                  const StackGuard& stack) {
  tree.shown_folder = request.shown_folder;
  tree.language_version = request.language_version;
  Loader loader(*request.files, tree, report, stack);
  loader.add_file(request.path, request.files->read_text(request.path));
  report.throw_if_any(tree);
  loader.resolve();
}

}  // namespace mind::lang
