#include <algorithm>
#include <cmath>
#include <regex>

#include <zlib.h>

#include <fusde/core/error.hpp>
#include <fusde/core/npy.hpp>
#include <fusde/core/philox.hpp>

#include "data_input.hpp"
#include "path_writer.hpp"
#include "support/checks.hpp"

namespace fusde::cli {
namespace {

using Numbers = std::vector<double>;

constexpr const char* kClean =
    "date,a,b\n2020-01-13,1.5,1200.25\n2020-01-14,NA,3\n2020-01-15,-2.25,4\n2020-02-01,8,5\n";
const Numbers kCleanValues{1.5, 1200.25, -99, 3, -2.25, 4, 8, 5};

LoadedData load(const std::string& text, DataOptions options = {}) {
  const Scratch scratch;
  options.files = {scratch.write("table.csv", text)};
  return load_data(options);
}

Numbers values_of(const LoadedData& loaded) {
  Numbers values = loaded.data.values;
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
  EXPECT_EQ(values_of(load(with(kClean, "NA", "-200.0"), {.channels = {" A", "b"}, .missing = {-200}})), kCleanValues);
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
  const LoadedData loaded = load("site,x\nb,1\na,10\nb,2\na,20\nb,3\na,30\na,40\n", {.label = "site", .window = 2});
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
                      .window = 2};
  EXPECT_EQ(values_of(load_data(options)), (Numbers{1, 2, 3, 4, 5, 6}));
  options.files = {scratch.write("cut.csv.gz", file_content(scratch / "later.csv.gz").substr(0, 25))};
  EXPECT_TRUE(fails_with("cut.csv.gz: unexpected end of file", [&] { load_data(options); }));
}

TEST(Table, AnArrayIsPathsOrWithAWindowOneSeries) {
  const Scratch scratch;
  write_npy(scratch / "a.npy", Array({4, 2}, counting_times(8)));
  EXPECT_EQ(load_data({.files = {scratch / "a.npy"}}).data.paths(), 4);
  EXPECT_EQ(values_of(load_data({.files = {scratch / "a.npy"}, .channels = {"1"}, .window = 2})),
            (Numbers{1, 3, 5, 7}));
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
      EXPECT_FALSE(summary_json(load(text)).empty());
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
