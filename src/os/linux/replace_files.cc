#include <sys/file.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include <atomic>
#include <climits>
#include <csignal>
#include <list>
#include <optional>

#include "os/posix/descriptor.h"

namespace mind::os {
namespace {

std::string folder_of(const std::string& path) { return path.substr(0, path.rfind('/') + 1); }

// Where a chain of links ends, whether or not a file is there. Empty if the chain passes through an
// open descriptor, as /dev/stdout does: such a file has to be written in place.
std::string follow_links(const std::string& path) {
  constexpr int kMaxLinks = 40;
  std::string current = path;
  for (int hop = 0; hop < kMaxLinks; ++hop) {
    if (current.starts_with("/proc/self/fd/") || current.starts_with("/dev/fd/")) return {};
    char target[PATH_MAX];
    const ssize_t length = readlink(current.c_str(), target, sizeof target);
    if (length <= 0) return current;
    current = (target[0] == '/' ? "" : folder_of(current)) + std::string(target, length);
  }
  fail_access("write", path, ELOOP);
}

// As for a single file that a container is given. It cannot be replaced, only written to.
bool is_mount_point(const std::string& path) {
  struct statx status {};
  return statx(AT_FDCWD, path.c_str(), 0, 0, &status) == 0 &&
         (status.stx_attributes & STATX_ATTR_MOUNT_ROOT) != 0;
}

// Keeps the signals that end a process waiting while a temporary file has a name.
class HeldSignals {
 public:
  HeldSignals() = default;
  HeldSignals(const HeldSignals&) = delete;
  HeldSignals& operator=(const HeldSignals&) = delete;
  ~HeldSignals() {
    if (before_) pthread_sigmask(SIG_SETMASK, &*before_, nullptr);
  }

  void hold() {
    if (before_) return;
    sigset_t held;
    sigemptyset(&held);
    for (const int number : {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGPIPE, SIGXCPU, SIGXFSZ}) {
      sigaddset(&held, number);
    }
    pthread_sigmask(SIG_BLOCK, &held, &before_.emplace());
  }

 private:
  std::optional<sigset_t> before_;
};

// Where the file system has no such lock, or somebody keeps it for a second, writing goes ahead.
class FolderLock {
 public:
  explicit FolderLock(const std::string& folder) : folder_(folder + '.', O_RDONLY) {
    for (int tries = 0; tries < 1000; ++tries) {
      if (flock(folder_.number(), LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK) return;
      usleep(1000);
    }
  }
  FolderLock(const FolderLock&) = delete;
  FolderLock& operator=(const FolderLock&) = delete;
  // Closing is not enough if a forked child has the descriptor too.
  ~FolderLock() { flock(folder_.number(), LOCK_UN); }

 private:
  Descriptor folder_;
};

// One file's new contents, in three steps. Only the last changes what readers see.
class Replacement {
 public:
  Replacement(const NewFile& file, HeldSignals& signals) : new_(file), signals_(signals) {
    check_can_write(file.path);
    target_ = follow_links(file.path);
    if (stat(file.path.c_str(), &old_.emplace()) != 0) old_.reset();
    if (old_ && !S_ISREG(old_->st_mode)) target_.clear();
    is_mounted_ = old_ && !target_.empty() && is_mount_point(target_);
    mode_ = old_ ? old_->st_mode & 0777 : 0666;
    if (file.executable) mode_ |= (mode_ & 0444) >> 2;
  }
  Replacement(const Replacement&) = delete;
  Replacement& operator=(const Replacement&) = delete;
  ~Replacement() {
    if (!temporary_.empty()) unlink(temporary_.c_str());
  }

  // A file that has no name until it is whole leaves nothing behind even if we are killed.
  void write() {
    if (target_.empty()) return write_to_stream();
    if (is_mounted_) return;
#ifdef O_TMPFILE
    if (file_.emplace(folder_of(target_) + '.', O_TMPFILE | O_WRONLY, mode_).is_open()) {
      return fill();
    }
#endif
    write_named();
  }

  void finish() {
    if (target_.empty()) return;
    signals_.hold();
    if (is_mounted_) return;
    if (temporary_.empty() && !try_to_name()) write_named();
    if (!file_->close_checked()) refuse();
  }

  void commit() {
    if (target_.empty()) return;
    if (is_mounted_) return overwrite();
    if (rename(temporary_.c_str(), target_.c_str()) != 0) {
      // Before Linux 5.8, this is how a mount point shows.
      return errno == EBUSY ? overwrite() : refuse();
    }
    temporary_.clear();
    // The new name is part of the folder. One that we may not read cannot be flushed.
    if (const Descriptor folder(folder_of(target_) + '.', O_RDONLY); folder.is_open())
      flush(folder);
  }

