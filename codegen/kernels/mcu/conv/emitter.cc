#include "codegen/kernels/mcu/conv/routines.h"
#include "codegen/kernels/mcu/emitters.h"

namespace ingot::mcu {
namespace {

Routine TileRoutine(const ConvPlan& plan, const Tile& tile) {
  Routine routine = {.stem = plan.channelwise ? "depthwise_tile" : "tile",
                     .parameters = {"const void* input", "void* output", "const void* constants",
                                    "int32_t pixels"}};
  if (plan.unit == Unit::kDsp) {
    routine.guard = "INGOT_ARM_DSP";
    routine.assembly = DspTile(plan, tile);
  } else if (plan.unit == Unit::kHelium) {
    routine.guard = "INGOT_ARM_HELIUM";
    routine.assembly = HeliumTile(plan, tile);
  }
  // A twin need only be right, so it is kept short.
  routine.c_body = TileInC(plan, routine.guard.empty() || plan.by_row_pointers() ? tile : Tile{});
  return routine;
}

// The fields of `ingot_conv` that say how to gather.
void DescribeGather(const ConvPlan& plan, KernelCode& code, CWriter& c) {
  const Layer& layer = plan.layer;
  const Panel& panel = plan.panel;
  const int64_t size = plan.element_bytes();
  c.Line(".gather = $0, .strip_pixels = $1,", AddRoutine(GatherRoutine(plan), code),
         panel.strip_pixels);
  c.Line(".in_height = $0, .kernel_height = $1, .dilation_y = $2, .pad_top = $3,", layer.y.in,
         layer.y.kernel, layer.y.dilation, layer.y.pad);
  c.Line(".in_width = $0, .dilation_x = $1, .pad_left = $2,", layer.x.in, layer.x.dilation,
         layer.x.pad);
  c.Line(".passes = $0, .first_columns = $1, .more_columns = $2, .column_step = $3,",
         panel.shared ? 1 : layer.x.kernel, panel.shared ? layer.x.span() : 1,
         panel.shared ? layer.x.stride : 1, panel.shared ? 1 : layer.x.stride);
  c.Line(".segment_bytes = $0, .column_bytes = $1, .column_pitch = $2,", panel.channels * size,
         panel.column_elements * size,
         panel.shared ? panel.column_elements * size : plan.pixel_bytes());
  const int64_t in_group = panel.channels * SizeOf(layer.input);
  c.Line(".groups = $0, .group_bytes = $1, .in_group_bytes = $2, .out_group_bytes = $3,",
         plan.groups, plan.group_bytes(), in_group, plan.group_channels * plan.out_bytes());
}

void DescribeLayer(const ConvPlan& plan, KernelCode& code, CWriter& c) {
  const Layer& layer = plan.layer;
  const int64_t in_pixel = layer.in_channels * SizeOf(layer.input);
  CWriter fields(2);
  fields.Line(".tile = $0,", AddRoutine(TileRoutine(plan, {plan.tile_pixels}), code));
  if (plan.tail_pixels > 0)
    fields.Line(".tail = $0,", AddRoutine(TileRoutine(plan, {plan.tail_pixels}), code));
  fields.Line(".tile_pixels = $0, .window_pitch = $1, .stride_y = $2, .stride_x = $3,",
              plan.tile_pixels, plan.pixel_bytes(), layer.y.stride, layer.x.stride);
  fields.Line(".in_pixel_bytes = $0, .in_row_bytes = $1, .out_pixel_bytes = $2,", in_pixel,
              layer.x.in * in_pixel, plan.out_pixel_bytes());
  if (!plan.is_direct()) DescribeGather(plan, code, fields);
  c.Line("static const ingot_conv layer = {");
  c.Raw(fields.text());
  c.Line("};");
}

void DescribeStretches(const ConvPlan& plan, KernelCode& code, CWriter& c) {
  const Layer& layer = plan.layer;
  const int64_t in_pixel = layer.in_channels * SizeOf(layer.input);
  CWriter fields(2);
  fields.Line(
      ".in_height = $0, .kernel_height = $1, .stride_y = $2, .dilation_y = $3, .pad_top = $4,",
      layer.y.in, layer.y.kernel, layer.y.stride, layer.y.dilation, layer.y.pad);
  fields.Line(".in_row_bytes = $0, .window_pitch = $1, .out_pixel_bytes = $2, .padding_bytes = $3,",
              layer.x.in * in_pixel, plan.pixel_bytes(), plan.out_pixel_bytes(), plan.panel.bytes);
  int64_t first = 0;
  for (size_t i = 0; i < plan.stretches.size(); ++i) {
    const auto& [tile, pixels] = plan.stretches[i];
    const int64_t column = first * layer.x.stride - layer.x.pad + tile.padding_columns;
    fields.Line(".stretches[$0] = {$1, $2, $3, $4},", i, AddRoutine(TileRoutine(plan, tile), code),
                tile.pixels, pixels, column * in_pixel);
    first += pixels;
  }
  c.Line("static const ingot_depthwise layer = {");
  c.Raw(fields.text());
  c.Line("};");
}

// A call that computes pixels `range` of one row.
std::string DriverCall(const ConvPlan& plan, std::string_view image, std::string_view out,
                       std::string_view row, std::string_view range) {
  return Substitute(
      plan.by_row_pointers()
          ? "ingot_depthwise_row(&layer, $0, $1, constants, (uint8_t*)scratch, $2);"
      : plan.is_direct()
          ? "ingot_conv_direct(&layer, $0, $1, constants, $2, $3);"
          : "ingot_conv_gathered(&layer, $0, $1, constants, (uint8_t*)scratch, $2, $3);",
      image, out, row, range);
}

void WriteRows(const ConvPlan& plan, CWriter& c) {
  const Layer& layer = plan.layer;
  const int64_t row_pixels = layer.is_line() ? layer.line_row_pixels : layer.x.out;
  const int64_t row_elements = row_pixels * layer.out_channels;
  c.Line("const uint8_t* in = (const uint8_t*)arg[0];");
  c.Line("$0* out = ($0*)arg[1];", CType(layer.output));
  c.Line("const ingot_word* constants = (const ingot_word*)arg[2];");
  if (plan.is_direct() && !plan.by_row_pointers()) c.Line("(void)scratch;");
  if (layer.is_line()) {
    c.Raw(DriverCall(plan, "in", "out", "0", Substitute("begin * $0, end * $0", row_pixels)));
  } else {
    const int64_t image_bytes = layer.y.in * layer.x.in * layer.in_channels * SizeOf(layer.input);
    const std::string image =
        layer.batch == 1 ? "in" : Substitute("in + row / $0 * $1", layer.y.out, image_bytes);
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

  std::vector<Knob> Knobs(const KernelSpec& spec) const override { return ConvKnobs(spec); }

  KernelCode Emit(const KernelSpec& spec) const override {
    const ConvPlan plan = PlanConv(spec);
    KernelCode code = {.rows = plan.layer.rows(),
                       .scratch_bytes = plan.panel.bytes,
                       .alignment = 4,
                       .inputs = {InputUseOf(plan)}};
    CWriter c;
    plan.by_row_pointers() ? DescribeStretches(plan, code, c) : DescribeLayer(plan, code, c);
    WriteRows(plan, c);
    code.body = c.text();
    return code;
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
