/* Firmware that listens for a wake word. A WAV file on the host stands in for the microphone. */
#include <stdio.h>
#include <string.h>

#include "wake.h"

/* The mean of this many runs must pass the threshold, and then the next second is passed over. */
#define SMOOTHED_RUNS 3
#define THRESHOLD 0.9f
#define RUNS_A_SECOND (WAKE_INPUT_0_SAMPLE_RATE / WAKE_INPUT_0_ELEMENTS)

static _Alignas(WAKE_ARENA_ALIGN) uint8_t arena[WAKE_ARENA_BYTES];

static float probability(void) {
#ifdef WAKE_OUTPUT_0_SCALE /* microWakeWord's models give a uint8. */
  return (*(uint8_t*)wake_output(arena, 0) - WAKE_OUTPUT_0_ZERO_POINT) * WAKE_OUTPUT_0_SCALE;
#else
  return *(float*)wake_output(arena, 0);
#endif
}

/* Opens a file of 16-bit mono sound at its samples. */
static FILE* open_samples(const char* path) {
  FILE* file = fopen(path, "rb");
  struct {
    char name[4];
    uint32_t bytes;
  } chunk = {"", 12};
  while (file && memcmp(chunk.name, "data", 4) != 0) {
    if (fseek(file, chunk.bytes, SEEK_CUR) != 0 || fread(&chunk, 8, 1, file) != 1) return NULL;
  }
  return file;
}

int main(void) {
  FILE* microphone = open_samples("sound.wav");
  float recent[SMOOTHED_RUNS] = {0};
  if (!microphone || wake_init(arena) != WAKE_OK) return 1;
  for (int run = 1, deaf_until = 0; fread(wake_input_pcm(arena), WAKE_INPUT_0_BYTES, 1, microphone);
       ++run) {
    if (wake_run(arena) != WAKE_OK) return 1;
    recent[run % SMOOTHED_RUNS] = probability();
    float sum = 0;
    for (int i = 0; i < SMOOTHED_RUNS; ++i) sum += recent[i];
    if (sum / SMOOTHED_RUNS < THRESHOLD || run < deaf_until) continue;
    printf("heard at %.1f s\n", (double)run * WAKE_INPUT_0_ELEMENTS / WAKE_INPUT_0_SAMPLE_RATE);
    deaf_until = run + RUNS_A_SECOND;
  }
  return 0;
}

/* The stack, and the C library's start. */
extern void _start(void);
__attribute__((section(".vectors"), used)) static void (*const vectors[])(void) = {
    (void (*)(void))0x400000, _start};
