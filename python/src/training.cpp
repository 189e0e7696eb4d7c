#include <sstream>

#include <fusde/gan/records.hpp>
#include <fusde/gan/report.hpp>
#include <fusde/gan/run_folder.hpp>

#include "arrays.hpp"
#include "pacer.hpp"
#include "sampling.hpp"

namespace fusde::python {
namespace {

TrainSettings settings_from(const std::optional<std::string>& preset_name, const nb::dict& given) {
  TrainSettings settings = preset_name ? preset(*preset_name) : TrainSettings();
  for (const auto& item : given) {
    const auto key = nb::cast<std::string>(item.first);
    std::string name = key;
    std::ranges::replace(name, '_', '-');
    bool known = false;
    for_each_setting(settings, [&]<class T>(const char* own, T& member, const char* /*help*/, const auto&... choices) {
      if (name != own) return;
      known = true;
      if constexpr (std::is_enum_v<T>) {
        member = parse_name<T>(own, choices..., nb::str(item.second).c_str());
      } else if (!nb::try_cast(item.second, member)) {
        throw nb::type_error(message("the setting '", key, "' cannot be ", nb::repr(item.second).c_str()).c_str());
      }
    });
    if (!known) throw nb::type_error(message("there is no option or setting '", key, "'").c_str());
  }
  return settings;
}

// An mpi4py communicator. A GPU's tensors pass through the host.
class CommunicatorTeam final : public Team {
 public:
  explicit CommunicatorTeam(nb::handle communicator)
      : communicator_(communicator),
        rank_(nb::cast<int>(communicator.attr("rank"))),
        size_(nb::cast<int>(communicator.attr("size"))) {}

  int rank() const override { return rank_; }
  int size() const override { return size_; }
  void sum(const Tensor& x) override { exchange("Allreduce", x, x); }
  void gather(const Tensor& all, const Tensor& own) override { exchange("Allgather", own, all); }

 private:
  void exchange(const char* method, const Tensor& from, const Tensor& to) const {
    const HeldGil held;
    const Tensor sent(from.to_array(), named_device("cpu"));
    const Tensor received = sent.empty_like(to.shape());
    communicator_.attr(method)(array_of(sent), array_of(received));
    to.device()->upload(to.data(), received.to_array().bytes());
  }

  nb::handle communicator_;
  int rank_;
  int size_;
};

Model train_model(const LoadedData& loaded, const std::optional<std::string>& preset_name, const nb::dict& given,
                  std::string_view device_name, std::optional<int> threads, bool progress, nb::handle communicator,
                  const std::optional<std::filesystem::path>& out, bool overwrite, bool resume,
                  double checkpoint_seconds) {
  const TrainSettings settings = settings_from(preset_name, given);
  const DevicePtr device = named_device(device_name, threads);
  const TeamPtr team = communicator.is_none() ? nullptr : std::make_shared<CommunicatorTeam>(communicator);
  using Mode = RunFolder::Mode;
  std::optional<RunFolder> folder;
  if (out)
    folder.emplace(*out, resume ? Mode::kResume : overwrite ? Mode::kOverwrite : Mode::kNew, checkpoint_seconds, team);
  Pacer pacer(progress, device);
  Trainer trainer(loaded.data, loaded.split, settings, device, team);
  if (folder) folder->begin(trainer);
  if (progress) {
    const HeldGil held;
    nb::module_::import_("fusde._progress").attr("show_rules")(rules_in_words(trainer.description()));
  }
  warn(trainer.notes());
  for (const TrainStatus& status = trainer.status(); !status.done();) {
    trainer.step();
    if (folder) folder->save_if_due(trainer);
    try {
      pacer.tick("training", status.step, status.steps);
    } catch (const nb::python_error&) {
      if (folder) folder->save(trainer);
      throw;
    }
  }
  if (folder) folder->save(trainer);
  warn(trainer.status().notes());
  return trainer.model();
}

Report evaluate_subject(nb::handle subject, const LoadedData& loaded, Seed seed, bool held_out, Index learning_paths,
                        double predict, bool real_paths, std::string_view device_name, bool progress) {
  const Model* model = nb::isinstance<Model>(subject) ? nb::inst_ptr<Model>(subject) : nullptr;
  AnyArray array;
  if (model == nullptr && !nb::try_cast(subject, array))
    throw nb::type_error("expected a fusde.Model or an array of samples");
  const Array samples = model != nullptr ? Array() : borrow(array).to_array();
  const DevicePtr device = named_device(device_name);
  Pacer pacer(progress, model != nullptr ? model->generator.networks.device() : device);
  const EvaluationOptions options{
      seed, held_out, learning_paths, predict, [&](std::string_view work) { pacer.tick(work); }, real_paths};
  return {"Evaluation",
          model != nullptr ? evaluate(*model, loaded.data, loaded.split, options)
                           : evaluate(samples, loaded.data, loaded.split, device, options),
          loaded.notes};
}

void bind_report(nb::module_& module) {
  nb::class_<Metric>(module, "Metric", "One statistic of the generated paths, beside the same for real ones.")
      .def_ro("name", &Metric::name)
      .def_ro("channel", &Metric::channel, "Empty if it covers them all.")
      .def_ro("detail", &Metric::detail, "The rule of `invalid_samples`, or the label of a metric that is for one.")
      .def_ro("value", &Metric::value)
      .def_ro("real", &Metric::real)
      .def_ro("low", &Metric::low, "With `high`, where chance alone could put a right model's value.")
      .def_ro("high", &Metric::high)
      .def_ro("fitted", &Metric::fitted, "Whether default training fits it directly.")
      .def_prop_ro("verdict", [](const Metric& self) { return name_of(kVerdictNames, self.verdict); })
      .def("__repr__", [](const Metric& self) {
        return message("<", self.name, " ", self.channel, ": ", self.value, ", real ", self.real, ">");
      });
  nb::class_<Report>(module, "Report", "What `evaluate` found. Print it for a table.")
      .def_prop_ro("verdict", [](const Report& self) { return name_of(kVerdictNames, self.assessment.verdict); })
      .def_prop_ro("summary", [](const Report& self) { return self.assessment.summary; })
      .def_prop_ro(
          "findings", [](const Report& self) { return self.assessment.findings; },
          "At most five sentences, worst first.")
      .def_prop_ro("metrics", [](const Report& self) { return self.assessment.metrics; })
      .def(
          "metric", [](const Report& self, std::string_view name) { return self.assessment.metric(name); }, "name"_a,
          "The first with this name.")
      .def("json", metrics_json, "What `fusde evaluate --json` prints.")
      .def("html", html_report, "A self-contained page, with charts.")
      .def("__repr__", [](const Report& self) {
        std::ostringstream text;
        print_metrics(text, self.assessment);
        return text.str();
      });
}

}  // namespace

void bind_training(nb::module_& module) {
  bind_report(module);
  module.def("train", train_model, "data"_a, "preset"_a.none(), "settings"_a, "device"_a, "threads"_a.none(),
             "progress"_a, "communicator"_a.none(), "out"_a.none(), "overwrite"_a, "resume"_a, "checkpoint_seconds"_a);
  module.def("evaluate", evaluate_subject);
}

}  // namespace fusde::python
