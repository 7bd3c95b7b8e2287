#include "api/support/wv_side.h"

namespace weft::test {

HRESULT returned(HRESULT status) { return HRESULT_FROM_WIN32(WeftStatusToWin32Error(status)); }

WV_CONNECT_PARAM terms_with(std::string_view data) {
  WV_CONNECT_PARAM terms{data.size(), 2, 1, 7, 7};
  memcpy(terms.Data, data.data(), data.size());
  return terms;
}

WvResources::WvResources(int family) : address(own_address(family)) {
  constexpr DWORD kRights =
      WV_ACCESS_REMOTE_READ | WV_ACCESS_REMOTE_WRITE | WV_ACCESS_REMOTE_ATOMIC | WV_ACCESS_MW_BIND;
  SIZE_T entries = 64;
  MUST(WvGetObject(IID_IWVProvider, Out(provider)));
  MUST(provider->TranslateAddress(address.get(), &place));
  MUST(provider->OpenDevice(place.DeviceGuid, Out(device)));
  MUST(device->AllocateProtectionDomain(Out(domain)));
  MUST(device->CreateCompletionQueue(&entries, Out(cq)));
  MUST(domain->RegisterMemory(memory, sizeof memory, kRights, nullptr, &keys));
}

WV_QP_CREATE WvResources::plan(WV_QP_TYPE type) {
  return {cq.get(), cq.get(), nullptr, this, 16, 2, 16, 2, 64, 0, 0, type, WV_QP_SIGNAL_SENDS};
}

WV_COMPLETION WvResources::next_completion() const {
  WV_COMPLETION completion{};
  while (cq->Poll(&completion, 1) == 0) MUST(OUTCOME(cq->Notify(WvCqNextCompletion, op)));
  return completion;
}

WvSide::WvSide(int family)
    : WvResources(family), qp(make_qp(plan(WvQpTypeRc))), endpoint(make_endpoint()) {}

ComPtr<IWVConnectQueuePair> WvSide::make_qp(WV_QP_CREATE wanted) {
  ComPtr<IWVConnectQueuePair> made;
  MUST(domain->CreateConnectQueuePair(&wanted, Out(made)));
  WV_QP_ATTRIBUTES init{.QpState = WvQpStateInit, .AccessFlags = WV_ACCESS_REMOTE_WRITE};
  init.AddressVector.PortNumber = place.PortNumber;
  constexpr DWORD kOptions =
      WV_QP_ATTR_STATE | WV_QP_ATTR_PORT_NUMBER | WV_QP_ATTR_PKEY_INDEX | WV_QP_ATTR_ACCESS_FLAGS;
  MUST(made->Modify(&init, kOptions, nullptr));
  return made;
}

ComPtr<IWVConnectEndpoint> WvSide::make_endpoint() const {
  ComPtr<IWVConnectEndpoint> made;
  MUST(provider->CreateConnectEndpoint(Out(made)));
  return made;
}

SocketAddress WvSide::listen(SIZE_T backlog) {
  if (!listener) {
    listener = make_endpoint();
    MUST(listener->BindAddress(address.get()));
    MUST(listener->Listen(backlog));
  }
  WV_CONNECT_ATTRIBUTES attributes;
  MUST(listener->Query(&attributes));
  return address.with_port(attributes.LocalAddress.Sin.sin_port);
}

Op* WvSide::connect(const SocketAddress& to, std::string_view data) {
  if (query().LocalAddress.Sa.sa_family == 0) MUST(endpoint->BindAddress(address.get()));
  WV_CONNECT_PARAM terms = terms_with(data);
  return START(endpoint->Connect(qp.get(), to.get(), &terms, op));
}

void WvSide::take_request() { MUST(OUTCOME(listener->GetRequest(endpoint.get(), op))); }

Op* WvSide::accept(std::string_view data) {
  WV_CONNECT_PARAM terms = terms_with(data);
  return START(endpoint->Accept(qp.get(), &terms, op));
}

WV_CONNECT_ATTRIBUTES WvSide::query() const {
  WV_CONNECT_ATTRIBUTES attributes;
  MUST(endpoint->Query(&attributes));
  return attributes;
}

std::string WvSide::private_data() const {
  const WV_CONNECT_PARAM said = query().Param;
  return {said.Data, said.Data + said.DataLength};
}

WV_QP_ATTRIBUTES WvSide::query_qp() const {
  WV_QP_ATTRIBUTES attributes;
  MUST(qp->Query(&attributes));
  return attributes;
}

void WvSide::post_receive(size_t offset, UINT32 length, UINT64 id) {
  WV_SGE buffer = sge(offset, length);
  MUST(qp->PostReceive(id, &buffer, 1));
}

void WvPair::request() {
  connecting = client.connect(server.listen(), "request");
  server.take_request();
}

void WvPair::reply() {
  accepting = server.accept("reply");
  MUST(connecting->wait());
}

void WvPair::confirm() {
  MUST(client.endpoint->Accept(nullptr, nullptr, new_op()));
  MUST(accepting->wait());
}

}  // namespace weft::test