 private:
  [[noreturn]] void refuse() const { fail_access("write", new_.path); }

  void write_parts() const {
    for (const std::string_view part : new_.parts) write_all(file_->number(), part, new_.path);
  }

  void write_to_stream() {
    if (!file_.emplace(new_.path, O_WRONLY | O_APPEND).is_open()) refuse();
    write_parts();
    if (!file_->close_checked()) refuse();
  }

  void flush(const Descriptor& file) const {
    if (fsync(file.number()) != 0 && errno != EINVAL) refuse();
  }

  // The space is reserved first, so that a full disk leaves the old contents.
  void overwrite() {
    if (!file_.emplace(target_, O_WRONLY).is_open()) refuse();
    off_t size = 0;
    for (const std::string_view part : new_.parts) size += std::ssize(part);
    if (size != 0 && fallocate(file_->number(), FALLOC_FL_KEEP_SIZE, 0, size) != 0 &&
        errno != EOPNOTSUPP) {
      refuse();
    }
    write_parts();
    if (ftruncate(file_->number(), size) != 0) refuse();
    if (new_.executable) fchmod(file_->number(), mode_);
    flush(*file_);
    if (!file_->close_checked()) refuse();
  }

  // Where the group cannot be kept, ours gets no more than everybody has.
  void copy_access(const struct stat& old) const {
    const int file = file_->number();
    if (fchown(file, old.st_uid, old.st_gid) != 0 && fchown(file, -1, old.st_gid) != 0) {
      fchmod(file, mode_ & (0707 | (mode_ & 07) << 3));
      return;
    }
    constexpr char kAccessList[] = "system.posix_acl_access";
    char list[4096];
    const ssize_t length = getxattr(target_.c_str(), kAccessList, list, sizeof list);
    if (length > 0) fsetxattr(file, kAccessList, list, length, 0);
    fchmod(file, mode_);
  }

  void fill() const {
    if (old_) copy_access(*old_);
    write_parts();
    flush(*file_);
  }

  std::string fresh_name() const {
    static constinit std::atomic<uint64_t> counter = 0;
    return folder_of(target_) + ".mindc-" + std::to_string(getpid()) + '-' +
           std::to_string(counter++) + ".tmp";
  }

  bool try_to_name() {
    std::string name = fresh_name();
    const std::string handle = "/proc/self/fd/" + std::to_string(file_->number());
    if (linkat(AT_FDCWD, handle.c_str(), AT_FDCWD, name.c_str(), AT_SYMLINK_FOLLOW) != 0) {
      return false;
    }
    temporary_ = std::move(name);
    return true;
  }

  void write_named() {
    signals_.hold();
    while (temporary_.empty()) {
      std::string name = fresh_name();
      if (file_.emplace(name, O_CREAT | O_EXCL | O_WRONLY, mode_).is_open()) {
        temporary_ = std::move(name);
      } else if (errno != EEXIST) {
        refuse();
      }
    }
    fill();
  }

  const NewFile& new_;
  HeldSignals& signals_;
  std::string target_;  // Empty for a device or a pipe.
  mode_t mode_ = 0;
  std::optional<struct stat> old_;  // The file that is replaced.
  bool is_mounted_ = false;
  std::optional<Descriptor> file_;
  std::string temporary_;
};

}  // namespace

void check_can_write(const std::string& path) {
  check_path("write", path);
  const std::string target = follow_links(path);
  if (target.empty()) return;
  if (struct stat old{}; stat(path.c_str(), &old) == 0) {
    if (S_ISDIR(old.st_mode)) fail_access("write", path, EISDIR);
    // Renaming would get past a file's own protection.
    if (access(path.c_str(), W_OK) != 0 && errno == EACCES) fail_access("write", path);
    if (!S_ISREG(old.st_mode) || is_mount_point(target)) return;
  }
  if (access((folder_of(target) + '.').c_str(), W_OK) != 0) fail_access("write", path);
}

void replace_files(std::span<const NewFile> files) {
  HeldSignals signals;
  std::list<Replacement> replacements;
  for (const NewFile& file : files) replacements.emplace_back(file, signals);
  for (Replacement& replacement : replacements) replacement.write();
  std::optional<FolderLock> turn;
  if (files.size() > 1) turn.emplace(folder_of(files[0].path));
  for (Replacement& replacement : replacements) replacement.finish();
  for (Replacement& replacement : replacements) replacement.commit();
}

}  // namespace mind::os
