"""fusde's fused solves, Brownian Interval and calibration, for PyTorch. docs/torchsde.md is the guide."""

from fusde.torch._brownian import BrownianInterval
from fusde.torch._models import calibrate, sample
from fusde.torch._modules import NeuralCDE, NeuralSDE
from fusde.torch._networks import LipSwish

__all__ = ["BrownianInterval", "LipSwish", "NeuralCDE", "NeuralSDE", "calibrate", "sample"]
