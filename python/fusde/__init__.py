"""Trains neural SDEs on time series, and samples them. `import fusde.torch` adds the parts for PyTorch."""

from fusde._core import (
    MLP,
    Data,
    DeviceError,
    FileError,
    Metric,
    Model,
    NumericalError,
    Report,
    __version__,
    load,
    simulate,
    solve,
)
from fusde._data import prepare
from fusde._training import evaluate, train

__all__ = [
    "MLP",
    "Data",
    "DeviceError",
    "FileError",
    "Metric",
    "Model",
    "NumericalError",
    "Report",
    "__version__",
    "evaluate",
    "load",
    "prepare",
    "simulate",
    "solve",
    "train",
]
