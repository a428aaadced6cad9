/* The harness on QEMU's Xtensa `sim` machine, with the call0 convention. */
#include "platform.h"
#include "protocol.h"

enum { SIM_EXIT = 1, SIM_READ = 3, SIM_WRITE = 4, REQUESTS = 3, REPLIES = 4 };

extern char harness_heap[], harness_heap_end[];

/* Clang does not know this one. */
#define SIMCALL ".byte 0x00, 0x51, 0x00"

/* The emulator makes the host's system call, on its own descriptors. */
static int32_t simcall(int32_t operation, int32_t descriptor, uintptr_t address, size_t size) {
  int32_t result;
  __asm__ volatile("or a2, %1, %1\n or a3, %2, %2\n or a4, %3, %3\n or a5, %4, %4\n" SIMCALL
                   "\n or %0, a2, a2"
                   : "=r"(result)
                   : "r"(operation), "r"(descriptor), "r"(address), "r"(size)
                   : "a2", "a3", "a4", "a5", "memory");
  return result;
}

static void platform_exit(void) {
  for (;;) simcall(SIM_EXIT, 0, 0, 0);
}

static void transfer(int32_t operation, int32_t descriptor, uintptr_t address, size_t size) {
  while (size > 0) {
    const int32_t moved = simcall(operation, descriptor, address, size);
    if (moved <= 0) platform_exit();
    address += moved;
    size -= moved;
  }
}

static void platform_read(void* data, size_t size) {
  transfer(SIM_READ, REQUESTS, (uintptr_t)data, size);
}

static void platform_write(const void* data, size_t size) {
  transfer(SIM_WRITE, REPLIES, (uintptr_t)data, size);
}

static void* platform_memory(size_t size) {
  return size <= (size_t)(harness_heap_end - harness_heap) ? harness_heap : NULL;
}

static uint64_t platform_clock(void) {
  uint32_t ticks;
  __asm__ volatile("rsr %0, ccount" : "=r"(ticks));
  return ticks;
}

static uint64_t platform_elapsed(uint64_t start, uint64_t end) {
  const uint64_t nanoseconds = (uint64_t)(uint32_t)(end - start) * (1000 / HARNESS_COUNTER_MHZ);
  return (nanoseconds + (1u << HARNESS_ICOUNT_SHIFT) / 2) >> HARNESS_ICOUNT_SHIFT;
}

__attribute__((used, aligned(4))) static void on_exception(void) {
  uint32_t cause, address;
  __asm__ volatile("rsr %0, exccause\n rsr %1, epc1" : "=r"(cause), "=r"(address));
  harness_fail(HARNESS_FAULT, cause, address);
}

__attribute__((used, aligned(4))) static void harness_start(void) { harness_serve(); }

/* The boot page holds the vectors too. Loops repeat only once PS has left exception mode. */
__asm__(
    ".section .boot, \"ax\"\n"
    ".globl harness_reset\n harness_reset: j 5f\n .p2align 2\n"
    "1: .long harness_reset\n 2: .long harness_stack_top\n"
    "3: .long harness_start\n 4: .long on_exception\n 5:\n"
    "l32r a2, 1b\n wsr a2, vecbase\n movi a2, 0\n wsr a2, ps\n movi a2, 1\n wsr a2, cpenable\n"
    "rsync\n l32r a1, 2b\n l32r a2, 3b\n jx a2\n"
    ".org 0x300\n l32r a2, 4b\n jx a2\n .text");

/* The C library is the ESP8266's, which leaves these to that chip's ROM. */
float __addsf3(float a, float b) { return a + b; }
float __subsf3(float a, float b) { return a - b; }
float __mulsf3(float a, float b) { return a * b; }
float __floatsisf(int32_t a) { return (float)a; }
float __floatunsisf(uint32_t a) { return (float)a; }
uint32_t __fixunssfsi(float a) { return (uint32_t)a; }
int32_t __divsi3(int32_t a, int32_t b) { return a / b; }
uint32_t __udivsi3(uint32_t a, uint32_t b) { return a / b; }
uint32_t __umodsi3(uint32_t a, uint32_t b) { return a % b; }

uint64_t __umulsidi3(uint32_t a, uint32_t b) {
  uint32_t first = (a & 0xffff) * (b >> 16) + ((a & 0xffff) * (b & 0xffff) >> 16);
  __asm__("" : "+r"(first)); /* Or else the compiler knows the idiom, and calls __muldi3. */
  const uint32_t second = (a >> 16) * (b & 0xffff) + (first & 0xffff);
  return (uint64_t)((a >> 16) * (b >> 16) + (first >> 16) + (second >> 16)) << 32 | a * b;
}

uint64_t __muldi3(uint64_t a, uint64_t b) {
  const uint32_t cross = (uint32_t)(a >> 32) * (uint32_t)b + (uint32_t)a * (uint32_t)(b >> 32);
  return __umulsidi3((uint32_t)a, (uint32_t)b) + ((uint64_t)cross << 32);
}

extern uint64_t __udivmoddi4(uint64_t a, uint64_t b, uint64_t* remainder);
extern int64_t __divmoddi4(int64_t a, int64_t b, int64_t* remainder);

uint64_t __udivdi3(uint64_t a, uint64_t b) { return __udivmoddi4(a, b, &a); }
int64_t __divdi3(int64_t a, int64_t b) { return __divmoddi4(a, b, &a); }

uint64_t __umoddi3(uint64_t a, uint64_t b) {
  __udivmoddi4(a, b, &a);
  return a;
}
