"""Typeset the manual's `math` blocks as MathML, which a browser draws with no script or font."""

from latex2mathml.converter import convert


def as_mathml(source: str, *_: object, **__: object) -> str:
    """A formatter for the custom fences of pymdownx.superfences."""
    # latex2mathml makes a letter of \sim, which then gets no space around it.
    mathml = convert(source, display="block").replace("<mi>&#x0007E;</mi>", "<mo>&#x0223C;</mo>")
    return f'<div class="formula">{mathml}</div>'
