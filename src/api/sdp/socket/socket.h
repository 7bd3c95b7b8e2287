// A TCP socket whose bytes may travel by SDP.
//
// The kernel's connection is always made, and keeps the descriptor, addresses, options and backlog.
// Once both ends use it, its bytes move to SDP. Whenever SDP ends, the kernel has the last word, so
// errors and end of file are TCP's own. Calls return a count or a negative errno value.
#pragma once

#include <sys/socket.h>

#include "api/sdp/rdma/door.h"
#include "api/sdp/socket/cursor.h"
#include "api/sdp/socket/share.h"
#include "api/sdp/socket/stand_in.h"
#include "api/sdp/socket/table.h"
#include "api/sdp/socket/wait.h"
#include "api/sdp/status/publisher.h"

namespace weft::sdp {

// The call must be made, or finished, on the kernel's socket.
inline constexpr ssize_t kAskKernel = -4096;

class Socket final : public Description, public Handler {
 public:
  static constexpr Kind kKind = Kind::kSocket;

  Socket();
  ~Socket() override;
  std::shared_ptr<Socket> shared() { return std::static_pointer_cast<Socket>(shared_from_this()); }
  // With those that the program has closed, but that still have bytes to deliver.
  static std::vector<std::shared_ptr<Socket>> all();
  // Whether some socket depends on events other than completions.
  static bool any_in_transition() { return in_transition_ > 0; }

  // Setting up (setup.cpp). Each is told what the kernel has done, or is about to do.
  int before_connect(const sockaddr* address, socklen_t size);
  void after_connect(Guard& guard);
  int confirm_connect(Guard& guard);
  void after_listen();
  bool has_port() const;
  bool is_fresh() const { return phase_ == Phase::kFresh; }
  bool takes_sdp_clients() const { return phase_ == Phase::kListening && door_; }
  // False if the connection is not to be had.
  bool after_accept(int fd);
  // Comes before any call that reads, writes or waits. The first moves the connection to SDP.
  void use(Guard& guard) {
    if (phase_ <= Phase::kUnused) begin(guard);
  }

  // In a virtual partition (partition.cpp), where these take the place of the kernel's calls.
  int bind_in_partition(const sockaddr* address, socklen_t size);
  int before_listen_in_partition();
  int connect_in_partition(Guard& guard, const sockaddr* address, socklen_t size);
  const StandIn* stand_in();

  // Data (transfer.cpp). With kAskKernel, the cursor says how much is done already.
  ssize_t send(Guard& guard, Cursor& data, int flags);
  ssize_t send_file(Guard& guard, int file, off_t& offset, size_t size);
  ssize_t receive(Guard& guard, Cursor& room, int flags);
  ssize_t shutdown(Guard& guard, int how);
  ssize_t count(Guard& guard, unsigned long request);  // For ioctl().

  // Readiness (readiness.cpp).
  bool is_managed() const { return phase_ >= Phase::kUnused && phase_ != Phase::kPlain; }
  uint32_t readiness();
  void add_observer(Observer& observer) { observers_.push_back(&observer); }
  void remove_observer(Observer& observer) { std::erase(observers_, &observer); }
  const std::vector<Observer*>& observers() const { return observers_; }
  void forget_options() { options_.reset(); }
  // We set SO_LINGER ourselves at times, and keep the program's value here meanwhile.
  linger* hidden_linger() { return reset_if_killed_ ? &linger_ : nullptr; }

  // Going back to TCP (release.cpp). release() returns once the descriptor is an ordinary one.
  void release(Guard& guard, Fallback reason);
  void release_if_wanted();
  void disconnect();
  void linger_after_close(Guard& guard);
  static void share_all();
  void after_fork();
  void before_exec(Guard& guard);
  void before_exit(Guard& guard, os::Time exit_began);

 private:
  // A socket only moves down this list.
  enum class Phase {
    kFresh,
    kListening,
    kUnused,
    kConnecting,  // Waits for the kernel's connection.
    kOffering,    // A client has sent its Hello, or a server expects one. Either may still give up.
    kAccepted,    // A server has answered, and waits for the client's first message.
    kSdp,
    kSettling,  // SDP has ended. The kernel's connection will tell how.
    kDraining,  // On TCP, with bytes left in our queues.
    kPlain,
  };
  struct Options {
    bool nonblocking = false;
    bool urgent_inline = false;
    os::Duration send_timeout{};
    os::Duration receive_timeout{};
  };
  struct Urgent {
    uint64_t position = 0;
    bool read = false;
  };

  // setup.cpp
  void begin(Guard& guard);
  bool claim();
  void start_handshake();
  void say_hello();
  bool has_been_brief() const;
  void remember_length();
  void make_connection();
  void welcome(Request request);
  void advance_handshake();
  void take_over();
  void give_up(Fallback reason);
  void decline();

