// Several processes that run the same program, and share out the rows of its costly parts.
#pragma once

#include <memory>

#include <fusde/autodiff/tape.hpp>

namespace fusde {

/// Every member must make the same calls in the same order. <fusde/mpi/mpi_team.hpp> has one over MPI.
class Team {
 public:
  virtual ~Team() = default;

  virtual int rank() const = 0;
  virtual int size() const = 0;
  /// Replaces `x` with the sum of every member's.
  virtual void sum(const Tensor& x) = 0;
  /// Fills `all` with every member's `own`, in order of rank.
  virtual void gather(const Tensor& all, const Tensor& own) = 0;
};

using TeamPtr = std::shared_ptr<Team>;

/// Every member's number, in order of rank.
std::vector<double> gather_numbers(Team& team, double own);

/// One member's rows of a batch. Its ops come in pairs that are each other's transposes, so a computation between them
/// can be differentiated any number of times, and every member gets the gradients of the whole batch.
class Shard {
 public:
  /// With no team, or too few rows for everyone to have one, each member takes them all.
  Shard(const TeamPtr& team, Index rows);

  bool partial() const { return team_ != nullptr; }
  Index first() const { return first_; }
  Index count() const { return count_; }

  /// This member's rows of something that all hold. Undefined stays undefined.
  Var own(const Var& whole) const;
  /// Every member's rows, joined.
  Var joined(const Var& part) const;
  /// Parameters that all hold, for use on this member's rows. Their gradients are summed, in one message.
  Vars shared(const Vars& parameters) const;

 private:
  Var copied(const Var& x) const;
  Var summed(const Var& x) const;

  TeamPtr team_;
  Index rows_;
  Index each_;
  Index first_ = 0;
  Index count_;
};

}  // namespace fusde
