#include "support/tensor_file.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstring>
#include <limits>
#include <optional>
#include <type_traits>
#include <utility>
#include <vector>

#include "support/diagnostic.h"
#include "support/table.h"
#include "support/text.h"

namespace ingot {
namespace {

constexpr std::string_view kNpyMagic = "\x93NUMPY";
// NumPy has one space here. Every reader takes three, which tell our files from the user's.
constexpr std::string_view kOwnNpyEnding = "   }";
constexpr size_t kNpyMaxRank = 64;

[[noreturn]] void RefuseNpy(std::string_view reason) {
  Fail(code::kInvalidInput, "not a usable .npy file: {}", reason);
}

// NumPy's code for a type without its byte order, such as "f4".
std::string NpyTypeCode(DType type) {
  return fmt::format("{}{}", DTypeName(type)[0], SizeOf(type));
}

// The header is a Python dictionary. Returns the text from the value of `key` on.
std::string_view NpyValue(std::string_view header, std::string_view key) {
  size_t at = header.find(key);
  if (at != std::string_view::npos) at = header.find_first_not_of("'\": \t", at + key.size());
  if (at == std::string_view::npos) RefuseNpy(fmt::format("its header has no '{}'", key));
  return header.substr(at);
}

DType NpyDType(std::string_view description) {
  description = description.substr(0, description.find_first_of("'\""));
  const std::string_view type_code =
      description.substr(std::min(description.find_first_not_of("<>|="), description.size()));
  for (int i = 0; i <= static_cast<int>(DType::kF64); ++i) {
    if (NpyTypeCode(static_cast<DType>(i)) == type_code) return static_cast<DType>(i);
  }
  RefuseNpy(fmt::format("its elements ('{}') are not booleans, integers or floats of up to 64 bits",
                        Printable(description.substr(0, 20))));
}

// The words of `text` between runs of `separators`.
std::vector<std::string_view> SplitAtAny(std::string_view text, std::string_view separators) {
  std::vector<std::string_view> words;
  while (!text.empty()) {
    const size_t length = std::min(text.find_first_of(separators), text.size());
    if (length > 0) words.push_back(text.substr(0, length));
    text.remove_prefix(std::min(length + 1, text.size()));
  }
  return words;
}

template <typename T>
std::optional<T> ParseWholeWord(std::string_view word) {
  T value{};
  const char* begin = word.data();
  const auto [end, error] = std::from_chars(begin, begin + word.size(), value);
  if (error != std::errc() || end != begin + word.size()) return std::nullopt;
  return value;
}

Shape NpyShape(std::string_view text) {
  const size_t end = text.find(')');
  if (!text.starts_with('(') || end == std::string_view::npos) RefuseNpy("its shape is damaged");
  Shape shape;
  int64_t bound = sizeof(double);
  for (const std::string_view word : SplitAtAny(text.substr(0, end), "(, L")) {
    const auto size = ParseWholeWord<int64_t>(word);
    if (!size || *size < 0 || shape.size() == kNpyMaxRank ||
        __builtin_mul_overflow(bound, std::max<int64_t>(*size, 1), &bound)) {
      RefuseNpy("its shape is damaged");
    }
    shape.push_back(*size);
  }
  return shape;
}

Bytes SwapByteOrder(const Bytes& data, int width) {
  std::string swapped(data.view());
  for (size_t at = 0; at < swapped.size(); at += width) {
    std::reverse(swapped.data() + at, swapped.data() + at + width);
  }
  return Bytes(std::move(swapped));
}

Bytes ToRowMajor(const Bytes& data, const TensorType& type) {
  const int width = SizeOf(type.dtype);
  const Shape strides = StridesOf(type.shape);
  const int64_t count = type.elements();
  std::string ordered(data.size(), '\0');
  for (int64_t from = 0; from < count; ++from) {
    int64_t to = 0;
    int64_t rest = from;
    for (int axis = 0; axis < type.rank(); ++axis) {
      to += rest % type.shape[axis] * strides[axis];
      rest /= type.shape[axis];
    }
    std::memcpy(ordered.data() + to * width, data.data() + from * width, width);
  }
  return Bytes(std::move(ordered));
}

// `value` as a To, unless To is an integer type that cannot hold it.
template <typename To, typename From>
std::optional<To> ConvertFaithfully(From value) {
  if constexpr (std::is_same_v<From, Half>) {
    return ConvertFaithfully<To>(static_cast<float>(value));
  } else if constexpr (std::is_same_v<To, Half>) {
    return Half(static_cast<double>(value));
  } else if constexpr (std::is_floating_point_v<To>) {
    return static_cast<To>(value);
  } else if constexpr (std::is_floating_point_v<From>) {
    const double above = std::ldexp(1.0, std::numeric_limits<To>::digits);
    const double lowest = std::is_signed_v<To> ? -above : 0;
    if (value != std::trunc(value) || value < lowest || value >= above) return std::nullopt;
    return static_cast<To>(value);
  } else {
    if (!std::in_range<To>(value)) return std::nullopt;
    return static_cast<To>(value);
  }
}

template <typename T>
std::optional<T> ParseElement(std::string_view word) {
  if (word.starts_with('+')) word.remove_prefix(1);
  if constexpr (!std::is_same_v<T, Half>) {
    if (const auto value = ParseWholeWord<T>(word)) return value;
  }
  const auto value = ParseCell(word);
  return value ? ConvertFaithfully<T>(*value) : std::nullopt;
}

Tensor WithCheckedBooleans(Tensor tensor) {
  const auto is_boolean = [](char byte) { return byte == 0 || byte == 1; };
  const std::string_view bytes = tensor.bytes().view();
  if (tensor.dtype() == DType::kBool && !std::all_of(bytes.begin(), bytes.end(), is_boolean)) {
    Fail(code::kInvalidInput, "a bool must be 0 or 1");
  }
  return tensor;
}

Tensor TensorOfWords(const std::vector<std::string_view>& words, const TensorType& type) {
  return WithCheckedBooleans(VisitDType(type.dtype, [&]<typename T>(T) {
    return Tensor::Build<T>(type, [&](T* out) {
      for (const std::string_view word : words) {
        const std::optional<T> value = ParseElement<T>(word);
        if (!value) {
          Fail(code::kInvalidInput, "'{}' is not a value of type {}", Printable(word.substr(0, 60)),
               DTypeName(type.dtype));
        }
        out = std::fill_n(out, words.size() == 1 ? type.elements() : 1, *value);
      }
    });
  }));
}

}  // namespace

bool IsOwnNpy(std::string_view start) {
  return IsNpy(start) && start.substr(0, start.find('\n', 10)).find(kOwnNpyEnding) != start.npos;
}

bool IsNpy(std::string_view data) { return data.starts_with(kNpyMagic); }

Tensor ParseNpy(const Bytes& data) {
  const std::string_view file = data.view();
  if (!IsNpy(file)) RefuseNpy("it does not start as one");
  const int version = file.size() > 6 ? file[6] : 1;
  if (version < 1 || version > 3) RefuseNpy(fmt::format("its version is {}", version));
  const size_t header_start = version == 1 ? 10 : 12;
  if (file.size() < header_start) RefuseNpy("it is cut short");
  uint32_t header_size = 0;
  std::memcpy(&header_size, file.data() + 8, header_start - 8);
  if (header_size > file.size() - header_start) RefuseNpy("it is cut short");
  const std::string_view header = file.substr(header_start, header_size);

  const std::string_view description = NpyValue(header, "descr");
  TensorType type{NpyDType(description), NpyShape(NpyValue(header, "shape"))};
  Bytes elements = data.Slice(header_start + header_size, file.size());
  if (elements.size() != type.bytes()) {
    RefuseNpy(fmt::format("{} needs {} bytes, and it holds {}", type.ToString(), type.bytes(),
                          elements.size()));
  }
  if (description.starts_with('>')) elements = SwapByteOrder(elements, SizeOf(type.dtype));
  if (NpyValue(header, "fortran_order").starts_with("True")) elements = ToRowMajor(elements, type);
  return WithCheckedBooleans({std::move(type), std::move(elements)});
}

std::string FormatNpy(const Tensor& tensor) {
  std::string header = fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}{}),{}",
                                   SizeOf(tensor.dtype()) == 1 ? '|' : '<',
                                   NpyTypeCode(tensor.dtype()), fmt::join(tensor.shape(), ", "),
                                   tensor.shape().size() == 1 ? "," : "", kOwnNpyEnding);
  constexpr int kPrefixBytes = 10;
  header.resize(RoundUp(kPrefixBytes + header.size() + 1, 64) - kPrefixBytes, ' ');
  header.back() = '\n';
  std::string file(kNpyMagic);
  file += {1, 0, static_cast<char>(header.size()), static_cast<char>(header.size() >> 8)};
  return file.append(header).append(tensor.bytes().view());
}

