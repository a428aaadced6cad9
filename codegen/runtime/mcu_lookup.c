//: ingot_look_up
/* `out` may be `in`. Loads come in runs, because a Cortex-M overlaps neighbouring ones. */
static void ingot_look_up(const uint8_t* in, uint8_t* out, int32_t count, const uint8_t* table) {
  for (; count >= 8; count -= 8, in += 8, out += 8) {
    const uint8_t a = in[0], b = in[1], c = in[2], d = in[3];
    const uint8_t e = in[4], f = in[5], g = in[6], h = in[7];
    const uint8_t ya = table[a], yb = table[b], yc = table[c], yd = table[d];
    const uint8_t ye = table[e], yf = table[f], yg = table[g], yh = table[h];
    out[0] = ya, out[1] = yb, out[2] = yc, out[3] = yd;
    out[4] = ye, out[5] = yf, out[6] = yg, out[7] = yh;
  }
  for (; count > 0; --count) *out++ = table[*in++];
}
