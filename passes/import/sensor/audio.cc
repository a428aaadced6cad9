// Front ends that make a model's features from 16-bit PCM.

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>

#include "passes/import/sensor/micro.h"
#include "passes/import/sensor/sensor.h"
#include "passes/import/sensor/settings.h"
#include "passes/ir/fourier.h"
#include "passes/ir/integer_ops.h"
#include "passes/ir/random.h"
#include "passes/ir/routines.h"

namespace ingot::sensor {
namespace {

std::vector<Preset> AudioPresets() {
  const std::string shared = "rate=16000,samples=0,layout=auto,";
  const std::string micro =
      shared +
      "window=480,bands=40,low=125,high=7500,smoothing-bits=10,even-smoothing=0.025,"
      "odd-smoothing=0.06,min-signal=0.05,pcan=on,pcan-strength=0.95,pcan-offset=80,gain-bits=21,"
      "log=on,log-shift=6,scale=0.0390625,rounding=firmware,";
  const std::string mel = shared + "taper=hann,gain=1,preemphasis=0,mean=0,scale=1,";
  const std::string tensorflow =
      mel +
      "window=400,step=160,fft=0,frame=window,center=none,power=1,bands=20,low=125,high=3800,"
      "period=even,bins=spread,mel=htk,triangles=mel,norm=none,log=natural,offset=1e-6,floor=0,"
      "range=0,";
  const std::string decibels = mel +
                               "window=0,frame=fft,power=2,bands=128,low=0,high=0,triangles=hertz,"
                               "period=window,log=db,offset=0,floor=1e-10,";
  const std::string librosa =
      decibels +
      "rate=22050,fft=2048,step=0.25,center=zeros,bins=exact,mel=slaney,norm=slaney,range=80,";
  const std::string torchaudio =
      decibels + "fft=400,step=0.5,center=reflect,bins=spread,mel=htk,norm=none,range=0,";
  return {{"micro-wake-word", micro + "step=160"},
          {"micro-speech", micro + "step=320"},
          {"tensorflow-log-mel", tensorflow},
          {"tensorflow-mfcc", tensorflow + "coefficients=13,dct=tensorflow"},
          {"librosa-log-mel", librosa},
          {"librosa-mfcc", librosa + "coefficients=20,dct=ortho"},
          {"torchaudio-log-mel", torchaudio},
          {"torchaudio-mfcc", torchaudio + "coefficients=40,dct=ortho,range=80"}};
}

// Whether it has any state but a seed, and the shapes of its ports.
bool RemembersItsInput(const Model& model) {
  const auto has_shape = [](const Port& port) { return port.shape_state >= 0; };
  const int64_t shapes = std::ranges::count_if(model.inputs, has_shape) +
                         std::ranges::count_if(model.outputs, has_shape);
  return std::ssize(model.states) > shapes + (FindSeedState(model) ? 1 : 0);
}

class AudioBuilder {
 public:
  AudioBuilder(std::string_view text, const Model& model, bool ample_memory)
      : s_("--front-end", text, AudioPresets()),
        port_(model.inputs[0]),
        type_(model.graph.type(model.graph.inputs[0])),
        continuous_(RemembersItsInput(model)),
        ample_memory_(ample_memory) {
    b_.SetOrigin("front end");
  }

  Model Build() {
    s_.Require(s_.Count("rate") > 0, "the sample rate must be positive");
    const Value rows = s_.kind().starts_with("micro") ? Micro() : Mel();
    next_.insert(next_.begin(),
                 Reshape(frames_last_ ? Transpose(rows, {1, 0}) : rows, type_.shape));
    front_.inputs = {{.name = "pcm", .sample_rate = s_.Count("rate")}};
    front_.outputs = {port_};
    front_.graph = b_.Finish(next_);
    return std::move(front_);
  }

