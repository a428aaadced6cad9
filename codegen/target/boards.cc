#include "codegen/target/boards.h"

namespace ingot {
namespace {

constexpr Board kBoards[] = {
    {"stm32f746xx", "cortex-m7", "ST STM32F746", 320, 1024},
    {"nucleo_f746zg", "cortex-m7", "ST NUCLEO-F746ZG", 320, 1024},
    {"stm32f746g_disco", "cortex-m7", "ST 32F746GDISCOVERY", 320, 1024},
    {"stm32l4r5zi", "cortex-m4", "ST STM32L4R5ZI", 640, 2048},
    {"nucleo_l4r5zi", "cortex-m4", "ST NUCLEO-L4R5ZI", 640, 2048},
    {"nrf52840", "cortex-m4", "Nordic nRF52840", 256, 1024},
    {"stm32u5xx", "cortex-m33", "ST STM32U5"},
    {"b_u585i_iot02a", "cortex-m33", "ST B-U585I-IOT02A", 768, 2048},
    {"stm32h7xx", "cortex-m7", "ST STM32H7"},
    {"imxrt10xx", "cortex-m7", "NXP i.MX RT10xx"},
    {"mimxrt1050_evk", "cortex-m7", "NXP MIMXRT1050-EVK"},
    {"atsamd51", "cortex-m4", "Microchip SAM D51"},
    {"sam3x8e", "cortex-m3", "Microchip SAM3X8E", 96, 512},
    {"cxd5602gg", "cortex-m4", "Sony CXD5602"},
    {"nrf5340dk_nrf5340_cpuapp", "cortex-m33", "Nordic nRF5340 DK", 512, 1024},
    {"nrf5340dk", "cortex-m33", "Nordic nRF5340, application core", 512, 1024},
    {"rp2040", "cortex-m0plus", "Raspberry Pi RP2040", 264},
    {"rp2350", "cortex-m33", "Raspberry Pi RP2350", 520},
    {"esp32c3", "rv32imc", "Espressif ESP32-C3", 400},
    {"esp32c6", "rv32imac", "Espressif ESP32-C6", 512},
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
    {"rv1103", "c", "Rockchip RV1103"},
    {"rv1103b", "c", "Rockchip RV1103B"},
    {"rv1106", "c", "Rockchip RV1106"},
    {"rv1106b", "c", "Rockchip RV1106B"},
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

}  // namespace

std::span<const Board> KnownBoards() { return kBoards; }

}  // namespace ingot
