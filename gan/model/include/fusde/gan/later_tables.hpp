// Tables that a trained model is evaluated on, or forecasts from.
#pragma once

#include <algorithm>
#include <utility>

#include <fusde/gan/model.hpp>
#include <fusde/gan/table/reader.hpp>

namespace fusde {

/// For a TableReader, to read data as the model's training data was read.
inline Precedent precedent_of(const Model& model) {
  Precedent precedent{.reading = model.reading,
                      .conditions = model.conditioning.names,
                      .context = model.conditioning.context,
                      .points = model.conditioning.context + std::ssize(model.times)};
  for (const Channel& channel : model.channels) precedent.channels.push_back(channel.name);
  return precedent;
}

/// Reads a history for `sampling`, into which `add_tables(reader)` puts its tables or array. The history also gives the
/// label and the conditions, where `sampling` has none. Returns the reader's notes.
template <class AddTables>
std::vector<std::string> read_history(const Model& model, TableOptions options, SampleOptions& sampling,
                                      const AddTables& add_tables) {
  Precedent precedent = precedent_of(model);
  precedent.for_history = true;
  if (!sampling.conditions.empty()) precedent.conditions.clear();
  TableReader reader(std::move(options), std::move(precedent));
  add_tables(reader);
  History history = std::move(reader).history(sampling.label);
  sampling.history = std::move(history.values);
  if (sampling.conditions.empty()) sampling.conditions = std::move(history.conditions);
  if (!sampling.label && !history.label.empty()) {
    const bool known = std::ranges::count(model.labels, history.label) > 0;
    if (known) sampling.label = history.label;
    history.notes.push_back("the history's label is " + history.label +
                            (known ? "" : ", which the model lacks, so labels are drawn"));
  }
  return std::move(history.notes);
}

}  // namespace fusde
