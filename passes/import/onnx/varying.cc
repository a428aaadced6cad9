#include "passes/import/onnx/varying.h"

#include <algorithm>

#include "passes/import/onnx/scope.h"
#include "passes/import/sized_idioms.h"

namespace ingot::onnx_import {
namespace {

// Lists of operators without their domains, between spaces.

// The results have the shape that the inputs broadcast to.
constexpr std::string_view kBroadcastingOperators =
    " Add And BiasGelu BitShift BitwiseAnd BitwiseOr BitwiseXor Div Equal Greater GreaterOrEqual"
    " Less LessOrEqual Max Mean Min Mod Mul Or Pow Sub Sum Where Xor ";

// The results have the shape of the first input.
constexpr std::string_view kShapeKeepingOperators =
    " Abs Acos Acosh Asin Asinh Atan Atanh Bernoulli Binarizer BitCast BitwiseNot Cast CastLike"
    " Ceil Celu Clip Cos Cosh DequantizeLinear Dropout Elu Erf Exp FastGelu Floor Gelu"
    " HardSigmoid HardSwish Hardmax IsInf IsNaN LRN LeakyRelu Log Mish Neg Not PRelu"
    " QLinearLeakyRelu QLinearSigmoid QLinearSoftmax QuantizeLinear QuickGelu RandomNormalLike"
    " RandomUniformLike Reciprocal Relu Round Selu Shrink Sigmoid Sign Sin Sinh Softplus"
    " Softsign Sqrt Swish Tan Tanh ThresholdedRelu Trilu ";

// The builder's rules give the results their sizes, or refuse.
constexpr std::string_view kSizeFollowingOperators =
    " ArgMax ArgMin Attention AveragePool BatchNormalization Compress Concat Conv ConvInteger"
    " ConvTranspose CumProd CumSum DFT DepthToSpace DynamicQuantizeLSTM DynamicQuantizeLinear"
    " DynamicQuantizeMatMul Einsum EmbedLayerNormalization FusedConv FusedGemm FusedMatMul GRU"
    " Gather GatherBlockQuantized GatherElements GatherND Gemm GlobalAveragePool GlobalLpPool"
    " GlobalMaxPool GridSample GroupNormalization GroupQueryAttention Identity If"
    " InstanceNormalization LSTM LayerNormalization LogSoftmax Loop LpNormalization LpPool"
    " MatMul MatMulInteger MatMulIntegerToFloat MatMulNBits MaxPool MeanVarianceNormalization"
    " MultiHeadAttention NhwcMaxPool NonMaxSuppression NonZero OneHot QAttention QGemm"
    " QLinearAdd QLinearConcat QLinearConv QLinearGlobalAveragePool QLinearMatMul QLinearMul"
    " RMSNormalization RNN ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean"
    " ReduceMin ReduceProd ReduceSum ReduceSumSquare RoiAlign RotaryEmbedding STFT Scan Scatter"
    " ScatterElements ScatterND SimplifiedLayerNormalization SkipLayerNormalization"
    " SkipSimplifiedLayerNormalization Softmax SpaceToDepth TensorScatter Transpose Unique"
    " Unsqueeze ";

// Each position on the first axis of input 0 gives that of every result, whatever the others hold.
constexpr std::string_view kPerExampleOperators =
    " ArrayFeatureExtractor FeatureVectorizer Imputer LabelEncoder LinearClassifier"
    " LinearRegressor Normalizer OneHotEncoder SVMClassifier SVMRegressor Scaler TreeEnsemble"
    " TreeEnsembleClassifier TreeEnsembleRegressor ZipMap ";

bool IsListedIn(std::string_view list, const Call& call) {
  return list.find(" " + call.node().op + " ") != std::string_view::npos;
}

Value FirstThatVaries(const Call& call) {
  for (const Item& item : call.glance()) {
    if (item.value && item.value.varies()) return item.value;
    for (const Value x : item.sequence) {
      if (x.varies()) return x;
    }
  }
  return {};
}

// Options under which a listed definition does build a bound into its result.
void RefuseFixedSizeOptions(const Call& call, Value x) {
  for (const std::string_view name : {"output_shape", "block_size"}) {
    const auto attribute = call.attributes().find(name);
    if (attribute == call.attributes().end() || !call.node().domain.empty()) continue;
    if (std::ranges::any_of(attribute->second->ints, [](int64_t value) { return value != 0; }))
      RefuseSizes(fmt::format("{} with '{}'", call.node().op, name), x);
  }
  const bool pools = call.node().op == "MaxPool";
  if ((pools && call.wants(1)) || (call.node().op == "Scan" && call.opset() < 9))
    RefuseSizes(fmt::format("this form of {}", call.node().op), x);
}

bool OnlyExamplesVary(const Call& call) {
  const Value x = call.input(0);
  const auto others_are_fixed = [&](const Item& item) {
    if (!item.value || !item.value.varies()) return true;
    return !Whole(item.value, 1).varies() && SizeAlong(item.value, 0) == SizeAlong(x, 0);
  };
  return x.rank() > 1 && x.varies(0) && std::ranges::all_of(call.glance(), others_are_fixed);
}

Results DefineOnVarying(const Operator& row, const Call& call, Value varying) {
  RefuseFixedSizeOptions(call, varying);
  if (IsListedIn(kBroadcastingOperators, call) && !call.attributes().contains("axis")) {
    // In a model, a fixed size is no stand-in. Only the checks of this are kept.
    std::vector<Value> operands;
    for (const Item& item : call.glance()) {
      if (item.value) operands.push_back(item.value);
    }
    AgreeBroadcast(operands, Fixed::kIsTheSize);
    return row.define(call);
  }
  if (IsListedIn(kSizeFollowingOperators, call)) return row.define(call);
  const bool per_example = IsListedIn(kPerExampleOperators, call) && OnlyExamplesVary(call);
  if (!per_example && !IsListedIn(kShapeKeepingOperators, call))
    RefuseSizes(QualifiedName(call.node()), varying);
  Results results = row.define(call);
  for (Item& result : results) {
    const Value x = call.input(0);
    if (result.value && per_example) {
      result.value = Limited(result.value, 0, SizeAlong(x, 0));
    } else if (result.value && result.value.shape() == x.shape()) {
      result.value = Limited(result.value, SizesOfAxes(x));
    }
  }
  return results;
}

// The usual definition comes first, so that a model of fixed shapes stays one.
Results DefineOnFixed(const Operator& row, const Call& call, SizedDefinition sized) {
  const std::vector<Item>& in = call.glance();
  const bool takes_data = call.node().op != "ConstantOfShape";
  const bool is_computed =
      std::any_of(in.begin() + (takes_data && !in.empty() ? 1 : 0), in.end(),
                  [](const Item& x) { return x.value && !x.value.constant(); });
  const bool has_distance = call.node().op == "Slice" || call.node().op == "Range";
  if (is_computed && call.b().has_sizes() && !has_distance) return sized(row, call);
  try {
    return row.define(call);
  } catch (const Error& error) {
    const bool is_bindable = error.diagnostic().code == code::kNeedsConstant;
    if (!is_bindable && error.diagnostic().code != code::kDynamicShape) throw;
    // An input that could be bound to a constant should be, unless the user has chosen a bound.
    const auto& bounds = call.scope().session().context.options().max_shapes;
    if (is_bindable && !call.b().has_sizes() && !bounds.contains(call.node().outputs.at(0))) throw;
    return sized(row, call);
  }
}

Results DefineOnAny(const Operator& row, const Call& call) {
  const SizedDefinition sized = FindSizedDefinition(row.name);
  if (const Value varying = FirstThatVaries(call))
    return sized ? sized(row, call) : DefineOnVarying(row, call, varying);
  return sized ? DefineOnFixed(row, call, sized) : row.define(call);
}

}  // namespace

Results DefineAtAnySize(const Operator& row, const Call& call) {
  ImportContext& context = call.scope().session().context;
  Results results;
  try {
    results = DefineOnAny(row, call);
  } catch (const Error& error) {
    // Within a loop, the request may be spared by unrolling.
    Diagnostic request = error.diagnostic();
    if (request.code != code::kNeedsBound || call.scope().is_nested()) throw;
    context.AssumeBound(request.input);
    request.node = call.b().origin();
    context.Report(std::move(request));
    results = DefineOnAny(row, call);
  }
  for (int i = 0; i < std::min<int>(call.output_count(), std::ssize(results)); ++i) {
    Value& result = results[i].value;
    if (result) result = FoldSizes(context.Bounded(call.node().outputs[i], result));
  }
  return results;
}

}  // namespace ingot::onnx_import
