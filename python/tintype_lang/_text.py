"""Text that shows as itself at a prompt and in a notebook."""

import html
import sys
import time
from typing import Self


class Text(str):
    """A loop nest, source code or a profile. It is a `str` that is displayed without quotes.

    Attributes:
        page: A whole web page with more detail, or None. A notebook shows it in place of the text.
    """

    page: str | None = None

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        if self.page is None:
            return f'<pre style="overflow: auto; max-height: 40em">{html.escape(self)}</pre>'
        style = "width: 100%; height: 40em; border: 0"
        return f'<iframe sandbox="allow-scripts" style="{style}" srcdoc="{html.escape(self.page)}"></iframe>'


class ProgressLine:
    """Rewrites one line on a terminal or in a notebook, and elsewhere prints only its last state."""

    def __init__(self, title: str) -> None:
        self.title, self.text, self.start = title, "", time.monotonic()
        self.is_live = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())

    def seconds(self) -> float:
        return time.monotonic() - self.start

    def show(self, progress: str) -> None:
        shown, self.text = self.text, f"{self.title}: {progress}".ljust(len(self.text))
        if self.is_live and self.text != shown:
            print(f"\r{self.text}", end="", file=sys.stderr, flush=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self.text:
            print("" if self.is_live else self.text.rstrip(), file=sys.stderr)
