import pytest

from safety_case.case.loading import load_case, parse_case
from safety_case.errors import CaseError
from tests.case.cases import NETWORK, PRESETS, parse, problem, text


def read(section):
    return parse(text(NETWORK, supervisors=section)).supervisors


def test_a_range_is_written_out_in_decimal():
    grid = read("{s: {method: odin, epsilon: {from: 0, to: 0.004, steps: 21}}}")["s"].grid
    assert grid["epsilon"] == tuple(float(f"{2 * step}e-4") for step in range(21))


def test_a_preset_gives_its_grid_and_a_method_its_defaults():
    found = read("{a: odin, b: {preset: odin, epsilon: 0, tune_at: each}, c: {method: odin}}")
    assert [len(spec.settings) for spec in found.values()] == [168, 8, 1]
    assert (found["a"].tune_at, found["b"].tune_at) == ("release", "each")
    assert found["c"].known_limits == found["a"].known_limits != ()


def test_a_users_method_takes_any_json():
    spec = read("{s: {method: a.py:B, k: [1, 2, 1], layers: [[a, b]], opt: {x: 1.0}}}")["s"]
    assert spec.grid == {"k": (1, 2), "layers": (["a", "b"],), "opt": ({"x": 1.0},)}


def test_an_open_method_keeps_other_keys():
    spec = read("{s: {method: pytorch_ood, detector: GEN, gamma: [0.1, 1], args: {to: [1]}}}")["s"]
    assert spec.settings[1] == {"detector": "GEN", "gamma": 1, "args": {"to": [1]}}


def test_an_ensemble_takes_all_the_others_by_default():
    assert read("[baseline, ensemble, energy]")["ensemble"].members == ("baseline", "energy")


def test_every_shipped_preset_loads():
    names = [name for name in PRESETS if name != "pytorch_ood"]
    assert all(spec.description for spec in read(f"[{', '.join(names)}]").values())


PAIR = "a: baseline, b: energy"


@pytest.mark.parametrize(
    ("section", "cause"),
    [
        ("[baseline, baseline]", "listed twice"),
        ("[baseline, {method: odin}]", "names of presets only"),
        ("{s: {preset: odim}}", "Did you mean `odin`?"),
        ("{s: {epsilon: 0}}", "either `preset` or `method`"),
        ("{s: {preset: odin, method: odin}}", "either `preset` or `method`"),
        ("{s: {method: baseline, temperature: 2}}", "has no parameters"),
        ("{s: {method: odin, tuneat: each}}", "Did you mean `tune_at`?"),
        ("{s: {method: odin, temperature: [1, 0]}}", "must be above 0, not `0`"),
        ("{s: {method: odin, temperature: []}}", "nothing to search"),
        ("{s: {method: odin, epsilon: {from: 0, to: 1}}}", "`steps` is missing"),
        ("{s: {method: odin, epsilon: {from: 0, to: 1, steps: 1}}}", "at least 2"),
        ("{s: {method: odin, epsilon: {from: 0, to: 1, steps: 1e9}}}", "at most 10000"),
        ("{s: {method: knn, k: {from: 1, to: 2, steps: 3}}}", "whole number"),
        ("{s: {preset: odin, epsilon: {from: 0, to: 1, steps: 5000}}}", "40,000 settings"),
        ("{s: {method: pytorch_ood}}", "`detector` is missing"),
        ("{s: {method: baseline, members: [a, b]}}", "belongs to the method `ensemble`"),
        ("[baseline, ensemble]", "two or more other"),
        (f"{{{PAIR}, e: {{method: ensemble, members: [a, a]}}}}", "each listed once"),
        (f"{{{PAIR}, e: {{method: ensemble, members: [a, c]}}}}", "not a supervisor of this"),
        (f"{{{PAIR}, e: {{method: ensemble, members: [a, e]}}}}", "cannot be a member"),
        (f"{{{PAIR}, f: ensemble, e: {{method: ensemble, members: [a, f]}}}}", "cannot be a"),
    ],
)
def test_supervisors_that_are_refused(section, cause):
    assert cause in problem(text(NETWORK, supervisors=section))


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "requirements").mkdir()
    (tmp_path / "supervisors").mkdir()

    def load(section, **presets):
        for name, content in presets.items():
            (tmp_path / "supervisors" / f"{name}.yaml").write_text(content)
        file = tmp_path / "requirements" / "case.yaml"
        file.write_text(text(NETWORK, supervisors=section))
        return load_case(file)

    return load


def test_the_projects_preset_wins_and_travels_with_the_case(project):
    case = project("[odin]", odin="method: odin\ntemperature: [1, 2]\n", unused="[")
    assert case.supervisors["odin"].grid["temperature"] == (1, 2)
    assert list(case.presets) == ["odin"]
    assert parse_case(case.source, name="c", presets=case.presets).supervisors == case.supervisors


def test_a_mistake_in_a_preset_is_placed_there(project):
    with pytest.raises(CaseError, match=r"^supervisors/mine\.yaml:2: unknown key `tial`.*`tail`"):
        project("[mine]", mine="method: openmax\ntial: 5\n")


@pytest.mark.parametrize("section", ["[openmx]", "{s: {method: openmx}}"])
def test_a_misspelt_supervisor_is_not_taken_for_an_entry_point(project, section):
    with pytest.raises(CaseError, match=r"case\.yaml:5: .*Did you mean `openmax`\?"):
        project(section)
