#pragma once

#include <optional>
#include <string>
#include <vector>

#include "support/diagnostic.h"
#include "support/model_port.h"
#include "support/samples/picture.h"
#include "support/tensor.h"

// Data as users have it, turned into a model's tensors. Errors are `invalid-input`, and name the
// file.
namespace ingot {

// How a pixel from 0 to 1 becomes an element: (pixel - mean) * scale.
struct PictureOptions {
  std::string resize;  // "stretch", "crop", or empty to refuse a picture of another size.
  std::string layout;  // "nchw", "nhwc", or empty to tell from the shape.
  // One number, or one per channel in the model's order. The defaults are 0 and 1; for a port of
  // plain integers, the scale is 255.
  std::vector<double> mean, scale;
  bool bgr = false;
};

// A tensor seen as a picture. Of a batch, each item is the same picture.
class PictureView {
 public:
  // Nothing unless the port has a height, a width and 1, 3 or 4 channels.
  static std::optional<PictureView> Of(const ModelPort& port, const PictureOptions& options);

  int64_t height() const { return height_; }
  int64_t width() const { return width_; }
  int64_t channels() const { return channels_; }

  // To and from real numbers of the port's shape.
  Tensor ToTensor(const Picture& picture) const;
  Picture ToPicture(const Tensor& real) const;

 private:
  int64_t Offset(int64_t y, int64_t x, int64_t channel) const;
  int64_t ColourOf(int64_t channel) const;

  Shape shape_;
  int64_t height_ = 0, width_ = 0, channels_ = 0;
  bool planar_ = false;
  PictureOptions options_;
};

struct SampleFile {
  std::string name;  // Its path.
  std::string port;  // The port that it is for, or empty to go by its name or else by order.
  Bytes data;
  std::string array;  // Its name in a .npz file, if it came from one.
};

// For each of the names of a sample's files, the index of the port that it is named after, or -1.
std::vector<int> PortsNamedBy(const std::vector<std::string>& names,
                              const std::vector<ModelPort>& ports);

// One file per port, in the ports' order. Each array of a .npz file counts as a file.
std::vector<SampleFile> MatchFiles(const std::vector<SampleFile>& given,
                                   const std::vector<ModelPort>& ports);

// A port whose shape varies, at the shape that `file` has. Any other port as it is.
ModelPort FittedPort(const SampleFile& file, const ModelPort& port, const PictureOptions& options);

// The values of the port's type that are nearest to these real numbers.
Tensor RoundedToPort(const Tensor& real, const ModelPort& port);

// Runs `read`, and puts the file's name in front of its errors.
template <typename Read>
auto NamingFile(const std::string& file, const Read& read) {
  try {
    return read();
  } catch (const Error& error) {
    Diagnostic diagnostic = error.diagnostic();
    diagnostic.message = fmt::format("'{}': {}", file, diagnostic.message);
    throw Error(std::move(diagnostic));
  }
}

// The files of one sample, matched with ports. Arrays with a further leading axis are a stack of
// samples.
class SampleStack {
 public:
  SampleStack(const std::vector<SampleFile>& files, std::vector<ModelPort> ports,
              PictureOptions options);

  int64_t size() const { return size_; }
  // As the ports take them. Real numbers are quantised for a port that is.
  std::vector<Tensor> Stored(int64_t index) const;
  // As float64, never rounded to the ports' types.
  std::vector<Tensor> Real(int64_t index) const;

 private:
  struct Item {
    std::string file;
    Tensor stack;              // Floats are real numbers, and integers are as stored.
    bool is_measured = false;  // Pixels or sound, which may be rounded to integers.
  };

  Item Read(const SampleFile& file, const ModelPort& port) const;
  Tensor One(size_t port, int64_t index) const;

  std::vector<ModelPort> ports_;
  PictureOptions options_;
  std::vector<Item> items_;  // One per port.
  int64_t size_ = 0;
};

}  // namespace ingot
