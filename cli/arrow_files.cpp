#include "arrow_files.hpp"

#include <memory>
#include <utility>

#include <arrow/c/abi.h>
#include <arrow/c/bridge.h>
#include <arrow/io/file.h>
#include <arrow/ipc/reader.h>
#include <arrow/record_batch.h>
#include <parquet/arrow/reader.h>

#include <fusde/core/error.hpp>
#include <fusde/gan/table/arrow_table.hpp>

namespace fusde::cli {
namespace {

template <class T>
T value_of(arrow::Result<T> result) {
  require(result.ok(), result.status().message());
  return std::move(result).ValueUnsafe();
}

void add_batches(std::shared_ptr<arrow::RecordBatchReader> batches, const std::filesystem::path& file,
                 TableReader& reader) {
  ArrowArrayStream stream;
  const arrow::Status exported = arrow::ExportRecordBatchReader(std::move(batches), &stream);
  require(exported.ok(), exported.message());
  const std::unique_ptr<ArrowArrayStream, void (*)(ArrowArrayStream*)> owner(&stream, stream.release);
  Table table = read_arrow_table(stream, reader);
  table.source = file.string();
  reader.add(std::move(table));
}

}  // namespace

void add_parquet_table(const std::filesystem::path& file, TableReader& reader) {
  const auto source = value_of(
      parquet::arrow::OpenFile(value_of(arrow::io::ReadableFile::Open(file.string())), arrow::default_memory_pool()));
  add_batches(value_of(source->GetRecordBatchReader()), file, reader);
}

void add_arrow_table(const std::filesystem::path& file, TableReader& reader) {
  const auto source =
      value_of(arrow::ipc::RecordBatchFileReader::Open(value_of(arrow::io::ReadableFile::Open(file.string()))));
  auto next = [&, position = 0]() mutable -> arrow::Result<std::shared_ptr<arrow::RecordBatch>> {
    if (position == source->num_record_batches()) return nullptr;
    ARROW_ASSIGN_OR_RAISE(auto batch, source->ReadRecordBatch(position++));
    // The buffers are the file's own bytes, so a damaged offset would lead outside them.
    ARROW_RETURN_NOT_OK(batch->ValidateFull());
    return batch;
  };
  add_batches(value_of(arrow::RecordBatchReader::MakeFromIterator(arrow::MakeFunctionIterator(next), source->schema())),
              file, reader);
}

}  // namespace fusde::cli
