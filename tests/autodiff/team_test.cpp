#include <barrier>
#include <thread>

#include <fusde/autodiff/ops.hpp>
#include <fusde/gan/simulate.hpp>
#include <fusde/gan/trainer.hpp>
#include <fusde/kernels/devices.hpp>

#include "support/checks.hpp"

namespace fusde {
namespace {

struct Meeting {
  explicit Meeting(int size) : parts(size), barrier(size) {}

  std::vector<std::vector<double>> parts;
  std::barrier<> barrier;
};

class ThreadTeam final : public Team {
 public:
  ThreadTeam(Meeting& meeting, int rank) : meeting_(meeting), rank_(rank) {}

  int rank() const override { return rank_; }
  int size() const override { return static_cast<int>(meeting_.parts.size()); }

  void sum(const Tensor& x) override {
    const Tensor all = x.empty_like({size(), x.count()});
    gather(all, x);
    assign(x, fusde::sum(all, 0).value());
  }

  void gather(const Tensor& all, const Tensor& own) override {
    meeting_.parts[rank_] = own.values<double>();
    meeting_.barrier.arrive_and_wait();
    std::vector<double> joined;
    for (const std::vector<double>& part : meeting_.parts) joined.insert(joined.end(), part.begin(), part.end());
    assign(all, all.holding(all.shape(), std::move(joined)));
    meeting_.barrier.arrive_and_wait();
  }

 private:
  Meeting& meeting_;
  int rank_;
};

void run_team(int size, const std::function<void(const TeamPtr&)>& member) {
  Meeting meeting(size);
  std::vector<std::jthread> threads;
  for (int rank = 0; rank < size; ++rank)
    threads.emplace_back([&, rank] { member(std::make_shared<ThreadTeam>(meeting, rank)); });
}

// Three members share the batches unevenly, and four cannot share the batch of five at all.
TEST(Teams, TrainTheWeightsThatOneProcessDoes) {
  Dataset data = Dataset::from_array(simulate(Process::kOu, 0, {0, 60}, 6));
  data.values[11] = NAN;
  data.condition_names = {"c"};
  for (Index path = 0; path < data.paths(); ++path) data.conditions.push_back(uniform_draw(1, path));
  for (const TrainSettings& settings :
       std::vector<TrainSettings>{{.state = 4,
       .width = 4,
       .jumps = 1,
       .steps = 6,
       .statistics_batch = 16,
       .batch = 5,
       .lipschitz = Lipschitz::kTwoSided},
                                  {.state = 4,
                                  .width = 4,
                                  .solver = Solver::kReversibleHeun,
                                  .step_size = 0.1,
                                  .steps = 4,
                                  .statistics_batch = 8,
                                  .batch = 7},
                                  {.state = 4, .width = 4, .loss = Loss::kElbo, .steps = 6, .batch = 7}}) {
    const auto weights = [&](const TeamPtr& team) {
      return numbers(concat(train(data, settings, cpu_device(1), team).generator.networks.parameters(), 0));
    };
    const std::vector<double> alone = weights(nullptr);
    for (const int size : {3, 4})
      run_team(size, [&](const TeamPtr& team) { EXPECT_LT(relative_error(weights(team), alone), 1e-5) << size; });
  }
}

TEST(Teams, RefuseMembersWithOtherSettings) {
  const Dataset data = Dataset::from_array(simulate(Process::kOu, 0, {0, 60}, 6));
  run_team(2, [&](const TeamPtr& team) {
    EXPECT_TRUE(fails_with("processes differ",
                           [&] { train(data, {.seed = static_cast<Seed>(team->rank())}, cpu_device(1), team); }));
  });
}

}  // namespace
}  // namespace fusde
