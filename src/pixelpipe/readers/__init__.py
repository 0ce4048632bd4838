"""The functions that open a user's files as a pipe: `pp.folder`, `pp.coco`, `pp.voc`, `pp.yolo` and `pp.parquet`.

A new annotation format is one new module here, and an export in `pixelpipe/__init__.py`. Its function:

1. finds the files with `locate(path).tree()`, which lists a directory, a zip or a tar (`sources/files/`);
2. parses the objects into an `ObjectTable`, which checks them (`sources/objects.py`);
3. returns `ImageAnnotations(...).check(...).pipe(...)`, which fits them to the images (`annotations.py`).

`coco.py` is the example to follow. The tree and the table are in `sources/`, since `Pipe` itself needs them.
"""
