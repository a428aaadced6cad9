#include <malloc.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>

#include "client/cli/interrupts.h"
#include "client/cli/subcommand.h"

int main(int argc, char** argv) {
  // A transfer makes and frees a large buffer for each message, and fresh pages cost more than
  // that.
  mallopt(M_MMAP_THRESHOLD, 4 << 20);
  mallopt(M_TRIM_THRESHOLD, 32 << 20);
  std::signal(SIGXFSZ, SIG_IGN);  // A file size limit is then a failed write, like a full disk.
  int status = ingot::cli::RunCommandLine(argc, argv);
  if ((std::fflush(stdout) != 0 || std::ferror(stdout) != 0) && status == 0) {
    std::fputs("ingot: error[io-error]: cannot write to standard output\n", stderr);
    status = ingot::cli::kRefused;
  }
  if (status != 0) ingot::cli::EndIfInterrupted();
  // Tearing down gRPC and its threads would take as long as a cached compile.
  std::_Exit(status);
}
