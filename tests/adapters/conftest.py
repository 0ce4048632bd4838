import os
import random

import numpy as np
import pytest
import torch

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"  # or importing it asks the network for a newer version


@pytest.fixture(autouse=True)
def _seeded():
    """The originals draw from all three."""
    random.seed(0)
    np.random.seed(0)
    torch.manual_seed(0)
