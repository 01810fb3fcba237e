#pragma once

#include "profile/readers/log.h"

namespace lamina::readers {

// The titles of a table whose cells are apart by tabs, semicolons, commas, bars or spaces.
class Header {
 public:
  explicit Header(const Line& line);

  size_t size() const { return titles_.size(); }
  Words cells(const Line& line) const;

  // Empty if the table has no such column, or the row ends before it.
  std::string_view cell(const Words& cells, std::string_view title) const;

 private:
  char separator_ = ' ';
  Words titles_;
};

}  // namespace lamina::readers
