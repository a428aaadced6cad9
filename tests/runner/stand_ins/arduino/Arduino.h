// The little of Arduino's API that the sketch uses, on a process's standard input and output.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

struct {
  void begin(long) {}
  int available() { return 1; }
  int read() {
    fflush(stdout);
    const int byte = getchar();
    if (byte == EOF) exit(0);
    return byte;
  }
  void write(uint8_t byte) { putchar(byte); }
} Serial;

inline void yield() {}
inline unsigned long micros() { return clock(); }
inline void delay(unsigned long) { exit(0); }

void setup();
void loop();

int main() {
  for (setup();;) loop();
}
