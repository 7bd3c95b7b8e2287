// Text in aligned columns.
#pragma once

#include <string>
#include <vector>

namespace weft::cli {

class Table {
 public:
  explicit Table(std::vector<std::string> headings) : rows_{std::move(headings)} {}

  // Cells may hold other people's text.
  void add(std::vector<std::string> cells);

  // Empty if no row was added.
  std::string text() const;

 private:
  std::vector<std::vector<std::string>> rows_;
};

}  // namespace weft::cli
