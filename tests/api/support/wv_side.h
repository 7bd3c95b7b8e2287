// One end of a WinVerbs connection, and a pair of them.
#pragma once

#include <string_view>

#include "api/support/fixture.h"

namespace weft::test {

// A status as the methods return it.
HRESULT returned(HRESULT status);

WV_CONNECT_PARAM terms_with(std::string_view data);

// A device with a domain, a completion queue and registered memory.
struct WvResources {
  explicit WvResources(int family = AF_INET);

  WV_QP_CREATE plan(WV_QP_TYPE type);
  WV_SGE sge(size_t offset, UINT32 length) { return {memory + offset, length, keys.Lkey}; }
  NET64 remote(size_t offset) const {
    return htobe64(reinterpret_cast<uintptr_t>(memory + offset));
  }
  WV_COMPLETION next_completion() const;

  const SocketAddress address;
  alignas(8) char memory[4096] = {};
  WV_DEVICE_ADDRESS place{};
  WV_MEMORY_KEYS keys{};
  ComPtr<IWVProvider> provider;
  ComPtr<IWVDevice> device;
  ComPtr<IWVProtectionDomain> domain;
  ComPtr<IWVCompletionQueue> cq;
};

struct WvSide : WvResources {
  explicit WvSide(int family = AF_INET);

  // In the init state.
  ComPtr<IWVConnectQueuePair> make_qp(WV_QP_CREATE wanted);
  ComPtr<IWVConnectEndpoint> make_endpoint() const;
  SocketAddress listen(SIZE_T backlog = 0);
  Op* connect(const SocketAddress& to, std::string_view data = "");
  void take_request();
  Op* accept(std::string_view data = "");
  WV_CONNECT_ATTRIBUTES query() const;
  std::string private_data() const;
  WV_QP_ATTRIBUTES query_qp() const;
  void post_receive(size_t offset, UINT32 length, UINT64 id = 0);

  ComPtr<IWVConnectQueuePair> qp;
  ComPtr<IWVConnectEndpoint> listener;
  ComPtr<IWVConnectEndpoint> endpoint;
};

// The steps of a handshake. Each goes on from the one before.
struct WvPair {
  void request();
  void reply();
  void confirm();
  void connect() {
    request();
    reply();
    confirm();
  }

  WvSide server;
  WvSide client;
  Op* connecting = nullptr;
  Op* accepting = nullptr;
};

}  // namespace weft::test
