#include <algorithm>
#include <cmath>
#include <regex>

#include <zlib.h>

#include <fusde/core/error.hpp>
#include <fusde/core/names.hpp>
#include <fusde/core/npy.hpp>
#include <fusde/core/philox.hpp>

#include "data_input.hpp"
#include "path_writer.hpp"
#include "summary.hpp"
#include "support/checks.hpp"

namespace fusde::cli {
namespace {

using Numbers = std::vector<double>;
using Names = std::vector<std::string>;

constexpr const char* kClean =
    "date,a,b\n2020-01-13,1.5,1200.25\n2020-01-14,NA,3\n2020-01-15,-2.25,4\n2020-02-01,8,5\n";
const Numbers kCleanValues{1.5, 1200.25, -99, 3, -2.25, 4, 8, 5};

LoadedData load(const std::string& text, TableOptions options = {}, std::optional<Precedent> precedent = {}) {
  const Scratch scratch;
  return load_data({{scratch.write("table.csv", text)}, std::move(options)}, std::move(precedent));
}

// `cells(row)` gives each line.
template <class Cells>
std::string table_of(std::string header, int rows, const Cells& cells) {
  for (int row = 0; row < rows; ++row) header += "\n" + cells(row);
  return header + "\n";
}

// From 10 to 20, in no order.
double measured(int row) { return 10 + std::round(1000 * uniform_draw(7, row)) / 100; }

std::string day_text(int day) { return date_text(kDaySeconds * day); }

bool notes(const LoadedData& loaded, const std::string& part) {
  return join(loaded.notes).find(part) != std::string::npos;
}

Numbers values_of(const LoadedData& loaded) {
  Numbers values = loaded.data.thinned(loaded.data.paths()).values;
  std::ranges::replace_if(
      values, [](double value) { return std::isnan(value); }, -99);
  return values;
}

std::string with(const std::string& text, const char* pattern, const char* replacement) {
  return std::regex_replace(text, std::regex(pattern), replacement);
}

TEST(Table, SpellingsOfOneFileReadAlike) {
  const std::string european = with(with(kClean, ",", ";"), "\\.", ",");
  const std::vector<std::string> spellings{
      kClean,
      "\xEF\xBB\xBF" + with(kClean, "\n", "\r\n"),
      with(kClean, "\n", "\r"),
      with(kClean, ",", "\t"),
      with(kClean, ",", " , "),
      with(kClean, "([^,\n]+)", "\"$1\""),
      with(kClean, "\n", ",,\n\n") + ",,,,\n",
      with(kClean, "date,a,b", "Prices\nExported,2020-05-01\n\nDATE,A,B\n,m,m"),
      with(kClean, "date,a,b\n", ""),
      with(kClean, "1200.25", "\"1,200.25\""),
      with(with(kClean, "NA", "."), "-2.25", "\u22122.25e0"),
      with(kClean, "2020-(..)-(..)", "$2/$1/2020"),
      with(kClean, "2020-(..)-(..)", "$1/$2/20 6:30 PM"),
      with(with(kClean, "2020-01-(..)", "\"Jan $1, 2020\""), "2020-02-01", "1-Feb-2020"),
      with(kClean, "2020-(..)-(..)", "2020$1$2"),
      with(kClean, "(2020-..-..)", "$1T00:00:00.5+01:00"),
      std::string(kClean) + "Total,7.25,1212.25\nSource: a survey\n",
      european,
      with(european, "1200", "1.200"),
      "date,a,b\n2020-02-01,8,5\n2020-01-15,-2.25,4\n2020-01-14,,3\n2020-01-13,1.5,1200.25",
      "a,b,date\n-2.25,4,15.01.2020\n1.5,1200.25,13.01.2020\n8,5,01.02.2020\nnull,3,14.01.2020\n",
      with("No,year,month,day,a,site,b\n1,Y,2,1,8,x,5\n2,Y,1,15,-2.25,x,4\n3,Y,1,14,N/A,x,3\n4,Y,1,13,1.5,x,1200.25",
           "Y", "2020"),
      with("Date;Time;a;b\nD;23.00.00;8;5\nD;22.00.00;-2,25;4\nD;21.00.00;;3\nD;20.00.00;1,5;1200,25", "D;",
           "13/01/2020;")};
  for (const std::string& text : spellings) EXPECT_EQ(values_of(load(text)), kCleanValues) << text;
  EXPECT_EQ(values_of(load(with(kClean, "NA", "-200.0"), {.channels = {" A", "b"}, .missing = Numbers{-200}})),
            kCleanValues);
}

TEST(Table, AmbiguityAndBadCellsAreNamed) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {with(kClean, "-2.25", "about 2"), "table.csv, line 4, column 'a': 'about 2' is not a number"},
      {with(with(kClean, "\n", "\r\n"), "1\\.5", "#REF!"), "line 2, column 'a'"},
      {with(kClean, ",4\n", ",inf\n"), "line 4, column 'b': 'inf' is infinite"},
      {with(kClean, "01-15", "01-35"), "line 4, column 'date'"},
      {with(kClean, ",4\n", ",4,9\n"), "line 4: the row has 4 cells"},
      {with(kClean, ",5\n", ",\"5\n"), "never closed"},
      {"date,a\n01/02/2020,1\n01/03/2020,2\n", "--date-order"},
      {"a;b\n1,234;5\n2,345;6\n", "--decimal"},
      {"price\n1,5\n2,25\n3,5\n", "--separator"},
      {"time,a\n1,5\n2,6\n3,7\n1,5\n2,6\n3,7\n", "--id or --label"},
      {"a,b\n", "no rows of data"},
      {"", "empty"},
      {std::string("a\0,\0b\0", 6), "UTF-8"}};
  for (const auto& [text, cause] : cases) EXPECT_TRUE(fails_with(cause, [&text = text] { load(text); })) << text;
  EXPECT_TRUE(fails_with("no column 'c'; the columns are date, a, b", [] { load(kClean, {.channels = {"c"}}); }));
  EXPECT_EQ(values_of(load("date,a\n01/02/2020,1\n02/01/2020,2\n", {.date_order = DateOrder::kDayFirst})),
            (Numbers{2, 1}));
}

