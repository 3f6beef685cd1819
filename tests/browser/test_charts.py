"""The interactive figures in JupyterLab, in a notebook that was saved and then reopened without its kernel."""

import json
from pathlib import Path
from urllib.parse import urlsplit

import nbformat
import pytest
from chart_helpers import filled_buffer, grey_of, scored_task
from IPython import display
from lab_helpers import CONTROL, Notebook, until
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.by import By

from c2asr_lib import plots, teach
from c2asr_lib.plots import explorer

NAME = '<b>"dog",</b>'
SLIDER = '.vega-embed:has(input[type="range"]) image'


@pytest.fixture
def outputs(monkeypatch):
    """What a lesson displays for each figure. The notebook repeats it, so that its kernel need not load PyTorch."""
    shown = []
    monkeypatch.setattr(display, "display", lambda data, metadata, raw: shown.append([data, metadata]))
    monkeypatch.setattr(explorer, "embed_2d", lambda features, method, seed: features * (1 if method == "tsne" else -1))
    for variable in ("COLAB_RELEASE_TAG", "KAGGLE_KERNEL_RUN_TYPE"):
        monkeypatch.delenv(variable, raising=False)
    lesson = teach.Lesson("03_stability_tsne", preset="lesson", seed=0, device=None, out_dir=None)
    tasks = [scored_task(("cat", NAME)), scored_task(("ant", "bee"), darkest=100)]
    lesson.show(plots.stability_map(tasks, ["tsne", "umap"]), "map", "A map")
    held, scores = filled_buffer()
    lesson.show(plots.buffer_steps({"ASR": held}, scores), "buffer", "A buffer")
    slopes = {slope: plots.lines([0, 1], "x", {"y": {"line": [0, slope]}}) for slope in (1, 3)}
    lesson.slider("slope", slopes, "slider", "A line", still=1)
    return dict(zip(["map", "buffer", "slider"], shown, strict=True))


def save_and_reopen(browser, lab, outputs):
    root = Path(lab["root_dir"])
    (root / "outputs.json").write_text(json.dumps(outputs), encoding="utf-8")
    sources = ["import json\nshown = json.load(open('outputs.json'))"]
    sources += [f"display(shown['{name}'][0], metadata=shown['{name}'][1], raw=True)" for name in outputs]
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    cells = [nbformat.v4.new_code_cell(source) for source in sources]
    nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata=kernel), root / "charts.ipynb")

    address = f"http://127.0.0.1:{lab['port']}/lab/tree/charts.ipynb?token={lab['token']}"
    browser.get(address)
    notebook = Notebook(browser)
    notebook.wait_for_kernel()
    notebook.select("import json")
    notebook.click(".lm-MenuBar-itemLabel", "Run")
    notebook.click('[data-command="runmenu:run-all"], [data-command="notebook:run-all-cells"]')
    notebook.wait_for(".jp-InputPrompt", f"[{len(cells)}]")
    notebook.select("shown['slider']")  # the figures above it have pushed it out of view
    notebook.wait_for(".vega-embed text", "slope: 1")
    notebook.press(CONTROL, "s")
    until(lambda: "slope: 3" in (root / "charts.ipynb").read_text(encoding="utf-8"), "The notebook was not saved")
    notebook.click(".lm-MenuBar-itemLabel", "Kernel")
    notebook.click('[data-command="kernelmenu:shutdown"]')
    notebook.wait_for(".jp-Toolbar-kernelName", "No Kernel")
    browser.refresh()  # the page now has only what the file holds
    return notebook


def test_the_map_the_buffer_and_a_slider_respond_after_reopening(browser, lab, outputs):
    notebook = save_and_reopen(browser, lab, outputs)

    def each(selector, attribute):
        script = "return [...document.querySelectorAll(arguments[0])].map(it => it.getAttribute(arguments[1]))"
        return browser.execute_script(script, selector, attribute)

    def pictures(selector):
        script = "return [...document.querySelectorAll(arguments[0])].map(it => it.href.baseVal)"
        return browser.execute_script(script, selector)

    def greys(selector):
        return [grey_of(address) for address in pictures(selector) if address]  # a picture loads after it is placed

    def wait_for_slots(opacity, expected):
        until(lambda: greys(f'g.slots_marks image[opacity="{opacity}"]') == expected, f"No slots showed {expected}")

    def point_at_leftmost_dot(grey):
        def attempt():
            dot = min(browser.find_elements(By.CSS_SELECTOR, "g.dots_marks path"), key=lambda dot: dot.rect["x"])
            browser.execute_script("arguments[0].scrollIntoView({block: 'center'})", dot)
            ActionChains(browser, duration=0).move_to_element(dot).perform()
            return greys("g.pointed_image_marks image") == [grey]

        until(attempt, f"The image of grey {grey} did not appear")

    notebook.select("shown['map']")
    notebook.wait_for(".vega-embed text", "Task 1: 10 images")
    assert greys("g.pointed_image_marks image") == []
    point_at_leftmost_dot(90)
    notebook.wait_for(".vega-embed text", f"{NAME}stability 0.950rank 0 of 5")
    assert not browser.find_elements(By.CSS_SELECTOR, ".vega-embed b")
    ActionChains(browser).click().perform()
    until(lambda: each("g.dots_marks path", "opacity").count("0.1") == 5, "The other class did not fade")

    assert len(set(each("g.dots_marks path", "fill"))) == 5  # one for each rank
    notebook.click('input[name="colour"][value="class"]')
    until(lambda: len(set(each("g.dots_marks path", "fill"))) == 2, "The dots did not take their classes' colours")
    notebook.click('input[name="task"][value="2"]')
    point_at_leftmost_dot(190)
    notebook.click('input[name="method"][value="umap"]')
    point_at_leftmost_dot(100)

    notebook.select("shown['buffer']")
    notebook.wait_for(".vega-embed text", "ASR buffer after task 2: 7 images")
    wait_for_slots(0.2, [20, 30, 50, 60])
    notebook.click('input[name="after"][value="3"]')
    notebook.wait_for(".vega-embed text", "Task 2 keeps 2 of its 4 slots")
    wait_for_slots(0.2, [80, 110, 140])
    wait_for_slots(1, [0, 90, 80, 170, 160, 210, 250])

    notebook.select("shown['slider']")
    notebook.wait_for(".vega-embed text", "slope: 1")
    before = until(lambda: all(shown := pictures(SLIDER)) and shown, "The slider has no figure")
    notebook.wait_for('.vega-bindings input[type="range"]').send_keys(Keys.PAGE_UP)  # JupyterLab keeps the arrow keys
    notebook.wait_for(".vega-embed text", "slope: 3")
    until(lambda: pictures(SLIDER) not in ([], [""], before), "The slider's figure did not change")

    events = (json.loads(entry["message"])["message"] for entry in browser.get_log("performance"))
    asked = [event["params"]["request"]["url"] for event in events if event["method"] == "Network.requestWillBeSent"]
    assert {urlsplit(url).hostname for url in asked if url.startswith("http")} == {"127.0.0.1"}
