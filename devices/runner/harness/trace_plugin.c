/* A plugin for QEMU, built for this machine, that records what a run of the harness executes.
 *
 * The harness sets mark N by reading the byte at `marks` + N. Mark 0 starts an interval, and any
 * other ends one, which is then appended to the file `trace`:
 *
 *   b ADDRESS INSTRUCTIONS RUNS TO_2 TO_4   a block, and how often the next one began two and four
 *                                           bytes after its last instruction
 *   m MARK MISSES TRANSFERS                 the lines of flash that the caches missed, and the bus
 *                                           transfers that unaligned accesses added */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Distributions ship no header for the interface. These calls are the same in all its versions. */
typedef void on_translation(uint64_t id, void* block);
typedef void on_execution(unsigned cpu, void* data);
typedef void on_access(unsigned cpu, uint32_t info, uint64_t address, void* data);
void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t id, on_translation* callback);
void qemu_plugin_register_vcpu_tb_exec_cb(void* block, on_execution* callback, int flags,
                                          void* data);
void qemu_plugin_register_vcpu_mem_cb(void* instruction, on_access* callback, int flags, int kinds,
                                      void* data);
size_t qemu_plugin_tb_n_insns(const void* block);
void* qemu_plugin_tb_get_insn(const void* block, size_t index);
uint64_t qemu_plugin_insn_vaddr(const void* instruction);
unsigned qemu_plugin_mem_size_shift(uint32_t info);
enum { READS_NO_REGISTERS = 0, READS_AND_WRITES = 3 };

const int qemu_plugin_version = TRACE_INTERFACE;

enum { MOST_MARKS = 1 << 17, WAYS = 4 };

/* Each set holds its lines from the latest used to the oldest. */
struct cache {
  uint64_t* lines;
  uint64_t sets, ways;
};

struct block {
  struct block* next_that_ran;
  uint64_t first, last, instructions, runs, to_2, to_4;
};

static uint64_t marks, flash_end, line_bytes, code_bytes, data_bytes, shared;
static struct cache code_cache, own_data_cache, *data_cache = &own_data_cache;
static struct block *ran, *previous;
static uint64_t misses, transfers;
static FILE* trace;

/* Without a cache there is still a buffer of one line. */
static struct cache make_cache(uint64_t bytes) {
  const uint64_t lines = bytes / line_bytes;
  struct cache cache = {NULL, lines < WAYS ? 1 : lines / WAYS, lines < WAYS ? 1 : WAYS};
  cache.lines = calloc(cache.sets * cache.ways, sizeof *cache.lines);
  if (!cache.lines) abort();
  return cache;
}

static void fetch(const struct cache* cache, uint64_t first, uint64_t last) {
  for (uint64_t line = first / line_bytes; line <= last / line_bytes; ++line) {
    uint64_t* const set = cache->lines + line % cache->sets * cache->ways;
    uint64_t way = 0;
    while (way + 1 < cache->ways && set[way] != line) ++way;
    misses += set[way] != line;
    for (; way > 0; --way) set[way] = set[way - 1];
    set[0] = line;
  }
}

static void end_interval(uint64_t mark) {
  for (; ran; ran = ran->next_that_ran) {
    if (mark > 0) {
      fprintf(trace, "b %" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64 "\n", ran->first,
              ran->instructions, ran->runs, ran->to_2, ran->to_4);
    }
    ran->runs = ran->to_2 = ran->to_4 = 0;
  }
  if (mark > 0) {
    fprintf(trace, "m %" PRIu64 " %" PRIu64 " %" PRIu64 "\n", mark, misses, transfers);
    fflush(trace);
  }
  previous = NULL;
  misses = transfers = 0;
}

static void execute(unsigned cpu, void* data) {
  struct block* const block = data;
  (void)cpu;
  if (previous) {
    previous->to_2 += block->first == previous->last + 2;
    previous->to_4 += block->first == previous->last + 4;
  }
  if (block->runs++ == 0) block->next_that_ran = ran, ran = block;
  if (line_bytes > 0) fetch(&code_cache, block->first, block->last + 1);
  previous = block;
}

static void transfer(unsigned cpu, uint32_t info, uint64_t address, void* data) {
  (void)cpu, (void)data;
  if (address - marks < MOST_MARKS) {
    end_interval(address - marks);
    return;
  }
  if (line_bytes > 0 && address < flash_end) fetch(data_cache, address, address);
  if (address % 4 == 0) return;
  /* A word goes as two halfwords, or at an odd address as a byte, a halfword and a byte. */
  const unsigned shift = qemu_plugin_mem_size_shift(info);
  transfers += (shift >= 2) + (shift >= 1 && address % 2 == 1);
}

static void translate(uint64_t id, void* translated) {
  struct block* const block = calloc(1, sizeof *block);
  (void)id;
  if (!block) abort();
  block->instructions = qemu_plugin_tb_n_insns(translated);
  for (size_t i = 0; i < block->instructions; ++i) {
    void* const instruction = qemu_plugin_tb_get_insn(translated, i);
    block->last = qemu_plugin_insn_vaddr(instruction);
    if (i == 0) block->first = block->last;
    qemu_plugin_register_vcpu_mem_cb(instruction, transfer, READS_NO_REGISTERS, READS_AND_WRITES,
                                     NULL);
  }
  qemu_plugin_register_vcpu_tb_exec_cb(translated, execute, READS_NO_REGISTERS, block);
}

/* Without its one argument it ends QEMU at once, which shows that it can be loaded. */
int qemu_plugin_install(uint64_t id, const void* info, int argc, char** argv) {
  (void)info;
  if (argc == 0) _Exit(0);
  if (sscanf(argv[0], "memory=%" SCNu64 ":%" SCNu64 ":%" SCNu64 ":%" SCNu64 ":%" SCNu64 ":%" SCNu64,
             &marks, &flash_end, &line_bytes, &code_bytes, &data_bytes, &shared) != 6) {
    return -1;
  }
  if (line_bytes > 0) code_cache = make_cache(code_bytes), own_data_cache = make_cache(data_bytes);
  if (shared) data_cache = &code_cache;
  trace = fopen("trace", "a");
  qemu_plugin_register_vcpu_tb_trans_cb(id, translate);
  return trace ? 0 : -1;
}
