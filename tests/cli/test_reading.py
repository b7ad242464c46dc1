"""`gpugauss check FILE`, on files as people save them."""

import gzip
import io
import json
import re
from pathlib import Path

import numpy as np
import pytest

import gpugauss
from gpugauss._cli.reading import lines
from tests.check.samplers import columns_of_ar1, right

VALUES = right(300)
WORDS = list(map(repr, VALUES.tolist()))
LINES = "\n".join(WORDS) + "\n"


def table(separator):
    return "".join(separator.join(WORDS[i : i + 3]) + "\n" for i in range(0, 300, 3))


def numbered(form):
    return "".join(form.format(row, word) + "\n" for row, word in enumerate(WORDS))


LOGGED = "X\tA\tB\tNote\n" + numbered("\t{1}\t5.1")
SAME = {
    "plain": (LINES, ""),
    "Windows": ("\ufeff" + LINES.replace("\n", "\r\n"), ""),
    "old Mac": (LINES.replace("\n", "\r").rstrip(), ""),
    "blank lines and comments": ("# a, b\n\n" + LINES.replace("\n", "  # c\n \n"), ""),
    "header": ("\ufeffnoise (µV)\n" + LINES, ""),
    "header with numbers": ("Run 7 of N(0, 1.0) samples\nsigma 1.0\n" + LINES, ""),
    "pandas's header": ("0\n" + LINES, ""),
    "typeset minus": (LINES.replace("-", "−"), ""),
    "quoted": ('"x"\n' + numbered('"{1}"'), ""),
    "commas": ("a,b,c\n" + table(", ") + ",,\n", ""),
    "semicolons": (table(";").replace("\n", ";\n"), ""),
    "tabs": (table("\t"), ""),
    "spaces": (table("   "), ""),
    "one line": (",".join(WORDS), ""),
    "column by number": (",0\n" + numbered("{0},{1}"), " --column 2"),
    "column by name": ("label;z\n" + numbered("row {0};{1}"), " --column z"),
    "labels and no header": (numbered("row{0} {1}"), " --column 2"),
    "labels like comments": ("id,x\n" + numbered("#{0},{1}"), " --column x"),
    "quoted labels": ("id,x\n" + numbered('"run #{0}, # a",{1}'), " --column x"),
    "labels with other marks": ("id,x\n" + numbered("a\t&lt;{0},{1}"), " --column x"),
    "other columns with gaps": ("x,y\n" + numbered("{1},"), " --column x"),
    "pandas's column 0": ("0,1\n" + numbered("{1},7"), " --column 0"),
    "pandas's shuffled index": (
        ",0\n" + "".join(f"{7 * i % 300},{w}\n" for i, w in enumerate(WORDS)),
        "",
    ),
    "pandas's tabs": ("\tx\n" + numbered("{0}\t{1}"), ""),
    "R's write.table": ('"x"\n' + numbered('"{0}" {1}'), ""),
    "R's write.table, unquoted": ("x\n" + numbered("{0} {1}"), " --column x"),
    "R's write.csv2": ('"";"x"\n' + numbered('"r{0}";{1}').replace(".", ","), ""),
    "decimal commas": (table(";").replace(".", ","), ""),
    "Fortran": ("".join(f"  {value:.16E}\n" for value in VALUES).replace("E", "D"), ""),
    "indented": (numbered("\t{1}"), ""),
    "long prose": (
        "####\n" + "Words, and more words.\n" * 99 + "200 readings follow\n" + LINES,
        "",
    ),
    "a rule under the header": ("Data: Y\n-------\n" + LINES, ""),
    "a count": ("300\n" + LINES, ""),
    "a shape": ("100 3\n" + table(" "), ""),
    "skipped lines": ("1.5 2.5\nNA\n" + LINES, " --skip 2"),
    "a header in cp1252": (("Größe (µV)\n" + LINES).encode("cp1252"), ""),
    "a name in cp1252": (
        ("a;µ\n" + numbered("{0};{1}")).encode("cp1252"),
        " --column µ --encoding cp1252",
    ),
    "indented, with spaces between": (table(" ").replace("\n", "\n\t").join("\t "), ""),
    "an empty column in front": ("X\tA\tNote\n" + numbered("\t{1}"), ""),
    "a table from column C": (",,x\n" + numbered(",,{1}"), ""),
    "an empty column and no notes, by name": (LOGGED, " --column A"),
    "an empty column and no notes, by number": (LOGGED, " --column 2"),
    "an empty column and no header": (numbered("\t{1}\t5.1"), " --column 2"),
    "notes on the first rows": (LOGGED.replace("5.1", "5.1\tstart", 2), " --column 2"),
    "notes on later rows": (LOGGED.replace("5.1\n\t-", "5.1\tlow\n\t-"), " --column A"),
    "settings above the names": ("Delta\t0.001\t0.001\n*End*\n" + LOGGED, " --column 2"),
    "a separator after each row": ("x,y\n" + numbered("{1},5.1,"), " --column x"),
    "more columns than names": ("x,y\n" + numbered("{1},5.1,a"), " --column 1"),
    "names above units": ("t,A,B\ns,V,1/s\n" + numbered("{0},{1},5.1"), " --column A"),
    "names above numbered channels": ("t,A,B\nch,1,2\n" + numbered("{0},{1},5.1"), " --column A"),
    "channels that count from 2": ("t,2,3\ns,V,V\n" + numbered("{0},{1},5.1"), " --column 2"),
    **{
        f"a list such as {item!r} above {row!r}": (
            f"Variables\n{item.format(1, 'SPEED')}\n{item.format(2, 'HEAT')}\n" + numbered(row),
            " --column 1",
        )
        for item in ("{}. {}", "  {}) {} (in K)", "{} {}")
        for row in ("{1}", "{1} 5.1", "{1},5.1")
        if (item, row) != ("{} {}", "{1} 5.1")
    },
    "a name in another case": ("id,Residual\n" + numbered("a,{1}"), " --column residual"),
    "names that differ in case": ("X,x\n" + numbered("5.1,{1}"), " --column x"),
    "labels of which some are numbers": (
        "id,x\n" + numbered("{0:x}a,{1}").replace("2a", "2"),
        " --column 2",
    ),
    "quoted line breaks": ("x,note\n" + numbered('{1},"a ""b""\n\n# c\n0.5,d"'), " --column x"),
    "quoted line breaks in front": ('"the\nid";x\n' + numbered('"a\nb,";{1}'), " --column 2"),
    "a lone quotation mark": ("x,size\n" + numbered('{1},a 5" disk'), " --column x"),
    "right-aligned, with a space in a name": (
        f"{'':3}{'x':>25}{'y':>5}{'temp C':>8}\n" + numbered("{0:<3}{1:>25}  0.5    20.5"),
        " --column x",
    ),
    "right-aligned, with a space in a label": (
        f"{'when':>16}{'x':>25}\n" + numbered("2020-01-01 00:00{1:>25}"),
        " --column x",
    ),
    "UTF-16": (LINES.encode("utf-16"), " --encoding utf-16"),
}


