/* Transcendental functions on vectors, to a few units in the last place. Results keep clear of
 * the denormals, which would slow the layers that follow. The polynomials are minimax fits. */

//: ingot_vf_less_logs_of_two
/* x - n log(2). Without a fused multiply-add, the first product must be exact. */
INGOT_INLINE ingot_vf ingot_vf_less_logs_of_two(ingot_vf x, ingot_vf n) {
  return x - n * 0.693359375f + n * 2.12194440e-4f;
}

//: ingot_vf_exp_parts
/* Gives p and sets `power` to a power of two such that exp(x) = power * (1 + p). |x| <= 88. */
INGOT_INLINE ingot_vf ingot_vf_exp_parts(ingot_vf x, ingot_vf* power) {
  /* Adding this rounds to an integer, and leaves its biased exponent in the lowest bits. */
  const float magic = 12582912.0f + 127.0f;
  const ingot_vf biased = ingot_vf_horner(x, ingot_vf_splat(1.44269504f), magic);
  const ingot_vf n = biased - magic;
  const ingot_vf r = ingot_vf_less_logs_of_two(x, n);
  ingot_vf p = ingot_vf_horner(r, ingot_vf_splat(8.312528022e-03f), 4.189030826e-02f);
  p = ingot_vf_horner(p, r, 1.666711569e-01f);
  p = ingot_vf_horner(p, r, 4.999923110e-01f);
  p = ingot_vf_horner(p, r, 1.0f);
  *power = (ingot_vf)((ingot_vu)biased << 23);
  return p * r;
}

//: ingot_vf_exp_bounded
/* exp(x) for x <= 88. At the lower limit the power's exponent is all zeros, and so is the result.
 */
INGOT_INLINE ingot_vf ingot_vf_exp_bounded(ingot_vf x) {
  ingot_vf power;
  const ingot_vf p = ingot_vf_exp_parts(ingot_vf_max(ingot_vf_splat(-88.0f), x), &power);
  return ingot_vf_fma(power, power, p);
}

//: ingot_vf_exp
INGOT_INLINE ingot_vf ingot_vf_exp(ingot_vf x) {
  /* The largest results have a power of 2^128, so take an exact step down, and undo it. */
  const ingot_vi large = x > 88.0f;
  x = ingot_vf_select(large, ingot_vf_min(ingot_vf_splat(89.0f), x) - 1.0f, x);
  const ingot_vf y = ingot_vf_exp_bounded(x);
  return ingot_vf_select(large, y * 2.71828183f, y);
}

//: ingot_vf_expm1_bounded
/* exp(x) - 1 for |x| <= 88, accurate near zero. */
INGOT_INLINE ingot_vf ingot_vf_expm1_bounded(ingot_vf x) {
  ingot_vf power;
  const ingot_vf p = ingot_vf_exp_parts(x, &power);
  return ingot_vf_fma(power - 1.0f, power, p);
}

//: ingot_vf_sigmoid
INGOT_INLINE ingot_vf ingot_vf_sigmoid(ingot_vf x) {
  return 1.0f / (1.0f + ingot_vf_exp_bounded(ingot_vf_min(ingot_vf_splat(80.0f), -x)));
}

//: ingot_vf_tanh
INGOT_INLINE ingot_vf ingot_vf_tanh(ingot_vf x) {
  const ingot_vf size = ingot_vf_min(ingot_vf_splat(10.0f), ingot_vf_abs(x));
  const ingot_vf t = ingot_vf_expm1_bounded(size * -2.0f);
  return ingot_vf_with_sign(t / (t + 2.0f), x);
}

//: ingot_vf_erf
INGOT_INLINE ingot_vf ingot_vf_erf(ingot_vf x) {
  /* The polynomial is log(erfc(x)) / x. */
  const ingot_vf size = ingot_vf_min(ingot_vf_splat(4.0f), ingot_vf_abs(x));
  ingot_vf p = ingot_vf_horner(size, ingot_vf_splat(-4.065114626e-05f), 3.805729502e-04f);
  p = ingot_vf_horner(p, size, -1.250500092e-03f);
  p = ingot_vf_horner(p, size, -2.075012890e-04f);
  p = ingot_vf_horner(p, size, 1.932303421e-02f);
  p = ingot_vf_horner(p, size, -1.028148904e-01f);
  p = ingot_vf_horner(p, size, -6.366164088e-01f);
  p = ingot_vf_horner(p, size, -1.128379226e+00f);
  return ingot_vf_with_sign(ingot_vf_expm1_bounded(p * size), x);
}