TEST(Table, WindowsNeverCrossLabels) {
  const LoadedData loaded = load("site,x\nb,1\na,10\nb,2\na,20\nb,3\na,30\na,40\n", {.labels = {"site"}, .window = 2});
  EXPECT_EQ(values_of(loaded), (Numbers{1, 2, 10, 20, 30, 40}));
  EXPECT_EQ(loaded.data.label_names, (std::vector<std::string>{"a", "b"}));
  EXPECT_EQ(loaded.data.labels, (std::vector<Index>{1, 0, 0}));
}

TEST(Table, RowsAreEqualStepsUnlessTheClockIsTime) {
  const std::string text = "t,x\n0,1\n10,2\n20,3\n50,4\n60,5\n70,6\n";
  EXPECT_EQ(values_of(load(text, {.window = 4})), (Numbers{1, 2, 3, 4}));
  EXPECT_EQ(values_of(load(text, {.window = 4, .clock = RowClock::kTime})), (Numbers{1, 2, 3, -99, -99, 4, 5, 6}));
  const LoadedData panel = load("id,day,x\n1,0,1\n1,7,2\n2,3,3\n2,5,4\n", {.id = "id"});
  EXPECT_EQ(panel.data.times, (Numbers{0, 2, 7}));
  EXPECT_EQ(values_of(panel), (Numbers{1, -99, 2, 3, 4, -99}));
}

TEST(Table, FilesThatContinueEachOtherAreJoined) {
  const Scratch scratch;
  gzFile file = gzopen((scratch / "later.csv.gz").c_str(), "wb");
  ASSERT_GT(gzputs(file, "x,t\n4,4\n5,5\n6,6\n"), 0);
  ASSERT_EQ(gzclose(file), Z_OK);
  DataOptions options{.files = {scratch / "later.csv.gz", scratch.write("earlier.csv", "t,x\n1,1\n2,2\n3,3\n")},
                      .table = {.window = 2}};
  EXPECT_EQ(values_of(load_data(options)), (Numbers{1, 2, 3, 4, 5, 6}));
  options.files = {scratch.write("cut.csv.gz", file_content(scratch / "later.csv.gz").substr(0, 25))};
  EXPECT_TRUE(fails_with("cut.csv.gz: unexpected end of file", [&] { load_data(options); }));
}

TEST(Table, AnArrayIsPathsOrWithAWindowOneSeries) {
  const Scratch scratch;
  write_npy(scratch / "a.npy", Array({4, 2}, counting_times(8)));
  EXPECT_EQ(load_data({.files = {scratch / "a.npy"}}).data.paths(), 4);
  EXPECT_EQ(values_of(load_data({.files = {scratch / "a.npy"}, .table = {.channels = {"1"}, .window = 2}})),
            (Numbers{1, 3, 5, 7}));
}

