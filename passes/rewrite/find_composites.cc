#include "passes/rewrite/passes.h"
#include "passes/rewrite/patterns.h"
#include "passes/rewrite/rewriter.h"

// Exporters spell layer norms out in arithmetic. Finding them again lets one kernel do each.
namespace ingot {
namespace {

struct MeanOf {
  Value x;
  std::vector<int> axes;
};

std::optional<MeanOf> AsMean(Value mean) {
  if (!mean.Is(Fn::kDiv)) return std::nullopt;
  const Value sum = mean.operand(0);
  const auto reduce = sum.As<op::Reduce>();
  if (!reduce || reduce->combine != Combine::kSum || mean.shape() != sum.shape())
    return std::nullopt;
  if (std::ranges::any_of(reduce->axes, [&](int axis) { return sum.operand(0).varies(axis); }))
    return std::nullopt;
  const int64_t count = sum.operand(0).elements() / sum.elements();
  if (!IsAbout(mean.operand(1), static_cast<double>(count))) return std::nullopt;
  return MeanOf{sum.operand(0), reduce->axes};
}

// x / deviation, if the deviation is sqrt(mean(x * x) + epsilon).
Value AsNormalize(Value x, Value deviation) {
  if (!deviation.Is(Fn::kSqrt)) return {};
  const auto sum = WithConstant(deviation.operand(0), Fn::kAdd);
  if (!sum || sum->second.elements() != 1 || deviation.rank() != x.rank()) return {};
  const auto variance = AsMean(sum->first);
  if (!variance || !variance->x.Is(Fn::kMul) || variance->x.operand(0) != x ||
      variance->x.operand(1) != x)
    return {};

  const auto mean = x.Is(Fn::kSub) ? AsMean(x.operand(1)) : std::nullopt;
  const bool center = mean && mean->x == x.operand(0) && mean->axes == variance->axes;
  return Normalize(center ? mean->x : x, {variance->axes.begin(), variance->axes.end()},
                   sum->second, center);
}

Value FindComposite(const Site& site) {
  const auto* map = site.node.as<op::Map>();
  if (map == nullptr || !IsFloat(site.operands[0].dtype())) return {};
  if (map->fn == Fn::kDiv) return AsNormalize(site.operands[0], site.operands[1]);
  if (map->fn != Fn::kMul) return {};
  for (const int side : {0, 1}) {
    const Value reciprocal = site.operands[side];
    if (!reciprocal.Is(Fn::kDiv) || !IsAbout(reciprocal.operand(0), 1) ||
        reciprocal.rank() != reciprocal.operand(1).rank())
      continue;
    if (const Value found = AsNormalize(site.operands[1 - side], reciprocal.operand(1)))
      return found;
  }
  return {};
}

}  // namespace

Graph FindComposites(const Graph& graph, const PassContext&) {
  return Rewrite(graph, FindComposite);
}

}  // namespace ingot
