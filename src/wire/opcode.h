// InfiniBand transport opcodes, and what each says about its packet.
#pragma once

#include <cstdint>

namespace weft::wire {

// The top three bits of an opcode.
enum class Service : uint8_t { kRc = 0x00, kUc = 0x20, kUd = 0x60, kXrc = 0xa0 };

// The low five bits.
enum class Opcode : uint8_t {
  kSendFirst = 0x00,
  kSendMiddle = 0x01,
  kSendLast = 0x02,
  kSendLastImmediate = 0x03,
  kSendOnly = 0x04,
  kSendOnlyImmediate = 0x05,
  kWriteFirst = 0x06,
  kWriteMiddle = 0x07,
  kWriteLast = 0x08,
  kWriteLastImmediate = 0x09,
  kWriteOnly = 0x0a,
  kWriteOnlyImmediate = 0x0b,
  kReadRequest = 0x0c,
  kReadResponseFirst = 0x0d,
  kReadResponseMiddle = 0x0e,
  kReadResponseLast = 0x0f,
  kReadResponseOnly = 0x10,
  kAcknowledge = 0x11,
  kAtomicAcknowledge = 0x12,
  kCompareSwap = 0x13,
  kFetchAdd = 0x14,
  kSendLastInvalidate = 0x16,
  kSendOnlyInvalidate = 0x17,
  kAtomicWrite = 0x1d,
};

// Properties of an opcode, as bits.
enum Trait : uint16_t {
  kFirst = 1 << 0,  // An "only" packet is both first and last.
  kLast = 1 << 1,
  kSend = 1 << 2,
  kWrite = 1 << 3,
  kResponse = 1 << 4,
  kHasPayload = 1 << 5,
  kHasReth = 1 << 6,
  kHasAtomicEth = 1 << 7,
  kHasAeth = 1 << 8,
  kHasAtomicAckEth = 1 << 9,
  kHasImmediate = 1 << 10,
  kHasInvalidate = 1 << 11,
};

// Zero for a value that is not an opcode.
constexpr unsigned traits_of(Opcode opcode) {
  constexpr unsigned kOnly = kFirst | kLast;
  constexpr unsigned kSendData = kSend | kHasPayload;
  constexpr unsigned kWriteData = kWrite | kHasPayload;
  constexpr unsigned kReadData = kResponse | kHasPayload;
  switch (opcode) {
    case Opcode::kSendFirst: return kSendData | kFirst;
    case Opcode::kSendMiddle: return kSendData;
    case Opcode::kSendLast: return kSendData | kLast;
    case Opcode::kSendLastImmediate: return kSendData | kLast | kHasImmediate;
    case Opcode::kSendLastInvalidate: return kSendData | kLast | kHasInvalidate;
    case Opcode::kSendOnly: return kSendData | kOnly;
    case Opcode::kSendOnlyImmediate: return kSendData | kOnly | kHasImmediate;
    case Opcode::kSendOnlyInvalidate: return kSendData | kOnly | kHasInvalidate;
    case Opcode::kWriteFirst: return kWriteData | kFirst | kHasReth;
    case Opcode::kWriteMiddle: return kWriteData;
    case Opcode::kWriteLast: return kWriteData | kLast;
    case Opcode::kWriteLastImmediate: return kWriteData | kLast | kHasImmediate;
    case Opcode::kWriteOnly: return kWriteData | kOnly | kHasReth;
    case Opcode::kWriteOnlyImmediate: return kWriteData | kOnly | kHasReth | kHasImmediate;
    case Opcode::kReadRequest: return kOnly | kHasReth;
    case Opcode::kReadResponseFirst: return kReadData | kFirst | kHasAeth;
    case Opcode::kReadResponseMiddle: return kReadData;
    case Opcode::kReadResponseLast: return kReadData | kLast | kHasAeth;
    case Opcode::kReadResponseOnly: return kReadData | kOnly | kHasAeth;
    case Opcode::kAcknowledge: return kResponse | kOnly | kHasAeth;
    case Opcode::kAtomicAcknowledge: return kResponse | kOnly | kHasAeth | kHasAtomicAckEth;
    case Opcode::kCompareSwap:
    case Opcode::kFetchAdd: return kOnly | kHasAtomicEth;
    case Opcode::kAtomicWrite: return kOnly | kHasReth | kHasPayload;
  }
  return 0;
}

constexpr bool service_has(Service service, Opcode opcode) {
  switch (service) {
    case Service::kRc:
    case Service::kXrc: return traits_of(opcode) != 0;
    case Service::kUc: return opcode <= Opcode::kWriteOnlyImmediate;
    case Service::kUd: return opcode == Opcode::kSendOnly || opcode == Opcode::kSendOnlyImmediate;
  }
  return false;
}

// The top three bits of an acknowledgement's syndrome.
enum class AckKind : uint8_t { kAck = 0x00, kReceiverNotReady = 0x20, kNak = 0x60 };

// The low five bits, in a NAK.
enum class NakCode : uint8_t {
  kSequenceError = 0,
  kInvalidRequest = 1,
  kRemoteAccessError = 2,
  kRemoteOperationalError = 3,
};

struct Syndrome {
  AckKind kind = AckKind::kAck;
  uint8_t detail = 0x1f;  // Credits (this value says "not counted"), an RNR timer or a NakCode.

  static Syndrome nak(NakCode code) { return {AckKind::kNak, static_cast<uint8_t>(code)}; }
};

}  // namespace weft::wire
