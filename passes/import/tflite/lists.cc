// The tensor lists in which Keras's recurrent layers collect their steps. A list is held as one
// tensor, with an axis before those of its elements. Until their shape is known, it has none.
#include <algorithm>

#include "passes/import/tflite/operator.h"
#include "passes/ir/checks.h"

namespace ingot::tflite {
namespace {

Value ReserveList(Operator& op) {
  return Full(op.builder(), {DType::kF32, {op.Int(1, "the length of a list"), 0}}, 0);
}

// The list, in which elements that nothing has set are zeros of `element`.
Value ListOf(const Operator& op, const std::function<TensorType()>& element) {
  const Value list = op.In(0);
  if (list.elements() > 0) return list;
  const TensorType type = element();
  return Full(op.builder(), {type.dtype, JoinShapes({list.dim(0)}, type.shape)}, 0);
}

// The same, where `input` gives the elements' shape.
Value ListOfShape(const Operator& op, int input) {
  return ListOf(op, [&] {
    return TensorType{HeldType(op.OutInfo()), op.Ints(input, "the shape of a list's elements")};
  });
}

Value SetListItem(Operator& op) {
  const Value item = op.In(2), list = ListOf(op, [&] { return item.type(); });
  return DynamicUpdate(list, 0, IndicesInto(list, 0, Reshape(op.In(1), {})), Unsqueeze(item, 0));
}

Value GetListItem(Operator& op) {
  const Value list = ListOfShape(op, 2);
  return CheckedGather(list, Reshape(op.In(1), {}), 0);
}

}  // namespace

std::span<const Row> ListRows() {
  static constexpr Row kRows[] = {
      {"FlexTensorListFromTensor", kAny, [](Operator& op) { return op.In(0); }, "", "", 0, true},
      {"FlexTensorListGetItem", kAny, GetListItem, "", "", 0, true},
      {"FlexTensorListLength", kAny,
       [](Operator& op) { return op.builder().IntLiteral(DType::kI32, op.In(0).dim(0)); }, "", "",
       0, true},
      {"FlexTensorListReserve", kInts, ReserveList, "", "A known length, and elements of one shape",
       0, true},
      {"FlexTensorListSetItem", kAny, SetListItem, "", "Within the list's length", 0, true},
      {"FlexTensorListStack", kAny, [](Operator& op) { return ListOfShape(op, 1); }, "", "", 0,
       true},
  };
  return kRows;
}

}  // namespace ingot::tflite
