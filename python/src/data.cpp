#include <fusde/gan/records.hpp>
#include <fusde/gan/simulate.hpp>
#include <fusde/kernels/devices.hpp>

#include "arrays.hpp"

namespace fusde::python {
namespace {

using Strings = std::vector<std::string>;
using Codes = nb::ndarray<const Index, nb::ndim<1>, nb::c_contig, nb::device::cpu>;
using Groups = std::optional<std::pair<Strings, Codes>>;

RowGroups row_groups(const Groups& groups) {
  if (!groups) return {};
  return {groups->first, {groups->second.data(), groups->second.data() + groups->second.size()}};
}

Records table_records(Strings names, const std::vector<HostDoubles>& columns, const std::optional<HostDoubles>& times,
                      const Groups& labels, const Groups& ids) {
  std::vector<std::vector<double>> copies;
  for (const HostDoubles& column : columns) copies.push_back(doubles(column));
  Records records{.channels = std::move(names), .are_paths = ids.has_value()};
  records.add_table("the table", copies, times ? doubles(*times) : std::vector<double>(), row_groups(labels),
                    row_groups(ids));
  return records;
}

Records array_records(const AnyArray& array, bool long_series, const std::optional<Strings>& names,
                      const std::optional<HostDoubles>& times, const std::optional<Strings>& labels) {
  Records records;
  records.add_array(borrow(array).to_array(), long_series);
  require(!names || names->size() == records.channels.size(), "there are ", records.channels.size(),
          " channels to name");
  require(!labels || (labels->size() == records.records.size() && std::ranges::count(*labels, "") == 0), "each of the ",
          records.records.size(), " paths needs a label that is not empty");
  require(!times || times->size() * records.channels.size() == records.records.front().values.size(),
          "there must be one time for each point");
  records.channels = names.value_or(records.channels);
  for (std::size_t i = 0; i < records.records.size(); ++i) {
    records.records[i].source = "the array";
    records.records[i].id = std::to_string(i);
    if (labels) records.records[i].label = (*labels)[i];
    if (times) records.records[i].times = doubles(*times);
  }
  return records;
}

LoadedData cut(Records& records, std::optional<Index> window, std::optional<Index> stride, Index context,
               Strings conditions, std::string_view clock, const std::vector<double>& missing,
               std::optional<double> split_at, const Strings& notes) {
  const CutOptions options{window, stride, context, std::move(conditions),
                           parse_name<RowClock>("clock", kRowClockNames, clock)};
  require(!records.records.empty(), "the data has no rows");
  Records taken = std::exchange(records, {});
  taken.notes = notes;
  const nb::gil_scoped_release released;
  taken.tidy(missing);
  LoadedData loaded = cut_records(std::move(taken), options, split_at);
  loaded.require_paths();
  return loaded;
}

void set_conditions(LoadedData& loaded, Strings names, const HostDoubles& values) {
  loaded.data.condition_names = std::move(names);
  loaded.data.conditions = doubles(values);
  loaded.data.check();
}

}  // namespace

void bind_data(nb::module_& module) {
  nb::class_<LoadedData>(module, "Data", "Paths on one grid, split for training, validation and testing.")
      .def_prop_ro(
          "shape",
          [](const LoadedData& self) {
            return nb::make_tuple(self.data.paths(), self.data.points(), self.data.channel_count());
          },
          "(paths, points, channels)")
      .def_prop_ro("channels", [](const LoadedData& self) { return self.data.channels; })
      .def_prop_ro("labels", [](const LoadedData& self) { return self.data.label_names; })
      .def_prop_ro(
          "split",
          [](const LoadedData& self) {
            return std::vector{self.split.train, self.split.validation, self.split.test};
          },
          "The indices of the training, validation and test paths.")
      .def_ro("notes", &LoadedData::notes, "What was reordered or left out.")
      .def("_set_conditions", set_conditions);
  nb::class_<Records>(module, "Records", "Rows on their way to being cut into paths.")
      .def_static("from_table", table_records, "names"_a, "columns"_a, "times"_a.none(), "labels"_a.none(),
                  "ids"_a.none())
      .def_static("from_array", array_records, "array"_a, "long_series"_a, "names"_a.none(), "times"_a.none(),
                  "labels"_a.none())
      .def("cut", cut, "window"_a.none(), "stride"_a.none(), "context"_a, "conditions"_a, "clock"_a, "missing"_a,
           "split_at"_a.none(), "notes"_a)
      .def("series", [](Records& self) {
        self.tidy({});
        require(self.records.size() == 1, "the table has no rows");
        const std::vector<double>& values = self.records.front().values;
        return array_of(Tensor(Array({std::ssize(values)}, values), cpu_device()));
      });
  module.def(
      "simulate",
      [](std::string_view process, Index paths, Index points, Seed seed) {
        return array_of(Tensor(
            simulate(parse_name<Process>("process", kProcessNames, process), seed, {0, paths}, points), cpu_device()));
      },
      "process"_a, "paths"_a, nb::kw_only(), "points"_a = 64, "seed"_a = 0,
      nb::sig("def simulate(process: str, paths: int, *, points: int = 64, seed: int = 0) -> "
              "numpy.typing.NDArray[numpy.float32]"),
      "Paths of 'ou', 'heston', 'oscillator', 'double-well' or 'merton', as [paths, points, 1].");
}

}  // namespace fusde::python
