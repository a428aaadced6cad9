#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "daemon/requests/library/joint_compile.h"
#include "daemon/requests/library/toolchains.h"
#include "daemon/requests/requester.h"
#include "daemon/requests/resources.h"
#include "ingot/v1/compiler.pb.h"

namespace ingot {

struct ObjectRecipe {
  std::shared_ptr<const KnownToolchain> tools;
  std::vector<std::string> flags;
  bool joins_units = false;  // Whether thin kernels may share a compiler.
};

ObjectRecipe RecipeFor(const BuildResources& resources, const v1::CompileOptions& options,
                       bool for_size);

struct ObjectOrder {
  CompileUnit unit;
  // The results.
  Bytes object;
  bool compiled = false;

  // Then it holds nothing of its model but shapes.
  bool is_kernel() const { return !unit.symbol.empty(); }
};

// Gets each order's object, from the cache or from as many compilers as may run. Concurrent callers
// compile an equal source once.
void FillOrders(const BuildResources& resources, const ObjectRecipe& recipe, Requester& requester,
                std::vector<ObjectOrder>& orders);

}  // namespace ingot
