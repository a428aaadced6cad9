#include "support/samples/samples.h"

#include <algorithm>
#include <cmath>

#include "support/diagnostic.h"
#include "support/samples/listing.h"
#include "support/samples/wav.h"
#include "support/table.h"
#include "support/tensor_file.h"
#include "support/text.h"

namespace ingot {
namespace {

// `array` with a leading axis that counts its samples.
Tensor AsStack(const Tensor& array, const ModelPort& port) {
  const int64_t count = array.elements() / std::max<int64_t>(port.type.elements(), 1);
  Shape stacked = port.type.shape, batched = port.type.shape;
  stacked.insert(stacked.begin(), count);
  if (!batched.empty()) batched[0] *= count;
  const Shape given = WithoutUnitAxes(array.shape());
  const bool flat = count == 1 && given == Shape{port.type.elements()};
  if (count == 0 ||
      !(flat || given == WithoutUnitAxes(stacked) || given == WithoutUnitAxes(batched))) {
    Fail(code::kInvalidInput, "it holds {}, but '{}' is {}", array.type().ToString(), port.name,
         port.type.ToString());
  }
  return array.Reshaped(stacked);
}

Tensor RawStack(const Bytes& data, const ModelPort& port) {
  const int64_t size = port.type.bytes();
  if (size == 0 || std::ssize(data) != size) {
    Fail(code::kInvalidInput, "it has {} bytes, but '{}' is {}, which takes {}", data.size(),
         port.name, port.type.ToString(), size);
  }
  return AsStack(RawTensor(data, port.type), port);
}

// One sample, or one to a row.
Tensor TableStack(std::string_view bytes, const ModelPort& port) {
  const std::vector<TableRow> rows = NumberRows(DecodeText(bytes, "the table"));
  const auto is_sample = [&](const TableRow& row) { return row.size() == port.type.elements(); };
  const auto is_whole = [](const TableRow& row) {
    return std::ranges::all_of(row,
                               [](auto& word) { return word.find_first_of(".eE") == word.npos; });
  };
  // As in an array, integers are what a quantised port stores, and floats are real numbers.
  const bool is_real = port.scale != 0 && !std::ranges::all_of(rows, is_whole);
  TensorType type{is_real ? DType::kF64 : port.type.dtype, port.type.shape};
  if (std::ranges::all_of(rows, is_sample)) type.shape.insert(type.shape.begin(), std::ssize(rows));
  return AsStack(ParseTensorTable(bytes, type), port);
}

}  // namespace

ModelPort FittedPort(const SampleFile& file, const ModelPort& port, const PictureOptions& options) {
  if (!port.least_shape) return port;
  const std::string_view data = file.data.view();
  const size_t rank = port.type.shape.size();
  if (IsNpy(data)) {
    // One sample, perhaps without leading axes of 1, or else a stack of them.
    const TensorType given = ParseNpy(file.data).type();
    Shape shape = given.shape;
    if (shape.size() == rank + 1) shape.erase(shape.begin());
    if (shape.size() < rank) shape.insert(shape.begin(), rank - shape.size(), 1);
    if (port.Takes(shape)) return port.At(shape);
    shape[0] = port.type.shape[0];
    if (port.Takes(shape)) return port.At(shape);
    Fail(code::kInvalidInput, "it holds {}, but '{}' is {}", given.ToString(), port.name,
         port.TypeText());
  }
  if (IsPictureFile(data)) {
    const Picture picture = DecodePicture(data);
    for (const size_t after_width : {0, 1}) {
      Shape shape = *port.least_shape;
      if (rank < 2 + after_width || !options.resize.empty()) break;
      shape[0] = std::max<int64_t>(shape[0], 1);
      shape[rank - after_width - 2] = picture.height;
      shape[rank - after_width - 1] = picture.width;
      if (port.Takes(shape)) return port.At(shape);
    }
    return port;
  }
  if (IsWavFile(data)) {
    const Sound sound = DecodeWav(data);
    const bool as_it_is = port.sample_rate == 0 || port.sample_rate == sound.sample_rate;
    return as_it_is ? port.WithElements(std::ssize(sound.samples)) : port;
  }
  if (DataKindOf(file.name) == DataKind::kRaw)
    return port.WithElements(std::ssize(data) / SizeOf(port.type.dtype));
  if (DataKindOf(file.name) != DataKind::kTable) return port;
  int64_t count = 0;
  for (const TableRow& row : NumberRows(DecodeText(data, "the table"))) count += std::ssize(row);
  return port.WithElements(count);
}

Tensor RoundedToPort(const Tensor& real, const ModelPort& port) {
  if (IsFloat(port.type.dtype)) return ConvertTensor(real, port.type);
  std::vector<double> values = real.ToDoubles();
  const auto low = static_cast<double>(LowestOf(port.type.dtype));
  const auto high = static_cast<double>(HighestOf(port.type.dtype));
  for (double& value : values) {
    const double steps = std::round(port.scale != 0 ? value / port.scale : value);
    value = std::clamp(steps + static_cast<double>(port.zero_point), low, high);
  }
  return Tensor::FromDoubles(port.type, values);
}

SampleStack::SampleStack(const std::vector<SampleFile>& files, std::vector<ModelPort> ports,
                         PictureOptions options)
    : ports_(std::move(ports)), options_(std::move(options)) {
  for (const SampleFile& file : MatchFiles(files, ports_)) {
    ModelPort& port = ports_[items_.size()];
    items_.push_back(NamingFile(file.name, [&] {
      port = FittedPort(file, port, options_);
      return Read(file, port);
    }));
    size_ = items_[0].stack.shape()[0];
    if (items_.back().stack.shape()[0] == size_) continue;
    Fail(code::kInvalidInput, "'{}' holds {} samples, but '{}' holds {}", items_[0].file, size_,
         file.name, items_.back().stack.shape()[0]);
  }
}

SampleStack::Item SampleStack::Read(const SampleFile& file, const ModelPort& port) const {
  const std::string_view data = file.data.view();
  if (IsNpy(data)) return {file.name, AsStack(ParseNpy(file.data), port)};
  const DataKind kind = DataKindOf(file.name);
  if (kind == DataKind::kRaw) return {file.name, RawStack(file.data, port)};
  if (kind == DataKind::kTable) return {file.name, TableStack(data, port)};
  if (IsWavFile(data)) {
    const Tensor windows = SoundStack(DecodeWav(data), port, port.type.elements());
    return {file.name, AsStack(windows, port), /*is_measured=*/true};
  }
  if (!IsPictureFile(data)) {
    throw Error({.code = code::kInvalidInput,
                 .message = "it is no PNG, JPEG, BMP, WebP, Netpbm, WAV, CSV, .npy or .npz file",
                 .hint = kind == DataKind::kUnreadable
                             ? "convert it to one of those"
                             : "a file of bare elements must end in .raw or .bin"});
  }
  const std::optional<PictureView> view = PictureView::Of(port, options_);
  if (!view) {
    Fail(code::kInvalidInput, "it is a picture, but '{}' is {}, which has no 1, 3 or 4 channels{}",
         port.name, port.type.ToString(), options_.layout.empty() ? "" : " as " + options_.layout);
  }
  return {file.name, AsStack(view->ToTensor(DecodePicture(data)), port), /*is_measured=*/true};
}

Tensor SampleStack::One(size_t port, int64_t index) const {
  const Item& item = items_[port];
  const TensorType type{item.stack.dtype(), ports_[port].type.shape};
  Tensor one(type, item.stack.bytes().Slice(index * type.bytes(), type.bytes()));
  if (!IsFloat(type.dtype)) return one;
  const std::vector<double> values = one.ToDoubles();
  const auto nan = std::find_if(values.begin(), values.end(), [](double v) { return v != v; });
  if (nan == values.end()) return one;
  Fail(code::kInvalidInput, "'{}': element {} is NaN", item.file,
       index * type.elements() + (nan - values.begin()));
}

std::vector<Tensor> SampleStack::Stored(int64_t index) const {
  std::vector<Tensor> tensors;
  for (size_t i = 0; i < ports_.size(); ++i) {
    const ModelPort& port = ports_[i];
    const Tensor one = One(i, index);
    const bool rounds = !IsFloat(port.type.dtype) && IsFloat(one.dtype()) &&
                        (port.scale != 0 || items_[i].is_measured);
    tensors.push_back(NamingFile(items_[i].file, [&] {
      return rounds ? RoundedToPort(one, port) : ConvertTensor(one, port.type);
    }));
  }
  return tensors;
}

std::vector<Tensor> SampleStack::Real(int64_t index) const {
  std::vector<Tensor> tensors;
  for (size_t i = 0; i < ports_.size(); ++i) tensors.push_back(ports_[i].Real(One(i, index)));
  return tensors;
}

}  // namespace ingot
