#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "passes/import/idioms.h"
#include "passes/import/tflite/options.h"
#include "passes/import/tflite/scope.h"
#include "passes/ir/checks.h"
#include "passes/ir/integer_ops.h"

// What the definition of an operator sees, and the table that lists the definitions.
namespace ingot::tflite {

class Operator;

// Sets of element types.
using Types = uint32_t;
constexpr Types Only(DType type) { return Types{1} << static_cast<int>(type); }
inline constexpr Types kFloat = Only(DType::kF32);
inline constexpr Types kBytes = Only(DType::kI8) | Only(DType::kU8);
inline constexpr Types kQuantized = kBytes | Only(DType::kI16);
inline constexpr Types kInts = Only(DType::kI32) | Only(DType::kI64);
inline constexpr Types kReal = kFloat | kQuantized;
inline constexpr Types kNumbers = kReal | kInts | Only(DType::kU32) | Only(DType::kF64);
inline constexpr Types kBool = Only(DType::kBool);
inline constexpr Types kAny = 2 * Only(DType::kF64) - 1;
inline constexpr Types kComplex = 2 * Only(DType::kF64);
// The operator only moves elements, so a complex tensor goes through it one part at a time.
inline constexpr Types kMoved = kAny | kComplex | 2 * kComplex;

struct Row {
  std::string_view name;
  Types types;  // That input `subject` may have.
  // Gives the first result, or an absent value if it has set its results itself.
  Value (*import)(Operator& op);
  // The fields of the operator's options, in the schema's order, between spaces. One that is set
  // but not read refuses the operator, unless a '?' after its name says that it cannot change the
  // result then. A custom operator lists only those.
  std::string_view options = {};
  std::string_view limits = {};  // For the manual.
  int subject = 0;
  bool is_custom = false;
};

// One operator of the file, as it is imported. Anything amiss throws.
class Operator {
 public:
  Operator(Scope& scope, const OperatorInfo& info, const Row& row)
      : scope_(scope), info_(info), row_(row), options_(info, row.options) {}

  void Import();

  Scope& scope() const { return scope_; }
  Builder& builder() const { return scope_.builder(); }
  const OperatorInfo& info() const { return info_; }
  int inputs() const { return static_cast<int>(info_.inputs.size()); }
  int outputs() const { return static_cast<int>(info_.outputs.size()); }

  bool Has(int input) const { return input < inputs() && info_.inputs[input] >= 0; }
  Slot InSlot(int input) const;
  Value In(int input) const;
  // The same, for an input that must have `rank` axes.
  Value In(int input, int rank) const;
  // The real numbers that an input stands for, or an absent value if it is omitted.
  Value Floats(int input) const;
  // The elements of an input that decides `purpose`, and so must be a constant.
  Shape Ints(int input, std::string_view purpose) const;
  int64_t Int(int input, std::string_view purpose) const;
  // The first result's shape: the elements of `input` if it is constant, else as the file states.
  Shape ResultShape(int input) const;
  // The first result's shape, unless the file leaves it open.
  std::optional<Shape> StatedShape() const;

  const TensorInfo& InInfo(int input) const;
  const TensorInfo& OutInfo(int output = 0) const;
  // Whether the input is an 8- or 16-bit tensor with a scale.
  bool IsQuantized(int input = 0) const;
  Affine InAffine(int input = 0) const;
  Affine OutAffine() const;
  // One element that stands for zero in the first result.
  Value Zero() const;

  // A field of the options, by the name that the row gives it.
  template <typename T>
  T Option(std::string_view name, T fallback = {}) const {
    return info_.options.Scalar<T>(options_.Field(name), fallback);
  }
  bool Flag(std::string_view name, bool fallback = false) const {
    return Option<uint8_t>(name, fallback) != 0;
  }
  template <typename T>
  std::vector<T> OptionList(std::string_view name) const {
    return info_.options.Vector<T>(options_.Field(name));
  }
  // Entries of a custom operator's options. A count is a whole number that is not negative.
  double Number(const char* key, double fallback = 0) const {
    return options_.Number(key, fallback);
  }
  int64_t Count(const char* key, double fallback = 0) const;
  std::string Text(const char* key) const { return options_.Text(key); }

  // The fused activation: applied to real numbers or plain integers, or as the first result's
  // limits, beside its zero point and `rescales`.
  Value Activated(Value x) const;
  Requantize Output(std::vector<Rescale> rescales) const;

  void SetOut(int output, Slot slot);
  void SetOut(int output, Value value) { SetOut(output, Slot{.value = value}); }
  // Replaces the contents of an input that is a state tensor.
  void SetState(int input, Value value);

  void Require(bool holds, std::string_view rule) const;
  [[noreturn]] void Unsupported(std::string_view what) const;

 private:
  void CheckSubject() const;
  bool HasComplexInput() const;
  // For an operator that copies stored values: the format in which it does so, an input in that
  // format, and its results in their own.
  std::optional<Affine> CopiedFormat() const;
  Value AsCopied(Value x, int input) const;
  void RescaleCopies();

  Scope& scope_;
  const OperatorInfo& info_;
  const Row& row_;
  mutable OperatorOptions options_;
  bool imaginary_pass_ = false;
  std::optional<Affine> copied_;
};

// The scale and zero point of a tensor that has one of each, as a Slot holds it.
Affine AffineOf(const TensorInfo& tensor);
// Its scales and zero points, of which there may be one per channel, shaped to broadcast.
Value ScalesOf(Builder& b, const TensorInfo& tensor, int rank);
Value ZeroPointsOf(Builder& b, const TensorInfo& tensor, int rank);

// Whether an error ends the import, rather than being one more problem to report.
bool IsFatal(const Error& error);

// Every operator that Ingot imports, by name.
const std::vector<Row>& AllRows();
// Throws `unsupported-operator`, with the reason and the way out.
const Row& RowFor(const OperatorInfo& op, const ImportOptions& options);
// Such as "float32, int8".
std::string TypeNames(Types types);

// The rows of each file of definitions.
std::span<const Row> ActivationRows();
std::span<const Row> ArithmeticRows();
std::span<const Row> ControlRows();
std::span<const Row> DetectionRows();
std::span<const Row> IndexingRows();
std::span<const Row> LayerRows();
std::span<const Row> MediaPipeRows();
std::span<const Row> PaletteRows();
std::span<const Row> RecurrentRows();
std::span<const Row> ReductionRows();
std::span<const Row> ResampleRows();
std::span<const Row> ShapeRows();
std::span<const Row> SliceRows();
std::span<const Row> StableHloRows();

}  // namespace ingot::tflite
