#include "codegen/loops/elements.h"

#include <algorithm>

#include "codegen/loops/c_writer.h"
#include "codegen/loops/scalar_c.h"
#include "codegen/loops/shortcuts.h"
#include "codegen/loops/sizes.h"
#include "passes/ir/build.h"
#include "passes/ir/print.h"
#include "support/diagnostic.h"

namespace ingot {
namespace {

int PlaceOf(const std::vector<ValueId>& ids, ValueId id) {
  const auto found = std::find(ids.begin(), ids.end(), id);
  return found == ids.end() ? -1 : static_cast<int>(found - ids.begin());
}

}  // namespace

ConstantLayout::ConstantLayout(const Graph& group) {
  for (ValueId id = 0; id < group.values.size(); ++id) {
    const ValueInfo& value = group.values[id];
    if (!value.is_stored() || value.constant->is_literal()) continue;
    (value.type.elements() == 1 ? scalars : tensors).push_back(id);
  }
  std::stable_sort(scalars.begin(), scalars.end(), [&](ValueId a, ValueId b) {
    return group.type(a).bytes() > group.type(b).bytes();
  });
}

// uint32 may stand for narrower elements: see AsWordMoves.
std::string_view PointeeType(DType type) {
  return type == DType::kU32 ? "ingot_unsigned_word" : CType(type);
}

std::string Elements::Array(ValueId id) {
  const std::string_view type = PointeeType(group_.type(id).dtype);
  const size_t first_block = group_.inputs.size() + 1;
  const auto declare = [&](const std::string& name, const std::string& address) {
    nest_.Declare(Substitute("const $0* $1 = (const $0*)$2;", type, name, address));
    return name;
  };
  if (const int input = PlaceOf(group_.inputs, id); input >= 0) {
    return declare(Substitute("in$0", input), Substitute("arg[$0]", input));
  }
  if (const int tensor = PlaceOf(layout_.tensors, id); tensor >= 0) {
    return declare(Substitute("data$0", tensor),
                   Substitute("arg[$0]", first_block + tensor + (layout_.scalars.empty() ? 0 : 1)));
  }
  const int scalar = PlaceOf(layout_.scalars, id);
  int64_t offset = 0;
  for (int i = 0; i < scalar; ++i) offset += group_.type(layout_.scalars[i]).bytes();
  return declare(Substitute("scalar$0", scalar),
                 Substitute("arg[$0] + $1", first_block, offset / group_.type(id).bytes()));
}

Scalar Elements::Load(ValueId id, const Position& position) {
  const ValueInfo& value = group_.values[id];
  if (value.is_stored() && value.constant->is_literal()) return {CLiteral(value.constant->Load())};
  reads_[id].push_back(position.flat);
  const Scalar offset = nest_.Text(position.flat);
  return nest_.Define(CType(value.type.dtype), Substitute("$0[$1]", Array(id), offset.text),
                      offset.depth);
}

Scalar Elements::At(ValueId id, const Position& wanted) {
  const TensorType& type = group_.type(id);
  const Position position = type.elements() == 1 ? Position{} : wanted;
  const std::string key = Substitute("$0@$1", id, nest_.Text(position.flat).text);
  if (const auto known = nest_.Recall(key)) return *known;

  const Node* node = group_.producer(id);
  const auto compute = [&](const auto& kind) -> Scalar {
    const Query query{*node, type, position};
    if constexpr (requires { this->Compute(kind, query); }) {
      return Compute(kind, query);
    } else {
      Fail(code::kInternal, "{} cannot be computed element by element", Describe(node->op));
    }
  };
  Scalar value = node == nullptr ? Load(id, position) : std::visit(compute, node->op);
  // A literal that was reached through an index is remembered no further out than that index.
  nest_.Remember(key, {value.text, std::max(value.depth, nest_.Text(position.flat).depth)});
  return value;
}

std::vector<Index> Elements::Coordinates(const Position& position, const Shape& shape) {
  if (position.coordinates) return *position.coordinates;
  std::vector<Index> coordinates(shape.size());
  Index rest = position.flat;
  for (size_t axis = shape.size(); axis-- > 0;) {
    if (shape[axis] == 1) continue;
    if (Product(std::span(shape).first(axis)) == 1) {
      coordinates[axis] = rest;
    } else {
      std::tie(rest, coordinates[axis]) = nest_.DivMod(rest, shape[axis]);
    }
  }
  return coordinates;
}

Scalar Elements::AtCoordinates(ValueId id, std::vector<Index> coordinates) {
  const Shape& shape = group_.shape(id);
  // Leading and unit axes broadcast.
  coordinates.erase(coordinates.begin(), coordinates.end() - shape.size());
  Index flat;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) coordinates[axis] = 0;
    flat = flat * shape[axis] + coordinates[axis];
  }
  return At(id, {flat, std::move(coordinates)});
}

