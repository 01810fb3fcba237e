#pragma once

#include "profile/compare.h"

namespace lamina {

// One file that works offline.
std::string html_report(const Profile& profile);
std::string html_report(const Comparison& comparison);

// The report in a sandboxed frame, which reaches nothing of the notebook around it, and as plain
// tables for viewers that show no frames.
std::string notebook_html(const Profile& profile);

// The JSON that web/report.js and web/comparison.js draw.
std::string view_data(const Profile& profile);
std::string view_data(const Comparison& comparison);

}  // namespace lamina