Tensor ParseTensorFile(const Bytes& data, const TensorType& type) {
  if (IsNpy(data.view())) return ConvertTensor(ParseNpy(data), type);
  const bool is_table = data.size() == type.bytes() ? IsNumberTable(data.view())
                                                    : !data.view().empty() && IsText(data.view());
  return is_table ? ParseTensorTable(data.view(), type) : RawTensor(data, type);
}

Tensor RawTensor(const Bytes& data, const TensorType& type) {
  if (data.size() != type.bytes()) {
    Fail(code::kInvalidInput,
         "not a .npy file, a table of numbers or raw {}: that has {} bytes, and this has {}",
         type.ToString(), type.bytes(), data.size());
  }
  return WithCheckedBooleans({type, data});
}

Tensor ParseTensorTable(std::string_view bytes, const TensorType& type) {
  const std::vector<TableRow> rows = NumberRows(DecodeText(bytes, "the table"));
  std::vector<std::string_view> words;
  for (const TableRow& row : rows) words.insert(words.end(), row.begin(), row.end());
  if (words.size() != type.elements()) {
    Fail(code::kInvalidInput, "{} needs {} numbers, but the table has {}, in {} rows",
         type.ToString(), type.elements(), words.size(), rows.size());
  }
  const Shape matrix = WithoutUnitAxes(type.shape);
  if (matrix.size() == 2 && matrix[0] != matrix[1] && rows.size() == matrix[1]) {
    Fail(code::kInvalidInput, "{} has {} rows of {}, but the table has {} rows: transpose it",
         type.ToString(), matrix[0], matrix[1], rows.size());
  }
  return TensorOfWords(words, type);
}

