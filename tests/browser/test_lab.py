"""A student's first minutes, in JupyterLab as `python kit.py lab` starts it."""

import json
import urllib.error
import urllib.request
from pathlib import Path
from urllib.parse import urlsplit

import psutil
import pytest
from lab_helpers import CONTROL, PATIENCE, Notebook, until
from selenium.webdriver import ActionChains
from selenium.webdriver.common.by import By

ANSWER = "def slot_counts(capacity, t): return capacity // t, capacity // t + capacity % t"
IN_FRONT = ".jp-MainAreaWidget:not(.lm-mod-hidden)"


def request(url, data=None):
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, data, PATIENCE) as response:
        return response.status


def test_a_student_follows_links_from_the_start_page_and_solves_an_exercise(browser, lab):
    address = f"http://127.0.0.1:{lab['port']}"
    assert until(lambda: request(f"{address}/api/contents?token={lab['token']}"), "No answer", [OSError]) == 200
    with pytest.raises(urllib.error.HTTPError, match="403"):
        request(f"{address}/api/contents")
    sockets = psutil.Process(lab["pid"]).net_connections()
    assert {socket.laddr.ip for socket in sockets if socket.status == "LISTEN"} - {"::1"} == {"127.0.0.1"}

    browser.get(f"{address}/?token={lab['token']}")
    notebook = Notebook(browser)
    notebook.wait_for(f"{IN_FRONT} h1", "Start here")
    notebook.click(f"{IN_FRONT} a", "glossary")
    notebook.wait_for(f"{IN_FRONT} .jp-MarkdownViewer h1", "Glossary")
    notebook.click(".lm-DockPanel-tabBar .lm-TabBar-tab", "start_here")
    notebook.click(f"{IN_FRONT} a", "02 ·")
    notebook.wait_for(f"{IN_FRONT} h1", "02 ·")
    notebook.follow(IN_FRONT, "docs/choices.md")
    notebook.wait_for(f"{IN_FRONT} .jp-MarkdownViewer h1", "sources and choices")
    notebook.click(".lm-DockPanel-tabBar .lm-TabBar-tab", "start_here")
    notebook.click(f"{IN_FRONT} a", "04 ·")
    notebook.wait_for(f"{IN_FRONT} blockquote", "This is the student's copy.")

    notebook.wait_for_kernel(IN_FRONT)
    notebook.select("teach.check(slot_counts)")
    notebook.click(".lm-MenuBar-itemLabel", "Run")
    notebook.click('[data-command="runmenu:run-all-above"], [data-command="notebook:run-all-above"]')
    notebook.run("teach.check(slot_counts)")
    notebook.wait_for(".jp-OutputArea-output", "is not solved yet")

    notebook.select("def slot_counts(")
    notebook.press(CONTROL, "a")
    ActionChains(browser).send_keys(ANSWER).perform()
    notebook.run(ANSWER)
    notebook.run("teach.check(slot_counts)")
    notebook.wait_for(".jp-OutputArea-output", "slot_counts passes")
    assert not browser.find_elements(By.CSS_SELECTOR, '[data-mime-type="application/vnd.jupyter.error"]')
    notebook.press(CONTROL, "s")
    saved = Path(lab["root_dir"], "my-lessons", "04_buffer_updates.ipynb")
    until(lambda: "slot_counts passes" in saved.read_text(encoding="utf-8"), "The notebook was not saved")

    events = (json.loads(entry["message"])["message"] for entry in browser.get_log("performance"))
    asked = [event["params"]["request"]["url"] for event in events if event["method"] == "Network.requestWillBeSent"]
    assert {urlsplit(url).hostname for url in asked if url.startswith("http")} == {"127.0.0.1"}
