#include "devices/microtvm/rpc.h"

#include <algorithm>
#include <utility>

#include "devices/microtvm/wire.h"
#include "support/diagnostic.h"

namespace ingot::microtvm {
namespace {

enum RpcCode : int32_t {
  kInit = 2,
  kCall = 3,
  kReturn = 4,
  kException = 5,
  kCopyFrom = 6,
  kCopyTo = 7,
  kCopyAck = 8,
  kGetGlobal = 9,
};

// An attempt gets this share of the patience. Later ones get more, in case the line is just slow.
constexpr int kAttemptsInPatience = 20;
constexpr int kLongestAttempt = 5;

std::string EncodedString(std::string_view text) {
  return Encoded<uint64_t>(text.size()).append(text);
}

std::string EncodedSequence(const std::vector<Value>& values) {
  std::string types = Encoded<int32_t>(values.size());
  std::string contents;
  for (const Value& value : values) {
    types += Encoded(value.type);
    contents += value.type == Value::kString ? EncodedString(value.text) : Encoded(value.number);
  }
  return types + contents;
}

// The body of a request to copy `size` bytes at `offset` of `tensor`.
std::string EncodedRange(const RemoteTensor& tensor, uint64_t offset, uint64_t size) {
  std::string body = Encoded(tensor.address) + Encoded(Value::Cpu().number) +
                     Encoded<int32_t>(tensor.shape.size()) + Encoded(tensor.dtype);
  for (const int64_t extent : tensor.shape) body += Encoded(extent);
  return body + Encoded(offset) + Encoded(size);
}

RemoteTensor TakeTensor(WireReader& reader) {
  RemoteTensor tensor{.address = reader.Take<uint64_t>()};
  reader.Take<uint64_t>();  // The device.
  const auto rank = reader.Take<uint32_t>();
  tensor.dtype = reader.Take<uint32_t>();
  for (uint32_t axis = 0; axis < rank; ++axis) tensor.shape.push_back(reader.Take<int64_t>());
  tensor.address += reader.Take<uint64_t>();
  return tensor;
}

// The value in an answer. A call's result comes after its type code, and other answers have none.
Value ResultOf(std::string_view body) {
  WireReader reader(body);
  std::vector<Value> values;
  for (auto count = reader.Take<uint32_t>(); count > 0; --count) {
    values.push_back({reader.Take<Value::Type>()});
  }
  for (Value& value : values) {
    if (value.type == Value::kString || value.type == Value::kBytes) {
      value.text = reader.TakeBytes(reader.Take<uint64_t>());
    } else if (value.type == Value::kTensor) {
      value.tensor = TakeTensor(reader);
    } else if (value.type != Value::kNull) {
      value.number = reader.Take<int64_t>();
    }
  }
  return values.empty() ? Value{} : values[values.size() > 1 ? 1 : 0];
}

}  // namespace

RpcClient::RpcClient(Link link, std::chrono::milliseconds patience)
    : link_(std::move(link)), patience_(patience) {
  Request(kInit, EncodedString("0.8.0") + EncodedSequence({}), kReturn);
  get_function_ = Global("tvm.rpc.server.ModuleGetFunction");
  packet_bytes_ = Call(Global("tvm.rpc.server.GetCRTMaxPacketSize")).number;
}

int64_t RpcClient::Global(std::string_view name) {
  return ResultOf(Request(kGetGlobal, EncodedSequence({Value::String(std::string(name))}), kReturn))
      .number;
}

int64_t RpcClient::Function(int64_t module, std::string_view name) {
  return Call(get_function_,
              {Value::Module(module), Value::String(std::string(name)), Value::Int(0)})
      .number;
}

Value RpcClient::Call(int64_t function, const std::vector<Value>& arguments,
                      std::chrono::milliseconds work) {
  if (function == 0) Fail(code::kDeviceFailed, "the firmware lacks a function that a run needs");
  return ResultOf(Request(kCall, Encoded(function) + EncodedSequence(arguments), kReturn, work));
}

int64_t RpcClient::ChunkBytes(const RemoteTensor& tensor) const {
  const int64_t overhead = sizeof(RpcCode) + EncodedRange(tensor, 0, 0).size();
  if (packet_bytes_ <= overhead) {
    Fail(code::kDeviceFailed, "the firmware's packets of {} bytes are too small", packet_bytes_);
  }
  return std::min<int64_t>(packet_bytes_ - overhead, 1 << 16);
}

void RpcClient::Write(const RemoteTensor& tensor, std::string_view bytes) {
  for (size_t offset = 0; offset < bytes.size(); offset += ChunkBytes(tensor)) {
    const std::string_view chunk = bytes.substr(offset, ChunkBytes(tensor));
    Request(kCopyTo, EncodedRange(tensor, offset, chunk.size()).append(chunk), kReturn);
  }
}

std::string RpcClient::Read(const RemoteTensor& tensor) {
  std::string bytes;
  while (bytes.size() < tensor.bytes()) {
    const int64_t size = std::min<int64_t>(tensor.bytes() - bytes.size(), ChunkBytes(tensor));
    const std::string chunk =
        Request(kCopyFrom, EncodedRange(tensor, bytes.size(), size), kCopyAck);
    bytes += WireReader(chunk).TakeBytes(size);
  }
  return bytes;
}

std::string RpcClient::Request(int32_t code, const std::string& body, int32_t expected,
                               std::chrono::milliseconds work) {
  const std::string answer =
      Deliver(EncodedString(Encoded(code) + body), std::max(patience_, work));
  WireReader reader(answer);
  reader.Take<uint64_t>();
  const auto answer_code = reader.Take<int32_t>();
  std::string answer_body = answer.substr(sizeof(uint64_t) + sizeof answer_code);
  if (answer_code == expected) return answer_body;
  if (answer_code != kException) Fail(code::kUnavailable, "the board sent an unexpected answer");
  Fail(code::kUnavailable, "the firmware reports: {}", Printable(ResultOf(answer_body).text));
}

std::string RpcClient::Deliver(const std::string& packet, std::chrono::milliseconds limit) {
  const Deadline deadline = DeadlineAfter(limit);
  for (int attempt = 1; Deadline::clock::now() < deadline; ++attempt) {
    const auto soon = [&] {
      const auto wait = patience_ * std::min(attempt, kLongestAttempt) / kAttemptsInPatience;
      return std::min(deadline, Deadline::clock::now() + wait);
    };
    if (!in_session_ && !link_.StartSession(soon())) continue;
    auto answer = link_.Exchange(packet, resend_ ? soon() : deadline);
    in_session_ = answer.has_value();
    if (answer) return std::move(*answer);
  }
  Diagnostic silence{
      .code = code::kDeviceFailed,
      .message = fmt::format("the board did not answer within {} s", limit.count() / 1e3),
      .hint = "check the port and the cable, and that the board runs host-driven firmware"};
  if (!link_.last_log().empty()) silence.notes = {"it last said: " + Printable(link_.last_log())};
  throw Error(std::move(silence));
}

}  // namespace ingot::microtvm
