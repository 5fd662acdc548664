from tests.generate import PAGES
from tests.support.engines import ROOT

for path, page in PAGES.items():
    (ROOT / path).write_text(page(), encoding="utf-8")
    print(path)