 private:
  // How many frames of `features` the model's input holds.
  int64_t FramesOf(int64_t features) {
    Shape sizes = type_.shape;
    std::erase(sizes, 1);
    const std::string_view layout = s_.Choice("layout", {"auto", "frames-first", "frames-last"});
    const bool is_grid = sizes.size() == 2;
    s_.Require(
        features > 0 && type_.elements() > 0 && sizes.size() <= 2 &&
            (is_grid ? std::ranges::count(sizes, features) > 0 : type_.elements() % features == 0),
        fmt::format("input '{}' is {}, which is not frames of {} features", port_.name,
                    type_.ToString(), features),
        "name the bands or coefficients that the model was trained on");
    s_.Require(layout != "auto" || !is_grid || sizes[0] != sizes[1],
               "either axis of the input could be time",
               "add layout=frames-first or layout=frames-last");
    frames_last_ = layout == "auto" ? is_grid && sizes[0] == features : layout == "frames-last";
    s_.Require(!is_grid || sizes[frames_last_ ? 0 : 1] == features,
               "the layout does not fit the input");
    return type_.elements() / features;
  }

  Value State(const TensorType& type) {
    front_.states.emplace_back(Tensor::Zeros(type));
    return b_.Input(type);
  }

  // The samples of `frames` frames, and in a stream `lead` more before them. A clip is to be padded
  // by `padding` at each end.
  Value Sound(int64_t frames, int64_t size, int64_t step, int64_t padding = 0, int64_t lead = 0) {
    const int64_t covered = (frames - 1) * step + size, stated = s_.Count("samples");
    const int64_t least = continuous_ ? frames * step : std::max<int64_t>(covered - 2 * padding, 1);
    s_.Require(
        stated == 0 || (stated >= least && stated < least + (continuous_ ? 1 : step)),
        fmt::format("{} samples do not make the input's {} frames; {} do", stated, frames, least));
    const Value pcm = b_.Input({DType::kI16, {std::max(least, stated)}});
    const int64_t earlier = covered + lead - least;
    if (!continuous_ || earlier <= 0)
      return continuous_ ? Slice(pcm, 0, -earlier, covered + lead) : pcm;
    const Value history = State({DType::kI16, {covered + lead}});
    return next_.emplace_back(Concat({Slice(history, 0, least, earlier), pcm}, 0));
  }

  Value Micro() {
    const auto number = [&](const char* name) { return static_cast<float>(s_.Number(name)); };
    const MicroSettings micro{s_.Count("rate"),
                              s_.Count("window"),
                              s_.Count("step"),
                              s_.Count("bands"),
                              number("low"),
                              number("high"),
                              s_.Count("smoothing-bits"),
                              number("even-smoothing"),
                              number("odd-smoothing"),
                              number("min-signal"),
                              s_.IsOn("pcan"),
                              number("pcan-strength"),
                              number("pcan-offset"),
                              s_.Count("gain-bits"),
                              s_.IsOn("log"),
                              s_.Count("log-shift")};
    s_.Require(micro.Problem().empty(), micro.Problem());
    const Value sound = Sound(FramesOf(micro.bands), micro.window, micro.step);
    const TensorType per_band{DType::kU32, {micro.bands}};
    Value noise = continuous_ ? State(per_band) : Full(b_, per_band, 0);
    const Value levels = MicroLevels(sound, noise, micro);
    if (continuous_) next_.push_back(noise);

    // Firmware spreads features of 0 to 666 over an int8, whatever exactly the model's scale is.
    const double scale = s_.Number("scale");
    const auto& format = port_.quantization;
    if (s_.Choice("rounding", {"firmware", "nearest"}) == "firmware" && type_.dtype == DType::kI8 &&
        format && format->zero_point == INT8_MIN &&
        std::abs(format->scale / scale * 256 / 666 - 1) < 0.02) {
      return MicroFeatureBytes(levels, micro);
    }
    return StoredAs(Cast(MicroFeatures(levels, micro), DType::kF32) * scale, port_, type_.dtype);
  }

  Value Floats(Shape shape, const std::vector<double>& values) {
    return b_.Const(Tensor::FromDoubles({DType::kF32, std::move(shape)}, values));
  }

