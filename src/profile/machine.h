#pragma once

#include "profile/page.h"
#include "profile/record.h"

// Facts of this machine and this build. None names a user, a host or a path.
namespace lamina {

MachineRecord describe_machine(const DeviceInfo& device);
EngineRecord describe_engine(const DeviceInfo& device);

Page report(const std::vector<DeviceInfo>& devices);

}  // namespace lamina
