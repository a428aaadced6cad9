#include "passes/import/tflite/metadata.h"

#include <archive.h>
#include <archive_entry.h>

#include <memory>

#include "passes/import/labels.h"
#include "passes/import/tflite/flatbuffer.h"
#include "support/diagnostic.h"

namespace ingot::tflite {
namespace {

// Field numbers of the metadata's schema.
// clang-format off
struct DescriptionField { enum { kSubgraphs = 3 }; };
struct PortListField { enum { kInputs = 2, kOutputs }; };
struct PortField { enum { kContent = 3, kFiles = 6 }; };
struct ContentField { enum { kKind, kProperties }; };
struct SoundField { enum { kRate, kChannels }; };
struct AttachmentField { enum { kName, kKind = 2 }; };
// clang-format on

constexpr uint8_t kSoundContent = 4, kAxisLabels = 2, kValueLabels = 3;

std::string AttachedFile(std::string_view file, std::string_view name) {
  const std::unique_ptr<archive, decltype(&archive_read_free)> zip(archive_read_new(),
                                                                   archive_read_free);
  archive_read_support_format_zip_seekable(zip.get());
  archive_entry* entry = nullptr;
  if (archive_read_open_memory(zip.get(), file.data(), file.size()) != ARCHIVE_OK) return "";
  while (archive_read_next_header(zip.get(), &entry) >= ARCHIVE_WARN && entry != nullptr) {
    const char* path = archive_entry_pathname(entry);
    if (path != nullptr && path == name) {
      if (archive_entry_size(entry) < 0 || archive_entry_size(entry) > kMostLabelBytes) break;
      std::string text(archive_entry_size(entry), '\0');
      return archive_read_data(zip.get(), text.data(), text.size()) == std::ssize(text) ? text : "";
    }
    entry = nullptr;
  }
  return "";
}

}  // namespace

void ApplyMetadata(std::string_view metadata, std::string_view file,
                   const std::vector<Port*>& inputs, const std::vector<Port*>& outputs) {
  const std::vector<Table> subgraphs = Table::Root(metadata).Children(DescriptionField::kSubgraphs);
  if (subgraphs.empty()) return;
  const auto each = [&](int field, const std::vector<Port*>& ports, const auto& apply) {
    const std::vector<Table> tables = subgraphs[0].Children(field);
    for (size_t i = 0; i < std::min(tables.size(), ports.size()); ++i) {
      if (ports[i] != nullptr) apply(tables[i], *ports[i]);
    }
  };
  each(PortListField::kInputs, inputs, [](const Table& table, Port& port) {
    const Table content = table.Child(PortField::kContent);
    if (content.Scalar<uint8_t>(ContentField::kKind) != kSoundContent) return;
    const Table sound = content.Child(ContentField::kProperties);
    if (sound.Scalar<uint32_t>(SoundField::kChannels) <= 1)
      port.sample_rate = sound.Scalar<uint32_t>(SoundField::kRate);
  });
  each(PortListField::kOutputs, outputs, [&](const Table& table, Port& port) {
    for (const Table& attachment : table.Children(PortField::kFiles)) {
      const auto kind = attachment.Scalar<uint8_t>(AttachmentField::kKind);
      if (kind != kAxisLabels && kind != kValueLabels) continue;
      port.labels = LabelsOnLines(AttachedFile(file, attachment.String(AttachmentField::kName)));
      break;  // The others are translations.
    }
  });
}

}  // namespace ingot::tflite
