//: INGOT_DOT8
/* Defines a function that sums the products of the unsigned elements [x, end) with eight channels
 * of unsigned weights, which follow eight words of `record`. sums[8] is the sum of the elements,
 * whose number is a multiple of four.
 *
 * Armv6-M's multiply overwrites an operand, so each product needs a copy of its weight. A shift
 * makes that copy and unpacks it at once. It leaves the higher weights in place, so a sum also
 * holds 256 times the next one, which is taken out at the end. */
#if INGOT_ARM_THUMB1
// clang-format off
#define INGOT_DOT8_WORD(s0, s1, s2, s3)                  \
  "  ldm r2!, {r3}\n"                                    \
  "  lsrs r4, r3, #24\n  muls r4, r0\n  add " s3 ", r4\n" \
  "  lsrs r4, r3, #16\n  muls r4, r0\n  add " s2 ", r4\n" \
  "  lsrs r4, r3, #8\n  muls r4, r0\n  add " s1 ", r4\n"  \
  "  muls r3, r0\n  add " s0 ", r3\n"
#define INGOT_DOT8_STEP(load, size, i)                   \
  "  " load " r0, [r1, #" #size " * " #i "]\n"           \
  "  add lr, r0\n"                                       \
  INGOT_DOT8_WORD("r5", "r6", "r7", "r8")                \
  INGOT_DOT8_WORD("r9", "r10", "r11", "r12")
/* Stores r4 to r7, less what each holds of the next. */
#define INGOT_DOT8_STORE                                 \
  "  lsls r1, r5, #8\n  subs r4, r4, r1\n"               \
  "  lsls r1, r6, #8\n  subs r5, r5, r1\n"               \
  "  lsls r1, r7, #8\n  subs r6, r6, r1\n"               \
  "  stm r0!, {r4-r7}\n"
#define INGOT_DOT8(name, type, load, size)                                                   \
  INGOT_ASSEMBLY(name, (uint32_t* sums, const type* x, const void* record, const type* end), \
        "  push {r4-r7, lr}\n"                                                               \
        "  mov r4, r8\n  mov r5, r9\n  mov r6, r10\n  mov r7, r11\n"                         \
        "  push {r0, r3-r7}\n"                                                               \
        "  adds r2, #32\n"                                                                   \
        "  movs r5, #0\n  movs r6, #0\n  movs r7, #0\n"                                      \
        "  mov r8, r5\n  mov r9, r5\n  mov r10, r5\n  mov r11, r5\n"                         \
        "  mov r12, r5\n  mov lr, r5\n"                                                      \
        "1:\n"                                                                               \
        INGOT_DOT8_STEP(load, size, 0) INGOT_DOT8_STEP(load, size, 1)                        \
        INGOT_DOT8_STEP(load, size, 2) INGOT_DOT8_STEP(load, size, 3)                        \
        "  adds r1, #4 * " #size "\n"                                                        \
        "  ldr r0, [sp, #4]\n"                                                               \
        "  cmp r1, r0\n"                                                                     \
        "  bne 1b\n"                                                                         \
        "  pop {r0, r1}\n"                                                                   \
        "  mov r4, r5\n  mov r5, r6\n  mov r6, r7\n  mov r7, r8\n" INGOT_DOT8_STORE          \
        "  mov r4, r9\n  mov r5, r10\n  mov r6, r11\n  mov r7, r12\n" INGOT_DOT8_STORE       \
        "  mov r4, lr\n  str r4, [r0]\n"                                                     \
        "  pop {r4-r7}\n"                                                                    \
        "  mov r8, r4\n  mov r9, r5\n  mov r10, r6\n  mov r11, r7\n"                         \
        "  pop {r4-r7, pc}\n");
// clang-format on
#else
#define INGOT_DOT8(name, type, load, size)                                                \
  static void name(uint32_t* sums, const type* x, const void* record, const type* end) {  \
    const uint8_t* w = (const uint8_t*)record + 32;                                       \
    memset(sums, 0, 9 * sizeof *sums);                                                    \
    for (; x != end; ++x) {                                                               \
      for (int channel = 0; channel < 8; ++channel) sums[channel] += (uint32_t)*x * *w++; \
      sums[8] += *x;                                                                      \
    }                                                                                     \
  }
#endif

//: ingot_dot8_u8
INGOT_DOT8(ingot_dot8_u8, uint8_t, "ldrb", 1)

//: ingot_dot8_u16
INGOT_DOT8(ingot_dot8_u16, uint16_t, "ldrh", 2)