  // A window in the middle of `size` samples, which also scales them to +-gain.
  Value Taper(int64_t window, int64_t size) {
    const std::string_view kind = s_.Choice("taper", {"hann", "hamming", "none"});
    const double depth = kind == "hann"      ? 0.5
                         : kind == "hamming" ? 0.46
                                             : 0,
                 gain = s_.Number("gain") / 32768;
    // TensorFlow's periodic windows of an odd length are symmetric.
    const std::string_view cycle = s_.Choice("period", {"window", "even", "symmetric"});
    const int64_t period = window - (cycle == "even" ? window % 2 : cycle == "symmetric");
    std::vector<double> weights(size);
    for (int64_t i = 0; i < window; ++i)
      weights[(size - window) / 2 + i] =
          gain * (1 - depth - depth * Twiddle(DType::kF32, i, period).real());
    return Floats({size}, weights);
  }

  std::vector<std::vector<double>> MelBands(int64_t length) const {
    const double rate = s_.Number("rate"), low = s_.Number("low");
    const double high = s_.Number("high") > 0 ? s_.Number("high") : rate / 2;
    s_.Require(low >= 0 && low < high && high <= rate / 2,
               "the bands must lie between zero and half the sample rate");
    // Slaney's scale is linear up to 1 kHz, which is 15 mels, and then takes 27 to a factor of 6.4.
    const bool htk = s_.Choice("mel", {"htk", "slaney"}) == "htk";
    const auto to_mel = [&](double f) {
      return htk        ? std::log1p(f / 700)
             : f < 1000 ? f * 0.015
                        : 15 + 27 * std::log(f / 1000) / std::log(6.4);
    };
    const auto to_hertz = [&](double m) {
      return htk ? 700 * std::expm1(m) : m < 15 ? m / 0.015 : 1000 * std::pow(6.4, (m - 15) / 27);
    };
    const bool straight_in_mels = s_.Choice("triangles", {"hertz", "mel"}) == "mel";
    const bool equal_areas = s_.Choice("norm", {"none", "slaney"}) == "slaney";
    const auto place = [&](double f) { return straight_in_mels ? to_mel(f) : f; };
    // TensorFlow and torchaudio put the last bin at half the rate, even for an odd length.
    const bool spreads = s_.Choice("bins", {"exact", "spread"}) == "spread";
    const double bin_hertz = rate / static_cast<double>(spreads ? length - length % 2 : length);

    std::vector<std::vector<double>> rows(s_.Count("bands"));
    const double spacing = (to_mel(high) - to_mel(low)) / static_cast<double>(rows.size() + 1);
    for (size_t band = 0; band < rows.size(); ++band) {
      const auto edge = [&](size_t i) {
        return to_hertz(to_mel(low) + spacing * static_cast<double>(band + i));
      };
      const double left = place(edge(0)), peak = place(edge(1)), right = place(edge(2));
      const double height = equal_areas ? 2 / (edge(2) - edge(0)) : 1;
      for (int64_t bin = 0; bin <= length / 2; ++bin) {
        const double at = place(bin_hertz * static_cast<double>(bin));
        rows[band].push_back(height * std::max(0.0, std::min((at - left) / (peak - left),
                                                             (right - at) / (right - peak))));
      }
    }
    return rows;
  }

  Value Logarithms(Value energies) {
    const std::string_view kind =
        s_.Choice("log", {"natural", "db", "amplitude-db", "log10", "none"});
    if (kind == "none") return energies;
    const double decade = kind == "log10" ? 1 : kind == "db" ? 10 : 20;
    const Value logs = Log(Max(energies + s_.Number("offset"), s_.Number("floor")));
    const Value y = kind == "natural" ? logs : logs * (decade / std::numbers::ln10);
    if (s_.Number("range") <= 0) return y;
    s_.Require(!continuous_,
               "a range below the loudest band needs the whole clip, but this model streams",
               "add range=0");
    return Max(y, Reduce(y, Combine::kMax, {0, 1}) - s_.Number("range"));
  }

