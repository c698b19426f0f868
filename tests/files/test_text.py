"""One table as people save it gives the same numbers, or a message that names the cause."""

import bz2
import gzip
import lzma
import re
import zipfile

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from equiquant.cli.file_columns import chosen_columns, describe
from equiquant.files import open_table
from equiquant.files.dialect import Dialect
from equiquant.files.text import table as text
from equiquant_api.errors import InvalidArgument
from tests.data import recordings

NAN = np.nan
HEADER, BODY = "time,level,count\n", "10:00,1.5,7\n10:01,-20.25,8\n10:02,300.75,9\n"
PLAIN, ROWS = HEADER + BODY, [[1.5, 7], [-20.25, 8], [300.75, 9]]


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    def read(content, *wanted, **dialect):
        path = tmp_path_factory.getbasetemp() / "table.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        table = open_table(path, Dialect(**dialect), wanted, notify=lambda message: None)
        columns = chosen_columns(table, wanted)
        return list(map(table.label, columns)), np.concatenate([np.empty((0, len(columns))), *table.batches(columns)])

    return read


SAME = {
    "plain": PLAIN,
    "windows": PLAIN.replace("\n", "\r\n").encode("utf-8-sig"),
    "utf-16 with tabs": PLAIN.replace(",", "\t").encode("utf-16"),
    "latin-1 text": PLAIN.replace("10:0", "caf\xe9 ").encode("latin-1"),
    "old mac": PLAIN.replace("\n", "\r"),
    "no last line break": PLAIN.rstrip(),
    "semicolons": PLAIN.replace(",", ";"),
    "decimal commas": PLAIN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": 'time,level,count\na,"1,5",7\nb,"-20,25",8\nc,"300,75",9\n',
    "bars": PLAIN.replace(",", "|"),
    "aligned with spaces": "  " + PLAIN.replace(",", "   ").replace("\n", " \n "),
    "spaces after commas": PLAIN.replace(",", ", "),
    "all quoted": '"' + PLAIN.replace(",", '","').replace("\n", '"\n"')[:-1],
    "title": "Rig 4 export\n" + PLAIN,
    "padded title": "Rig 4,,\n,,\n" + PLAIN,
    "metadata": "Rate,48000,\nGain,2.5,1\n\n" + PLAIN,
    "separator line": "sep=,\n" + PLAIN,
    "comments": "# made by, rig, 4\n" + PLAIN.replace("10:01", "# a pause\n10:01"),
    "commented header": "# " + PLAIN,
    "units": HEADER + "(s),(V),[1]\n" + BODY,
    "bare units": HEADER + "s,V,counts\n" + BODY,
    "groups above the names": ",tank,\n" + PLAIN,
    "a ruler": HEADER + "-----,-----,-----\n" + BODY,
    "two runs": PLAIN.replace("10:02", "\n" + HEADER + "10:02"),
    "joined files": ("Rig 4\n" + PLAIN.replace("10:02", "\ufeffRig 4\n" + HEADER + "10:02")),
    "uneven trailing separators": PLAIN.replace("8\n", "8,,\n"),
    "a note at the end": PLAIN + "\nEnd of export\n",
    "utf-16 without a mark": PLAIN.encode("utf-16-le"),
    "spaces and decimal commas": "level count\n1,5 7\n-20,25 8\n300,75 9\n",
    "empty rows": PLAIN.replace("\n", "\n\n,,\n  \n,\n"),
    "separator rows only": PLAIN + ",,\n,,\n",
    "trailing separators": PLAIN.replace("\n", ",\n"),
    "trailing separators in the data": HEADER + BODY.replace("\n", ",\n"),
    "total": PLAIN + "Total,282,24\n",
    "minus sign": PLAIN.replace("-", "\N{MINUS SIGN}"),
    "line break in a cell": PLAIN.replace("10:01", '"one\n""two"", 3"'),
    "padded with NULs": PLAIN + "\0" * 5001,
    "utf-16 padded with NULs": PLAIN.encode("utf-16") + bytes(600),
    "NULs where the power failed": PLAIN.replace("10:02", "\0" * 512 + "10:02"),
    "an open quotation in comments": '# rig,"4\n' + PLAIN.replace("10:01", '# "a pause\n10:01') + 'Total,1,2\n# "end\n',
    "fortran": PLAIN.replace("1.5", "0.15D+01").replace("-20.25", "-2025.d-2").replace("300.75", "3.0075D+02"),
    "inch mark": PLAIN.replace("10:01", '5" disk'),
    "row index": ",level,count\n0,1.5,7\n1,-20.25,8\n2,300.75,9\n",
}


