"""The report and the hub's pages, in the system's Chromium."""

import csv
import json
import shutil

import numpy as np
import pytest
from hubs import Hub
from playwright.sync_api import expect, sync_playwright
from records import MARKUP, record
from serving import COLOURS, png
from small_models import colour_classifier, identity

import lamina

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        yield chromium
        chromium.close()


@pytest.fixture
def page(browser):
    """A tab in which no script may fail, and no markup of a user's may run."""
    tab = browser.new_page()
    errors = []
    tab.on("pageerror", lambda error: errors.append(error.stack))
    tab.on("console", lambda line: "Security Policy" in line.text and errors.append(line.text))
    yield tab
    assert errors == []
    assert tab.evaluate("window.injected") is None
    assert tab.locator("img").count() == 0
    tab.close()


@pytest.fixture(scope="module")
def measured(cli, tmp_path_factory):
    """The report of a real network, and its record."""
    report = tmp_path_factory.mktemp("report") / "report.html"
    done = cli("profile", "zoo:googlenet", "--runs", 1, "--threads", 1, "-o", report, "--json")
    return report.as_uri(), json.loads(done.stdout)


@pytest.fixture
def hub(command, tmp_path):
    with Hub(command, tmp_path / "hub.db") as running:
        yield running


def saved(folder, *records):
    paths = [folder / f"result{number}.json" for number in range(len(records))]
    for path, content in zip(paths, records):
        path.write_text(json.dumps(content))
    return paths


def card(page, title):
    return page.get_by_role("region", name=title, exact=True)


def names(page):
    return card(page, "Layers").locator(".name .clip")


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def downloaded(page, name):
    with page.expect_download() as download:
        page.get_by_text(name, exact=True).click()
    return download.value.path().read_text()


def assert_fits_a_phone(page):
    page.set_viewport_size({"width": 360, "height": 740})
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_a_report_draws_everything_offline(page, measured):
    url, profile = measured
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(url)
    expect(page.locator(".node")).to_have_count(len(profile["layers"]))
    expect(page.locator(".findings li")).to_have_count(len(profile["findings"]))
    points = "canvas => Chart.getChart(canvas).data.datasets[0].data.map(point => point.y)"

    def plotted(title):
        return card(page, title).locator("canvas").evaluate(points)

    layers = profile["layers"]
    assert plotted("Time by layer") == [layer["time_ms"] for layer in layers]
    assert plotted("Memory over the run") == [layer["peak_bytes"] for layer in layers]
    assert len(plotted("Tensor lifetimes")) == len(profile["tensors"])
    assert len(plotted("Roofline")) == sum(layer.get("flops", 0) > 0 for layer in layers)
    expect(card(page, "Time by type").locator("li").first).to_contain_text("Convolution")
    assert requests == [url]
    assert "Permission is hereby granted" in page.content()
    assert_fits_a_phone(page)


def test_search_sort_and_download(page, measured):
    url, profile = measured
    page.goto(url)
    slowest_first = sorted(profile["layers"], key=lambda layer: -layer["time_ms"])
    expect(names(page)).to_have_text([layer["name"] for layer in slowest_first[:25]])
    page.locator("button.more").click()
    expect(names(page)).to_have_count(len(slowest_first))

    page.get_by_role("searchbox").fill("INCEPTION_4a convolution")
    found = [
        layer["name"]
        for layer in profile["layers"]
        if layer["name"].startswith("inception_4a") and layer["type"] == "Convolution"
    ]
    press(page, "#")
    expect(names(page)).to_have_text(found[::-1])
    page.keyboard.press("Enter")
    expect(names(page)).to_have_text(found)
    rows = csv.DictReader(downloaded(page, "Download CSV").splitlines())
    times = {layer["name"]: layer["time_ms"] for layer in profile["layers"]}
    assert [(row["name"], float(row["time_ms"])) for row in rows] == [(n, times[n]) for n in found]
    assert json.loads(downloaded(page, "Download JSON")) == profile


def test_keyboard_and_themes(page, measured):
    url, profile = measured
    page.emulate_media(color_scheme="dark")
    page.goto(url)
    expect(page.locator("html")).to_have_css("color-scheme", "dark")
    press(page, "Switch between light and dark")
    expect(page.locator("html")).to_have_css("color-scheme", "light")

    expect(page.locator(".node").first).to_be_attached()
    page.get_by_role("navigation").get_by_text("Network").press("Enter")
    for key in "Tab", "ArrowRight", "Enter":
        page.keyboard.press(key)
    expect(page.get_by_role("dialog").get_by_role("heading")).to_have_text(
        profile["layers"][1]["name"]
    )
    page.keyboard.press("Escape")
    expect(page.get_by_role("dialog")).to_be_hidden()


