#include "passes/import/onnx/operators/ml.h"

#include <cmath>
#include <numbers>

#include "passes/import/onnx/operators/common.h"
#include "passes/import/onnx/scope.h"

namespace ingot::onnx_import {
namespace {

void NoteChangedOutput(const Call& call, std::string message) {
  call.scope().session().context.Report({.severity = Severity::kNote,
                                         .code = "tensor-output",
                                         .node = call.b().origin(),
                                         .message = std::move(message)});
}

Value FloatsAttribute(const Call& call, std::string_view name, DType type = DType::kF32) {
  return FloatVector(call.b(), type, call.Attribute(name).floats);
}

Value IntsAttribute(const Call& call, std::string_view name) {
  return call.b().Ints(DType::kI64, call.Attribute(name).ints);
}

void RequireNoStrings(const Call& call, std::initializer_list<std::string_view> attributes) {
  for (const std::string_view name : attributes) {
    if (!call.Has(name) || call.Attribute(name).strings.empty()) continue;
    Unsupported(fmt::format("{} on strings is not supported", call.node().op),
                "turn the strings into numbers before the model");
  }
}

// Winitzki's approximation of the inverse error function, which ONNX Runtime uses too.
Value Probit(Value p) {
  constexpr double kA = 0.147;
  const Value x = p * 2.0 - 1.0, log = Log(1.0 - x * x),
              v = log * 0.5 + 2 / (std::numbers::pi * kA), scaled = log / kA;
  const Value magnitude = Sqrt(Sqrt(v * v - scaled) - v) * std::numbers::sqrt2,
              negated = -magnitude;
  return Select(Less(x, 0.0), negated, magnitude);
}

Value LinearScores(const Call& call) {
  const Value x = FeaturesOf(call);
  const Value scores =
      MatMul(x, Transpose(Reshape(FloatsAttribute(call, "coefficients"), {-1, x.dim(1)}), {1, 0}));
  return call.Floats("intercepts").empty() ? scores : scores + FloatsAttribute(call, "intercepts");
}

Results DefineLinearClassifier(const Call& call) {
  const Value scores = LinearScores(call);
  if (scores.dim(1) == 1) {  // The score of the second of two classes.
    return {ClassLabels(call, "classlabels_ints", Greater(scores, 0.0)),
            Concat({1.0 - scores, scores}, 1)};
  }
  return {ClassLabels(call, "classlabels_ints", PositionOfMax(scores, 1)),
          PostTransformed(scores, PostTransformOf(call))};
}

Results DefineScaler(const Call& call) {
  Value x = Cast(call.input(0), DType::kF32);
  if (call.Has("offset")) x = x - FloatsAttribute(call, "offset");
  return call.Has("scale") ? x * FloatsAttribute(call, "scale") : x;
}

Results DefineNormalizer(const Call& call) {
  const Value x = Cast(call.input(0), DType::kF32);
  const std::string_view kind = call.Choice("norm", {"MAX", "L1", "L2"});
  const Value norm = kind == "MAX"  ? Reduce(x, Combine::kMax, {-1})
                     : kind == "L1" ? Reduce(Abs(x), Combine::kSum, {-1})
                                    : Sqrt(Reduce(x * x, Combine::kSum, {-1}));
  return x / Select(Equal(norm, 0.0), 1.0, norm);
}

Results DefineBinarizer(const Call& call) {
  const Value x = call.input(0);
  return Cast(Greater(IsFloat(x.dtype()) ? x : Cast(x, DType::kF64), call.Float("threshold", 0)),
              x.dtype());
}

Results DefineImputer(const Call& call) {
  const Value x = call.input(0);
  const bool floats = IsFloat(x.dtype());
  const double replaced = call.Float(floats ? "replaced_value_float" : "replaced_value_int64", 0);
  const Value fill = floats ? FloatsAttribute(call, "imputed_value_floats", x.dtype())
                            : Cast(IntsAttribute(call, "imputed_value_int64s"), x.dtype());
  return Select(std::isnan(replaced) ? NotEqual(x, x) : Equal(x, replaced), fill, x);
}

Results DefineArrayFeatureExtractor(const Call& call) {
  const Value x = call.input(0).rank() == 1 ? Unsqueeze(call.input(0), 0) : call.input(0);
  return CheckedGather(x, Reshape(call.input(1), {-1}), -1);
}

Results DefineOneHotEncoder(const Call& call) {
  RequireNoStrings(call, {"cats_strings"});
  const Value x = Unsqueeze(Cast(call.input(0), DType::kI64), -1);
  const Value hot = Equal(x, IntsAttribute(call, "cats_int64s"));
  if (!call.Flag("zeros", true)) CheckAll(Reduce(hot, Combine::kMax, {-1}), Fault::kIndex);
  return Cast(hot, DType::kF32);
}

Results DefineLabelEncoder(const Call& call) {
  RequireNoStrings(call, {"classes_strings", "keys_strings", "values_strings"});
  const auto list = [&](const std::string& stem) {
    if (call.Has(stem + "_tensor"))
      return Reshape(call.TensorAttribute(stem + "_tensor").value, {-1});
    return call.Has(stem + "_floats") ? FloatsAttribute(call, stem + "_floats")
                                      : IntsAttribute(call, stem + "_int64s");
  };
  const Value x = Unsqueeze(call.input(0), -1), keys = Cast(list("keys"), x.dtype()),
              values = list("values");
  const Value fallback =
      call.Has("default_tensor") ? Reshape(call.TensorAttribute("default_tensor").value, {1})
      : IsFloat(values.dtype())
          ? FloatVector(call.b(), values.dtype(), {call.Float("default_float", -0.0)})
          : call.b().Ints(values.dtype(), {call.Int("default_int64", -1)});
  const Value is_nan = NotEqual(x, x), both_nan = And(is_nan, NotEqual(keys, keys));
  const Value matches = Or(Equal(x, keys), both_nan);
  // The last key that matches wins; entry 0 is the default.
  const Value entry =
      Reduce(Select(matches, Iota(call.b(), keys.dim(0)) + 1.0, 0.0), Combine::kMax, {-1}, false);
  return Gather(Concat({fallback, values}, 0), entry, 0);
}

Results DefineFeatureVectorizer(const Call& call) {
  const Shape widths = call.Ints("inputdimensions");
  Require(widths.size() == call.input_count(), "'inputdimensions' needs one entry per input");
  std::vector<Value> parts;
  for (const Value input : call.inputs()) {
    const Value part = Cast(AsMatrix(input, input.rank() > 1 ? 1 : 0), DType::kF32);
    parts.push_back(Pad(part, {0, 0}, {0, widths[parts.size()] - part.dim(1)}, 0.0));
  }
  return Concat(parts, 1);
}

Results DefineZipMap(const Call& call) {
  NoteChangedOutput(
      call, "the maps from class to score are given as a tensor, with one column per class");
  return call.input(0);
}

// How often each of grams[count, n] occurs in the rows of `x`, with its items `gap` apart.
Value CountGrams(Value x, Value grams, int64_t gap) {
  const int64_t starts = x.dim(1) - (grams.dim(1) - 1) * gap;
  Value matches;
  for (int64_t i = 0; i < grams.dim(1); ++i) {
    const Value items = Unsqueeze(Slice(x, 1, i * gap, starts), 2),
                same = Equal(items, Pick(grams, 1, i));
    matches = matches ? And(matches, same) : same;
  }
  return Reduce(Cast(matches, DType::kF32), Combine::kSum, {1}, false);
}

Results DefineTfIdfVectorizer(const Call& call) {
  RequireNoStrings(call, {"pool_strings"});
  const Value x = FeaturesOf(call, DType::kI64), pool = IntsAttribute(call, "pool_int64s");
  const Shape bounds = JoinShapes(call.Ints("ngram_counts"), {pool.dim(0)}),
              columns = call.Ints("ngram_indexes");
  Require(!columns.empty(), "'ngram_indexes' is empty");
  std::vector<Value> parts;
  for (int64_t n = 1; n < bounds.size(); ++n) {
    const Value grams = Reshape(Slice(pool, 0, bounds[n - 1], bounds[n] - bounds[n - 1]), {-1, n});
    Value counts = Full(call.b(), {DType::kF32, {x.dim(0), grams.dim(0)}}, 0);
    const bool wanted =
        n >= call.Int("min_gram_length") && n <= call.Int("max_gram_length") && grams.dim(0) > 0;
    const int64_t widest = n == 1 ? 1 : call.Int("max_skip_count") + 1;
    for (int64_t gap = 1; wanted && gap <= widest && (n - 1) * gap < x.dim(1); ++gap)
      counts = counts + CountGrams(x, grams, gap);
    parts.push_back(counts);
  }
  const Value zeros =
      Full(call.b(),
           {DType::kF32, {x.dim(0), *std::max_element(columns.begin(), columns.end()) + 1}}, 0);
  Value y = call.b().Add(op::Scatter{1, Combine::kSum},
                         {zeros, call.b().Ints(DType::kI64, columns), Concat(parts, 1)});
  const std::string_view mode = call.Choice("mode", {"TF", "IDF", "TFIDF"});
  if (mode == "IDF") y = Min(y, 1.0);
  if (mode != "TF" && call.Has("weights")) y = y * FloatsAttribute(call, "weights");
  return call.input(0).rank() == 1 ? Squeeze(y, 0) : y;
}

}  // namespace

Value FeaturesOf(const Call& call, DType type) {
  return Cast(call.input(0).rank() == 1 ? Unsqueeze(call.input(0), 0) : call.input(0, 2), type);
}

std::string_view PostTransformOf(const Call& call) {
  const std::initializer_list<std::string_view> names = {"NONE", "SOFTMAX", "LOGISTIC",
                                                         "SOFTMAX_ZERO", "PROBIT"};
  if (!call.Has("post_transform") || call.Attribute("post_transform").ints.empty())
    return call.Choice("post_transform", names);
  const int64_t number = call.Int("post_transform");
  Require(number >= 0 && number < names.size(), "'post_transform' must be 0 to 4");
  return names.begin()[number];
}

Value PostTransformed(Value scores, std::string_view transform) {
  if (transform == "SOFTMAX") return Softmax(scores, -1);
  if (transform == "LOGISTIC") return Sigmoid(scores);
  if (transform == "SOFTMAX_ZERO")
    return Softmax(Select(Greater(Abs(scores), 1e-7), scores, -HUGE_VAL), -1);
  return transform == "PROBIT" ? Probit(scores) : scores;
}

Value ClassLabels(const Call& call, std::string_view integer_labels, Value positions) {
  positions = Cast(Reshape(positions, {-1}), DType::kI64);
  if (call.Has(integer_labels)) return Gather(IntsAttribute(call, integer_labels), positions, 0);
  const std::vector<std::string>& names = call.Attribute("classlabels_strings").strings;
  call.scope().session().labels = names;
  NoteChangedOutput(
      call, fmt::format("the label is given as a position in '{}'", fmt::join(names, "', '")));
  return positions;
}

Operators MlOperators() {
  constexpr std::string_view kNoStrings = "Not on strings";
  return {
      {"TfIdfVectorizer", 9, DefineTfIdfVectorizer, kNoStrings},
      {"ai.onnx.ml.ArrayFeatureExtractor", 1, DefineArrayFeatureExtractor,
       "A string label is given as its position"},
      {"ai.onnx.ml.Binarizer", 1, DefineBinarizer},
      {"ai.onnx.ml.FeatureVectorizer", 1, DefineFeatureVectorizer},
      {"ai.onnx.ml.Imputer", 1, DefineImputer},
      {"ai.onnx.ml.LabelEncoder", 1, DefineLabelEncoder, kNoStrings},
      {"ai.onnx.ml.LinearClassifier", 1, DefineLinearClassifier,
       "A string label is given as its position"},
      {"ai.onnx.ml.LinearRegressor", 1,
       [](const Call& c) { return PostTransformed(LinearScores(c), PostTransformOf(c)); }},
      {"ai.onnx.ml.Normalizer", 1, DefineNormalizer},
      {"ai.onnx.ml.OneHotEncoder", 1, DefineOneHotEncoder, kNoStrings},
      {"ai.onnx.ml.Scaler", 1, DefineScaler},
      {"ai.onnx.ml.ZipMap", 1, DefineZipMap, "Gives the scores as a tensor, not as maps"},
  };
}

}  // namespace ingot::onnx_import
