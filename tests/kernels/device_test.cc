// What a call leaves of its thread's choice of GPU, against the driver of fake_driver.cc.

#include <gtest/gtest.h>

#include "cuda/runtime.h"

extern "C" uint32_t devices_with_a_context;

namespace winnow {
namespace {

TEST(Devices, UsingOneMakesNoContextOnAnotherAndLeavesTheThreadItsChoice) {
  {
    const cuda::DeviceScope second(1);
    EXPECT_EQ(current_device(), 1);
    {
      const cuda::DeviceScope third(2);
      EXPECT_EQ(current_device(), 2);
    }
    EXPECT_EQ(current_device(), 1);
  }
  EXPECT_EQ(current_device(), 0);
  EXPECT_EQ(devices_with_a_context, 0b110);

  const cuda::DeviceScope fourth(3);
  { const cuda::DeviceScope first(0); }
  EXPECT_EQ(current_device(), 3);
}

}  // namespace
}  // namespace winnow
