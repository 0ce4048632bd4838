import numpy as np
import pytest

from pixelpipe.image import _core
from pixelpipe.order.keys import fold, unit

KEYS = np.array([0, 1, -1, 2**63 - 1, -(2**63), 0x123456789ABCDEF])


@pytest.mark.parametrize("keys", [KEYS, KEYS[::-2], KEYS[:0]])
@pytest.mark.parametrize("counter", [0, 7, -1, 2**62])
def test_native_draws_have_the_bits_of_numpys(keys, counter):
    np.testing.assert_array_equal(_core.fold(keys, counter), fold(keys, counter), strict=True)
    expected = unit(fold(keys, counter + np.arange(3)[:, None]))
    np.testing.assert_array_equal(_core.uniforms(keys, counter, 3), expected, strict=True)


@pytest.mark.parametrize("keys", [KEYS.astype(np.int32), KEYS.astype(np.float64), KEYS[None]])
def test_other_arrays_are_not_taken_for_keys(keys):
    with pytest.raises(ValueError, match="int64 array with one axis"):
        _core.fold(keys, 0)
