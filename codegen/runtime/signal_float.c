//: ingot_fft_stage
/* Complex numbers are a plane of real parts and, `plane` floats on, one of imaginary parts. Each
 * point is a run of floats from independent transforms, so the inner loop takes vectors. */
#define INGOT_FFT_LEG(name, leg) \
  const float name##r = from[(leg) * apart + q], name##i = from[plane + (leg) * apart + q]
#define INGOT_FFT_PUT(leg, real, imaginary)                                      \
  {                                                                              \
    const float pr = real, pi = imaginary;                                       \
    to[(leg) * run + q] = pr * w[2 * (leg) - 2] - pi * w[2 * (leg) - 1];         \
    to[plane + (leg) * run + q] = pr * w[2 * (leg) - 1] + pi * w[2 * (leg) - 2]; \
  }

/* One pass of Stockham's algorithm over `plane` floats: it cuts each transform into `radix` shorter
 * ones, which makes the runs as many times longer. */
INGOT_SMALL_INLINE void ingot_fft_stage(const float* restrict from, float* restrict to,
                                        int32_t plane, int32_t radix, int32_t run,
                                        const float* restrict w) {
  const int32_t apart = plane / radix;
  for (int32_t done = 0; done < apart;
       done += run, from += run, to += radix * run, w += 2 * radix - 2) {
    for (int32_t q = 0; q < run; ++q) {
      INGOT_FFT_LEG(a, 0);
      INGOT_FFT_LEG(b, 1);
      if (radix == 2) {
        to[q] = ar + br, to[plane + q] = ai + bi;
        INGOT_FFT_PUT(1, ar - br, ai - bi);
        continue;
      }
      INGOT_FFT_LEG(c, 2);
      INGOT_FFT_LEG(z, radix - 1);
      const float sr = br + zr, si = bi + zi, dr = br - zr, di = bi - zi;
      if (radix == 3) {
        const float mr = ar - 0.5f * sr, mi = ai - 0.5f * si, sine = 0.866025404f;
        to[q] = ar + sr, to[plane + q] = ai + si;
        INGOT_FFT_PUT(1, mr + sine * di, mi - sine * dr);
        INGOT_FFT_PUT(2, mr - sine * di, mi + sine * dr);
      } else if (radix == 4) {
        to[q] = ar + cr + sr, to[plane + q] = ai + ci + si;
        INGOT_FFT_PUT(1, ar - cr + di, ai - ci - dr);
        INGOT_FFT_PUT(2, ar + cr - sr, ai + ci - si);
        INGOT_FFT_PUT(3, ar - cr - di, ai - ci + dr);
      } else {
        INGOT_FFT_LEG(y, 3);
        const float c1 = 0.309016994f, c2 = -0.809016994f, s1 = 0.951056516f, s2 = 0.587785252f;
        const float tr = cr + yr, ti = ci + yi, er = cr - yr, ei = ci - yi;
        const float nr = ar + c1 * sr + c2 * tr, ni = ai + c1 * si + c2 * ti;
        const float fr = ar + c2 * sr + c1 * tr, fi = ai + c2 * si + c1 * ti;
        const float ur = s1 * dr + s2 * er, ui = s1 * di + s2 * ei;
        const float vr = s2 * dr - s1 * er, vi = s2 * di - s1 * ei;
        to[q] = ar + sr + tr, to[plane + q] = ai + si + ti;
        INGOT_FFT_PUT(1, nr + ui, ni - ur);
        INGOT_FFT_PUT(2, fr + vi, fi - vr);
        INGOT_FFT_PUT(3, fr - vi, fi + vr);
        INGOT_FFT_PUT(4, nr - ui, ni + ur);
      }
    }
  }
}

//: ingot_fft_load
/* The even and odd samples of `rows` rows as the parts of `half` points, with zeros for the rest.
 */
INGOT_SMALL_INLINE void ingot_fft_load(const float* restrict x, int32_t rows, int32_t count,
                                       float* restrict z, int32_t half, int32_t lanes) {
  for (int32_t lane = 0; lane < lanes; ++lane) {
    const int32_t filled = lane < rows ? count : 0;
    int32_t i = 0;
    for (; i < filled / 2; ++i) {
      z[i * lanes + lane] = x[lane * count + 2 * i];
      z[(half + i) * lanes + lane] = x[lane * count + 2 * i + 1];
    }
    for (; i < half; ++i) {
      z[i * lanes + lane] = 2 * i < filled ? x[lane * count + 2 * i] : 0;
      z[(half + i) * lanes + lane] = 0;
    }
  }
}

//: ingot_fft_split
/* The bins of each real row, from the transform of those points. The twiddles are halved. */
INGOT_SMALL_INLINE void ingot_fft_split(const float* restrict z, int32_t half, int32_t lanes,
                                        float* restrict out, int32_t rows,
                                        const float* restrict w) {
  for (int32_t lane = 0; lane < rows; ++lane, out += 2 * half + 2) {
    const float *re = z + lane, *im = re + half * lanes;
    out[0] = re[0] + im[0], out[2 * half] = re[0] - im[0];
    out[1] = out[2 * half + 1] = 0;
    for (int32_t k = 1; k <= half / 2; ++k) {
      const float ar = re[k * lanes], br = re[(half - k) * lanes];
      const float ai = im[k * lanes], bi = im[(half - k) * lanes];
      const float sr = 0.5f * (ar + br), si = 0.5f * (ai - bi), dr = ar - br, di = ai + bi;
      const float tr = dr * w[2 * k - 2] - di * w[2 * k - 1],
                  ti = dr * w[2 * k - 1] + di * w[2 * k - 2];
      out[2 * k] = sr + tr, out[2 * k + 1] = si + ti;
      out[2 * (half - k)] = sr - tr, out[2 * (half - k) + 1] = ti - si;
    }
  }
}
