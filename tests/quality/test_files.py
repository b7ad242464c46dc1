"""`gpugauss check FILE`, on files as people save them."""

import io
import json
from pathlib import Path

import numpy as np
import pytest

import gpugauss
from gpugauss.quality import text
from tests.quality.samplers import right

VALUES = right(300)
WORDS = list(map(repr, VALUES.tolist()))
LINES = "\n".join(WORDS) + "\n"


def table(separator):
    return "".join(separator.join(WORDS[i : i + 3]) + "\n" for i in range(0, 300, 3))


def numbered(form):
    return "".join(form.format(row, word) + "\n" for row, word in enumerate(WORDS))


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
}


@pytest.mark.parametrize("form", SAME)
def test_reads_like_the_array(run, form):
    content, options = SAME[form]
    Path("z.txt").write_bytes(content.encode())
    status, output, _ = run("check z.txt --json" + options)
    assert status == 0
    read, direct = (  # Text is allowed more zeros than a float64 array.
        [row for row in report["tests"] if row["name"] != "exact zeros"]
        for report in (json.loads(output), gpugauss.check(VALUES).to_dict())
    )
    assert read == direct


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("x\n" + LINES.replace(".", ","), "line 2: the commas in"),
        (table(";").replace(".", ","), "line 1: '0,345584192064786' is not a number; write"),
        (table(" ").replace(".", ","), "line 1: the commas in"),
        ("1\n0,5\n", "line 2: '0,5' is not a number; write"),
        ("1,234.5\n", "line 1: the commas in '1,234.5'"),
        ("0.5\n\n0.7x\n", "line 3: '0.7x' is not a number"),
        ("0.7x\n0.5\n", "line 1: '0.7x' is not a number"),
        ("0.5\nNA\n", "line 2: 'NA' is not a number"),
        ("#DIV/0!\n0.5\n", "line 1: '#DIV/0!' is not a number"),
        ("0.5\n-1.#IND\n", "line 2: '-1.#IND' is not a number"),
        ("0.5\n\x1b[31m\n", r"line 2: '\x1b[31m' is not"),
        ("0.5,0.1,0.2\n0.5,,0.2\n", "line 2: a value is missing"),
        ("0.5 0.1\n0.2\n", "line 2: '0.2' has 1 fields"),
        (numbered("{0},{1}"), "first column counts rows"),
        (numbered("row,{1}"), "line 1: 'row' is not a number; --column"),
        ("words\n" * 99, "line 6: 'words' is not a number"),
        ("x\n# nothing\n", "holds no numbers"),
        ("0.5\n", "at least 2 samples"),
        ("1" * 2000, "line 1: it is past the limit"),
    ],
    ids=lambda value: repr(value[:20]),
)
def test_doubt_gets_a_message(refused, monkeypatch, content, message):
    monkeypatch.setattr(text, "LONGEST_LINE", 1000)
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
    assert "neither UTF-8" in refused("check wide.txt")
    assert "no column 'y'" in refused("check z.txt --column y")
    assert "only to text" in refused("check z.npy --column 1")
    assert "No such file" in refused("check missing.npy")
    assert "not a whole .npy" in refused("check cut.npy")
    assert "not a whole .npy" in refused("check text.npy")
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
