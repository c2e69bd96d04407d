"""Every format keeps every cell, as text, whatever the names hold."""

import csv
import io
import re
import shutil
import subprocess
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from econreg.errors import EconregError
from econreg.report.latex_escape import escape
from econreg.report.table import Panel, Table
from econreg.report.text import width

AWKWARD = [
    "C(region, Treatment(reference='south'))[T.north_east]:exper",
    "years_of_schooling_" * 7,
    "W" * 90,
    '[a]<b>&$x$_^~\\{}|"%#--`',
    "*年龄" * 20,
    "é ñ ő ą β̂ ŷ σ₂ χ² ≥ ± × – € ½ Ж 🙂",
    "two\nlines\tand\x1b[0m\r\u2028",
    "=1+1",
]


def comparison(models=2, labels=("educ",)):
    rows = []
    for label in labels:
        rows += [[label, *["-0.123***"] * models], ["", *["(0.045)"] * models]]
    header = ["", *(f"({number})\nlwage" for number in range(1, models + 1))]
    return Table(
        [Panel(rows, header), Panel([["N", *["1,234"] * models]])],
        title="Wages",
        notes=["* p<0.1, *** p<0.01"],
    )


def everywhere(name):
    facts = Panel([(name, "1"), ("a", name), (name, name), ("b", "2")], title=name, facts=True)
    grid = Panel([[name, "1.2e-05", name]], header=[name, name, "x"], title=name)
    return Table([facts, grid], title=name, notes=[name])


def pdflatex(folder, body, size, packages):
    preamble = rf"\documentclass[{size}pt]{{article}}\usepackage{{{packages}}}\begin{{document}}"
    (folder / "t.tex").write_text(preamble + body + r"\end{document}")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "t.tex"]
    run = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    assert run.returncode == 0, run.stdout
    return run.stdout


def test_text_aligns_digits_across_panels():
    table = comparison(1)
    assert str(table) == repr(table) == table.as_text()
    assert table.as_text().splitlines() == [
        "                     Wages",
        "================================================",
        "                           (1)",
        "                         lwage",
        "------------------------------------------------",
        "educ                    -0.123***",
        "                        (0.045)",
        "------------------------------------------------",
        "N                        1,234",
        "================================================",
        "* p<0.1, *** p<0.01",
    ]


def test_facts_stand_two_abreast_unless_long():
    rows = [("a", "1"), ("b", "2"), ("formula", "x + " * 30 + "z"), ("c", "3")]
    lines = [line.split() for line in Table([Panel(rows, facts=True)]).as_text().splitlines()]
    assert lines[1] == ["a", "1", "b", "2"]
    assert lines[2] == ["c", "3"]
    assert lines[3][0] == "formula" and lines[4][-1] == "z"


def test_titled_facts_are_a_list_with_one_margin():
    rows = [("y", "none"), ("d (in the first stage)", "z1"), ("d", "x " * 20)]
    lines = Table([Panel(rows, title="Selected", facts=True)]).as_text().splitlines()
    assert lines[2].index("none") == lines[3].index("z1") == lines[4].index("x")


def test_decimal_points_line_up_and_headings_end_with_their_column():
    rows = [["a", "12.5**", "1.5"], ["b", "-0.00125", "2.5"], ["", "(0.25)", "3.5"]]
    table = Table([Panel(rows, ["", "coef", "0.975]"])])
    _, header, _, *lines, _ = table.as_text().splitlines()
    assert len({line.index(".") for line in lines}) == 1
    assert {len(line) for line in lines} == {len(header)}


def test_a_lone_column_stays_near_its_labels():
    table = Table([Panel([("N", "1")], facts=True), Panel([["educ", "0.5"]], ["", "coef"])])
    assert len(table.as_text().splitlines()[-2]) < 30


def test_latex_shrinks_a_table_before_it_splits_it():
    assert comparison(7).as_latex().count(r"\begin{tabular") == 1
    assert "\\small\n" not in comparison(7).as_latex()
    assert "\\small\n" in comparison(20).as_latex()


