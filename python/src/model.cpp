#include <fusde/gan/later_tables.hpp>
#include <fusde/kernels/devices.hpp>

#include "arrays.hpp"
#include "pacer.hpp"
#include "sampling.hpp"

namespace fusde::python {
namespace {

constexpr const char* kSampleHelp =
    R"(Draws [paths, points, channels] in the data's units, as float32 or with `float64`.

Path i depends only on the model, `seed` and i, which counts from `first_path`. A `label` or `condition` that is not given
is drawn. `start` sets where the channels that are modelled from their start begin, or is "drawn". A model trained with a
context needs `history`, an array or DataFrame of the latest observations. Categories are codes. Where the data's series
differ in length, a path is NaN after its end, unless `full_length`. With `on_device`, a GPU's float32 paths stay there,
in an object that `torch.from_dlpack` and its like take.)";

std::vector<std::string> channel_names(const Model& model) {
  std::vector<std::string> names;
  for (const Channel& channel : model.channels) names.push_back(channel.name);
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
                  nb::handle condition, std::uint64_t first_path, bool full_length, bool float64, bool on_device,
                  bool progress) {
  SampleOptions options = sample_options(model, seed, label, start, history, condition);
  options.full_length = full_length;
  const DType dtype = float64 ? DType::kFloat64 : DType::kFloat32;
  require(paths >= 1, "the number of paths must be at least 1, not ", paths);
  const DevicePtr device = model.generator.networks.device();
  Tensor out;
  if (Pacer pacer(progress, device); on_device && device->name() != "cpu") {
    require(!float64, "paths that stay on a GPU are float32");
    out = model.sample_on_device({first_path, paths}, options).value();
  } else {
    out = Tensor({paths, std::ssize(model.times), std::ssize(model.channels)}, dtype, cpu_device());
    const Index size = out.count() / paths;
    for (Index done = 0, count = 0; done < paths; done += count) {
      count = std::min(model.chunk_paths(), paths - done);
      with_type(dtype, [&]<class Number>(Number) {
        model.sample({first_path + done, count}, options, std::span(out.data<Number>() + done * size, count * size));
      });
      pacer.tick("sampling", done + count, paths);
    }
  }
  warn(model.cautions(options, dtype));
  return array_of(out);
}

// Binds a method that tells what `sample` draws for the same arguments.
template <class Result>
void def_drawn(nb::class_<Model>& binding, const char* name,
               Result (*drawn)(const Model&, PathRange, const SampleOptions&), const char* help) {
  binding.def(
      name,
      [drawn](const Model& self, Index paths, Seed seed, nb::handle label, nb::handle history, nb::handle condition,
              std::uint64_t first_path) {
        require(paths >= 1, "the number of paths must be at least 1, not ", paths);
        return drawn(self, {first_path, paths}, sample_options(self, seed, label, nb::none(), history, condition));
      },
      "paths"_a, nb::kw_only(), "seed"_a = 0, "label"_a = nb::none(), "history"_a = nb::none(),
      "condition"_a = nb::none(), "first_path"_a = 0, help);
}

std::vector<std::string> drawn_labels(const Model& model, PathRange paths, const SampleOptions& options) {
  std::vector<std::string> names;
  for (const Index label : model.labels_of(paths, options)) names.push_back(model.labels[label]);
  return names;
}

nb::object drawn_conditions(const Model& model, PathRange paths, const SampleOptions& options) {
  return array_of(Tensor(
      Array({paths.count, std::ssize(model.conditioning.names)}, model.conditions_of(paths, options)), cpu_device()));
}

nb::dict categories_of(const Model& model) {
  nb::dict categories;
  for (std::size_t i = 0; i < model.reading.categories.size(); ++i) {
    if (!model.reading.categories[i].empty()) categories[model.channels[i].name.c_str()] = model.reading.categories[i];
  }
  return categories;
}

Model untrained(const std::vector<double>& times, const std::vector<double>& start, const std::vector<double>& spread,
                bool positive, Index state, Index width, Index noise, Index jumps, Seed seed, std::string_view device) {
  require(start.size() == spread.size(), "each channel needs a start and a spread");
  std::vector<Channel> channels;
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

nb::dict rules_in_words(const Description& description) {
  nb::dict rules;
  for (Index i = 0; i < std::ssize(description.channels); ++i)
    rules[description.channels[i].name.c_str()] = describe_in_words(description, i);
  return rules;
}

SampleOptions sample_options(const Model& model, Seed seed, nb::handle label, nb::handle start, nb::handle history,
                             nb::handle condition) {
  SampleOptions options{.seed = seed, .draws_start = nb::isinstance<nb::str>(start) && start.equal(nb::str("drawn"))};
  if (!options.draws_start) options.start = numbers_from(start);
  const auto helper = [](const char* name) -> nb::object { return nb::module_::import_("fusde._data").attr(name); };
  if (!condition.is_none()) options.conditions = numbers_from(helper("in_order")(condition, model.conditioning.names));
  if (!label.is_none()) options.label = nb::cast<std::string>(helper("label_text")(label));
  if (!history.is_none()) {
    read_history(model, {}, options, [&](TableReader& reader) {
      helper("add_history")(nb::cast(&reader, nb::rv_policy::reference), history, model.channels.size());
    });
  }
  return options;
}

void bind_model(nb::module_& module) {
  nb::class_<Model> binding(module, "Model", "A generator, with all that turns its paths into the data's units.");
  def_drawn(binding, "labels_of", drawn_labels, "The labels that `sample` draws for the same arguments.");
  def_drawn(binding, "conditions_of", drawn_conditions,
            "The conditions that `sample` draws for the same arguments, as [paths, conditions].");
  binding
      .def("sample", sample, "paths"_a, nb::kw_only(), "seed"_a = 0, "label"_a = nb::none(), "start"_a = nb::none(),
           "history"_a = nb::none(), "condition"_a = nb::none(), "first_path"_a = 0, "full_length"_a = false,
           "float64"_a = false, "on_device"_a = false, "progress"_a = true,
           nb::sig("def sample(self, paths: int, *, seed: int = 0, label: object = None, start: object = None, "
                   "history: object = None, condition: object = None, first_path: int = 0, full_length: bool = False, "
                   "float64: bool = False, on_device: bool = False, progress: bool = True) -> "
                   "numpy.typing.NDArray[numpy.floating]"),
           kSampleHelp)
      .def_prop_ro(
          "rules", [](const Model& self) { return rules_in_words(self); },
          "For each channel, what its samples keep to.")
      .def_prop_ro("categories", categories_of, "For each channel of text, what its codes 0, 1, ... stand for.")
      .def("save", &Model::save, "file"_a, "Writes a safetensors file, whole or not at all.")
      .def_prop_ro("channels", channel_names)
      .def_ro("times", &Model::times, "Of the points, on the data's clock.")
      .def_prop_ro("labels", [](const Model& self) { return self.labels; })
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