@pytest.mark.parametrize("form", SAME)
def test_a_table_reads_the_same_however_it_was_saved(read, form):
    names, rows = read(SAME[form])
    assert (names, rows.tolist()) == (["level", "count"], ROWS)


@pytest.mark.parametrize(
    ("content", "names", "rows"),
    [
        ("1\n2.5\n", ["0"], [[1], [2.5]]),
        ("7", ["0"], [[7]]),
        ("1.5 2\n3 4e1\n", ["0", "1"], [[1.5, 2], [3, 40]]),
        ("1,2,3\n4,5,6\n", ["0", "1", "2"], [[1, 2, 3], [4, 5, 6]]),
        ("Title\n\n1.5,2\n3,4\n", ["0", "1"], [[1.5, 2], [3, 4]]),
        ("Rig 4 export\n\nwater level\n1\n2\n", ["water level"], [[1], [2]]),
        ("Rig 4 export\nlevel\n1\n2\n", ["level"], [[1], [2]]),
        ("level\n49,5\n50\n", ["level"], [[49.5], [50]]),
        ("a,b\n49,5\n50,1\n", ["a", "b"], [[49, 5], [50, 1]]),
        ("a;b\n49,5;98,25\n", ["a", "b"], [[49.5, 98.25]]),
        ("t,x\na,\nb,NA\nc, n/a\nd,1\n,\n", ["x"], [[NAN], [NAN], [NAN], [1]]),
        ('NA\n1\n""\n\n#N/A\n-inf\n', ["0"], [[NAN], [1], [NAN], [NAN], [-np.inf]]),
        ("sex,x\nTotal,1\nmale,2\nTotal,3\n", ["x"], [[1], [2], [3]]),
        ("test,x\nAlbumin,4.1\nTotal protein,7\n", ["x"], [[4.1], [7]]),
        ("test,x\nAlbumin,4\nTotal:,4\n", ["x"], [[4]]),
        ("test,x\nA,1\n\ntest,x\nB,2\n", ["x"], [[1], [2]]),
        ("Rate,48000\n\ntest,x\nA,1\nB,2\n", ["x"], [[1], [2]]),
        ("A,1\nB,2\nC,3\nD,4\n,5\n", ["1"], [[1], [2], [3], [4], [5]]),
        ("10:00,\n10:01,2\n", ["1"], [[NAN], [2]]),
        ('a,b\n3.1,"1,020.1"\n2,"1,003"\n4,998\n', ["a", "b"], [[3.1, 1020.1], [2, 1003], [4, 998]]),
        ("a;b\n1.234,5;1.200\n2;-1\N{NO-BREAK SPACE}000\n", ["a", "b"], [[1234.5, 1200], [2, -1000]]),
        ("x\n1,020.5\n998.5\n", ["x"], [[1020.5], [998.5]]),
        ("host,x\n192.168.100.200,1\n", ["x"], [[1]]),
        ("Time (s) Level (V)\n1 2.5\n2 3.5\n", ["Time (s)", "Level (V)"], [[1, 2.5], [2, 3.5]]),
        ("Temp (°C),I (µA)\n1,2\n".encode("cp1252"), ["Temp (°C)", "I (µA)"], [[1, 2]]),
        ("Temp (°C),I (µA)\n1,2\n", ["Temp (°C)", "I (µA)"], [[1, 2]]),
        ("x,400\n1.5,2\n3.5,4\n", ["x", "400"], [[1.5, 2], [3.5, 4]]),
        ("n\n1 000\n2 000\n3 000\n", ["n"], [[1000], [2000], [3000]]),
        ("mass (g)\n1 250.5\n7 500\n", ["mass (g)"], [[1250.5], [7500]]),
        ("998\n1 250\n-1 250 300\n", ["0"], [[998], [1250], [-1250300]]),
        ("a;b\n1 000;2\n2 500;3\n", ["a", "b"], [[1000, 2], [2500, 3]]),
        ("t v\n5 250\n9 300\n", ["t", "v"], [[5, 250], [9, 300]]),
        ("1 250\n2 300\n3 100\n", ["0", "1"], [[1, 250], [2, 300], [3, 100]]),
        ("5  250\n9  300\n", ["0", "1"], [[5, 250], [9, 300]]),
        ("5 250\n9 300\n7 20\n", ["0", "1"], [[5, 250], [9, 300], [7, 20]]),
        ("id,x\n# 1,4\nA,5\n# 3,6\n# 4, a remark\nB,7\n", ["x"], [[4], [5], [6], [7]]),
        ("t,x\n1,5\n# 2,6\n3,7\n", ["t", "x"], [[1, 5], [3, 7]]),
        ("A,1.5,2.5\nB,3.5,4.5\nC,5.5,6.5\n", ["1", "2"], [[1.5, 2.5], [3.5, 4.5], [5.5, 6.5]]),
        ("sep=,\nx\n1\n", ["x"], [[1]]),
        ("#id,x\n#1,5\n# was,6\n#2,7\n", ["x"], [[5], [7]]),
        ("when,x\nJan 5 2026 10:00,1\nJan 6 2026 10:00,2\n", ["x"], [[1], [2]]),
    ],
)
def test_small_tables(read, content, names, rows):
    found = read(content)
    assert found[0] == names
    np.testing.assert_array_equal(found[1], rows)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (PLAIN.replace("1.5", "oops"), "line 2, column 'level': 'oops' is not a number"),
        ("x\noops\n1\n2\n", "line 2, column 'x': 'oops'"),
        ("x\n1\n#DIV/0!\n2\n", "line 3, column"),
        ("Title\n\n" + PLAIN + "\n,,\n10:03,4,many\n", "line 9, column 'count': 'many'"),
        (PLAIN + '"a\nb",1,1\n10:03,4,many\n', "line 7, column 'count': 'many'"),
        (PLAIN + "10:03,4\n", "line 5 should have 3 cells, not 2"),
        (PLAIN + '"10:03,4,5\n10:04,5,6\n', "line 5 opens a quotation"),
        (HEADER + "10:00,s,V\n" + BODY, "line 2, .*--header-line 1 --data-line 3"),
        ("x\n1.5\n2.5\n3.5\n\nERR\n4.5\n5.5\n6.5\n", "line 6, column 'x': 'ERR'"),
        ("1.5\n2.5\n\nfailed twice\n4.5\n5.5\n", "line 4, column '0'"),
        ("x,y\n1,2\n\nx,z\n3,4\n5,6\n", "line 4, .*--header-line 4"),
        ("x,y\n\nERR,ERR\n3,4\n5,6\n", "line 3"),
        ("x,y\n\noops,2\n3,4\n5,6\n", "line 3"),
        ("x,y\n1.5V,2V\n3,4\n5,6\n", "line 2"),
        ("ERR,2\n3,4\n5,6\n", "line 1"),
        ("1,oops\n3,4\n5,6\n", "line 1"),
        ("x,y\n1\n3,4\n5,6\n", "line 2 should have 2 cells"),
        ("x\n(3.25)\n1\n2\n", "line 2"),
        ("test,value\nA,pending\nB,2\nC,3\n", "line 2"),
        ("test,value\nA,1\n\nB,pending\nC,3\nD,4\n", "line 4"),
        ("x,y\n1,2\n3,4\nERR\n", "line 4"),
        ("x,y\n1,2\nlost signal\n3,4\n", "line 3"),
        ("x,y\n1.5,2\n1,234.5,3\n2.5,4\n3.5,5\n", "line 3 should have 2 cells, not 3"),
        ('count\n987\n"1,013"\n', "decimals or thousands"),
        ("count\n987\n1,013\n", "decimals or thousands"),
        ("n\tx\n" + "1\t2\n" * 600 + "1,013\t2\n", "line 602, .*decimals or thousands"),
        ("sample,400,410,420\nA,0.5,0.6,0.7\n", "names or data"),
        (np.random.default_rng(0).normal(size=999).tobytes(), "binary"),
        (b"%PDF-1.4\n1 0 obj\n2 0 obj\n", "binary"),
        ("level,count\n" + BODY, "line 1 has 2 cells and the data has 3"),
        ("49,5\n50,25\n", "two numbers or one"),
        ("a\tb\n1,234\t5\n", "decimals or thousands"),
        ("0,1\n0.5,0.25\n0.75,0.5\n", "names or data"),
        ("12 500\n7 250\n", "--delimiter space for two, or --delimiter , for one"),
        ("Total count\n1 000\n2 500\n", "two numbers or one"),
        ("id,x\n# 1,5\n# 2,6\n", "outside its comments"),
        (PLAIN + "10:03,4,1" + "\0" * 99, "line 5, column 'count'"),
        (bytes(999), "binary"),
        ("", "no numbers"),
        (HEADER, "no numbers"),
        (b"PK\3\4\x14\0\0\0\x08\0 1,2\n", "not a format"),
    ],
)
def test_what_is_wrong_or_ambiguous_is_named(read, content, cause):
    with pytest.raises(InvalidArgument, match=cause):
        read(content)


