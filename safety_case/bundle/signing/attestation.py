"""`signature.json`: an in-toto test-result statement in a DSSE envelope."""

import base64
import hashlib
import os
from contextlib import suppress
from pathlib import Path

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from safety_case.bundle.format import layout, strict_json
from safety_case.bundle.format.stored import Stored
from safety_case.bundle.format.strict_json import Json
from safety_case.bundle.records import Bundle
from safety_case.bundle.signing.keys import key_id
from safety_case.errors import BundleError

PAYLOAD_TYPE = "application/vnd.in-toto+json"
_RESULTS = {"release": "PASSED", "conditional": "WARNED"}


class _Signature(Stored):
    sig: str
    keyid: str | None = None


class _Envelope(Stored):
    payloadType: str
    payload: str
    signatures: tuple[_Signature, ...]


def statements(bundle: Bundle, manifest_digest: str) -> list[dict[str, Json]]:
    """The statement to sign, and then the one that earlier versions signed for the same bundle."""
    claim = _statement(bundle, manifest_digest)
    unmet = [check for check in bundle.assessment.checks if check.verdict != "pass"]
    former = {
        "warnedTests": [check.id for check in unmet if check.waived or not check.blocking],
        "failedTests": [check.id for check in unmet if check.blocking and not check.waived],
    }
    return [claim, claim | {"predicate": claim["predicate"] | former}]


def _statement(bundle: Bundle, manifest_digest: str) -> dict[str, Json]:
    """Its subjects are the manifest, which covers every file, and the candidate's weights."""
    assessment, candidate = bundle.assessment, bundle.assessment.candidate
    subjects = [_resource(layout.MANIFEST, manifest_digest)]
    if candidate and candidate.file_digest:
        name = f"{candidate.model}/{candidate.checkpoint}"
        subjects.append(_resource(name, candidate.file_digest))
    return {
        "_type": "https://in-toto.io/Statement/v1",
        "subject": subjects,
        "predicateType": "https://in-toto.io/attestation/test-result/v0.1",
        "predicate": {
            "result": _RESULTS.get(assessment.decision, "FAILED"),
            "configuration": [
                _resource(layout.CASE, hashlib.sha256(bundle.case.source).hexdigest())
            ],
            "passedTests": [check.id for check in assessment.checks if check.verdict == "pass"],
            # To in-toto a warned test is one that passed.
            "warnedTests": [],
            "failedTests": [check.id for check in assessment.checks if check.verdict != "pass"],
        },
    }


def signed_envelope(folder: Path, claims: list[dict[str, Json]], key: Ed25519PrivateKey) -> bytes:
    """Signs the first of `claims`, or the one that others have signed, beside their signatures."""
    payloads, keyid = list(map(strict_json.dump, claims)), key_id(key.public_key())
    payload, others = payloads[0], []
    with suppress(BundleError, ValueError):
        earlier = _read_envelope(folder)
        if earlier.payloadType == PAYLOAD_TYPE and _from_base64(earlier.payload) in payloads:
            others = [other for other in earlier.signatures if other.keyid != keyid]
            payload = _from_base64(earlier.payload) if others else payload
    signature = key.sign(pre_authentication_encoding(PAYLOAD_TYPE, payload))
    own = _Signature(sig=base64.b64encode(signature).decode(), keyid=keyid)
    encoded = base64.b64encode(payload).decode()
    envelope = _Envelope(payloadType=PAYLOAD_TYPE, payload=encoded, signatures=(*others, own))
    return strict_json.dump(envelope.model_dump())


def signed_statement(folder: Path, key: Ed25519PublicKey) -> dict[str, Json]:
    """What the holder of `key` stated. The payload is not parsed before its signature holds."""
    if not os.path.lexists(folder / layout.SIGNATURE):
        raise BundleError(f"The bundle is not signed: it has no {layout.SIGNATURE}.")
    envelope = _read_envelope(folder)
    for signature in envelope.signatures:
        with suppress(InvalidSignature, ValueError):
            payload = _from_base64(envelope.payload)
            message = pre_authentication_encoding(envelope.payloadType, payload)
            key.verify(_from_base64(signature.sig), message)
            if envelope.payloadType == PAYLOAD_TYPE:
                return strict_json.parse(payload, f"The payload of {layout.SIGNATURE}")
    raise BundleError(
        f"{layout.SIGNATURE} holds no valid signature by this key ({key_id(key)[:16]}) "
        "on an in-toto statement."
    )


def signed_for_another(folder: Path, manifest_digest: str) -> bool:
    """Whether a statement is there and names another manifest, which shows without any key."""
    with suppress(BundleError, LookupError, TypeError, ValueError):
        claim = strict_json.parse(_from_base64(_read_envelope(folder).payload), layout.SIGNATURE)
        return _resource(layout.MANIFEST, manifest_digest) not in claim["subject"]
    return False


def pre_authentication_encoding(payload_type: str, payload: bytes) -> bytes:
    """The bytes that DSSE signs."""
    kind = payload_type.encode()
    return b"DSSEv1 %d %b %d %b" % (len(kind), kind, len(payload), payload)


def _read_envelope(folder: Path) -> _Envelope:
    data = strict_json.parse(layout.read_member(folder, layout.SIGNATURE), layout.SIGNATURE)
    return _Envelope.read(data, layout.SIGNATURE)


def _from_base64(text: str) -> bytes:
    # DSSE allows the standard alphabet and the one for URLs.
    standard = text.replace("-", "+").replace("_", "/").rstrip("=")
    return base64.b64decode(standard + "=" * (-len(standard) % 4), validate=True)


def _resource(name: str, digest: str) -> dict[str, Json]:
    return {"name": name, "digest": {"sha256": digest}}
