"""SVHN's own `.mat` files."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from safety_case.data.images.pictures import Picture
from safety_case.data.sources.listing import Listing, Reader, Rows
from safety_case.errors import InputError
from safety_case.files import digest_of, file_digest


@dataclass(frozen=True)
class MatReader(Reader):
    path: Path
    count: int

    def digest(self, rows: Rows) -> str:
        return digest_of("svhn", file_digest(self.path), rows)

    def read(self, rows: Rows) -> Iterator[Picture]:
        images = _variable(self.path, "X")
        if images.dtype != np.uint8 or images.shape[2:] != (3, self.count):
            raise InputError(
                f"{self.path}: `X` is {images.dtype} of shape {images.shape}, not SVHN's bytes of "
                f"H x W x 3 x {self.count}. Save other data as .npz."
            )
        for row in rows.tolist():
            yield np.ascontiguousarray(images[..., row])


def list_svhn(path: Path) -> Listing:
    labels = _variable(path, "y").ravel().astype(np.int64)
    # The files write the digit 0 as 10; networks, like torchvision, number it 0.
    labels[labels == 10] = 0
    origins = frozenset({str(path.resolve())})
    reader = MatReader(path, len(labels))
    return Listing.numbered(reader, len(labels), labels=labels, origins=origins)


def _variable(path: Path, name: str) -> NDArray[Any]:
    from scipy.io import loadmat

    try:
        return np.asarray(loadmat(path, variable_names=[name])[name])
    except Exception as error:  # SciPy has no one error for a damaged file.
        raise InputError(
            f"{path} is not one of SVHN's files of cropped digits: `{name}` cannot be read "
            f"({error}). Restore the file, or save other data as .npz."
        ) from error
