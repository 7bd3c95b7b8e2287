#include "cm/machine.h"

#include <gtest/gtest.h>

#include <vector>

#include "cm/timing.h"

namespace weft::cm {
namespace {

using namespace std::chrono_literals;
using wire::CmMessage;
using wire::CmType;
using Kinds = std::vector<EventKind>;
using Types = std::vector<CmType>;
using enum EventKind;

const os::IpAddress kHostA = *os::IpAddress::parse("10.0.0.1");
const os::IpAddress kHostB = *os::IpAddress::parse("10.0.0.2");
const Path kFromA{true, kHostA, kHostB};
const Path kFromB{true, kHostB, kHostA};

struct Side {
  explicit Side(uint32_t first_id) : machine([next = first_id]() mutable { return next++; }) {}

  Kinds events() {
    Kinds kinds;
    while (const auto event = machine.poll_event()) {
      kinds.push_back(event->kind);
      if (event->kind == kRequest) id = event->id;
      if (event->message) cause = *event->message;
    }
    return kinds;
  }

  // Takes what it has sent, which is then lost unless it is passed on.
  Types sent() {
    Types types;
    in_flight.clear();
    while (const auto datagram = machine.poll_datagram()) {
      types.push_back(datagram->message.type);
      in_flight.push_back(datagram->message);
    }
    return types;
  }

  Machine machine;
  CommId id = 0;
  CmMessage cause;
  std::vector<CmMessage> in_flight;
};

class CmMachine : public testing::Test {
 protected:
  static CmMessage request(uint32_t qpn = 11, CmType type = CmType::kReq) {
    return {.type = type,
            .qpn = qpn,
            .receiver_response_time = kResponseTime,
            .sender_response_time = kResponseTime,
            .max_cm_retries = kMaxRetries};
  }

  void repeat(Side& from) {
    Side& to = &from == &a ? b : a;
    for (const CmMessage& message : from.in_flight) {
      to.machine.handle_message(now, &from == &a ? kFromB : kFromA, message);
    }
  }
  Types pass(Side& from) {
    Types types = from.sent();
    repeat(from);
    return types;
  }

  void advance(os::Duration time) {
    const os::Time end = now + time;
    while (now < end) {
      now = std::min({end, a.machine.next_deadline(), b.machine.next_deadline()});
      a.machine.handle_deadline(now);
      b.machine.handle_deadline(now);
    }
  }

  void send_request(const CmMessage& message = request()) {
    a.id = a.machine.open(now, {.active = true, .path = kFromA, .request = message});
  }
  void deliver_request(const CmMessage& message = request()) {
    send_request(message);
    pass(a);
    ASSERT_EQ(b.events(), Kinds{kRequest});
  }
  void deliver_reply() {
    deliver_request();
    b.machine.accept(now, b.id, {.qpn = 22});
    ASSERT_EQ(pass(b), Types{CmType::kRep});
    ASSERT_EQ(a.events(), Kinds{kReply});
  }
  void establish() {
    deliver_reply();
    a.machine.confirm(now, a.id);
    ASSERT_EQ(pass(a), Types{CmType::kRtu});
    ASSERT_EQ(b.events(), Kinds{kEstablished});
  }

