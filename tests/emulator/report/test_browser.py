"""Reports as a reader uses them: by pointer and keyboard, on a phone, in the dark and on paper."""

import csv
import json
from xml.etree import ElementTree

import pytest
from click.testing import CliRunner
from playwright.sync_api import expect
from pytest import approx

from emulator.report import write_report
from emulator.sweep import sweep
from overlay.cli import main

FAULTY = """
duration = 60
measure = { from = 12, to = 15 }
nodes = { count = 12, join_over = 2 }
events = [
  { name = "store", at = 8, do = "put" },
  { name = "read", at = 12, over = 2, do = "get", count = 10 },
  { name = "crash", at = 15, do = "kill", count = 4 },
  { name = "split", at = 30, do = "partition", fraction = 0.25 },
  { name = "merge", at = 45, do = "heal" },
]
expect.nodes.min = 12
"""
ODD = "=<b>$x$</b></script><img src=x onerror=alert(1)>"
HOSTILE = f"""
name = {json.dumps(ODD)}
duration = 60
nodes = {{ inventory = "hosts.csv", join_over = 1 }}
events = [
  {{ name = {json.dumps(ODD)}, at = 8, do = "put" }},
  {{ name = "<i>cut</i>", at = 12, do = "heal" }},
  {{ name = "late", at = 50, do = "kill", count = 1 }},
]
expect.nodes.max = 1
"""
COUNT = "The fleet's count of itself"


@pytest.fixture(scope="module")
def faulty(emulate, open_page):
    result, out = emulate(FAULTY)
    return result, open_page(write_report(out))


@pytest.fixture
def page(faulty):
    _, page = faulty
    page.get_by_role("button", name="Whole run").click()
    return drawn(page)


def drawn(page):
    page.wait_for_selector("body[aria-busy=false]")
    return page


def plot(page, title):
    return page.get_by_role("group", name=title, exact=True)


def spans(page):
    """Of all the timed charts that are open, which must agree."""
    script = "plots => plots.filter(plot => plot.layout).map(plot => plot.layout.xaxis.range)"
    first, *others = drawn(page).locator(".timed .plot").evaluate_all(script)
    assert len(others) >= 4 and all(other == first for other in others)
    return first


def saved(page, label):
    with page.expect_download() as download:
        page.get_by_role("button", name=label).click()
    return download.value.path().read_text("utf-8")


def test_the_first_screen_says_what_ran_what_is_measured_and_the_verdict(page):
    header = page.locator("header")
    for words in (
        "12 emulated hosts ran for 60 s on seed 1, with 3 faults and 22 operations",
        "Joining hosts were handed live seeds",
        "Met 1 of 1 expectation",
        "as the tree's root completes it. Covers 12 s to 15 s. Outside that, it reached",
    ):
        expect(header).to_contain_text(words)
    assert header.bounding_box()["height"] < 800


def test_dragging_zooms_every_timed_chart_and_the_pointer_shows_values(page):
    count = plot(page, COUNT)
    count.scroll_into_view_if_needed()
    box = count.locator(".nsewdrag").bounding_box()
    x, y = (lambda time_s: box["x"] + box["width"] * time_s / 60), box["y"] + 50
    page.mouse.move(x(27), y)
    expect(count.locator(".hoverlayer")).to_contain_text("highest answer : 8")
    page.mouse.down()
    page.mouse.move(x(39), y, steps=2)
    page.mouse.up()
    expect(page.get_by_role("spinbutton", name="From")).not_to_have_value("0")
    assert spans(page) == approx([27, 39], abs=0.2)


def test_a_faults_row_says_whom_it_hit_and_zooms_to_its_healing(faulty, page):
    row = page.get_by_role("row").filter(has_text="1. crash")
    assert row.get_by_role("cell").all_inner_texts()[:3] == ["kill", "15 s", "4"]
    row.get_by_role("button").press("Enter")
    start_s, end_s = spans(page)
    healed_at_s = 15 + faulty[0]["events"]["crash"]["heal_s"]
    assert 10 < start_s < 15 < healed_at_s < end_s < 40
    expect(plot(page, COUNT).locator(".annotation").first).to_have_text("crash")
    expect(plot(page, COUNT)).to_contain_text(f"healed at {healed_at_s:g} s")
    expect(page.locator("output")).to_contain_text("0 s after crash, 8 hosts are up")


def test_the_keyboard_reads_and_zooms_a_chart_and_moves_the_tree(page):
    count = plot(page, COUNT)
    count.press("+")
    assert spans(page) == [15, 45]
    count.press("ArrowRight")
    expect(page.locator(".readout").first).to_contain_text("15: highest answer 12; true size 8")
    count.press("0")
    assert spans(page) == [0, 60]
    page.get_by_label("Moment", exact=True).press("End")
    expect(page.locator("output")).to_contain_text("8 hosts are up. Root node-")
    expect(page.locator("output")).to_contain_text("counts 8.")