Scalar Elements::Broadcasted(ValueId id, const Query& query) {
  const TensorType& type = group_.type(id);
  if (type.shape == query.type.shape) return At(id, query.position);
  if (type.elements() == 1 || type.elements() == query.type.elements())
    return At(id, {query.position.flat});
  // Trailing axes alone, as of a bias, need no coordinates but their own.
  const Shape& shape = query.type.shape;
  const auto first =
      std::find_if(type.shape.begin(), type.shape.end(), [](int64_t n) { return n != 1; });
  if (!query.position.coordinates &&
      std::equal(first, type.shape.end(), shape.end() - (type.shape.end() - first))) {
    return At(id, {nest_.DivMod(query.position.flat, type.elements()).second});
  }
  return AtCoordinates(id, Coordinates(query.position, shape));
}

Scalar Elements::Apply(Fn fn, DType type, std::vector<Scalar> operands, ValueId result) {
  const FnInfo& info = InfoOf(fn);
  const bool compares = info.domain == FnDomain::kAny || fn == Fn::kDiv || fn == Fn::kRem ||
                        fn == Fn::kShiftLeft || fn == Fn::kShiftRight;
  std::vector<std::string> texts;
  int depth = 0;
  for (Scalar& operand : operands) {
    // Compilers warn of integer tests that a literal or a repeated operand decides.
    const bool decided = operand.text[0] != 'v' || (!texts.empty() && texts.back() == operand.text);
    if (decided && compares && fn != Fn::kSelect && !IsFloat(type)) {
      operand = nest_.Define(CType(type), operand.text, operand.depth);
    }
    texts.push_back(operand.text);
    depth = std::max(depth, operand.depth);
  }
  std::string text = ShortcutExpression(facts_, result, fn, type, texts);
  if (text.empty()) text = MapExpression(fn, type, texts);
  return nest_.Define(CType(info.gives_bool ? DType::kBool : type), text, depth);
}

Scalar Elements::Compute(const op::Map& map, const Query& query) {
  std::vector<Scalar> operands;
  for (const ValueId id : query.node.operands) operands.push_back(Broadcasted(id, query));
  return Apply(map.fn, group_.type(query.node.operands.back()).dtype, std::move(operands),
               query.node.results[0]);
}

Scalar Elements::Compute(const op::Cast& cast, const Query& query) {
  const ValueId id = query.node.operands[0];
  const Scalar x = At(id, query.position);
  const std::string text = IsInteger(cast.to) && IsProvedInRange(facts_, query.node.results[0])
                               ? CastExpression(DType::kI32, cast.to, "(int32_t)" + x.text)
                               : CastExpression(group_.type(id).dtype, cast.to, x.text);
  return nest_.Define(CType(cast.to), text, x.depth);
}

Scalar Elements::Compute(const op::Reshape&, const Query& query) {
  return At(query.node.operands[0], {query.position.flat});
}

Scalar Elements::Compute(const op::Transpose& transpose, const Query& query) {
  const std::vector<Index> at = Coordinates(query.position, query.type.shape);
  std::vector<Index> source(at.size());
  for (size_t axis = 0; axis < at.size(); ++axis) source[transpose.order[axis]] = at[axis];
  return AtCoordinates(query.node.operands[0], std::move(source));
}

Scalar Elements::Compute(const op::Slice& slice, const Query& query) {
  std::vector<Index> at = Coordinates(query.position, query.type.shape);
  for (size_t axis = 0; axis < at.size(); ++axis)
    at[axis] = at[axis] * slice.step[axis] + slice.start[axis];
  return AtCoordinates(query.node.operands[0], std::move(at));
}

