#include "support/cores.h"

#include "support/diagnostic.h"
#include "support/timing.h"

namespace ingot {
namespace {

// clang-format off
const VectorUnit kAvx2{
    .files = {"avx2", "x86"}, .built_if = "defined(__AVX2__) && defined(__FMA__)",
    .lanes = 8, .registers = 16, .bytes = VectorUnit::kPairs, .unsigned_bytes = true};
const VectorUnit kAvxVnni{
    .files = {"avx_vnni", "avx2", "x86"}, .built_if = "defined(__AVXVNNI__) && defined(__FMA__)",
    .lanes = 8, .registers = 16, .bytes = VectorUnit::kDot, .unsigned_bytes = true,
    .instructions_per_halves = 1};
const VectorUnit kAvx512{
    .files = {"avx512", "x86"}, .built_if = "defined(__AVX512BW__) && defined(__AVX512DQ__)",
    .lanes = 16, .bytes = VectorUnit::kPairs, .unsigned_bytes = true};
const VectorUnit kAvx512Vnni{
    .files = {"avx512_vnni", "avx512", "x86"},
    .built_if = "defined(__AVX512VNNI__) && defined(__AVX512BW__) && defined(__AVX512DQ__)",
    .lanes = 16, .bytes = VectorUnit::kDot, .unsigned_bytes = true, .instructions_per_halves = 1};
const VectorUnit kNeon{
    .files = {"aarch64", "neon"}, .built_if = "defined(__aarch64__)",
    .operand = VectorUnit::kByLane, .bytes = VectorUnit::kPairs, .splits_words = true};
const VectorUnit kNeonDot{
    .files = {"dotprod", "aarch64", "neon"},
    .built_if = "defined(__aarch64__) && defined(__ARM_FEATURE_DOTPROD)",
    .operand = VectorUnit::kByLane, .bytes = VectorUnit::kDot, .splits_words = true};
const VectorUnit kNeonMatrices{
    .files = {"i8mm", "dotprod", "aarch64", "neon"},
    .built_if = "defined(__aarch64__) && defined(__ARM_FEATURE_MATMUL_INT8) && "
                "defined(__ARM_FEATURE_DOTPROD)",
    .operand = VectorUnit::kByLane, .bytes = VectorUnit::kMatrices, .splits_words = true};
const VectorUnit kNeon32{
    .files = {"armv7", "neon"}, .built_if = "defined(__arm__) && defined(__ARM_NEON)",
    .registers = 16, .operand = VectorUnit::kByLane, .splits_words = true};
const VectorUnit kRvv{
    .files = {"rvv"}, .built_if = "defined(__riscv_v) && defined(__clang__)",
    .lanes = 8, .registers = 16, .operand = VectorUnit::kScalar, .splits_words = true};
// Engines map its values to the machine's registers, of which x86 has sixteen.
const VectorUnit kWasmSimd{
    .files = {"wasm"}, .built_if = "defined(__wasm_simd128__)", .registers = 16};
// clang-format on

// Runs a WASI program.
constexpr char kNodeScript[] =
    "const wasi = new (require('wasi').WASI)({version: 'preview1'});"
    "const code = new WebAssembly.Module(require('fs').readFileSync(process.argv[1]));"
    "wasi.start(new WebAssembly.Instance(code, {wasi_snapshot_preview1: wasi.wasiImport}));";

Emulator MpsBoard(std::string_view machine, uint32_t boot, uint32_t memory, int mebibytes,
                  uint32_t counter, int megahertz, std::vector<std::string> options = {}) {
  options.insert(options.begin(), "qemu-system-arm");
  return {std::move(options), "qemu-system-arm", machine,  boot, memory,
          mebibytes,          counter,           megahertz};
}

// Debian's way to an ESP32's instructions. Clang misplaces literals unless it writes assembly
// first, and links through the ESP8266's GCC. Its calls are not ESP-IDF's, so it serves only the
// emulator. That has no long multiply, which is left out.
CrossCompiler XtensaCompiler() {
  constexpr char kLibrary[] = "/usr/lib/xtensa-lx106-elf/";
  CrossCompiler compiler{
      .programs = {"clang-22"},
      .packages = "clang-22 gcc-xtensa-lx106 picolibc-xtensa-lx106-elf",
      .machines = {"xtensa-esp"},
      .clang_flags = {"--target=xtensa", "-via-file-asm", "-Xclangas", "-target-cpu", "-Xclangas",
                      "esp32", "-fomit-frame-pointer", "-falign-functions=4", "-ffunction-sections",
                      "-fno-addrsig", "-D__XCHAL_HAVE_MAC16", "-D__XCHAL_HAVE_LOOPS",
                      "-Qunused-arguments", "-isystem", std::string(kLibrary) + "include"},
      .link_flags = {"-ccc-gcc-name", "xtensa-lx106-elf-gcc", "-nodefaultlibs",
                     fmt::format("-L{}lib", kLibrary),
                     "-Wl,--no-relax,--start-group,-lm,-lc,-lgcc"}};
  for (const char* feature :
       {"density", "mul16", "mul32", "div32", "minmax", "sext", "clamps", "nsa", "loop", "mac16",
        "fp", "exception", "rvector", "coprocessor", "timers1"}) {
    compiler.clang_flags.insert(
        compiler.clang_flags.end(),
        {"-Xclang", "-target-feature", "-Xclang", std::string("+") + feature});
  }
  return compiler;
}

std::vector<Core> MakeCores() {
  using enum Isa;
  using enum System;

  static const CrossCompiler kForX86{.programs = {"x86_64-linux-gnu-gcc"},
                                     .packages = "gcc-x86-64-linux-gnu",
                                     .machines = {"x86_64"},
                                     .clang_flags = {"--target=x86_64-linux-gnu"}};
  static const CrossCompiler kForAarch64{.programs = {"aarch64-linux-gnu-gcc"},
                                         .packages = "gcc-aarch64-linux-gnu libc6-dev-arm64-cross",
                                         .machines = {"aarch64"},
                                         .clang_flags = {"--target=aarch64-linux-gnu"}};
  static const CrossCompiler kForArmv7{.programs = {"arm-linux-gnueabihf-gcc"},
                                       .packages = "gcc-arm-linux-gnueabihf libc6-dev-armhf-cross",
                                       .machines = {"arm-linux", "arm-unknown-linux", "armv7"},
                                       .clang_flags = {"--target=arm-linux-gnueabihf"}};
  // GCC has no vectors for RISC-V before version 14.
  static const CrossCompiler kForRv64{.programs = {"clang-19", "clang"},
                                      .packages =
                                          "clang-19 lld-19 libc6-dev-riscv64-cross "
                                          "libgcc-12-dev-riscv64-cross binutils-riscv64-linux-gnu",
                                      .machines = {"riscv64"},
                                      .clang_flags = {"--target=riscv64-linux-gnu"},
                                      .link_flags = {"-fuse-ld=lld"}};
  static const CrossCompiler kForWasm{
      .programs = {"clang-19", "clang"},
      .packages = "clang-19 lld-19 wasi-libc libclang-rt-19-dev-wasm32",
      .machines = {"wasm32"},
      .clang_flags = {"--target=wasm32-wasi"},
      .link_flags = {"-Wl,-z,stack-size=1048576"}};
  // Enums are short in GCC's bare-metal ABI, and so in its newlib.
  static const CrossCompiler kForCortexM{
      .programs = {"arm-none-eabi-gcc"},
      .packages = "gcc-arm-none-eabi libnewlib-arm-none-eabi",
      .machines = {"arm", "thumb"},
      .gcc_flags = {"-mthumb"},
      .clang_flags = {"--target=arm-none-eabi", "-fshort-enums", "-mthumb"}};
  static const CrossCompiler kForRv32{
      .programs = {"riscv64-unknown-elf-gcc"},
      .packages = "gcc-riscv64-unknown-elf picolibc-riscv64-unknown-elf",
      .machines = {"riscv"},
      .gcc_flags = {"--specs=picolibc.specs"},
      .clang_flags = {"--target=riscv32-unknown-elf", "-isystem",
                      "/usr/lib/picolibc/riscv64-unknown-elf/include"}};

  static const CrossCompiler kForXtensa = XtensaCompiler();

  const CoreOption no_fp{.name = "nofp", .removes = &CoreFeatures::fpu};
  // QEMU has no board with a Cortex-M0+ and much memory. An M3 runs its code, and is told to fault
  // on unaligned access as the M0+ does.
  const Emulator an385 = MpsBoard("mps2-an385", 0, 0x21000000, 16, 0x40028000, 25);
  const Emulator virt32{
      .command = {"qemu-system-riscv32", "-bios", "none", "-cpu", "rv32,f=false,d=false"},
      .package = "qemu-system-misc",
      .machine = "virt",
      .boot = 0x80000000,
      .memory = 0x80001000,
      .memory_mebibytes = 120};
  const Emulator xtensa{.command = {"qemu-system-xtensa", "-cpu", "de233_fpu", "-m", "128M"},
                        .package = "qemu-system-misc",
                        .machine = "sim",
                        .boot = 0xfe000000,
                        .memory = 0x10000,
                        .memory_mebibytes = 120,
                        .counter_megahertz = 40};

  // clang-format off
  return {
      {.name = "c", .description = "Portable C99", .features = {.fpu = true}},

      {.name = "x86-64-v3", .description = "x86-64 with AVX2 and FMA",
       .isa = kX86, .system = kLinux, .features = {.fpu = true}, .vectors = &kAvx2,
       .options = {{.name = "vnni", .cflags = {"-march=x86-64-v3", "-mavxvnni"},
                    .vectors = &kAvxVnni},
                   {.name = "zen3", .adds = &CoreFeatures::spare_adders}},
       .cflags = {"-march=x86-64-v3"}, .compiler = &kForX86},

      {.name = "x86-64-v4", .description = "x86-64 with AVX-512",
       .isa = kX86, .system = kLinux, .features = {.fpu = true}, .vectors = &kAvx512,
       .options = {{.name = "vnni", .cflags = {"-march=x86-64-v4", "-mavx512vnni"},
                    .vectors = &kAvx512Vnni}},
       .cflags = {"-march=x86-64-v4"}, .compiler = &kForX86},

      {.name = "aarch64", .description = "64-bit Arm with NEON",
       .isa = kAarch64, .system = kLinux, .features = {.fpu = true}, .vectors = &kNeon,
       .options = {{.name = "dotprod", .cflags = {"-march=armv8.2-a+dotprod"},
                    .vectors = &kNeonDot},
                   {.name = "i8mm", .cflags = {"-march=armv8.2-a+dotprod+i8mm"},
                    .vectors = &kNeonMatrices},
                   {.name = "fp16", .adds = &CoreFeatures::float16}},
       .compiler = &kForAarch64, .emulator = {{"qemu-aarch64", "-cpu", "max"}, "qemu-user"}},

      {.name = "armv7", .description = "32-bit Arm Linux with NEON",
       .isa = kArmv7, .system = kLinux, .features = {.fpu = true}, .vectors = &kNeon32,
       .cflags = {"-march=armv7-a", "-mfpu=neon", "-mfloat-abi=hard"},
       .compiler = &kForArmv7, .emulator = {{"qemu-arm", "-cpu", "cortex-a9"}, "qemu-user"}},

      {.name = "rv64gcv", .description = "64-bit RISC-V Linux with vectors",
       .isa = kRiscv64, .system = kLinux, .features = {.fpu = true}, .vectors = &kRvv,
       .cflags = {"-march=rv64gcv"}, .compiler = &kForRv64,
       .emulator = {{"qemu-riscv64", "-cpu", "rv64,v=true,vlen=128,vext_spec=v1.0"}, "qemu-user"}},

      {.name = "wasm32", .description = "WebAssembly with SIMD",
       .isa = kWasm, .system = kWebAssembly, .features = {.fpu = true}, .vectors = &kWasmSimd,
       .cflags = {"-msimd128"}, .compiler = &kForWasm,
       .emulator = {{"node", "--no-warnings", "-e", kNodeScript}, "nodejs"}},

      {.name = "cortex-m0plus", .description = "Arm Cortex-M0 and M0+",
       .isa = kArmM, .system = kBareMetal, .compiler = &kForCortexM, .emulator = an385,
       .timing = &kCortexM0Timing},

      {.name = "cortex-m3", .description = "Arm Cortex-M3",
       .isa = kArmM, .system = kBareMetal, .features = {.thumb2 = true},
       .compiler = &kForCortexM, .emulator = an385,
       .timing = &kCortexM3Timing},

      {.name = "cortex-m4", .description = "Arm Cortex-M4 with an FPU",
       .isa = kArmM, .system = kBareMetal, .features = {.thumb2 = true, .dsp = true, .fpu = true},
       .options = {no_fp}, .compiler = &kForCortexM,
       .emulator = MpsBoard("mps2-an386", 0, 0x21000000, 16, 0x40028000, 25),
       .timing = &kCortexM4Timing},

      // Of the Cortex-M cores, only the M7 comes with either kind of FPU, and compilers assume the
      // larger. That of an M4 or M33 never has double precision, and that of an M55 always has.
      {.name = "cortex-m7", .description = "Arm Cortex-M7 with a single-precision FPU",
       .isa = kArmM, .system = kBareMetal, .features = {.thumb2 = true, .dsp = true, .fpu = true},
       .options = {{.name = "fp64", .cflags = {"-mfpu=fpv5-d16"}}, no_fp},
       .cflags = {"-mfpu=fpv5-sp-d16"}, .compiler = &kForCortexM,
       .emulator = MpsBoard("mps2-an500", 0, 0x60000000, 16, 0x40028000, 25),
       .timing = &kCortexM7Timing},

      // The board's first core has neither extension unless asked.
      {.name = "cortex-m33", .description = "Arm Cortex-M33 with the DSP extension and an FPU",
       .isa = kArmM, .system = kBareMetal, .features = {.thumb2 = true, .dsp = true, .fpu = true},
       .options = {{.name = "nodsp", .removes = &CoreFeatures::dsp}, no_fp},
       .compiler = &kForCortexM,
       .emulator = MpsBoard("mps2-an521", 0x10000000, 0x80000000, 16, 0x40302000, 20,
                            {"-global", "sse-200.CPU0_FPU=on", "-global", "sse-200.CPU0_DSP=on"}),
       .timing = &kCortexM4Timing},

      {.name = "cortex-m55", .description = "Arm Cortex-M55 with Helium and an FPU",
       .isa = kArmM, .system = kBareMetal,
       .features = {.thumb2 = true, .dsp = true, .mve = true, .fpu = true},
       .options = {{.name = "nomve", .removes = &CoreFeatures::mve}, no_fp},
       .compiler = &kForCortexM,
       .emulator = MpsBoard("mps3-an547", 0, 0x60000000, 256, 0x49302000, 20),
       .timing = &kCortexM55Timing},

      // QEMU 7.2 and GCC 12.2 know only the M55, which has the same instructions.
      {.name = "cortex-m85", .description = "Arm Cortex-M85 with Helium and an FPU",
       .isa = kArmM, .system = kBareMetal,
       .features = {.thumb2 = true, .dsp = true, .mve = true, .fpu = true},
       .options = {{.name = "nomve", .removes = &CoreFeatures::mve}, no_fp},
       .compiler = &kForCortexM,
       .emulator = MpsBoard("mps3-an547", 0, 0x60000000, 256, 0x49302000, 20),
       .timing = &kCortexM85Timing, .mcpu = "cortex-m55"},

      {.name = "rv32imac", .description = "32-bit RISC-V without floating point",
       .isa = kRiscv, .system = kBareMetal,
       .cflags = {"-march=rv32imac", "-mabi=ilp32"}, .compiler = &kForRv32, .emulator = virt32,
       .timing = &kSmallRiscvTiming},

      {.name = "rv32imc", .description = "The same without atomic instructions",
       .isa = kRiscv, .system = kBareMetal,
       .cflags = {"-march=rv32imc", "-mabi=ilp32"}, .compiler = &kForRv32, .emulator = virt32,
       .timing = &kSmallRiscvTiming},

      {.name = "esp32", .description = "Espressif ESP32: Xtensa LX6 with MAC16 and an FPU",
       .isa = kXtensa, .system = kBareMetal, .features = {.fpu = true},
       .compiler = &kForXtensa, .emulator = xtensa, .timing = &kXtensaTiming},

      {.name = "esp32s3", .description = "Espressif ESP32-S3, without its vector instructions",
       .isa = kXtensa, .system = kBareMetal, .features = {.fpu = true},
       .compiler = &kForXtensa, .emulator = xtensa, .timing = &kXtensaTiming},
  };
  // clang-format on
}

}  // namespace

bool Core::is_native() const {
#if defined(__x86_64__)
  if (isa == Isa::kX86) return true;
#elif defined(__aarch64__)
  if (isa == Isa::kAarch64) return true;
#elif defined(__arm__)
  if (isa == Isa::kArmv7) return true;
#elif defined(__riscv)
  if (isa == Isa::kRiscv64) return true;
#endif
  return isa == Isa::kPortable;
}

std::span<const Core> Cores() {
  static const std::vector<Core> kCores = MakeCores();
  return kCores;
}

const Core* FindCore(std::string_view target) {
  for (const Core& core : Cores()) {
    if (core.name == target.substr(0, target.find('+'))) return &core;
  }
  return nullptr;
}

const Core& CoreOf(std::string_view target) {
  if (const Core* core = FindCore(target == "host" ? "c" : target)) return *core;
  Fail(code::kInvalidOption, "no C toolchain is known for the target '{}'", Printable(target));
}

}  // namespace ingot
