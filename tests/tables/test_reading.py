import csv
import io
import zipfile

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import example, given, strategies as st
from pyarrow import parquet

from safety_case.data.tables import delimited
from safety_case.data.tables.table import read_table
from safety_case.errors import InputError

CLEAN = "dataset,score,sample\nfog,0.5,café\nfog,-1250.25,b\n"
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def read(content, expect=("dataset", "score")):
        file = tmp_path / "t.csv"
        file.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(file, expect=expect)

    return read


def archive(**arrays):
    stream = io.BytesIO()
    np.savez(stream, **arrays)
    return stream.getvalue()


def columnar(**columns):
    stream = io.BytesIO()
    parquet.write_table(pa.table(columns), stream, row_group_size=1)
    return stream.getvalue()


FORMS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", " | "),
    "savetxt": "# " + CLEAN.replace(",", " "),
    "semicolons and decimal commas": EUROPEAN,
    "thousands points": EUROPEAN.replace("1250", "1.250"),
    "thousands spaces": EUROPEAN.replace("1250", "1\u202f250"),
    "thousands commas": CLEAN.replace("-1250.25", '"-1,250.25"'),
    "quoted decimal commas": CLEAN.replace("0.5", '"0,5"').replace("-1250.25", '"-1250,25"'),
    "minus sign and percent": CLEAN.replace("-", "−").replace("0.5", "50%"),
    "full-width digits": CLEAN.replace("0.5", "０．５"),
    "sep line": "sep=;\r\n" + EUROPEAN,
    "byte-order mark": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "windows-1252": EUROPEAN.encode("cp1252"),
    "doubled line ends": CLEAN.replace("\n", "\r\r\n"),
    "case and spacing": CLEAN.replace("dataset,score", " Data Set , SCORE "),
    "title rows": "Score;;\nRun 3, on target;;\n;;\n" + EUROPEAN,
    "comments": "# made by bench, v2\n" + CLEAN + "# end\n",
    "blank rows": "\n" + CLEAN.replace("\n", "\n,,\n\n"),
    "margins": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "index": ",dataset,score,sample\n0,fog,0.5,café\n1,fog,-1250.25,b",
    "joined files": CLEAN.replace("café\n", "café\ndataset,score,sample\n"),
    "npz": archive(dataset="fog", score=np.float32([[0.5], [-1250.25]]), sample=["café", "b"]),
    "parquet": columnar(
        dataset=pa.array(["fog", "fog"]).dictionary_encode(),
        score=np.float32([0.5, -1250.25]),
        sample=[" café".encode(), b"b"],
        __index_level_0__=[7, 3],
    ),
    "records": archive(
        rows=np.array(
            [(b"fog", 0.5, "café"), (b"fog", -1250.25, "b")],
            dtype=[("dataset", "S3"), ("score", "f8"), ("sample", "U4")],
        )
    ),
}


@pytest.mark.parametrize("expect", [("dataset", "score"), ()])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_table(read, form, expect):
    if form == "savetxt":
        expect = ("dataset", "score")
    table = read(FORMS[form], expect)
    assert len(table.columns) == 3
    assert table.text("dataset") == ["fog", "fog"]
    assert table.numbers("score").tolist() == [0.5, -1250.25]
    assert table.text("sample") == ["café", "b"]


def workbook():
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as book:
        book.writestr("xl/workbook.xml", "<workbook/>")
    return stream.getvalue()


