"""The ONNX Runtime back end."""

import json
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime

from targets.backends.runner import KernelTimes, Runner
from targets.errors import TargetError
from targets.graph.network import Array

CPU = "CPUExecutionProvider"
AS_WRITTEN = "orbitbench.emulation"  # metadata: its Q/DQ pairs are to be run, not turned into integer kernels
ONLY_TIMED = "orbitbench.timing"  # metadata: its results are not used, so speed comes before exactness
_TYPES = {"tensor(float)": np.float32, "tensor(float16)": np.float16, "tensor(double)": np.float64}


def open_runner(name: str, model: onnx.ModelProto, threads: int, lanes: int = 1, provider: str | None = None) -> Runner:
    """Tiles run faster side by side on a core each than one after another on all, hence `lanes`."""
    session = open_session(name, model, threads - lanes + 1, provider)  # each caller's own thread works too
    (image, *others) = session.get_inputs()
    if others or image.type not in _TYPES:
        raise TargetError(
            f"{name}: must take one floating-point image, not "
            f"{', '.join(f'{i.name} ({i.type})' for i in (image, *others))}"
        )

    def run(batch: Array) -> Sequence[Array]:
        try:
            outputs: list[Array] = session.run(None, {image.name: batch.astype(_TYPES[image.type], copy=False)})
        except Exception as error:  # its error classes share no other base
            raise TargetError(f"{name}: cannot run on an input of {list(batch.shape)}: {_brief(error)}") from None
        return outputs

    profile = partial(_kernel_times, name, model, threads, provider)
    return Runner(run, profile, "onnxruntime", onnxruntime.__version__, session.get_providers()[0], threads, lanes)


def _kernel_times(name: str, model: onnx.ModelProto, threads: int, provider: str | None, batch: Array) -> KernelTimes:
    """Medians of five profiled runs, after ONNX Runtime's own fusion."""
    with tempfile.TemporaryDirectory() as folder:
        session = open_session(name, model, threads, provider, Path(folder))
        image = session.get_inputs()[0]
        for _ in range(5):
            session.run(None, {image.name: batch.astype(_TYPES[image.type])})
        events = json.loads(Path(session.end_profiling()).read_bytes())
    times = defaultdict(list)
    for event in events:
        if event["name"].endswith("_kernel_time"):
            times[event["name"].removesuffix("_kernel_time"), event["args"]["op_name"]].append(event["dur"] / 1e3)
    return [(node, operator, float(np.median(ms))) for (node, operator), ms in times.items()]


def open_session(
    name: str, model: onnx.ModelProto, threads: int, provider: str | None = None, profile: Path | None = None
) -> Any:
    # Azure's provider sends the inputs to a server.
    local = [found for found in onnxruntime.get_available_providers() if not found.startswith("Azure")]
    chosen = next(
        (
            found
            for found in local
            if (provider or CPU).lower() in (found.lower(), found.lower().removesuffix("executionprovider"))
        ),
        None,
    )
    if chosen is None:
        raise TargetError(f"this ONNX Runtime has no provider {provider!r}; it has {', '.join(local)}")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 4
    options.add_session_config_entry("session.force_spinning_stop", "1")  # leave the cores to the other stages
    marks = {entry.key for entry in model.metadata_props}
    if ONLY_TIMED not in marks:  # on x86 without VNNI, its fastest INT8 products saturate at 16 bits
        options.add_session_config_entry("session.x64quantprecision", "1")
    if AS_WRITTEN in marks:
        options.add_session_config_entry("session.disable_quant_qdq", "1")
        options.add_session_config_entry("session.disable_double_qdq_remover", "1")
    if profile:
        options.enable_profiling, options.profile_file_prefix = True, str(profile / "profile")
    try:
        session = onnxruntime.InferenceSession(model.SerializeToString(), options, [chosen], enable_fallback=False)
    except Exception as error:
        raise TargetError(f"{name}: ONNX Runtime cannot load it: {_brief(error)}") from None
    if session.get_providers()[0] != chosen:
        raise TargetError(
            f"{chosen} did not start, and ONNX Runtime would have used {session.get_providers()[0]} instead"
        )
    return session


def _brief(error: Exception) -> str:
    return " ".join(str(error).split())[:300]
