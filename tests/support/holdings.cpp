#include "support/holdings.h"

#include <filesystem>
#include <fstream>

#include "support/memory.h"

namespace weft::test {

Holdings Holdings::of(pid_t pid) {
  const std::filesystem::path folder = "/proc/" + std::to_string(pid);
  const auto entries = [&](const char* name) {
    return static_cast<size_t>(
        std::distance(std::filesystem::directory_iterator(folder / name), {}));
  };
  Holdings held{.descriptors = entries("fd"), .threads = entries("task")};
  std::ifstream(folder / "statm") >> held.mapped_bytes >> held.resident_bytes;
  held.mapped_bytes *= kPageSize;
  held.resident_bytes *= kPageSize;
  std::ifstream maps(folder / "smaps");
  bool in_link = false;
  for (std::string line; std::getline(maps, line);) {
    const size_t space = line.find(' ');
    if (line[space - 1] != ':') {
      in_link = line.find("weft-link") != std::string::npos;
      ++held.mappings;
      held.shared_mappings += line[space + 4] == 's' ? 1 : 0;
      held.links += in_link ? 1 : 0;
    } else if (in_link && line.starts_with("Rss:")) {
      held.resident_link_bytes += std::stoul(line.substr(space)) * kKiB;
    }
  }
  return held;
}

}  // namespace weft::test
