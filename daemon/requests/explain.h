#pragma once

#include <string>

#include "driver/compiler.h"
#include "ingot/v1/compiler.pb.h"

namespace ingot {

// A compile's distinct kernels as they are stored: `changes` holds the whole key, as `after`
// values.
using KernelRecords = google::protobuf::RepeatedPtrField<v1::Kernel>;

v1::Kernel RecordKernel(const KernelUse& use);

// Turns records into what clients see: for each kernel, how its key differs from its counterpart's
// in `earlier`: the layers and records of the last compile, or null if none is known.
void ExplainKernels(const v1::CompileResult* earlier, KernelRecords& kernels);

}  // namespace ingot
