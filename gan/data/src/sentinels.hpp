// Numbers, such as -999, that stand for a gap.
#pragma once

#include <vector>

#include <fusde/gan/records.hpp>

namespace fusde {

/// Returns how many values became gaps.
Index make_gaps(Records& records, double sentinel);

/// Makes gaps of the values that are evidently sentinels, notes them, and returns them. Such a value looks like one,
/// repeats, and is an isolated extreme of every column in which it occurs.
std::vector<double> remove_evident_sentinels(Records& records);

}  // namespace fusde
