import io
import json
import math
import subprocess
import sys
import zipfile
from dataclasses import dataclass, fields, is_dataclass, replace

import jsonschema
import numpy as np
import pytest
from hypothesis import given, settings, strategies as st

from safety_case.assessment.records import Finding
from safety_case.bundle import strict_json
from safety_case.bundle.arrays import load_evidence, save_evidence
from safety_case.bundle.layout import write_manifest
from safety_case.bundle.reading import read_bundle
from safety_case.bundle.signing import generate_key
from safety_case.bundle.strict_json import from_json, to_json
from safety_case.bundle.verification import sign_bundle, verify_bundle
from safety_case.bundle.writing import write_bundle
from safety_case.data.records import SampleSet
from safety_case.errors import BundleError
from safety_case.scoring.records import Evidence
from tests.bundle import schemas
from tests.bundle.builders import (
    CASE,
    contents,
    make_bundle,
    make_case,
    make_evidence,
    reassessed,
    results,
    rewrite,
    rewrite_json,
    seal,
)


def plain(value):
    if isinstance(value, np.ndarray):
        return value.dtype.str, value.tolist()
    if is_dataclass(value) or isinstance(value, dict):
        own = fields(value) if is_dataclass(value) else ()
        parts = {one.name: getattr(value, one.name) for one in own} or value
        return {key: plain(part) for key, part in parts.items()}
    return list(map(plain, value)) if isinstance(value, tuple) else value


def test_a_bundle_comes_back_as_it_was_written(conditional, tmp_path):
    bundle = replace(
        conditional,
        thumbnails={("near", 3): b"one", ("NEAR", 3): b"two", ("../é/x", 4): b"three"},
        templates={"report.css": b"a", "parts/Größe.html.j2": b"b", "Report.css": b"c"},
        logo=("Our logo.PNG", b"logo"),
    )
    folder = seal(bundle, tmp_path)
    read = read_bundle(tmp_path / "camera" / "latest")
    assert read.run == folder.name
    assert plain(read.evidence) == plain(bundle.evidence)
    assert plain(read.facts) == plain(bundle.facts)
    for name in ("assessment", "argument", "environment", "thumbnails", "templates", "logo"):
        assert getattr(read, name) == getattr(bundle, name)
    assert (read.case.name, read.case.source) == ("camera", bundle.case.source)
    assert all(name.isascii() and name.islower() and " " not in name for name in contents(folder))
    assert verify_bundle(folder).ok


def test_the_same_bundle_gives_the_same_bytes(blocked, tmp_path):
    write_bundle(blocked, tmp_path / "first")
    write_bundle(read_bundle(tmp_path / "first", sealed=False), tmp_path / "second")
    assert contents(tmp_path / "first") == contents(tmp_path / "second")
    with zipfile.ZipFile(tmp_path / "first" / "scores.npz") as archive:
        assert {entry.date_time for entry in archive.infolist()} == {(1980, 1, 1, 0, 0, 0)}


def test_models_share_their_sample_sets(tmp_path):
    model = CASE["models"]["net"]
    save_evidence(make_evidence(make_case(models={"net": model, "other": model})), tmp_path)
    assert len(json.loads((tmp_path / "scores.json").read_bytes())["sample_sets"]) == 3
    models = load_evidence(tmp_path).models
    assert models["net"].sets["near"] is models["other"].sets["near"]


def test_scores_can_be_read_with_numpy_alone(released, tmp_path):
    save_evidence(released.evidence, tmp_path)
    model = json.loads((tmp_path / "scores.json").read_bytes())["models"]["net"]
    key = model["checkpoints"]["epoch_2"]["pairs"]["odin"]["scores"]["near"]
    expected = released.evidence.models["net"].checkpoints["epoch_2"].pairs["odin"].scores["near"]
    with np.load(tmp_path / "scores.npz", allow_pickle=False) as arrays:
        assert np.array_equal(arrays[key], expected)


def test_an_earlier_format_is_read_as_it_was_meant(released, tmp_path):
    save_evidence(released.evidence, tmp_path)
    described = json.loads((tmp_path / "scores.json").read_bytes())
    del described["tf32"], described["sample_sets"][0]["weight"]
    (tmp_path / "scores.json").write_text(
        json.dumps(described | {"precision": "float32, TF32 allowed"})
    )
    for stored_format, meant in {2: (True, "group"), 3: (False, "sample")}.items():
        evidence = load_evidence(tmp_path, stored_format=stored_format)
        assert (evidence.tf32, evidence.sets[0].weight) == meant