@pytest.mark.parametrize("form", SAME)
@pytest.mark.parametrize("batch", [1 << 20, 700])
def test_reads_like_the_array(run, monkeypatch, form, batch):
    monkeypatch.setattr(lines, "BATCH", batch)
    content, options = SAME[form]
    Path("z.txt").write_bytes(content if isinstance(content, bytes) else content.encode())
    status, output, errors = run("check z.txt --json" + options)
    assert status == 0, errors
    report = json.loads(output)
    is_table = any("All 3 columns" in note for note in report["notes"])
    direct = gpugauss.check(VALUES.reshape(-1, 3) if is_table else VALUES).to_dict()
    read, direct = (  # Text is allowed more zeros than a float64 array.
        [row for row in each["tests"] if row["name"] != "exact zeros"] for each in (report, direct)
    )
    assert read == direct
    if "--column" in options:
        assert f"whose first value is {WORDS[0]}." in output


def test_the_report_names_the_column(run):
    Path("z.txt").write_text(LOGGED)
    for column in "2", "a":
        note = f"Note: Read column 2, 'A', whose first value is {WORDS[0]}.\n"
        assert note in run(f"check z.txt --column {column}")[1]


@pytest.mark.parametrize("separator", [" ", ",", ", ", "\t"])
@pytest.mark.parametrize(("count", "ending"), [(297, "\n"), (299, ",\n"), (296, "\n\n")])
@pytest.mark.parametrize("batch", [1 << 20, 150])
def test_the_last_row_may_be_short(run, monkeypatch, separator, count, ending, batch):
    monkeypatch.setattr(lines, "BATCH", batch)
    rows = (separator.join(WORDS[:count][start : start + 5]) for start in range(0, count, 5))
    Path("z.txt").write_text("".join(row + ending.replace(",", separator) for row in rows))
    report = json.loads(run("check z.txt --json")[1])
    assert report["samples"] == count
    assert report["notes"][-1] == f"The last row has only {count % 5} of them."
    assert report["tests"][2]["observed"] == pytest.approx(VALUES[:count].mean())


