/* The harness on QEMU's 32-bit RISC-V `virt` machine. */
#include "semihosting.h"

/* The C library is built for an -march that does not name the CSR instructions. */
#define WITH_CSRS(code) ".option push\n .option arch, +zicsr\n" code "\n .option pop\n"

/* The emulator knows the call by the two instructions around the breakpoint, on one page. */
static uintptr_t semihost(uintptr_t operation, uintptr_t argument) {
  register uintptr_t a0 __asm__("a0") = operation;
  register uintptr_t a1 __asm__("a1") = argument;
  __asm__ volatile(
      ".balign 16\n .option push\n .option norvc\n"
      "slli zero, zero, 0x1f\n ebreak\n srai zero, zero, 7\n .option pop"
      : "+r"(a0)
      : "r"(a1)
      : "memory");
  return a0;
}

/* Under -icount, QEMU's `mcycle` is the virtual time in nanoseconds. */
static uint64_t platform_clock(void) {
  uint32_t high, low, again;
  do {
    __asm__ volatile(WITH_CSRS("csrr %0, mcycleh\n csrr %1, mcycle\n csrr %2, mcycleh")
                     : "=r"(high), "=r"(low), "=r"(again));
  } while (high != again);
  return (uint64_t)high << 32 | low;
}

static uint64_t platform_elapsed(uint64_t start, uint64_t end) {
  return (end - start) >> HARNESS_ICOUNT_SHIFT;
}

__attribute__((used, aligned(4))) static void on_trap(void) {
  uint32_t cause, address;
  __asm__ volatile(WITH_CSRS("csrr %0, mcause\n csrr %1, mepc") : "=r"(cause), "=r"(address));
  harness_fail(HARNESS_FAULT, cause, address);
}

__attribute__((naked, section(".boot"))) void harness_reset(void) {
  __asm__(
      WITH_CSRS("la sp, harness_stack_top\n la tp, harness_thread_data\n"
                "la t0, on_trap\n csrw mtvec, t0\n tail harness_start"));
}
