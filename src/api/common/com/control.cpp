#include "api/common/com/control.h"

#include <pthread.h>

namespace weft::api {
namespace {

struct ControlState {
  std::recursive_mutex mutex;
};

}  // namespace

unsigned process_generation() {
  static std::atomic<unsigned> generation;
  [[maybe_unused]] static const int registered =
      pthread_atfork(nullptr, nullptr, [] { ++generation; });
  return generation.load(std::memory_order_relaxed);
}

ControlLock::ControlLock() : lock_(per_process<ControlState>().mutex) {}

HRESULT controlled(const char* call, Body body) {
  return guarded(call, [&] {
    const ControlLock lock;
    return body();
  });
}

}  // namespace weft::api
