"""Runs examples/imagenet.py with DataLoader and then with pp.Loader, in one job, which saves importing torch twice."""

import os
import sys
from unittest.mock import patch

import imagenet
import torch.distributed as dist

if __name__ == "__main__":
    if os.environ["WORLD_SIZE"] == "1":  # as if started by plain python
        for name in ("RANK", "LOCAL_RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE"):
            del os.environ[name]
    with patch.object(dist, "destroy_process_group"):
        imagenet.main()
    sys.argv.append("--pixelpipe")
    with patch.object(dist, "init_process_group"):
        imagenet.main()
