#include "cli/installation.h"

#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>

#include "os/error.h"

namespace weft::cli {
namespace {

namespace fs = std::filesystem;

fs::path private_folder() {
  const fs::path command = fs::read_symlink("/proc/self/exe");
  return (command.parent_path() / WEFT_PRIVATE_DIR_FROM_COMMAND).lexically_normal();
}

// The loader splits LD_PRELOAD at spaces and colons, expands $NAME, and has no way to quote.
bool suits_loader(const std::string& path) { return path.find_first_of(" :$") == path.npos; }

// A folder for links that only this user can change, since programs will load code through it.
fs::path link_folder() {
  const char* session = getenv("XDG_RUNTIME_DIR");
  const bool usable = session != nullptr && session[0] == '/' && suits_loader(session) &&
                      access(session, W_OK) == 0;
  const std::string folder = os::format("{}/weft-links-{}", usable ? session : "/tmp", geteuid());
  if (mkdir(folder.c_str(), 0700) != 0 && errno != EEXIST) os::fail_with_errno("create " + folder);
  struct stat status {};
  os::check(lstat(folder.c_str(), &status), "examine " + folder);
  if (!S_ISDIR(status.st_mode) || status.st_uid != geteuid() || (status.st_mode & 077) != 0) {
    os::fail(EACCES, "{} is not a private folder of yours: remove it, or set XDG_RUNTIME_DIR",
             folder);
  }
  return folder;
}

fs::path link_to(const fs::path& target) {
  fs::path link = link_folder() / os::format("{:016x}", fs::hash_value(target));
  if (symlink(target.c_str(), link.c_str()) != 0 && errno != EEXIST) {
    os::fail_with_errno("create " + link.string());
  }
  if (fs::read_symlink(link) != target) {
    os::fail(EEXIST, "{} does not lead to {}: remove it", link.string(), target.string());
  }
  return link;
}

}  // namespace

std::string private_file(const std::string& name) {
  const fs::path file = private_folder() / name;
  if (access(file.c_str(), R_OK) != 0) {
    os::fail(ENOENT, "cannot read {} ({}): keep weft's bin and lib folders side by side",
             file.string(), os::describe_errno(errno));
  }
  return file;
}

std::string preloadable_file(const std::string& name) {
  const std::string file = private_file(name);
  return suits_loader(file) ? file : (link_to(private_folder()) / name).string();
}

}  // namespace weft::cli
