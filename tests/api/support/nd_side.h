// One end of a NetworkDirect version 2 connection, and a pair of them.
#pragma once

#include <string_view>
#include <vector>

#include "api/support/fixture.h"

namespace weft::test {

inline void* tag(uintptr_t number) { return reinterpret_cast<void*>(number); }

inline constexpr ULONG kAllRights = ND_MR_FLAG_ALLOW_REMOTE_READ | ND_MR_FLAG_ALLOW_REMOTE_WRITE;

struct NdShape {
  int family = AF_INET;
  ULONG cq_depth = 256;
  ULONG depth = 64;
  ULONG sges = 4;
  ULONG inline_bytes = 64;
  ULONG rights = kAllRights;
  size_t bytes = 8192;
};

struct NdSide {
  explicit NdSide(NdShape shape = {});
  NdSide(const NdSide&) = delete;
  ~NdSide();

  ND2_ADAPTER_INFO info() const;
  ComPtr<IND2CompletionQueue> make_cq(ULONG depth) const;
  ComPtr<IND2QueuePair> make_qp() const;
  ComPtr<IND2Connector> make_connector() const;
  ComPtr<IND2Listener> make_listener() const;
  ComPtr<IND2MemoryRegion> make_region() const;
  ComPtr<IND2MemoryWindow> make_window() const;

  // Returns the address that `listener` then listens on.
  SocketAddress listen(ULONG backlog = 0);
  // Binds if it has not yet, and starts to connect.
  Op* connect(const SocketAddress& to, std::string_view data = "", ULONG inbound = 2,
              ULONG outbound = 2);
  void take_request();
  Op* accept(std::string_view data = "", ULONG inbound = 2, ULONG outbound = 2);
  std::string private_data() const;

  ND2_SGE sge(size_t offset, size_t length);
  UINT64 address_at(size_t offset) const { return reinterpret_cast<uintptr_t>(&memory[offset]); }
  void put(size_t offset, std::string_view text);
  std::string text(size_t offset, size_t length) const { return {&memory[offset], length}; }
  void post_receive(size_t offset, size_t length, uintptr_t context = 0);
  void send(std::string_view text, ULONG flags = 0, uintptr_t context = 0);
  ND2_RESULT next_result() const;
  bool has_result() const;
  void overflow_queue();

  const NdShape shape;
  const SocketAddress address;
  std::vector<char> memory;
  HANDLE file = nullptr;
  ComPtr<IND2Adapter> adapter;
  ComPtr<IND2MemoryRegion> region;
  ComPtr<IND2CompletionQueue> cq;
  ComPtr<IND2QueuePair> qp;
  ComPtr<IND2Listener> listener;
  ComPtr<IND2Connector> connector;
};

// The steps of a handshake. Each goes on from the one before.
struct NdPair {
  explicit NdPair(NdShape shape = {}) : server(shape), client(shape) {}

  void request();
  void reply();
  void confirm();
  void connect() {
    request();
    reply();
    confirm();
  }
  // Sends one message each way.
  void expect_traffic();

  NdSide server;
  NdSide client;
  Op* connecting = nullptr;
  Op* accepting = nullptr;
};

// What NdQueryAddressList gives.
std::vector<SocketAddress> listed_addresses(DWORD flags);

// `text` as the wire pads it.
std::string padded(std::string_view text, size_t size);

}  // namespace weft::test
