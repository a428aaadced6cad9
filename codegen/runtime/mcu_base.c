//: INGOT_ARM_THUMB1 INGOT_ARM_DSP INGOT_ARM_HELIUM
/* Which assembly this compiler and its options can take. Each piece of it has a twin in C, which
 * INGOT_NO_ASSEMBLY selects. The assembly borrows r9, which position-independent data reserves. */
#if defined(__GNUC__) && defined(__ELF__) && defined(__thumb__) && !defined(__ARM_BIG_ENDIAN) && \
    !defined(__ARM_RWPI) && !defined(INGOT_NO_ASSEMBLY)
#define INGOT_ARM_THUMB1 1
#else
#define INGOT_ARM_THUMB1 0
#endif
#if INGOT_ARM_THUMB1 && defined(__ARM_FEATURE_DSP) && defined(__ARM_FEATURE_UNALIGNED)
#define INGOT_ARM_DSP 1
#else
#define INGOT_ARM_DSP 0
#if defined(__ARM_FEATURE_DSP) && __ARM_ARCH_PROFILE == 'M' && !defined(INGOT_NO_ASSEMBLY)
#pragma message( \
    "Ingot: slower C replaces the assembly. Try -munaligned-access, or define INGOT_NO_ASSEMBLY to agree.")
#endif
#endif
#if INGOT_ARM_DSP && defined(__ARM_FEATURE_MVE)
#define INGOT_ARM_HELIUM 1
#else
#define INGOT_ARM_HELIUM 0
#endif

//: INGOT_ARM_FLOATS INGOT_ARM_FLOAT_VECTORS
#if INGOT_ARM_THUMB1 && defined(__thumb2__) && defined(__ARM_FP)
#define INGOT_ARM_FLOATS 1
#else
#define INGOT_ARM_FLOATS 0
#endif
#if INGOT_ARM_HELIUM && defined(__ARM_FEATURE_MVE) && __ARM_FEATURE_MVE > 1
#define INGOT_ARM_FLOAT_VECTORS 1
#else
#define INGOT_ARM_FLOAT_VECTORS 0
#endif

//: INGOT_ASSEMBLY
/* Defines a function in assembly, in a section of its own. The compiler sees only a declaration, so
 * it can neither add to the function nor assume anything beyond the calling convention. The symbol
 * is global because link-time optimisation moves code between files; the linker keeps one copy.
 * The text sits in a function that never runs, because at file scope Clang forgets the processor's
 * extensions when it optimises at link time. */
#if defined(__ARM_FEATURE_BTI_DEFAULT)
#define INGOT_LANDING_PAD "  bti\n"
#else
#define INGOT_LANDING_PAD ""
#endif
// clang-format off
#define INGOT_ASSEMBLY(name, parameters, instructions)                          \
  __attribute__((used)) static void name##_text(void) {                         \
    __asm__(".ifndef " #name "\n"                                               \
            ".pushsection .text." #name ",\"axG\",%progbits," #name ",comdat\n" \
            ".syntax unified\n.balign 4\n"                                      \
            ".weak " #name "\n.hidden " #name "\n.type " #name ", %function\n"  \
            ".thumb_func\n" #name ":\n" INGOT_LANDING_PAD instructions          \
            ".size " #name ", . - " #name "\n.popsection\n.endif\n");           \
  }                                                                             \
  __attribute__((visibility("hidden"))) void name parameters __asm__(#name)
// clang-format on

//: INGOT_SMALL_INLINE
/* For the few instructions of an inner loop, which must be inlined at -Os too. */
#if defined(__GNUC__)
#define INGOT_SMALL_INLINE static inline __attribute__((always_inline, unused))
#else
#define INGOT_SMALL_INLINE static inline
#endif

//: INGOT_IN_ORDER
/* Ends a step of a sum. Left alone, GCC starts so many steps at once that they spill to the stack.
 */
#if defined(__GNUC__) && !defined(__clang__) && \
    (defined(__thumb2__) || (defined(__riscv) && __riscv_xlen == 32))
#define INGOT_IN_ORDER(sum) __asm__ volatile("" : : "r"(sum))
#else
#define INGOT_IN_ORDER(sum) (void)0
#endif

//: INGOT_ADD_IN_ORDER
/* sum += term. On RISC-V, GCC otherwise moves sums from register to register. */
#if defined(__GNUC__) && !defined(__clang__) && defined(__riscv) && __riscv_xlen == 32 && \
    !defined(INGOT_NO_ASSEMBLY)
#define INGOT_ADD_IN_ORDER(sum, term) __asm__ volatile("add %0, %0, %1" : "+r"(sum) : "r"(term))
#else
#define INGOT_ADD_IN_ORDER(sum, term) sum += (uint32_t)(term)
#endif

//: ingot_word ingot_unsigned_word ingot_halfword
/* For reading and writing memory that is declared as bytes. */
#if defined(__GNUC__)
typedef int32_t __attribute__((may_alias)) ingot_word;
typedef uint32_t __attribute__((may_alias)) ingot_unsigned_word;
typedef int16_t __attribute__((may_alias)) ingot_halfword;
#else
typedef int32_t ingot_word;
typedef uint32_t ingot_unsigned_word;
typedef int16_t ingot_halfword;
#endif

//: ingot_wrapping32 ingot_wrapping64
/* A term of a sum that may wrap around. */
INGOT_SMALL_INLINE uint32_t ingot_wrapping32(int32_t x) { return (uint32_t)x; }
INGOT_SMALL_INLINE uint64_t ingot_wrapping64(int64_t x) { return (uint64_t)x; }

//: ingot_bound
INGOT_SMALL_INLINE int32_t ingot_bound(int32_t x, int32_t lowest, int32_t highest) {
  if (x < lowest) x = lowest;
  return x > highest ? highest : x;
}

//: INGOT_ARM_INTRINSICS
#if defined(__arm__) && (defined(__clang__) || (defined(__GNUC__) && __GNUC__ >= 10))
#define INGOT_ARM_INTRINSICS 1
#else
#define INGOT_ARM_INTRINSICS 0
#endif

//: INGOT_SATURATE
/* Compilers find the saturating instructions only at some optimisation levels. An intrinsic also
 * takes in a shift before it. */
#if INGOT_ARM_INTRINSICS && defined(__ARM_FEATURE_SAT)
#define INGOT_SATURATE(x, name, bits, lowest, highest) x = (int32_t)__builtin_arm_##name(x, bits)
#elif INGOT_ARM_THUMB1 && defined(__ARM_FEATURE_SAT)
#define INGOT_SATURATE(x, name, bits, lowest, highest) \
  __asm__(#name " %0, #" #bits ", %1" : "=r"(x) : "r"(x))
#else
#define INGOT_SATURATE(x, name, bits, lowest, highest) x = ingot_bound(x, lowest, highest)
#endif

//: ingot_saturate_int8
INGOT_SMALL_INLINE int8_t ingot_saturate_int8(int32_t x) {
  INGOT_SATURATE(x, ssat, 8, -128, 127);
  return (int8_t)x;
}

//: ingot_saturate_uint8
INGOT_SMALL_INLINE uint8_t ingot_saturate_uint8(int32_t x) {
  INGOT_SATURATE(x, usat, 8, 0, 255);
  return (uint8_t)x;
}

//: ingot_saturate_int16
INGOT_SMALL_INLINE int16_t ingot_saturate_int16(int32_t x) {
  INGOT_SATURATE(x, ssat, 16, -32768, 32767);
  return (int16_t)x;
}
