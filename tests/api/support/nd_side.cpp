#include "api/support/nd_side.h"

namespace weft::test {

NdSide::NdSide(NdShape wanted)
    : shape(wanted), address(own_address(shape.family)), memory(shape.bytes) {
  MUST(NdOpenAdapter(IID_IND2Adapter, address.get(), address.size(), Out(adapter)));
  MUST(adapter->CreateOverlappedFile(&file));
  region = make_region();
  MUST(OUTCOME(region->Register(memory.data(), memory.size(), shape.rights, op)));
  cq = make_cq(shape.cq_depth);
  qp = make_qp();
  connector = make_connector();
}

NdSide::~NdSide() { WeftCloseHandle(file); }

ND2_ADAPTER_INFO NdSide::info() const {
  ND2_ADAPTER_INFO info{.InfoVersion = ND_VERSION_2};
  ULONG size = sizeof info;
  MUST(adapter->Query(&info, &size));
  return info;
}

ComPtr<IND2CompletionQueue> NdSide::make_cq(ULONG depth) const {
  ComPtr<IND2CompletionQueue> made;
  MUST(adapter->CreateCompletionQueue(IID_IND2CompletionQueue, file, depth, 0, 0, Out(made)));
  return made;
}

ComPtr<IND2QueuePair> NdSide::make_qp() const {
  ComPtr<IND2QueuePair> made;
  MUST(adapter->CreateQueuePair(IID_IND2QueuePair, cq.get(), cq.get(), const_cast<NdSide*>(this),
                                shape.depth, shape.depth, shape.sges, shape.sges,
                                shape.inline_bytes, Out(made)));
  return made;
}

ComPtr<IND2Connector> NdSide::make_connector() const {
  ComPtr<IND2Connector> made;
  MUST(adapter->CreateConnector(IID_IND2Connector, file, Out(made)));
  return made;
}

ComPtr<IND2Listener> NdSide::make_listener() const {
  ComPtr<IND2Listener> made;
  MUST(adapter->CreateListener(IID_IND2Listener, file, Out(made)));
  return made;
}

ComPtr<IND2MemoryRegion> NdSide::make_region() const {
  ComPtr<IND2MemoryRegion> made;
  MUST(adapter->CreateMemoryRegion(IID_IND2MemoryRegion, file, Out(made)));
  return made;
}

ComPtr<IND2MemoryWindow> NdSide::make_window() const {
  ComPtr<IND2MemoryWindow> made;
  MUST(adapter->CreateMemoryWindow(IID_IND2MemoryWindow, Out(made)));
  return made;
}

SocketAddress NdSide::listen(ULONG backlog) {
  if (!listener) {
    listener = make_listener();
    MUST(listener->Bind(address.get(), size_of(address)));
    MUST(listener->Listen(backlog));
  }
  SocketAddress bound;
  ULONG size = sizeof bound;
  MUST(listener->GetLocalAddress(bound.get(), &size));
  return bound;
}

Op* NdSide::connect(const SocketAddress& to, std::string_view data, ULONG inbound, ULONG outbound) {
  const HRESULT bound = connector->Bind(address.get(), size_of(address));
  if (bound != STATUS_ADDRESS_ALREADY_ASSOCIATED) MUST(bound);
  return START(connector->Connect(qp.get(), to.get(), size_of(to), inbound, outbound, data.data(),
                                  static_cast<ULONG>(data.size()), op));
}

void NdSide::take_request() { MUST(OUTCOME(listener->GetConnectionRequest(connector.get(), op))); }

Op* NdSide::accept(std::string_view data, ULONG inbound, ULONG outbound) {
  return START(connector->Accept(qp.get(), inbound, outbound, data.data(),
                                 static_cast<ULONG>(data.size()), op));
}

std::string NdSide::private_data() const {
  char data[256];
  ULONG size = sizeof data;
  MUST(connector->GetPrivateData(data, &size));
  return {data, size};
}

ND2_SGE NdSide::sge(size_t offset, size_t length) {
  return {&memory[offset], static_cast<ULONG>(length), region->GetLocalToken()};
}

void NdSide::put(size_t offset, std::string_view text) { text.copy(&memory[offset], text.size()); }

void NdSide::post_receive(size_t offset, size_t length, uintptr_t context) {
  const ND2_SGE buffer = sge(offset, length);
  MUST(qp->Receive(tag(context), &buffer, 1));
}

void NdSide::send(std::string_view text, ULONG flags, uintptr_t context) {
  const ND2_SGE buffer{const_cast<char*>(text.data()), static_cast<ULONG>(text.size()), 0};
  MUST(qp->Send(tag(context), &buffer, 1, flags | ND_OP_FLAG_INLINE));
}

ND2_RESULT NdSide::next_result() const {
  ND2_RESULT result{};
  while (cq->GetResults(&result, 1) == 0) MUST(OUTCOME(cq->Notify(ND_CQ_NOTIFY_ANY, op)));
  return result;
}

bool NdSide::has_result() const {
  let_settle();
  ND2_RESULT result;
  return cq->GetResults(&result, 1) != 0;
}

void NdSide::overflow_queue() {
  for (ULONG i = 0; i < shape.depth; ++i) MUST(qp->Receive(nullptr, nullptr, 0));
  MUST(qp->Flush());
}

void NdPair::request() {
  connecting = client.connect(server.listen(), "request");
  server.take_request();
}

void NdPair::reply() {
  accepting = server.accept("reply");
  MUST(connecting->wait());
}

void NdPair::confirm() {
  MUST(OUTCOME(client.connector->CompleteConnect(op)));
  MUST(accepting->wait());
}

void NdPair::expect_traffic() {
  for (auto [from, to] : {std::pair(&client, &server), std::pair(&server, &client)}) {
    to->post_receive(0, 16);
    from->send("traffic");
    EXPECT_STATUS(from->next_result().Status, ND_SUCCESS);
    EXPECT_EQ(to->text(0, to->next_result().BytesTransferred), "traffic");
  }
}

std::vector<SocketAddress> listed_addresses(DWORD flags) {
  SIZE_T size = 0;
  if (NdQueryAddressList(flags, nullptr, &size) == ND_SUCCESS && size == 0) return {};
  std::vector<char> buffer(size);
  auto* list = reinterpret_cast<SOCKET_ADDRESS_LIST*>(buffer.data());
  SIZE_T one_short = size - 1;
  EXPECT_STATUS(NdQueryAddressList(flags, list, &one_short), ND_BUFFER_OVERFLOW);
  EXPECT_EQ(one_short, size);
  MUST(NdQueryAddressList(flags, list, &size));
  std::vector<SocketAddress> addresses;
  for (const SOCKET_ADDRESS& entry : std::span(&list->Address[0], list->iAddressCount)) {
    addresses.push_back(SocketAddress::checked(entry.lpSockaddr, entry.iSockaddrLength));
  }
  return addresses;
}

std::string padded(std::string_view text, size_t size) {
  std::string result(text);
  result.resize(size);
  return result;
}

}  // namespace weft::test
