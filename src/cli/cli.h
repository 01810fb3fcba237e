#pragma once

namespace lamina::cli {

// The `lamina` command. Throws nothing, and returns the exit status: 0 done, 1 a failed comparison,
// 2 anything refused.
int main(int argc, const char* const* argv);

}  // namespace lamina::cli