//: ingot_vf_inverse_root
/* 1 / sqrt(x) for an x that is the same in every lane: dividers are slow on whole vectors. */
INGOT_INLINE ingot_vf ingot_vf_inverse_root(ingot_vf x) {
  return ingot_vf_splat(1.0f / sqrtf(x[0]));
}

//: ingot_vf_expm1
INGOT_INLINE ingot_vf ingot_vf_expm1(ingot_vf x) {
  const ingot_vf near =
      ingot_vf_min(ingot_vf_splat(20.0f), ingot_vf_max(ingot_vf_splat(-20.0f), x));
  return ingot_vf_select(x > 20.0f, ingot_vf_exp(x), ingot_vf_expm1_bounded(near));
}

//: ingot_vf_log
INGOT_INLINE ingot_vf ingot_vf_log(ingot_vf x) {
  const ingot_vi tiny = x < 1e-30f;
  const ingot_vu bits = (ingot_vu)ingot_vf_select(tiny, x * 16777216.0f, x);
  /* x = m * 2^n, with m within a factor of sqrt(2) of one. Then log(m) = 2 atanh(s). */
  const ingot_vi n = (ingot_vi)(bits - 0x3f3504f3u) >> 23;
  const ingot_vf m = (ingot_vf)(bits - ((ingot_vu)n << 23));
  const ingot_vf s = (m - 1.0f) / (m + 1.0f), square = s * s;
  ingot_vf p = ingot_vf_horner(square, ingot_vf_splat(2.0f / 9), 2.0f / 7);
  p = ingot_vf_horner(ingot_vf_horner(ingot_vf_horner(p, square, 0.4f), square, 2.0f / 3), square,
                      2.0f);
  const ingot_vf y =
      ingot_vf_fma(p * s, ingot_vi_to_float(n - (tiny & 24)), ingot_vf_splat(0.693147181f));
  const ingot_vf outside =
      ingot_vf_select(x == 0.0f, ingot_vf_splat(-INFINITY), ingot_vf_splat(NAN));
  return ingot_vf_select(x > 0.0f, ingot_vf_select(x < INFINITY, y, x), outside);
}

//: ingot_vf_log1p
INGOT_INLINE ingot_vf ingot_vf_log1p(ingot_vf x) {
  /* The second term gives back what rounding took from the sum. */
  const ingot_vf sum = x + 1.0f, y = ingot_vf_log(sum);
  return ingot_vf_select(ingot_vf_abs(x) < 1.0f, y + (x - (sum - 1.0f)) / sum, y);
}

//: ingot_vi_all
INGOT_INLINE int ingot_vi_all(ingot_vi mask) {
  for (int n = INGOT_LANES; n > 1; n /= 2) {
    mask = (ingot_vi)ingot_vf_evens((ingot_vf)mask, (ingot_vf)mask) &
           (ingot_vi)ingot_vf_odds((ingot_vf)mask, (ingot_vf)mask);
  }
  return mask[0] != 0;
}

//: ingot_vd
typedef double ingot_vd __attribute__((vector_size(8 * INGOT_LANES)));

//: ingot_vf_sin ingot_vf_cos ingot_vf_tan
/* With x = n pi / 2 + r, gives n, and the sine and cosine of r. Doubles keep r accurate near zero.
 */
