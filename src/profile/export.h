#pragma once

#include <filesystem>
#include <string>

#include "profile/inspection.h"
#include "profile/record.h"

namespace lamina {

std::string to_json(const Profile& profile);
std::string to_json(const std::vector<Profile>& profiles);  // an array of records
std::string to_json(const Inspection& inspection);
std::string to_json(const std::vector<DeviceInfo>& devices);
std::string to_csv(const Profile& profile);

std::string to_markdown(const Profile& profile);

// One typical run in Chrome's trace format, which Perfetto opens.
std::string to_trace(const Profile& profile);

// A fragment with no script, for notebooks.
std::string to_html(const Profile& profile);

// Writes the form that the file's ending names. The file is replaced whole or not at all.
void save(const Profile& profile, const std::filesystem::path& path);

// A .json file takes all of a sweep. Any other form is a file for each, as in "out.2.csv".
void save(const std::vector<Profile>& profiles, const std::filesystem::path& path);

// Throws now what `save` would throw later for an unknown ending or a missing folder.
void check_destination(const std::filesystem::path& path);

}  // namespace lamina
