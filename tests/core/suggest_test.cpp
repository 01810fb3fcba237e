#include "core/suggest.h"

#include <gtest/gtest.h>

#include <vector>

namespace lamina {
namespace {

const std::vector<std::string> kNames{"profile", "push", "resnet50", "resnet101", "--batch", "-o"};

TEST(Suggest, NamesTheNearest) {
  for (const auto& [typed, meant] : {std::pair{"porfile", "profile"},
                                     {"PUSH", "push"},
                                     {"prof", "profile"},
                                     {"resnet", "resnet50"},
                                     {"resnet110", "resnet101"},
                                     {"-batch", "--batch"}}) {
    EXPECT_EQ(did_you_mean(typed, kNames), std::string(". Did you mean '") + meant + "'?");
  }
}

TEST(Suggest, IsSilentWhenNothingIsNear) {
  for (const char* typed : {"", "--", "-x", "p", "banana"}) {
    EXPECT_EQ(did_you_mean(typed, kNames), "") << typed;
  }
}

TEST(Suggest, ForgivesAnyOneSlip) {
  const std::string name = "profile";
  for (size_t at = 0; at + 1 < name.size(); ++at) {
    std::string swapped = name;
    std::swap(swapped[at], swapped[at + 1]);
    for (const std::string& typed :
         {swapped, std::string(name).erase(at, 1), std::string(name).insert(at, "z")}) {
      EXPECT_EQ(did_you_mean(typed, kNames), ". Did you mean 'profile'?") << typed;
    }
  }
}

}  // namespace
}  // namespace lamina
