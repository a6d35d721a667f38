"""Says where the wheel keeps the C runtime."""

import argparse

from ._tools import PREFIX

parser = argparse.ArgumentParser(prog="python -m fusec", description=__doc__)
parser.add_argument(
    "--prefix",
    action="store_true",
    required=True,
    help="print the folder of include/, lib/, lib/cmake/ and lib/pkgconfig/",
)
parser.parse_args()
if not (PREFIX / "include").is_dir():
    parser.exit(1, "This package is not from a wheel: use `cmake --install build --prefix DIR`.\n")
print(PREFIX)
