"""`with_core.py LIBRARY ARGUMENTS...` runs pytest with another build of the native core. check.sh uses it."""

import importlib.util
import sys

import pytest

spec = importlib.util.spec_from_file_location("pixelpipe.image._core", sys.argv[1])
sys.modules[spec.name] = importlib.util.module_from_spec(spec)
spec.loader.exec_module(sys.modules[spec.name])

from pixelpipe.image import batch  # noqa: E402

assert batch._core.__file__ == sys.argv[1], batch._core
sys.exit(pytest.main(sys.argv[2:]))
