#include <gtest/gtest.h>

#include "serve/allowance.h"

namespace lamina::serve {
namespace {

TEST(Allowance, RefusesOnlyWhileOthersHoldAll) {
  Allowance allowance(100);
  {
    Allowance::Share large(allowance);
    large.add(150);
    large.add(150);
    EXPECT_THROW(Allowance::Share(allowance).add(1), http::Refusal);
  }
  Allowance::Share first(allowance);
  first.add(100);
  EXPECT_NO_THROW(Allowance::Share(allowance).add(1));
}

}  // namespace
}  // namespace lamina::serve
