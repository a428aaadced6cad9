#include "codegen/kernels/mcu/conv/winograd.h"
#include "codegen/kernels/mcu/emitters.h"

namespace ingot::mcu {
namespace {

// The initialiser of a structure of runtime/mcu_conv.c.
using Fields = std::vector<Filling>;

std::string AddTile(const ConvPlan& plan, const Tile& tile, KernelCode& code) {
  return AddRoutine(plan.winograd ? WinogradTile(plan) : plan.set->tile(plan, tile, code), code);
}

Fields GatherFields(const ConvPlan& plan, KernelCode& code) {
  const Layer& layer = plan.layer;
  const Panel& panel = plan.panel;
  const int64_t size = plan.element_bytes();
  return {"gather"_a = AddRoutine(GatherRoutine(plan), code),
          "strip_pixels"_a = panel.strip_pixels,
          "in_width"_a = layer.x.in,
          "dilation_x"_a = layer.x.dilation,
          "pad_left"_a = layer.x.pad,
          "passes"_a = panel.shared ? 1 : layer.x.kernel,
          "first_columns"_a = panel.shared ? layer.x.span() : 1,
          "more_columns"_a = panel.shared ? layer.x.stride : 1,
          "column_step"_a = panel.shared ? 1 : layer.x.stride,
          "segment_bytes"_a = panel.channels * size,
          "column_bytes"_a = panel.column_elements * size,
          "column_pitch"_a = panel.shared ? panel.column_elements * size : plan.pixel_bytes(),
          "groups"_a = plan.groups,
          "group_bytes"_a = plan.group_bytes(),
          "in_group_bytes"_a = panel.channels * SizeOf(layer.input),
          "out_group_bytes"_a =
              plan.groups == 1 ? plan.out_pixel_bytes() : plan.group_channels * plan.out_bytes()};
}

Fields StripFields(const ConvPlan& plan, KernelCode& code) {
  Fields fields = plan.is_direct() ? Fields() : GatherFields(plan, code);
  fields.insert(
      fields.end(),
      {"tile"_a = AddTile(plan, {plan.tile_pixels}, code), "tile_pixels"_a = plan.tile_pixels,
       "stride_x"_a = plan.layer.x.stride, "in_pixel_bytes"_a = plan.in_pixel_bytes()});
  if (plan.tail_pixels > 0) fields.push_back("tail"_a = AddTile(plan, {plan.tail_pixels}, code));
  return fields;
}

Fields StretchFields(const ConvPlan& plan, KernelCode& code) {
  std::vector<std::string> stretches;
  int64_t first = 0;
  for (const auto& [tile, pixels] : plan.stretches) {
    const int64_t column = first * plan.layer.x.stride - plan.layer.x.pad + tile.padding_columns;
    stretches.push_back(fmt::format("{{{}, {}, {}, {}}}", AddTile(plan, tile, code), tile.pixels,
                                    pixels, column * plan.in_pixel_bytes()));
    first += pixels;
  }
  return {"padding_bytes"_a = plan.panel.bytes, "stretches"_a = List(stretches)};
}

void DescribeLayer(const ConvPlan& plan, KernelCode& code, CWriter& c) {
  const Axis& y = plan.layer.y;
  Fields fields = plan.by_row_pointers() ? StretchFields(plan, code) : StripFields(plan, code);
  fields.insert(
      fields.end(),
      {"in_height"_a = y.in, "kernel_height"_a = y.kernel + plan.winograd, "stride_y"_a = y.stride,
       "dilation_y"_a = y.dilation, "pad_top"_a = y.pad,
       "in_row_bytes"_a = plan.layer.x.in * plan.in_pixel_bytes(),
       "window_pitch"_a = plan.pixel_bytes(), "out_pixel_bytes"_a = plan.out_pixel_bytes()});
  c.Line("static const $0 layer = {", plan.by_row_pointers() ? "ingot_depthwise" : "ingot_conv");
  for (const Filling& field : fields) c.Raw(fmt::format("  .{} = {},", field.name, field.text));
  c.Line("};");
}

// A call that computes pixels `range` of one row.
std::string DriverCall(const ConvPlan& plan, std::string_view image, std::string_view out,
                       std::string_view row, std::string_view range) {
  return Substitute(
      plan.by_row_pointers() ? "ingot_depthwise_row(&layer, $image, $out, constants, panel, $row);"
      : plan.is_direct()     ? "ingot_conv_direct(&layer, $image, $out, constants, $row, $range);"
                             : "ingot_conv_gathered(&layer, $image, $out, constants, "
                               "panel, $row, $range);",
      "image"_a = image, "out"_a = out, "row"_a = row, "range"_a = range);
}

// Each of the kernel's rows is two of the output, and of an odd number the last goes back by one.
void WriteRowPairs(const ConvPlan& plan, KernelCode& code, CWriter& c) {
  const Layer& layer = plan.layer;
  const int64_t row_elements = layer.x.out * layer.out_channels;
  c.For("row", "begin", "end", 1, [&] {
    c.Line("const int32_t image = row / $pairs, y = ingot_bound(row % $pairs * 2, 0, $last);",
           "pairs"_a = CeilDiv(layer.y.out, 2), "last"_a = layer.y.out - 2);
    c.Line("$type* const to = out + (image * $height + y) * $row;", "type"_a = CType(layer.output),
           "height"_a = layer.y.out, "row"_a = row_elements);
    c.Line(
        "ingot_conv_winograd(&layer, $transform, in + image * $image, to, constants, scratch, "
        "panel, y, $width);",
        "transform"_a = AddRoutine(WinogradTransform(plan), code),
        "image"_a = layer.y.in * layer.x.in * plan.in_pixel_bytes(), "width"_a = layer.x.out);
    if (plan.arithmetic.clamp != Clamp::kOther) return;
    c.For("i", 2 * row_elements, [&] {
      c.Line("to[i] = ($0)ingot_bound(to[i], constants[1], constants[2]);", CType(layer.output));
    });
  });
}

void WriteRows(const ConvPlan& plan, KernelCode& code, CWriter& c) {
  const Layer& layer = plan.layer;
  const int64_t row_pixels = layer.is_line() ? layer.line_row_pixels : layer.x.out;
  const int64_t row_elements = row_pixels * layer.out_channels;
  c.Line("const uint8_t* in = (const uint8_t*)arg[0];");
  c.Line("$0* out = ($0*)arg[1];", CType(layer.output));
  c.Line("const ingot_word* constants = (const ingot_word*)arg[2];");
  if (!plan.is_direct() || plan.by_row_pointers())
    c.Line(plan.work_bytes > 0 ? "uint8_t* panel = (uint8_t*)scratch + $0;"
                               : "uint8_t* panel = (uint8_t*)scratch;",
           plan.work_bytes);
  if (plan.copies_constants) {
    c.Line(
        "if (end - begin == $rows) constants = (const ingot_word*)memcpy((uint8_t*)scratch + $at, "
        "constants, $bytes);",
        "rows"_a = plan.rows(), "at"_a = plan.work_bytes + plan.panel.bytes,
        "bytes"_a = plan.constant_bytes());
  }
  if (plan.winograd) return WriteRowPairs(plan, code, c);
  if (layer.is_line()) {
    c.Raw(DriverCall(plan, "in", "out", "0", Substitute("begin * $0, end * $0", row_pixels)));
  } else {
    const int64_t image_bytes = layer.y.in * layer.x.in * layer.in_channels * SizeOf(layer.input);
    const std::string image = layer.batch == 1
                                  ? "in"
                                  : Substitute("in + row / $rows * $bytes", "rows"_a = layer.y.out,
                                               "bytes"_a = image_bytes);
    const std::string row = layer.batch == 1 ? "row" : Substitute("row % $0", layer.y.out);
    c.For("row", "begin", "end", 1, [&] {
      c.Raw(DriverCall(plan, image, Substitute("out + row * $0", row_elements), row,
                       Substitute("0, $0", row_pixels)));
    });
  }
  if (plan.arithmetic.clamp != Clamp::kOther) return;
  c.For("i", Substitute("begin * $0", row_elements), Substitute("end * $0", row_elements), 1, [&] {
    c.Line("out[i] = ($0)ingot_bound(out[i], constants[1], constants[2]);", CType(layer.output));
  });
}

class Conv final : public Emitter {
 public:
  std::string_view name() const override { return "mcu_conv"; }