def test_options_settle_what_is_ambiguous(read):
    assert read("49,5\n", delimiter=",")[1].tolist() == [[49, 5]]
    assert read("12 500\n", delimiter=" ")[1].tolist() == [[12, 500]]
    assert read("12 500\n", delimiter=",")[1].tolist() == [[12500]]
    assert read("49,5\n", decimal=",")[1].tolist() == [[49.5]]
    assert read("a\tb\n1,234\t5\n", decimal=",")[1].tolist() == [[1.234, 5]]
    assert read('n\n987\n"1,013"\n', decimal=".")[1].tolist() == [[987], [1013]]
    assert read("n\n987\n1,013\n", decimal=".")[1].tolist() == [[987], [1013]]
    assert read("n\n987\n1,013\n", decimal=",")[1].tolist() == [[987], [1.013]]
    assert read("0,1\n0.5,0.25\n", header_line=1)[1].tolist() == [[0.5, 0.25]]
    assert read("0,1\n0.5,0.25\n", data_line=1)[1].tolist() == [[0, 1], [0.5, 0.25]]
    assert read(HEADER + "s,V,n\n" + BODY, header_line=1, data_line=3)[1].tolist() == ROWS
    assert read(HEADER + "s,V,n\n" + BODY, data_line=3)[1].tolist() == ROWS


