#include "profile/machine.h"

#include <fmt/core.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "backends/cpu/topology.h"

namespace lamina {

MachineRecord describe_machine(const DeviceInfo& device) {
  utsname system{};
  uname(&system);
  // The rest of a kernel's release is free text, which may name its builder.
  const std::string_view release = system.release;
  const std::string_view version = release.substr(0, release.find_first_not_of("0123456789."));
  return {.processor = device.description,
          .cpu = cpu::processor_name(),
          .gpu = device.name == "cpu" || device.name == "reference" ? "" : device.description,
          .instruction_set = device.instruction_set,
          .architecture = system.machine,
          .os = fmt::format("{} {}", system.sysname, version),
          .memory_bytes = int64_t{sysconf(_SC_PHYS_PAGES)} * sysconf(_SC_PAGESIZE)};
}

EngineRecord describe_engine(const DeviceInfo& device) {
  EngineRecord engine{"lamina", LAMINA_VERSION, device.libraries};
#ifdef __clang__
  engine.libraries.emplace_back("Clang", fmt::format("{}.{}", __clang_major__, __clang_minor__));
#else
  engine.libraries.emplace_back("GCC", fmt::format("{}.{}", __GNUC__, __GNUC_MINOR__));
#endif
  return engine;
}

Page report(const std::vector<DeviceInfo>& devices) {
  Table table{words("Device"), words("Description", 0, 20), words("Instruction set"),
              numbers("Threads")};
  for (const DeviceInfo& device : devices) {
    add_row(table, {{device.name},
                    {device.description},
                    {device.instruction_set},
                    {std::to_string(device.threads)}});
  }
  return {table};
}

}  // namespace lamina
