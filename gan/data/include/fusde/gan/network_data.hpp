// From a data set to what the networks see of it.
#pragma once

#include <fusde/gan/conditioning.hpp>

namespace fusde {

struct DataEncoding {
  std::vector<ChannelScaling> channels;
  Conditioning conditioning;

  /// With a context, every channel is modelled from the last value of its history.
  static DataEncoding choose(const Dataset& data, Transform transform);
  /// The futures in the networks' units, with the networks' inputs as their conditions.
  Dataset operator()(Dataset data) const;
};

}  // namespace fusde
