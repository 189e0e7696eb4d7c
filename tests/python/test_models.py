import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import pandas as pd
import pytest

import fusde

BRIEF = {"steps": 10, "device": "cpu"}


@pytest.fixture
def table():
    random = np.random.default_rng(0)
    days = pd.date_range("2020-01-01", periods=300)
    prices = 50 * np.exp(random.normal(0, 0.01, (2, 300)).cumsum(1)).ravel()
    prices[17] = np.nan
    return pd.DataFrame(
        {"Date": days.append(days), "site": ["a"] * 300 + ["b"] * 300, "Price": prices, "rate": random.random(600)}
    )


def test_an_array_gives_the_commands_model_samples_and_metrics(command, tmp_path):
    paths = fusde.simulate("ou", 100, points=8)
    paths[3, 4] = np.nan
    np.save(tmp_path / "ou.npy", paths)
    command("train ou.npy --out run --steps 10 --device cpu --seed 3 --loss mmd --warm-start 0.5")
    fusde.train(paths, seed=3, loss="mmd", warm_start=0.5, **BRIEF).save(tmp_path / "own")
    assert (tmp_path / "own").read_bytes() == (tmp_path / "run/model.safetensors").read_bytes()

    model = fusde.load(tmp_path / "own", device="cpu")
    command("sample own --paths 20000 --seed 4 --device cpu --out samples.npy")
    samples = model.sample(20000, seed=4)
    np.testing.assert_array_equal(samples, np.load(tmp_path / "samples.npy"))
    np.testing.assert_array_equal(model.sample(2, seed=4, first_path=77), samples[77:79])
    for subject, file in ((model, "own"), (samples, "samples.npy")):
        report = fusde.evaluate(subject, paths, learning_paths=0, device="cpu")
        assert json.loads(report.json()) == json.loads(
            command(f"evaluate {file} ou.npy --json --learning-paths 0 --device cpu")
        )
    assert report.metric("ks").verdict == "fail" and "Verdict: fail" in str(report) and "<svg" in report.html()


@pytest.mark.parametrize(
    "reshape",
    [
        lambda table: table,
        lambda table: table.set_index("Date"),
        lambda table: table.sort_values(["site", "Date"], ascending=[True, False]),
        lambda table: table.assign(Date=table.Date.astype(str)).sort_values(["Date"], ascending=False, kind="stable"),
        lambda table: table.assign(year=table.Date.dt.year, month=table.Date.dt.month, day=table.Date.dt.day).drop(
            columns="Date"
        ),
        lambda table: table.convert_dtypes(),
    ],
)
def test_a_frame_is_cut_and_split_as_the_command_does(command, tmp_path, table, reshape):
    table.to_csv(tmp_path / "table.csv", index=False)
    command(
        "train table.csv --label site --window 4 --context 3 --condition rate --split-at 2020-09-01"
        " --out run --steps 10 --device cpu"
    )
    model = fusde.train(
        reshape(table), label="site", window=4, context=3, condition="RATE", split_at="2020-09-01", **BRIEF
    )
    model.save(tmp_path / "own")
    assert (tmp_path / "own").read_bytes() == (tmp_path / "run/model.safetensors").read_bytes()
    assert (model.channels, model.labels, model.conditions, model.context) == (["Price"], ["a", "b"], ["rate"], 3)
    np.testing.assert_array_equal(
        model.sample(3, history=reshape(table[300:]), condition=0.5, label="b"),
        model.sample(3, history=table.Price.to_numpy()[-3:], condition=[0.5], label="b"),
    )


def test_a_series_has_a_start_and_arrays_take_labels_and_conditions(table):
    model = fusde.train(table.Price[:300], window=4, **BRIEF)
    assert model.sample(2, start=12.5)[:, 0, 0].tolist() == [12.5, 12.5]
    paths = fusde.simulate("ou", 50, points=4)
    model = fusde.train(
        paths, channels=["z"], time=[0, 1, 3, 7], label=np.arange(50) % 2, condition={"c": np.arange(50)}, **BRIEF
    )
    assert (model.channels, model.times, model.labels) == (["z"], [0, 1, 3, 7], ["0", "1"])
    drawn = model.labels_of(20, seed=1, condition=3)
    ones = (model.sample(20, seed=1, condition=3) == model.sample(20, seed=1, condition=3, label=1)).all((1, 2))
    assert ones.tolist() == [label == "1" for label in drawn]


