#include "codegen/kernels/vector/stage.h"

namespace ingot::simd {

int32_t StagingOffset(DType type, DType staged) {
  if (type == staged || SizeOf(staged) > 1) return 0;
  return staged == DType::kU8 ? 128 : -128;
}

Stage::Stage(const Convolution& conv, const Simd& simd, DType type, int64_t lines, int64_t pixels)
    : conv_(conv),
      type_(type),
      has_vectors_(!simd.is_scalar()),
      planar_(IsPlanar(conv)),
      rows_((lines - 1) * conv.window.stride[0] + conv.window.Span(0)),
      columns_((pixels - 1) * conv.window.stride[1] + conv.window.Span(1)) {}

bool Stage::IsPlanar(const Convolution& conv) {
  return !conv.quantized() && conv.input.x.is_contiguous() && !conv.input.channel.is_contiguous() &&
         conv.input.x.size() > 1;
}

int64_t Stage::bytes() const {
  // Narrower tiles read whole steps or vectors, and the excess does not count.
  const int64_t excess = type_ == DType::kF32 ? 0 : 16;
  return rows_ * columns_ * conv_.input_channels() * SizeOf(type_) + excess;
}

void Stage::Fill(CWriter& c, std::string_view to, std::string_view pixels) const {
  const std::string count =
      Substitute("($pixels) * $stride", "pixels"_a = pixels, "stride"_a = x_stride());
  if (type_ == DType::kF32) {
    c.Line(has_vectors_ ? "ingot_zero_floats($to, $count);"
                        : "memset($to, 0, (size_t)$count * sizeof(float));",
           "to"_a = to, "count"_a = count);
  } else if (SizeOf(type_) == 2) {
    c.Line("memset($to, 0, (size_t)$count * 2);", "to"_a = to, "count"_a = count);
  } else {
    c.Line("memset($to, input_zero + $offset, (size_t)$count);", "to"_a = to,
           "offset"_a = StagingOffset(conv_.input.type, type_), "count"_a = count);
  }
}

void Stage::CopyRun(CWriter& c, std::string_view to, std::string_view from,
                    std::string_view count) const {
  if (type_ == DType::kF32 && has_vectors_) {
    c.Line("ingot_copy_floats($to, $from, $count);", "to"_a = to, "from"_a = from,
           "count"_a = count);
  } else if (type_ == DType::kU16) {
    c.Line("ingot_copy_to_float16s($0, $1, $2);", to, from, count);
  } else if (type_ == conv_.input.type) {
    c.Line("memcpy($to, $from, (size_t)$count * $size);", "to"_a = to, "from"_a = from,
           "count"_a = count, "size"_a = SizeOf(type_));
  } else if (type_ == DType::kI16) {
    c.Line("ingot_copy_widened($to, $from, $count, $signed, input_zero);", "to"_a = to,
           "from"_a = from, "count"_a = count, "signed"_a = IsSigned(conv_.input.type) ? 1 : 0);
  } else {
    c.Line("ingot_copy_flipped($to, $from, $count);", "to"_a = to, "from"_a = from,
           "count"_a = count);
  }
}

void Stage::CopyPixels(CWriter& c) const {
  const auto& input = conv_.input;
  if (planar_ || conv_.HasDenseRows()) {
    c.Block("if (left < right)", [&] {
      CopyRun(c, Substitute("to + left * $0", x_stride()),
              Substitute("from + (first + left) * $0", x_stride()),
              Substitute("(right - left) * $0", x_stride()));
    });
    return;
  }
  // A picture in three planes, as PyTorch has it.
  if (has_vectors_ && SizeOf(type_) == 1 && x_stride() == 3 && input.x.is_contiguous() &&
      input.channel.is_linear()) {
    c.Line(
        "if (left < right) ingot_mix_planes(to + left * 3, from + (first + left), $stride, right - "
        "left, $flip);",
        "stride"_a = input.channel.stride(), "flip"_a = type_ == input.type ? 0 : 128);
    return;
  }
  Loop(c, "x", "left", "right", 1, [&] {
    c.Line("const $type* const pixel = $address;", "type"_a = CType(input.type),
           "address"_a = Sum({"from", input.x.Offset("first + x")}));
    if (input.channel.is_contiguous()) {
      return CopyRun(c, Substitute("to + x * $0", x_stride()), "pixel", std::to_string(x_stride()));
    }
    if (input.channel.stride() == 1) {
      const int64_t run = input.channel.digits().back().size;
      return Loop(c, "k", "0", std::to_string(x_stride()), run, [&] {
        CopyRun(c, Substitute("to + x * $0 + k", x_stride()),
                Sum({"pixel", input.channel.Offset("k")}), std::to_string(run));
      });
    }
    Loop(c, "k", x_stride(), [&] {
      if (type_ == DType::kU16) {
        return CopyRun(c, Substitute("to + x * $0 + k", x_stride()),
                       Sum({"pixel", input.channel.Offset("k")}), "1");
      }
      c.Line("to[x * $stride + k] = ($type)($value);", "stride"_a = x_stride(),
             "type"_a = CType(type_),
             "value"_a =
                 Sum({"pixel[" + input.channel.Offset("k") + "]",
                      type_ == DType::kI16 ? "-input_zero"
                                           : std::to_string(StagingOffset(input.type, type_))}));
    });
  });
}

void Stage::Emit(CWriter& c, std::string_view pixels) const {
  const Window& window = conv_.window;
  const auto& input = conv_.input;
  const std::string columns = pixels.empty() ? std::to_string(columns_) : "columns";
  if (!pixels.empty())
    DeclareIndex(c, columns,
                 Substitute("($0 - 1) * $1 + $2", pixels, window.stride[1], window.Span(1)));
  c.Line("const ptrdiff_t first = x0 * $stride - $pad;", "stride"_a = window.stride[1],
         "pad"_a = window.pad_before[1]);
  c.Line("const ptrdiff_t left = first >= 0 ? 0 : -first < $0 ? -first : $0;", columns);
  c.Line(
      "const ptrdiff_t right = first >= $width ? 0 : $width - first < $columns ? $width - first : "
      "$columns;",
      "columns"_a = columns, "width"_a = input.x.size());
  const std::string rows = Substitute("(y1 - y0 - 1) * $stride + $span",
                                      "stride"_a = window.stride[0], "span"_a = window.Span(0));
  Loop(c, "plane", planar_ ? conv_.input_channels() : 1, [&] {
    // A window of one row never reads the rows that its stride skips.
    Loop(c, "row", "0", rows, window.size[0] == 1 ? window.stride[0] : 1, [&] {
      c.Line("$type* const to = staged + plane * $plane_stride + row * $row_stride;",
             "type"_a = CType(type_), "plane_stride"_a = channel_stride(),
             "row_stride"_a = y_stride());
      DeclareIndex(c, "y",
                   Substitute("y0 * $stride - $pad + row", "stride"_a = window.stride[0],
                              "pad"_a = window.pad_before[0]));
      if (window.IsPadded()) {
        c.Block(Substitute("if (y < 0 || y >= $0)", input.y.size()), [&] {
          Fill(c, "to", columns);
          c.Line("continue;");
        });
        Fill(c, "to", "left");
        Fill(c, Substitute("to + right * $0", x_stride()), Substitute("$0 - right", columns));
      }
      c.Line("const $type* const from = $address;", "type"_a = CType(input.type),
             "address"_a = Sum(
                 {"source", input.y.Offset("y"), planar_ ? input.channel.Offset("plane") : "0"}));
      CopyPixels(c);
    });
  });
}

}  // namespace ingot::simd
