"""Opens a report's page in headless Chromium."""

import re
import shutil
import subprocess

import pytest
from program import ophunt

needs_browser = pytest.mark.skipif(not shutil.which("chromium"), reason="no chromium")


def page_after_scripts(tmp_path, *arguments, then=""):
    """The document without its scripts, after they have run, and after the script `then`."""
    page = tmp_path / "page.html"
    ophunt(*arguments, "--format", "html", "-o", page)
    assert not re.search(r"(src|href)=\"?http", page.read_text())
    page.write_text(page.read_text().replace("</body>", f"<script>{then}</script></body>"))
    browser = ["chromium", "--headless", "--no-sandbox", "--disable-gpu", "--dump-dom"]
    browser += [f"--user-data-dir={tmp_path}/profile", "--disable-background-networking"]
    done = subprocess.run([*browser, page.as_uri()], capture_output=True, text=True, timeout=120)
    return re.sub(r"<script.*?</script>", "", done.stdout, flags=re.S)
