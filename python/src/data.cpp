#include <nanobind/stl/tuple.h>

#include <fusde/gan/later_tables.hpp>
#include <fusde/gan/simulate.hpp>
#include <fusde/gan/table/arrow_table.hpp>
#include <fusde/gan/table/header.hpp>
#include <fusde/kernels/devices.hpp>

#include "arrays.hpp"
#include "sampling.hpp"

namespace fusde::python {
namespace {

using Strings = std::vector<std::string>;
// A column's name, the kind of its dtype, and whether it is part of the index.
using ColumnOutline = std::tuple<std::string, std::string, bool>;

// In CellKind's order. What a column of text holds is not known until its cells are seen.
constexpr std::array<std::string_view, 4> kDtypeKinds{"text", "number", "date", "duration"};

void make_reader(TableReader* self, Strings channels, Strings time, Strings labels, std::optional<std::string> id,
                 Strings conditions, std::optional<Index> window, std::optional<Index> stride, Index context,
                 std::string_view clock, const Strings& missing, std::string_view date_order,
                 std::optional<std::string> split_at, const Model* like, bool conditions_apart) {
  std::optional<Precedent> precedent;
  if (like != nullptr) precedent = precedent_of(*like);
  if (precedent && conditions_apart) precedent->conditions.clear();
  TableOptions options{std::move(channels),
                       std::move(time),
                       std::move(labels),
                       std::move(id),
                       std::move(conditions),
                       window,
                       stride,
                       context,
                       parse_name<RowClock>("clock", kRowClockNames, clock),
                       {},
                       parse_name<DateOrder>("date order", kDateOrderNames, date_order),
                       std::move(split_at)};
  for (const std::string& marker : missing) add_missing(options, marker);
  new (self) TableReader(std::move(options), std::move(precedent));
}

// `cells(column, as_text)` converts a column, and is called only for those that are needed.
void add_table(TableReader& reader, const std::vector<ColumnOutline>& outline, Index rows, const nb::callable& cells) {
  Table table{.rows = rows};
  for (const auto& [name, kind, is_index] : outline)
    table.columns.push_back({name, parse_name<CellKind>("kind", kDtypeKinds, kind), is_index});
  const std::vector<ColumnNeed> needs = reader.needs(table);
  for (std::size_t i = 0; i < needs.size(); ++i) {
    if (needs[i] == ColumnNeed::kNothing) continue;
    Column& column = table.columns[i];
    if (needs[i] == ColumnNeed::kText || column.kind == CellKind::kGap) {
      const auto text = nb::cast<nb::bytes>(cells(i, true));
      column.text.assign(text.c_str(), text.size());
    } else {
      column.values = doubles(nb::cast<HostDoubles>(cells(i, false)));
    }
  }
  const ReleasedGil released;
  reader.add(std::move(table));
}

void add_arrow(TableReader& reader, const nb::capsule& capsule) {
  auto* stream = static_cast<ArrowArrayStream*>(PyCapsule_GetPointer(capsule.ptr(), "arrow_array_stream"));
  if (stream == nullptr) throw nb::python_error();
  // The stream's producer may need the lock on threads of its own.
  const ReleasedGil released;
  reader.add(read_arrow_table(*stream, reader));
}

void add_array(TableReader& reader, const AnyArray& array, Strings channels, std::vector<double> times,
               Strings labels) {
  reader.add(borrow(array).to_array(), {std::move(channels), std::move(times), std::move(labels)});
}

LoadedData cut(TableReader& reader) {
  const ReleasedGil released;
  LoadedData loaded = std::exchange(reader, TableReader({})).paths();
  loaded.require_paths();
  return loaded;
}

void set_conditions(LoadedData& loaded, Strings names, const HostDoubles& values) {
  loaded.data.condition_names = std::move(names);
  loaded.data.conditions = doubles(values);
  loaded.data.check();
  loaded.note_unknown_conditions();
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
      .def_ro("notes", &LoadedData::notes, "What was guessed, reordered or left out.")
      .def_prop_ro(
          "rules", [](const LoadedData& self) { return rules_in_words(describe(self.data, self.split)); },
          "For each channel, what samples would keep to by default.")
      .def("_set_conditions", set_conditions);
  nb::class_<TableReader>(module, "Reader", "Rows on their way to being cut into paths.")
      .def("__init__", make_reader, "channels"_a, "time"_a, "labels"_a, "id"_a.none(), "conditions"_a,
           "window"_a.none(), "stride"_a.none(), "context"_a, "clock"_a, "missing"_a, "date_order"_a,
           "split_at"_a.none(), "like"_a.none(), "conditions_apart"_a)
      .def("add_table", add_table, "outline"_a, "rows"_a, "cells"_a)
      .def("add_arrow", add_arrow, "stream"_a)
      .def("add_array", add_array, "array"_a, "channels"_a, "times"_a, "labels"_a)
      .def("cut", cut);
  module.def("_joined_names", [](const std::vector<Strings>& levels) { return joined_names(levels); });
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
