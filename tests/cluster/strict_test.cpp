// What --strict must let pass. The gallery has what it must find.
#include "cluster/cluster.h"

namespace weft::test {

using Strict = Cluster;

// Over RoCE the reply may come before the acknowledgement.
TEST_F(Strict, ABufferMayBeReusedOnceThePeerHasReplied) {
  const Side a = Side::open(spawn_with("WEFT_STRICT", "1")), b = Side::open(Process::spawn());
  connect(a, b);
  const Bytes outbox = a.memory.first(8), inbox = a.memory.at(8, 8), mirror = b.memory.first(8);
  for (const Bytes& bytes : {outbox, inbox, mirror}) bytes.store(0);
  ASSERT_EQ(weft("explain --clear"), 0);

  constexpr uint64_t kRounds = 50;
  b.start([=](const Side& own) {
    for (uint64_t round = 1; round <= kRounds; ++round) {
      if (!eventually([&] { return mirror.load() == round; })) abandon("no write came");
      own.perform(op::write(mirror, inbox));
    }
  });
  a.run([=](const Side& own) {
    for (uint64_t round = 1; round <= kRounds; ++round) {
      outbox.store(round);
      own.post(op::write(outbox, mirror).unsignaled());
      if (!eventually([&] { return inbox.load() == round; })) abandon("no reply came");
    }
  });
  b.process.finish();
  for (const Bytes& bytes : {outbox, inbox, mirror}) bytes.allow_changes();
  EXPECT_EQ(weft("explain | grep send-buffer"), 1);
}

}  // namespace weft::test
