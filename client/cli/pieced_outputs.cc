#include "client/cli/pieced_outputs.h"

#include <fcntl.h>

#include <algorithm>
#include <fstream>
#include <memory>

#include "support/locations.h"
#include "support/side_jobs.h"
#include "wire/convert.h"

namespace ingot::cli {
namespace {

constexpr uint64_t kBytesPerSideJob = 2 << 20;

FileMemory PieceMemoryOf(const FileDescriptor& file, const Path& path) {
  constexpr uint64_t kSlots = 1021;
  return {file, fmt::format("ingot-pieces-1/{}", hash_value(absolute(path)) % kSlots)};
}

// A remembered list comes after this. After a power cut a file may have its times but not its data.
std::string PieceMemorySeal(std::string_view list) {
  std::string boot;
  std::ifstream("/proc/sys/kernel/random/boot_id") >> boot;
  return Fingerprinter::Of(boot.append(list));
}

std::string SealedPieces(const FilePieces& pieces) {
  return PieceMemorySeal(PieceListOf(pieces)).append(PieceListOf(pieces));
}

FilePieces UnsealedPieces(std::string_view fact) {
  const std::string_view list = fact.substr(std::min(fact.size(), sizeof(Fingerprint)));
  return fact.starts_with(PieceMemorySeal(list)) ? ParsePieceList(list) : FilePieces();
}

// With the end of the last.
std::vector<uint64_t> OffsetsOf(const FilePieces& pieces) {
  std::vector<uint64_t> offsets = {0};
  for (const FilePiece& piece : pieces) offsets.push_back(offsets.back() + piece.size);
  return offsets;
}

}  // namespace

bool PiecedOutputs::Add(const v1::Output& output, wire::TransferLink& link) {
  const Path path = folder_ / output.path();
  std::error_code ignored;
  FileDescriptor file(is_regular_file(path, ignored) ? open(path.c_str(), O_RDONLY | O_CLOEXEC)
                                                     : -1);
  Present* present = nullptr;
  FilePieces known;
  if (file) {
    std::string identity = FileIdentity(file.Alias());
    present = &present_.emplace_back(Present{std::move(file), std::move(identity)});
    known = UnsealedPieces(PieceMemoryOf(present->file, path).Recall().value_or(""));
    const std::vector<uint64_t> offsets = OffsetsOf(known);
    for (size_t i = 0; i < known.size(); ++i) present->offsets.emplace(known[i], offsets[i]);
    if (NameOfPieces(known) == wire::DigestOf(output.file())) return false;
  }
  FilePieces wanted = wire::PeerFile(link, output.file()).FetchPieces();
  if (present != nullptr && known.empty() && Compare(*present, path, wanted)) return false;
  staged_.push_back({output, std::move(wanted), present});
  return true;
}

bool PiecedOutputs::Compare(Present& present, const Path& path, const FilePieces& wanted) {
  const std::vector<uint64_t> offsets = OffsetsOf(wanted);
  std::vector<char> matches(wanted.size());
  bool is_equal = false;
  PieceMemoryOf(present.file, path).Learn([&]() -> std::optional<std::string> {
    ForEachInParallel(wanted.size(), [&](size_t i) {
      Hasher hasher;
      ReadPieces(present.file, path, offsets[i], wanted[i].size,
                 [&](std::string_view data) { hasher.Update(data); });
      matches[i] = hasher.Finish() == wanted[i].digest ? 1 : 0;
    });
    is_equal =
        std::ranges::count(matches, 0) == 0 && file_size(present.file.Alias()) == offsets.back();
    return is_equal ? std::optional(SealedPieces(wanted)) : std::nullopt;
  });
  for (size_t i = 0; i < wanted.size(); ++i) {
    if (matches[i] != 0) present.offsets.emplace(wanted[i], offsets[i]);
  }
  return is_equal;
}

void PiecedOutputs::Stage(wire::TransferLink& link) {
  Missing missing;
  SideJobs copies;
  for (Staged& staged : staged_) {
    staged.file = std::make_unique<AtomicFile>(folder_ / staged.output.path());
    staged.file->Reserve(staged.output.file().size());
    uint64_t offset = 0;
    for (const FilePiece& piece : staged.pieces) {
      if (!SourceOf(piece, staged)) missing[piece].push_back({staged.file.get(), offset});
      offset += piece.size;
    }
    copies.Start([this, &staged] { CopyPresent(staged); });
  }
  for (const Staged& staged : staged_) FetchMissing(staged, missing, link);
  copies.Finish();
  for (const Present& present : present_) {
    if (has_changes() && FileIdentity(present.file.Alias()) != present.identity)
      Fail(wire::kFileChanged, "a file in '{}' changed while it was being read", folder_.string());
  }
}

// The file that is replaced comes first: blocks can be shared only if they have not moved.
std::optional<PiecedOutputs::Source> PiecedOutputs::SourceOf(const FilePiece& piece,
                                                             const Staged& staged) const {
  std::optional<Source> source;
  for (const Present& present : present_) {
    const auto found = present.offsets.find(piece);
    if (found != present.offsets.end() && (!source || &present == staged.replaced))
      source = {&present, found->second};
  }
  return source;
}

void PiecedOutputs::CopyPresent(const Staged& staged) const {
  const std::vector<uint64_t> offsets = OffsetsOf(staged.pieces);
  for (size_t first = 0, end = 1; first < staged.pieces.size(); first = end++) {
    const std::optional<Source> source = SourceOf(staged.pieces[first], staged);
    if (!source) continue;
    const auto [present, start] = *source;
    for (; end < staged.pieces.size(); ++end) {
      const std::optional<Source> next = SourceOf(staged.pieces[end], staged);
      if (!next || next->present != present ||
          next->offset - start != offsets[end] - offsets[first])
        break;
    }
    CopyRange(present->file, start, staged.file->descriptor(), folder_ / staged.output.path(),
              offsets[first], offsets[end] - offsets[first]);
  }
}

void PiecedOutputs::FetchMissing(const Staged& staged, Missing& missing, wire::TransferLink& link) {
  const std::vector<uint64_t> offsets = OffsetsOf(staged.pieces);
  wire::PeerFile peer(link, staged.output.file());
  for (size_t next = 0; next < staged.pieces.size();) {
    std::vector<Missing::node_type> due;
    v1::RangesRequest ranges;
    for (; next < staged.pieces.size() && due.size() < wire::PeerFile::kMostRanges; ++next) {
      Missing::node_type wanted = missing.extract(staged.pieces[next]);
      if (!wanted) continue;
      due.push_back(std::move(wanted));
      ranges.add_offsets(offsets[next]);
      ranges.add_sizes(staged.pieces[next].size);
    }
    peer.Ask(std::move(ranges));

    // Other cores check and write what has come, while this one takes more.
    SideJobs writes;
    for (auto wanted = due.begin(); wanted != due.end();) {
      std::vector<std::pair<const Missing::node_type*, std::vector<Bytes>>> batch;
      for (uint64_t size = 0; wanted != due.end() && size < kBytesPerSideJob; ++wanted) {
        batch.emplace_back(&*wanted, peer.Take(wanted->key().size));
        size += wanted->key().size;
      }
      writes.Start([&staged, batch = std::move(batch)] {
        for (const auto& [piece, parts] : batch) CheckAndWrite(staged, *piece, parts);
      });
    }
    writes.Finish();
  }
}

void PiecedOutputs::CheckAndWrite(const Staged& staged, const Missing::node_type& piece,
                                  const std::vector<Bytes>& parts) {
  Hasher hasher;
  for (const Bytes& part : parts) hasher.Update(part.view());
  if (hasher.Finish() != piece.key().digest)
    Fail(wire::kFileChanged, "'{}' arrived damaged", staged.output.path());
  for (auto [file, offset] : piece.mapped()) {
    for (const Bytes& part : parts) {
      file->WriteAt(offset, part.view());
      offset += part.size();
    }
  }
}

std::vector<std::string> PiecedOutputs::Commit(InputTime inputs_read) {
  std::vector<std::string> paths;
  for (Staged& staged : staged_) {
    paths.push_back(staged.output.path());
    PieceMemoryOf(staged.file->descriptor(), folder_ / paths.back())
        .Commit(*staged.file, SealedPieces(staged.pieces), inputs_read);
  }
  if (paths.empty()) return paths;
  // Closing a replaced file frees its pages, which takes a while.
  SideJobs closing;
  for (Present& present : present_) closing.Start([&present] { present.file = {}; });
  closing.Finish();
  return paths;
}

}  // namespace ingot::cli
