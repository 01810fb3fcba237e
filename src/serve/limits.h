#pragma once

#include <cstdint>

// What one request may ask for, beyond the limits of http/server.h.
namespace lamina::serve {

inline constexpr int64_t kMaxPixels = 64'000'000;      // of a picture
inline constexpr int64_t kMaxInputElements = 1 << 26;  // of what is made of it for a model
inline constexpr int64_t kMaxPictures = 1024;          // in a request, or crops of one picture
inline constexpr int64_t kMaxAnswerValues = 1 << 24;   // of classes, features and masks
inline constexpr int64_t kMaxWaitingBytes = 1 << 30;   // of all requests' decoded pictures
inline constexpr int64_t kMaxServices = 256;
inline constexpr int64_t kMaxChainCalls = 32;
inline constexpr int kMaxJsonDepth = 32;

}  // namespace lamina::serve
