#include "os/parse.h"

#include <algorithm>
#include <cerrno>
#include <cstdlib>

#include "os/error.h"

namespace weft::os {

std::string setting(const char* variable) {
  const char* value = secure_getenv(variable);
  return value != nullptr ? value : "";
}

bool switch_is_on(const char* variable) {
  const std::string value = setting(variable);
  if (!value.empty() && value != "0" && value != "1") {
    fail(EINVAL, "{} takes 0 or 1, not '{}'", variable, value);
  }
  return value == "1";
}

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view kBlanks = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(kBlanks), text.size()));
  return text.substr(0, text.find_last_not_of(kBlanks) + 1);
}

std::string_view take_until(std::string_view& text, char separator) {
  const std::string_view item = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(item.size() + 1, text.size()));
  return item;
}

bool same_word(std::string_view text, std::string_view word) {
  return lower_case(text) == lower_case(word);
}

// Not tolower(), which follows the program's locale.
std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) {
    if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
  }
  return lower;
}

}  // namespace weft::os