  // partition.cpp
  template <class Call>
  int change_stand_in(Call call);
  bool outlasts_refusal();
  void reset_for_want_of_tcp(Fallback reason);

  // socket.cpp
  void on_close(int fd, bool still_open) override;
  void on_fd(int fd, uint32_t events) override;
  void on_deadline() override;
  void enter(Phase phase, os::Duration limit = {});
  void set_in_transition(bool value);
  void update();
  void advance_stream();
  void abort_stream();
  void end_stream();
  void advance_settling();
  void advance_draining();
  void flush_to_kernel();
  void become_plain();
  void reset(const std::string& why);
  void reset_in_kernel(const std::string& why) const;
  void protect_queued_bytes();
  void set_linger(linger value) const;
  void schedule(os::Time& slot, os::Duration delay);
  void watch_kernel_socket();
  void watch_for_room();
  void unwatch_kernel_socket();
  int fd() const { return fds().empty() ? kept_.get() : fds().front(); }
  Stream& stream() { return connection_->stream(); }
  SocketRecord& record();

  // release.cpp
  void close_last(int fd);
  void advance_closing();
  void start_release(Fallback reason);
  void wait_until(Guard& guard, const std::function<bool()>& done, os::Time since = os::now());
  bool replace_with_leftovers();
  bool has_other_holders() const { return share_ && share_->holders > 1; }
  bool undelivered() const;

  // transfer.cpp
  template <class Fill>
  ssize_t send_with(Guard& guard, int flags, Fill fill);
  Wait::Signals offer(Guard& guard, Cursor& data);
  Wait::Signals lend(Guard& guard, Cursor& room);
  ssize_t take(Cursor& room, int flags);
  ssize_t take_from_kernel(Cursor& room, int flags);
  ssize_t take_from_queue(Cursor& room, int flags);
  ssize_t take_urgent(Cursor& room, int flags);

  // readiness.cpp
  const Options& options();
  short kernel_readiness() const;
  size_t send_room() const;
  bool reads_from_kernel_first() const;
  bool at_end_of_file() const;
  bool is_at_mark() const;
  size_t readable_before_mark();
  void notify_changes();
  void notify(uint32_t events);
  void track_urgent();

  static inline constinit int in_transition_ = 0;

  Phase phase_ = Phase::kFresh;
  bool counted_in_transition_ = false;
  Queues queues_;
  std::unique_ptr<Connection> connection_;
  std::vector<Observer*> observers_;
  std::optional<Options> options_;

  SocketRecord identity_;
  Publisher::Record record_;
  Family family_ = Family::kBoth;
  sockaddr_storage server_{};
  bool server_is_local_ = false;
  std::optional<StandIn> stand_in_;
  std::shared_ptr<Door> door_;
  bool expected_at_door_ = false;
  std::shared_ptr<Share> share_;
  Fallback fallback_ = Fallback::kNone;

  bool holding_ = false;  // Written bytes wait for the handshake.
  bool has_held_ = false;
  bool hello_put_off_ = false;
  bool took_over_ = false;
  uint64_t writes_ = 0;
  std::optional<uint64_t> peer_took_over_at_;
  bool write_shut_ = false;
  bool read_shut_ = false;
  bool peer_finished_ = false;
  bool kernel_ended_ = false;  // The kernel has seen the peer's FIN or reset.
  bool kernel_failed_ = false;
  bool dropped_ = false;       // SDP ended with bytes that the peer may not have.
  bool sent_unheard_ = false;  // SDP ended with bytes that the peer's program will never see.

  uint64_t announced_tail_ = 0;
  bool announced_end_ = false;
  bool wants_room_ = false;
  std::optional<Urgent> urgent_;
  Phase announced_phase_ = Phase::kFresh;
  Mode reported_mode_ = Mode::kCombined;

  // While a call has given its own buffer to zero copy, and how far it has got.
  bool offering_ = false;
  bool lending_ = false;
  size_t offer_taken_ = 0;
  size_t loan_filled_ = 0;

  bool reset_if_killed_ = false;
  bool wrote_lately_ = false;
  linger linger_{};

  bool releasing_ = false;
  std::atomic<bool> wanted_{false};  // By a child of vfork().
  bool left_share_ = false;
  bool kernel_tells_end_ = false;  // The peer learns of the close when the last holder has closed.
  bool closed_ = false;
  bool aborting_ = false;
  os::Fd kept_;  // The kernel's socket, after the program has closed it.
  std::shared_ptr<Socket> self_;
  int watched_ = -1;
  bool watches_room_ = false;

  os::Time phase_ends_ = os::kNever;
  os::Time hold_ends_ = os::kNever;
  os::Time quiet_check_ = os::kNever;
  os::Time transition_ends_ = os::kNever;
};

}  // namespace weft::sdp
