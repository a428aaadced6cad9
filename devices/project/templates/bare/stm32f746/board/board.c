/* The NUCLEO-F746ZG at 216 MHz with its caches on, talking through the ST-LINK's virtual COM port.
 * Not yet tried on a real board. */
#include "stm32f746.h"

enum { CORE_HZ = 216000000, APB1_HZ = CORE_HZ / 4, BAUD = 115200 };

/* The ST-LINK supplies 8 MHz, unless it is unpowered or its solder bridge is open. */
static int start_external_clock(void) {
  RCC_CR |= RCC_CR_HSEBYP;
  RCC_CR |= RCC_CR_HSEON;
  for (uint32_t tries = 0; tries < 500000; ++tries) {
    if (RCC_CR & RCC_CR_HSERDY) return 1;
  }
  RCC_CR &= ~RCC_CR_HSEON;
  return 0;
}

static void await(volatile const uint32_t* status, uint32_t mask, uint32_t value) {
  while ((*status & mask) != value) {
  }
}

static void start_clocks(void) {
  RCC_APB1ENR |= RCC_APB1ENR_PWREN;
  (void)RCC_APB1ENR; /* A peripheral's clock starts two cycles late. */
  PWR_CR1 |= PWR_CR1_VOS;

  /* 1 MHz from either source, times 432, halved. */
  const uint32_t source = start_external_clock()
                              ? RCC_PLLCFGR_PLLSRC_HSE | 8u << RCC_PLLCFGR_PLLM_Pos
                              : 16u << RCC_PLLCFGR_PLLM_Pos;
  const uint32_t fields = RCC_PLLCFGR_PLLM | RCC_PLLCFGR_PLLN | RCC_PLLCFGR_PLLP |
                          RCC_PLLCFGR_PLLSRC_HSE | RCC_PLLCFGR_PLLQ;
  RCC_PLLCFGR =
      (RCC_PLLCFGR & ~fields) | source | 432u << RCC_PLLCFGR_PLLN_Pos | 9u << RCC_PLLCFGR_PLLQ_Pos;
  RCC_CR |= RCC_CR_PLLON;

  /* Above 180 MHz the regulator needs over-drive, and flash needs seven wait states. */
  PWR_CR1 |= PWR_CR1_ODEN;
  await(&PWR_CSR1, PWR_CSR1_ODRDY, PWR_CSR1_ODRDY);
  PWR_CR1 |= PWR_CR1_ODSWEN;
  await(&PWR_CSR1, PWR_CSR1_ODSWRDY, PWR_CSR1_ODSWRDY);
  FLASH_ACR = FLASH_ACR_LATENCY_7WS;
  await(&FLASH_ACR, FLASH_ACR_LATENCY, FLASH_ACR_LATENCY_7WS);

  RCC_CFGR |= RCC_CFGR_PPRE1_DIV4 | RCC_CFGR_PPRE2_DIV2;
  await(&RCC_CR, RCC_CR_PLLRDY, RCC_CR_PLLRDY);
  RCC_CFGR |= RCC_CFGR_SW_PLL;
  await(&RCC_CFGR, RCC_CFGR_SWS, RCC_CFGR_SWS_PLL);
}

/* Both caches hold junk after power-on, so they are invalidated first. */
static void start_caches(void) {
  SCB_ICIALLU = 0;
  SCB_CSSELR = 0;
  synchronize();
  const uint32_t last_set = SCB_CCSIDR >> 13 & 0x7FFF;
  const uint32_t last_way = SCB_CCSIDR >> 3 & 0x3FF;
  for (uint32_t set = 0; set <= last_set; ++set) {
    for (uint32_t way = 0; way <= last_way; ++way) SCB_DCISW = way << 30 | set << 5;
  }
  synchronize();
  SCB_CCR |= SCB_CCR_IC_Msk | SCB_CCR_DC_Msk;
  synchronize();
}

/* USART3 on PD8 and PD9, which is their alternate function 7. */
static void start_serial(void) {
  RCC_AHB1ENR |= RCC_AHB1ENR_GPIODEN;
  RCC_APB1ENR |= RCC_APB1ENR_USART3EN;
  (void)RCC_APB1ENR;
  GPIOD_AFRH |= 0x77u;
  GPIOD_PUPDR |= 1u << 2 * 8 | 1u << 2 * 9;
  GPIOD_MODER |= 2u << 2 * 8 | 2u << 2 * 9;
  USART3_BRR = (APB1_HZ + BAUD / 2) / BAUD;
  USART3_CR3 = USART_CR3_OVRDIS; /* Bytes that arrive during a run must not stop the receiver. */
  USART3_CR1 = USART_CR1_UE | USART_CR1_RE | USART_CR1_TE;
}

static void start_cycle_counter(void) {
  DCB_DEMCR |= DCB_DEMCR_TRCENA_Msk;
  DWT_LAR = 0xC5ACCE55u;
  DWT_CTRL |= DWT_CTRL_CYCCNTENA_Msk;
}

void board_init(void) {
  start_clocks();
  start_caches();
  start_serial();
  start_cycle_counter();
}

uint8_t ingot_board_read(void) {
  await(&USART3_ISR, USART_ISR_RXNE, USART_ISR_RXNE);
  return (uint8_t)USART3_RDR;
}

void ingot_board_write(uint8_t byte) {
  await(&USART3_ISR, USART_ISR_TXE, USART_ISR_TXE);
  USART3_TDR = byte;
}

uint32_t ingot_board_ticks(void) { return DWT_CYCCNT; }

uint32_t ingot_board_ticks_per_second(void) { return CORE_HZ; }
