"""Working JupyterLab in a browser."""

import sys

from selenium.common.exceptions import StaleElementReferenceException, WebDriverException
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.by import By
from selenium.webdriver.support.ui import WebDriverWait

CONTROL = Keys.COMMAND if sys.platform == "darwin" else Keys.CONTROL
PATIENCE = 100  # seconds; only a failing test waits so long


def until(condition, failure, ignoring=(StaleElementReferenceException,)):
    return WebDriverWait(None, PATIENCE, ignored_exceptions=ignoring).until(lambda _: condition(), failure)


class Notebook:
    """The page, worked by mouse and keyboard."""

    def __init__(self, browser):
        self.browser = browser

    def wait_for(self, selector, text=""):
        def find():
            found = self.browser.find_elements(By.CSS_SELECTOR, selector)
            return next((element for element in found if text in element.get_attribute("textContent")), None)

        return until(find, f"No {selector} with {text!r} appeared")

    def wait_for_kernel(self, within=""):
        """The indicator also says "idle" before there is a kernel, when a cell that is run may do nothing."""
        self.wait_for(f"{within} .jp-Toolbar-kernelName", "Python 3")
        self.wait_for(f'{within} .jp-Notebook-ExecutionIndicator[data-status="idle"]')

    def click(self, selector, text=""):
        def attempt():
            element = self.wait_for(selector, text)
            self.browser.execute_script("arguments[0].scrollIntoView({block: 'center'})", element)
            element.click()
            return True

        until(attempt, f"Could not click {selector}", ignoring=[WebDriverException])  # the layout may still be moving

    def select(self, source):
        """Put the cursor in the cell that holds this text. JupyterLab draws a cell only when it is near the view."""

        def attempt():
            for cell in self.browser.find_elements(By.CSS_SELECTOR, ".jp-CodeCell"):
                self.browser.execute_script("arguments[0].scrollIntoView({block: 'center'})", cell)
                if source in cell.get_attribute("textContent"):
                    cell.find_element(By.CSS_SELECTOR, ".cm-line").click()
                    return "jp-mod-active" in cell.get_attribute("class")

        until(attempt, f"Could not select the cell with {source!r}", ignoring=[WebDriverException])

    def follow(self, within, address):
        """Click the link to this address, in whichever cell it is."""

        def attempt():
            for cell in self.browser.find_elements(By.CSS_SELECTOR, f"{within} .jp-MarkdownCell"):
                self.browser.execute_script("arguments[0].scrollIntoView({block: 'center'})", cell)
                for link in cell.find_elements(By.CSS_SELECTOR, f'a[href*="{address}"]'):
                    link.click()
                    return True

        until(attempt, f"Could not follow the link to {address}", ignoring=[WebDriverException])

    def press(self, modifier, key):
        ActionChains(self.browser).key_down(modifier).send_keys(key).key_up(modifier).perform()

    def run(self, source):
        self.select(source)
        self.press(Keys.SHIFT, Keys.ENTER)
