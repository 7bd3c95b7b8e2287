#include "cli/table.h"

#include <algorithm>
#include <numeric>

#include "os/text.h"

namespace weft::cli {
namespace {

constexpr size_t kColumnGap = 2;

bool starts_character(char byte) { return (byte & 0xc0) != 0x80; }

size_t utf8_length(const std::string& text) {
  return std::count_if(text.begin(), text.end(), starts_character);
}

}  // namespace

std::string clipped(const std::string& text, size_t width) {
  size_t characters = 0;
  return {text.begin(), std::find_if(text.begin(), text.end(), [&](char byte) {
            return starts_character(byte) && characters++ == width;
          })};
}

void Table::add(std::vector<std::string> cells) {
  for (std::string& cell : cells) cell = os::printable(cell);
  rows_.push_back(std::move(cells));
}

void Table::drop(const std::string& heading) {
  const auto column = std::find(rows_[0].begin(), rows_[0].end(), heading) - rows_[0].begin();
  if (column == std::ssize(rows_[0])) return;
  for (auto& row : rows_) row.erase(row.begin() + column);
}

void Table::narrow_to(size_t width, const std::vector<std::string>& expendable) {
  for (const std::string& heading : expendable) {
    const std::vector<size_t> widths = column_widths();
    if (std::accumulate(widths.begin(), widths.end(), kColumnGap * (widths.size() - 1)) <= width)
      return;
    drop(heading);
  }
}

std::vector<size_t> Table::column_widths() const {
  std::vector<size_t> widths(rows_[0].size());
  for (const auto& row : rows_) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], utf8_length(row[i]));
  }
  return widths;
}

std::string Table::text() const {
  if (rows_.size() == 1) return "";
  const std::vector<size_t> widths = column_widths();
  std::string text;
  for (const auto& row : rows_) {
    for (size_t i = 0; i + 1 < row.size(); ++i) {
      text.append(row[i]).append(widths[i] - utf8_length(row[i]) + kColumnGap, ' ');
    }
    text.append(row.back()).append("\n");
  }
  return text;
}

}  // namespace weft::cli
