#pragma once

#include <functional>
#include <vector>

#include "passes/import/onnx/call.h"

namespace ingot::onnx_import {

// What Loop and Scan have in common.
struct Iteration {
  Value limit;  // The most trips, an int64 of rank 0; or absent.
  Value go;     // Whether to start, a bool of rank 0.
  std::vector<Item> initial;
  // Imports one trip, whose number is an int64 of rank 0. Gives whether to go on, the next carried
  // items, and then the trip's part of each scan output.
  std::function<std::vector<Item>(Value trip, const std::vector<Item>& carried)> body;
};

// Gives the last carried items, and then each scan output with the trips as its first axis. The
// loop stays a loop where it can. One whose shapes differ between trips is unrolled.
Results Iterate(const Call& call, const Iteration& loop);

}  // namespace ingot::onnx_import
