#include "api/support/doubles.h"

#include <atomic>
#include <cerrno>
#include <mutex>
#include <optional>
#include <utility>

namespace weft::test {
namespace {

struct Interception {
  rdma_cm_event_type type;
  std::optional<rdma_cm_event_type> replacement;
  int status = 0;
};

struct Orders {
  std::optional<Interception> interception;
  std::optional<ibv_event_type> overflow_replacement;
  bool lose_confirmations = false;
  bool fail_disconnects = false;
  bool hide_windows = false;
};

std::mutex orders_mutex;
Orders orders;
std::atomic<int> open_devices;

template <class Use>
auto with_orders(Use use) {
  const std::lock_guard lock(orders_mutex);
  return use();
}

}  // namespace

void drop_next(rdma_cm_event_type type) {
  with_orders([&] { orders.interception = {type}; });
}

void replace_next(rdma_cm_event_type type, rdma_cm_event_type replacement, int status) {
  with_orders([&] { orders.interception = {type, replacement, status}; });
}

bool has_intercepted() {
  return with_orders([] { return !orders.interception; });
}

void replace_next_overflow(ibv_event_type replacement) {
  with_orders([&] { orders.overflow_replacement = replacement; });
}

bool has_replaced_overflow() {
  return with_orders([] { return !orders.overflow_replacement; });
}

void lose_confirmations() {
  with_orders([] { orders.lose_confirmations = true; });
}

void fail_disconnects() {
  with_orders([] { orders.fail_disconnects = true; });
}

void hide_windows() {
  with_orders([] { orders.hide_windows = true; });
}

IwarpDisguise::IwarpDisguise() : devices_(ibv_get_device_list(nullptr), ibv_free_device_list) {
  set_transport(IBV_TRANSPORT_IWARP);
}

IwarpDisguise::~IwarpDisguise() { set_transport(IBV_TRANSPORT_IB); }

void IwarpDisguise::set_transport(ibv_transport_type type) {
  for (size_t i = 0; devices_[i]; ++i) devices_[i]->transport_type = type;
}

int count_open_devices() { return open_devices; }

void reset_doubles() {
  with_orders([] { orders = {}; });
}

#define DOUBLE(result, name, ...)               \
  extern "C" result __real_##name(__VA_ARGS__); \
  extern "C" result __wrap_##name(__VA_ARGS__)

DOUBLE(int, rdma_get_cm_event, rdma_event_channel* channel, rdma_cm_event** taken) {
  if (__real_rdma_get_cm_event(channel, taken) != 0) return -1;
  rdma_cm_event* event = *taken;
  const std::lock_guard lock(orders_mutex);
  if (!orders.interception || orders.interception->type != event->event) return 0;
  const Interception interception = *std::exchange(orders.interception, std::nullopt);
  if (interception.replacement) {
    event->event = *interception.replacement;
    event->status = interception.status;
    return 0;
  }
  rdma_ack_cm_event(event);
  errno = EAGAIN;
  return -1;
}

DOUBLE(int, ibv_get_async_event, ibv_context* context, ibv_async_event* event) {
  if (__real_ibv_get_async_event(context, event) != 0) return -1;
  const std::lock_guard lock(orders_mutex);
  if (event->event_type != IBV_EVENT_CQ_ERR || !orders.overflow_replacement) return 0;
  ibv_ack_async_event(event);
  event->event_type = *std::exchange(orders.overflow_replacement, std::nullopt);
  event->element.port_num = 1;
  return 0;
}

DOUBLE(int, rdma_establish, rdma_cm_id* id) {
  return with_orders([] { return orders.lose_confirmations; }) ? 0 : __real_rdma_establish(id);
}

DOUBLE(int, rdma_disconnect, rdma_cm_id* id) {
  if (!with_orders([] { return orders.fail_disconnects; })) return __real_rdma_disconnect(id);
  errno = EINVAL;
  return -1;
}

DOUBLE(int, ibv_query_device, ibv_context* context, ibv_device_attr* attributes) {
  const int result = __real_ibv_query_device(context, attributes);
  if (with_orders([] { return orders.hide_windows; })) attributes->max_mw = 0;
  return result;
}

DOUBLE(ibv_context*, ibv_open_device, ibv_device* device) {
  ibv_context* context = __real_ibv_open_device(device);
  if (context) ++open_devices;
  return context;
}

DOUBLE(int, ibv_close_device, ibv_context* context) {
  const int result = __real_ibv_close_device(context);
  --open_devices;
  return result;
}

}  // namespace weft::test
