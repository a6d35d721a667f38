"""fusec's benchmark. scripts/bench runs it; docs/performance.md describes the method."""

import os

# Importing ONNX Runtime would otherwise contact its makers.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
