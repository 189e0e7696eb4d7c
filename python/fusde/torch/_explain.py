"""Says what is fused."""

import dataclasses
from typing import Any

from torch import Tensor

from fusde.torch._refusal import Unfusable
from fusde.torch._sdeint import Integration
from fusde.torch._solve import Problem, first_evaluation, trace
from fusde.torch._tables import Memory


@dataclasses.dataclass(frozen=True)
class Explanation:
    """Printing it gives a sentence."""

    fused: bool
    reason: str
    """What was fused, or why nothing was."""
    line: str | None = None
    """The file, number and text of the line of the fields that prevented it, if one did."""

    def __str__(self) -> str:
        return f"{'fused' if self.fused else 'not fused'}: {self.reason}" + (f"\n  at {self.line}" if self.line else "")

    __repr__ = __str__


def _explained(problem: Problem, y0: Tensor) -> Explanation:
    try:
        traced, times = trace(problem, y0, [problem.program()], Memory())
    except Unfusable as refusal:
        first_evaluation(problem, y0)
        return Explanation(False, refusal.reason, refusal.line)
    programs = [program for program, _ in traced.branches]
    tables = {index for _, ports in traced.branches for index, rows in ports if rows}
    return Explanation(
        True,
        f"{len(problem.grid.steps) - 1} steps of {problem.solver} in one kernel. Programs: {len(programs)}; "
        f"dense layers: {sum(x.layers for x in programs)}; other ops: {sum(x.other_ops for x in programs)}; "
        f"tables over {len(times)} times: {len(tables)}; other inputs: {len(traced.tensors) - len(tables)}.",
    )


def explain(sde: Any, y0: Tensor, ts: Any, **arguments: Any) -> Explanation:
    """Says what `sdeint` would fuse, given the same arguments, or which line of the fields prevents it."""
    call = Integration(sde, y0, ts, **arguments)
    if not call.is_plain:
        return Explanation(
            False, "only fixed steps from a start alone are fused: see `adaptive` and `extra_solver_state`"
        )
    return _explained(call.problem, call.y0)