REFUSED = [
    ("", "is empty"),
    ("dataset,score\n", "no rows"),
    ("dataset,scor\na,1", "Did you mean `scor`"),
    ("dataset,score,Score\na,1,2", "same name"),
    ("dataset,score\na,0,5\na,0,7", r"t\.csv:2: .*decimal commas"),
    ("Title\n\ndataset,score\na,1\na,high", r"t\.csv:5: `high` .* not a number"),
    ("dataset,score\na,1_0", "not a number"),
    ("dataset;score\na;0,5\na;0.5", r"t\.csv:3: .*decimal mark"),
    ("dataset;score\na;1,234", r"t\.csv:2: .*ambiguous"),
    ("dataset;score\na;1.234", "ambiguous"),
    ("dataset,score\na,1\na,2\nExported today", r"t\.csv:4: .*not a row"),
    ('dataset,score,n\na,1,"x\na,2,y\na,3,z\n', r"t\.csv:2: .*left open"),
    ('dataset,score,n\na,1,x\na,2,"y', r"t\.csv:3: .*left open"),
    ("dataset,score\nПроверка,1".encode("cp1251"), r"t\.csv:2: .*UTF-8"),
    ("dataset,score,sample\na,0.25,x\na,0.", r"t\.csv:3: .*cut short"),
    (workbook(), "spreadsheet"),
    (archive(score=[1.0, 2.0])[:-30], "damaged"),
    (archive(score=np.array([{}], dtype=object)), "Python objects"),
    (archive(score=[1.0, 2.0], dataset=["a"]), "as many rows"),
    (archive(score=np.zeros((2, 2))), "shape"),
    (columnar(score=[1.0])[:-30], "Parquet file is damaged"),
    (columnar(score=["1", "high"]), r"t\.csv, row 2: `high`"),
    (columnar(logits=[[1, 2], [3]]), "row 2: `logits` has 1 values"),
    (columnar(score=[1], image=[{"path": "a"}]), "`image` holds struct"),
    ("dataset,score\na,nan(1)", "not a number"),
]


@pytest.mark.parametrize(("content", "cause"), REFUSED, ids=[cause for _, cause in REFUSED])
def test_tables_that_are_refused(read, content, cause):
    with pytest.raises(InputError, match=cause):
        read(content).numbers("score")


def test_parquet_nulls_are_blank_and_long_numbers_keep_their_digits(read):
    table = read(columnar(score=[None, 1.5], group=[2**60 + 1, None], logits=[[1, 2], [3, None]]))
    assert table.text("group") == [str(2**60 + 1), ""]
    assert (table.text("score"), table.text("logit_1")) == (["", "1.5"], ["2", ""])


ODD = ["", "NA", "1,5", "1.234", '"a,b"', '"x\ny"', '"open', ' "q,r"', 'a"b', " 3 ", "# c", "5%"]
CELLS = st.sampled_from(["a", "0.5", "2"] * 8 + [*ODD, "\xa0é", "\ufeffa", "dataset", "score"])


@given(
    st.lists(st.lists(CELLS, min_size=3, max_size=3) | st.lists(CELLS, max_size=4), max_size=8),
    st.sampled_from(",;\t "),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from([1, 20, 1000]),
)
def test_the_size_of_a_block_does_not_change_what_is_read(
    tmp_path_factory, rows, separator, end, size
):
    file = tmp_path_factory.getbasetemp() / "blocks.csv"
    file.write_bytes(end.join(map(separator.join, [["dataset", "score", "n"], *rows])).encode())

    def outcome():
        try:
            table = read_table(file, expect=["dataset", "score"])
            places = list(map(table.place, range(len(table))))
            return places, table.text("dataset"), table.text("n"), repr(table.numbers("score"))
        except InputError as error:
            return str(error)

    whole = outcome()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "BLOCK", size)
        assert outcome() == whole


def test_a_title_that_ends_in_a_lone_carriage_return_costs_no_row(read):
    table = read("Export of Monday\rdataset,score\na,1\nb,2\n")
    assert table.text("dataset") == ["a", "b"]
    assert table.place(0) == "t.csv:3"


