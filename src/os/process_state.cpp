#include "os/process_state.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <memory>
#include <string>

#include "os/fd.h"
#include "os/text.h"
#include "os/thread.h"

namespace weft::os {
namespace {

std::string read_proc_file(const std::string& path) {
  const Fd file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  std::string text(8192, '\0');
  const ssize_t length = file ? read(file.get(), text.data(), text.size()) : 0;
  text.resize(length > 0 ? length : 0);
  return text;
}

bool has_io_uring() {
  const std::unique_ptr<DIR, int (*)(DIR*)> descriptors(opendir("/proc/self/fd"), closedir);
  if (!descriptors) return true;
  while (const dirent* descriptor = readdir(descriptors.get())) {
    std::array<char, 32> target{};
    if (readlinkat(dirfd(descriptors.get()), descriptor->d_name, target.data(), target.size() - 1) >
            0 &&
        std::string_view(target.data()) == "anon_inode:[io_uring]")
      return true;
  }
  return false;
}

}  // namespace

bool program_has_other_threads() {
  const NoCancellation no_cancellation;
  const std::unique_ptr<DIR, int (*)(DIR*)> tasks(opendir("/proc/self/task"), closedir);
  if (!tasks) return true;
  unsigned of_the_program = 0;
  while (const dirent* task = readdir(tasks.get())) {
    const char* const id = task->d_name;
    if (id[0] == '.') continue;
    // The main thread has the program's name, which may be anything.
    const bool ours = atoi(id) != getpid() &&
                      read_proc_file(format("/proc/self/task/{}/comm", id)).starts_with("weft-");
    if (!ours) ++of_the_program;
  }
  return of_the_program != 1;
}

bool any_pages_pinned() {
  const NoCancellation no_cancellation;
  const std::string status = read_proc_file("/proc/self/status");
  for (const std::string_view field : {"\nVmLck:", "\nVmPin:"}) {
    const size_t place = status.find(field);
    if (place == status.npos || atol(&status[place + field.size()]) != 0) return true;
  }
  return has_io_uring();  // With CAP_IPC_LOCK, what it pins is not counted.
}

bool has_capability(int capability) {
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> sets{};
  return syscall(SYS_capget, &header, sets.data()) == 0 &&
         (sets.at(CAP_TO_INDEX(capability)).effective & CAP_TO_MASK(capability)) != 0;
}

}  // namespace weft::os
