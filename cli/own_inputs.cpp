#include "own_inputs.hpp"

#include <fusde/core/error.hpp>
#include <fusde/gan/run_folder.hpp>

namespace fusde::cli {
namespace {

void keep_apart(const std::filesystem::path& output, std::span<const std::filesystem::path> inputs) {
  for (const std::filesystem::path& input : inputs) {
    std::error_code absent;
    require<FileError>(!std::filesystem::equivalent(output, input, absent), "cannot write ", output.string(),
                       ": this command reads it", output == input ? "" : ", as " + input.string());
  }
}

}  // namespace

void protect_inputs(const Command& command) {
  if (const auto* train = std::get_if<TrainCommand>(&command)) {
    for (const std::string_view name : RunFolder::kFiles) {
      keep_apart(train->out / name, train->data.files);
      // A resumed run leaves its settings as they are.
      if (!train->resume || name != RunFolder::kSettings) keep_apart(train->out / name, train->configs);
    }
  } else if (const auto* sample = std::get_if<SampleCommand>(&command)) {
    keep_apart(sample->out, sample->history.files);
    keep_apart(sample->out, std::array{sample->model});
  } else if (const auto* evaluate = std::get_if<EvaluateCommand>(&command); evaluate != nullptr && evaluate->report) {
    keep_apart(*evaluate->report, evaluate->data.files);
    keep_apart(*evaluate->report, std::array{evaluate->model});
  }
}

}  // namespace fusde::cli
