/* Tests that the processor has what the code was built for. Where the sources are built for another
 * kind of processor, their portable twins run and there is nothing to test. */

//: INGOT_ANY_CPU
/* Marks a function that must itself run on a processor that fails the test. */
#if defined(__x86_64__) && defined(__GNUC__)
#define INGOT_ANY_CPU __attribute__((target("arch=x86-64,no-sse3")))
#else
#define INGOT_ANY_CPU
#endif

//: INGOT_CPU_HAS_AVX2
#if defined(__AVX2__) && defined(__GNUC__)
#define INGOT_CPU_HAS_AVX2                                                                  \
  (__builtin_cpu_init(), __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && \
                             __builtin_cpu_supports("bmi2"))
#else
#define INGOT_CPU_HAS_AVX2 1
#endif

//: INGOT_CPU_HAS_AVX512
#if defined(__AVX512F__) && defined(__GNUC__)
#define INGOT_CPU_HAS_AVX512                                                   \
  (INGOT_CPU_HAS_AVX2 && __builtin_cpu_supports("avx512f") &&                  \
   __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") && \
   __builtin_cpu_supports("avx512vl"))
#else
#define INGOT_CPU_HAS_AVX512 INGOT_CPU_HAS_AVX2
#endif

//: INGOT_CPU_HAS_VNNI
#if defined(__AVX512VNNI__) && defined(__GNUC__)
#define INGOT_CPU_HAS_VNNI (INGOT_CPU_HAS_AVX512 && __builtin_cpu_supports("avx512vnni"))
#else
#define INGOT_CPU_HAS_VNNI INGOT_CPU_HAS_AVX512
#endif

//: INGOT_CPU_HAS_DOTPROD
#if defined(__ARM_FEATURE_DOTPROD) && defined(__linux__)
#include <sys/auxv.h>
#define INGOT_CPU_HAS_DOTPROD (getauxval(AT_HWCAP) & 1ul << 20) /* HWCAP_ASIMDDP */
#else
#define INGOT_CPU_HAS_DOTPROD 1
#endif
