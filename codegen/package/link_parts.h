#pragma once

#include <string>
#include <vector>

#include "support/bytes.h"

namespace ingot {

// A package cut into pieces that are built one by one, and so cached one by one. Each piece of C
// is a whole translation unit that includes only the C library's headers.
struct LinkParts {
  struct Piece {
    std::string source;         // Holds nothing of the model but what is in the kernel's key.
    std::string source_symbol;  // What `source` defines.
    std::string symbol;         // What the library calls it.
    bool for_size = false;      // Whether to build it with -Os.
  };
  struct Weights {
    std::string symbol;
    std::string section;
    int alignment = 1;
    std::string file;  // The output that holds the bytes; if empty, `data` does.
    Bytes data;
  };

  std::vector<Piece> kernels;
  std::vector<Piece> routines;  // Of the runtime. Kernels call them by their `source_symbol`.
  // NAME.c with its header, less the scales and zero points, which retraining changes. It has no
  // symbol, and is private to its model.
  Piece driver;
  Weights weights;

  // The kernels, the routines and the driver.
  std::vector<Piece> Pieces() const {
    std::vector<Piece> pieces = kernels;
    pieces.insert(pieces.end(), routines.begin(), routines.end());
    pieces.push_back(driver);
    return pieces;
  }
};

// For LinkParts::driver. `source` has the line that includes `header_name`.
std::string StandaloneDriver(const std::string& header_name, const std::string& header,
                             const std::string& source);

}  // namespace ingot
