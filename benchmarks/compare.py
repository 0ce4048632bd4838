"""The two phases of a comparison: each contender alone, to tune it and weigh it; then all of them, taking turns."""

from __future__ import annotations

import contextlib
import platform
import sys
from operator import itemgetter
from pathlib import Path

from benchmarks import contenders
from benchmarks.runner import Runner, own_pss

_WARM_UP = 0.3  # seconds
_RATE = itemgetter("images_per_s")


def entrants(case, only=None):
    names = ("pixelpipe", *["release"] * bool(case.release), *case.recipe.peers)
    return [name for name in names if contenders.is_installed(name) and (not only or name in only)]


def tune(name, cases, seconds):
    """For each case, every setting's rate and peak memory. Call it in a fresh process, while no other has torch
    loaded: PSS divides a shared library among the processes that use it."""
    import torch  # noqa: F401

    baseline = own_pss()
    module = contenders.load(name)
    trials = {}
    for case in cases:
        _say(f"tuning {name}: {case}")
        for setting in module.settings(case):
            with Runner(name, case, setting) as runner:
                try:
                    runner.run(_WARM_UP, 2, watch_memory=True)
                except RuntimeError as error:
                    if name != "release":
                        raise
                    _say(f"the release cannot run it: {str(error).splitlines()[-1]}")
                    break
                trial = runner.run(seconds, watch_memory=True)
            rate, megabytes = trial["images"] / trial["seconds"], (runner.peak_pss - baseline) / 1e6
            trials.setdefault(case, []).append({"setting": setting, "images_per_s": rate, "peak_mb": megabytes})
    return trials


def race(case, trials, seconds, rounds):
    """Each contender's result at its best setting. `trials` is what `tune` found for this case, by contender."""
    import torch  # noqa: F401

    _say(f"measuring: {case}")
    for name in trials.keys() - {"pixelpipe"}:  # which would keep the release from being imported
        contenders.load(name)  # once, for every process that is forked from this one
    entries = [(name, trial, []) for name, trial in _finalists(trials)]
    with contextlib.ExitStack() as stack:
        turns = []
        for name, trial, measured in entries:
            runner = stack.enter_context(Runner(name, case, trial["setting"]))
            runner.run(_WARM_UP, 3)
            turns.append((runner, measured))
        for _ in range(rounds):
            for runner, measured in turns:
                measured.append(runner.run(seconds))
            turns.reverse()  # so that a drift in the machine's speed favours nobody
    finals = [(name, trial | _totals(measured) | {"trials": trials[name]}) for name, trial, measured in entries]
    results = {name: max((result for one, result in finals if one == name), key=_RATE) for name in trials}
    return {
        "recipe": case.name,
        "title": case.recipe.title,
        "cores": case.cores,
        "batch_size": case.batch_size,
        "contenders": results,
        **_lead(results),
    }


def _finalists(trials):
    """Each contender's best setting. Trials are short and noisy, so also any other that may be the fastest peer."""
    top = max((_RATE(trial) for name in trials.keys() - contenders.OURS for trial in trials[name]), default=0)
    for name, tried in trials.items():
        best = max(tried, key=_RATE)
        yield from ((name, trial) for trial in tried if trial is best or _RATE(trial) > 0.85 * top)


def _totals(rounds):
    images, seconds, cpu = (sum(one[field] for one in rounds) for field in ("images", "seconds", "cpu_seconds"))
    return {"images_per_s": images / seconds, "cpu_ms_per_image": 1000 * cpu / images, "rounds": rounds}


def _lead(results):
    peers = [name for name in results if name not in contenders.OURS]
    lead = {}
    if peers and "pixelpipe" in results:
        fastest = max(peers, key=lambda name: _RATE(results[name]))
        lead |= {"fastest_peer": fastest, **_ratio(results["pixelpipe"], results[fastest])}
    if results.keys() >= set(contenders.OURS):
        lead["against_release"] = _ratio(results["pixelpipe"], results["release"])
    return lead


def _ratio(ours, theirs):
    pairs = zip(ours["rounds"], theirs["rounds"], strict=True)
    return {
        "ratio": _RATE(ours) / _RATE(theirs),
        "round_ratios": [a["images"] / a["seconds"] * b["seconds"] / b["images"] for a, b in pairs],
    }


def machine(names):
    import PIL
    import torch

    lines = Path("/proc/cpuinfo").read_text().splitlines()
    models = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    versions = {contenders.CONTENDERS[name][1]: contenders.version(name) for name in names}
    return {
        "cpu": models[0] if models else platform.machine(),
        "versions": {"python": platform.python_version(), "torch": torch.__version__, "pillow": PIL.__version__}
        | versions,
    }


def _say(message):
    print(message, file=sys.stderr, flush=True)
