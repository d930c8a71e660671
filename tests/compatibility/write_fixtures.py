"""Write the compatibility fixtures of the installed release to fixtures/<version>.

Usage: python tests/compatibility/write_fixtures.py API_REFERENCE_DIRECTORY

Run it once for each release, with that release's interpreter and its book/appendix/api.
"""

import pickle
import sys
from pathlib import Path

import numpy as np

import compmathai
from pickle_cases import CASES, collect_outputs
from signatures import format_documented


def write_fixtures(reference_directory):
    output_directory = Path(__file__).parent / "fixtures" / compmathai.__version__
    output_directory.mkdir(parents=True)  # raises rather than overwrite a release's fixtures
    (output_directory / "signatures.txt").write_text(
        format_documented(reference_directory), "utf-8"
    )
    expected = {}
    for name, case in CASES.items():
        data = pickle.dumps(case.build())
        (output_directory / f"{name}.pickle").write_bytes(data)
        outputs = collect_outputs(name, pickle.loads(data))
        expected |= {f"{name}/{key}": value for key, value in outputs.items()}
    np.savez_compressed(output_directory / "expected.npz", **expected)


if __name__ == "__main__":
    write_fixtures(Path(sys.argv[1]))
