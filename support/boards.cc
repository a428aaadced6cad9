#include "support/boards.h"

namespace ingot {
namespace {

// The share of a small firmware: its stacks, an RTOS, a serial driver and the C library.
constexpr int64_t kOwnRam = 16, kOwnFlash = 64;
// ESP-IDF also keeps code in RAM.
constexpr int64_t kEspIdfRam = 80;

constexpr FlashTiming kStm32F7Flash{7, 32, 4096, 4096};
constexpr FlashTiming kStm32L4Flash{5, 8, 1024, 256};
constexpr FlashTiming kNrf52Flash{2, 8, 2048, 0};
constexpr FlashTiming kPicoSerialFlash{56, 8, 16384, 16384, true};

// A chip has its largest run of RAM. A board has the bank that Zephyr links into, which is smaller
// on the F746 (without its DTCM), the L4R5 (SRAM1 alone) and the nRF5340 (without what its cores
// share).
// clang-format off
constexpr Board kBoards[] = {
    {"stm32f746xx", "cortex-m7", "ST STM32F746", 320 - kOwnRam, 1024 - kOwnFlash, 216, kStm32F7Flash},
    {"nucleo_f746zg", "cortex-m7", "ST NUCLEO-F746ZG", 256 - kOwnRam, 1024 - kOwnFlash, 216, kStm32F7Flash},
    {"stm32f746g_disco", "cortex-m7", "ST 32F746GDISCOVERY", 256 - kOwnRam, 1024 - kOwnFlash, 216, kStm32F7Flash},
    {"stm32l4r5zi", "cortex-m4", "ST STM32L4R5ZI", 640 - kOwnRam, 2048 - kOwnFlash, 120, kStm32L4Flash},
    {"nucleo_l4r5zi", "cortex-m4", "ST NUCLEO-L4R5ZI", 192 - kOwnRam, 2048 - kOwnFlash, 120, kStm32L4Flash},
    {"nrf52840", "cortex-m4", "Nordic nRF52840", 256 - kOwnRam, 1024 - kOwnFlash, 64, kNrf52Flash},
    {"stm32u5xx", "cortex-m33", "ST STM32U5"},
    {"b_u585i_iot02a", "cortex-m33", "ST B-U585I-IOT02A", 768 - kOwnRam, 2048 - kOwnFlash},
    {"stm32h7xx", "cortex-m7", "ST STM32H7"},
    {"imxrt10xx", "cortex-m7", "NXP i.MX RT10xx"},
    {"mimxrt1050_evk", "cortex-m7", "NXP MIMXRT1050-EVK"},
    {"atsamd51", "cortex-m4", "Microchip SAM D51"},
    {"sam3x8e", "cortex-m3", "Microchip SAM3X8E", 96 - kOwnRam, 512 - kOwnFlash},
    {"cxd5602gg", "cortex-m4", "Sony CXD5602"},
    {"nrf5340dk_nrf5340_cpuapp", "cortex-m33", "Nordic nRF5340 DK", 448 - kOwnRam, 1024 - kOwnFlash},
    {"nrf5340dk", "cortex-m33", "Nordic nRF5340, application core", 448 - kOwnRam, 1024 - kOwnFlash},
    {"rp2040", "cortex-m0plus", "Raspberry Pi RP2040", 256 - kOwnRam, 0, 125, kPicoSerialFlash},
    {"rp2350", "cortex-m33", "Raspberry Pi RP2350", 512 - kOwnRam, 0, 150, kPicoSerialFlash},
    {"esp32c3", "rv32imc", "Espressif ESP32-C3", 313 - kEspIdfRam},
    {"esp32c6", "rv32imac", "Espressif ESP32-C6", 441 - kEspIdfRam},
    {"raspberry_pi_4", "aarch64", "Raspberry Pi 4 with a 64-bit system"},
    {"raspberry_pi_5", "aarch64+dotprod", "Raspberry Pi 5 with a 64-bit system"},
    {"mps2_an385", "cortex-m3", "Arm MPS2 with AN385"},
    {"mps2_an386", "cortex-m4", "Arm MPS2 with AN386"},
    {"mps2_an500", "cortex-m7", "Arm MPS2 with AN500"},
    {"mps2_an521", "cortex-m33+nodsp+nofp", "Arm MPS2 with AN521, first core"},
    {"mps3_an547", "cortex-m55", "Arm MPS3 with AN547"},
    {"rk3562", "aarch64", "Rockchip RK3562"},
    {"rk3566", "aarch64+dotprod", "Rockchip RK3566"},
    {"rk3568", "aarch64+dotprod", "Rockchip RK3568"},
    {"rk3576", "aarch64", "Rockchip RK3576"},
    {"rk2118", "cortex-m33", "Rockchip RK2118"},
    {"rv1103", "armv7", "Rockchip RV1103"},
    {"rv1103b", "armv7", "Rockchip RV1103B"},
    {"rv1106", "armv7", "Rockchip RV1106"},
    {"rv1106b", "armv7", "Rockchip RV1106B"},
    {"rv1126b", "aarch64", "Rockchip RV1126B"},
    {"rk3588", "aarch64+dotprod", "Rockchip RK3588"},
    {"sa8295", "aarch64+dotprod", "Qualcomm SA8295"},
    {"sm8450", "aarch64+dotprod", "Qualcomm SM8450"},
    {"sm8475", "aarch64+dotprod", "Qualcomm SM8475"},
    {"sm8550", "aarch64+dotprod", "Qualcomm SM8550"},
    {"sm8750", "aarch64+dotprod", "Qualcomm SM8750"},
    {"sm8850", "aarch64+dotprod", "Qualcomm SM8850"},
    {"ssg2115p", "aarch64+dotprod", "Qualcomm SSG2115P"},
    {"ssg2125p", "aarch64+dotprod", "Qualcomm SSG2125P"},
    {"sxr1230p", "aarch64+dotprod", "Qualcomm SXR1230P"},
    {"sxr2230p", "aarch64+dotprod", "Qualcomm SXR2230P"},
    {"sxr2330p", "aarch64+dotprod", "Qualcomm SXR2330P"},
    {"sm8650", "aarch64+dotprod", "Qualcomm Snapdragon 8 Gen 3"},
};
// clang-format on

}  // namespace

std::span<const Board> KnownBoards() { return kBoards; }

const Board* FindBoard(std::string_view target) {
  for (const Board& board : kBoards) {
    if (board.name == target.substr(0, target.find('+'))) return &board;
  }
  return nullptr;
}

}  // namespace ingot
