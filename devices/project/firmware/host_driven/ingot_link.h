/* The device's side of microTVM's frames and sessions. */
#ifndef INGOT_LINK_H_
#define INGOT_LINK_H_

#include <stddef.h>
#include <stdint.h>

enum { INGOT_LINK_PACKET_BYTES = 1024 };

/* Tells the host that the device has just started. */
void ingot_link_start(void);

/* Waits for the next RPC packet of the current session, and returns its size. Meanwhile answers
 * handshakes and drops whatever is damaged. `packet` holds INGOT_LINK_PACKET_BYTES. */
size_t ingot_link_receive(uint8_t* packet);

/* Sends `head` and `tail` as one RPC packet. */
void ingot_link_send(const void* head, size_t head_size, const void* tail, size_t tail_size);

#endif
