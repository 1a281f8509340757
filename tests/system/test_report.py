"""Opens reports in a headless Chromium, and uses them by keyboard."""

import importlib.util
import json
import shutil
import sys
import unittest
from pathlib import Path
from typing import Any

from harness import BUILD, SANITIZED, TIRFLAT, InFolder

# scripts/test installs selenium here.
sys.path.append(str(BUILD / "python-packages"))
DRIVER = shutil.which("chromedriver")
HAS_BROWSER = bool(DRIVER and importlib.util.find_spec("selenium"))
if HAS_BROWSER:
    from selenium import webdriver
    from selenium.webdriver import ActionChains, Keys

PRODUCT = """\
@T.prim_func
def product(A: T.Buffer((256, 512), "float16"), B: T.Buffer((512, 128), "float16"), C: T.Buffer((256, 128), "float32")):
    T.func_attr({"tir.noalias": True})
    for i, j in T.grid(256, 128):
        C[i, j] = T.float32(0)
        for k in range(512):
            C[i, j] += T.Cast("float32", A[i, k]) * T.Cast("float32", B[k, j])
"""
TILES = "schedule{tile-m=64 tile-n=64 tile-k=32 warp-m=32 warp-n=32 stages=3}"

TWO_FUNCTIONS = """\
@I.ir_module
class Module:
    @T.prim_func
    def turn(X: T.Buffer((32, 32), "float32"), Y: T.Buffer((32, 32), "float32")):
        T.func_attr({"tir.noalias": True})
        x = T.launch_thread("threadIdx.x", 32)
        S = T.decl_buffer((32, 32), scope="shared")
        U = T.decl_buffer((32, 32), scope="shared")
        for i in range(32):
            S[x, i] = X[i, x]
        for i in range(32):
            Y[x, i] = S[i, x]
        for i in range(32):
            U[i, x] = X[i, x]
        for i in range(32):
            Y[x, i] += U[i, 31 - x]

    @T.prim_func
    def clear(z: T.handle):
        n = T.int32()
        Z = T.match_buffer(z, (n,))
        for i in range(n):
            Z[i] = T.float32(7)
"""

MARKUP = "</script><!--<script>document.title='run'</script><img src=x>"
MARKED_UP = f"""\
# {MARKUP}
@T.prim_func
def main(A: T.Buffer((8,), "float32"), n: T.int32):
    assert n > 0, "{MARKUP}"
    for i in range(8):
        with T.block("{MARKUP}"):
            v = T.axis.spatial(8, i)
            A[v] = T.float32(1)
"""


def fill(value: int, extra: str = "") -> str:
    head = '@T.prim_func\ndef main(A: T.Buffer((8,), "int32")):\n'
    return f"{head}    for i in range(8):\n        A[i] = {value}{extra}\n"


