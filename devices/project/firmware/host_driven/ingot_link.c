#include "ingot_link.h"

#include "ingot_firmware.h"

enum { ESCAPE = 0xFF, ESCAPED_NOTHING = 0xFE, ESCAPED_START = 0xFD };
enum { MESSAGE_START = 0, MESSAGE_START_REPLY = 1, MESSAGE_TERMINATE = 2, MESSAGE_RPC = 0x10 };
enum { HEADER_BYTES = 3, PROTOCOL_VERSION = 1 };

static uint8_t session[2]; /* The host's nonce and ours; zero while there is no session. */
static uint8_t last_nonce;
static uint16_t crc; /* Of the frame that is being read or written, as it is on the wire. */

static uint8_t checked(uint8_t byte) {
  crc ^= (uint16_t)((uint16_t)byte << 8);
  for (int bit = 0; bit < 8; ++bit) crc = (uint16_t)(crc * 2u ^ (crc >> 15) * 0x1021u);
  return byte;
}

static void restart_crc(void) {
  crc = 0xFFFFu;
  checked(ESCAPE);
  checked(ESCAPED_START);
}

static void write_escaped(const void* data, size_t size) {
  for (const uint8_t* byte = data; size > 0; ++byte, --size) {
    if (*byte == ESCAPE) ingot_board_write(checked(ESCAPE));
    ingot_board_write(checked(*byte));
  }
}

static void send(uint8_t type, const void* head, size_t head_size, const void* tail,
                 size_t tail_size) {
  const uint32_t size = (uint32_t)(HEADER_BYTES + head_size + tail_size);
  const uint8_t header[HEADER_BYTES] = {session[0], session[1], type};
  ingot_board_write(ESCAPE);
  ingot_board_write(ESCAPED_START);
  restart_crc();
  write_escaped(&size, sizeof size);
  write_escaped(header, sizeof header);
  write_escaped(head, head_size);
  write_escaped(tail, tail_size);
  const uint16_t sum = crc;
  write_escaped(&sum, sizeof sum);
}

static int at_frame_start; /* Whether a start marker was the last thing read. */

/* Returns 0 if the frame breaks off. */
static int read_escaped(void* data, size_t size) {
  for (uint8_t* out = data; size > 0;) {
    uint8_t byte = checked(ingot_board_read());
    if (byte == ESCAPE) {
      byte = checked(ingot_board_read());
      if (byte == ESCAPED_NOTHING) continue;
      at_frame_start = byte == ESCAPED_START;
      if (byte != ESCAPE) return 0;
    }
    *out++ = byte;
    --size;
  }
  return 1;
}

static int read_frame(uint8_t* header, uint8_t* body, uint32_t* size) {
  for (uint8_t before = 0; !at_frame_start;) {
    const uint8_t byte = ingot_board_read();
    at_frame_start = before == ESCAPE && byte == ESCAPED_START;
    before = byte;
  }
  at_frame_start = 0;
  restart_crc();
  if (!read_escaped(size, sizeof *size)) return 0;
  *size -= HEADER_BYTES;
  if (*size > INGOT_LINK_PACKET_BYTES) return 0;
  if (!read_escaped(header, HEADER_BYTES) || !read_escaped(body, *size)) return 0;
  const uint16_t expected = crc;
  uint16_t sum;
  return read_escaped(&sum, sizeof sum) && sum == expected;
}

void ingot_link_start(void) {
  ingot_board_write(ESCAPED_NOTHING); /* Ends an escape that a reset may have cut in half. */
  send(MESSAGE_TERMINATE, NULL, 0, NULL, 0);
}

size_t ingot_link_receive(uint8_t* packet) {
  for (;;) {
    uint8_t header[HEADER_BYTES];
    uint32_t size;
    if (!read_frame(header, packet, &size)) continue;
    if (header[2] == MESSAGE_START && header[0] != 0) {
      const uint8_t version = PROTOCOL_VERSION;
      last_nonce = (uint8_t)(last_nonce % 255 + 1);
      session[0] = header[0];
      session[1] = last_nonce;
      send(MESSAGE_START_REPLY, &version, 1, NULL, 0);
    } else if (header[2] == MESSAGE_TERMINATE) {
      session[0] = session[1] = 0;
    } else if (header[2] == MESSAGE_RPC && session[0] != 0 && header[0] == session[0] &&
               header[1] == session[1]) {
      return size;
    }
  }
}

void ingot_link_send(const void* head, size_t head_size, const void* tail, size_t tail_size) {
  send(MESSAGE_RPC, head, head_size, tail, tail_size);
}
