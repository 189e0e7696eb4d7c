// Gathers records, and puts them in time order.
#include <fusde/gan/records.hpp>

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include <fusde/core/error.hpp>
#include <fusde/gan/table/table.hpp>
#include <fusde/gan/table/text.hpp>

namespace fusde {
namespace {

struct OrderCounts {
  Index reversed = 0;
  Index sorted = 0;
  Index repeats = 0;
};

void put_in_time_order(Record& record, Index width, OrderCounts& counts) {
  const std::vector<double>& times = record.times;
  const bool ascending = std::ranges::is_sorted(times);
  const bool descending = !ascending && std::ranges::is_sorted(times, std::greater());
  if (!ascending) {
    std::vector<Index> order(times.size());
    std::iota(order.begin(), order.end(), 0);
    if (descending) {
      std::ranges::reverse(order);
    } else {
      std::ranges::stable_sort(order, {}, [&](Index row) { return times[row]; });
    }
    Record ordered{record.source, record.label, record.id};
    for (const Index row : order) {
      ordered.times.push_back(times[row]);
      std::copy_n(record.values.begin() + row * width, width, std::back_inserter(ordered.values));
    }
    record = std::move(ordered);
    ++(descending ? counts.reversed : counts.sorted);
  }

  // Several series in one table show as a time that comes round again, or as the same number of rows at each time.
  std::map<Index, Index> rows_by_run;
  Index distinct = 0;
  for (auto run = times.begin(); run != times.end(); ++distinct) {
    const auto end = std::find_if(run, times.end(), [&](double time) { return time != *run; });
    rows_by_run[end - run] += end - run;
    run = end;
  }
  const Index repeats = std::ssize(times) - distinct;
  const bool comes_round = !ascending && !descending && 20 * repeats > std::ssize(times);
  const bool even_runs = distinct > 2 && std::ranges::any_of(rows_by_run, [&](const auto& entry) {
                           return entry.first > 1 && 10 * entry.second > 8 * std::ssize(times);
                         });
  require<TableError>(!comes_round && !even_runs, record.source, ": ", repeats, " of ", times.size(),
                      " rows repeat a time, as if the table held several series; name ",
                      "the column that tells them apart with --id or --label, give all the time's columns with --time, "
                      "or keep the file's order with --time none");
  counts.repeats += repeats;
}

// Files that carry on from each other, such as one for each year, make one series.
Index join_consecutive(std::vector<Record>& records) {
  std::map<std::pair<std::string, std::string>, std::vector<Record*>> groups;
  for (Record& record : records) {
    if (!record.times.empty()) groups[{record.label, record.id}].push_back(&record);
  }
  Index joins = 0;
  for (auto& [key, group] : groups) {
    std::ranges::stable_sort(group, {}, [](const Record* record) { return record->times.front(); });
    Record* open = group.front();
    for (Record* next : std::span(group).subspan(1)) {
      double longest_step = 0;
      for (std::size_t i = 1; i < open->times.size() && i < 10000; ++i)
        longest_step = std::max(longest_step, open->times[i] - open->times[i - 1]);
      const double step = next->times.front() - open->times.back();
      if (step <= 0 || step > 2 * longest_step) {
        open = next;
        continue;
      }
      open->times.insert(open->times.end(), next->times.begin(), next->times.end());
      open->values.insert(open->values.end(), next->values.begin(), next->values.end());
      *next = {};
      ++joins;
    }
  }
  std::erase_if(records, [](const Record& record) { return record.values.empty(); });
  return joins;
}

}  // namespace

void Records::add_array(const Array& array, bool long_series, const std::vector<std::string>& chosen) {
  Shape shape = array.shape();
  if (long_series && (shape.size() == 1 || shape.size() == 2)) shape.insert(shape.begin(), 1);
  require(shape.size() != 1, "shape ", shape, " is a single series; cut it into paths with --window");
  const Dataset all = Dataset::from_array(Array(shape, array.values<double>()));
  std::vector<std::string> names;
  std::vector<Index> columns;
  for (const std::string& name : chosen.empty() ? all.channels : chosen) {
    const auto found = std::ranges::find_if(
        all.channels, [&](const std::string& own) { return same_name(own, name) || own == "x" + name; });
    if (found == all.channels.end())
      throw std::invalid_argument(message("there is no channel '", name, "'; the channels are ", join(all.channels)));
    columns.push_back(found - all.channels.begin());
    names.push_back(*found);
  }
  require(channels.empty() || channels.size() == names.size(), "it has ", names.size(),
          " channels, and the files before it have ", channels.size());
  if (channels.empty()) channels = names;
  are_paths = true;
  for (Index path = 0; path < all.paths(); ++path) {
    std::vector<double>& values = records.emplace_back().values;
    values.reserve(all.points() * columns.size());
    for (Index point = 0; point < all.points(); ++point) {
      for (const Index channel : columns) {
        values.push_back(all.at(path, point, channel));
        require(!std::isinf(values.back()), "element [", path, ", ", point, ", ", channel,
                "] is infinite; a gap must be NaN");
      }
    }
  }
}

bool Records::timed() const {
  return std::ranges::none_of(records, [](const Record& record) { return record.times.empty(); });
}

void Records::tidy() {
  OrderCounts counts;
  for (Record& record : records) {
    if (!record.times.empty()) put_in_time_order(record, std::ssize(channels), counts);
  }
  const Index joins = join_consecutive(records);
  if (counts.reversed > 0) notes.push_back(message("reversed ", counts.reversed, " series that ran newest first"));
  if (counts.sorted > 0) notes.push_back(message("sorted ", counts.sorted, " series by time"));
  if (counts.repeats > 0) notes.push_back(message(counts.repeats, " rows have the time of the row before"));
  if (joins > 0) notes.push_back(message("joined ", joins, " series to the ones that they continue"));
}

}  // namespace fusde
