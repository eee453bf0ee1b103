"""The status page, in headless Chromium."""

import os
import shutil

from selenium import webdriver
from selenium.webdriver.chrome.service import Service

from .waiting import wait_until

_FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--explicitly-allowed-ports=10080",  # Chromium refuses it, and reserve_port may pick it
    "--no-first-run",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]

# The page polls every two seconds, which each step of a test would have to wait for.
_HURRY = (
    "const later = setTimeout; window.setTimeout = (work, ms) => later(work, Math.min(ms, 300))"
)


class Browser(webdriver.Chrome):
    def __init__(self) -> None:
        options = webdriver.ChromeOptions()
        options.binary_location = shutil.which("chromium") or "chromium"
        options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
        options.ignore_local_proxy_environment_variables()
        for flag in _FLAGS + (["--no-sandbox"] if os.geteuid() == 0 else []):
            options.add_argument(flag)
        super().__init__(options=options, service=Service(shutil.which("chromedriver") or ""))
        self.execute_cdp_cmd("Page.addScriptToEvaluateOnNewDocument", {"source": _HURRY})

    def open(self, port: int, fragment: str = "") -> None:
        """Loads the page afresh, and returns once it is drawn."""
        self.get("about:blank")
        self.get(f"http://127.0.0.1:{port}/{fragment}")
        assert self.texts("#updated"), f"no page on port {port}: {self.text('body')[:300]}"
        self.wait_for_text("#updated", "Updated")

    def emulate(self, width: int, height: int, scheme: str = "light") -> None:
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        screen = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": width < 500}
        self.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})
        self.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)

    def texts(self, selector: str) -> list[str]:
        script = "return [...document.querySelectorAll(arguments[0])].map((e) => e.textContent)"
        return [text.replace("\xa0", " ") for text in self.execute_script(script, selector)]

    def text(self, selector: str) -> str:
        return " ".join(self.texts(selector))

    def wait_for_text(self, selector: str, text: str) -> None:
        wait_until(lambda: text in self.text(selector), f"{text!r} in {selector}")

    def click(self, selector: str) -> None:
        self.find_element("css selector", selector).click()

    def shows(self, selector: str) -> bool:
        script = "return document.querySelector(arguments[0]).checkVisibility()"
        return bool(self.execute_script(script, selector))

    def top_of(self, selector: str) -> float:
        """Pixels from the top of the window."""
        script = "return document.querySelector(arguments[0]).getBoundingClientRect().top"
        return float(self.execute_script(script, selector))
