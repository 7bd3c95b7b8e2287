// Text in aligned columns.
#pragma once

#include <string>
#include <vector>

namespace weft::cli {

// At most the first `width` characters.
std::string clipped(const std::string& text, size_t width);

class Table {
 public:
  explicit Table(std::vector<std::string> headings) : rows_{std::move(headings)} {}

  // Cells may hold other people's text.
  void add(std::vector<std::string> cells);

  void drop(const std::string& heading);
  // Drops the `expendable` columns, in that order, until rows are at most `width` wide.
  void narrow_to(size_t width, const std::vector<std::string>& expendable);

  // Empty if no row was added.
  std::string text() const;

 private:
  std::vector<size_t> column_widths() const;

  std::vector<std::vector<std::string>> rows_;
};

}  // namespace weft::cli
