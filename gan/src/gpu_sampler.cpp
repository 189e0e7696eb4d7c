#include <fusde/gan/gpu_sampler.hpp>

#include <limits>

namespace fusde {

GpuSampler::GpuSampler(const Model& model, Index paths, const SampleOptions& options)
    : replay_(
          backend_of(model.generator.networks.readout.parameters().value()).record(paths, [&](const DevicePtr& gpu) {
            Model copy = Model::from_content(model.to_content(), gpu);
            // That check is the host's, so a replay could not repeat it.
            copy.generator.stepping.reversible_tolerance = std::numeric_limits<double>::infinity();
            return copy.sample_on_device({0, paths}, options).value();
          })) {}

}  // namespace fusde
