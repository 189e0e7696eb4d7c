#include <algorithm>
#include <iostream>

#include <fusde/core/file.hpp>
#include <fusde/core/names.hpp>
#include <fusde/gan/report.hpp>
#include <fusde/gan/trainer.hpp>

#include "commands.hpp"
#include "console.hpp"
#include "summary.hpp"

namespace fusde::cli {
namespace {

namespace fs = std::filesystem;

constexpr const char* kModel = "model.safetensors";
constexpr const char* kCheckpoint = "checkpoint.safetensors";
constexpr const char* kSettings = "settings.toml";
constexpr const char* kReport = "report.html";
constexpr const char* kMetrics = "metrics.json";
constexpr std::array kRunFiles{kModel, kCheckpoint, kSettings, kReport, kMetrics};

void check_folder(const TrainCommand& command) {
  const fs::path& out = command.out;
  require<FileError>(!fs::exists(out) || fs::is_directory(out), out.string(), " is not a folder");
  if (command.resume)
    return require<FileError>(fs::exists(out / kCheckpoint), "there is no run to resume in ", out.string());
  for (const char* name : kRunFiles) {
    require<FileError>(command.overwrite || !fs::exists(out / name), (out / name).string(),
                       " exists; go on with --resume, replace the run with --overwrite, or choose another --out");
  }
}

// Also clears what a killed run was in the middle of writing.
void prepare_folder(const TrainCommand& command, const Trainer& trainer) {
  fs::create_directories(command.out);
  for (const fs::directory_entry& entry : fs::directory_iterator(command.out)) {
    const std::string owner = entry.path().stem().stem().string();
    if (entry.path().extension() == ".partial" && std::ranges::count(kRunFiles, owner) > 0) fs::remove(entry);
  }
  if (command.resume) return;
  write_safetensors(command.out / kCheckpoint, trainer.checkpoint());
  for (const char* stale : {kModel, kReport, kMetrics}) fs::remove(command.out / stale);
  write_file(command.out / kSettings, to_config(trainer.settings()));
}

void resume(Trainer& trainer, const fs::path& folder) try {
  trainer.resume(read_safetensors(folder / kCheckpoint));
} catch (const std::invalid_argument& error) {
  throw FileError(message((folder / kCheckpoint).string(), ": ", error.what(), " (--config ",
                          (folder / kSettings).string(), " gives the run's settings)"));
}

// The two phases cost different amounts, so each has its own pace.
class TimeEstimate {
 public:
  void add(bool warming, double seconds) {
    Phase& phase = warming ? warm_ : main_;
    phase = {phase.seconds + seconds, phase.steps + 1};
  }

  double left(const TrainStatus& status) const {
    constexpr double kUsualRatio = 3;
    const double warm_pace = warm_.seconds / std::max(1.0, warm_.steps);
    const double main_pace = main_.steps > 0 ? main_.seconds / main_.steps : kUsualRatio * warm_pace;
    const Index main_start = std::max(status.step, status.warm_steps);
    return warm_pace * static_cast<double>(main_start - status.step) +
           main_pace * static_cast<double>(status.steps - main_start);
  }

 private:
  struct Phase {
    double seconds = 0;
    double steps = 0;
  };
  Phase warm_;
  Phase main_;
};

// Signals reach a team's members at different moments, and they must all stop at the same step.
int agreed_signal(const TeamPtr& team) {
  return team == nullptr ? SignalWatch::received()
                         : static_cast<int>(std::ranges::max(gather_numbers(*team, SignalWatch::received())));
}

bool leads(const TeamPtr& team) { return team == nullptr || team->rank() == 0; }

void run_to_end(Trainer& trainer, const TrainCommand& command, const TeamPtr& team) {
  const TrainStatus& status = trainer.status();
  const SignalWatch watch;
  ProgressLine progress;
  TimeEstimate estimate;
  Stopwatch since_checkpoint;
  const auto save = [&] {
    if (!leads(team)) return;
    write_safetensors(command.out / kCheckpoint, trainer.checkpoint());
    if (status.best_step > 0) trainer.model().save(command.out / kModel);
    since_checkpoint = {};
  };
  while (!status.done() && agreed_signal(team) == 0) {
    const bool warming = status.step < status.warm_steps;
    const Stopwatch clock;
    trainer.step();
    estimate.add(warming, clock.seconds());
    if (since_checkpoint.seconds() >= command.checkpoint_seconds) save();
    if (!leads(team) || !progress.due()) continue;
    progress.show(
        message("step ", status.step, "/", status.steps, " (",
                warming ? "warm start" : name_of(kLossNames, trainer.settings().loss), ")",
                status.history.empty() ? "" : ", validation score " + number_text(status.history.back().score),
                ", about ", duration_text(estimate.left(status)), " left"));
  }
  save();
  if (const int signal = agreed_signal(team); signal != 0) {
    throw Interrupted(signal, message("stopped and saved at step ", status.step, "; add --resume to go on"));
  }
}

DataOptions data_options(const TrainCommand& command) try {
  DataOptions options = command.data;
  if (command.resume) options.table = reading_for(read_safetensors(command.out / kCheckpoint), options.table);
  return options;
} catch (const std::invalid_argument& error) {
  throw FileError(message((command.out / kCheckpoint).string(), ": ", error.what()));
}

}  // namespace

void run(const TrainCommand& command) {
  const Stopwatch clock;
  const TeamPtr team = command.device.join_team();
  const DevicePtr device = command.device.open();
  if (leads(team)) check_folder(command);
  const LoadedData loaded = load_paths(data_options(command));
  if (leads(team)) print_summary(std::cout, loaded);
  Trainer trainer(loaded.data, loaded.split, command.settings, device, team);
  if (command.resume) resume(trainer, command.out);
  if (!leads(team)) return run_to_end(trainer, command, team);

  Report report{.title = command.out.string(), .notes = loaded.notes};
  const auto add_notes = [&](const std::vector<std::string>& notes) {
    for (const std::string& note : notes) std::cout << "note: " << printable(report.notes.emplace_back(note)) << '\n';
  };

  prepare_folder(command, trainer);
  print_description(std::cout, trainer.description());
  add_notes(trainer.notes());
  std::cout << "Training on " << device->description()
            << (team != nullptr ? message(", in each of ", team->size(), " processes") : "") << std::endl;
  run_to_end(trainer, command, team);
  const TrainStatus& status = trainer.status();
  add_notes({message("the model is the averaged generator of step ", status.best_step, " of ", status.steps)});
  add_notes(status.notes());
  std::cout << "Wrote " << (command.out / kModel).string() << " after " << duration_text(clock.seconds())
            << "; evaluating it" << std::endl;

  // A short run gets a short evaluation.
  const Index learning_paths = std::min<Index>(512, status.steps);
  report.assessment = evaluate_after_training(trainer.model(), loaded.data, loaded.split,
                                              {.seed = command.settings.seed, .learning_paths = learning_paths});
  report.training = &status;
  write_file(command.out / kMetrics, metrics_json(report));
  write_file(command.out / kReport, html_report(report));
  print_metrics(std::cout, report.assessment);
  std::cout << "Wrote " << (command.out / kReport).string() << '\n';
}

}  // namespace fusde::cli
