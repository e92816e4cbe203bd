import csv
from pathlib import Path

import numpy as np
import pytest

import quiverflow as qf


@pytest.fixture
def cloud(rng):
    """Two clusters, and a noisy probability of being in the second."""
    side = np.arange(120) % 2
    points = (rng.normal(size=(120, 2)) + 12 * side[:, None]).round(3)
    return points, side, (0.3 + 0.4 * side + rng.normal(0, 0.18, 120)).clip(0.02, 0.98).round(2)


def write(name, header, *columns, **options):
    with open(name, "w", newline="", encoding="utf-8") as stream:
        csv.writer(stream, **options).writerows([header, *zip(*columns, strict=True)])


def read(name, **options):
    with open(name, newline="", encoding="utf-8-sig") as stream:
        return list(csv.reader(stream, **options))


def test_a_table_gains_class_names_and_loses_nothing(run, cloud):
    points, side, second = cloud
    notes = [f'007, "tree" {index}' for index in range(120)]
    write("a.csv", ["note", "x", "y", "forêt", "=lake", "year"], notes, *points.T, 1 - second, second, [2020] * 120)
    summary = run("refine a.csv -o out.csv --probabilities soft.csv --preview look.png")
    assert summary["names"] == ["forêt", "=lake"]
    assert [row[:-1] for row in read("out.csv")] == read("a.csv")
    expected = qf.refine_labels(np.column_stack([1 - second, second]), graph=qf.knn_graph(points))
    assert [row[-1] for row in read("out.csv")] == ["label", *np.array(["forêt", "'=lake"])[expected.labels]]
    assert (expected.labels == side).mean() > ((second > 0.5) == side).mean()
    np.testing.assert_allclose(np.array(read("soft.csv"))[1:, 3:5].astype(float), expected.probabilities, atol=1e-5)


def test_a_spreadsheet_s_table_comes_back_in_its_own_spelling(run, cloud):
    points, _, second = cloud
    write("a.csv", ["x", "y", "a", "b"], *points.T, (1 - second).round(2), second)
    text = Path("a.csv").read_text().replace(",", ";").replace(".", ",")
    Path("b.csv").write_text(text + ";;;\n", encoding="utf-8-sig")
    run("refine a.csv -o a_out.csv --probabilities a_soft.csv")
    run("refine b.csv -o b_out.csv --probabilities b_soft.csv")
    expected = Path("a_soft.csv").read_text().replace(",", ";").replace(".", ",")
    assert Path("b_soft.csv").read_text(encoding="utf-8") == "\ufeff" + expected


def test_blank_labels_are_filled_along_named_edges(run):
    Path("towns.csv").write_text("id,label\nA,north\nB,\nC,\nD,south\nE,\n")
    Path("roads.txt").write_text("A B\nD C\n")
    run("refine towns.csv --kind labels --graph roads.txt -o out.csv")
    assert [row[1] for row in read("out.csv")] == ["label", "north", "north", "south", "south", ""]


def test_an_array_of_points_needs_its_neighbours(run, refuse, cloud):
    points, _, second = cloud
    np.save("scores.npy", scores := np.column_stack([1 - second, second]))
    np.save("points.npy", points)
    assert "--graph or --points" in refuse("refine scores.npy -o out.npy")
    run("refine scores.npy --points points.npy -o out.npy --preview look.png")
    np.testing.assert_array_equal(np.load("out.npy"), qf.refine_labels(scores, graph=qf.knn_graph(points)).labels)


def test_a_column_of_angles_is_replaced(run, cloud):
    points, _, second = cloud
    write("wind.csv", ["x", "y", "Heading"], *points.T, 100 * second)
    run("smooth angles wind.csv --period 360 -o out.csv --preview look.png")
    expected = qf.smooth_angles(100 * second, period=360, graph=qf.knn_graph(points)).angles
    np.testing.assert_allclose(np.array(read("out.csv"))[1:, 2].astype(float), expected, atol=1e-3)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("x,y,a,b\n0,0,0.5,0.5\n1,1,0.9,0.3\n", "", "on line 3, the columns ['a', 'b']"),
        ("x,y,a,b\n0,0,3,-2\n", "--kind logits", "--columns"),
        ("east,a,b\n0,0.5,0.5\n", "", "--features"),
        ("x,a,b\n0,0.5,0.5\n", "--columns a,c", "no column 'c'"),
        ("x,a,b\n0,0.5,0.5\n", "--axes yx", "--axes does not apply"),
    ],
)
def test_a_doubtful_table_is_refused(refuse, text, options, message):
    Path("a.csv").write_text(text)
    assert message in refuse(f"refine a.csv {options} -o out.csv")


@pytest.mark.parametrize("first", ["# x", "//X"])
def test_a_comment_mark_does_not_hide_the_first_coordinate(run, cloud, first):
    points, _, second = cloud
    write("a.csv", [first, "y", "a", "b"], *points.T, 1 - second, second)
    run("refine a.csv -o out.npy --probabilities soft.npy")
    expected = qf.refine_labels(np.column_stack([1 - second, second]), graph=qf.knn_graph(points))
    np.testing.assert_allclose(np.load("soft.npy"), expected.probabilities, atol=1e-6)


def test_a_height_alone_is_no_position(refuse):
    Path("a.csv").write_text("east,north,z,a,b\n50,60,7,0.5,0.5\n51,60,9,0.9,0.1\n")
    assert "--features" in refuse("refine a.csv -o out.csv")


def test_an_index_is_no_coordinate(run, cloud):
    points, _, second = cloud
    np.save("scores.npy", scores := np.column_stack([1 - second, second]))
    write("points.csv", ["", "id", "east", "north"], range(120), range(120), *points.T)
    run("refine scores.npy --points points.csv -o out.npy --probabilities soft.npy")
    np.testing.assert_allclose(np.load("soft.npy"), qf.refine_labels(scores, graph=qf.knn_graph(points)).probabilities)


def test_a_table_takes_the_separator_of_its_new_ending(run):
    Path("a.tsv").write_text("x\tlabel\n0\toak\n1\toak\n")
    run("refine a.tsv --kind labels -o out.csv")
    assert read("out.csv") == [["x", "label"], ["0", "oak"], ["1", "oak"]]


def test_labels_that_look_alike_are_one_class(run):
    Path("a.csv").write_text("x,label\n0,red oak\n1,red\xa0oak\n2,red  oak\n3,-1.0\n", encoding="utf-8")
    assert run("refine a.csv --unknown -1 -o out.csv")["names"] == ["red oak"]


def test_negative_labels_stay_numbers(run):
    Path("a.csv").write_text("x,label\n0,-2\n1,1\n")
    run("refine a.csv --kind labels --strength 0 -o out.npy")
    assert np.load("out.npy").tolist() == [-2, 1]


def test_prototypes_may_be_a_table(run, photo, truth):
    np.save("photo.npy", photo)
    Path("colours.csv").write_text("id;name;r;g;b\n1;roof;200,5;60;40\n2;grass;40;170;70\n3;sea;50;70;210\n")
    run("segment photo.npy --prototypes colours.csv -o out.npy")
    np.testing.assert_array_equal(np.load("out.npy"), truth)


def test_a_label_that_may_mean_missing_needs_a_decision(run, refuse):
    Path("a.csv").write_text("x,label\n0,EU\n1,NA\n2,EU\n")
    assert "line 3 has the label 'NA'" in refuse("refine a.csv --kind labels -o out.csv")
    assert run("refine a.csv --unknown NA -o out.csv")["names"] == ["EU"]
    assert run("refine a.csv --unknown '' -o out.csv")["names"] == ["EU", "NA"]
