// weft run: becomes the program, so that its pid, signals and exit status are the caller's to see.
#include <unistd.h>

#include <cerrno>
#include <cstdlib>

#include "cli/environment.h"
#include "cli/output.h"
#include "cli/settings.h"
#include "cli/strict_run.h"
#include "net/capture.h"
#include "os/error.h"
#include "os/parse.h"

namespace weft::cli {
namespace {

// As a shell reports them.
constexpr int kExitCannotRun = 126;
constexpr int kExitNotFound = 127;

int become(std::vector<std::string> words) {
  std::vector<char*> argv(words.size() + 1);
  for (size_t i = 0; i < words.size(); ++i) argv[i] = words[i].data();
  execvp(argv[0], argv.data());

  const int code = errno;
  complain(os::format("cannot run '{}': {}", words[0], os::describe_errno(code)));
  return code == ENOENT ? kExitNotFound : kExitCannotRun;
}

int run_program(const Arguments& arguments) {
  if (arguments.program.empty()) os::fail(EINVAL, "name a program, as in: weft run -- ibv_devinfo");
  for (const auto& [name, value] : weft_variables(arguments)) {
    os::check(setenv(name.c_str(), value.c_str(), 1), "set " + name);
  }
  // Only for the flag: a `weft run` that inherits the variable adds to its parent's capture.
  if (arguments.has("--pcap")) net::CaptureFile::start_afresh(std::getenv("WEFT_PCAP"));

  if (!os::switch_is_on("WEFT_STRICT")) return become(arguments.program);
  return run_and_judge([&] { return become(arguments.program); });
}

}  // namespace

Command run_command() {
  return {.name = "run",
          .summary = "Run a program with weft as its RDMA device",
          .options = setting_options(),
          .takes_program = true,
          .action = run_program};
}

}  // namespace weft::cli