def test_width_counts_terminal_columns():
    assert [width(text) for text in ("abc", "年龄", "e\u0301", "λ")] == [3, 4, 1, 1]


def test_a_long_label_stays_whole():
    assert AWKWARD[0] in comparison(5, AWKWARD[:1]).as_text().splitlines()


def test_many_columns_continue_below():
    table = comparison(20)
    for output in (table.as_text(), table.as_latex()):
        assert output.count("0.123") == output.count("1,234") == 20
        assert output.count("educ") > 1
    assert max(map(len, table.as_text().splitlines())) <= 80


NAMES = st.text(max_size=100) | st.sampled_from(
    [*AWKWARD, "-1.5**", "(0.0000000000001)", "123456789012345.6", "(" + "9" * 99 + ")"]
)
PANELS = st.builds(
    Panel,
    st.lists(st.lists(NAMES, max_size=6), max_size=3),
    st.lists(NAMES, max_size=6),
    NAMES,
    st.booleans(),
    st.booleans(),
)


@settings(derandomize=True, deadline=None, database=None, max_examples=50)
@given(st.builds(Table, st.lists(PANELS, max_size=3), NAMES, st.lists(NAMES, max_size=2)))
def test_any_table_is_well_formed(table):
    assert all(width(line) <= 80 for line in table.as_text().splitlines())
    assert table.as_latex().isascii()
    assert len({len(row) for row in csv.reader(io.StringIO(table.as_csv()))}) <= 1
    assert table.as_html().count("<table") == table.as_html().count("</table>")
    assert "\r" not in table.as_markdown()


@pytest.mark.parametrize("name", AWKWARD)
def test_text_fits_and_loses_nothing(name):
    output = everywhere(name).as_text()
    assert max(map(width, output.splitlines())) <= 80
    letter = next(char for char in name if char.isalpha() or char == "+")
    assert output.count(letter) >= 12 * name.count(letter)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a_b & 5%", r"a\_b \& 5\%"),
        ("P>|t|", r"P\textgreater{}\textbar{}t\textbar{}"),
        ("[x][y]", "{[}x][y]"),
        (" *a*", " {*}a*"),
        ("χ²", r"$\chi$\textsuperscript{2}"),
        ("β̂ é", r"$\hat{\beta}$ \'{e}"),
        ("plug-in = -1", "plug-in = $-$1"),
        ("a--b", "a-{}-b"),
        ("Stata's", "Stata's"),
        ("年", "{[U+5E74]}"),
    ],
)
def test_latex_escapes(text, expected):
    assert escape(text) == expected


def test_latex_is_a_plain_tabular():
    assert comparison().as_latex(label="tab:wages").splitlines() == [
        r"\begin{table}[htbp]",
        r"\centering",
        r"\caption{Wages}\label{tab:wages}",
        r"\smallskip",
        r"\small",
        r"\begin{tabular}{lrr}",
        r"\toprule",
        r" & (1) & (2) \\",
        r" & lwage & lwage \\",
        r"\midrule",
        r"educ & $-$0.123$^{***}$ & $-$0.123$^{***}$ \\",
        r" & (0.045) & (0.045) \\",
        r"\midrule",
        r"N & 1,234 & 1,234 \\",
        r"\bottomrule",
        r"\end{tabular}",
        "",
        r"\smallskip",
        r"\begin{minipage}{0.5\linewidth}",
        r"\footnotesize\raggedright",
        r"$^{*}p<0.1$, $^{***}p<0.01$\par",
        r"\end{minipage}",
        r"\end{table}",
    ]
    assert r"1.2${\times}10^{-5}$" in everywhere("x").as_latex()
    assert r"\begin{table}" not in comparison().as_latex(float_env=False)


