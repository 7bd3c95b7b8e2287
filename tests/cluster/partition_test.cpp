// A partition acts as a host of its own.
#include <arpa/inet.h>

#include <cstring>

#include "cluster/cluster.h"

namespace weft::test {
namespace {

constexpr uint16_t kSharedPort = 7000;
constexpr int kNobodyListens = 8;

std::string gid_text(const Side& side, int index) {
  const ibv_gid gid = side.run([index](const Side& own) {
    ibv_gid found{};
    must(ibv_query_gid(own.context, kPort, index, &found));
    return found;
  });
  char text[INET6_ADDRSTRLEN];
  return inet_ntop(AF_INET6, &gid, text, sizeof text);
}

void expect_refusal(Process process, const char* host) {
  CmId client = CmId::create(process);
  client.resolve(Address::parse(host).with_port(kSharedPort));
  client.create_qp();
  must(client.try_connect());
  EXPECT_EQ(client.expect(RDMA_CM_EVENT_REJECTED).status, kNobodyListens);
}

}  // namespace

TEST_F(Cluster, TheGidTableHoldsOnlyThePartitionsAddresses) {
  const Side b = Side::open(spawn_in("b"));
  EXPECT_EQ(gid_text(b, 0), "::ffff:10.9.0.2");
  EXPECT_EQ(gid_text(b, 1), "fd09::2");
  EXPECT_EQ(gid_text(b, 2), "::");
}

TEST_F(Cluster, BindingAndUnbindingChangeARunningProgramsTable) {
  const Side a = Side::open(spawn_in("a"));
  ASSERT_EQ(weft("partition unbind a 10.9.0.1"), 0);
  expect_device_event(a, IBV_EVENT_GID_CHANGE);
  EXPECT_EQ(gid_text(a, 0), "::");
  EXPECT_EQ(gid_text(a, 1), "fd09::1");

  ASSERT_EQ(weft("partition bind a 10.9.0.11"), 0);
  expect_device_event(a, IBV_EVENT_GID_CHANGE);
  EXPECT_EQ(gid_text(a, 0), "::ffff:10.9.0.11");
  EXPECT_EQ(CmId::create(a.process).try_bind(Address::parse("10.9.0.11")), 0);
  EXPECT_EQ(CmId::create(a.process).try_bind(Address::parse("10.9.0.1")), EADDRNOTAVAIL);
}

TEST_F(Cluster, AnIdBindsOnlyItsOwnPartitionsAddresses) {
  EXPECT_EQ(CmId::create(spawn_in("a")).try_bind(Address::parse("10.9.0.2")), EADDRNOTAVAIL);
  EXPECT_EQ(CmId::create(Process::spawn()).try_bind(Address::parse("10.9.0.2")), EADDRNOTAVAIL);
  EXPECT_EQ(CmId::create(spawn_in("b")).try_bind(Address::parse("10.9.0.2")), 0);
}

TEST_F(Cluster, EachPartitionHasItsOwnPorts) {
  const Address any = Address::parse("::").with_port(kSharedPort);
  std::vector<CmId> listeners;
  for (const char* name : {"a", "b", "c", "host"}) {
    listeners.push_back(CmId::create(spawn_in(name)));
    listeners.back().listen(any);
  }
  EXPECT_NE(CmId::create(spawn_in("a")).try_bind(any), 0);

  const Process caller = spawn_in("a");
  const std::pair<const char*, size_t> routes[] = {
      {"10.9.0.1", 0}, {"127.0.0.1", 0}, {"10.9.0.2", 1}, {"fd09::3", 2}};
  for (const auto& [host, index] : routes) {
    const auto [client, server] =
        establish(caller, listeners[index], Address::parse(host).with_port(kSharedPort));
    EXPECT_EQ(server.local_address().host(), host);
    EXPECT_EQ(server.peer_address().text(), client.local_address().text());
    expect_delivery(client.side, server.side);
    expect_delivery(server.side, client.side);
  }
  for (const CmId& listener : listeners) listener.expect_no_event();
}

TEST_F(Cluster, AListenerHearsNothingThatIsMeantForAnotherPartition) {
  CmId::create(spawn_in("b")).listen(Address::parse("0.0.0.0").with_port(kSharedPort));
  expect_refusal(spawn_in("a"), "10.9.0.3");
  expect_refusal(spawn_in("a"), "127.0.0.1");
  expect_refusal(Process::spawn(), "127.0.0.1");
}

TEST_F(Cluster, AnAddressThatNobodyHasDoesNotResolve) {
  const CmId id = CmId::create(spawn_in("a"));
  const Address nowhere = Address::parse("10.9.0.99");
  must(id.run(
      [nowhere](rdma_cm_id* own) { return rdma_resolve_addr(own, nullptr, nowhere.get(), 1000); }));
  EXPECT_EQ(id.expect(RDMA_CM_EVENT_ADDR_ERROR).status, -ENETUNREACH);
}

TEST_F(Cluster, AQpIsReachedOnlyAtItsPartitionsGid) {
  const Side a = Side::open(spawn_in("a"));
  Side b = Side::open(spawn_in("b"));
  b.connect_to(a);
  b.gid = Side::open(spawn_in("c")).gid;
  a.connect_to(b, kImpatient);
  a.perform(op::write(a.memory.first(64), b.memory), IBV_WC_RETRY_EXC_ERR);
}

TEST_F(Cluster, ADatagramShowsWhichPartitionSentIt) {
  const Side a = Side::open(spawn_in("a"), {.type = IBV_QPT_UD});
  const Side b = Side::open(spawn_in("b"), {.type = IBV_QPT_UD});
  connect(a, b);
  const Bytes inbox = b.memory.first(kGrhSize + 8);
  inbox.allow_changes();
  const Ticket arrival = b.receive(inbox);
  a.perform(op::send(a.memory.first(8)).to(a.address_of(b)));
  const ibv_wc completion = b.expect(arrival);
  const ibv_ah_attr way_back = b.run([completion, inbox](const Side& own) {
    ibv_wc wc = completion;
    ibv_ah_attr way{};
    must(
        ibv_init_ah_from_wc(own.context, kPort, &wc, reinterpret_cast<ibv_grh*>(inbox.data), &way));
    return way;
  });
  EXPECT_EQ(std::memcmp(&way_back.grh.dgid, &a.gid.value, sizeof(ibv_gid)), 0);
}

TEST_F(Cluster, APartitionCannotBeDeletedWhileAProcessIsInIt) {
  const Side c = Side::open(spawn_in("c"));
  EXPECT_EQ(weft("partition delete c"), 1);
  c.process.kill();
  EXPECT_EQ(weft("partition delete c"), 0);
}

// Only the lower bound is tested, which no load on the machine can break.
TEST_F(Cluster, ACapHoldsBackWritesFromThePartitionAndReadsOfIt) {
  ASSERT_EQ(weft("partition delete a"), 0);
  ASSERT_EQ(weft("partition create a --address 10.9.0.1 --xmit-cap 640kB/s"), 0);
  const Side one = Side::open(spawn_in("a")), other = Side::open(spawn_in("a"));
  const Side writes_to = Side::open(spawn_in("b")), reader = Side::open(spawn_in("b"));
  connect(one, writes_to);
  connect(other, reader);

  const Stopwatch stopwatch;
  const Ticket write = one.post(op::write(one.memory, writes_to.memory));
  reader.perform(op::read(reader.memory, other.memory));
  one.expect(write);
  EXPECT_GE(stopwatch.elapsed(), 2 * 100ms);
  writes_to.memory.expect_copy_of(one.memory);
  reader.memory.expect_copy_of(other.memory);
}

TEST_F(Cluster, RequestsThatACapHoldsBackAreFlushed) {
  ASSERT_EQ(weft("partition delete a"), 0);
  ASSERT_EQ(weft("partition create a --address 10.9.0.1 --xmit-cap 1kbit"), 0);
  const Side a = Side::open(spawn_in("a")), b = Side::open(spawn_in("b"));
  connect(a, b);
  const Ticket held = a.post(op::write(a.memory, b.memory));
  a.expect_no_completion();
  a.move_to(IBV_QPS_ERR);
  a.expect(held, IBV_WC_WR_FLUSH_ERR);

  // The nine minutes that it would have taken are free again.
  const Side one = a.sibling(), other = b.sibling();
  connect(one, other);
  expect_delivery(one, other);
}

}  // namespace weft::test
