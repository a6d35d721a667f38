"""The operator survey: `python -m bench.operators`. cases.py lists what it times."""
