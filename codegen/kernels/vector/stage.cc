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
  // An integer tile reads whole steps, and multiplies the excess by zero.
  const int64_t excess = type_ == DType::kF32 ? 0 : 16;
  return rows_ * columns_ * conv_.input_channels() * SizeOf(type_) + excess;
}

void Stage::Fill(CWriter& c, std::string_view to, std::string_view pixels) const {
  const std::string count = Substitute("($0) * $1", pixels, x_stride());
  if (type_ == DType::kF32) {
    c.Line(
        has_vectors_ ? "ingot_zero_floats($0, $1);" : "memset($0, 0, (size_t)$1 * sizeof(float));",
        to, count);
  } else if (type_ == DType::kI16) {
    c.Line("memset($0, 0, (size_t)$1 * 2);", to, count);
  } else {
    c.Line("memset($0, input_zero + $1, (size_t)$2);", to, StagingOffset(conv_.input.type, type_),
           count);
  }
}

void Stage::CopyRun(CWriter& c, std::string_view to, std::string_view from,
                    std::string_view count) const {
  if (type_ == DType::kF32 && has_vectors_) {
    c.Line("ingot_copy_floats($0, $1, $2);", to, from, count);
  } else if (type_ == conv_.input.type) {
    c.Line("memcpy($0, $1, (size_t)$2 * $3);", to, from, count, SizeOf(type_));
  } else if (type_ == DType::kI16) {
    c.Line("ingot_copy_widened($0, $1, $2, $3, input_zero);", to, from, count,
           IsSigned(conv_.input.type) ? 1 : 0);
  } else {
    c.Line("ingot_copy_flipped($0, $1, $2);", to, from, count);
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
  Loop(c, "x", "left", "right", 1, [&] {
    c.Line("const $0* const pixel = $1;", CType(input.type),
           Sum({"from", input.x.Offset("first + x")}));
    if (input.channel.is_contiguous()) {
      return CopyRun(c, Substitute("to + x * $0", x_stride()), "pixel", std::to_string(x_stride()));
    }
    Loop(c, "k", x_stride(), [&] {
      c.Line("to[x * $0 + k] = ($1)($2);", x_stride(), CType(type_),
             Sum({"pixel[" + input.channel.Offset("k") + "]",
                  type_ == DType::kI16 ? "-input_zero"
                                       : std::to_string(StagingOffset(input.type, type_))}));
    });
  });
}

void Stage::Emit(CWriter& c) const {
  const Window& window = conv_.window;
  const auto& input = conv_.input;
  c.Line("const ptrdiff_t first = x0 * $0 - $1;", window.stride[1], window.pad_before[1]);
  c.Line("const ptrdiff_t left = first >= 0 ? 0 : -first < $0 ? -first : $0;", columns_);
  c.Line("const ptrdiff_t right = first >= $1 ? 0 : $1 - first < $0 ? $1 - first : $0;", columns_,
         input.x.size());
  const std::string rows = Substitute("(y1 - y0 - 1) * $0 + $1", window.stride[0], window.Span(0));
  Loop(c, "plane", planar_ ? conv_.input_channels() : 1, [&] {
    // A window of one row never reads the rows that its stride skips.
    Loop(c, "row", "0", rows, window.size[0] == 1 ? window.stride[0] : 1, [&] {
      c.Line("$0* const to = staged + plane * $1 + row * $2;", CType(type_), channel_stride(),
             y_stride());
      DeclareIndex(c, "y",
                   Substitute("y0 * $0 - $1 + row", window.stride[0], window.pad_before[0]));
      if (window.IsPadded()) {
        c.Block(Substitute("if (y < 0 || y >= $0)", input.y.size()), [&] {
          Fill(c, "to", std::to_string(columns_));
          c.Line("continue;");
        });
        Fill(c, "to", "left");
        Fill(c, Substitute("to + right * $0", x_stride()), Substitute("$0 - right", columns_));
      }
      c.Line("const $0* const from = $1;", CType(input.type),
             Sum({"source", input.y.Offset("y"), planar_ ? input.channel.Offset("plane") : "0"}));
      CopyPixels(c);
    });
  });
}

}  // namespace ingot::simd
