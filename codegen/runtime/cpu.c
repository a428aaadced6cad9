/* Tests that the processor has what the code was built for. Where the sources are built for another
 * kind of processor, their portable twins run and there is nothing to test. */

//: INGOT_ANY_CPU
/* Marks a function that must itself run on a processor that fails the test. */
#if defined(__x86_64__) && defined(__GNUC__)
#define INGOT_ANY_CPU __attribute__((target("arch=x86-64,no-sse3")))
/* GCC cannot inline the checked forms of _FORTIFY_SOURCE into such a function. */
#undef memcpy
#undef memset
#define memcpy __builtin_memcpy
#define memset __builtin_memset
#else
#define INGOT_ANY_CPU
#endif

//: INGOT_CPU_IS_FIT
#define INGOT_CPU_IS_FIT 1

//: INGOT_CPU_HAS_FLOAT16
#define INGOT_CPU_HAS_FLOAT16 1