def test_columns_are_found_by_name_or_number_and_find_the_header(read):
    names, rows = read("Rig,a,b\n" + PLAIN, " COUNT", "level")
    assert (names, rows[0].tolist()) == (["count", "level"], [7, 1.5])
    assert read(PLAIN, "2")[0] == ["count"]
    with pytest.raises(InvalidArgument, match="no column named 'depth' among: time, level, count"):
        read(PLAIN, "depth")


def test_a_date_that_a_spreadsheet_hid_is_no_comment(read):
    _, rows = read("day,v\n########,1\n2024-01-09,2\n########,3\n### a remark, 7\n2024-01-11,4\n")
    assert rows.ravel().tolist() == [1, 2, 3, 4]


def test_a_line_inside_a_quoted_cell_is_no_comment(read):
    lines = [f'"a\n# b",{row}\n' if row in (900, 910) else f'"a",{row}\n' for row in range(1000)]
    assert read("note,v\n" + "".join(lines))[1].ravel().tolist() == list(range(1000))


@pytest.mark.parametrize("label", ['"', '"open'])
def test_stray_quotation_marks_swallow_no_rows(read, label):
    lines = [f"{label if row in (10, 20) else 'a'},{row}\n" for row in range(50)]
    lines[15] = "# a pause\n"
    with pytest.raises(InvalidArgument, match="joins lines 12 to 22"):
        read("note,v\n" + "".join(lines))


@pytest.mark.parametrize("times", [2, 9])
def test_statistics_under_the_data_are_not_learned(read, times):
    footer = "\nTotal,1,2\nMean,3,4\nMax.,5,6\nStd Dev,7,8\n"
    assert read(HEADER + times * BODY + footer)[1].tolist() == times * ROWS
    assert read("name,age\nAnn,31\nBo,45\nMax,27\n")[1].ravel().tolist() == [31, 45, 27]


