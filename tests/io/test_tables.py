import numpy as np
import pytest

from quiverflow.io.lists import read_edges, read_words
from quiverflow.io.safety import FileError
from quiverflow.io.tables import read_table


@pytest.fixture
def saved(tmp_path):
    def save(text, encoding="utf-8"):
        (tmp_path / "file.csv").write_bytes(text.encode(encoding))
        return tmp_path / "file.csv"

    return save


@pytest.mark.parametrize(
    "text",
    [
        "x,y\n1.5,2\n1200,0.25\n",
        "\ufeffX;Y\r\n1,5;2\r\n\r\n1200;0,25\r\n;\r\n",
        "sep=;\nx;y\n1.5;2\n1200;.25",
        '"x","y"\r"1,5","2"\r"1200","0,25"\r',
        "y\tnote, if any\tx \n2\t\t1.5\n   \n2.5e-1\tlate\t1200\n",
        "x, y,\n1.5, 2,\n1200, 0.25,\n",
    ],
)
def test_a_table_reads_alike_however_it_was_saved(saved, text):
    table = read_table(saved(text))
    np.testing.assert_array_equal(table.numbers(table.select("x,y")), [[1.5, 2], [1200, 0.25]])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x,y\n1,2\n\n3,n/a\n", "line 4 has 'n/a' in column 'y'"),
        ("x,y\n1,nan\n", "line 2 has 'nan'"),
        ("x,y\n1,2\n3\n", "line 3 has ''"),
        ("x;y\n1,200;3\n", "decimals or thousands"),
        ("x;y\n1.200;3,5\n", "one decimal mark"),
        ("x,y\n1,5,2\n", "line 2 has 3 cells"),
        ("Survey\n\nx,y\n1,2\n", "title"),
        ('x,y\n"1,2\n3,4\n', "quotation mark"),
        ("1.5,2\n3,4\n", "names the columns"),
        ("x,y,y\n1,2,3\n", "2 columns are named 'y'"),
        ("x,y\n", "no rows"),
        ("", "empty"),
    ],
)
def test_a_doubtful_table_is_refused_with_its_cause(saved, text, message):
    with pytest.raises(FileError, match=f"file.csv: .*{message}"):  # noqa: PT012
        table = read_table(saved(text))
        table.numbers(table.select("x,y"))


def test_another_encoding_is_named(saved):
    with pytest.raises(FileError, match="UTF-8"):
        read_table(saved("x,é\n1,2\n", "cp1252"))


@pytest.mark.parametrize(
    "text",
    [
        "0 1 0.5\n2 1 2\n",
        "# from SNAP, 2024\n0\t1\t0.5\n\n2\t1\t2\n",
        "source,target,weight\n0,1,0.5\n2.0,1,2\n",
        "\tsource\ttarget\tweight\n0\t0\t1\t0.5\n1\t2\t1\t2\n",
        "Weight;kind;Source;Target\n0,5;road;0;1\n2;rail;2;1\n",
    ],
)
def test_an_edge_list_reads_alike_however_it_was_saved(saved, text):
    edges, weights = read_edges(saved(text), 3)
    assert (edges.tolist(), weights.tolist()) == ([[0, 1], [2, 1]], [0.5, 2])


def test_edges_may_name_their_vertices(saved):
    edges, weights = read_edges(saved("Oslo,Bodø\nBodø,Alta\n"), 3, ["Alta", "Bodø", "Oslo"])
    assert (edges.tolist(), weights) == ([[2, 1], [1, 0]], None)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1 2\n2 3\n", "line 2 has the vertex '3'.*from 0 to 2"),
        ("0 1 -1\n", "negative"),
        ("source,target,distance\n0,1,5\n", "weight"),
        ("0 1 2 3\n", "4 cells"),
    ],
)
def test_a_doubtful_edge_list_is_refused(saved, text, message):
    with pytest.raises(FileError, match=message):
        read_edges(saved(text), 3)


def test_words_keep_their_line_numbers(saved):
    lines, _, words = read_words(saved("\ufeffaé \r\n\r\nε\r\ne\u0301 a\r\n"), ("a", "é"))
    assert (lines, words) == ([1, 3, 4], ["aé", "", "éa"])


def test_longer_symbols_are_split_at_spaces(saved):
    assert read_words(saved("10 2 10\n"), (2, 10))[2] == [[10, 2, 10]]


def test_an_edge_list_may_have_an_index_and_no_weights(saved):
    edges, weights = read_edges(saved(",source,target\n0,2,1\n1,1,0\n"), 3)
    assert (edges.tolist(), weights) == ([[2, 1], [1, 0]], None)


def test_a_vertex_named_like_a_comment_keeps_its_edges(saved):
    assert read_edges(saved("% tags\nann #a\n#a bo\n"), 3, ["ann", "#a", "bo"])[0].tolist() == [[0, 1], [1, 2]]
