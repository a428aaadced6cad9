//: ingot_conv_tile
/* Computes every channel of one group, for a whole number of tiles of pixels. */
typedef void ingot_conv_tile(const void* input, void* output, const void* constants,
                             int32_t pixels);

//: ingot_conv ingot_conv_tiles
/* A convolution. Its constants are three words (the padding's value in every element of a word, and
 * the lowest and highest output), then those of each group. */
typedef struct {
  ingot_conv_tile* tile;
  ingot_conv_tile* tail; /* For the pixels that do not fill a tile. */
  int32_t tile_pixels;
  int32_t window_pitch; /* Bytes from one pixel's window to the next, as tiles read them. */
  int32_t stride_y, stride_x;
  int32_t in_pixel_bytes, in_row_bytes, out_pixel_bytes;

  /* The rest is for layers whose input is gathered into a panel, a strip of pixels at a time. The
   * panel is columns, and a column has one segment for each row of the kernel. */
  void (*gather)(uint8_t* to, const uint8_t* from, int32_t count);
  int32_t strip_pixels;
  int32_t in_height, kernel_height, dilation_y, pad_top;
  int32_t in_width, dilation_x, pad_left;
  /* Windows that share their columns take one pass. Others take one for each kernel column. */
  int32_t passes;
  int32_t first_columns, more_columns; /* In a pass, for the first pixel and for each other. */
  int32_t column_step;                 /* Input pixels between a pass's columns. */
  int32_t segment_bytes, column_bytes, column_pitch;
  int32_t groups, group_bytes, in_group_bytes, out_group_bytes;
} ingot_conv;

INGOT_SMALL_INLINE void ingot_conv_tiles(const ingot_conv* layer, const uint8_t* x, uint8_t* out,
                                         const void* constants, int32_t pixels) {
  const int32_t rest = layer->tail ? (int32_t)((uint32_t)pixels % (uint32_t)layer->tile_pixels) : 0;
  const int32_t whole = pixels - rest;
  if (whole > 0) layer->tile(x, out, constants, whole);
  if (rest > 0) {
    layer->tail(x + whole * layer->window_pitch, out + whole * layer->out_pixel_bytes, constants,
                rest);
  }
}

//: ingot_conv_direct
/* Pixels [begin, end) of row `y`, which starts at `out`, from the input as it is. */
static void ingot_conv_direct(const ingot_conv* layer, const uint8_t* image, void* out,
                              const ingot_word* constants, int32_t y, int32_t begin, int32_t end) {
  image += y * layer->stride_y * layer->in_row_bytes + begin * layer->window_pitch;
  ingot_conv_tiles(layer, image, (uint8_t*)out + begin * layer->out_pixel_bytes, constants + 3,
                   end - begin);
}

//: ingot_conv_columns
/* Fills `count` spans of `bytes` bytes, `pitch` apart, with the elements of `padding`. */
static void ingot_conv_pad(uint8_t* to, int32_t count, int32_t bytes, const ingot_conv* layer,
                           int32_t padding) {
  const int32_t pitch = layer->column_pitch;
  const int words = (((uintptr_t)to | (uint32_t)bytes | (uint32_t)pitch) & 3) == 0;
  for (int32_t span = 0; span < count; ++span) {
    uint8_t* at = to + span * pitch;
    uint8_t* const end = at + bytes;
    if (words) {
      if (bytes & 4) *(ingot_word*)(void*)at = padding, at += 4;
      for (; at != end; at += 8)
        ((ingot_word*)(void*)at)[0] = ((ingot_word*)(void*)at)[1] = padding;
    } else {
      if (bytes & 1) *at++ = (uint8_t)padding;
      for (; at != end; at += 2) at[0] = (uint8_t)padding, at[1] = (uint8_t)(padding >> 8);
    }
  }
}

/* Gathers `count` columns, the first of which has its top at (y, x) of the image. */
INGOT_SMALL_INLINE void ingot_conv_columns(const ingot_conv* layer, const uint8_t* image,
                                           uint8_t* to, int32_t y, int32_t x, int32_t count,
                                           int32_t padding) {
  int32_t before = 0, after = 0;
  for (; x < 0 && count > 0; x += layer->column_step) ++before, --count;
  while (count > 0 && x + (count - 1) * layer->column_step >= layer->in_width) ++after, --count;
  if (before > 0) {
    ingot_conv_pad(to, before, layer->column_bytes, layer, padding);
    to += before * layer->column_pitch;
  }
  if (after > 0)
    ingot_conv_pad(to + count * layer->column_pitch, after, layer->column_bytes, layer, padding);
  if (count == 0) return;
  image += x * layer->in_pixel_bytes;
  for (int32_t rows = layer->kernel_height; rows > 0; --rows) {
    if ((uint32_t)y < (uint32_t)layer->in_height) {
      layer->gather(to, image + y * layer->in_row_bytes, count);
    } else {
      ingot_conv_pad(to, count, layer->segment_bytes, layer, padding);
    }
    to += layer->segment_bytes;
    y += layer->dilation_y;
  }
}