def test_a_chart_is_saved_as_svg_and_csv_with_the_true_size_of_each_side(page):
    picture = ElementTree.fromstring(saved(page, f"Save {COUNT} as SVG"))
    assert {COUNT, "true size", "crash"} <= set(picture.itertext())
    rows = list(csv.reader(saved(page, f"Save the data of {COUNT}").splitlines()))
    assert rows[0] == ["series", "time (s)", "hosts"]
    truth = [row[1:] for row in rows if row[0].startswith("true") and 10 < float(row[1]) < 45]
    assert truth == [["15", "8"], ["30", "6"], ["30", "2"]]


def test_a_hotspot_leads_to_its_traffic_by_kind(page):
    row = page.get_by_role("region", name="Busiest nodes").get_by_role("row").nth(2)
    expect(row).to_contain_text("%")
    row.get_by_role("link").click()
    name = row.get_by_role("link").inner_text()
    expect(plot(page, f"What {name} received, by kind")).to_contain_text("tree.")
    expect(plot(page, "Latency, as a CDF")).to_contain_text("read (get)")


def test_it_fits_a_phone_and_is_dark_on_screen_but_light_in_print(page):
    def look():
        script = "plot => [plot.layout.width, plot.layout.paper_bgcolor]"
        return plot(drawn(page), COUNT).evaluate(script)

    page.set_viewport_size({"width": 390, "height": 800})
    page.emulate_media(color_scheme="dark")
    expect(plot(page, COUNT).locator(".main-svg").first).to_have_css(
        "background-color", "rgb(26, 32, 41)"
    )
    assert look()[0] < 390 == page.evaluate("document.documentElement.scrollWidth")
    page.emulate_media(media="print")
    expect(plot(page, COUNT).locator(".main-svg").first).to_have_attribute("width", "680")
    assert look() == [680, "#ffffff"]
    page.emulate_media(media="screen", color_scheme="light")
    page.set_viewport_size({"width": 1280, "height": 800})


def test_an_interrupted_run_with_odd_names_and_a_missed_expectation(emulate, open_page):
    def interrupt(virtual_s):
        if virtual_s >= 18:
            raise KeyboardInterrupt

    _, out = emulate(HOSTILE, interrupt, hosts=f"name\n{ODD}1\n{ODD}2\n")
    page = open_page(write_report(out))
    expect(page.locator("h1")).to_have_text(ODD)
    assert page.locator(".verdict.bad").all_inner_texts() == [
        "Partial result: the run was interrupted at 18 s.",
        "Missed 1 of 1 expectation. Hosts was 2, above 1.",
    ]
    assert page.locator("img, b, i").count() == 0
    expect(plot(page, COUNT)).to_contain_text("<i>cut</i>")
    expect(plot(page, "The tree at one moment")).to_contain_text(ODD)
    rows = list(csv.reader(saved(page, "Save the data of Latency, as a CDF").splitlines()))
    assert rows[1][0] == f"'{ODD} (put)"


def test_a_sweep_over_two_keys_concludes_and_leads_from_a_point_to_its_runs(tmp_path, open_page):
    (tmp_path / "s.toml").write_text("duration = 16\nnodes.join_over = 1")
    vary = {"nodes.count": [2, 8], "name": ["a", "b"]}
    outcome = sweep(tmp_path / "s.toml", vary, seeds=2, out=tmp_path / "out")
    page = open_page(tmp_path / "out/report.html")
    expect(page.locator("header")).to_contain_text("8 runs: 2 values of nodes.count and 2 values")
    assert page.locator(".js-plotly-plot").count() == 2, "the other figures are folded away"
    hotspot = plot(page, "Hotspot load (datagrams/s)")
    hotspot.locator(".point").last.click(force=True)
    fold = page.locator("details[open]")
    expect(fold.locator("summary")).to_contain_text("nodes.count=8")
    folder = tmp_path / "out" / fold.get_by_role("link").last.get_attribute("href")
    assert folder in [run.folder for run in outcome.runs if run.seed == 2]
    assert CliRunner().invoke(main, ["report", str(folder)]).exit_code == 0
    assert "8 emulated hosts ran for 16 s on seed 2" in (folder / "report.html").read_text("utf-8")


def test_an_experiment_is_drawn(tmp_path, open_page, monkeypatch):
    monkeypatch.setattr("overlay.cli.emulation.experiment.has_extra", lambda _: False)
    done = CliRunner().invoke(main, ["experiment", "echo", "--jobs=1", f"--out={tmp_path}"])
    assert "for SVG files" in done.stderr
    page = open_page(tmp_path / "report.html")
    assert plot(page, "TTA").locator(".bars .point").count() == 9
    expect(plot(page, "Workload")).to_contain_text("parallel star")
