#include <fusde/core/device.hpp>

namespace fusde {

Buffer::Buffer(Device& device, std::size_t bytes)
    : block_(device.pool().allocate(bytes), Release{&device.pool(), bytes}) {}

}  // namespace fusde
