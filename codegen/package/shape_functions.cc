#include "codegen/package/shape_functions.h"

#include <algorithm>

namespace ingot {
namespace {

std::string ShapeArray(std::string_view name, const Shape& shape) {
  return fmt::format("static const int32_t {}[] = {{{}}};", name,
                     fmt::join(shape.empty() ? Shape{0} : shape, ", "));
}

std::string PresentShape(const CompiledProgram& compiled, const Port& port) {
  const Program& program = compiled.program;
  return Substitute("(int32_t*)(void*)((uint8_t*)arena + $0)",
                    program.buffers[program.states[port.shape_state]].offset);
}

void WriteShapeGetter(CWriter& c, const CompiledProgram& compiled, bool of_inputs) {
  const std::vector<Port>& ports = of_inputs ? compiled.model.inputs : compiled.model.outputs;
  c.Line("");
  c.Block(Substitute("const int32_t* $0_$1_shape(void* arena, int index)", compiled.name,
                     of_inputs ? "input" : "output"),
          [&] {
            c.Line("(void)arena, (void)index;");
            for (size_t i = 0; i < ports.size(); ++i) {
              c.Block(Substitute("if (index == $0)", i), [&] {
                if (ports[i].least_shape)
                  return c.Line("return $0;", PresentShape(compiled, ports[i]));
                c.Raw(ShapeArray(
                    "fixed", (of_inputs ? compiled.InputType(i) : compiled.OutputType(i)).shape));
                c.Line("return fixed;");
              });
            }
            c.Line("return 0;");
          });
}

void WriteShapeSetter(CWriter& c, const CompiledProgram& compiled) {
  const std::string prefix = compiled.MacroPrefix();
  c.Line("");
  c.Block(Substitute("int32_t $0_set_input_shape(void* arena, int index, const int32_t* shape)",
                     compiled.name),
          [&] {
            c.Line("(void)arena, (void)index, (void)shape;");
            for (size_t i = 0; i < compiled.model.inputs.size(); ++i) {
              const Port& port = compiled.model.inputs[i];
              const Shape& largest = compiled.InputType(i).shape;
              c.Block(Substitute("if (index == $0)", i), [&] {
                for (size_t axis = 0; axis < largest.size(); ++axis) {
                  c.Line(
                      "if (shape[$axis] < $least || shape[$axis] > $most) return "
                      "${prefix}_ERROR_SHAPE;",
                      "axis"_a = axis, "least"_a = port.least_shape.value_or(largest)[axis],
                      "most"_a = largest[axis], "prefix"_a = prefix);
                }
                if (port.least_shape)
                  c.Line("memmove($0, shape, $1);", PresentShape(compiled, port),
                         4 * largest.size());
                c.Line("return $0_OK;", prefix);
              });
            }
            c.Line("return $0_ERROR_SHAPE;", prefix);
          });
}

}  // namespace

bool HasVaryingPorts(const Model& model) {
  const auto varies = [](const Port& port) { return port.least_shape.has_value(); };
  return std::ranges::any_of(model.inputs, varies) || std::ranges::any_of(model.outputs, varies);
}

void WriteShapeFunctions(CWriter& c, const CompiledProgram& compiled) {
  if (!HasVaryingPorts(compiled.model)) return;
  WriteShapeSetter(c, compiled);
  WriteShapeGetter(c, compiled, /*of_inputs=*/true);
  WriteShapeGetter(c, compiled, /*of_inputs=*/false);
}

}  // namespace ingot
