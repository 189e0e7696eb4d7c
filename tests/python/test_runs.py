"""A run's folder, what a report gives away, and what a job leaves behind in the process."""

import os
import re
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import pytest

import fusde

SMALL = {"state": 4, "width": 4, "device": "cpu", "threads": 1, "progress": False}


def run_python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)


def test_an_interrupted_run_resumes_bit_for_bit_here_or_in_the_command(command, tmp_path):
    paths = fusde.simulate("ou", 200, points=8)
    np.save(tmp_path / "ou.npy", paths)
    options = SMALL | {"steps": 1500}
    fusde.train(paths, **options).save(tmp_path / "whole")

    def interrupt():
        while not (tmp_path / "run/settings.toml").exists():
            time.sleep(0.001)
        os.kill(os.getpid(), signal.SIGINT)

    threading.Thread(target=interrupt).start()
    with pytest.raises(KeyboardInterrupt):
        fusde.train(paths, out=tmp_path / "run", **options)
    stopped = (tmp_path / "run/checkpoint.safetensors").read_bytes()
    assert 0 < int(re.search(rb'"now":.*?\\"step\\":(\d+),\\"steps', stopped)[1]) < 1500
    with pytest.raises(fusde.FileError, match="exists"):
        fusde.train(paths, out=tmp_path / "run", **options)

    fusde.train(paths, out=tmp_path / "run", resume=True, **options).save(tmp_path / "resumed")
    assert (tmp_path / "resumed").read_bytes() == (tmp_path / "whole").read_bytes()
    (tmp_path / "run/checkpoint.safetensors").write_bytes(stopped)
    (tmp_path / "run/model.safetensors").unlink()
    command("train ou.npy --config run/settings.toml --device cpu --out run --resume")
    assert (tmp_path / "run/model.safetensors").read_bytes() == (tmp_path / "whole").read_bytes()


@pytest.mark.parametrize("count", [3, 21, 300])
def test_a_report_draws_real_paths_only_when_asked(count):
    random = np.random.default_rng(0)
    # Paths that never cross, so that each quantile is one of them.
    paths = random.normal(size=(count, 16)) + 100 * np.arange(count)[:, None]
    samples = random.normal(size=(count, 16))

    def readable(**options):
        page = fusde.evaluate(samples, paths, learning_paths=0, device="cpu", progress=False, **options).html()
        lines = [[float(p.split(",")[1]) for p in text.split()] for text in re.findall("points='([^']*)'", page)]
        return sum(
            len(line) == 16 and np.std(line) > 0 and np.corrcoef(line, paths)[0, 1:].min() < -0.97 for line in lines
        )

    assert readable() == 0
    assert count > 3 or readable(real_paths=True) >= 3


@pytest.mark.parametrize("job", ["fusde.train(paths, steps=10**6)", "sum(iter(step, None))"])
def test_python_exits_cleanly_while_a_daemon_thread_works(job):
    result = run_python(f"""
import builtins, threading, time, fusde
paths = fusde.simulate("ou", 256, points=8)
model = fusde.train(paths, steps=2, progress=False)
step = lambda: model.sample(100).size
threading.Thread(target=lambda: {job}, daemon=True).start()
time.sleep(0.3)
class Slow:
    def __del__(self, sleep=time.sleep):
        sleep(0.3)
builtins.slow = Slow()
""")
    assert result.returncode == 0, result.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_a_large_job_gives_its_memory_back():
    result = run_python("""
import fusde
resident = lambda: int(open("/proc/self/statm").read().split()[1]) * 4096 >> 20
paths = fusde.simulate("ou", 4096, points=32)
before = resident()
fusde.train(paths, steps=2, statistics_batch=4096, batch=4096, state=32, device="cpu", progress=False)
model = fusde.train(paths, steps=2, state=1, width=1, noise=1, device="cpu", progress=False)
samples = model.sample(800_000, float64=True)
during = resident()
del samples
print(during - before, resident() - before)
""")
    during, after = map(int, result.stdout.split())
    assert during > 180 and after < 100
