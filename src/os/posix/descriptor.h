#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <utility>

#include "os/files.h"

namespace mind::os {

class Descriptor {
 public:
  Descriptor(const std::string& path, int flags, mode_t mode = 0)
      : number_(open(path.c_str(), flags | O_CLOEXEC, mode)) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() {
    if (is_open()) close(number_);
  }

  bool is_open() const { return number_ >= 0; }
  int number() const { return number_; }
  // Some file systems report a full disk only here.
  bool close_checked() { return close(std::exchange(number_, -1)) == 0; }

 private:
  int number_;
};

// `name` is for the message.
void write_all(int descriptor, std::string_view bytes, const std::string& name);
// The rest of it, up to any error.
std::string read_all(int descriptor);

}  // namespace mind::os
