"""Bytes to records and back: archive indexes, IDX, Parquet, WebDataset and outlines."""

from pixelpipe.formats.idx import read_idx, read_image_file, read_label_file, read_sn3_pascalvincent_tensor

__all__ = ["read_idx", "read_image_file", "read_label_file", "read_sn3_pascalvincent_tensor"]
