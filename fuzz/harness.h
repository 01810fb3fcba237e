#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string_view>

namespace lamina::fuzz {

// Each target defines this. Anything that it throws is a finding.
void feed(std::string_view bytes);

// Runs `body`, which may refuse its input with an Error, and with nothing else.
void attempt(const std::function<void()>& body);

// Writes a file into this process's own folder, which is in memory.
std::filesystem::path put(const char* name, std::string_view bytes);

// Opens and plans a model, and runs it if it is small. `variety` picks the options.
void exercise_model(const std::filesystem::path& path, size_t variety);

}  // namespace lamina::fuzz
