"""The functions that open a user's files as a pipe: `pp.folder`, `pp.coco`, `pp.voc`, `pp.yolo` and `pp.parquet`.

A new annotation format is one new module here, and an export in `pixelpipe/__init__.py`. Its function:

1. finds the files with `locate(path).tree()`, which lists a directory, a zip or a tar (`sources/files/`);
2. parses the objects into an `ObjectTable`, which checks them (`sources/objects.py`);
3. returns `ImageAnnotations(...).check(...).pipe(...)`, which fits them to the images (`annotations.py`).

`coco.py` is the example to follow. The tree and the table are in `sources/`, since `Pipe` itself needs them.

A reader only parses. What formats have in common is checked in one place each:

- `Tree`: which files there are, and which one an inexact name means.
- `ObjectTable`: boxes, labels and outlines, and whether boxes fit their format. A Parquet or Arrow table is judged when
  its boxes are first read.
- `ImageAnnotations`: which way up each image was labelled, and whether its objects still fit.
- `LabelTable` (`folder/label_table.py`): which image a table's row is about, and how labels become class numbers.
- `Decoding` (`options.py`): the decoding options.
- `formats/spelling.py`: which class names may be one. `other_splits.py`: whether splits have the same labels.
- `DataPath` (`storage/paths.py`): that a path in data stays in its folder.
- `FileChecks` (`stages/file_checks.py`): masks and deep images, by a few files of each field. It raises only when such
  a file is decoded, so a later `.decode(palette=)` or `.select` settles it.
"""
