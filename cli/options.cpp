#include <charconv>

#include <CLI/CLI.hpp>

#include <fusde/core/names.hpp>
#include <fusde/gan/table/numbers.hpp>

#include "commands.hpp"

namespace fusde::cli {
namespace {

template <class T>
struct Plain {
  using Type = T;
};
template <class T>
struct Plain<std::optional<T>> {
  using Type = T;
};

// CLI11 would read "010" as octal and wrap "-1" round to a huge seed.
template <class Target>
CLI::Option* add_number(CLI::App& app, const std::string& name, Target& target, const std::string& help) {
  using Number = typename Plain<Target>::Type;
  const auto read = [name, &target](const std::string& text) {
    Number value{};
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
    if (error != std::errc() || end != text.data() + text.size()) {
      throw CLI::ValidationError(name,
                                 message("'", text, "' is not a ", std::is_unsigned_v<Number> ? "non-negative " : "",
                                         std::is_integral_v<Number> ? "whole " : "", "number"));
    }
    target = value;
  };
  CLI::Option* option =
      app.add_option_function<std::string>(name, read, help)->type_name(std::is_integral_v<Number> ? "N" : "X");
  if constexpr (std::is_arithmetic_v<Target>) option->default_str(shortest_text(target));
  return option;
}

template <class Enum, std::size_t kCount>
CLI::Option* add_choice(CLI::App& app, const std::string& name, Enum& target, const std::string& help,
                        const std::array<std::string_view, kCount>& choices) {
  const auto read = [name, &target, &choices](const std::string& text) {
    target = parse_name<Enum>(name.c_str(), choices, text);
  };
  return app.add_option_function<std::string>(name, read, help)
      ->type_name(join(choices, "|"))
      ->default_str(name_of(choices, target));
}

void add_device(CLI::App& app, DeviceOptions& device) {
  app.add_option("--device", device.name, "Where to compute")->type_name("auto|cpu|cuda")->capture_default_str();
  add_number(app, "--threads", device.threads, "CPU threads; by default, one for each core");
}

void add_output(CLI::App& app, std::filesystem::path& out, PathRange& paths) {
  add_number(app, "--paths", paths.count, "How many paths to write")->required()->default_str("");
  app.add_option("--out", out, "A .npy file of [paths, points, channels], or a .csv file")
      ->required()
      ->type_name("FILE");
  add_number(app, "--first-path", paths.first, "The index of the first path, for writing in shards");
}

template <class List>
void add_list(CLI::App& app, const char* name, List& list, const char* type, const char* help) {
  app.add_option(name, list, help)->delimiter(',')->allow_extra_args(false)->type_name(type);
}

void add_texts(CLI::App& app, const char* name, const std::function<void(const std::vector<std::string>&)>& read,
               const char* type, const char* help) {
  app.add_option_function<std::vector<std::string>>(name, read, help)
      ->delimiter(',')
      ->allow_extra_args(false)
      ->type_name(type);
}

std::vector<double> numbers_from(const char* option, const std::vector<std::string>& texts) {
  std::vector<double> numbers;
  for (const std::string& text : texts) {
    const std::optional<double> number = parse_number(text, '.');
    if (!number) throw CLI::ValidationError(option, message("'", text, "' is not a number"));
    numbers.push_back(*number);
  }
  return numbers;
}

// How a file's columns and cells are read.
void add_reading(CLI::App& group, DataOptions& data) {
  const auto add_character = [&](const char* name, std::optional<char>& target, const std::vector<std::string>& choices,
                                 const char* help) {
    group
        .add_option_function<std::string>(
            name, [&target](const std::string& text) { target = text == "tab" ? '\t' : text[0]; }, help)
        ->check(CLI::IsMember(choices))
        ->type_name("");
  };
  add_list(group, "--channels", data.table.channels, "A,B", "The columns to model; by default, all that hold numbers");
  add_list(group, "--time", data.table.time, "COL,...",
           "The columns that give the time, or 'none'; an evident one is found");
  const auto read_missing = [&data](const std::vector<std::string>& texts) {
    data.table.gap_texts.clear();
    data.table.missing.reset();
    for (const std::string& text : texts) add_missing(data.table, text);
  };
  add_texts(group, "--missing", read_missing, "X,...",
            "Numbers or texts that stand for a gap, or 'none'; evident ones are found");
  add_character("--separator", data.separator, {",", ";", "tab", "|", " "}, "Between cells, if it cannot be told");
  add_character("--decimal", data.decimal, {".", ","}, "The decimal mark, if it cannot be told");
  add_choice(group, "--date-order", data.table.date_order, "If the dates do not show it", kDateOrderNames);
}

void add_data(CLI::App& app, DataOptions& data) {
  app.add_option("DATA", data.files, "CSV files, gzipped or not, or .npy files of [paths, points, channels]")
      ->required()
      ->type_name("");
  CLI::App& group = *app.add_option_group("Data");
  add_reading(group, data);
  add_list(group, "--label", data.table.labels, "COL,...", "Columns of labels to condition on");
  add_list(group, "--condition", data.table.conditions, "COL,...",
           "Columns of numbers to condition on, as of each path's start");
  group.add_option("--id", data.table.id, "A column that tells the series of a panel apart")->type_name("COL");
  add_number(group, "--window", data.table.window, "Cut each series into paths of this many rows");
  add_number(group, "--stride", data.table.stride, "Rows from one window to the next; by default, the window");
  add_number(group, "--context", data.table.context, "Forecast each window from this many rows before it");
  add_choice(group, "--clock", data.table.clock, "Rows as equal steps, or at their own times", kRowClockNames);
  group.add_option("--split-at", data.table.split_at, "Hold out the data from this time on")->type_name("TIME");
}

void add_real_paths(CLI::App& app, bool& shown) {
  app.add_flag("--real-paths", shown, "Draw ten real paths in the report, where its readers can recover them");
}

void add_settings(CLI::App& app, TrainSettings& settings) {
  // Options take effect in the order they are declared, so any setting overrides the preset.
  app.add_option_function<std::string>(
         "--preset", [&settings](const std::string& name) { settings = preset(name); },
         "Start from a published recipe instead of the defaults")
      ->type_name(join(kPresetNames, "|"))
      ->group("Settings");
  for_each_setting(settings, [&]<class T>(const char* name, T& member, const char* help, const auto&... choices) {
    const std::string flag = message("--", name);
    if constexpr (std::is_enum_v<T>) {
      add_choice(app, flag, member, help, choices...)->group("Settings");
    } else if constexpr (std::is_same_v<T, std::vector<std::string>>) {
      app.add_option(flag, member, help)->allow_extra_args(false)->type_name("CHANNEL:RULE")->group("Settings");
    } else if constexpr (std::is_same_v<T, bool>) {
      app.add_option(flag, member, help)
          ->type_name("true|false")
          ->default_str(member ? "true" : "false")
          ->group("Settings");
    } else {
      add_number(app, flag, member, help)->group("Settings");
    }
  });
}

// Lets a config file name train's options without a [train] heading.
class TrainConfig : public CLI::ConfigTOML {
 public:
  std::vector<CLI::ConfigItem> from_config(std::istream& input) const override {
    std::vector<CLI::ConfigItem> items = CLI::ConfigTOML::from_config(input);
    for (CLI::ConfigItem& item : items) {
      if (item.parents.empty()) item.parents = {"train"};
    }
    return items;
  }
};

}  // namespace

Command parse_arguments(int argc, const char* const* argv) {
  CLI::App app("Trains neural SDEs on time series, and samples them.", "fusde");
  app.set_version_flag("--version", "fusde " FUSDE_VERSION);
  app.require_subcommand(1);
  app.set_config("--config", "", "A TOML file of train's options, such as a run's settings.toml");
  app.config_formatter(std::make_shared<TrainConfig>());
  app.allow_config_extras(CLI::config_extras_mode::error);

  TrainCommand train;
  CLI::App& train_app = *app.add_subcommand("train", "Learn a model from data")->fallthrough();
  train_app.footer("--config FILE reads any of these options from a TOML file, such as a run's settings.toml.");
  add_data(train_app, train.data);
  train_app.add_option("--out", train.out, "The folder for the model and its report")->required()->type_name("DIR");
  CLI::Option* overwrite = train_app.add_flag("--overwrite", train.overwrite, "Replace a run that is already there");
  train_app.add_flag("--resume", train.resume, "Go on from the folder's checkpoint")->excludes(overwrite);
  add_number(train_app, "--checkpoint-every", train.checkpoint_seconds, "Seconds between checkpoints");
  add_real_paths(train_app, train.shows_real_paths);
  add_device(train_app, train.device);
  add_settings(train_app, train.settings);

  EvaluateCommand evaluate;
  CLI::App& evaluate_app = *app.add_subcommand("evaluate", "Compare a model, or any tool's samples, with data");
  evaluate_app.add_option("MODEL", evaluate.model, "A model.safetensors file, or a .npy file of samples")
      ->required()
      ->type_name("");
  add_data(evaluate_app, evaluate.data);
  evaluate_app.add_flag("--json", evaluate.json, "Print JSON");
  evaluate_app.add_option("--report", evaluate.report, "Also write an HTML report")->type_name("FILE");
  add_real_paths(evaluate_app, evaluate.options.shows_real_paths);
  evaluate_app.add_flag("--held-out", evaluate.options.held_out, "Compare with the test part of the data only");
  add_number(evaluate_app, "--seed", evaluate.options.seed, "Decides every random choice");
  add_number(evaluate_app, "--learning-paths", evaluate.options.learning_paths,
             "The most paths on each side for the paper's three metrics; 0 skips them");
  add_number(evaluate_app, "--predict", evaluate.options.predicted_share,
             "The share of each path that the predictor must foresee");
  add_device(evaluate_app, evaluate.device);

  InspectCommand inspect;
  CLI::App& inspect_app =
      *app.add_subcommand("inspect", "Show how data files are understood, or what a model knows of them");
  add_data(inspect_app, inspect.data);
  add_choice(inspect_app, "--transform", inspect.transform, "As for train", kTransformNames);
  inspect_app.add_option("--rule", inspect.rules, "As for train")->allow_extra_args(false)->type_name("CHANNEL:RULE");
  inspect_app.add_flag("--json", inspect.json, "Print JSON");

  SampleCommand sample;
  CLI::App& sample_app = *app.add_subcommand("sample", "Draw paths from a model, in the data's units");
  sample_app.add_option("MODEL", sample.model, "A model.safetensors file")->required()->type_name("");
  add_output(sample_app, sample.out, sample.paths);
  add_number(sample_app, "--seed", sample.options.seed, "Decides the paths");
  sample_app
      .add_option("--label", sample.options.label, "A label, or some of its columns as ward=A; by default, drawn")
      ->type_name("NAME");
  const auto read_start = [&sample](const std::vector<std::string>& texts) {
    sample.options.draws_start = texts == std::vector<std::string>{"drawn"};
    if (!sample.options.draws_start) sample.options.start = numbers_from("--start", texts);
  };
  add_texts(sample_app, "--start", read_start, "X,Y|drawn", "Where channels that are modelled from their start begin");
  add_list(sample_app, "--condition", sample.options.conditions, "X,Y",
           "The values of the model's conditions; by default, drawn");
  sample_app.add_flag("--full-length", sample.options.full_length, "Do not end paths early, as the data's series do");
  sample_app.add_flag("--float64", sample.float64, "Write float64; a .csv has it wherever float32 falls short");
  CLI::App& history_group = *sample_app.add_option_group("History");
  history_group
      .add_option("--history", sample.history.files, "Observations to continue, for a model trained with --context")
      ->expected(1)
      ->allow_extra_args(false)
      ->type_name("FILE");
  add_reading(history_group, sample.history);
  add_device(sample_app, sample.device);

  SimulateCommand simulate;
  CLI::App& simulate_app = *app.add_subcommand("simulate", "Write paths of a known process");
  add_choice(simulate_app, "PROCESS", simulate.process, "", kProcessNames)->required()->default_str("");
  add_output(simulate_app, simulate.out, simulate.paths);
  add_number(simulate_app, "--seed", simulate.seed, "Decides the paths");
  add_number(simulate_app, "--points", simulate.points, "Points in each path, over the same span of time");

  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return Exit{app.exit(error) == 0 ? 0 : 2};
  }
  for (const std::string& file : app.get_config_ptr()->results()) train.configs.emplace_back(file);
  if (train_app) return train;
  if (evaluate_app) return evaluate;
  if (inspect_app) return inspect;
  if (sample_app) return sample;
  return simulate;
}

}  // namespace fusde::cli