def test_names_stay_text(page, cli, hub, tmp_path):
    odd = record(model=MARKUP, engine=MARKUP, cpu=MARKUP)
    odd["layers"][1] |= {
        "name": MARKUP,
        "type": "<!--<script>",
        "source_layers": ["</script>" + MARKUP],
    }
    odd["layers"][2] |= {"name": "=1+1\n\u202e", "direction": "backward"}
    cli("show", *saved(tmp_path, odd), "-o", tmp_path / "odd.html")
    stored, plain = hub.push(odd, record())
    for url in (tmp_path / "odd.html").as_uri(), f"{hub.url}/results/{stored}":
        page.goto(url)
        expect(page.get_by_role("heading", level=1)).to_have_text(MARKUP)
        expect(names(page)).to_have_text([MARKUP, "=1+1\\u000a\\u202e", "conv1"])
        expect(card(page, "Time by layer").locator(".legend li")).to_have_text(
            ["forward", "backward"]
        )
        rows = list(csv.DictReader(downloaded(page, "Download CSV").splitlines()))
        assert [row["name"][:5] for row in rows] == [MARKUP[:5], "'=1+1", "conv1"]
    setup = hub.get(f"results/{stored}")["setup"]["id"]
    for path in "/", "/ranking", f"/history/{setup}", f"/compare?results={stored},{plain}":
        page.goto(hub.url + path)
        expect(page.locator("main")).to_contain_text(MARKUP)
        assert page.locator("img").count() == 0
        assert_fits_a_phone(page)


def test_a_record_with_only_names_still_opens(page, hub):
    bare = {"format": "lamina-profile", "version": 1, "layers": [{"index": 0, "name": "a"}]}
    (stored,) = hub.push(bare)
    page.goto(f"{hub.url}/results/{stored}")
    expect(names(page)).to_have_text(["a"])
    for path in f"/compare?results={stored},{stored}", f"/results/{stored}", "/":
        page.goto(hub.url + path)
        expect(page.locator("main")).not_to_contain_text("undefined")
        expect(page.locator("main")).not_to_contain_text("NaN")


def test_a_notebook_gets_a_sandboxed_report(page):
    html = lamina.load("zoo:googlenet", threads=1).profile(runs=1)._repr_html_()
    page.set_content(f"<h1>Notebook</h1>{html}")
    frame = page.frame_locator("iframe")
    frame.get_by_role("searchbox").fill("conv1/7x7")
    expect(names(frame)).to_have_text(["conv1/7x7_s2"])
    assert page.evaluate("[typeof Chart, document.styleSheets.length]") == ["undefined", 0]
    assert page.frames[1].evaluate("window.origin") == "null"


def test_a_saved_comparison(page, cli, tmp_path):
    slower = record(9, version="2.0")
    for layer, ms in zip(slower["layers"], [1, 6, 2]):
        layer["time_ms"] = ms
    report = tmp_path / "comparison.html"
    cli("compare", *saved(tmp_path, record(), slower), "--fail-above", "5%", "-o", report, status=1)
    page.goto(report.as_uri())
    expect(page.locator(".tile .slower")).to_contain_text("1.50×")
    expect(page.locator(".failure").filter(has_text="conv2")).to_have_count(1)
    expect(card(page, "Largest changes").locator("li")).to_have_text(["conv2+3.00 ms"])
    expect(card(page, "What differs in the set-up")).to_contain_text("2.0")
    page.get_by_role("searchbox").fill("pool")
    expect(names(page)).to_have_text(["pool"])
    assert "conv2" in downloaded(page, "Download CSV")
    assert_fits_a_phone(page)


