"""The file extensions that mark an image. Its format is then told by its content."""

IMAGE_EXTENSIONS = frozenset(
    "apng avif bmp gif heic heif jfif jp2 jpe jpeg jpg mpo pbm pgm png pnm ppm tif tiff webp".split()  # noqa: SIM905
)