Scalar Elements::Compute(const op::Broadcast&, const Query& query) {
  return Broadcasted(query.node.operands[0], query);
}

Scalar Elements::Compute(const op::Iota&, const Query& query) {
  const Scalar index = nest_.Text(query.position.flat);
  return nest_.Define("int32_t", index.text, index.depth);
}

Scalar Elements::Compute(const op::Pad& pad, const Query& query) {
  const ValueId data = query.node.operands[0];
  std::vector<Index> at = Coordinates(query.position, query.type.shape);
  std::vector<std::pair<Index, int64_t>> bounds;
  for (size_t axis = 0; axis < at.size(); ++axis) {
    at[axis] = at[axis] + -pad.before[axis];
    if (pad.before[axis] + pad.after[axis] > 0)
      bounds.emplace_back(at[axis], group_.shape(data)[axis]);
  }
  std::string fill = At(query.node.operands[1], {}).text;
  if (const int bytes = SizeOf(group_.type(query.node.operands[1]).dtype);
      bytes < SizeOf(query.type.dtype)) {
    fill =
        Substitute(bytes == 1 ? "(uint8_t)$0 * 0x01010101u" : "(uint16_t)$0 * 0x00010001u", fill);
  }
  Scalar value = nest_.Variable(CType(query.type.dtype), fill);
  std::vector<std::string> exists;
  for (int axis = 0; axis < at.size(); ++axis) {
    const std::string size = SizeName(group_, data, axis);
    if (pad.after[axis] > 0 && !size.empty())
      exists.push_back(nest_.Text(at[axis]).text + " < " + size);
  }
  const auto copy = [&] {
    nest_.Statement(Substitute("$0 = $1;", value.text, AtCoordinates(data, at).text));
  };
  nest_.IfInside(bounds, [&] {
    exists.empty() ? copy()
                   : nest_.Guarded(fmt::format("if ({})", fmt::join(exists, " && ")), copy);
  });
  return value;
}

Scalar Elements::Compute(const op::Gather& gather, const Query& query) {
  const ValueId data = query.node.operands[0], indices = query.node.operands[1];
  const int64_t size = group_.shape(data)[gather.axis];
  // Indices that are the whole result need not be taken apart.
  const bool whole = group_.type(data).elements() == size;
  std::vector<Index> at =
      whole ? std::vector<Index>(query.type.rank()) : Coordinates(query.position, query.type.shape);
  const auto first = at.begin() + gather.axis, last = first + group_.type(indices).rank();
  const Scalar wanted =
      whole ? At(indices, {query.position.flat}) : AtCoordinates(indices, {first, last});

  const Scalar wide = nest_.Define(
      SizeOf(group_.type(indices).dtype) < 4 || group_.type(indices).dtype == DType::kI32
          ? "int32_t"
          : "int64_t",
      wanted.text, wanted.depth);
  const std::string_view clamp = IsProvedInRange(facts_, query.node.results[0])
                                     ? "(int32_t)$0"
                                     : "$0 < 0 ? 0 : $0 < $1 ? (int32_t)$0 : $1";
  const Scalar clamped =
      nest_.Define("int32_t", Substitute(clamp, wide.text, size - 1), wide.depth);
  // A view may repeat one element along the axis, and then nothing reads the index.
  if (group_.producer(data) != nullptr || size == 1)
    nest_.Statement(Substitute("(void)$0;", clamped.text));
  at.insert(at.erase(first, last), nest_.AsIndex(clamped, size));
  return AtCoordinates(data, std::move(at));
}

Scalar Elements::Accumulate(Combine combine, DType type, int64_t count,
                            const std::function<void(const AddTerm&)>& terms) {
  Scalar sum = nest_.Variable(CType(type), CLiteral(IdentityOf(combine, type)));
  const bool compensates = IsLongFloatSum(combine, type, count);
  const Scalar excess = compensates ? nest_.Variable("float", "0") : Scalar();
  terms([&](const Scalar& term) {
    nest_.Statement(sum.text + " = " +
                    (compensates ? Substitute("ingot_add_compensated($0, $1, &$2)", sum.text,
                                              term.text, excess.text)
                                 : CombineExpression(combine, type, sum.text, term.text)) +
                    ";");
  });
  return sum;
}

