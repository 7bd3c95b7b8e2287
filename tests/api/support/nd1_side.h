// One end of a NetworkDirect version 1 connection.
#pragma once

#include <string_view>

#include "api/support/fixture.h"

namespace weft::test {

struct Nd1Side {
  explicit Nd1Side(int family = AF_INET);

  SocketAddress listen();
  Op* connect(const SocketAddress& to, std::string_view data = "", USHORT port = 0);
  void take_request();
  Op* accept(std::string_view data = "");
  std::string private_data() const;

  ND_SGE sge(size_t offset, size_t length) { return {memory + offset, length, region}; }
  ND_RESULT* next_result() const;

  const SocketAddress address;
  char memory[4096] = {};
  ND_MR_HANDLE region = nullptr;
  USHORT listening_port = 0;
  SIZE_T max_inline = 0;
  ComPtr<INDAdapter> adapter;
  ComPtr<INDCompletionQueue> cq;
  ComPtr<INDEndpoint> endpoint;
  ComPtr<INDListen> listener;
  ComPtr<INDConnector> connector;
};

}  // namespace weft::test
