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
