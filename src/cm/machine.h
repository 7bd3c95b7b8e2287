// The InfiniBand connection manager, with no I/O: it is given commands, messages and the time.
//
// After any call, take every datagram with poll_datagram(), then every event with poll_event(), and
// call handle_deadline() by next_deadline(). Each end, whether it came from open() or a kRequest
// event, must in the end be given to release(), refuse() or ignore().
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <unordered_map>

#include "cm/record.h"
#include "os/clock.h"

namespace weft::cm {

struct Datagram {
  CommId from = 0;  // Zero if it answers for an end that does not exist.
  Path path;
  wire::CmMessage message;
};

struct Event {
  CommId id = 0;
  EventKind kind{};
  std::optional<wire::CmMessage> message;
};

class Machine {
 public:
  // Requests from the network that have not led to a connection. Further ones are dropped.
  static constexpr size_t kMaxHalfOpen = 4096;

  // `random` gives the ids, which a remote peer must not be able to guess.
  explicit Machine(std::function<uint32_t()> random) : random_(std::move(random)) {}

  // Adds an end: a new one in kRequestSent, or one in any state that an earlier machine had.
  // Returns its id, which is the record's if that is free. Whatever it is waiting for an answer to
  // is sent, now or, if `paused`, by resume().
  CommId open(os::Time now, Record record, bool paused = false);
  void resume(os::Time now, CommId id);

  // Each of these does nothing unless the end is in a state that allows it, since the peer may have
  // got there first. The machine fills in the messages' types and ids.
  void accept(os::Time now, CommId id, const wire::CmMessage& reply);
  void reject(os::Time now, CommId id, const wire::CmMessage& reason_and_data);
  void confirm(os::Time now, CommId id);
  // Data has come before the RTU.
  void assume_established(os::Time now, CommId id);
  // Sends the DREQ, as soon as the connection is established, or answers the peer's.
  void disconnect(os::Time now, CommId id);

  // The owner has gone. The peer is told, and no event but kFinished follows.
  void release(os::Time now, CommId id);
  // Two ways to be rid of a request and keep no state. An ignored one will be sent again.
  void refuse(os::Time now, CommId id, uint16_t reason);
  void ignore(CommId id);

  // Until end_orphans(), a reply to an end that is missing may be for one that is yet to be opened.
  void expect_survivors() { expects_survivors_ = true; }
  // Ends each connection within the fabric whose other end is missing: for use once all the ends of
  // an earlier machine have been opened.
  void end_orphans(os::Time now);

  void handle_message(os::Time now, const Path& path, const wire::CmMessage& message);
  void handle_deadline(os::Time now);
  os::Time next_deadline() const;

  std::optional<Datagram> poll_datagram();
  std::optional<Event> poll_event();

  const Record* find(CommId id) const;
  size_t size() const { return ends_.size(); }

 private:
  struct End : Record {
    // What is sent again: while it is unanswered, or when the peer shows that it was lost.
    std::optional<wire::CmMessage> last_sent;
    os::Time deadline = os::kNever;
    os::Time give_up_at = os::kNever;
    os::Duration resend_after{};
    bool peer_asked_for_time = false;
    bool released = false;
    bool half_open = false;
    uint64_t disconnect_transaction = 0;
  };
  using PeerKey = std::pair<Path, uint32_t>;
  using PeerIndex = std::map<PeerKey, CommId>;

  // machine.cpp: the tables and the timers.
  End* find_end(CommId id);
  End* find_in(const PeerIndex& index, const Path& path, uint32_t key);
  End& insert(Record record);
  void index_peer(const End& end);
  static void unindex(PeerIndex& index, const End& end, uint32_t key);
  void erase(End& end);
  void enter(os::Time now, End& end, State state);
  void report(os::Time now, End& end, EventKind kind,
              const std::optional<wire::CmMessage>& message = std::nullopt);
  void set_deadline(End& end, os::Time deadline);
  void await_answer(os::Time now, End& end);
  void give_up(os::Time now, End& end);

  // commands.cpp: what an end says.
  static wire::CmMessage compose(const End& end, wire::CmType type, wire::CmMessage message = {});
  static wire::CmMessage compose_rejection(const End& end, wire::CmMessage message);
  void send(End& end, const wire::CmMessage& message);
  void resend(const End& end);
  void establish(os::Time now, End& end);
  void start_disconnecting(os::Time now, End& end);
  void answer_disconnect(End& end);

  // arrivals.cpp: what it hears.
  End* addressee(const Path& path, const wire::CmMessage& message);
  void on_request(os::Time now, const Path& path, const wire::CmMessage& request);
  void on_repeated_request(End& end);
  void on_reply(os::Time now, End& end, const wire::CmMessage& reply);
  void on_receipt(os::Time now, End& end, const wire::CmMessage& receipt);
  void on_disconnect_request(os::Time now, End& end, const wire::CmMessage& request);
  void on_stray(const Path& path, const wire::CmMessage& message);
  void ask_for_time(const End& end, wire::CmSubject subject);
  bool replaces_stale_connection(os::Time now, const Path& path, uint32_t peer_qpn);

  std::function<uint32_t()> random_;
  std::unordered_map<CommId, End> ends_;
  PeerIndex by_peer_id_;   // Finds repeated requests.
  PeerIndex by_peer_qpn_;  // Finds connections whose peer has forgotten them.
  std::set<std::pair<os::Time, CommId>> deadlines_;
  size_t half_open_ = 0;
  bool expects_survivors_ = false;
  std::deque<Datagram> datagrams_;
  std::deque<Event> events_;
};

}  // namespace weft::cm
