#pragma once

#include <array>
#include <chrono>
#include <filesystem>
#include <string_view>

#include <fusde/gan/trainer.hpp>

namespace fusde {

/// The files of a training run. While this lives, no other run can have the folder.
class RunFolder {
 public:
  enum class Mode { kNew, kOverwrite, kResume };

  static constexpr std::string_view kModel = "model.safetensors";
  static constexpr std::string_view kCheckpoint = "checkpoint.safetensors";
  static constexpr std::string_view kSettings = "settings.toml";
  static constexpr std::string_view kReport = "report.html";
  static constexpr std::string_view kMetrics = "metrics.json";
  /// It is there while the model and its report are still those of the run that is being replaced.
  static constexpr std::string_view kReplacing = "model-is-of-the-run-before";
  static constexpr std::array kFiles{kModel, kCheckpoint, kSettings, kReport, kMetrics, kReplacing};

  /// Throws FileError if the folder does not suit the mode, and makes nothing yet. Of a team, only the first writes.
  RunFolder(std::filesystem::path path, Mode mode, double checkpoint_seconds, const TeamPtr& team = nullptr);
  RunFolder(const RunFolder&) = delete;
  RunFolder& operator=(const RunFolder&) = delete;
  ~RunFolder();

  bool writes() const { return writes_; }
  /// The options with which to read the run's data, given those of today's command.
  TableOptions reading(const TableOptions& given) const;
  /// Resumes the trainer, or starts the folder from it.
  void begin(Trainer& trainer);
  /// Writes a checkpoint and the best model so far. The model of a replaced run stays until this one is done.
  void save(const Trainer& trainer);
  void save_if_due(const Trainer& trainer);

 private:
  using Clock = std::chrono::steady_clock;

  void claim();
  void remove_partial_files() const;

  std::filesystem::path path_;
  Mode mode_;
  std::chrono::duration<double> period_;
  bool writes_;
  int lock_ = -1;
  Clock::time_point saved_;
};

}  // namespace fusde
