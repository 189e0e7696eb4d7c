import inspect
import os
import sys
from typing import Any

from fusde import _core
from fusde._data import prepare

_DATA_OPTIONS = set(inspect.signature(prepare).parameters) - {"source", "like"}


def _prepared(data: Any, options: dict[str, Any], progress: bool) -> _core.Data:
    if isinstance(data, _core.Data):
        if options:
            raise TypeError(f"the data is already cut into paths, so it takes no {', '.join(options)}")
        return data
    prepared = prepare(data, **options)
    for note in prepared.notes if progress else []:
        print(f"fusde: {note}", file=sys.stderr)
    return prepared


def train(
    data: Any,
    *,
    preset: str | None = None,
    device: str = "auto",
    threads: int | None = None,
    progress: bool = True,
    comm: Any = None,
    out: str | os.PathLike[str] | None = None,
    resume: bool = False,
    overwrite: bool = False,
    checkpoint_every: float = 10,
    **options: Any,
) -> _core.Model:
    """Learns a model, with the same defaults and result as `fusde train`.

    `data` is anything that `prepare` takes, or its result. `options` are those of `prepare`, such as `window`, and the
    settings that `fusde train --help` lists, with underscores for hyphens: `seed`, `steps`, `loss`, `rule`, ...
    With `comm`, an mpi4py communicator, every process makes the same call and they share out each batch.

    With `out`, that folder gets the model, the settings and a checkpoint, every `checkpoint_every` seconds and on
    Ctrl-C. `resume` goes on from its checkpoint, and `overwrite` replaces a run that is there.
    """
    if resume and overwrite:
        raise ValueError("a run is either resumed or overwritten")
    if out is None and (resume or overwrite):
        raise ValueError("resume and overwrite need the run's folder, as out")
    progress = progress and (comm is None or comm.rank == 0)
    if isinstance(options.get("rule"), str):
        options["rule"] = [options["rule"]]
    cutting = {name: options.pop(name) for name in _DATA_OPTIONS & options.keys()}
    prepared = _prepared(data, cutting, progress)
    return _core.train(
        prepared, preset, options, device, threads, progress, comm, out, overwrite, resume, checkpoint_every
    )


def evaluate(
    subject: Any,
    data: Any,
    *,
    seed: int = 0,
    held_out: bool = False,
    learning_paths: int = 2048,
    predict: float = 0.2,
    real_paths: bool = False,
    device: str = "auto",
    progress: bool = True,
    **options: Any,
) -> _core.Report:
    """Compares a model, or an array of any tool's samples, with data, as `fusde evaluate` does.

    `data` and `options` are as for `prepare`, and a model supplies the options that it was trained with. `held_out`
    uses the test paths alone. `learning_paths` is the most paths for the classifier, the predictor and the MMD, which 0
    skips. `predict` is the share of a path to be predicted. `real_paths` draws ten real paths in the HTML page.
    """
    if isinstance(subject, _core.Model) and not isinstance(data, _core.Data):
        options = {"like": subject} | options
    prepared = _prepared(data, options, progress)
    return _core.evaluate(subject, prepared, seed, held_out, learning_paths, predict, real_paths, device, progress)