def test_upload_by_dropping_and_by_choosing(page, command, tmp_path):
    drop = """([name, text]) => {
      const dataTransfer = new DataTransfer();
      dataTransfer.items.add(new File([text], name));
      document.querySelector("main").dispatchEvent(
        new DragEvent("drop", { dataTransfer, bubbles: true, cancelable: true }));
    }"""
    with Hub(command, tmp_path / "hub.db", "--token", "secret") as hub:
        page.goto(hub.url)
        outcome = page.locator(".uploads p").last
        page.evaluate(drop, ["a.json", json.dumps(record(model="dropped"))])
        expect(outcome).to_contain_text("token")
        page.get_by_label("Token").fill("secret")
        page.get_by_label("Licence").fill("CC0-1.0")
        page.evaluate(drop, ["a.json", json.dumps(record(model="dropped"))])
        expect(outcome).to_have_text("a.json: Stored")
        page.evaluate(drop, ["notes.txt", "hello"])
        expect(page.locator(".failure").last).to_contain_text("notes.txt")
        with page.expect_file_chooser() as chooser:
            press(page, "Choose files")
        chooser.value.set_files(saved(tmp_path, record(model="chosen")))
        expect(card(page, "Results")).to_contain_text("2 results")
        page.get_by_role("link", name="dropped").click()
        expect(card(page, "This result")).to_contain_text("CC0-1.0")
        expect(card(page, "Where it ran")).to_contain_text("blas 0.3")


def test_filter_compare_rank_and_follow(page, hub):
    hub.push(record(6, day=5), record(12, cpu="Chip B", day=4), record(7), record(model="other"))
    page.goto(hub.url)
    page.get_by_label("Model", exact=True).select_option("net")
    page.get_by_label("Search").fill("tower")
    page.keyboard.press("Enter")
    expect(card(page, "Results")).to_contain_text("3 results")
    for row in 0, 1:
        page.get_by_role("checkbox").nth(row).check()
    press(page, "Compare 2")
    expect(page.locator(".tile .slower")).to_contain_text("2.00×")
    page.get_by_role("link", name="Swap baseline").click()
    expect(page.locator(".tile .faster")).to_contain_text("0.500×")

    page.get_by_role("link", name="Ranking").click()
    page.get_by_role("link", name="net", exact=True).click()
    rows = card(page, "Forward").locator("tbody tr")
    expect(rows).to_contain_text(["Chip A", "Chip B"])
    rows.first.get_by_role("link").click()
    expect(page.locator(".tile .value")).to_contain_text(["6.00 ms", "7.00 ms", "2"])
    expect(card(page, "Over time").locator("canvas")).to_be_visible()
    card(page, "Runs").get_by_role("link", name="net").first.click()
    assert "Permission is hereby granted" in downloaded(page, "Download")
    page.get_by_role("link", name="Raw").click()
    expect(page.locator("body")).to_contain_text("lamina-profile")


def test_the_server_s_page_keeps_a_picture_s_shape_and_lists_a_mask_s_classes(
    page, serve, tmp_path
):
    pixels = np.zeros((900, 300, 3), np.uint8)
    pixels[:225, :, 1] = pixels[225:, :, 2] = 255
    (tmp_path / "tall.png").write_bytes(png(pixels))
    page.goto(
        serve(identity(tmp_path, [1, 3, 8, 8]), "--preprocess", "raw", "--decode", "mask").url
    )
    expect(card(page, "Models").locator("tbody tr")).to_contain_text("segmentation")
    page.locator("input[type=file]").set_input_files(tmp_path / "tall.png")
    expect(card(page, "Try a picture").locator("tbody tr")).to_have_text(["275.0%", "125.0%"])
    box = page.locator("canvas").bounding_box()
    assert box["height"] == pytest.approx(3 * box["width"], abs=2)


def test_the_server_s_page_classifies_a_picture_and_shows_its_profile(page, serve, tmp_path):
    (tmp_path / "labels.txt").write_text(f"red\n{MARKUP}\nblue\n")
    (tmp_path / "green.png").write_bytes(png(COLOURS["green"]))
    options = ["--preprocess", "unit", "--labels", tmp_path / "labels.txt", "--token", "secret"]
    page.goto(serve(colour_classifier(tmp_path), *options).url)
    page.get_by_label("This server needs its token").fill("secret")
    page.keyboard.press("Enter")
    expect(card(page, "Models").locator("tbody tr")).to_contain_text("classification")
    page.locator("input[type=file]").set_input_files(tmp_path / "green.png")
    expect(card(page, "Try a picture").locator("tbody td").first).to_have_text(MARKUP)
    expect(card(page, "Live profile")).to_contain_text("Preprocessing")
    with page.expect_download() as download:
        page.get_by_text("Download the full report").click()
    assert "Queueing" in download.value.path().read_text()
