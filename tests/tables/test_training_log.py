import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet

from safety_case.data.records import TrainingLog
from safety_case.data.tables.training_log import read_training_log
from safety_case.errors import InputError

EXPECTED = TrainingLog((1, 2), {"train_loss": (1.5, 0.5), "validation_accuracy": (0.264, 0.9)})


def read(folder, content):
    (folder / "log.csv").write_text(content)
    return read_training_log(folder / "log.csv")


@pytest.mark.parametrize(
    "content",
    [
        "epoch,train_loss,validation_accuracy\n1,1.5,0.264\n2,0.5,0.9",
        "Run 7\n\nEpoch;Train Loss;Val. Acc. (%)\n2;0,5;90\n1;1,5;26,4",
        "[Run 7]\nepoch,iter,loss,val_acc\n1,9/9,1.5,0.264\n2,9/9,0.5,0.9",
        "epoch,loss,val_accuracy\n1,1.5,26.4%\n2,0.5,90%",
        "epoch,train_loss,eval_top1\n1,1.5,26.4\n2,0.5,90",
        "epoch,train/loss,val/acc\n1,1.5,\n1,,0.264\n2,0.7,0.1\n2,0.5,0.9",
        "epoch,train_loss,test_acc,val_acc\n1,1.5,0.1,0.264\n2,0.5,0.1,0.9",
    ],
)
def test_trainers_and_spreadsheets_give_the_same_curve(tmp_path, content):
    assert read(tmp_path, content) == EXPECTED


def test_an_archive(tmp_path):
    np.savez(tmp_path / "log.npz", epoch=[1, 2], loss=[1.5, 0.5], val_acc=[0.264, 0.9])
    assert read_training_log(tmp_path / "log.npz") == EXPECTED


def test_parquet(tmp_path):
    columns = {"epoch": [1, 2, 2], "loss": [1.5, 0.5, None], "val_acc": [0.264, None, 0.9]}
    parquet.write_table(pa.table(columns), tmp_path / "log.parquet")
    assert read_training_log(tmp_path / "log.parquet") == EXPECTED


def test_a_gap_stays_a_gap(tmp_path):
    log = read(tmp_path, "epoch,loss,lr\n,,0.1\n1,nan,\n2,0.5,")
    assert log == TrainingLog((1, 2), {"train_loss": (None, 0.5)})


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("epoch,time\n1,2", "nothing to draw, only `epoch` and `time`"),
        ('{"log_history": [{"loss"', r"log\.csv:1: the JSON is damaged"),
        ('{"loss": [1, 2], "val_loss": [1]}', "`loss` has 2, `val_loss` has 1"),
        ("epoch,loss\n1,2\n,3", r"log\.csv:3: .*no epoch"),
        ("epoch,accuracy\n1,250", r"log\.csv:2: .*neither"),
    ],
)
def test_logs_that_are_refused(tmp_path, content, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, content)


def test_a_real_run(shared):
    log = read_training_log(shared / "runs" / "resnet8" / "log.csv")
    assert log.epochs == tuple(range(1, 101))
    assert log.columns["train_accuracy"][0] == 0.2646
