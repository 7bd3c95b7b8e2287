// One end of a conversation: a QP with its CQs and memory, in this process or another.
// Its methods do their work in that process.
#pragma once

#include <infiniband/verbs.h>

#include "support/check.h"
#include "support/device.h"
#include "support/memory.h"
#include "support/objects.h"
#include "support/process.h"
#include "support/request.h"

namespace weft::test {

inline constexpr uint32_t kQkey = 0x11223344;
inline constexpr size_t kGrhSize = 40;
inline constexpr uint8_t kRetryForever = 7;

// Whether to post and poll by the classic calls, or by ibv_qp_ex and ibv_cq_ex.
enum class Form { kClassic, kExtended };

struct QpOptions {
  ibv_qp_type type = IBV_QPT_RC;
  Form form = Form::kClassic;
  uint64_t more_operations = 0;  // For the extended form, beyond those that every device has.
  uint32_t depth = 64;
  int cq_depth = 512;
  bool signal_all = false;
  bool with_channel = false;  // One channel, for the receive CQ and the send CQ.
  ibv_srq* srq = nullptr;
  ibv_cq* cq = nullptr;  // For both queues, in place of a new one each.
};

// The defaults outlast a peer that waits seconds for a processor, and lost packets.
struct LinkOptions {
  unsigned access = kRemoteAccess;
  ibv_mtu mtu = IBV_MTU_1024;
  uint32_t send_psn = 0x123456;
  uint32_t receive_psn = 0x123456;
  uint8_t timeout = 17;
  uint8_t retries = 7;
  uint8_t rnr_retries = kRetryForever;
  uint8_t rnr_timer = 10;  // 0.32 ms
  uint8_t reads = 8;
};

// For tests in which no answer will ever come: three tries of 4 ms.
inline constexpr LinkOptions kImpatient{.timeout = 10, .retries = 2};

// The arguments of one ibv_modify_qp().
struct Transition {
  ibv_qp_attr attributes;
  int mask;
};

// A posted request, whose completion can be asked for.
struct Ticket {
  uint64_t id;
  ibv_wc_opcode opcode;  // IBV_WC_RECV for any receive.
};

Ticket new_ticket(ibv_wc_opcode opcode);

struct Side {
  // Opens the device, and makes a domain, 64 KiB of memory and a QP in RESET.
  static Side open(Process process, const QpOptions& options = {}, Here here = {});
  // The same without the QP and CQs, on a context that is already open.
  static Side on(Process process, ibv_context* context, Here here = {});
  // Another QP, with the same domain and memory.
  Side sibling(const QpOptions& options = {}, Here here = {}) const;

  // Runs `step(*this)` in this side's process; see process.h for what it may capture.
  template <class Step>
  auto run(const Step& step) const {
    return process.run([*this, step] { return step(*this); });
  }
  template <class Step>
  void start(const Step& step) const {
    process.start([*this, step] { step(*this); });
  }

  Bytes allocate(size_t size, unsigned access = kFullAccess, Here here = {}) const;
  ibv_pd* another_pd() const;
  ibv_srq* create_srq(uint32_t depth = 16) const;
  ibv_mw* create_window(ibv_mw_type window_type) const;
  // Makes the CQs, and gives what a QP that uses them is created from.
  ibv_qp_init_attr_ex prepare_qp(const QpOptions& options, Here here = {});
  void adopt_qp(ibv_qp* created, const ibv_qp_cap& granted);
  void destroy_qp(Here here = {}) const;

  // States. The transition carries exactly the attributes that it requires.
  Transition transition_to(ibv_qp_state state, const Side& peer,
                           const LinkOptions& link = {}) const;
  int try_modify(const Transition& transition) const;
  void move_to(ibv_qp_state state, Here here = {}) const;
  // From RESET as far as `last`.
  void connect_to(const Side& peer, const LinkOptions& link = {}, ibv_qp_state last = IBV_QPS_RTS,
                  Here here = {}) const;
  ibv_qp_attr query() const;
  void expect_state(ibv_qp_state state, Here here = {}) const;
  Destination address_of(const Side& peer) const;

  // Posting. Receives go to the SRQ if there is one.
  int try_post(const Request& request, uint64_t id = 0) const;
  int try_receive(const SgeList& buffer, uint64_t id = 0) const;
  Ticket post(const Request& request, Here here = {}) const;
  Ticket receive(const SgeList& buffer, Here here = {}) const;

  // Completions. The ticket's must be the next in its CQ.
  bool poll(ibv_cq* cq, ibv_wc& completion) const;
  ibv_wc next_completion(ibv_cq* cq, Here here = {}) const;
  ibv_wc expect(const Ticket& ticket, ibv_wc_status status = IBV_WC_SUCCESS, Here here = {}) const;
  ibv_wc perform(const Request& request, ibv_wc_status status = IBV_WC_SUCCESS,
                 Here here = {}) const;
  void expect_no_completion(Duration period = kQuietPeriod, Here here = {}) const;

  // Asynchronous events. `element` is the QP, CQ or SRQ that it must be about.
  void expect_event(ibv_event_type event_type, const void* element, Here here = {}) const;
  void expect_no_event(Here here = {}) const;

  Process process;
  ibv_context* context = nullptr;
  ibv_pd* pd = nullptr;
  Gid gid{};
  Bytes memory;
  ibv_comp_channel* channel = nullptr;
  ibv_cq* send_cq = nullptr;
  ibv_cq* receive_cq = nullptr;
  ibv_srq* srq = nullptr;
  ibv_qp* qp = nullptr;
  uint32_t qpn = 0;
  ibv_qp_type type = IBV_QPT_RC;
  ibv_qp_cap capacity{};
  Form form = Form::kClassic;
};

// Takes both from RESET to RTS.
void connect(const Side& one, const Side& other, const LinkOptions& link = {}, Here here = {});

// Shows that a connection works, by one message into bytes of its own.
void expect_delivery(const Side& from, const Side& to, Here here = {});

}  // namespace weft::test
