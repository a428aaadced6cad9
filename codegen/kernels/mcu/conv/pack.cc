#include <algorithm>
#include <cstring>

#include "codegen/kernels/mcu/conv/winograd.h"

namespace ingot::mcu {
namespace {

class Packer {
 public:
  Packer(const Graph& group, const ConvPlan& plan)
      : plan_(plan), filters_(group, plan.layer), values_(filters_.values()) {
    // A stored weight is the centred one plus this.
    const auto lowest = static_cast<int32_t>(LowestOf(plan.layer.weights));
    if (plan.set->sums_inputs) weight_offset_ = values_.weight_zero - lowest;
    if (plan.has_offset_record()) weight_offset_ = values_.weight_zero - lowest + INT8_MIN;
  }

  std::string Pack() && {
    const uint32_t padding = PanelZero();
    Word(plan_.element_bytes() == 1 ? (padding & 0xff) * 0x01010101 : (padding & 0xffff) * 0x10001);
    Word(values_.output.min);
    Word(values_.output.max);
    for (int64_t group = 0; group < plan_.groups; ++group) {
      PackGroup(
          std::min(group * plan_.group_channels, plan_.layer.out_channels - plan_.group_channels));
    }
    return std::move(bytes_);
  }

 private:
  int64_t PanelZero() const {
    return values_.input_zero + plan_.panel.OffsetFrom(plan_.layer.input);
  }

  // Appends `count` bytes of `fill`, and gives their position.
  size_t Reserve(int64_t count, int32_t fill = 0) {
    bytes_.append(count, static_cast<char>(fill));
    return bytes_.size() - count;
  }
  void Put(size_t position, int64_t value, int64_t size) {
    for (int64_t i = 0; i < size; ++i) bytes_[position + i] = static_cast<char>(value >> (8 * i));
  }
  void Word(int64_t value) { Put(Reserve(4), value, 4); }

  std::array<int32_t, 2> RescaleOf(int64_t channel) const {
    if (plan_.layer.raw) return {};
    return EncodeRescale(filters_.channels()[channel].rescale, values_.output.zero_point,
                         plan_.layer, plan_.arithmetic, *plan_.set);
  }

  void PackGroup(int64_t first) {
    Word(plan_.set->sums_inputs ? weight_offset_ : values_.output.zero_point);
    for (const int32_t word : RescaleOf(first)) Word(word);
    Word((PanelZero() & 0xffff) * 0x10001);
    if (plan_.has_offset_record()) {
      Reserve(4 * plan_.bias_words());
      const size_t weights = Reserve(plan_.weight_bytes);
      for (int64_t i = 0; i < plan_.layer.depth(); ++i)
        Put(weights + plan_.DensePosition(0, i), weight_offset_, 1);
    }
    for (int64_t at = 0; at < plan_.group_channels; at += plan_.tile_channels) {
      PackRecord(first + std::min(at, plan_.group_channels - plan_.live_channels()));
    }
  }

  void PackRecord(int64_t first) {
    const size_t biases = Reserve(4 * plan_.bias_words());
    // Elements that only pad a window hold anything, and may even be outputs that change between
    // records, so their weights are zero. Only a tile that takes the offset off in the same pass
    // has them cancel instead.
    const size_t weights =
        Reserve(plan_.weight_bytes, plan_.has_offset_record() ? 0 : weight_offset_);
    const size_t rescales = Reserve(plan_.has_rescales() ? 8 * plan_.tile_channels : 0);
    for (int64_t lane = 0; lane < plan_.live_channels(); ++lane) {
      const int64_t channel = first + lane;
      int64_t bias = FoldedBias(channel) * (plan_.winograd ? kWinogradScale : 1);
      if (plan_.arithmetic.paired && lane % 2 == 1) bias = 256 * bias + FoldedBias(channel - 1);
      Put(biases + 4 * plan_.BiasSlot(lane), bias, plan_.arithmetic.long_sums ? 8 : 4);
      plan_.winograd      ? PutTransformed(weights, lane, channel)
      : plan_.channelwise ? PutTerms(weights, lane, channel)
                          : PutDense(weights, lane, channel);
      for (int i = 0; i < 2 && plan_.has_rescales(); ++i) {
        Put(rescales + 4 * plan_.RescaleSlots(lane)[i], RescaleOf(channel)[i], 4);
      }
    }
    if (plan_.arithmetic.paired) BorrowWithinPairs(weights);
  }

  // Tiles multiply stored inputs, so the input's zero point comes off the bias.
  int64_t FoldedBias(int64_t channel) const {
    int64_t sum = 0;
    for (int64_t i = 0; i < plan_.layer.depth(); ++i) sum += filters_.Weight(channel, i);
    return static_cast<int64_t>(static_cast<uint64_t>(filters_.channels()[channel].bias) -
                                sum * PanelZero());
  }

  void PutDense(size_t weights, int64_t lane, int64_t channel) {
    for (int64_t i = 0; i < plan_.layer.depth(); ++i)
      Put(weights + plan_.DensePosition(lane, i), filters_.Weight(channel, i) + weight_offset_, 1);
  }

  void PutTransformed(size_t weights, int64_t lane, int64_t channel) {
    const int64_t inputs = plan_.layer.in_channels;
    for (int64_t input = 0; input < inputs; ++input) {
      std::array<int32_t, 9> filter = {};
      for (int tap = 0; tap < 9; ++tap)
        filter[tap] = filters_.Weight(channel, tap * inputs + input);
      const int64_t element = plan_.ChannelOffset(input);
      const std::array<int32_t, kWinogradPoints> points = TransformedFilter(filter);
      for (int point = 0; point < kWinogradPoints; ++point)
        Put(weights + 8 * (point * plan_.steps + element / 2) + 4 * lane + 2 * (element % 2),
            points[point], 2);
    }
  }

  void PutTerms(size_t weights, int64_t lane, int64_t channel) {
    for (const Term& term : plan_.terms) {
      const int64_t size = plan_.WeightSize(term);
      const size_t position = weights + term.weight_offset + lane * size;
      Put(position, filters_.Weight(channel, term.first), size);
      if (term.second) Put(position + size, filters_.Weight(channel, *term.second), size);
    }
  }

  // Makes each halfword equal to low + 256 * high, with both bytes taken as signed.
  void BorrowWithinPairs(size_t weights) {
    for (size_t low = weights; low < weights + plan_.weight_bytes; low += 2) {
      if (static_cast<int8_t>(bytes_[low]) < 0)
        Put(low + 1, static_cast<uint8_t>(bytes_[low + 1]) - 1, 1);
    }
  }

  const ConvPlan& plan_;
  Filters filters_;
  const op::QConv::Values& values_;
  int32_t weight_offset_ = plan_.set->weight_bias;
  std::string bytes_;
};

}  // namespace

PackedBlock PackConv(const Graph& group, const ConvPlan& plan) {
  return {.bytes = plan.constant_bytes(),
          .make = [&group, plan] { return Bytes(Packer(group, plan).Pack()); }};
}

}  // namespace ingot::mcu