//: ingot_conv_gathered
/* Pixels [begin, end) of row `y`, which starts at `out`, by way of `panel`. */
static void ingot_conv_gathered(const ingot_conv* layer, const uint8_t* image, void* out,
                                const ingot_word* constants, uint8_t* panel, int32_t y,
                                int32_t begin, int32_t end) {
  y = y * layer->stride_y - layer->pad_top;
  for (; begin < end; begin += layer->strip_pixels) {
    const int32_t pixels = end - begin < layer->strip_pixels ? end - begin : layer->strip_pixels;
    const int32_t columns = layer->first_columns + (pixels - 1) * layer->more_columns;
    const int32_t x = begin * layer->stride_x - layer->pad_left;
    for (int32_t group = 0; group < layer->groups; ++group) {
      /* The last group may go back over some channels of the one before it. */
      const int last = group == layer->groups - 1;
      const int32_t from =
          last ? layer->in_pixel_bytes - layer->in_group_bytes : group * layer->in_group_bytes;
      const int32_t to =
          last ? layer->out_pixel_bytes - layer->out_group_bytes : group * layer->out_group_bytes;
      for (int32_t pass = 0; pass < layer->passes; ++pass) {
        ingot_conv_columns(layer, image + from, panel + pass * layer->column_bytes, y,
                           x + pass * layer->dilation_x, columns, constants[0]);
      }
      ingot_conv_tiles(layer, panel, (uint8_t*)out + begin * layer->out_pixel_bytes + to,
                       (const uint8_t*)(constants + 3) + group * layer->group_bytes, pixels);
    }
  }
}

//: ingot_conv_winograd
/* Rows `y` and `y + 1`, which start at `out`. Each strip's four rows of input are gathered into
 * `panel` and transformed into `work`. The last strip goes back over some pixels. */
static void ingot_conv_winograd(const ingot_conv* layer, void (*transform)(void*, const void*),
                                const uint8_t* image, void* out, const ingot_word* constants,
                                void* work, uint8_t* panel, int32_t y, int32_t width) {
  const int32_t pixels = layer->strip_pixels;
  for (int32_t next = 0; next < width; next += pixels) {
    const int32_t x = next + pixels < width ? next : width - pixels;
    ingot_conv_columns(layer, image, panel, y - layer->pad_top, x - layer->pad_left, pixels + 2,
                       constants[0]);
    transform(work, panel);
    layer->tile(work, (uint8_t*)out + x * layer->out_pixel_bytes, constants + 3,
                layer->tile_pixels);
  }
}

//: ingot_depthwise ingot_depthwise_row
/* A padded depthwise convolution whose tiles take a pointer to each row under the kernel. */
typedef struct {
  int32_t in_height, kernel_height, stride_y, dilation_y, pad_top;
  int32_t in_row_bytes, window_pitch, out_pixel_bytes;
  int32_t padding_bytes; /* What one tile reads of a row, as a multiple of 16. */
  struct {
    ingot_conv_tile* tile;
    int32_t tile_pixels, pixels;
    int32_t in_offset; /* Of the first column that it reads. */
  } stretches[3];      /* From left to right. Unused ones have no pixels. */
} ingot_depthwise;

static void ingot_depthwise_row(const ingot_depthwise* layer, const uint8_t* image, void* out,
                                const ingot_word* constants, uint8_t* padding, int32_t y) {
  const int32_t top = y * layer->stride_y - layer->pad_top;
  const int at_border =
      top < 0 || top + (layer->kernel_height - 1) * layer->dilation_y >= layer->in_height;
  const uint8_t* rows[8];
  if (at_border) {
    const int32_t word = constants[0];
    ingot_word* const end = (ingot_word*)(void*)(padding + layer->padding_bytes);
    for (ingot_word* at = (ingot_word*)(void*)padding; at != end; at += 4)
      at[0] = at[1] = at[2] = at[3] = word;
  }
  for (int i = 0; i < 3; ++i) {
    /* The padding is only one tile long, so beside it tiles go one at a time. */
    const int32_t step = at_border ? layer->stretches[i].tile_pixels : layer->stretches[i].pixels;
    for (int32_t x = 0; x < layer->stretches[i].pixels; x += step) {
      const uint8_t* const column = image + layer->stretches[i].in_offset + x * layer->window_pitch;
      y = top;
      for (int32_t k = 0; k < layer->kernel_height; ++k, y += layer->dilation_y) {
        rows[k] =
            (uint32_t)y < (uint32_t)layer->in_height ? column + y * layer->in_row_bytes : padding;
      }
      layer->stretches[i].tile(rows, out, constants + 3, step);
      out = (uint8_t*)out + step * layer->out_pixel_bytes;
    }
  }
}
