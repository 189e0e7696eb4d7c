// The fusde program, run as users run it.
#include <fcntl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <sstream>
#include <thread>

#include <nlohmann/json.hpp>

#include <fusde/autodiff/ops.hpp>
#include <fusde/core/error.hpp>
#include <fusde/core/npy.hpp>
#include <fusde/core/philox.hpp>
#include <fusde/core/safetensors.hpp>
#include <fusde/kernels/devices.hpp>

#include "support/checks.hpp"
#include "support/models.hpp"

#ifndef FUSDE_MPIEXEC
#define FUSDE_MPIEXEC ""
#endif
#define FUSDE_PANEL_CHANNELS "price,high,rain,sky,weight,twin,total"

namespace fusde {
namespace {

using namespace std::chrono_literals;

struct Outcome {
  int status;  // or minus the signal that ended it
  std::string out;
  std::string errors;
  long peak_kib;
};

class Cli : public testing::Test {
 protected:
  static constexpr const char* kTrain =
      "train ou.npy --device cpu --state 4 --width 4 --statistics-batch 16 --batch 8 ";

  void SetUp() override { succeed("simulate ou --paths 60 --points 8 --out ou.npy"); }

  // Runs in the scratch folder. Arguments are split at spaces. If they begin with "mpi ", two processes run them.
  pid_t start(const std::string& arguments, rlim_t largest_file = RLIM_INFINITY) const {
    std::istringstream stream(arguments);
    std::vector<std::string> words{FUSDE_PROGRAM};
    if (arguments.starts_with("mpi ")) {
      words = {FUSDE_MPIEXEC, "--allow-run-as-root", "--oversubscribe", "-n", "2", FUSDE_PROGRAM};
      stream.ignore(4);
    }
    std::copy(std::istream_iterator<std::string>(stream), {}, std::back_inserter(words));
    std::vector<char*> argv(words.size() + 1);
    std::ranges::transform(words, argv.begin(), [](std::string& word) { return word.data(); });
    const std::string folder = scratch / "";
    const std::array<std::string, 2> logs{logs_ / "out", logs_ / "errors"};
    const pid_t child = fork();
    if (child != 0) return child;
    const rlimit limit{largest_file, largest_file};
    std::signal(SIGXFSZ, SIG_IGN);
    if (chdir(folder.c_str()) == 0 && dup2(creat(logs[0].c_str(), 0600), 1) == 1 &&
        dup2(creat(logs[1].c_str(), 0600), 2) == 2 && setrlimit(RLIMIT_FSIZE, &limit) == 0) {
      execv(argv[0], argv.data());
    }
    _exit(127);
  }

  Outcome finish(pid_t child) const {
    int status = 0;
    rusage usage{};
    wait4(child, &status, 0, &usage);
    return {WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status), file_content(logs_ / "out"),
            file_content(logs_ / "errors"), usage.ru_maxrss};
  }

  Outcome succeed(const std::string& arguments) const {
    Outcome outcome = finish(start(arguments));
    EXPECT_EQ(outcome.status, 0) << arguments << ": " << outcome.errors;
    return outcome;
  }

  void expect_refusal(const std::string& arguments, const std::string& cause,
                      rlim_t largest_file = RLIM_INFINITY) const {
    const std::vector<std::string> before = scratch.names();
    const Outcome outcome = finish(start(arguments, largest_file));
    EXPECT_GT(outcome.status, 0) << arguments;
    EXPECT_NE(outcome.errors.find(cause), std::string::npos) << arguments << ": " << outcome.errors;
    EXPECT_EQ(scratch.names(), before) << arguments;
  }

