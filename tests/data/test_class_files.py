import json
import pprint

import numpy as np
import pytest

from safety_case.errors import CaseError
from tests.data.builders import inliers, labelled, refusal, sets, write_case
from tests.data.test_classes import folders, numbers

SYNSETS = ["n00000001", "n00000002", "n00000003", "n00000004"]
NAMES = ["crane", "goldfish, Carassius auratus", "crane", "school bus"]
PAIRS = list(zip(SYNSETS, NAMES, strict=True))


def with_file(folder, name, content):
    text = content if isinstance(content, str) else json.dumps(content)
    (folder / name).write_text(text, "utf-8-sig", newline="\r\n")
    return {"class_file": name}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", "\n".join(NAMES) + "\n\n"),
        ("a.txt", "\n".join(map(" ".join, PAIRS))),
        ("a.txt", "4 school_bus\n1 crane\n2 goldfish\n3 crane"),
        ("a.txt", "0:a\n1:goldfish\n2:b\n3:school bus"),
        ("a.txt", "/a/a 0\n/g/goldfish 1\n/s/school/bus 3\n/b/b 2"),
        ("a.csv", 'ClassId,SignName\n0,a\n1,"goldfish, carp"\n2,b\n3,School bus'),
        ("a.csv", 'Signs,\nid,name\n"0","a"\n1.0,goldfish,\n,\n2,b\n3,school bus,checked'),
        ("a.txt", pprint.pformat(dict(enumerate(NAMES)), width=20)),
        ("a.yaml", "nc: 4\nnames:\n  0: no\n  1: goldfish\n  2: b\n  3: school bus"),
        ("a.json", NAMES),
        ("a.json", dict(reversed(list(enumerate(PAIRS))))),
        ("a.json", {"model_type": "resnet", "id2label": dict(enumerate(NAMES))}),
        ("a.json", {"school bus": 3, "b": 2, "goldfish": 1, "a": 0}),
    ],
)
def test_the_usual_files_give_the_outputs(tmp_path, name, content):
    source = folders(tmp_path, "d", ["goldfish", "School_Bus"]) | with_file(tmp_path, name, content)
    found = inliers(tmp_path, **source)
    assert labelled(found) == {"goldfish/x.png": 1, "School_Bus/x.png": 3}
    assert len(set(found.samples.classes)) == 4


def test_names_that_end_in_a_number_keep_the_order_of_their_lines(tmp_path):
    source = folders(tmp_path, "d", ["ice 0", "wet 1"]) | with_file(tmp_path, "a", "wet 1\nice 0")
    assert labelled(inliers(tmp_path, **source)) == {"ice 0/x.png": 1, "wet 1/x.png": 0}


def test_one_file_serves_both_sets_whatever_classes_each_has(tmp_path):
    file = with_file(tmp_path, "a.txt", "\n".join(map(" ".join, PAIRS)))
    train, test = folders(tmp_path, "a", ["goldfish"]), folders(tmp_path, "b", ["school bus"])
    for data in ((train | file, test), (train, test | file)):
        found = sets(tmp_path, train=data[0], in_distribution=data[1])
        assert labelled(found["train"]) == {"goldfish/x.png": 1}
        assert labelled(found["in_distribution"]) == {"school bus/x.png": 3}


def test_it_names_bare_numbers_and_never_renumbers_them(tmp_path):
    file = with_file(tmp_path, "a.txt", "\n".join(SYNSETS))
    found = inliers(tmp_path, **numbers(tmp_path, "a", [3, 1]), **file).samples
    assert (found.labels.tolist(), found.classes) == ([3, 1], tuple(SYNSETS))
    assert "label 4" in refusal(tmp_path, **numbers(tmp_path, "a", [4]), **file)


@pytest.mark.parametrize(
    ("titles", "name", "content", "said"),
    [
        (["goldfish", "scool bus"], "a.json", NAMES, "Did you mean `school bus`?"),
        (["crane"], "a.json", NAMES, "could be the output `0` and `2`"),
        (["goldfish", "Carassius auratus"], "a.json", NAMES, "both output 1"),
        (["a"], "a.txt", "a\n\nb", "a.txt:2: the line is blank"),
        (["a"], "a.csv", "id,name\n0,a\n2,b", "a.csv:1: this line has no number"),
        (["a"], "a.json", {"1": "a", "2": "b"}, "each output from 0 up"),
        (["a"], "a.json", {"a": 0, "b": 0}, "each output from 0 up"),
        (["a"], "a.json", "[\n'a']", "a.json:2: this is not JSON"),
    ],
)
def test_doubts_are_errors_and_drop_nothing(tmp_path, titles, name, content, said):
    source = folders(tmp_path, "d", titles) | with_file(tmp_path, name, content)
    assert said in refusal(tmp_path, **source)


def test_classes_with_their_outputs(tmp_path):
    train, test = folders(tmp_path, "train", "ab"), folders(tmp_path, "test", "abc")
    found = sets(tmp_path, train=train, in_distribution=test | {"classes": {"b": 2, "a": 779}})
    for each in found["train"], found["in_distribution"]:
        assert labelled(each) == {"a/x.png": 779, "b/x.png": 2}
    assert "`aa`" in refusal(tmp_path, **test, classes={"aa": 1, "b": 2})
    renumbered = inliers(tmp_path, **numbers(tmp_path, "n", [0, 1, 2]), classes={0: 2, 2: 5})
    assert np.array_equal(renumbered.samples.labels, [2, 5])


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"classes": {"a": 1, "b": 1}}, "both output 1"),
        ({"classes": {"a": -1}}, "from 0 to"),
        ({"classes": {"a": "b"}}, "number"),
        ({"classes": [["a"]]}, "list of classes"),
        ({"classes": ["a"], "class_file": "a.txt"}, "Remove one"),
    ],
)
def test_mistakes_in_the_case(tmp_path, options, said):
    with pytest.raises(CaseError, match=said) as caught:
        write_case(tmp_path, in_distribution={"path": "d", **options})
    assert len(caught.value.problems) == 1
