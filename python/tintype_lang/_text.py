"""Text that shows as itself at a prompt and in a notebook."""

import html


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
