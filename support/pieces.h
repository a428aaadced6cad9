#pragma once

// A large output is named by the list of its pieces' digests, so that an edit needs only the
// changed pieces hashed, sent and checked. See File.pieces in common.proto.

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "support/digest.h"

namespace ingot {

inline constexpr uint32_t kMostPieceBytes = 256 << 10;

// As it lies in a list.
struct FilePiece {
  Digest digest;
  uint32_t size = 0;

  static FilePiece Of(std::string_view data) {
    return {Digest::Of(data), static_cast<uint32_t>(data.size())};
  }
  auto operator<=>(const FilePiece&) const = default;
};
static_assert(sizeof(FilePiece) == 36);

using FilePieces = std::vector<FilePiece>;

std::string_view PieceListOf(std::span<const FilePiece> pieces);
// Leaves out a last piece that is cut short.
FilePieces ParsePieceList(std::string_view list);

inline Digest NameOfPieces(std::span<const FilePiece> pieces) {
  return Digest::Of(PieceListOf(pieces));
}

}  // namespace ingot
