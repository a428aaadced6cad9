#pragma once

#include <chrono>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "support/stream.h"

namespace ingot {

// Opens "PATH" or "PATH@BAUD" (a serial port, at 115200 baud unless stated, or a Unix socket), or
// "tcp:HOST:PORT". Keeps trying for `patience`, since a USB port vanishes while its board restarts.
// Throws `device-failed`.
std::unique_ptr<Stream> OpenSerialPort(std::string_view port,
                                       std::chrono::milliseconds patience = {});

struct UsbSerialPort {
  std::string path;
  std::string usb_id;  // Vendor and product, such as "0483:374b".
  std::string serial_number;
  std::string product;
};
std::vector<UsbSerialPort> ListUsbSerialPorts();

}  // namespace ingot
