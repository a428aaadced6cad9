/* Comes before every source. The last bit of a float function depends on the C library and on the
 * CPU. Computing it in double and rounding leaves that bit the same. */
#include <math.h>

#define acosf(x) ((float)acos(x))
#define acoshf(x) ((float)acosh(x))
#define asinf(x) ((float)asin(x))
#define asinhf(x) ((float)asinh(x))
#define atan2f(y, x) ((float)atan2(y, x))
#define atanf(x) ((float)atan(x))
#define atanhf(x) ((float)atanh(x))
#define cosf(x) ((float)cos(x))
#define coshf(x) ((float)cosh(x))
#define erff(x) ((float)erf(x))
#define expf(x) ((float)exp(x))
#define expm1f(x) ((float)expm1(x))
#define log1pf(x) ((float)log1p(x))
#define logf(x) ((float)log(x))
#define powf(x, y) ((float)pow(x, y))
#define sinf(x) ((float)sin(x))
#define sinhf(x) ((float)sinh(x))
#define tanf(x) ((float)tan(x))
#define tanhf(x) ((float)tanh(x))
