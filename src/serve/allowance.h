#pragma once

#include <atomic>

#include "http/message.h"

namespace lamina::serve {

// Bounds the memory that waiting requests hold, which a small file of a large picture may swell.
class Allowance {
 public:
  class Share {
   public:
    explicit Share(Allowance& allowance) : allowance_(allowance) {}
    Share(const Share&) = delete;
    Share& operator=(const Share&) = delete;
    ~Share() { allowance_.held_ -= bytes_; }

    // Throws a Refusal with 503 if the others hold all. Safe to call from several threads.
    void add(int64_t bytes) {
      bytes_ += bytes;
      const int64_t all = allowance_.held_ += bytes;
      if (all - bytes_ > allowance_.most_)
        throw http::Refusal(503, "too many large pictures are waiting");
    }

   private:
    Allowance& allowance_;
    std::atomic<int64_t> bytes_ = 0;
  };

  explicit Allowance(int64_t most) : most_(most) {}

 private:
  int64_t most_;
  std::atomic<int64_t> held_ = 0;
};

}  // namespace lamina::serve
