#include "codegen/mlf/tar.h"

#include <archive.h>
#include <archive_entry.h>

#include <exception>
#include <memory>
#include <set>

#include "support/diagnostic.h"

namespace ingot::mlf {
namespace {

class TarWriter {
 public:
  explicit TarWriter(const Append& append) : append_(append) {
    archive_write_set_format_gnutar(archive_.get());
    Check(archive_write_open(archive_.get(), this, nullptr, Output, nullptr));
  }

  void Add(const std::string& path, unsigned type, std::string_view data) {
    const std::unique_ptr<archive_entry, decltype(&archive_entry_free)> entry(archive_entry_new(),
                                                                              archive_entry_free);
    archive_entry_set_pathname(entry.get(), ("./" + path).c_str());
    archive_entry_set_filetype(entry.get(), type);
    archive_entry_set_perm(entry.get(), type == AE_IFDIR ? 0755 : 0644);
    archive_entry_set_uname(entry.get(), "root");
    archive_entry_set_gname(entry.get(), "root");
    archive_entry_set_size(entry.get(), static_cast<la_int64_t>(data.size()));
    Check(archive_write_header(archive_.get(), entry.get()));
    if (!data.empty()) Check(archive_write_data(archive_.get(), data.data(), data.size()));
  }

  void Finish() { Check(archive_write_close(archive_.get())); }

 private:
  // An exception must not pass through libarchive's C.
  static la_ssize_t Output(archive* /*archive*/, void* self, const void* data, size_t size) {
    auto& writer = *static_cast<TarWriter*>(self);
    try {
      if (!writer.failure_) writer.append_({static_cast<const char*>(data), size});
    } catch (...) {
      writer.failure_ = std::current_exception();
    }
    return static_cast<la_ssize_t>(size);
  }

  void Check(la_ssize_t status) const {
    if (failure_) std::rethrow_exception(failure_);
    if (status >= ARCHIVE_OK) return;
    const char* reason = archive_error_string(archive_.get());
    Fail(code::kInternal, "cannot write the archive: {}", reason != nullptr ? reason : "");
  }

  const Append& append_;
  std::exception_ptr failure_;
  const std::unique_ptr<archive, decltype(&archive_write_free)> archive_{archive_write_new(),
                                                                         archive_write_free};
};

}  // namespace

void WriteTar(const std::map<std::string, std::string_view>& files, const Append& append) {
  TarWriter tar(append);
  std::set<std::string> folders;
  tar.Add("", AE_IFDIR, {});
  for (const auto& [path, data] : files) {
    for (size_t end = path.find('/'); end != std::string::npos; end = path.find('/', end + 1)) {
      if (folders.insert(path.substr(0, end)).second) tar.Add(path.substr(0, end), AE_IFDIR, {});
    }
    tar.Add(path, AE_IFREG, data);
  }
  tar.Finish();
}

}  // namespace ingot::mlf
