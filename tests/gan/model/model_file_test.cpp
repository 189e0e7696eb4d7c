#include <cmath>

#include <nlohmann/json.hpp>

#include <fusde/core/error.hpp>
#include <fusde/core/npy.hpp>
#include <fusde/core/philox.hpp>
#include <fusde/gan/model.hpp>
#include <fusde/kernels/backend.hpp>
#include <fusde/kernels/devices.hpp>

#include "fuzz/edited_model.hpp"
#include "support/checks.hpp"
#include "support/devices.hpp"
#include "support/models.hpp"

namespace fusde {
namespace {

FUSDE_ON_EVERY_DEVICE(ModelFile);

// The files under formats/ are never remade: they are what users have on disk.
TEST_P(ModelFile, EveryVersionSamplesTheSamePaths) {
  int version = 0;
  for (const auto& [model, options] : saved_models(device())) {
    const Array expected = read_npy(fixture(message("formats/model-v", ++version, "-seed-7.npy")));
    EXPECT_LT(relative_error(comparable(model.sample({0, expected.shape()[0]}, options).values<double>()),
                             comparable(expected.values<double>())),
              1e-5)
        << version;
  }
  EXPECT_EQ(version, kModelFormatVersion);
}

TEST(ModelFiles, SaveWhatTheyLoad) {
  const Scratch scratch;
  for (const auto& [model, options] : saved_models(cpu_device())) {
    model.save(scratch / "copy");
    EXPECT_EQ(comparable(Model::load(scratch / "copy", cpu_device()).sample({0, 9}, options).values<float>()),
              comparable(model.sample({0, 9}, options).values<float>()));
  }
}

TEST(ModelFiles, ADescriptionThatDoesNotHoldTogetherIsRefused) {
  const Safetensors sound = read_safetensors(fixture("formats/model-v3.safetensors"));
  const std::vector<std::pair<const char*, nlohmann::json>> damages{
      {"/channels/0/warp", "cubic"},     {"/channels/0/scale", nullptr},     {"/channels/0/step", -1},
      {"/channels/0/relation", "above"}, {"/law/marginals/0/levels/1", -99}, {"/law/has_lengths", false},
      {"/label_shares/0", -1},           {"/channels/1/others/0", 99}};
  for (const auto& [place, value] : damages) {
    nlohmann::json config = nlohmann::json::parse(sound.metadata.at("config"));
    config[nlohmann::json::json_pointer(place)] = value;
    Safetensors content = sound;
    content.metadata["config"] = config.dump();
    seal(content);
    EXPECT_THROW(Model::from_content(content, cpu_device()), std::invalid_argument) << place;
  }
}

TEST(ModelFiles, AnEditedConfigIsRefusedOrSampled) {
  const Safetensors sound = read_safetensors(fixture("formats/model-v3.safetensors"));
  constexpr Seed kTrials = 400;
  Seed opened = 0;
  for (Seed trial = 0; trial < kTrials; ++trial) {
    const auto choices = std::bit_cast<std::array<std::uint8_t, 8>>(split_seed(1, trial));
    opened += opens_and_samples(with_edited_config(sound, std::span(choices).first(4 + trial % 2 * 4))) ? 1 : 0;
  }
  EXPECT_GT(opened, kTrials / 20);
  EXPECT_LT(opened, kTrials / 2);
}

TEST(ModelFiles, NoFlippedBitGoesUnseen) {
  const std::string sound = file_content(fixture("formats/model-v3.safetensors"));
  for (Seed trial = 0; trial < 300; ++trial) {
    std::string bytes = sound;
    const std::size_t place = bytes.size() - 1 - split_seed(2, trial) % (trial % 2 == 0 ? bytes.size() : 500);
    bytes[place] = static_cast<char>(bytes[place] ^ (1 << trial % 8));
    EXPECT_ANY_THROW(Model::from_content(parse_safetensors(std::as_bytes(std::span(bytes))), cpu_device())) << place;
  }
}

TEST(ModelFiles, NonFiniteInconsistentAndNewerOnesAreRefusedByName) {
  const Scratch scratch;
  const auto refused = [&](const std::string& cause, const std::function<void(Safetensors&)>& damage) {
    Safetensors content = read_safetensors(fixture("formats/model-v1.safetensors"));
    damage(content);
    write_safetensors(scratch / "bad", content);
    return fails_with("bad: " + cause, [&] { Model::load(scratch / "bad", cpu_device()); });
  };
  EXPECT_TRUE(
      refused("the file has format version 4", [](Safetensors& file) { file.metadata["format_version"] = "4"; }));
  EXPECT_TRUE(refused("the model's tensors do not match", [](Safetensors& file) {
    file.arrays["generator.jumps"] = Array({1, 3}, DType::kFloat32);
  }));
  EXPECT_TRUE(refused("not a fusde-model", [](Safetensors& file) { file.metadata.clear(); }));
  EXPECT_TRUE(refused("the model's config is malformed", [](Safetensors& file) { file.metadata["config"] = "{}"; }));
  EXPECT_TRUE(refused("tensor 'generator.drift.1.bias' is missing",
                      [](Safetensors& file) { file.arrays.erase("generator.drift.1.bias"); }));
  EXPECT_TRUE(refused("the model's two lists",
                      [](Safetensors& file) { file.arrays["data_times"] = Array({1}, DType::kFloat64); }));
  EXPECT_TRUE(refused("tensor 'generator.readout.0.bias' is not finite", [](Safetensors& file) {
    file.arrays["generator.readout.0.bias"] = Array({3}, std::vector<float>{0, NAN, 0});
  }));

  const Model model = Model::load(fixture("formats/model-v1.safetensors"), cpu_device());
  const Tensor& weights = model.generator.networks.readout.parameters().value();
  assign(weights, filled(weights, weights.shape(), HUGE_VAL));
  EXPECT_TRUE(fails_with("not finite", [&] { model.save(scratch / "new"); }));
  EXPECT_EQ(scratch.names(), std::vector<std::string>{"bad"});
}

}  // namespace
}  // namespace fusde
