"""Signs a bundle."""

from pathlib import Path

from safety_case.bundle.format import layout
from safety_case.bundle.format.manifest import manifest_digest
from safety_case.bundle.latest import original_of
from safety_case.bundle.reading import read_bundle
from safety_case.bundle.signing.attestation import signed_envelope, statements
from safety_case.bundle.signing.keys import read_private_key
from safety_case.bundle.verify.verification import verify_bundle
from safety_case.errors import BundleError, os_errors
from safety_case.files import write_whole


def sign_bundle(folder: Path, key: Path) -> Path:
    """Write `signature.json`, whatever the decision, but only into a bundle that verifies."""
    private_key = read_private_key(key)
    folder = layout.locate(folder)
    if problems := verify_bundle(folder).problems:
        raise BundleError("\n  ".join([f"{folder}: does not verify, so is not signed:", *problems]))
    claims = statements(read_bundle(folder), manifest_digest(folder))
    # A `latest` that is a copy goes at the next run, and would take the signature with it.
    original = original_of(folder) if folder.name == layout.LATEST else None
    envelope = signed_envelope(original or folder, claims, private_key)
    way_out = "Sign a copy in a folder that you can write to."
    with os_errors(BundleError, f"{folder}: the signature cannot be written", way_out):
        for target in filter(None, (original, folder)):
            write_whole(target / layout.SIGNATURE, envelope)
    return folder / layout.SIGNATURE
