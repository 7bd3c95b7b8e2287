#include "os/memory_map.h"

#include <sys/mman.h>
#include <sys/sysmacros.h>

#include <cinttypes>
#include <cstdio>
#include <memory>

#include "os/thread.h"

namespace weft::os {

std::vector<MappedRange> read_memory_map() {
  const NoCancellation no_cancellation;
  const std::unique_ptr<FILE, int (*)(FILE*)> file(fopen("/proc/self/maps", "re"), fclose);
  std::vector<MappedRange> map;
  MappedRange range;
  char modes[5];
  unsigned major = 0;
  unsigned minor = 0;
  uint64_t inode = 0;
  while (file &&
         fscanf(file.get(), "%" SCNx64 "-%" SCNx64 " %4s %" SCNx64 " %x:%x %" SCNu64, &range.start,
                &range.end, modes, &range.offset, &major, &minor, &inode) == 7) {
    range.protection = (modes[0] == 'r' ? PROT_READ : 0) | (modes[1] == 'w' ? PROT_WRITE : 0) |
                       (modes[2] == 'x' ? PROT_EXEC : 0);
    range.shared = modes[3] == 's';
    range.device = makedev(major, minor);
    range.inode = inode;
    range.name.clear();
    for (int letter = getc(file.get()); letter != '\n' && letter != EOF;
         letter = getc(file.get())) {
      if (letter != ' ' || !range.name.empty()) range.name += static_cast<char>(letter);
    }
    map.push_back(range);
  }
  return map;
}

}  // namespace weft::os
