#include <algorithm>
#include <iostream>

#include <fusde/core/file.hpp>
#include <fusde/core/names.hpp>
#include <fusde/gan/report.hpp>
#include <fusde/gan/run_folder.hpp>

#include "commands.hpp"
#include "console.hpp"
#include "summary.hpp"

namespace fusde::cli {
namespace {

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

void run_to_end(Trainer& trainer, RunFolder& folder, const TeamPtr& team) {
  const TrainStatus& status = trainer.status();
  const SignalWatch watch;
  ProgressLine progress;
  TimeEstimate estimate;
  while (!status.done() && agreed_signal(team) == 0) {
    const bool warming = status.step < status.warm_steps;
    const Stopwatch clock;
    trainer.step();
    estimate.add(warming, clock.seconds());
    folder.save_if_due(trainer);
    if (!folder.writes() || !progress.due()) continue;
    progress.show(
        message("step ", status.step, "/", status.steps, " (",
                warming ? "warm start" : name_of(kLossNames, trainer.settings().loss), ")",
                status.history.empty() ? "" : ", validation score " + number_text(status.history.back().score),
                ", about ", duration_text(estimate.left(status)), " left"));
  }
  folder.save(trainer);
  if (const int signal = agreed_signal(team); signal != 0) {
    throw Interrupted(signal, message("stopped and saved at step ", status.step, "; add --resume to go on"));
  }
}

}  // namespace

void run(const TrainCommand& command) {
  const Stopwatch clock;
  const TeamPtr team = command.device.join_team();
  const DevicePtr device = command.device.open();
  using Mode = RunFolder::Mode;
  const Mode mode = command.resume ? Mode::kResume : command.overwrite ? Mode::kOverwrite : Mode::kNew;
  RunFolder folder(command.out, mode, command.checkpoint_seconds, team);
  DataOptions data = command.data;
  data.table = folder.reading(data.table);
  const LoadedData loaded = load_paths(data);
  if (folder.writes()) print_summary(std::cout, loaded);
  Trainer trainer(loaded.data, loaded.split, command.settings, device, team);
  folder.begin(trainer);
  if (!folder.writes()) return run_to_end(trainer, folder, team);

  Report report{.title = command.out.string(), .notes = loaded.notes};
  const auto add_notes = [&](const std::vector<std::string>& notes) {
    for (const std::string& note : notes) std::cout << "note: " << printable(report.notes.emplace_back(note)) << '\n';
  };

  print_description(std::cout, trainer.description());
  add_notes(trainer.notes());
  std::cout << "Training on " << device->description()
            << (team != nullptr ? message(", in each of ", team->size(), " processes") : "") << std::endl;
  run_to_end(trainer, folder, team);
  const TrainStatus& status = trainer.status();
  add_notes({message("the model is the averaged generator of step ", status.best_step, " of ", status.steps)});
  add_notes(status.notes());
  std::cout << "Wrote " << (command.out / RunFolder::kModel).string() << " after " << duration_text(clock.seconds())
            << "; evaluating it" << std::endl;

  // A short run gets a short evaluation.
  const EvaluationOptions options{.seed = command.settings.seed,
                                  .learning_paths = std::min<Index>(512, status.steps),
                                  .shows_real_paths = command.shows_real_paths};
  report.assessment = evaluate_after_training(trainer.model(), loaded.data, loaded.split, options);
  report.training = &status;
  write_file(command.out / RunFolder::kMetrics, metrics_json(report));
  write_file(command.out / RunFolder::kReport, html_report(report));
  print_metrics(std::cout, report.assessment);
  std::cout << "Wrote " << (command.out / RunFolder::kReport).string() << '\n';
}

}  // namespace fusde::cli