Tensor ParseTensorValues(std::string_view text, const TensorType& type) {
  const std::vector<std::string_view> words = SplitAtAny(text, ",[] \t\r\n");
  const int64_t count = type.elements();
  if (words.size() != 1 && words.size() != count) {
    Fail(code::kInvalidInput, "{} needs {} {}, and {} were given", type.ToString(), count,
         count == 1 ? "value" : "values (or one for all)", words.size());
  }
  return TensorOfWords(words, type);
}

Tensor ConvertTensor(const Tensor& tensor, const TensorType& type) {
  const bool flat = tensor.shape().size() == 1 && tensor.elements() == type.elements();
  if (!flat && WithoutUnitAxes(tensor.shape()) != WithoutUnitAxes(type.shape)) {
    Fail(code::kInvalidInput, "expected {}, but this is {}", type.ToString(),
         tensor.type().ToString());
  }
  if (tensor.dtype() == type.dtype) return tensor.Reshaped(type.shape);
  return WithCheckedBooleans(VisitDType(type.dtype, [&]<typename To>(To) {
    return Tensor::Build<To>(type, [&](To* out) {
      VisitDType(tensor.dtype(), [&]<typename From>(From) {
        for (const From from : tensor.as<From>()) {
          const std::optional<To> value = ConvertFaithfully<To>(from);
          if (!value) {
            Fail(code::kInvalidInput, "expected {}, but this is {} and holds the value {}",
                 type.ToString(), tensor.type().ToString(), *ConvertFaithfully<double>(from));
          }
          *out++ = *value;
        }
      });
    });
  }));
}

std::string FormatTensorValues(const Tensor& tensor, int64_t limit) {
  std::string text;
  VisitDType(tensor.dtype(), [&]<typename T>(T) {
    using Shown = std::conditional_t<std::is_same_v<T, Half>, float, T>;
    for (const T value : tensor.as<T>().first(std::min(limit, tensor.elements()))) {
      text += fmt::format("{}{}", text.empty() ? "" : " ", static_cast<Shown>(value));
    }
  });
  return limit < tensor.elements() ? text + " ..." : text;
}

}  // namespace ingot
