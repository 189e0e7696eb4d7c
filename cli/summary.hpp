// What was understood of some data.
#pragma once

#include <iosfwd>
#include <string>

#include <fusde/gan/description.hpp>
#include <fusde/gan/records.hpp>

namespace fusde::cli {

void print_summary(std::ostream& out, const LoadedData& loaded);
void print_description(std::ostream& out, const Description& description);
std::string summary_json(const LoadedData& loaded, const Description& description);

}  // namespace fusde::cli
