"""The page in a real browser, against a real daemon."""

import contextlib
import http.client
import shutil
import subprocess
import sys
import time
from urllib.parse import urlsplit

import numpy as np
import pytest
from helpers import CAR, box_of, boxes_until, free_port, rows_of, succeeds, until
from playwright.sync_api import expect, sync_playwright

from evtrackd.console import server as console_server
from evtrackd.evaluation.metrics import iou
from evtrackd.labels.boxes import read_boxes

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
expect.set_options(timeout=20_000)


@pytest.fixture(scope="module")
def browser():
    if not (path := shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")):
        pytest.skip("no Chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=QUIET)


@pytest.fixture
def open_console(browser):
    errors = []
    with contextlib.ExitStack() as stack:

        def open_console(control, *flags, **options):
            command = [sys.executable, "-m", "evtrackd", "console", "--control", control, "--port", "0", *flags]
            process = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
            stack.callback(process.kill)
            page = stack.enter_context(
                browser.new_context(viewport={"width": 1000, "height": 620}, **options)
            ).new_page()
            page.on("pageerror", errors.append)
            page.goto(process.stdout.readline().split()[1])
            page.evaluate("async () => { window.stage = (await import('./static/app.js')).stage; }")
            return page

        yield open_console
    assert errors == []


def shown(page, expression):
    return page.evaluate(f"() => stage.picture && {expression}")


def corners_on_screen(page, box):
    area = page.locator("#picture").bounding_box()
    zoom = min(area["width"] / 346, area["height"] / 260)
    origin = np.array([area["x"] + (area["width"] - 346 * zoom) / 2, area["y"] + (area["height"] - 260 * zoom) / 2])
    return (origin + zoom * np.array(box[:2])).tolist(), (origin + zoom * np.add(box[:2], box[2:])).tolist()


def drag(page, box):
    first, last = corners_on_screen(page, box)
    page.mouse.move(*first)
    page.mouse.down()
    page.mouse.move(*last, steps=2)
    page.mouse.up()


def test_a_box_dragged_on_the_real_car_is_followed(launch, open_console, cars):
    path = np.array([box_of(row) for row in rows_of(succeeds("track", cars, "--box", ",".join(map(str, CAR))))])
    child, daemon = launch(cars, "--loop")
    page = open_console(child.control)
    page.keyboard.press("g")
    until(lambda: shown(page, "stage.picture.grey !== null"))

    def freeze_early_in_a_pass():
        page.keyboard.press("Escape")
        status = until(lambda: (now := daemon.status()).t_us - now.epoch_t_us < 300_000 and now)
        until(lambda: shown(page, "stage.picture.epoch") >= status.epoch)
        page.keyboard.press("Space")
        window = (shown(page, "stage.picture.t_us") - status.epoch_t_us) // 25_000
        return window < 40 and (window,)

    [window] = until(freeze_early_in_a_pass)
    expect(page.locator("#frozen")).to_be_visible()
    daemon.subscribe()
    drag(page, path[window])
    boxes = boxes_until(daemon, lambda box: box.state == "tracking" and box.seq >= 10)
    status = daemon.status()
    pass_us = 25_000 * (len(path) + 2)
    assert iou(np.array([boxes[-1].box]), path[None, (boxes[-1].t_us - status.epoch_t_us) % pass_us // 25_000]) > 0.5
    expect(page.locator("#targets li")).to_contain_text("target1")
    until(lambda: shown(page, "stage.picture.targets.length === 1"))


def test_a_finger_starts_corrects_records_and_stops(launch, open_console):
    child, daemon = launch("sim")
    page = open_console(child.control, has_touch=True)
    until(lambda: shown(page, "true"))
    touch = page.context.new_cdp_session(page)

    def swipe(box):
        for kind, point in zip(
            ("touchStart", "touchMove", "touchEnd"), (*corners_on_screen(page, box), None), strict=True
        ):
            touch.send(
                "Input.dispatchTouchEvent",
                {"type": kind, "touchPoints": [{"x": point[0], "y": point[1]}] if point else []},
            )
            time.sleep(0.15)  # a flick would make the browser swallow the next tap

    swipe((20, 20, 60, 40))
    page.locator("#targets .pick").tap()
    expect(page.locator("#hint")).to_contain_text("corrects target1")
    swipe((200, 150, 60, 40))
    until(lambda: [(each.target, each.track_id) for each in daemon.status().targets] == [("target1", 2)])
    page.keyboard.press("r")
    expect(page.locator("#record-size")).to_contain_text("MB")
    page.locator("#record").tap()
    expect(page.locator("#toast")).to_contain_text("Saved")
    page.keyboard.press("1")
    page.keyboard.press("Delete")
    expect(page.locator("#no-targets")).to_be_visible()


def test_the_page_says_what_is_away_and_recovers(launch, open_console, server):
    control = f"tcp://127.0.0.1:{free_port()}"
    page = open_console(control)
    expect(page.locator("#notice")).to_contain_text("The daemon is not answering")
    child, _ = launch(server.url, "--control", control)
    expect(page.locator("#notice")).to_contain_text("The camera is away")
    child.stop()
    launch("sim", "--control", control)
    expect(page.locator("#notice")).to_be_hidden()
    first = until(lambda: shown(page, "stage.picture.t_us"))
    until(lambda: shown(page, "stage.picture.t_us") > first)


def test_labelling_fills_between_keys_marks_absence_and_keeps_old_labels(open_console, scene, tmp_path):
    name = "<img src=x onerror=alert(1)>"
    shutil.copy(scene / "events.aedat4", tmp_path / f"{name}.aedat4")
    truth = {row.t_us: row.box for row in read_boxes(scene / "labels.csv")["target1"]}
    page = open_console(f"tcp://127.0.0.1:{free_port()}", tmp_path)
    page.click("#mode-label")
    page.select_option("#recordings", f"{name}.aedat4")

    def go_to(index):
        page.locator("#scrub").fill(str(index))
        expect(page.locator("#position")).to_contain_text(f" {index + 1} / ")
        return shown(page, "stage.picture.t_us")

    expect(page.locator("#position")).to_contain_text(" 1 / ")
    for count, index in enumerate((10, 50), 1):
        drag(page, truth[go_to(index)])
        expect(page.locator("#summary")).to_contain_text(f"Key frames: {count}")
    gone_us = go_to(90)
    page.keyboard.press("a")
    expect(page.locator("#summary")).to_have_text("Key frames: 3 (not saved)")
    for _ in range(2):
        page.keyboard.press("s")
        expect(page.locator("#summary")).to_have_text("Key frames: 3")
        time.sleep(0.2)
    folder = tmp_path / f"{name}-labelled"
    rows = read_boxes(folder / "labels.csv")["target1"]
    assert [row.source for row in rows].count("key") == 3 and all(
        (row.box is None) == (row.t_us >= gone_us) for row in rows
    )
    assert iou(np.array([row.box for row in rows[:80]]), np.array([truth[row.t_us] for row in rows[:80]])).mean() > 0.75
    until((folder / "labels.before-1.csv").exists)
    assert page.locator("img").count() == 0 and "mean of 1" in succeeds("eval", folder)


def status_of(address, path, **headers):
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", urlsplit(address).port)) as connection:
        upgrade = {
            "Connection": "Upgrade",
            "Upgrade": "websocket",
            "Sec-WebSocket-Version": "13",
            "Sec-WebSocket-Key": "A" * 22 + "==",
        }
        connection.request("GET", path, headers=(upgrade if path.startswith("/socket") else {}) | headers)
        return connection.getresponse().status


def test_other_sites_and_names_are_refused():
    address = console_server.start_console(f"tcp://127.0.0.1:{free_port()}")
    assert status_of(address, "/socket", Origin=address.rstrip("/")) == 101
    assert status_of(address, "/", Host="localhost:9999") == 200  # a tunnel's other end
    for headers in (
        {"Origin": "http://other.example"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Host": "other.example"},
    ):
        assert status_of(address, "/socket", **headers) == 403


def test_any_other_address_needs_the_token(monkeypatch):
    monkeypatch.setattr(console_server, "is_loopback", lambda host: False)
    address = console_server.start_console(f"tcp://127.0.0.1:{free_port()}")
    assert [status_of(address, f"/socket?{query}") for query in ("", "token=guess", urlsplit(address).query)] == [
        403,
        403,
        101,
    ]
