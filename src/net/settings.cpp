#include "net/settings.h"

#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <climits>
#include <cstdlib>

#include "os/error.h"

namespace weft::net {
namespace {

constexpr double kMaxDelayMilliseconds = 60'000;

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view kBlanks = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(kBlanks), text.size()));
  return text.substr(0, text.find_last_not_of(kBlanks) + 1);
}

// Removes what comes before the first `separator` from `text`, and returns it.
std::string_view take_until(std::string_view& text, char separator) {
  const std::string_view item = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(item.size() + 1, text.size()));
  return item;
}

bool same_word(std::string_view text, std::string_view word) {
  return text.size() == word.size() && strncasecmp(text.data(), word.data(), word.size()) == 0;
}

template <class Number>
bool parse_number(std::string_view text, Number& number) {
  const char* end = text.data() + text.size();
  const auto result = std::from_chars(text.data(), end, number);
  return result.ec == std::errc() && result.ptr == end;
}

double parse_probability(std::string_view name, std::string_view text) {
  const bool percent = text.ends_with('%');
  double value = -1;
  const bool parsed = parse_number(text.substr(0, text.size() - percent), value);
  if (percent) value /= 100;
  if (parsed && value >= 0 && value <= 1) return value;
  os::fail(EINVAL, "{} takes a probability from 0 to 1, such as 0.02 or 2%, not '{}'", name, text);
}

os::Duration parse_delay(std::string_view text) {
  double value = -1;
  const bool parsed = parse_number(text.substr(0, text.size() - 2 * text.ends_with("ms")), value);
  if (parsed && value >= 0 && value <= kMaxDelayMilliseconds) {
    return os::Duration(static_cast<int64_t>(value * 1e6));
  }
  os::fail(EINVAL, "delay takes milliseconds from 0 to {}, not '{}'", kMaxDelayMilliseconds, text);
}

std::string variable(const char* name) {
  const char* value = secure_getenv(name);
  return value != nullptr ? value : "";
}

// The broker works in another directory.
std::string absolute(const std::string& path) {
  char directory[PATH_MAX];
  if (path.empty() || path[0] == '/' || getcwd(directory, sizeof directory) == nullptr) return path;
  return directory + ("/" + path);
}

template <class Value>
Value parse_variable(const char* name, std::string_view text) {
  try {
    return Value::parse(text);
  } catch (const os::Error& error) {
    os::fail(error.code(), "{}: {}", name, error.what());
  }
}

}  // namespace

AllowList AllowList::parse(std::string_view text) {
  AllowList list;
  // Stray commas alone must not pass for the empty list, which allows everyone.
  for (text = trimmed(text); !text.empty();) {
    const std::string_view item = trimmed(take_until(text, ','));
    std::string_view length = item;
    const std::string host(take_until(length, '/'));
    const auto address = os::IpAddress::parse(host);
    const unsigned width = host.find(':') == std::string::npos ? 32 : 128;
    unsigned bits = width;
    if (!address || (host.size() < item.size() && !parse_number(length, bits)) || bits > width) {
      os::fail(EINVAL,
               "expected addresses or prefixes, such as 10.0.0.0/24,fd00::/64, "
               "not '{}'",
               item);
    }
    list.prefixes_.push_back({*address, bits + 128 - width});
  }
  return list;
}

bool AllowList::allows(const os::IpAddress& peer) const {
  const auto holds_peer = [&](const Prefix& prefix) {
    if (prefix.address.is_v4() != peer.is_v4()) return false;
    const unsigned whole = prefix.bits / 8;
    const unsigned rest = prefix.bits % 8;
    return std::equal(peer.bytes.begin(), peer.bytes.begin() + whole,
                      prefix.address.bytes.begin()) &&
           (rest == 0 || (peer.bytes[whole] ^ prefix.address.bytes[whole]) >> (8 - rest) == 0);
  };
  return prefixes_.empty() || std::any_of(prefixes_.begin(), prefixes_.end(), holds_peer);
}

Faults Faults::parse(std::string_view text) {
  Faults faults;
  while (!text.empty()) {
    const std::string_view item = trimmed(take_until(text, ','));
    if (item.empty()) continue;
    std::string_view value = item;
    const std::string_view name = trimmed(take_until(value, '='));
    value = trimmed(value);
    if (same_word(name, "drop")) {
      faults.drop = parse_probability(name, value);
    } else if (same_word(name, "dup")) {
      faults.duplicate = parse_probability(name, value);
    } else if (same_word(name, "reorder")) {
      faults.reorder = parse_probability(name, value);
    } else if (same_word(name, "corrupt")) {
      faults.corrupt = parse_probability(name, value);
    } else if (same_word(name, "delay")) {
      faults.delay = parse_delay(value);
    } else if (!same_word(name, "seed") || !parse_number(value, faults.seed)) {
      os::fail(EINVAL,
               "expected drop=P,dup=P,reorder=P,corrupt=P,delay=MS,seed=N, "
               "not '{}'",
               item);
    }
  }
  return faults;
}

Settings Settings::from_environment() {
  std::string encoded;
  for (const std::string& field :
       {variable("WEFT_NET"), variable("WEFT_TRANSPORT"), variable("WEFT_ALLOW"),
        absolute(variable("WEFT_PCAP")), variable("WEFT_FAULT"),
        std::to_string(current_network_namespace())}) {
    encoded += field + '\0';
  }
  return decode(encoded);
}

Settings Settings::decode(std::string_view encoded) {
  Settings settings;
  settings.encoded_ = encoded;
  settings.interface = trimmed(take_until(encoded, '\0'));
  settings.force_roce = same_word(trimmed(take_until(encoded, '\0')), "roce");
  settings.allowed = parse_variable<AllowList>("WEFT_ALLOW", take_until(encoded, '\0'));
  settings.capture_file = take_until(encoded, '\0');
  settings.faults = parse_variable<Faults>("WEFT_FAULT", take_until(encoded, '\0'));
  parse_number(take_until(encoded, '\0'), settings.network_namespace);
  return settings;
}

uint64_t current_network_namespace() {
  struct stat status {};
  return stat("/proc/thread-self/ns/net", &status) == 0 ? status.st_ino : 0;
}

}  // namespace weft::net
