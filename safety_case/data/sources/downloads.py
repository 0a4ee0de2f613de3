"""Fetches the public data sets, and trusts nothing that does not match its published checksum."""

import hashlib
import http.client
import shutil
import tarfile
import urllib.request
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import IO

from filelock import FileLock

from safety_case.data.sources.layouts import gtsrb_divisions
from safety_case.errors import InputError, suggestion
from safety_case.files import replacing
from safety_case.progress import Progress


@dataclass(frozen=True)
class Download:
    server: str
    file: str
    md5: str
    """The digest that torchvision (for Tiny ImageNet, pytorch-ood) holds the file to."""
    gives: str
    """The file or folder that it unpacks to."""


_TORONTO = "https://www.cs.toronto.edu/~kriz"
_SVHN = "http://ufldl.stanford.edu/housenumbers"
_GTSRB = "https://sid.erda.dk/public/archives/daaeac0d7ce1152aea9b61d9f1e19370"


def _svhn(split: str, md5: str) -> tuple[Download]:
    return (Download(_SVHN, f"{split}_32x32.mat", md5, f"{split}_32x32.mat"),)


_CIFAR10 = Download(
    _TORONTO, "cifar-10-python.tar.gz", "c58f30108f718f92721af3b95e74349a", "cifar-10-batches-py"
)
_CIFAR100 = Download(
    _TORONTO, "cifar-100-python.tar.gz", "eb9058c3a382ffc7106e4002c42a8d85", "cifar-100-python"
)
_TINY_IMAGENET = Download(
    "http://cs231n.stanford.edu",
    "tiny-imagenet-200.zip",
    "90528d7ca1a48142e341f4ef8d21d0de",
    "tiny-imagenet-200",
)
_SIGNS_TRAIN = Download(
    _GTSRB, "GTSRB-Training_fixed.zip", "513f3c79a4c5141765e10e952eaa2478", "GTSRB/Training"
)
_SIGNS_TEST = Download(
    _GTSRB, "GTSRB_Final_Test_Images.zip", "c7e4e6327067d32654124b0fe9e82185", "GTSRB/Final_Test"
)
_SIGNS_LABELS = Download(
    _GTSRB, "GTSRB_Final_Test_GT.zip", "fe31e9c9270bbcd7b84b7f21a9d9d9e5", "GT-final_test.csv"
)

_BINARY_VERSIONS = {"cifar10": "cifar-10-batches-bin", "cifar100": "cifar-100-binary"}

CATALOGUE: dict[str, dict[str, tuple[Download, ...]]] = {
    "cifar10": dict.fromkeys(("train", "test"), (_CIFAR10,)),
    "cifar100": dict.fromkeys(("train", "test"), (_CIFAR100,)),
    "svhn": {
        "train": _svhn("train", "e26dedcc434d2e4c54c9b2d4a06d8373"),
        "test": _svhn("test", "eb5a983be6a315427106f1b164d9cef3"),
        "extra": _svhn("extra", "a93ce644f1a588dc4d68dda5feec44a7"),
    },
    "tiny_imagenet": dict.fromkeys(("train", "val", "test"), (_TINY_IMAGENET,)),
    "gtsrb": {"train": (_SIGNS_TRAIN,), "test": (_SIGNS_TEST, _SIGNS_LABELS)},
}


def downloads_for(name: str, split: str | None) -> tuple[Download, ...]:
    divisions = CATALOGUE[name]
    if split not in divisions:
        raise InputError(
            f"{name} needs `split` to name one of its divisions."
            + suggestion(split or "", divisions)
        )
    return divisions[str(split)]


