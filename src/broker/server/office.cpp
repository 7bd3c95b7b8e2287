#include "broker/server/office.h"

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "os/error.h"
#include "os/log.h"

namespace weft::broker {

std::unique_ptr<Office> Office::try_to_take(const fabric::Home& home) {
  os::Fd directory = home.open_or_create();
  for (;;) {
    Roll roll(home, directory);
    if (!roll.try_to_become_broker()) return nullptr;
    // The last broker may have deleted the file between our opening it and our locking it.
    if (!roll.is_deleted()) {
      return std::make_unique<Office>(home, std::move(directory), std::move(roll));
    }
  }
}

Office::Office(fabric::Home home, os::Fd directory, Roll roll)
    : home_(std::move(home)),
      directory_(std::move(directory)),
      roll_(std::move(roll)),
      listener_(os::check(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0),
                          "create a socket")) {
  // A socket's address is short, so it is given from within the directory.
  os::check(fchdir(directory_.get()), "enter " + home_.directory());
  sockaddr_un address{.sun_family = AF_UNIX};
  home_.socket_name().copy(address.sun_path, sizeof address.sun_path - 1);
  unlink(address.sun_path);
  os::check(bind(listener(), reinterpret_cast<const sockaddr*>(&address), sizeof address),
            "create a socket in " + home_.directory());
  os::check(listen(listener(), SOMAXCONN), "listen");
  os::check(chdir("/"), "leave " + home_.directory());
}

Office::~Office() {
  if (roll_.is_deleted()) return;  // The names may be another broker's by now.
  try {
    unlinkat(directory_.get(), home_.socket_name().c_str(), 0);
    if (roll_.signed_clients().empty()) unlinkat(directory_.get(), home_.roll_name().c_str(), 0);
  } catch (const std::exception& error) {
    os::log(os::LogLevel::kError, "broker: {}", error.what());
  }
}

}  // namespace weft::broker
