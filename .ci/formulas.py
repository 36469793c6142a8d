"""Typeset the manual's `math` blocks as MathML, which a browser draws with no script."""

from latex2mathml.converter import convert


def as_mathml(source: str, *_: object, **__: object) -> str:
    """A formatter for the custom fences of pymdownx.superfences."""
    mathml = convert(source, display="block")
    # latex2mathml makes letters of these two operators, which then get no space around them.
    mathml = mathml.replace("<mi>&#x0007E;</mi>", "<mo>&#x0223C;</mo>")
    mathml = mathml.replace("<mi>log</mi>", '<mo lspace="0.17em" rspace="0.17em">log</mo>')
    return f'<div class="formula">{mathml}</div>'
