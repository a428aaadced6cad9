// Box decoding and non-maximum suppression.
#include <algorithm>
#include <cmath>

#include "passes/import/sized_idioms.h"
#include "passes/import/suppression.h"
#include "passes/import/tflite/operator.h"

namespace ingot::tflite {
namespace {

Value Column(Value table, int64_t index, int64_t count = 1) {
  return Slice(table, 1, index, count);
}

// V5 adds a sigma, which turns suppression into a Gaussian decay, and gives the scores too.
Value NonMaxSuppression(Operator& op) {
  const bool soft = op.Has(5);
  const Value boxes = Whole(BoxesOfCorners(op.In(0, 2)));
  CheckEqual(SizeAlong(op.In(0), 0), SizeAlong(op.In(1, 1), 0), op.builder());
  const Value iou = Reshape(op.In(3), {}), threshold = Reshape(op.In(4), {});
  const auto above = [](Value scores, Value least) {
    return Select(Greater(scores, least), scores, kDropped);
  };
  const auto rescore = [&](Value scores, Value overlaps) {
    if (soft) {
      const Value sigma = Reshape(op.In(5), {}), rate = -0.5 / sigma;
      const Value decay = Select(Greater(sigma, 0), rate, 0);
      scores = scores * Exp(decay * overlaps * overlaps);
      scores = above(scores, threshold);
    }
    return Select(Less(overlaps, iou), scores, kDropped);
  };
  const Size size =
      op.scope().context().Bounded(op.OutInfo().name, {Size::Of(op.In(2))}, op.builder())[0];
  const Value passing = Limited(Filled(above(op.In(1), threshold), kDropped), 0, boxes.dim(0));
  Choices choices = Suppress(boxes, Unsqueeze(passing, 0), {size.most(), size.most(), rescore});
  for (Value* list : {&choices.box, &choices.score, &choices.valid})
    *list = Limited(*list, 0, size);
  if (soft) op.SetOut(1, choices.score);
  op.SetOut(soft ? 2 : 1, Reshape(choices.Count(), {}));
  return choices.box;
}

// Encodings and anchors both hold a centre and a size.
Value DecodedBoxes(const Operator& op) {
  const auto scales = [&](const char* y, const char* x) {
    return op.builder().Const(
        Tensor::FromDoubles({DType::kF32, {2}}, {op.Number(y), op.Number(x)}));
  };
  const Value codes = Squeeze(op.Floats(0), 0), anchors = op.Floats(2);
  op.Require(codes.rank() == 2 && anchors.rank() == 2, "there must be one batch of boxes");
  const Value sizes = Column(anchors, 2, 2), offsets = Column(codes, 0, 2);
  Value centres = offsets / scales("y_scale", "x_scale") * sizes;
  centres = centres + Column(anchors, 0, 2);
  const Value logs = Column(codes, 2, 2);
  const Value halves = Exp(logs / scales("h_scale", "w_scale")) * 0.5 * sizes;
  return Concat({centres - halves, centres + halves}, 1);
}

// Gives each chosen box its `labels` best classes, in adjacent entries.
Choices WithBestLabels(const Choices& chosen, Value scores, int64_t labels) {
  const Value rows = Gather(scores, chosen.box, 0);
  const Value best = rows.builder().Add(op::TopK{1, labels}, {rows});
  const auto repeated = [&](Value x) {
    return Reshape(Broadcast(Unsqueeze(x, 1), best.shape()), {-1});
  };
  Choices choices{.box = repeated(chosen.box), .valid = repeated(chosen.valid)};
  choices.label = choices.Masked(Reshape(best, {-1}));
  choices.score = choices.Masked(Reshape(GatherElements(rows, best, 1), {-1}));
  return choices;
}

Value DetectionPostProcess(Operator& op) {
  const Value boxes = DecodedBoxes(op);
  // A background class, if there is one, comes first.
  const int64_t classes = op.Count("num_classes"), most = op.Count("max_detections");
  const int64_t labels = op.Count("max_classes_per_detection");
  const Value scores = Column(Squeeze(op.Floats(1), 0), op.In(1, 3).dim(2) - classes, classes);
  op.Require(classes > 0 && labels > 0 && scores.dim(0) == boxes.dim(0),
             "there must be a score for each box and class");

  const bool per_class = op.Number("use_regular_nms") != 0;
  const Value candidates =
      Transpose(per_class ? scores : Reduce(scores, Combine::kMax, {1}), {1, 0});
  const Value passing = GreaterEqual(candidates, op.Number("nms_score_threshold"));
  const Suppression rule{most, per_class ? op.Count("detections_per_class", 100) : most,
                         [&](Value row, Value overlaps) {
                           return Select(Greater(overlaps, op.Number("nms_iou_threshold")),
                                         kDropped, row);
                         }};
  Choices choices = Suppress(boxes, Select(passing, candidates, kDropped), rule);
  const Value found = Cast(choices.Count(), DType::kF32);
  if (!per_class) choices = WithBestLabels(choices, scores, std::min(labels, classes));

  const auto set = [&](int output, Value x) {
    Shape after(x.rank(), 0);
    after[0] = most * labels - x.dim(0);
    op.SetOut(output, Unsqueeze(Pad(x, Shape(x.rank(), 0), after, 0), 0));
  };
  const Value chosen_boxes = Gather(boxes, choices.box, 0);
  set(0, Select(Unsqueeze(choices.valid, 1), chosen_boxes, 0));
  set(1, Cast(choices.label, DType::kF32));
  set(2, choices.score);
  op.SetOut(3, found);
  return {};
}

}  // namespace

std::span<const Row> DetectionRows() {
  static constexpr Row kRows[] = {
      {"NON_MAX_SUPPRESSION_V4", kFloat, NonMaxSuppression},
      {"NON_MAX_SUPPRESSION_V5", kFloat, NonMaxSuppression},
      {.name = "TFLite_Detection_PostProcess",
       .types = kReal,
       .import = DetectionPostProcess,
       .options = "detections_per_class? nms_iou_threshold?",
       .limits = "Entries past the number found are zero",
       .is_custom = true},
  };
  return kRows;
}

}  // namespace ingot::tflite
