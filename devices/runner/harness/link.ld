/* One layout for all of QEMU's bare-metal machines. The runner defines the three addresses. */
MEMORY {
  BOOT : ORIGIN = harness_boot, LENGTH = 1K
  MAIN : ORIGIN = harness_memory, LENGTH = harness_memory_bytes
}

ENTRY(harness_reset)

SECTIONS {
  .boot : { KEEP(*(.boot)) } > BOOT
  /* Xtensa loads its literals from below. Clang may name them after a table of data. */
  .text : { *(*.literal .literal.*) *(.text .text.*) } > MAIN
  .rodata : { *(.rodata .rodata.* .srodata .srodata.*) } > MAIN
  .ARM.exidx : { *(.ARM.exidx*) } > MAIN
  harness_flash_end = .;

  /* On a page of its own: QEMU is slow to write to pages that hold code. */
  .data ALIGN(64K) : { *(.data .data.* .sdata .sdata.*) } > MAIN
  .thread_data : ALIGN(16) { harness_thread_data = .; *(.tdata .tdata.* .tbss .tbss.*) } > MAIN
  .bss (NOLOAD) : { . += 64; *(.bss .bss.* .sbss .sbss.* COMMON) } > MAIN

  harness_stack_top = ORIGIN(MAIN) + LENGTH(MAIN);
  harness_heap_end = harness_stack_top - 256K;
  .heap (NOLOAD) : ALIGN(64) { harness_heap = .; } > MAIN
  ASSERT(harness_heap <= harness_heap_end, "the program leaves no room for its stack")
}