Scalar Elements::Compute(const op::Reduce& reduce, const Query& query) {
  const ValueId id = query.node.operands[0];
  std::vector<Index> at = Coordinates(query.position, query.type.shape);
  Shape extents;
  std::vector<std::string> limits;
  for (const int axis : reduce.axes) {
    extents.push_back(group_.shape(id)[axis]);
    limits.push_back(SizeName(group_, id, axis));
  }
  return Accumulate(reduce.combine, query.type.dtype, Product(extents), [&](const AddTerm& add) {
    nest_.ForUpTo({&query.node, 0}, extents, limits, /*rows=*/false, [&](const Index& step) {
      const std::vector<Index> within = Coordinates({step}, extents);
      for (size_t i = 0; i < within.size(); ++i) at[reduce.axes[i]] = within[i];
      add(AtCoordinates(id, at));
    });
  });
}

void Elements::ForTaps(const Query& query, const Window& window, const TapBody& body) {
  const Shape& input = group_.shape(query.node.operands[0]);
  const std::vector<Index> at = Coordinates(query.position, query.type.shape);
  std::vector<Index> tap, source = {at[0]};
  const std::function<void(int)> descend = [&](int axis) {
    if (axis == window.rank()) return body(tap, source);
    nest_.For({&query.node, axis + 1}, {window.size[axis]}, [&](const Index& k) {
      tap.push_back(k);
      source.push_back(at[axis + 1] * window.stride[axis] + k * window.dilation[axis] +
                       -window.pad_before[axis]);
      nest_.IfInside({{source.back(), input[axis + 1]}}, [&] { descend(axis + 1); });
    });
  };
  descend(0);
}

Scalar Elements::Compute(const op::Pool& pool, const Query& query) {
  const Index channel = Coordinates(query.position, query.type.shape).back();
  return Accumulate(
      pool.combine, query.type.dtype, Product(pool.window.size), [&](const AddTerm& add) {
        ForTaps(query, pool.window, [&](const std::vector<Index>&, std::vector<Index> source) {
          source.push_back(channel);
          add(AtCoordinates(query.node.operands[0], std::move(source)));
        });
      });
}

Scalar Elements::Compute(const op::Conv& conv, const Query& query) {
  const ValueId input = query.node.operands[0], weights = query.node.operands[1];
  const int64_t depth = group_.shape(weights).back();
  const Index channel = Coordinates(query.position, query.type.shape).back();
  const Index group =
      conv.groups == 1 ? 0 : nest_.DivMod(channel, query.type.shape.back() / conv.groups).first;
  return Accumulate(Combine::kSum, query.type.dtype, 0, [&](const AddTerm& add) {
    ForTaps(query, conv.window, [&](std::vector<Index> tap, std::vector<Index> source) {
      nest_.For({&query.node, 0}, {depth}, [&](const Index& k) {
        source.push_back(group * depth + k);
        tap.insert(tap.begin(), channel);
        tap.push_back(k);
        add(Apply(Fn::kMul, query.type.dtype,
                  {AtCoordinates(input, source), AtCoordinates(weights, tap)}));
      });
    });
  });
}

Scalar Elements::Compute(const op::MatMul&, const Query& query) {
  const ValueId a = query.node.operands[0], b = query.node.operands[1];
  std::vector<Index> in_a = Coordinates(query.position, query.type.shape), in_b = in_a;
  return Accumulate(Combine::kSum, query.type.dtype, 0, [&](const AddTerm& add) {
    nest_.ForUpTo(
        {&query.node, 0}, {group_.shape(a).back()}, {SizeNames(group_, a).back()}, /*rows=*/false,
        [&](const Index& k) {
          in_a.back() = in_b.end()[-2] = k;
          add(Apply(Fn::kMul, query.type.dtype, {AtCoordinates(a, in_a), AtCoordinates(b, in_b)}));
        });
  });
}

}  // namespace ingot