TEST(Table, AWeakNameIsTheTimeOnlyIfItBehavesLikeOne) {
  for (const std::string name : {"t", "T", "Ts", "day", "ds"}) {
    const auto read = [&](const auto& cell) {
      return load(table_of(name + ",x", 50, [&](int row) { return message(cell(row), ',', measured(row)); })).data;
    };
    const Dataset temperatures = read([](int row) { return measured(row + 100); });
    EXPECT_EQ(temperatures.channels, (Names{name, "x"}));
    EXPECT_EQ(temperatures.at(0, 49, 1), measured(49));
    EXPECT_EQ(read([](int row) { return row * row; }).channels, Names{"x"});
    const Dataset shuffled = read([](int row) { return 5 * (row * 7 % 50); });
    EXPECT_EQ(shuffled.channels, Names{"x"});
    EXPECT_EQ(shuffled.at(0, 7, 0), measured(1));
  }
}

TEST(Table, OfSeveralDatesTheOneThatBehavesIsTheTime) {
  const std::string text = table_of("born,left,seen,x", 30, [](int row) {
    return message(day_text(5), ',', row % 2 == 0 ? day_text(row) : "", ',', day_text(100 - row), ',', measured(row));
  });
  EXPECT_TRUE(notes(load(text), "the time is in seen"));
  EXPECT_EQ(load(text).channels[0].first, measured(29));
}

TEST(Table, AClockRunsOnPastMidnight) {
  EXPECT_EQ(values_of(load("time,x\n22:00,5\n23:30,3\n00:30,8\n02:00,1\n")), (Numbers{5, 3, 8, 1}));
  EXPECT_EQ(values_of(load("time,x\n02:00,1\n00:30,8\n23:30,3\n22:00,5\n")), (Numbers{5, 3, 8, 1}));
}

TEST(Table, CountersAndCopiesOfTheTimeAreLeftOutAndFlagsKept) {
  const std::string text = table_of("id,date,x,visit,millis,on", 40, [](int row) {
    const int day = 3 * row * row;
    return message(row % 2, ',', day_text(day), ',', measured(row), ',', 7 + row / 2, ',', Index{day} * 86'400'000, ',',
                   row % 3 == 0 ? "True" : "false");
  });
  const LoadedData loaded = load(text, {.id = "id", .window = 4});
  EXPECT_EQ(loaded.data.channels, (Names{"x", "on"}));
  EXPECT_EQ(loaded.channels[1].mean, 14.0 / 40);
  EXPECT_TRUE(notes(loaded, "copies of the time: visit, millis"));
  EXPECT_EQ(load(text, {.channels = {"visit"}, .id = "id"}).data.channels, Names{"visit"});
}

TEST(Table, NearlyEqualStepsMakeOneGrid) {
  const auto points = [](const auto& time, RowClock clock) {
    const std::string text = table_of(
        "id,time,x", 72, [&](int row) { return message(row / 6, ',', time(row / 6 + row % 6), ',', measured(row)); });
    return load(text, {.id = "id", .clock = clock}).data.points();
  };
  const auto months = [](int step) { return message(2019 + step / 12, '-', 1 + step % 12, "-01"); };
  const auto summer = [](int step) { return message("2020-03-", 10 + step, "T00:00", step < 8 ? "-05:00" : "-04:00"); };
  const auto tenths = [](int step) { return message(step / 10.0); };
  EXPECT_EQ(points(months, RowClock::kAuto), 6);
  EXPECT_EQ(points(summer, RowClock::kAuto), 6);
  EXPECT_EQ(points(tenths, RowClock::kTime), 6);
  EXPECT_EQ(points(summer, RowClock::kExact), 11);

  const LoadedData decades =
      load(table_of("date,x", 240, [&](int row) { return message(months(row), ',', measured(row)); }),
           {.window = 12, .clock = RowClock::kTime});
  EXPECT_EQ(decades.data.paths(), 20);
  EXPECT_EQ(decades.data.at(19, 11, 0), measured(239));
}

