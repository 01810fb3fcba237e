#pragma once

#include "profile/readers/log.h"

namespace lamina::readers {

// The titles of a table whose cells are apart by tabs, semicolons, commas, bars or spaces.
class Header {
 public:
  explicit Header(const Line& line);

  // Whether the line has both titles. Here and in `cell`, they are asked for in lower case.
  static bool is_in(const Line& line, std::string_view title, std::string_view other_title);

  size_t size() const { return titles_.size(); }
  Words cells(const Line& line) const;

  // Empty if the table has no such column, or the row ends before it.
  std::string_view cell(const Words& cells, std::string_view title) const;

 private:
  char separator_ = ' ';
  std::vector<std::string> titles_;
};

}  // namespace lamina::readers