  os::Time now{1s};
  Side a{100};
  Side b{200};
};

TEST_F(CmMachine, ConnectsAndDisconnects) {
  establish();
  EXPECT_EQ(a.machine.next_deadline(), os::kNever);
  EXPECT_EQ(b.machine.next_deadline(), os::kNever);

  a.machine.disconnect(now, a.id);
  EXPECT_EQ(pass(a), Types{CmType::kDreq});
  EXPECT_EQ(b.events(), Kinds{kDisconnectRequested});
  EXPECT_EQ(b.sent(), Types{});
  b.machine.disconnect(now, b.id);
  EXPECT_EQ(pass(b), Types{CmType::kDrep});
  EXPECT_EQ(a.events(), Kinds{kDisconnected});

  advance(1s);
  for (Side* side : {&a, &b}) {
    EXPECT_EQ(side->events(), Kinds{kTimewaitOver});
    side->machine.release(now, side->id);
    EXPECT_EQ(side->machine.size(), 0U);
  }
}

TEST_F(CmMachine, GivesUpNoSoonerThanLinuxAndSaysSo) {
  send_request();
  advance(duration_of(kResponseTime) * (kMaxRetries + 1) - 1ms);
  EXPECT_EQ(a.events(), Kinds{});
  EXPECT_GT(a.sent().size(), kMaxRetries);
  advance(1ms);
  EXPECT_EQ(a.events(), Kinds{kTimedOut});
  EXPECT_EQ(a.sent(), Types{CmType::kRej});
}

TEST_F(CmMachine, ARepeatedRequestBuysTimeOnce) {
  deliver_request();
  repeat(a);
  EXPECT_EQ(b.events(), Kinds{});
  EXPECT_EQ(pass(b), Types{CmType::kMra});
  advance(10min);
  EXPECT_EQ(a.events(), Kinds{});
  repeat(b);
  advance(10min);
  EXPECT_EQ(a.events(), Kinds{kTimedOut});
}

TEST_F(CmMachine, ALostRtuIsSentAgain) {
  deliver_reply();
  a.machine.confirm(now, a.id);
  a.sent();
  advance(kFirstResend);
  EXPECT_EQ(pass(b), Types{CmType::kRep});
  EXPECT_EQ(a.events(), Kinds{});
  EXPECT_EQ(pass(a), Types{CmType::kRtu});
  EXPECT_EQ(b.events(), Kinds{kEstablished});
}

TEST_F(CmMachine, DataStandsInForTheRtu) {
  deliver_reply();
  b.machine.assume_established(now, b.id);
  a.machine.confirm(now, a.id);
  pass(a);
  EXPECT_EQ(b.events(), Kinds{kEstablished});
}

TEST_F(CmMachine, ALostRejectionIsRepeatedWithoutANewRequest) {
  deliver_request();
  b.machine.reject(now, b.id, {.reason = wire::cm_reason::kConsumer, .private_data = {7}});
  b.machine.release(now, b.id);
  b.sent();
  b.events();
  repeat(a);
  EXPECT_EQ(b.events(), Kinds{});
  pass(b);
  EXPECT_EQ(a.events(), Kinds{kRejected});
  EXPECT_EQ(a.cause.reason, wire::cm_reason::kConsumer);
  EXPECT_EQ(a.cause.private_data[0], 7);
}

TEST_F(CmMachine, ARequesterThatLeavesWithdrawsItsRequest) {
  deliver_request();
  a.machine.release(now, a.id);
  pass(a);
  EXPECT_EQ(b.events(), Kinds{kRejected});
  EXPECT_EQ(b.cause.reason, wire::cm_reason::kTimeout);
  b.machine.accept(now, b.id, {});
  EXPECT_EQ(b.sent(), Types{});
}

TEST_F(CmMachine, AnEndThatLeavesGoesOnDisconnecting) {
  establish();
  a.machine.release(now, a.id);
  a.sent();
  advance(kFirstResend);
  EXPECT_EQ(a.events(), Kinds{});
  EXPECT_EQ(pass(a), Types{CmType::kDreq});
  b.machine.release(now, b.id);
  pass(b);
  EXPECT_EQ(a.events(), Kinds{kFinished});
  advance(1s);
  EXPECT_EQ(a.machine.size() + b.machine.size(), 0U);
}

TEST_F(CmMachine, CrossedDisconnectsEachEndOnce) {
  establish();
  a.machine.disconnect(now, a.id);
  b.machine.disconnect(now, b.id);
  pass(a);
  pass(b);
  pass(a);
  advance(1s);
  EXPECT_EQ(a.events(), (Kinds{kDisconnected, kTimewaitOver}));
  EXPECT_EQ(b.events(), (Kinds{kDisconnected, kTimewaitOver}));
}

TEST_F(CmMachine, AnUnansweredDisconnectTimesOut) {
  establish();
  a.machine.disconnect(now, a.id);
  advance(2min);
  EXPECT_EQ(a.events(), (Kinds{kDisconnectTimedOut, kTimewaitOver}));
}

TEST_F(CmMachine, APeerThatHasForgottenUsEndsTheStaleConnection) {
  establish();
  send_request();  // With the same QP.
  pass(a);
  EXPECT_EQ(b.events(), Kinds{});
  EXPECT_EQ(pass(b), (Types{CmType::kDreq, CmType::kRej}));
  EXPECT_EQ(a.events(), (Kinds{kDisconnectRequested, kRejected}));
  EXPECT_EQ(a.cause.reason, wire::cm_reason::kStaleConnection);
  deliver_request();
}

TEST_F(CmMachine, OnlyThePeerCanEndAConnection) {
  establish();
  const CmMessage genuine{.type = CmType::kDreq, .sender_id = a.id, .receiver_id = b.id, .qpn = 22};
  CmMessage wrong_sender = genuine;
  ++wrong_sender.sender_id;
  CmMessage wrong_qp = genuine;
  ++wrong_qp.qpn;
  b.machine.handle_message(now, kFromB, wrong_sender);
  b.machine.handle_message(now, kFromB, wrong_qp);
  b.machine.handle_message(now, {true, kHostB, *os::IpAddress::parse("10.0.0.3")}, genuine);
  b.machine.handle_message(now, {}, genuine);
  EXPECT_EQ(b.events(), Kinds{});
  b.machine.handle_message(now, kFromB, genuine);
  EXPECT_EQ(b.events(), Kinds{kDisconnectRequested});
}

TEST_F(CmMachine, HalfOpenConnectionsAreBoundedInNumberAndTime) {
  CmMessage flood = request();
  flood.sender_response_time = 31;
  for (uint32_t i = 1; i <= Machine::kMaxHalfOpen + 10; ++i) {
    flood.sender_id = flood.qpn = i;
    b.machine.handle_message(now, kFromB, flood);
  }
  EXPECT_EQ(b.events().size(), Machine::kMaxHalfOpen);

  b.machine.accept(now, b.id, {});
  advance(70s);
  EXPECT_EQ(b.events(), Kinds{kTimedOut});
  b.machine.handle_message(now, kFromB, flood);
  EXPECT_EQ(b.events(), Kinds{kRequest});
  advance(20min);
  EXPECT_EQ(b.events(), Kinds(Machine::kMaxHalfOpen, kTimedOut));
}

TEST_F(CmMachine, AnsweredLookupsAreNotHalfOpen) {
  CmMessage lookup = request(0, CmType::kSidrReq);
  for (lookup.sender_id = 1; lookup.sender_id < Machine::kMaxHalfOpen + 10; ++lookup.sender_id) {
    b.machine.handle_message(now, kFromB, lookup);
    ASSERT_EQ(b.events(), Kinds{kRequest});
    b.machine.accept(now, b.id, {});
  }
}

TEST_F(CmMachine, ALookupIsAnsweredOnceHoweverOftenItIsAsked) {
  deliver_request(request(0, CmType::kSidrReq));
  repeat(a);
  b.machine.accept(now, b.id, {.qpn = 22, .qkey = 5});
  EXPECT_EQ(b.sent(), Types{CmType::kSidrRep});
  repeat(a);
  EXPECT_EQ(b.events(), Kinds{});
  pass(b);
  repeat(b);
  EXPECT_EQ(a.events(), Kinds{kLookupAnswered});
  EXPECT_EQ(a.cause.qpn, 22U);
}

TEST_F(CmMachine, ASuccessorCarriesOnFromTheRecord) {
  establish();
  Side successor(300);
  EXPECT_EQ(successor.machine.open(now, *b.machine.find(b.id)), b.id);
  successor.machine.disconnect(now, b.id);
  successor.sent();
  repeat(successor);
  EXPECT_EQ(a.events(), Kinds{kDisconnectRequested});
}

}  // namespace
}  // namespace weft::cm