def test_bad_input_is_named(table, tmp_path):
    paths = fusde.simulate("ou", 50, points=4)
    for error, cause, action in [
        (TypeError, "no option or setting 'step'", lambda: fusde.train(paths, step=3)),
        (TypeError, "'seed' cannot be -1", lambda: fusde.train(paths, seed=-1)),
        (ValueError, "gan, mmd, elbo", lambda: fusde.train(paths, loss="l2")),
        (ValueError, "window", lambda: fusde.train(paths[0, :, 0])),
        (ValueError, "no column 'Close'", lambda: fusde.train(table, channels="Close", window=4)),
        (ValueError, "several series", lambda: fusde.train(table, window=4)),
        (OSError, "absent", lambda: fusde.load(tmp_path / "absent")),
    ]:
        with pytest.raises(error, match=cause):
            action()


@pytest.mark.parametrize("work", ["train", "evaluate", "sample"])
def test_long_calls_release_the_gil_and_stop_on_ctrl_c(work):
    paths = fusde.simulate("ou", 4096)
    model = fusde.train(paths[:50], state=64, **BRIEF)
    calls = {
        "train": lambda: fusde.train(paths, steps=10**8),
        "evaluate": lambda: fusde.evaluate(model, paths, learning_paths=4096),
        "sample": lambda: model.sample(4_000_000),
    }
    # The timer's thread can only run if the GIL is free. Each call would take far longer than the limit below.
    began = time.monotonic()
    threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        calls[work]()
    assert time.monotonic() - began < 8


@pytest.mark.skipif(shutil.which("mpirun") is None, reason="there is no MPI")
def test_two_processes_train_what_one_does(tmp_path):
    pytest.importorskip("mpi4py")
    script = (
        "import fusde; from mpi4py.MPI import COMM_WORLD as world;"
        "fusde.train(fusde.simulate('ou', 60, points=6), steps=10, device='cpu', comm=world).save(str(world.rank))"
    )
    subprocess.run(
        ["mpirun", "--allow-run-as-root", "--oversubscribe", "-n", "2", sys.executable, "-c", script],
        cwd=tmp_path,
        check=True,
    )
    assert (tmp_path / "0").read_bytes() == (tmp_path / "1").read_bytes()
    alone = fusde.train(fusde.simulate("ou", 60, points=6), **BRIEF)
    np.testing.assert_allclose(fusde.load(tmp_path / "0", device="cpu").sample(9), alone.sample(9), atol=1e-4)


def test_a_unit_field_follows_the_path_and_float32_is_not_copied():
    zero = fusde.MLP([(np.zeros((1, 2)), np.zeros(1))])
    one = fusde.MLP([(np.zeros((1, 2)), np.ones(1))])
    path = np.array([0, 1, 3, 7.0]).reshape(1, 4, 1)
    solved = fusde.solve(zero, one, np.zeros((1, 1)), range(4), path=path)
    np.testing.assert_array_equal(solved, path)
    assert solved.dtype == np.float32 and not solved.flags.owndata
    ends = fusde.solve(one, one, np.zeros((20000, 1), np.float32), [0, 4], step=0.5, seed=1, last_only=True)
    assert (ends.mean(), ends.std()) == pytest.approx((4, 2), abs=0.05)
    _, kl = fusde.solve(one, one, np.zeros((2, 1)), [0, 1, 3], prior_drift=zero)
    assert kl.tolist() == [[0.5, 1], [0.5, 1]]


def test_importing_fusde_imports_no_framework():
    script = "import sys, fusde; sys.exit(any(name in sys.modules for name in ('torch', 'pandas', 'jax')))"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_samples_keep_the_rules_that_are_found_and_given():
    random = np.random.default_rng(1)
    frame = pd.DataFrame({"count": random.poisson(2, 2000), "level": random.normal(0, 1, 2000)})
    model = fusde.train(frame, window=8, rule="level:max=0.5", **BRIEF)
    assert "whole numbers" in model.rules["count"]
    counts, levels = model.sample(2000).reshape(-1, 2).T
    assert counts.min() == 0 and (counts == counts.round()).all() and counts.std() > 0.5
    assert levels.max() <= 0.5 and levels.min() < -1


def test_drawn_starts_cover_the_history_and_default_ones_are_its_end():
    prices = np.exp(np.linspace(0, 4, 3000) + np.random.default_rng(2).normal(0, 0.01, 3000).cumsum())
    model = fusde.train(prices, window=8, **BRIEF)
    np.testing.assert_allclose(model.sample(50)[:, 0, 0], prices[-1], rtol=1e-6)
    starts = model.sample(500, start="drawn")[:, 0, 0]
    assert starts.min() < np.quantile(prices, 0.1) and starts.max() > np.quantile(prices, 0.6)


def test_float64_carries_an_offset_that_float32_cannot():
    model = fusde.train(1e9 + np.random.default_rng(3).normal(0, 1, 3000), window=8, **BRIEF)
    samples = model.sample(500, float64=True)
    assert samples.dtype == np.float64 and abs(samples.mean() - 1e9) < 2 and 0.2 < samples.std() < 5
    with pytest.warns(UserWarning, match="float64"):
        assert model.sample(5).dtype == np.float32
