"""A drop-in for torchsde and torchcde on fusde's fused solves, and fusde's models under PyTorch's autograd.

docs/torchsde.md is the guide.
"""

from fusde.torch._brownian import (
    BaseBrownian,
    BrownianInterval,
    BrownianPath,
    BrownianTree,
    ReverseBrownian,
    brownian_interval_like,
)
from fusde.torch._cdeint import cdeint
from fusde.torch._explain import Explanation, explain
from fusde.torch._interpolation import (
    CubicSpline,
    InterpolationBase,
    LinearInterpolation,
    NaturalCubicSpline,
    hermite_cubic_coefficients_with_backward_differences,
    linear_interpolation_coeffs,
    natural_cubic_coeffs,
    natural_cubic_spline_coeffs,
)
from fusde.torch._models import calibrate, sample
from fusde.torch._modules import LipSwish, NeuralCDE, NeuralSDE
from fusde.torch._sdeint import BaseSDE, SDEIto, SDEStratonovich, sdeint, sdeint_adjoint

__all__ = [
    "BaseBrownian",
    "BaseSDE",
    "BrownianInterval",
    "BrownianPath",
    "BrownianTree",
    "CubicSpline",
    "Explanation",
    "InterpolationBase",
    "LinearInterpolation",
    "LipSwish",
    "NaturalCubicSpline",
    "NeuralCDE",
    "NeuralSDE",
    "ReverseBrownian",
    "SDEIto",
    "SDEStratonovich",
    "brownian_interval_like",
    "calibrate",
    "cdeint",
    "explain",
    "hermite_cubic_coefficients_with_backward_differences",
    "linear_interpolation_coeffs",
    "natural_cubic_coeffs",
    "natural_cubic_spline_coeffs",
    "sample",
    "sdeint",
    "sdeint_adjoint",
]
