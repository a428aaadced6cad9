#include "passes/import/onnx/wire.h"

#include <cstdint>
#include <cstring>
#include <optional>

#include "passes/ir/limits.h"
#include "support/diagnostic.h"

namespace ingot::onnx_import {
namespace {

enum class Message : uint8_t {
  kModel,
  kFunction,
  kGraph,
  kNode,
  kAttribute,
  kSparseTensor,
  kTensor,
  kRawData,
};

// The fields of onnx.proto that lead to a tensor's data.
struct Nesting {
  Message outer;
  uint64_t field;
  Message inner;
};
constexpr Nesting kNestings[] = {
    {Message::kModel, 7, Message::kGraph},
    {Message::kModel, 25, Message::kFunction},
    {Message::kFunction, 7, Message::kNode},
    {Message::kFunction, 11, Message::kAttribute},
    {Message::kGraph, 1, Message::kNode},
    {Message::kGraph, 5, Message::kTensor},
    {Message::kGraph, 15, Message::kSparseTensor},
    {Message::kNode, 5, Message::kAttribute},
    {Message::kAttribute, 5, Message::kTensor},
    {Message::kAttribute, 6, Message::kGraph},
    {Message::kAttribute, 22, Message::kSparseTensor},
    {Message::kSparseTensor, 1, Message::kTensor},
    {Message::kSparseTensor, 2, Message::kTensor},
    {Message::kTensor, 9, Message::kRawData},
};

enum WireType : uint8_t { kVarint = 0, kFixed64 = 1, kDelimited = 2, kFixed32 = 5 };

// Parsed, an empty message takes a hundred times its two bytes, so their number is limited.
constexpr int64_t kMostMessages = 16 * limits::kModelNodes;

struct Locator {
  uint64_t offset, size;
};

[[noreturn]] void RefuseDamagedFile() {
  throw Error({.code = code::kInvalidModel,
               .message = "the file is not a whole ONNX model: it is cut short or damaged",
               .hint = "check that the export or download finished"});
}

std::string_view TakeBytes(std::string_view& rest, uint64_t size) {
  if (size > rest.size()) RefuseDamagedFile();
  const std::string_view taken = rest.substr(0, size);
  rest.remove_prefix(size);
  return taken;
}

uint64_t TakeVarint(std::string_view& rest) {
  uint64_t value = 0;
  for (int shift = 0; shift < 64; shift += 7) {
    const auto byte = static_cast<uint8_t>(TakeBytes(rest, 1)[0]);
    value |= static_cast<uint64_t>(byte & 0x7f) << shift;
    if (byte < 0x80) return value;
  }
  RefuseDamagedFile();
}

void AppendVarint(std::string& out, uint64_t value) {
  for (; value >= 0x80; value >>= 7) out.push_back(static_cast<char>(value | 0x80));
  out.push_back(static_cast<char>(value));
}

std::string_view TakePayload(std::string_view& rest, uint64_t tag) {
  switch (tag & 7) {
    case kVarint:
      TakeVarint(rest);
      return {};
    case kFixed64:
      return TakeBytes(rest, 8);
    case kFixed32:
      return TakeBytes(rest, 4);
    case kDelimited:
      return TakeBytes(rest, TakeVarint(rest));
    default:
      RefuseDamagedFile();
  }
}

std::optional<Message> NestedIn(Message outer, uint64_t tag) {
  for (const Nesting& nesting : kNestings) {
    if (nesting.outer == outer && (nesting.field << 3 | kDelimited) == tag) return nesting.inner;
  }
  return std::nullopt;
}

class RawDataStripper {
 public:
  explicit RawDataStripper(std::string_view file) : file_(file) {}

  // `depth` counts the graphs around `bytes`.
  std::string Strip(Message kind, std::string_view bytes, int depth) {
    if (kind == Message::kRawData) {
      const Locator locator{static_cast<uint64_t>(bytes.data() - file_.data()), bytes.size()};
      return {reinterpret_cast<const char*>(&locator), sizeof(locator)};
    }
    CheckLimits(kind, depth);
    std::string out;
    while (!bytes.empty()) {
      const char* start = bytes.data();
      const uint64_t tag = TakeVarint(bytes);
      const std::string_view payload = TakePayload(bytes, tag);
      if ((tag & 7) == kDelimited) ++messages_;
      if (const std::optional<Message> inner = NestedIn(kind, tag)) {
        const std::string stripped = Strip(*inner, payload, depth + (kind == Message::kGraph));
        AppendVarint(out, tag);
        AppendVarint(out, stripped.size());
        out += stripped;
      } else {
        out.append(start, bytes.begin());
      }
    }
    CheckLimits(Message::kModel, depth);
    return out;
  }

 private:
  void CheckLimits(Message kind, int depth) {
    if (kind == Message::kGraph && depth > limits::kSubgraphDepth) {
      Fail(code::kOverLimit, "subgraphs nest more than {} deep", limits::kSubgraphDepth);
    }
    if (kind == Message::kNode && ++nodes_ > limits::kModelNodes) {
      Fail(code::kOverLimit, "the model has more than {} nodes", limits::kModelNodes);
    }
    if (messages_ > kMostMessages) {
      Fail(code::kOverLimit, "the model has more than {} names and attributes", kMostMessages);
    }
  }

  std::string_view file_;
  int64_t nodes_ = 0, messages_ = 0;
};

}  // namespace

std::string WithoutRawData(std::string_view file) {
  return RawDataStripper(file).Strip(Message::kModel, file, 0);
}

Bytes LocateRawData(const Bytes& file, std::string_view locator) {
  Locator at{};
  if (locator.size() != sizeof(at)) RefuseDamagedFile();
  std::memcpy(&at, locator.data(), sizeof(at));
  if (at.offset > file.size()) RefuseDamagedFile();
  return file.Slice(at.offset, at.size);
}

}  // namespace ingot::onnx_import
