#include "api/interop/peers.h"

#include "api/interop/rdmacm_peer.h"
#include "api/support/nd1_side.h"
#include "api/support/nd_side.h"
#include "api/support/wv_side.h"

namespace weft::test {
namespace {

// Both versions of NetworkDirect connect in the same words.
template <class Side>
class NdPeer : public Peer {
 public:
  template <class Shape>
  explicit NdPeer(Shape shape) : side_(shape) {}

  SocketAddress listen() override { return side_.listen(); }
  void request(const SocketAddress& server, const char* data) override {
    pending_ = side_.connect(server, data);
  }
  std::string reply(const char* data) override {
    side_.take_request();
    std::string heard = side_.private_data();
    pending_ = side_.accept(data);
    return heard;
  }
  std::string confirm() override {
    MUST(pending_->wait());
    std::string heard = side_.private_data();
    MUST(OUTCOME(side_.connector->CompleteConnect(op)));
    return heard;
  }
  void await_confirmation() override { MUST(pending_->wait()); }

  char* memory() override { return &side_.memory[0]; }

  void start_disconnect() override { pending_ = START(side_.connector->Disconnect(op)); }
  void answer_disconnect() override {
    MUST(OUTCOME(side_.connector->NotifyDisconnect(op)));
    MUST(OUTCOME(side_.connector->Disconnect(op)));
  }
  void await_disconnect() override { MUST(pending_->wait()); }

 protected:
  Side side_;
  Op* pending_ = nullptr;
};

class Nd2Peer final : public NdPeer<NdSide> {
 public:
  explicit Nd2Peer(int family) : NdPeer(NdShape{.family = family}) {}

 private:
  void post_receive() override { side_.post_receive(0, kMessage); }
  bool await_receive() override { return done(ND_SUCCESS); }
  bool send() override { return done(side_.qp->Send(nullptr, &buffer_, 1, 0)); }
  Exposure expose() override { return {side_.address_at(0), side_.region->GetRemoteToken()}; }
  bool write(const Exposure& target) override {
    return done(side_.qp->Write(nullptr, &buffer_, 1, target.address, target.key, 0));
  }
  bool read(const Exposure& source) override {
    return done(side_.qp->Read(nullptr, &buffer_, 1, source.address, source.key, 0));
  }
  bool done(HRESULT posted) { return SUCCEEDED(posted) && SUCCEEDED(side_.next_result().Status); }

  const ND2_SGE buffer_ = side_.sge(0, kMessage);
};

class Nd1Peer final : public NdPeer<Nd1Side> {
 public:
  explicit Nd1Peer(int family) : NdPeer(family) {}

 private:
  void post_receive() override { MUST(side_.endpoint->Receive(&result_, &buffer_, 1)); }
  bool await_receive() override { return done(ND_SUCCESS); }
  bool send() override { return done(side_.endpoint->Send(&result_, &buffer_, 1, 0)); }
  Exposure expose() override {
    ND_MW_DESCRIPTOR descriptor;
    MUST(side_.adapter->CreateMemoryWindow(nullptr, Out(window_)));
    EXPECT_TRUE(
        done(side_.endpoint->Bind(&result_, side_.region, window_.get(), memory(), kMessage,
                                  ND_OP_FLAG_ALLOW_READ | ND_OP_FLAG_ALLOW_WRITE, &descriptor)));
    return {be64toh(descriptor.Base), descriptor.Token};
  }
  bool write(const Exposure& target) override {
    const ND_MW_DESCRIPTOR descriptor{htobe64(target.address), htobe64(kMessage), target.key};
    return done(side_.endpoint->Write(&result_, &buffer_, 1, &descriptor, 0, 0));
  }
  bool read(const Exposure& source) override {
    const ND_MW_DESCRIPTOR descriptor{htobe64(source.address), htobe64(kMessage), source.key};
    return done(side_.endpoint->Read(&result_, &buffer_, 1, &descriptor, 0, 0));
  }
  bool done(HRESULT posted) { return SUCCEEDED(posted) && SUCCEEDED(side_.next_result()->Status); }

  const ND_SGE buffer_ = side_.sge(0, kMessage);
  ND_RESULT result_{};
  ComPtr<INDMemoryWindow> window_;
};

class WinVerbsPeer final : public Peer {
 public:
  explicit WinVerbsPeer(int family) : side_(family) {}

 private:
  SocketAddress listen() override { return side_.listen(); }
  void request(const SocketAddress& server, const char* data) override {
    pending_ = side_.connect(server, data);
  }
  std::string reply(const char* data) override {
    side_.take_request();
    pending_ = side_.accept(data);
    return side_.private_data();
  }
  std::string confirm() override {
    MUST(pending_->wait());
    MUST(side_.endpoint->Accept(nullptr, nullptr, nullptr));
    return side_.private_data();
  }
  void await_confirmation() override { MUST(pending_->wait()); }

  char* memory() override { return side_.memory; }
  void post_receive() override { side_.post_receive(0, kMessage); }
  bool await_receive() override { return done(WV_SUCCESS); }
  bool send() override { return done(side_.qp->Send(0, &buffer_, 1, 0, 0)); }
  Exposure expose() override { return {be64toh(side_.remote(0)), side_.keys.Rkey}; }
  bool write(const Exposure& target) override {
    return done(side_.qp->Write(0, &buffer_, 1, 0, 0, htobe64(target.address), target.key));
  }
  bool read(const Exposure& source) override {
    return done(side_.qp->Read(0, &buffer_, 1, 0, htobe64(source.address), source.key));
  }
  bool done(HRESULT posted) {
    return SUCCEEDED(posted) && side_.next_completion().Status == WvWcSuccess;
  }

  void start_disconnect() override { pending_ = START(side_.endpoint->Disconnect(op)); }
  void answer_disconnect() override {
    MUST(OUTCOME(side_.endpoint->NotifyDisconnect(op)));
    MUST(side_.endpoint->Disconnect(nullptr));
  }
  void await_disconnect() override { MUST(pending_->wait()); }

  WvSide side_;
  WV_SGE buffer_ = side_.sge(0, kMessage);
  Op* pending_ = nullptr;
};

}  // namespace

std::unique_ptr<Peer> make_peer(std::string_view api, int family) {
  if (api == "Nd1") return std::make_unique<Nd1Peer>(family);
  if (api == "Nd2") return std::make_unique<Nd2Peer>(family);
  if (api == "WinVerbs") return std::make_unique<WinVerbsPeer>(family);
  if (api == "RdmaCm") return std::make_unique<RdmaCmPeer>(family);
  throw std::invalid_argument("that is not the name of an API");
}

void shake_hands(Peer& client, Peer& server) {
  client.request(server.listen(), "from the client");
  EXPECT_STREQ(server.reply("from the server").c_str(), "from the client");
  EXPECT_STREQ(client.confirm().c_str(), "from the server");
  server.await_confirmation();
}

}  // namespace weft::test
