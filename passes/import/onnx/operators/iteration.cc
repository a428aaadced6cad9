#include "passes/import/onnx/operators/iteration.h"

#include <algorithm>

#include "passes/import/onnx/operators/common.h"
#include "passes/import/onnx/scope.h"
#include "passes/import/regions.h"
#include "passes/ir/limits.h"

namespace ingot::onnx_import {
namespace {

constexpr int64_t kMostUnrolledTrips = 10'000;

// One trip's results, by their meaning.
struct Trip {
  Value go;
  std::vector<Item> carried;
  Values scanned;
};

Trip TakeTrip(const Call& call, const Iteration& loop, Value number,
              const std::vector<Item>& carried) {
  const std::vector<Item> items = loop.body(number, carried);
  Require(items.size() > carried.size(), "the body has too few outputs");
  const Call outputs = call.With(items);
  const int scans = 1 + static_cast<int>(carried.size());
  return {Cast(OnlyElement(outputs.input(0)), DType::kBool),
          {items.begin() + 1, items.begin() + scans},
          outputs.inputs(scans)};
}

struct Unrolled {
  Results results;
  int64_t trips = 0;
};

Unrolled Unroll(const Call& call, const Iteration& loop, std::string_view purpose) {
  const auto known = [&](Value x) { return call.Known(x, purpose).ToInts()[0]; };
  const int64_t limit = loop.limit ? known(loop.limit) : INT64_MAX;
  Trip trip{loop.go, loop.initial};
  std::vector<Values> scans;
  int64_t count = 0;
  for (; count < limit && known(trip.go) != 0; ++count) {
    if (count == kMostUnrolledTrips) {
      Fail(code::kOverLimit, "the loop must be unrolled, and takes more than {} trips",
           kMostUnrolledTrips);
    }
    trip = TakeTrip(call, loop, call.b().IntLiteral(DType::kI64, count), trip.carried);
    scans.resize(trip.scanned.size());
    for (size_t i = 0; i < scans.size(); ++i) scans[i].push_back(trip.scanned[i]);
  }
  Unrolled unrolled{trip.carried, count};
  for (const Values& parts : scans) unrolled.results.emplace_back(Stack(parts, 0));
  return unrolled;
}

// The length of the scan outputs, or the most that it can be.
struct TripCount {
  Size size;
  bool is_exact;
};

TripCount CountTrips(const Call& call, const Iteration& loop, const Trip& trip) {
  const bool counted = KnownNumber(trip.go) == 1 && loop.limit && KnownNumber(loop.go);
  const Size most = loop.limit ? Size::Of(loop.limit).AtLeast(0) : Size(INT32_MAX);
  if (counted && most.is_bounded()) return {KnownNumber(loop.go) == 0 ? 0 : most, true};
  const ValueId first_new = static_cast<ValueId>(call.b().graph().values.size());
  try {
    return {Unroll(call, loop, "the length of a loop's scan outputs").trips, true};
  } catch (const Error& error) {
    call.b().TakeChecks(first_new);
    const std::string& kind = error.diagnostic().code;
    if (kind != code::kDynamicShape && kind != code::kNeedsConstant) throw;
    ImportContext& context = call.scope().session().context;
    const std::string& name = call.node().outputs.at(trip.carried.size());
    const std::optional<int64_t> given = context.BoundOf(name, 0, trip.scanned[0].rank() + 1);
    if (!given && !most.is_bounded() && kind == code::kNeedsConstant) throw;
    if (!given && !most.is_bounded())
      context.AskForBound(name, 0, SizesOfAxes(Unsqueeze(trip.scanned[0], 0)));
    return {std::min(given.value_or(INT32_MAX), most.most()), false};
  }
}

// Imports the body once, for any trip. Gives nothing if the trips must be told apart.
std::optional<Trip> TraceTrip(const Call& call, const Iteration& loop, Value number,
                              const std::vector<Item>& carried) {
  try {
    Trip trip = TakeTrip(call, loop, number, carried);
    const auto same_type = [](const Item& a, const Item& b) {
      return b.value && a.value.type() == b.value.type() &&
             SizesOfAxes(a.value) == SizesOfAxes(b.value);
    };
    if (std::equal(carried.begin(), carried.end(), trip.carried.begin(), same_type)) return trip;
  } catch (const Error& error) {
    const std::string& kind = error.diagnostic().code;
    if (kind != code::kDynamicShape && kind != code::kNeedsConstant &&
        kind != code::kInvalidModel && kind != code::kNeedsBound)
      throw;
  }
  return std::nullopt;
}

std::optional<Results> KeepRolled(const Call& call, const Iteration& loop) {
  Builder& b = call.b();
  Region region(b);
  Values initial = {b.IntLiteral(DType::kI32, 0)};
  const Value counter = region.Carried(initial[0]);
  std::vector<Item> carried;
  for (const Item& item : loop.initial) {
    if (!item.value) return std::nullopt;
    initial.push_back(item.value);
    carried.emplace_back(region.Carried(item.value)).narrow = item.narrow;
  }
  const std::optional<Trip> trip = TraceTrip(call, loop, Cast(counter, DType::kI64), carried);
  if (!trip) return std::nullopt;

  Values next = {trip->go, counter + 1.0};
  for (const Item& item : trip->carried) next.push_back(item.value);
  for (const Value part : trip->scanned) {
    for (int axis = 0; axis < part.rank(); ++axis) {
      if (part.varies(axis) && !region.IsInvariant(part.extent(axis))) return std::nullopt;
    }
  }
  const TripCount trips =
      trip->scanned.empty() ? TripCount{0, true} : CountTrips(call, loop, *trip);
  if (!trips.is_exact)
    CheckAll(Less(counter, static_cast<double>(trips.size.most())), Fault::kBound);
  for (const Value part : trip->scanned) {
    Sizes sizes = SizesOfAxes(part);
    sizes.insert(sizes.begin(), trips.size);
    initial.push_back(
        Limited(Full(b, {part.dtype(), JoinShapes({trips.size.most()}, part.shape())}, 0), sizes));
    const Value so_far = region.Carried(initial.back());
    next.push_back(DynamicUpdate(so_far, 0, counter, Unsqueeze(part, 0)));
  }
  Value go = loop.go;
  if (loop.limit) {
    const Value limit =
        Cast(Clamp(loop.limit, 0.0, static_cast<double>(limits::kTensorElements)), DType::kI32);
    go = And(go, Greater(limit, 0.0));
    next[0] = And(next[0], Less(next[1], limit));
  }
  Values last = KnownNumber(go) == 0 ? initial : region.Loop(go, initial, next);
  for (size_t i = 1 + carried.size(); !trips.is_exact && i < last.size(); ++i)
    last[i] = Limited(last[i], 0, Size::Of(last[0]).AtLeast(0).AtMost(trips.size));
  return Values(last.begin() + 1, last.end());
}

// Whether the loop only computes on constants, so that unrolling folds it away.
bool IsConstantLoop(const Call& call) {
  const auto known = [](const Item& item) {
    return item.kind == Item::Kind::kNothing || (item.value && item.value.constant());
  };
  return std::all_of(call.items().begin(), call.items().end(), known) &&
         call.scope().CapturesOnlyConstants(call.node());
}

}  // namespace

Results Iterate(const Call& call, const Iteration& loop) {
  const std::optional<double> limit = loop.limit ? KnownNumber(loop.limit) : std::nullopt;
  const bool single = limit == 1 && KnownNumber(loop.go) == 1;
  const bool folds =
      limit > 0 && limit <= kMostUnrolledTrips && KnownNumber(loop.go) == 1 && IsConstantLoop(call);
  if (!single && !folds) {
    if (std::optional<Results> rolled = KeepRolled(call, loop)) return *rolled;
  }
  return Unroll(call, loop, "the number of trips of a loop whose shapes change").results;
}

}  // namespace ingot::onnx_import
