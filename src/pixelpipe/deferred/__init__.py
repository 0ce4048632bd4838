"""Runs code that was written for Pillow, torchvision and OpenCV on the native core, and gives the same bytes.

1. A mark on `collate_fn` has torch fetch in a `Session` (`fetchers.py`). Frameworks that rebuild a loader pass it on.
2. While a fetch lasts, `hooks.py` replaces other libraries' functions with those in `*_calls.py`. They act only in the
   fetching thread.
3. Pillow's Python code still checks arguments and keeps `info`. Only its C object is replaced, by one that holds a
   `Node` (`pillow_core.py`). `steps.py` turns a call into steps, or gives None to leave it to Pillow.
4. The transforms that make a tensor become a table of 256 values (`conversions.py`). The tensor is computed when its
   batch is stacked (`tensors.py`), and what several nodes share is computed once.
"""
