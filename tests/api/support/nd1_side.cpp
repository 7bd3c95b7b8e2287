#include "api/support/nd1_side.h"

namespace weft::test {

Nd1Side::Nd1Side(int family) : address(own_address(family)) {
  MUST(NdOpenV1Adapter(address.get(), address.size(), Out(adapter)));
  MUST(OUTCOME(adapter->RegisterMemory(memory, sizeof memory, op, &region)));
  MUST(adapter->CreateCompletionQueue(64, Out(cq)));
  MUST(adapter->CreateConnector(Out(connector)));
  MUST(connector->CreateEndpoint(cq.get(), cq.get(), 16, 16, 4, 4, 2, 1, &max_inline,
                                 Out(endpoint)));
}

SocketAddress Nd1Side::listen() {
  if (!listener) MUST(adapter->Listen(0, 234, 0, &listening_port, Out(listener)));
  return address.with_port(listening_port);
}

Op* Nd1Side::connect(const SocketAddress& to, std::string_view data, USHORT port) {
  return START(connector->Connect(endpoint.get(), to.get(), to.size(), IPPROTO_TCP, port,
                                  data.data(), data.size(), op));
}

void Nd1Side::take_request() { MUST(OUTCOME(listener->GetConnectionRequest(connector.get(), op))); }

Op* Nd1Side::accept(std::string_view data) {
  return START(connector->Accept(endpoint.get(), data.data(), data.size(), op));
}

std::string Nd1Side::private_data() const {
  char data[256];
  SIZE_T size = sizeof data;
  MUST(connector->GetConnectionData(nullptr, nullptr, data, &size));
  return {data, size};
}

ND_RESULT* Nd1Side::next_result() const {
  ND_RESULT* result = nullptr;
  while (cq->GetResults(&result, 1) == 0) MUST(OUTCOME(cq->Notify(ND_CQ_NOTIFY_ANY, op)));
  return result;
}

}  // namespace weft::test