def test_a_pickled_array_is_refused(released, tmp_path):
    save_evidence(released.evidence, tmp_path)
    pickled = io.BytesIO()
    np.save(pickled, np.array([{}], dtype=object))
    with zipfile.ZipFile(tmp_path / "scores.npz", "a") as archive:
        archive.writestr("extra.npy", pickled.getvalue())
    with pytest.raises(BundleError, match="plain NumPy arrays"):
        load_evidence(tmp_path)


def test_a_run_that_scored_nothing_has_a_bundle_that_verifies(released, tmp_path):
    folder = seal(reassessed(released, evidence=Evidence(released.evidence.outline)), tmp_path)
    assert results(folder)["decision"] == "incomplete"
    assert verify_bundle(folder).problems == ()


@pytest.mark.parametrize("opener", [read_bundle, verify_bundle])
def test_a_newer_format_is_refused_as_such(released, tmp_path, opener):
    folder = seal(released, tmp_path)
    rewrite(folder, "bundle.json", '"format": 3', '"format": 4')
    (folder / "manifest.sha256").unlink()
    with pytest.raises(BundleError, match=r"format 4.*Upgrade"):
        opener(folder)


def test_what_is_no_bundle_gets_a_way_out(released, tmp_path):
    folder = seal(released, tmp_path)
    for path, message in [
        (tmp_path / "nothing", "no such bundle"),
        (folder / "results.json", "a bundle is a folder"),
        (tmp_path, r"Did you mean .*camera.latest"),
        (tmp_path / "camera", r"Did you mean .*camera.latest"),
    ]:
        with pytest.raises(BundleError, match=message):
            read_bundle(path)


def test_reading_checks_the_digests_first(released, tmp_path):
    folder = seal(released, tmp_path)
    (folder / "fitted_state.safetensors").write_bytes(b"other")
    with pytest.raises(BundleError, match=r"fitted_state\.safetensors was changed"):
        read_bundle(folder)


@pytest.mark.parametrize(
    "templates",
    [{"a.css": "../outside.css"}, {"../a.css": "case.yaml"}, {"C:\\a.css": "case.yaml"}],
)
def test_no_name_leads_out_of_the_bundle(released, tmp_path, templates):
    folder = seal(released, tmp_path)
    (folder.parent / "outside.css").write_text("outside")
    rewrite_json(folder, "bundle.json", lambda index: index.update(templates=templates))
    with pytest.raises(BundleError, match=r"not a path in it|leads out"):
        read_bundle(folder)


FINDING = to_json(Finding("odd", "low", "Odd."))


def test_a_field_of_a_later_release_is_passed_over():
    assert from_json(Finding, FINDING | {"new": 1}, "file") == Finding("odd", "low", "Odd.")


def test_a_field_with_a_default_is_all_that_it_takes_to_store_more():
    @dataclass(frozen=True)
    class Later(Finding):
        spans: tuple[tuple[int, float | None], ...] = ()

    assert from_json(Later, FINDING, "file") == Later("odd", "low", "Odd.")
    record = Later("odd", "low", "Odd.", spans=((np.int64(1), np.float32(0.5)), (2, None)))
    written = strict_json.parse(strict_json.dump(to_json(record)), "file")
    assert from_json(Later, written, "file") == record


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({}, "`kind` is missing"),
        (FINDING | {"kind": 1}, "`kind` cannot be 1"),
        (FINDING | {"checkpoints": ["a", True]}, r"`checkpoints\.1` cannot be true"),
        (FINDING | {"numbers": {"x": "0.5"}}, r"`numbers\.x` cannot be"),
        (FINDING | {"numbers": {"x": True}}, r"`numbers\.x` cannot be true"),
        (FINDING | {"numbers": {"x": 10**400}}, r"`numbers\.x` cannot be 1000"),
        (FINDING | {"severity": "grave"}, '`severity` cannot be "grave"'),
        (FINDING | {"model": []}, r"`model` cannot be \[\]"),
        (FINDING | {"text": None}, "`text` cannot be null"),
    ],
)
def test_a_wrong_type_is_named_with_its_place(data, message):
    with pytest.raises(BundleError, match=f"file: {message}"):
        from_json(Finding, data, "file")


