#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace ingot {

// A whole translation unit whose names at file scope all start with "ingot_".
struct CompileUnit {
  std::string_view source;
  std::string_view symbol;  // The one that it exports.
};

// What GCC needs, beside a section for each function and variable, to compile one unit of a file
// without regard to the others.
std::vector<std::string> JointCompileFlags();

// Whether `source` is assembly, and a function that calls it in at most one loop. Only such a unit
// may be joined: in a nest of loops, GCC's choice of registers depends on what came before it in
// the file.
bool IsThinKernel(std::string_view source);

// The object of each unit, from one run of `compile` where that can be done. Starting a compiler
// costs more than a thin kernel does.
std::vector<std::string> CompileJointly(
    const std::vector<CompileUnit>& units,
    const std::function<std::string(std::string_view source)>& compile);

}  // namespace ingot
