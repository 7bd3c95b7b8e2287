// Stands in front of those of libc's functions that look at a path.
#include <dlfcn.h>
#include <linux/fcntl.h>

#include <climits>
#include <cstdarg>
#include <type_traits>

#include "abi/sysfs/view.h"

namespace weft::sysfs {
namespace {

// The function that ours hides. It is looked up at load time, since dlsym() is not safe everywhere
// that open() is; but another library's constructor may call us even earlier.
class Next {
 public:
  explicit Next(const char* name) : address_(dlsym(RTLD_NEXT, name)) {}

  template <class Function>
  Function* as(const char* name) const {
    return reinterpret_cast<Function*>(address_ != nullptr ? address_ : dlsym(RTLD_NEXT, name));
  }

 private:
  void* address_;
};

// Apart, so that other paths do not pay for the buffer with their stack.
template <class Call>
[[gnu::noinline]] auto call_redirected(const char* path, Intent intent, Call call) {
  char buffer[PATH_MAX];
  path = redirect(path, intent, buffer, sizeof buffer);
  using Result = decltype(call(path));
  if (path != nullptr) return call(path);
  if constexpr (std::is_pointer_v<Result>) {
    return Result{nullptr};
  } else {
    return Result{-1};
  }
}

template <class Call>
auto call_in_view(const char* path, Intent intent, Call call) {
  return may_be_in_view(path) ? call_redirected(path, intent, call) : call(path);
}

Intent intent_of(int flags) {
  return (flags & (O_ACCMODE | O_CREAT | O_TRUNC)) == O_RDONLY ? Intent::kRead : Intent::kWrite;
}

Intent intent_of(const char* mode) {
  return mode[0] == 'r' && std::strchr(mode, '+') == nullptr ? Intent::kRead : Intent::kWrite;
}

bool takes_mode(int flags) { return (flags & O_CREAT) != 0 || (flags & O_TMPFILE) == O_TMPFILE; }

}  // namespace
}  // namespace weft::sysfs

using weft::sysfs::Intent;
using weft::sysfs::intent_of;

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and parameter lists.

// Defines `name`, which has a parameter called `path`, to run `prelude` and then pass the call on.
#define WEFT_INTERPOSE_AFTER(prelude, Result, name, parameters, arguments, intent) \
  static const weft::sysfs::Next next_##name(#name);                               \
  extern "C" [[gnu::visibility("default")]] Result name parameters {               \
    prelude;                                                                       \
    return weft::sysfs::call_in_view(path, intent, [=](const char* path) {         \
      return next_##name.as<decltype(name)>(#name) arguments;                      \
    });                                                                            \
  }

#define WEFT_INTERPOSE(Result, name, parameters, arguments) \
  WEFT_INTERPOSE_AFTER(, Result, name, parameters, arguments, Intent::kRead)

#define WEFT_READ_MODE                                                               \
  va_list rest;                                                                      \
  va_start(rest, flags);                                                             \
  const unsigned mode = weft::sysfs::takes_mode(flags) ? va_arg(rest, unsigned) : 0; \
  va_end(rest)

// The functions that have a large-file twin, whose name has `suffix`.
#define WEFT_INTERPOSE_FAMILY(suffix)                                                              \
  WEFT_INTERPOSE_AFTER(WEFT_READ_MODE, int, open##suffix, (const char* path, int flags, ...),      \
                       (path, flags, mode), intent_of(flags))                                      \
  WEFT_INTERPOSE_AFTER(WEFT_READ_MODE, int, openat##suffix,                                        \
                       (int at, const char* path, int flags, ...), (at, path, flags, mode),        \
                       intent_of(flags))                                                           \
  WEFT_INTERPOSE_AFTER(, int, __open##suffix##_2, (const char* path, int flags), (path, flags),    \
                       intent_of(flags))                                                           \
  WEFT_INTERPOSE_AFTER(, int, __openat##suffix##_2, (int at, const char* path, int flags),         \
                       (at, path, flags), intent_of(flags))                                        \
  WEFT_INTERPOSE_AFTER(, void*, fopen##suffix, (const char* path, const char* mode), (path, mode), \
                       intent_of(mode))                                                            \
  WEFT_INTERPOSE(int, stat##suffix, (const char* path, void* status), (path, status))              \
  WEFT_INTERPOSE(int, lstat##suffix, (const char* path, void* status), (path, status))             \
  WEFT_INTERPOSE(int, fstatat##suffix, (int at, const char* path, void* status, int flags),        \
                 (at, path, status, flags))                                                        \
  WEFT_INTERPOSE(int, scandir##suffix, (const char* path, void* list, void* keep, void* order),    \
                 (path, list, keep, order))                                                        \
  /* Programs built against glibc before 2.33 call these. On 64-bit there is one version. */       \
  extern "C"                                                                                       \
      [[gnu::visibility("default")]] int __xstat##suffix(int, const char* path, void* status) {    \
    return stat##suffix(path, status);                                                             \
  }                                                                                                \
  extern "C"                                                                                       \
      [[gnu::visibility("default")]] int __lxstat##suffix(int, const char* path, void* status) {   \
    return lstat##suffix(path, status);                                                            \
  }

// NOLINTEND(bugprone-macro-parentheses)

WEFT_INTERPOSE_FAMILY()
WEFT_INTERPOSE_FAMILY(64)
WEFT_INTERPOSE(int, statx, (int at, const char* path, int flags, unsigned mask, void* status),
               (at, path, flags, mask, status))
WEFT_INTERPOSE(int, access, (const char* path, int mode), (path, mode))
WEFT_INTERPOSE(int, eaccess, (const char* path, int mode), (path, mode))
WEFT_INTERPOSE(int, faccessat, (int at, const char* path, int mode, int flags),
               (at, path, mode, flags))
WEFT_INTERPOSE(void*, opendir, (const char* path), (path))
WEFT_INTERPOSE(long, readlink, (const char* path, char* target, size_t size), (path, target, size))
WEFT_INTERPOSE(long, getxattr, (const char* path, const char* name, void* value, size_t size),
               (path, name, value, size))
WEFT_INTERPOSE(long, lgetxattr, (const char* path, const char* name, void* value, size_t size),
               (path, name, value, size))