@pytest.mark.parametrize(
    "bad",
    ["-nan(ind)", "nan(snan)", "NaNQ", "-1.#IND", "1.#QNAN", "-∞", "ERROR\nERROR", "OL\nOL\nOL"],
)
@pytest.mark.parametrize(("row", "options"), [("{1}", ""), ("{0},{1}", " --column 2")])
def test_bad_values_do_not_join_the_header(refused, bad, row, options):
    first = "".join(row.format(0, value) + "\n" for value in bad.split())
    Path("z.txt").write_text(row.format("t", "x") + "\n" + first + numbered(row))
    assert "line 2: " in refused("check z.txt" + options)


@pytest.mark.parametrize(
    ("content", "column", "message"),
    [
        ("t,1,2\ns,V,V\n" + numbered("{0},{1},{1}"), "2", "is ambiguous: by name or number"),
        ("t,1,2\n" + numbered("{0},{1},{1}"), "2", "it is column 2 or 3"),
        ("t,x\n0,ERROR\n" + numbered("{0},{1}"), "x", "line 2: '0,ERROR' is not a row of numbers"),
        ("ab,Ab\n" + numbered("{1},{1}"), "AB", "it is column 1 or 2"),
        ("Gain,1.5\n" + numbered("{0},{1}"), "2", "line 1: 'Gain,1.5' is not a row of numbers"),
        ("x\n" + numbered("{0},5"), "x", "line 2: the commas in"),
        ("# t,x\n" + numbered("{1},{1}"), "x", "for each column, and not be a comment"),
        ("x,y\n0.1,0.2\n0.3\n", "y", "line 3: '0.3' has 1 fields"),
        ("x,y\n0.1,0.2\n0.3\n0.4,0.5\n", "x", "line 3: '0.3' has 1 fields"),
        ('x,y\n0.1,"a\n' + numbered("{1},b"), "x", "line 2: a quotation mark is not closed"),
        ('x,y\n0.1,a\n0.2,"b\n', "x", "line 3: a quotation mark is not closed"),
        ('x,y\n0.1,"a\nb"\nNA,c\n', "x", "line 4: 'NA' is not a number"),
    ],
    ids=lambda value: repr(value[:20]),
)
def test_doubt_about_a_column_gets_a_message(refused, content, column, message):
    Path("z.csv").write_text(content)
    assert message in refused(f"check z.csv --column {column}")