def test_infinity_and_undecodable_names_survive_strict_json():
    record = Finding("odd", "low", "caf\udce9.png", numbers={"high": math.inf, "none": math.nan})
    content = strict_json.dump(to_json(record))
    read = from_json(Finding, strict_json.parse(content, "file"), "file")
    assert (read.text, read.numbers["high"]) == (record.text, math.inf)
    assert math.isnan(read.numbers["none"])


@pytest.mark.parametrize(
    "content", [b'{"a": NaN}', b'{"a": 1e999}', b'{"a": 1, "a": 2}', b"[]", b"\xff", b"[" * 100_000]
)
def test_only_strict_json_is_read(content):
    with pytest.raises(BundleError):
        strict_json.parse(content, "file")


JSON = st.recursive(
    st.sampled_from([None, True, -1, 7777, 10**400, 0.123, -1e300]) | st.text(max_size=4),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=2), inner, max_size=2)
    ),
    max_leaves=3,
)


@pytest.fixture(scope="module")
def stored(conditional, tmp_path_factory):
    return seal(conditional, tmp_path_factory.mktemp("stored"))


@settings(max_examples=80)
@given(st.sampled_from(["bundle.json", "results.json", "scores.json", "argument.json"]), st.data())
def test_any_edit_of_a_json_file_gets_an_answer_and_no_traceback(stored, name, data):
    original = (stored / name).read_bytes()

    def edit(node):
        key = data.draw(st.sampled_from(list(node) if isinstance(node, dict) else range(len(node))))
        if isinstance(node[key], dict | list) and node[key] and data.draw(st.integers(0, 5)):
            edit(node[key])
        else:
            node[key] = data.draw(JSON)

    try:
        rewrite_json(stored, name, edit)
        edited = (stored / name).read_bytes() != original
        try:
            verification = verify_bundle(stored)
        except BundleError as error:
            assert "Upgrade" in str(error)
        else:
            assert verification.ok == (not verification.problems)
            assert not (verification.ok and edited and name in ("results.json", "argument.json"))
    finally:
        (stored / name).write_bytes(original)
        write_manifest(stored)


def without_prose(schema):
    if not isinstance(schema, dict):
        return schema
    return {key: without_prose(part) for key, part in schema.items() if key != "description"}


def test_the_records_still_give_the_published_schemas():
    for name, schema in schemas.derived().items():
        way_out = "A stored record has changed. If stored files still read alike, `make schemas`."
        assert without_prose(schemas.published(name)) == without_prose(schema), way_out
        jsonschema.Draft202012Validator.check_schema(schema)


def test_the_other_json_files_hold_to_their_schema(stored):
    def validate(kind, data):
        schema = schemas.published("bundle.schema.json") | {"$ref": f"#/$defs/{kind.__name__}"}
        jsonschema.Draft202012Validator(schema).validate(data)

    for name, kind in schemas.FILES.items():
        validate(kind, json.loads((stored / name).read_bytes()))
    for samples in json.loads((stored / "scores.json").read_bytes())["sample_sets"]:
        validate(SampleSet, samples)


def test_real_results_hold_to_the_schema(conditional, tmp_path):
    validator = jsonschema.Draft202012Validator(schemas.published("results.schema.json"))
    odd = Finding("odd", "low", "Odd.", numbers={"ratio": math.inf})
    for bundle in (
        replace(conditional, assessment=replace(conditional.assessment, findings=(odd,))),
        make_bundle(
            release=None,
            requirements=[
                {"id": "a", "check": "accuracy >= 0.5", "slice": "class"},
                {"id": "b", "check": "spread(auroc) <= 0.5"},
                {"id": "c", "test": "checks.py::test_latency"},
            ],
        ),
    ):
        written = results(seal(bundle, tmp_path))
        validator.validate(written)
    assert set(written) == set(validator.schema["properties"])
    assert not validator.is_valid(written | {"decision": "approved"})
    del written["checks"][0]["lower"]
    assert not validator.is_valid(written)


def test_an_auditor_needs_no_torch(conditional, tmp_path):
    folder = seal(conditional, tmp_path)
    private, public = generate_key(tmp_path / "key")
    sign_bundle(folder, private)
    script = """
import importlib, pkgutil, sys
import safety_case.bundle
for module in pkgutil.walk_packages(safety_case.bundle.__path__, "safety_case.bundle."):
    importlib.import_module(module.name)
folder, key = sys.argv[1:]
assert safety_case.verify(folder, key=key).ok
assert safety_case.diff(folder, folder) == ()
assert not {"torch", "weasyprint", "matplotlib", "PIL"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script, folder, public], check=True)
