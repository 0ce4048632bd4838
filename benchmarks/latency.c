// A library to preload, which makes the files under $SLOW_FOLDER answer as a network disk's do: each open, read and
// stat first sleeps for `delay_us`. It also counts them.
#define _GNU_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum { kDescriptors = 1 << 16 };

long delay_us, fail_with;  // if that is set, reads fail with it as their errno
atomic_long opens, reads, waiting, most_waiting;
static atomic_bool is_slow[kDescriptors];

#define REAL(name)               \
  static __typeof__(name)* real; \
  if (!real) real = dlsym(RTLD_NEXT, #name)

static int is_under(const char* path) {
  static const char* folder;
  if (!folder) folder = getenv("SLOW_FOLDER");
  return folder && !strncmp(path, folder, strlen(folder));
}

static void delay(void) {
  if (!delay_us) return;
  const long now = ++waiting;
  if (now > most_waiting) most_waiting = now;
  nanosleep(&(struct timespec){delay_us / 1000000, delay_us % 1000000 * 1000}, NULL);
  --waiting;
}

static int may_read(int descriptor) {
  if (descriptor < 0 || descriptor >= kDescriptors || !is_slow[descriptor]) return 1;
  ++reads;
  delay();
  if (fail_with) errno = (int)fail_with;
  return !fail_with;
}

#define OPEN(name)                                                                \
  int name(const char* path, int flags, ...) {                                    \
    REAL(name);                                                                   \
    va_list rest;                                                                 \
    va_start(rest, flags);                                                        \
    const int mode = va_arg(rest, int), slow = is_under(path);                    \
    va_end(rest);                                                                 \
    if (slow) ++opens, delay();                                                   \
    const int descriptor = real(path, flags, mode);                               \
    if (descriptor >= 0 && descriptor < kDescriptors) is_slow[descriptor] = slow; \
    return descriptor;                                                            \
  }
OPEN(open)
OPEN(open64)

#define PREAD(name)                                                         \
  ssize_t name(int descriptor, void* to, size_t count, off_t offset) {      \
    REAL(name);                                                             \
    return may_read(descriptor) ? real(descriptor, to, count, offset) : -1; \
  }
PREAD(pread)
PREAD(pread64)

#define STAT(name)                                  \
  int name(const char* path, struct name* status) { \
    REAL(name);                                     \
    if (is_under(path)) delay();                    \
    return real(path, status);                      \
  }
STAT(stat)
STAT(stat64)

ssize_t read(int descriptor, void* to, size_t count) {
  REAL(read);
  return may_read(descriptor) ? real(descriptor, to, count) : -1;
}

DIR* opendir(const char* path) {
  REAL(opendir);
  if (is_under(path)) delay();
  return real(path);
}

int close(int descriptor) {
  REAL(close);
  if (descriptor >= 0 && descriptor < kDescriptors) is_slow[descriptor] = 0;
  return real(descriptor);
}