@pytest.mark.parametrize("batch", [1 << 20, 100])
def test_each_line_that_is_not_read_is_counted(run, monkeypatch, batch):
    monkeypatch.setattr(lines, "BATCH", batch)
    Path("z.txt").write_text(LINES.replace("\n", "\n\n"))
    assert "Skipped as blank: line 2, and 299 more." in run("check z.txt")[1]
    Path("z.csv").write_text("junk\nTitle\n\nx,y,z\n# a\n" + table(",") + ",,\n\n,,\n# b\n")
    assert json.loads(run("check z.csv --json --skip 1")[1])["notes"] == [
        "Skipped by --skip: line 1, 'junk'.",
        "Skipped as a header: line 2, 'Title', and 1 more.",
        "Skipped as blank: line 3, and 1 more.",
        "Skipped as comments: line 5, '# a', and 1 more.",
        "Skipped as empty rows: line 106, ',,', and 1 more.",
        "All 3 columns were read, row by row.",
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("x\n" + LINES.replace(".", ","), "line 2: the commas in"),
        ("0,5;0,1\n0.5;0,2\n", "line 2: '0.5' is not a number; write"),
        ("1,234;5,678\n", "line 1: '1,234' may have a decimal comma or not"),
        (table(",") + ",,\n" * 11, "line 101: it is the first of over 10 rows with no values"),
        ("x\n" + '0.5\n""\n' * 11, "line 3: it is the first of over 10"),
        ("0.5\n#NV\n0.7\n", "line 2: '#NV' is not a number"),
        ("0.5\n####\n0.7\n", "line 2: '####' is not a number"),
        ("0.5\t0.1\n####\t0.7\n", "line 2: '####' is not a number"),
        ("x\nNA\n0.5\n0.7\n", "line 2: 'NA' is not a row of numbers"),
        ("x,y\n0.1,NA\n0.5,0.7\n", "line 2: '0.1,NA' is not a row of numbers"),
        ("x,y\n0.1,oops\n0.5,0.7\n", "line 2: '0.1,oops' is not a row of numbers"),
        ("x,y\n,0.1\n0.5,0.7\n", "line 2: a value is missing"),
        ('0.5\n"0.1\n0.7\n0.2"\n', "line 2: '0.1 0.7 0.2' is not a number"),
        ("x,y\n0.1,\n0.5,\n", "line 2: a value is missing"),
        (",x\na,0.1\nb,0.5\nTotal,0.6\n\n", "line 4: 'Total,0.6' sums up the rows"),
        (",x,y\n0,0.1,0.2\n1,,\n", "line 3: a value is missing"),
        ("400\n" + LINES, "line 1: '400' looks like a count, but 300 values follow"),
        ("i,x\n5,0.1\n2,0.3\n9,0.2\n", "column 1 holds only whole numbers"),
        (table(" ").replace(".", ","), "line 1: the commas in"),
        ("1\n0,5\n", "line 2: '0,5' is not a number; write"),
        ("1,234.5\n", "line 1: the commas in '1,234.5'"),
        ("0.5\n\n0.7x\n", "line 3: '0.7x' is not a number"),
        ("0.7x\n0.5\n", "line 1: '0.7x' is not a row"),
        ("0.5\nNA\n", "line 2: 'NA' is not a number"),
        ("#DIV/0!\n0.5\n", "line 1: '#DIV/0!' is not a row"),
        ("0.5\n-1.#IND\n", "line 2: '-1.#IND' is not a number"),
        ("0.5\n\x1b[31m\n", r"line 2: '\x1b[31m' is not"),
        ("0.5,0.1,0.2\n0.5,,0.2\n", "line 2: a value is missing"),
        ("0.5 0.1\n\n0.2\n0.3 0.4\n", "line 3: '0.2' has 1 fields"),
        ("0.5 0.1\n0.2 0.3 0.4\n", "line 2: '0.2 0.3 0.4' has 3 fields"),
        ("x,y\n0.5,0.1\n0.2,\n", "line 3: a value is missing"),
        (numbered("{0},{1}"), "column 1 holds only whole numbers"),
        (numbered("row,{1}"), "has no row of numbers; --column"),
        ("words\n" * 99, "has no row of numbers"),
        ("x\n# nothing\n", "has no row of numbers"),
        ("0.5\n", "at least 2 samples"),
        ("1" * 2000, "line 1: it has a field of over 1,000"),
    ],
    ids=lambda value: repr(value[:20]),
)
def test_doubt_gets_a_message(refused, monkeypatch, content, message):
    monkeypatch.setattr(lines, "BATCH", 1000)
    Path("z.csv").write_text(content)
    assert message in refused("check z.csv")


