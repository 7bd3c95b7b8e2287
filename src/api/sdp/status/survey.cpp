#include "api/sdp/status/survey.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <optional>

#include "os/fd.h"
#include "os/text.h"

namespace weft::sdp {
namespace {

namespace fs = std::filesystem;

// Processes end at any time, so an error just ends the list.
std::vector<fs::path> entries_of(const fs::path& directory) {
  std::vector<fs::path> entries;
  std::error_code error;
  for (fs::directory_iterator it(directory, error), end; !error && it != end; it.increment(error)) {
    entries.push_back(it->path());
  }
  return entries;
}

std::optional<ProcessStatus> read_status(const fs::path& path) {
  const os::Fd file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  const auto read_at = [&](void* out, size_t size, off_t offset) {
    return pread(file.get(), out, size, offset) == static_cast<ssize_t>(size);
  };
  StatusHeader header;
  if (!read_at(&header, sizeof header, 0) || header.scope != fabric_scope() ||
      header.records > sizeof(StatusLayout::records) / sizeof(SocketRecord)) {
    return std::nullopt;
  }
  ProcessStatus status{.totals = header.totals};
  status.sockets.resize(header.records);
  if (!read_at(status.sockets.data(), header.records * sizeof(SocketRecord),
               offsetof(StatusLayout, records))) {
    return std::nullopt;
  }
  std::erase_if(status.sockets, [](const auto& socket) { return socket.state == Shown::kFree; });
  for (const SocketRecord& socket : status.sockets) {
    status.totals.sent.add(socket.sent);
    status.totals.received.add(socket.received);
  }
  const auto& ring = header.recent_fallbacks;
  const uint64_t count = header.totals.fallbacks;
  for (uint64_t i = count - std::min<uint64_t>(count, ring.size()); i < count; ++i) {
    status.recent_fallbacks.push_back(ring[i % ring.size()]);
  }
  return status;
}

}  // namespace

std::vector<ProcessStatus> survey_sockets() {
  const std::string target = os::format("/memfd:{} (deleted)", kStatusName);
  std::vector<ProcessStatus> found;
  for (const fs::path& process : entries_of("/proc")) {
    const auto pid = static_cast<int>(std::strtol(process.filename().c_str(), nullptr, 10));
    if (pid == 0) continue;
    for (const fs::path& fd : entries_of(process / "fd")) {
      std::error_code error;
      if (fs::read_symlink(fd, error).native() != target) continue;
      if (auto status = read_status(fd)) {
        status->pid = pid;
        std::ifstream name(process / "comm");
        std::getline(name, status->program);
        found.push_back(std::move(*status));
      }
      break;
    }
  }
  std::sort(found.begin(), found.end(), [](const auto& a, const auto& b) { return a.pid < b.pid; });
  return found;
}

}  // namespace weft::sdp
