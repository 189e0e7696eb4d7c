#include <fusde/gan/run_folder.hpp>

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

#include <fusde/core/error.hpp>
#include <fusde/core/file.hpp>

namespace fusde {

namespace fs = std::filesystem;

RunFolder::RunFolder(fs::path path, Mode mode, double checkpoint_seconds, const TeamPtr& team)
    : path_(std::move(path)), mode_(mode), period_(checkpoint_seconds), writes_(team == nullptr || team->rank() == 0) {
  require<FileError>(!fs::exists(path_) || fs::is_directory(path_), path_.string(), " is not a folder");
  require<FileError>(mode != Mode::kResume || fs::exists(path_ / kCheckpoint), "there is no run to resume in ",
                     path_.string());
  if (writes_ && fs::exists(path_)) claim();
}

RunFolder::~RunFolder() {
  if (lock_ >= 0) close(lock_);
}

// The system drops the lock when its process ends, however that happens. A file system with no locks goes unguarded.
void RunFolder::claim() try {
  lock_ = open(path_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (lock_ < 0) throw FileError(message(path_.string(), ": ", std::generic_category().message(errno)));
  const bool taken = flock(lock_, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
  require<FileError>(!taken, "another run is using ", path_.string(), "; wait for it, or choose another --out");
  for (const std::string_view name : kFiles) {
    require<FileError>(mode_ != Mode::kNew || !fs::exists(path_ / name), (path_ / name).string(),
                       " exists; go on with --resume, replace the run with --overwrite, or choose another --out");
  }
} catch (...) {
  if (lock_ >= 0) close(std::exchange(lock_, -1));
  throw;
}

// What a killed run was in the middle of writing.
void RunFolder::remove_partial_files() const {
  for (const fs::directory_entry& file : fs::directory_iterator(path_)) {
    const std::string owner = file.path().stem().stem().string();
    if (file.path().extension() == ".partial" && std::ranges::count(kFiles, owner) > 0) fs::remove(file);
  }
}

TableOptions RunFolder::reading(const TableOptions& given) const try {
  return mode_ == Mode::kResume ? reading_for(read_safetensors(path_ / kCheckpoint), given) : given;
} catch (const std::invalid_argument& error) {
  throw FileError(message((path_ / kCheckpoint).string(), ": ", error.what()));
}

void RunFolder::begin(Trainer& trainer) {
  try {
    if (mode_ == Mode::kResume) trainer.resume(read_safetensors(path_ / kCheckpoint));
  } catch (const std::invalid_argument& error) {
    throw FileError(message((path_ / kCheckpoint).string(), ": ", error.what(), " (--config ",
                            (path_ / kSettings).string(), " gives the run's settings)"));
  }
  if (!writes_) return;
  fs::create_directories(path_);
  if (lock_ < 0) claim();
  remove_partial_files();
  if (mode_ != Mode::kResume) {
    if (fs::exists(path_ / kModel)) write_file(path_ / kReplacing, "");
    write_safetensors(path_ / kCheckpoint, trainer.checkpoint());
    write_file(path_ / kSettings, to_config(trainer.settings()));
  }
  saved_ = Clock::now();
}

void RunFolder::save(const Trainer& trainer) {
  if (!writes_) return;
  const TrainStatus& status = trainer.status();
  write_safetensors(path_ / kCheckpoint, trainer.checkpoint());
  if (status.best_step > 0 && (status.done() || !fs::exists(path_ / kReplacing))) {
    for (const std::string_view stale : {kReport, kMetrics}) fs::remove(path_ / stale);
    trainer.model().save(path_ / kModel);
    fs::remove(path_ / kReplacing);
  }
  saved_ = Clock::now();
}

void RunFolder::save_if_due(const Trainer& trainer) {
  if (Clock::now() - saved_ >= period_) save(trainer);
}

}  // namespace fusde
