"""Ed25519 keys in PEM files, as OpenSSL writes them."""

import hashlib
import os
from pathlib import Path

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from cryptography.hazmat.primitives.serialization import BestAvailableEncryption, NoEncryption

from safety_case.errors import InputError, os_errors

PASSWORD_VARIABLE = "SAFETY_CASE_KEY_PASSWORD"
_MAKE_ONE = "`safety-case keygen PATH` makes a pair."


def generate_key(private: Path) -> tuple[Path, Path]:
    """Write a private key, encrypted where a password is set, and its public key beside it."""
    public = Path(f"{private}.pub")
    key, password = Ed25519PrivateKey.generate(), _password()
    encryption = BestAvailableEncryption(password) if password else NoEncryption()
    pem = serialization.Encoding.PEM
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, encryption)
    shared = key.public_key().public_bytes(pem, serialization.PublicFormat.SubjectPublicKeyInfo)
    created = []
    try:
        private.parent.mkdir(parents=True, exist_ok=True)
        for path, content, mode in ((private, secret, 0o600), (public, shared, 0o644)):
            flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL | getattr(os, "O_BINARY", 0)
            with os.fdopen(os.open(path, flags, mode), "wb") as stream:
                created.append(path)
                stream.write(content)
    except OSError as error:
        for path in created:
            path.unlink()
        raise InputError(
            f"{error.filename or private}: the key cannot be written: {error.strerror}. "
            "No file is ever overwritten; choose another path."
        ) from error
    return private, public


def read_private_key(path: Path) -> Ed25519PrivateKey:
    content, password = _read(path), _password()
    if b"PUBLIC KEY" in content:
        raise InputError(f"{path}: is a public key. Signing needs the private one.")
    encrypted = b"ENCRYPTED" in content
    if encrypted and not password:
        raise InputError(f"{path}: the key is encrypted. Put its password in {PASSWORD_VARIABLE}.")
    try:
        key = serialization.load_pem_private_key(content, password if encrypted else None)
    except (ValueError, TypeError, UnsupportedAlgorithm) as error:
        if encrypted:
            raise InputError(f"{path}: {PASSWORD_VARIABLE} does not unlock this key.") from error
        raise InputError(f"{path}: is not a private key in PKCS #8 PEM. {_MAKE_ONE}") from error
    if not isinstance(key, Ed25519PrivateKey):
        raise InputError(f"{path}: is not an Ed25519 key. {_MAKE_ONE}")
    return key


def read_public_key(path: Path) -> Ed25519PublicKey:
    content = _read(path)
    if b"PRIVATE KEY" in content:
        raise InputError(
            f"{path}: is a private key, which only the signer should hold. Give the public one."
        )
    try:
        key = serialization.load_pem_public_key(content)
    except (ValueError, UnsupportedAlgorithm) as error:
        raise InputError(f"{path}: is not a public key in PEM. {_MAKE_ONE}") from error
    if not isinstance(key, Ed25519PublicKey):
        raise InputError(f"{path}: is not an Ed25519 key. {_MAKE_ONE}")
    return key


def key_id(key: Ed25519PublicKey) -> str:
    """SHA-256 of the public key in DER."""
    der = serialization.Encoding.DER, serialization.PublicFormat.SubjectPublicKeyInfo
    return hashlib.sha256(key.public_bytes(*der)).hexdigest()


def _password() -> bytes:
    return os.fsencode(os.environ.get(PASSWORD_VARIABLE, ""))


def _read(path: Path) -> bytes:
    with os_errors(InputError, f"{path}: the key cannot be read"):
        return path.read_bytes()