def locate(name: str, split: str | None, folder: Path) -> Path | None:
    """What to read, if the data is already in the folder, under it, or as torchvision left it."""
    downloads = downloads_for(name, split)
    for root in (folder, folder / name):
        if all((root / download.gives).exists() for download in downloads):
            return root / downloads[0].gives if name.startswith(("cifar", "tiny")) else root
    if name == "gtsrb":
        present = split == "train" and split in gtsrb_divisions(folder)
    elif name == "tiny_imagenet":
        present = (folder / "wnids.txt").is_file()
    elif name == "svhn":
        present = False
    else:
        binary = folder / _BINARY_VERSIONS[name]
        if binary.is_dir():
            return binary
        present = (folder / ("test_batch" if name == "cifar10" else "test")).is_file() or (
            folder.name in (downloads[0].gives, binary.name) and folder.is_dir()
        )
    return folder if present else None


def fetch(
    name: str, split: str | None, folder: Path, *, mirror: str | None, progress: Progress
) -> Path:
    """Downloads what is missing into `folder/name`, and returns what to read."""
    if found := locate(name, split, folder):
        return found
    root = folder / name
    root.mkdir(parents=True, exist_ok=True)
    with FileLock(root / ".lock"):
        for leftover in root.glob(".*.partial"):
            shutil.rmtree(leftover) if leftover.is_dir() else leftover.unlink()
        for download in downloads_for(name, split):
            if (root / download.gives).exists():
                continue
            archive = root / download.file
            if not _is_intact(archive, download):
                _retrieve(download, archive, mirror, progress)
            if download.file != download.gives:
                with progress(f"Unpacking {download.file}", None):
                    _unpack(archive, root, download.gives)
                archive.unlink()
    return locate(name, split, folder) or root


def _is_intact(archive: Path, download: Download) -> bool:
    if not archive.is_file():
        return False
    with archive.open("rb") as stream:
        digest = hashlib.file_digest(stream, lambda: hashlib.md5(usedforsecurity=False))
    return digest.hexdigest() == download.md5


def _retrieve(download: Download, archive: Path, mirror: str | None, progress: Progress) -> None:
    url = f"{(mirror or download.server).rstrip('/')}/{download.file}"
    way_out = f"Try again, name a `mirror`, or put the file at {archive} yourself."
    with replacing(archive) as scratch:
        try:
            with (
                urllib.request.urlopen(url, timeout=60) as response,
                progress(f"Downloading {download.file}", response.length) as advance,
                scratch.open("wb") as out,
            ):
                while piece := response.read(1 << 20):
                    out.write(piece)
                    advance(len(piece))
        except (OSError, ValueError, http.client.HTTPException) as error:
            raise InputError(f"{url} could not be downloaded ({error}). {way_out}") from error
        if not _is_intact(scratch, download):
            raise InputError(
                f"{url} does not have the published checksum (MD5 {download.md5}): it was cut "
                f"short or has been changed, and is discarded. {way_out}"
            )


def _unpack(archive: Path, root: Path, gives: str) -> None:
    """Writes plain files only, and only below a folder that appears whole or not at all."""
    staging = root / ".unpacking.partial"
    try:
        for name, content in _members(archive):
            # Windows' rules are the stricter: they see both kinds of slash, and drives.
            member = PureWindowsPath(name)
            if member.anchor or ".." in member.parts or content is None:
                raise InputError(f"{archive}: `{name}` is a link or leads outside the archive.")
            target = staging.joinpath(*member.parts)
            target.parent.mkdir(parents=True, exist_ok=True)
            with content, target.open("wb") as out:
                shutil.copyfileobj(content, out)
        if not (staging / gives).exists():
            raise InputError(f"{archive} does not hold `{gives}`. Unpack it and give its `path`.")
        (root / gives).parent.mkdir(parents=True, exist_ok=True)
        (staging / gives).replace(root / gives)
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def _members(archive: Path) -> Iterator[tuple[str, IO[bytes] | None]]:
    if archive.suffix == ".zip":
        with zipfile.ZipFile(archive) as zipped:
            for entry in zipped.infolist():
                if not entry.is_dir():
                    yield entry.filename, zipped.open(entry)
        return
    with tarfile.open(archive) as tarred:
        for member in tarred:
            if not member.isdir():
                yield member.name, tarred.extractfile(member) if member.isfile() else None
