// Preloaded, it shows a process a v2 cgroup whose limit is FAKE_MEMORY_MAX bytes, and whose use is
// that process's resident memory. Nothing enforces the limit.
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static int file_with(const char* text) {
  const int file = memfd_create("fake", MFD_CLOEXEC);
  if (pwrite(file, text, strlen(text), 0) < 0) abort();
  return file;
}

static int resident_bytes(void) {
  char text[32];
  long pages = 0;
  FILE* sizes = fopen("/proc/self/statm", "r");
  if (sizes == NULL || fscanf(sizes, "%*d %ld", &pages) != 1) abort();
  fclose(sizes);
  snprintf(text, sizeof text, "%ld\n", pages * sysconf(_SC_PAGESIZE));
  return file_with(text);
}

int open(const char* path, int flags, ...) {
  if (strcmp(path, "/proc/self/cgroup") == 0) return file_with("0::/\n");
  if (strcmp(path, "/proc/self/mountinfo") == 0) {
    return file_with("2 1 0:2 / /fake-cgroup rw - cgroup2 cgroup2 rw\n");
  }
  if (strcmp(path, "/fake-cgroup/memory.max") == 0) return file_with(getenv("FAKE_MEMORY_MAX"));
  if (strcmp(path, "/fake-cgroup/memory.current") == 0) return resident_bytes();
  va_list rest;
  va_start(rest, flags);
  const int creates = (flags & O_CREAT) != 0 || (flags & O_TMPFILE) == O_TMPFILE;
  const int mode = creates ? va_arg(rest, int) : 0;
  va_end(rest);
  return openat(AT_FDCWD, path, flags, mode);
}