TEST(Table, HolesAndChangesOfCadenceAreNoted) {
  const auto read = [](const auto& day) {
    return load(table_of("date,x", 400, [&](int row) { return message(day_text(day(row)), ',', measured(row)); }),
                {.window = 4});
  };
  EXPECT_FALSE(notes(read([](int row) { return row + row / 5 * 2; }), "equal steps"));
  EXPECT_TRUE(notes(read([](int row) { return row < 200 ? row : row + 99; }), "1 hole of 100 days"));
  EXPECT_TRUE(notes(read([](int row) { return row < 200 ? row : 7 * row - 1200; }), "from 1 day to 7 days"));
}

TEST(Table, AmongDatesASplitAtANumberIsADate) {
  const std::string text = table_of("date,x", 800, [](int row) { return message(day_text(row), ',', measured(row)); });
  for (const char* time : {"1971", "19710101", "1971-01-01 00:00:00", "Jan 1 1971"}) {
    const LoadedData loaded = load(text, {.window = 5, .split_at = time});
    EXPECT_EQ(loaded.split.train.size(), 73) << time;
    EXPECT_EQ(loaded.data.reading.options.split_at, "1971-01-01");
  }
}

TEST(Table, OnlyEvidentSentinelsBecomeGaps) {
  const auto read = [](const auto& odd, const auto& usual, const TableOptions& options = {}) {
    return load(
        table_of("x", 400, [&](int row) { return shortest_text<double>(row % 20 == 0 ? odd(row) : usual(row)); }),
        options);
  };
  const auto always = [](double value) { return [value](int /*row*/) { return value; }; };
  for (const double sentinel : {-999.0, -200.0, 9999.0, -99.9, 1e20}) {
    const LoadedData loaded = read(always(sentinel), measured);
    EXPECT_EQ(loaded.channels[0].missing, 20) << sentinel;
    EXPECT_EQ(loaded.data.reading.options.missing, Numbers{sentinel});
    EXPECT_TRUE(notes(loaded, "--missing"));
  }
  EXPECT_EQ(read([](int row) { return row < 200 ? -999 : -9999; }, measured).channels[0].missing, 20);
  EXPECT_EQ(read(always(-999), measured, {.missing = Numbers()}).channels[0].missing, 0);
  EXPECT_EQ(read(always(0), measured).channels[0].missing, 0);
  EXPECT_EQ(read(always(999), [](int row) { return 49 * measured(row); }).channels[0].missing, 0) << "a cap";
  EXPECT_EQ(read(always(999), [](int row) { return 199 + row % 3 * 100; }).channels[0].missing, 0) << "a price";
  EXPECT_EQ(read([](int row) { return row == 0 ? -999 : 15; }, measured).channels[0].missing, 0) << "one outlier";
}

TEST(Table, LabelsJoinAndNamedTextIsACategory) {
  const std::string text = "Ward,sex,wind,x,age\n\"a,b\",f,S,1,\n\"a,b\",f,N,5,\nc,m,NA,2,40\nc,m,E,9,41\n";
  const LoadedData loaded =
      load(text, {.channels = {"WIND", "x"}, .labels = {"ward", "sex"}, .conditions = {"Age"}, .window = 2});
  EXPECT_EQ(loaded.data.label_names, (Names{"a;b,f", "c,m"}));
  EXPECT_EQ(values_of(loaded), (Numbers{2, 1, 1, 5, -99, 2, 0, 9}));
  const Reading& reading = loaded.data.reading;
  EXPECT_EQ(reading.categories, (std::vector<Names>{{"E", "N", "S"}, {}}));
  EXPECT_EQ(reading.options.labels, (Names{"Ward", "sex"}));
  EXPECT_EQ(reading.options.conditions, Names{"age"});
  EXPECT_TRUE(std::isnan(loaded.data.conditions[0]) && loaded.data.conditions[1] == 40);
  EXPECT_TRUE(notes(loaded, "age is unknown for 1 of 2 paths"));
  EXPECT_TRUE(notes(load(text + "d,m,E,9,41\n", {.labels = {"ward"}, .window = 2}), "cannot be sampled: d"));
  const std::string names = table_of("name,x", 65, [](int row) { return message('n', row, ",1"); });
  EXPECT_TRUE(fails_with("line 66, column 'name'", [&] { load(names, {.channels = {"name"}}); }));
}

