#pragma once

#include "base/error.h"
#include "os/files.h"

namespace mind::io {

// Calls `access`, and reports what the system refuses as an Error.
template <class Access>
auto reporting_file_errors(const Access& access, Code code = Code::kFileAccess) {
  try {
    return access();
  } catch (const os::FileError& error) {
    fail(code, "cannot ", error.verb, ' ', quote(error.path), ": ", error.what());
  }
}

}  // namespace mind::io
