#include <fusde/kernels/devices.hpp>

#include "arrays.hpp"
#include "pacer.hpp"
#include "sampling.hpp"

namespace fusde::python {
namespace {

constexpr const char* kSampleHelp = R"(Draws float32 [paths, points, channels] in the data's units.

Path i depends only on the model, `seed` and i, which counts from `first_path`. Without `label`, labels are drawn as
often as they occurred. `start` sets where the channels that are modelled from their start begin. A model trained with a
context needs `history`, an array or DataFrame of the latest observations, and one trained with conditions needs
`condition`. With `on_device`, a GPU's paths stay there, in an object that `torch.from_dlpack` and its like take.)";

std::vector<std::string> channel_names(const Model& model) {
  std::vector<std::string> names;
  for (const ChannelScaling& channel : model.channels) names.push_back(channel.name);
  return names;
}

std::vector<double> numbers_from(nb::handle given) {
  std::vector<double> numbers;
  if (double one = 0; !given.is_none() && !nb::try_cast(given, numbers)) {
    if (!nb::try_cast(given, one)) throw nb::type_error("expected a number or a sequence of numbers");
    numbers.push_back(one);
  }
  return numbers;
}

nb::object sample(const Model& model, Index paths, Seed seed, nb::handle label, nb::handle start, nb::handle history,
                  nb::handle condition, std::uint64_t first_path, bool on_device, bool progress) {
  const SampleOptions options = sample_options(model, seed, label, start, history, condition);
  require(paths >= 1, "the number of paths must be at least 1, not ", paths);
  Tensor out;
  if (Pacer pacer(progress); on_device && model.generator.networks.device()->name() != "cpu") {
    out = model.sample_on_device({first_path, paths}, options).value();
  } else {
    out = Tensor({paths, std::ssize(model.times), std::ssize(model.channels)}, DType::kFloat32, cpu_device());
    const Index size = out.count() / paths;
    for (Index done = 0, count = 0; done < paths; done += count) {
      count = std::min(model.chunk_paths(), paths - done);
      model.sample({first_path + done, count}, options,
                   {out.data<float>() + done * size, static_cast<std::size_t>(count * size)});
      pacer.tick("sampling", done + count, paths);
    }
  }
  return array_of(out);
}

Model untrained(const std::vector<double>& times, const std::vector<double>& start, const std::vector<double>& spread,
                bool positive, Index state, Index width, Index noise, Index jumps, Seed seed, std::string_view device) {
  require(start.size() == spread.size(), "each channel needs a start and a spread");
  std::vector<ChannelScaling> channels;
  for (std::size_t i = 0; i < start.size(); ++i)
    channels.push_back({.name = message('x', i),
                        .warp = positive ? Warp::kLog : Warp::kNone,
                        .anchored = true,
                        .scale = spread[i],
                        .start = start[i]});
  Model model =
      Model::random(std::move(channels), TimeGrid(times),
                    {.state = state, .width = width, .noise = noise, .jumps = jumps}, seed, named_device(device));
  model.generator = model.generator.detached();
  return model;
}

}  // namespace

SampleOptions sample_options(const Model& model, Seed seed, nb::handle label, nb::handle start, nb::handle history,
                             nb::handle condition) {
  SampleOptions options{.seed = seed, .start = numbers_from(start), .conditions = numbers_from(condition)};
  if (!label.is_none()) options.label = nb::str(label).c_str();
  if (!history.is_none()) {
    options.history = doubles(nb::cast<HostDoubles>(
        nb::module_::import_("fusde._data").attr("history_values")(history, channel_names(model))));
  }
  return options;
}

void bind_model(nb::module_& module) {
  nb::class_<Model>(module, "Model", "A generator, with all that turns its paths into the data's units.")
      .def("sample", sample, "paths"_a, nb::kw_only(), "seed"_a = 0, "label"_a = nb::none(), "start"_a = nb::none(),
           "history"_a = nb::none(), "condition"_a = nb::none(), "first_path"_a = 0, "on_device"_a = false,
           "progress"_a = true,
           nb::sig("def sample(self, paths: int, *, seed: int = 0, label: object = None, start: object = None, "
                   "history: object = None, "
                   "condition: object = None, first_path: int = 0, on_device: bool = False, progress: bool = True) -> "
                   "numpy.typing.NDArray[numpy.float32]"),
           kSampleHelp)
      .def(
          "labels_of",
          [](const Model& self, Index paths, Seed seed, std::uint64_t first_path) {
            require(paths >= 1, "the number of paths must be at least 1, not ", paths);
            std::vector<std::string> names;
            for (const Index label : self.labels_of({first_path, paths}, {.seed = seed}))
              names.push_back(self.labels[label]);
            return names;
          },
          "paths"_a, nb::kw_only(), "seed"_a = 0, "first_path"_a = 0,
          "The labels that `sample` draws for the same arguments.")
      .def("save", &Model::save, "file"_a, "Writes a safetensors file, whole or not at all.")
      .def_prop_ro("channels", channel_names)
      .def_ro("times", &Model::times, "Of the points, on the data's clock.")
      .def_ro("labels", &Model::labels)
      .def_prop_ro("conditions", [](const Model& self) { return self.conditioning.names; })
      .def_prop_ro(
          "context", [](const Model& self) { return self.conditioning.context; },
          "The points of history that it needs.")
      .def_prop_ro("device", [](const Model& self) { return self.generator.networks.device()->name(); })
      .def("__repr__",
           [](const Model& self) {
             return message("<fusde.Model of ", self.times.size(), " points of ", join(channel_names(self)), ">");
           })
      .def_static("untrained", untrained, "times"_a, "start"_a, "spread"_a, nb::kw_only(), "positive"_a = false,
                  "state"_a = 16, "width"_a = 32, "noise"_a = 3, "jumps"_a = 0, "seed"_a = 0, "device"_a = "auto",
                  "A model to calibrate. Each channel leaves its `start`, and moves (if `positive`, its logarithm "
                  "moves) by about its `spread`.");
  module.def(
      "load",
      [](const std::filesystem::path& file, std::string_view device, std::optional<int> threads) {
        return Model::load(file, named_device(device, threads));
      },
      "file"_a, nb::kw_only(), "device"_a = "auto", "threads"_a = nb::none(), "Opens a model file.");
}

}  // namespace fusde::python
