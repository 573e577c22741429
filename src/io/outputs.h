// What an output's path may not be: a file that was read, or the name of another format.
#pragma once

#include <string>
#include <string_view>

#include "base/list.h"

namespace mind::io {

// Remembers, for as long as the process lives, that a model or its data came from this file.
void note_source(const std::string& path);
// Whether `path` is, under any name, a file that has been noted.
bool is_source(const std::string& path);

// Fails if the path's extension names a format that we know of, other than `own_extensions`.
// `what` says what would be written, as in "an executable".
void check_extension(const std::string& path, std::string_view what,
                     List<std::string_view> own_extensions);

// Fails if `path` is a source or surely cannot be written. Call it once the inputs have been read.
void check_output(const std::string& path);

}  // namespace mind::io
