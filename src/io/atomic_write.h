// More ways to write than `write_file_atomically`, with the same promises.
#pragma once

#include "io/file.h"

namespace mind::io {

struct NewFile {
  std::string path;
  List<std::string_view> parts;
  bool executable = false;
};

// For files that belong together. None is replaced until all are written, and writers of several
// files take turns in the folder of their first.
void write_files_atomically(List<NewFile> files);

}  // namespace mind::io