def test_other_refusals(refused):
    Path("wide.txt").write_text(LINES, "utf-16")
    Path("z.txt").write_text(LINES)
    Path("text.npy").write_text(LINES)
    np.save("z.npy", VALUES)
    np.save("whole.npy", np.arange(9))
    np.save("empty.npy", np.empty((0, 3)))
    Path("cut.npy").write_bytes(Path("z.npy").read_bytes()[:-8])
    np.savez("two.npz", VALUES, VALUES)
    Path("z.bin").write_bytes(bytes(9))
    Path("cut.gz").write_bytes(gzip.compress(LINES.encode())[:-20])
    Path("pandas.csv").write_text("0,1\n" + numbered("{1},{1}"))
    Path("gap.csv").write_text("id,x\na,NA\n" + numbered("a,{1}"))
    assert "is not text" in (message := refused("check wide.txt")) and "--encoding" in message
    assert "unknown encoding" in refused("check z.txt --encoding morse")
    assert "'1' is ambiguous" in refused("check pandas.csv --column 1")
    assert all("line 2:" in refused(f"check gap.csv --column {column}") for column in "x2")
    assert "no column 'w'" in refused("check gap.csv --column w")
    assert "holds 2 arrays" in refused("check two.npz")
    assert "give --dtype" in refused("check z.bin")
    assert "does not hold a whole number of float32" in refused("check z.bin --dtype float32")
    assert "not a complete .gz" in refused("check cut.gz")
    assert "?[31m.txt: No such file" in refused("check \x1b[31m.txt")
    assert "no column 'y'" in refused("check z.txt --column y")
    assert "only to text" in refused("check z.npy --column 1")
    assert "No such file" in refused("check missing.npy")
    assert "not a complete .npy" in refused("check cut.npy")
    assert "not a complete .npy" in refused("check text.npy")
    assert "not int64" in refused("check whole.npy")
    assert "at least 2" in refused("check empty.npy")


class Trap:
    def __reduce__(self):
        return Path.touch, (Path("unpickled"),)


def test_pickles_are_never_loaded(refused):
    np.save("z.npy", np.array([Trap()]))
    assert "pickled" in refused("check z.npy")
    assert not Path("unpickled").exists()


def test_npy_and_exit_status(run):
    np.save("z.npy", np.asfortranarray((5 + 2 * VALUES).reshape(20, 15), ">f4"))
    status, output, _ = run("check z.npy --loc 5 --scale 2")
    assert status == 0 and "rounded to float32" in output and "PASS" in output
    status, output, _ = run("check z.npy")
    assert status == 1 and "FAIL: Kolmogorov-Smirnov" in output


def test_standard_input(run, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(f"{LINES}nan\n".encode())))
    status, output, _ = run("check -")
    assert status == 1 and output.startswith("301 samples") and "FAIL: non-finite" in output


@pytest.mark.parametrize(
    ("form", "rounding"),
    [
        ("%.0f", "0 decimals"),
        ("%.2f", "2 decimals"),
        ("%.6f", "6 decimals"),
        ("%.2g", "2 significant digits"),
        ("%.0e", "1 significant digit"),
        ("%g", "6 significant digits"),
    ],
)
def test_few_digits_pass_and_the_report_says_so(run, form, rounding):
    for scale, wanted in (1, 0), (1.03, 1):
        np.savetxt("z.txt", scale * right(70_000), form)
        status, output, _ = run("check z.txt")
        assert status == wanted and f"Note: The values are rounded to {rounding}," in output


def test_too_few_digits_to_judge(refused):
    np.savetxt("z.txt", 0.03 * VALUES, "%.1f")
    assert "rounded to 1 decimal are 0.1 apart" in refused("check z.txt --scale 0.03")


@pytest.mark.parametrize("dtype", ["float64", "float32", "float16", "bfloat16"])
def test_our_own_text_is_known_for_its_dtype(run, dtype):
    assert run(f"sample 20000x3 --seed 1 --dtype {dtype} -o z.csv")[0] == 0
    status, output, _ = run("check z.csv --json")
    assert status == 0 and json.loads(output)["rounding"] == dtype


@pytest.mark.parametrize(
    ("dtype", "loc", "scale", "form", "rounding"),
    [
        ("float16", 0, 1, "%g", "float16 and then 6 significant digits"),
        ("float16", 0, 1, "%.6f", "float16 and then 6 decimals"),
        ("bfloat16", 0, 1, "%.3f", "bfloat16 and then 3 decimals"),
        ("bfloat16", 100, 15, "%.2g", "bfloat16 and then 2 significant digits"),
        ("float32", 1000, 0.1, "%.9g", "float32 and then"),
        ("float64", 0, 1e-12, "%.14f", "14 decimals"),
        ("bfloat16", 0, 1e4, "%.3g", "bfloat16 and then 3 significant digits"),
        ("float64", 0, 1e4, "%.2g", "2 significant digits"),
        ("float64", 1000, 1, "%.18e", "float64"),
        ("float64", 1e6, 1, "%s", "float64"),
    ],
)
def test_text_passes_as_its_array_does(run, dtype, loc, scale, form, rounding):
    for factor, wanted in (1, 0), (1.02, 1):
        values = (loc + factor * scale * right(300_000)).astype(dtype).astype(float)
        Path("z.txt").write_text("\n".join(form % value for value in values.tolist()))
        status, output, _ = run(f"check z.txt --loc {loc} --scale {scale} --json")
        assert status == wanted and json.loads(output)["rounding"].startswith(rounding)
        assert ("are rounded to" in output) == (rounding != "float64")