@unittest.skipUnless(HAS_BROWSER, "needs chromedriver and selenium")
class ReportTest(InFolder):
    browser: Any

    @classmethod
    def setUpClass(cls) -> None:
        options = webdriver.ChromeOptions()
        # Its sandbox does not start as root, or in most containers. With no name resolved, it can reach no host.
        for flag in ("headless=new", "no-sandbox", "disable-dev-shm-usage", "host-resolver-rules=MAP * ~NOTFOUND"):
            options.add_argument(f"--{flag}")
        options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
        cls.browser = webdriver.Chrome(service=webdriver.chrome.service.Service(DRIVER), options=options)
        cls.addClassCleanup(cls.browser.quit)

    def open(self, *args: str | Path, status: int = 0, width: int = 1400) -> None:
        self.call(TIRFLAT, "report", *args, "-o", "report.html", status=status)
        size = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
        self.browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
        self.browser.get("about:blank")
        self.browser.get_log("performance")
        self.browser.get((self.folder / "report.html").as_uri())

    def tearDown(self) -> None:
        self.assertEqual(self.browser.get_log("browser"), [])
        events = [json.loads(entry["message"])["message"] for entry in self.browser.get_log("performance")]
        urls = [event["params"]["request"]["url"] for event in events if event["method"] == "Network.requestWillBeSent"]
        self.assertEqual([url for url in urls if url != "data:,"], [(self.folder / "report.html").as_uri()])

    def press(self, *keys: str) -> None:
        ActionChains(self.browser).send_keys(*keys).perform()

    def texts(self, selector: str) -> list[str]:
        script = "return [...document.querySelectorAll(arguments[0])].map((node) => node.textContent.trim())"
        return self.browser.execute_script(script, selector)

    def text(self, selector: str) -> str:
        return "\n".join(self.texts(selector))

    def linked(self, pane: str) -> list[str]:
        return self.texts(f"[aria-label={pane}] .linked .text")

    def test_passes_show_their_diffs_remarks_and_times(self) -> None:
        self.open(self.write("product.tir", PRODUCT), "-p", TILES)
        self.assertIn("A_flat = T.decl_buffer", self.text(".added"))
        self.assertIn("C[i, j] = T.float32(0.0)", self.texts(".removed .text"))
        while "tile-products" not in self.text(".steps [aria-selected=true]"):
            before = self.text(".steps [aria-selected=true]")
            self.press(Keys.DOWN)
            self.assertNotEqual(self.text(".steps [aria-selected=true]"), before)
        self.assertIn("64x64x32 tiles", self.text("main .messages"))
        self.assertRegex(self.text(".steps [aria-selected=true] .time"), r"^\d+\.\d\d ms$")

        self.press(Keys.ENTER, "n", Keys.ENTER)
        self.assertEqual(self.text("[role=tab][aria-selected=true]"), "Code")
        self.assertEqual(self.text("main option:checked"), "after tile-products")

    def test_the_diffs_add_up_to_what_the_compiler_prints(self) -> None:
        self.open(self.write("product.tir", PRODUCT))
        script = "const [all] = report.histories; return programAfter(all, all.steps.length - 1).texts.join('\\n')"
        printed = self.call(TIRFLAT, "product.tir", "-p", "lower-for-cuda").stdout
        self.assertEqual(self.browser.execute_script(script), printed[printed.index("@T.prim_func") : -1])

    def test_lines_are_linked_both_ways(self) -> None:
        self.open(self.write("product.tir", PRODUCT))
        self.press("2", Keys.HOME, *[Keys.DOWN] * 4)
        self.assertEqual(self.linked("Source"), ["C[i, j] = T.float32(0)"])
        self.assertRegex("\n".join(self.linked("TIR")), r"sums\[.*\] = T.float32\(0.0\)")
        self.assertRegex("\n".join(self.linked("CUDA")), r"sums\[.*\] = 0.0f;")
        self.assertNotIn("cp_async", "".join(self.linked("CUDA") + self.linked("TIR")))

        self.press(Keys.TAB * 3, Keys.END, Keys.UP * 2)
        self.assertIn("tf_launch", self.text("[aria-label=CUDA] [aria-selected=true]"))
        self.assertEqual(self.linked("Source"), ["for i, j in T.grid(256, 128):"])
        self.press(Keys.HOME)
        self.assertEqual(self.texts(".linked"), [])

    def test_a_line_of_another_function_brings_that_function(self) -> None:
        self.open(self.write("two.tir", TWO_FUNCTIONS), "--emit", "tir")
        self.press("2", Keys.END)
        self.assertEqual(self.text("#function option:checked"), "clear")
        self.assertEqual(self.linked("TIR"), ["Z[i] = T.float32(7.0)"])
        self.press(Keys.UP)
        self.assertEqual(self.linked("TIR"), ["for i in range(n):"])

    def test_layouts_and_stages(self) -> None:
        self.open(self.write("product.tir", PRODUCT), "-p", TILES)
        self.press("4", Keys.DOWN * 9, Keys.RIGHT * 3)
        # As the PTX manual lays out the results of mma.m16n8k16.
        self.assertIn("[9, 3] belongs to thread 5 (warp 0, lane 5), in register 3", self.texts("[aria-live]")[0])
        self.press("6")
        rows = self.texts(".card:last-child tr:not(.barrier) th[scope=row]")
        copy = rows.index("copies to A_tile asynchronously · stage 0 · line 7")
        cells = self.texts(".card:last-child tbody tr:not(.barrier) td")
        turns = len(cells) // len(rows)
        self.assertEqual(cells[copy * turns :][:turns], [*"012345", "⋯", "15", "", "", ""])

    def test_buffers_that_share_room(self) -> None:
        self.open(self.write("two.tir", TWO_FUNCTIONS))
        self.press("5")
        self.assertIn("4 KiB of shared memory", self.text(".card h2"))
        first, second = (box.rect for box in self.browser.find_elements("css selector", ".area div"))
        self.assertEqual(first["y"], second["y"])
        self.assertLessEqual(first["x"] + first["width"], second["x"] + 1)

    def test_the_profile(self) -> None:
        self.open(self.write("two.tir", TWO_FUNCTIONS))
        self.press("3", Keys.HOME, "n")
        self.assertEqual(self.linked("Source"), ["S[x, i] = X[i, x]"])
        self.assertIn("8.0×", self.text(".linked .gutter"))
        self.assertIn("lanes are 128 bytes apart", self.text(".detail"))
        self.assertEqual(self.texts(".banks td:first-child"), [str(lane) for lane in range(32)])
        self.press("n")
        self.assertEqual((len(self.texts(".sectors .bytes")), len(self.texts(".sectors .tint"))), (32, 128))

        self.browser.find_element("id", "function").send_keys(Keys.DOWN)
        self.assertRegex(self.text(".empty"), "^This function cannot be profiled: .*'n'")

    def test_a_size_can_be_given_for_the_profile(self) -> None:
        done = self.call(TIRFLAT, "report", self.write("two.tir", TWO_FUNCTIONS), "-o", "report.html")
        self.assertRegex(done.stderr, "warning: the profile is incomplete: .*'n'")
        self.open(self.write("two.tir", TWO_FUNCTIONS), "--function", "clear", "--arg", "n=4096")
        self.press("3")
        self.assertIn("512 sectors", self.text(".accesses"))

    def test_c_has_no_profile(self) -> None:
        self.open(self.write("fill.tir", fill(3)), "--emit", "c")
        self.press("2", Keys.END)
        self.assertEqual(self.linked("C"), ["A[i] = 3;"])
        self.press("3")
        self.assertIn("only CUDA kernels are profiled", self.text(".empty"))

    def test_a_refusal_keeps_the_passes_before_it(self) -> None:
        self.open(self.write("wide.tir", TWO_FUNCTIONS.replace('x", 32)', 'x", 2048)')), status=1)
        self.assertRegex(self.text("#banner"), "error line 6 .*2048")
        self.assertRegex(self.text(".steps [aria-selected=true]"), "^verify-gpu.*refused")
        self.assertIn("flatten-storage", self.texts(".steps .name"))

    def test_text_that_cannot_be_read(self) -> None:
        self.open(self.write("broken.tir", fill(3, " +")), status=1)
        self.assertIn("error line 4", self.text("#banner"))
        self.press("2", "3", "4", "5", "6", "j", Keys.TAB, Keys.ENTER)

    def test_dumps_get_the_verdicts_of_diff(self) -> None:
        texts = [fill(3), fill(3), fill(1, " + 2"), fill(3, " +"), fill(4), fill(5)]
        for number, text in enumerate(texts, 8):
            self.write(f"dumps/{number}_<b>.tir", text)
        self.open("dumps", status=1)
        self.assertRegex(self.text(".steps [aria-selected=true]"), "^12_<b>.tir.*differs")
        self.assertIn("differs from dumps/10_<b>.tir", self.text("main .messages"))
        self.assertEqual(self.texts(".added .text"), ["A[i] = 4"])
        self.browser.find_element("css selector", "input").send_keys(" ")
        said = self.call(TIRFLAT, "diff", "--run", "dumps", status=1).stdout.splitlines()[:-1]
        self.assertEqual(self.texts(".steps .verdict"), [line.split(": ")[1] for line in said])

    def test_a_log_of_dumps(self) -> None:
        self.open(self.write("a.log", "".join(f"After Running Pass: P{i}\n{fill(i, f' - {i}')}" for i in range(3))))
        self.assertEqual(self.texts(".steps .name"), ["after P0", "after P1", "after P2"])
        self.assertEqual(self.texts(".added .gutter"), ["10 +"])

    def test_text_stays_text(self) -> None:
        name = "<!--</script><img src=x>.tir"
        self.write(name, MARKED_UP)
        self.open(name)
        self.assertEqual(self.text("#title"), name)
        self.assertIn(MARKUP, self.text(".removed"))
        self.press("2", Keys.HOME, Keys.DOWN * 3)
        self.assertEqual(self.text("[aria-label=Source]").count(MARKUP), 3)
        self.assertIn(MARKUP, self.linked("TIR")[0])
        self.assertIn(MARKUP, self.linked("CUDA")[0])
        self.assertEqual((len(self.texts("script, img")), self.browser.title), (2, f"{name} · tirflat"))

    def test_no_other_script_may_run(self) -> None:
        self.open(self.write("fill.tir", fill(3)))
        self.browser.execute_script("document.body.append(make('script', 'document.title = 1'))")
        self.assertNotEqual(self.browser.title, "1")
        self.assertIn("Content Security Policy", self.browser.get_log("browser")[0]["message"])

    def test_every_view_fits_a_phone_in_both_themes(self) -> None:
        self.open(self.write("product.tir", PRODUCT), width=380)
        colours = set()
        for key in "123456":
            self.press(key, "t")
            colours.add(self.browser.execute_script("return getComputedStyle(document.body).backgroundColor"))
            self.assertEqual(self.browser.execute_script("return document.documentElement.scrollWidth"), 380)
        self.assertEqual(len(colours), 2)

    @unittest.skipIf(SANITIZED, "it is large")
    def test_many_passes_of_many_lines_are_stored_and_drawn_sparingly(self) -> None:
        text = fill(0) + "".join(f"        A[i] += {number} + 1\n" for number in range(5000))
        self.open(self.write("long.tir", text), "--emit", "tir", "-p", ",".join(["simplify"] * 100))
        self.assertLess((self.folder / "report.html").stat().st_size, 6 * len(text))
        self.press("2", Keys.END)
        self.assertEqual(self.linked("TIR"), ["A[i] = A[i] + 5000"])
        self.assertLess(len(self.texts(".row")), 200)
