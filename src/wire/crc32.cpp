#include "wire/crc32.h"

#include <isa-l/crc.h>

#if defined(__x86_64__)
#include <immintrin.h>
#endif

namespace weft::wire {
namespace {

#if defined(__x86_64__)
// ISA-L multiplies 128 bits at a time unless the processor has AVX-512. Many can do 256.
#define WEFT_WIDE_MULTIPLY [[gnu::target("avx2,pclmul,vpclmulqdq")]]

constexpr size_t kBlockBytes = 16;
constexpr size_t kLaneBytes = 2 * kBlockBytes;
constexpr size_t kStrideBytes = 4 * kLaneBytes;

// Carry-less products come out one bit short, which the factors make up for.
template <size_t kExponent>
constexpr int64_t kFactor = int64_t{x_to_the(kExponent)} << 1;

// What `value` adds to the CRC, as a value that lies `kBytes` further on.
template <size_t kBytes>
WEFT_WIDE_MULTIPLY __m128i fold(__m128i value) {
  const __m128i factors = _mm_set_epi64x(kFactor<8 * kBytes - 32>, kFactor<8 * kBytes + 32>);
  return _mm_clmulepi64_si128(value, factors, 0x00) ^ _mm_clmulepi64_si128(value, factors, 0x11);
}

template <size_t kBytes>
WEFT_WIDE_MULTIPLY __m256i fold(__m256i value) {
  const __m256i factors = _mm256_broadcastsi128_si256(
      _mm_set_epi64x(kFactor<8 * kBytes - 32>, kFactor<8 * kBytes + 32>));
  return _mm256_clmulepi64_epi128(value, factors, 0x00) ^
         _mm256_clmulepi64_epi128(value, factors, 0x11);
}

WEFT_WIDE_MULTIPLY __m128i block_at(const uint8_t* bytes) {
  return _mm_loadu_si128(reinterpret_cast<const __m128i*>(bytes));
}

WEFT_WIDE_MULTIPLY __m256i lane(const uint8_t* stride, size_t index) {
  return _mm256_loadu_si256(reinterpret_cast<const __m256i*>(stride) + index);
}

// The first `count` bytes of `block`, behind zeros, which change no CRC.
WEFT_WIDE_MULTIPLY __m128i first_bytes(__m128i block, size_t count) {
  const __m128i places = _mm_setr_epi8(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
  const __m128i shift = _mm_set1_epi8(static_cast<char>(kBlockBytes - count));
  return _mm_shuffle_epi8(block, _mm_subs_epi8(places, shift));
}

WEFT_WIDE_MULTIPLY __m128i low_word_times(__m128i value, int64_t factor) {
  return _mm_clmulepi64_si128(value & _mm_cvtsi32_si128(-1), _mm_cvtsi64_si128(factor), 0x00);
}

// Two more folds, and then Barrett's reduction.
WEFT_WIDE_MULTIPLY uint32_t remainder_of(__m128i value) {
  constexpr int64_t kReciprocal = 0x1f7011641;  // x^64 over the polynomial.
  constexpr int64_t kWholePolynomial = int64_t{kCrcPolynomial} << 1 | 1;
  value =
      _mm_clmulepi64_si128(value, _mm_cvtsi64_si128(kFactor<96>), 0x00) ^ _mm_srli_si128(value, 8);
  value = low_word_times(value, kFactor<64>) ^ _mm_srli_si128(value, 4);
  const __m128i quotient = low_word_times(value, kReciprocal);
  return _mm_extract_epi32(value ^ low_word_times(quotient, kWholePolynomial), 1);
}

// The length is a multiple of 4, and more than a stride.
WEFT_WIDE_MULTIPLY uint32_t crc32_by_folding(uint32_t crc, std::span<const uint8_t> bytes) {
  const uint8_t* const end = bytes.data() + bytes.size();
  const size_t odd_bytes = (bytes.size() - 1) % kBlockBytes + 1;
  __m128i head =
      first_bytes(block_at(bytes.data()) ^ _mm_cvtsi32_si128(static_cast<int>(~crc)), odd_bytes);
  const uint8_t* next = bytes.data() + odd_bytes;
  for (; (end - next) % kStrideBytes != 0; next += kBlockBytes) {
    head = fold<kBlockBytes>(head) ^ block_at(next);
  }

  __m256i first = lane(next, 0) ^ _mm256_zextsi128_si256(fold<kBlockBytes>(head));
  __m256i second = lane(next, 1);
  __m256i third = lane(next, 2);
  __m256i fourth = lane(next, 3);
  while ((next += kStrideBytes) != end) {
    first = fold<kStrideBytes>(first) ^ lane(next, 0);
    second = fold<kStrideBytes>(second) ^ lane(next, 1);
    third = fold<kStrideBytes>(third) ^ lane(next, 2);
    fourth = fold<kStrideBytes>(fourth) ^ lane(next, 3);
  }
  const __m256i all =
      fold<3 * kLaneBytes>(first) ^ fold<2 * kLaneBytes>(second) ^ fold<kLaneBytes>(third) ^ fourth;
  return ~remainder_of(fold<kBlockBytes>(_mm256_castsi256_si128(all)) ^
                       _mm256_extracti128_si256(all, 1));
}

bool beats_isal() {
  __builtin_cpu_init();
  return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("vpclmulqdq") &&
         !__builtin_cpu_supports("avx512f");
}
#endif

}  // namespace

uint32_t crc32(uint32_t crc, std::span<const uint8_t> bytes) {
#if defined(__x86_64__)
  static const bool folds = beats_isal();
  if (folds && bytes.size() > kStrideBytes && bytes.size() % 4 == 0)
    return crc32_by_folding(crc, bytes);
#endif
  return crc32_gzip_refl(crc, bytes.data(), bytes.size());
}

}  // namespace weft::wire