  void await(const std::string& name) const {
    for (int i = 0; i < 30'000 && !std::filesystem::exists(scratch / name); ++i) std::this_thread::sleep_for(1ms);
  }

  // Resumes, in the folder "run", a checkpoint under formats/. `data` begins with the name of its table there.
  void resume_saved(const std::string& checkpoint, const std::string& data) const {
    namespace fs = std::filesystem;
    fs::create_directory(scratch / "run");
    fs::copy(fixture("formats") / (checkpoint + ".safetensors"), scratch / "run/checkpoint.safetensors",
             fs::copy_options::overwrite_existing);
    fs::copy(fixture("formats") / data.substr(0, data.find(' ')), scratch / "");
    scratch.write("settings.toml", read_safetensors(scratch / "run/checkpoint.safetensors").metadata.at("settings"));
    succeed("train " + data + " --config settings.toml --device cpu --out run --resume");
  }

  std::string content(const std::string& name) const { return file_content(scratch / name); }

  Scratch scratch;

 private:
  Scratch logs_;
};

TEST_F(Cli, TrainsSamplesAndEvaluates) {
  succeed(message(kTrain, "--steps 20 --out run --threads 1"));
  succeed("train ou.npy --device cpu --config run/settings.toml --out again --threads 3");
  EXPECT_EQ(content("again/model.safetensors"), content("run/model.safetensors"));
  EXPECT_EQ(nlohmann::json::parse(content("run/metrics.json"))["training"]["steps"], 20);

  succeed("sample run/model.safetensors --paths 20000 --seed 3 --out all.npy --threads 1");
  succeed("sample run/model.safetensors --paths 3 --first-path 16383 --seed 3 --out part.npy");
  const Array all = read_npy(scratch / "all.npy");
  EXPECT_EQ(all.shape(), (Shape{20000, 8, 1}));
  const std::vector<float> values = all.values<float>();
  EXPECT_EQ(read_npy(scratch / "part.npy").values<float>(),
            std::vector(&values[Index{16383} * 8], &values[Index{16386} * 8]));

  succeed("sample run/model.safetensors --paths 3 --seed 3 --out part.csv");
  const nlohmann::json summary = nlohmann::json::parse(succeed("inspect part.csv --json").out);
  EXPECT_EQ(summary["paths"], 3);
  EXPECT_EQ(summary["channels"][0]["last"].get<float>(), values[23]);
  for (const char* source : {"run/model.safetensors", "all.npy"}) {
    EXPECT_EQ(nlohmann::json::parse(
                  succeed(message("evaluate ", source, " ou.npy --json --learning-paths 0")).out)["verdict"],
              "fail");
  }
}

TEST_F(Cli, PricesStayPositiveStartWhereAskedAndNamesStayText) {
  std::string table = "site,<script>\n";
  double price = 1;
  for (Index row = 0; row < 400; ++row) table += message("=cmd,", price *= 1.01 + 0.02 * uniform_draw(1, row), '\n');
  scratch.write("prices.csv", table);
  succeed("train prices.csv --label site --window 4 --steps 10 --out run");
  EXPECT_EQ(content("run/report.html").find("<script"), std::string::npos);
  EXPECT_NE(content("run/report.html").find("&#60;script&#62;"), std::string::npos);
  succeed("sample run/model.safetensors --paths 1 --start 12.5 --out one.csv");
  EXPECT_TRUE(content("one.csv").starts_with("path,time,label,<script>\n0,0,'=cmd,12.5\n")) << content("one.csv");
  expect_refusal("sample run/model.safetensors --paths 1 --start=-1 --out bad.csv", "cannot start at -1");
  expect_refusal("train prices.csv --out other", "--window");
}

TEST_F(Cli, ContinuesAHistoryWhicheverWayItsRowsRun) {
  std::vector<std::string> rows;
  double price = 1;
  for (Index row = 0; row < 400; ++row)
    rows.push_back(message(row, ',', price *= 1.01 + 0.02 * uniform_draw(1, row), ',', uniform_draw(2, row)));
  scratch.write("prices.csv", "time,Price,Rate\n" + join(rows, "\n"));
  std::ranges::reverse(rows);
  scratch.write("latest.csv", "Time,price,rate\n" + join(std::span(rows).first(9), "\n"));
  succeed("train prices.csv --window 4 --context 5 --condition rate --steps 10 --out run");
  const std::string sample = "sample run/model.safetensors --paths 5 --condition 0.5 ";
  succeed(sample + "--history prices.csv --out a.npy");
  succeed(sample + "--history latest.csv --out b.npy");
  EXPECT_EQ(content("a.npy"), content("b.npy"));
  const Array futures = read_npy(scratch / "a.npy");
  EXPECT_EQ(futures.shape(), (Shape{5, 4, 1}));
  EXPECT_NEAR(futures.values<double>()[0] / price, 1, 0.2);
  EXPECT_NE(succeed("evaluate run/model.safetensors prices.csv --window 4 --learning-paths 0")
                .out.find("forecast_coverage_90"),
            std::string::npos);
  expect_refusal(sample + "--out c.npy", "--history FILE");
  succeed("sample run/model.safetensors --paths 5 --history latest.csv --out c.npy");
  succeed(message("sample run/model.safetensors --paths 5 --history latest.csv --out d.npy --condition ",
                  rows[0].substr(rows[0].rfind(',') + 1)));
  EXPECT_EQ(content("c.npy"), content("d.npy"));
  expect_refusal("sample run/model.safetensors --paths 5 --history latest.csv --condition 1,2 --out e.npy",
                 "1 conditions (Rate)");
}

TEST_F(Cli, TwoProcessesTrainSampleAndResumeAsOneDoes) {
  if (std::string_view(FUSDE_MPIEXEC).empty()) GTEST_SKIP() << "this build has no MPI";
  const std::string train = "train ou.npy --device cpu --steps 10 --out ";
  succeed(train + "one");
  succeed("mpi " + train + "two");
  for (const auto& [name, array] : read_safetensors(scratch / "one/model.safetensors").arrays) {
    const std::vector<double> other =
        read_safetensors(scratch / "two/model.safetensors").arrays.at(name).values<double>();
    for (std::size_t i = 0; const double weight : array.values<double>())
      ASSERT_NEAR(other.at(i++), weight, 1e-5) << name;
  }
  succeed("sample two/model.safetensors --paths 20001 --out one.npy");
  succeed("mpi sample two/model.safetensors --paths 20001 --out two.npy");
  EXPECT_EQ(content("one.npy"), content("two.npy"));
  expect_refusal("mpi " + train + "two", "--overwrite");

  const std::string longer = message(kTrain, "--steps 3000 --checkpoint-every 0.002 --out run");
  const auto saved_step = [&] {
    return nlohmann::json::parse(read_safetensors(scratch / "run/checkpoint.safetensors").metadata.at("now"))["step"]
        .get<int>();
  };
  int step = 0;
  for (const std::string& command : {longer, "mpi " + longer + " --resume"}) {
    const pid_t child = start(command);
    await("run/checkpoint.safetensors");
    for (int i = 0; i < 30'000 && saved_step() == step; ++i) std::this_thread::sleep_for(1ms);
    kill(child, SIGTERM);
    finish(child);
    EXPECT_GT(saved_step(), step) << command;
    step = saved_step();
  }
  succeed(longer + " --resume");
  EXPECT_EQ(saved_step(), 3000);
}

TEST_F(Cli, BadInputIsNamedAndLeavesNothing) {
  succeed(message(kTrain, "--steps 2 --out run"));
  expect_refusal("train absent.csv --out new", "absent.csv: No such file");
  expect_refusal("train ou.npy --out new --steps 0", "'steps'");
  expect_refusal("train ou.npy --out new --seed -1", "non-negative");
  expect_refusal("train ou.npy --out new --solver rk4", "euler, midpoint");
  expect_refusal("train ou.npy --out run", "--overwrite");
  expect_refusal("train ou.npy --out run --resume", "was started with 'state = 4'");
  expect_refusal("sample ou.npy --paths 1 --out x.npy", "not a safetensors file");
  expect_refusal("sample run/checkpoint.safetensors --paths 1 --out x.npy", "but a fusde-checkpoint");
  expect_refusal("sample run/model.safetensors --paths 0 --out x.npy", "--paths");
  expect_refusal("sample run/model.safetensors --paths 1 --out x.txt", ".npy or .csv");
  expect_refusal("sample run/model.safetensors --paths 1 --label a --out x.npy", "without labels");
  expect_refusal("sample run/model.safetensors --paths 9000000000000 --out x.npy", "MiB");
  expect_refusal("sample run/model.safetensors --paths 9000 --out x.npy", "File too large", 4000);
}

TEST_F(Cli, NoCommandWritesOverWhatItReads) {
  succeed("simulate ou --paths 1 --points 200 --out d.csv");
  succeed("train d.csv --channels x --window 4 --context 2 --steps 2 --device cpu --out run");
  std::filesystem::create_symlink("d.csv", scratch / "link.csv");
  const std::string cause = "this command reads it";
  expect_refusal("sample run/model.safetensors --history d.csv --paths 1 --out run/../d.csv", cause);
  expect_refusal("sample run/model.safetensors --history link.csv --paths 1 --out d.csv", cause);
  expect_refusal("evaluate run/model.safetensors d.csv --report d.csv", cause);
  expect_refusal("evaluate run/model.safetensors d.csv --report run/model.safetensors", cause);
  expect_refusal("train ou.npy --config run/settings.toml --out run --overwrite", cause);
}

TEST_F(Cli, AFailedWriteToStandardOutputIsAnError) {
  const Outcome outcome = finish(start("inspect ou.npy --json", 100));
  EXPECT_EQ(outcome.status, 1);
  EXPECT_NE(outcome.errors.find("standard output"), std::string::npos);
}

TEST_F(Cli, AnArrayPastTheLimitIsRefusedFromItsHeader) {
  const std::string header = npy_header({(Index{1} << 30) + 1}, DType::kFloat32);
  scratch.write("huge.npy", header);
  std::filesystem::resize_file(scratch / "huge.npy", header.size() + (std::size_t{4} << 30) + 4);
  const Outcome outcome = finish(start("inspect huge.npy"));
  EXPECT_NE(outcome.errors.find("1073741825 values, and the limit is 2^30"), std::string::npos) << outcome.errors;
  EXPECT_LT(outcome.peak_kib, 2'000'000);
}

TEST_F(Cli, ARunHoldsItsFolderAndKeepsTheOldModelUntilItEnds) {
  succeed(message(kTrain, "--steps 2 --out run"));
  const std::string old_model = content("run/model.safetensors");
  const std::string train = message(kTrain, "--steps 1500 --checkpoint-every 0.002 --out run ");
  const pid_t child = start(train + "--overwrite");
  await("run/model-is-of-the-run-before");
  kill(child, SIGSTOP);
  expect_refusal(train + "--overwrite", "another run is using");
  expect_refusal(train + "--resume", "another run is using");
  kill(child, SIGCONT);
  for (const std::string first = content("run/settings.toml");
       first.find("steps = 1500") == std::string::npos && content("run/settings.toml") == first;)
    std::this_thread::sleep_for(1ms);
  std::this_thread::sleep_for(50ms);
  kill(child, SIGKILL);
  if (finish(child).status != 0) {
    EXPECT_EQ(content("run/model.safetensors"), old_model);
  }
  succeed(train + "--resume");
  EXPECT_NE(content("run/model.safetensors"), old_model);
  EXPECT_FALSE(std::filesystem::exists(scratch / "run/model-is-of-the-run-before"));
}

TEST_F(Cli, ADamagedCheckpointIsRefused) {
  const std::string train = message(kTrain, "--steps 2 --out run");
  succeed(train);
  std::string bytes = content("run/checkpoint.safetensors");
  bytes[bytes.size() - 4] ^= 1;
  scratch.write("run/checkpoint.safetensors", bytes);
  expect_refusal(train + " --resume", "checkpoint.safetensors: the file is damaged");
}

TEST_F(Cli, SamplingMemoryDoesNotGrowWithThePaths) {
  succeed(message(kTrain, "--steps 2 --out run"));
  const long few = succeed("sample run/model.safetensors --device cpu --paths 50000 --out x.npy").peak_kib;
  EXPECT_LT(succeed("sample run/model.safetensors --device cpu --paths 1000000 --out x.npy").peak_kib, few + 10'000);
}

// These checkpoints are of finished runs, so later changes to training leave the expected paths alone.
TEST_F(Cli, ACheckpointOfEachVersionGivesItsModel) {
  for (const auto& [version, data, model] :
       {std::tuple{"v1", "data.csv --label site --window 4", "v1"},
        {"v2", "panel.csv --id id --label site,kind --condition age --channels " FUSDE_PANEL_CHANNELS, "v3"}}) {
    resume_saved(message("checkpoint-", version), data);
    succeed(message("sample run/model.safetensors --paths 16 --seed 7 --out paths.npy",
                    model[1] == '3' ? " --start drawn" : ""));
    EXPECT_LT(
        relative_error(comparable(read_npy(scratch / "paths.npy").values<double>()),
                       comparable(read_npy(fixture(message("formats/model-", model, "-seed-7.npy"))).values<double>())),
        1e-5)
        << version;
  }
}

// 0.3.0 was stopped in the warm start of a forecaster. Its own run to the end gave the model that this one is held to.
TEST_F(Cli, AnUnfinishedVersion1RunFinishesWell) {
  resume_saved("checkpoint-v1-unfinished", "long.csv --label site --window 4 --context 2 --condition rate");
  const Model resumed = Model::load(scratch / "run/model.safetensors", cpu_device());
  const Model expected = Model::load(fixture("formats/model-v2-of-unfinished.safetensors"), cpu_device());
  for (const Index i : {0, 1}) EXPECT_NEAR(resumed.channels[i].scale / expected.channels[i].scale, 1, 1e-9);
  EXPECT_LT(relative_error(resumed.conditioning.gains, expected.conditioning.gains), 1e-9);
  const SampleOptions options{.label = "north", .history = {100, 2, 101, 3}, .conditions = {0.5}};
  const auto moves = [&](const Model& model) {
    return difference(Tensor(model.sample({0, 2000}, options), cpu_device()), 1);
  };
  EXPECT_LT(relative_error(moves(resumed), moves(expected)), 0.1);
  // The checkpoint that it wrote holds the old description.
  succeed(
      "train long.csv --label site --window 4 --context 2 --condition rate --config settings.toml --device cpu --out "
      "run --resume");
}

TEST_F(Cli, ACsvOfSamplesHasTextsConditionsAndEnds) {
  std::filesystem::copy(fixture("formats/model-v3.safetensors"), scratch / "model.safetensors");
  succeed("sample model.safetensors --paths 200 --label kind=a --out x.csv");
  const std::string text = content("x.csv");
  EXPECT_TRUE(text.starts_with("path,time,site,kind,age," FUSDE_PANEL_CHANNELS "\n")) << text.substr(0, 200);
  EXPECT_NE(text.find(",sun,"), std::string::npos);
  EXPECT_EQ(text.find(",b,"), std::string::npos);
  EXPECT_EQ(text.find("nan"), std::string::npos);
  EXPECT_LT(std::ranges::count(text, '\n'), 200 * 7);
  EXPECT_NE(succeed("inspect model.safetensors").out.find("never below price"), std::string::npos);
  succeed("sample model.safetensors --paths 2 --float64 --full-length --out x.npy");
  EXPECT_TRUE(read_npy(scratch / "x.npy").dtype() == DType::kFloat64 && read_npy(scratch / "x.npy").all_finite());
}

TEST_F(Cli, AModelRemembersItsRulesAndHowItsTableWasRead) {
  std::string table = "t,x\n";
  for (Index row = 0; row < 1200; ++row)
    table += message(row, ',', row % 50 == 7 ? -5 : uniform_draw(1, row) - 0.5, '\n');
  scratch.write("table.csv", table);
  succeed(
      "train table.csv --window 4 --missing -5 --split-at 1000 --rule x:max=0.25 --rule x:step=0.25 --steps 5 --out "
      "run");
  succeed("train table.csv --window 4 --missing -5 --split-at 1000 --config run/settings.toml --out run --resume");
  EXPECT_NE(succeed("inspect run/model.safetensors").out.find("at most 0.25; multiples of 0.25"), std::string::npos);
  const nlohmann::json report = nlohmann::json::parse(
      succeed("evaluate run/model.safetensors table.csv --held-out --learning-paths 0 --json").out);
  EXPECT_EQ(report["real_paths"], 25);
  EXPECT_NE(report["notes"].dump().find("never saw"), std::string::npos);
}

TEST_F(Cli, AKilledRunResumesBitForBit) {
  const std::string train = message(kTrain, "--steps 1500 --checkpoint-every 0.002 ");
  succeed(train + "--out whole");
  pid_t child = start(train + "--out run");
  await("run/model.safetensors");
  kill(child, SIGTERM);
  const Outcome stopped = finish(child);
  EXPECT_EQ(stopped.status, 128 + SIGTERM);
  EXPECT_NE(stopped.errors.find("--resume"), std::string::npos);

  const std::string saved = content("run/checkpoint.safetensors");
  expect_refusal(train + "--out run --resume", "File too large", 4000);
  EXPECT_EQ(content("run/checkpoint.safetensors"), saved);
  for (Seed round = 0; round < 8; ++round) {
    child = start(train + "--out run --resume");
    std::this_thread::sleep_for(1ms * (20 + split_seed(1, round) % 80));
    kill(child, SIGKILL);
    const int status = finish(child).status;
    EXPECT_TRUE(status == -SIGKILL || status == 0) << status;
  }
  succeed(train + "--out run --resume");
  EXPECT_EQ(content("run/model.safetensors"), content("whole/model.safetensors"));
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(scratch / "run"), {}), 5);
}

}  // namespace
}  // namespace fusde
