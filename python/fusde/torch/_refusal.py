"""Why a field is not fused."""

import linecache
import os
import sys
from types import FrameType

import torch

_LIBRARIES = (os.path.dirname(torch.__file__) + os.sep, os.path.dirname(__file__) + os.sep)


def users_line(frame: FrameType | None) -> str | None:
    """The innermost line of the stack that is neither PyTorch's nor fusde's."""
    while frame is not None and frame.f_code.co_filename.startswith(_LIBRARIES):
        frame = frame.f_back
    if frame is None:
        return None
    file = frame.f_code.co_filename
    return f"{file}:{frame.f_lineno}: {linecache.getline(file, frame.f_lineno).strip()}".rstrip(": ")


class Unfusable(Exception):
    """The solve runs on PyTorch's ops instead."""

    def __init__(self, reason: str, line: str | None = None) -> None:
        super().__init__(reason, line)
        self.reason, self.line = reason, line


def refusal_here(reason: str) -> Unfusable:
    return Unfusable(reason, users_line(sys._getframe()))


class NeedsValue(Exception):
    """An op takes a tensor as an index or as a Python number, so its value is part of the program."""
