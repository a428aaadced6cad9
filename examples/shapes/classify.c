/* Runs the model on one raw image, and prints its scores: circle, square, diamond, triangle. */
#include <stdio.h>

#include "shapes.h"

static _Alignas(SHAPES_ARENA_ALIGN) uint8_t arena[SHAPES_ARENA_BYTES];

static int read_image(const char* path) {
  FILE* file = fopen(path, "rb");
  if (!file) return 0;
  const size_t count = fread(shapes_input_image(arena), 1, SHAPES_INPUT_0_BYTES, file);
  fclose(file);
  return count == SHAPES_INPUT_0_BYTES;
}

int main(int argc, char** argv) {
  if (shapes_init(arena) != SHAPES_OK) {
    fprintf(stderr, "this processor cannot run the model\n");
    return 1;
  }
  if (argc != 2 || !read_image(argv[1])) {
    fprintf(stderr, "usage: classify IMAGE, a file of %d bytes\n", SHAPES_INPUT_0_BYTES);
    return 2;
  }
  if (shapes_run(arena) != SHAPES_OK) return 1;

  const int8_t* scores = shapes_output_scores(arena);
  printf("scores:");
  for (int i = 0; i < SHAPES_OUTPUT_0_ELEMENTS; ++i) printf(" %d", scores[i]);
  printf("\n");
  shapes_deinit(arena);
  return 0;
}
