// Reading settings and other text that people write.
#pragma once

#include <charconv>
#include <string>
#include <string_view>

namespace weft::os {

// The value of an environment variable, or nothing. A setuid program sees none.
std::string setting(const char* variable);

// A variable that is 0, 1 or unset. Throws EINVAL at anything else.
bool switch_is_on(const char* variable);

std::string_view trimmed(std::string_view text);

// Removes what comes before the first `separator` from `text`, and returns it.
std::string_view take_until(std::string_view& text, char separator);

// Equality, whatever the letter case.
bool same_word(std::string_view text, std::string_view word);

std::string lower_case(std::string_view text);

// An integer may be followed by its base.
template <class Number, class... Base>
bool parse_number(std::string_view text, Number& number, Base... base) {
  const char* end = text.data() + text.size();
  const auto result = std::from_chars(text.data(), end, number, base...);
  return result.ec == std::errc() && result.ptr == end;
}

}  // namespace weft::os
