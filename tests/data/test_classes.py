import numpy as np
import pytest

from tests.data.builders import images, inliers, labelled, opened, refusal, save_files, sets


def folders(root, name, classes):
    save_files(root / name, [f"{title}/x.png" for title in classes])
    return {"path": name}


def numbers(root, name, labels, **more):
    np.savez(root / f"{name}.npz", images=images(len(labels)), labels=labels, **more)
    return {"path": f"{name}.npz"}


def test_classes_sort_as_in_torchvision(tmp_path):
    found = inliers(tmp_path, **folders(tmp_path, "d", ["b", "a10", "a2", "Z"]))
    assert found.samples.classes == ("Z", "a10", "a2", "b")


def test_inliers_that_lack_a_class_keep_the_training_labels(tmp_path):
    train, test = folders(tmp_path, "train", "abc"), folders(tmp_path, "test", "ac")
    (tmp_path / "test/b").mkdir()
    found = sets(tmp_path, train=train, in_distribution=test)["in_distribution"]
    assert labelled(found) == {"a/x.png": 0, "c/x.png": 2}
    assert "`b` holds no image" in refusal(tmp_path, **test)


def test_one_list_of_classes_orders_both_sets(tmp_path):
    train, test = folders(tmp_path, "train", "ab"), folders(tmp_path, "test", "ab")
    found = sets(tmp_path, train=train, in_distribution=test | {"classes": ["b", "a"]})
    assert labelled(found["train"]) == {"a/x.png": 1, "b/x.png": 0}


@pytest.mark.parametrize(
    ("train", "test", "said"),
    [
        ({"classes": ["a", "b"]}, {}, "class `c`, which `train` has not"),
        ({"classes": list("abc")}, {"classes": list("bac")}, "label 0 here and label 1 in `train`"),
    ],
)
def test_orders_that_disagree_are_an_error(tmp_path, train, test, said):
    source = folders(tmp_path, "d", "abc")
    result = opened(tmp_path, train=source | train, in_distribution=source | test)
    assert said in result.errors["in_distribution"]


def test_bare_numbers_are_never_renumbered_unasked(tmp_path):
    train = numbers(tmp_path, "train", [0, 1]) | {"classes": [1, 0]}
    result = opened(tmp_path, train=train, in_distribution=numbers(tmp_path, "test", [0, 1]))
    assert "same list under `classes`" in result.errors["in_distribution"]


def test_bare_numbers_take_their_names_from_the_other_set(tmp_path):
    train = folders(tmp_path, "train", "ab")
    found = sets(tmp_path, train=train, in_distribution=numbers(tmp_path, "test", [1, 0]))
    assert found["in_distribution"].samples.classes == ("a", "b")
    result = opened(tmp_path, train=train, in_distribution=numbers(tmp_path, "test", [1, 2]))
    assert "label 2" in result.errors["in_distribution"]


def test_numbered_folders_need_an_order_unless_both_readings_agree(tmp_path):
    source = folders(tmp_path, "d", range(11))
    assert "class `10` could be the network's output 10" in refusal(tmp_path, **source)
    assert labelled(inliers(tmp_path, **source, class_order="numeric"))["10/x.png"] == 10
    assert labelled(inliers(tmp_path, **source, class_order="alphabetical"))["10/x.png"] == 2
    padded = folders(tmp_path, "e", [f"{number:03}" for number in range(11)])
    assert labelled(inliers(tmp_path, **padded))["010/x.png"] == 10


def test_classes_select_by_name_or_number_before_the_limit(tmp_path):
    source = numbers(tmp_path, "a", [0, 1, 2, 1, 2, 0], classes=["ant", "bee", "cat"])
    found = inliers(tmp_path, **source, classes=["cat", 0], limit=3)
    assert labelled(found) == {"0": 1, "2": 0, "4": 0}
    assert found.samples.classes == ("cat", "ant")
    assert "Did you mean `cat`?" in refusal(tmp_path, **source, classes=["catt", "ant"])
    assert "twice" in refusal(tmp_path, **source, classes=["cat", 2])


def test_a_list_may_name_a_class_that_the_set_lacks_if_it_drops_nothing(tmp_path):
    found = inliers(tmp_path, **folders(tmp_path, "d", "ac"), classes=list("abc"))
    assert labelled(found) == {"a/x.png": 0, "c/x.png": 2}


def test_a_lone_folder_is_not_taken_for_the_first_class(tmp_path):
    assert "add it to `path`" in refusal(tmp_path, **folders(tmp_path, "d", ["images"]))


def test_outliers_need_no_usable_labels(tmp_path):
    ood = {"a": numbers(tmp_path, "a", [-1, -1]), "b": folders(tmp_path, "b", [7, 12])}
    found = sets(tmp_path, in_distribution=numbers(tmp_path, "c", [0]), ood=ood)
    assert found["a"].samples.labels is None
    assert found["b"].samples.classes == ("12", "7")
