"""Follows docs/getting-started.md in the current folder, with the fusec that is on the PATH.

usage: getting_started.py PYTHON    (the interpreter for the page's Python)
"""

import re
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def main(python):
    page = (ROOT / "docs/getting-started.md").read_text().partition("## Compile a model")[2]

    def blocks(language):
        return "".join(re.findall(rf"```{language}\n(.*?)```", page, re.DOTALL))

    shutil.copy(ROOT / "examples/upscale/upscaler.onnx", ".")
    for name, text in re.findall(r"`([\w.]+)`:\n\n```\w+\n(.*?)```", page, re.DOTALL):
        Path(name).write_text(text)
    for command in (["bash", "-ec", blocks("sh")], [python, "-c", blocks("python")]):
        output = subprocess.check_output(command, text=True)
        (promised,) = re.findall(r'# prints "(.*)"', command[-1])
        assert output.splitlines()[-1] == promised, output
        print(promised)


if __name__ == "__main__":
    main(sys.argv[1])
