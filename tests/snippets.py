"""Compiles or runs every snippet of the README and the docs, against an installed fusde.

    python tests/snippets.py PREFIX

A page's Python blocks run in one namespace. Each C++ block becomes a program, and the page with the CMake block that
calls find_package builds them. Indented `fusde` commands run as written. Training is cut to a few steps.
"""

import functools
import gzip
import os
import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import fusde
import fusde.torch

ROOT = Path(__file__).resolve().parents[1]
PAGES = {page: page.read_text() for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]}
PRELUDE = (
    "".join(f"#include <fusde/{header}.hpp>\n" for header in ("autodiff/ops", "kernels/devices", "sde/solve"))
    + "using namespace fusde;\n"
)


def blocks(text, language):
    return re.findall(rf"^ *```{language}\n(.*?)^ *```", text, re.S | re.M)


def write_data():
    """The files that the pages speak of."""
    random = np.random.default_rng(0)
    days = np.datetime64("2015-01-01") + np.arange(3000)
    prices = 100 * np.exp(random.normal(0, 0.01, len(days)).cumsum())
    rows = [f"{day},{price},{random.random()}\n" for day, price in zip(days, prices, strict=True)]
    Path("prices.csv").write_text("Date,Close,Rate\n" + "".join(rows))
    Path("air").mkdir()
    with gzip.open("air/site.csv.gz", "wt") as file:
        file.write("station,SO2,NO2,O3\n" + "".join(f"Dongsi,{a},{b},{c}\n" for a, b, c in random.random((1200, 3))))
    fusde.train(prices, window=64).save("model.safetensors")


def run_commands(prefix):
    for page, text in PAGES.items():
        for line in re.findall(r"^    ((?:mpirun -n \d+ )?(?:build/)?fusde .*)", text, re.M):
            print(f"{page.name}: {line}", flush=True)
            words = [
                str(match) for word in shlex.split(line, comments=True) for match in sorted(Path().glob(word)) or [word]
            ]
            words = [str(prefix / "bin/fusde") if word in ("fusde", "build/fusde") else word for word in words]
            words += ["--steps", "4", "--overwrite"] if "train" in words else []
            words += ["--learning-paths", "0"] if "evaluate" in words else []
            words[1:1] = ["--allow-run-as-root", "--oversubscribe"] if words[0] == "mpirun" else []
            subprocess.run(words, check=True, stdout=subprocess.DEVNULL)


def as_program(block):
    includes = "".join(re.findall(r"^#include.*\n", block, re.M))
    body = re.sub(r"^#include.*\n", "", block, flags=re.M).strip()
    if body.startswith("{"):
        body = f"const SolverTraits rows[] = {{{body}}};"
    if "int main" in body:
        return includes + body
    types, end, statements = body.partition("\n};") if body.startswith("struct") else ("", "", body)
    return f"{includes}{PRELUDE}{types}{end}\nint main() {{\n{statements}\n}}\n"


def build_programs(prefix):
    (project,) = (block for text in PAGES.values() for block in blocks(text, "cmake") if "find_package" in block)
    Path("main.cpp").write_text(blocks(PAGES[ROOT / "README.md"], "cpp")[0])
    for page, text in PAGES.items():
        for index, block in enumerate(blocks(text, "cpp")):
            name = f"{page.stem}_{index}"
            Path(f"{name}.cpp").write_text(as_program(block))
            project += f"add_executable({name} {name}.cpp)\ntarget_link_libraries({name} fusde::gan fusde::mpi)\n"
    Path("CMakeLists.txt").write_text(project)
    subprocess.run(["cmake", "-B", "build", "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}"], check=True)
    subprocess.run(["cmake", "--build", "build", "--parallel", str(os.cpu_count())], check=True)
    subprocess.run(["build/app"], check=True)


def main():
    prefix = Path(sys.argv[1]).resolve()
    fusde.train = functools.partial(fusde.train, steps=4)
    fusde.evaluate = functools.partial(fusde.evaluate, learning_paths=0)
    fusde.torch.calibrate = functools.partial(fusde.torch.calibrate, steps=4)
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        write_data()
        run_commands(prefix)
        for page, text in PAGES.items():
            namespace = {}
            for block in blocks(text, "python"):
                exec(compile(block, page.name, "exec"), namespace)
        build_programs(prefix)


if __name__ == "__main__":
    main()
