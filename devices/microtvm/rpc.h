#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "devices/microtvm/link.h"
#include "support/tensor.h"

namespace ingot::microtvm {

// A tensor in the device's memory.
struct RemoteTensor {
  uint64_t address = 0;
  uint32_t dtype = 0;  // DLPack's code, bits and lanes.
  Shape shape;

  int64_t bytes() const { return Product(shape) * (((dtype >> 8 & 0xFF) + 7) / 8); }
};

// An argument or a result of a remote call.
struct Value {
  enum Type : int32_t {
    kInt = 0,
    kNull = 4,
    kDevice = 6,
    kTensor = 7,
    kModule = 9,
    kString = 11,
    kBytes = 12,
  };
  static Value Int(int64_t number) { return {kInt, number}; }
  static Value Module(int64_t handle) { return {kModule, handle}; }
  static Value Cpu() { return {kDevice, 1}; }
  static Value String(std::string text) { return {kString, 0, std::move(text)}; }

  Type type = kNull;
  int64_t number = 0;  // Also a handle, which is zero for none.
  std::string text;
  RemoteTensor tensor;
};

// The client of the RPC server in host-driven firmware: Ingot's, or TVM's own.
//
// Throws `unavailable` for what starting over may mend (a restart, an error from the firmware), and
// `device-failed` when the board stays silent.
class RpcClient {
 public:
  // Connects. `patience` is how long a request may go unanswered, over all its attempts.
  RpcClient(Link link, std::chrono::milliseconds patience);

  // A request that goes unanswered is at first sent again, in a new session. Stop that before
  // calling functions that must not run twice.
  void StopResending() { resend_ = false; }

  // Zero if there is no such function.
  int64_t Global(std::string_view name);
  int64_t Function(int64_t module, std::string_view name);

  // `work` is how long the function itself may take.
  Value Call(int64_t function, const std::vector<Value>& arguments = {},
             std::chrono::milliseconds work = {});
  void Write(const RemoteTensor& tensor, std::string_view bytes);
  std::string Read(const RemoteTensor& tensor);

 private:
  // Returns the body of the answer, which must have the code `expected`.
  std::string Request(int32_t code, const std::string& body, int32_t expected,
                      std::chrono::milliseconds work = {});
  std::string Deliver(const std::string& packet, std::chrono::milliseconds limit);
  int64_t ChunkBytes(const RemoteTensor& tensor) const;

  Link link_;
  const std::chrono::milliseconds patience_;
  bool in_session_ = false;
  bool resend_ = true;
  int64_t get_function_ = 0;
  int64_t packet_bytes_ = 0;
};

}  // namespace ingot::microtvm
