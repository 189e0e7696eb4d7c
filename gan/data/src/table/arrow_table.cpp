#include <fusde/gan/table/arrow_table.hpp>

#include <algorithm>

#include <fusde/core/error.hpp>
#include <fusde/gan/table/text.hpp>

#include "arrow_cells.hpp"

namespace fusde {
namespace {

// 16 GiB as numbers. A small compressed file can hold far more.
constexpr Index kMaxArrowCells = Index{1} << 31;

template <class Structure>
struct Released : Structure {
  Released() : Structure{} {}
  Released(const Released&) = delete;
  Released& operator=(const Released&) = delete;
  ~Released() {
    if (this->release != nullptr) this->release(this);
  }
};

void check_stream(ArrowArrayStream& stream, int status) {
  if (status == 0) return;
  const char* cause = stream.get_last_error(&stream);
  throw std::invalid_argument(message("the Arrow stream failed: ", cause != nullptr ? cause : "it gave no cause"));
}

void append_cells(Column& column, const ArrowType& type, bool as_text, const ArrowArray& array, Index first,
                  Index rows) {
  std::string cell;
  for (Index row = first; row < first + rows; ++row) {
    if (!as_text) {
      column.values.push_back(type.value(array, row));
      continue;
    }
    cell.clear();
    type.write_text(array, row, cell);
    std::ranges::replace(cell, '\0', ' ');
    (column.text += trimmed(cell)) += '\0';
  }
}

}  // namespace

Table read_arrow_table(ArrowArrayStream& stream, const TableReader& reader) {
  require(stream.release != nullptr, "the Arrow stream has been read already");
  Released<ArrowSchema> schema;
  check_stream(stream, stream.get_schema(&stream, &schema));
  const bool is_records = std::string_view(schema.format) == "+s";
  Table table;
  std::vector<ArrowType> types;
  for (Index i = 0; i < (is_records ? schema.n_children : 1); ++i) {
    const ArrowSchema& field = is_records ? *schema.children[i] : schema;
    const std::string name(trimmed(field.name != nullptr ? field.name : ""));
    // pyarrow's name for the index of a pandas frame.
    const bool is_index = name.starts_with("__index_level_");
    table.columns.push_back(
        {name.empty() || is_index ? std::to_string(i + 1) : name, types.emplace_back(field).kind(), is_index});
  }
  const std::vector<ColumnNeed> needs = reader.needs(table);
  const Index width = std::max<Index>(1, std::ssize(needs) - std::ranges::count(needs, ColumnNeed::kNothing));
  while (true) {
    Released<ArrowArray> batch;
    check_stream(stream, stream.get_next(&stream, &batch));
    if (batch.release == nullptr) return table;
    require(batch.length <= kMaxArrowCells / width - table.rows,
            "the table has more than 2^31 cells to read, which is the limit");
    for (std::size_t i = 0; i < types.size(); ++i) {
      if (needs[i] == ColumnNeed::kNothing || types[i].kind() == CellKind::kText) continue;
      append_cells(table.columns[i], types[i], needs[i] == ColumnNeed::kText || types[i].kind() == CellKind::kGap,
                   is_records ? *batch.children[i] : batch, is_records ? batch.offset : 0, batch.length);
    }
    table.rows += batch.length;
  }
}

}  // namespace fusde
