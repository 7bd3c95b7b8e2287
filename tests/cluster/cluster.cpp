#include "cluster/cluster.h"

#include <sys/wait.h>

#include <cstdlib>

namespace weft::test {
namespace {

void delete_partitions() {
  for (const std::string name : {"a", "b", "c"}) weft("partition delete " + name + " 2>/dev/null");
  weft("fault clear");
}

}  // namespace

int weft(const std::string& arguments) {
  const int status = std::system(("'" WEFT_COMMAND "' " + arguments).c_str());
  return WEXITSTATUS(status);
}

Process spawn_with(const char* variable, const char* value) {
  const Process process = Process::spawn();
  process.run([variable, value] { setenv(variable, value, 1); });
  return process;
}

void expect_device_event(const Side& side, ibv_event_type type, Here here) {
  const ibv_event_type found = side.run([here](const Side& own) {
    ibv_async_event event{};
    if (!becomes_readable(own.context->async_fd)) abandon("no event came", here);
    must(ibv_get_async_event(own.context, &event), here);
    ibv_ack_async_event(&event);
    return event.event_type;
  });
  if (found != type) report(std::string("the event is ") + ibv_event_type_str(found), here);
}

Connection establish(Process client_process, const CmId& listener, const Address& address) {
  CmId client = CmId::create(client_process);
  client.resolve(address);
  client.create_qp();
  must(client.try_connect());
  CmId server = listener.take_request();
  server.create_qp();
  must(server.try_accept());
  client.expect(RDMA_CM_EVENT_ESTABLISHED);
  server.expect(RDMA_CM_EVENT_ESTABLISHED);
  return {client, server};
}

void Cluster::SetUp() {
  delete_partitions();  // A run that was killed leaves them.
  ASSERT_EQ(weft("partition create a --address 10.9.0.1 --address fd09::1"), 0);
  ASSERT_EQ(weft("partition create b --address 10.9.0.2 --address fd09::2"), 0);
  ASSERT_EQ(weft("partition create c --address 10.9.0.3 --address fd09::3"), 0);
}

void Cluster::TearDown() {
  release_objects();
  Process::end_all();
  delete_partitions();
}

}  // namespace weft::test

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  setenv("RDMAV_ALLOW_DISASSOC_DESTROY", "1", 1);  // For the cases' tidying up.
  weft::test::Process::start_fork_server();
  return RUN_ALL_TESTS();
}
