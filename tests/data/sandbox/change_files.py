"""Does to the folder that it starts in what training scripts do, and prints what it then sees."""

import multiprocessing
import os
import pty
import shutil
import stat
import subprocess
import tempfile
from pathlib import Path


def attempt(action, *arguments):
    try:
        action(*arguments)
    except OSError as error:
        print("seen:", action.__name__, type(error).__name__)


def square(number):
    return number * number


start = os.getcwd()
Path("model.pt").write_text("garbage")
os.remove("old.pt")
with open("train.log", "a") as log:
    log.write(" and more")
with open("edited.bin", "r+") as edited:
    edited.write("X")
os.truncate("truncated.bin", 2)
Path("latest").write_text("through a link")
Path("elsewhere/far.pt").write_text("through a link to a folder")

os.makedirs("runs/new/../new/deep", exist_ok=True)
with tempfile.NamedTemporaryFile("w", dir="runs/new", delete=False) as partial:
    partial.write("replaced whole")
os.replace(partial.name, "runs/best.pt")
os.rename("runs/step-1", "runs/renamed")
os.chdir("runs/renamed/inner")
print("seen:", os.path.relpath(os.getcwd(), start), Path("../weights").read_text())
Path("added").write_text("in a renamed folder")
os.chdir(start)
shutil.rmtree("runs/step-2")
shutil.copy2("kept.pt", "runs/copy.pt")
os.link("kept.pt", "runs/hard.pt")
os.symlink("renamed/weights", "runs/soft.pt")

os.chmod("tool.sh", 0o700)
os.utime("kept.pt", (1, 1))
with open("opened.pt") as opened:
    os.fchmod(opened.fileno(), 0o666)
    os.utime(opened.fileno(), (1, 1))
    os.chmod(f"/proc/self/fd/{opened.fileno()}", 0o666)
attempt(os.rmdir, "runs")
attempt(os.remove, "runs")
attempt(os.mkdir, "kept.pt")
attempt(os.remove, "old.pt")
attempt(open, "missing/file", "w")
attempt(open, "kept.pt", "x")

shell = "./tool.sh; echo new >shell.txt; sed -i s/new/newer/ shell.txt; rm -r runs/step-3"
subprocess.run(shell, shell=True, check=True)
with multiprocessing.Manager() as manager, multiprocessing.Pool(2) as pool:
    print("seen:", manager.list(pool.map(square, range(4)))[:], len(pty.openpty()))

for top in (".", "elsewhere/"):
    for folder, folders, files in sorted(os.walk(top)):
        for name in sorted(files + folders):
            path = Path(folder, name)
            kind = stat.S_IFMT(path.lstat().st_mode)
            print("seen:", path, kind, path.read_text() if path.is_file() else "")
print("seen:", os.stat("kept.pt").st_mtime, oct(os.stat("tool.sh").st_mode))
