#include <fcntl.h>
#include <gmock/gmock.h>
#include <termios.h>

#include <atomic>
#include <mutex>
#include <random>
#include <thread>

#include "devices/load/load.h"
#include "devices/microtvm/base85.h"
#include "devices/microtvm/link.h"
#include "devices/project/template.h"
#include "support/diagnostic.h"
#include "support/process.h"
#include "tests/runner/scripted_model.h"
#include "tests/runner/stand_ins.h"

namespace ingot {
namespace {

using namespace std::chrono_literals;
using namespace std::string_literals;
using microtvm::EncodeFrame;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

std::vector<std::string> PayloadsIn(std::string_view bytes) {
  microtvm::FrameDecoder decoder;
  std::vector<std::string> payloads;
  for (const char byte : bytes) {
    if (auto payload = decoder.Push(byte)) payloads.push_back(*payload);
  }
  return payloads;
}

TEST(Frames, AreThoseOfMicroTvm) {
  EXPECT_EQ(EncodeFrame("\0\0\2"s), "\xFF\xFD\3\0\0\0\0\0\2\x66\x77"s);
  EXPECT_EQ(EncodeFrame("\x2A\0\0\1"s), "\xFF\xFD\4\0\0\0\x2A\0\0\1\xCE\x86"s);
}

TEST(Frames, SurviveEscapesAndTheirNeighboursDamage) {
  for (int byte = 0; byte < 256; ++byte) {
    const std::string payload = "\xFF\xFD" + std::string(byte, static_cast<char>(byte));
    const std::string frame = EncodeFrame(payload);
    EXPECT_THAT(PayloadsIn("boot\xFF" + frame + frame.substr(0, 7) + "\xFE" + frame),
                ElementsAre(payload, payload));
  }
}

TEST(Base85, IsPythons) {
  EXPECT_EQ(microtvm::EncodeBase85("hello\xFF"), "Xk~0{Z~p");
  EXPECT_EQ(microtvm::DecodeBase85("Xk~0{Z~p"), "hello\xFF");
  EXPECT_THROW(microtvm::DecodeBase85("a\"b"), Error);
}

// Real host-driven firmware behind a pseudo-terminal, on a line that a test can tamper with.
class TamperedBoard {
 public:
  enum Direction { kToBoard, kToHost };
  // Takes a frame's payload and returns the bytes to send in its place.
  using Tamper = std::function<std::string(Direction, std::string payload)>;

  explicit TamperedBoard(Path firmware) : firmware_(std::move(firmware)) {
    const int master = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
    unlockpt(master);
    port_ = ptsname(master);
    // Held open, so that the line stays up while the host reconnects.
    held_ = FileDescriptor(open(port_.c_str(), O_RDWR | O_NOCTTY | O_CLOEXEC));
    termios raw{};
    cfmakeraw(&raw);
    tcsetattr(held_.get(), TCSANOW, &raw);
    line_.emplace(master, master);
    // Not on the thread: that would read the environment while a test changes it.
    process_.emplace(Command{.argv = {firmware_}});
    thread_ = std::jthread([this](const std::stop_token& stop) {
      while (!stop.stop_requested()) Relay();
    });
  }

  std::string device() const { return "serial:" + port_; }
  void Restart() { restart_ = true; }
  void SetTamper(Tamper tamper) {
    const std::lock_guard lock(mutex_);
    tamper_ = std::move(tamper);
  }

 private:
  void Relay() {
    if (restart_.exchange(false)) process_.emplace(Command{.argv = {firmware_}});
    for (const Direction direction : {kToBoard, kToHost}) {
      Stream& from = direction == kToBoard ? static_cast<Stream&>(*line_) : *process_;
      Stream& to = direction == kToHost ? static_cast<Stream&>(*line_) : *process_;
      for (const char byte : from.Read(4096, DeadlineAfter(1ms)).value_or("")) {
        const auto payload = decoders_[direction].Push(byte);
        if (!payload) continue;
        const std::lock_guard lock(mutex_);
        to.Write(tamper_ ? tamper_(direction, *payload) : EncodeFrame(*payload), DeadlineAfter(1s));
      }
    }
  }

  const Path firmware_;
  std::string port_;
  FileDescriptor held_;
  std::optional<DescriptorStream> line_;
  std::optional<Process> process_;
  microtvm::FrameDecoder decoders_[2];
  std::atomic<bool> restart_ = false;
  std::mutex mutex_;
  Tamper tamper_;
  std::jthread thread_;
};

class Serial : public testing::Test {
 protected:
  static constexpr char kCountingSum[] = "y[0] = x[0] + x[1]; y[1] = ++*state;";

