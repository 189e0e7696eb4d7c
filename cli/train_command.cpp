#include <fusde/core/npy.hpp>
#include <fusde/gan/trainer.hpp>
#include <iostream>
#include "commands.hpp"
namespace fusde::cli {
void run(const TrainCommand& c) {
  Dataset data = Dataset::from_array(read_npy(c.data.files[0]));
  if (c.data.files.size() > 1) {
    for (double l : read_npy(c.data.files[1]).values<double>()) data.labels.push_back((Index)l);
    for (int i = 0; i < 12; ++i) data.label_names.push_back(std::to_string(i));
  }
  Trainer t(data, split_dataset(data), c.settings, c.device.open());
  while (!t.status().done()) t.step();
  std::filesystem::create_directories(c.out);
  t.model().save(c.out / "model.safetensors");
  int i = 0;
  for (auto v : t.status().history)
    if (++i % 4 == 0) printf("%.3f ", v.score);
  std::cout << "best " << t.status().best_step << "/" << t.status().steps << " rb " << t.status().rollbacks << "\n";
}
}  // namespace fusde::cli