def test_the_encoding_is_that_of_the_whole_file(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK", 50)
    file, rows = tmp_path / "t.csv", "dataset,score\n" + "FUß’,1\n" * 40
    # The early blocks alone would pass for UTF-8.
    file.write_bytes(f"{rows}café,2\n".encode("cp1252"))
    assert set(read_table(file, expect=["score"]).text("dataset")) == {"FUß’", "café"}
    file.write_bytes(rows.encode("utf-8-sig") + b"t\xe5st,2\n")
    with pytest.raises(InputError, match=r"t\.csv:42: .*encoding"):
        read_table(file, expect=["score"])


def test_a_row_that_is_cut_off_is_refused_behind_an_end_of_file_mark(read):
    rows = "dataset,score,n\na,1,x\na,2,x\nb,1"
    assert len(read(f"{rows}\n\x1a")) == 3
    with pytest.raises(InputError, match="cut short"):
        read(f"{rows}\x1a")


def test_rows_of_any_shape_keep_their_order_and_their_lines(read):
    table = read('dataset,score,n\na,1\n\nb,2,"x\ny"\n# note\nc,3, "q,r",,\n,4,z\nd,5,z\n')
    assert table.text("dataset") == ["a", "b", "c", "", "d"]
    assert table.text("n") == ["", "x\ny", "q,r", "z", "z"]
    assert [table.place(row) for row in range(5)] == [f"t.csv:{n}" for n in (2, 4, 7, 8, 9)]


WESTERN = (
    "café|Größe 20°C|Fußgänger – „x“ €|señal año|¿Qué?|à côté très près|œuvre où|città però così"
    "|São João ações|blåbær Søren træ|jää Åland|5 m³ ±3 µm²|1º piso £5 ½"
)


@pytest.mark.parametrize("word", WESTERN.split("|"))
def test_western_text_is_read_from_windows_1252(read, word):
    assert read(f"dataset;score\n{word};1\n".encode("cp1252")).text("dataset") == [word]


OTHER_CODE_PAGES = {
    "cp1250": "żółw żaba łąka koń wąż śnieg ręka kočka člověk příliš město chůze erdő maşină Đuro",
    "cp1251": "да пешеход",
    "cp1253": "γάτα",
    "cp1254": "yağmur sarı",
    "gbk": "行人",
}


@pytest.mark.parametrize(
    ("encoding", "word"),
    [(key, x) for key, words in OTHER_CODE_PAGES.items() for x in words.split()],
)
def test_another_code_page_is_refused_and_not_misread(read, encoding, word):
    with pytest.raises(InputError, match=r"t\.csv:3: .*Save the file as UTF-8"):
        read(f"dataset;score\nfog;1\n{word};1\n".encode(encoding))


def test_another_column_settles_the_decimal_mark(read):
    assert read("score;other\n1,234;0,5").numbers("score").tolist() == [1.234]
    assert read("dataset,score\na,1.234").numbers("score").tolist() == [1.234]


def test_a_name_with_a_number_sign_is_not_a_comment(read):
    assert read("sample,score,label\n#1,2\n#2,3,a\n").text("sample") == ["#1", "#2"]


def test_cells_without_a_value_are_nan_and_never_zero(read):
    table = read("dataset,score\na,\na,NA\na,#DIV/0!\na,nan\na,2")
    assert np.isnan(table.numbers("score")).tolist() == [True] * 4 + [False]
    with pytest.raises(InputError, match=r"t\.csv:2: .*is blank"):
        table.integers("score")


@given(
    st.lists(st.tuples(st.text("ab,;\t\"é '", max_size=5), st.floats(allow_nan=False)), min_size=1),
    st.sampled_from(",;\t"),
)
@example([("\t", 0.0)], "\t")
def test_what_a_csv_writer_writes_is_read_back(tmp_path_factory, rows, separator):
    file = tmp_path_factory.getbasetemp() / "written.csv"
    with file.open("w", newline="", encoding="utf-8") as stream:
        csv.writer(stream, delimiter=separator).writerows([("name", "score"), ("x", 0.5), *rows])
    table = read_table(file, expect=["name", "score"])
    assert table.text("name")[1:] == [name.strip() for name, _ in rows]
    assert table.numbers("score")[1:].tolist() == [score for _, score in rows]


@given(st.binary(max_size=40) | st.text('score,;"\n\r #1.', max_size=30).map(str.encode))
def test_any_bytes_are_read_or_explained(tmp_path_factory, content):
    file = tmp_path_factory.getbasetemp() / "any.csv"
    file.write_bytes(content)
    try:
        table = read_table(file, expect=["score"])
        assert all(len(table.numbers(name)) == len(table) for name in table.columns)
    except InputError as error:
        assert "any.csv" in str(error)


def test_a_parquet_page_that_fails_its_checksum_is_refused(tmp_path):
    path, plain = tmp_path / "scores.parquet", {"compression": "none", "use_dictionary": False}
    parquet.write_table(
        pa.table({"score": [1.0, 2.5, 3.0]}), path, write_page_checksum=True, **plain
    )
    assert read_table(path).numbers("score").tolist() == [1.0, 2.5, 3.0]
    path.write_bytes(path.read_bytes().replace(np.float64(2.5).tobytes(), np.float64(2).tobytes()))
    with pytest.raises(InputError, match=r"damaged.*checksum"):
        read_table(path)
