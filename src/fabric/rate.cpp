#include "fabric/rate.h"

#include <cerrno>
#include <cmath>
#include <optional>

#include "os/error.h"
#include "os/parse.h"

namespace weft::fabric {
namespace {

constexpr double kSlowestRate = 125;  // 1 kbit/s.
constexpr double kFastestRate = 1e15;

// Only the letter case tells Mb from MB, so that much is taken as it is written.
std::optional<double> bytes_in(std::string_view unit) {
  for (const std::string_view ending : {"/s", "ps"}) {
    if (os::lower_case(unit).ends_with(ending)) unit.remove_suffix(ending.size());
  }
  double scale = 1;
  constexpr std::string_view kPrefixes = "kmgt";
  if (const size_t power = kPrefixes.find(os::lower_case(unit.substr(0, 1)));
      !unit.empty() && power != kPrefixes.npos) {
    const bool binary = unit.substr(1).starts_with('i');
    scale = std::pow(binary ? 1024 : 1000, power + 1);
    unit.remove_prefix(binary ? 2 : 1);
  }
  if (unit == "B" || os::same_word(unit, "byte") || os::same_word(unit, "bytes")) return scale;
  if (unit == "b" || os::same_word(unit, "bit") || os::same_word(unit, "bits")) return scale / 8;
  return std::nullopt;
}

}  // namespace

uint64_t parse_rate(std::string_view text) {
  const std::string_view whole = os::trimmed(text);
  const std::string_view digits = whole.substr(0, whole.find_first_not_of("0123456789."));
  const std::optional<double> unit = bytes_in(os::trimmed(whole.substr(digits.size())));
  double number = 0;
  if (!unit || !os::parse_number(digits, number) || number * *unit < kSlowestRate ||
      number * *unit > kFastestRate) {
    os::fail(EINVAL,
             "a rate is a number and a unit, from 1kbit up, such as 10Gbit or 100MB/s, not '{}'",
             text);
  }
  return static_cast<uint64_t>(std::llround(number * *unit));
}

std::string format_rate(uint64_t bytes_per_second) {
  return os::rounded(8 * static_cast<double>(bytes_per_second)) + "bit/s";
}

}  // namespace weft::fabric
