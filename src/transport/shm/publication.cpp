#include "transport/shm/publication.h"

#include <fcntl.h>
#include <unistd.h>

#include "os/log.h"
#include "os/random.h"
#include "os/unix_socket.h"

namespace weft::shm {
namespace {

bool arena_is_allowed() {
  if (sizeof(Arena) <= os::largest_shared_memory()) return true;
  os::log(os::LogLevel::kInfo, "no memory is adopted: ulimit -f is under {} GiB",
          sizeof(Arena) >> 30);
  return false;
}

}  // namespace

Publication::Publication(bool direct_access, bool adopt_memory)
    : id_(broker::NodeId{os::unpredictable_number()}),
      direct_access_(direct_access),
      memory_fd_(os::create_shared_memory("weft-node", sizeof(NodeMemory))),
      memory_(memory_fd_),
      inbox_(os::make_socket_pair()),
      orders_(os::make_socket_pair()) {
  memory_->adopts_memory = direct_access && adopt_memory && arena_is_allowed();
  arena_ = os::create_shared_memory("weft-arena", memory_->adopts_memory ? sizeof(Arena) : 0);
  wake_.fd().close_on_fork();
  memory_->id = id_;
  memory_->pid = getpid();
  memory_->id_address = reinterpret_cast<uintptr_t>(&id_);
  if (direct_access) address_space_ = os::Fd(open("/proc/self/mem", O_RDWR | O_CLOEXEC));
  if (address_space_) address_space_.close_on_fork();
}

std::vector<int> Publication::card_fds() const {
  std::vector<int> fds{memory_fd_.get(), wake_.get(), inbox_.second.get(), orders_.second.get(),
                       arena_.get()};
  if (address_space_) fds.push_back(address_space_.get());
  return fds;
}

}  // namespace weft::shm