def test_values_that_were_rounded_before_they_were_printed(run):
    np.savetxt("z.txt", right(5000).round(2))
    status, output, _ = run("check z.txt")
    assert status == 0 and "rounded to 2 decimals" in output


@pytest.mark.parametrize(
    ("step", "scale", "offset", "form"),
    [
        (0.02, 0.06, 0, "%.2f"),
        (0.02, 0.06, 0, "%s"),
        (0.02, 0.06, 0, "%.6f"),
        (0.02, 0.06, 20.013, "%g"),
        (0.025, 0.06, 0, "%.2f"),
        (0.125, 1, 20, "%.1f"),
        (1.367, 300, 0, "%.0f"),
        (0.25, 1, 0, "%s"),
        (0.5, 3, 100, "%.1f"),
        (5, 15, 100, "%d"),
        (1 / 3, 1, 0, "%.4f"),
        (10 / 65536, 0.01, 0, "%.6f"),
        (10 / 4096, 0.01, 5 / 4096, "%.4e"),
    ],
)
def test_an_instruments_steps_pass_and_the_report_says_so(run, step, scale, offset, form):
    for factor, wanted in (1, 0), (1.03, 1):
        values = np.rint(factor * scale * right(70_000) / step) * step + offset
        np.savetxt("z.txt", values, form)
        status, output, _ = run(f"check z.txt --loc {offset} --scale {scale}")
        noted = re.search(r"Note: The values are rounded to steps of (\S+),", output)
        assert status == wanted and float(noted[1]) == pytest.approx(step, rel=1e-4)


def test_a_whole_number_may_be_the_first_of_a_few_samples(run):
    Path("z.txt").write_text("103\n88.2\n97.5\n")
    assert run("check z.txt --loc 100 --scale 15")[1].startswith("3 samples")


def test_ten_zeros_fail(run):
    Path("z.txt").write_text("0.000000\n" * 10)
    status, output, _ = run("check z.txt --json")
    failures = [row["name"] for row in json.loads(output)["tests"] if not row["passed"]]
    assert status == 1 and "exact zeros" in failures


def test_every_container_gives_one_report(run):
    (
        run("sample 300 --seed 1 --dtype float32 -o z.npy"),
        run("sample 300 --seed 1 --dtype float32 -o z.bin"),
    )
    run("sample 300 --seed 1 --dtype float32 -o z.txt")
    np.savez_compressed("z.npz", noise=np.load("z.npy"))
    Path("z.txt.gz").write_bytes(gzip.compress(Path("z.txt").read_bytes()))
    names = "z.npy", "z.npz", "z.bin --dtype float32", "z.txt", "z.txt.gz"
    reports = [json.loads(run(f"check {name} --json")[1])["tests"] for name in names]
    assert reports == [gpugauss.check(np.load("z.npy")).to_dict()["tests"]] * len(names)


@pytest.mark.parametrize("shape", [(2000, 4), (4, 2000)])
def test_dependence_down_a_files_columns(run, monkeypatch, shape):
    monkeypatch.setattr(lines, "BATCH", 10_000)  # The longer rows come in pieces.
    for values, wanted in (right(8000).reshape(shape), 0), (columns_of_ar1(shape), 1):
        np.savetxt("z.csv", values, delimiter=",")
        status, output, _ = run("check z.csv")
        assert status == wanted and output.startswith("8,000 samples")
        assert ("correlation on other axes" in output.splitlines()[-1]) == wanted
    assert run(f"check z.csv --column {shape[1]}")[1].startswith(f"{shape[0]:,} samples")