  bool Accepts(const Graph& group, const Target& /*target*/) const override {
    const std::optional<Layer> layer = LayerOf(group);
    return layer && Filters(group, *layer).IsComputable();
  }

  Settings Examine(const Graph& group, const Target& target) const override {
    const Layer layer = LayerOf(group).value();
    return Filters(group, layer).ChooseArithmetic(target).ToFacts();
  }

  Settings ExamineForAnyTraining(const Graph& group, const Target& target) const override {
    const Layer layer = LayerOf(group).value();
    return Filters(group, layer).ChooseArithmetic(target, /*for_any_training=*/true).ToFacts();
  }

  std::vector<Knob> Knobs(const KernelSpec& spec) const override { return ConvKnobs(spec); }

  KernelCode Emit(const KernelSpec& spec) const override {
    const ConvPlan plan = PlanConv(spec);
    KernelCode code = {.rows = plan.rows(),
                       .scratch_bytes = plan.scratch_bytes(),
                       .alignment = 4,
                       .inputs = {InputUseOf(plan)}};
    CWriter c;
    DescribeLayer(plan, code, c);
    WriteRows(plan, code, c);
    code.body = c.text();
    return code;
  }

  double Cycles(const KernelSpec& spec) const override {
    return ConvCycles(PlanConv(spec), spec.target);
  }

  std::vector<PackedBlock> Pack(const Graph& group, const KernelSpec& spec) const override {
    return {PackConv(group, PlanConv(spec))};
  }
};

}  // namespace

const Emitter& ConvEmitter() {
  static const Conv kEmitter;
  return kEmitter;
}

}  // namespace ingot::mcu
