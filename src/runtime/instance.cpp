#include "runtime/instance.h"

#include <pthread.h>

#include <mutex>

#include "fabric/journal.h"
#include "os/log.h"
#include "os/thread.h"

namespace weft::runtime {
namespace {

// A node is never destroyed: its thread runs, and peers rely on it, until the process is gone.
// Each keeps its parent's reachable, so that leak checkers do not blame the program for that.
struct Generation {
  Node node;
  std::unique_ptr<Generation> inherited;
};

union NeverDestroyed {
  constexpr NeverDestroyed() : newest() {}
  ~NeverDestroyed() {}  // NOLINT(modernize-use-equals-default)
  std::unique_ptr<Generation> newest;
};

constinit std::mutex instance_mutex;
constinit NeverDestroyed generations;
constinit std::atomic<Node*> live_node{nullptr};

// The locks keep a child from catching a descriptor that is not yet marked to be closed.
void before_fork() {
  instance_mutex.lock();
  if (Node* node = live_node) {
    node->lanes().lock();
    node->prepare_for_fork();
  }
}

void after_fork_in_parent() {
  if (Node* node = live_node) node->lanes().unlock();
  instance_mutex.unlock();
}

void after_fork_in_child() {
  if (Node* node = live_node.exchange(nullptr)) node->mark_inherited();
  instance_mutex.unlock();
}

// After the program's own exit handlers, which may still use the device.
[[gnu::destructor]] void at_exit() {
  if (Node* node = live_node) node->finish();
}

}  // namespace

Node& current_node() {
  [[maybe_unused]] static const int handlers =
      pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
  const os::NoCancellation no_cancellation;
  const std::lock_guard lock(instance_mutex);
  if (live_node == nullptr) {
    fabric::keep_journal();
    try {
      auto generation = std::make_unique<Generation>();
      generation->inherited = std::move(generations.newest);
      generations.newest = std::move(generation);
    } catch (const os::Error& error) {
      os::log(os::LogLevel::kError, "cannot open the device: {}", error.what());
      throw os::QuietError(error.code(), error.what());
    }
    live_node = &generations.newest->node;
  }
  return *live_node;
}

Node* existing_node() { return live_node; }

}  // namespace weft::runtime
