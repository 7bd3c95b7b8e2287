// Wide text and Microsoft's format strings, on a C library whose streams stay narrow.
#define WEFT_KEEP_PRINTF
#include <tchar.h>

#include <algorithm>
#include <climits>
#include <clocale>
#include <cstdarg>
#include <string>
#include <string_view>
#include <vector>

namespace {

// Wide characters convert as UTF-8 within its scope, whatever the program's locale.
class Utf8Scope {
 public:
  Utf8Scope() {
    static const locale_t utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
    previous_ = uselocale(utf8);
  }
  Utf8Scope(const Utf8Scope&) = delete;
  Utf8Scope& operator=(const Utf8Scope&) = delete;
  ~Utf8Scope() { uselocale(previous_); }

 private:
  locale_t previous_;
};

std::string to_narrow(std::wstring_view text) {
  const Utf8Scope utf8;
  std::string narrow;
  for (const wchar_t character : text) {
    char bytes[MB_LEN_MAX];
    mbstate_t state{};
    const size_t size = wcrtomb(bytes, character, &state);
    narrow += size == SIZE_MAX ? "?" : std::string_view(bytes, size);
  }
  return narrow;
}

// A byte that is not UTF-8 stands for the character with its number.
std::wstring to_wide(std::string_view text) {
  const Utf8Scope utf8;
  std::wstring wide;
  while (!text.empty()) {
    wchar_t character = 0;
    mbstate_t state{};
    const size_t size = mbrtowc(&character, text.data(), text.size(), &state);
    const bool valid = size > 0 && size <= text.size();
    wide += valid ? character : static_cast<unsigned char>(text.front());
    text.remove_prefix(valid ? size : 1);
  }
  return wide;
}

std::string_view take_size_prefix(std::string_view& format) {
  for (std::string_view prefix :
       {"I64", "I32", "I", "hh", "h", "ll", "l", "w", "z", "j", "t", "L"}) {
    if (!format.starts_with(prefix)) continue;
    format.remove_prefix(prefix.size());
    return prefix;
  }
  return {};
}

// `wide` says which kind of function was called; %s and %c mean its own kind of text.
std::string translate_conversion(std::string_view size, char conversion, bool wide) {
  const bool opposite = conversion == 'S' || conversion == 'C';
  if (opposite || conversion == 's' || conversion == 'c') {
    const bool takes_wide = size.empty() ? wide != opposite : size != "h";
    const char letter = conversion == 's' || conversion == 'S' ? 's' : 'c';
    return std::string(takes_wide ? "l" : "") + letter;
  }
  if (size == "I64") size = "ll";
  if (size == "I") size = "z";
  if (size == "I32" || size == "l") size = "";  // LONG and ULONG have 32 bits.
  return std::string(size) + conversion;
}

std::string translate_format(std::string_view format, bool wide) {
  std::string translated;
  for (size_t start; (start = format.find('%')) != std::string_view::npos;) {
    const size_t end =
        std::min(format.find_first_not_of("-+ #0123456789.*", start + 1), format.size());
    translated += format.substr(0, end);
    format.remove_prefix(end);
    const std::string_view size = take_size_prefix(format);
    if (format.empty()) break;
    translated += translate_conversion(size, format.front(), wide);
    format.remove_prefix(1);
  }
  return translated += format;
}

int print(FILE* stream, const char* narrow_format, const wchar_t* wide_format, va_list arguments) {
  try {
    const std::string format = wide_format ? translate_format(to_narrow(wide_format), true)
                                           : translate_format(narrow_format, false);
    const Utf8Scope utf8;
    return vfprintf(stream, format.c_str(), arguments);
  } catch (const std::exception&) {
    return -1;
  }
}

}  // namespace

int WeftPrint(FILE* stream, const char* format, ...) {
  if (!format) return -1;
  va_list arguments;
  va_start(arguments, format);
  const int result = print(stream, format, nullptr, arguments);
  va_end(arguments);
  return result;
}

int WeftPrintWide(FILE* stream, const wchar_t* format, ...) {
  if (!format) return -1;
  va_list arguments;
  va_start(arguments, format);
  const int result = print(stream, nullptr, format, arguments);
  va_end(arguments);
  return result;
}

FILE* WeftReopenWide(const wchar_t* path, const wchar_t* mode, FILE* stream) {
  try {
    return freopen(to_narrow(path).c_str(), to_narrow(mode).c_str(), stream);
  } catch (const std::exception&) {
    return nullptr;
  }
}

int WeftRunWideMain(int argc, char** argv, int (*wideMain)(int, wchar_t**)) {
  // As with main, the arguments last until the process ends.
  static auto& texts = *new std::vector<std::wstring>;
  static auto& pointers = *new std::vector<wchar_t*>;
  for (int i = 0; i < argc; ++i) texts.push_back(to_wide(argv[i]));
  for (std::wstring& text : texts) pointers.push_back(text.data());
  pointers.push_back(nullptr);
  return wideMain(argc, pointers.data());
}