TEST(Table, LaterTablesAreReadAsTheTrainingDataWas) {
  const auto cells = [](int row) {
    return message(row % 2 == 0 ? "a," : "b,", row / 2, ',', row % 7 == 0 ? -1 : measured(row), ',', "NSE"[row % 3],
                   ',', row);
  };
  const std::string text = table_of("site,n,x,wind,rate", 400, cells);
  const LoadedData trained = load(text, {.channels = {"x", "wind"},
                                         .time = {"n"},
                                         .labels = {"site"},
                                         .conditions = {"rate"},
                                         .window = 4,
                                         .context = 2,
                                         .missing = Numbers{-1},
                                         .split_at = "150"});
  Precedent precedent{trained.data.reading, {"x", "wind"}, {"rate"}, 2, 6};
  const LoadedData again = load(text, {}, precedent);
  EXPECT_EQ(fingerprint(again.data, again.split), fingerprint(trained.data, trained.split));
  EXPECT_EQ(load(table_of("site,n,x,wind,rate", 40, cells), {}, precedent).split.train.size(), 8)
      << "all before the split";

  precedent.for_history = true;
  const Scratch scratch;
  const auto history = [&](const std::string& rows, const std::optional<std::string>& label) {
    TableReader reader({}, precedent);
    add_files({{scratch.write("history.csv", "rate,wind,x,n,site\n" + rows)}}, reader);
    return std::move(reader).history(label);
  };
  const std::string rows = "8,S,5,2,b\n7,N,-1,1,b\n";
  const History latest = history(rows, {});
  EXPECT_TRUE(std::isnan(latest.values[0]));
  EXPECT_EQ(Numbers(latest.values.begin() + 1, latest.values.end()), (Numbers{1, 5, 2}));
  EXPECT_EQ(latest.label, "b");
  EXPECT_EQ(latest.conditions, Numbers{8});
  EXPECT_EQ(history(rows + "3,E,4,1,a\n", "a").values, (Numbers{4, 0}));
  EXPECT_TRUE(fails_with("labels a, b", [&] { history(rows + "3,E,4,1,a\n", {}); }));
  EXPECT_TRUE(fails_with("'W' is none of", [&] { history(rows + "3,W,4,3,b\n", {}); }));
}

TEST(Table, RandomTablesReadBackExactly) {
  for (Seed seed = 0; seed < 200; ++seed) {
    std::uint64_t draws = 0;
    const auto pick = [&](std::uint64_t count) { return split_seed(seed, draws++) % count; };
    const std::string separator(1, ",;\t"[pick(3)]);
    const bool decimal_comma = separator != "," && pick(2) == 0;
    const std::string line_end = pick(2) == 0 ? "\n" : "\r\n";
    const std::uint64_t columns = 2 + pick(4);
    std::string text = pick(2) == 0 ? "A title" + line_end : "";
    for (std::uint64_t column = 0; column < columns; ++column)
      text += message(column > 0 ? separator : "", 'c', column);
    Numbers expected;
    for (std::uint64_t cell = 0, cells = columns * (8 + pick(30)); cell < cells; ++cell) {
      const bool gap = cell % columns > 0 && pick(8) == 0;
      expected.push_back(gap ? -99 : static_cast<double>(pick(4000)) / 4 - 300.5);
      const std::string number = gap ? "" : message(expected.back());
      text += (cell % columns == 0 ? line_end : separator) + (decimal_comma ? with(number, "\\.", ",") : number);
    }
    ASSERT_EQ(values_of(load(text)), expected) << text;
  }
}

TEST(Table, DamagedTablesAreReadOrRefused) {
  int refused = 0;
  for (Seed seed = 0; seed < 1000; ++seed) {
    std::string text = kClean;
    for (Seed edit = 0; edit < 6; edit += 2)
      text[split_seed(seed, edit) % text.size()] = "\n\r,;\"-.: 09eTq\xFF"[split_seed(seed, edit + 1) % 15];
    try {
      const LoadedData loaded = load(text);
      EXPECT_FALSE(summary_json(loaded, describe(loaded.data, loaded.split)).empty());
    } catch (const FileError&) {
      ++refused;
    }
  }
  EXPECT_GT(refused, 100);
}

TEST(CsvOutput, TextCannotActAsAFormula) {
  EXPECT_EQ(csv_cell("=1+1"), "'=1+1");
  EXPECT_EQ(csv_cell(" @SUM(A1,\"x\")"), "\"' @SUM(A1,\"\"x\"\")\"");
  EXPECT_EQ(csv_cell("-2+3"), "'-2+3");
  EXPECT_EQ(csv_cell("-2.5"), "-2.5");
  EXPECT_EQ(csv_cell("PM2.5"), "PM2.5");
}

}  // namespace
}  // namespace fusde::cli