@pytest.mark.parametrize("separator", [".", " "])
def test_one_column_with_thousands_and_decimal_commas(read, separator):
    names, rows = read(f"mass\n1{separator}250,5\n2{separator}000,25\n")
    assert names == ["mass"]
    assert rows.ravel().tolist() == [1250.5, 2000.25]


@pytest.mark.parametrize("missing", ["-nan", "Null"])
def test_a_column_that_is_mostly_missing_is_kept(read, missing):
    assert read(f"a,b\n1,{missing}\n2,{missing}\n3,0.5\n")[0] == ["a", "b"]


@pytest.mark.parametrize(
    "content",
    [
        "country,1990,2000,2005\nPeru,1.5,2.5,3.5\nChad,4.5,5.5,6.5\n",
        "country,1990,1991,1992\nPeru,15,7,35\nChad,4,55,6\n",
        "sample,400.5,401.5\nA,0.5,0.6\nB,0.7,0.2\n",
        "sample;1800,5;1799,5;1798,5;1797,5\nA;900;2500;1200;40\nB;3000;10;700;1900\n",
        "time,1,2\n10:00,5,7\n10:01,6,8\n",
    ],
)
def test_numbers_that_may_be_names_are_not_learned(read, content):
    with pytest.raises(InvalidArgument, match="give --header-line 1 or --data-line 1"):
        read(content)
    assert len(read(content, header_line=1)[1]) == 2


def test_a_fraction_after_many_integers_is_kept(read):
    assert read("x\n" + "1\n" * 600_000 + "1.6\n")[1][-1] == 1.6


@pytest.mark.parametrize("content", ["49,5\n50,25\n", "1,013\n2,450\n", "n\n1,013\n", "n\n1,120.5\n", "a;b\n1.234;5\n"])
def test_each_option_that_a_message_offers_gives_a_reading_of_its_own(read, content):
    with pytest.raises(InvalidArgument) as refusal:
        read(content)
    offers = re.findall(r"(?:--\w+ \S+ )+", str(refusal.value))
    readings = {str(read(content, **dict(re.findall(r"--(\w+) '?(.)", offer)))[1]) for offer in offers}
    assert len(readings) == len(offers) > 1


def test_a_column_that_starts_empty_is_followed(read):
    names, rows = read("x,late,note,never\n" + "1,,,\n" * 300_000 + "2,7.5,hello,\n")
    assert (names, rows[-1].tolist()) == (["x", "late"], [2, 7.5])
    assert read("1,,2\n" * 600 + "3,4,5\n")[1][-1].tolist() == [3, 4, 5]


def test_what_is_left_out_is_named_with_the_reason(tmp_path):
    (path := tmp_path / "a.csv").write_text(",when,mass,gap,x,y,\n0,10:00,12 kg,,1,2,\nTotal,,,,1,2,\n")
    messages = []
    table = open_table(path, Dialect(), notify=messages.append)
    assert table.numeric == [4, 5]
    assert describe(table, [4]) == (
        "column x; not 0 (row numbers), when (dates or times), mass (text such as '12 kg'), gap (empty), "
        "y (not asked for)"
    )
    assert np.concatenate(list(table.batches([4]))).tolist() == [[1]]
    assert messages == [f"{path}: leaving out line 3, which is a total."]


def test_an_unnamed_first_column_of_fractions_is_not_called_row_numbers(tmp_path):
    (path := tmp_path / "a.csv").write_text(",x\n0.5,1\n0.25,2\n")
    assert describe(open_table(path, Dialect()), [1]) == "column x; not 0 (no name, so taken for an index)"


RUN = "Rate,10\ntime,x\n10:00,1\n10:01,2\n10:02,3\n"


