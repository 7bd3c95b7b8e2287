// The names and numbers that are unique in a fabric.
#pragma once

#include <cstdint>

namespace weft::broker {

// Chosen at random by each process, so that it stays unique when the broker is replaced.
enum class NodeId : uint64_t {};

// Names one client of the broker. It too is random, and kept when the broker is replaced.
enum class ClientId : uint64_t {};
inline constexpr uint64_t kClientIds = uint64_t{1} << 60;

// QP numbers are handed out in blocks: block b holds the numbers from b * kQpnsPerBlock.
inline constexpr uint32_t kQpnsPerBlock = 1024;
inline constexpr uint32_t kQpnBlocks = (1U << 24) / kQpnsPerBlock;

}  // namespace weft::broker
