// Any bytes must read as a tensor (.npy, .npz, PNG, JPEG, raw, or text), or be `invalid-input`.

#include <cstdint>
#include <cstdlib>

#include "support/diagnostic.h"
#include "support/samples/samples.h"
#include "support/tensor_file.h"

namespace {

template <typename Read>
void ExpectReadOrRefused(const Read& read) {
  try {
    read();
  } catch (const ingot::Error& error) {
    if (error.diagnostic().code != ingot::code::kInvalidInput) std::abort();
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace ingot;
  const Bytes file(std::string_view(reinterpret_cast<const char*>(data), size), nullptr);
  const TensorType type{static_cast<DType>(size % (static_cast<int>(DType::kF64) + 1)), {2, 2, 3}};
  ExpectReadOrRefused([&] { FormatTensorValues(ParseNpy(file)); });
  ExpectReadOrRefused([&] { ParseTensorFile(file, type); });
  ExpectReadOrRefused([&] { ParseTensorValues(file.view(), type); });
  ExpectReadOrRefused([&] {
    const SampleStack stack({{"file", "", file}}, {{"x", type}}, {.resize = "crop"});
    stack.Real(stack.size() - 1);
    stack.Stored(0);
  });
  return 0;
}
