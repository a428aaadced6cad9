/* Classifies a frame as a camera gives it: 160 by 120 pixels of RGB565. */
#include <stdio.h>
#include <stdlib.h>

#include "shapes.h"

static _Alignas(SHAPES_ARENA_ALIGN) uint8_t arena[SHAPES_ARENA_BYTES];

/* In place of the camera's DMA: a yellow triangle on dark blue. */
static void capture(uint8_t* frame) {
  for (int y = 0; y < 120; ++y) {
    for (int x = 0; x < 160; ++x) {
      const uint16_t pixel = y < 96 && 2 * abs(x - 80) < y - 24 ? 0xfff0 : 0x0008;
      *frame++ = (uint8_t)pixel;
      *frame++ = (uint8_t)(pixel >> 8);
    }
  }
}

int main(void) {
  static const char* const classes[] = {"circle", "square", "diamond", "triangle"};
  if (shapes_init(arena) != SHAPES_OK) return 1;
  capture(shapes_input_frame(arena));
  if (shapes_run(arena) != SHAPES_OK) return 1;
  const int8_t* scores = shapes_output_scores(arena);
  int best = 0;
  for (int i = 1; i < SHAPES_OUTPUT_0_ELEMENTS; ++i) best = scores[i] > scores[best] ? i : best;
  puts(classes[best]);
  return 0;
}
