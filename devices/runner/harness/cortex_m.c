/* The harness on QEMU's MPS2 and MPS3 machines. */
#include "semihosting.h"

#define REGISTER(address) (*(volatile uint32_t*)(address))
#define SCB_CCR REGISTER(0xE000ED14u)
#define SCB_CFSR REGISTER(0xE000ED28u)
#define SCB_CPACR REGISTER(0xE000ED88u)
#define FPGA_CLK100HZ REGISTER(HARNESS_COUNTER + 0x14)
#define FPGA_COUNTER REGISTER(HARNESS_COUNTER + 0x18)

static uintptr_t semihost(uintptr_t operation, uintptr_t argument) {
  register uintptr_t r0 __asm__("r0") = operation;
  register uintptr_t r1 __asm__("r1") = argument;
  __asm__ volatile("bkpt 0xAB" : "+r"(r0) : "r"(r1) : "memory");
  return r0;
}

static uint64_t platform_clock(void) { return (uint64_t)FPGA_CLK100HZ << 32 | FPGA_COUNTER; }

/* The fine counter wraps, and the coarse one tells how often it did. */
static uint64_t platform_elapsed(uint64_t start, uint64_t end) {
  const uint32_t fine = (uint32_t)end - (uint32_t)start;
  const uint64_t coarse = ((end >> 32) - (start >> 32)) * (HARNESS_COUNTER_MHZ * 10000);
  const uint64_t ticks = ((coarse - fine + 0x80000000u) & ~UINT64_C(0xFFFFFFFF)) + fine;
  const uint64_t nanoseconds = ticks * (1000 / HARNESS_COUNTER_MHZ);
  return (nanoseconds + (1 << HARNESS_ICOUNT_SHIFT) / 2) >> HARNESS_ICOUNT_SHIFT;
}

void harness_reset(void) {
#if __ARM_ARCH == 6
  SCB_CCR |= 1u << 3; /* UNALIGN_TRP */
#else
  SCB_CPACR |= 0xFu << 20; /* The FPU and Helium. */
#endif
  __asm__ volatile("dsb\n isb" ::: "memory");
  harness_start();
}

__attribute__((used)) static void report_fault(const uint32_t* frame) {
  harness_fail(HARNESS_FAULT, SCB_CFSR, frame[6]);
}

__attribute__((naked)) static void on_fault(void) { __asm__("mov r0, sp\n bl report_fault"); }

extern char harness_stack_top[];

/* Every fault escalates to HardFault, the fourth entry. */
__attribute__((section(".boot"), used)) static const void* const vectors[] = {
    harness_stack_top, harness_reset, on_fault, on_fault};
