"""Albumentations pipelines as native steps, with the library's own code between them for all other transforms.

`tree.py` draws from each key which leaves of a pipeline apply. `crops.py`, `warps.py` and `pixels.py` have a `Step` for
each converted transform, under its original's name. It acts on the canvas of `canvas.py`, whose boxes and keypoints
`objects.py` moves and drops by Albumentations' rules, which are not ours. `Pipeline` reads the user's object again
whenever it has changed.

A sample's calls to the library divide its native steps into turns (`schedule.py`). `driver/albumentations.py` gives
each turn a `Driver` of its own, and takes the rows that are in one turn through it together. A direct call runs the
same steps on a chunk of one row.
"""
