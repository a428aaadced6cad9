#include "codegen/target/tvm_target.h"

#include <algorithm>
#include <map>
#include <sstream>
#include <utility>

#include "codegen/target/target.h"

namespace ingot {
namespace {

// Portable C serves the cores that have no target of their own.
constexpr std::pair<std::string_view, std::string_view> kTvmBoards[] = {
    {"qemu_x86", "c"},
    {"qemu_riscv32", "rv32imac"},
    {"qemu_riscv64", "c"},
    {"qemu_cortex_r5", "c"},
    {"zynq_mp_r5", "c"},
    {"feathers2", "c"},
    {"mps2_an521-qemu", "mps2_an521"},
    {"cortex-m0", "cortex-m0plus"},
    {"portentah7", "stm32h7xx"},
    {"nano33ble", "nrf52840"},
    {"teensy40", "imxrt10xx"},
    {"teensy41", "imxrt10xx"},
    {"metrom4", "atsamd51"},
    {"pybadge", "atsamd51"},
    {"wioterminal", "atsamd51"},
    {"spresense", "cxd5602gg"},
    {"rpipico", "rp2040"},
    {"due", "sam3x8e"},
};

std::optional<std::string> TranslateTvmBoard(std::string_view name) {
  for (const auto& [board, target] : kTvmBoards) {
    if (board == name) return std::string(target);
  }
  return std::nullopt;
}

bool IsChipOrBoard(const std::string& name) {
  const std::vector<TargetInfo> known = ListTargets();
  return TranslateTvmBoard(name) || std::any_of(known.begin(), known.end(), [&](auto& target) {
           return target.name == name && !target.core.empty();
         });
}

// TVM writes cortex-m4+nodsp for the nRF52840, but every M4 and M7 has the extension.
std::string CortexFromTvm(std::string cpu) {
  if (const size_t at = cpu.find("+nodsp");
      at != std::string::npos && !cpu.starts_with("cortex-m33")) {
    cpu.erase(at, std::string_view("+nodsp").size());
  }
  return cpu;
}

}  // namespace

std::optional<std::string> TranslateTvmTarget(std::string_view text) {
  if (auto board = TranslateTvmBoard(text)) return board;
  std::map<std::string, std::string> attributes;
  std::string kind;  // The last of a list such as "cmsis-nn, c".
  std::istringstream words{std::string(text)};
  for (std::string word; words >> word;) {
    if (word.ends_with(',')) word.pop_back();
    const size_t equals = word.find('=');
    if (!word.starts_with('-')) {
      kind = word.substr(word.rfind(',') + 1);
    } else if (equals != std::string::npos) {
      attributes[word.substr(1, equals - 1)] = word.substr(equals + 1);
    }
  }
  if (text == "c" || (kind != "c" && kind != "llvm")) return std::nullopt;

  const std::string& cpu = attributes["mcpu"];
  if (IsChipOrBoard(attributes["model"])) return attributes["model"];
  if (cpu.starts_with("cortex-m") && cpu.find(',') == std::string::npos) return CortexFromTvm(cpu);
  if (attributes["mtriple"].starts_with("aarch64")) return "aarch64";
  return "c";
}

}  // namespace ingot
