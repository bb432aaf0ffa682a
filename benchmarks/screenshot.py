"""Remake docs/report.png from a real judge's run on the example pictures.

make demo
python -m benchmarks.screenshot runs/tryon

The picture is the report's conclusion, its ranking plots and one gallery row, with the rest hidden.
"""

import io
import sys
import tempfile
from pathlib import Path

from PIL import Image

from judgekit.report.api import write_report
from tests.browser import chromium, watched

TO = Path(__file__).parents[1] / "docs/report.png"
HIDDEN = (
    "section:not(#ranking, #gallery), .table, details, footer, .row ~ .row, #matches, "
    "#ranking figure:nth-of-type(n + 4)"
)


def main(run):
    with tempfile.TemporaryDirectory() as scratch, chromium() as browser:
        report = write_report(run, to=Path(scratch, "r.html"), title="Try-on examples")
        window = {"viewport": {"width": 1240, "height": 800}}
        with watched(browser, report.path.as_uri(), **window) as page:
            page.select_option("#measure", "overall")
            page.select_option("#order", "Best first")
            page.locator(HIDDEN).evaluate_all("all => all.forEach(each => each.hidden = true)")
            page.evaluate("document.body.style.paddingBottom = '1.5rem'; scrollTo(0, 0)")
            shot = Image.open(io.BytesIO(page.screenshot(full_page=True))).convert("RGB")
    shot.save(TO, optimize=True)
    print(f"Wrote {TO}: {TO.stat().st_size // 1000} KB")


if __name__ == "__main__":
    main(sys.argv[1])