  Path BuildFirmware() {
    ProjectTemplate::BuiltIn("bare").Generate(temp_ / "project", {.models = {model_}});
    OpenProject(temp_ / "project")->Build();
    return temp_ / "project/build/firmware.elf";
  }
  std::unique_ptr<Runner> Connect(std::chrono::milliseconds timeout = 3s) {
    return LoadRunner({model_}, {.device = board_.device(), .timeout = timeout});
  }

  const TempDir temp_;
  CompiledModel model_ = WriteScriptedModel(temp_ / "out", kCountingSum);
  TamperedBoard board_{BuildFirmware()};
};

TEST_F(Serial, NoiseCostsTimeButNeverARunOrAValue) {
  board_.SetTamper([random = std::mt19937(5)](auto, const std::string& payload) mutable {
    std::string frame = EncodeFrame(payload);
    switch (random() % 40) {
      case 0:
        return ""s;
      case 1:
        frame[random() % frame.size()] ^= 1 << random() % 8;
        return frame;
      case 2:
        return frame.substr(0, random() % frame.size());
      default:
        return random() % 4 == 0 ? "\xFF\xFDnoise\r\n" + frame : frame;
    }
  });
  const auto runner = Connect();
  for (int run = 1; run <= 12; ++run) {
    EXPECT_THAT(runner->Infer({IntPair(run, -1)}), ElementsAre(IntPair(run - 1, run)));
  }
}

TEST_F(Serial, DamageThatPassesTheFramesChecksumIsCaught) {
  // The first copy of the input, and then the first copy of the output, change on the way.
  board_.SetTamper([damaged = 0](TamperedBoard::Direction direction, std::string payload) mutable {
    const Tensor tensor =
        direction == TamperedBoard::kToBoard ? IntPair(400, 700) : IntPair(1100, 1);
    if (damaged == direction && payload.ends_with(tensor.bytes().view())) {
      ++damaged;
      payload.back() ^= 1;
    }
    return EncodeFrame(payload);
  });
  EXPECT_THAT(Connect()->Infer({IntPair(400, 700)}), ElementsAre(IntPair(1100, 1)));
}

TEST_F(Serial, ARestartIsRiddenOutUnlessItLostState) {
  const auto stateful = [&] {
    const auto runner = Connect();
    runner->Infer({IntPair(4, 7)});
    board_.Restart();
    EXPECT_THAT([&] { runner->Run(); }, ThrowsMessage<Error>(HasSubstr("state is lost")));
    EXPECT_THAT(runner->Infer({IntPair(4, 7)}), ElementsAre(IntPair(11, 1)));
  };
  stateful();
  // Also when the board's own word of its restart does not arrive.
  board_.SetTamper([](auto, const std::string& p) { return p[2] == 2 ? "" : EncodeFrame(p); });
  stateful();

  model_.state_bytes = 0;
  const auto runner = Connect();
  runner->Infer({IntPair(1, 1)});
  board_.Restart();
  EXPECT_EQ(runner->Infer({IntPair(4, 7)})[0].ToInts()[0], 11);
}

TEST_F(Serial, ASilentBoardAWrongModelAndAWrongPortAreErrors) {
  model_ = WriteScriptedModel(temp_ / "out", "y[0] = 1;");
  EXPECT_THAT([&] { Connect(); }, ThrowsMessage<Error>(HasSubstr("not built from this model")));
  board_.SetTamper([](const auto&, const auto&) { return ""; });
  EXPECT_THAT([&] { Connect(200ms); }, ThrowsMessage<Error>(HasSubstr("did not answer within")));
  EXPECT_THAT([&] { LoadRunner({model_}, {.device = "serial:" + (temp_ / "tty").string()}); },
              ThrowsMessage<Error>(HasSubstr("cannot open the port")));
}

TEST_F(Serial, FlashesAKnownBoardOnlyIfItRunsSomethingElse) {
  const ScopedVariable path = UseStandIns();
  const ScopedVariable flash("FAKE_BOARD", temp_.path());
  const RunnerOptions options{.device = board_.device(), .board = "nucleo_f746zg"};
  const auto model = [&](const char* body) {
    return WriteScriptedModel(temp_ / "m7", body, "cortex-m7", R"("-mcpu=cortex-m7")");
  };
  LoadRunner({model(kCountingSum)}, options);
  EXPECT_FALSE(exists(temp_ / "firmware.elf"));

  // The stand-in takes the firmware but cannot start it, and that is noticed.
  EXPECT_THAT([&] { LoadRunner({model("y[0] = 2;")}, options); },
              ThrowsMessage<Error>(HasSubstr("not built from this model")));
  EXPECT_THAT(ReadFile(temp_ / "net.c"), HasSubstr("y[0] = 2;"));
  EXPECT_EQ(ReadFile(temp_ / "arguments"),
            "-f board/st_nucleo_f7.cfg -c program build/firmware.elf verify reset exit\n");
}

}  // namespace
}  // namespace ingot
