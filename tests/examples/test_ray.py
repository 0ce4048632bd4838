import importlib.util
import os
import shutil
import subprocess
import sys
import tempfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch

import pixelpipe as pp
from tests.launch import ROOT
from tests.samples import picture

# Ray asks cloud providers' metadata addresses where it is, so it gets a network that has nothing but loopback.
OFFLINE = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
MODEL = "test_resnet"


def test_the_ray_example_embeds_each_good_row_once_and_lists_the_others(tmp_path):
    if importlib.util.find_spec("ray") is None:
        pytest.skip("Ray is not installed")
    if not shutil.which("unshare") or subprocess.run([*OFFLINE, "true"], capture_output=True).returncode:
        pytest.skip("a network namespace cannot be made here")
    import timm

    files = [picture(row) for row in range(300)]
    bad = {7: None, 150: files[150][:-200], 299: b"<html>"}
    table = pa.table({"id": range(300), "image": [bad.get(row, data) for row, data in enumerate(files)]})
    (tmp_path / "in").mkdir()
    for part in range(3):
        pq.write_table(table.slice(100 * part, 100), tmp_path / f"in/{part}.parquet")

    script = [sys.executable, ROOT / "examples/embed_ray.py", tmp_path / "in", tmp_path / "out"]
    with tempfile.TemporaryDirectory() as short:  # for Ray's sockets, whose paths are limited
        variables = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ADDRESS": "local", "RAY_TMPDIR": short}
        command = [*OFFLINE, *script, "--model", MODEL, "--untrained", "--actors", "1"]
        result = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stderr
    assert "297 rows embedded, and 3 bad" in result.stdout

    good, listed = (pq.read_table(tmp_path / f"out/status={name}").sort_by("id") for name in ("good", "bad"))
    assert listed["id"].to_pylist() == list(bad)
    assert all(error.startswith("cannot decode") for error in listed["error"].to_pylist())
    rows = [row for row in range(300) if row not in bad]
    assert good["id"].to_pylist() == rows
    torch.manual_seed(0)
    model = timm.create_model(MODEL, num_classes=0).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    with torch.no_grad():
        expected = model(pp.read([files[row] for row in rows], transform))
    torch.testing.assert_close(torch.tensor(good["embedding"].to_pylist()), expected)