  Value Cepstrum(Value logs, int64_t count) {
    const int64_t bands = logs.dim(1);
    const bool orthonormal = s_.Choice("dct", {"ortho", "tensorflow"}) == "ortho";
    std::vector<double> basis;
    for (int64_t band = 0; band < bands; ++band) {
      for (int64_t k = 0; k < count; ++k) {
        const double norm =
            std::sqrt((k == 0 && orthonormal ? 1.0 : 2.0) / static_cast<double>(bands));
        basis.push_back(norm * Twiddle(DType::kF32, k * (2 * band + 1), 4 * bands).real());
      }
    }
    return MatMul(logs, Floats({bands, count}, basis));
  }

  Value Mel() {
    const int64_t bands = s_.Count("bands"),
                  window = s_.Count("window") > 0 ? s_.Count("window") : s_.Count("fft");
    const int64_t length = s_.Count("fft") > 0
                               ? s_.Count("fft")
                               : static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(window)));
    const int64_t size = s_.Choice("frame", {"window", "fft"}) == "fft" ? length : window;
    const int64_t step = s_.Number("step") < 1
                             ? TruncateToInt(s_.Number("step") * static_cast<double>(window))
                             : s_.Count("step");
    const bool is_mfcc = s_.kind().ends_with("mfcc"),
               of_power = s_.Choice("power", {"1", "2"}) == "2";
    const int64_t features = is_mfcc ? s_.Count("coefficients") : bands;
    s_.Require(window > 1 && window <= length && length <= 16384 && step > 0,
               "the window must fit an fft of at most 16384 samples, and the step be positive");
    s_.Require(bands <= 1024 && features <= bands,
               "there can be up to 1024 bands, and as many coefficients");

    const std::string_view center = s_.Choice("center", {"none", "zeros", "reflect"});
    const int64_t frames = FramesOf(features),
                  padding = center == "none" || continuous_ ? 0 : size / 2;
    const double emphasis = s_.Number("preemphasis");
    Value sound = Sound(frames, size, step, padding, emphasis != 0 ? 1 : 0);
    if (emphasis != 0) {
      const Value x = Pad(Cast(sound, DType::kF32), {continuous_ ? 0 : 1}, {0}, 0),
                  earlier = Slice(x, 0, 0, x.dim(0) - 1) * emphasis;
      sound = Slice(x, 0, 1, x.dim(0) - 1) - earlier;
    }
    sound = center == "reflect" ? PadWithCopies(sound, {padding}, {padding}, PadMode::kReflect)
                                : Pad(sound, {padding}, {padding}, 0);

    const Value taper = Taper(window, size);
    const auto weights = MelBands(length);
    const auto energies = [&](Value samples, Values& /*carried*/) {
      const Value spectrum = RealFourier(Cast(samples, DType::kF32) * taper, length);
      const Value re = Squeeze(Slice(spectrum, -1, 0, 1), -1),
                  im = Squeeze(Slice(spectrum, -1, 1, 1), -1);
      const Value real = re * re, power = real + im * im;
      return FilterBank(of_power ? power : Sqrt(power), weights);
    };
    Values none;
    Value y = ample_memory_ || frames <= kMostUnrolledFrames
                  ? energies(FramesOfSound(sound, size, step), none)
                  : ForEachFrame(sound, size, step, {DType::kF32, {bands}}, none, energies);
    y = Logarithms(y);
    if (is_mfcc) y = Cepstrum(y, features);
    return StoredAs((y - s_.Number("mean")) * s_.Number("scale"), port_, type_.dtype);
  }

  Value FramesOfSound(Value sound, int64_t size, int64_t step) {
    const Value starts =
        Unsqueeze(Iota(b_, (sound.dim(0) - size) / step + 1), 1) * static_cast<double>(step);
    return Gather(sound, starts + Iota(b_, size), 0);
  }

  FlagSettings s_;
  const Port& port_;
  TensorType type_;
  // A model with state takes a stream, block after block. Any other takes a clip.
  bool continuous_;
  bool ample_memory_, frames_last_ = false;
  Builder b_;
  Model front_;
  Values next_;  // Of the states.
};

}  // namespace

Model AudioFrontEnd(std::string_view text, const Model& model, bool ample_memory) {
  return AudioBuilder(text, model, ample_memory).Build();
}

}  // namespace ingot::sensor