INGOT_INLINE ingot_vi ingot_vf_quarter_turns(ingot_vf x, ingot_vf* sine, ingot_vf* cosine) {
  const ingot_vf n = ingot_vf_round_even(x * 0.636619772f);
  const ingot_vd turns = __builtin_convertvector(n, ingot_vd);
  const ingot_vf r =
      __builtin_convertvector((__builtin_convertvector(x, ingot_vd) - turns * 1.5707963267341256) -
                                  turns * 6.077100506506192e-11,
                              ingot_vf);
  const ingot_vf square = r * r;
  ingot_vf p = ingot_vf_horner(square, ingot_vf_splat(1.0f / 362880), -1.0f / 5040);
  p = ingot_vf_horner(ingot_vf_horner(p, square, 1.0f / 120), square, -1.0f / 6);
  *sine = r * ingot_vf_horner(p, square, 1.0f);
  p = ingot_vf_horner(square, ingot_vf_splat(1.0f / 40320), -1.0f / 720);
  p = ingot_vf_horner(ingot_vf_horner(p, square, 1.0f / 24), square, -0.5f);
  *cosine = ingot_vf_horner(p, square, 1.0f);
  return ingot_vf_to_int(n);
}
/* `kind` is 0 for the sine, 1 for the cosine and 2 for the tangent. */
INGOT_INLINE ingot_vf ingot_vf_circular(ingot_vf x, int kind) {
  const ingot_vi is_near = ingot_vf_abs(x) < 1e5f;
  ingot_vf s, c;
  const ingot_vi n = ingot_vf_quarter_turns((ingot_vf)((ingot_vi)x & is_near), &s, &c) + kind % 2;
  const ingot_vi odd = (n & 1) != 0;
  ingot_vf y = ingot_vf_select(odd, c, s);
  y = kind == 2 ? y / ingot_vf_select(odd, -s, c)
                : (ingot_vf)((ingot_vu)y ^ (ingot_vu)(n & 2) << 30);
  if (ingot_vi_all(is_near)) return y;
  INGOT_EACH_LANE(i)
  if (!is_near[i]) y[i] = kind == 0 ? sinf(x[i]) : kind == 1 ? cosf(x[i]) : tanf(x[i]);
  return y;
}
INGOT_INLINE ingot_vf ingot_vf_sin(ingot_vf x) { return ingot_vf_circular(x, 0); }
INGOT_INLINE ingot_vf ingot_vf_cos(ingot_vf x) { return ingot_vf_circular(x, 1); }
INGOT_INLINE ingot_vf ingot_vf_tan(ingot_vf x) { return ingot_vf_circular(x, 2); }

//: ingot_vf_pow
/* In doubles, so that a power which a float can hold comes out exactly. Lanes with a negative base,
 * or beyond the normal floats, go to the C library. */
INGOT_INLINE ingot_vf ingot_vf_pow(ingot_vf x, ingot_vf y) {
  const ingot_vi n = (ingot_vi)((ingot_vu)x - 0x3f3504f3u) >> 23;
  const ingot_vd m =
      __builtin_convertvector((ingot_vf)((ingot_vu)x - ((ingot_vu)n << 23)), ingot_vd);
  const ingot_vd s = (m - 1.0) / (m + 1.0), square = s * s;
  ingot_vd p = square * (2.0 / 15) + 2.0 / 13;
#pragma GCC unroll 6
  for (int k = 11; k > 0; k -= 2) p = p * square + 2.0 / k;
  const ingot_vd binades = __builtin_convertvector(y, ingot_vd) *
                           (p * s * 1.4426950408889634 + __builtin_convertvector(n, ingot_vd));
  const ingot_vf whole = ingot_vf_round_even(__builtin_convertvector(binades, ingot_vf));
  const ingot_vi is_usual = (x > 1.2e-38f) & (x < INFINITY) & (ingot_vf_abs(whole) < 126.0f);
  const ingot_vd r = (binades - __builtin_convertvector(whole, ingot_vd)) * 0.6931471805599453;
  p = r * (1.0 / 9) + 1.0;
#pragma GCC unroll 8
  for (int k = 8; k > 0; --k) p = p * (r * (1.0 / k)) + 1.0;
  const ingot_vu scale = (ingot_vu)ingot_vf_to_int((ingot_vf)((ingot_vi)whole & is_usual)) << 23;
  ingot_vf power =
      (ingot_vf)((ingot_vi)((ingot_vu) __builtin_convertvector(p, ingot_vf) + scale) & is_usual);
  const ingot_vi is_done = is_usual | (((ingot_vi)x == 0) & (y > 0.0f));
  if (ingot_vi_all(is_done)) return power;
  INGOT_EACH_LANE(i) if (!is_done[i]) power[i] = powf(x[i], y[i]);
  return power;
}
