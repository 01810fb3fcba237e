// Preloaded into a process, this hides AVX-512 and AMX from all of its libraries alike. It makes
// Linux trap the CPUID instruction, and answers in its place.
#include <asm/prctl.h>
#include <cpuid.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdio>
#include <cstring>

namespace {

bool allow_cpuid(bool allowed) { return syscall(SYS_arch_prctl, ARCH_SET_CPUID, allowed) == 0; }

void answer(int /*signal*/, siginfo_t* /*info*/, void* context) {
  greg_t* registers = static_cast<ucontext_t*>(context)->uc_mcontext.gregs;
  const auto* code = reinterpret_cast<const char*>(registers[REG_RIP]);  // NOLINT(performance-*)
  if (std::memcmp(code, "\x0f\xa2", 2) != 0) {
    std::signal(SIGSEGV, SIG_DFL);
    return;
  }
  const auto leaf = static_cast<unsigned>(registers[REG_RAX]);
  const auto part = static_cast<unsigned>(registers[REG_RCX]);
  std::array<unsigned, 4> words{};
  allow_cpuid(true);
  __cpuid_count(leaf, part, words[0], words[1], words[2], words[3]);
  allow_cpuid(false);
  if (leaf == 7 && part == 0) {
    words[1] &= ~0xDC230000U;
    words[2] &= ~0x00005842U;
    words[3] &= ~0x03C0010CU;
  }
  if (leaf == 7 && part == 1) words[0] &= ~unsigned{bit_AVX512BF16};
  registers[REG_RAX] = words[0];
  registers[REG_RBX] = words[1];
  registers[REG_RCX] = words[2];
  registers[REG_RDX] = words[3];
  registers[REG_RIP] += 2;
}

[[gnu::constructor]] void start() {
  struct sigaction action{};
  action.sa_sigaction = answer;
  action.sa_flags = SA_SIGINFO;
  sigaction(SIGSEGV, &action, nullptr);
  if (allow_cpuid(false)) return;
  std::perror("this machine cannot trap CPUID");
  _exit(2);
}

}  // namespace
