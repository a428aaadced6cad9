#include "support/pieces.h"

namespace ingot {

std::string_view PieceListOf(std::span<const FilePiece> pieces) {
  return {reinterpret_cast<const char*>(pieces.data()), pieces.size_bytes()};
}

FilePieces ParsePieceList(std::string_view list) {
  FilePieces pieces(list.size() / sizeof(FilePiece));
  list.copy(reinterpret_cast<char*>(pieces.data()), pieces.size() * sizeof(FilePiece));
  return pieces;
}

}  // namespace ingot
