"""Write units against turn number, as an SVG with two logarithmic axes."""

import math

WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM = 720, 360, 60, 120, 40, 50
X_TICKS, Y_TICKS = [1, 2, 5, 10, 25, 50, 100, 250, 500], [1, 10, 100, 1000, 10_000]
COLOURS = ["#c2410c", "#78716c", "#0f766e"]


def render_chart(units_by_stack):
    """Return the SVG for `units_by_stack`, which maps a stack's name to its units per turn."""
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {HEIGHT}" '
        'font-family="sans-serif" font-size="13" fill="#292524">',
        f'<rect width="{WIDTH}" height="{HEIGHT}" fill="white"/>',
        _render_text(LEFT, 22, "DynamoDB write units for one turn", "start"),
        _render_text((LEFT + WIDTH - RIGHT) / 2, HEIGHT - 8, "Turn of the thread", "middle"),
        *(_render_text(_scale_x(turn), HEIGHT - BOTTOM + 20, turn, "middle") for turn in X_TICKS),
    ]
    for units in Y_TICKS:
        parts.append(f'<path d="M{LEFT} {_scale_y(units)}H{WIDTH - RIGHT}" stroke="#e7e5e4"/>')
        parts.append(_render_text(LEFT - 8, _scale_y(units) + 4, f"{units:,}", "end"))
    for (name, units), colour in zip(units_by_stack.items(), COLOURS, strict=True):
        points = " ".join(
            f"{_scale_x(turn)},{_scale_y(value)}" for turn, value in enumerate(units, 1)
        )
        parts.append(
            f'<polyline points="{points}" fill="none" stroke="{colour}" stroke-width="2"/>'
        )
        parts.append(
            _render_text(_scale_x(len(units)) + 8, _scale_y(units[-1]) + 4, name, "start", colour)
        )
    return "\n".join([*parts, "</svg>\n"])


def _scale_x(turn):
    return round(LEFT + (WIDTH - LEFT - RIGHT) * math.log(turn, X_TICKS[-1]), 1)


def _scale_y(units):
    return round(HEIGHT - BOTTOM - (HEIGHT - TOP - BOTTOM) * math.log(units, Y_TICKS[-1]), 1)


def _render_text(x, y, label, anchor, colour="inherit"):
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}" fill="{colour}">{label}</text>'
