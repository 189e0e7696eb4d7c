#pragma once

#include <fusde/gan/model.hpp>

#include "bindings.hpp"

namespace fusde::python {

/// By channel.
nb::dict rules_in_words(const Description& description);

/// From the keywords of Model.sample.
SampleOptions sample_options(const Model& model, Seed seed, nb::handle label, nb::handle start, nb::handle history,
                             nb::handle condition);

}  // namespace fusde::python