@pytest.mark.parametrize("name", [*AWKWARD, "[0.5]", "*", "{-1.5}"])
def test_every_line_of_latex_is_whole_and_names_add_no_markup(name):
    for table in (everywhere(name), comparison(9, [name])):
        columns = 0
        for line in table.as_latex().splitlines():
            bare = re.sub(r"\\[\\{}&%$#_^]", "", line)
            assert bare.count("{") == bare.count("}") and bare.count("$") % 2 == 0
            assert not re.search(r"^ *[\[*]|[%#]", bare)
            assert "_" not in bare and "^" not in re.sub(r"\$.*?\$", "", bare)
            if line.startswith(r"\begin{tabular"):
                columns = len(re.search(r"([lcr]+)}$", line)[1])
            elif line.endswith(r"\\"):
                assert bare.count("&") < columns


def test_a_frame_holds_the_cells_as_they_print():
    frame = comparison(2, ["=a_b"]).to_frame()
    assert list(frame.columns) == ["(1) lwage", "(2) lwage"]
    assert frame["(2) lwage"].to_dict() == {"=a_b": "-0.123***", "": "(0.045)", "N": "1,234"}
    assert Table([Panel([("N", "1")], facts=True)]).to_frame().loc["N", 0] == "1"
    assert Table([]).to_frame().empty


@pytest.mark.parametrize("options", [{"label": "a}b"}, {"label": "a", "float_env": False}])
def test_latex_refuses_a_useless_label(options):
    with pytest.raises(EconregError, match="label"):
        comparison().as_latex(**options)


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
@pytest.mark.parametrize("size", [10, 12])
def test_latex_compiles_within_the_text_width(tmp_path, size):
    tables = [*map(everywhere, AWKWARD), *(comparison(n, AWKWARD) for n in (6, 7, 9)), Table([])]
    body = "".join(table.as_latex(float_env=False) for table in tables) + comparison().as_latex()
    log = pdflatex(tmp_path, body, size, "booktabs")
    assert r"Overfull \hbox" not in log, log


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_a_longtable_runs_over_pages_under_one_number(tmp_path):
    body = comparison(12, ["educ"] * 40).as_latex(label="long", longtable=True)
    log = pdflatex(tmp_path, body + comparison().as_latex("next"), 10, "booktabs,longtable")
    assert "Overfull" not in log, log
    labels = re.findall(r"newlabel\{(\w+)\}\{\{(\d+)\}\{(\d+)", (tmp_path / "t.aux").read_text())
    assert [label[:2] for label in labels] == [("long", "1"), ("next", "2")]
    assert int(labels[1][2]) > 3


def test_html_keeps_names_as_text():
    name = '<b>x</b> & "y"'
    table = everywhere(name)
    root = ElementTree.fromstring(table.as_html())
    assert root.find(".//b") is None
    assert "".join(root.itertext()).count(name) == 12
    assert table._repr_html_() == table.as_html()


def test_markdown_keeps_names_as_text():
    lines = comparison(1, ["a|b*_[c]$<d>\ne"]).as_markdown().splitlines()
    assert lines[2:5] == [
        "|  | (1) lwage |",
        "| :-- | --: |",
        r"| a\|b\*\_\[c\]\$&lt;d&gt; e | -0.123\*\*\* |",
    ]
    assert re.findall(r"\S+", Table([], notes=["- a", "1. b"]).as_markdown())[::2] == [
        r"\-",
        r"1\.",
    ]


def test_csv_quotes_and_disarms_formulas():
    cells = ["=1+1", "+a", "-a", "@a", "\t=a", "\r=a", "-0.5", "-1.2e-05", 'a,"b"', "a\nb"]
    (row,) = csv.reader(io.StringIO(Table([Panel([cells])]).as_csv()))
    assert row[:6] == ["'=1+1", "'+a", "'-a", "'@a", "' =a", "' =a"]
    assert row[6:] == ["-0.5", "-1.2e-05", 'a,"b"', "a b"]


def test_csv_figures_mean_the_same_in_a_spreadsheet():
    rows = list(csv.reader(io.StringIO(comparison(1).as_csv())))
    assert rows[1] == ["", "[1]", ""]
    assert rows[3:6] == [["educ", "-0.123", "***"], ["", "[0.045]", ""], ["N", "1234", ""]]