@pytest.mark.parametrize(
    ("content", "values", "told"),
    [
        (RUN + RUN.replace("Rate,10", "Rate,20"), [1, 2, 3, 1, 2, 3], None),
        (RUN + "Gain,5\n\n" + RUN, [1, 2, 3, 1, 2, 3], "line 6, taken for a setting"),
        (RUN + "Rate,20\n10:03,4\n10:04,5\n", [1, 2, 3, 4, 5], "line 6, taken for a setting"),
        ("Rate,9,Hz\n\nid,x\nA,1\nRate,2\nB,3\nRate,8\n\nid,x\nC,4\n", [1, 2, 3, 4], "line 7, taken for a setting"),
        ("id,x\nA,1\n# of cells,2\n# a remark\nB,3\n", [1, 3], "line 3, taken for a comment"),
        ("# 3,2\nA,1\nB,3\n", [1, 3], "line 1, taken for a comment"),
    ],
)
def test_a_line_that_is_left_out_and_might_be_data_is_named(tmp_path, content, values, told):
    (path := tmp_path / "a.csv").write_text(content)
    messages = []
    table = open_table(path, Dialect(), notify=messages.append)
    assert np.concatenate(list(table.batches(table.numeric))).ravel().tolist() == values
    assert [told in message for message in messages] == ([True] if told else [])


def test_a_block_may_end_anywhere_in_a_repeated_heading(read, monkeypatch):
    first = RUN + "10:03,4\n" * 100
    for size in range(len(first), len(first) + len(RUN)):
        monkeypatch.setattr(text, "BLOCK_BYTES", size)
        assert read(first + "Gain,5\n" + RUN + "\0" * 2000)[1].ravel().tolist() == [1, 2, 3, *[4] * 100, 1, 2, 3]


@pytest.mark.parametrize("suffix", [".gz", ".bz2", ".xz", ".zst", ".lz4", ".zip"])
def test_compressed_text(tmp_path, suffix):
    content = (PLAIN + "Total,282,24").encode()
    path = tmp_path / f"a.csv{suffix}"
    if suffix == ".zip":
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("a.csv", content)
    elif codec := {".zst": "zstd", ".lz4": "lz4"}.get(suffix):
        path.write_bytes(pa.compress(content, codec, asbytes=True))
    else:
        path.write_bytes({".gz": gzip, ".bz2": bz2, ".xz": lzma}[suffix].compress(content))

    def read():
        table = open_table(path, Dialect(), notify=lambda message: None)
        return np.concatenate(list(table.batches(table.numeric))).tolist()

    assert read() == ROWS
    path.write_bytes(path.read_bytes()[:-12])
    with pytest.raises(InvalidArgument, match=f"not a whole {suffix} file"):
        read()


@pytest.mark.parametrize(
    ("content", "reading"),
    [
        (PLAIN, ", . 2"),
        (SAME["semicolons"], "; . 2"),
        (SAME["metadata"], ", . 5"),
        (SAME["units"], ", . 3"),
        (HEADER + "\n" + BODY, ", . 2"),
        ("a;b\n1;2\n", "; , 2"),
        ("level\n49,5\n", "; , 2"),
        ("Title\n\n1 2\n3 4\n", "  . 3"),
    ],
)
def test_the_reading_is_what_earlier_releases_stored(tmp_path, content, reading):
    """With another, `push` would not know a file that it has learned."""
    (path := tmp_path / "a.csv").write_text(content)
    assert open_table(path, Dialect()).reading == reading


def test_a_bad_cell_in_a_later_block_has_its_line(read):
    with pytest.raises(InvalidArgument, match="line 400,002, column 'x'"):
        read("t,x\r\n" + "a,1.5\r\n\r\n" * 200_000 + "a,b\r\n")


@given(
    notes=st.lists(st.text('a ,"\n', max_size=6), min_size=1, max_size=12),
    line_end=st.sampled_from(["\n", "\r\n", "\r"]),
    block=st.integers(24, 70),
)
def test_where_blocks_are_cut_changes_nothing(read, notes, line_end, block):
    lines = ["x,note", "0.5,a", *(f'{row}.25,"{note.replace(chr(34), 2 * chr(34))}"' for row, note in enumerate(notes))]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(text, "BLOCK_BYTES", block)
        rows = read(line_end.join(lines))[1]
    assert rows.ravel().tolist() == [0.5, *(row + 0.25 for row in range(len(notes)))]


def test_real_tables_agree_with_pandas(read):
    pandas = pytest.importorskip("pandas")
    for path in [*recordings("cytometry/*.csv"), *recordings("streams/*.csv"), *recordings("tables/*.csv")]:
        expected = pandas.read_csv(path).select_dtypes("number")
        names, rows = read(path.read_bytes())
        assert names == list(expected)
        np.testing.assert_allclose(rows, expected, 1e-12)
