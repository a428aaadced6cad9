#include "passes/import/onnx/unread.h"

#include <absl/strings/str_split.h>

#include <algorithm>

#include "passes/import/onnx/operator_table.h"

namespace ingot::onnx_import {
namespace {

// What a definition may leave unread. Both are lists between spaces. An operator is named without
// its domain, and "*" is any. A part is an attribute, "ATTRIBUTE=VALUE" if only that value is
// harmless, or the number of an input.
struct InertParts {
  std::string_view operators, parts;
};

constexpr InertParts kInertParts[] = {
    // Hints about memory, speed or a least precision.
    {"*", "consumed_inputs stash_type"},
    {"Attention", "softmax_precision"},
    {"EmbedLayerNormalization", "mask_index_type"},
    {"GRU LSTM RNN", "output_sequence"},
    {"LinearAttention", "chunk_size"},
    {"MatMulNBits", "accuracy_level weight_prepacked=0"},
    {"QuantizeLinear", "precision"},
    {"TopK", "sorted"},
    {"TreeEnsemble TreeEnsembleClassifier TreeEnsembleRegressor",
     "nodes_hitrates nodes_hitrates_as_tensor"},

    // What the tensors say too, or what only describes the model.
    {"Add And Div Equal Gemm Greater Less Mul Or Pow Sub Xor", "broadcast=0 broadcast=1"},
    {"BatchNormalization", "spatial"},
    {"DequantizeLinear", "output_dtype"},
    {"DynamicQuantizeLSTM GRU LSTM RNN", "hidden_size"},
    {"LinearClassifier", "multi_class"},
    {"LinearRegressor", "targets"},
    {"SequenceEmpty", "dtype"},
    {"STFT", "3"},
    {"ZipMap", "classlabels_int64s classlabels_strings"},

    // For types and modes that are refused.
    {"Attention", "rotary_embedding_dim"},
    {"Cast CastLike QuantizeLinear", "round_mode saturate"},
    {"Dropout", "1 is_test ratio seed"},
    {"GroupQueryAttention",
     "k_norm_epsilon k_quant_type=NONE kv_cache_bit_width=0 q_norm_epsilon qk_norm_epsilon "
     "qk_output=0 v_quant_type=NONE"},
    {"LabelEncoder", "default_string"},
    {"RotaryEmbedding", "scale=0 scale=1"},

    // Read only in the modes where they count.
    {"Add And Div Equal Greater Less Mul Or Pow Sub Xor", "axis"},
    {"Attention MultiHeadAttention QAttention", "mask_filter_value right_window_size"},
    {"AveragePool Conv ConvInteger ConvTranspose FusedConv LpPool MaxPool NhwcMaxPool "
     "QLinearAveragePool QLinearConv",
     "pads"},
    {"BatchNormalization", "is_test momentum"},
    {"CausalConvWithState", "2"},
    {"FusedGemm", "activation_gamma"},
    {"GatherBlockQuantized", "bits"},
    {"GroupQueryAttention", "7 8 9 rotary_interleaved smooth_softmax"},
    {"If", "else_branch then_branch"},
    {"Imputer",
     "imputed_value_floats imputed_value_int64s replaced_value_float replaced_value_int64"},
    {"LabelEncoder", "default_float default_int64"},
    {"MaxPool", "storage_order"},
    {"MeanVarianceNormalization", "across_channels=0 normalize_variance=1"},
    {"Pad", "2 value"},
    {"ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd "
     "ReduceSum ReduceSumSquare",
     "noop_with_empty_axes"},
    {"Reshape", "allowzero"},
    {"Resize", "1 2 cubic_coeff_a extrapolation_value keep_aspect_ratio_policy"},
    {"RoiAlign", "coordinate_transformation_mode=output_half_pixel"},
    {"SplitToSequence", "keepdims"},
    {"SVMClassifier SVMRegressor", "kernel_params kernel_type post_transform prob_a prob_b"},
    {"TfIdfVectorizer", "max_gram_length max_skip_count weights"},
};

bool ListsWord(std::string_view list, std::string_view word) {
  const std::vector<std::string> words = absl::StrSplit(std::string(list), ' ');
  return std::find(words.begin(), words.end(), word) != words.end();
}

bool IsInertPart(const NodeDef& node, std::string_view part) {
  return std::any_of(std::begin(kInertParts), std::end(kInertParts), [&](const InertParts& row) {
    return (row.operators == "*" || ListsWord(row.operators, node.op)) &&
           ListsWord(row.parts, part);
  });
}

bool IsInertAttribute(const NodeDef& node, std::string_view name, const AttributeDef& attribute) {
  const std::string value =
      fmt::format("{}{}{}", fmt::join(attribute.ints, ","), fmt::join(attribute.floats, ","),
                  fmt::join(attribute.strings, ","));
  const bool is_empty = value.empty() && !attribute.tensor && !attribute.graph;
  return is_empty || IsInertPart(node, name) ||
         IsInertPart(node, fmt::format("{}={}", name, value));
}

}  // namespace

void RefuseUnread(const Call& call) {
  std::vector<std::string> unread;
  for (const auto& [name, attribute] : call.UnreadAttributes()) {
    if (!IsInertAttribute(call.node(), name, *attribute))
      unread.push_back(fmt::format("the attribute '{}'", name));
  }
  for (const int input : call.UnreadInputs()) {
    if (!IsInertPart(call.node(), std::to_string(input)))
      unread.push_back(fmt::format("input {}", input));
  }
  if (unread.empty()) return;
  const bool is_newer = call.node().domain.empty() && call.opset() > kNewestOpset;
  Unsupported(fmt::format("{} is not supported with {}", QualifiedName(call.node()),
                          fmt::join(unread, " or ")),
              fmt::format("export the model {}, or end it with --cut-at TENSOR",
                          is_newer ? fmt::format("for opset {}", kNewestOpset) : "without that"));
}

}  // namespace ingot::onnx_import
