#include "support/samples/npz.h"

#define ZLIB_CONST
#include <zlib.h>

#include <cstring>

#include "support/diagnostic.h"
#include "support/tensor_file.h"

namespace ingot {
namespace {

constexpr uint64_t kMostUnpackedBytes = uint64_t{1} << 31;

void RequireSoundZip(bool holds) {
  if (!holds) Fail(code::kInvalidInput, "the .npz file is cut short or damaged");
}

Bytes ZipRange(const Bytes& file, size_t at, size_t size) {
  RequireSoundZip(at <= file.size() && size <= file.size() - at);
  return file.Slice(at, size);
}

// A little-endian number of `size` bytes.
size_t ZipNumber(const Bytes& file, size_t at, size_t size) {
  uint32_t value = 0;
  std::memcpy(&value, ZipRange(file, at, size).data(), size);
  return value;
}

Bytes Inflated(const Bytes& packed, size_t size) {
  constexpr size_t kBestRatio = 1040;  // Of the deflate format.
  RequireSoundZip(size <= packed.size() * kBestRatio);
  std::string data(size, '\0');
  z_stream stream = {.next_in = reinterpret_cast<const Bytef*>(packed.data()),
                     .avail_in = static_cast<uInt>(packed.size()),
                     .next_out = reinterpret_cast<Bytef*>(data.data()),
                     .avail_out = static_cast<uInt>(size)};
  const bool whole = inflateInit2(&stream, -MAX_WBITS) == Z_OK &&
                     inflate(&stream, Z_FINISH) == Z_STREAM_END && stream.avail_out == 0;
  inflateEnd(&stream);
  RequireSoundZip(whole);
  return Bytes(std::move(data));
}

// The contents of the member whose record in the central directory starts at `record`.
Bytes ZipMember(const Bytes& file, size_t record) {
  const size_t method = ZipNumber(file, record + 10, 2), header = ZipNumber(file, record + 42, 4);
  RequireSoundZip(method == 0 || method == Z_DEFLATED);
  const size_t start =
      header + 30 + ZipNumber(file, header + 26, 2) + ZipNumber(file, header + 28, 2);
  Bytes data = ZipRange(file, start, ZipNumber(file, record + 20, 4));
  if (method == Z_DEFLATED) data = Inflated(data, ZipNumber(file, record + 24, 4));
  RequireSoundZip(crc32_z(0, reinterpret_cast<const Bytef*>(data.data()), data.size()) ==
                  ZipNumber(file, record + 16, 4));
  return data;
}

}  // namespace

bool IsNpz(std::string_view file) { return file.starts_with("PK\x03\x04"); }

std::vector<std::pair<std::string, Tensor>> ParseNpz(const Bytes& file) {
  const size_t end = file.view().rfind("PK\x05\x06");
  RequireSoundZip(end != std::string_view::npos);
  std::vector<std::pair<std::string, Tensor>> arrays;
  uint64_t unpacked = 0;
  size_t record = ZipNumber(file, end + 16, 4);
  for (size_t left = ZipNumber(file, end + 10, 2); left > 0; --left) {
    unpacked += record == UINT32_MAX ? kMostUnpackedBytes : ZipNumber(file, record + 24, 4);
    if (unpacked >= kMostUnpackedBytes) {
      Fail(code::kInvalidInput, "a .npz file must hold less than 2 GiB: split it, or use .npy");
    }
    const std::string name(ZipRange(file, record + 46, ZipNumber(file, record + 28, 2)).view());
    if (name.ends_with(".npy")) {
      arrays.emplace_back(name.substr(0, name.size() - 4), ParseNpy(ZipMember(file, record)));
    }
    record += 46 + name.size() + ZipNumber(file, record + 30, 2) + ZipNumber(file, record + 32, 2);
  }
  return arrays;
}

}  // namespace ingot
