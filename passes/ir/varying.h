#pragma once

#include <string>
#include <vector>

#include "passes/ir/size.h"

// The vocabulary for tensors whose sizes vary: see op::Vary. Most functions of build.h take such
// tensors as they are. These take sizes where those take numbers.
namespace ingot {

// Such as "float32[1,1..512,64]".
std::string DescribeSizes(Value x);

// The first `size` positions along `axis`, which has room for `bound`, or else keeps its own.
Value Limited(Value x, int64_t axis, const Size& size, std::optional<int64_t> bound = {});
Value Limited(Value x, const Sizes& sizes);
// All that the bounds hold, on the first `axes` or on all. What did not exist means nothing.
Value Whole(Value x, std::optional<int> axes = {});
// The same, with `fill` where nothing existed.
Value Filled(Value x, Operand fill);

// What becomes of a fixed axis that is as long as the bound of a varying partner.
enum class Fixed : uint8_t { kIsTheSize, kMayStandIn, kTakesTheSize };
struct TiedAxis {
  Value* tensor;
  int64_t axis;
};
// Gives the axes one size and one bound. A run fails if their sizes differ.
void Agree(const std::vector<TiedAxis>& axes, Fixed fixed);
// The same for the axes that broadcasting pairs up, but for the last `skipped`.
void AgreeBroadcast(std::vector<Value>& tensors, Fixed fixed, int skipped = 0);

// Sizes must be bounded. One may be -1, and is then inferred. Elements are moved only if an axis
// that varies is merged into the one before it, or split off it.
Value ReshapeTo(Value x, Sizes sizes);
// NumPy's broadcast of `x` against a tensor of `sizes`.
Value ExpandTo(Value x, const Sizes& sizes);
Value TileBy(Value x, const Sizes& repeats);
// The int32 vector 0, 1, ..., size - 1.
Value IotaOf(Builder& b, const Size& size, std::optional<int64_t> bound = {});
// `size` elements along `axis`, from `start`, `step` apart. They must exist.
Value SliceOf(Value x, int64_t axis, const Size& start, const Size& size, int64_t step = 1);
// x[start:end:step], as Python has it.
Value SliceBetween(Value x, int64_t axis, const Size& start, const Size& end, int64_t step);
// `x`, lengthened to `size`. A state that grows has the room already, and holds finite numbers
// there. Any other tensor is padded with zeros.
Value Grown(Value x, int axis, const Size& size);
// Concatenation. It writes into the room of a state that grows, and copies nothing else.
Value Appended(Value x, Value more, int axis);
// Negative amounts crop. The padding is `fill` or, if there is a mode, copies.
Value PadBy(Value x, int64_t axis, const Size& before, const Size& after, Operand fill,
            std::optional<PadMode> mode = {});

// The int32 places of the true elements of a vector, in order.
Value PlacesOfTrue(Value mask);
// The same for any rank, as int64[count, rank].
Value CoordinatesOfTrue(Value mask);

}  // namespace ingot
