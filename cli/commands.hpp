// Each command's arguments, and the function that carries it out.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <variant>

#include <fusde/gan/evaluate.hpp>
#include <fusde/gan/model.hpp>
#include <fusde/gan/settings.hpp>
#include <fusde/gan/simulate.hpp>

#include "data_input.hpp"

namespace fusde::cli {

struct DeviceOptions {
  std::string name = "auto";
  std::optional<int> threads;

  /// Null unless an MPI launcher started this process. It chooses the GPU, so it comes first.
  TeamPtr join_team() const;
  DevicePtr open() const;
};

struct TrainCommand {
  DataOptions data;
  DeviceOptions device;
  TrainSettings settings;
  std::vector<std::filesystem::path> configs;  ///< The files that the settings were read from.
  std::filesystem::path out;
  bool shows_real_paths = false;
  bool overwrite = false;
  bool resume = false;
  double checkpoint_seconds = 10;
};

struct EvaluateCommand {
  std::filesystem::path model;  ///< Or a .npy file of samples.
  DataOptions data;
  DeviceOptions device;
  EvaluationOptions options;
  bool json = false;
  std::optional<std::filesystem::path> report;
};

struct InspectCommand {
  DataOptions data;  ///< Or one model.
  Transform transform = Transform::kAuto;
  std::vector<std::string> rules;
  bool json = false;
};

struct SampleCommand {
  std::filesystem::path model;
  std::filesystem::path out;
  DeviceOptions device;
  PathRange paths;
  SampleOptions options;
  bool float64 = false;
  DataOptions history;  ///< With no files, there is none.
};

struct SimulateCommand {
  Process process = Process::kOu;
  std::filesystem::path out;
  PathRange paths;
  Index points = 64;
  Seed seed = 0;
};

/// The arguments asked for help, or were wrong; the text has been printed.
struct Exit {
  int status = 0;
};

using Command = std::variant<Exit, TrainCommand, EvaluateCommand, InspectCommand, SampleCommand, SimulateCommand>;

Command parse_arguments(int argc, const char* const* argv);

void run(const TrainCommand& command);
void run(const EvaluateCommand& command);
void run(const InspectCommand& command);
void run(const SampleCommand& command);
void run(const SimulateCommand& command);

}  // namespace fusde::cli
